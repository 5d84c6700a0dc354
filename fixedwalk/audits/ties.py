"""Tests of equal values: too many, too few, heaped on one value, or close together in the stream."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent
from fixedwalk.audits.nulls import Null
from fixedwalk.distances.confidence import clopper_pearson_upper

__all__ = ["Ties", "near_ties"]

_LAGS = 16
_CHUNK = 1 << 16
#: The confidence with which ties confirm a number of bits.
_CONFIDENCE = 1 - 1e-4
#: The faults of shape that few distinct values cause.
_GRAINY = ("reach", "tail", "interval", "histogram")


def _total_mass(null: Null, keys: Floats) -> float:
    return sum(float(null.masses(keys[at : at + _CHUNK]).sum()) for at in range(0, keys.size, _CHUNK))


class Ties:
    """How often one random half of some values lands on a value of the other half.

    Given the first half that count is exactly binomial, with the null's mass of its distinct values.
    """

    def __init__(self, null: Null, x: Floats, rng: np.random.Generator) -> None:
        chosen = rng.integers(2, size=x.size, dtype=np.bool_)
        chosen[:2] = True, False
        first, second = (np.sort(null.keys(x.compress(half))) for half in (chosen, ~chosen))
        first = first[np.append(True, first[1:] != first[:-1])]
        self._null = null
        self._trials = second.size
        self._hits = int(np.count_nonzero(first.take(first.searchsorted(second), mode="clip") == second))
        self._chance = min(_total_mass(null, first), 1.0)
        self._repeated = np.unique(np.append(second[1:][second[1:] == second[:-1]], second[0]), return_counts=True)

        #: Ties seen over ties expected.
        self.excess = self._hits / max(self._trials * self._chance, 1e-300)
        #: The bits of a source of equally likely values that would tie this often, and a lower limit on them.
        self.bits = min(math.log2(first.size * self._trials / max(self._hits, 1)), null.bits)
        self.confirmed_bits = math.log2(first.size / clopper_pearson_upper(self._hits, self._trials, _CONFIDENCE))
        allowed = max(self._chance, first.size * null.least_mass) * null.tie_tolerance
        self._log_p = pvalues.at_least(self._hits, self._trials, allowed)
        #: Whether there are clearly too many.
        self.are_many = self._log_p < math.log(1e-4)

    def _atom(self) -> Finding:
        """Judge the value that comes most surprisingly often."""
        null, (keys, repeats) = self._null, self._repeated
        # The least key is among them even if it came only once, and is then counted once too often.
        counts = repeats + 1 - (keys == keys[0])
        masses = null.masses(keys)
        expected = np.maximum(masses * self._trials, 1e-3)
        best = np.argmax(special.kl_div(counts, expected) * (counts > expected))
        # A heap must stand out from the values' own resolution, and from the exact zeros that arithmetic in their
        # type yields.
        allowed = max(
            max(null.tie_tolerance, 2) * masses[best],
            8 * 2.0**-self.bits if self._log_p < math.log(1e-3) else 0.0,
            min(8 * null.largest_mass, 2.0**-20),
            null.tie_tolerance * null.least_mass,
        )
        share = float(counts[best] / self._trials)
        message = f"an atom at {keys[best]:.9g}: that one value holds {percent(share)} of the mass"
        # Each value has its mass as its share of the budget, which covers all values.
        log_p = pvalues.at_least(counts[best], self._trials, allowed)
        return Finding("atom", message, log_p, share, explains=_GRAINY).among(1 / allowed)

    def evidence(self) -> Iterator[Finding]:
        """Judge the ties."""
        atom = self._atom()
        yield atom

        expected = self._trials * self._chance
        counted = (
            f"{self._hits:,} ties between two halves of the values, {f'{expected:,.1f}' if expected > 0.1 else 'none'} "
            "expected"
        )
        heaped = atom.p_value < 1e-3 and atom.size * self._trials > self._hits / 4
        message = f"about {self.bits:.1f} effective bits, not {self._null.bits:.1f}: {counted}"
        explains = _GRAINY if 2**self.bits <= 2 * self._trials else ()
        yield Finding("ties", message, 0.0 if heaped else self._log_p, self.bits, explains=explains)

        log_p = pvalues.at_most(self._hits, self._trials, self._chance * (1 - 1e-6))
        message = f"values avoid each other, as when the output is the whole state: {counted}"
        yield Finding("few-ties", message, log_p, self.excess)


def near_ties(null: Null, x: Floats, excess: float) -> Iterator[Finding]:
    """Count values equal to one a few places earlier. Ties at large may be `excess` times too common."""
    lags = min(_LAGS, x.size // 8)
    seen = np.zeros(lags)
    expected = 0.0
    for start in range(0, x.size - lags, _CHUNK):
        keys = null.keys(x[start : start + _CHUNK + lags])
        earlier = keys[:-lags]
        expected += _total_mass(null, earlier)
        seen += [np.count_nonzero(keys[lag : lag + earlier.size] == earlier) for lag in range(1, lags + 1)]

    # A sound source may have any mean from `expected` to `most`, so each count is judged by the nearest.
    most = max(expected, x.size * null.least_mass) * excess
    for lag, count in enumerate(seen.tolist(), 1):
        allowed = min(max(count, expected), most) or 1e-300
        how = "too often" if count > allowed else "too seldom"
        what = "twice running" if lag == 1 else f"{lag} places apart"
        message = f"{how if count else 'never'} the same value {what}: {count:,.0f} seen, {allowed:,.1f} expected"
        yield Finding("near-ties", message, pvalues.rare_events(count, allowed, x.size * 2.0**-null.bits), count)
