"""Runs of values that occur twice, found by their hashes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.audits.findings import Finding, Floats
from fixedwalk.audits.nulls import Null

__all__ = ["Repeats", "kept_runs", "least_bits", "run_length", "same_as_next", "scrambled"]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_LARGEST_HASH = 2**64 - 1


def scrambled(words: Any) -> Any:
    """Map 64-bit words one to one, so that every bit of a word reaches the top of its image."""
    mixed = words >> np.uint64(32)
    mixed ^= words
    mixed *= _ODD
    return mixed


def least_bits(null: Null, head: Floats) -> float:
    """Return minus log₂ of the largest mass of a value. A source that is coarser than the null has fewer."""
    commonest = int(np.unique(head, return_counts=True)[1].max())
    seen = math.log2(head.size / commonest) if commonest > 8 else 1.5 * math.log2(head.size)
    return min(null.least_bits, seen)


def run_length(bits: float) -> int:
    """Return how many values carry 96 bits, if none is likelier than 2^-`bits`. It is a power of two, up to 1,024."""
    return max(1 << math.ceil(math.log2(96 / max(bits, 0.1))), 2)


def kept_runs(keys: Floats, run: int, *, one_in: int, start: int) -> Any:
    """Hash every run of values, and keep about `one_in` of them by their content, so that copies are treated alike.

    The result has a column for each, and three rows: the run's hash, that of its first half, and its place, counted
    from `start`. The two hashes make 128 bits together.
    """
    halves = keys.view(np.uint64)
    length = 1
    while 2 * length < run:
        halves = scrambled(scrambled(halves[:-length]) + halves[length:])
        length *= 2
    hashes = scrambled(scrambled(halves[:-length]) + halves[length:])
    at = np.flatnonzero(hashes <= np.uint64(_LARGEST_HASH // one_in))
    return np.array([hashes[at], halves[at], (at + start).astype(np.uint64)])


def same_as_next(runs: Any) -> tuple[Any, Any]:
    """Return the place of each of some `kept_runs` that comes again, and the place at which it next does."""
    ordered = np.sort(runs[0])
    if not np.any(ordered[1:] == ordered[:-1]):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    hashes, halves, places = runs[:, np.argsort(runs[0], kind="stable")]
    twice = np.flatnonzero((hashes[1:] == hashes[:-1]) & (halves[1:] == halves[:-1]))
    return places[twice].astype(np.int64), places[twice + 1].astype(np.int64)


class _Repeat(NamedTuple):
    """The places of a run and of its copy, and an estimate of how many runs have copies."""

    first: int
    second: int
    runs: float


class Repeats:
    """Finds a run of values that occurs twice, anywhere in the stream, in bounded memory.

    No value may be likelier than 2^-`bits`.
    """

    _CAPACITY = 1 << 19

    def __init__(self, bits: float) -> None:
        self._bits = bits
        self._run = run_length(bits)
        self._carried = np.empty(0)
        self._count = 0
        self._kept: list[Any] = []
        self._kept_count = 0
        self._one_in = 1
        self._found: _Repeat | None = None

    def add(self, keys: Floats) -> None:
        """Take the next values."""
        start = self._count - self._carried.size
        self._count += keys.size
        if self._found:
            return
        keys = np.concatenate([self._carried, keys])
        self._carried = keys[1 - self._run :]
        if keys.size < self._run:
            return

        self._kept.append(kept_runs(keys, self._run, one_in=self._one_in, start=start))
        self._kept_count += self._kept[-1].shape[1]
        if self._kept_count > self._CAPACITY:
            kept = np.concatenate(self._kept, axis=1)
            self._search(kept)
            self._one_in *= 2
            self._kept = [kept.compress(kept[0] <= np.uint64(_LARGEST_HASH // self._one_in), axis=1)]
            self._kept_count = self._kept[0].shape[1]

    def _search(self, kept: Any) -> None:
        places, again = same_as_next(kept)
        if places.size:
            soonest = again.argmin()
            self._found = _Repeat(int(places[soonest]), int(again[soonest]), float(places.size * self._one_in))

    def evidence(self) -> Iterator[Finding]:
        """Report the first repeat that was kept."""
        if self._kept and not self._found:
            self._search(np.concatenate(self._kept, axis=1))
        if self._found:
            first, second, runs = self._found
            message = (
                f"the stream repeats itself after {second - first:,} values: the run at value {first + 1:,} "
                f"returns at {second + 1:,}, one of at least {max(runs / 2, 1):,.0f} such"
            )
            yield Finding("repeats", message, self._count**2 * 2.0 ** (-self._bits * self._run), second - first)
