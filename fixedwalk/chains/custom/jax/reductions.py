"""Sums, products of matrices, and the other primitives that work along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fixedwalk.chains.custom.jax.elementwise import binary
from fixedwalk.chains.custom.jax.integers import in_signed_order, narrowed
from fixedwalk.chains.custom.jax.internals import lu_in_jax
from fixedwalk.chains.custom.jax.lowering import Call, rule
from fixedwalk.chains.custom.jax.values import (
    UnsupportedError,
    Value,
    builder,
    combined,
    entrywise,
    is_known,
    reshaped,
    selected,
)
from fixedwalk.chains.custom.numpy.arrays import REAL, Traced, arranged, real_cells
from fixedwalk.chains.custom.numpy.formulas import stored, stored_real
from fixedwalk.chains.custom.numpy.linalg import cholesky, substitute

__all__: list[str] = []

#: Each reduction's operation, and its result where there are no terms.
_REDUCTIONS = {
    "sum": ("add", 0),
    "prod": ("mul", 1),
    "max": ("max", -math.inf),
    "min": ("min", math.inf),
    "and": ("and", -1),
    "or": ("or", 0),
    "xor": ("xor", 0),
}


def _grouped(x: Value, *groups: Sequence[int]) -> Value:
    """Join each group of axes into one."""
    shape = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return arranged(x, lambda entries: entries.transpose([axis for group in groups for axis in group]).reshape(shape))


def _others(x: Value, *groups: Sequence[int]) -> list[int]:
    return [axis for axis in range(x.ndim) if not any(axis in group for group in groups)]


def _is_long(terms: int, sums: int) -> bool:
    """Tell whether it is quicker to take sums one at a time, with the vectors along their terms."""
    return sums == 1 or (sums <= 8 and terms >= 16 * sums)


def _total(*factors: Value) -> Traced:
    """Add up each row of a matrix, or of the products of two."""
    sums, terms = factors[0].shape
    if _is_long(terms, sums):
        return Traced(np.array([builder().total(*(real_cells(x[k]) for x in factors)) for k in range(sums)]))
    return Traced(builder().total(*map(real_cells, factors)))


@rule(*(f"reduce_{name}" for name in _REDUCTIONS))
def _reduce(call: Call, x: Value) -> Value:
    axes = call.params["axes"]
    name, of_nothing = _REDUCTIONS[call.name.removeprefix("reduce_")]
    if not x.size:
        return np.full(call.shape, of_nothing).astype(call.dtype)
    terms = _grouped(x, _others(x, axes), axes)
    if name == "add" and x.dtype == REAL and terms.shape[1] > 1:
        return reshaped(_total(terms), call.shape)

    terms = terms.T
    while len(terms) > 1:
        half = len(terms) // 2
        halved = binary(name, terms[:half], terms[half : 2 * half], call.dtype)
        terms = combined(np.concatenate, [halved, terms[2 * half :]])
    return reshaped(terms, call.shape)


@rule("argmax", "argmin")
def _position(call: Call, x: Value) -> Value:
    return getattr(np, call.name)(in_signed_order(x, call.given_dtype), axis=call.params["axes"][0])


@rule("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp")
def _running(call: Call, x: Value) -> Value:
    """Double the reach in each round. Like XLA's own order, that errs as a pairwise sum does."""
    axis, direction = call.params["axis"], -1 if call.params["reverse"] else 1
    name = {"cumsum": "add", "cumprod": "mul"}.get(call.name, call.name.removeprefix("cum"))
    terms = arranged(x, lambda entries: np.moveaxis(entries, axis, 0)[::direction])
    for level in range((len(terms) - 1).bit_length()):
        earlier, later = terms[: -(1 << level)], terms[1 << level :]
        if name == "logsumexp":
            joined = entrywise(lambda a, b: np.logaddexp(stored_real(a), b), earlier, later)
        else:
            joined = binary(name, earlier, later, call.dtype)
        terms = combined(np.concatenate, [terms[: 1 << level], joined])
    return arranged(terms, lambda entries: np.moveaxis(entries[::direction], 0, axis))


