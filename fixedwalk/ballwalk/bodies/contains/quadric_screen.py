"""The screen of an ellipsoid."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.simd.lanes import (
    WIDTH,
    fma,
    high,
)
from fixedwalk.arithmetic.simd.memory import load
from fixedwalk.ballwalk.bodies.base import Body, Quadric
from fixedwalk.ballwalk.bodies.contains.box_screen import BoxScreen, locate_in_box
from fixedwalk.ballwalk.bodies.contains.screen import OUTSIDE, locates_by
from fixedwalk.ballwalk.bodies.contains.tracked_rows import Row, TrackedRows, compare_sum, locate_by_row, scaled_row
from fixedwalk.ballwalk.bodies.numbers import exacts, floats
from fixedwalk.support.jit import jitable

__all__ = ["QuadricScreen"]


class QuadricScreen(NamedTuple):
    """A quadratic form in the offset from the centre. Its matrix has one row if it is a diagonal."""

    box: BoxScreen
    rows: TrackedRows
    #: How far the box's origin may be from the centre, which float64 may not hold.
    drift: float

    @classmethod
    def of(cls, body: Body, shape: Quadric) -> QuadricScreen:
        """Lay out a body's form."""
        n, origin = body.dimension, floats(body.center)
        entries, level, error = scaled_row(shape.matrix.ravel(), shape.level)
        rows = [Row(row, level, error) for row in np.reshape(entries, (-1, n))]
        drift = np.abs(exacts(body.center) - exacts(origin)).max()
        return cls(BoxScreen.of(origin, {}, {}), TrackedRows.of(rows, n), 2 * float(drift))

    def for_this_thread(self) -> QuadricScreen:
        """Return the same screen with scratch space of its own."""
        return self._replace(rows=self.rows.for_this_thread())

    @property
    def work(self) -> int:
        """The products that one point takes."""
        return self.rows.matrix.size


@jitable
def _locate_by_matrix(rows: TrackedRows, slack: float) -> int:
    n = len(rows.matrix)
    total = error = high(0.0)
    for row in range(n):
        own = rows.offset[0, row]
        for start in range(0, n, WIDTH):
            a, d = load(rows.matrix, row, start), load(rows.offset, 0, start)
            total = fma(a * own, d, total)
            error = fma(abs(a), (abs(d) * (n * n + 32) * 2.0**-53 + 2.0 * slack) * (abs(own) + slack), error)
    return compare_sum(total, error + rows.limits[0, 0] * 2.0**-52, rows.limits[0, 0])


@locates_by(QuadricScreen)
def _locate(screen: QuadricScreen, points: Array, row: int, shift: Array | None, slack: float) -> int:
    verdict, fuzz, _ = locate_in_box(screen.box, points, row, shift, slack, screen.rows.offset, 1.0)
    if verdict == OUTSIDE:
        return OUTSIDE
    if len(screen.rows.matrix) == 1:
        return locate_by_row(screen.rows, 0, True, fuzz, slack + screen.drift)
    return _locate_by_matrix(screen.rows, slack + screen.drift)
