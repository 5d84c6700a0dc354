"""Reading and writing at computed places. All of JAX's forms come down to windows of a flat table."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from fixedwalk.frontends.jax.control import counted_loop, row_of
from fixedwalk.frontends.jax.elementwise import binary
from fixedwalk.frontends.jax.integers import clamped, whole
from fixedwalk.frontends.jax.lowering import Call, rule
from fixedwalk.frontends.jax.values import (
    UnsupportedError,
    Value,
    builder,
    cells_of,
    combined,
    flat,
    is_constant,
    is_known,
    reshaped,
    selected,
)
from fixedwalk.frontends.tracing.arrays import REAL, Traced, arranged

__all__: list[str] = []

_Mode = jax.lax.GatherScatterMode


class _Windows(NamedTuple):
    """Boxes of one shape in a table."""

    #: For each box: its first place once it is moved into the table, and whether it lay there already.
    starts: Value
    inside: Value
    #: How far each entry of a box lies from its first.
    offsets: NDArray[np.int64]

    @property
    def places(self) -> Value:
        """The place of each (box, entry)."""
        return whole("add", reshaped(self.starts, (-1, 1)), self.offsets)

    @property
    def unbroken(self) -> bool:
        """Whether each box is one run of entries."""
        return bool(self.offsets[-1] == len(self.offsets) - 1)


def _windows(shape: Sequence[int], sizes: Sequence[int], corners: Mapping[int, Value], count: int) -> _Windows:
    """Locate `count` boxes, given their first indices along some axes."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    starts, inside = np.zeros(count, np.int64), np.ones(count, bool)
    for axis, given in corners.items():
        index = clamped(flat(given), shape[axis] - sizes[axis])
        inside = whole("bitwise_and", inside, whole("equal", index, flat(given)))
        starts = whole("add", starts, whole("multiply", index, strides[axis]))
    offsets = functools.reduce(np.add, map(np.multiply, np.indices(sizes, sparse=True), strides), np.array(0))
    return _Windows(starts, inside, np.ravel(offsets))


def _corners(indices: Value, axes: Sequence[int], batched: Sequence[int], along: Sequence[int]) -> dict[int, Value]:
    """Return the first indices of a gather's or a scatter's boxes. Each `batched` axis counts `along` one of theirs."""
    corners = {axis: indices[..., k] for k, axis in enumerate(axes)}
    counts = np.indices(indices.shape[:-1] if batched else ())
    return corners | {axis: counts[own] for axis, own in zip(batched, along, strict=True)}


def _read(table: Value, windows: _Windows) -> Value:
    """Return the entries of a flat table as (box, entry)."""
    if is_known(windows.starts):
        return arranged(table, lambda entries: entries[windows.places])
    starts, width = (windows.starts, len(windows.offsets)) if windows.unbroken else (flat(windows.places), 1)
    cells = builder().windows(cells_of(table), cells_of(starts), width)
    return Traced(cells.reshape(-1, len(windows.offsets)), table.dtype)


def _written(table: Value, windows: _Windows, updates: Value) -> Value:
    """Return a flat table with the boxes that lie inside it replaced by `updates`, (box, entry)."""
    if is_known(windows.starts, windows.inside):

        def replace(arrays: list[Any]) -> Any:
            result = arrays[0].copy()
            result[windows.places[windows.inside]] = arrays[1][windows.inside]
            return result

        return combined(replace, [table, updates])
    windows = windows._replace(starts=selected(windows.inside, windows.starts, np.array(-table.size)))
    starts = windows.starts if windows.unbroken else flat(windows.places)
    return Traced(builder().overwritten(cells_of(table), cells_of(starts), cells_of(flat(updates))), table.dtype)


@rule("dynamic_slice")
def _dynamic_slice(call: Call, x: Value, *corner: Value) -> Value:
    return reshaped(_read(flat(x), _windows(x.shape, call.shape, dict(enumerate(corner)), 1)), call.shape)


@rule("dynamic_update_slice")
def _dynamic_update(call: Call, x: Value, update: Value, *corner: Value) -> Value:
    if not update.size:
        return x
    windows = _windows(x.shape, update.shape, dict(enumerate(corner)), 1)._replace(inside=np.ones(1, bool))
    return reshaped(_written(flat(x), windows, reshaped(update, (1, -1))), x.shape)


