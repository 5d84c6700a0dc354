"""Where a line leaves a body, in plain NumPy that a machine can run."""

from __future__ import annotations

from typing import Any

import numpy as np

from fixedwalk.ballwalk.bodies.base import Bounds, Halfspaces
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["Chords"]


def _floats(values: Any) -> Any:
    return np.array(values, np.float64)


class Chords:
    """A body's inequalities in float64. Points and directions are (chains, dimension)."""

    def __init__(self, body: Any) -> None:
        self._body = BallWalk(body).body
        shape = body.shape
        self._faces = self._form = None
        if shape is None:
            raise InputError(f"{body.name} has no inequalities to find chords with; give a polytope or an ellipsoid.")
        if isinstance(shape, Bounds):
            self._limits = np.concatenate([_floats(shape.upper), -_floats(shape.lower)])
        elif isinstance(shape, Halfspaces):
            # Rows of one size keep the products within range.
            A = _floats(shape.A)
            powers = -np.frexp(np.abs(A).max(axis=1))[1]
            self._faces, self._limits = np.ldexp(A.T, powers), np.ldexp(_floats(shape.b), powers)
        else:
            self._center, self._form = _floats(body.center), _floats(shape.matrix / shape.level)

    def _heights(self, x: Any) -> Any:
        return np.concatenate([x, -x], axis=1) if self._faces is None else x @ self._faces

    def _inner(self, u: Any, v: Any) -> Any:
        assert self._form is not None
        return np.vecdot(u * self._form if self._form.ndim == 1 else u @ self._form, v)

    def room(self, x: Any) -> Any:
        """Return the slack of each inequality. All are positive in the interior."""
        if self._form is None:
            return self._limits - self._heights(x)
        offset = x - self._center
        return 1 - self._inner(offset, offset)[:, None]

    def ends(self, x: Any, d: Any) -> tuple[Any, Any]:
        """Return the least and the greatest t for which x + t·d lies in the body, given x in the interior."""
        if self._form is None:
            rates = self._heights(d) / self.room(x)
            return 1 / rates.min(axis=1), 1 / rates.max(axis=1)
        a, b = self._inner(d, d), self._inner(d, x - self._center)
        half = np.sqrt(b * b + a * self.room(x)[:, 0])
        return (-b - half) / a, (half - b) / a

    def checked_start(self, start: Any) -> Any:
        """Return ``center``, or a point in the user's coordinates, in the walk's."""
        point = BallWalk(self._body, start=start).point
        if point is None or self.room(_floats([point])).min() <= 0:
            raise InputError(Option("start", start), " is no point of the interior; give one, or center.")
        return _floats(point)
