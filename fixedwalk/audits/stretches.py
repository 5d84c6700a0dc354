"""Tests of the mass in a tail, or in any stretch of the law, from counts in bins of any widths."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent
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


def _how_heavy(seen: float, expected: float) -> str:
    ratio = seen / max(expected, 1e-300)
    if not 0 < ratio < 2:
        return f"has {ratio:.3g} times its mass" if ratio else "is empty"
    return f"is {percent(abs(ratio - 1))} too {'heavy' if ratio > 1 else 'light'}"


@dataclass(frozen=True)
class BinCounts:
    """For each edge of some bins of a law, the mass below it and the count of values below it."""

    law: Law
    masses: Floats
    counts: Floats

    def coarser(self, factor: int) -> BinCounts:
        """Merge this many bins at a time."""
        kept = np.append(np.arange(0, self.masses.size - 1, factor), -1)
        return BinCounts(self.law, self.masses[kept], self.counts[kept])

    def _between(self, first: Any, last: Any) -> tuple[Any, float, Any]:
        """Return the binomial count of the bins from `first` up to `last`, its trials and its chance."""
        return self.counts[last] - self.counts[first], self.counts[-1], self.masses[last] - self.masses[first]

    def _oddest(self, seen: Floats, chances: Floats, tries: Any) -> tuple[int, float]:
        """Return which of some counts is the most surprising, and its log p-value among them all."""
        total = self.counts[-1]
        rough = np.abs(np.sqrt(seen) - np.sqrt(chances * total))
        near = np.flatnonzero(rough >= min(0.5 * rough.max(), 2.0))
        best = near[np.argmax(pvalues.divergence(seen[near], total, chances[near]) - np.log(tries[near]))]
        return best, pvalues.two_sided(seen[best], total, chances[best]) + np.log(tries[best])

    def _beside(self, edges: list[int], digits: int) -> tuple[list[str], list[str]]:
        """Write the values just before some edges, and those just after."""
        u = self.masses[edges]
        places = [self.law.place(x, digits) for x in self.law.quantile(np.append(u, np.nextafter(u, 1)))]
        return places[: len(edges)], places[len(edges) :]

    def tail(self) -> Finding:
        """Test the lower tail, the upper one, and both together."""
        lows = self.masses.searchsorted(_TAIL_MASSES, side="right") - 1
        highs = np.minimum(self.masses.searchsorted(1 - _TAIL_MASSES), self.masses.size - 1)
        (low, total, low_mass), (high, _, high_mass) = self._between(0, lows), self._between(highs, -1)
        seen = np.concatenate([low, high, low + high])
        chances = np.concatenate([low_mass, high_mass, low_mass + high_mass])
        best, log_p = self._oddest(seen, chances, np.full(seen.size, seen.size))

        side, place = divmod(best, lows.size)
        before, after = self._beside([lows[place], highs[place]], 3)
        ends = (f"below {after[0]}", f"above {before[1]}")
        where = (*ends, " or ".join(ends))[side]
        count, expected = seen[best], chances[best] * total
        message = f"the tail {_how_heavy(count, expected)}: {count:,.0f} values {where}, {expected:,.1f} expected"
        return Finding("tail", message, log_p, float(count / max(expected, 1e-300)))

    def _sharpened(self, first: int, last: int, least: float) -> tuple[int, int]:
        """Move a run's ends to where they explain the counts best."""
        end = self.masses.size - 1

        def gains(firsts: Any, lasts: Any) -> Any:
            seen, total, chances = self._between(firsts, lasts)
            fixed_ends = np.add(firsts == 0, lasts == end, dtype=int)
            return (pvalues.divergence(seen, total, chances) + _FREE_END * fixed_ends) * (chances >= least)

        for _ in range(2):
            first = gains(np.arange(last), last).argmax()
            last = first + 1 + gains(first, np.arange(first, end) + 1).argmax()

        # Of two stretches that make up the whole, the smaller is the one to name. A sliver at an end does not count.
        low, high = self.masses[[first, last]]
        if high - low > 0.5 and low < 0.02 and last < end:
            return last, end
        if high - low > 0.5 and high > 0.98 and first > 0:
            return 0, first
        return first, last

    def interval(self, least: float) -> Finding:
        """Scan for the oddest run of bins with a mass of `least` or more."""
        firsts, lasts, tries = _runs(self.masses.size - 1)
        seen, total, chances = self._between(firsts, lasts)
        wide = np.flatnonzero(chances >= least)
        best, log_p = self._oddest(seen[wide], chances[wide], tries[wide])
        first, last = firsts[wide[best]], lasts[wide[best]]
        if log_p < -7:
            first, last = self._sharpened(first, last, least)
            # Any two edges could have been chosen.
            log_p = min(log_p, pvalues.two_sided(*self._between(first, last)) + 2 * np.log(self.masses.size))

        before, after = self._beside([first, last], 5)
        if after[0] == before[1]:
            where = f"the value {after[0]}"
        elif first == 0:
            where = f"the stretch below {after[1]}"
        elif last == self.masses.size - 1:
            where = f"the stretch above {before[0]}"
        else:
            where = f"the stretch from {after[0]} to {before[1]}"
        count, total, chance = self._between(first, last)
        expected = max(chance * total, 1e-300)
        message = f"{where} {_how_heavy(count, expected)}: {count:,.0f} values, {expected:,.1f} expected"
        return Finding("interval", message, log_p, float(count / expected)).among(2)
