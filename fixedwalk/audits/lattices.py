"""Null hypotheses on evenly spaced points, and the ways in which a sound source can reach those points."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any, Literal, TypeGuard

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.standard import UNIFORM, Law
from fixedwalk.audits.nulls import FLAT, UNSEEN, Null

__all__ = ["EqualPoints", "Lattice", "is_whole_lattice", "sound_lattices", "usual_lattice"]

Direction = Literal["to nearest", "down", "up", "toward zero"]

#: On a finer lattice, no audit is long enough to tell one way of rounding from another.
_MOST_TOLD_APART = 2**40


@dataclass(frozen=True)
class Lattice(Null):
    """An ideal law rounded in some direction to the points (k + offset) / divisions, for whole numbers k.

    `storage` is set if the values' type is in places too coarse to keep the points apart. A value then stands for
    all the points that round to it.
    """

    divisions: float
    offset: float = 0.0
    storage: Null | None = None
    direction: Direction = "to nearest"

    def point(self, index: Any) -> Any:
        """Return the points with these values of k."""
        return (index + self.offset) / self.divisions

    def nearest(self, x: Any) -> Any:
        """Return the k of the points nearest to `x`."""
        return np.rint(x * self.divisions - self.offset) + 0.0

    def rounded(self, x: Floats) -> Floats:
        return np.asarray(self.point(self.nearest(x)))

    def _span(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the first and the last k that each value stands for."""
        nearest = self.nearest(x)
        if self.storage is None:
            return nearest, nearest
        # The point nearest to an edge of the value's cell is the outermost inside, or else the next one out.
        below, above = self.storage.halves(x)
        first = self.nearest(x - below)
        first += self.storage.rounded(self.point(first)) < x - below
        last = self.nearest(x + above)
        last -= self.storage.rounded(self.point(last)) > x + above
        empty = first > last
        return np.where(empty, nearest, first), np.where(empty, nearest, last)

    def _span_of_keys(self, keys: Floats) -> tuple[Floats, Floats]:
        return (keys, keys) if self.storage is None else self._span(self.storage.rounded(self.point(keys)))

    def _cells(self, first: Floats, last: Floats) -> tuple[Floats, Floats]:
        """Return the lower ends and the widths of the stretches that round to these spans of points."""
        below: Any
        above: Any
        if self.direction == "toward zero":
            below = first <= 0
            above = last >= 0
        else:
            below = {"down": 0.0, "to nearest": 0.5, "up": 1.0}[self.direction]
            above = 1 - below
        return self.point(first - below), (last - first + below + above) / self.divisions

    def halves(self, x: Floats) -> tuple[Any, Any]:
        low, width = self._cells(*self._span(x))
        below = x - low
        return below, width - below

    def keys(self, x: Floats) -> Floats:
        return self._span(x)[0]

    def masses(self, keys: Floats) -> Floats:
        low, width = self._cells(*self._span_of_keys(keys))
        if self.law is UNIFORM:
            return np.asarray(np.maximum(np.minimum(width + np.minimum(low, 0), 1 - low), 0))
        if self.widest <= FLAT:
            return np.asarray(width * np.exp(-0.5 * (low + width / 2) ** 2) / math.sqrt(2 * math.pi))
        return self.law.cdf(low + width) - self.law.cdf(low)

    def __str__(self) -> str:
        whole = int(self.divisions)
        if whole != self.divisions or whole == 1:
            digits = max(len(str(whole)) + 2, 6)
            step = min(f"1/{self.divisions:,.{digits}g}", f"{1 / self.divisions:.6g}", key=len)
        else:
            step = f"2^-{whole.bit_length() - 1}" if whole.bit_count() == 1 else f"1/{whole:,}"
        if self.offset == 0.5:
            return f"midpoints of the multiples of {step}"
        return f"multiples of {step}" + (f", shifted by {self.offset:.3g} of a step" if self.offset else "")


