"""The tail bounds, against exact laws, and the rounding cells, against exact rationals."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from scipy import stats

from fixedwalk.audits import pvalues, structure
from fixedwalk.audits.battery import TESTS, FalseAlarmBudget
from fixedwalk.audits.findings import Finding
from fixedwalk.audits.grid_nulls import sound_nulls
from fixedwalk.audits.laws.standard import UNIFORM
from fixedwalk.audits.shape import chi_squares
from fixedwalk.audits.storage import Decimals, EvenGrid, named_floats
from fixedwalk.audits.timeline import Timeline


def assert_valid(log_p, chances):
    """Pr[p ≤ α] ≤ α at every level that p takes."""
    order = np.argsort(log_p)
    assert np.all(np.cumsum(np.asarray(chances)[order]) <= np.exp(np.minimum(log_p, 0))[order] * (1 + 1e-9))
    assert min(log_p) < math.log(1e-3)


@pytest.mark.parametrize(("trials", "chance"), [(30, Fraction(1, 2)), (200, Fraction(1, 1000))])
def test_binomial_tails_are_exact(trials, chance):
    masses = [math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in range(trials + 1)]
    for k in range(31):
        upper, lower = math.log(sum(masses[k:])), math.log(sum(masses[: k + 1]))
        assert pvalues.at_least(k, trials, float(chance)) == pytest.approx(upper, abs=1e-10)
        assert pvalues.at_most(k, trials, float(chance)) == pytest.approx(lower, abs=1e-10)


def test_binomial_tails_that_underflow_are_bounded_closely():
    exact = math.log(sum(math.comb(5000, k) for k in range(4500, 5001))) - 5000 * math.log(2)
    for log_p in (pvalues.at_least(4500, 5000, 0.5), pvalues.at_most(500, 5000, 0.5)):
        assert exact <= log_p < exact + 5


def test_the_histogram_bound_holds_for_every_way_to_fill_four_bins():
    tables = [(*c, 24 - sum(c)) for c in itertools.product(range(25), repeat=3) if sum(c) <= 24]
    chances = stats.multinomial.pmf(tables, 24, [0.25] * 4)
    finest = [next(chi_squares(np.array(table))) for table in tables]
    assert_valid([level.log_p for level in finest], chances)
    score = np.array([-1.0, -1, -1, 3]) / math.sqrt(3)
    assert_valid([pvalues.total_score(np.array(table, float), score) for table in tables], chances)


@pytest.mark.parametrize("terms", [4, 100, 10_000])
def test_bounds_on_squares_exceed_the_chi_square_tails(terms):
    for level in (1e-2, 1e-6, 1e-15):
        assert level <= math.exp(pvalues.squares_high(stats.chi2.isf(level, terms), terms)) < 100 * level
        assert math.log(level) <= pvalues.squares_low(stats.chi2.ppf(level, terms), terms)


@pytest.mark.parametrize("mean", [1e-6, 0.5, 30.5])
def test_the_bound_on_rare_events_holds_for_poisson_counts(mean):
    counts = np.arange(150 if mean > 1 else 30)
    assert_valid([pvalues.rare_events(k, mean, mean) for k in counts], stats.poisson.pmf(counts, mean))


def test_the_bounds_on_walks_hold_for_fair_signs():
    totals, chances = 2 * np.arange(61) - 60, stats.binom.pmf(np.arange(61), 60, 0.5)
    assert_valid(pvalues.martingale(totals, 60, 60), chances)
    assert_valid([pvalues.circle_walk(abs(total), 60) for total in totals], chances)


def test_equal_spacings_have_the_mean_that_the_bound_doubles():
    # About 1,500 events, so 15% is 6 standard errors.
    u = np.random.default_rng(0).random(2**23)
    seen, expected, log_p = structure.equal_spacings(u, 2, 16, u.size)
    assert seen == pytest.approx(expected, rel=0.15)
    assert log_p > -0.01


def test_the_tests_spend_exactly_the_budget():
    budget = FalseAlarmBudget()
    tries = {test: 1 + index % 3 for index, test in enumerate(TESTS)}
    budget.enter(Finding(test, "", 0.0, 0.0) for test in TESTS for _ in range(tries[test]))
    assert sum(tries[entry.test] / math.exp(entry.log_p) for entry in budget.corrected()) == pytest.approx(1)


def test_the_timeline_loses_nothing_as_it_merges():
    timeline = Timeline()
    for index in range(201):
        timeline.add(np.array([float(index)]), 1)
    assert (timeline.total, timeline.count) == (sum(range(201)), 201)

    parts = []
    timeline.local_evidence(lambda tally, count: parts.append((tally, count)) or Finding("", "", 0.0, 0.0), 0.0)
    assert parts[:25] == [(sum(range(start, start + 8)), 8) for start in range(0, 200, 8)]


def all_values(dtype):
    with np.errstate(invalid="ignore"):
        x = np.arange(2**16, dtype=np.uint16).view(dtype).astype(np.float64)
    return np.unique(x[np.abs(x) < 50])


@pytest.mark.parametrize(
    ("storage", "values"),
    [
        (named_floats("float16"), all_values(np.float16)),
        (named_floats("bfloat16"), all_values(ml_dtypes.bfloat16)),
        (EvenGrid(100), np.arange(-900, 901) / 100),
        (Decimals(2), np.array([float(f"{m}e{e}") for e in range(-12, 1) for m in range(10, 100)])),
    ],
)
def test_cells_end_halfway_to_the_next_value(storage, values):
    below, above = (np.broadcast_to(half, values.shape) for half in storage.halves(values))
    assert np.allclose(below[1:], np.diff(values) / 2, rtol=1e-9, atol=0)
    assert np.allclose(above[:-1], np.diff(values) / 2, rtol=1e-9, atol=0)


def test_tied_midpoints_have_the_masses_of_the_rounded_grid():
    values, counts = np.unique(((np.arange(2048) + 0.5) / 2048).astype(np.float16).astype(float), return_counts=True)
    null = sound_nulls(UNIFORM, EvenGrid(2048, 0.5, named_floats("float16")))[0]
    assert np.array_equal(null.masses(values), counts / 2048)
