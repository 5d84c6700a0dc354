import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixedwalk.distances.confidence import clopper_pearson_lower, clopper_pearson_upper, dkw_margin
from fixedwalk.distances.kyfan import ky_fan
from fixedwalk.support.errors import InputError


def at_most(k, n, p):
    p = Fraction(p)
    return float(sum(math.comb(n, i) * p**i * (1 - p) ** (n - i) for i in range(k + 1)))


@pytest.mark.parametrize(("k", "n"), [(1, 2), (1, 50), (17, 40), (99, 100)])
def test_limits_leave_the_stated_binomial_tail(k, n):
    assert at_most(k, n, clopper_pearson_upper(k, n, 0.9)) == pytest.approx(0.1)
    assert at_most(k - 1, n, clopper_pearson_lower(k, n, 0.9)) == pytest.approx(0.9)


def test_limits_at_the_ends():
    assert clopper_pearson_upper(0, 10**12) == pytest.approx(math.log(20) / 10**12, rel=1e-9, abs=0)
    assert clopper_pearson_upper(5, 5) == clopper_pearson_upper(0, 0) == 1
    assert clopper_pearson_lower(0, 5) == 0


def test_dkw_margin_is_just_above_kolmogorovs_quantile():
    from scipy.special import kolmogi, smirnovi

    assert 1 < dkw_margin(10**6, 0.05) * 1000 / kolmogi(0.05) < 1.001
    assert 1 < dkw_margin(10**4, 0.05, sides=1) / smirnovi(10**4, 0.05) < 1.01


@given(
    st.lists(st.sampled_from([0, 0.5, math.inf]) | st.floats(0, 2), min_size=1, max_size=30),
    st.sampled_from([0.25, 1, 8]),
)
def test_ky_fan_is_the_minimum_over_every_count(distances, lam):
    n, reaches = len(distances), [d / lam for d in [*sorted(distances, reverse=True), 0]]
    found = ky_fan(distances, lam=lam)
    assert found.estimate == min(max(reach, k / n) for k, reach in enumerate(reaches))
    assert found.upper == min(max(reach, clopper_pearson_upper(k, n)) for k, reach in enumerate(reaches))


def test_ky_fan_shows_its_floor_and_counts_differences_without_a_scale():
    assert ky_fan(np.zeros(1000)) == (0, pytest.approx(0.003, rel=0.01))
    assert ky_fan([0, 0, 0, 1e-300], lam=0).estimate == 0.25


def test_upper_limit_covers_and_the_estimate_does_not():
    # U(0, 1) has distance ½. A limit that misses 5% of the time fails this with probability below 10^-4.
    found = np.array([ky_fan(row) for row in np.random.default_rng(0).random((400, 200))])
    estimate_misses, upper_misses = (found < 0.5).sum(axis=0)
    assert upper_misses <= 40 < estimate_misses


@pytest.mark.parametrize("distances", [[], [-1], [math.nan], ["1"], [1j], np.zeros((2, 2))])
def test_bad_distances(distances):
    with pytest.raises(InputError, match="distances"):
        ky_fan(distances)
