"""Tests of equal values: too many, too few, heaped on one value, or close together in the stream."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent
from fixedwalk.audits.nulls import Null

__all__ = ["Ties", "count_ties", "near_ties"]

_LAGS = 16
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Ties:
    """How often one random half of some values lands on a value of the other half.

    Given the first half that count is exactly binomial, with the null's mass of its distinct values.
    """

    hits: int
    trials: int
    distinct: int
    chance: float
    heaviest: float
    heaviest_count: int
    null: Null

    @property
    def excess(self) -> float:
        """Ties seen over ties expected."""
        return self.hits / max(self.trials * self.chance, 1e-300)

    @property
    def bits(self) -> float:
        """The bits of a source of equally likely values that would tie this often."""
        return min(math.log2(self.distinct * self.trials / max(self.hits, 1)), self.null.bits)

    @property
    def p_many(self) -> float:
        """The p-value of there being too many."""
        allowed = max(self.chance, self.distinct * self.null.least_mass) * self.null.tie_tolerance
        return pvalues.at_least(self.hits, self.trials, allowed)

    def evidence(self, x: Floats) -> Iterator[Finding]:
        """Judge the ties, which were counted among `x`."""
        expected = f"{self.trials * self.chance:,.1f}" if self.trials * self.chance > 0.1 else "none"
        counted = f"{self.hits:,} ties between two halves of the values, {expected} expected"
        mass = float(self.null.masses(np.array([self.heaviest]))[0])
        # A heap must stand out from the values' own resolution, and from the exact zeros that
        # arithmetic in their type yields. Giving each value its mass as its share covers all values.
        mass = max(max(self.null.tie_tolerance, 2) * mass, 8 * 2.0**-self.bits if self.p_many < 1e-3 else 0.0)
        mass = max(mass, min(self.null.widest, 2.0**-20), self.null.tie_tolerance * self.null.least_mass)
        p_atom = pvalues.at_least(self.heaviest_count, self.trials, mass) / mass
        heap = x[self.null.keys(x) == self.heaviest] if p_atom < 1 else x[:0]
        value = float(np.sort(heap)[heap.size // 2]) if heap.size else self.heaviest
        share = self.heaviest_count / self.trials
        message = f"an atom at {value:.9g}: that one value holds {percent(share)} of the mass"
        yield Finding("atom", message, p_atom, share)
        heaped = p_atom < 1e-3 and self.heaviest_count > self.hits / 4
        message = f"about {self.bits:.1f} effective bits, not {self.null.bits:.1f}: {counted}"
        yield Finding("ties", message, 1.0 if heaped else self.p_many, self.bits)
        p_few = pvalues.at_most(self.hits, self.trials, self.chance * (1 - 1e-6))
        message = f"values avoid each other, as when the output is the whole state: {counted}"
        yield Finding("few-ties", message, p_few, self.excess)


def _distinct(keys: Floats) -> Floats:
    keys.sort()
    return np.asarray(keys[np.append(True, keys[1:] != keys[:-1])])


def count_ties(null: Null, x: Floats, rng: np.random.Generator) -> Ties:
    """Split at least two values at random into halves, and count the ties between them."""
    chosen = rng.integers(2, size=x.size, dtype=np.bool_)
    chosen[:2] = True, False
    halves = np.empty(np.count_nonzero(chosen)), np.empty(np.count_nonzero(~chosen))
    filled = [0, 0]
    for start in range(0, x.size, _CHUNK):
        keys, mask = null.keys(x[start : start + _CHUNK]), chosen[start : start + _CHUNK]
        for side, part in enumerate((keys.compress(mask), keys.compress(~mask))):
            halves[side][filled[side] : filled[side] + part.size] = part
            filled[side] += part.size
    first, second = _distinct(halves[0]), halves[1]
    del halves
    second.sort()
    chance = sum(float(null.masses(first[at : at + _CHUNK]).sum()) for at in range(0, first.size, _CHUNK))
    hits = 0
    for start in range(0, second.size, 4096):
        part = second[start : start + 4096]
        near = first[first.searchsorted(part[0]) : first.searchsorted(part[-1], side="right")]
        if near.size:
            hits += int(np.count_nonzero(near.take(near.searchsorted(part), mode="clip") == part))
    repeated, counts = np.unique(second[1:][second[1:] == second[:-1]], return_counts=True)
    heaviest, count = second[0], 1
    if counts.size:
        expected = np.maximum(null.masses(repeated) * second.size, 1e-3)
        best = int(np.argmax((counts + 1) * np.log((counts + 1) / expected) - counts + expected * (counts > expected)))
        heaviest, count = repeated[best], counts[best] + 1
    return Ties(hits, second.size, first.size, min(chance, 1.0), float(heaviest), int(count), null)


def near_ties(null: Null, x: Floats, excess: float) -> Iterator[Finding]:
    """Count values equal to one a few places earlier. Ties at large are `excess` times too common."""
    lags = min(_LAGS, x.size // 8)
    seen, expected = np.zeros(lags + 1), np.zeros(lags + 1)
    for start in range(0, x.size - lags, _CHUNK):
        keys = null.keys(x[start : start + _CHUNK + lags])
        earlier = keys[:-lags]
        expected += null.masses(earlier).sum()
        for lag in range(1, lags + 1):
            seen[lag] += np.count_nonzero(keys[lag : lag + earlier.size] == earlier)
    for lag in range(1, lags + 1):
        allowed = min(max(seen[lag], expected[lag]), max(expected[lag], x.size * null.least_mass) * excess) or 1e-300
        p_value = pvalues.rare_events(seen[lag], allowed, x.size * 2.0**-null.bits)
        what = "the same value twice running" if lag == 1 else f"the same value {lag} places apart"
        how = "never" if not seen[lag] else "too often" if seen[lag] > allowed else "too seldom"
        message = f"{how} {what}: {int(seen[lag]):,} seen, {allowed:,.1f} expected"
        yield Finding("near-ties", message, p_value, seen[lag])
