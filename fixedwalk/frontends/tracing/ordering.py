"""Sorting and searching, in a number of operations that depends on the shapes alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.frontends.tracing.arrays import INTEGER, Traced, integer_cells, is_real, real_type, shape_of
from fixedwalk.frontends.tracing.dispatch import as_array, depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast, exactly, noted, require, where
from fixedwalk.frontends.tracing.formulas import holds, is_nan, only_where, stored, stored_real
from fixedwalk.frontends.tracing.indexing import get
from fixedwalk.frontends.tracing.protocol import implements
from fixedwalk.frontends.tracing.reductions import lined_up
from fixedwalk.frontends.tracing.tracer import current_tracer, unsupported

__all__: list[str] = []


def _exchanges(count: int) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Yield the rounds of Batcher's merge exchange network, each as the lower and the upper places of its pairs.

    See Knuth, The Art of Computer Programming, volume 3, algorithm 5.2.2 M.
    """
    bits = [1 << k for k in reversed(range(max(count - 1, 0).bit_length()))]
    for bit in bits:
        merges = [(higher - bit, bit) for higher in bits if higher > bit]
        for distance, wanted in [(bit, 0), *merges]:
            lower = np.flatnonzero((np.arange(count - distance) & bit) == wanted)
            yield lower, lower + distance


def _sort_together(arrays: list[Any], out_of_order: Callable[..., Any]) -> None:
    """Reorder arrays alike along their last axis. `out_of_order` gets each one's lower and upper entries."""
    for lower, upper in _exchanges(arrays[0].shape[-1]):
        pairs = [(array[..., lower], array[..., upper]) for array in arrays]
        swap = out_of_order(*pairs)
        for array, (first, second) in zip(arrays, pairs, strict=True):
            array[..., lower] = where(swap, second, first)
            array[..., upper] = where(swap, first, second)


def _greater_or_nan(values: tuple[Any, Any]) -> Any:
    first, second = values
    return ~(holds("less_equal", first, second) | is_nan(second))


def _greater_or_later(keys: tuple[Any, Any], places: tuple[Any, Any]) -> Any:
    return where(places[0] > places[1], holds("greater_equal", *keys), holds("greater", *keys))


def _along_last(a: Any, axis: int | None) -> Any:
    return stored(np.ravel(a) if axis is None else np.moveaxis(a, axis, -1))


@implements(np.sort)
def _sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Sorted values are continuous in the given ones, so no pair parts here."""
    values = _along_last(a, axis)
    _sort_together([values], _greater_or_nan)
    return np.moveaxis(values, -1, axis or 0)


@implements(np.argsort)
def _argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Equal entries keep their order, whatever `kind` is."""
    if not (stable or kind in ("stable", "mergesort")):
        current_tracer().open_ended = True
    keys = _along_last(a, axis)
    count = keys.shape[-1]
    places = stored(np.broadcast_to(np.arange(count), keys.shape))
    if is_real(keys):
        # NaN sorts as an infinity that stands after all the entries.
        missing = is_nan(keys)
        keys = where(missing, exactly(math.inf), keys)
        places = places + missing * count
    _sort_together([keys, places], _greater_or_later)
    order: Any = noted(places % count) if is_real(keys) else places
    return np.moveaxis(order, -1, axis or 0)


@implements(np.partition)
def _partition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None) -> Any:
    """NumPy leaves the order within each part open, and here it is sorted."""
    current_tracer().open_ended = True
    return _sort(a, axis)


@implements(np.argpartition)
def _argpartition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None) -> Any:
    return _argsort(a, axis)


@implements(np.median)
def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    values = _sort(lined_up(a, axis, keepdims))
    half, odd = divmod(values.shape[-1], 2)
    middle = cast(values[..., half], real_type(a)) if odd else np.mean(values[..., half - 1 : half + 1], axis=-1)
    return only_where(~is_nan(values[..., -1]), middle)


def _insertion_places(table: Any, values: Any, side: str) -> Any:
    """Count by bisection the entries of a sorted table that go before each value. No pair parts by it."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', and is {side!r}")
    if len(shape_of(table)) != 1:
        raise ValueError(f"a table to search must have one axis, and has shape {shape_of(table)}")

    def goes_before(entries: Any) -> Any:
        if side == "right":
            return holds("less_equal", entries, values) | is_nan(values)
        return ~(holds("less_equal", values, entries) | is_nan(entries))

    places: Any = Traced(integer_cells(np.zeros(shape_of(values), INTEGER)), INTEGER)
    unsettled = len(table)
    while unsettled:
        stride = (unsettled + 1) // 2
        places = places + goes_before(get(table, places + (stride - 1))) * stride
        unsettled //= 2
    return places


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    table, values = as_array(a), as_array(v)
    places = _insertion_places(table if sorter is None else get(table, sorter), values, side)
    return noted(places) if is_real(table) or is_real(values) else places


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = as_array(bins), "left" if right else "right"
    rising = np.all(holds("less_equal", bins[:-1], bins[1:]))
    if depends_on_run(bins):
        # NaN among the bins must not stop a run.
        ordered = ~np.any(holds("greater", bins[:-1], bins[1:]))
        require(ordered, "np.digitize has simulated bins that fall; give them in rising order.")
    elif not rising:
        require(bins[:-1] >= bins[1:], "bins must be monotonically increasing or decreasing")
        return len(bins) - _searchsorted(bins[::-1], x, side)
    return _searchsorted(bins, x, side)


@implements(np.interp)
def _interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    """Return ``f0 + (x - x0) / (x1 - x0) * (f1 - f0)``. The fraction is at most 1, where a slope could overflow."""
    if period is not None:
        raise unsupported("np.interp with period=")
    x, xp, fp = stored_real(x), cast(as_array(xp), float), cast(as_array(fp), float)
    if shape_of(xp) != shape_of(fp) or not np.size(xp):
        raise ValueError("xp and fp must have the same length, of at least 1")

    after = _insertion_places(xp, x, "right")
    lower, upper = np.maximum(after - 1, 0), np.minimum(after, len(xp) - 1)
    x0, f0 = get(xp, lower), get(fp, lower)
    between = (lower != upper) & holds("not_equal", x, x0)
    fraction = (only_where(between, x) - x0) / (get(xp, upper) - x0)
    result = where(between | is_nan(x), f0 + fraction * (get(fp, upper) - f0), f0)

    # The result jumps at an end that has a value of its own.
    if left is not None:
        result = where(x < xp[0], left, result)
    return result if right is None else where(x > xp[-1], right, result)
