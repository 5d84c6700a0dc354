"""Runs of values that occur twice, found by their hashes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Finding, Floats
from fixedwalk.audits.nulls import Null

__all__ = ["Repeats", "scrambled"]

_ODD = np.uint64(0x9E3779B97F4A7C15)


def scrambled(words: Any) -> Any:
    """Map 64-bit words one to one, so that every bit of a word reaches the top of its image."""
    mixed = words >> 32
    mixed ^= words
    mixed *= _ODD
    return mixed


class Repeats:
    """Finds runs of values that occur twice, anywhere in a stream that starts with `head`.

    A run is long enough to carry 96 bits. At most `capacity` runs are kept, chosen by their hashes, so that copies are
    treated alike.
    """

    def __init__(self, null: Null, head: Floats, capacity: int = 1 << 19) -> None:
        # A source that is coarser than the null has likelier values.
        commonest = np.unique(head, return_counts=True)[1].max(initial=0)
        seen = commonest / head.size if commonest > 8 else max(head.size, 1) ** -1.5
        self._bits = -math.log2(max(null.largest_mass, seen))
        self.run = max(1 << math.ceil(math.log2(96 / max(self._bits, 0.1))), 2)
        self._capacity = capacity
        self._carried = np.empty(0)
        self._count = 0
        #: A column for each run. The rows are its hash, that of its first half, and its place.
        self._kept = [np.empty((3, 0), np.uint64)]
        self._one_in = 1
        self._found: Finding | None = None

    @property
    def log_p(self) -> float:
        """The log of the chance that any run comes twice."""
        return 2 * math.log(self._count) - self._bits * self.run * math.log(2)

    def add(self, keys: Floats) -> None:
        """Take the next values."""
        start = self._count - self._carried.size
        self._count += keys.size
        keys = np.concatenate([self._carried, keys])
        self._carried = keys[1 - self.run :]
        hashes = keys.view(np.uint64)
        for doublings in range(self.run.bit_length() - 1):
            halves, length = hashes, 1 << doublings
            hashes = scrambled(scrambled(halves[:-length]) + halves[length:])
        at = np.flatnonzero(hashes <= (2**64 - 1) // self._one_in)
        self._kept.append(np.array([hashes[at], halves[at], (at + start).astype(np.uint64)]))

        if sum(kept.shape[1] for kept in self._kept) > self._capacity or len(self._kept) > 256:
            self._thin()

    def _thin(self) -> None:
        kept = np.concatenate(self._kept, axis=1)
        self._kept = [kept]
        if kept.shape[1] > self._capacity:
            self._found = self._found or next(self.evidence(), None)
            self._one_in *= 2
            # Runs of zeros have the hash 0, which no thinning removes.
            self._kept = [kept.compress(kept[0] <= (2**64 - 1) // self._one_in, axis=1)[:, : self._capacity * 3 // 4]]

    def pairs(self) -> tuple[Any, Any]:
        """Return the place of each kept run that comes again, and the place at which it next does."""
        kept = np.concatenate(self._kept, axis=1)
        ordered = np.sort(kept[0])
        # This spares a sound stream the slower sort.
        kept = kept[:, np.isin(kept[0], ordered[1:][ordered[1:] == ordered[:-1]])]
        hashes, halves, places = kept[:, np.argsort(kept[0], kind="stable")].view(np.int64)
        twice = np.flatnonzero((hashes[1:] == hashes[:-1]) & (halves[1:] == halves[:-1]))
        return places[twice], places[twice + 1]

    def evidence(self) -> Iterator[Finding]:
        """Report the first repeat that was kept."""
        places, again = self.pairs()
        if self._found:
            yield self._found
        elif places.size:
            first, second = int(places[again.argmin()]), int(again.min())
            message = (
                f"the stream repeats itself after {second - first:,} values: the run at value {first + 1:,} "
                f"returns at {second + 1:,}, one of at least {max(places.size * self._one_in / 2, 1):,.0f} such"
            )
            # Repeated runs make ties, which then say nothing of resolution.
            explains = ("ties", "spacings", "inputs")
            yield Finding("repeats", message, self.log_p, second - first, mechanism=True, explains=explains)
