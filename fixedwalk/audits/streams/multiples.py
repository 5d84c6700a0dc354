"""Pairs of streams of which one is a multiple of the other: outright, or mod 1."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.planes import suggested_factors
from fixedwalk.audits.streams.bundle import StreamBundle
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["multiples", "proportional"]

#: The first values that suggest a multiple. Those after them test it.
_SUGGESTING = 32
#: Streams times factors, and the largest factor however few the streams.
_WAVES, _LARGEST_FACTOR = 8192, 32
_NEIGHBOURS_REDUCED = 8


def proportional(bundle: StreamBundle, pair: StreamFinding) -> StreamFinding:
    """Reword a finding about two streams if one is a linear function of the other, as far as their type can show."""
    x, y = (bundle.values(stream)[:4096] for stream in pair.streams)
    with np.errstate(all="ignore"):
        slope = float(np.cov(x, y, ddof=0)[0, 1] / x.var())
        offset = y.mean() - slope * x.mean()
        if not np.std(y - slope * x) < 1e-3 * y.std():
            return pair
    first, second = (bundle.names[stream] for stream in pair.streams)
    plus = f", plus {offset:.4g}" if abs(offset) > 1e-3 * y.std() else ""
    return replace(pair, test="multiple", message=f"{second} is {slope:.4g} times {first}{plus}", size=slope)


def _suggestions(early: Floats, bits: int) -> Iterator[tuple[int, int, Any, Any]]:
    """Yield pairs of streams, with factors a and b that make a·later − b·earlier constant mod 1.

    Small factors are tried for every pair. Lattice reduction finds those in the thousands, for the first neighbours.
    """
    largest = min(max(_WAVES // len(early), 1), _LARGEST_FACTOR)
    factors = np.arange(1, largest + 1)
    signed_factors = np.concatenate([factors, -factors])
    waves = np.exp(2j * np.pi * factors[:, None] * early[:, None]).astype(np.complex64)
    signed_waves = np.concatenate([waves.conj(), waves], axis=1).reshape(-1, _SUGGESTING)
    # Of the relations that hold, the one with the smallest factors is the plainest.
    preference = 1 - 1e-4 * (factors[:, None, None] + np.abs(signed_factors))
    for later in range(1, len(early)):
        lengths = np.abs(waves[later] @ signed_waves[: 2 * largest * later].T).reshape(largest, later, -1)
        if lengths.max() > 0.85 * _SUGGESTING:
            own, earlier, other = np.unravel_index((lengths * preference).argmax(), lengths.shape)
            yield int(earlier), later, factors[own], signed_factors[other]
        elif later <= _NEIGHBOURS_REDUCED and bits >= 20:
            a, b = suggested_factors(early[[later, later - 1]].T, bits).astype(int)
            if a and b and max(a, abs(b)) <= 2**14:
                yield later - 1, later, a, -b


def _times(factor: int, name: str) -> str:
    return {1: name, -1: f"minus {name}"}.get(factor, f"{factor:,} times {name}")


def multiples(bundle: StreamBundle, streams: Any) -> Iterator[StreamFinding]:
    """Find pairs with a·u = b·v + c mod 1, as when linear generators start at related states."""
    if bundle.length < 2 * _SUGGESTING:
        return
    suggesting, testing = np.hsplit(bundle.early[streams], [_SUGGESTING])
    for earlier, later, a, b in _suggestions(suggesting, bundle.null.clear_bits):
        one, other = np.exp(2j * np.pi * np.array([a * testing[later], -b * testing[earlier]]))
        mean = one @ other / one.size
        constant = round(cmath.phase(mean) / (2 * math.pi), 3) % 1
        exact = abs(mean) > 0.999
        # Streams that each keep to a few values would agree out of step too.
        firm = abs(mean) > max(0.8, 2 * abs(one[1:] @ other[:-1]) / one.size)
        only_correlated = not exact and a == abs(b) and min(constant, 1 - constant) < 0.02
        if firm and not only_correlated:
            pair = tuple(streams[[earlier, later]].tolist())
            first, second = (bundle.names[stream] for stream in pair)
            verb = "is" if exact else "is nearly"
            plus = f", plus {constant:.3g}" if constant else ""
            message = f"{_times(a, second)} {verb} {_times(b, first)}{plus}, mod 1{bundle.scale_words}"
            log_p = pvalues.circle_walk(abs(mean) * one.size, one.size / 2)
            yield StreamFinding("multiple", message, log_p, float(b / a), pair).among(streams.size)
