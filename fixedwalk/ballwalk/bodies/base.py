"""What a walk needs to know about a convex body.

A body has two sets of coordinates. The *user's* are those it was given in. The *walk's* are those in
which it has full dimension and in which the grid lies. They differ only for a flat or rounded body.
"""

from __future__ import annotations

import functools
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.ballwalk.bodies.numbers import Exact, Exacts, Floats, exact_point
from fixedwalk.support.errors import InputError

if TYPE_CHECKING:
    from fixedwalk.ballwalk.bodies.contains.oracle import ExactOracle

__all__ = [
    "DRAW_BITS",
    "Body",
    "Bounds",
    "Halfspaces",
    "Quadric",
    "Randomness",
    "Shape",
    "digest_of",
]


#: The random bits behind each draw of a `Randomness`.
DRAW_BITS = 32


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

    def uniforms(self, columns: int) -> Floats:
        """Return a (points, columns) array of U(0,1) draws, never 0 or 1. Each call gives a new array."""

    def normals(self, columns: int) -> Floats:
        """Return a (points, columns) array of N(0,1) draws. Each call is fresh."""


def digest_of(parts: Iterable[object]) -> str:
    """Hash a sequence of things by their text."""
    return hashlib.sha256("".join(f"{part};" for part in parts).encode()).hexdigest()[:32]


class Body(ABC):
    """A closed, bounded convex set. Everything is in the walk's coordinates unless it says otherwise."""

    #: A short description for reports, such as ``cube:16`` or a file's name.
    name: str
    #: The radius of the largest ball inside.
    inradius: float
    #: The centre of such a ball, as dyadic rationals where the body leaves the choice.
    center: Sequence[Exact]
    #: For each coordinate, an upper bound on ``abs(x - center)`` over the body.
    reach: Floats
    #: An estimate of the diameter.
    length: float
    #: The defining inequalities, or None if only `contains` knows them.
    shape: Shape | None
    #: A hash of the body's definition that is the same in every process. The name plays no part.
    digest: str
    #: In words, how `spread` draws its points.
    starts = "uniform in the body"
    #: How many leading bits of a point from `spread`, counted across the body's width, are random.
    spread_bits = DRAW_BITS
    #: In words, the coordinates in which the grid lies.
    coordinates = "the body's own coordinates"
    #: Sentences on how the definition was read, where that is not plain.
    notes: tuple[str, ...] = ()

    def _define(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: Any = None) -> None:
        raise AttributeError(f"cannot change {name}: bodies are immutable; make a new one")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "oracle"}

    def __repr__(self) -> str:
        return f"<{self.name}: dimension {self.dimension}, inradius {self.inradius:.6g}>"

    @property
    def dimension(self) -> int:
        """The number of the walk's coordinates."""
        return len(self.center)

    @property
    def ambient_dimension(self) -> int:
        """The number of the user's coordinates."""
        return self.dimension

    @property
    def default_radius(self) -> float:
        """The radius of a ball walk that is given none: inradius/√n."""
        return self.inradius / math.sqrt(self.dimension)

    @functools.cached_property
    def oracle(self) -> ExactOracle:
        """The exact test for many points. It is compiled, so it is loaded on first use."""
        from fixedwalk.ballwalk.bodies.contains.oracle import ExactOracle

        return ExactOracle(self)

    def holds(self, points: Floats) -> NDArray[np.bool_]:
        """Decide exactly which rows of a (points, dimension) array lie in the body."""
        return self.oracle.all(points)

    def contains(self, point: Sequence[Exact]) -> bool:
        """Decide exactly whether a point lies in the body."""
        return bool(self._contains(exact_point(point, self.dimension)))

    @abstractmethod
    def _contains(self, point: Exacts) -> Any:
        """Do as `contains` for an array of rationals."""

    @abstractmethod
    def spread(self, randomness: Randomness) -> Floats:
        """Return independent points spread over the body, as (points, dimension) offsets from `center`."""

    def to_user(self, points: NDArray[Any]) -> NDArray[Any]:
        """Map points, along the last axis, from the walk's coordinates to the user's."""
        return points

    def from_user(self, point: Sequence[Exact]) -> Sequence[Exact]:
        """Map one point from the user's coordinates to the walk's."""
        return point

    def rounded(self) -> Body:
        """Return the same body with walk's coordinates in which it is about as wide as it is long.

        The map is affine, so uniform draws stay uniform. The grid then lies in the new coordinates.
        """
        raise InputError(
            f"{self.name} cannot be rounded, as its shape is unknown; change coordinates in its definition."
        )
