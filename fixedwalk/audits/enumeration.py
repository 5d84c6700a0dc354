"""The exact law of a function of fair bits, from its value at every input."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fixedwalk.audits.distance import DistanceLimits, FineHistogram
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.standard import NORMAL, Law
from fixedwalk.audits.repeats import scrambled
from fixedwalk.distances.line import prohorov_line

__all__ = ["ValueCounts"]


class ValueCounts:
    """How many of `total` inputs give each value. The counts are complete once all the values have been added.

    Past `most` distinct values the law goes into a histogram. A fixed share of the values, chosen by their hash, is
    still counted, to estimate the chance of a tie.
    """

    def __init__(self, law: Law, total: int, most: int = 1 << 24) -> None:
        self._values: Floats = np.empty(0)
        self._counts: Floats = np.empty(0)
        self._histogram: FineHistogram | None = None
        self._law = law
        self._total = self._left = total
        self._most = most
        self._batch: list[Floats] = []
        self._waiting = 0

    @property
    def table(self) -> tuple[Floats, Floats] | None:
        """The distinct values and their counts, or None if there are too many."""
        return None if self._histogram else (self._values, self._counts)

    def _sampled(self, x: Floats) -> Any:
        return scrambled(scrambled(x)) < self._most * 2**60 // self._total

    def add(self, x: Floats) -> None:
        """Take more values."""
        self._left -= x.size
        x = np.fmin(x + 0.0, np.inf)  # NaN counts as infinite.
        if self._histogram:
            self._histogram.add(x)
            x = x[self._sampled(x)]
        self._batch.append(x)
        self._waiting += x.size
        if not self._left or (self._total > self._most and self._waiting >= self._most // 4):
            self._merge_batch()
        if not self._histogram and self._values.size > self._most:
            self._histogram = FineHistogram(self._law, 19 if self._law is NORMAL else 21)
            self._histogram.add(self._values, self._counts)
            kept = self._sampled(self._values)
            self._values, self._counts = self._values[kept], self._counts[kept]

    def _merge_batch(self) -> None:
        more, times = np.unique(np.concatenate(self._batch), return_counts=True)
        self._batch.clear()
        self._waiting = 0
        if not self._values.size:
            self._values, self._counts = more, times.astype(np.float64)
            return
        at = self._values.searchsorted(more)
        known = self._values.take(at, mode="clip") == more
        self._counts[at[known]] += times[known]
        self._values = np.insert(self._values, at[~known], more[~known])
        self._counts = np.insert(self._counts, at[~known], times[~known])

    def effective_bits(self) -> float:
        """Return minus log₂ of the chance that two inputs give the same value."""
        return math.log2(self._total * self._counts.sum() / np.einsum("i,i", self._counts, self._counts))

    def prohorov(self) -> DistanceLimits:
        """Return the distance from the ideal law, to within half a step of the histogram if there is one."""
        points, weights = self._histogram.atoms() if self._histogram else (self._values, self._counts)
        error = self._histogram.step / 2 if self._histogram else 0.0
        distance = prohorov_line(points, self._law.name, weights=weights if np.ptp(weights) else None)
        return DistanceLimits(max(distance - error, 0.0), distance + error)
