"""Streams that are equal, or that share a run of values at any offset."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.repeats import kept_runs, least_bits, run_length, same_as_next
from fixedwalk.audits.streams.bundle import Bundle
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["equal_streams", "shifted_copies"]

#: About this many runs are kept.
_KEPT_RUNS = 1 << 21


def equal_streams(bundle: Bundle, streams: Any, level: float) -> Iterator[StreamFinding]:
    """Find groups of streams that agree in every value."""
    p_value = math.comb(streams.size, 2) * 2.0 ** (-bundle.length * bundle.null.least_bits)
    if p_value > level:
        return
    groups = defaultdict(list)
    for stream in streams.tolist():
        groups[hashlib.sha256((bundle.values(stream) + 0.0).data).digest()].append(stream)
    for group in groups.values():
        if len(group) > 1:
            message = f"{bundle.listed(group)} are equal"
            yield StreamFinding("equal-streams", message, p_value, len(group), tuple(group))


def _keys(bundle: Bundle, stream: int) -> Floats:
    x = bundle.values(stream)
    good = bundle.null.possible(x)
    keys = np.full(x.size, np.nan)
    keys[good] = bundle.null.keys(x[good])
    return keys


def _shared_runs(bundle: Bundle, streams: Any, run: int) -> Any:
    """Return the two streams, the shift and the first place of runs that two streams share, a row for each."""
    one_in = max(streams.size * bundle.length // _KEPT_RUNS, 1)
    kept = [
        kept_runs(_keys(bundle, stream), run, one_in=one_in, start=stream * bundle.length)
        for stream in streams.tolist()
    ]
    places, again = same_as_next(np.concatenate(kept, axis=1))
    first, place = np.divmod(places, bundle.length)
    second, other_place = np.divmod(again, bundle.length)

    shared = np.column_stack([first, second, place - other_place, place])[first != second]
    _, once = np.unique(shared[:, 0] * bundle.count + shared[:, 1], return_index=True)
    return shared[once]


def _overlap(bundle: Bundle, first: int, second: int, shift: int, place: int) -> StreamFinding:
    """Describe the whole of the shared stretch that holds `place` of the first stream."""
    start, stop = max(shift, 0), bundle.length + min(shift, 0)
    one, other = _keys(bundle, first)[start:stop], _keys(bundle, second)[start - shift : stop - shift]
    breaks = np.concatenate([[-1], np.flatnonzero(one.view(np.uint64) != other.view(np.uint64)), [one.size]]) + start
    after = int(breaks.searchsorted(place))
    begins = int(breaks[after - 1]) + 1
    length = int(breaks[after]) - begins

    names = bundle.names[first], bundle.names[second]
    message = (
        f"{names[0]} and {names[1]} share a run of {length:,} values, which starts at value {begins + 1:,} of the "
        f"first and value {begins - shift + 1:,} of the second"
    )
    if shift and length == one.size:
        ahead, behind = names[::-1] if shift > 0 else names
        message = f"{ahead} is {behind} shifted by {abs(shift):,}: it starts at value {abs(shift) + 1:,} of the other"
    return StreamFinding("shifted-copy", message, 1.0, shift, (first, second))


def shifted_copies(bundle: Bundle, streams: Any, level: float) -> Iterator[StreamFinding]:
    """Find pairs that share a run which is too long for chance."""
    bits = least_bits(bundle.null, bundle.head) if bundle.head.size else 0.0
    run = run_length(bits)
    p_value = (streams.size * bundle.length) ** 2 * 2.0 ** (-bits * run)
    if run <= bundle.length and p_value <= level:
        for shared in _shared_runs(bundle, streams, run).tolist():
            yield _overlap(bundle, *shared).among(p_value)
