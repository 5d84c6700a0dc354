"""A body that only a user's function knows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.bodies.base import Exact, FrozenBody, Randomness, digest_of
from fixedwalk.bodies.exact.start_points import POOL_BITS, pick
from fixedwalk.bodies.numbers import Floats, check_point, check_sizes, exact_vector, exacts, floats, read_only
from fixedwalk.bodies.shapes import MAX_DENSE_DIMENSION
from fixedwalk.support.checks import check_count, check_real, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.tracing_lock import TRACING

if TYPE_CHECKING:
    from fixedwalk.bodies.contains.fast_filter import AnyScreen

__all__ = ["Membership"]

#: The boundary is sought along this many coordinates, and as many random directions.
_RAYS = 8


class Membership(FrozenBody):
    """The closed convex set of the points at which `function` is true.

    The stated balls are spot-checked. Convexity is taken on trust.

    Each run also calls the function on simulated values, as it would a `Chain`'s step, in order to compile it. If that
    works, the function itself is asked only about points very near the boundary. The draws are the same either way.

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
    shape = None
    starts = "picked from the points of a long ideal hit-and-run along the body's principal axes"
    spread_bits = POOL_BITS
    _pool: Floats | None = None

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
        self._define(function=function, exact=bool(exact), name=name, dimension=n, ambient_dimension=n)
        self._define(center=tuple(middle), inradius=inner, outer_radius=outer)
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

    def _ask(self, point: NDArray[Any]) -> bool:
        with TRACING:
            answer = self.function(point)
        if not isinstance(answer, bool | np.bool_):
            raise InputError(f"function returned {shown(answer)}; return one True or False for the point.")
        return bool(answer)

    @functools.cached_property
    def _middle(self) -> Floats:
        return floats(self.center)

    def _inside(self, offset: Floats) -> bool:
        if self.exact:
            inside = self.contains(tuple(exacts(self.center) + exacts(offset)))
        else:
            inside = self._ask(self._middle + offset)
        if inside and offset @ offset > (1.001 * self.outer_radius) ** 2:
            raise InputError(
                f"outer_radius={self.outer_radius:g} is too small, or {self.name} is unbounded: it has a "
                f"point {np.linalg.norm(offset):.3g} from the center; give a larger one."
            )
        return inside

    def contains(self, point: Sequence[Exact]) -> bool:
        check_point(point, self.dimension)
        if not self.exact:
            return self._ask(floats(exacts(point)))
        return self._ask(np.array([Fraction(int(x.numerator), int(x.denominator)) for x in exacts(point)]))

    def holds(self, points: Floats) -> NDArray[np.bool_]:
        if self.exact:
            return super().holds(points)
        # Adding makes a copy that the function may change, and drops the sign of a zero.
        return np.array([self._ask(point + 0.0) for point in points], bool)

    @property
    def reach(self) -> Floats:
        return np.full(self.dimension, self.outer_radius)

    def pool(self, screen: AnyScreen | None = None) -> Floats:
        """Return the points among which `spread` picks. They are found once, and a screen only saves time in that."""
        if self._pool is None:
            from fixedwalk.bodies.contains.hit_and_run import membership_pool

            points = membership_pool(self._inside, screen, self._middle, self.inradius, self.outer_radius)
            self._define(_pool=read_only(points))
        assert self._pool is not None
        return self._pool

    def spread(self, randomness: Randomness) -> Floats:
        return pick(self.pool(), randomness)

    def _bisection(self, direction: Floats) -> Iterator[tuple[float, bool]]:
        """Yield distances from the centre that close in on the boundary, and whether each is inside."""
        low, high = 0.0, 2 * self.outer_radius
        for _ in range(30):
            middle = (low + high) / 2
            inside = self._inside(middle * direction)
            yield middle, inside
            low, high = (middle, high) if inside else (low, middle)

    def probes(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Return points that close in on the boundary along some fixed rays, and whether each is inside."""
        points, verdicts = [], []
        for direction in self._directions(_RAYS):
            for distance, inside in self._bisection(direction):
                points.append(self._middle + distance * direction)
                verdicts.append(inside)
        return np.array(points), np.array(verdicts)

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the stated balls and of where the function puts the boundary along some fixed rays."""
        edges = [
            max((distance for distance, inside in self._bisection(direction) if inside), default=0.0)
            for direction in self._directions(_RAYS)
        ]
        return digest_of(["membership", self.exact, self.inradius, self.outer_radius, *self.center, *edges])
