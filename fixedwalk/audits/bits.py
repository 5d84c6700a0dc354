"""Tests of each bit of an integer: stuck, biased, alternating, or linear over GF(2). Bit 0 is the lowest."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent

__all__ = ["BitTests", "IntegerWords", "linear_complexity"]

#: This many bits show a recurrence of order up to about 1,024. The Mersenne Twister's is of order 19,937.
_LINEAR_RUN = 2 * 1024 + 64
#: Floats are used as numbers, and SmallCrush sees nothing of a long recurrence in their bits, such as WELL512's. So
#: they are only tried for one of order up to about 128.
_SHORT_RUN = 2 * 128 + 64
_LOW_BITS = np.uint64(0x0101010101010101)
#: A bit is named beside the worst one if its own log p-value is below this.
_NAMED = math.log(1e-8)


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


def _planes(words: Any) -> Any:
    """Return the bits of the words, a row for each word."""
    return np.unpackbits(words.astype("<u8").view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")


def _ones(words: Any) -> Floats:
    """Count the ones at each of the 64 places. Each byte of a sum counts one place, in 255 words at a time."""
    rows = np.pad(words, (0, -words.size % 255)).reshape(255, -1)
    sums = np.array([(rows >> shift & _LOW_BITS).sum(axis=0) for shift in range(8)], "<u8")
    return np.asarray(sums.view(np.uint8).reshape(8, -1, 8).sum(axis=1, dtype=np.float64).T.ravel())


def _packed(bits: Any) -> int:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


def linear_complexity(sequence: int, length: int) -> int:
    """Return the least order of a linear recurrence that gives the `length` low bits of `sequence`.

    This is the algorithm of Berlekamp and Massey. In place of its two polynomials it keeps their products with the
    sequence, whose next bit is the discrepancy.
    """
    order = 0
    current, earlier = sequence, sequence << 1
    for step in range(length):
        if current & 1:
            corrected = current ^ earlier
            if 2 * order <= step:
                order, earlier = step + 1 - order, current
            current = corrected
        current >>= 1
    return order


def _constant_sum(columns: Iterable[int], length: int) -> list[int]:
    """Return the first of some columns of `length` bits whose exclusive or is constant, by Gaussian elimination."""
    # Each column is reduced by the earlier ones, and remembers which it took. A column of ones comes first.
    basis = {length: (2**length - 1, 0)}
    for index, vector in enumerate(columns):
        taken = 1 << index
        while vector.bit_length() in basis:
            other, others_taken = basis[vector.bit_length()]
            vector ^= other
            taken ^= others_taken
        if not vector:
            return [at for at in range(index + 1) if taken >> at & 1]
        basis[vector.bit_length()] = vector, taken
    return []


def _listed(places: Sequence[int]) -> str:
    """Write increasing places as ``bit 3`` or ``bits 0 to 10, 12``."""
    runs = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
    words = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"{'bits' if len(places) > 1 else 'bit'} {', '.join(words)}"


def _worst(log_p: dict[int, float], words: str) -> tuple[int, str]:
    """Return the place with the least log p-value, and a clause that names any others which fail."""
    worst = min(log_p, key=log_p.__getitem__)
    others = [place for place in log_p if place != worst and log_p[place] < _NAMED]
    return worst, f"; {words} {_listed(others)}" if others else ""


def _linear(words: Any, places: range) -> Iterator[Finding]:
    """At most 4^L of the sequences of any length have a recurrence of order L or less."""
    planes = _planes(words)
    # A bit that is nearly constant has a short recurrence too, and is reported as stuck or biased.
    balanced = [place for place in places if 0.25 <= planes[:, place].mean() <= 0.75]
    orders = {place: linear_complexity(_packed(planes[:, place]), words.size) for place in balanced}
    if orders:
        log_p = {place: (2 * order - words.size) * math.log(2) for place, order in orders.items()}
        worst, others = _worst(log_p, "the same kind of rule gives")
        message = f"bit {worst} is linear over GF(2): it follows from its own last {orders[worst]:,} values{others}"
        yield Finding("linear-bit", message, log_p[worst], orders[worst], mechanism=True).among(2 * len(places))


def _related(words: Any, places: list[int]) -> Iterator[Finding]:
    """Look for bits of a value, and of the next, whose exclusive or is constant."""
    pairs = min(words.size // 2, 256)
    planes = _planes(words[: 2 * pairs]).reshape(pairs, 2, 64)
    columns = list(itertools.product(range(2), places))
    found = [columns[at] for at in _constant_sum((_packed(planes[:, word, place]) for word, place in columns), pairs)]
    terms = [_listed([place for _, place in bits]) for _, bits in itertools.groupby(found, lambda column: column[0])]
    if terms:
        joined = " and the next value's ".join(terms)
        message = f"the exclusive or of {joined} is always the same"
        yield Finding("related-bits", message, (129 - pairs) * math.log(2), len(found), mechanism=True)


class BitTests:
    """Tallies the bits of words that should be independent and uniform on `width` bits."""

    def __init__(self, width: int) -> None:
        self.width = width
        #: Row 0 is for the bits themselves, and row k for whether they differ from those of k values before.
        self._trials, self._ones = np.zeros(3), np.zeros((3, 64))
        self._first = self._last = np.empty(0, np.uint64)

    def add(self, words: Any, *, closely: bool = True) -> None:
        """Take the next piece of the stream, and compare neighbours if `closely`. A piece may be left out."""
        words = words.astype(np.uint64)
        for lag in range(3 if closely else 1):
            tried = words[lag:] ^ words[:-lag] if lag else words
            self._ones[lag] += _ones(tried)
            self._trials[lag] += tried.size
        self._first = np.append(self._first, words[: _LINEAR_RUN - self._first.size])
        self._last = np.append(self._last, words[-_LINEAR_RUN:])[-_LINEAR_RUN:]

    def _log_p(self, lag: int, places: Iterable[int]) -> dict[int, float]:
        """Whatever came before, a fair bit differs from an earlier one half of the time, so each count is binomial."""
        return {place: pvalues.two_sided(self._ones[lag, place], self._trials[lag], 0.5) for place in places}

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
        return Finding("stuck-bit", message, -self._trials[0] / 2, len(stuck), mechanism=True).among(2 * self.width)

    def _biased(self, log_p: dict[int, float]) -> Finding:
        worst, others = _worst(log_p, "there is bias too in")
        ones, count = self._ones[0, worst], self._trials[0]
        share = float(ones / count)
        how = f"{percent(abs(2 * share - 1))} too {'many' if share > 0.5 else 'few'}"
        message = f"bit {worst} is 1 in {ones:,.0f} of {count:,.0f} values, {how}{others}"
        return Finding("biased-bit", message, log_p[worst], share).among(len(log_p))

    def _alternating(self, lag: int, places: list[int]) -> Finding:
        log_p = self._log_p(lag, places)
        worst, others = _worst(log_p, "the past also shows in")
        share = float(self._ones[lag, worst] / max(self._trials[lag], 1))
        earlier = "the value before" if lag == 1 else f"{lag} values before"
        how = f"differs from that of {earlier} {100 * share:.4g}% of the time, not 50%"
        if share == lag == 1:
            how = "alternates between 0 and 1"
        message = f"bit {worst} {how}{others}"
        return Finding("alternating-bit", message, log_p[worst], share, mechanism=share == 1).among(len(places))

    def _tests(self, lowest: int, fair: range, run: int) -> Iterator[Finding]:
        """Test the bits from `lowest` up for recurrences in `run` words, and the `fair` ones for all else."""
        count = self._trials[0]
        if not count:
            return
        yield from _linear(self._first[:run], range(lowest, self.width))
        if count >= 16 * _LINEAR_RUN:
            yield from _linear(self._last[-run:], range(lowest, self.width))

        stuck = [place for place in fair if self._ones[0, place] in (0, count)]
        bias = self._log_p(0, (place for place in fair if place not in stuck))
        if stuck:
            yield self._stuck(stuck)
        if bias:
            yield self._biased(bias)
        # A biased bit also changes too seldom, which is no news.
        if even := [place for place in bias if bias[place] > _NAMED]:
            yield from (self._alternating(lag, even) for lag in (1, 2))
            yield from _related(self._first, even)

    def of_integers(self, lowest: int) -> Iterator[Finding]:
        """Test the values' own bits, from `lowest` up."""
        return self._tests(lowest, range(lowest, self.width), _LINEAR_RUN)

    def of_floats(self, lowest: int, fair: range, whose: str) -> Iterator[Finding]:
        """Test bits that were taken from other values, and say `whose` they are."""
        return (finding.prefixed(f"of {whose}") for finding in self._tests(lowest, fair, _SHORT_RUN))
