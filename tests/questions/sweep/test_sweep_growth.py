"""The result that the project exists for, and the checks that could refute it."""

import json
import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.questions.sweep.growth import SCALING_DELTA, attained_deltas, judge_scaling
from fixedwalk.questions.sweep.result import _too_few_fit

SIZES = 2 ** np.arange(1, 11)


@pytest.mark.parametrize(
    ("bits", "verdict"),
    [
        (7.3 + 3.5 * np.log2(SIZES), "logarithmic"),
        (10 + 2 * np.sqrt(SIZES), "power"),
        (10 * SIZES**0.2, "power"),
        (20 + SIZES / 50, "power"),
        (np.full(10, 12), "undecided"),
    ],
)
def test_the_verdict_on_known_growth(bits, verdict):
    assert fw.fit_growth(SIZES, np.ceil(bits)).verdict == verdict


def test_the_line_is_scipys_and_its_interval_covers():
    from scipy import stats

    bits = 5 + 3.5 * np.log2(SIZES) + np.random.default_rng(0).normal(size=10)
    fit, theirs = fw.fit_growth(SIZES, bits), stats.linregress(np.log2(SIZES), bits)
    half = stats.t.ppf(0.975, 8) * theirs.stderr
    assert fit.intercept == pytest.approx(theirs.intercept)
    assert fit.slope_interval == pytest.approx((theirs.slope - half, theirs.slope + half))
    assert fw.fit_growth([2, 4], [5, 8]).slope_interval is None


def doubling(size):
    """The divergent family: k/2^m goes to 2k plus a fair bit, round a circle."""

    def step(x, rng):
        y = 2 * x + np.where(rng.random(x.shape) < 0.5, 0.0, 2.0**-size)
        return np.where(y >= 1, y - 1, y)

    return fw.Chain(step, start=[0.0])


@pytest.mark.slow
def test_the_check_fails_on_the_divergent_family():
    grid = {"walk": doubling, "dimension": [3, 5, 8, 12, 18], "steps": "2n", "epsilon": 0.2, "effort": 1e8}
    result = fw.sweep(None, grid, workers=1)
    # The fair bit is the m-th after the point, and with fewer bits the chain never leaves 0.
    assert [(x["too_few"], x["measured"], x["proved"]) for x in result] == [(m - 1, m, None) for m in grid["dimension"]]
    assert result.fit.verdict == result.too_few_fit.verdict == "power"
    assert result.fit.exponent == pytest.approx(1, abs=0.05)
    assert str(result).startswith("Bits grow like a power of n")


def test_a_bend_in_the_lower_bounds_is_no_power_under_a_proved_logarithm():
    def verdict(proved):
        records = zip(SIZES.tolist(), too_few, proved, strict=True)
        return _too_few_fit([{"dimension": n, "too_few": low, "proved": high} for n, low, high in records]).verdict

    # The cube at ε = 0.05, where the spike takes over from the gap at n = 128.
    too_few = [3, 5, 6, 8, 9, 10, 15, 20, 24, 28]
    line = list(range(10, 40, 3))
    assert fw.fit_growth(SIZES, too_few).verdict == "power"
    assert verdict(line) == "logarithmic"
    assert verdict([*line[:5], *[None] * 5]) == verdict([2 * bits for bits in too_few]) == "power"


def test_the_papers_scaling_holds_and_fails_without_the_factor_of_n():
    walks = [fw.BallWalk(fw.cube(n)) for n in (2, 8, 32, 64)]
    kept = judge_scaling([attained_deltas(walk, 0) for walk in walks])
    assert kept.holds and all(0.1 < ratio < 2 for ratio in kept.greatest.values())
    assert judge_scaling([attained_deltas(walk, 0, normal_error=SCALING_DELTA) for walk in walks]).holds is False


@pytest.mark.slow
def test_the_command_prints_draws_and_resumes(cli, tmp_path):
    files = ("--out", tmp_path / "a.jsonl", "--csv", tmp_path / "a.csv", "--plot", tmp_path / "a.svg")
    command = ("sweep", "--dims", "2..8", "--epsilon", "0.1", "--effort", "1e7", "--workers", 1, *files)
    found = json.loads(cli(*command, "--json").out)
    assert [(point["dimension"], point["steps"]) for point in found["points"]] == [(2, 4), (4, 16), (8, 64)]
    assert all(point["too_few"] < point["measured"] <= point["proved"] for point in found["points"])
    assert 2 <= found["fit"]["slope"] <= 5 and found["scaling"]["holds"]
    assert "T = n², ε = 0.1" in cli(*command).out
    assert [len((tmp_path / name).read_text().splitlines()) for name in ("a.jsonl", "a.csv")] == [4, 4]
    refusal = cli(*command, "--rounding", "down")
    assert refusal.status == 2 and "holds a different sweep" in refusal.err and "rounding=down" in refusal.err


@pytest.mark.slow
def test_bits_grow_like_log_n_in_a_small_sweep():
    grid = {"dimension": SIZES[:8].tolist(), "steps": "n^2", "epsilon": 0.05, "effort": 3e7}
    result = fw.sweep(None, grid, workers=1)
    assert all(point["too_few"] < point["measured"] <= point["proved"] for point in result)
    assert {result.fit.verdict, result.proved_fit.verdict, result.too_few_fit.verdict} == {"logarithmic"}
    assert 2.6 < result.fit.slope < 3.4 and 2.6 < result.proved_fit.slope < 3.4
    guide = next(line for line in result.plot().axes[0].lines if "log₂(Tn/ε)" in line.get_label())
    assert np.diff(guide.get_ydata()) == pytest.approx(3) and "3.0 bits" in guide.get_label()


@pytest.mark.slow
def test_bits_on_the_cube_grow_like_log_n():
    result = fw.sweep()
    assert [point["dimension"] for point in result] == SIZES.tolist()
    for point in result:
        assert point["too_few"] < point["measured"] <= point["proved"]
        assert abs(point["measured"] - math.log2(point["dimension"] ** 3 / 0.01)) <= 2
    widths = {x["dimension"]: (x["too_few"], x["measured"] - x["extrapolated"], x["proved"]) for x in result}
    # An extrapolated width has a safety bit.
    for n, (too_few, measured, proved) in {
        2: (6, 11, 15),
        16: (14, 19, 22),
        128: (19, 27, 31),
        1024: (32, 36, 39),
    }.items():
        assert widths[n][0] >= too_few and widths[n][1] <= measured and widths[n][2] == proved
    assert 2.7 < result.fit.slope < 3.2
    assert {result.fit.verdict, result.proved_fit.verdict, result.too_few_fit.verdict} == {"logarithmic"}
    assert result.scaling.holds


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rounding_modes", "samplers", "float_formats"])
def test_the_example_scripts_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / f"{name}.py"))["result"]
    assert len(result) > 5 and not result.failures
    assert [file.stem for file in tmp_path.iterdir()] == [name]
