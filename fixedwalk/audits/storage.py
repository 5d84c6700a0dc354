"""The sets of numbers in which values are kept: binary floats, decimals, and evenly spaced grids."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.audits.findings import Floats

__all__ = ["BinaryFloats", "Decimals", "EvenGrid", "ValueSet", "named_floats"]

_EXPONENT = np.uint64(0x7FF << 52)


class ValueSet:
    """A set of numbers. Each has a cell, which holds the real numbers that round to it."""

    def gaps(self, x: Floats) -> Floats:
        """Return the gap from each value to the next one away from 0."""
        raise NotImplementedError

    def gap_at(self, x: float) -> float:
        """Return one such gap."""
        return float(self.gaps(np.array([x], np.float64))[0])

    def halves(self, x: Floats) -> tuple[Floats, Floats]:
        """Return how far each value's cell extends below it and above it."""
        half = self.gaps(x) / 2
        # The gaps are narrower on the side of a power of two, or of ten, that faces zero.
        return np.minimum(self.gaps(x - half) / 2, half), np.minimum(self.gaps(x + half) / 2, half)

    def rounded(self, x: Floats) -> Floats:
        """Return the nearest of the values."""
        step = self.gaps(x)
        return np.asarray(np.rint(x / step) * step)


@dataclass(frozen=True)
class BinaryFloats(ValueSet):
    """Binary floating point with `precision` significant bits."""

    precision: int
    least_exponent: int = -1022

    def gaps(self, x: Floats) -> Floats:
        binades = (x.view(np.uint64) & _EXPONENT).view(np.float64)
        return np.maximum(binades * 2.0 ** (1 - self.precision), 2.0 ** max(self.least_exponent, -1000))

    def __str__(self) -> str:
        return f"floats of {self.precision} significant bits"


def named_floats(name: str) -> BinaryFloats:
    """Return the values of a floating-point type."""
    return BinaryFloats(NAMED_FORMATS[name].precision, NAMED_FORMATS[name].least_exponent)


@dataclass(frozen=True)
class Decimals(ValueSet):
    """Decimals with a fixed number of significant digits."""

    digits: int

    def gaps(self, x: Floats) -> Floats:
        decades = np.floor(np.log10(np.maximum(np.abs(x), 1e-290)) + 1e-15)
        return np.asarray(10.0 ** (decades + 1 - self.digits))

    def rounded(self, x: Floats) -> Floats:
        nearest = super().rounded(x)
        # What looks like a tie is decided by binary digits that only printing sees.
        tied = np.abs(nearest - x) > 0.499999 * self.gaps(x)
        ties, which = np.unique(x[tied], return_inverse=True)
        nearest[tied] = np.array([float(f"{tie:.{self.digits}g}") for tie in ties])[which]
        return nearest

    def __str__(self) -> str:
        return f"decimals of {self.digits} significant digits"


@dataclass(frozen=True)
class EvenGrid(ValueSet):
    """The points (k + offset) / divisions, for whole numbers k.

    `kept_in` is set if the points are kept in a type that is in places too coarse to tell them apart. A value then
    stands for all the points that round to it.
    """

    divisions: float
    offset: float = 0.0
    kept_in: ValueSet | None = None

    def point(self, index: Any) -> Any:
        """Return the points with these values of k."""
        return (index + self.offset) / self.divisions

    def nearest(self, x: Any) -> Any:
        """Return the k of the points nearest to `x`."""
        return np.rint(x * self.divisions - self.offset)

    def rounded(self, x: Floats) -> Floats:
        points: Floats = self.point(self.nearest(x))
        return self.kept_in.rounded(points) if self.kept_in else points

    def gaps(self, x: Floats) -> Floats:
        return np.full(x.shape, 1 / self.divisions)

    def span(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the first and the last k that each value stands for."""
        nearest = self.nearest(x)
        if self.kept_in is None:
            return nearest, nearest
        # The point nearest to an edge of the value's cell is the outermost inside, or else the next one out.
        below, above = self.kept_in.halves(x)
        first = self.nearest(x - below) + (self.rounded(x - below) < x - below)
        last = self.nearest(x + above) - (self.rounded(x + above) > x + above)
        empty = first > last
        return np.where(empty, nearest, first), np.where(empty, nearest, last)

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
