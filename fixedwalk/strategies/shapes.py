"""The strategy for convex bodies."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from hypothesis import strategies as st

from fixedwalk.ballwalk.bodies.base import Body
from fixedwalk.ballwalk.bodies.polytope import Polytope
from fixedwalk.ballwalk.bodies.shapes import Ball, Box, Ellipsoid, simplex
from fixedwalk.strategies.building import counts, some_of, validated, vectors

__all__ = ["bodies"]

_BODY_KINDS = ("box", "ball", "simplex", "ellipsoid", "polytope")


@validated
def bodies(
    *, min_dimension: int = 1, max_dimension: int = 4, kinds: Collection[str] = _BODY_KINDS
) -> st.SearchStrategy[Body]:
    """Generate convex bodies of full dimension: each a box, ball, simplex, ellipsoid or polytope.

    Their numbers are small multiples of ¼, so that many grid points lie exactly on their boundaries.
    """
    dimensions = counts("dimension", min_dimension, max_dimension, 1, 64)
    kinds_drawn = some_of("kinds", kinds, _BODY_KINDS)
    sizes = st.sampled_from([1, 2, 0.5, 1.25, 3])
    places = st.sampled_from([0, 1, -1, 0.5, -0.25])

    @st.composite
    def bodies(draw: st.DrawFn) -> Body:
        kind = draw(kinds_drawn)
        n = draw(dimensions)
        if kind == "simplex":
            return simplex(n)
        center = draw(vectors(places, n))
        if kind == "ball":
            return _called(Ball, center, draw(sizes))
        halves = draw(vectors(sizes, n))
        if kind == "ellipsoid":
            return _called(Ellipsoid, center, halves)
        bounds = [(c - h, c + h) for c, h in zip(center, halves, strict=True)]
        if kind == "box":
            return _called(Box, *map(list, zip(*bounds, strict=True)))
        directions = vectors(st.integers(-2, 2), n).map(lambda a: a if any(a) else [1] * n)
        normals = draw(st.lists(directions, min_size=1, max_size=n + 2))
        limits = [float(np.dot(a, center)) + draw(sizes) for a in normals]
        return _called(Polytope, normals, limits, bounds=bounds)

    return bodies()


def _called(kind: Callable[..., Body], *args: Any, **options: Any) -> Body:
    """Make a body whose name is the call that makes it, so that a failing case can be pasted."""
    spelled = ", ".join([*map(repr, args), *(f"{name}={value}" for name, value in options.items())])
    return kind(*args, **options, name=f"{kind.__name__}({spelled})")
