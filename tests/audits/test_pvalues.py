"""The tail bounds, against exact laws, and the rounding cells, against exact rationals."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from scipy import special, stats

from fixedwalk.audits import pvalues, structure
from fixedwalk.audits.findings import TESTS, Finding, Ledger, Timeline
from fixedwalk.audits.fitting import float_null
from fixedwalk.audits.lattices import Lattice
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM
from fixedwalk.audits.nulls import Digits, TiedMidpoints
from fixedwalk.audits.shape import splits


def assert_valid(p_values, chances):
    """Pr[p ≤ α] ≤ α at every level that p takes."""
    order = np.argsort(p_values)
    assert np.all(np.cumsum(np.asarray(chances)[order]) <= np.asarray(p_values)[order] * (1 + 1e-9))
    assert min(p_values) < 1e-3


@pytest.mark.parametrize(("trials", "chance"), [(30, Fraction(1, 2)), (200, Fraction(1, 1000))])
def test_binomial_tails_are_exact(trials, chance):
    masses = [math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in range(trials + 1)]
    for k in range(31):
        assert pvalues.at_least(k, trials, float(chance)) == pytest.approx(float(sum(masses[k:])), rel=1e-10)
        assert math.exp(-pvalues.divergence(k, trials, float(chance))) >= float(sum(masses[k:])) * (1 - 1e-10)
        assert pvalues.at_most(k, trials, float(chance)) == pytest.approx(float(sum(masses[: k + 1])), rel=1e-10)


def test_the_histogram_bound_holds_for_every_way_to_fill_four_bins():
    tables = [(*c, 24 - sum(c)) for c in itertools.product(range(25), repeat=3) if sum(c) <= 24]
    chances = stats.multinomial.pmf(tables, 24, [0.25] * 4)
    finest = [next(splits(np.array(table))) for table in tables]
    assert_valid([pvalues.squares_high(split.squares, split.terms) for split in finest], chances)
    score = np.array([-1.0, -1, -1, 3]) / math.sqrt(3)
    assert_valid([2 * math.exp(-pvalues.score_exponent(np.array(table, float), score)) for table in tables], chances)


@pytest.mark.parametrize("terms", [4, 100, 10_000])
def test_bounds_on_squares_exceed_the_chi_square_tails(terms):
    for level in (1e-2, 1e-6, 1e-15):
        assert level <= pvalues.squares_high(stats.chi2.isf(level, terms), terms) < 100 * level
        assert level <= pvalues.squares_low(stats.chi2.ppf(level, terms), terms)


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
    seen, expected, p_value = structure._equal_spacings(u, 2, 16)
    assert seen == pytest.approx(expected, rel=0.15)
    assert p_value > 0.99


def test_the_ledger_spends_exactly_the_budget():
    ledger = Ledger()
    tests = [test for test, (_, weight) in TESTS.items() if weight]
    tries = {test: 1 + index % 3 for index, test in enumerate(tests)}
    ledger.enter(Finding(test, "", 1.0, 0.0) for test in tests for _ in range(tries[test]))
    assert sum(tries[entry.test] / entry.p_value for entry in ledger.corrected()) == pytest.approx(1)


def test_evidence_is_paid_for_by_its_account_and_reported_once():
    ledger = Ledger()
    ledger.enter([Finding("mean", "whole", 1e-3, 0.0)])
    ledger.enter([Finding("mean", "from a part", 1e-9, 0.0)], account="change")
    (entry,) = ledger.corrected()
    total = sum(weight for _, weight in TESTS.values())
    assert (entry.message, entry.p_value) == ("from a part", pytest.approx(1e-9 * total / TESTS["change"][1]))


def test_the_timeline_loses_nothing_as_it_merges():
    timeline = Timeline()
    for index in range(201):
        timeline.add(np.array([float(index)]), 1)
    assert timeline.total()[0] == sum(range(201))
    assert all(tally[0] == sum(range(start, stop)) for start, stop, tally in timeline.parts())


def test_the_tabulated_cdf_agrees_with_scipy():
    x = np.random.default_rng(0).uniform(-10, 10, 200_000)
    assert np.abs(NORMAL.cdf(x) - special.ndtr(x)).max() < 3e-16


def all_values(dtype):
    with np.errstate(invalid="ignore"):
        x = np.arange(2**16, dtype=np.uint16).view(dtype).astype(np.float64)
    return np.unique(x[np.abs(x) < 50])


@pytest.mark.parametrize(
    ("null", "values"),
    [
        (float_null(NORMAL, "float16"), all_values(np.float16)),
        (float_null(NORMAL, "bfloat16"), all_values(ml_dtypes.bfloat16)),
        (Lattice(NORMAL, 100), np.arange(-900, 901) / 100),
        (Digits(NORMAL, 2), np.array([float(f"{m}e{e}") for e in range(-12, 1) for m in range(10, 100)])),
    ],
)
def test_cells_end_halfway_to_the_next_value(null, values):
    below, above = (np.broadcast_to(half, values.shape) for half in null.halves(values))
    assert np.allclose(below[1:], np.diff(values) / 2, rtol=1e-9, atol=0)
    assert np.allclose(above[:-1], np.diff(values) / 2, rtol=1e-9, atol=0)


def test_tied_midpoints_have_the_masses_of_the_rounded_grid():
    values, counts = np.unique(((np.arange(2048) + 0.5) / 2048).astype(np.float16).astype(float), return_counts=True)
    assert np.array_equal(TiedMidpoints(UNIFORM, 11).masses(values), counts / 2048)
