"""Streams that are equal, or that share a run of values at any offset."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from fixedwalk.audits.repeats import Repeats
from fixedwalk.audits.streams.bundle import StreamBundle
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["equal_streams", "shifted_copies"]


def equal_streams(bundle: StreamBundle, streams: Any) -> Iterator[StreamFinding]:
    """Find groups of streams that agree in every value."""
    log_p = math.log(math.comb(streams.size, 2)) + bundle.length * math.log(bundle.null.largest_mass)
    groups = defaultdict(list)
    for stream in streams.tolist():
        groups[hashlib.sha256((bundle.values(stream) + 0.0).data).digest()].append(stream)
    for group in groups.values():
        if len(group) > 1:
            yield StreamFinding("equal-streams", f"{bundle.listed(group)} are equal", log_p, len(group), tuple(group))


def _overlap(bundle: StreamBundle, first: int, second: int, shift: int, place: int) -> str:
    """Describe the whole of the shared stretch that holds `place` of the first stream."""
    start, stop = max(shift, 0), bundle.length + min(shift, 0)
    differ = bundle.values(first)[start:stop] != bundle.values(second)[start - shift : stop - shift]
    breaks = np.flatnonzero(np.pad(differ, 1, constant_values=True)) + start
    after = breaks.searchsorted(place, side="right")
    begins, length = breaks[after - 1], breaks[after] - breaks[after - 1] - 1

    names = bundle.names[first], bundle.names[second]
    if shift and not differ.any():
        ahead, behind = names[::-1] if shift > 0 else names
        return f"{ahead} is {behind} shifted by {abs(shift):,}: it starts at value {abs(shift) + 1:,} of the other"
    return (
        f"{names[0]} and {names[1]} share a run of {length:,} values, which starts at value {begins + 1:,} of the "
        f"first and value {begins - shift + 1:,} of the second"
    )


def shifted_copies(bundle: StreamBundle, streams: Any) -> Iterator[StreamFinding]:
    """Find pairs that share a run which is too long for chance."""
    repeats = Repeats(bundle.null, bundle.head, capacity=1 << 22)
    for stream in streams:
        repeats.add(bundle.values(stream) + 0.0)
    which, places = np.divmod(repeats.pairs(), bundle.length)
    between = np.flatnonzero((which[0] != which[1]) & (places.max(axis=0) + repeats.run <= bundle.length))
    for at in between[np.unique(which[1, between], return_index=True)[1]]:
        first, second = streams[which[:, at]].tolist()
        shift = int(places[0, at] - places[1, at])
        message = _overlap(bundle, first, second, shift, places[0, at])
        yield StreamFinding("shifted-copy", message, repeats.log_p, shift, (first, second))
