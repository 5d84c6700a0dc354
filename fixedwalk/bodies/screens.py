"""Exact membership, quickly: a compiled test that answers inside, outside or undecided, and never wrongly.

Points on a facet are common on a grid. The test tracks its own rounding errors, so it settles them whenever
its arithmetic happens to be exact, which it is for coefficients with few digits. The rest go to the body.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers import Array
from fixedwalk.arithmetic.lanes import WIDTH, Vector, any_of, first, fma, high, low, maximum, rotated, where
from fixedwalk.arithmetic.memory import constant, load, store
from fixedwalk.arithmetic.pairs import lane_sum, two_product, two_sum
from fixedwalk.support.jit import compiled_form, inlined, jitable, lean_kernel

__all__ = [
    "BOX",
    "DIAGONAL",
    "HALFSPACES",
    "INSIDE",
    "OUTSIDE",
    "PANEL",
    "QUADRIC",
    "UNDECIDED",
    "Screen",
    "locate",
    "locate_all",
]

OUTSIDE, INSIDE, UNDECIDED = range(3)
BOX, HALFSPACES, DIAGONAL, QUADRIC = range(4)
#: Rows in one panel of the float32 first look.
PANEL = 4 * WIDTH


class Screen(NamedTuple):
    """A body's inequalities about `origin`, laid out for `locate`. Each thread needs its own `offset` and `rough`."""

    kind: int
    #: Whether the body is a box about zero, so that float64 points need only comparing.
    plain_box: bool
    #: (1, n). It is zero where that is near enough, so that offsets from it are exact.
    origin: NDArray[np.float64]
    #: How far the origin may be from where the inequalities take it to be.
    drift: float
    #: Each coordinate's lower and upper limit, rounded inward and padded with infinities to whole vectors.
    bounds: NDArray[np.float64]
    #: The other inequalities, as ``matrix @ offset <= limits[0]``, with relative errors ``limits[1]``.
    matrix: NDArray[np.float64]
    limits: NDArray[np.float64]
    #: The same with rows of length 1, times `scale`, in float32. Panel p has the columns
    #: ``columns[ends[p]:ends[p + 1]]``, which are those rows of `panels`; its negated limits are ``heads[p]``.
    panels: NDArray[np.float32]
    heads: NDArray[np.float32]
    columns: NDArray[np.intp]
    ends: NDArray[np.intp]
    scale: float
    offset: NDArray[np.float64]
    rough: NDArray[np.float32]


@inlined
def _accumulate(total: Vector, error: Vector, a: Vector, b: Vector) -> tuple[Vector, Vector]:
    product, rest = two_product(a, b)
    total, more = two_sum(total, product)
    return total, error + abs(rest) + abs(more)


@jitable
def _compare(total: Vector, error: Vector, limit: float) -> int:
    """Compare with a limit the sum of all lanes, each known within its error."""
    for places in (8, 4, 2, 1):
        total, rest = two_sum(total, rotated(total, places))
        error = error + rotated(error, places) + abs(rest)
    excess, margin = first(total) - limit, 2.0 * first(error)
    return OUTSIDE if excess > margin else INSIDE if excess <= -margin else UNDECIDED


@jitable
def _one_row(screen: Screen, row: int, slack: float) -> int:
    limit, fuzz = screen.limits[0, row], screen.limits[1, row]
    total = high(0.0)
    error = high(abs(limit) * fuzz)
    for start in range(0, screen.offset.shape[1], WIDTH):
        a, d = load(screen.matrix, row, start), load(screen.offset, 0, start)
        if screen.kind == DIAGONAL:
            error = error + a * slack * (abs(d) + slack)
            a, rest = two_product(a, d)
            error = error + abs(rest * d)
        total, error = _accumulate(total, error + abs(a) * (abs(d) * fuzz + slack), a, d)
    return _compare(total, error, limit)


@jitable
def _quadric(screen: Screen, slack: float) -> int:
    n = screen.offset.shape[1]
    total = error = high(0.0)
    for row in range(n):
        own = screen.offset[0, row]
        for start in range(0, n, WIDTH):
            a, d = load(screen.matrix, row, start), load(screen.offset, 0, start)
            total = fma(a * own, d, total)
            error = fma(abs(a), (abs(d) * (n * n + 8) * 2.0**-53 + 2.0 * slack) * (abs(own) + slack), error)
    return _compare(total, error + screen.limits[0, 0] * 2.0**-52, screen.limits[0, 0])


