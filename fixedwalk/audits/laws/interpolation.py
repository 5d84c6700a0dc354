"""A fast stand-in for a slow function of one number, such as a law's CDF.

The pieces are cubics, 512 to each doubling of the distance from an anchor, so a float's own bits number them.
Each is checked against the function, and is not used where it fails, as at a kink or a pole.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from fixedwalk.audits.findings import Floats

__all__ = ["Curve", "Interpolated"]

Curve = Callable[[Floats], Floats]

_WITHIN_BITS = 52 - 9
#: The pieces on each side of the anchor.
_PIECES = 48 * 512
#: A cubic passes through the function at the first points of its piece, and is checked at the second.
_NODES, _CHECKS = np.array([0.0, 0.25, 0.75, 1.0]), np.array([0.1, 0.5])
#: A table costs about this many calls, so none is made until it has been asked for as many values.
_WORTH_A_TABLE = 300_000


class Interpolated:
    """A table of `function` within `reach` of `anchor`. Whatever it does not cover goes to `fallback`.

    `tolerance` maps the function's values to the errors allowed in them.
    """

    def __init__(self, function: Curve, tolerance: Curve, anchor: float, reach: float, fallback: Curve) -> None:
        self._function = function
        self._tolerance = tolerance
        self._anchor = anchor
        self._first = max((int(np.float64(reach).view(np.int64)) >> _WITHIN_BITS) - _PIECES, 0)
        self._fallback = fallback
        self._asked = 0

    @functools.cached_property
    def _coefficients(self) -> Floats:
        """A row for each power, and a column for each piece."""
        edges = (self._first + np.arange(_PIECES + 1) << _WITHIN_BITS).view(np.float64)
        with np.errstate(all="ignore"):
            distances = edges[:-1, None] + np.diff(edges)[:, None] * np.append(_NODES, _CHECKS)
            at_nodes, at_checks = np.hsplit(self._function(self._anchor + np.vstack([distances, -distances])), [4])
            cubics = (at_nodes - at_nodes[:, :1]) @ np.linalg.inv(np.vander(_NODES)).T
            cubics[:, -1] = at_nodes[:, 0]
            # A density of 0 at every point tried fails too, as a narrow law may lie wholly between those points.
            failed = ~(np.abs(cubics @ np.vander(_CHECKS, 4).T - at_checks) < self._tolerance(at_checks)).all(axis=1)
        # The first and the last piece of each side stand for the distances that it does not cover.
        failed[::_PIECES] = True
        # Rounding a distance can carry it into the next piece, and so across a pole.
        cubics[failed | np.roll(failed, 1) | np.roll(failed, -1)] = np.nan
        return np.ascontiguousarray(cubics.T)

    def __call__(self, x: Floats) -> Floats:
        """Return the function's values."""
        self._asked += x.size
        if x.ndim != 1 or self._asked < _WORTH_A_TABLE:
            return self._function(x)
        distances = x - self._anchor
        bits = distances.view(np.int64)
        index = np.clip((np.abs(distances).view(np.int64) >> _WITHIN_BITS) - self._first, 0, _PIECES - 1)
        index += (bits >> 63) & _PIECES
        within = (bits & (2**_WITHIN_BITS - 1)) * 2.0**-_WITHIN_BITS

        values: Floats = self._coefficients[0].take(index, mode="wrap")
        for coefficients in self._coefficients[1:]:
            values *= within
            values += coefficients.take(index, mode="wrap", out=distances)
        if (missed := np.flatnonzero(np.isnan(values))).size:
            values[missed] = self._fallback(x[missed])
        return values
