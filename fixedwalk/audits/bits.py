"""Tests of each bit of an integer: stuck, biased, alternating, related to others, or linear. Bit 0 is the lowest."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Sketch, percent, strongest
from fixedwalk.audits.linear import linear_bit, packed
from fixedwalk.audits.recurrences import LONGEST_LAG

__all__ = ["BitTests", "IntegerWords"]

#: Twice a recurrence's order, and a few values more, show it. Every bit gets the short run, and the outermost the long.
_SHORT_RUN, _LONG_RUN = 2 * 1024 + 64, 2 * LONGEST_LAG + 128
#: A bit is named beside the worst one if its own log p-value is below this.
_NAMED = math.log(1e-8)
_LOW_BITS = 0x0101010101010101


@dataclass(frozen=True)
class IntegerWords:
    """How stored integers, of `count` equally likely values from `low` on, become words of `width` fair bits.

    The bits are the integers' own, in two's complement. Values past the first 2^`width` are left out, and the rest
    still give every word equally often. If they came `as_floats`, their lowest bits may be lost.
    """

    low: int
    count: int
    as_floats: bool

    @property
    def width(self) -> int:
        """The bits in a word."""
        return self.count.bit_length() - 1

    @property
    def lost(self) -> int:
        """The low bits that a spreadsheet, which keeps 15 digits, may have rounded away."""
        largest = max(-self.low, self.low + self.count).bit_length()
        return largest - 44 if self.as_floats and largest > 54 else 0

    def of(self, stored: Any) -> Any:
        """Return the words of possible values, as uint64."""
        if self.as_floats:
            stored = np.asarray(stored, np.float64)
            stored = np.where(stored >= 2.0**63, stored - 2.0**64, stored).astype(np.int64)
        words = (stored % 2**64 if stored.dtype == object else stored).astype(np.uint64)
        return words if self.count == 2**self.width else words[words - np.uint64(self.low % 2**64) < 2**self.width]


def _listed(places: Sequence[int]) -> str:
    """Write increasing places as ``bit 3`` or ``bits 0 to 10, 12``."""
    runs = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
    words = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"{'bits' if len(places) > 1 else 'bit'} {', '.join(words)}"


def _worst(findings: dict[int, Finding]) -> Iterator[Finding]:
    """Yield the strongest of one test's findings for each bit, and name any other bits that fail."""
    if findings:
        worst = strongest(findings.values())
        others = [place for place, each in findings.items() if each.log_p < _NAMED and each.message != worst.message]
        yield replace(worst, message=f"{worst.message}; the same test fails in {_listed(others)}") if others else worst


