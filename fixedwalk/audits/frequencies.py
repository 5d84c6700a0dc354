"""Tests of how often each value of a discrete law comes."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from fixedwalk.audits.findings import Finding, Floats, percent
from fixedwalk.audits.laws.discrete import Tabled
from fixedwalk.audits.scans import gain, oddest, scan

__all__ = ["Frequencies"]


class Frequencies:
    """Counts each value of a tabled law. These tests take the place of those of stretches and tails."""

    def __init__(self, law: Tabled) -> None:
        self._law = law
        self._counts = np.zeros(law.values.size)

    def add(self, x: Floats) -> None:
        """Count more values."""
        self._counts += np.bincount(self._law.places(x), minlength=self._counts.size)

    def _value(self, place: int) -> str:
        return self._law.place(self._law.values[place])

    def _named(self, first: int, last: int) -> str:
        """Name the values from place `first` up to `last`."""
        law = self._law
        if last == law.values.size and (last - first > 1 or law.values[-1] < law.support[1]):
            return f"values of {self._value(first)} or more come"
        if first == 0 and (last > 1 or law.values[0] > law.support[0]):
            return f"values of {self._value(last - 1)} or less come"
        if last - first == 1:
            return f"the value {self._value(first)} comes"
        return f"the values from {self._value(first)} to {self._value(last - 1)} come"

    def _finding(self, test: str, first: int, last: int, p_value: float) -> Finding:
        total = float(self._counts.sum())
        seen = float(self._counts[first:last].sum())
        chance = max(float(self._law.masses[first:last].sum()), 1e-300)
        ratio = seen / (chance * total)
        how = f"{percent(abs(ratio - 1))} too {'often' if ratio > 1 else 'seldom'}"
        if not 0 < ratio < 2:
            how = f"{ratio:.3g} times too often" if ratio else "not at all"
        message = f"{self._named(first, last)} {how}: {int(seen):,} seen, {chance * total:,.1f} expected"
        return Finding(test, message, p_value, ratio, gain=float(gain(seen, chance, total)))

    def _reach(self, total: float) -> Finding:
        lowest, highest = np.flatnonzero(self._counts)[[0, -1]].tolist()
        missing, side = max(
            (float(self._law.masses[:lowest].sum()), f"below {self._value(lowest)}"),
            (float(self._law.masses[highest + 1 :].sum()), f"above {self._value(highest)}"),
        )
        surprise = -total * math.log1p(-min(missing, 1 - 2.0**-53))
        message = f"never {side}: {percent(missing)} of the mass is missing"
        return Finding("reach", message, 2 * math.exp(-surprise), missing, gain=surprise)

    def _tail(self, total: float) -> Finding:
        """Judge the counts beyond the places where a tail's mass doubles."""
        size = self._counts.size
        tails = []
        for order in (slice(None), slice(None, None, -1)):
            chances = np.cumsum(self._law.masses[order])[:-1]
            ends = np.unique(np.minimum(chances.searchsorted(2.0 ** -np.arange(1, 64)), size - 2))
            tails.append((ends, np.cumsum(self._counts[order])[ends], chances[ends]))
        ends, seen, chances = map(np.concatenate, zip(*tails, strict=True))
        best, p_value = oddest(seen, chances, total, np.full(seen.size, float(seen.size)))
        length = int(ends[best]) + 1
        first, last = (0, length) if best < tails[0][0].size else (size - length, size)
        return self._finding("tail", first, last, p_value)

    def evidence(self) -> Iterator[Finding]:
        """Test the whole stream, once it has ended."""
        total = float(self._counts.sum())
        yield self._reach(total)
        yield self._tail(total)
        run = scan(self._counts, self._law.edges, total)
        yield self._finding("interval", run.first, run.last, run.p_value)
