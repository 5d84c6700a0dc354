"""The screen of a polytope: a first look at all rows in 16-bit integers, and a second at the near ones."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.simd.double_word import lane_sum
from fixedwalk.arithmetic.simd.lanes import (
    WIDTH,
    Vector,
    any_of,
    as_words,
    first,
    fma,
    high,
    maximum,
    rarely,
    usually,
)
from fixedwalk.arithmetic.simd.memory import aligned_empty, constant, load, load_row, padded_row, store
from fixedwalk.ballwalk.bodies.base import Body, Halfspaces
from fixedwalk.ballwalk.bodies.contains.box_screen import BoxScreen, locate_in_box, origin_near
from fixedwalk.ballwalk.bodies.contains.screen import INSIDE, OUTSIDE, locates_by
from fixedwalk.ballwalk.bodies.contains.short_products import add_products, no_sums, reaches, scaled_sums
from fixedwalk.ballwalk.bodies.contains.tracked_rows import Row, TrackedRows, locate_by_row, scaled_row
from fixedwalk.ballwalk.bodies.numbers import EPSILON, Exact, Floats, coordinate_bounds
from fixedwalk.support.jit import inlined, jitable

__all__ = ["PolytopeScreen"]

#: Rows in one panel of the first look.
_PANEL = 4 * WIDTH
#: The first look takes rows and points as whole vectors up to this length: entries fit 16 bits, and dot products 32.
_WHOLE_LENGTH = 32_000.0
#: Adding this leaves the nearest whole number in a float64's lowest bits.
_TO_WHOLE = 1.5 * 2.0**52
#: The `length` that stands for `_WHOLE_LENGTH` in a point, and the factor that makes an offset so. It serves points
#: that are no longer, down to a `least_square`.
_GAUGE = np.dtype([("length", np.float64), ("stretch", np.float64), ("least_square", np.float64)])


class PolytopeScreen(NamedTuple):
    """A polytope's inequalities in one coordinate as a box, and the others as rows."""

    box: BoxScreen
    rows: TrackedRows
    #: The same rows for a first look: scaled to `_WHOLE_LENGTH` and rounded, with two neighbouring columns to a word.
    #: Panel p has the pairs of columns ``pairs[ends[p]:ends[p + 1]]``, an even number, each in four rows of `panels`.
    panels: NDArray[np.uint32]
    pairs: NDArray[np.intp]
    ends: NDArray[np.intp]
    #: The first look's greatest error, as a share of the gauge's length.
    coarseness: float
    #: The rows' distances from the origin, negated and times `scale`. Each panel has four rows of them.
    heads: NDArray[np.float32]
    #: For each panel, the least such distance in it or in any later one.
    clearances: Floats
    scale: float
    #: The rest is scratch space: the point's offset in whole numbers, by ones and by twos; their gauge; and how far the
    #: point is beyond each row of a panel.
    wholes: NDArray[np.uint16]
    whole_pairs: NDArray[np.uint32]
    gauge: NDArray[Any]
    excesses: NDArray[np.float32]

    @classmethod
    @np.errstate(over="ignore")
    def of(cls, body: Body, shape: Halfspaces) -> PolytopeScreen:
        """Lay out a body's inequalities."""
        n, origin = body.dimension, origin_near(body)
        lower, upper, plain = coordinate_bounds(shape.A, shape.b)
        found = [_shifted_row(shape.A[i], shape.b[i], origin) for i in np.flatnonzero(~plain).tolist()]
        # Near rows go first, as most points need no look at the far ones. Rows about as near keep their order.
        found.sort(key=lambda row: math.frexp(max(row.limit / np.linalg.norm(row.coefficients), body.inradius / 2))[1])
        rows = TrackedRows.of(found, n)

        scale = 2.0 ** -math.frexp(body.inradius)[1]
        first_look = _first_look(rows.matrix, rows.limits[0] * scale)
        return cls(BoxScreen.of(origin, lower, upper), rows, scale=scale, **first_look, **_scratch(n))

    def for_this_thread(self) -> PolytopeScreen:
        """Return the same screen with scratch space of its own."""
        return self._replace(rows=self.rows.for_this_thread(), **_scratch(self.box.origin.size))

    @property
    def work(self) -> int:
        """The most products that one point takes."""
        return self.panels.size


def _shifted_row(row: Array, limit: Exact, origin: Floats) -> Row:
    """Return an inequality in terms of the offset from an origin."""
    limit -= sum(mpq(row[i]) * mpq(origin[i]) for i in np.flatnonzero((row != 0) & (origin != 0)))
    if row.dtype == object or not np.fmod(row, np.abs(row[row != 0]).min()).any():
        return scaled_row(row, limit)
    return Row(row, float(limit), 0.0 if mpq(float(limit)) == limit else EPSILON)


