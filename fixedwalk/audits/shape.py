"""Tests of the law of single values: moments, tails, reach, and the histogram at every scale."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, Sketch, percent, strongest
from fixedwalk.audits.laws.discrete import Discrete, Tabled
from fixedwalk.audits.moments import moments
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.stretches import BinCounts
from fixedwalk.audits.timeline import Timeline

__all__ = ["Shape", "chi_squares"]

#: The tail bins reach a mass of 2^-_DEEPEST.
_DEEPEST = 38
#: The most bins that are counted in each stretch of the stream.
_PART_BINS = 1024


class _Level(NamedTuple):
    """How unevenly the bins of one level of a histogram divide their parents.

    `excess` estimates the root mean square of the relative error in the bins' probabilities.
    """

    log_p: float
    squares: float
    terms: int
    excess: float
    counts: Floats


def chi_squares(counts: Any) -> Iterator[_Level]:
    """Compare sibling bins at every level of a histogram of 2^k equally likely bins.

    Given the parents' counts the splits are independent fair binomials, however small the counts.
    """
    while counts.size > 1:
        left, right = counts[::2], counts[1::2]
        parents = left + right
        # A parent with one value adds exactly 1 and says nothing.
        terms = int(np.count_nonzero(parents > 1))
        squares = np.sum((left - right) ** 2 / np.maximum(parents, 1), where=parents > 1)
        excess = math.sqrt(max(squares - terms, 0) / max(parents.sum(), 1))
        yield _Level(pvalues.squares_high(squares, terms), squares, terms, excess, counts)
        counts = parents


def _histogram_tests(counts: Floats) -> Iterator[Finding]:
    for log_p, squares, terms, excess, level in chi_squares(counts):
        message = f"the masses of {level.size:,} equally likely bins are off by about {percent(excess)}"
        sketch = Sketch(np.arange(level.size + 1) / level.size, level / level.mean())
        yield Finding("histogram", message, log_p, excess, sketch=sketch)
        if terms >= 64:
            message = f"too even: counts in {level.size:,} bins vary {squares / terms:.2g} times as much as by chance"
            yield Finding("evenness", message, pvalues.squares_low(squares, terms), squares / terms)


class Shape:
    """Tallies a stream's uniforms in 2^`bits` equal bins, and in the finest bins that the tests use.

    Those are a tabled law's values. For any other law they are the equal bins, and ever smaller ones in each tail.
    """

    def __init__(self, null: Null, bits: int) -> None:
        self._null = null
        self._law = null.law
        self._counts = np.zeros(1 << bits)
        self._timeline = Timeline()
        #: How many of the equal bins each tail replaces. It has as many bins to each halving of its mass.
        self._outer = 1 << bits // 2
        self._tail = np.append(0, 2 ** np.arange(-_DEEPEST, bits // 2 - bits, 1 / self._outer))
        middle = np.arange(self._outer, 2**bits - self._outer + 1) / 2**bits
        self._edges = np.concatenate([self._tail, middle, 1 - self._tail[::-1]])
        if isinstance(self._law, Tabled):
            self._edges = self._law.edges
        self._finest = np.zeros(self._edges.size - 1)
        #: The least and the greatest value, and their uniforms.
        self._lowest, self._highest = np.full(2, np.inf), np.full(2, -np.inf)
        #: The mass of one value, if ties have shown that to be more than the null says.
        self.grain = 0.0

    def add(self, x: Floats, u: Floats) -> None:
        """Tally values and their uniforms."""
        law, bins = self._law, self._counts.size
        self._lowest = np.minimum(self._lowest, [x.min(), u.min()])
        self._highest = np.maximum(self._highest, [x.max(), u.max()])
        counts = np.bincount((u * bins).astype(np.intp), minlength=bins)
        self._counts += counts
        if isinstance(law, Tabled):
            self._finest += np.bincount(law.places(x), minlength=self._finest.size)
        else:
            rare = u.compress((u < self._outer / bins) | (u >= 1 - self._outer / bins))
            np.add.at(self._finest, self._edges.searchsorted(rare, side="right") - 1, 1.0)

        if law.standard and self._null.largest_mass > 2.0**-22:
            x = law.quantile(u)  # Rounding itself moves the moments.
        with np.errstate(over="ignore", invalid="ignore"):
            z = (x - law.mean) * (1 / law.deviation)
            sums = [z.sum(), np.einsum("i,i", z, z)]
        self._timeline.add(np.append(sums, counts.reshape(min(bins, _PART_BINS), -1).sum(axis=1)), x.size)

    def finest(self) -> BinCounts:
        """Return the counts in the finest bins."""
        if not isinstance(self._law, Tabled):
            self._finest[self._tail.size : -self._tail.size] = self._counts[self._outer : -self._outer]
        return BinCounts(self._law, self._edges, np.append(0, np.cumsum(self._finest)))

    def _shared_tests(self, tally: Floats, bins: BinCounts) -> list[Finding]:
        return [*moments(self._law, tally[:2], tally[2:]), bins.interval(np.clip(64 * self.grain, 1e-300, 2.0**-16))]

    def _test_part(self, tally: Floats, count: int) -> Finding:
        below = np.append(0, np.cumsum(tally[2:]))
        bins = BinCounts(self._law, np.linspace(0, 1, below.size), below)
        return replace(strongest(self._shared_tests(tally, bins)), test="change")

    def _reach(self, total: int) -> Iterator[Finding]:
        """Test whether the extremes are too far in, and whether they are too far out."""
        extremes = np.array([self._lowest[0], self._highest[0]])
        gaps = np.array([self._lowest[1], 1 - self._highest[1]])
        ends = [self._law.place(end) for end in extremes]
        short = total * np.log1p(-gaps)
        sides = np.flatnonzero(short <= max(short.min(), math.log(1e-3)))
        # A uniform lies anywhere in its value's cell, so for a continuous law the value itself says more.
        missing = gaps if isinstance(self._law, Discrete) else np.abs(self._law.cdf(extremes) - [0, 1])
        share = missing[sides].sum()
        where = " or ".join(f"{('below', 'above')[side]} {ends[side]}" for side in sides)
        log_p = total * math.log1p(-min(gaps[sides].sum(), 1 - 2.0**-53)) if short.min() < -50 else short.min()
        yield Finding("reach", f"never {where}: {percent(share)} of the mass is missing", log_p, share).among(2)

        side = gaps.argmin()
        message = f"reaches {ends[side]}, which is too far out for {total:,} values"
        yield Finding("reach", message, math.log(2 * total * gaps[side]), extremes[side])

    def evidence(self) -> list[Finding]:
        """Test the stream so far, and its parts."""
        finest = self.finest()
        whole = [
            *self._reach(self._timeline.count),
            *self._shared_tests(self._timeline.total, finest),
            *_histogram_tests(self._counts),
            finest.tail(),
        ]
        return [*whole, self._timeline.local_evidence(self._test_part, min(each.log_p for each in whole))]
