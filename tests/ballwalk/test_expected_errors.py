"""Errors and parting rates against an independent float64 prototype's, and against theory."""

import math

import numpy as np
import pytest
from scipy import stats

import fixedwalk as fw


@pytest.mark.parametrize(("n", "medians"), [(16, (7.3, 2.8, 1.31, 1.70)), (128, (43, 8.0, 3.35, 4.65))])
@pytest.mark.parametrize("bits", [16, 48])
def test_median_errors(n, medians, bits):
    rows = fw.trace(fw.BallWalk(fw.cube(n)), fw.Machine(bits=bits), trials=20_000, rng=0).rows
    # The prototype's figures have two or three digits, and sampling adds about 1%.
    assert [rows[name].median_steps for name in ("Phi", "R", "S", "W")] == pytest.approx(medians, rel=0.04)


@pytest.mark.parametrize(
    ("n", "bits", "steps", "rate"),
    [
        (16, 12, 200, 17),
        (64, 13, 60, 100),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in [(16, 16, 2000, 17), (64, 17, 600, 110)]),
    ],
)
def test_parting_rates(n, bits, steps, rate):
    walk = fw.BallWalk(fw.cube(n))
    result = fw.couple(walk, fw.Machine(bits=bits), steps=steps, chains=3000, rng=0)
    # About 1,500 partings: five standard errors, a false-alarm rate of 6e-7, are 13%.
    assert result.rate * 2**bits == pytest.approx(rate, rel=0.13)
    assert result.acceptance == pytest.approx(0.68, abs=0.015)
    predicted = walk.lipschitz * result.mean_together * result.exposure
    assert (
        stats.poisson(predicted).cdf(result.parted["mirror"])
        > 1e-7
        < stats.poisson(predicted).sf(result.parted["mirror"])
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("coupling", "rounding", "bits", "power"),
    [("mirror", "nearest-even", 16, 1), ("synchronous", "nearest-even", 16, 1.5), ("synchronous", "down", 20, 2)],
)
def test_partings_grow_like_a_power_of_the_run_length(coupling, rounding, bits, power):
    machine = fw.Machine(bits=bits, rounding=rounding)
    result = fw.couple(fw.BallWalk(fw.cube(16)), machine, steps=512, chains=20_000, coupling=coupling, rng=0)
    early, late = (-math.log1p(-np.mean((result.parted_at > 0) & (result.parted_at <= t))) for t in (128, 512))
    # With 300 early partings or more, 0.2 is five standard errors, and the three powers exclude one another.
    assert early * 20_000 > 300
    assert math.log(late / early, 4) == pytest.approx(power, abs=0.2)


def test_pairs_that_part_meet_again():
    result = fw.couple(fw.BallWalk(fw.cube(16)), fw.Machine(bits=19), steps=10_000, chains=400, rng=0)
    assert result.parted_share == pytest.approx(0.3, abs=0.11)
    assert result.distance < 0.04 < result.whole_run


def test_exact_arithmetic_and_exact_samplers_each_leave_only_the_other_error():
    walk = fw.BallWalk(fw.cube(16))

    def median(**settings):
        return fw.trace(walk, fw.Machine(**settings), trials=4000, rng=0).rows["Phi"].median

    assert median(format="exact", normal="exact", uniform="exact") == 0
    # Sixteen independent rounding errors, each of variance h²/12.
    assert median(bits=10, normal="exact") == pytest.approx(2**-10 * math.sqrt(16 / 12), rel=0.02)
    assert median(format="exact", bits=10) == pytest.approx(median(bits=30, normal="inverse-cdf:10"), rel=1e-4)


@pytest.mark.parametrize(("n", "share"), [(1, 0.383), (2, 0.221)])
def test_void_attempts_are_as_common_as_the_chi_law_says(n, share):
    result = fw.sample(fw.BallWalk(fw.cube(n)), steps=100_000, thin=1000, rng=0)
    assert result.voids / (result.voids + result.steps) == pytest.approx(share, abs=0.007)


@pytest.mark.parametrize("body", [fw.cube(2), fw.ball(2), fw.simplex(2)], ids=str)
def test_the_chain_is_uniform_on_the_grid_and_rounding_down_tilts_it(body):
    def level(rounding):
        walk = fw.BallWalk(body, radius=0.5, start="center")
        draws = fw.sample(walk, fw.Machine(bits=3, rounding=rounding), steps=300, chains=6000, thin=300, rng=0).draws
        grid = np.mgrid[-40:41, -40:41].reshape(2, -1).T / 8
        counts = [(draws[:, 0] == point).all(axis=1).sum() for point in grid[body.holds(grid)]]
        assert sum(counts) == 6000
        return stats.chisquare(counts).pvalue

    assert level("nearest-even") > 1e-6 > level("down")
