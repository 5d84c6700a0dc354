"""Tallies by stretch of a stream, which tell a fault of one part from a steady fault."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fixedwalk.audits.findings import Finding, Floats

__all__ = ["Timeline"]

#: A fault is local once that explains the values this much better than a steady fault does, in log-likelihood.
_LOCAL_ODDS = math.log(1e4)


class Timeline:
    """A running `total` of a tally, and what it was at the ends of up to 32 stretches, which double in length."""

    def __init__(self) -> None:
        self.total: Any = 0.0
        self.count = 0
        self._marks: list[tuple[int, Any]] = []
        self._stretch = 0

    def add(self, tally: Floats, length: int) -> None:
        """Add the tally of the next `length` values."""
        if self.count >= len(self._marks) * self._stretch:
            self._marks.append((self.count, self.total))
            self._stretch = self._stretch or length
        if len(self._marks) > 32:
            del self._marks[1::2]
            self._stretch *= 2
        self.total = self.total + tally
        self.count += length

    def local_evidence(self, test: Callable[[Floats, int], Finding], whole: float) -> Finding:
        """Apply a test to each stretch, and to some runs of them at each end of the stream. That makes one try.

        Chance makes a steady fault clearest in some part too. So a part counts only if its evidence is far
        stronger than the `whole` stream's, which is a log p-value.
        """
        marks = [*self._marks, (self.count, self.total)]
        to_the_end = [(mark, marks[-1]) for mark in marks[-3:0:-2][:8]]
        from_the_start = [(marks[0], mark) for mark in marks[3:9:5]]
        found = {
            (start, stop): test(after - before, stop - start)
            for (start, before), (stop, after) in [*itertools.pairwise(marks), *to_the_end, *from_the_start]
        }
        (first, last), best = min(found.items(), key=lambda item: item[1].log_p)

        gain = min(whole, 0) - best.log_p
        # How many times more the other parts stray than a sound stream's do.
        outside = [-each.log_p for (start, stop), each in found.items() if stop <= first or start >= last]
        scatter = max(statistics.median(outside or [0.0]) / math.log(2), 1.0)
        if gain > scatter * _LOCAL_ODDS:
            best = best.prefixed(f"in values {first + 1:,} to {last:,}")
        else:
            best = replace(best, message="stretches all along the stream differ more than chance allows", size=scatter)
        return best.among(len(found)) if gain > _LOCAL_ODDS else replace(best, log_p=0.0)
