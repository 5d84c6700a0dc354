"""The maximum flow between two finite laws along the pairs of points that count as near.

This is Dinic's algorithm with sets of points held as bits, so that one phase on a × b points costs about
ab/64 operations. The same body runs compiled on floats and interpreted on exact numbers. It ends on floats
too, since each push leaves its bottleneck at exactly zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import boolean
from numba.extending import intrinsic
from numpy.typing import NDArray

from fixedwalk.support.jit import compiled_form, inlined, jitable, kernel

__all__ = ["Flow", "as_bits", "maximum_flow"]

Bits = NDArray[np.int64]


def _lowest_bit(word: int) -> int:
    return (int(word) & -int(word)).bit_length() - 1


@intrinsic  # type: ignore[untyped-decorator]
def _trailing_zeros(_: Any, word: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(boolean, False))

    return word(word), lower


@compiled_form(_lowest_bit)
def _lowest_bit_compiled(word: Any) -> Callable[[int], int]:
    return lambda word: _trailing_zeros(word)


@inlined
def _bit(point: int) -> np.int64:
    return np.int64(1) << (point & 63)


@jitable
def _layer(supply: NDArray[Any], near: Bits, senders: Bits, layers: Bits, seen: Bits) -> None:
    """Sort the points by their distance from spare supply. Even layers hold sources, odd ones sinks."""
    for word in range(layers.shape[1]):
        layers[0, word] = seen[0, word] = seen[1, word] = 0
    for source in range(len(supply)):
        if supply[source] > 0:
            layers[0, source >> 6] |= _bit(source)
            seen[0, source >> 6] |= _bit(source)
    for depth in range(len(layers) - 1):
        links = senders if depth & 1 else near
        for word in range(layers.shape[1]):
            layers[depth + 1, word] = 0
        for word in range(layers.shape[1]):
            waiting = layers[depth, word]
            while waiting:
                point = 64 * word + _lowest_bit(waiting)
                waiting &= ~_bit(point)
                for other in range(links.shape[1]):
                    layers[depth + 1, other] |= links[point, other]
        grew = False
        for word in range(layers.shape[1]):
            layers[depth + 1, word] &= ~seen[1 - (depth & 1), word]
            seen[1 - (depth & 1), word] |= layers[depth + 1, word]
            grew |= layers[depth + 1, word] != 0
        if not grew:
            return


@jitable
def _push(path: Bits, depth: int, supply: NDArray[Any], demand: NDArray[Any], sent: NDArray[Any], senders: Bits) -> Any:
    """Move as much as fits along a path that alternates sources and sinks, and return the amount."""
    amount = min(supply[path[0]], demand[path[depth]])
    for k in range(1, depth, 2):
        amount = min(amount, sent[path[k + 1], path[k]])
    supply[path[0]] -= amount
    demand[path[depth]] -= amount
    for k in range(1, depth + 1, 2):
        source, sink = path[k - 1], path[k]
        # An entry of `sent` means something only while its bit is set, so the table is never cleared.
        if senders[sink, source >> 6] & _bit(source):
            sent[source, sink] += amount
        else:
            sent[source, sink] = amount
            senders[sink, source >> 6] |= _bit(source)
        if k < depth:
            source = path[k + 1]
            sent[source, sink] -= amount
            if sent[source, sink] == 0:
                senders[sink, source >> 6] &= ~_bit(source)
    return amount


@kernel
def _dinic(
    supply: NDArray[Any],
    demand: NDArray[Any],
    near: Bits,
    wanted: Any,
    sent: NDArray[Any],
    senders: Bits,
    layers: Bits,
    seen: Bits,
    path: Bits,
) -> None:
    """Move mass until no more can move, or until more than `wanted` has."""
    moved = True
    while moved and wanted >= 0:
        moved = False
        _layer(supply, near, senders, layers, seen)
        for root in range(len(supply)):
            depth = 0
            path[0] = root
            while depth >= 0 and supply[root] > 0:
                point = path[depth]
                if depth & 1 and demand[point] > 0:
                    wanted -= _push(path, depth, supply, demand, sent, senders)
                    moved = True
                    depth = 0
                    continue
                links = senders if depth & 1 else near
                for word in range(links.shape[1]):
                    onward = links[point, word] & layers[depth + 1, word]
                    if onward:
                        depth += 1
                        path[depth] = 64 * word + _lowest_bit(onward)
                        break
                else:
                    layers[depth, point >> 6] &= ~_bit(point)
                    depth -= 1


def as_bits(near: NDArray[np.bool_]) -> Bits:
    """Pack each row of a table of truth values into 64-bit words."""
    packed = np.zeros((len(near), -(-near.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-near.shape[1] // 8)] = np.packbits(near, axis=1, bitorder="little")
    return packed.view("<i8")


def _from_bits(bits: Bits, count: int) -> NDArray[np.bool_]:
    return np.unpackbits(bits.view(np.uint8), axis=-1, count=count, bitorder="little").astype(bool)


class Flow(NamedTuple):
    """What is left of both laws after a flow, and the state from which its details can be read."""

    supply: NDArray[Any]
    demand: NDArray[Any]
    sent: NDArray[Any]
    senders: Bits
    seen: Bits

    def unmatched(self) -> Any:
        """Return the mass that did not move."""
        return max(self.supply.sum(), self.demand.sum())

    def coupling(self) -> NDArray[Any]:
        """Return a joint law that extends the flow, pairing what is left independently."""
        moved = np.where(_from_bits(self.senders, len(self.supply)).T, self.sent, 0)
        return np.asarray(moved + np.outer(self.supply, self.demand / (self.unmatched() or 1)))

    def stranded(self) -> NDArray[np.bool_]:
        """Mark the sources of a minimum cut: their mass exceeds all that is near them by `unmatched`."""
        return _from_bits(self.seen[0], len(self.supply))


def maximum_flow(p: NDArray[Any], q: NDArray[Any], near: Bits, enough: Any = -1) -> Flow:
    """Move the law `p` onto `q` along the `near` pairs. It may stop once less than `enough` is left."""
    words = -(-max(len(p), len(q)) // 64)
    depths = 2 * min(len(p), len(q)) + 3
    flow = Flow(
        p.copy(),
        q.copy(),
        np.empty((len(p), len(q)), p.dtype),
        np.zeros((len(q), -(-len(p) // 64)), np.int64),
        np.empty((2, words), np.int64),
    )
    exact = p.dtype == object
    run = _dinic.py_func if exact else _dinic  # type: ignore[attr-defined]
    wanted = 1 - enough if exact else 1.0 - float(enough)
    scratch = np.empty((depths, words), np.int64), np.empty(depths, np.int64)
    run(flow.supply, flow.demand, near, wanted, flow.sent, flow.senders, scratch[0], flow.seen, scratch[1])
    return flow
