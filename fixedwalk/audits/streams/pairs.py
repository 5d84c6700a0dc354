"""Pairs of streams that are correlated, at once or at a lag.

Given one stream of a pair, a sum of products with the other's ranks is sub-Gaussian, so each bound holds at every
length. Streams are centred first, so that a wrong mean which they share is not taken for a correlation.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import fft

from fixedwalk.audits import pvalues
from fixedwalk.audits.dependence import RANK_VARIANCE, RANKED
from fixedwalk.audits.streams.bundle import StreamBundle
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["common_factor", "cross_correlations", "lagged_correlations", "neighbours"]

_ROWS = 1024
#: Up to this many streams every pair is tried at every lag, and past it only neighbours.
_FEW = 64


def _standardised(bundle: StreamBundle, ranks: Any) -> tuple[Any, Any]:
    """Return centred rows of length 1, and for each the log p-value of a correlation of 1 with another."""
    centred = ranks - ranks.mean(axis=1, keepdims=True)
    squares = np.einsum("ij,ij->i", centred, centred, dtype=np.float64) + 1e-18
    centred /= np.sqrt(squares)[:, None]
    # The variance is never taken as less than the null's.
    return centred, -np.minimum(squares / RANK_VARIANCE, ranks.shape[1]) / (2 * bundle.widening(2) ** 2)


def cross_correlations(bundle: StreamBundle, streams: Any) -> list[StreamFinding]:
    """Find the earlier stream that each is most correlated with, in values and then in squares, the strongest first."""
    findings = []
    for ranks, what in zip(bundle.ranks, ("", "the squares of "), strict=True):
        rows, exponents = _standardised(bundle, ranks[streams])
        found = []
        for start in range(1, streams.size, _ROWS):
            block = np.tril(rows[start : start + _ROWS] @ rows[: start + _ROWS].T, start - 1)
            for later, correlations in enumerate(block, start):
                earlier = np.abs(correlations).argmax()
                size = float(correlations[earlier])
                pair = tuple(streams[[earlier, later]].tolist())
                message = f"{what}{bundle.listed(pair)} have a rank correlation of {size:.2g}"
                found.append(StreamFinding("cross-correlation", message, exponents[later] * size**2, size, pair))
        findings += sorted(found, key=lambda finding: finding.log_p)
    return [finding.among(4 * math.comb(streams.size, 2)) for finding in findings]


def lagged_correlations(bundle: StreamBundle, streams: Any) -> Iterator[StreamFinding]:
    """Find pairs that are correlated at a lag of up to half of their first 16,384 values."""
    length = min(bundle.length, 1 << 14, (1 << 23) // streams.size)
    # Centring the later stream only projects the earlier one's weights, which cannot lengthen them.
    rows, exponents = _standardised(bundle, bundle.ranks[0, streams, :length])
    size = fft.next_fast_len(length + length // 2, real=True)
    spectra = fft.rfft(rows, size)
    lags = np.concatenate([np.arange(1, length // 2), -np.arange(1, length // 2)])
    reach = streams.size if streams.size <= _FEW else 1
    tries = 2 * lags.size * sum(min(later, reach) for later in range(streams.size))
    for later in range(1, streams.size if lags.size else 0):
        first = max(later - reach, 0)
        sums = fft.irfft(spectra[first:later].conj() * spectra[later], size)[:, lags]
        row, column = divmod(np.abs(sums).argmax(), lags.size)
        total, lag = float(sums[row, column]), int(lags[column])
        pair = tuple(streams[[first + row, later]].tolist())
        correlation = total * length / (length - abs(lag))
        leader, follower = (bundle.names[stream] for stream in (pair if lag > 0 else pair[::-1]))
        message = f"{follower} follows {leader} at lag {abs(lag):,}, with a rank correlation of {correlation:.2g}"
        yield StreamFinding("lagged-correlation", message, exponents[later] * total**2, correlation, pair).among(tries)


def common_factor(bundle: StreamBundle, streams: Any) -> Iterator[StreamFinding]:
    """Test the sums across the streams, which show a correlation that all share and no one pair shows."""
    for ranks, what in zip(bundle.ranks, RANKED, strict=True):
        sums = ranks[streams].sum(axis=0, dtype=np.float64)
        total = float(sums @ sums) / (streams.size * RANK_VARIANCE)
        log_p = pvalues.squares(total, sums.size)
        correlation = (total / sums.size - 1) / (streams.size - 1)
        message = f"the {what} of any two streams have a rank correlation of {correlation:.2g} on average"
        if bundle.widening(2) < 1.1:
            yield StreamFinding("common-factor", message, log_p, correlation).among(2)


def neighbours(bundle: StreamBundle, streams: Any) -> Iterator[StreamFinding]:
    """Add up the products of each stream with the next, which show a correlation too faint for any one pair."""
    ranks = bundle.ranks[0, streams]
    total, squares = (
        float(np.einsum("ij,ij", ranks[:-1], other, dtype=np.float64)) for other in (ranks[1:], ranks[:-1])
    )
    usual = ranks[1:].size * RANK_VARIANCE
    log_p = pvalues.martingale(total / bundle.widening(2), squares * RANK_VARIANCE, usual * RANK_VARIANCE)
    message = f"each stream and the next have a rank correlation of {total / usual:.2g} on average"
    yield StreamFinding("neighbours", message, log_p, total / usual)
