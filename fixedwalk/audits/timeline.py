"""Tallies by stretch of a stream, which tell a fault of one part from a steady fault."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace

from fixedwalk.audits.findings import Finding, Floats

__all__ = ["LOCAL_ODDS", "Timeline"]

#: A fault is local once that explains the values this much better than a steady fault does, in log-likelihood.
LOCAL_ODDS = math.log(1e4)


class Timeline:
    """Sums of a tally over at most 32 stretches of the stream, which double in length as it grows."""

    def __init__(self) -> None:
        self._tallies: list[Floats] = []
        self._edges = [0]
        self._pieces = 0
        self._pieces_each = 1

    def add(self, tally: Floats, length: int) -> None:
        """Add the tally of the next `length` values."""
        if self._pieces == 32 * self._pieces_each:
            self._tallies = [a + b for a, b in zip(self._tallies[::2], self._tallies[1::2], strict=True)]
            self._edges = self._edges[::2]
            self._pieces_each *= 2
        if self._pieces % self._pieces_each:
            self._tallies[-1] += tally
            self._edges[-1] += length
        else:
            self._tallies.append(tally)
            self._edges.append(self._edges[-1] + length)
        self._pieces += 1

    def total(self, first: int = 0, last: int | None = None) -> tuple[Floats, int]:
        """Return the tally of some stretches, by default all, and how many values they hold."""
        tally: Floats = sum(self._tallies[first + 1 : last], self._tallies[first])
        return tally, self._edges[last or -1] - self._edges[first]

    def local_evidence(self, test: Callable[[Floats, int], Finding], whole: float) -> Iterator[Finding]:
        """Apply a test to each stretch, and to some runs of them at each end of the stream. That makes one try.

        Chance makes a steady fault clearest in some part too. So a part counts only if its evidence is far
        stronger than the `whole` stream's, which is a log p-value.
        """
        count = len(self._tallies)
        spans = [(index, index + 1) for index in range(count)]
        spans += [(count - run, count) for run in (2, 4, 8, 12, 16) if run < count]
        spans += [(0, run) for run in (3, 8) if run < count]
        found = {span: test(*self.total(*span)) for span in spans}
        first, last = min(spans, key=lambda span: found[span].log_p)
        best = found[first, last]

        gain = min(whole, 0) - best.log_p
        # How many times more the other parts stray than a sound stream's do.
        outside = [-each.log_p for (start, stop), each in found.items() if stop <= first or start >= last]
        scatter = max(statistics.median(outside or [0.0]) / math.log(2), 1.0)
        if gain > scatter * LOCAL_ODDS:
            best = best.within(self._edges[first], self._edges[last])
        else:
            best = replace(best, message="stretches all along the stream differ more than chance allows", size=scatter)
        yield best.among(len(spans)) if gain > LOCAL_ODDS else replace(best, log_p=0.0)
