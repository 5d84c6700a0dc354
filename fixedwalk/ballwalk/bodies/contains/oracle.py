"""Exact membership for the points of any carrier, quickly."""

from __future__ import annotations

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, approximate, exact_array
from fixedwalk.ballwalk.bodies.base import Body, Bounds, Halfspaces, Quadric
from fixedwalk.ballwalk.bodies.contains.box_screen import BoxScreen, origin_near
from fixedwalk.ballwalk.bodies.contains.function_screen import FunctionScreen
from fixedwalk.ballwalk.bodies.contains.polytope_screen import PolytopeScreen
from fixedwalk.ballwalk.bodies.contains.quadric_screen import QuadricScreen
from fixedwalk.ballwalk.bodies.contains.screen import INSIDE, UNDECIDED, AnyScreen, locate_all
from fixedwalk.ballwalk.bodies.membership import Membership
from fixedwalk.ballwalk.bodies.numbers import EPSILON

__all__ = ["ExactOracle"]


class ExactOracle:
    """Decides exactly which points lie in a body: by a screen of its inequalities if it can, and else by the body."""

    #: An exact test has nothing to overflow.
    overflows = 0
    _screen: BoxScreen | PolytopeScreen | QuadricScreen | FunctionScreen

    def __init__(self, body: Body) -> None:
        self._body = body
        match shape := body.shape:
            case Bounds(lower, upper):
                self._screen = BoxScreen.of(origin_near(body), dict(enumerate(lower)), dict(enumerate(upper)))
            case Halfspaces():
                self._screen = PolytopeScreen.of(body, shape)
            case Quadric():
                self._screen = QuadricScreen.of(body, shape)
            case None:
                assert isinstance(body, Membership)
                self._function = body.ask
                self._screen = FunctionScreen(id(self._function), 0, np.empty(body.dimension))

    def screen(self) -> AnyScreen:
        """Return a screen for one thread. It must not outlive this oracle."""
        return self._screen.for_this_thread()

    def __call__(self, point: Array) -> bool:
        """Decide for one point, in any carrier."""
        return bool(self.all(point[None])[0])

    def all(self, points: Array) -> NDArray[np.bool_]:
        """Decide for each row of an array of any carrier."""
        verdicts = np.full(len(points), UNDECIDED, np.int8)
        if self._body.shape is not None:
            rough = np.ascontiguousarray(approximate(points) if points.dtype == object else points)
            slack = float(np.abs(rough).max(initial=0)) * EPSILON + 2.0**-1000 if points.dtype == object else 0.0
            locate_all(self.screen(), rough, slack, verdicts)
        for row in np.flatnonzero(verdicts == UNDECIDED):
            verdicts[row] = self._ask_body(points[row])
        return np.asarray(verdicts == INSIDE)

    def _ask_body(self, point: Array) -> bool:
        if not np.isfinite(approximate(point)).all():
            return False
        return self._body.contains([mpq(x) for x in exact_array(point)])
