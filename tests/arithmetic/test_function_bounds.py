"""The error bound that comes with each estimate of a function, against mpmath.

`pytest -m slow -s` takes more points and prints the worst error as a share of its bound.
"""

import math

import numpy as np
import pytest
from arithmetic.agreement import exacts
from arithmetic.function_oracle import in_float64, in_mpmath, mp
from arithmetic.test_error_bounds import signs, spread, widened

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.simd.functions import BINARY_FUNCTIONS, FUNCTIONS
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.arithmetic.simd.memory import load, store
from fixedwalk.arithmetic.simd.one_word import error_bound, estimate
from fixedwalk.arithmetic.simd.two_words import LOG_REACH, enclosure
from fixedwalk.support.jit import kernel

INEXACT = FUNCTIONS[: FUNCTIONS.index("fmod")]


@kernel
def in_one_word(code, operands, values, bounds):
    for start in range(0, values.shape[1], WIDTH):
        a, b = load(operands, 0, start), load(operands, 1, start)
        x = estimate(code, a, b, a == a)
        store(values, 0, start, x)
        store(bounds, 0, start, error_bound(code, x))


@kernel
def in_two_words(code, operands, values, bounds):
    for start in range(0, values.shape[1], WIDTH):
        x, bound = enclosure(code, load(operands, 0, start), load(operands, 1, start))
        store(values, 0, start, x)
        store(bounds, 0, start, bound)


def real(array):
    return [mp.mpf(x.numerator) / x.denominator for x in exacts(array)]


def points(rng, count):
    """Numbers of every size, and those at the seams of the methods and near the functions' zeros and poles."""
    zeros_of_digamma_and_gammaln = [1.4616321449683623, -2.457024738220]
    seams = [
        rng.integers(-60, 60, count) * rng.choice([0.5, math.log(2) / 2, math.log(2) / 4, math.pi / 4], count),
        rng.choice([1, -1, 2, 0.5, 2**0.5, 2**0.5 - 1, 2**-0.5, 2**-0.5 - 1, *zeros_of_digamma_and_gammaln], count),
    ]
    beside = [seam + signs(rng, spread(rng, count, -50, -2)) for seam in seams]
    uniform = [rng.uniform(-size, size, count) for size in (1, 4, 30, LOG_REACH)]
    sizes = [signs(rng, spread(rng, count, -most, most)) for most in (43, 390)]
    return np.concatenate([*beside, *uniform, *sizes])


def operands_of(name, rng, count):
    """Operands whose results are within reach. The functions of one operand get it twice."""
    a = points(rng, count)
    b = rng.permutation(points(rng, count)) if name in BINARY_FUNCTIONS else a
    if name == "power":
        b = np.where(rng.random(len(b)) < 0.3, rng.integers(-20, 20, len(b)), b)
    with np.errstate(all="ignore"):
        growth = np.log(np.abs(in_float64(name)(*[a, b][: 1 + (name in BINARY_FUNCTIONS)])))
    usable = (np.abs(growth) < LOG_REACH - 10) & ((np.abs(a) < 2**43) | (name not in ("sin", "cos", "tan")))
    if name in ("tanh", "expm1", "erf", "erfc"):
        # Beyond this, any number on the right side of the limit stands for the result.
        usable &= np.abs(a) < (23 if "erf" in name else 99)
    return a[usable], b[usable]


@pytest.mark.parametrize("count", [25, pytest.param(4000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("carrier", [SINGLE, DOUBLE], ids=["one word", "two words"])
@pytest.mark.parametrize("name", INEXACT)
def test_errors_are_within_their_bounds(name, carrier, count):
    rng = np.random.default_rng(0)
    a, b = operands_of(name, rng, count)
    operands = np.array([widened(carrier, rng, a), widened(carrier, rng, b)], carrier.dtype)
    if name == "power" and carrier is DOUBLE:
        operands["low"][1, b == np.rint(b)] = 0
    values, bounds = np.empty((1, len(a)), carrier.dtype), np.empty((1, len(a)))
    (in_one_word if carrier is SINGLE else in_two_words)(FUNCTIONS.index(name), operands, values, bounds)
    operands = operands[: 1 + (name in BINARY_FUNCTIONS)]

    mp.prec = 500
    expected = [*map(in_mpmath(name), *map(real, operands))]
    assert np.isfinite(approximate(values)).all()
    errors = np.array([float(abs(x - y)) for x, y in zip(real(values[0]), expected, strict=True)])
    # mpmath's own rounding must not count against a result that is exact or nearly so.
    sizes = np.abs(np.array(expected, float))
    shares = errors / (bounds[0] + sizes * 2.0 ** (20 - mp.prec) + 1e-300)

    unrounded = real(carrier.compute(name, *operands))
    promised = max(float(abs(x - y) / (1 + abs(y))) for x, y in zip(unrounded, expected, strict=True)) * 2**carrier.bits
    print(f"{carrier.name} {name}: {shares.max():.3f} of the bound, {promised:.3f} of the carrier's, {len(a)} points")
    assert shares.max() <= 1, operands[:, shares.argmax()]
    assert promised <= 1
