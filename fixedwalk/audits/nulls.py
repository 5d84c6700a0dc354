"""Null hypotheses: an ideal law rounded to a set of values.

Each value stands for a cell of the ideal law. A fresh uniform point of that cell, put through the ideal CDF, is exactly
U(0,1) under the null however coarse the cells are: this is the randomised probability integral transform. The tests
see those uniforms, so one set of p-values serves every law and type.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.discrete import Discrete
from fixedwalk.audits.laws.standard import UNIFORM, Law
from fixedwalk.audits.storage import BinaryFloats, ValueSet

__all__ = ["DiscreteNull", "Null", "RoundedNull", "StoredNull"]

_EDGE = 2.0**-53
#: No test looks at detail this fine.
_UNSEEN = 2.0**-50
#: The density is taken as flat across a cell of less mass than this.
_FLAT = 2.0**-20
#: The CDF of a law of SciPy's is good to this many bits.
_CDF_BITS = 36


@dataclass(frozen=True)
class Null:
    """An ideal law, and the cell of it that each value stands for."""

    law: Law

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the mass below each value's cell, and the mass in it."""
        raise NotImplementedError

    def keys(self, x: Floats) -> Floats:
        """Return one value for each cell, so that equal keys are ties."""
        return x + 0.0  # Turns −0.0 into 0.0.

    def masses(self, keys: Floats) -> Floats:
        """Return the probability of each key."""
        return self.cells(keys)[1]

    def possible(self, x: Floats) -> Any:
        """Mark the values that the law could give after rounding."""
        return self.law.possible(x)

    def uniforms(self, x: Floats, rng: np.random.Generator) -> Floats:
        """Return points of (0, 1) that are independent and uniform if the null holds."""
        if self.largest_mass <= _UNSEEN:
            return np.clip(self.law.cdf(x), _EDGE, 1 - _EDGE)
        below, masses = self.cells(x)
        return np.clip(below + rng.random(x.size) * masses, _EDGE, 1 - _EDGE)

    @property
    def step(self) -> float:
        """The gap between values at the upper quartile."""
        raise NotImplementedError

    @property
    def typical_values(self) -> Floats:
        """Values that share the null's mass evenly."""
        return self.law.middles

    @functools.cached_property
    def typical_masses(self) -> Floats:
        """The masses of those values."""
        return np.maximum(self.cells(self.typical_values)[1], 2.0**-64)

    @functools.cached_property
    def largest_mass(self) -> float:
        """The mass of the likeliest value."""
        return float(self.typical_masses.max())

    @functools.cached_property
    def least_mass(self) -> float:
        """A sound source may give any value this much mass, since it starts from uniforms of 53 bits."""
        return _EDGE

    @property
    def tie_tolerance(self) -> float:
        """How many times more ties a sampler's own arithmetic may make than one rounding would."""
        return 1.15

    @property
    def bits(self) -> float:
        """Minus log₂ of the chance that two values are equal."""
        return -math.log2(self.typical_masses.mean())

    @property
    def clear_bits(self) -> int:
        """How many leading bits of most values' uniforms come from the source."""
        bits = int(1e-6 - math.log2(max(np.quantile(self.typical_masses, 0.9), self.least_mass)))
        return bits if self.tie_tolerance < 2 else min(max(bits - 3, 0), _CDF_BITS)

    @property
    def word_bits(self) -> int:
        """If each value stands for one integer of a whole number of bits, that number, and otherwise 0."""
        return 0


@dataclass(frozen=True)
class DiscreteNull(Null):
    """A discrete law, whose values need no rounding."""

    law: Discrete

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        return self.law.cells(x)

    def keys(self, x: Floats) -> Floats:
        return self.law.keys(x)

    @property
    def step(self) -> float:
        return self.law.step

    def __str__(self) -> str:
        return f"the {self.law} law"


@dataclass(frozen=True)
class StoredNull(Null):
    """A continuous law whose values are kept in `storage`."""

    storage: ValueSet

    @functools.cached_property
    def step(self) -> float:
        return self.storage.gap_at(float(self.law.quantile(0.75)))

    def _exact_cells(self, x: Floats, below: Floats, above: Floats) -> tuple[Floats, Floats]:
        low = self.law.cdf(x, -below)
        return low, np.maximum(self.law.cdf(x, above) - low, 0)

    @property
    def _is_fine(self) -> bool:
        """Whether most cells are so narrow that a difference of CDFs would be mostly rounding error."""
        return self.step <= 2.0**-16 * self.law.spread

    def _centred_cells(self, x: Floats, widths: Floats) -> tuple[Floats, Floats]:
        """Do as `cells` for stretches of these widths around `x`."""
        if not self._is_fine:
            return self._exact_cells(x, widths / 2, widths / 2)
        with np.errstate(invalid="ignore", over="ignore"):
            masses = self.law.density(x) * widths
            low = self.law.cdf(x) - masses / 2
            rough = np.flatnonzero(~((masses < _FLAT) & (low >= 0) & (low + masses <= 1)))
        if rough.size:
            low[rough], masses[rough] = self._exact_cells(x[rough], widths[rough] / 2, widths[rough] / 2)
        return low, masses

    def __str__(self) -> str:
        return f"the {self.law} law rounded to {self.storage}"


