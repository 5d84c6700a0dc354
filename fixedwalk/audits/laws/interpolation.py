"""A fast stand-in for a slow function of one number, such as a law's CDF.

The pieces are cubics, 512 to each doubling of the distance from an anchor, so a float's own bits number them.
Each is checked against the function, and where one fails, as at a kink or a pole, the function itself is called.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from fixedwalk.audits.findings import Floats

__all__ = ["Interpolated"]

Curve = Callable[[Floats], Floats]

_PIECE_BITS = 9
_WITHIN_BITS = 52 - _PIECE_BITS
_MOST_DOUBLINGS = 48
#: A cubic passes through the function at the first points of its piece, and is checked at the second.
_NODES, _CHECKS = np.array([0.0, 0.25, 0.75, 1.0]), np.array([0.1, 0.5])
#: A table costs up to about this many calls, so none is made until the function has had as many.
_WORTH_A_TABLE = 300_000
_SMALL_BATCH = 2000


def _piece_numbers(distances: Floats) -> np.ndarray:
    return np.abs(distances).view(np.int64) >> _WITHIN_BITS


class _Table:
    """The cubics on both sides of one anchor, over the distances at which `typical` values lie."""

    def __init__(self, function: Curve, tolerance: Curve, anchor: float, typical: Floats) -> None:
        self._anchor = anchor
        numbers = _piece_numbers(typical[typical != anchor] - anchor)
        last = int(numbers.max(initial=0)) + (2 << _PIECE_BITS)
        self._first = max(
            int(numbers.min(initial=last)) - (2 << _PIECE_BITS), last - (_MOST_DOUBLINGS << _PIECE_BITS), 0
        )
        self._count = last - self._first

        edges = (np.arange(self._first, last + 1) << _WITHIN_BITS).view(np.float64)
        distances = edges[:-1, None] + np.diff(edges)[:, None] * np.append(_NODES, _CHECKS)
        values = function(anchor + np.concatenate([distances, -distances]))
        at_nodes, at_checks = values[:, : _NODES.size], values[:, _NODES.size :]
        cubics = (at_nodes - at_nodes[:, :1]) @ np.linalg.inv(np.vander(_NODES)).T
        cubics[:, -1] = at_nodes[:, 0]
        errors = np.abs(cubics @ np.vander(_CHECKS, _NODES.size).T - at_checks)
        # A density of 0 at every point tried fails too, as a narrow law may lie wholly between those points.
        failed = ~(errors < tolerance(at_checks)).all(axis=1)
        # Rounding a distance can carry it into the next piece, and so across a pole.
        cubics[failed | np.roll(failed, 1) | np.roll(failed, -1)] = np.nan

        # Each side begins and ends with a piece of NaN, for the distances that it does not cover.
        padded = np.pad(cubics.reshape(2, self._count, -1), ((0, 0), (1, 1), (0, 0)), constant_values=np.nan)
        self._coefficients = np.ascontiguousarray(padded.reshape(-1, _NODES.size).T)

    def __call__(self, x: Floats) -> Floats:
        """Return the function's values, or NaN where no checked piece covers `x`."""
        distances = x - self._anchor
        index = _piece_numbers(distances)
        index -= self._first - 1
        np.clip(index, 0, self._count + 1, out=index)
        index += (distances.view(np.int64) >> 63) & (self._count + 2)
        within = (distances.view(np.int64) & (2**_WITHIN_BITS - 1)) * 2.0**-_WITHIN_BITS

        values = self._coefficients[0].take(index, mode="wrap")
        for coefficients in self._coefficients[1:]:
            values *= within
            values += coefficients.take(index, mode="wrap", out=distances)
        return np.asarray(values)


class Interpolated:
    """Calls `function`, or a table of it once that pays.

    Parameters
    ----------
    tolerance
        Maps the function's values to the errors allowed in them.
    typical
        Returns a sample of the arguments to come, in increasing order.
    anchors
        Points near which the function may change fast, such as the ends of a law.
    """

    def __init__(
        self, function: Curve, tolerance: Curve, typical: Callable[[], Floats], anchors: Sequence[float]
    ) -> None:
        self._function = function
        self._tolerance = tolerance
        self._typical = typical
        self._anchors = anchors
        self._calls = 0
        self._tables: list[_Table] | None = None

    def _best_tables(self) -> list[_Table]:
        """Return tables that together cover nearly all typical values, the most useful first."""
        left = self._typical()
        left = left[np.isfinite(left)]
        enough = left.size // 50
        tables = []
        for anchor in (*self._anchors, float(np.median(left))):
            if left.size > enough:
                with np.errstate(all="ignore"):
                    table = _Table(self._function, self._tolerance, anchor, left)
                missed = left[np.isnan(table(left))]
                if missed.size < 0.8 * left.size:
                    tables.append(table)
                    left = missed
        return tables

    def _looked_up(self, x: Floats, tables: Sequence[_Table]) -> Floats:
        if not tables:
            return self._function(x)
        values = tables[0](x)
        if (missed := np.flatnonzero(np.isnan(values))).size:
            values[missed] = self._looked_up(x[missed], tables[1:])
        return values

    def __call__(self, x: Floats) -> Floats:
        if x.ndim != 1 or x.size < _SMALL_BATCH:
            return self._function(x)
        self._calls += x.size
        if self._tables is None and self._calls > _WORTH_A_TABLE:
            self._tables = self._best_tables()
        return self._looked_up(x, self._tables or [])