def _related(words: Any, places: list[int]) -> Iterator[Finding]:
    """Look for bits of a value, and of the next, whose exclusive or is constant, by Gaussian elimination."""
    pairs = min(words.size // 2, 256)
    columns = list(itertools.product(range(2), places))
    # Each column is reduced by the earlier ones. Its low 128 bits record which it took. A column of ones comes first.
    basis = {pairs + 128: 2**pairs - 1 << 128}
    for index, (word, place) in enumerate(columns):
        vector = packed(words[word::2][:pairs] >> place & 1) << 128 | 1 << index
        while vector.bit_length() in basis:
            vector ^= basis[vector.bit_length()]
        basis[vector.bit_length()] = vector
        if vector < 2**128:
            found = itertools.groupby((each for at, each in enumerate(columns) if vector >> at & 1), lambda c: c[0])
            terms = " and the next value's ".join(_listed([place for _, place in bits]) for _, bits in found)
            message = f"the exclusive or of {terms} is always the same"
            yield Finding("related-bits", message, (129 - pairs) * math.log(2), vector.bit_count(), mechanism=True)
            return


class BitTests:
    """Tallies the bits of words that should be independent and uniform on `width` bits."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._first = self._last = np.empty(0, np.min_scalar_type(2**width - 1).newbyteorder("<"))
        #: Row 0 is for the bits themselves, and row k for whether they differ from those of k values before.
        self._trials, self._ones = np.zeros(3), np.zeros((3, 8 * self._first.itemsize))

    def add(self, words: Any, *, closely: bool = True) -> None:
        """Take the next piece of the stream, and compare neighbours if `closely`. A piece may be left out."""
        words = words.astype(self._first.dtype)
        for lag in range(3 if closely else 1):
            tried = words[lag:] ^ words[:-lag] if lag else words
            # One bit of every byte is counted at a time. Sums of 128 bits fit a byte.
            rows = np.append(tried, np.zeros(-tried.size % 1024, tried.dtype)).view(np.uint8).reshape(128, -1)
            sums = np.array([(rows.view(np.uint64) >> bit & _LOW_BITS).sum(axis=0) for bit in range(8)])
            self._ones[lag] += np.einsum(
                "ijk->ki", sums.view(np.uint8).reshape(8, -1, words.itemsize), dtype=int
            ).ravel()
            self._trials[lag] += tried.size
        self._first = np.append(self._first, words[: _LONG_RUN - self._first.size])
        self._last = np.append(self._last, words[-_SHORT_RUN:])[-_SHORT_RUN:]

    def _stuck(self, stuck: list[int]) -> Finding:
        groups = [[place for place in stuck if bool(self._ones[0, place]) == one] for one in (False, True)]
        message = " and ".join(
            f"{_listed(places)} {'are' if len(places) > 1 else 'is'} always {value}"
            for value, places in enumerate(groups)
            if places
        )
        if 0 in stuck:
            message += f", so no value is {'even' if self._ones[0, 0] else 'odd'}"
        # This is less than the evidence, so that one stuck bit does not hide the mechanisms in the others.
        sketch = self._count(0, 0).sketch
        log_p = math.log(2 * self.width) - self._trials[0] / 2
        return Finding("stuck-bit", message, log_p, len(stuck), mechanism=True, sketch=sketch)

    def _count(self, lag: int, place: int) -> Finding:
        """Whatever came before, a fair bit differs from an earlier one half of the time, so each count is binomial."""
        ones, count = self._ones[lag, place], max(self._trials[lag], 1)
        share = ones / count
        if not lag:
            how = f"is 1 in {ones:,.0f} of {count:,.0f} values, {percent(abs(2 * share - 1))} too "
            how += "many" if share > 0.5 else "few"
        elif share == lag == 1:
            how = "alternates between 0 and 1"
        else:
            earlier = "the value before" if lag == 1 else f"{lag} values before"
            how = f"differs from that of {earlier} {100 * share:.4g}% of the time, not 50%"
        test = "alternating-bit" if lag else "biased-bit"
        sketch = Sketch(range(self.width), self._ones[lag, : self.width] / count, "bit", "share")
        log_p = pvalues.two_sided(ones, count, 0.5)
        return Finding(test, f"bit {place} {how}", log_p, share, mechanism=share == 1, sketch=sketch)

    def evidence(self, real: range, fair: range, short: int) -> Iterator[Finding]:
        """Test the `real` bits for recurrences, and the `fair` ones for all else. `short` is as for `linear_bit`."""
        count = self._trials[0]
        if not count:
            return
        for words in (self._first[:_SHORT_RUN], self._last)[: 2 if count > _LONG_RUN else 1]:
            yield from _worst({place: linear_bit(words, self.width, place, short) for place in real})
        for place in sorted({*real[:1], *real[-1:]}) if count > _SHORT_RUN else ():
            # Short recurrences are left to the test of all bits, which names them all.
            if (found := linear_bit(self._first, self.width, place, short)).size > 1024:
                yield found

        stuck = [place for place in fair if self._ones[0, place] in (0, count)]
        if stuck:
            yield self._stuck(stuck)
        bias = {place: self._count(0, place) for place in fair if place not in stuck}
        yield from _worst(bias)
        # A biased bit also changes too seldom, which is no news.
        even = [place for place in bias if bias[place].log_p > _NAMED]
        for lag in (1, 2):
            yield from _worst({place: self._count(lag, place) for place in even})
        yield from _related(self._first, even)