class _Heap(NamedTuple):
    """The values from `first` to `last`, which count as the one value `pole`. `below` is the mass before them."""

    pole: float
    first: float
    last: float
    below: float
    mass: float

    def holds(self, x: Floats) -> Any:
        return np.flatnonzero((x >= self.first) & (x <= self.last))


@dataclass(frozen=True)
class RoundedNull(StoredNull):
    """A continuous law, rounded to the nearest value of `storage`.

    Near a pole, where the density may be infinite, a sound sampler's last few roundings and its underflow move
    a visible mass between neighbouring values. So the values there form one heap, of which only the mass is tested.
    """

    @functools.cached_property
    def _floats(self) -> BinaryFloats:
        """The type that the values were computed in."""
        return self.storage if isinstance(self.storage, BinaryFloats) else BinaryFloats(53)

    def _heap(self, pole: float) -> _Heap:
        """Heap the values within 2^20 steps of a float64, or 2^9 of a float32, and those that underflow."""
        law, floats = self.law, self._floats
        steps = 2.0 ** round(3 * floats.precision / 8) * floats.gap_at(max(abs(pole), abs(law.loc)))
        underflow = 2.0 ** max(floats.least_exponent, -960) * max(law.scale, 1)
        low, high = law.support
        reach = min(max(steps, underflow), (high - low) / 8)

        ends = self.storage.rounded(np.array([pole - reach, pole + reach]))
        below, above = self.storage.halves(ends)
        outward = np.array([-below[0], above[1]])
        start, stop = law.cdf(ends, outward)
        # Decimals are not exact in binary, so a value is compared with the middle of the last cell's outer half.
        first, last = np.where([pole == low, pole == high], [-np.inf, np.inf], ends + outward / 2)
        return _Heap(pole, first, last, start, stop - start)

    @functools.cached_property
    def _heaps(self) -> list[_Heap]:
        return [self._heap(pole) for pole in self.law.poles]

    @functools.cached_property
    def _bounds(self) -> list[float]:
        """The law's ends, moved out to where rounding may take them."""
        law = self.law
        bounds = []
        for end, outward in zip(law.support, (-1, 1), strict=True):
            slack = 0.0
            if end in law.poles:
                slack = max(outward * (self.storage.rounded(np.array([end]))[0] - end), 0.0)
                if end != law.loc and (law.loc, law.scale) != (0, 1):
                    slack += 2 * self._floats.gap_at(max(abs(end), abs(law.loc)))
                elif slack:
                    slack += 2 * math.ulp(end)
            bounds.append(end + outward * slack)
        return bounds

    def possible(self, x: Floats) -> Any:
        return np.isfinite(x) & (x >= self._bounds[0]) & (x <= self._bounds[1])

    def keys(self, x: Floats) -> Floats:
        keys = super().keys(x)
        for heap in self._heaps:
            keys[heap.holds(x)] = heap.pole
        return keys

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        if self._is_fine:
            below, masses = self._centred_cells(x, self.storage.gaps(x))
        else:
            below, masses = self._exact_cells(x, *self.storage.halves(x))
        for heap in self._heaps:
            heaped = heap.holds(x)
            below[heaped], masses[heaped] = heap.below, heap.mass
        return below, masses

    def masses(self, keys: Floats) -> Floats:
        # This spares most values the CDF.
        with np.errstate(invalid="ignore", over="ignore"):
            masses: Floats = self.law.density(keys) * self.storage.gaps(keys)
        rough = np.flatnonzero(~(masses < _FLAT) | np.isin(keys, self.law.poles))
        masses[rough] = super().masses(keys[rough])
        return masses

    def uniforms(self, x: Floats, rng: np.random.Generator) -> Floats:
        u = super().uniforms(x, rng)
        if self.law is UNIFORM and self.largest_mass > _UNSEEN:
            # Narrow floats are usually cast from a finer grid, which shows near 0. Redrawing within
            # blocks of that grid hides it, and leaves a uniform law uniform.
            blocks = 2.0**30 if self.largest_mass <= _FLAT else 2.0**22
            small = np.flatnonzero(u < 2.0**-8)
            u[small] = (np.floor(u[small] * blocks) + rng.random(small.size)) / blocks
        return u

    @property
    def typical_values(self) -> Floats:
        middles = self.law.middles
        return self.storage.rounded(middles[np.isfinite(middles)])

    @functools.cached_property
    def largest_mass(self) -> float:
        return float(max([self.typical_masses.max(), *(heap.mass for heap in self._heaps if heap.mass > _FLAT**2)]))

    @functools.cached_property
    def least_mass(self) -> float:
        """Also, ``loc + z`` is no finer near 0 than it is at `loc`."""
        x = self.typical_values
        x = x[~np.isin(self.keys(x), self.law.poles)]
        at_loc = self._floats.gap_at(self.law.loc)
        return max(float(self.law.density(x[self.storage.gaps(x) < at_loc]).max(initial=0)) * at_loc, _EDGE)

    @property
    def tie_tolerance(self) -> float:
        """The sampler of another law takes several steps in its own type, as the gamma's cube does."""
        return super().tie_tolerance if self.law.standard else 8.0
