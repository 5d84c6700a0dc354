"""Tests of dependence along the stream: correlation, periods, positions in a buffer, and batches.

Values and their squares enter by rank. Both ranks are uniform on (−½, ½), hence sub-Gaussian with
their own variance, which makes the bounds here hold at every sample size.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import fft

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, strongest
from fixedwalk.audits.shape import chi_squares
from fixedwalk.audits.timeline import Timeline

__all__ = [
    "RANKED",
    "RANK_VARIANCE",
    "Correlations",
    "after_extremes",
    "batches",
    "far_correlations",
    "positions",
    "ranks_of",
]

RANK_VARIANCE = 1 / 12
#: What the rows of `ranks_of` are the ranks of.
RANKED = ("values", "squares")
#: Small numbers and the Mersenne Twister's 624, round decimal numbers, and powers of two.
_BUFFERS = (7 * 624, 30_000, 2**16)


def ranks_of(u: Floats) -> Any:
    """Return the centred ranks of the values and of their squares about the centre, along a new first axis."""
    ranks = np.empty((2, *u.shape), np.float32)
    np.subtract(u, 0.5, out=ranks[0], casting="same_kind")
    np.abs(ranks[0], out=ranks[1])
    ranks[1] *= 2
    ranks[1] -= 0.5
    return ranks


def _strongest_lag(test: str, name: str, sums: Floats, first: int, squares: float, count: int) -> Finding:
    """Judge sums of products at lags from `first` on, whose earlier factors have this sum of `squares`."""
    # Short lags get more of the budget.
    lags = np.arange(first, first + sums.size)
    weights = 0.5 / (lags * (lags + 1.0)) + 0.5 / sums.size
    log_p = pvalues.martingale(sums, squares * RANK_VARIANCE, count * RANK_VARIANCE**2) - np.log(weights)
    best = log_p.argmin()
    size = float(sums[best] / ((count - lags[best]) * RANK_VARIANCE))
    return Finding(test, f"{name} at lag {lags[best]:,} have a rank correlation of {size:.2g}", log_p[best], size)


class Correlations:
    """Lagged products within rows of the stream, summed as power spectra."""

    def __init__(self, piece: int) -> None:
        self._row = min(piece, 8192)
        self.lags = self._row // 4
        self._length = fft.next_fast_len(self._row + self.lags, real=True)
        self._timeline = Timeline()

    def add(self, u: Floats) -> None:
        """Tally the next uniforms."""
        rows = np.pad(ranks_of(u), ((0, 0), (0, -u.size % self._row))).reshape(2, -1, self._row)
        spectra = fft.rfft(rows, self._length)
        # Values with values, squares with squares, and values with squares.
        tally = [(spectra[a].conj() * spectra[b]).sum(axis=0) for a, b in ((0, 0), (1, 1), (0, 1))]
        self._timeline.add(np.array(tally, np.complex128), u.size)

    def correlogram(self) -> Floats:
        """Return the rank correlations of values and of squares, from lag 1."""
        tally, count = self._timeline.total()
        return np.asarray(fft.irfft(tally[:2], self._length)[:, 1 : self.lags + 1] / (count * RANK_VARIANCE))

    def _tests(self, tally: Floats, count: int) -> Iterator[Finding]:
        values, squares, cross = fft.irfft(tally, self._length)
        for name, sums, earlier in (
            ("values", values[1:], values),
            ("squares", squares[1:], squares),
            ("values and later squares", cross[1:], values),
            ("squares and later values", cross[::-1], squares),
        ):
            yield _strongest_lag("correlation", name, sums[: min(self.lags, count - 1)], 1, earlier[0], count)

    def evidence(self) -> Iterator[Finding]:
        """Test the whole stream, and its parts."""
        whole = list(self._tests(*self._timeline.total()))
        yield from whole
        least = min(finding.log_p for finding in whole)
        yield from self._timeline.local_evidence(lambda tally, count: strongest(self._tests(tally, count + 1)), least)


def far_correlations(u: Floats, first: int) -> Iterator[Finding]:
    """Look at every lag from `first` on, and every period, that fits in `u`."""
    length = fft.next_fast_len(2 * u.size, real=True)
    first = min(first, u.size - 1)
    # The squared cosines of a wave add up to at most n/2 plus half of a Dirichlet kernel.
    sines = np.sin(2 * np.pi / length * np.arange(1, length // 2 + 1), dtype=np.float32)
    variances = RANK_VARIANCE * (u.size + 1 / np.maximum(np.abs(sines), 1 / u.size)) / 2
    for name, ranks in zip(RANKED, ranks_of(u), strict=True):
        power = np.abs(fft.rfft(ranks, length)) ** 2
        sums = fft.irfft(power, length)
        yield _strongest_lag("far-correlation", name, sums[first : u.size], first, sums[0], u.size)

        best = np.argmax(power[1:] / variances)
        amplitude = math.sqrt(power[best + 1])
        size = 2 * amplitude / (u.size * math.sqrt(RANK_VARIANCE))
        message = f"{name} rise and fall with period {length / (best + 1):,.6g}, by {size:.2g} of their spread"
        yield Finding("period", message, float(pvalues.circle_walk(amplitude, variances[best])), size).among(sines.size)


def positions(ranks: Any) -> Iterator[Finding]:
    """Test each position within buffers of the usual lengths, which are the divisors of `_BUFFERS`."""
    for buffer in _BUFFERS:
        total = ranks.shape[1] // buffer * buffer
        if total < 16 * buffer:
            continue
        sums = ranks[:, :total].reshape(2, -1, buffer).sum(axis=1).astype(np.float64)
        for length in (np.flatnonzero(buffer % np.arange(2, buffer + 1) == 0) + 2).tolist():
            count = total // length
            means = sums.reshape(2, -1, length).sum(axis=1) / (count * math.sqrt(RANK_VARIANCE))
            kind, at = divmod(np.abs(means).argmax(), length)
            size = float(means[kind, at])
            message = (
                f"{RANKED[kind]} at position {at + 1:,} of every {length:,} are too "
                f"{'high' if size > 0 else 'low'}, by {abs(size):.2g} of their spread"
            )
            yield Finding("position", message, -count * size**2 / 2, size).among(4 * length)


def batches(ranks: Any) -> Iterator[Finding]:
    """Test whether the sums of batches vary as much as they should: drift, or batches that were centred."""
    for name, sums in zip(RANKED, ranks, strict=True):
        length = 1
        while sums.size >= 40:
            sums = sums[: sums.size // 10 * 10].reshape(-1, 10) @ np.ones(10, np.float32)
            length *= 10
            total = float(np.square(sums).sum(dtype=np.float64)) / (length * RANK_VARIANCE)
            ratio = total / sums.size
            log_p = min(pvalues.squares_high(total, sums.size), pvalues.squares_low(total, sums.size))
            message = f"sums of {length:,} {name} in a row have {ratio:.3g} times the variance that they should"
            yield Finding("batches", message, log_p, ratio).among(2)


def after_extremes(u: Floats) -> Iterator[Finding]:
    """Test the values that follow rare ones, which are uniform whatever came before."""
    for name, rare in (("low", u[:-2] < 2.0**-7), ("high", u[:-2] > 1 - 2.0**-7)):
        where = np.flatnonzero(rare)
        for depth, lag in itertools.product(range(7, u.size.bit_length() - 4, 3), (1, 2)):
            where = where[np.minimum(u[where], 1 - u[where]) < 2.0**-depth]
            for ranks in ranks_of(u[where + lag]):
                counts = np.histogram(ranks, 16, (-0.5, 0.5))[0]
                # The levels' splits are independent given their parents, so all 15 can be pooled.
                total = sum(level.squares for level in chi_squares(counts))
                size = math.sqrt(max(total - 15, 0.0) / max(where.size, 1))
                message = (
                    f"{lag} after one of the {name}est 1/{2**depth:,} of values, the law is off by about {size:.0%}"
                )
                yield Finding("after-extremes", message, pvalues.squares_high(total, 15), size)
