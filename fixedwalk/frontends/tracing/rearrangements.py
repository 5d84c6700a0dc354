"""Functions that only move entries. NumPy applies them to the cells, so views and copies are what they are in NumPy."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fixedwalk.frontends.tracing.arrays import BOOLEAN, Traced, dtype_of, held_type, shape_of, specimen
from fixedwalk.frontends.tracing.dispatch import MOVES, ON_CELLS
from fixedwalk.frontends.tracing.elementwise import cast
from fixedwalk.frontends.tracing.indexing import get, stored_cells
from fixedwalk.frontends.tracing.protocol import IMPLEMENTATIONS, implements
from fixedwalk.frontends.tracing.selections import true_places
from fixedwalk.frontends.tracing.tracer import unsupported

__all__ = ["joined"]

_MOVERS = (
    *(np.reshape, np.ravel, np.transpose, np.swapaxes, np.moveaxis, np.expand_dims, np.squeeze, np.broadcast_to),
    *(np.atleast_1d, np.atleast_2d, np.atleast_3d, np.flip, np.fliplr, np.flipud, np.rot90, np.roll, np.repeat),
    *(np.tile, np.resize, np.diagonal, np.delete, np.copy, np.matrix_transpose, np.linalg.diagonal),
    *(np.split, np.array_split, np.hsplit, np.vsplit, np.unstack),
)
_JOINERS = (np.stack, np.concatenate, np.hstack, np.vstack, np.dstack, np.column_stack)


def _decided(setting: Any) -> Any:
    """Return an argument such as a shape or a shift as plain numbers. Each simulated one is a decision."""
    if type(setting) in (list, tuple):
        return type(setting)(map(_decided, setting))
    if isinstance(setting, Traced):
        return [_decided(part) for part in setting] if setting.ndim else operator.index(setting)
    return setting


def _move(function: Callable[..., Any], a: Any, *args: Any, **kwargs: Any) -> Any:
    options = {name: _decided(value) for name, value in kwargs.items()}
    if not isinstance(a, Traced):
        return function(a, *_decided(args), **options)
    moved = function(a.cells, *_decided(args), **options)
    return type(moved)(map(a.moved, moved)) if type(moved) in (list, tuple) else a.moved(moved)


def joined(rearrange: Callable[[list[Any]], Any], arrays: Sequence[Any]) -> Traced:
    """Apply a function that builds one array from the entries of several. Constants are rounded as stored ones."""
    dtype = np.result_type(*map(dtype_of, arrays))
    return Traced(rearrange([stored_cells(x, dtype) for x in arrays]), dtype)


def _join(function: Callable[..., Any], arrays: Sequence[Any], *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    result = joined(lambda parts: function(parts, *args, **kwargs), arrays)
    return result if dtype is None else cast(result, dtype)


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Traced:
    return joined(lambda parts: np.append(parts[0], parts[1], axis), [arr, values])


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Traced:
    return joined(lambda parts: np.insert(parts[0], _decided(obj), parts[1], axis), [arr, cast(values, dtype_of(arr))])


def _with_zeros(function: Callable[..., Any], a: Traced, *args: Any, **kwargs: Any) -> Traced:
    """Apply a function that moves entries and fills the gaps with zeros."""

    def rearrange(parts: list[Any]) -> Any:
        moved = function(parts[0] + 1, *args, **kwargs)
        return np.where(moved == 0, parts[1], moved - 1)

    return joined(rearrange, [a, a.dtype.type(0)])


@implements(np.pad)
def _pad(array: Traced, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Traced:
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        return array.moved(np.pad(array.cells, pad_width, mode))  # type: ignore[call-overload]
    if mode != "constant":
        raise unsupported(f"np.pad with mode={mode!r}")
    filler = cast(constant_values, array.dtype)
    return joined(lambda parts: np.pad(parts[0], pad_width, constant_values=parts[1]), [array, filler])


@implements(np.broadcast_arrays)
def _broadcast_arrays(*arrays: Any) -> tuple[Any, ...]:
    shape = np.broadcast_shapes(*map(shape_of, arrays))
    return tuple(np.broadcast_to(x, shape) for x in arrays)


@implements(np.take)
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    a = np.ravel(a) if axis is None else a
    indices = indices if isinstance(indices, Traced) else np.asarray(indices)
    picked = get(a, (*[slice(None)] * normalize_axis_index(axis or 0, np.ndim(a)), indices))
    return picked.copy()


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr = np.ravel(arr) if axis is None else arr
    grid = list(np.indices(shape_of(arr), sparse=True))
    grid[axis or 0] = indices
    return get(arr, tuple(grid))


@implements(np.ix_)
def _open_mesh(*indices: Any) -> tuple[Any, ...]:
    lists = [np.flatnonzero(x) if dtype_of(x) == BOOLEAN else x for x in indices]
    return tuple(np.reshape(x, [-1 if axis == k else 1 for axis in range(len(lists))]) for k, x in enumerate(lists))


@implements(np.flatnonzero)
def _flat_nonzero(a: Traced) -> Any:
    return true_places(cast(a, BOOLEAN).ravel())


@implements(np.nonzero)
def _nonzero(a: Traced) -> tuple[Any, ...]:
    places, parts = _flat_nonzero(a), []
    for size in a.shape[:0:-1]:
        places, part = divmod(places, size)
        parts.append(part)
    return (places, *parts[::-1])


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    kind = np.dtype(dtype_of(a) if dtype is None else dtype)
    if kind.kind not in "biuf":
        raise unsupported(f"an array of dtype {kind}")
    kind = held_type(kind)
    cells = np.empty(shape_of(a) if shape is None else _decided(shape), np.int64)
    cells[...] = stored_cells(fill_value, kind)
    return Traced(cells, kind)


@implements(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _full_like(fill_value, fill_value, dtype, shape=shape)


@implements(np.array)
def _array(object: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0) -> Any:
    result = object if dtype is None else cast(object, dtype)
    result = result.copy("K") if copy else result
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray, np.ascontiguousarray)
def _as_array(a: Any, dtype: Any = None, *, copy: Any = None) -> Any:
    return _array(a, dtype, copy=copy)


@implements(np.copyto)
def _copy_to(dst: Any, src: Any, *, where: Any = True) -> None:
    np.copyto(np.zeros(1, dtype_of(dst)), np.ones(1, kind) if isinstance(kind := specimen(src), np.dtype) else kind)
    dst[...] = src if where is True else np.where(where, src, dst)


@implements(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    a[(np.arange(min(a.shape)),) * a.ndim] = val


def _register_all() -> None:
    partial = functools.partial
    function: Any
    for function in _MOVERS:
        implements(function)(partial(_move, function))
    for function in _JOINERS:
        implements(function)(partial(_join, function))
    for function in (np.diag, np.diagflat, np.triu, np.tril):
        implements(function)(partial(_with_zeros, function))
    for function, value in ((np.zeros_like, 0), (np.empty_like, 0), (np.ones_like, 1)):
        implements(function)(lambda a, dtype=None, value=value, **options: _full_like(a, value, dtype, **options))
    for function in (np.shape, np.ndim, np.size):
        implements(function)(lambda a, *args, function=function, **kwargs: function(a.stored, *args, **kwargs))
    MOVES.update(key for key, x in IMPLEMENTATIONS.items() if getattr(x, "func", x).__module__ == __name__)
    ON_CELLS.update(_MOVERS, (np.asarray, np.asanyarray, np.copyto, np.fill_diagonal))


_register_all()
