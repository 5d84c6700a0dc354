"""Membership in a finite format as compiled code. A point at which anything overflows or is in doubt is undecided.

Each lane computes one inequality, or one coordinate. Spare lanes repeat the last.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.simd.correct_rounding import Registers, is_extreme
from fixedwalk.arithmetic.simd.lanes import WIDTH, Vector, any_of, as_words, high, rarely
from fixedwalk.arithmetic.simd.memory import constant, load, load_row, store
from fixedwalk.arithmetic.simd.operations import add, convert, multiply
from fixedwalk.arithmetic.simd.partial_sums import Parts, total_in_parts
from fixedwalk.arithmetic.simd.quick import (
    is_quick,
    no_peak,
    quick_failed,
    quick_peak,
    quick_product,
    quick_rule,
    quick_sum,
)
from fixedwalk.ballwalk.bodies.contains.screen import INSIDE, OUTSIDE, UNDECIDED, locates_by
from fixedwalk.ballwalk.bodies.numbers import Floats
from fixedwalk.support.jit import inlined, jitable

__all__ = ["BOX", "DIAGONAL", "HALFSPACES", "QUADRIC", "FormatScreen"]

BOX, HALFSPACES, DIAGONAL, QUADRIC = range(4)
#: The rules, in order.
_RESULT, _ACCUMULATOR = range(2)


class FormatScreen(NamedTuple):
    """A body's coefficients in a format, laid out for `locate`."""

    kind: int
    #: The rules of results and of the accumulator, and the order of adding.
    rules: NDArray[Any]
    order: Parts
    #: The matrix as (panel, coordinate, lane), where a panel has a vector's worth of rows.
    panels: Floats
    #: Two rows. A box has its lower and upper limits. A polytope has its limits, twice. A quadric has its centre and
    #: its matrix's diagonal.
    vectors: Floats
    level: float
    #: The rest is scratch space: the point, and a quadric's matrix times it; three arrays of (coordinate, lane); the
    #: counts of overflows and doubts; and no random words.
    point: Floats
    columns: Floats
    tally: NDArray[np.uint32]
    noise: NDArray[np.uint32]

    @property
    def work(self) -> int:
        """About how many lanes of plain products take as long as one point."""
        return 16 * (self.panels.size + (0 if self.kind == BOX else self.columns.size))


@inlined
def _spread(screen: FormatScreen, which: int) -> None:
    """Copy each entry of one of the two `point` rows to all lanes of its row in the same one of `columns`."""
    for k in range(screen.point.shape[1]):
        store(screen.columns[which], k, 0, constant(screen.point, which, k))


@jitable
def _dots(screen: FormatScreen, factors: Array) -> Vector:
    """Return the point's dot product with each lane of some factors."""
    ar = Registers(screen.rules, screen.tally, 0)
    point, scratch = screen.columns[0], screen.columns[2]
    if is_quick(ar, _ACCUMULATOR) and screen.order.parts == 1 and not screen.order.fused:
        quick = quick_rule(ar, _ACCUMULATOR)
        total, peak = high(0.0), no_peak()
        for k in range(len(factors)):
            product = quick_product(quick, load_row(factors, k), load_row(point, k))
            total = quick_sum(quick, total, product)
            peak = quick_peak(quick, quick_peak(quick, peak, product), total)
        if not quick_failed(quick, peak):
            return convert(ar, _RESULT, total, as_words(0.0))
    total = total_in_parts(ar, _ACCUMULATOR, screen.order, factors, point, scratch, screen.noise, screen.noise)
    return convert(ar, _RESULT, total, as_words(0.0))


@inlined
def _inside(screen: FormatScreen) -> bool:
    """Test the rounded point. No inequality is skipped, since any of them may overflow."""
    ar = Registers(screen.rules, screen.tally, 0)
    point, vectors = screen.point, screen.vectors
    outside = False
    if screen.kind == BOX:
        for start in range(0, point.shape[1], WIDTH):
            y = load(point, 0, start)
            outside |= any_of(~((load(vectors, 0, start) <= y) & (y <= load(vectors, 1, start))))
        return not outside

    if screen.kind == HALFSPACES:
        _spread(screen, 0)
        for panel in range(len(screen.panels)):
            outside |= any_of(~(_dots(screen, screen.panels[panel]) <= load(vectors, 0, panel * WIDTH)))
        return not outside

    for start in range(0, point.shape[1], WIDTH):
        offset = add(ar, _RESULT, load(point, 0, start), -load(vectors, 0, start), as_words(0.0))
        store(point, 0, start, offset)
        if screen.kind == DIAGONAL:
            store(point, 1, start, multiply(ar, _RESULT, load(vectors, 1, start), offset, as_words(0.0)))
    _spread(screen, 0)
    for panel in range(len(screen.panels)):
        store(point, 1, panel * WIDTH, _dots(screen, screen.panels[panel]))
    _spread(screen, 1)
    return any_of(_dots(screen, screen.columns[1]) <= screen.level)


@locates_by(FormatScreen)
def _locate(screen: FormatScreen, points: Array, row: int, shift: None, slack: float) -> int:
    ar = Registers(screen.rules, screen.tally, 0)
    for slot in range(len(screen.tally)):
        store(screen.tally, slot, 0, 0)
    for start in range(0, points.shape[1], WIDTH):
        y = load(points, row, start)
        if rarely(is_extreme(y) | ~(abs(y) < math.inf)):
            return UNDECIDED
        store(screen.point, 0, start, convert(ar, _RESULT, y, as_words(0.0)))

    inside = _inside(screen)
    for slot in range(len(screen.tally)):
        if rarely(load(screen.tally, slot, 0) != 0):
            return UNDECIDED
    return INSIDE if inside else OUTSIDE
