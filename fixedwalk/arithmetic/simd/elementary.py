"""The approximations on which the others are built, with their errors: exp, log, sine and cosine on vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd.double_word import two_product, two_sum
from fixedwalk.arithmetic.simd.lanes import (
    PAIRS,
    Vector,
    as_float,
    as_words,
    floor,
    fma,
    high,
    like,
    low,
    maximum,
    minimum,
    pair,
    polynomial,
    rint,
    where,
)
from fixedwalk.arithmetic.simd.memory import PAIR, constant
from fixedwalk.support.jit import compiled_form, inlined, jitable

__all__ = [
    "LN2",
    "PI",
    "RECIPROCALS",
    "exp",
    "exp_parts",
    "expm1",
    "log",
    "log1p",
    "log_parts",
    "pair_constant",
    "pair_polynomial",
    "pair_table",
    "power_of_two",
    "scaled",
    "sine_and_cosine",
]


def pair_table(rows: Iterable[Iterable[Any]]) -> NDArray[Any]:
    """Return gmpy2 numbers as a two-dimensional array of the nearest pairs."""
    exact = [[gmpy2.mpq(value) for value in row] for row in rows]
    return np.array([[(float(x), float(x - gmpy2.mpq(float(x)))) for x in row] for row in exact], PAIR)


def _words(value: Any, count: int) -> tuple[float, ...]:
    """Return float64 words that add up to a gmpy2 number ever more nearly."""
    word = float(gmpy2.mpq(value))
    return (word,) if count == 1 else (word, *_words(gmpy2.mpq(value) - gmpy2.mpq(word), count - 1))


def pair_constant(value: Any) -> tuple[float, ...]:
    """Return the nearest two words of a gmpy2 number, which kernels read as ``pair(*words)``."""
    return _words(value, 2)


_EXP = tuple(1 / math.factorial(k) for k in range(14))
# e**r − 1 = r + r²·P(r).
_EXPM1 = _EXP[2:]
# log((1 + s)/(1 − s)) = 2s + s³·P(s²).
_LOG = tuple(2 / (2 * k + 3) for k in range(10))
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))

with gmpy2.context():
    #: Column k holds 1/k.
    RECIPROCALS = pair_table([[0, *(gmpy2.mpq(1, k) for k in range(1, 32))]])
    # Taylor series of (e**r − 1)/r in r, of log((1 + s)/(1 − s))/s in s², and of sin(r)/r and cos r in r².
    _PAIR_EXPM1 = pair_table([[gmpy2.mpq(1, math.factorial(k + 1)) for k in range(23)]])
    _PAIR_LOG = pair_table([[gmpy2.mpq(2, 2 * k + 1) for k in range(21)]])
    _PAIR_SINE = pair_table([[gmpy2.mpq((-1) ** k, math.factorial(2 * k + 1)) for k in range(14)]])
    _PAIR_COSINE = pair_table([[gmpy2.mpq((-1) ** k, math.factorial(2 * k)) for k in range(15)]])
    _LN2_WORDS = _words(gmpy2.const_log2(200), 3)
    _PI_WORDS = _words(gmpy2.const_pi(200), 3)

LN2 = _LN2_WORDS[:2]
PI = _PI_WORDS[:2]
_LN2, _LN2_LOW = LN2


def exp(x: Vector) -> Vector:
    """Return e**x, within a relative 2**-51 in one word and 2**-102 in two.

    Two words need abs(x) < 600. One takes any value, and underflows and overflows as float64 does.
    """
    return np.exp(x)


def log(x: Vector) -> Vector:
    """Return log x for a positive normal number, within a relative 2**-51 in one word and 2**-102 in two."""
    return np.log(x)


@inlined
def power_of_two(k: Vector) -> Vector:
    """Return 2**k for a whole k from −1022 to 1023."""
    # Adding 2**52 leaves the biased exponent in the lowest bits.
    return as_float(as_words(k + (2.0**52 + 1023.0)) << 52)


@inlined
def _binade(x: Vector) -> tuple[Vector, Vector]:
    """Write a positive normal number as 2**k·m with m between √½ and √2, and return k and m."""
    biased = (as_words(x) - _ROOT_HALF + (1023 << 52)) >> 52
    k = as_float(biased | (1075 << 52)) - (2.0**52 + 1023.0)
    return k, as_float(as_words(x) - ((biased - 1023) << 52))


# One word


@inlined
def _reduced(x: Vector) -> tuple[Vector, Vector]:
    """Write x as k·log 2 + r with a whole k and a small r, and return both."""
    k = rint(x * (1 / _LN2))
    return k, fma(k, -_LN2_LOW, fma(k, -_LN2, x))


def _exp_single(x: Vector) -> Vector:
    k, r = _reduced(maximum(-750.0, minimum(750.0, x)))
    # Each half of the scaling is a normal number.
    half = floor(0.5 * k)
    return polynomial(r, _EXP) * power_of_two(half) * power_of_two(k - half)


@inlined
def expm1(x: Vector) -> Vector:
    """Return e**x − 1 for one word from 0 to 700, within a relative 2**-50."""
    k, r = _reduced(x)
    scale = power_of_two(k)
    return fma(fma(r * r, polynomial(r, _EXPM1), r), scale, scale - 1.0)


def _log_single(x: Vector) -> Vector:
    k, m = _binade(x)
    s = (m - 1.0) / (m + 1.0)
    square = s * s
    # 2s is (m − 1) − s·(m − 1), and m − 1 is exact, so the error of s enters only a small term.
    return fma(k, _LN2, fma(s, fma(square, polynomial(square, _LOG), 1.0 - m), m - 1.0))


@inlined
def log1p(x: Vector) -> Vector:
    """Return log(1 + x) for one finite word above −1, within a relative 2**-50."""
    total, dropped = two_sum(x, like(1.0, x))
    return log(total) + dropped / total


# Two words


@inlined
def scaled(x: Vector, factor: Vector) -> Vector:
    """Multiply a pair by a power of two, exactly."""
    return pair(high(x) * factor, low(x) * factor)


@jitable
def pair_polynomial(x: Vector, coefficients: NDArray[Any]) -> Vector:
    """Evaluate at a pair a polynomial whose terms decrease. `coefficients` is a `pair_table`, lowest power first.

    Horner's rule runs on the upper words, and a second one collects what the first drops.
    """
    upper = lower = like(0.0, high(x))
    power = coefficients.shape[1]
    while power:
        power -= 1
        coefficient = constant(coefficients, 0, power)
        product, dropped = two_product(upper, high(x))
        dropped = fma(upper, low(x), dropped)
        upper, carry = two_sum(high(coefficient), product)
        lower = fma(lower, high(x), dropped + (carry + low(coefficient)))
    upper, lower = two_sum(upper, lower)
    return pair(upper, lower)


@jitable
def _less_multiple(x: Vector, k: Vector, words: tuple[float, ...]) -> Vector:
    """Subtract from a pair k times a constant of three words."""
    for word in words:
        upper, lower = two_product(k, word)
        x = x - pair(upper, lower)
    return x


@jitable
def exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """Write e**x as 2**k·(1 + m) for a pair, and return k and m.

    The error of m is below 2**-102·abs(m) + 2**-150·abs(k).
    """
    k = rint(high(x) * (1 / _LN2))
    r = _less_multiple(x, k, _LN2_WORDS)
    return k, r * pair_polynomial(r, _PAIR_EXPM1)


@jitable
def log_parts(x: Vector, less_one: Vector) -> tuple[Vector, Vector]:
    """Write log x as k·log 2 + m for a pair, and return k and m. Near 1, m is as accurate as `less_one` is of x − 1."""
    k, _ = _binade(high(x))
    excess = where(k == 0.0, less_one, scaled(x, power_of_two(-k)) - 1.0)
    s = excess / (excess + 2.0)
    return k, s * pair_polynomial(s * s, _PAIR_LOG)


@jitable
def sine_and_cosine(x: Vector) -> tuple[Vector, Vector]:
    """Return sin x and cos x for a pair below 2**44 in size, within 2**-102·abs(result) + 2**-150·abs(x)."""
    quarters = rint(high(x) * (2 / math.pi))
    r = _less_multiple(x, 0.5 * quarters, _PI_WORDS)
    square = r * r
    sine = r * pair_polynomial(square, _PAIR_SINE)
    cosine = pair_polynomial(square, _PAIR_COSINE)

    quadrant = quarters - 4.0 * floor(0.25 * quarters)
    odd = (quadrant == 1.0) | (quadrant == 3.0)
    sine, cosine = where(odd, cosine, sine), where(odd, -sine, cosine)
    return where(quadrant >= 2.0, -sine, sine), where(quadrant >= 2.0, -cosine, cosine)


@jitable
def _exp_pair(x: Vector) -> Vector:
    k, m = exp_parts(x)
    return scaled(m + 1.0, power_of_two(k))


@jitable
def _log_pair(x: Vector) -> Vector:
    k, m = log_parts(x, x - 1.0)
    return pair(*LN2) * k + m


@compiled_form(exp)
def _compile_exp(x: Any) -> Callable[..., Any]:
    return (lambda x: _exp_pair(x)) if x == PAIRS else _exp_single


@compiled_form(log)
def _compile_log(x: Any) -> Callable[..., Any]:
    return (lambda x: _log_pair(x)) if x == PAIRS else _log_single
