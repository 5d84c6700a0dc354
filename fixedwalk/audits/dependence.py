"""Tests of dependence along the stream: correlation, periods, batches, and repeated blocks.

Values and their squares enter by rank. Both ranks are uniform on (−½, ½), hence sub-Gaussian with
their own variance, which makes the bounds here hold at every sample size.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import fft

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, Timeline, strongest
from fixedwalk.audits.locality import Part, strongest_part
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.shape import splits

__all__ = [
    "RANK_VARIANCE",
    "Correlations",
    "Repeats",
    "after_extremes",
    "batches",
    "far_correlations",
    "hashed_runs",
    "least_bits",
    "positions",
    "ranks_of",
    "run_length",
    "scrambled",
]

RANK_VARIANCE = 1 / 12
_NAMES = ("values", "squares")
#: Small numbers and the Mersenne Twister's 624, round decimal numbers, and powers of two.
_BUFFERS = (7 * 624, 30_000, 2**16)
_ODD = np.uint64(0x9E3779B97F4A7C15)


def ranks_of(u: Floats) -> Any:
    """Return the centred ranks of the values and of their squares about the centre."""
    ranks = np.empty((2, u.size), np.float32)
    np.subtract(u, 0.5, out=ranks[0], casting="same_kind")
    np.abs(ranks[0], out=ranks[1])
    ranks[1] *= 2
    ranks[1] -= 0.5
    return ranks


def _strongest_lag(test: str, name: str, sums: Floats, squares: float, count: int, first: int) -> Finding:
    """Judge sums of products at lags from `first` on. Short lags get more of the budget."""
    order = np.arange(1.0, sums.size + 1)
    weights = 0.5 / (order * (order + 1)) + 0.5 / sums.size
    p_values = pvalues.martingale(sums, squares * RANK_VARIANCE, count * RANK_VARIANCE**2) / weights
    best = int(np.argmin(p_values) if p_values.min() > 0 else np.argmax(np.abs(sums)))
    size = float(sums[best]) / (count * RANK_VARIANCE)
    message = f"{name} at lag {first + best:,} have a rank correlation of {size:.2g}"
    return Finding(test, message, float(p_values[best]), size)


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
            yield _strongest_lag("correlation", name, sums[1 : self.lags + 1], earlier[0], count, 1)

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


def far_correlations(u: Floats, first: int) -> Iterator[Finding]:
    """Look at every lag from `first` on, and every period, that fits in `u`."""
    length = fft.next_fast_len(2 * u.size, real=True)
    for name, ranks in zip(_NAMES, ranks_of(u), strict=True):
        power = np.abs(fft.rfft(ranks, length)) ** 2
        sums = fft.irfft(power, length)
        first = min(first, u.size - 1)
        lag = first + int(np.argmax(np.abs(sums[first : u.size])))
        finding = _strongest_lag("far-correlation", name, sums[lag : lag + 1], sums[0], u.size, lag)
        size = float(sums[lag]) / ((u.size - lag) * RANK_VARIANCE)
        message = f"{name} at lag {lag:,} have a rank correlation of {size:.2g}"
        yield dataclasses.replace(finding, message=message, size=size).among(u.size)
        # The squared cosines add up to at most n/2 plus half of a Dirichlet kernel.
        steps = np.arange(1, power.size)
        kernel = 1 / np.maximum(np.abs(np.sin(2 * np.pi / length * steps, dtype=np.float32)), 1e-30)
        variances = RANK_VARIANCE * (u.size + np.minimum(kernel, u.size)) / 2
        variances[-1] = RANK_VARIANCE * u.size
        best = int(np.argmax(power[1:] / variances))
        amplitude = math.sqrt(power[best + 1])
        size = 2 * amplitude / (u.size * math.sqrt(RANK_VARIANCE))
        message = f"{name} rise and fall with period {length / (best + 1):,.6g}, by {size:.2g} of their spread"
        yield Finding("period", message, pvalues.circle_walk(amplitude, variances[best]) * steps.size, size)


def positions(u: Floats) -> Iterator[Finding]:
    """Test each position within buffers of the usual lengths, which are the divisors of `_BUFFERS`."""
    for buffer in _BUFFERS:
        rows = u.size // buffer
        if rows < 16:
            continue
        sums, step = np.zeros((2, buffer)), max(65536 // buffer, 1) * buffer
        for start in range(0, rows * buffer, step):
            sums += ranks_of(u[start : min(start + step, rows * buffer)]).reshape(2, -1, buffer).sum(axis=1)
        lengths = np.flatnonzero(buffer % np.arange(2, buffer + 1) == 0) + 2
        tries = []
        for length in lengths.tolist():
            count = rows * buffer // length
            means = sums.reshape(2, -1, length).sum(axis=1) / (count * math.sqrt(RANK_VARIANCE))
            kind, at = divmod(int(np.abs(means).argmax()), length)
            size = float(means[kind, at])
            tries.append((4 * length * math.exp(-count * size**2 / 2), size, kind, at, length))
        p_value, size, kind, at, length = min(tries)
        message = (
            f"{_NAMES[kind]} at position {at + 1:,} of every {length:,} are too "
            f"{'high' if size > 0 else 'low'}, by {abs(size):.2g} of their spread"
        )
        yield Finding("position", message, p_value * len(tries), size)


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
            sums, length = sums[: sums.size // 10 * 10].reshape(-1, 10).sum(axis=1), length * 10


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


def hashed_runs(keys: Floats, run: int) -> tuple[Any, Any]:
    """Hash every run of values, and its first half. The two make 128 bits together."""
    halves, length = keys.view(np.uint64), 1
    while 2 * length < run:
        halves, length = scrambled(scrambled(halves[:-length]) + halves[length:]), 2 * length
    return scrambled(scrambled(halves[:-length]) + halves[length:]), halves[:-length]


class Repeats:
    """Finds a run of values that occurs twice, anywhere in the stream, in bounded memory.

    Runs are kept or dropped by their content, so both copies of a repeated run are treated alike.
    No value may be likelier than 2^-`bits`.
    """

    _CAPACITY = 1 << 19

    def __init__(self, bits: float) -> None:
        self._bits = bits
        self._run = run_length(bits)
        self._carried = np.empty(0)
        self._kept: list[Any] = []
        self._size = self._count = self._level = 0
        self._found: tuple[int, int, float] | None = None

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
        hashes, halves = hashed_runs(keys, self._run)
        at = np.flatnonzero(hashes <= np.uint64((2**64 - 1) >> self._level))
        self._kept.append(np.array([hashes[at], halves[at], (at + start).astype(np.uint64)]))
        self._size += at.size
        if self._size > self._CAPACITY:
            kept = self._search()
            self._level += 1
            self._kept = [kept.compress(kept[0] <= np.uint64((2**64 - 1) >> self._level), axis=1)]
            self._size = self._kept[0].shape[1]

    def _search(self) -> Any:
        kept = np.concatenate(self._kept, axis=1)
        ordered = np.sort(kept[0])
        if np.any(ordered[1:] == ordered[:-1]):
            hashes, halves, places = kept[:, np.argsort(kept[0], kind="stable")]
            twice = np.flatnonzero((hashes[1:] == hashes[:-1]) & (halves[1:] == halves[:-1]))
            if twice.size:
                first = twice[np.argmin(places[twice + 1])]
                self._found = int(places[first]), int(places[first + 1]), twice.size * 2.0**self._level
        return kept

    def evidence(self) -> Iterator[Finding]:
        """Report the first repeat that was kept."""
        if self._kept and not self._found:
            self._search()
        if self._found:
            first, second, runs = self._found
            message = (
                f"the stream repeats itself after {second - first:,} values: the run at value {first + 1:,} "
                f"returns at {second + 1:,}, one of at least {max(runs / 2, 1):,.0f} such"
            )
            yield Finding("repeats", message, self._count**2 * 2.0 ** (-self._bits * self._run), second - first)
