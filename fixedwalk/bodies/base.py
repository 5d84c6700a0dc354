"""What a walk needs to know about a convex body.

A body has two sets of coordinates. The *user's* are those it was given in. The *walk's* are those in
which it has full dimension and in which the grid lies. They differ only for a flat or rounded body.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

__all__ = ["Body", "Bounds", "Exact", "Halfspaces", "Quadric", "Randomness", "Shape"]

#: An exact rational number: a ``gmpy2.mpq``.
Exact: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Bounds:
    """The points with ``lower <= x <= upper``."""

    lower: Sequence[Exact]
    upper: Sequence[Exact]


@dataclass(frozen=True, eq=False)
class Halfspaces:
    """The points with ``A @ x <= b``, where no row of A is zero.

    `A` is float64 if that holds it exactly, and otherwise an object array of exact numbers.
    """

    A: NDArray[Any]
    b: Sequence[Exact]


@dataclass(frozen=True, eq=False)
class Quadric:
    """The points with ``d @ matrix @ d <= level``, where d is x less the body's center.

    `matrix` is an object array of exact numbers: positive definite, or one-dimensional for a diagonal.
    """

    matrix: NDArray[Any]
    level: Exact


Shape: TypeAlias = Bounds | Halfspaces | Quadric


class Randomness(Protocol):
    """Independent draws for a number of points. Row i depends on point i alone."""

    def uniforms(self, columns: int) -> NDArray[np.float64]:
        """Return a (points, columns) array of U(0,1) draws, never 0 or 1. Each call is fresh."""

    def normals(self, columns: int) -> NDArray[np.float64]:
        """Return a (points, columns) array of N(0,1) draws. Each call is fresh."""


class Body(ABC):
    """A closed, bounded convex set. Everything is in the walk's coordinates unless it says otherwise."""

    #: A short description for reports, such as ``cube:16`` or a file's name.
    name: str
    #: The number of the walk's coordinates.
    dimension: int
    #: The number of the user's coordinates.
    ambient_dimension: int
    #: The radius of the largest ball inside.
    inradius: float
    #: The centre of such a ball, as dyadic rationals where the body leaves the choice.
    center: Sequence[Exact]
    #: The defining inequalities, or None if only `contains` knows them.
    shape: Shape | None

    @property
    @abstractmethod
    def reach(self) -> NDArray[np.float64]:
        """For each coordinate, an upper bound on ``abs(x - center)`` over the body."""

    @abstractmethod
    def contains(self, point: Sequence[Exact]) -> bool:
        """Decide exactly whether a point lies in the body."""

    @abstractmethod
    def spread(self, randomness: Randomness) -> NDArray[np.float64]:
        """Return independent points spread over the body, as (points, dimension) offsets from `center`."""

    def to_user(self, points: NDArray[Any]) -> NDArray[Any]:
        """Map points, along the last axis, from the walk's coordinates to the user's."""
        return points

    def from_user(self, point: Sequence[Exact]) -> Sequence[Exact]:
        """Map one point from the user's coordinates to the walk's."""
        return point