def _first_look(matrix: Floats, limits: Floats) -> dict[str, Any]:
    """Return the fields of a `PolytopeScreen` that hold its rows roughly. The limits have been scaled."""
    count, n = matrix.shape
    lengths = np.linalg.norm(matrix, axis=1)
    distances = limits / lengths
    padded = count + -count % _PANEL
    heads = np.full(padded, -np.inf, np.float32)
    heads[:count] = np.clip(-distances, -(2.0**120), 2.0**120)

    stretched = matrix * (_WHOLE_LENGTH / lengths[:, None])
    rounded = np.rint(stretched)
    wholes = np.zeros((padded, n + n % 2), np.int16)
    wholes[:count, :n] = rounded
    # Rounding a row errs by Cauchy and Schwarz's bound, and rounding the point by half of each of the row's entries.
    errors = np.linalg.norm(rounded - stretched, axis=1) + np.abs(rounded).sum(axis=1) / (2 * _WHOLE_LENGTH)
    # Where a row comes near, its limit is no larger than the point, so the second term covers all steps in float32.
    coarseness = float(errors.max(initial=0)) / _WHOLE_LENGTH + 2.0**-20

    # A panel keeps only the pairs of columns that it uses, and a pair of zeros makes their number even.
    blocks = wholes.view(np.uint32).reshape(-1, _PANEL, (n + 1) // 2).transpose(0, 2, 1)
    used = np.asarray(blocks.any(axis=2))
    ends = np.append(0, ((used.sum(axis=1) + 1) // 2 * 2).cumsum())
    pairs = np.zeros(ends[-1], np.intp)
    panels = aligned_empty((ends[-1], _PANEL), np.uint32, small=True)
    panels[:] = 0
    for start, block, kept in zip(ends, blocks, map(np.flatnonzero, used), strict=False):
        pairs[start : start + len(kept)] = kept
        panels[start : start + len(kept)] = block[kept]
    return {
        "panels": panels.reshape(-1, WIDTH),
        "pairs": pairs,
        "ends": ends,
        "coarseness": coarseness,
        "heads": heads.reshape(-1, WIDTH),
        "clearances": np.minimum.accumulate(distances[::-1])[::-1][::_PANEL].copy(),
    }


def _scratch(dimension: int) -> dict[str, Any]:
    """Return new scratch space for a `PolytopeScreen`."""
    wholes = padded_row(dimension, np.uint16)
    return {
        "wholes": wholes,
        "whole_pairs": wholes.view(np.uint32),
        "gauge": np.array([(0.0, 0.0, math.inf)], _GAUGE),
        "excesses": padded_row(_PANEL, np.float32),
    }


@jitable
def _near_rows(screen: PolytopeScreen, panel: int, margin: float, fuzz: float, slack: float) -> int:
    """Look again, with tracked errors, at the rows of a panel whose rough values are not safely negative."""
    verdict = INSIDE
    for k in range(min(_PANEL, len(screen.rows.matrix) - panel * _PANEL)):
        if not screen.excesses[0, k] < -margin:
            found = locate_by_row(screen.rows, panel * _PANEL + k, False, fuzz, slack)
            if found == OUTSIDE:
                return OUTSIDE
            verdict = max(verdict, found)
    return verdict


@inlined
def _add_pair(screen: PolytopeScreen, k: int, sums: tuple[Vector, ...]) -> tuple[Vector, ...]:
    """Add to a panel's sums the products of its k-th pair of columns."""
    x = constant(screen.whole_pairs, 0, screen.pairs[k])
    return (
        add_products(sums[0], load_row(screen.panels, 4 * k), x),
        add_products(sums[1], load_row(screen.panels, 4 * k + 1), x),
        add_products(sums[2], load_row(screen.panels, 4 * k + 2), x),
        add_products(sums[3], load_row(screen.panels, 4 * k + 3), x),
    )


@inlined
def _excesses(screen: PolytopeScreen, panel: int, unit: float) -> tuple[Vector, ...]:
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
def _fit_gauge(screen: PolytopeScreen, square: float) -> None:
    """Make the gauge a little longer than the root of `square`, unless it is so already. Roots are slow."""
    gauge = screen.gauge[0]
    if usually(gauge.least_square <= square <= gauge.length * gauge.length):
        return
    # In few dimensions the point's distance changes quickly, and the first look has accuracy to spare.
    room = 1.05 + 16 / screen.rows.matrix.shape[1]
    gauge.length = math.sqrt(square) * room + 2.0**-60
    gauge.least_square = square / (room * room)
    gauge.stretch = screen.scale * _WHOLE_LENGTH / gauge.length


@inlined
def _halfspaces(screen: PolytopeScreen, squares: Vector, fuzz: float, slack: float) -> int:
    """Look at all rows roughly, a panel at a time. `squares` add up to the square of the offset times `scale`."""
    n = screen.rows.matrix.shape[1]
    square = first(lane_sum(squares))
    _fit_gauge(screen, square)
    length, stretch = screen.gauge[0].length, screen.gauge[0].stretch
    margin = length * screen.coarseness + slack * screen.scale * n if length < 2.0**100 else math.inf
    for start in range(0, n, WIDTH):
        store(screen.wholes, 0, start, as_words(fma(load(screen.rows.offset, 0, start), stretch, _TO_WHOLE)))

    verdict = INSIDE
    for panel in range(len(screen.ends) - 1):
        clear = screen.clearances[panel] - margin
        if clear > 0.0 and square < clear * clear:
            break
        a, b, c, d = _excesses(screen, panel, length * _WHOLE_LENGTH**-2)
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


@locates_by(PolytopeScreen)
def _locate(screen: PolytopeScreen, points: Array, row: int, shift: Array | None, slack: float) -> int:
    verdict, fuzz, squares = locate_in_box(screen.box, points, row, shift, slack, screen.rows.offset, screen.scale)
    if verdict == OUTSIDE:
        return OUTSIDE
    found = _halfspaces(screen, squares, fuzz, slack)
    return OUTSIDE if found == OUTSIDE else max(verdict, found)