def _taken(x: Value, order: Value, axis: int) -> Value:
    return np.take_along_axis(x if is_known(order) else stored(x), order, axis)


@rule("sort")
def _sort(call: Call, *operands: Value) -> list[Value]:
    axis, arrays = call.params["dimension"], list(operands)
    if len(arrays) == 1 and call.dtype != np.uint64:
        return [np.sort(arrays[0], axis)]
    for key in reversed(range(call.params["num_keys"])):
        dtype = call.equation.invars[key].aval.dtype
        order = np.argsort(in_signed_order(arrays[key], dtype), axis, stable=True)
        arrays = [_taken(x, order, axis) for x in arrays]
    return arrays


@rule("top_k")
def _greatest(call: Call, x: Value) -> list[Value]:
    axis = call.params.get("axis", x.ndim - 1)
    # A stable sort of the reversed entries, read backwards, puts the first of equal ones first.
    reversed_entries = np.flip(in_signed_order(x, call.dtype), axis)
    backwards = np.flip(np.argsort(reversed_entries, axis, stable=True), axis)
    order = x.shape[axis] - 1 - backwards[*[slice(None)] * axis, : call.params["k"]]
    return [_taken(x, order, axis), order]


def _matrix_product(left: Value, right: Value) -> Traced:
    """Multiply (row, term) by (column, term), with the longer side along the vectors."""
    if len(left) > len(right):
        return Traced(builder().matrix_product(real_cells(left), real_cells(right.T)))
    return Traced(builder().matrix_product(real_cells(right), real_cells(left.T)).T)


@rule("dot_general")
def _dot(call: Call, a: Value, b: Value) -> Value:
    (summed_a, summed_b), (batch_a, batch_b) = call.params["dimension_numbers"]
    if (a.dtype == REAL) != (call.dtype.kind not in "biu") or a.dtype != b.dtype:
        raise UnsupportedError("a product of matrices mixes integers and real numbers; convert them first.")
    left = _grouped(a, batch_a, _others(a, batch_a, summed_a), summed_a)
    right = _grouped(b, batch_b, _others(b, batch_b, summed_b), summed_b)
    (batch, rows, terms), columns = left.shape, right.shape[1]
    if terms == 1:
        return reshaped(binary("mul", left, right[:, None, :, 0], call.dtype), call.shape)
    if a.dtype != REAL:
        return reshaped(narrowed(left @ np.swapaxes(right, 1, 2), call.dtype), call.shape)
    if batch == 1 and not _is_long(terms, rows * columns):
        return reshaped(_matrix_product(left[0], right[0]), call.shape)

    def repeated(x: Value) -> Value:
        full = (batch, rows, columns, terms)
        return arranged(x, lambda entries: np.broadcast_to(entries, full).reshape(batch * rows * columns, terms))

    return reshaped(_total(repeated(left[:, :, None]), repeated(right[:, None])), call.shape)


@rule("cholesky")
def _cholesky(call: Call, a: Value) -> Any:
    """If a pivot is not positive, the whole factor is NaN, as JAX's is. Any such pivot spoils the last one."""
    factor = cholesky(a)
    last = factor[..., -1:, -1:]
    return selected(binary("eq", last, last, REAL), factor, np.where(np.tri(a.shape[-1]), np.nan, 0.0))


@rule("triangular_solve")
def _triangular_solve(call: Call, a: Value, b: Value) -> Any:
    params = call.params
    # x·A = b is the transpose of Aᵀ·xᵀ = bᵀ.
    flipped = params["transpose_a"] == params["left_side"]
    triangle, columns = a.mT if flipped else a, b if params["left_side"] else b.mT
    solution = substitute(triangle, columns, lower=params["lower"] != flipped, unit_diagonal=params["unit_diagonal"])
    return solution if params["left_side"] else solution.mT


@rule("lu")
def _lu(call: Call, a: Value) -> list[Value]:
    return call.through(lu_in_jax, [a])
