"""Tests of the law of single values: moments, tails, reach, and the histogram at every scale."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, Timeline, percent, strongest
from fixedwalk.audits.frequencies import Frequencies
from fixedwalk.audits.laws.discrete import Discrete, Tabled
from fixedwalk.audits.locality import Part, strongest_part
from fixedwalk.audits.moments import merged, moments_for
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.scans import FREE_END, Run, gain, oddest, scan, weight

__all__ = ["Shape", "Split", "splits"]

#: The tail histograms cover tail masses from 2^-_DEEPEST to 2^-_SHALLOWEST, evenly in the logarithm.
_SHALLOWEST, _DEEPEST = 6, 38


class Split(NamedTuple):
    """How unevenly the bins of one level divide their parents."""

    level: int
    squares: float
    terms: int
    excess: float


def splits(counts: Any) -> Iterator[Split]:
    """Compare sibling bins at every level of a histogram of 2^k equally likely bins.

    Given the parents' counts the splits are independent fair binomials, however small the counts.
    `excess` estimates the root mean square of the relative error in the bins' probabilities.
    """
    total = max(float(counts.sum()), 1.0)
    while counts.size > 1:
        level = counts.size.bit_length() - 1
        left, right = counts[::2], counts[1::2]
        counts = left + right
        squares = float(np.sum((left - right) ** 2 / np.maximum(counts, 1)))
        # A parent with one value adds exactly 1 and says nothing.
        terms = int(np.count_nonzero(counts > 1))
        squares = max(squares - int(np.count_nonzero(counts == 1)), 0.0)
        yield Split(level, squares, terms, math.sqrt(max(squares - terms, 0.0) / total))


@functools.cache
def _tail_edges(fineness: int) -> Floats:
    """Return 0 and the floats with `fineness` fraction bits that bound the tail bins."""
    first, last = ((1023 - depth) << fineness for depth in (_DEEPEST, _SHALLOWEST))
    return np.append(0.0, (np.arange(first, last + 1, dtype=np.int64) << (52 - fineness)).view(np.float64))


class Shape:
    """Tallies a stream's uniforms in 2^`bits` equal bins, and in finer ones towards each end."""

    def __init__(self, null: Null, bits: int) -> None:
        self._law = null.law
        self._bins = 1 << bits
        self._moments = moments_for(null)
        self._frequencies = Frequencies(null.law) if isinstance(null.law, Tabled) else None
        self._fineness = max(bits - 8, 0)
        self._timeline = Timeline()
        self._lowest_uniform, self._highest_uniform = 1.0, 0.0
        #: The mass of one value, if ties have shown that to be more than the null says.
        self.grain = 0.0
        self.lowest, self.highest = math.inf, -math.inf

    def add(self, x: Floats, u: Floats) -> None:
        """Tally values and their uniforms."""
        self.lowest = min(self.lowest, float(x.min()))
        self.highest = max(self.highest, float(x.max()))
        self._lowest_uniform = min(self._lowest_uniform, float(u.min()))
        self._highest_uniform = max(self._highest_uniform, float(u.max()))
        if self._frequencies:
            self._frequencies.add(x)

        z = self._moments.centred(x, u)
        tally = [np.array([z.sum(), np.einsum("i,i", z, z)])]
        tally.append(np.bincount((u * self._bins).astype(np.intp), minlength=self._bins))
        # A tail bin's number is the exponent and the leading bits of the float that holds the tail's mass.
        below = ((1023 - _DEEPEST) << self._fineness) - 1
        for mass in (u[u < 2.0**-_SHALLOWEST], 1 - u[u > 1 - 2.0**-_SHALLOWEST]):
            index = np.maximum((mass.view(np.int64) >> (52 - self._fineness)) - below, 0)
            tally.append(np.bincount(index, minlength=_tail_edges(self._fineness).size - 1))
        self._timeline.add(np.concatenate(tally), x.size)

    def histograms(self) -> tuple[Floats, Floats, Floats]:
        """Return the equal bins' counts, some tail masses, and each tail's counts beyond those."""
        _, counts, tails = self._unpack(self._timeline.total())
        return merged(counts, 256), _tail_edges(self._fineness)[1:], np.cumsum(tails, axis=1)

    def _unpack(self, tally: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the sums of centred values and of their squares, the equal bins, and a row of bins for each tail."""
        return tally[:2], tally[2 : 2 + self._bins], tally[2 + self._bins :].reshape(2, -1)

    @functools.cached_property
    def _whole(self) -> list[Finding]:
        sums, counts, tails = self._unpack(self._timeline.total())
        total = float(counts.sum())
        if self._frequencies:
            places = [*self._frequencies.evidence()]
        else:
            places = [*self._reach(total), *self._stretches(counts, tails), *self._tail_intervals(tails, total)]
        moments = [*self._moments.mean_and_variance(sums, counts), *self._moments.higher(counts)]
        return [*places, *moments, *map(self._histogram, splits(counts))]

    def evidence(self) -> Iterator[Finding]:
        """Test the whole stream, once it has ended."""
        yield from self._whole
        for split in splits(self._unpack(self._timeline.total())[1]):
            if split.terms >= 64:
                ratio = split.squares / split.terms
                message = f"too even: counts in {2**split.level:,} bins vary {ratio:.2g} times as much as by chance"
                yield Finding("evenness", message, pvalues.squares_low(split.squares, split.terms), ratio)

    def evidence_of_parts(self) -> Iterator[Finding]:
        """Test the parts of the stream, once it has ended. A steady fault is described as the whole shows it."""
        parts = []
        for start, stop, tally in self._timeline.parts():
            sums, counts, tails = self._unpack(tally)
            counts = merged(counts, max(self._bins // 16, 8))
            tries = [
                *self._moments.mean_and_variance(sums, counts),
                *([] if self._frequencies else self._stretches(counts, tails)),
                strongest(map(self._histogram, splits(counts))).among(12),
            ]
            parts.append(Part(start, stop, dataclasses.replace(strongest(tries), test="change").among(len(tries))))
        if parts:
            yield strongest_part(parts, strongest(self._whole))

    def _place(self, u: float, digits: int = 3) -> str:
        return self._law.place(float(self._law.quantile(u)), digits)

    def _reach(self, total: float) -> Iterator[Finding]:
        gaps = (self._lowest_uniform, 1 - self._highest_uniform)
        ends = [self._law.place(end) for end in (self.lowest, self.highest)]
        below, above = self._law.cdf(np.array([self.lowest, self.highest]))
        missing = sum(gaps) if isinstance(self._law, Discrete) else float(below + 1 - above)
        short = [math.exp(total * math.log1p(-gap)) for gap in gaps]
        sides = [f"below {ends[0]}", f"above {ends[1]}"]
        if max(short) > 1e-3:
            side = int(short[1] < short[0])
            sides, missing = [sides[side]], gaps[side]
        message = f"never {' or '.join(sides)}: {percent(missing)} of the mass is missing"
        yield Finding("reach", message, 2 * min(short), missing, gain=float(gain(0, missing, total)))

        side = int(gaps[1] < gaps[0])
        message = f"reaches {ends[side]}, which is too far out for {int(total):,} values"
        yield Finding("reach", message, 2 * total * gaps[side], (self.lowest, self.highest)[side])

    def _tail(self, tails: Floats, total: float) -> Finding:
        step = max(1 << self._fineness >> 1, 1)
        masses = _tail_edges(self._fineness)[1::step]
        low, high = np.cumsum(tails, axis=1)[:, ::step]
        # The lower tail, the upper one, and both together.
        seen = np.concatenate([low, high, low + high])
        chances = np.concatenate([masses, masses, 2 * masses])
        best, p_value = oddest(seen, chances, total, np.full(seen.size, float(seen.size)))

        side, place = divmod(best, masses.size)
        mass = masses[place]
        ends = (f"below {self._place(mass)}", f"above {self._place(1 - mass)}")
        where = (*ends, " or ".join(ends))[side]
        ratio = seen[best] / (chances[best] * total)
        counted = f"{int(seen[best]):,} values {where}, {chances[best] * total:,.1f} expected"
        gained = float(gain(seen[best], chances[best], total))
        return Finding("tail", f"the tail {weight(ratio)}: {counted}", p_value, ratio, gain=gained)

    def _between(self, low: float, high: float, run: Run, total: float) -> Finding:
        expected = run.chance * total
        counted = f"{int(run.seen):,} values, {expected:,.1f} expected"
        start, end = self._place(low, 5), self._place(high, 5)
        if low == 0:
            where = f"below {end}"
        elif high == 1:
            where = f"above {start}"
        else:
            where = f"from {start} to {end}"
        message = f"the stretch {where} {weight(run.seen / expected)}: {counted}"
        gained = float(gain(run.seen, run.chance, total)) - FREE_END * ((low > 0) + (high < 1))
        return Finding("interval", message, run.p_value, run.seen / expected, gain=gained)

    def _stretches(self, counts: Floats, tails: Floats) -> Iterator[Finding]:
        total = float(counts.sum())
        yield self._tail(tails, total)
        edges = np.linspace(0, 1, counts.size + 1)
        run = scan(counts, edges, total)
        yield self._between(float(edges[run.first]), float(edges[run.last]), run, total)

    def _tail_intervals(self, tails: Floats, total: float) -> Iterator[Finding]:
        edges = _tail_edges(self._fineness)
        for upper, counts in enumerate(tails):
            run = scan(counts, edges, total, 64 * self.grain)
            low, high = edges[[run.first, run.last]].tolist()
            ends = (1 - high, 1 - low) if upper else (low, high)
            yield self._between(*ends, run, total)

    @staticmethod
    def _histogram(split: Split) -> Finding:
        message = f"the masses of {2**split.level:,} equally likely bins are off by about {percent(split.excess)}"
        p_value = pvalues.squares_high(split.squares, split.terms)
        return Finding("histogram", message, p_value, split.excess, gain=(split.squares - split.terms) / 2)
