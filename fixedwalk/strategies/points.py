"""Strategies for grid points inside a body and at its boundary."""

from __future__ import annotations

from typing import Any

import numpy as np
from gmpy2 import mpq
from hypothesis import assume
from hypothesis import strategies as st
from numpy.typing import NDArray

from fixedwalk.arithmetic.boundaries import Values, values_of
from fixedwalk.arithmetic.formats import Format, parse_format
from fixedwalk.arithmetic.wide.numbers import Number
from fixedwalk.ballwalk.bodies.base import Body
from fixedwalk.strategies.building import made, validated
from fixedwalk.strategies.values import indices_near
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["boundary_points", "inside_points"]


def _inside(body: Body, values: Values) -> st.SearchStrategy[list[Number]]:
    if not isinstance(body, Body):
        raise InputError(f"body={shown(body)} is no body; give one like cube(2), or draw one from bodies().")
    center = [values.near(mpq(x)) for x in body.center]
    if not body.contains(center):
        raise InputError(f"{values.format} cannot hold the centre of {body.name}; give a finer or wider format.")

    def pulled_in(indices: tuple[int, ...]) -> list[Number]:
        point = [values[index] for index in indices]
        share = mpq(1)
        while not body.contains(near := [values.near(c + share * (x - c)) for c, x in zip(center, point, strict=True)]):
            share = share / 2 if share > 2.0**-30 else mpq(0)
        return near

    spans = [(c - mpq(reach), c + mpq(reach)) for c, reach in zip(body.center, body.reach.tolist(), strict=True)]
    return st.tuples(*(indices_near(values, *span) for span in spans)).map(pulled_in)


def _array(values: Values, point: list[Number]) -> NDArray[Any]:
    return np.array([*map(values.plain, point)])


@validated
def inside_points(body: Body, format: str | Format) -> st.SearchStrategy[NDArray[Any]]:
    """Generate points of a format's grid that lie in a body, exactly. They are in the walk's coordinates."""
    values = values_of(parse_format(format))
    return made(_inside(body, values), lambda point: _array(values, point))


def _last_inside(body: Body, values: Values, point: list[Number], axis: int, way: int) -> int:
    """Bisect from a point inside, along an axis, for the number of the last value that is still inside."""
    inside = values.floor(point[axis])
    outside = values.last + 1 if way > 0 else values.first - 1
    while abs(outside - inside) > 1:
        middle = (inside + outside) // 2
        if body.contains([*point[:axis], values[middle], *point[axis + 1 :]]):
            inside = middle
        else:
            outside = middle
    return inside


@validated
def boundary_points(body: Body, format: str | Format) -> st.SearchStrategy[NDArray[Any]]:
    """Generate grid points within one step of a body's boundary: on it where the grid allows, inside and outside.

    Edges and corners are common. ``body.contains(point)`` gives the exact verdict.

    Examples
    --------
    >>> import fixedwalk as fw, hypothesis
    >>> hypothesis.find(boundary_points(fw.cube(1), "Q4.4"), lambda x: abs(x[0]) > 1)
    array([1.0625])
    """
    values = values_of(parse_format(format))
    starts = _inside(body, values)
    center = [values.near(mpq(x)) for x in body.center]
    ends = (values[values.first - 1], values[values.last + 1])
    if all(body.contains([*center[:k], end, *center[k + 1 :]]) for k in range(len(center)) for end in ends):
        raise InputError(f"{values.format} ends before the boundary of {body.name}; give a format with more range.")
    ways = st.tuples(st.integers(0, body.dimension - 1), st.sampled_from([1, -1]))

    @st.composite
    def boundary_points(draw: st.DrawFn) -> NDArray[Any]:
        point = list(draw(starts))
        # Lines through the centre meet a curved boundary at grid points, where few others do.
        if draw(st.integers(0, 3)) == 0:
            point = list(center)
        for axis, way in draw(st.lists(ways, min_size=1, max_size=min(body.dimension, 4))):
            index = _last_inside(body, values, point, axis, way)
            point[axis] = values[index]
        beyond = [*point[:axis], values[index + way], *point[axis + 1 :]]
        # The format may end first on this line.
        assume(not body.contains(beyond))
        return _array(values, beyond if draw(st.booleans()) and beyond[axis] in values else point)

    return boundary_points()
