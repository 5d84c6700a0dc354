"""Many streams, turned into uniforms, and the tests of each one alone."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import fft

from fixedwalk.audits.battery import HEAD
from fixedwalk.audits.dependence import RANK_VARIANCE, ranks_of
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.fitting import fit_null
from fixedwalk.audits.laws.standard import UNIFORM
from fixedwalk.audits.rivals import Rivals
from fixedwalk.audits.run import audit_randomness
from fixedwalk.audits.screen import Screen, contract
from fixedwalk.audits.settings import Settings
from fixedwalk.audits.sources.base import Source
from fixedwalk.audits.streams.gather import Gathered
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["Bundle"]

#: This many values of each stream are kept as uniforms in full precision.
_EARLY = 320
_BLOCK = 1 << 16


class Bundle:
    """The streams under one null hypothesis.

    Attributes
    ----------
    ranks
        The centred ranks of the values and of their squares, with axes (kind, stream, value).
    early
        The uniforms of each stream's first values.
    """

    def __init__(self, gathered: Gathered, settings: Settings) -> None:
        self.names = gathered.names
        self.stored = gathered.stored
        self.count, self.length = self.stored.shape
        self._gathered = gathered

        # Every stream has a say in how they are read, so that one faulty stream does not decide it.
        first = self.stored[:, : max(HEAD // self.count, 1)].ravel()
        self.reading = settings.reading(self.source([first]), first)
        self._interval = contract(settings.interval, self.reading)
        own = self.null = self.reading.own
        head = self.reading.decode(first)
        self.head = head[own.possible(head)]
        if np.unique(self.head[:: max(self.head.size // 4096, 1)]).size > 1 and self.head.size >= 100:
            nulls = fit_null(own, self.head, whole_range=self.reading.range_bits is not None).nulls
            self.null = Rivals(nulls, self.head).leader

        self.ranks = np.empty((2, self.count, self.length), np.float32)
        self.early = np.empty((self.count, min(self.length, _EARLY)))
        rng = audit_randomness(settings.seed)
        for rows, columns in self._blocks():
            u = self._uniforms(self.values(rows, columns), rng)
            self.ranks[:, rows, columns] = ranks_of(u.ravel()).reshape(2, *u.shape)
            if columns.start == 0:
                self.early[rows] = u[:, :_EARLY]

    def source(self, chunks: Any) -> Source:
        """Return some of the stored values as the source of an ordinary audit."""
        return Source(self._gathered.source, self._gathered.form, iter(chunks))

    def _blocks(self) -> Iterator[tuple[slice, slice]]:
        """Cut the array into blocks that fit a cache."""
        rows = max(_BLOCK // self.length, 1)
        for row in range(0, self.count, rows):
            for column in range(0, self.length, _BLOCK):
                yield slice(row, row + rows), slice(column, column + _BLOCK)

    def values(self, rows: Any, columns: slice = slice(None)) -> Floats:
        """Return some of the values as float64."""
        stored = self.stored[rows, columns]
        return self.reading.decode(stored.ravel()).reshape(stored.shape)

    def _uniforms(self, x: Floats, rng: np.random.Generator) -> Floats:
        """An impossible value gets a fresh uniform, which no test can hold against it."""
        good = self.reading.own.possible(x)
        if good.all():
            return self.null.uniforms(x.ravel(), rng).reshape(x.shape)
        u = rng.random(x.shape)
        u[good] = self.null.uniforms(x[good], rng)
        return u

    @functools.cached_property
    def _serial(self) -> Floats:
        """The clear correlations within streams, of values and of squares, from lag 1. The others are 0."""
        ranks = self.ranks[:, :: max(self.count // 64, 1), :8192].astype(np.float64)
        ranks -= ranks.mean(axis=2, keepdims=True)
        power = np.abs(fft.rfft(ranks, 2 * ranks.shape[2])) ** 2
        sums = fft.irfft(power.sum(axis=1))[:, : ranks.shape[2]]
        correlations = sums[:, 1:] / np.maximum(sums[:, :1], 1e-9)
        return np.where(np.abs(correlations) > 5 / math.sqrt(ranks[0].size), correlations, 0.0)

    def widening(self, power: int) -> float:
        """Return how much correlation within streams widens a sum of ranks (`power` 1) or of their products (2).

        It is at least 1. Without it, that fault of all the streams would be blamed on a few.
        """
        return math.sqrt(1 + 2 * max(float((self._serial**power).sum(axis=1).max()), 0.0))

    @property
    def scale_words(self) -> str:
        """What a message must add if it is about the uniforms, and not the values themselves."""
        return "" if self.null.law is UNIFORM else ", on the scale of the CDF"

    def listed(self, streams: Sequence[int]) -> str:
        """Name two or more streams."""
        names = [self.names[stream] for stream in streams[:4]]
        last = names.pop() if len(streams) <= 4 else f"{len(streams) - 4:,} more"
        return f"{', '.join(names)} and {last}"

    def screened(self) -> Iterator[StreamFinding]:
        """Find impossible values and excluded ends."""
        for stream, name in enumerate(self.names):
            screen = Screen(self.reading, self._interval)
            screen.keep(self.values(stream))
            yield from (StreamFinding.about(finding.prefixed(name), stream) for finding in screen.findings())

    def _oddity(self, stream: int, kind: int, size: float) -> str:
        x = self.values(stream)
        if x.min() == x.max():
            return f"is constant: all its values are {self.stored[stream, 0]}"
        more, less = ("spread out", "close together") if kind else ("high", "low")
        how = more if size > 0 else less
        with np.errstate(all="ignore"):
            figures = f"their mean is {np.nanmean(x):.6g} and their standard deviation {np.nanstd(x):.4g}"
        return f"has values that lie too {how}, unlike most of the streams: {figures}"

    def odd_streams(self, level: float) -> Iterator[StreamFinding]:
        """Find streams that stray both from the law and from the others. A common fault is left to other tests."""
        scores = self.ranks.sum(axis=2, dtype=np.float64) / (math.sqrt(self.length * RANK_VARIANCE) * self.widening(1))
        strays = np.minimum(np.abs(scores), np.abs(scores - np.median(scores, axis=1, keepdims=True)))
        p_values = 2 * scores.size * np.exp(-(strays.max(axis=0) ** 2) / 2)
        for stream in np.flatnonzero(p_values <= level).tolist():
            kind = int(strays[:, stream].argmax())
            size = float(scores[kind, stream]) * self.widening(1) / math.sqrt(self.length)
            message = f"{self.names[stream]} {self._oddity(stream, kind, size)}"
            yield StreamFinding("odd-stream", message, float(p_values[stream]), size, (stream,))
