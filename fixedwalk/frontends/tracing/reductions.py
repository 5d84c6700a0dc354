"""Sums, extremes and the other functions that work along axes."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fixedwalk.frontends.tracing.arrays import (
    BOOLEAN,
    REAL,
    Traced,
    arranged,
    dtype_of,
    is_real,
    real_cells,
    shape_of,
)
from fixedwalk.frontends.tracing.elementwise import arithmetic, cast, compare, exactly, noted, root, where
from fixedwalk.frontends.tracing.protocol import IMPLEMENTATIONS, implements
from fixedwalk.frontends.tracing.tracer import current_tracer, unsupported
from fixedwalk.ir.instructions import Op, Rounds

__all__ = ["inner", "lined_up", "total"]

_FLOAT32 = np.dtype(np.float32)
#: A running sum of more terms than this goes in blocks.
_LONG_SUM = 1024


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(sorted(normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)))


def lined_up(x: Any, axis: Any, keepdims: bool = False) -> Any:
    """Join the axes to reduce into a last one."""
    shape = shape_of(x)
    axes = _axes(axis, len(shape))
    kept = [k for k in range(len(shape)) if k not in axes]
    result = [1 if k in axes else size for k, size in enumerate(shape)] if keepdims else [shape[k] for k in kept]
    count = math.prod(shape[k] for k in axes)
    return arranged(x, lambda entries: entries.transpose(*kept, *axes).reshape(*result, count))


def _count(x: Any, axis: Any) -> int:
    return math.prod(x.shape[k] for k in _axes(axis, x.ndim))


def _by_halves(ufunc: Any, terms: Any) -> Any:
    """Reduce along the last axis with an exact operation, whose order makes no difference."""
    if not terms.shape[-1]:
        return ufunc.reduce(np.empty(terms.shape, terms.dtype), axis=-1)
    while (count := terms.shape[-1]) > 1:
        half = count // 2
        if ufunc in (np.add, np.multiply) and count % 2:
            terms = np.concatenate([ufunc(terms[..., :half], terms[..., half:-1]), terms[..., -1:]], axis=-1)
        else:
            terms = ufunc(terms[..., : count - half], terms[..., half:])
    return terms[..., 0].copy()


def _running(ufunc: Any, terms: Traced) -> list[Any]:
    """Return the results of an operation from left to right along the last axis."""
    return list(itertools.accumulate((terms[..., k] for k in range(terms.shape[-1])), ufunc))


def _long_running_sum(terms: Any) -> Any:
    """Add from left to right in about 3·√n instructions: first up to the start of each block, then in all blocks."""
    *shape, count = terms.shape
    width, tracer = math.isqrt(count), current_tracer()
    padded: Any = np.pad(terms, [*[(0, 0)] * len(shape), (0, -count % width)])
    with tracer.computing_in(terms.dtype):
        for start in range(width, count, width):
            padded[..., start] = Traced(
                tracer.builder.total(padded[..., start - width : start + 1].cells, in_order=True)
            )
    blocks = np.stack(_running(np.add, padded.reshape(*shape, -1, width)), axis=-1)
    return blocks.reshape(*shape, -1)[..., :count]


def _widened(x: Traced, dtype: Any) -> Any:
    """Convert the terms of a sum or a product as NumPy does."""
    return cast(x, np.zeros(0, x.dtype).sum(dtype=dtype).dtype)


@implements(np.sum)
def total(a: Traced, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    """Add by the machine's accumulator and order."""
    terms = lined_up(_widened(a, dtype), axis, keepdims)
    if not is_real(terms):
        return _by_halves(np.add, terms)

    # How NumPy adds up several sums depends on their layout in memory, which cells do not show.
    widened = terms.dtype.itemsize < 8 and terms.size == terms.shape[-1]
    tracer = current_tracer()
    with tracer.computing_in(terms.dtype):
        return Traced(tracer.builder.total(real_cells(terms), widened=widened))


def inner(a: Any, b: Any, axis: Any = -1, keepdims: bool = False, *, matmul: bool = False) -> Any:
    """Sum the products of two operands in their common type, rounding each product into the accumulator."""
    dtype = np.promote_types(dtype_of(a), dtype_of(b))
    if dtype.kind != "f":
        return total(a * b, axis, dtype, keepdims)
    shape, tracer = np.broadcast_shapes(shape_of(a), shape_of(b)), current_tracer()
    with tracer.computing_in(dtype):
        # Whole numbers become real before they are repeated.
        operands = [Traced(real_cells(x)) if isinstance(x, Traced) else x for x in (a, b)]
        spread = [arranged(x, lambda entries: np.broadcast_to(entries, shape)) for x in operands]
        factors = [real_cells(lined_up(x, axis, keepdims)) for x in spread]
        return Traced(tracer.builder.total(*factors, widened=dtype == np.float16, matmul=matmul))


