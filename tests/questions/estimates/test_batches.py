"""Watching, stopping, keeping and spreading a verdict."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.questions.bias import batches

HALF = fw.Machine(format="float16")
ASKED = {"rng": 3, "chains": 600, "steps": 50}


def chain(shrink=0.5):
    return fw.Chain(lambda x, rng: shrink * x + rng.standard_normal(x.shape), np.zeros(2), name="shrinking")


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(batches, "_PART_WORK", 1)


def test_ctrl_c_and_the_time_limit_give_the_result_so_far():
    def interrupt(done, total):
        if done > 1e8:
            raise KeyboardInterrupt

    endless = {"tolerance": 1e-7, "effort": 1e13, "rng": 0}
    found = fw.bias(chain(), fw.Machine(format="float32"), progress=interrupt, **endless)
    assert (found.verdict, found.pairs > 0) == ("undecided", True)
    assert found.reason.startswith("it was interrupted; so far the bias in")
    for ask in (fw.bias, fw.blame, lambda *given, **more: fw.required_bits(*given, goal="estimates", **more)):
        assert "the time ran out" in " ".join(str(ask(chain(), HALF, seconds=1e-6)).split())


def test_a_sweep_and_an_assertion_still_end_on_ctrl_c():
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fw.testing.assert_unbiased(chain(), HALF, progress=interrupt)
    with pytest.raises(KeyboardInterrupt):
        fw.sweep(lambda bits: fw.bias(chain(), fw.Machine(bits=bits), progress=interrupt), {"bits": [8]}, workers=1)


def test_the_bar_shows_pairs_and_the_worst_interval(capsys):
    fw.bias(chain(), HALF, rng=0, progress=True)
    assert " pairs, " in (shown := capsys.readouterr().err) and " ± " in shown and " left" in shown
    fw.sample(chain(), HALF, steps=10, progress=False)
    assert not capsys.readouterr().err


def test_the_result_does_not_depend_on_where_it_ran(small_parts):
    with ThreadPoolExecutor(3) as executor:
        assert fw.bias(chain(), HALF, executor=executor, **ASKED).to_dict() == fw.bias(chain(), HALF, **ASKED).to_dict()


def test_a_file_that_was_cut_short_resumes_and_more_pairs_are_added(tmp_path, small_parts):
    out, asked = tmp_path / "verdict.jsonl", {**ASKED, "steps": 2000, "workers": 1}
    whole = fw.bias(chain(), HALF, out=out, **asked).to_dict()
    lines = out.read_bytes().splitlines(keepends=True)
    assert (json.loads(lines[0])["format_version"], len(lines) > 4) == (1, True)

    out.write_bytes(b"".join(lines[:3]) + lines[3][:100])
    assert fw.bias(chain(), HALF, out=out, **{**asked, "rng": None}).to_dict() == whole
    assert len(out.read_bytes().splitlines()) == len(lines)
    more = {**asked, "chains": 900}
    assert fw.bias(chain(), HALF, out=out, **more).to_dict() == fw.bias(chain(), HALF, **more).to_dict()
    assert len(out.read_bytes().splitlines()) < 2 * len(lines)


def test_stored_runs_of_other_code_or_another_machine_are_not_used(tmp_path):
    out = tmp_path / "verdict.jsonl"
    fw.bias(chain(), HALF, out=out, **ASKED)
    for other in ((chain(0.6), HALF), (chain(), fw.Machine(format="float16", rounding="down"))):
        assert fw.bias(*other, out=out, **ASKED).to_dict() == fw.bias(*other, **ASKED).to_dict()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("my notes\n", "not a verdict's file"),
        ('{"fixedwalk": "verdict", "format_version": 99, "seed": 0}\n', "later release"),
        ('{"fixedwalk": "verdict", "format_version": 1, "seed": 0}\n{]\n', "line 2 is damaged"),
    ],
)
def test_another_file_is_refused_and_left_as_it_is(tmp_path, text, words):
    (out := tmp_path / "verdict.jsonl").write_text(text)
    with pytest.raises(fw.InputError, match=words):
        fw.bias(chain(), HALF, out=out)
    assert out.read_text() == text


@pytest.mark.parametrize("ask", [fw.bias, fw.blame, fw.required_bits, fw.testing.assert_unbiased])
def test_an_unknown_keyword_is_the_called_functions_error(ask):
    with pytest.raises(TypeError, match=rf"^{ask.__name__}\(\) got an unexpected keyword argument 'warm_up'"):
        ask(chain(), HALF, warm_up=3)


@pytest.mark.slow
def test_a_verdict_that_is_killed_and_resumed_on_dask_equals_the_uninterrupted_one(tmp_path):
    distributed = pytest.importorskip("distributed")
    out = tmp_path / "verdict.jsonl"
    command = [sys.executable, "-m", "fixedwalk", "bias", "--chain", "mala:8", "--format", "float16", "--json"]
    command += ["--chains", "2e5", "--workers", "1"]
    whole = subprocess.run(command, capture_output=True, check=True).stdout

    process = subprocess.Popen([*command, "--out", out], stdout=subprocess.DEVNULL)
    while process.poll() is None and not (out.exists() and out.read_bytes().count(b"\n") > 3):
        time.sleep(0.2)
    process.kill()
    assert process.wait() < 0
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        resumed = subprocess.run(
            [*command, "--out", out, "--scheduler", cluster.scheduler_address], capture_output=True
        )
    assert resumed.stdout == whole


def test_a_sweep_of_a_users_verdicts_prints_and_plots_verdicts():
    def verdict(bits, rng):
        wide = fw.Chain(lambda x, rng: x / 2 + rng.standard_normal(x.shape), np.zeros(40))
        return fw.bias(wide, fw.Machine(bits=bits, rounding="down"), rng=rng, effort=1e7)

    found = fw.sweep(verdict, {"bits": [2, 20]}, workers=1, rng=0)
    assert str(found).startswith("Over 2 points, the machine is harmful at 1 and enough at 1")
    assert len(found.columns) < 80
    assert "bias" in found.plot().axes[0].get_ylabel()


def test_the_command_takes_native_runs_truths_and_a_file(cli, tmp_path):
    (model := tmp_path / "model.py").write_text(
        "import fixedwalk as fw\n"
        "chain = fw.Chain(lambda x, rng: x / 2 + rng.standard_normal(x.shape), [0.0])\n"
        "square = lambda x: x[..., 0] ** 2\n"
        "twice = lambda mean: 2 * mean['square']\n"
    )
    given = "bias", "--chain", f"{model}:chain", "--quantity", f"{model}:square", "--derived", f"{model}:twice"
    right = cli(*given, "--native", "--against", "twice=2.6667", "--out", tmp_path / "runs.jsonl", "--seconds", 600)
    assert (right.status, "NumPy" in right.out, (tmp_path / "runs.jsonl").exists()) == (0, True, True)
    assert cli(*given, "--format", "float32", "--against", "square=1").status == 1
    assert cli(*given, "--format", "float32", "--against", f"{model}:chain").status == 0
    assert "give only --format" in cli(*given, "--native", "--rounding", "up").err


@pytest.mark.slow
def test_any_side_gives_the_same_in_other_processes():
    jax, torch, loky = map(pytest.importorskip, ("jax", "torch", "loky"))
    in_jax = fw.from_jax(lambda key, x: x / 2 + jax.random.normal(key), 0.0)
    in_torch = fw.from_torch(lambda x: x / 2 + torch.randn(1), torch.zeros(1))
    sides = [(walk, fw.Native()) for walk in (chain(), in_jax, in_torch)]
    with loky.ProcessPoolExecutor(2) as executor:
        for side in [*sides, (in_jax, HALF), (fw.BallWalk(fw.cube(2)), HALF)]:
            assert fw.bias(*side, executor=executor, **ASKED).to_dict() == fw.bias(*side, **ASKED).to_dict()
