"""Pairs of streams that are correlated, at once or at a lag, or are small multiples of each other mod 1.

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
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.standard import UNIFORM
from fixedwalk.audits.planes import find_relation
from fixedwalk.audits.streams.bundle import Bundle
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["PairCorrelations", "common_factor", "lagged_correlations", "multiples", "neighbours"]

_ROWS = 1024
_PICTURE = 128
#: Up to this many streams every pair is tried at every lag, and past it only neighbours.
_FEW = 64
#: The first values that suggest a multiple. Those after them test it.
_SUGGESTING = 32
#: Streams times factors, and the largest factor however few the streams.
_WAVES, _LARGEST_FACTOR = 8192, 32
_NEIGHBOURS_REDUCED = 8


def _centred(ranks: Any) -> tuple[Any, Any, Any]:
    """Return centred ranks, their lengths, and standard deviations that are never less than the null's."""
    centred = ranks - ranks.mean(axis=1, keepdims=True)
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", centred, centred, dtype=np.float64)), 1e-9)
    return centred, lengths, np.maximum(lengths / math.sqrt(ranks.shape[1]), math.sqrt(RANK_VARIANCE))


def _two_sided(score: float, tries: float) -> float:
    return 2 * tries * math.exp(-score * score / 2)


def _proportional(bundle: Bundle, first: int, second: int, p_value: float) -> StreamFinding | None:
    """Say so if one stream is a linear function of the other, as far as their type can show."""
    x, y = bundle.values([first, second], slice(4096))
    with np.errstate(all="ignore"):
        slope = np.mean((x - x.mean()) * (y - y.mean())) / x.var()
        offset = y.mean() - slope * x.mean()
        if not np.std(y - slope * x) < 1e-3 * y.std():
            return None
    plus = f", plus {offset:.4g}" if abs(offset) > 1e-3 * y.std() else ""
    message = f"{bundle.names[second]} is {slope:.4g} times {bundle.names[first]}{plus}"
    return StreamFinding("multiple", message, p_value, float(slope), (first, second))


class PairCorrelations:
    """The correlations of all pairs, of their values and of their squares.

    `picture` holds the strongest between each two blocks of streams, in standard errors.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        side = min(bundle.count, _PICTURE)
        self.picture = np.zeros((side, side))

    def _draw(self, rows: Any, columns: Any, scores: Any) -> None:
        cells = [streams * len(self.picture) // self._bundle.count for streams in (rows, columns)]
        (down, row_starts), (across, column_starts) = (np.unique(each, return_index=True) for each in cells)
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
                    yield _proportional(bundle, first, second, p_value) or loose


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
            pair, lag = (int(streams[earlier[row]]), int(streams[later])), int(lags[column])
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


def _suggested(early: Floats, largest: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield for each stream an earlier one, and factors of the two, whose sum is nearly constant mod 1 at first."""
    factors = np.arange(1, largest + 1)
    waves = np.exp(2j * np.pi * factors[:, None] * early[:, None, :_SUGGESTING]).astype(np.complex64)
    signed = np.concatenate([waves.conj(), waves], axis=1).reshape(-1, _SUGGESTING)
    # Of the relations that hold, the one with the smallest factors is the plainest.
    preference = 1 - 1e-4 * (factors[:, None, None] + np.tile(factors, 2))
    for later in range(1, len(early)):
        lengths = np.abs(waves[later] @ signed[: 2 * largest * later].T).reshape(largest, later, -1)
        if lengths.max() > 0.85 * _SUGGESTING:
            own, earlier, other = map(int, np.unravel_index((lengths * preference).argmax(), lengths.shape))
            yield earlier, later, (other % largest + 1) * (1 if other >= largest else -1), own + 1


def _reduced(early: Floats, bits: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield the same for the first few neighbours, with factors in the thousands, by lattice reduction."""
    for earlier, later in itertools.islice(itertools.pairwise(range(len(early))), _NEIGHBOURS_REDUCED):
        factors = find_relation(early[[earlier, later], :_SUGGESTING].T, bits).factors
        if factors.all() and np.abs(factors).max() <= 2**14:
            first, second = (int(factor) for factor in factors * np.sign(factors[1]))
            yield earlier, later, first, second


def _times(factor: int, name: str) -> str:
    return name if factor == 1 else f"minus {name}" if factor == -1 else f"{factor:,} times {name}"


def _modular(
    bundle: Bundle, pair: tuple[int, int], factors: tuple[int, int], mean: complex, p_value: float
) -> StreamFinding | None:
    """Word a relation whose terms average to `mean` on the circle, unless it is only a strong correlation."""
    exact = abs(mean) > 0.999
    constant = round(math.atan2(mean.imag, mean.real) / (2 * math.pi), 3) % 1
    if not exact and abs(factors[0]) == factors[1] and min(constant, 1 - constant) < 0.02:
        return None
    first, second = (bundle.names[stream] for stream in pair)
    message = (
        f"{_times(factors[1], second)} is {'' if exact else 'nearly '}{_times(-factors[0], first)}"
        f"{f', plus {constant:.3g}' if constant else ''}, mod 1"
        f"{'' if bundle.null.law is UNIFORM else ', on the scale of the CDF'}"
    )
    return StreamFinding("multiple", message, p_value, -factors[0] / factors[1], pair)


def multiples(bundle: Bundle, streams: Any, level: float) -> Iterator[StreamFinding]:
    """Find pairs with a·u = b·v + c mod 1, as when linear generators start at related states."""
    early, bits = bundle.early[streams], bundle.null.clear_bits
    if bundle.length < 2 * _SUGGESTING:
        return
    largest = min(max(_WAVES // streams.size, 1), _LARGEST_FACTOR)
    suggestions = itertools.chain(_suggested(early, largest), _reduced(early, bits) if bits >= 20 else [])
    named = set()
    for earlier, later, first_factor, second_factor in suggestions:
        one = np.exp(2j * np.pi * first_factor * early[earlier, _SUGGESTING:])
        other = np.exp(2j * np.pi * second_factor * early[later, _SUGGESTING:])
        total = complex(one @ other)
        p_value = pvalues.circle_walk(abs(total), one.size / 2) * (streams.size + _NEIGHBOURS_REDUCED)
        # Streams that each keep to a few values would agree out of step too.
        firm = abs(total) > max(0.8 * one.size, 2 * abs(one[1:] @ other[:-1]))
        if p_value > level or not firm or later in named:
            continue
        pair = int(streams[earlier]), int(streams[later])
        modular = _modular(bundle, pair, (first_factor, second_factor), total / one.size, p_value)
        if finding := _proportional(bundle, *pair, p_value) or modular:
            named.add(later)
            yield finding
