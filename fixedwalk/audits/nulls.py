"""Null hypotheses: an ideal law rounded to a set of values.

Each value stands for a cell of the ideal law. A fresh uniform point of that cell, put through the
ideal CDF, is exactly U(0,1) under the null however coarse the cells are. The tests see those uniforms,
so one set of p-values serves every type.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM, Law

__all__ = ["FLAT", "UNSEEN", "Digits", "Floating", "Null", "TiedMidpoints"]

_EDGE = 2.0**-53
_EXPONENT = np.uint64(0x7FF << 52)
#: Across a cell narrower than this the normal density is flat, to a few parts in a million.
FLAT = 2.0**-20
#: No test looks at detail this fine.
UNSEEN = 2.0**-50


@dataclass(frozen=True)
class Null:
    """An ideal law, rounded to the nearest of a set of values."""

    law: Law

    #: Arithmetic in a value's own type makes a few percent more ties than one rounding would.
    tie_tolerance: ClassVar[float] = 1.15

    @property
    def least_mass(self) -> float:
        """A sound source may give any value this much mass, however narrow its cell."""
        return 0.0

    def halves(self, x: Floats) -> tuple[Any, Any]:
        """Return how far each value's cell extends below it and above it."""
        raise NotImplementedError

    def rounded(self, x: Floats) -> Floats:
        """Return the nearest of the values."""
        raise NotImplementedError

    def possible(self, x: Floats) -> Any:
        """Mark the values that the law could give after rounding."""
        return self.law.possible(x)

    def keys(self, x: Floats) -> Floats:
        """Return numbers that are equal just where the values count as ties."""
        return x + 0.0  # Turns −0.0 into 0.0.

    def width_at(self, x: float) -> float:
        """Return the width of one value's cell."""
        return float(np.max(sum(self.halves(np.array([x], np.float64)))))

    @functools.cached_property
    def widest(self) -> float:
        """The width of the cells of large but ordinary values."""
        return self.width_at(3.0 if self.law is NORMAL else 0.75)

    @property
    def fine(self) -> bool:
        """Whether rounding changes the law's moments by less than any audit could see."""
        return self.widest <= FLAT

    @functools.cached_property
    def _typical_masses(self) -> Floats:
        return self.masses(self.keys(self.law.quantile((np.arange(4096) + 0.5) / 4096)))

    @property
    def bits(self) -> float:
        """Minus log₂ of the chance that two values are equal."""
        return -math.log2(self._typical_masses.mean())

    @property
    def sure_bits(self) -> int:
        """Minus log₂ of the largest cell's mass, rounded down."""
        return int(-math.log2(self._typical_masses.max()))

    @property
    def least_bits(self) -> float:
        """A bound below on minus log₂ of any value's mass."""
        return self.sure_bits or 0.5

    @property
    def clear_bits(self) -> int:
        """How many leading bits of most values' uniforms come from the source."""
        return self.sure_bits

    def masses(self, keys: Floats) -> Floats:
        """Return the probability of each key."""
        below, above = self.halves(keys)
        if self.law is UNIFORM:
            return np.asarray(np.minimum(below, keys) + np.minimum(above, 1 - keys))
        if self.fine:
            return np.asarray((below + above) * np.exp(-0.5 * keys * keys) / math.sqrt(2 * math.pi))
        return self.law.cdf(keys + above) - self.law.cdf(keys - below)

    def uniforms(self, x: Floats, rng: np.random.Generator) -> Floats:
        """Return points of (0, 1) that are independent and uniform if the null holds."""
        return np.clip(self._spread(x, rng), _EDGE, 1 - _EDGE)

    def _spread(self, x: Floats, rng: np.random.Generator) -> Floats:
        if self.widest <= UNSEEN:
            return self.law.cdf(x)
        below, above = self.halves(x)
        if self.law is NORMAL and self.fine:
            return self.law.cdf(x - below + rng.random(x.size) * (below + above))
        low, high = self.law.cdf(x - below), self.law.cdf(x + above)
        u = low + rng.random(x.size) * (high - low)
        if self.law is UNIFORM:
            # Narrow floats are usually cast from a finer grid, which shows near 0. Redrawing within
            # blocks of that grid hides it, and leaves a uniform law uniform.
            blocks = 2.0**30 if self.fine else 2.0**22
            small = np.flatnonzero(u < 2.0**-8)
            u[small] = (np.floor(u[small] * blocks) + rng.random(small.size)) / blocks
        return u


@dataclass(frozen=True)
class Floating(Null):
    """Binary floating point with `precision` significant bits."""

    precision: int
    least_exponent: int = -1022

    def halves(self, x: Floats) -> tuple[Any, Any]:
        binade = (x.view(np.uint64) & _EXPONENT).view(np.float64)
        least = 2.0 ** (max(self.least_exponent, -1000) - 1)
        above = np.maximum(binade * 2.0**-self.precision, least)
        below = above.copy()
        # The grid is twice as fine on the side of a power of two that faces zero.
        for side, at in ((below, np.flatnonzero(x == binade)), (above, np.flatnonzero(x == -binade))):
            side[at] = np.maximum(side[at] / 2, least)
        return below, above

    def rounded(self, x: Floats) -> Floats:
        step = 2 * self.halves(np.abs(x))[1]
        return np.asarray(np.rint(x / step) * step)

    def __str__(self) -> str:
        return f"floats of {self.precision} significant bits"


@dataclass(frozen=True)
class Digits(Null):
    """Decimals with a fixed number of significant digits."""

    digits: int

    def halves(self, x: Floats) -> tuple[Any, Any]:
        logarithm = np.log10(np.maximum(np.abs(x), 1e-290))
        decade = np.floor(logarithm + 1e-15)
        half = 5 * 10.0 ** (decade - self.digits)
        inner = np.where(logarithm - decade < 1e-15, half / 10, half)
        return np.where(x > 0, inner, half), np.where(x > 0, half, inner)

    def rounded(self, x: Floats) -> Floats:
        step = 2 * np.maximum(*self.halves(x))
        steps = x / step
        nearest = np.rint(steps) * step
        # What looks like a tie is decided by binary digits that only printing sees.
        tied = np.flatnonzero(np.abs(steps % 1 - 0.5) < 1e-6)
        ties, which = np.unique(x[tied], return_inverse=True)
        nearest[tied] = np.array([float(f"{tie:.{self.digits}g}") for tie in ties.tolist()])[which]
        return np.asarray(nearest)

    def __str__(self) -> str:
        return f"decimals of {self.digits} significant digits"


@dataclass(frozen=True)
class TiedMidpoints(Null):
    """The midpoints of the grid k·2^−p in a type of precision p, where those above ½ round to even."""

    precision: int

    def halves(self, x: Floats) -> tuple[Any, Any]:
        step = 2.0**-self.precision
        below = np.where(x < 0.5, step / 2, np.where(x == 0.5, 0.0, step))
        return below, np.where(x < 0.5, step / 2, step)

    def __str__(self) -> str:
        return f"midpoints of the multiples of 2^-{self.precision}"
