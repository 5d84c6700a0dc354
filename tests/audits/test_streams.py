"""Many streams.

Seeds are fixed. Each assertion that sound streams are clean would fail by chance at most once in 10⁴.
"""

import json
import random
import runpy
import time

import numpy as np
import pytest
from audits import zoo
from scipy import signal
from scipy.special import ndtri

import fixedwalk as fw
from fixedwalk.audits.streams import api
from fixedwalk.support.errors import InputError


def normals(count=64, length=1000, seed=0):
    return np.random.default_rng(seed).standard_normal((count, length))


def messages(result):
    return [finding.message for finding in result.findings]


def only(result):
    assert result.verdict == "flawed" and len(result.findings) == 1, messages(result)
    return result.findings[0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


#: Name: (law, a function of a shape and a Generator).
SOUND = {
    "normal": ("normal", lambda shape, rng: rng.standard_normal(shape)),
    "float16": ("normal", lambda shape, rng: rng.standard_normal(shape).astype(np.float16)),
    "uniform": ("uniform", lambda shape, rng: rng.random(shape, np.float32)),
    "uint64": (None, lambda shape, rng: rng.integers(2**64, size=shape, dtype=np.uint64)),
    "gamma": ("gamma(0.01)", lambda shape, rng: rng.gamma(0.01, size=shape)),
    "coins": ("bernoulli(0.1)", lambda shape, rng: rng.random(shape) < 0.1),
    "dice": ("randint(1, 7)", lambda shape, rng: rng.integers(1, 7, shape)),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_streams_are_clean(name):
    law, draw = SOUND[name]
    assert fw.audit_streams(draw((12, 500), np.random.default_rng(0)), law).verdict == "clean"


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.MT19937, np.random.Philox, random.Random])
def test_good_generators_are_clean_on_consecutive_seeds(generator):
    assert fw.audit_streams(generator, "uniform", seeds=120, samples=100).verdict == "clean"


def test_the_shares_of_the_budget_add_up_to_one():
    assert sum(api._SHARES.values()) + api._POOLED + api._ACROSS + api._FIRST == pytest.approx(1)


def mixed(x, y, correlation):
    return correlation * x + (1 - correlation**2) ** 0.5 * y


@pytest.mark.parametrize(
    ("make", "test", "words"),
    [
        (
            lambda x, y: mixed(x, y, 0.9),
            "cross-correlation",
            "streams[5] and streams[40] have a rank correlation of 0.",
        ),
        (lambda x, y: mixed(x, y, 0.997), "cross-correlation", "have a rank correlation of 1"),
        (lambda x, y: mixed(x, y, -0.3), "cross-correlation", "correlation of -0."),
        (
            lambda x, y: np.abs(mixed(x, y, 0.95)) * np.sign(y[::-1]),
            "cross-correlation",
            "the squares of streams[5] and streams[40]",
        ),
        (lambda x, y: x, "equal-streams", "streams[5] and streams[40] are equal"),
        (lambda x, y: -x, "multiple", "streams[40] is -1 times streams[5]"),
        (lambda x, y: 1.02 * x, "multiple", "streams[40] is 1.02 times streams[5]"),
        (lambda x, y: np.append(x[7:], y[:7]), "shifted-copy", "streams[40] is streams[5] shifted by 7:"),
        (lambda x, y: np.append(y[:990], x[:10]), "shifted-copy", "streams[5] is streams[40] shifted by 990:"),
        (
            lambda x, y: np.concatenate([y[:50], x[300:320], y[70:]]),
            "shifted-copy",
            "20 values, which starts at value 301",
        ),
        (lambda x, y: mixed(np.roll(x, 30), y, 0.5), "lagged-correlation", "streams[40] follows streams[5] at lag 30,"),
    ],
)
def test_a_related_pair_among_64_is_named(make, test, words):
    x = normals()
    x[40] = make(x[5], x[40])
    finding = only(fw.audit_streams(x, "normal"))
    assert (finding.test, finding.streams) == (test, (5, 40)) and words in finding.message


