"""NumPy's functions that are a few of its simpler ones put together."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from fixedwalk.frontends.tracing.arrays import BOOLEAN, common_type, dtype_of, is_real, leaves, replaced, shape_of
from fixedwalk.frontends.tracing.dispatch import KEEP_LISTS, as_array
from fixedwalk.frontends.tracing.elementwise import arithmetic, cast, compare, exactly, noted, where
from fixedwalk.frontends.tracing.formulas import (
    as_operand,
    is_nan,
    limit,
    magnitude,
    negated,
    only_where,
    stored_real,
)
from fixedwalk.frontends.tracing.protocol import IMPLEMENTATIONS, implements
from fixedwalk.frontends.tracing.rearrangements import joined
from fixedwalk.frontends.tracing.reductions import inner
from fixedwalk.ir.instructions import Op, Rounds

__all__: list[str] = []

#: NumPy offers ``outer`` for these.
_BINARY = (
    *(np.add, np.subtract, np.multiply, np.divide, np.power, np.minimum, np.maximum, np.hypot, np.logaddexp),
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal, np.logical_and, np.logical_or),
)


# Signs and special values


@implements(np.signbit)
def _sign_bit(x: Any) -> Any:
    """NaN counts as positive."""
    if not is_real(x):
        return x < 0
    zero = exactly(0.0)
    # Only its reciprocal shows the sign of a zero.
    reciprocal = arithmetic(Op.DIV, exactly(1.0), only_where(compare("equal", x, zero), x), rounds=Rounds.NEVER)
    return noted(compare("less", x, zero) | compare("less", reciprocal, zero))


@implements(np.copysign)
def _copy_sign(a: Any, b: Any) -> Any:
    size = magnitude(a)
    return arithmetic(Op.CONVERT, where(np.signbit(b), negated(size), size))


@implements(np.heaviside)
def _heaviside(x: Any, at_zero: Any) -> Any:
    return only_where(~is_nan(x), where(x == 0, at_zero, stored_real(x > 0)))


def _ignoring_nan(extreme: np.ufunc, a: Any, b: Any) -> Any:
    return where(is_nan(a), b, where(is_nan(b), a, extreme(a, b)))


@implements(np.nan_to_num)
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    result = x.copy()
    if is_real(x):
        result = where(np.isnan(x), nan, x)
        for sign, replacement in ((1, posinf), (-1, neginf)):
            replacement = limit(sign * np.finfo(x.dtype).max) if replacement is None else replacement
            result = where(x == exactly(sign * math.inf), replacement, result)
    if not copy:
        x[...] = result
    return result if copy else x


@implements(np.logaddexp2)
def _log_add_exp2(a: Any, b: Any) -> Any:
    larger, smaller = np.maximum(a, b), np.minimum(a, b)
    gap = where(compare("equal", smaller, larger), exactly(0.0), smaller - larger)
    return larger + np.log1p(np.exp2(gap)) / math.log(2)


@implements(np.divmod)
def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


# Tests and choices


@implements(np.isclose)
def _is_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = as_operand(a), as_operand(b)
    finite = compare("isfinite", a) & compare("isfinite", b)
    gap = magnitude(only_where(finite, a) - b)
    close = compare("less_equal", gap, atol + rtol * magnitude(b)) | compare("equal", a, b)
    return noted(close | (is_nan(a) & is_nan(b)) if equal_nan else close)


@implements(np.allclose)
def _all_close(*args: Any, **kwargs: Any) -> Any:
    return _is_close(*args, **kwargs).all()


@implements(np.array_equal)
def _array_equal(a: Any, b: Any, equal_nan: bool = False) -> Any:
    if shape_of(a) != shape_of(b):
        return False
    equal = np.equal(a, b)
    return np.all(equal | (np.isnan(a) & np.isnan(b)) if equal_nan else equal)


@implements(np.isin)
def _is_in(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    found = np.any(np.expand_dims(element, -1) == np.ravel(test_elements), axis=-1)
    return ~found if invert else found


@implements(np.isscalar)
def _is_scalar(element: Any) -> bool:
    return type(element) not in (list, tuple) and not element.ndim


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    default, choices = as_array(default), list(map(as_array, choicelist))
    result = cast(default, common_type(default, *choices))
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        if dtype_of(condition := as_array(condition)) != BOOLEAN:
            raise TypeError("the conditions of np.select must be boolean")
        result = where(condition, choice, result)
    return result


# Building arrays


@implements(np.linspace)
def _linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False) -> Any:
    """Return ``start + k * step``, and `stop` itself at the end."""
    num = operator.index(num)
    start, stop = np.broadcast_arrays(as_operand(start), as_operand(stop))
    gaps = num - 1 if endpoint else num
    step = (stop - start) / max(gaps, 1)
    parts = [start[None], start + np.multiply.outer(np.arange(1, gaps), step), stop[None]]
    points = np.concatenate(parts)[:num]
    return (points, step if gaps > 0 else math.nan) if retstep else points


@implements(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> tuple[Any, ...]:
    places = np.meshgrid(*(np.arange(np.size(x)) for x in xi), sparse=sparse, indexing=indexing)
    return tuple(np.ravel(x)[grid] for x, grid in zip(xi, places, strict=True))


@implements(np.block)
def _block(arrays: Any) -> Any:
    def rearrange(parts: list[Any]) -> Any:
        return np.block(replaced(arrays, lambda _: parts.pop(0)))

    return joined(rearrange, list(map(as_array, leaves(arrays))))


# Products and sums


def _outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    return ufunc(np.reshape(a, shape_of(a) + (1,) * np.ndim(b)), b)


@implements(np.kron)
def _kronecker(a: Any, b: Any) -> Any:
    ndim = max(np.ndim(a), np.ndim(b))
    left, right = (np.array((1,) * (ndim - np.ndim(x)) + shape_of(x), int) for x in (a, b))
    ones = np.ones(ndim, int)
    # Each axis of a is followed by the same axis of b.
    product = np.reshape(a, np.c_[left, ones].ravel()) * np.reshape(b, np.c_[ones, right].ravel())
    return product.reshape(left * right)


@implements(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = np.moveaxis(as_array(a), axis, -1), np.moveaxis(as_array(b), axis, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("a cross product needs vectors of length 3")
    following, last = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., following] * b[..., last] - a[..., last] * b[..., following], -1, axis)


@implements(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), axis=-1)


@implements(np.linalg.trace)
def _trace_of_last_axes(x: Any, *, offset: int = 0) -> Any:
    return _trace(x, offset, -2, -1)


@implements(np.polyval)
def _polynomial(p: Any, x: Any) -> Any:
    """Use Horner's rule."""
    first, *others = list(as_array(p)) or [0]
    x = as_array(x)
    if not others:
        return first + np.zeros_like(x)
    return functools.reduce(lambda value, coefficient: value * x + coefficient, others, first)


