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
from fixedwalk.audits.findings import SEEN, Finding, Floats, Sketch, strongest
from fixedwalk.audits.shape import chi_squares
from fixedwalk.audits.timeline import Timeline

__all__ = ["RANKED", "RANK_VARIANCE", "Correlations", "after_extremes", "far_correlations", "folds", "ranks_of"]

RANK_VARIANCE = 1 / 12
#: What the rows of `ranks_of` are the ranks of.
RANKED = ("values", "squares")
#: Small numbers and the Mersenne Twister's 624, round decimal numbers, and powers of two.
_BUFFERS = (7 * 624, 30_000, 2**16)


def ranks_of(u: Floats) -> Any:
    """Return the centred ranks of the values and of their squares about the centre, along a new first axis."""
    values, squares = ranks = np.empty((2, *u.shape), np.float32)
    np.subtract(u, 0.5, out=values, dtype=np.float32)
    np.abs(values, out=squares)
    squares *= 2
    squares -= 0.5
    return ranks


def _strongest_lag(test: str, name: str, sums: Floats, first: int, squares: float, count: int) -> Finding:
    """Judge sums of products at lags from `first` on, whose earlier factors have this sum of `squares`."""
    # Short lags get more of the budget.
    lags = np.arange(first, first + sums.size)
    weights = 0.5 / (lags * (lags + 1.0)) + 0.5 / sums.size
    log_p = pvalues.martingale(sums, squares * RANK_VARIANCE, count * RANK_VARIANCE**2) - np.log(weights)
    best = log_p.argmin()
    size = sums[best] / ((count - lags[best]) * RANK_VARIANCE)
    message = f"{name} at lag {lags[best]:,} have a rank correlation of {size:.2g}"
    return Finding(test, message, log_p[best], size, sketch=Sketch(lags, sums, "lag", "sum of products of ranks"))


class Correlations:
    """Lagged products within rows of the stream, summed as power spectra."""

    def __init__(self, piece: int) -> None:
        self._row = min(piece, 8192)
        self.lags = self._row // 4
        self._length = fft.next_fast_len(self._row + self.lags, real=True)
        self._timeline = Timeline()

    def add(self, ranks: Any) -> None:
        """Tally the next ranks."""
        count = ranks.shape[1]
        if count % self._row:
            ranks = np.pad(ranks, ((0, 0), (0, -count % self._row)))
        spectra = fft.rfft(ranks.reshape(2, -1, self._row), self._length)
        # Values with values, squares with squares, and values with squares.
        tally = [(spectra[a].conj() * spectra[b]).sum(axis=0) for a, b in ((0, 0), (1, 1), (0, 1))]
        self._timeline.add(np.array(tally, np.complex128), count)

    def correlogram(self) -> Floats:
        """Return the rank correlations of values and of squares, from lag 1."""
        sums: Floats = fft.irfft(self._timeline.total[:2], self._length)
        return sums[:, 1 : self.lags + 1] / (self._timeline.count * RANK_VARIANCE)

    def _test(self, tally: Floats, count: int) -> Finding:
        values, squares, cross = fft.irfft(tally, self._length)
        return strongest(
            _strongest_lag("correlation", name, sums[: min(self.lags, count)], 1, max(earlier[0], 0), count + 1)
            for name, sums, earlier in (
                ("values", values[1:], values),
                ("squares", squares[1:], squares),
                ("values and later squares", cross[1:], values),
                ("squares and later values", cross[::-1], squares),
            )
        )

    def evidence(self) -> list[Finding]:
        """Test the whole stream, and its parts."""
        whole = self._test(self._timeline.total, self._timeline.count)
        return [whole, self._timeline.local_evidence(self._test, whole.log_p)]


