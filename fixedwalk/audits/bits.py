"""Tests of each bit of an integer: stuck, biased, alternating, or linear over GF(2). Bit 0 is the lowest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent
from fixedwalk.audits.scans import gain

__all__ = ["Bits", "Words", "linear_complexity"]

#: This many bits show a recurrence of order up to about 1,024. The Mersenne Twister's is of order 19,937.
_LINEAR_RUN = 2 * 1024 + 64
#: Floats are used as numbers, and SmallCrush sees nothing of a long recurrence in their bits, such as WELL512's. So
#: they are only tried for one of order up to about 128.
_SHORT_RUN = 2 * 128 + 64
_LAGS = (1, 2)
#: After this many values, only every sixteenth piece is compared with its neighbours.
_CLOSELY = 1 << 22
_LOW_BITS = np.uint64(0x0101010101010101)
#: A bit is named beside the worst one if its own p-value, among all the bits, is below this.
_NAMED = 1e-6


@dataclass(frozen=True)
class Words:
    """How stored integers become words of `width` fair bits.

    The bits are the integers' own, in two's complement. If their range, which starts at `low`, is `wider` than
    2^`width`, those past that are left out, and the rest still give every word equally often. The `lost` lowest bits
    were rounded away on the way here.
    """

    width: int
    low: int = 0
    wider: bool = False
    lost: int = 0

    def of(self, stored: Any) -> Any:
        """Return the words of possible values, as uint64."""
        if stored.dtype.kind == "f":
            stored = np.asarray(stored, np.float64)
            stored = np.where(stored >= 2.0**63, stored - 2.0**64, stored).astype(np.int64)
        words = (stored % 2**64 if stored.dtype == object else stored).astype(np.uint64)
        if not self.wider:
            return words
        return words[words - np.uint64(self.low % 2**64) < np.uint64(2**self.width)]


def _planes(words: Any) -> Any:
    """Return the bits of the words, a row for each word."""
    return np.unpackbits(words.astype("<u8").view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")


def _ones(words: Any) -> Floats:
    """Count the ones at each of the 64 places. Each byte of a sum counts one place, in 255 words at a time."""
    whole = words.size // 255 * 255
    counts = _planes(words[whole:]).sum(axis=0, dtype=np.float64)
    rows = words[:whole].reshape(255, -1)
    for shift in range(8 if whole else 0):
        sums = (rows >> np.uint64(shift) & _LOW_BITS).sum(axis=0, dtype=np.uint64)
        counts[shift::8] += sums.astype("<u8").view(np.uint8).reshape(-1, 8).sum(axis=0)
    return np.asarray(counts)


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


def _listed(places: Iterable[int]) -> str:
    """Write increasing places as ``bit 3`` or ``bits 0 to 10, 12``."""
    places = list(places)
    runs: list[list[int]] = []
    for place in places:
        if runs and place == runs[-1][-1] + 1:
            runs[-1].append(place)
        else:
            runs.append([place])
    words = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"{'bits' if len(places) > 1 else 'bit'} {', '.join(words)}"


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


def _others(p_values: dict[int, float], worst: int, words: str) -> str:
    others = [place for place, p_value in p_values.items() if place != worst and p_value * len(p_values) < _NAMED]
    return f"; {words} {_listed(others)}" if others else ""


class Bits:
    """Tallies the bits of words that should be independent and uniform on `width` bits.

    `whose` starts each message, and says whose bits they are if not the values' own. Only `integers` are tried for
    long recurrences.
    """

    def __init__(self, width: int, whose: str = "", *, integers: bool = True) -> None:
        self.width = width
        self._whose = whose
        self._run = _LINEAR_RUN if integers else _SHORT_RUN
        self._count = 0
        self._ones = np.zeros(64)
        #: For each lag, how many pairs were compared, and how often each bit differed.
        self._compared = np.zeros(len(_LAGS))
        self._changes = np.zeros((len(_LAGS), 64))
        self._first = self._last = np.empty(0, np.uint64)
        self._pieces = 0

    def next_is_close(self) -> bool:
        """Count a piece, and say whether it is one of those that get every test."""
        self._pieces += 1
        return self._count < _CLOSELY or self._pieces % 16 == 0

    def add(self, words: Any, close: bool) -> None:
        """Take the next piece of the stream, as uint64. A piece that is left out is simply not tested."""
        self._ones += _ones(words)
        self._count += words.size
        for row, lag in enumerate(_LAGS if close else ()):
            self._changes[row] += _ones(words[lag:] ^ words[:-lag])
            self._compared[row] += max(words.size - lag, 0)
        self._first = np.append(self._first, words[: _LINEAR_RUN - self._first.size])
        self._last = np.append(self._last, words[-_LINEAR_RUN:])[-_LINEAR_RUN:]

    def _finding(self, test: str, message: str, p_value: float, size: float, gained: float | None = None) -> Finding:
        return Finding(test, f"{self._whose}{message}", p_value, size, gain=gained)

    def _stuck(self, stuck: list[int], tries: int) -> Finding:
        groups = [[place for place in stuck if bool(self._ones[place]) == one] for one in (False, True)]
        parts = [
            f"{_listed(places)} {'are' if len(places) > 1 else 'is'} always {value}"
            for value, places in enumerate(groups)
            if places
        ]
        parity = f", so no value is {'even' if self._ones[0] else 'odd'}" if 0 in stuck else ""
        return self._finding("stuck-bit", " and ".join(parts) + parity, tries * 2.0 ** (1 - self._count), len(stuck))

    def _biased(self, p_values: dict[int, float], tries: int) -> Finding:
        worst = max(p_values, key=lambda place: abs(self._ones[place] - self._count / 2))
        ones = float(self._ones[worst])
        share = ones / self._count
        message = (
            f"bit {worst} is 1 in {int(ones):,} of {self._count:,} values, {percent(abs(2 * share - 1))} too "
            f"{'many' if share > 0.5 else 'few'}{_others(p_values, worst, 'there is bias too in')}"
        )
        gained = float(gain(ones, 0.5, self._count))
        return self._finding("biased-bit", message, p_values[worst] * tries, share, gained)

    def _alternating(self, places: list[int], tries: int) -> Finding:
        """Whatever came before, a fair bit differs from an earlier one half of the time, so the count is binomial."""
        scores = np.abs(self._changes - self._compared[:, None] / 2) / np.sqrt(np.maximum(self._compared, 1))[:, None]
        # The shortest lag wins a tie.
        row, column = divmod(int((scores[:, places] * [[1.0], [0.9]]).argmax()), len(places))
        changes, compared = self._changes[row], self._compared[row]
        p_values = {place: pvalues.two_sided(changes[place], compared, 0.5) for place in places}
        worst = places[column]
        share = float(changes[worst] / max(compared, 1))
        earlier = "the value before" if _LAGS[row] == 1 else f"{_LAGS[row]} values before"
        how = f"differs from that of {earlier} {100 * share:.4g}% of the time, not 50%"
        if share == 1 and _LAGS[row] == 1:
            how = "alternates between 0 and 1"
        message = f"bit {worst} {how}{_others(p_values, worst, 'the past also shows in')}"
        return self._finding("alternating-bit", message, p_values[worst] * tries * len(_LAGS), share)

    def _linear(self, planes: Any, places: Iterable[int], tries: int) -> Iterator[Finding]:
        """At most 4^L of the sequences of any length have a recurrence of order L or less."""
        length = len(planes)
        # A bit that is nearly constant has a short recurrence too, and is reported as stuck or biased.
        balanced = [place for place in places if 0.25 <= planes[:, place].mean() <= 0.75]
        orders = {place: linear_complexity(_packed(planes[:, place]), length) for place in balanced}
        if orders:
            p_values = {place: 2.0 ** min(2 * order - length, 0) for place, order in orders.items()}
            worst = min(orders, key=lambda place: orders[place])
            message = (
                f"bit {worst} is linear over GF(2): it follows from its own last {orders[worst]:,} values"
                f"{_others(p_values, worst, 'the same kind of rule gives')}"
            )
            yield self._finding("linear-bit", message, p_values[worst] * tries, orders[worst])

    def _related(self, places: list[int]) -> Iterator[Finding]:
        """Look for bits of a value, and of the next, whose exclusive or is constant."""
        pairs = min(self._first.size // 2, 256)
        planes = _planes(self._first[: 2 * pairs]).reshape(pairs, 2, 64)
        columns = [(word, place) for word in range(2) for place in places]
        found = _constant_sum((_packed(planes[:, word, place]) for word, place in columns), pairs)
        if not found:
            return

        used = [columns[at] for at in found]
        own = [place for word, place in used if word == 0]
        following = [place for word, place in used if word == 1]
        terms = _listed(own or following)
        if own and following:
            terms += f" and the next value's {_listed(following)}"
        message = f"the exclusive or of {terms} is always the same"
        yield self._finding("related-bits", message, 2.0 ** (2 * self.width + 1 - pairs), len(used))

    def evidence(self, places: range, fair_places: range) -> Iterator[Finding]:
        """Test the bits at `places` for recurrences, and those at `fair_places` for all else."""
        if not self._count:
            return
        runs = [self._first[: self._run]]
        if self._count >= 16 * _LINEAR_RUN:
            runs.append(self._last[-self._run :])
        for run in runs:
            yield from self._linear(_planes(run), places, len(places) * len(runs))

        stuck = [place for place in fair_places if self._ones[place] in (0, self._count)]
        moving = [place for place in fair_places if place not in stuck]
        bias = {place: pvalues.two_sided(self._ones[place], self._count, 0.5) for place in moving}
        # A biased bit also changes too seldom, which is no news.
        even = [place for place in moving if bias[place] > _NAMED]
        if stuck:
            yield self._stuck(stuck, len(fair_places))
        if moving:
            yield self._biased(bias, len(fair_places))
        if even:
            yield self._alternating(even, len(fair_places))
            yield from self._related(even)