@dataclass(frozen=True, kw_only=True)
class EqualPoints(Lattice):
    """A uniform law as `points` equally likely points of a lattice, the first with k = `lowest`.

    If it `wraps`, 0 and 1 count as one point, so rounding down, up and to nearest are all admitted.
    """

    lowest: int = 0
    points: int
    wraps: bool = False

    def _span(self, x: Floats) -> tuple[Floats, Floats]:
        first, last = super()._span(x)
        if self.wraps:
            first[first == self.points] = 0
            return first, first
        return first, last

    def halves(self, x: Floats) -> tuple[Any, Any]:
        return (0.5 / self.divisions, 0.5 / self.divisions) if self.storage is None else super().halves(x)

    def masses(self, keys: Floats) -> Floats:
        first, last = self._span_of_keys(keys)
        count = np.minimum(last + 1, self.lowest + self.points) - np.maximum(first, self.lowest)
        return np.asarray(np.maximum(count, 0) / self.points)

    @functools.cached_property
    def _typical_masses(self) -> Floats:
        keys = self.keys((np.arange(4096) + 0.5) / 4096)
        return self.masses(self.ranks(keys) + self.lowest)

    def ranks(self, keys: Floats) -> Floats:
        """Number the points from 0."""
        return np.clip(keys - self.lowest, 0, self.points - 1)

    def _spread(self, x: Floats, rng: np.random.Generator) -> Floats:
        if self.widest <= UNSEEN:
            return super()._spread(x, rng)
        first, last = self._span(x)
        first = self.ranks(first)
        within = rng.random(x.size)
        if self.storage is not None:
            within *= self.ranks(last) - first + 1
        return (first + within) / self.points


def is_whole_lattice(null: Null) -> TypeGuard[EqualPoints]:
    """Tell whether each value stands for one integer of a whole number of bits."""
    return isinstance(null, EqualPoints) and null.storage is None and null.points.bit_count() == 1


def _uniform_lattices(lattice: Lattice) -> list[Lattice]:
    divisions, offset = lattice.divisions, lattice.offset

    def equal(lowest: int, highest: int, wraps: bool = False) -> EqualPoints:
        points = highest - lowest + 1
        return EqualPoints(UNIFORM, divisions, offset, lattice.storage, lowest=lowest, points=points, wraps=wraps)

    # Arithmetic in float32 can put the point for 1 just past it.
    top = math.floor(divisions - offset + min(divisions * 2.0**-22, 0.25))
    rounded = Lattice(UNIFORM, divisions, offset, lattice.storage)
    if offset > 0:
        equals = [equal(0, min(top, math.ceil(divisions) - 1))]
        others = [] if offset == 0.5 and divisions % 1 == 0 else [rounded]
    elif divisions % 1 == 0 and lattice.storage is None:
        equals = [equal(0, top - 1, wraps=True), equal(0, top), equal(1, top - 1)]
        others = []
    else:
        equals = [equal(0, top - 1), equal(0, top), equal(1, top), equal(1, top - 1)]
        others = [rounded, dataclasses.replace(rounded, direction="down")]
    # Where nothing shows which it is, a source most likely has a power of two of points, as k / (2^b − 1) does.
    equals.sort(key=lambda each: (each.points < 2, each.points.bit_count() > 1))
    return [equals[0], *(each for each in equals[1:] if each.points > 1), *others]


def sound_lattices(lattice: Lattice) -> list[Lattice]:
    """Return the laws that a sound source on these points can have, with the usual one first.

    A normal may be rounded in any direction. A uniform may be rounded, or give its points equally often, with or
    without the two at the ends if the lattice starts at 0.
    """
    if lattice.law is UNIFORM:
        laws = _uniform_lattices(lattice)
    else:
        directions: list[Direction] = ["to nearest", "down", "up"]
        if not lattice.offset:
            directions.append("toward zero")
        laws = [dataclasses.replace(lattice, direction=direction) for direction in directions]
    return laws if lattice.divisions <= _MOST_TOLD_APART else laws[:1]


def usual_lattice(law: Law, divisions: float, offset: float = 0.0) -> Lattice:
    """Return the usual law of a sound source on the points (k + offset) / divisions."""
    return sound_lattices(Lattice(law, divisions, offset))[0]
