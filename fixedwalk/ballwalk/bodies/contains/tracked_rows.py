"""Inequalities in float64, tested with a bound on the test's own rounding.

Points on a facet are common on a grid. Such a test settles them whenever its arithmetic happens to be exact, which it
is for coefficients with few digits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import gmpy2
import numpy as np
from gmpy2 import mpq

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.simd.double_word import two_product, two_sum
from fixedwalk.arithmetic.simd.lanes import (
    WIDTH,
    Vector,
    first,
    high,
    rotated,
)
from fixedwalk.arithmetic.simd.memory import load, padded_row
from fixedwalk.ballwalk.bodies.contains.screen import INSIDE, OUTSIDE, UNDECIDED
from fixedwalk.ballwalk.bodies.numbers import EPSILON, Floats, exponent
from fixedwalk.support.jit import jitable

__all__ = ["Row", "TrackedRows", "compare_sum", "locate_by_row", "scaled_row"]

#: Beyond a common denominator of this size no scaling helps, and the work would grow with the square of a row's length.
_MOST_SCALING_BITS = 2048


class Row(NamedTuple):
    """An inequality in float64, and the relative error of its numbers."""

    coefficients: Any
    limit: float
    error: float


def scaled_row(row: Array, limit: Any) -> Row:
    """Scale an inequality so that float64 holds it exactly, if that is possible."""
    numbers = [mpq(x) for x in (*row, limit)]
    common = gmpy2.mpz(1)
    for denominator in {x.denominator for x in numbers}:
        if common.bit_length() < _MOST_SCALING_BITS:
            common = gmpy2.lcm(common, denominator)
    scale = mpq(1)
    if common.bit_length() < _MOST_SCALING_BITS:
        scale = mpq(common, gmpy2.gcd(*{x.numerator for x in numbers}))
    scale /= mpq(2) ** exponent(max(map(abs, numbers[:-1])) * scale)

    exact = [x * scale for x in numbers]
    rough = [float(x) for x in exact]
    is_exact = all(mpq(a) == b for a, b in zip(rough, exact, strict=True))
    return Row(rough[:-1], rough[-1], 0.0 if is_exact else EPSILON)


class TrackedRows(NamedTuple):
    """The inequalities ``matrix @ offset <= limits[0]``, whose numbers have the relative errors ``limits[1]``."""

    matrix: Floats
    limits: Floats
    #: Scratch space for the point's offset from the screen's origin.
    offset: Floats

    @classmethod
    def of(cls, rows: Sequence[Row], dimension: int) -> TrackedRows:
        """Lay out some rows."""
        matrix = np.array([row.coefficients for row in rows], np.float64).reshape(-1, dimension)
        limits = np.array([[row.limit for row in rows], [row.error for row in rows]], np.float64)
        return cls(matrix, limits, padded_row(dimension))

    def for_this_thread(self) -> TrackedRows:
        """Return the same rows with scratch space of their own."""
        return self._replace(offset=padded_row(self.matrix.shape[1]))


@jitable
def compare_sum(total: Vector, error: Vector, limit: float) -> int:
    """Compare with a limit the sum of all lanes, each known within its error."""
    for places in (8, 4, 2, 1):
        total, rest = two_sum(total, rotated(total, places))
        error = error + rotated(error, places) + abs(rest)
    excess, margin = first(total) - limit, 2.0 * first(error)
    if excess > margin:
        return OUTSIDE
    return INSIDE if excess <= -margin else UNDECIDED


@jitable
def locate_by_row(rows: TrackedRows, row: int, squared: bool, fuzz: float, slack: float) -> int:
    """Test one inequality in the offset, or in its `squared` entries."""
    limit, row_error = rows.limits[0, row], rows.limits[1, row]
    fuzz = row_error + 2.0 * fuzz
    total = high(0.0)
    error = high(abs(limit) * row_error)
    for start in range(0, rows.offset.shape[1], WIDTH):
        a, d = load(rows.matrix, row, start), load(rows.offset, 0, start)
        if squared:
            error = error + a * slack * (abs(d) + slack)
            a, rest = two_product(a, d)
            error = error + abs(rest * d)
        product, rest = two_product(a, d)
        total, more = two_sum(total, product)
        error = error + abs(a) * (abs(d) * fuzz + slack) + abs(rest) + abs(more)
    return compare_sum(total, error, limit)