# Statistics


@implements(np.ptp)
def _range(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = as_operand(a), as_array(weights)
    if shape_of(weights) != shape_of(a):
        if np.ndim(axis) or axis is None or shape_of(weights) != (a.shape[axis],):
            raise ValueError("the weights must have the shape of the array, or the length of its one given axis")
        weights = np.moveaxis(weights[(..., *[None] * (a.ndim - 1))], 0, axis)
    return inner(a, weights, axis, keepdims) / np.sum(weights, axis, keepdims=keepdims)


@implements(np.cov)
def _covariance(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Any:
    given = [as_array(x) for x in (m, y) if x is not None]
    variables = np.vstack([x if rowvar else x.T for x in given])
    deviations = variables - np.mean(variables, axis=1, keepdims=True)
    lost = int(not bias) if ddof is None else ddof
    return np.squeeze(deviations @ deviations.T / (variables.shape[1] - lost))


implements(np.fmin)(functools.partial(_ignoring_nan, np.minimum))
implements(np.fmax)(functools.partial(_ignoring_nan, np.maximum))
IMPLEMENTATIONS.update({f"{ufunc.__name__}.outer": functools.partial(_outer, ufunc) for ufunc in _BINARY})
KEEP_LISTS.update((np.select, np.block, np.isscalar))
