"""The operations that chains are written in: each rounds its exact result once, by the rule of one row.

The first argument is the arithmetic. In a kernel it is a `Registers`, and the operands' type chooses one
word or two. In Python it is an `Interpreter`, and the operands are arrays of any carrier.
`noise` holds the random words of stochastic rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.simd.correct_rounding import (
    DOWN,
    UNROUNDED_MODE,
    Registers,
    doubted,
    round_enclosed,
    round_single,
    settle,
)
from fixedwalk.arithmetic.simd.double_word import (
    pair_product,
    pair_square_root,
    pair_sum,
    product_miss,
    scaled_error,
    two_product,
    two_sum,
)
from fixedwalk.arithmetic.simd.elementary import exp, log
from fixedwalk.arithmetic.simd.lanes import PAIRS, Vector, as_words, fma, high, like, low, rarely, sqrt, where
from fixedwalk.arithmetic.simd.memory import load, prefetch, span, store
from fixedwalk.arithmetic.simd.quick import out_of_range, quick_product, quick_rule, quick_sum
from fixedwalk.support.jit import compiled_form, deferred, inlined

__all__ = [
    "Interpreter",
    "Unit",
    "add",
    "at",
    "convert",
    "divide",
    "enclosed",
    "multiply",
    "multiply_add",
    "noise_at",
    "root",
    "square_root",
    "total",
]


class _Applier(Protocol):
    """What an `Interpreter` needs of a carrier."""

    def apply(
        self, name: str, rounding: Rounding, operands: Sequence[NDArray[Any]], noise: Any, degree: int
    ) -> tuple[NDArray[Any], int]: ...


@dataclass(frozen=True)
class Interpreter:
    """The arithmetic of kernels that run as plain Python. It counts like `Registers` and never doubts."""

    carrier: _Applier
    roundings: Sequence[Rounding]
    tally: NDArray[np.float64]
    start: int = 0

    def apply(self, name: str, row: int, operands: Sequence[Any], noise: Vector, degree: int = 0) -> Vector:
        """Carry out one operation."""
        words = noise if self.roundings[row].stochastic and np.ndim(noise) else None
        values, overflows = self.carrier.apply(name, self.roundings[row], operands, words, degree)
        self.tally[row, 0] += overflows
        return values


#: An arithmetic unit, compiled or interpreted.
Unit: TypeAlias = Any


def at(ar: Unit, start: int) -> Unit:
    """Return the same arithmetic for the vector that begins at column `start`."""
    return ar


compiled_form(at)(lambda ar, start: lambda ar, start: Registers(ar.rules, ar.tally, start))


@inlined
def noise_at(noise: NDArray[np.uint32], row: int, start: int) -> Vector:
    """Do as `load` for random words. Deterministic modes pass an empty array."""
    if not noise.size:
        return as_words(0.0)
    prefetch(noise, row, start + span())
    return load(noise, row, start)


def convert(ar: Unit, row: int, a: Vector, noise: Vector) -> Vector:
    """Return [a]."""
    return ar.apply("convert", row, (a,), noise)


def add(ar: Unit, row: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    """Return [a + b]."""
    return ar.apply("add", row, (a, b), noise)


def multiply(ar: Unit, row: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    """Return [a·b]."""
    return ar.apply("mul", row, (a, b), noise)


def multiply_add(ar: Unit, row: int, a: Vector, b: Vector, c: Vector, noise: Vector) -> Vector:
    """Return [a·b + c]."""
    return ar.apply("fma", row, (a, b, c), noise)


def divide(ar: Unit, row: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    """Return [a/b]."""
    return ar.apply("div", row, (a, b), noise)


def square_root(ar: Unit, row: int, a: Vector, noise: Vector) -> Vector:
    """Return [√a]."""
    return ar.apply("sqrt", row, (a,), noise)


def root(ar: Unit, row: int, a: Vector, degree: int, noise: Vector) -> Vector:
    """Return [a^(1/degree)]."""
    return ar.apply("root", row, (a,), noise, degree)


def enclosed(ar: Unit, row: int, a: Vector, error: Vector, noise: Vector) -> Vector:
    """Round the number that `a` approximates within `error`, or doubt. Only kernels may call this."""
    raise TypeError("enclosed exists only in compiled code")


# A quotient's or a root's residual is found by one more division, so it errs by two roundings.
_FUZZ = 2.0**-51


def _convert_single(ar: Unit, row: int, a: Vector, noise: Vector) -> Vector:
    return round_single(ar, row, a, low(a), 0.0, noise)


def _add_single(ar: Unit, row: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    if ar.rules[row].quick or ar.rules[row].exact_sums:
        quick = quick_rule(ar, row)
        result = quick_sum(quick, a, b)
        if not rarely(out_of_range(quick, result)):
            return result
    x, rest = two_sum(a, b)
    # IEEE 754 gives a sum that cancels exactly the sign of the direction of rounding.
    return round_single(ar, row, -(-a - b) if ar.rules[row].mode == DOWN else x, rest, 0.0, noise)


def _multiply_single(ar: Unit, row: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    if ar.rules[row].quick_products:
        quick = quick_rule(ar, row)
        result = quick_product(quick, a, b)
        if not rarely(out_of_range(quick, result)):
            return result
    x, rest = two_product(a, b)
    return round_single(ar, row, x, rest, 0.0, noise)


def _multiply_add_single(ar: Unit, row: int, a: Vector, b: Vector, c: Vector, noise: Vector) -> Vector:
    x = -fma(-a, b, -c) if ar.rules[row].mode == DOWN else fma(a, b, c)
    # What an fma drops is the sum of two float64 numbers (Boldo and Muller, 2011). Only adding those is inexact.
    product, product_rest = two_product(a, b)
    small, small_rest = two_sum(c, product_rest)
    large, large_rest = two_sum(product, small)
    return round_single(ar, row, x, ((large - x) + large_rest) + small_rest, _FUZZ, noise)


def _divide_single(ar: Unit, row: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    x = a / b
    return round_single(ar, row, x, where(x == 0.0, 0.0, fma(-x, b, a) * (1.0 / b)), _FUZZ, noise)


def _square_root_single(ar: Unit, row: int, a: Vector, noise: Vector) -> Vector:
    x = sqrt(a)
    return round_single(ar, row, x, where(x == 0.0, 0.0, 0.5 * fma(-x, x, a) / x), _FUZZ, noise)


def _enclosed_single(ar: Unit, row: int, a: Vector, error: Vector, noise: Vector) -> Vector:
    return round_enclosed(ar, row, a, error, noise)


@inlined
def _round_pair(ar: Unit, row: int, x: Vector, error: Vector, noise: Vector, plain: Vector, special: Vector) -> Vector:
    """Round a pair within `error` of the exact result.

    Arithmetic on pairs turns an infinity into NaN. Where the operands are `special`, the result is then `plain`,
    which one word gives. Elsewhere it has left float64's range, and is doubted.
    """
    lost = ~(abs(high(x)) + error < math.inf)
    if rarely(lost):
        x = where(lost, where(special, plain, 0.0), x)
        error = where(lost, 0.0, error)
    if ar.rules[row].mode != UNROUNDED_MODE:
        x = settle(ar, row, x, error, noise)
    return doubted(ar, lost & ~special, x) if rarely(lost) else x


@inlined
def _not_finite(x: Vector) -> Vector:
    return ~(abs(high(x)) < math.inf)


def _enclosed_pair(ar: Unit, row: int, a: Vector, error: Vector, noise: Vector) -> Vector:
    # An infinity or NaN that comes with no error is meant.
    return _round_pair(ar, row, a, error, noise, high(a), error == 0.0)


def _convert_pair(ar: Unit, row: int, a: Vector, noise: Vector) -> Vector:
    return enclosed(ar, row, a, like(0.0, high(a)), noise)


def _add_pair(ar: Unit, row: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    down = ar.rules[row].mode == DOWN
    x, error = pair_sum(-a if down else a, -b if down else b)
    return _round_pair(ar, row, -x if down else x, error, noise, high(a) + high(b), _not_finite(a) | _not_finite(b))


def _multiply_pair(ar: Unit, row: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    x, error = pair_product(a, b)
    return _round_pair(ar, row, x, error, noise, high(a) * high(b), _not_finite(a) | _not_finite(b))


def _multiply_add_pair(ar: Unit, row: int, a: Vector, b: Vector, c: Vector, noise: Vector) -> Vector:
    down = ar.rules[row].mode == DOWN
    product, error = pair_product(a, b)
    x, more = pair_sum(-product if down else product, -c if down else c)
    # The two words can lie so far apart that the lower would underflow when it is counted in grid steps.
    error = error + more + where(abs(low(x)) < abs(high(x)) * 2.0**-800, abs(low(x)), 0.0)
    special = _not_finite(a) | _not_finite(b) | _not_finite(c)
    return _round_pair(ar, row, -x if down else x, error, noise, fma(high(a), high(b), high(c)), special)


def _divide_pair(ar: Unit, row: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    x = a / b
    error = scaled_error(product_miss(x, b, a), 1.0 / abs(high(b)))
    special = _not_finite(a) | _not_finite(b) | (high(b) == 0.0)
    return _round_pair(ar, row, x, error, noise, high(a) / high(b), special)


def _square_root_pair(ar: Unit, row: int, a: Vector, noise: Vector) -> Vector:
    x, error = pair_square_root(a)
    return _round_pair(ar, row, x, error, noise, sqrt(high(a)), _not_finite(a) | (high(a) < 0.0))


@deferred("a")
def _root(ar: Unit, row: int, a: Vector, degree: int, noise: Vector, accuracy: float) -> Vector:
    if degree == 1:
        return convert(ar, row, a, noise)
    if degree == 2:
        return square_root(ar, row, a, noise)
    negative = high(a) < 0.0
    if degree % 2 == 0:
        a = where(negative, math.nan, where(high(a) == 0.0, 0.0, a))
    a = where(negative, -a, a)

    # Zero, infinity and NaN are their own roots.
    ordinary = (high(a) > 0.0) & (high(a) < math.inf)
    exponent = log(where(ordinary, a, 1.0)) / float(degree)
    x = exp(exponent)
    error = high(x) * accuracy * (1.0 + abs(high(exponent)))
    # No error bound separates an exact root from a boundary, and on a coarse grid they are common.
    # Of a float64, such a root has at most 18 bits.
    spread = high(x) * (2.0**35 + 1.0)
    short = spread - (spread - high(x))
    exact = (abs(high(x) - short) <= error) & (low(a) == 0.0)
    if rarely(exact):
        power = short
        for _ in range(min(degree, 64) - 1):
            power, rest = two_product(power, short)
            exact = exact & (rest == 0.0)
        exact = exact & (power == high(a)) & (short == 1.0 if degree > 64 else exact)
        x, error = where(exact, short, x), where(exact, 0.0, error)
    x = where(ordinary, x, a)
    return enclosed(ar, row, where(negative, -x, x), where(ordinary, error, 0.0), noise)


def _choose(function: Callable[..., Any], single: Callable[..., Any], double: Callable[..., Any]) -> None:
    compiled_form(function)(lambda *kinds: double if kinds[2] == PAIRS else single)


_choose(convert, _convert_single, _convert_pair)
_choose(add, _add_single, _add_pair)
_choose(multiply, _multiply_single, _multiply_pair)
_choose(multiply_add, _multiply_add_single, _multiply_add_pair)
_choose(divide, _divide_single, _divide_pair)
_choose(square_root, _square_root_single, _square_root_pair)
_choose(enclosed, _enclosed_single, _enclosed_pair)
_choose(
    root,
    lambda ar, row, a, degree, noise: _root(ar, row, a, degree, noise, 2.0**-50),
    lambda ar, row, a, degree, noise: _root(ar, row, a, degree, noise, 2.0**-100),
)


@inlined
def total(ar: Unit, row: int, terms: NDArray[Any], column: int, noise: NDArray[np.uint32], pairwise: bool) -> Vector:
    """Add the rows of `terms` from a column on, rounding each addition. Row k of `noise` serves term k's addition.

    The order is left to right, or with `pairwise` neighbours first, then neighbouring sums, and so on.
    That overwrites `terms`.
    """
    count = len(terms)
    if pairwise:
        gap = 1
        while gap < count:
            k = gap
            while k < count:
                left, right = load(terms, k - gap, column), load(terms, k, column)
                store(terms, k - gap, column, add(ar, row, left, right, noise_at(noise, k, ar.start)))
                k += 2 * gap
            gap *= 2
        return load(terms, 0, column)
    running = load(terms, 0, column)
    for k in range(1, count):
        running = add(ar, row, running, load(terms, k, column), noise_at(noise, k, ar.start))
    return running
