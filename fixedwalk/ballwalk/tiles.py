"""Rounded operations on a tile: one vector of items, with a row for each coordinate.

In one word, and where the rule allows, each is first tried by the few instructions of `arithmetic.simd.quick`, and
checked at its end. Otherwise it goes through the general operations. The bits are the same.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.simd.lanes import Vector, as_float, as_words, fma, high, maximum, rarely
from fixedwalk.arithmetic.simd.memory import load, load_row, store
from fixedwalk.arithmetic.simd.operations import Unit, divide, multiply, noise_at, total
from fixedwalk.arithmetic.simd.quick import no_peak, quick_failed, quick_peak, quick_product, quick_rule, quick_sum
from fixedwalk.support.jit import compiled_form, inlined

__all__ = ["divide_tile", "multiply_tile", "sum_of_squares"]

_EXPONENT = 0x7FF << 52


def _attempt(function: Callable[..., bool]) -> Callable[..., bool]:
    """Make a quick way that fails at once in Python and on two words. Its third argument is a tile."""

    def attempt(*_: Any) -> bool:
        return False

    def in_two_words(ar: Unit, row: int, tile: Array, operand: Any, out: Array) -> bool:
        return False

    compiled_form(attempt)(lambda *kinds: function if kinds[2].dtype == types.float64 else in_two_words)
    return attempt


@_attempt
def _quick_sum_of_squares(ar: Unit, row: int, tile: Array, pairwise: bool, out: Array) -> bool:
    if pairwise or not ar.rules[row].quick:
        return False
    quick = quick_rule(ar, row)
    running = high(0.0)
    for i in range(len(tile)):
        x = load_row(tile, i)
        running = quick_sum(quick, running, quick_product(quick, x, x))
    store(out, 0, 0, running)
    # No square or partial sum is larger than the total.
    return not quick_failed(quick, quick_peak(quick, no_peak(), running))


@_attempt
def _quick_products(ar: Unit, row: int, tile: Array, factor: Vector, out: Array) -> bool:
    if not ar.rules[row].quick_products:
        return False
    quick = quick_rule(ar, row)
    peak = no_peak()
    for i in range(len(tile)):
        product = quick_product(quick, factor, load_row(tile, i))
        peak = quick_peak(quick, peak, product)
        store(out, i, 0, product)
    return not quick_failed(quick, peak)


@_attempt
def _quick_quotients(ar: Unit, row: int, tile: Array, divisor: Vector, out: Array) -> bool:
    """Multiply by the reciprocal. A result is right if its remainder shows it to be under half a step off."""
    if not ar.rules[row].quick_products:
        return False
    quick = quick_rule(ar, row)
    least_step, shift = ar.rules[row].step, ar.rules[row].shift
    reciprocal, half = 1.0 / divisor, 0.5 * divisor
    peak = no_peak()
    right = half == half
    for i in range(len(tile)):
        x = load_row(tile, i)
        quotient = quick_product(quick, reciprocal, x)
        step = high(least_step)
        if quick.floating:
            # Below a power of two the grid is finer.
            step = maximum(as_float((as_words(quotient * (1.0 - 2.0**-53)) & _EXPONENT) - shift), step)
        right = right & (abs(fma(-quotient, divisor, x)) < step * half)
        peak = quick_peak(quick, peak, quotient)
        store(out, i, 0, quotient)
    return not (rarely(~right) or quick_failed(quick, peak))


@inlined
def sum_of_squares(
    ar: Unit,
    row: int,
    tile: Array,
    pairwise: bool,
    square_noise: NDArray[np.uint32],
    addition_noise: NDArray[np.uint32],
    scratch: Array,
) -> Vector:
    """Return the sum of the rows' squares, with each square and each addition rounded."""
    if _quick_sum_of_squares(ar, row, tile, pairwise, scratch):
        return load(scratch, 0, 0)
    for i in range(len(tile)):
        x = load(tile, i, 0)
        store(scratch, i, 0, multiply(ar, row, x, x, noise_at(square_noise, i, ar.start)))
    return total(ar, row, scratch, 0, addition_noise, pairwise)


@inlined
def multiply_tile(ar: Unit, row: int, tile: Array, factor: Vector, noise: NDArray[np.uint32], out: Array) -> None:
    """Set each row of `out` to [factor·x], where x is that of `tile`."""
    if not _quick_products(ar, row, tile, factor, out):
        for i in range(len(tile)):
            store(out, i, 0, multiply(ar, row, factor, load(tile, i, 0), noise_at(noise, i, ar.start)))


@inlined
def divide_tile(ar: Unit, row: int, tile: Array, divisor: Vector, noise: NDArray[np.uint32], out: Array) -> None:
    """Set each row of `out` to [x/divisor], where x is that of `tile`. The divisor is positive."""
    if not _quick_quotients(ar, row, tile, divisor, out):
        for i in range(len(tile)):
            store(out, i, 0, divide(ar, row, load(tile, i, 0), divisor, noise_at(noise, i, ar.start)))
