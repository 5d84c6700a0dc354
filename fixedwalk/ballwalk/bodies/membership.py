"""A body that only a user's function knows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.ballwalk.bodies.base import Body, Randomness, digest_of
from fixedwalk.ballwalk.bodies.exact.start_points import POOL_BITS, POOL_POINTS, POOL_SEED, pick
from fixedwalk.ballwalk.bodies.numbers import Exacts, Floats, check_sizes, exact_vector, exacts, floats, read_only
from fixedwalk.ballwalk.bodies.shapes import MAX_DENSE_DIMENSION
from fixedwalk.support.checks import check_count, check_real, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.tracing_lock import TRACING

__all__ = ["Membership"]

#: The boundary is sought along this many coordinates, and as many random directions.
_RAYS = 8
#: A move of hit-and-run along one axis is given up after this many tries.
_MOST_TRIES = 2_000

_BOOLEANS = (np.bool_, bool)


class Membership(Body):
    """The closed convex set of the points at which `function` is true.

    The stated balls are spot-checked. Convexity is taken on trust.

    The function itself decides every point of a run, and never gets a stand-in for one.

    Parameters
    ----------
    function
        Takes one point as a vector, and returns True or False.
    center, inradius
        A ball inside the body, as large as you know.
    outer_radius
        The radius of a ball about `center` that holds the whole body.
    exact
        Pass an object array of `fractions.Fraction`, so that the function can decide without rounding.
        By default it gets float64, to which the points of a wider format are rounded.

    Examples
    --------
    >>> body = Membership(lambda x: abs(x).sum() <= 1, center=[0, 0], inradius=0.7, outer_radius=1)
    >>> body.contains([0.5, 0.5]), body.contains([0.5, 0.75])
    (True, False)
    """

    function: Callable[[NDArray[Any]], Any]
    outer_radius: float
    exact: bool
    _middle: Exacts
    shape = None
    starts = "picked from the points of a long ideal hit-and-run along the body's principal axes"
    spread_bits = POOL_BITS
    notes = ("That the function's set is convex, and fits the two radii given for it, is taken on trust.",)

    def __init__(
        self,
        function: Callable[[NDArray[Any]], Any],
        center: ArrayLike,
        inradius: float,
        outer_radius: float,
        *,
        exact: bool = False,
        name: str | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(f"function={shown(function)} cannot be called; give a function of one point.")
        middle = exact_vector(center, "center")
        n = check_count("len(center)", len(middle), most=MAX_DENSE_DIMENSION)
        inner = check_real("inradius", inradius, above=0)
        outer = check_real("outer_radius", outer_radius, above=inner, closed=True)
        name = name or f"membership:{n}"
        check_sizes(name, inner, np.abs(middle).max() + outer)
        self._define(function=function, exact=bool(exact), name=name, reach=np.full(n, outer), length=2 * outer)
        self._define(center=tuple(middle), inradius=inner, outer_radius=outer)
        self._define(_middle=middle if exact else floats(middle))
        if not self.contains(self.center):
            raise InputError(f"center={shown(center)} lies outside {name}; give a point well inside.")
        for direction in self._directions(32):
            if not self._inside(0.999 * inner * direction):
                raise InputError(f"inradius={inner:g} is too large: that ball leaves {name}; give a smaller one.")
            self._inside(1.002 * outer * direction)

    def _directions(self, count: int) -> Iterator[Floats]:
        """Yield unit vectors: along the first `count` coordinates, and as many at random, each both ways."""
        normals = np.random.default_rng(0).standard_normal((count, self.dimension))
        for direction in [*np.eye(min(count, self.dimension), self.dimension), *normals]:
            yield from (direction / sign / np.linalg.norm(direction) for sign in (1, -1))

    def ask(self, point: Exacts) -> bool:
        """Call the function on a copy of some finite floats or rationals, which it may keep or change."""
        if self.exact:
            point = np.array([Fraction(*map(int, x.as_integer_ratio())) for x in point])
        else:
            point = point.astype(float)
        with TRACING:
            answer = self.function(point)
        if not isinstance(answer, _BOOLEANS):
            raise InputError(f"function returned {shown(answer)}; return one True or False for the point.")
        return bool(answer)

    def _contains(self, point: Exacts) -> Any:
        return self.ask(point if self.exact else floats(point))

    def _inside(self, offset: Floats) -> bool:
        inside = self.ask(self._middle + (exacts(offset) if self.exact else offset))
        if inside and offset @ offset > (1.001 * self.outer_radius) ** 2:
            raise InputError(
                f"outer_radius={self.outer_radius:g} is too small, or {self.name} is unbounded: it has a "
                f"point {np.linalg.norm(offset):.3g} from the center; give a larger one."
            )
        return inside

    def _sweep(self, offset: Floats, axes: Floats, rng: np.random.Generator) -> Floats:
        """Move once along each axis by hit-and-run.

        A point of each chord is found by shrinking a segment that covers it, which leaves the uniform law unchanged.
        """
        for axis in axes:
            low, high = -2 * self.outer_radius, 2 * self.outer_radius
            for _ in range(_MOST_TRIES):
                move = low + (high - low) * rng.random()
                if self._inside(ahead := offset + move * axis):
                    offset = ahead
                    break
                low, high = (move, high) if move < 0 else (low, move)
        return offset

    @functools.cached_property
    def _pool(self) -> Floats:
        """Points of a run from the centre, whose axes are refitted in several stages and then held fixed."""
        n, rng = self.dimension, np.random.default_rng(POOL_SEED)
        offset, axes = np.zeros(n), np.eye(n)
        stage = max(8, min(100, 1_500 // n))
        for _ in range(10):
            points = np.array([offset := self._sweep(offset, axes, rng) for _ in range(stage)])
            if n < 4 * stage:
                # Taken about the centre and not the mean, the spread also counts how far the chain has got.
                axes = np.linalg.svd(np.vstack([points / self.inradius, axes]), full_matrices=False)[2]
        count = max(32, min(POOL_POINTS, 24_000 // n))
        return read_only(np.array([offset := self._sweep(offset, axes, rng) for _ in range(count)]))

    def spread(self, randomness: Randomness) -> Floats:
        with TRACING:
            return pick(self._pool, randomness)

    def _edge(self, direction: Floats) -> float:
        """Bisect for the distance from the centre to the boundary."""
        low, high = 0.0, 2 * self.outer_radius
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (middle, high) if self._inside(middle * direction) else (low, middle)
        return low

    @functools.cached_property
    def digest(self) -> str:  # type: ignore[override]
        """A hash of the stated balls and of where the function puts the boundary along some fixed rays."""
        edges = map(self._edge, self._directions(_RAYS))
        return digest_of(["membership", self.exact, self.inradius, self.outer_radius, *self.center, *edges])
