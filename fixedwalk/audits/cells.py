"""Null hypotheses for laws other than N(0,1) and U(0,1): which stretch of the law each value stands for."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.continuous import Continuous
from fixedwalk.audits.laws.discrete import Discrete, Tabled
from fixedwalk.audits.nulls import Floating, Null

__all__ = ["DiscreteCells", "StoredCells"]

#: The density is taken as flat across a cell that is this many times narrower than its distance from a pole, and
#: `_FLAT_SPREAD` times narrower than the law.
_FLAT_POLE, _FLAT_SPREAD = 2.0**12, 2.0**16
#: No test of such a law looks at more bits than this, so a lighter cell needs no random point.
_SEEN_BITS = 36


class _Heap(NamedTuple):
    """The values from `first` to `last`, which count as one. `below` is the law's mass before them."""

    first: float
    last: float
    below: float
    mass: float

    def holds(self, x: Floats) -> Any:
        """Return the places of the values that belong to it."""
        return np.flatnonzero((x >= self.first) & (x <= self.last))


@dataclass(frozen=True)
class StoredCells(Null):
    """A continuous law, rounded to the values of `storage`.

    Near an end, where the density may be infinite, a sound sampler's last few roundings and its underflow move
    a visible mass between neighbouring values. So the values there form one heap, of which only the mass is tested.
    """

    law: Continuous
    storage: Null

    #: A sampler takes several steps in its own type, as the gamma's cube does.
    tie_tolerance = 8.0

    def halves(self, x: Floats) -> tuple[Any, Any]:
        return self.storage.halves(x)

    @functools.cached_property
    def _floats(self) -> Floating:
        """The type that the values were computed in."""
        return self.storage if isinstance(self.storage, Floating) else Floating(self.law, 53)

    @functools.cached_property
    def _bounds(self) -> list[float]:
        """The law's ends, moved out to where rounding may take them."""
        member = self.law.member
        bounds = []
        for end, outward in zip(self.law.support, (-1, 1), strict=True):
            slack = 0.0
            if math.isfinite(end):
                slack = max(outward * (float(self.storage.rounded(np.array([end]))[0]) - end), 0.0)
                if end != member.loc and (member.loc, member.scale) != (0, 1):
                    slack += 2 * self._floats.width_at(max(abs(end), abs(member.loc)))
                elif slack:
                    slack += 2 * math.ulp(end)
            bounds.append(end + outward * slack)
        return bounds

    def possible(self, x: Floats) -> Any:
        return np.isfinite(x) & (x >= self._bounds[0]) & (x <= self._bounds[1])

    def _heap_reach(self, pole: float) -> float:
        """Return how far from a pole the values are heaped: 2^20 steps of a float64, and 2^9 of a float32."""
        floats = self._floats
        steps = 2.0 ** round(3 * floats.precision / 8)
        underflow = 2.0 ** max(floats.least_exponent, -960) * max(self.law.member.scale, 1)
        size = max(abs(pole), abs(self.law.member.loc))
        low, high = self.law.support
        return min(max(steps * floats.width_at(size), underflow), (high - low) / 8)

    @functools.cached_property
    def _heaps(self) -> list[_Heap]:
        heaps = []
        low, high = self.law.support
        for pole in self.law.poles:
            reach = self._heap_reach(pole)
            ends = self.storage.rounded(np.array([pole - reach, pole + reach]))
            below, above = (np.broadcast_to(half, 2) for half in self.halves(ends))
            start, stop = self.law.cdf(ends, np.array([-below[0], above[1]])).tolist()
            # Decimals are not exact in binary, so a value is compared with the middle of the last cell's outer half.
            first = -math.inf if pole == low else float(ends[0] - below[0] / 2)
            last = math.inf if pole == high else float(ends[1] + above[1] / 2)
            heaps.append(_Heap(first, last, start, stop - start))
        return heaps

    def keys(self, x: Floats) -> Floats:
        """Heaped values become NaN, and so never count as ties."""
        keys = x + 0.0
        for heap in self._heaps:
            keys[heap.holds(x)] = np.nan
        return keys

    @functools.cached_property
    def _is_flat(self) -> bool:
        quartiles = self.law.middles[self.law.middles.size // 4 :: self.law.middles.size // 2]
        return max(map(self.storage.width_at, quartiles.tolist())) * _FLAT_SPREAD <= self.law.spread

    def _curved(self, x: Floats, widths: Any) -> Any:
        """Return the places of the cells across which the density changes."""
        curved = np.full(x.size, not self._is_flat)
        for pole in self.law.poles if self._is_flat else []:
            curved |= np.abs(x - pole) < _FLAT_POLE * widths
        return np.flatnonzero(curved)

    def _exact_cells(self, x: Floats) -> tuple[Floats, Floats]:
        below, above = self.halves(x)
        low = self.law.cdf(x, -below)
        return low, np.maximum(self.law.cdf(x, above) - low, 0)

    def masses(self, keys: Floats) -> Floats:
        heaped = np.isnan(keys)
        if heaped.any():
            masses = np.zeros(keys.size)
            masses[~heaped] = self.masses(keys[~heaped])
            return masses
        if not self._is_flat:
            return self._exact_cells(keys)[1]
        widths = sum(self.halves(keys))
        masses = self.law.density(keys) * widths
        if (curved := self._curved(keys, widths)).size:
            masses[curved] = self._exact_cells(keys[curved])[1]
        return np.asarray(masses)

    @functools.cached_property
    def _typical_masses(self) -> Floats:
        middles = self.law.middles[np.isfinite(self.law.middles)]
        return np.maximum(self.masses(self.keys(self.storage.rounded(middles))), 2.0**-64)

    @functools.cached_property
    def widest(self) -> float:
        """On the scale of the law's CDF."""
        return float(self._typical_masses.max())

    @functools.cached_property
    def least_mass(self) -> float:
        """A sampler starts from uniforms of 53 bits, and ``loc + z`` is no finer near 0 than it is at `loc`."""
        x = self.law.middles[np.isfinite(self.law.middles)]
        x = x[~np.isnan(self.keys(x))]
        at_loc = self._floats.width_at(abs(self.law.member.loc)) if self.law.member.loc else 0.0
        finer = x[sum(self.halves(x)) < at_loc]
        return max(float(self.law.density(finer).max(initial=0)) * at_loc, 2.0**-53)

    @property
    def least_bits(self) -> float:
        return -math.log2(min(max([self.widest, *(heap.mass for heap in self._heaps)]), 1.0))

    @property
    def sure_bits(self) -> int:
        return int(self.least_bits)

    @property
    def clear_bits(self) -> int:
        usual = self.tie_tolerance * max(float(np.quantile(self._typical_masses, 0.9)), self.least_mass)
        return min(max(int(-math.log2(usual)), 0), _SEEN_BITS)

    def _flat_spread(self, x: Floats, within: Floats) -> Floats:
        below, above = self.halves(x)
        widths = below + above
        shifts = within * widths - below
        if isinstance(self.storage, Floating) and self.storage.precision > 40:
            # The shift would be lost in a float64.
            with np.errstate(invalid="ignore", over="ignore"):
                u = self.law.cdf(x) + self.law.density(x) * shifts
        else:
            u = self.law.cdf(x, shifts)
        if (curved := self._curved(x, widths)).size:
            low, masses = self._exact_cells(x[curved])
            u[curved] = low + within[curved] * masses
        return np.asarray(u)

    def _spread(self, x: Floats, rng: np.random.Generator) -> Floats:
        if not self._is_flat:
            low, masses = self._exact_cells(x)
            u = low + rng.random(x.size) * masses
        elif self.widest <= 2.0**-_SEEN_BITS and isinstance(self.storage, Floating):
            u = self.law.cdf(x)
        else:
            u = self._flat_spread(x, rng.random(x.size))
        for heap in self._heaps:
            heaped = heap.holds(x)
            u[heaped] = heap.below + rng.random(heaped.size) * heap.mass
        return u

    def __str__(self) -> str:
        return str(self.storage)


@dataclass(frozen=True)
class DiscreteCells(Null):
    """A discrete law, whose values need no rounding."""

    law: Discrete

    def keys(self, x: Floats) -> Floats:
        # The ends of a table stand for all the values beyond them.
        return self.law.values[self.law.places(x)] if isinstance(self.law, Tabled) else x + 0.0

    def masses(self, keys: Floats) -> Floats:
        return self.law.cells(keys)[1]

    def width_at(self, x: float) -> float:
        return float(np.diff(self.law.values).min()) if isinstance(self.law, Tabled) else 1.0

    @functools.cached_property
    def widest(self) -> float:
        """On the scale of the law's CDF."""
        return float(self._typical_masses.max())

    @functools.cached_property
    def _typical_masses(self) -> Floats:
        return np.maximum(self.masses(self.law.middles), 2.0**-64)

    @property
    def bits(self) -> float:
        return -math.log2(self.law.masses @ self.law.masses) if isinstance(self.law, Tabled) else super().bits

    @property
    def least_bits(self) -> float:
        return -math.log2(self.widest)

    def _spread(self, x: Floats, rng: np.random.Generator) -> Floats:
        below, masses = self.law.cells(x)
        return below + rng.random(x.size) * masses
