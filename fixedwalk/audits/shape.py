"""Tests of the law of single values: moments, tails, reach, and the histogram at every scale."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent, strongest
from fixedwalk.audits.laws.discrete import Discrete, Tabled
from fixedwalk.audits.moments import Moments, merged
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.stretches import BinCounts
from fixedwalk.audits.timeline import Timeline

__all__ = ["ChiSquare", "Shape", "chi_squares"]

#: The tail bins cover tail masses from 2^-_DEEPEST to 2^-_SHALLOWEST, evenly in the logarithm.
_SHALLOWEST, _DEEPEST = 6, 38


class ChiSquare(NamedTuple):
    """How unevenly the `bins` of one level of a histogram divide their parents.

    `excess` estimates the root mean square of the relative error in the bins' probabilities.
    """

    log_p: float
    bins: int
    squares: float
    terms: int
    excess: float


def chi_squares(counts: Any) -> Iterator[ChiSquare]:
    """Compare sibling bins at every level of a histogram of 2^k equally likely bins.

    Given the parents' counts the splits are independent fair binomials, however small the counts.
    """
    total = max(counts.sum(), 1)
    while counts.size > 1:
        left, right = counts[::2], counts[1::2]
        counts = left + right
        # A parent with one value adds exactly 1 and says nothing.
        terms = int(np.count_nonzero(counts > 1))
        squares = max(float(np.sum((left - right) ** 2 / np.maximum(counts, 1))) - np.count_nonzero(counts == 1), 0)
        excess = math.sqrt(max(squares - terms, 0) / total)
        yield ChiSquare(pvalues.squares_high(squares, terms), 2 * counts.size, squares, terms, excess)


def _uneven(level: ChiSquare) -> Finding:
    message = f"the masses of {level.bins:,} equally likely bins are off by about {percent(level.excess)}"
    return Finding("histogram", message, level.log_p, level.excess)


class Shape:
    """Tallies a stream's uniforms in 2^`bits` equal bins, and in finer ones towards each end."""

    def __init__(self, null: Null, bits: int) -> None:
        self._law = null.law
        self._bins = 1 << bits
        self._moments = Moments(null)
        self._timeline = Timeline()
        # A tail bin's number is the exponent and the leading bits of the float that holds the tail's mass.
        self._dropped_bits = 52 - max(bits - 8, 0)
        self._tail_numbers = np.arange(*(np.array([1023 - _DEEPEST, 1023 - _SHALLOWEST]) << 52 - self._dropped_bits))
        self._tail_edges = np.append(0.0, (self._tail_numbers << self._dropped_bits).view(np.float64))
        #: The least and the greatest value, and their uniforms.
        self._lowest, self._highest = np.full(2, np.inf), np.full(2, -np.inf)
        #: The mass of one value, if ties have shown that to be more than the null says.
        self.grain = 0.0

    def _tail_counts(self, masses: Floats) -> Any:
        numbers = (masses.view(np.int64) >> self._dropped_bits) - self._tail_numbers[0] + 1
        return np.bincount(np.clip(numbers, 0, self._tail_numbers.size), minlength=self._tail_edges.size)

    def add(self, x: Floats, u: Floats) -> None:
        """Tally values and their uniforms."""
        self._lowest = np.minimum(self._lowest, [x.min(), u.min()])
        self._highest = np.maximum(self._highest, [x.max(), u.max()])
        tally: list[Any] = [
            self._moments.sums(x, u),
            np.bincount((u * self._bins).astype(np.intp), minlength=self._bins),
        ]
        if isinstance(self._law, Tabled):
            tally.append(np.bincount(self._law.places(x), minlength=self._law.values.size))
        else:
            edge = 2.0**-_SHALLOWEST
            tally += [self._tail_counts(u[u < edge]), self._tail_counts(1 - u[u >= 1 - edge])[::-1]]
        self._timeline.add(np.concatenate(tally), x.size)

    def _unpack(self, tally: Floats) -> tuple[Floats, Floats, BinCounts]:
        """Return the sums for the moments, the equal bins, and the finest bins: a discrete law's are its values."""
        sums, counts, finest = np.split(tally, [2, 2 + self._bins])
        if isinstance(self._law, Tabled):
            edges = self._law.edges
        else:
            skipped = self._bins >> _SHALLOWEST
            middle = np.arange(skipped, self._bins - skipped + 1) / self._bins
            edges = np.concatenate([self._tail_edges, middle, 1 - self._tail_edges[::-1]])
            finest = np.insert(finest, self._tail_edges.size, counts[skipped:-skipped])
        return sums, counts, BinCounts(self._law, edges, np.append(0, np.cumsum(finest)))

    def histograms(self) -> tuple[Floats, Floats, Floats]:
        """Return the equal bins' counts, some tail masses, and each tail's counts beyond those."""
        _, counts, finest = self._unpack(self._timeline.total()[0])
        masses = self._tail_edges[1:]
        below, not_above = np.interp([masses, 1 - masses], finest.masses, finest.counts)
        return merged(counts, 256), masses, np.array([below, counts.sum() - not_above])

    def _basic_tests(self, sums: Floats, counts: Floats, finest: BinCounts) -> list[Finding]:
        interval = finest.interval(min(64 * self.grain, 2.0**-16))
        return [self._moments.mean(sums, counts), self._moments.variance(sums, counts), finest.tail(), interval]

    def _test_part(self, tally: Floats, count: int) -> Finding:
        sums, counts, finest = self._unpack(tally)
        counts = merged(counts, max(self._bins // 16, 8))
        tries = self._basic_tests(sums, counts, finest.coarser(finest.masses.size // 4096 + 1))
        return replace(strongest([*tries, strongest(map(_uneven, chi_squares(counts)))]), test="change")

    def _reach(self, total: int) -> Iterator[Finding]:
        """Test whether the extremes are too far in, and whether they are too far out."""
        extremes = np.array([self._lowest[0], self._highest[0]])
        gaps = np.array([self._lowest[1], 1 - self._highest[1]])
        ends = [self._law.place(end) for end in extremes]
        short = total * np.log1p(-gaps)
        sides = np.flatnonzero(short <= max(short.min(), math.log(1e-3)))
        # A uniform lies anywhere in its value's cell, so for a continuous law the value itself says more.
        missing = gaps if isinstance(self._law, Discrete) else np.abs(self._law.cdf(extremes) - [0, 1])
        share = float(missing[sides].sum())
        where = " or ".join(f"{('below', 'above')[side]} {ends[side]}" for side in sides)
        log_p = total * math.log1p(-min(gaps[sides].sum(), 1 - 2.0**-53)) if short.min() < -50 else short.min()
        yield Finding("reach", f"never {where}: {percent(share)} of the mass is missing", log_p, share).among(2)

        side = gaps.argmin()
        message = f"reaches {ends[side]}, which is too far out for {total:,} values"
        yield Finding("reach", message, math.log(2 * total * gaps[side]), float(extremes[side]))

    def evidence(self) -> Iterator[Finding]:
        """Test the stream and its parts, once it has ended."""
        tally, total = self._timeline.total()
        sums, counts, finest = self._unpack(tally)
        levels = list(chi_squares(counts))
        whole = [*self._reach(total), *self._basic_tests(sums, counts, finest), *self._moments.higher(counts)]
        whole += map(_uneven, levels)
        yield from whole
        yield from self._timeline.local_evidence(self._test_part, min(finding.log_p for finding in whole))
        for level in levels:
            if level.terms >= 64:
                ratio = level.squares / level.terms
                message = f"too even: counts in {level.bins:,} bins vary {ratio:.2g} times as much as by chance"
                yield Finding("evenness", message, pvalues.squares_low(level.squares, level.terms), ratio)
