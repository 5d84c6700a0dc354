"""Tests of equal values: too many, too few, heaped on one value, or close together in the stream."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import SEEN, Finding, Floats, Sketch, percent
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.repeats import scrambled
from fixedwalk.audits.structure import CLEAR, blocks, equal_spacings
from fixedwalk.distances.confidence import clopper_pearson_upper

__all__ = ["Ties"]

#: The faults of shape that few distinct values cause.
_GRAINY = ("reach", "tail", "interval", "histogram")


class Ties:
    """How often the values `x` land on one of `most` of them, or half, that are chosen at random.

    Given those, the count is exactly binomial, with the null's mass of the distinct ones. The commonest atom is 0, so
    that is always among them.
    """

    def __init__(self, null: Null, x: Floats, rng: np.random.Generator, most: int) -> None:
        self._null = null
        # Coarse values tie so often that a few show it.
        x = x[-max(2 * most, int(2**null.bits)) :]
        chosen = np.zeros(x.size, bool)
        chosen[rng.choice(x.size, min(most, x.size // 2), replace=False, shuffle=False)] = True
        distinct = np.unique(null.keys(x[chosen]))
        self._keys = distinct if 0 in distinct else np.insert(distinct, distinct.searchsorted(0), 0)
        self._masses = null.masses(self._keys)
        self._trials = x.size - int(chosen.sum())

        # A table of hashes rules out most of the others without a search.
        shift = max(60 - self._keys.size.bit_length(), 38)
        table = np.zeros(1 << 64 - shift, bool)
        table[scrambled(self._keys) >> shift] = True
        suspects = []
        for values, taken in zip(blocks(x), blocks(chosen), strict=True):
            keys = null.keys(values)
            suspects.append(keys.compress(table.take((scrambled(keys) >> shift).view(np.int64)) & ~taken))
        keys = np.concatenate(suspects)
        places = self._keys[:-1].searchsorted(keys)
        self._counts = np.bincount(places[self._keys[places] == keys], minlength=self._keys.size)

        self._hits = int(self._counts.sum())
        #: The bits of a source of equally likely values that would tie this often, and a lower limit on them.
        self.bits = min(math.log2(distinct.size * self._trials / max(self._hits, 1)), null.bits)
        self.confirmed_bits = math.log2(distinct.size / clopper_pearson_upper(self._hits, self._trials, 1 - CLEAR))
        allowed = max(self._masses.sum(), self._keys.size * null.least_mass) * null.tie_tolerance
        self._log_p = pvalues.at_least(self._hits, self._trials, allowed)
        #: Whether there are clearly too many.
        self.are_many = self._log_p < math.log(CLEAR)

    def spacings(self, u: Floats) -> Iterator[Finding]:
        """Look for a lattice of the values' uniforms that is too fine to cause ties."""
        if self._null.clear_bits >= 50 and not self.are_many:
            seen, expected, log_p = equal_spacings(u[-1 << 17 :], 1, 50, u.size)
            bits = 50 - math.log2(max(seen / expected, 1.0))
            message = f"at most about {bits:.0f} effective bits: {seen:,} equal spacings, {expected:.2g} expected"
            yield Finding("spacings", message, log_p, bits, sketch=Sketch(SEEN, [seen, expected], "", "equal spacings"))

    def _atom(self) -> Finding:
        """Judge the value that comes most surprisingly often."""
        null = self._null
        # A heap must stand out from the values' own resolution, and from the exact zeros that arithmetic in their
        # type yields.
        least = max(
            8 * 2.0**-self.bits if self._log_p < math.log(1e-3) else 0.0,
            min(8 * null.largest_mass, 2.0**-20),
            null.tie_tolerance * null.least_mass,
        )
        allowed = np.maximum(max(null.tie_tolerance, 2) * self._masses, least)
        shares = self._counts / self._trials
        best = np.argmax(pvalues.divergence(self._counts, self._trials, allowed) * (shares > allowed))
        message = f"an atom at {self._keys[best]:.9g}: that one value holds {percent(shares[best])} of the mass"
        log_p = pvalues.at_least(self._counts[best], self._trials, allowed[best])
        sketch = Sketch(SEEN, [shares[best], self._masses[best]], "", "mass of the value")
        return Finding("atom", message, log_p, shares[best], explains=_GRAINY, sketch=sketch).among(self._keys.size)

    def evidence(self) -> Iterator[Finding]:
        """Judge the ties."""
        atom = self._atom()
        yield atom

        chance = min(self._masses @ (self._keys != 0), 1)
        expected = f"{self._trials * chance:,.1f}" if self._trials * chance > 0.1 else "none"
        counted = f"{self._hits:,} ties between two parts of the values, {expected} expected"
        heaped = atom.p_value < 1e-3 and atom.size * self._trials > self._hits / 4
        message = f"about {self.bits:.1f} effective bits, not {self._null.bits:.1f}: {counted}"
        explains = _GRAINY if 2**self.bits <= 2 * self._trials else ()
        sketch = Sketch(SEEN, [self._hits, self._trials * chance], "", "ties")
        yield Finding("ties", message, 0.0 if heaped else self._log_p, self.bits, explains=explains, sketch=sketch)

        message = f"values avoid each other, as when the output is the whole state: {counted}"
        log_p = pvalues.at_most(self._hits, self._trials, chance * (1 - 1e-6))
        yield Finding("few-ties", message, log_p, self._hits, sketch=sketch)

    def near(self, x: Floats) -> Iterator[Finding]:
        """Count values equal to one of the 16 before them, allowing for how common ties are at large."""
        null = self._null
        lags = range(1, min(16, x.size // 8) + 1)
        seen, expected = np.zeros(len(lags)), 0.0
        for keys in map(null.keys, blocks(x)):
            earlier = keys[: -len(lags)]
            expected += null.masses(earlier).sum()
            seen += [np.count_nonzero(keys[lag : lag + earlier.size] == earlier) for lag in lags]

        # A sound source may have any mean from `expected` to `most`, so each count is judged by the nearest.
        excess = 2 * self._hits / self._trials / (self._masses.sum() + 1e-300) if self.are_many else 1.0
        most = max(expected, x.size * null.least_mass) * max(excess, 1 if null.law.standard else null.tie_tolerance)
        for lag, count in zip(lags, seen, strict=True):
            allowed = min(max(count, expected), most) or 1e-300
            how = "too often" if count > allowed else "too seldom" if count else "never"
            what = "twice running" if lag == 1 else f"{lag} places apart"
            message = f"{how} the same value {what}: {count:,.0f} seen, {allowed:,.1f} expected"
            log_p = pvalues.rare_events(count, allowed, x.size * 2.0**-null.bits)
            yield Finding("near-ties", message, log_p, count, sketch=Sketch(lags, seen, "lag", "equal values"))