def far_correlations(name: str, ranks: Any, first: int) -> Iterator[Finding]:
    """Look at every lag from `first` on, and every period, that fits in one row of ranks."""
    count = ranks.size
    first = min(first, count - 1)
    length = fft.next_fast_len(2 * count, real=True)
    power = np.abs(fft.rfft(ranks, length)) ** 2
    sums = fft.irfft(power, length)
    yield _strongest_lag("far-correlation", name, sums[first:count], first, sums[0], count)

    # The squared cosines of a wave add up to at most n/2 plus half of a Dirichlet kernel.
    periods = length / np.arange(1, power.size, dtype=np.float32)
    variances = RANK_VARIANCE * (count + 1 / np.maximum(np.sin(2 * np.pi / periods), 1 / count)) / 2
    best = np.argmax(power[1:] / variances)
    amplitude = math.sqrt(power[best + 1])
    size = 2 * amplitude / (count * math.sqrt(RANK_VARIANCE))
    message = f"{name} rise and fall with period {periods[best]:,.6g}, by {size:.2g} of their spread"
    sketch = Sketch(1 / periods, power[1:], "1 / period", "power")
    yield Finding("period", message, pvalues.circle_walk(amplitude, variances[best]), size, sketch=sketch).among(
        periods.size
    )


def folds(name: str, ranks: Any, start: int) -> Iterator[Finding]:
    """Fold one row of ranks, from value `start` on, into batches, and test the sums down them and along them.

    The first show a bad position in a buffer whose length divides one of `_BUFFERS`. The second show drift, or
    batches that were centred.
    """
    for buffer in _BUFFERS:
        total = ranks.size // buffer * buffer
        sums = np.roll(ranks[:total].reshape(-1, buffer).sum(axis=0).astype(np.float64), start)
        lengths = np.flatnonzero(buffer % np.arange(2, buffer + 1) == 0) + 2
        for length in lengths.tolist() if total >= 16 * buffer else ():
            means = sums.reshape(-1, length).sum(axis=0) * (length / total / math.sqrt(RANK_VARIANCE))
            at = np.abs(means).argmax()
            size = means[at]
            message = (
                f"{name} at position {at + 1:,} of every {length:,} are too "
                f"{'high' if size > 0 else 'low'}, by {abs(size):.2g} of their spread"
            )
            sketch = Sketch(np.arange(length) + 1, means, "position", "mean rank")
            yield Finding("position", message, -total / length * size**2 / 2, size, sketch=sketch).among(2 * length)

    length = 1
    while ranks.size >= 50:
        # Batches are counted from the start of the stream.
        ranks, start = ranks[-start % 10 :], -(-start // 10)
        ranks = ranks[: ranks.size // 10 * 10].reshape(-1, 10) @ np.ones(10, np.float32)
        length *= 10
        squares = np.square(ranks).sum(dtype=np.float64) / (length * RANK_VARIANCE)
        ratio = squares / ranks.size
        message = f"sums of {length:,} {name} in a row have {ratio:.3g} times the variance that they should"
        sketch = Sketch(SEEN, [ratio, 1], "", "variance of the sums")
        yield Finding("batches", message, pvalues.squares(squares, ranks.size), ratio, sketch=sketch)


def after_extremes(u: Floats) -> Iterator[Finding]:
    """Test the values that follow rare ones, which are uniform whatever came before."""
    for name, rare in (("low", u[:-2] < 2.0**-7), ("high", u[:-2] > 1 - 2.0**-7)):
        where = np.flatnonzero(rare)
        for depth, lag in itertools.product(range(7, u.size.bit_length() - 4, 3), (1, 2)):
            where = where[np.abs(u[where] - 0.5) > 0.5 - 2.0**-depth]
            for ranks in ranks_of(u[where + lag]):
                # The levels' splits are independent given their parents, so all 15 can be pooled.
                counts = np.histogram(ranks, 16, (-0.5, 0.5))[0]
                total = sum(level.squares for level in chi_squares(counts))
                size = math.sqrt(max(total - 15, 0.0) / max(where.size, 1))
                message = (
                    f"{lag} after one of the {name}est 1/{2**depth:,} of values, the law is off by about {size:.0%}"
                )
                sketch = Sketch(range(1, 17), counts, "equally likely bin", "values that follow")
                yield Finding("after-extremes", message, pvalues.squares_high(total, 15), size, sketch=sketch)
