"""Sums, extremes and the other functions that work along axes."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fixedwalk.chains.custom.numpy.arrays import (
    BOOLEAN,
    INTEGER,
    Traced,
    arranged,
    is_real,
    real_cells,
    shape_of,
)
from fixedwalk.chains.custom.numpy.elementwise import arithmetic, cast, compare, noted, root, where
from fixedwalk.chains.custom.numpy.protocol import IMPLEMENTATIONS, implements
from fixedwalk.chains.custom.numpy.tracer import current_tracer, unsupported
from fixedwalk.programs.instructions import Op

__all__ = ["inner", "lined_up", "total"]

#: The type in which NumPy adds or multiplies each kind of number.
_WIDEST = {"f": np.float64, "u": np.uint64, "i": INTEGER, "b": INTEGER}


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


def _widened(x: Traced, dtype: Any) -> Any:
    """Convert the terms of a sum or a product as NumPy does."""
    return cast(x, _WIDEST[x.dtype.kind] if dtype is None else dtype)


@implements(np.sum)
def total(a: Traced, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    """Add by the machine's accumulator and order."""
    terms = lined_up(_widened(a, dtype), axis, keepdims)
    return Traced(current_tracer().builder.total(real_cells(terms))) if is_real(terms) else _by_halves(np.add, terms)


def inner(a: Any, b: Any, axis: Any = -1, keepdims: bool = False) -> Any:
    """Sum the products of two operands, rounding each product into the accumulator."""
    if not (is_real(a) or is_real(b)):
        return total(a * b, axis, keepdims=keepdims)
    shape = np.broadcast_shapes(shape_of(a), shape_of(b))
    # Whole numbers become real before they are repeated.
    operands = [Traced(real_cells(x)) if isinstance(x, Traced) else x for x in (a, b)]
    factors = [lined_up(arranged(x, lambda entries: np.broadcast_to(entries, shape)), axis, keepdims) for x in operands]
    return Traced(current_tracer().builder.total(*map(real_cells, factors)))


@implements(np.prod)
def _product(a: Traced, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    terms = lined_up(_widened(a, dtype), axis, keepdims)
    if is_real(terms) and terms.shape[-1]:
        return _running(np.multiply, terms)[-1].copy()
    return _by_halves(np.multiply, terms)


@implements(np.mean)
def _mean(a: Traced, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Traced:
    current_tracer().note_type(dtype)
    return arithmetic(Op.DIV, total(a, axis, keepdims=keepdims), _count(a, axis))


@implements(np.var)
def _variance(a: Traced, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Traced:
    deviations = arithmetic(Op.SUB, a, _mean(a, axis, dtype, keepdims=True))
    return arithmetic(Op.DIV, inner(deviations, deviations, axis, keepdims), _count(a, axis) - ddof)


@implements(np.std)
def _deviation(*args: Any, **kwargs: Any) -> Traced:
    return root(_variance(*args, **kwargs), 2)


@implements(np.linalg.norm)
def _norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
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
    terms = np.moveaxis(_widened(a, dtype) if ufunc in (np.add, np.multiply) else a, axis, -1)
    if is_real(terms) and terms.shape[-1]:
        return np.stack(_running(ufunc, terms), axis)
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