@jitable
def _halfspaces(screen: Screen, slack: float) -> int:
    """Look at all rows in float32, and again with tracked errors at those that come near."""
    n = screen.offset.shape[1]
    squares = high(0.0)
    for start in range(0, n, WIDTH):
        d = load(screen.offset, 0, start) * screen.scale
        store(screen.rough, 0, start, d)
        squares = fma(d, d, squares)
    # Where a row comes near, its limit is no larger than this length, so this covers rounding the limit too.
    length = math.sqrt(first(lane_sum(squares)))
    margin = (length + 2.0**-60) * (n + 8) * 2.0**-23 + slack * screen.scale * n
    verdict = INSIDE
    for panel in range(len(screen.heads)):
        a, b = load(screen.heads, panel, 0), load(screen.heads, panel, WIDTH)
        c, d = load(screen.heads, panel, 2 * WIDTH), load(screen.heads, panel, 3 * WIDTH)
        for k in range(screen.ends[panel], screen.ends[panel + 1]):
            x = constant(screen.rough, 0, screen.columns[k])
            a, b = fma(load(screen.panels, k, 0), x, a), fma(load(screen.panels, k, WIDTH), x, b)
            c, d = fma(load(screen.panels, k, 2 * WIDTH), x, c), fma(load(screen.panels, k, 3 * WIDTH), x, d)
        worst = maximum(maximum(high(a), high(b)), maximum(high(c), high(d)))
        if length < 2.0**100 and any_of(worst > margin):
            return OUTSIDE
        if not length < 2.0**100 or any_of(worst >= -margin):
            for quarter, excess in enumerate((a, b, c, d)):
                store(screen.rough, 1, quarter * WIDTH, high(excess))
            for k in range(min(PANEL, len(screen.matrix) - panel * PANEL)):
                if not screen.rough[1, k] < -margin or not length < 2.0**100:
                    found = _one_row(screen, panel * PANEL + k, slack)
                    if found == OUTSIDE:
                        return OUTSIDE
                    verdict = max(verdict, found)
    return verdict


def locate(screen: Any, points: Array, row: int, shift: Array | None, slack: float) -> int:
    """Tell where ``points[row] + shift[0]`` lies, if each coordinate is known within `slack`.

    In Python, `screen` is a function of the point and any shift, and the answer is never undecided.
    """
    return INSIDE if (screen(points[row]) if shift is None else screen(points[row], shift[0])) else OUTSIDE


@inlined
def _within_bounds(screen: Screen, start: int, d: Vector) -> Vector:
    """Return how far each coordinate is beyond its limits. Lanes past the last are far inside."""
    return maximum(load(screen.bounds, 0, start) - d, d - load(screen.bounds, 1, start))


@jitable
def _locate(screen: Screen, points: Array, row: int, shift: Array | None, slack: float) -> int:
    lost = high(0.0)
    outside = near = lost != 0.0
    for start in range(0, points.shape[1], WIDTH):
        point = load(points, row, start)
        d, rest = two_sum(high(point), -load(screen.origin, 0, start))
        rest = rest + low(point)
        size = abs(d) + abs(rest) + abs(low(point))
        inexact = (rest != 0.0) | (low(point) != 0.0) | (high(slack) != 0.0)
        if shift is not None:
            rest = rest + high(load(shift, 0, start))
        d = d + rest
        # This also covers the limits, which are rounded inward: that matters only for an inexact point.
        error = where(inexact, (size + abs(d)) * 2.0**-50 + slack, 0.0)
        store(screen.offset, 0, start, d)
        lost = maximum(error, lost)
        excess = _within_bounds(screen, start, d)
        outside, near = outside | (excess > error), near | ~(excess <= -error)
    if any_of(outside):
        return OUTSIDE
    verdict = UNDECIDED if any_of(near) else INSIDE
    if screen.kind == BOX:
        return verdict
    slack = first(lane_sum(lost)) + screen.drift
    if screen.kind == HALFSPACES:
        found = _halfspaces(screen, slack)
    else:
        found = _one_row(screen, 0, slack) if screen.kind == DIAGONAL else _quadric(screen, slack)
    return OUTSIDE if found == OUTSIDE else max(verdict, found)


@compiled_form(locate)
def _compile_locate(screen: Any, points: Any, row: Any, shift: Any, slack: Any) -> Callable[..., Any]:
    def general(screen: Screen, points: Array, row: int, shift: Array | None, slack: float) -> int:
        return _locate(screen, points, row, shift, slack)

    def exact_floats(screen: Screen, points: Array, row: int, shift: None, slack: float) -> int:
        if not screen.plain_box or slack:
            return _locate(screen, points, row, shift, slack)
        outside = high(0.0) != 0.0
        for start in range(0, points.shape[1], WIDTH):
            outside = outside | ~(_within_bounds(screen, start, load(points, row, start)) <= 0.0)
        return OUTSIDE if any_of(outside) else INSIDE

    return exact_floats if shift == types.none and points.dtype == types.float64 else general


@lean_kernel
def locate_all(screen: Screen, points: Array, slack: float, verdicts: NDArray[np.int8]) -> None:
    for row in range(len(points)):
        verdicts[row] = locate(screen, points, row, None, slack)
