"""Tests of dependence along the stream: correlation, periods, positions in a buffer, and batches.

Values and their squares enter by rank. Both ranks are uniform on (−½, ½), hence sub-Gaussian with
their own variance, which makes the bounds here hold at every sample size.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, Timeline, strongest
from fixedwalk.audits.locality import Part, strongest_part
from fixedwalk.audits.shape import splits

__all__ = ["RANK_VARIANCE", "Correlations", "after_extremes", "batches", "far_correlations", "positions", "ranks_of"]

RANK_VARIANCE = 1 / 12
_NAMES = ("values", "squares")
#: Small numbers and the Mersenne Twister's 624, round decimal numbers, and powers of two.
_BUFFERS = (7 * 624, 30_000, 2**16)


def ranks_of(u: Floats) -> Any:
    """Return the centred ranks of the values and of their squares about the centre."""
    ranks = np.empty((2, u.size), np.float32)
    np.subtract(u, 0.5, out=ranks[0], casting="same_kind")
    np.abs(ranks[0], out=ranks[1])
    ranks[1] *= 2
    ranks[1] -= 0.5
    return ranks


def _correlation(test: str, name: str, lag: int, size: float, p_value: float) -> Finding:
    return Finding(test, f"{name} at lag {lag:,} have a rank correlation of {size:.2g}", p_value, size)


def _lag_p_values(sums: Floats, squares: float, count: int) -> Floats:
    """Judge sums of `count` products whose earlier factors have this sum of `squares`. Short lags get more budget."""
    order = np.arange(1.0, sums.size + 1)
    weights = 0.5 / (order * (order + 1)) + 0.5 / sums.size
    return np.asarray(pvalues.martingale(sums, squares * RANK_VARIANCE, count * RANK_VARIANCE**2) / weights)


def _strongest_lag(name: str, sums: Floats, squares: float, count: int) -> Finding:
    """Return the strongest evidence in sums of products at lags from 1 on."""
    p_values = _lag_p_values(sums, squares, count)
    best = int(np.argmin(p_values) if p_values.min() > 0 else np.argmax(np.abs(sums)))
    size = float(sums[best]) / (count * RANK_VARIANCE)
    return _correlation("correlation", name, best + 1, size, float(p_values[best]))


class Correlations:
    """Lagged products within rows of the stream, summed as power spectra."""

    def __init__(self, piece: int) -> None:
        self._row = min(piece, 8192)
        self.lags = max(self._row // 4, 1)
        self._length = fft.next_fast_len(self._row + self.lags, real=True)
        self._timeline = Timeline()
        self._count = 0

    def add(self, u: Floats) -> None:
        """Tally the next uniforms."""
        ranks = ranks_of(u)
        if u.size % self._row:
            ranks = np.pad(ranks, ((0, 0), (0, -u.size % self._row)))
        spectra = fft.rfft(ranks.reshape(2, -1, self._row), self._length)
        parts = spectra.view(np.float32)
        power = np.einsum("kri,kri->ki", parts, parts)
        cross = (spectra[0].conj() * spectra[1]).sum(axis=0)
        tally = np.array([*(power[:, ::2] + power[:, 1::2]), cross.real, cross.imag], np.float64)
        self._timeline.add(tally, u.size)
        self._count += u.size

    def correlogram(self) -> Floats:
        """Return the rank correlations of values and of squares, from lag 1."""
        sums = fft.irfft(self._timeline.total()[:2], self._length)[:, 1 : self.lags + 1]
        return np.asarray(sums / (self._count * RANK_VARIANCE))

    def _judge(self, tally: Floats, count: int) -> Iterator[Finding]:
        values, squares, cross = fft.irfft([tally[0], tally[1], tally[2] + 1j * tally[3]], self._length)
        for name, sums, earlier in (
            ("values", values, values),
            ("squares", squares, squares),
            ("values and later squares", cross, values),
            ("squares and later values", np.roll(cross[::-1], 1), squares),
        ):
            yield _strongest_lag(name, sums[1 : self.lags + 1], earlier[0], count)

    def evidence(self) -> Iterator[Finding]:
        """Test the whole stream. Its parts together get one try more."""
        whole = list(self._judge(self._timeline.total(), self._count))
        yield from whole
        parts = [
            Part(start, stop, strongest(self._judge(tally, stop - start)).among(len(whole)))
            for start, stop, tally in self._timeline.parts()
        ]
        if parts:
            yield strongest_part(parts, strongest(whole))


def _far_lag(name: str, sums: Floats, count: int, first: int) -> Finding:
    """Judge the sums of products of `count` ranks, by lag, from lag `first` on."""
    lag = first + int(np.argmax(np.abs(sums[first:count])))
    p_value = float(_lag_p_values(sums[lag : lag + 1], sums[0], count)[0])
    size = float(sums[lag]) / ((count - lag) * RANK_VARIANCE)
    return _correlation("far-correlation", name, lag, size, p_value).among(count)


def _wave_variances(count: int, length: int) -> Floats:
    """Bound the variance of `count` ranks along a wave, for each frequency but 0 of a transform of this length."""
    # The squared cosines add up to at most n/2 plus half of a Dirichlet kernel.
    steps = np.arange(1, length // 2 + 1)
    kernel = 1 / np.maximum(np.abs(np.sin(2 * np.pi / length * steps, dtype=np.float32)), 1e-30)
    variances: Floats = RANK_VARIANCE * (count + np.minimum(kernel, count)) / 2
    variances[-1] = RANK_VARIANCE * count
    return variances


def far_correlations(u: Floats, first: int) -> Iterator[Finding]:
    """Look at every lag from `first` on, and every period, that fits in `u`."""
    length = fft.next_fast_len(2 * u.size, real=True)
    variances = _wave_variances(u.size, length)
    for name, ranks in zip(_NAMES, ranks_of(u), strict=True):
        power = np.abs(fft.rfft(ranks, length)) ** 2
        yield _far_lag(name, fft.irfft(power, length), u.size, min(first, u.size - 1))

        best = int(np.argmax(power[1:] / variances))
        amplitude = math.sqrt(power[best + 1])
        size = 2 * amplitude / (u.size * math.sqrt(RANK_VARIANCE))
        message = f"{name} rise and fall with period {length / (best + 1):,.6g}, by {size:.2g} of their spread"
        yield Finding("period", message, pvalues.circle_walk(amplitude, variances[best]) * variances.size, size)


class _Position(NamedTuple):
    """The position in buffers of one length whose mean rank is the furthest out. `kind` indexes `_NAMES`."""

    p_value: float
    size: float
    kind: int
    at: int
    length: int


def _oddest_position(sums: Floats, total: int, length: int) -> _Position:
    """Fold the sums by position of `total` ranks to a shorter buffer, and judge them."""
    count = total // length
    means = sums.reshape(2, -1, length).sum(axis=1) / (count * math.sqrt(RANK_VARIANCE))
    kind, at = divmod(int(np.abs(means).argmax()), length)
    size = float(means[kind, at])
    return _Position(4 * length * math.exp(-count * size**2 / 2), size, kind, at, length)


def positions(u: Floats) -> Iterator[Finding]:
    """Test each position within buffers of the usual lengths, which are the divisors of `_BUFFERS`."""
    for buffer in _BUFFERS:
        total = u.size // buffer * buffer
        if total < 16 * buffer:
            continue
        sums = np.zeros((2, buffer))
        step = max(65536 // buffer, 1) * buffer
        for start in range(0, total, step):
            sums += ranks_of(u[start : min(start + step, total)]).reshape(2, -1, buffer).sum(axis=1)

        divisors = np.flatnonzero(buffer % np.arange(2, buffer + 1) == 0) + 2
        odd = min(_oddest_position(sums, total, length) for length in divisors.tolist())
        message = (
            f"{_NAMES[odd.kind]} at position {odd.at + 1:,} of every {odd.length:,} are too "
            f"{'high' if odd.size > 0 else 'low'}, by {abs(odd.size):.2g} of their spread"
        )
        yield Finding("position", message, odd.p_value * divisors.size, odd.size)


def batches(u: Floats) -> Iterator[Finding]:
    """Test whether the sums of batches vary as much as they should: drift, or batches that were centred."""
    whole = u.size // 10 * 10
    tens = np.concatenate(
        [
            ranks_of(u[start : min(start + 100_000, whole)]).reshape(2, -1, 10) @ np.ones(10, np.float32)
            for start in range(0, whole, 100_000)
        ],
        axis=1,
    ).astype(np.float64)
    for name, sums in zip(_NAMES, tens, strict=True):
        length = 10
        while sums.size >= 4:
            total = float(np.einsum("i,i", sums, sums)) / (length * RANK_VARIANCE)
            ratio = total / sums.size
            p_value = 2 * min(pvalues.squares_high(total, sums.size), pvalues.squares_low(total, sums.size))
            message = f"sums of {length:,} {name} in a row have {ratio:.3g} times the variance that they should"
            yield Finding("batches", message, p_value, ratio)
            sums = sums[: sums.size // 10 * 10].reshape(-1, 10).sum(axis=1)
            length *= 10


def after_extremes(u: Floats) -> Iterator[Finding]:
    """Test the values that follow rare ones, which are uniform whatever came before."""
    for name, rare in (("low", u[:-2] < 2.0**-7), ("high", u[:-2] > 1 - 2.0**-7)):
        where = np.flatnonzero(rare)
        for depth in range(7, u.size.bit_length() - 4, 3):
            where = where[np.minimum(u[where], 1 - u[where]) < 2.0**-depth]
            for lag in (1, 2):
                following = u[where + lag]
                for ranks in (following, np.abs(2 * following - 1)):
                    counts = np.bincount(np.minimum(ranks * 16, 15).astype(np.intp), minlength=16)
                    levels = list(splits(counts))
                    # The levels' splits are independent given their parents, so all 15 can be pooled.
                    total = sum(split.squares for split in levels)
                    size = math.sqrt(max(total - 15, 0.0) / max(where.size, 1))
                    message = (
                        f"{lag} after one of the {name}est 1/{2**depth:,} of values, the law is off by about {size:.0%}"
                    )
                    yield Finding("after-extremes", message, pvalues.squares_high(total, 15), size)
