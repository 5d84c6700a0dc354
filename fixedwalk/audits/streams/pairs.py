"""Pairs of streams that are correlated, at once or at a lag.

Given one stream of a pair, a sum of products with the other's ranks is sub-Gaussian, so each bound holds at every
length. Streams are centred first, so that a wrong mean which they share is not taken for a correlation.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import fft

from fixedwalk.audits import pvalues
from fixedwalk.audits.dependence import RANK_VARIANCE
from fixedwalk.audits.streams.bundle import Bundle
from fixedwalk.audits.streams.multiples import proportional
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["PairCorrelations", "common_factor", "lagged_correlations", "neighbours"]

_ROWS = 1024
_PICTURE = 128
#: Up to this many streams every pair is tried at every lag, and past it only neighbours.
_FEW = 64


def _centred(ranks: Any) -> tuple[Any, Any, Any]:
    """Return centred ranks, their lengths, and standard deviations that are never less than the null's."""
    centred = ranks - ranks.mean(axis=1, keepdims=True)
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", centred, centred, dtype=np.float64)), 1e-9)
    return centred, lengths, np.maximum(lengths / math.sqrt(ranks.shape[1]), math.sqrt(RANK_VARIANCE))


def _two_sided(score: float, tries: float) -> float:
    return 2 * tries * math.exp(-score * score / 2)


class PairCorrelations:
    """The correlations of all pairs, of their values and of their squares.

    `picture` holds the strongest between each two blocks of streams, in standard errors.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        side = min(bundle.count, _PICTURE)
        self.picture = np.zeros((side, side))

    def _draw(self, rows: Any, columns: Any, scores: Any) -> None:
        side, count = len(self.picture), self._bundle.count
        down, row_starts = np.unique(rows * side // count, return_index=True)
        across, column_starts = np.unique(columns * side // count, return_index=True)
        strongest = np.maximum.reduceat(np.maximum.reduceat(scores, column_starts, axis=1), row_starts)
        self.picture[np.ix_(down, across)] = np.maximum(self.picture[np.ix_(down, across)], strongest)

    def _best_partners(self, streams: Any, kind: int) -> Iterator[tuple[float, float, int, int]]:
        """Yield each stream's strongest score with an earlier one, their correlation, and the two."""
        centred, lengths, deviations = _centred(self._bundle.ranks[kind, streams])
        deviations *= self._bundle.widening(2)
        for start in range(0, streams.size, _ROWS):
            stop = min(start + _ROWS, streams.size)
            sums = centred[start:stop] @ centred[:stop].T
            scores = np.tril(np.abs(sums), start - 1)
            scores /= np.outer(deviations[start:stop].astype(np.float32), lengths[:stop].astype(np.float32))
            self._draw(streams[start:stop], streams[:stop], scores)
            for row, partner in enumerate(scores.argmax(axis=1).tolist()):
                correlation = float(sums[row, partner] / (lengths[start + row] * lengths[partner]))
                yield float(scores[row, partner]), correlation, int(streams[partner]), int(streams[start + row])

    def __call__(self, bundle: Bundle, streams: Any, level: float) -> Iterator[StreamFinding]:
        """Find the streams that are correlated with an earlier one, the strongest first."""
        tries = 2 * math.comb(streams.size, 2)
        named = set()
        for kind, what in enumerate(("", "the squares of ")):
            for score, correlation, first, second in sorted(self._best_partners(streams, kind), reverse=True):
                if (p_value := _two_sided(score, tries)) <= level and second not in named:
                    named.add(second)
                    message = f"{what}{bundle.listed([first, second])} have a rank correlation of {correlation:.2g}"
                    loose = StreamFinding("cross-correlation", message, p_value, correlation, (first, second))
                    yield proportional(bundle, first, second, p_value) or loose


def lagged_correlations(bundle: Bundle, streams: Any, level: float) -> Iterator[StreamFinding]:
    """Find pairs that are correlated at a lag of up to half of their first 16,384 values."""
    length = min(bundle.length, 1 << 14, (1 << 23) // streams.size)
    centred, lengths, deviations = _centred(bundle.ranks[0, streams, :length])
    deviations *= bundle.widening(2)
    size = fft.next_fast_len(length + length // 2, real=True)
    spectra = fft.rfft(centred, size)
    lags = np.concatenate([np.arange(1, length // 2), -np.arange(1, length // 2)])
    reach = streams.size if streams.size <= _FEW else 1
    tries = lags.size * sum(min(later, reach) for later in range(streams.size))
    for later in range(1, streams.size if lags.size else 0):
        earlier = np.arange(max(later - reach, 0), later)
        sums = fft.irfft(spectra[earlier].conj() * spectra[later], size)[:, lags]
        # Centring the later stream only projects the earlier one's weights, which cannot lengthen them.
        scores = np.abs(sums) / (lengths[earlier, None] * deviations[later])
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        if (p_value := _two_sided(float(scores[row, column]), tries)) <= level:
            pair = int(streams[earlier[row]]), int(streams[later])
            lag = int(lags[column])
            correlation = (
                float(sums[row, column] / (lengths[earlier[row]] * lengths[later])) * length / (length - abs(lag))
            )
            leader, follower = (bundle.names[stream] for stream in (pair if lag > 0 else pair[::-1]))
            message = f"{follower} follows {leader} at lag {abs(lag):,}, with a rank correlation of {correlation:.2g}"
            yield StreamFinding("lagged-correlation", message, p_value, correlation, pair)


def common_factor(bundle: Bundle, streams: Any, level: float) -> Iterator[StreamFinding]:
    """Test the sums across the streams, which show a correlation that all share and no one pair shows."""
    chosen = np.zeros(bundle.count, np.float32)
    chosen[streams] = 1
    for ranks, what in zip(bundle.ranks, ("values", "squares"), strict=True):
        sums = (chosen @ ranks).astype(np.float64)
        total = float(sums @ sums) / (streams.size * RANK_VARIANCE)
        p_value = 4 * min(pvalues.squares_high(total, sums.size), pvalues.squares_low(total, sums.size))
        if p_value <= level and bundle.widening(2) < 1.1:
            correlation = (total / sums.size - 1) / (streams.size - 1)
            message = f"the {what} of any two streams have a rank correlation of {correlation:.2g} on average"
            yield StreamFinding("common-factor", message, p_value, correlation)
            return


def neighbours(bundle: Bundle, streams: Any, level: float) -> Iterator[StreamFinding]:
    """Add up the products of each stream with the next, which show a correlation too faint for any one pair."""
    total = variance = 0.0
    for earlier, later in itertools.pairwise(streams.tolist()):
        one, other = bundle.ranks[0, [earlier, later]].astype(np.float64)
        total += float(one @ other)
        variance += float(one @ one) * RANK_VARIANCE
    usual = (streams.size - 1) * bundle.length * RANK_VARIANCE
    p_value = float(pvalues.martingale(total / bundle.widening(2), variance, usual * RANK_VARIANCE))
    if p_value <= level:
        message = f"each stream and the next have a rank correlation of {total / usual:.2g} on average"
        yield StreamFinding("neighbours", message, p_value, total / usual)
