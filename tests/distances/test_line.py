import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import ndtr, ndtri

from fixedwalk.distances.finite import prohorov
from fixedwalk.distances.line import levy, prohorov_line
from fixedwalk.support.errors import InputError

LAMS = st.sampled_from([0, 0.25, 1, 8])
SAMPLES = st.lists(st.integers(-12, 12).map(lambda k: k / 8), min_size=1, max_size=8)


def least(holds):
    low, high = 0.0, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def rounded_normal(h):
    points = np.arange(-9 / h, 9 / h + 1) * h
    return points, ndtr(h / 2 - abs(points)) - ndtr(-h / 2 - abs(points))


@pytest.mark.parametrize("bits", [1, 4, 10, 17])
def test_uniform_grids(bits):
    h = 2.0**-bits
    grid = np.arange(2**bits) * h
    assert prohorov_line(grid, "uniform") == pytest.approx(h / 2, rel=1e-9, abs=0)
    assert prohorov_line(grid + h / 2, "uniform") == pytest.approx(h / (2 + h), rel=1e-9, abs=0)


@pytest.mark.parametrize(("bits", "lam"), [(6, 1), (12, 1), (14, 10**6)])
def test_rounded_normal(bits, lam):
    h = 2.0**-bits
    points, weights = rounded_normal(h)
    assert prohorov_line(points, weights=weights, lam=lam) == pytest.approx(h / (2 * lam + h), rel=1e-4, abs=0)


@pytest.mark.parametrize(("bits", "known"), [(4, 0.130094), (8, 0.0281627), (12, 0.00642356), (16, 0.00150134)])
def test_normal_quantiles(bits, known):
    assert prohorov_line(ndtri((np.arange(2**bits) + 0.5) / 2**bits)) == pytest.approx(known, rel=4e-6)


def test_sum_of_twelve_uniforms():
    edges = np.linspace(0, 6, 150_001)
    cdf = sum((-1) ** k * math.comb(12, k) * np.maximum(edges - k, 0) ** 12 for k in range(7))
    points, weights = (edges[1:] + edges[:-1]) / 2 - 6, np.diff(cdf)
    assert round(prohorov_line(np.r_[points, -points], weights=np.r_[weights, weights]), 4) == 0.0037


def test_a_tiny_stray_mass_is_seen_among_many_atoms():
    count, stray = 300_000, 1e-10
    points, weights = np.r_[(np.arange(count) + 0.5) / count, np.inf], np.full(count + 1, (1 - stray) / count)
    weights[-1] = stray
    for distance in (prohorov_line, levy):
        assert distance(points, "uniform", weights=weights, lam=10**6) == pytest.approx(stray, rel=1e-4, abs=0)


@given(SAMPLES, LAMS)
def test_atoms_against_the_normal_by_every_subset(points, lam):
    points = sorted(points[:5])

    def holds(epsilon):
        for size in range(1, len(points) + 1):
            for subset in itertools.combinations(points, size):
                covered, end = 0, -math.inf
                for x in subset:
                    covered += ndtr(x + lam * epsilon) - ndtr(max(x - lam * epsilon, end))
                    end = x + lam * epsilon
                if size / len(points) > covered + epsilon:
                    return False
        return True

    assert prohorov_line(points, lam=lam) == pytest.approx(least(holds), abs=1e-10)


@given(SAMPLES, SAMPLES, LAMS)
def test_two_samples(first, second, lam):
    x, y = np.array(first), np.array(second)

    def holds(epsilon):
        pairs = ((x, y), (y, x))
        return all((a <= t).mean() <= (b <= t + lam * epsilon).mean() + epsilon for a, b in pairs for t in a)

    assert levy(x, y, lam=lam) == pytest.approx(least(holds), abs=1e-10)
    both = np.r_[x, y]
    p, q = np.r_[np.ones_like(x), 0 * y] / len(x), np.r_[0 * x, np.ones_like(y)] / len(y)
    by_flow = prohorov(p, q, abs(both[:, None] - both), lam)
    assert prohorov_line(x, y, lam=lam) == pytest.approx(by_flow, abs=1e-10)


def test_levy_without_a_scale_is_kolmogorovs_distance():
    x, y = np.random.default_rng(0).standard_normal((2, 70_000))
    assert levy(x, lam=0) == pytest.approx(stats.ks_1samp(x, ndtr).statistic, abs=1e-15)
    assert levy(x, y, lam=0) == pytest.approx(stats.ks_2samp(x, y, method="asymp").statistic, abs=1e-15)


@pytest.mark.parametrize("law", [stats.norm(), stats.Normal(), ndtr, (ndtr, ndtri)])
def test_ways_to_give_a_law(law):
    x = np.random.default_rng(1).standard_normal(300)
    assert prohorov_line(x, law) == pytest.approx(prohorov_line(x), abs=1e-12)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"points": []}, "shape"),
        ({"points": [0, math.nan]}, "NaN"),
        ({"points": [0], "law": "gauss"}, "unknown"),
        ({"points": [0], "law": stats.poisson(3)}, "discrete"),
        ({"points": [3], "law": np.exp}, "no distribution"),
        ({"points": [0, 1], "weights": [1]}, "one for each"),
        ({"points": [0, 1], "weights": [2, -1]}, "weights"),
        ({"points": [0], "lam": -1}, "lam"),
    ],
)
def test_bad_calls(call, cause):
    with pytest.raises(InputError, match=cause):
        prohorov_line(**call)


@pytest.mark.parametrize("shift", [0, 0.002, -0.01])
def test_skipping_settled_blocks_changes_no_digit(monkeypatch, shift):
    points = stats.norm.ppf((np.arange(2**14) + 0.5) / 2**14)
    points[5000:5200] += shift
    points[-900:-800] -= 5 * shift
    monkeypatch.setattr("fixedwalk.distances.line._BLOCK", 256)
    skipping = prohorov_line(points)
    monkeypatch.setattr("fixedwalk.distances.line._GROUP", 2**20)
    assert skipping == prohorov_line(points)
