"""Runs of values that occur twice, found by their hashes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Finding, Floats, Sketch
from fixedwalk.audits.nulls import Null

__all__ = ["Repeats", "scrambled"]

_ODD = np.uint64(0x9E3779B97F4A7C15)


def scrambled(values: Any) -> Any:
    """Map the 64 bits of each value one to one, so that every bit reaches the top of its image."""
    mixed = values.view(np.uint64) >> 32
    mixed ^= values.view(np.uint64)
    mixed *= _ODD
    return mixed


class Repeats:
    """Finds runs of values that occur twice, anywhere in a stream that starts with `head`.

    A run is long enough to carry 96 bits. About `capacity` runs are kept, chosen by their hashes, so that copies are
    treated alike.
    """

    def __init__(self, null: Null, head: Floats, capacity: int = 1 << 19) -> None:
        # A source that is coarser than the null has likelier values.
        counts = np.unique(head[: 1 << 17], return_counts=True)[1]
        seen = counts.max() / counts.sum() if np.any(counts > 8) else max(counts.sum(), 1) ** -1.5
        self._bits = -math.log2(max(null.largest_mass, seen))
        self.run = max(1 << math.ceil(math.log2(96 / max(self._bits, 0.1))), 2)
        self._capacity = capacity
        self._carried = np.empty(0)
        self._count = self._held = 0
        #: A column for each run. The rows are its hash, that of its first half, and its place.
        self._kept = [np.empty((3, 0), np.uint64)]
        self._one_in = 1

    @property
    def log_p(self) -> float:
        """The log of the chance that any run comes twice."""
        return 2 * math.log(self._count) - self._bits * self.run * math.log(2)

    def add(self, keys: Floats) -> None:
        """Take the next values."""
        start = self._count - self._carried.size
        self._count += keys.size
        keys = np.append(self._carried, keys)
        self._carried = keys[1 - self.run :]
        hashes = scrambled(scrambled(keys))
        for doublings in range(self.run.bit_length() - 1):
            halves, length = hashes, 1 << doublings
            hashes = halves[:-length] * (_ODD + 8 * doublings + 6) + halves[length:]
        at = np.flatnonzero(hashes <= (2**64 - 1) // self._one_in)
        self._kept.append(np.array([hashes[at], halves[at], (at + start).astype(np.uint64)]))
        self._held += at.size + 8  # An empty array takes room too.

        if self._held > self._capacity:
            kept = np.hstack(self._kept)
            thinner = kept.compress(kept[0] <= (2**63 - 1) // self._one_in, axis=1)
            # A short cycle has few hashes, which thinning would take all at once or leave all in.
            if 4 * thinner.size > kept.size:
                kept = thinner
                self._one_in *= 2
            self._kept = [kept[:, : self._capacity * 3 // 4]]
            self._held = self._kept[0].shape[1]

    def pairs(self) -> tuple[Any, Any]:
        """Return the place of each kept run that comes again, and the place at which it next does."""
        kept = np.hstack(self._kept)
        # Only runs that share a slot of a table need to be sorted.
        slots = (kept[0] % (4 * kept.shape[1] + 1)).view(np.int64)
        kept = kept.compress(np.bincount(slots)[slots] > 1, axis=1)
        hashes, halves, places = kept[:, np.argsort(kept[0], kind="stable")].view(np.int64)
        twice = np.flatnonzero((hashes[1:] == hashes[:-1]) & (halves[1:] == halves[:-1]))
        return places[twice], places[twice + 1]

    def evidence(self) -> Iterator[Finding]:
        """Report the first repeat that was kept."""
        places, again = self.pairs()
        if places.size:
            first, second = places[again.argmin()], again.min()
            message = (
                f"the stream repeats itself after {second - first:,} values: the run at value {first + 1:,} "
                f"returns at {second + 1:,}, one of at least {max(places.size * self._one_in / 2, 1):,.0f} such"
            )
            # Repeated runs make ties, which then say nothing of resolution.
            explains = ("ties", "spacings", "inputs")
            sketch = Sketch(places + 1, again + 1, "where a run comes", "where it comes again")
            yield Finding(
                "repeats", message, self.log_p, second - first, mechanism=True, explains=explains, sketch=sketch
            )
