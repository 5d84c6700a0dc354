"""Findings, and the one false-alarm budget that all tests share."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fixedwalk.support.results import BULK

__all__ = ["STREAM_TESTS", "TESTS", "Finding", "Floats", "Ledger", "Timeline", "percent", "strongest"]

Floats = NDArray[np.float64]

#: Each test's kind, and its weight in the budget. A weight of 0 marks facts that chance cannot produce.
TESTS: dict[str, tuple[str, float]] = {
    "impossible": ("impossible", 0),
    "constant": ("impossible", 0),
    "ends": ("impossible", 0),
    "atom": ("impossible", 2),
    "reach": ("shape", 6),
    "tail": ("shape", 6),
    "mean": ("shape", 9),
    "variance": ("shape", 12),
    "moments": ("shape", 5),
    "interval": ("shape", 10),
    "histogram": ("shape", 6),
    "change": ("shape", 7),
    "stuck-bit": ("shape", 0.25),
    "biased-bit": ("shape", 2),
    "lattice": ("resolution", 0),
    "rounding": ("resolution", 1),
    "ties": ("resolution", 3),
    "spacings": ("resolution", 1),
    "inputs": ("resolution", 1),
    "few-ties": ("dependence", 3),
    "evenness": ("dependence", 1),
    "near-ties": ("dependence", 3),
    "correlation": ("dependence", 8),
    "far-correlation": ("dependence", 2),
    "period": ("dependence", 2),
    "position": ("dependence", 1),
    "batches": ("dependence", 2),
    "tuples": ("dependence", 3),
    "after-extremes": ("dependence", 1),
    "birthday": ("dependence", 3),
    "recurrence": ("dependence", 2),
    "planes": ("dependence", 1),
    "repeats": ("dependence", 1),
    "alternating-bit": ("dependence", 1),
    "linear-bit": ("dependence", 0.25),
    "related-bits": ("dependence", 0.25),
}
#: The tests of many streams: each one's kind and its share of their budget. Ordinary audits of them get the other half.
STREAM_TESTS = {
    "odd-stream": ("shape", 0.05),
    "equal-streams": ("dependence", 0.01),
    "shifted-copy": ("dependence", 0.01),
    "multiple": ("dependence", 0.03),
    "cross-correlation": ("dependence", 0.2),
    "lagged-correlation": ("dependence", 0.05),
    "common-factor": ("dependence", 0.025),
    "neighbours": ("dependence", 0.025),
    "seed-pattern": ("dependence", 0.1),
}
_TOTAL_WEIGHT = sum(weight for _, weight in TESTS.values())


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a generator.

    Attributes
    ----------
    test : str
        The test that saw it.
    message : str
        What is wrong and by how much, in words.
    p_value : float
        The least false-alarm budget at which the audit would report it.
    size : float
        The figure that the message leads with.
    kind : str
        ``impossible``, ``shape``, ``resolution`` or ``dependence``.
    """

    test: str
    message: str
    p_value: float
    size: float
    kind: str = dataclasses.field(init=False)
    #: The log-likelihood that the fault explains, where it is known. It orders findings whose p-values underflow.
    gain: float | None = dataclasses.field(default=None, kw_only=True, repr=False, compare=False, metadata=BULK)

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", (TESTS.get(self.test) or STREAM_TESTS[self.test])[0])

    def prefixed(self, words: str) -> Finding:
        """Say which values this is about."""
        return dataclasses.replace(self, message=f"{words}: {self.message}")

    def within(self, start: int, stop: int) -> Finding:
        """Say which part of the stream this is about."""
        return self.prefixed(f"in values {start + 1:,} to {stop:,}")

    def among(self, tries: float) -> Self:
        """Correct the p-value for being the least of several."""
        return dataclasses.replace(self, p_value=self.p_value * tries)


def strongest(evidence: Iterable[Finding]) -> Finding:
    """Return the first finding with the least p-value."""
    return min(evidence, key=lambda finding: finding.p_value)


def percent(share: float) -> str:
    """Write a share of the mass in two digits."""
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"


class Ledger:
    """Keeps each test's strongest evidence, and divides the test's weight among all of its tries."""

    def __init__(self) -> None:
        self._tries: Counter[str] = Counter()
        self._best: dict[str, Finding] = {}

    def enter(self, evidence: Iterable[Finding], account: str | None = None) -> None:
        """Record tries, each with a p-value that is valid on its own. Their own tests pay, or else `account` does."""
        for finding in evidence:
            payer = account or finding.test
            self._tries[payer] += 1
            if payer not in self._best or finding.p_value < self._best[payer].p_value:
                self._best[payer] = finding

    def corrected(self) -> list[Finding]:
        """Return one entry a test. A healthy source has any p-value below α with chance at most α."""
        entries: dict[str, Finding] = {}
        # A test's own entry comes before any that another paid for, and so wins a tie.
        for payer, best in sorted(self._best.items(), key=lambda item: item[0] != item[1].test):
            weight = TESTS[payer][1]
            entry = best.among(self._tries[payer] * _TOTAL_WEIGHT / weight if weight else 1)
            if entry.test not in entries or entry.p_value < entries[entry.test].p_value:
                entries[entry.test] = entry
        return [entries[test] for test in TESTS if test in entries]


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

    def total(self) -> Floats:
        """Return the tally of the whole stream."""
        return sum(self._tallies[1:], self._tallies[0])

    def parts(self) -> Iterator[tuple[int, int, Floats]]:
        """Yield the start, stop and tally of every stretch, and of some runs at each end of the stream."""
        count = len(self._tallies)
        spans = [(index, index + 1) for index in range(count if count > 1 else 0)]
        spans += [(count - run, count) for run in (2, 4, 8, 12, 16) if run < count]
        spans += [(0, run) for run in (3, 8) if run < count]
        for first, last in spans:
            tally = sum(self._tallies[first + 1 : last], self._tallies[first])
            yield self._edges[first], self._edges[last], tally
