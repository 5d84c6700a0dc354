"""Exact membership, quickly: a compiled test that answers inside, outside or undecided, and never wrongly.

Points on a facet are common on a grid. The test tracks its own rounding errors, so it settles them whenever
its arithmetic happens to be exact, which it is for coefficients with few digits. The rest go to the body.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.simd.double_word import lane_sum, two_product, two_sum
from fixedwalk.arithmetic.simd.lanes import (
    WIDTH,
    Vector,
    any_of,
    as_words,
    first,
    fma,
    high,
    low,
    maximum,
    rarely,
    rotated,
    usually,
)
from fixedwalk.arithmetic.simd.memory import constant, load, load_row, padded_row, store
from fixedwalk.bodies.contains.short_products import add_products, no_sums, reaches, scaled_sums
from fixedwalk.support.jit import Function, compiled_form, inlined, jitable, lean_kernel

__all__ = [
    "BOX",
    "DIAGONAL",
    "HALFSPACES",
    "INSIDE",
    "OUTSIDE",
    "PANEL",
    "QUADRIC",
    "UNDECIDED",
    "WHOLE_LENGTH",
    "AnyScreen",
    "Screen",
    "locate",
    "locate_all",
    "locates_by",
    "scratch_fields",
]

OUTSIDE, INSIDE, UNDECIDED = range(3)
BOX, HALFSPACES, DIAGONAL, QUADRIC = range(4)
#: Rows in one panel of the first look.
PANEL = 4 * WIDTH
#: The first look takes rows and points as whole vectors up to this length: entries fit 16 bits, and dot products 32.
WHOLE_LENGTH = 32_000.0
#: Adding this leaves the nearest whole number in a float64's lowest bits.
_TO_WHOLE = 1.5 * 2.0**52
#: The `length` that stands for `WHOLE_LENGTH` in a point, and the factor that makes an offset so. It serves points that
#: are no longer, down to a `least_square`.
_GAUGE = np.dtype([("length", np.float64), ("stretch", np.float64), ("least_square", np.float64)])


class AnyScreen(Protocol):
    """A named tuple for which `locate` is compiled."""

    def for_this_thread(self) -> AnyScreen:
        """Return the same screen with scratch space of its own."""

    @property
    def work(self) -> int:
        """About how many lanes of plain products take as long as one point."""


class Screen(NamedTuple):
    """A body's inequalities about `origin`, laid out for `locate`."""

    kind: int
    #: Whether `origin` is not zero.
    shifted: bool
    #: (1, n). It is zero where that is near enough, so that offsets from it are exact.
    origin: NDArray[np.float64]
    #: How far the origin may be from where the inequalities take it to be.
    drift: float
    #: Each coordinate's lower and upper limit, rounded inward and padded with infinities to whole vectors.
    bounds: NDArray[np.float64]
    #: The other inequalities, as ``matrix @ offset <= limits[0]``, with relative errors ``limits[1]``.
    matrix: NDArray[np.float64]
    limits: NDArray[np.float64]
    #: The same rows for a first look: scaled to `WHOLE_LENGTH` and rounded, with two neighbouring columns to a word.
    #: Panel p has the pairs of columns ``pairs[ends[p]:ends[p + 1]]``, an even number, each in four rows of `panels`.
    panels: NDArray[np.uint32]
    pairs: NDArray[np.intp]
    ends: NDArray[np.intp]
    #: The first look's greatest error, as a share of the gauge's length.
    coarseness: float
    #: The rows' distances from the origin, negated and times `scale`. Each panel has four rows of them.
    heads: NDArray[np.float32]
    #: For each panel, the least such distance in it or in any later one.
    clearances: NDArray[np.float64]
    scale: float
    #: The rest is scratch space: the point's offset from the origin; the same in whole numbers, by ones and by twos;
    #: their gauge; and how far the point is beyond each row of a panel.
    offset: NDArray[np.float64]
    wholes: NDArray[np.uint16]
    whole_pairs: NDArray[np.uint32]
    gauge: NDArray[Any]
    excesses: NDArray[np.float32]

    def for_this_thread(self) -> Screen:
        """Return the same screen with scratch space of its own."""
        return self._replace(**scratch_fields(self.origin.size))

    @property
    def work(self) -> int:
        """The most products that one point takes."""
        return self.panels.size or self.matrix.size


