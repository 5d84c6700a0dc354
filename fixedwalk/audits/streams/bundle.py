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
from fixedwalk.audits.fitting import fit_nulls
from fixedwalk.audits.grid_nulls import NullSelection
from fixedwalk.audits.laws.standard import UNIFORM
from fixedwalk.audits.reading import choose_reading
from fixedwalk.audits.run import TESTABLE
from fixedwalk.audits.screen import ValueScreen
from fixedwalk.audits.settings import Settings
from fixedwalk.audits.sources.base import ValueSource
from fixedwalk.audits.streams.gather import Gathered
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["StreamBundle", "odd_streams"]

#: This many values of each stream are kept as uniforms in full precision.
_EARLY = 320


class StreamBundle:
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
        self._interval = settings.interval

        # Every stream has a say in how they are read, so that one faulty stream does not decide it.
        first = self.stored[:, : max(HEAD // self.count, 1)].ravel()
        self.reading = choose_reading(self.source([first]), first, settings)
        own = self.null = self.reading.own
        head = self.reading.decode(first)
        self.head = head[own.possible(head)]
        if self.head.size >= TESTABLE and np.ptp(self.head):
            nulls = fit_nulls(own, self.head, whole_range=bool(self.reading.range_bits))
            self.null = NullSelection(nulls, self.head).likeliest
        #: What a message must add if it is about the uniforms, and not the values themselves.
        self.scale_words = "" if own.law is UNIFORM else ", on the scale of the CDF"

        self.ranks = np.empty((2, self.count, self.length), np.float32)
        self.early = np.empty((self.count, min(self.length, _EARLY)))
        rng = settings.randomness()
        for stream in range(self.count):
            x = self.values(stream)
            good = own.possible(x)
            # An impossible value gets a fresh uniform, which no test can hold against it.
            u = rng.random(x.size)
            u[good] = self.null.uniforms(x[good], rng)
            self.ranks[:, stream] = ranks_of(u)
            self.early[stream] = u[:_EARLY]

    def source(self, chunks: Any) -> ValueSource:
        """Return some of the stored values as the source of an ordinary audit."""
        return ValueSource(self._gathered.source, self._gathered.form, iter(chunks))

    def values(self, stream: int) -> Floats:
        """Return one stream as float64."""
        return self.reading.decode(self.stored[stream])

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

    def listed(self, streams: Sequence[int]) -> str:
        """Name two or more streams."""
        names = [self.names[stream] for stream in streams[:4]]
        last = names.pop() if len(streams) <= 4 else f"{len(streams) - 4:,} more"
        return f"{', '.join(names)} and {last}"

    def screened(self) -> Iterator[StreamFinding]:
        """Find impossible values and excluded ends."""
        for stream, name in enumerate(self.names):
            screen = ValueScreen(self.reading, self._interval)
            screen.add(self.values(stream))
            yield from (StreamFinding.about(finding.prefixed(name), stream) for finding in screen.findings())


def odd_streams(bundle: StreamBundle, streams: Any) -> Iterator[StreamFinding]:
    """Find streams that stray both from the law and from the others. A common fault is left to other tests."""
    sizes = bundle.ranks.mean(axis=2, dtype=np.float64) / math.sqrt(RANK_VARIANCE)
    strays = np.minimum(np.abs(sizes), np.abs(sizes - np.median(sizes, axis=1, keepdims=True)))
    log_p = math.log(2 * sizes.size) - bundle.length * (strays.max(axis=0) / bundle.widening(1)) ** 2 / 2
    for stream in streams[log_p[streams] < 0].tolist():
        kind = strays[:, stream].argmax()
        size = float(sizes[kind, stream])
        how = (("low", "high"), ("close together", "spread out"))[kind][size > 0]
        x = bundle.values(stream)
        with np.errstate(all="ignore"):
            figures = f"their mean is {np.nanmean(x):.6g} and their standard deviation {np.nanstd(x):.4g}"
        message = f"has values that lie too {how}, unlike most of the streams: {figures}"
        if x.min() == x.max():
            message = f"is constant: all its values are {bundle.stored[stream, 0]}"
        yield StreamFinding(
            "odd-stream", f"{bundle.names[stream]} {message}", log_p[stream], size, (stream,), kind="shape"
        )
