"""The screen of a box, with which the screens of polytopes and ellipsoids begin."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.simd.double_word import two_sum
from fixedwalk.arithmetic.simd.lanes import (
    WIDTH,
    Vector,
    any_of,
    fma,
    high,
    low,
    maximum,
    rarely,
)
from fixedwalk.arithmetic.simd.memory import load, store
from fixedwalk.ballwalk.bodies.base import Body
from fixedwalk.ballwalk.bodies.contains.screen import INSIDE, OUTSIDE, UNDECIDED, locates_by
from fixedwalk.ballwalk.bodies.numbers import Exact, Floats, exacts, floats, floats_above
from fixedwalk.support.jit import inlined

__all__ = ["BoxScreen", "locate_in_box", "origin_near"]


class BoxScreen(NamedTuple):
    """Bounds on each coordinate of a point's offset from `origin`."""

    #: (1, n), and whether it is not zero.
    origin: Floats
    shifted: bool
    #: The lower and the upper bounds, rounded inward and padded with infinities to whole vectors.
    bounds: Floats

    @classmethod
    def of(cls, origin: Floats, lower: dict[int, Exact], upper: dict[int, Exact]) -> BoxScreen:
        """Lay out the bounds that some coordinates of the point itself have."""
        n = len(origin)
        bounds = np.full((2, n + -n % WIDTH), [[-np.inf], [np.inf]])
        for side, sign, given in ((0, 1, lower), (1, -1, upper)):
            offsets = exacts(given.values()) - exacts(origin[list(given)])
            bounds[side, list(given)] = sign * floats_above(sign * offsets)
        return cls(origin[None], bool(origin.any()), bounds)

    def for_this_thread(self) -> BoxScreen:
        """Return this screen, which has no scratch space."""
        return self

    @property
    def work(self) -> int:
        """A box takes no products."""
        return 0


def origin_near(body: Body) -> Floats:
    """Return a point of few bits near the centre. It is zero where that is near enough, so that offsets are exact."""
    spacing = np.exp2(np.ceil(np.log2(body.reach)) + 2)
    return np.asarray(np.rint(floats(body.center) / spacing) * spacing)


@inlined
def locate_in_box(
    box: BoxScreen, points: Array, row: int, shift: Array | None, slack: float, offset: Array | None, scale: float
) -> tuple[int, float, Vector]:
    """Do as `locate`, and keep the point's `offset` from the origin if there is room for it.

    Also return the offset's relative error, and lanes that add up to its square once it is multiplied by `scale`.
    """
    # This also covers rounding the bounds inward, which matters only to inexact points.
    fuzz = 2.0**-50 if slack else 0.0
    squares = high(0.0)
    outside = near = squares != 0.0
    for start in range(0, points.shape[1], WIDTH):
        point = load(points, row, start)
        d = high(point)
        if box.shifted or any_of(low(point) != 0.0):
            d, rest = two_sum(d, -load(box.origin, 0, start))
            if any_of((rest != 0.0) | (low(point) != 0.0)):
                d, fuzz = d + (rest + low(point)), 2.0**-50
        if shift is not None:
            d = d + high(load(shift, 0, start))
        excess = maximum(load(box.bounds, 0, start) - d, d - load(box.bounds, 1, start))
        error = fma(abs(d), fuzz, slack) if fuzz else high(0.0)
        outside = outside | (excess > error) | ~(abs(d) < math.inf)
        near = near | ~(excess <= -error)
        if offset is not None:
            store(offset, 0, start, d)
            squares = fma(d * scale, d * scale, squares)
    if any_of(outside):
        return OUTSIDE, fuzz, squares
    return UNDECIDED if rarely(near) else INSIDE, fuzz, squares


@locates_by(BoxScreen)
def _locate(screen: BoxScreen, points: Array, row: int, shift: Array | None, slack: float) -> int:
    return locate_in_box(screen, points, row, shift, slack, None, 1.0)[0]