def scratch_fields(dimension: int) -> dict[str, Any]:
    """Return new scratch space for a `Screen`."""
    wholes = padded_row(dimension, np.uint16)
    return {
        "offset": padded_row(dimension),
        "wholes": wholes,
        "whole_pairs": wholes.view(np.uint32),
        "gauge": np.array([(0.0, 0.0, math.inf)], _GAUGE),
        "excesses": padded_row(PANEL, np.float32),
    }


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
    if excess > margin:
        return OUTSIDE
    return INSIDE if excess <= -margin else UNDECIDED


@jitable
def _one_row(screen: Screen, row: int, fuzz: float, slack: float) -> int:
    """Test one inequality, or a diagonal quadric, with tracked errors."""
    limit, row_error = screen.limits[0, row], screen.limits[1, row]
    fuzz = row_error + 2.0 * fuzz
    total = high(0.0)
    error = high(abs(limit) * row_error)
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
    n = len(screen.matrix)
    total = error = high(0.0)
    for row in range(n):
        own = screen.offset[0, row]
        for start in range(0, n, WIDTH):
            a, d = load(screen.matrix, row, start), load(screen.offset, 0, start)
            total = fma(a * own, d, total)
            error = fma(abs(a), (abs(d) * (n * n + 32) * 2.0**-53 + 2.0 * slack) * (abs(own) + slack), error)
    return _compare(total, error + screen.limits[0, 0] * 2.0**-52, screen.limits[0, 0])


@jitable
def _near_rows(screen: Screen, panel: int, margin: float, fuzz: float, slack: float) -> int:
    """Look again, with tracked errors, at the rows of a panel whose rough values are not safely negative."""
    verdict = INSIDE
    for k in range(min(PANEL, len(screen.matrix) - panel * PANEL)):
        if not screen.excesses[0, k] < -margin:
            found = _one_row(screen, panel * PANEL + k, fuzz, slack)
            if found == OUTSIDE:
                return OUTSIDE
            verdict = max(verdict, found)
    return verdict


@inlined
def _add_pair(screen: Screen, k: int, sums: tuple[Vector, ...]) -> tuple[Vector, ...]:
    """Add to a panel's sums the products of its k-th pair of columns."""
    x = constant(screen.whole_pairs, 0, screen.pairs[k])
    return (
        add_products(sums[0], load_row(screen.panels, 4 * k), x),
        add_products(sums[1], load_row(screen.panels, 4 * k + 1), x),
        add_products(sums[2], load_row(screen.panels, 4 * k + 2), x),
        add_products(sums[3], load_row(screen.panels, 4 * k + 3), x),
    )


@inlined
def _excesses(screen: Screen, panel: int, unit: float) -> tuple[Vector, ...]:
    """Return roughly how far the point is beyond each row of a panel. `unit` is what 1 stands for in a sum."""
    # Two sets of sums keep both of the processor's multipliers busy.
    even = odd = no_sums(), no_sums(), no_sums(), no_sums()
    for k in range(screen.ends[panel], screen.ends[panel + 1], 2):
        even = _add_pair(screen, k, even)
        odd = _add_pair(screen, k + 1, odd)
    return (
        scaled_sums(even[0] + odd[0], unit) + load_row(screen.heads, 4 * panel),
        scaled_sums(even[1] + odd[1], unit) + load_row(screen.heads, 4 * panel + 1),
        scaled_sums(even[2] + odd[2], unit) + load_row(screen.heads, 4 * panel + 2),
        scaled_sums(even[3] + odd[3], unit) + load_row(screen.heads, 4 * panel + 3),
    )


@inlined
def _fit_gauge(screen: Screen, square: float) -> None:
    """Make the gauge a little longer than the root of `square`, unless it is so already. Roots are slow."""
    gauge = screen.gauge[0]
    if usually(gauge.least_square <= square <= gauge.length * gauge.length):
        return
    # In few dimensions the point's distance changes quickly, and the first look has accuracy to spare.
    room = 1.05 + 16 / screen.matrix.shape[1]
    gauge.length = math.sqrt(square) * room + 2.0**-60
    gauge.least_square = square / (room * room)
    gauge.stretch = screen.scale * WHOLE_LENGTH / gauge.length


