"""The primitives that only move entries to places that are known. They cost nothing in a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.frontends.jax.lowering import RULES, Call, rule
from fixedwalk.frontends.jax.values import Value, combined
from fixedwalk.frontends.tracing.arrays import arranged

__all__: list[str] = []


def _broadcast(call: Call, entries: Any) -> Any:
    shape = [1] * len(call.shape)
    for axis, size in zip(call.params["broadcast_dimensions"], entries.shape, strict=True):
        shape[axis] = size
    return np.broadcast_to(entries.reshape(shape), call.shape)


def _reshape(call: Call, entries: Any) -> Any:
    order = call.params.get("dimensions") if call.name == "reshape" else None
    return (entries if order is None else entries.transpose(order)).reshape(call.shape)


def _slice(call: Call, entries: Any) -> Any:
    strides = call.params["strides"] or [1] * entries.ndim
    return entries[..., *map(slice, call.params["start_indices"], call.params["limit_indices"], strides)]


_MOVES: dict[str, Callable[[Call, Any], Any]] = {
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "squeeze": _reshape,
    "slice": _slice,
    "transpose": lambda call, entries: entries.transpose(call.params["permutation"]),
    "rev": lambda call, entries: np.flip(entries, call.params["dimensions"]),
    "tile": lambda call, entries: np.tile(entries, call.params["reps"]),
}
RULES.update(dict.fromkeys(_MOVES, lambda call, x: arranged(x, lambda entries: _MOVES[call.name](call, entries))))


@rule("copy", "stop_gradient", "optimization_barrier", "device_put", "sharding_constraint", "reshard", "pvary")
@rule("name", "stage")
def _unchanged(call: Call, *operands: Value) -> list[Value]:
    return list(operands)


@rule("concatenate")
def _concatenate(call: Call, *parts: Value) -> Value:
    return combined(lambda arrays: np.concatenate(arrays, call.params["dimension"]), parts)


@rule("stack")
def _stack(call: Call, *parts: Value) -> Value:
    return combined(lambda arrays: np.stack(arrays, call.params["axis"]), parts)


@rule("split", "unstack")
def _split(call: Call, x: Value) -> list[Value]:
    axis = call.params["axis"]
    parts: list[Any] = list(range(x.shape[axis]))
    if call.name == "split":
        ends = np.cumsum([0, *call.params["sizes"]])
        parts = list(map(slice, ends, ends[1:]))
    return [arranged(x, lambda entries, part=part: entries[*[slice(None)] * axis, part, ...]) for part in parts]  # type: ignore[misc]


@rule("pad")
def _pad(call: Call, x: Value, padding: Value) -> Value:
    """Pad before, after and between the entries. A negative amount cuts some off."""
    sources, targets = [], []
    for size, padded, (before, _, between) in zip(x.shape, call.shape, call.params["padding_config"], strict=True):
        places = before + np.arange(size) * (between + 1)
        sources.append(np.flatnonzero((places >= 0) & (places < padded)))
        targets.append(places[sources[-1]])

    def pad(arrays: list[Any]) -> Any:
        result = np.full(call.shape, arrays[1])
        result[np.ix_(*targets)] = arrays[0][np.ix_(*sources)]
        return result

    return combined(pad, [x, padding])


@rule("iota")
def _iota(call: Call) -> Value:
    return np.broadcast_to(np.indices(call.shape, sparse=True)[call.params["dimension"]], call.shape)


@rule("empty", "empty2")
def _empty(call: Call) -> Value:
    return np.zeros(call.shape)
