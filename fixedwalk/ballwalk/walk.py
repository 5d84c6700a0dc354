"""The ball walk as a user states it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gmpy2
import numpy as np

from fixedwalk.arithmetic.api import operand
from fixedwalk.arithmetic.carriers.base import exact_array
from fixedwalk.ballwalk.bodies.base import Body
from fixedwalk.support.checks import Option, check_real
from fixedwalk.support.errors import InputError

__all__ = ["BallWalk"]


@dataclass(frozen=True, eq=False, init=False)
class BallWalk:
    """Propose a point uniformly within `radius` of x; move there if it is in the body, and otherwise stay.

    Parameters
    ----------
    body
        A convex body, such as ``cube(16)`` or ``read_body(path)``.
    radius
        By default inradius/√n. The ideal walk takes this float64 exactly.
    start
        ``spread`` starts each chain at its own random point of the body, ``center`` at the centre of the largest
        ball inside, and a point, in the user's coordinates, there. Both sides begin at the start rounded to the grid.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> fw.BallWalk(fw.cube(16)).radius
    0.25
    """

    body: Body
    radius: float
    start: Any
    #: The fixed start in the walk's coordinates, exactly, or None for ``spread``.
    point: Any = field(repr=False)

    def __init__(self, body: Body, *, radius: float | None = None, start: Any = "spread") -> None:
        if not isinstance(body, Body):
            raise InputError(
                Option("body", body), " is no body; give one like cube(16), Polytope(A, b) or read_body(path)."
            )
        radius = body.default_radius if radius is None else radius
        if isinstance(start, str) and start in ("spread", "center"):
            point = None if start == "spread" else tuple(body.center)
        else:
            start, point = _checked_start(body, start)
        radius = check_real("radius", radius, above=1e-60, below=1e60)
        vars(self).update(body=body, radius=radius, start=start, point=point)

    @property
    def dimension(self) -> int:
        """n, the dimension of the body."""
        return self.body.dimension

    @property
    def lipschitz(self) -> float:
        """C_n: the proposals from two points at distance d are within C_n·d in total variation."""
        n = self.dimension
        return math.exp(math.lgamma(n / 2 + 1) - math.lgamma((n + 1) / 2)) / (math.sqrt(math.pi) * self.radius)

    @property
    def lam(self) -> float:
        """The default λ of distances between chains, 1/(2·C_n)."""
        return 0.5 / self.lipschitz

    @cached_property
    def extent(self) -> float:
        """An upper bound on the size of any coordinate in the body."""
        return float((np.abs([float(x) for x in self.body.center]) + self.body.reach).max()) * (1 + 2.0**-50)

    def describe(self) -> dict[str, Any]:
        """Return the settings as plain values."""
        start = self.start if isinstance(self.start, str) else [float(x) for x in self.start]
        body = self.body
        sizes = {"dimension": body.dimension, "ambient_dimension": body.ambient_dimension}
        words = {"digest": body.digest, "coordinates": body.coordinates, "starts": body.starts}
        return {"chain": "ball walk", "body": body.name, **sizes, "radius": self.radius, "start": start, **words}


def _checked_start(body: Body, start: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Return a start exactly, in the user's coordinates and in the walk's. One number stands for all coordinates."""
    remedy = "give a point inside, or spread."
    if isinstance(start, str):
        raise InputError(Option("start", start), " is unknown; give spread, center or a point.")
    given = exact_array(operand("start", start))
    if given.ndim > 1 or given.size not in (1, body.ambient_dimension):
        raise InputError(f"start has {given.size} coordinates and the body has {body.ambient_dimension}; {remedy}")
    if not all(map(gmpy2.is_finite, given.flat)):
        raise InputError(Option("start", start), f" is not finite; {remedy}")
    exact = tuple(map(gmpy2.mpq, np.broadcast_to(given, body.ambient_dimension)))
    point = tuple(body.from_user(exact))
    if not body.contains(point):
        beyond = [i for i, x in enumerate(point) if abs(x - body.center[i]) > body.reach[i]]
        place = f" in x[{beyond[0]}]" if beyond and point == exact else ""
        raise InputError(Option("start", [float(x) for x in given.flat]), f" lies outside the body{place}; {remedy}")
    return exact, point
