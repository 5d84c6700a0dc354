"""Grids, records, and the file that a sweep resumes from."""

import csv
import functools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.questions.formulas import run_length

GRID = {"size": [1, 2, 3], "name": ["a", "b"]}


def noisy(size, name, rng):
    return {"draw": np.random.default_rng(rng).normal() * size, "nested": {"name": name, "far": np.inf}}


def here(measure=noisy, grid=GRID, **options):
    return fw.sweep(measure, grid, workers=1, resume=True, **options)


def test_records_are_flat_and_in_the_grids_order():
    result = here()
    assert [(point["size"], point["name"]) for point in result] == [(k, x) for k in (1, 2, 3) for x in "ab"]
    assert list(result[0]) == ["size", "name", "rng", "draw", "nested.name", "nested.far", "error"]
    assert result[3]["draw"] == 2 * np.random.default_rng(result[3]["rng"]).normal()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["points"] == result.records


def test_pandas_takes_a_sweep():
    frame = pytest.importorskip("pandas").DataFrame(here())
    assert frame.groupby("name")["size"].sum().to_dict() == {"a": 6, "b": 6}


def test_a_points_seed_depends_on_its_settings_and_not_on_its_place():
    whole = here()
    assert len({point["rng"] for point in whole}) == 6
    assert here(grid=[{"name": "b", "size": 2}])[0] == whole[3]
    assert here(rng=1)[3]["draw"] != whole[3]["draw"]


def test_a_built_in_measure_equals_the_direct_call():
    grid = {"body": ["cube", "ball"], "dimension": 3, "format": "bfloat16", "rounding": "down", "steps": "2n^2"}
    for point, body in zip(here(functools.partial(fw.couple, chains=50), grid), (fw.cube, fw.ball), strict=True):
        machine = fw.Machine(format="bfloat16", rounding="down")
        direct = fw.couple(fw.BallWalk(body(3)), machine, steps=18, chains=50, rng=point["seed"])
        assert (point["steps"], point["rate"], point["parted.mirror"]) == (18, direct.rate, direct.parted["mirror"])
        assert direct.rate > 0


def test_a_sweep_takes_a_chain_in_each_dimension():
    def chain(n):
        return fw.Chain(lambda x, rng: 0.5 * x + rng.standard_normal(x.shape), start=np.zeros(n))

    result = here("couple", {"walk": chain, "dimension": [1, 3], "bits": [8, 12], "steps": 5, "chains": 200})
    assert [point["walk.dimension"] for point in result] == [1, 1, 3, 3]
    assert result[2]["mean_together"] > 8 * result[3]["mean_together"]


def test_every_point_gets_its_own_copy_of_a_live_generator():
    grid = {"normal": np.random.default_rng(0), "dimension": 2, "steps": 200, "seed": [1, 1]}
    first, second = here("sample", grid)
    assert first == second and first["error"] is None


def test_an_outcome_never_overwrites_a_setting():
    point = here(lambda bits: {"bits": bits + 1, "error": 0.25}, {"bits": 4})[0]
    assert point == {"bits": 4, "result.bits": 5, "result.error": 0.25, "error": None}


def test_a_failing_point_is_recorded_and_tried_again(tmp_path):
    out, log = tmp_path / "a.jsonl", tmp_path / "log"

    def flaky(k):
        with log.open("a") as file:
            file.write(str(k))
        return 1 / (k - 2 + (log.stat().st_size > 3))

    first = here(flaky, {"k": [1, 2, 3]}, out=out)
    assert [point["value"] for point in first] == [-1, None, 1]
    assert first.failures == [{"k": 2, "value": None, "error": "ZeroDivisionError: division by zero"}]
    assert "Failed at k=2: ZeroDivisionError" in str(first)
    assert [point["value"] for point in here(flaky, {"k": [1, 2, 3]}, out=out)] == [-1, 1, 1]
    assert log.read_text() == "3212"


def test_a_file_cut_at_any_byte_resumes_to_the_same_file(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    out, grid = tmp_path / "a.jsonl", {"size": [1, 2], "name": "é"}
    records, whole = here(grid=grid, out=out).records, out.read_bytes()
    for cut in range(len(whole) + 1):
        out.write_bytes(whole[:cut])
        assert here(grid=grid, out=out).records == records
        assert out.read_bytes() == whole


def test_a_file_saved_on_windows_resumes(tmp_path):
    out = tmp_path / "a.jsonl"
    records = here(out=out).records
    out.write_bytes(saved := b"\xef\xbb\xbf" + out.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert here(out=out).records == records
    assert out.read_bytes() == saved


def scaled_by(factor):
    return lambda size, name: size * factor["by"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"grid": {**GRID, "size": [1, 2]}}, r"its size is \[1, 2, 3\], not \[1, 2\]"),
        ({"rng": 5}, "its seed is 0, not 5"),
        ({"measure": noisy}, "its measure is"),
        ({"measure": lambda size, name: size + 2}, "code of its measure"),
    ],
)
def test_a_different_configuration_is_refused_and_the_file_kept(tmp_path, changes, words):
    options = {"measure": scaled_by({"by": 2}), "out": tmp_path / "a.jsonl"}
    here(**options)
    options["out"].write_bytes(before := options["out"].read_bytes()[:-5])
    with pytest.raises(fw.InputError, match=words):
        here(**{**options, **changes})
    assert options["out"].read_bytes() == before
    assert len(here(scaled_by({"by": 2}), out=options["out"])) == 6


