"""The error bounds of the fast evaluations, on which correct rounding rests, against mpmath.

`pytest -m slow -s` takes more points and prints the worst error as a share of each bound.
"""

import math
from fractions import Fraction

import gmpy2
import mpmath
import numpy as np
import pytest
from arithmetic.agreement import exacts, objects

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.arithmetic.carriers.mpmath import MpmathCarrier
from fixedwalk.arithmetic.simd.quantile import LEAST_TAIL
from fixedwalk.arithmetic.wide.erfc import erfc_at

mp = mpmath.MPContext()


@pytest.fixture(params=[400, pytest.param(20_000, marks=pytest.mark.slow)])
def count(request):
    mp.prec = 200
    return request.param


def real(array):
    return [mp.mpf(x.numerator) / x.denominator for x in map(Fraction, exacts(array))]


def spread(rng, count, least, most):
    return 2.0 ** rng.uniform(least, most, count)


def signs(rng, x):
    return x * rng.choice([-1, 1], len(x))


def widened(carrier, rng, x):
    """Fill the low words, if there are any, up to their limit."""
    array = carrier.array(x)
    if carrier is DOUBLE:
        array["low"] = np.spacing(np.abs(x) * (1 - 2.0**-53)) * rng.uniform(-0.499, 0.499, len(x))
    return array


def assert_within(label, got, expected, bits, absolute=0):
    errors = [abs(a - b) / (abs(b) + absolute) if a != b else 0 for a, b in zip(real(got), expected, strict=True)]
    share = float(mp.ldexp(max(errors), bits))
    print(f"{label}: {share:.3f} of 2**-{bits}")
    assert share <= 1, f"{label} at place {np.argmax(errors)}"


def evaluated(name, x):
    return (SINGLE if x.dtype == SINGLE.dtype else DOUBLE).compute(name, x)


def quantile_error(tail, x):
    """One Newton step, whose own error is of second order."""
    return (mp.erfc(abs(x) / mp.sqrt(2)) / 2 - abs(tail)) / mp.npdf(x) * (-1 if tail < 0 else 1)


@pytest.mark.parametrize(("carrier", "bits"), [(SINGLE, 51), (DOUBLE, 102)], ids=["one word", "two words"])
def test_exp(carrier, bits, count):
    rng = np.random.default_rng(0)
    edges = (rng.integers(-359, 359, count) + 0.5 + rng.normal(0, 0.01, count)) * math.log(2)
    x = widened(carrier, rng, np.r_[rng.uniform(-249, 249, count), signs(rng, spread(rng, count, -120, 2)), edges, 0])
    assert_within(f"{carrier.name} exp", evaluated("exp", x), map(mp.exp, real(x)), bits)


@pytest.mark.parametrize(("carrier", "bits"), [(SINGLE, 51), (DOUBLE, 102)], ids=["one word", "two words"])
def test_log(carrier, bits, count):
    rng = np.random.default_rng(0)
    near_one, edges = (
        1 + signs(rng, spread(rng, count, -53, -1)),
        rng.choice([0.5, 1], count) * rng.normal(2**0.5, 0.01, count),
    )
    x = widened(carrier, rng, np.r_[spread(rng, count, -399, 399), near_one, edges])
    assert_within(f"{carrier.name} log", evaluated("log", x), map(mp.log, real(x)), bits)


@pytest.mark.parametrize(
    ("carrier", "bits", "absolute"), [(SINGLE, 50, 0), (DOUBLE, 101, 1)], ids=["one word", "two words"]
)
def test_quantile(carrier, bits, absolute, count):
    rng, count = np.random.default_rng(0), count // 4
    joint = (1 - math.sqrt(1 - math.exp(-6.25))) / 2 * rng.normal(1, 0.01, count)
    tails = np.r_[rng.uniform(0, 0.5, count), spread(rng, count, -43, -1), 0.5 - spread(rng, count, -53, -2), joint]
    x = widened(carrier, rng, signs(rng, np.r_[tails, LEAST_TAIL * rng.uniform(1, 2, count)]))
    got = evaluated("quantile", x)
    expected = [y + quantile_error(tail, y) for tail, y in zip(real(x), real(got), strict=True)]
    assert_within(f"{carrier.name} quantile", got, expected, bits, absolute)
    assert np.isnan(approximate(evaluated("quantile", carrier.array([LEAST_TAIL / 2, 0.0])))).all()


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "sqrt"])
def test_double_word_arithmetic(name, count):
    rng = np.random.default_rng(0)
    a = np.r_[spread(rng, count, -40, 40), 1 + spread(rng, count, -30, -2)]
    b = signs(rng, np.r_[spread(rng, count, -40, 40), a[count:] * (1 + spread(rng, count, -60, -2))])
    operands = [widened(DOUBLE, rng, x) for x in ([a] if name == "sqrt" else [a, b])]
    function = getattr(mp, name if name == "sqrt" else f"f{name}")
    assert_within(f"double-word {name}", DOUBLE.compute(name, *operands), map(function, *map(real, operands)), 102)


@pytest.mark.parametrize(("carrier", "bits"), [(SINGLE, 50), (DOUBLE, 100)], ids=["one word", "two words"])
@pytest.mark.parametrize("degree", [3, 128])
def test_roots(carrier, bits, degree, count):
    rng = np.random.default_rng(0)
    x = widened(carrier, rng, np.r_[spread(rng, count // 2, -399, 399), spread(rng, count // 2, -4, 4)])
    got = real(carrier.compute("root", x, degree=degree))
    worst = max(
        abs(y / mp.root(a, degree) - 1) / (1 + abs(mp.log(a)) / degree) for a, y in zip(real(x), got, strict=True)
    )
    print(f"{carrier.name} root {degree}: {float(worst * 2**bits):.3f} of 2**-{bits}")
    assert worst <= 2.0**-bits


@pytest.mark.parametrize("bits", [60, 148, 500, 1200])
def test_erfc_from_nodes_has_the_bits_of_mpfr(bits):
    rng, context = np.random.default_rng(bits), gmpy2.context(precision=bits)
    # The series is at its worst midway between two nodes.
    midway = (rng.integers(768, size=40) + 0.5) / 256
    rough = [*rng.uniform(0, 3.2, 100), *midway, *spread(rng, 10, -300, -8), 0, 1 / 512, 767.99 / 256, 3, -1]
    points = [context.mul(float(x), context.next_below(gmpy2.mpfr(1, bits))) for x in rough]
    assert list(map(erfc_at(bits), points)) == list(map(context.erfc, points))


@pytest.mark.parametrize("bits", [64, 150, 300, 392, 393, 850, pytest.param(4200, marks=pytest.mark.slow)])
def test_wide_quantile(bits):
    rng = np.random.default_rng(bits)
    tails = [Fraction(x) for x in np.r_[rng.uniform(0, 0.5, 8), spread(rng, 8, -60, -1)]]
    tails += [Fraction(1, 2) - Fraction(1, 2**k) for k in (2, 30, 53, 60, bits)] + [Fraction(1, 2)]
    tails += [Fraction(-3, 2**k) for k in (100, 1100, 8195)]
    wide, authority = WideCarrier(bits), MpmathCarrier(bits)
    mp.prec = bits + 100
    # The carrier asks `wide_quantile` for four bits more than it promises.
    for carrier, promised in ((wide, bits + 4), (authority, bits)):
        got = carrier.compute("quantile", carrier.array(objects(tails)))
        expected = [y + quantile_error(tail, y) for tail, y in zip(real(objects(tails)), real(got), strict=True)]
        assert_within(f"{carrier.name} quantile", got, expected, promised, 1)
