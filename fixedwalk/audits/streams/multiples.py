"""Pairs of streams of which one is a multiple of the other: outright, or mod 1."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.planes import find_relation
from fixedwalk.audits.streams.bundle import Bundle
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["multiples", "proportional"]

#: The first values that suggest a multiple. Those after them test it.
_SUGGESTING = 32
#: Streams times factors, and the largest factor however few the streams.
_WAVES, _LARGEST_FACTOR = 8192, 32
_NEIGHBOURS_REDUCED = 8


class _Suggestion(NamedTuple):
    """Two streams, and a factor for each that may make their sum constant mod 1."""

    earlier: int
    later: int
    earlier_factor: int
    later_factor: int


def proportional(bundle: Bundle, first: int, second: int, p_value: float) -> StreamFinding | None:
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


def _suggested(early: Floats, largest: int) -> Iterator[_Suggestion]:
    """Try each stream's first values with those of every earlier one, and all factors up to `largest`."""
    factors = np.arange(1, largest + 1)
    signed_factors = np.concatenate([-factors, factors])
    waves = np.exp(2j * np.pi * factors[:, None] * early[:, None, :_SUGGESTING]).astype(np.complex64)
    signed_waves = np.concatenate([waves.conj(), waves], axis=1).reshape(-1, _SUGGESTING)
    # Of the relations that hold, the one with the smallest factors is the plainest.
    preference = 1 - 1e-4 * (factors[:, None, None] + np.abs(signed_factors))
    for later in range(1, len(early)):
        lengths = np.abs(waves[later] @ signed_waves[: 2 * largest * later].T).reshape(largest, later, -1)
        if lengths.max() > 0.85 * _SUGGESTING:
            own, earlier, other = np.unravel_index((lengths * preference).argmax(), lengths.shape)
            yield _Suggestion(int(earlier), later, int(signed_factors[other]), int(factors[own]))


def _reduced(early: Floats, bits: int) -> Iterator[_Suggestion]:
    """Try the first few neighbours, with factors in the thousands, by lattice reduction."""
    for earlier, later in itertools.islice(itertools.pairwise(range(len(early))), _NEIGHBOURS_REDUCED):
        factors = find_relation(early[[earlier, later], :_SUGGESTING].T, bits).factors
        if factors.all() and np.abs(factors).max() <= 2**14:
            first, second = (int(factor) for factor in factors * np.sign(factors[1]))
            yield _Suggestion(earlier, later, first, second)


def _times(factor: int, name: str) -> str:
    if abs(factor) != 1:
        return f"{factor:,} times {name}"
    return name if factor == 1 else f"minus {name}"


def _modular(
    bundle: Bundle, pair: tuple[int, int], factors: tuple[int, int], mean: complex, p_value: float
) -> StreamFinding | None:
    """Word a relation whose terms average to `mean` on the circle, unless it is only a strong correlation."""
    exact = abs(mean) > 0.999
    constant = round(math.atan2(mean.imag, mean.real) / (2 * math.pi), 3) % 1
    if not exact and abs(factors[0]) == factors[1] and min(constant, 1 - constant) < 0.02:
        return None
    first, second = (bundle.names[stream] for stream in pair)
    verb = "is" if exact else "is nearly"
    plus = f", plus {constant:.3g}" if constant else ""
    message = f"{_times(factors[1], second)} {verb} {_times(-factors[0], first)}{plus}, mod 1{bundle.scale_words}"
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
        if finding := proportional(bundle, *pair, p_value) or modular:
            named.add(later)
            yield finding
