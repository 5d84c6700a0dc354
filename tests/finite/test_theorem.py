import json
import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixedwalk.finite.theorem import theorem
from fixedwalk.support.errors import InputError

NEAR_ONE = [1 - 2.0**-53, 1 + 2.0**-52, 1 - 1e-9, 1 + 1e-9, 1 + Fraction(1, 2**90), 1 + Fraction(1, 2**300)]
GROWTHS = st.sampled_from([0, 1e-200, 1, *NEAR_ONE]) | st.fractions(0, 3, max_denominator=50)


@given(GROWTHS, st.integers(1, 8), st.floats(1e-4, 0.99))
def test_delta_is_the_largest_float_that_the_recurrence_allows(growth, tau, epsilon):
    found = theorem(lipschitz=growth, tau=tau, epsilon=epsilon)
    assert found.t_epsilon == tau * math.ceil(math.log(2 / epsilon))
    assert found.regime == ("convergent" if growth < 1 else "neutral" if growth == 1 else "divergent")
    error = total = Fraction(0)
    for _ in range(found.t_epsilon):
        error = 1 + Fraction(growth) * error
        total += error
    largest = Fraction(epsilon) / 2 / total
    # The factor admits the last of the calculator's 400 bits.
    assert found.delta <= largest * (1 + Fraction(1, 2**100))
    assert math.nextafter(found.delta, 1) >= largest
    back = theorem(lipschitz=growth, tau=tau, delta=found.delta)
    assert back.epsilon == pytest.approx(epsilon, rel=1e-14)
    assert back.t_epsilon == found.t_epsilon


@pytest.mark.parametrize("growth", [0.5, 1, 1.5])
def test_closed_forms_are_sufficient_and_nearly_sharp(growth):
    found = theorem(lipschitz=2 * growth, lam=0.5, tau=40, epsilon=0.01)
    t = found.t_epsilon
    closed = {0.5: 0.5 / (2 * t), 1: 1 / (t * (t + 1)), 1.5: 0.25 / (2 * 1.5 ** (t + 1))}[growth] * 0.01
    assert 1 - 1e-14 < found.delta / closed < 1.01


def test_huge_tau_neither_overflows_nor_cancels():
    found = theorem(lipschitz=2, tau=10**15, epsilon=0.01)
    assert (found.delta, found.t_epsilon) == (0, 6 * 10**15)
    assert found.log2_delta == pytest.approx(-6e15 - 2 + math.log2(0.01), abs=1)
    assert "2^-6e+15" in str(found)
    json.dumps(found.to_dict(), allow_nan=False)
    assert theorem(lipschitz=2, tau=10**15, delta=1e-300).epsilon == 1
    x, t = 2.0**-52, 6e15
    near = theorem(lipschitz=1 + x, tau=10**15, epsilon=0.01)
    assert near.delta == pytest.approx(0.005 * x**2 / (math.expm1(x * t) - x * t), rel=1e-12, abs=0)


def test_floats_that_multiply_to_one_are_neutral():
    assert theorem(lam=0.1, lipschitz=10, tau=10**20, epsilon=0.1).regime == "neutral"


@pytest.mark.parametrize(("delta", "words"), [(0, "no step error"), (1e-9, "Proved: if"), (1, "nothing")])
def test_report_and_plot(delta, words):
    found = theorem(lipschitz=1, tau=100, delta=delta)
    assert words in str(found)
    assert len(found.plot().axes[0].lines) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"tau": 0},
        {"tau": 1.5},
        {"lipschitz": -1},
        {"lam": math.nan},
        {"epsilon": 1},
        {"epsilon": None},
        {"delta": 0},
    ],
)
def test_bad_calls(change):
    with pytest.raises(InputError, match=next(iter(change))):
        theorem(**{"lipschitz": 1, "tau": 5, "epsilon": 0.1} | change)
