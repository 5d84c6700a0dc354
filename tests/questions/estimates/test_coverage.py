"""Intervals cover at their rate. With 200 seeds at 95%, fewer than 180 cover with probability 0.0012."""

import brute_force
import numpy as np
import pytest
import spoiled
from brute_force import to_fixed, to_float
from scipy import stats

import fixedwalk as fw
from fixedwalk.questions.bias.intervals import bias_estimates, variance_estimates

SEEDS, FEWEST_COVERED = 200, 180


def test_rare_partings_are_covered_where_students_intervals_fail():
    """Each column is an experiment, in which one pair in 50 parts and then differs by about 0.5."""
    rng = np.random.default_rng(0)
    ideal = 0.3 * rng.standard_normal((32, SEEDS))
    parted = rng.random(ideal.shape) < 0.02
    differences = 1e-4 * rng.standard_normal(ideal.shape) + parted * (0.5 + 0.4 * rng.standard_normal(ideal.shape))
    found = bias_estimates(ideal + differences, ideal, steps=200)
    misses = np.abs(found.values - 0.01)
    assert (misses <= found.margins(0.05)[0]).sum() >= FEWEST_COVERED
    assert (misses <= stats.t.ppf(0.975, 31) * stats.sem(differences)).sum() < FEWEST_COVERED


@pytest.mark.parametrize("correlation", [0.0, 0.9, 0.999])
def test_the_ratio_of_variances_is_covered(correlation):
    rng = np.random.default_rng(1)
    ideal, other = rng.standard_normal((2, 64, SEEDS))
    ours = 2**0.5 * (correlation * ideal + (1 - correlation**2) ** 0.5 * other)
    found = variance_estimates(ours, ideal, steps=200)
    (margins,) = found.margins(0.05)
    assert (np.abs(found.values - np.log(2)) <= margins).sum() >= FEWEST_COVERED
    assert (np.abs(found.values - np.log(8)) <= margins).sum() < FEWEST_COVERED / 4


def test_one_pair_that_stands_out_on_both_sides_shows_no_ratio():
    ours, ideal = np.zeros((2, 32, 1))
    ours[0], ideal[0] = 4.3, 0.4
    found = variance_estimates(ours, ideal, steps=200)
    assert found.values - found.margins(0.05)[0] < 0


def three_states():
    def step(x, rng):
        u = rng.random(x.shape)
        return np.where(u < 0.03, 2.0, np.where(u < 0.1, 1.0, np.where(u < 0.3, 0.0, x)))

    return fw.Chain(step, [0.0])


def normal(scale):
    return spoiled.metropolis(lambda x: -0.5 * x[:, 0] * x[:, 0], [0.0], scale)


def student(degrees):
    return spoiled.metropolis(lambda x: -(degrees + 1) / 2 * np.log1p(x[:, 0] * x[:, 0] / degrees), [0.0], 4.0)


def wells():
    return spoiled.metropolis(lambda x: -np.square(x[:, 0] * x[:, 0] - 2.2), [1.5], 0.4)


CASES = {
    "rare partings": (normal(2.4), "e8m11", (to_float, 12, np.rint), np.square),
    "rare far jumps": (normal(10.0), "e8m10", (to_float, 11, np.rint), np.square),
    "heavy tails": (student(3), "e8m5", (to_float, 6, np.rint), np.square),
    "no mean": (student(1), "e8m5", (to_float, 6, np.rint), np.abs),
    "a discrete state": (three_states(), "Q8.6", (to_fixed, 6, np.rint), np.abs),
    "unmixed": (wells(), "e8m4", (to_float, 5, np.rint), np.positive),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_intervals_cover_the_bias_that_brute_force_finds(name):
    chain, format, oracle, function = CASES[name]
    length = {"warmup": 10, "steps": 50}
    ideal, _ = brute_force.averages(chain, function, 10**6, **length)
    ours, _ = brute_force.averages(chain, function, 10**6, **length, machine=oracle)
    true = ours.mean() - ideal.mean()

    options = {"quantities": {"f": lambda x: function(x[..., 0])}, "coordinates": False, "workers": 1, **length}
    for pairs in (32, 512):
        runs = [fw.bias(chain, fw.Machine(format=format), chains=pairs, rng=k, **options) for k in range(SEEDS)]
        intervals = np.array([(x.quantities["f"].difference_lower, x.quantities["f"].difference_upper) for x in runs])
        covered = ((intervals[:, 0] <= true) & (true <= intervals[:, 1])).sum()
        print(f"{name}: bias {true:.4f}, {pairs} pairs, {covered} of {SEEDS} covered")
        # The square of Student's t with 3 degrees has no variance. Few pairs then cover less.
        assert covered >= (168 if (name, pairs) == ("heavy tails", 32) else FEWEST_COVERED)