@inlined
def _halfspaces(screen: Screen, squares: Vector, fuzz: float, slack: float) -> int:
    """Look at all rows roughly, a panel at a time. `squares` add up to the square of the offset times `scale`."""
    n = screen.matrix.shape[1]
    square = first(lane_sum(squares))
    _fit_gauge(screen, square)
    length, stretch = screen.gauge[0].length, screen.gauge[0].stretch
    margin = length * screen.coarseness + slack * screen.scale * n if length < 2.0**100 else math.inf
    for start in range(0, n, WIDTH):
        store(screen.wholes, 0, start, as_words(fma(load(screen.offset, 0, start), stretch, _TO_WHOLE)))

    verdict = INSIDE
    for panel in range(len(screen.ends) - 1):
        clear = screen.clearances[panel] - margin
        if clear > 0.0 and square < clear * clear:
            break
        a, b, c, d = _excesses(screen, panel, length * WHOLE_LENGTH**-2)
        worst = maximum(maximum(a, b), maximum(c, d))
        if margin < 2.0**100 and any_of(reaches(worst, margin)):
            return OUTSIDE
        if rarely(reaches(worst, -margin)):
            for quarter, excess in enumerate((a, b, c, d)):
                store(screen.excesses, 0, quarter * WIDTH, high(excess))
            found = _near_rows(screen, panel, margin, fuzz, slack)
            if found == OUTSIDE:
                return OUTSIDE
            verdict = max(verdict, found)
    return verdict


def locate(screen: Any, points: Array, row: int, shift: Array | None, slack: float) -> int:
    """Tell where ``points[row] + shift[0]`` lies, if each coordinate is known within `slack`.

    In Python, `screen` is a function of the point and any shift, and the answer is never undecided.
    """
    return INSIDE if (screen(points[row]) if shift is None else screen(points[row], shift[0])) else OUTSIDE


def locates_by(kind: type) -> Callable[[Function], Function]:
    """Make a function the compiled form of `locate` for one class of screen."""

    def register(function: Function) -> Function:
        compiled_form(locate)(lambda screen, *_: function if screen.instance_class is kind else None)
        return function

    return register


@locates_by(Screen)
def _locate(screen: Screen, points: Array, row: int, shift: Array | None, slack: float) -> int:
    # The offsets' relative error. It also covers rounding the limits inward, which matters only to inexact points.
    fuzz = 2.0**-50 if slack else 0.0
    squares = high(0.0)
    outside = near = squares != 0.0
    for start in range(0, points.shape[1], WIDTH):
        point = load(points, row, start)
        d = high(point)
        if screen.shifted or any_of(low(point) != 0.0):
            d, rest = two_sum(d, -load(screen.origin, 0, start))
            if any_of((rest != 0.0) | (low(point) != 0.0)):
                d, fuzz = d + (rest + low(point)), 2.0**-50
        if shift is not None:
            d = d + high(load(shift, 0, start))
        excess = maximum(load(screen.bounds, 0, start) - d, d - load(screen.bounds, 1, start))
        error = fma(abs(d), fuzz, slack) if fuzz else high(0.0)
        outside = outside | (excess > error) | ~(abs(d) < math.inf)
        near = near | ~(excess <= -error)
        if screen.kind != BOX:
            store(screen.offset, 0, start, d)
            squares = fma(d * screen.scale, d * screen.scale, squares)
    if any_of(outside):
        return OUTSIDE
    verdict = UNDECIDED if rarely(near) else INSIDE
    if screen.kind == BOX:
        return verdict
    if screen.kind == HALFSPACES:
        found = _halfspaces(screen, squares, fuzz, slack)
    elif screen.kind == DIAGONAL:
        found = _one_row(screen, 0, fuzz, slack + screen.drift)
    else:
        found = _quadric(screen, slack + screen.drift)
    return OUTSIDE if found == OUTSIDE else max(verdict, found)


@lean_kernel
def locate_all(screen: Any, points: Array, slack: float, verdicts: NDArray[np.int8]) -> None:
    """Do as `locate` for each row."""
    for row in range(len(points)):
        verdicts[row] = locate(screen, points, row, None, slack)