@rule("gather")
def _gather(call: Call, x: Value, indices: Value) -> Value:
    axes, sizes, boxes = call.params["dimension_numbers"], call.params["slice_sizes"], indices.shape[:-1]
    corners = _corners(indices, axes.start_index_map, axes.operand_batching_dims, axes.start_indices_batching_dims)
    windows = _windows(x.shape, sizes, corners, math.prod(boxes))
    found = _read(flat(x), windows)
    if call.params["mode"] == _Mode.FILL_OR_DROP:
        filling = np.array(call.params["fill_value"], call.dtype).astype(x.dtype)
        found = selected(reshaped(windows.inside, (-1, 1)), found, filling)
    found = reshaped(found, (*boxes, *(call.shape[axis] for axis in axes.offset_dims)))
    return arranged(found, lambda entries: np.moveaxis(entries, range(len(boxes), entries.ndim), axes.offset_dims))


def _added_at_known(table: Value, places: NDArray[np.int64], terms: Value) -> Value:
    """Add terms to entries of a flat table, each entry's from first to last, as XLA does on a CPU."""
    if not is_constant(table, 0):
        own = np.unique(places)
        places, terms = np.concatenate([own, places]), combined(np.concatenate, [table[own], terms])
    order = np.argsort(places, kind="stable")
    targets, firsts, counts = np.unique(places[order], return_index=True, return_counts=True)
    cells = np.append(cells_of(terms)[order], cells_of(np.array(-0.0)))
    result = cells_of(table).copy()

    # Entries with about equally many terms share an instruction, and zeros make up the difference.
    levels = np.frexp(counts - 1)[1]
    for level in np.unique(levels):
        alike = levels == level
        ranks = np.arange(counts[alike].max())[:, None]
        rows = cells[np.where(ranks < counts[alike], firsts[alike] + ranks, -1)]
        result[targets[alike]] = builder().total(rows.T, in_order=True) if level else rows[0]
    return Traced(result)


def _updated(call: Call, table: Value, windows: _Windows, updates: Value) -> Value:
    """Combine each box with its update, in order."""
    name = call.name.removeprefix("scatter")[1:]

    def at_once(table: Value, windows: _Windows, updates: Value) -> Value:
        return _written(table, windows, binary(name, _read(table, windows), updates, call.dtype))

    if is_known(windows.starts, windows.inside):
        places = windows.places[windows.inside].ravel()
        if len(np.unique(places)) == len(places):
            return at_once(table, windows, updates)
        if name == "add" and table.dtype == REAL:
            return _added_at_known(table, places, flat(updates[windows.inside]))
    if len(updates) == 1 or call.params["unique_indices"]:
        return at_once(table, windows, updates)

    columns = [reshaped(x, (len(updates), 1, *x.shape[1:])) for x in (windows.starts, windows.inside, updates)]
    columns = [Traced(builder().together(cells_of(x)), x.dtype) for x in columns]

    def turn(number: Value, carried: list[Traced]) -> list[Value]:
        start, inside, update = (row_of(column, number) for column in columns)
        return [at_once(carried[0], _Windows(start, inside, windows.offsets), update)]

    return counted_loop(len(updates), [table], turn)[0]


@rule("scatter", *(f"scatter{joint}{name}" for joint in "-_" for name in ("add", "sub", "mul", "min", "max")))
def _scatter(call: Call, x: Value, indices: Value, updates: Value) -> Value:
    if call.name == "scatter" and call.params["update_jaxpr"] is not None:
        raise UnsupportedError("at[...].apply is not simulated; read the entries, and set the results.")
    if not updates.size:
        return x
    axes, count = call.params["dimension_numbers"], math.prod(indices.shape[:-1])
    lengths = (updates.shape[axis] for axis in axes.update_window_dims)
    thin = (*axes.inserted_window_dims, *axes.operand_batching_dims)
    sizes = [1 if axis in thin else next(lengths) for axis in range(x.ndim)]
    along = axes.scatter_indices_batching_dims
    corners = _corners(indices, axes.scatter_dims_to_operand_dims, axes.operand_batching_dims, along)
    windows = _windows(x.shape, sizes, corners, count)
    if call.params["mode"] == _Mode.CLIP:
        windows = windows._replace(inside=np.ones(count, bool))

    last = range(updates.ndim - len(axes.update_window_dims), updates.ndim)
    updates = arranged(updates, lambda entries: np.moveaxis(entries, axes.update_window_dims, last).reshape(count, -1))
    table = _written(flat(x), windows, updates) if call.name == "scatter" else _updated(call, flat(x), windows, updates)
    return reshaped(table, x.shape)
