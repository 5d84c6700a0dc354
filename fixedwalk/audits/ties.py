"""Tests of equal values: too many, too few, heaped on one value, or close together in the stream."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent
from fixedwalk.audits.nulls import Null

__all__ = ["Ties", "count_ties", "near_ties"]

_LAGS = 16
_CHUNK = 1 << 16
#: The confidence with which ties confirm a number of bits.
_CONFIDENCE = 1 - 1e-4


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
    def confirmed_bits(self) -> float:
        """A lower limit on those bits, from Clopper and Pearson's upper limit on the chance of a tie."""
        misses = self.trials - self.hits
        return math.log2(self.distinct / (special.betaincinv(self.hits + 1, misses, _CONFIDENCE) if misses else 1))

    @property
    def p_many(self) -> float:
        """The p-value of there being too many."""
        allowed = max(self.chance, self.distinct * self.null.least_mass) * self.null.tie_tolerance
        return pvalues.at_least(self.hits, self.trials, allowed)

    def _atom(self, x: Floats) -> Finding:
        null = self.null
        own_mass = float(null.masses(np.array([self.heaviest]))[0])
        # A heap must stand out from the values' own resolution, and from the exact zeros that arithmetic in their
        # type yields.
        allowed = max(
            max(null.tie_tolerance, 2) * own_mass,
            8 * 2.0**-self.bits if self.p_many < 1e-3 else 0.0,
            min(null.widest, 2.0**-20),
            null.tie_tolerance * null.least_mass,
        )
        # Each value has its mass as its share of the budget, which covers all values.
        p_value = pvalues.at_least(self.heaviest_count, self.trials, allowed) / allowed

        heap = x[null.keys(x) == self.heaviest] if p_value < 1 else x[:0]
        value = float(np.sort(heap)[heap.size // 2]) if heap.size else self.heaviest
        share = self.heaviest_count / self.trials
        message = f"an atom at {value:.9g}: that one value holds {percent(share)} of the mass"
        return Finding("atom", message, p_value, share)

    def evidence(self, x: Floats) -> Iterator[Finding]:
        """Judge the ties, which were counted among `x`."""
        expected = f"{self.trials * self.chance:,.1f}" if self.trials * self.chance > 0.1 else "none"
        counted = f"{self.hits:,} ties between two halves of the values, {expected} expected"
        atom = self._atom(x)
        yield atom

        heaped = atom.p_value < 1e-3 and self.heaviest_count > self.hits / 4
        message = f"about {self.bits:.1f} effective bits, not {self.null.bits:.1f}: {counted}"
        yield Finding("ties", message, 1.0 if heaped else self.p_many, self.bits)

        p_few = pvalues.at_most(self.hits, self.trials, self.chance * (1 - 1e-6))
        message = f"values avoid each other, as when the output is the whole state: {counted}"
        yield Finding("few-ties", message, p_few, self.excess)


def _random_halves(null: Null, x: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the sorted keys of two random halves, of which neither is empty."""
    chosen = rng.integers(2, size=x.size, dtype=np.bool_)
    chosen[:2] = True, False
    halves = np.empty(np.count_nonzero(chosen)), np.empty(np.count_nonzero(~chosen))
    filled = [0, 0]
    for start in range(0, x.size, _CHUNK):
        keys = null.keys(x[start : start + _CHUNK])
        mask = chosen[start : start + _CHUNK]
        for side, part in enumerate((keys.compress(mask), keys.compress(~mask))):
            halves[side][filled[side] : filled[side] + part.size] = part
            filled[side] += part.size
    for half in halves:
        half.sort()
    return halves


def _hits(targets: Floats, keys: Floats) -> int:
    """Count the keys that are among the targets. Both are sorted, so a few keys need only a few targets."""
    hits = 0
    for start in range(0, keys.size, 4096):
        part = keys[start : start + 4096]
        near = targets[targets.searchsorted(part[0]) : targets.searchsorted(part[-1], side="right")]
        if near.size:
            hits += int(np.count_nonzero(near.take(near.searchsorted(part), mode="clip") == part))
    return hits


def _heaviest(null: Null, keys: Floats) -> tuple[float, int]:
    """Return which of some sorted keys comes most surprisingly often, and its count."""
    repeated, repeats = np.unique(keys[1:][keys[1:] == keys[:-1]], return_counts=True)
    if not repeats.size:
        return float(keys[0]), 1
    counts = repeats + 1
    expected = np.maximum(null.masses(repeated) * keys.size, 1e-3)
    best = int(np.argmax(counts * np.log(counts / expected) - repeats + expected * (repeats > expected)))
    return float(repeated[best]), int(counts[best])


def count_ties(null: Null, x: Floats, rng: np.random.Generator) -> Ties:
    """Split at least two values at random into halves, and count the ties between them."""
    first, second = _random_halves(null, x, rng)
    first = first[np.append(True, first[1:] != first[:-1])]
    chance = sum(float(null.masses(first[at : at + _CHUNK]).sum()) for at in range(0, first.size, _CHUNK))
    heaviest, heaviest_count = _heaviest(null, second)
    return Ties(
        hits=_hits(first, second),
        trials=second.size,
        distinct=first.size,
        chance=min(chance, 1.0),
        heaviest=heaviest,
        heaviest_count=heaviest_count,
        null=null,
    )


def near_ties(null: Null, x: Floats, excess: float) -> Iterator[Finding]:
    """Count values equal to one a few places earlier. Ties at large are `excess` times too common."""
    lags = min(_LAGS, x.size // 8)
    seen = np.zeros(lags + 1)
    expected = 0.0
    for start in range(0, x.size - lags, _CHUNK):
        keys = null.keys(x[start : start + _CHUNK + lags])
        earlier = keys[:-lags]
        expected += null.masses(earlier).sum()
        for lag in range(1, lags + 1):
            seen[lag] += np.count_nonzero(keys[lag : lag + earlier.size] == earlier)

    # A sound source may have any mean from `expected` to `most`, so each count is judged by the nearest.
    most = max(expected, x.size * null.least_mass) * excess
    usual = x.size * 2.0**-null.bits
    for lag in range(1, lags + 1):
        count = seen[lag]
        allowed = min(max(count, expected), most) or 1e-300
        how = "too often" if count > allowed else "too seldom"
        what = "the same value twice running" if lag == 1 else f"the same value {lag} places apart"
        message = f"{how if count else 'never'} {what}: {int(count):,} seen, {allowed:,.1f} expected"
        yield Finding("near-ties", message, pvalues.rare_events(count, allowed, usual), count)
