"""Sums, products of matrices, and the other primitives that work along axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from fixedwalk.frontends.jax.casts import as_real
from fixedwalk.frontends.jax.elementwise import binary
from fixedwalk.frontends.jax.float_types import is_floating
from fixedwalk.frontends.jax.integers import in_signed_order, narrowed
from fixedwalk.frontends.jax.internals import jaxpr_of
from fixedwalk.frontends.jax.lowering import Call, rule
from fixedwalk.frontends.jax.values import (
    UnsupportedError,
    Value,
    builder,
    combined,
    entrywise,
    is_known,
    reshaped,
    selected,
)
from fixedwalk.frontends.tracing.arrays import REAL, Traced, arranged, real_cells
from fixedwalk.frontends.tracing.formulas import stored, stored_real
from fixedwalk.frontends.tracing.linalg import cholesky, substitute
from fixedwalk.ir.instructions import Cells, Op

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
#: The types to which algorithms for products round their operands. Two bfloat16 numbers together hold 16 bits.
_OPERAND_TYPES = {
    **dict.fromkeys(("F16_F16_F16", "F16_F16_F32"), "float16"),
    **dict.fromkeys(("BF16_BF16_BF16", "BF16_BF16_F32"), "bfloat16"),
    "BF16_BF16_F32_X3": "e8m15",
    "TF32_TF32_F32": "tf32",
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


def _total(factors: Sequence[Value], cells_of: Callable[[int, Value], Cells], **options: bool) -> Traced:
    """Add up each row of a matrix, or of the products of two. `cells_of` gets a factor's number and some of it."""

    def total(rows: int | slice) -> Cells:
        return builder().total(*(cells_of(which, x[rows]) for which, x in enumerate(factors)), **options)

    sums, terms = factors[0].shape
    return Traced(np.array([total(k) for k in range(sums)]) if _is_long(terms, sums) else total(slice(None)))


@rule(*(f"reduce_{name}" for name in _REDUCTIONS))
def _reduce(call: Call, x: Value) -> Value:
    axes = call.params["axes"]
    name, of_nothing = _REDUCTIONS[call.name.removeprefix("reduce_")]
    if not x.size:
        return np.full(call.shape, of_nothing).astype(call.dtype)
    terms = _grouped(x, _others(x, axes), axes)
    if name == "add" and x.dtype == REAL and terms.shape[1] > 1:
        # The sums that a gradient brings stay in their own type.
        widened = call.comes_from(jax.numpy.sum)
        return reshaped(_total([terms], lambda _, x: real_cells(x), widened=widened), call.shape)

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


def _operand_type(precision: Any) -> str | None:
    """Return the type to which a product's own `precision` rounds its operands, if it names an algorithm that does."""
    if isinstance(precision, jax.lax.DotAlgorithm):
        raise UnsupportedError("a DotAlgorithm of your own is not simulated; give a DotAlgorithmPreset, or cast.")
    return _OPERAND_TYPES.get(getattr(precision, "name", ""))


def _factor(call: Call, which: int, x: Value) -> Cells:
    """Return an operand of a product in its own type, and then in that of the product's algorithm."""
    with builder().computing_in(call.lowering.named_type(call.equation.invars[which].aval)):
        cells = real_cells(x)
    if (narrower := _operand_type(call.params["precision"])) is not None:
        with builder().computing_in(narrower):
            return builder().arithmetic(Op.CONVERT, cells)
    return cells


def _real_product(call: Call, left: Value, right: Value) -> Traced:
    """Multiply (batch, row, term) by (batch, column, term)."""
    (batch, rows, terms), columns = left.shape, right.shape[1]
    precision = call.params["precision"]
    name = getattr(precision[0] if isinstance(precision, tuple) else precision, "name", "DEFAULT")
    left_to_device = name in ("DEFAULT", "HIGH") and call.lowering.named_type(call.equation.invars[0].aval) != "float64"
    options = {"widened": not name.endswith("F16"), "matmul": left_to_device and rows * columns > 1 and terms > 1}
    if batch == 1 and not _is_long(terms, rows * columns):
        # The longer side goes along the vectors.
        if rows > columns:
            return Traced(builder().matrix_product(_factor(call, 0, left[0]), _factor(call, 1, right[0].T), **options))
        return Traced(builder().matrix_product(_factor(call, 1, right[0]), _factor(call, 0, left[0].T), **options).T)

    def repeated(x: Value) -> Value:
        full = (batch, rows, columns, terms)
        return arranged(x, lambda entries: np.broadcast_to(entries, full).reshape(batch * rows * columns, terms))

    factors = repeated(left[:, :, None]), repeated(right[:, None])
    return _total(factors, functools.partial(_factor, call), **options)


@rule("dot_general")
def _dot(call: Call, a: Value, b: Value) -> Value:
    (summed_a, summed_b), (batch_a, batch_b) = call.params["dimension_numbers"]
    if is_floating(call.dtype):
        a, b = (as_real(x, variable.aval.dtype) for x, variable in zip((a, b), call.equation.invars, strict=True))
    elif REAL in (a.dtype, b.dtype):
        raise UnsupportedError("a product of real numbers is asked for in integers; convert them first.")
    left = _grouped(a, batch_a, _others(a, batch_a, summed_a), summed_a)
    right = _grouped(b, batch_b, _others(b, batch_b, summed_b), summed_b)
    if left.shape[2] == 1:
        left, right = call.lowering.typed([left, right], call.equation.invars)
        return reshaped(binary("mul", left, right[:, None, :, 0], call.dtype), call.shape)
    if a.dtype != REAL:
        return reshaped(narrowed(left @ np.swapaxes(right, 1, 2), call.dtype), call.shape)
    # An algorithm that ends in a narrow type also adds in it.
    algorithm = getattr(call.params["precision"], "name", "")
    with builder().computing_in(_OPERAND_TYPES[algorithm] if algorithm.endswith("F16") else builder().named_type):
        return reshaped(_real_product(call, left, right), call.shape)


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


def _jacobi(matrix: Any, *, lower: bool) -> tuple[Any, Any]:
    """Find eigenvectors and eigenvalues by cyclic rotations. Each puts its two diagonal entries in rising order."""
    jnp, order = jax.numpy, len(matrix)
    matrix = jnp.where(np.tri(order, dtype=bool) == lower, matrix, matrix.T)

    def rotate(stack: Any, pair: Any) -> tuple[Any, None]:
        (first, coupling), (_, second) = stack[pair][:, pair]
        angle = jnp.arctan2(2 * coupling, second - first) / 2
        rotation = jnp.array([[jnp.cos(angle), jnp.sin(angle)], [-jnp.sin(angle), jnp.cos(angle)]])
        stack = stack.at[:, pair].set(jnp.dot(stack[:, pair], rotation, precision="highest"))
        return stack.at[pair].set(jnp.dot(rotation.T, stack[pair], precision="highest")), None

    # The vectors lie below the matrix, whose columns turn with theirs.
    sweeps = np.tile(np.triu_indices(order, 1), 4 + order.bit_length()).T
    stack, _ = jax.lax.scan(rotate, jnp.vstack([matrix, jnp.eye(order, dtype=matrix.dtype)]), sweeps)
    return stack[order:], jnp.diagonal(stack)


@rule("eigh")
def _eigenvectors(call: Call, a: Value) -> list[Value]:
    batched = jax.numpy.vectorize(functools.partial(_jacobi, lower=call.params["lower"]), signature="(n,n)->(n,n),(n)")
    return call.lowering.run(jaxpr_of(batched, call.equation.invars[0].aval), [a])