@pytest.mark.parametrize(
    ("factors", "constant", "pair", "words"),
    [
        ((3, 5), 0, (2, 17), "3 times streams[17] is 5 times streams[2], mod 1"),
        ((1, 1), 0.25, (2, 17), "streams[17] is streams[2], plus 0.25, mod 1"),
        ((1, -7), 0, (2, 17), "streams[17] is -7 times streams[2], mod 1"),
        ((2001, 2003), 0, (0, 1), "2,001 times streams[1] is 2,003 times streams[0], mod 1"),
    ],
)
def test_multiples_mod_one_are_named(factors, constant, pair, words):
    u = np.random.default_rng(0).random((20, 300))
    u[list(pair)] = (np.outer(factors, u[0]) + np.array([[0], [constant]])) % 1
    if pair[0]:
        u[0] = np.random.default_rng(1).random(300)
    finding = only(fw.audit_streams(u, "uniform"))
    assert (finding.message, finding.streams) == (words, pair)


def test_the_streams_of_a_bug_report_are_named(corpus):
    draw = runpy.run_path(str(corpus / "generators" / "stablerngs_9.py"))["draw"]
    result = fw.audit_streams(draw(2000, 0).reshape(-1, 2), "uniform", by="columns")
    assert messages(result)[0] == "3 times streams[:, 1] is 5 times streams[:, 0], mod 1"


def java(seed, length=50):
    """java.util.Random's nextFloat, whose first value hardly depends on a small seed."""
    state, values = seed ^ 0x5DEECE66D, []
    for _ in range(length):
        state = (state * 0x5DEECE66D + 11) % 2**48
        values.append(state >> 24)
    return (np.array(values) / 2**24).astype(np.float32)


LAGGED = zoo.lagged(5, 17, np.add, 53)(400, np.random.default_rng(0))


def first_value_from(pattern):
    return lambda seed: np.append(pattern(seed), np.random.default_rng(seed).random(199))


def xorshift(seed):
    state = [0x9E3779B97F4A7C15 ^ seed]
    return np.array([zoo.xorshift64(state) for _ in range(60)][20:], np.uint64)