def test_settings_with_one_name_and_different_content_are_told_apart(tmp_path):
    body, out = tmp_path / "body.csv", tmp_path / "a.jsonl"
    body.write_text("1,1\n-1,1\n")
    assert not here("sample", {"body": body, "steps": 5}, out=out).failures
    body.write_text("1,2\n-1,1\n")
    with pytest.raises(fw.InputError, match="content of its settings"):
        here("sample", {"body": body, "steps": 5}, out=out)


@pytest.mark.parametrize(("text", "words"), [("my notes", "not a sweep's file"), ('{"a": 1}\n', "not a sweep's file")])
def test_someone_elses_file_is_left_alone(tmp_path, text, words):
    (out := tmp_path / "a.jsonl").write_text(text)
    with pytest.raises(fw.InputError, match=words):
        here(out=out)
    assert out.read_text() == text


def test_a_damaged_line_or_another_version_is_named(tmp_path):
    here(out=(out := tmp_path / "a.jsonl"))
    whole = out.read_text()
    for old, new, words in (
        ('"point": 4', '"point" 4', "line 3 is damaged"),
        ('ion": 1', 'ion": 9', "format_version is 9"),
    ):
        out.write_text(whole.replace(old, new, 1))
        with pytest.raises(fw.InputError, match=words):
            here(out=out)


def test_text_stays_text_in_csv_html_and_plots(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-x", " +1", 'a,"b"\nc', "<b>$\\oops{$"]
    result = here(lambda name, size: {"=cost": -size}, {"name": names, "size": [1, 2]})
    result.to_csv(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", "size", "'=cost", "error"]
    assert [row[0] for row in rows[::2]] == ["'=1+1", "'@SUM(A1)", "'-x", "' +1", *names[4:]]
    assert rows[1][1:] == ["2", "-2", ""]
    assert "&lt;b&gt;$" in result._repr_html_()
    result.plot().savefig(tmp_path / "a.png")


def test_a_given_executor_is_left_open():
    with ThreadPoolExecutor(3) as pool:
        assert fw.sweep(noisy, GRID, executor=pool).records == here().records
        assert pool.submit(abs, -1).result() == 1


def test_a_measure_that_cannot_be_pickled_runs_here():
    lock = threading.Lock()
    assert [point["value"] for point in fw.sweep(lambda k: k + lock.locked(), {"k": [1, 2]}, workers=2)] == [1, 2]


@pytest.mark.parametrize(
    ("formula", "steps"),
    [("n^2", 100), ("N**4", 10**4), ("n²", 100), ("3 * n ^ 2", 300), ("100n", 1000), ("1e6", 10**6), ("10^30", 10**30),
     ("1_000", 1000), ("n^1.5", 32), ("n*log(n)", 24), ("0.1n", 1), ("n log2(n)", None), ("n+1", None), ("1,000", None),
     ("", None), ("n^-1", None), ("9^9^9", None), ("n^99", None), ("0", None), ("__import__('os')", None)],
)  # fmt: skip
def test_formulas(formula, steps):
    if steps is None:
        with pytest.raises(fw.InputError, match="steps="):
            run_length("steps", formula, 10)
    else:
        assert run_length("steps", formula, 10) == steps


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (("tracing", {}), {}, "measure='tracing' is unknown"),
        ((fw.trace, {"bitz": [1]}), {}, "'bitz' is unknown"),
        ((noisy, {"sizes": [1]}), {}, "cannot take the grid"),
        ((noisy, {"size": []}), {}, "no values for 'size'"),
        ((noisy, [1, 2]), {}, "is no grid"),
        ((noisy, {"size": range(10**12)}), {}, "over 1,000,000 points"),
        ((noisy, {"rng": [1]}), {}, "rng of its own"),
        ((noisy, {1: [1]}), {}, "name them with texts"),
        ((noisy, GRID), {"executor": 4}, "is no executor"),
        ((noisy, GRID), {"rng": "x"}, "not a seed"),
    ],
)
def test_bad_calls(arguments, options, words):
    with pytest.raises(fw.InputError, match=words):
        fw.sweep(*arguments, **options)
