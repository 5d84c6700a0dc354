"""Enumerate a function of a few input bits, for its exact law."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits.distance import Histogram, Limits
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM, Law
from fixedwalk.audits.reading import Reading
from fixedwalk.audits.repeats import scrambled
from fixedwalk.distances.line import prohorov_line
from fixedwalk.support.checks import Progress

__all__ = ["Enumeration", "enumerate_law"]

#: The most distinct values that are held. Past it the law is known only through a histogram.
_MAX_TABLE = 1 << 24
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Enumeration:
    """The law of a function of fair bits."""

    #: The distinct values and how many inputs give each, or None if there are too many.
    table: tuple[Floats, Floats] | None
    impossible: int
    #: The least input whose value is impossible, and that value.
    first_impossible: tuple[int, float] | None
    reach: tuple[float, float]
    effective_bits: float
    prohorov: Limits
    #: How many inputs give 0 and 1, for a uniform.
    at_ends: dict[float, int]


class _Counts:
    """How many of `total` inputs give each value.

    Past `most` distinct values the law goes into a histogram. A fixed share of the values, chosen by their hash, is
    still counted, to estimate the chance of a tie.
    """

    def __init__(self, law: Law, total: int, most: int) -> None:
        self.values: Floats = np.empty(0)
        self.counts: Floats = np.empty(0)
        self.histogram: Histogram | None = None
        self._law = law
        self._most = most
        self._share = min(most / total / 16, 0.5)
        self._batch_size = most if total <= most else most // 4
        self._batch: list[Floats] = []
        self._waiting = 0

    def _sampled(self, x: Floats) -> Any:
        return np.flatnonzero(scrambled(scrambled(x.view(np.uint64))) < np.uint64(self._share * 2**64))

    def add(self, x: Floats, *, last: bool) -> None:
        """Take more values. The counts are complete only after the `last` ones."""
        if self.histogram is not None:
            self.histogram.add(x)
            x = x[self._sampled(x)]
        self._batch.append(x)
        self._waiting += x.size
        if last or self._waiting >= self._batch_size:
            self._merge_batch()
        if self.histogram is None and self.values.size > self._most:
            self.histogram = Histogram(self._law, 19 if self._law is NORMAL else 21)
            self.histogram.add(self.values, self.counts)
            kept = self._sampled(self.values)
            self.values, self.counts = self.values[kept], self.counts[kept]

    def _merge_batch(self) -> None:
        more, times = np.unique(np.concatenate(self._batch), return_counts=True)
        self._batch.clear()
        self._waiting = 0
        if not self.values.size:
            self.values, self.counts = more, times.astype(np.float64)
            return
        at = np.searchsorted(self.values, more)
        known = self.values.take(at, mode="clip") == more
        self.counts[at[known]] += times[known]
        self.values = np.insert(self.values, at[~known], more[~known])
        self.counts = np.insert(self.counts, at[~known], times[~known])

    def effective_bits(self, input_bits: int) -> float:
        """Return minus log₂ of the chance that two inputs give the same value."""
        ties = float(np.einsum("i,i", self.counts, self.counts))
        if self.histogram is None:
            return 2 * input_bits - math.log2(ties)
        return input_bits - math.log2(ties / float(self.counts.sum()))

    def prohorov(self) -> Limits:
        """Return the distance from the ideal law, to within half a step of the histogram if there is one."""
        if self.histogram is None:
            even = self.counts.min() == self.counts.max()
            distance = prohorov_line(self.values, self._law.name, weights=None if even else self.counts)
            return Limits(distance, distance)
        points, weights = self.histogram.atoms()
        distance = prohorov_line(points, self._law.name, weights=weights)
        error = self.histogram.step / 2
        return Limits(max(distance - error, 0.0), distance + error)


def enumerate_law(
    function: Callable[[Any], Any],
    bits: int,
    reading: Reading,
    progress: Progress | None,
    most: int = _MAX_TABLE,
) -> Enumeration:
    """Evaluate `function` at all 2^`bits` inputs, holding at most about `most` distinct values."""
    law = reading.own.law
    total = 1 << bits
    counted = _Counts(law, total, most)
    impossible = 0
    first_impossible = None
    lowest, highest = math.inf, -math.inf
    at_ends = dict.fromkeys(law.support if law is UNIFORM else (), 0)

    for start in range(0, total, _CHUNK):
        stop = min(start + _CHUNK, total)
        x = reading.decode(function(np.arange(start, stop))) + 0.0
        if not (good := law.possible(x)).all():
            impossible += x.size - int(np.count_nonzero(good))
            first_impossible = first_impossible or (start + int(good.argmin()), float(x[good.argmin()]))
            x[np.isnan(x)] = np.inf
        lowest = min(lowest, float(x.min()))
        highest = max(highest, float(x.max()))
        for end in at_ends:
            at_ends[end] += int(np.count_nonzero(x == end))
        counted.add(x, last=stop == total)
        if progress:
            progress(stop, total)

    return Enumeration(
        table=(counted.values, counted.counts) if counted.histogram is None else None,
        impossible=impossible,
        first_impossible=first_impossible,
        reach=(lowest, highest),
        effective_bits=counted.effective_bits(bits),
        prohorov=counted.prohorov(),
        at_ends=at_ends,
    )