@pytest.mark.parametrize(
    ("function", "seeds", "words"),
    [
        (java, 8, "value 1 is nearly the same in every stream"),
        (first_value_from(lambda seed: (0.1 + seed * 0.618) % 1), 30, "value 1 moves by the same step"),
        (
            lambda seed: (normals(1, 40)[0] + seed * normals(1, 40, 1)[0] + normals(1, 40, seed + 2)[0] / 300) % 1,
            3,
            "each value lies midway",
        ),
        (first_value_from(lambda seed: random.Random(-seed).random() / 2), 80, "value 1 is alike"),
        (xorshift, range(1, 17), "differs in the same bits"),
        (first_value_from(lambda seed: random.Random(-seed).random() ** 2), 1000, "the first values of the streams"),
        (first_value_from(lambda seed: random.Random(seed // 2).random()), 200, "value 1 differs in the same bits"),
        (first_value_from(lambda seed: LAGGED[seed]), 400, "the first values of the streams: a rec"),
    ],
)
def test_patterns_across_seeds_are_found(function, seeds, words):
    assert words in messages(fw.audit_streams(function, "uniform", seeds=seeds))[0]


def test_a_correlation_that_all_share_and_no_pair_shows_is_found():
    x = mixed(normals(1, seed=1), normals(), 0.1)
    assert fw.audit_streams(x).findings[0].size == pytest.approx(0.01, rel=0.3)


def test_a_faint_correlation_of_neighbours_is_found():
    x = normals(301, 300)
    assert messages(fw.audit_streams(mixed(x[:-1], x[1:], 0.03)))[0].startswith("each stream and the next have a rank")


def test_a_recurrence_from_stream_to_stream_is_found_by_reading_across():
    u = zoo.lagged(5, 17, np.add, 53)(60 * 3000, np.random.default_rng(0)).reshape(-1, 60).T
    u = (u + normals(60, 3000) / 30) % 1
    assert "one value of each stream in turn: a recurrence" in messages(fw.audit_streams(u, "uniform"))[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (np.zeros_like, "streams[0] is constant: all its values are 0.0"),
        (lambda x: 1.4 * x, "streams[0] has values that lie too spread out"),
        (lambda x: np.append(x[1:], np.nan), "streams[0]: impossible values: 1 NaN"),
    ],
)
def test_one_faulty_stream_is_named(change, words):
    x = normals(20)
    x[0] = change(x[0])
    finding = only(fw.audit_streams(x))
    assert finding.streams == (0,) and finding.message.startswith(words)


def test_a_one_in_one_stream_breaks_the_contract():
    u = np.random.default_rng(0).random((4, 500), np.float32)
    u[2, 9] = 1
    assert messages(fw.audit_streams(u, "uniform"))[0].startswith("streams[2]: gives exactly 1")


@pytest.mark.parametrize(
    ("x", "verdict", "test"),
    [
        (normals(30) + 0.3, "flawed", "mean"),
        (normals(30) + 9, "flawed", "mean"),
        (normals(30) * 0.3, "flawed", "variance"),
        (signal.lfilter([0.19**0.5], [1, -0.9], normals(30, 1100))[:, 100:], "flawed", "correlation"),
        (normals(30) * 3, "flawed", "variance"),
        (normals(30).astype(np.float32).astype(float), "coarse", "lattice"),
        (ndtri((np.random.default_rng(0).integers(2**19, size=(30, 1000)) + 0.5) / 2**19), "coarse", "ties"),
    ],
)
def test_a_fault_that_all_share_blames_no_stream_or_pair(x, verdict, test):
    result = fw.audit_streams(x)
    assert (result.verdict, result.findings[0].test) == (verdict, test)
    assert all(message.startswith("the streams end to end") for message in messages(result))


def test_many_findings_are_counted_and_not_listed():
    x = normals(40, 300)
    assert messages(fw.audit_streams(x[[0] * 30])) == [
        "streams[0], streams[1], streams[2], streams[3] and 26 more are equal"
    ]
    result = fw.audit_streams(np.repeat(x, 2, axis=0))
    assert len(result.findings) == 5 and messages(result)[-1].endswith("(and 35 more of this kind)")
    assert sorted(stream for finding in result.findings for stream in finding.streams) == list(range(80))


X = normals(4, 400).round(5)
X[3] = X[1]
ROWS = [[f"{value:.5f}" for value in row] for row in X.T]


def table(rows, header=None, delimiter=","):
    return "\n".join(delimiter.join(row) for row in [*([header] if header else []), *rows]) + "\n"


@pytest.mark.parametrize(
    ("text", "by", "pair"),
    [
        (table(ROWS), "columns", "column 2 and column 4"),
        (table(ROWS, [*"abcd"]), "columns", "column 'b' and column 'd'"),
        (
            "\ufeffRun 4\r\n\r\n" + table(ROWS, [*"abcd"], ";").replace(".", ",").replace("\n", "\r\n"),
            "columns",
            "column 'b' and column 'd'",
        ),
        (
            table([[str(at), *row] for at, row in enumerate(ROWS)], ["", *"0123"]),
            "columns",
            "column '1' and column '3'",
        ),
        (table(ROWS, [*"0123"]), "columns", "the column headed 1 and the column headed 3"),
        (
            table([[str(at), *row] for at, row in enumerate(ROWS, 1)], [*"tabcd"], "\t"),
            "columns",
            "column 'b' and column 'd'",
        ),
        (table([[str(at), *row] for at, row in enumerate(ROWS, 1)], None, " "), "columns", "column 3 and column 5"),
        (table(zip(*ROWS, strict=True), None, " "), "rows", "row 2 and row 4"),
    ],
    ids=["bare", "header", "spreadsheet", "pandas", "pandas without index", "time", "numbered", "rows"],
)
def test_tables_as_people_save_them(cli, folder, text, by, pair):
    (folder / "x.csv").write_bytes(text.encode())
    status, out, _ = cli("audit", "x.csv", "--by", by, "--json")
    report = json.loads(out)
    assert (status, len(report["names"]), report["samples"], report["stopped"]) == (1, 4, 400, False)
    assert [(each["message"], each["streams"]) for each in report["findings"]] == [(f"{pair} are equal", [1, 3])]


def test_files_arrays_and_seeds_on_the_command_line(cli, folder):
    x = normals(3, 400)[[0, 1, 2, 1]]
    for name, row in zip("abcd", x, strict=True):
        np.save(f"{name}.npy", row)
        row.astype(">f4").tofile(f"{name}.bin")
    np.save("all.npy", x.T)
    (folder / "mine.py").write_text("import numpy\nstream = lambda seed: numpy.random.default_rng(seed % 3)\n")
    for line, words in (
        ("a.npy b.npy c.npy d.npy --plot a.png", "b.npy and d.npy are equal"),
        ("a.bin b.bin c.bin d.bin --dtype >float32", "b.bin and d.bin are equal"),
        ("all.npy --by columns", "column 2 and column 4 are equal"),
        ("mine.py:stream --seeds 5..8 --samples 400", "seed 5 and seed 8 are equal"),
    ):
        status, out, _ = cli("audit", *line.split())
        assert status == 1 and words in out
    assert (folder / "a.png").read_bytes().startswith(b"\x89PNG")
    assert cli("audit", "a.npy", "b.npy", "c.npy").status == 0


def test_frames_and_dictionaries_keep_their_names():
    frame = pytest.importorskip("pandas").DataFrame(X.T, columns=[*"abcd"])
    assert messages(fw.audit_streams(frame))[0] == "column 'b' and column 'd' are equal"
    assert messages(fw.audit_streams(dict(zip("abcd", X, strict=True))))[0] == "b and d are equal"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a.npy --by rows", "give two axes"),
        ("a.npy short.npy", "give --samples 100"),
        ("a.npy narrow.npy", "give all the streams as one type"),
        ("a.npy missing.npy", "cannot read missing.npy"),
        ("a.npy a.npy --min-bits 3", "--min-bits is for one stream"),
        ("a.npy a.npy --by rows", "only for one array or table"),
        ("a.npy --seeds 5", "only for a function"),
        ("mine.py:stream --seeds 1", "has 1 streams"),
        ("mine.py:stream --seeds 1000000000000", "from 2 to 20,000"),
        ("mine.py:stream --seeds many", "such as 1000"),
        ("mine.py:stream --seeds 4 --samples 10", "given seed 2, raised ZeroDivisionError"),
        ("mine.py:stream --seeds 4 --samples 1e12", "GB of memory"),
        ("ragged.csv --by columns", "line 3"),
        ("counts.csv --by columns --law poisson(3)", "first row"),
        ("raw.bin --by columns", "a file of its own"),
    ],
)
def test_bad_calls_get_one_line(cli, folder, line, words):
    for name, array in {"a": X[0], "short": X[1, :100], "narrow": X[1].astype("f4")}.items():
        np.save(f"{name}.npy", array)
    X.tofile("raw.bin")
    (folder / "mine.py").write_text("import numpy\nstream = lambda s: numpy.random.default_rng(s + 0 // (s - 2))\n")
    (folder / "ragged.csv").write_text("0.1,0.2,0.3\n0.4,0.5,0.6\n0.7,0.8\n0.1,0.5,0.3\n")
    (folder / "counts.csv").write_text("0,1,2\n3,1,4\n1,5,2\n")
    status, out, err = cli("audit", *line.split())
    assert (status, out) == (2, "") and words in err


