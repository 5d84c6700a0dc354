"""Tests of the mass in a tail, or in any stretch of the law, from counts in bins of any widths."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, Sketch, percent
from fixedwalk.audits.laws.standard import Law

__all__ = ["BinCounts"]

#: About what chance alone adds to the log-likelihood of a stretch for each end that is free to move.
_FREE_END = 4.0
_TAIL_MASSES = 2.0 ** -np.arange(6, 38.5, 0.5)


@functools.cache
def _runs(bins: int) -> tuple[Any, Any, Floats]:
    """Return the starts and the ends of overlapping runs of bins, and their tries. Every length weighs the same."""
    lengths = [base << power for power in range(17) for base in (1, 3) if base << power <= 0.75 * bins]
    starts = [np.arange(0, bins - length + 1, max(length // 4, 1)) for length in lengths]
    sizes = [start.size for start in starts]
    first = np.concatenate(starts)
    return first, first + np.repeat(lengths, sizes), np.repeat(sizes, sizes) * len(lengths)


def _judged(test: str, where: str, seen: float, total: float, chance: float) -> Finding:
    """Judge a binomial count of the values in some part of the law."""
    ratio = seen / max(chance * total, 1e-300)
    if 0 < ratio < 2:
        how = f"is {percent(abs(ratio - 1))} too {'heavy' if ratio > 1 else 'light'}"
    else:
        how = f"has {ratio:.3g} times its mass" if ratio else "is empty"
    message = f"{where} {how}: {seen:,.0f} values, {chance * total:,.1f} expected"
    return Finding(test, message, pvalues.two_sided(seen, total, chance), ratio)


@dataclass(frozen=True)
class BinCounts:
    """For each edge of some bins of a law, the mass below it and the count of values below it."""

    law: Law
    masses: Floats
    counts: Floats

    def _between(self, first: Any, last: Any) -> tuple[Any, float, Any]:
        """Return the binomial count of the bins from `first` up to `last`, its trials and its chance."""
        return self.counts[last] - self.counts[first], self.counts[-1], self.masses[last] - self.masses[first]

    def _beside(self, edge: int, side: int, digits: int = 5) -> str:
        """Write the value just before an edge if `side` is 0, or just after it if that is 1."""
        return self.law.place(float(self.law.quantile(np.nextafter(self.masses[edge], side))), digits)

    def tail(self) -> Finding:
        """Test the lower tail, the upper one, and both together."""
        lows = self.masses.searchsorted(_TAIL_MASSES, side="right") - 1
        highs = self.masses[:-1].searchsorted(1 - _TAIL_MASSES)
        (low, total, low_mass), (high, _, high_mass) = self._between(0, lows), self._between(highs, -1)
        seen, chances = np.array([low, high, low + high]), np.array([low_mass, high_mass, low_mass + high_mass])
        side, depth = best = divmod(pvalues.divergence(seen, total, chances).argmax(), lows.size)
        ends = (f"below {self._beside(lows[depth], 1, 3)}", f"above {self._beside(highs[depth], 0, 3)}")
        where = (*ends, " or ".join(ends))[side]
        return _judged("tail", f"the tail {where}", seen[best], total, chances[best]).among(seen.size)

    def _gains(self, firsts: Any, lasts: Any, least: float) -> Any:
        """Return how well some runs explain the counts. Those with less than the `least` mass explain nothing."""
        seen, total, chances = self._between(firsts, lasts)
        return np.where(chances < least, -np.inf, pvalues.divergence(seen, total, chances))

    def _sharpened(self, first: int, last: int, least: float) -> tuple[int, int]:
        """Move a run's ends to where they explain the counts best."""
        edges = np.arange(self.masses.size)
        end = edges[-1]
        bonus = _FREE_END * (edges % end == 0)
        for _ in range(2):
            first = (self._gains(edges, last, least) + bonus).argmax()
            last = (self._gains(first, edges, least) + bonus).argmax()

        # Of two stretches that make up the whole, the smaller is the one to name. A sliver at an end does not count.
        low, high = self.masses[[first, last]]
        if high - low > 0.5 and low < 0.02 and last < end:
            return last, end
        if high - low > 0.5 and high > 0.98 and first > 0:
            return 0, first
        return first, last

    def interval(self, least: float) -> Finding:
        """Scan for the oddest run of bins with a mass of `least` or more."""
        end = self.masses.size - 1
        firsts, lasts, tries = _runs(end)
        best = np.argmax(self._gains(firsts, lasts, least) - np.log(tries))
        first, last = firsts[best], lasts[best]
        log_p = pvalues.two_sided(*self._between(first, last)) + np.log(tries[best])
        if log_p > -7:
            return Finding("interval", "some stretch has the wrong mass", log_p, 1.0).among(2)

        first, last = self._sharpened(first, last, least)
        low, high = self._beside(first, 1), self._beside(last, 0)
        if low == high:
            where = f"the value {low}"
        elif first == 0:
            where = f"the stretch below {self._beside(last, 1)}"
        elif last == end:
            where = f"the stretch above {self._beside(first, 0)}"
        else:
            where = f"the stretch from {low} to {high}"
        # Any two edges could have been chosen.
        found = _judged("interval", where, *self._between(first, last)).among(self.masses.size**2)

        around = np.unique(np.clip(first + (last - first) * np.arange(-12, 14), 0, end))
        seen, total, chances = self._between(around[:-1], around[1:])
        sketch = Sketch(self.masses[around], seen / np.maximum(total * chances, 1e-300))
        return replace(found, log_p=min(log_p, found.log_p), sketch=sketch).among(2)