@implements(np.prod)
def _product(a: Traced, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    terms = lined_up(_widened(a, dtype), axis, keepdims)
    if is_real(terms) and terms.shape[-1]:
        return _running(np.multiply, terms)[-1].copy()
    return _by_halves(np.multiply, terms)


def _whole_total(a: Any, axis: Any, keepdims: bool) -> Any:
    """Add whole numbers exactly, in halves that cannot wrap, and round the sum as a whole operand."""
    if a.dtype.itemsize < 8:
        return total(a, axis, keepdims=keepdims)
    upper, lower = (exactly(total(half, axis, keepdims=keepdims)) for half in (a >> 32, a & 0xFFFFFFFF))
    exact = arithmetic(Op.FMA, upper, exactly(2.0**32), lower, rounds=Rounds.NEVER)
    return arithmetic(Op.CONVERT, exact, rounds=Rounds.AS_OPERAND)


@implements(np.mean)
def _mean(a: Traced, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    if dtype is None and a.dtype == np.float16:
        return cast(_mean(a, axis, _FLOAT32, keepdims), a.dtype)
    terms = _whole_total(a, axis, keepdims) if dtype is None and not is_real(a) else total(a, axis, dtype, keepdims)
    means = terms / _count(a, axis)
    return means if dtype is None else cast(means, dtype)


@implements(np.var)
def _variance(a: Traced, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    deviations = a - _mean(a, axis, dtype, keepdims=True)
    if dtype is None:
        return inner(deviations, deviations, axis, keepdims) / float(_count(a, axis) - ddof)
    return cast(total(deviations * deviations, axis, dtype, keepdims) / float(_count(a, axis) - ddof), dtype)


@implements(np.std)
def _deviation(*args: Any, **kwargs: Any) -> Any:
    variance = _variance(*args, **kwargs)
    return np.sqrt(variance, out=variance) if variance.ndim else cast(np.sqrt(variance), variance.dtype)


@implements(np.linalg.norm)
def _norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = x if is_real(x) else cast(x, REAL)
    vector = len(_axes(axis, x.ndim)) == 1
    if ord is None or ord == (2 if vector else "fro"):
        return root(inner(x, x, axis, keepdims), 2)
    if vector and ord in (1, np.inf):
        return (np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims)
    raise unsupported(f"np.linalg.norm with ord={ord!r}")


def _extreme(ufunc: Any, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _by_halves(ufunc, lined_up(a, axis, keepdims))


def _truth(ufunc: Any, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _by_halves(ufunc, lined_up(cast(a, BOOLEAN), axis, keepdims))


def _position(ufunc: Any, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Return the first place of the extreme value, or of NaN."""
    terms = lined_up(a, axis, keepdims)
    best, count = _by_halves(ufunc, terms)[..., None], terms.shape[-1]
    found = compare("equal", terms, best) | compare("not_equal", terms, terms) if is_real(a) else terms == best
    places = _by_halves(np.minimum, where(found, np.arange(count), count))
    return noted(places) if is_real(a) else places


def _accumulated(ufunc: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    a = a.ravel() if axis is None else a
    axis = normalize_axis_index(axis or 0, a.ndim)
    terms = np.moveaxis(cast(a, ufunc.accumulate(np.zeros(0, a.dtype), dtype=dtype).dtype), axis, -1)
    if is_real(terms) and terms.shape[-1]:
        long_sum = ufunc is np.add and terms.shape[-1] > _LONG_SUM
        return np.moveaxis(_long_running_sum(terms), -1, axis) if long_sum else np.stack(_running(ufunc, terms), axis)
    # Exact operations may double their reach in each round.
    terms, reach = terms.copy(), 1
    while reach < terms.shape[-1]:
        terms[..., reach:] = ufunc(terms[..., :-reach], terms[..., reach:])
        reach *= 2
    return np.moveaxis(terms, -1, axis)


@implements(np.count_nonzero)
def _count_nonzero(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return total(cast(a, BOOLEAN), axis, keepdims=keepdims)


@implements(np.diff)
def _difference(a: Any, n: int = 1, axis: int = -1) -> Any:
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
        a = later != earlier if a.dtype == BOOLEAN else later - earlier
    return a


def _along_first(reduce: Callable[..., Any], a: Traced, axis: Any = 0, **options: Any) -> Any:
    return reduce(a, axis, **options)


def _register_all() -> None:
    partial = functools.partial
    reductions: dict[tuple[Any, ...], Callable[..., Any]] = {
        (np.add,): total,
        (np.multiply,): _product,
        (np.minimum, np.min, np.amin): partial(_extreme, np.minimum),
        (np.maximum, np.max, np.amax): partial(_extreme, np.maximum),
        (np.logical_or, np.any): partial(_truth, np.bitwise_or),
        (np.logical_and, np.all): partial(_truth, np.bitwise_and),
    }
    for (ufunc, *functions), reduce in reductions.items():
        implements(*functions)(reduce)
        IMPLEMENTATIONS[f"{ufunc.__name__}.reduce"] = partial(_along_first, reduce)
        IMPLEMENTATIONS[f"{ufunc.__name__}.accumulate"] = partial(_along_first, partial(_accumulated, ufunc))
    implements(np.argmin)(partial(_position, np.minimum))
    implements(np.argmax)(partial(_position, np.maximum))
    implements(np.cumsum)(partial(_accumulated, np.add))
    implements(np.cumprod)(partial(_accumulated, np.multiply))


_register_all()