@pytest.mark.parametrize("streams", [[0.1, 0.2], 5, None, np.zeros(9), np.zeros((3, 0)), "x.csv"])
def test_what_holds_no_streams_is_refused(folder, streams):
    (folder / "x.csv").write_text(table(ROWS))
    with pytest.raises(InputError, match="give"):
        fw.audit_streams(streams)


@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (5, 70), (150, 1)])
def test_few_values_are_too_little_data(shape):
    assert fw.audit_streams(normals(*shape)).verdict == "too-little-data"


@pytest.mark.slow
def test_a_thousand_streams_are_practical():
    x = normals(1000, 16_000)
    start = time.process_time()
    assert fw.audit_streams(x).verdict == "clean"
    seconds = time.process_time() - start
    print(f"1,000 streams of 16,000 values: {seconds:.1f} s")
    x[901], x[77, 9000:] = mixed(x[13], x[901], 0.07), x[500, :7000]
    assert [finding.streams for finding in fw.audit_streams(x).findings] == [(77, 500), (13, 901)]
    assert seconds < 60


@pytest.mark.slow
def test_false_alarms_stay_within_the_budget():
    """At a budget of 10%, no law and no shape has more alarms than a rate of 10% gives once in 10⁴."""
    alarms = {}
    for shape, runs in (
        ((2, 60), 20),
        ((3, 2000), 6),
        ((16, 100), 8),
        ((300, 3), 8),
        ((64, 1000), 2),
        ((1000, 200), 1),
    ):
        for index, (name, (law, draw)) in enumerate(SOUND.items()):
            for seed in range(runs):
                x = draw(shape, np.random.default_rng([*shape, index, seed]))
                result = fw.audit_streams(x, law, false_alarm=0.1, rng=seed)
                for group in (shape, name):
                    alarms.setdefault(group, []).append(bool(result.findings))
    zoo.assert_within_budget(alarms)


def test_a_one_comes_before_the_heavy_tail_that_it_makes():
    u = np.random.default_rng(0).random((8, 500))
    u[3, 5] = 1
    findings = fw.audit_streams(u, "uniform").findings
    assert (findings[0].test, findings[0].streams) == ("ends", (3,)) and len(findings) > 1
