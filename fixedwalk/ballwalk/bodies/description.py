"""What a body is like for a walk."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fixedwalk.ballwalk.bodies.base import Body, Bounds, Halfspaces, Quadric
from fixedwalk.ballwalk.bodies.files import File, read_body
from fixedwalk.ballwalk.bodies.mapped import ROUNDED
from fixedwalk.ballwalk.bodies.numbers import Floats, exacts, floats
from fixedwalk.ballwalk.bodies.polytope import Polytope
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import BULK, Result

__all__ = ["BodyDescription", "describe_body", "is_long"]

_KINDS = {Bounds: "box", Halfspaces: "polytope", Quadric: "ellipsoid", type(None): "membership function"}


@dataclass(frozen=True, repr=False, eq=False)
class BodyDescription(Result):
    """The result of `describe_body`. Lengths are in the walk's coordinates."""

    view = "body"

    name: str
    kind: str
    ambient_dimension: int
    dimension: int
    #: The numbers of rows that were given, or None for a body that was not given by rows.
    inequalities: int | None
    equalities: int | None
    inradius: float
    #: The centre of a largest ball inside, in the user's coordinates.
    center: Floats
    #: The coordinates in which the grid lies, in words.
    coordinates: str
    #: An upper bound on the magnitude of any of the walk's coordinates.
    magnitude: float
    #: The walk's default radius.
    radius: float
    #: Estimates of the diameter, and of the steps that the default walk takes to cross the body.
    length: float
    crossing_steps: float
    #: Whether the body is so long and thin that it should be rounded.
    long: bool
    starts: str
    digest: str
    notes: tuple[str, ...]
    #: For each of the walk's coordinates, a bound on the distance from the centre.
    reach: Floats = field(metadata=BULK)


def _span(body: Body) -> float:
    """Return the length to cross. A box's diagonal is crossed in all its coordinates at once."""
    return 2 * float(body.reach.max()) if isinstance(body.shape, Bounds) else body.length


def is_long(body: Body) -> bool:
    """Say whether rounding would shorten the body severalfold. A round simplex is about 1.4n inradii long."""
    limit = max(16, 4 * body.dimension) if isinstance(body.shape, Halfspaces) else 16
    return body.shape is not None and body.coordinates != ROUNDED and _span(body) > limit * body.inradius


def describe_body(body: Body | File) -> BodyDescription:
    """Describe a body: its dimensions, its inradius, where its grid lies and how long it takes to cross.

    Parameters
    ----------
    body
        A body, or what `read_body` takes.

    Examples
    --------
    >>> described = describe_body("cube:4")
    >>> described.dimension, described.inradius, described.crossing_steps
    (4, 1.0, 96.0)
    """
    if isinstance(body, np.ndarray | list | tuple):
        raise InputError(f"body={shown(body)} is no body; for inequalities give Polytope(A, b).")
    body = body if isinstance(body, Body) else read_body(body)
    radius = body.default_radius
    strides = _span(body) / radius
    center = exacts(body.center)
    inequalities, equalities = body.counts if isinstance(body, Polytope) else (None, None)
    return BodyDescription(
        name=body.name,
        kind=_KINDS[type(body.shape)],
        ambient_dimension=body.ambient_dimension,
        dimension=body.dimension,
        inequalities=inequalities,
        equalities=equalities,
        inradius=body.inradius,
        center=floats(body.to_user(center)),
        coordinates=body.coordinates,
        magnitude=float((np.abs(floats(center)) + body.reach).max()),
        radius=radius,
        length=body.length,
        # Each step has variance radius²/(n + 2) in any one direction. This is no bound on the mixing time.
        crossing_steps=(body.dimension + 2) * strides * strides,
        long=is_long(body),
        starts=body.starts,
        digest=body.digest,
        notes=body.notes,
        reach=body.reach,
    )
