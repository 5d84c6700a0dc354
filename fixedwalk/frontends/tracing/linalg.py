"""Factorisations and what follows from them, over any leading axes.

Every entry is the given one less a single sum of products, which the machine's accumulator and order add up with the
index rising. A matrix that has no factorisation gives NaN or infinity, since a coarse machine will meet one and the run
must go on. Only a step that catches errors gets NumPy's LinAlgError.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fixedwalk.frontends.tracing.arrays import shape_of
from fixedwalk.frontends.tracing.bytecode import errors_are_caught
from fixedwalk.frontends.tracing.elementwise import compare, exactly, where
from fixedwalk.frontends.tracing.formulas import magnitude, only_where, stored, stored_real
from fixedwalk.frontends.tracing.products import product
from fixedwalk.frontends.tracing.protocol import implements

__all__ = ["cholesky", "order_of", "solve", "substitute"]


def order_of(a: Any) -> int:
    """Return the number of rows of square matrices."""
    shape = shape_of(a)
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise np.linalg.LinAlgError(f"the last two axes must form a square matrix, and the shape is {shape}")
    return shape[-1]


def _less_product(given: Any, left: Any, right: Any) -> Any:
    """Return ``given - left @ right``. With nothing to subtract, nothing is rounded."""
    return given - product(left, right, of_vectors=True) if left.shape[-1] and given.size else given


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    """Factorise column by column, reading one triangle. A pivot that is not positive gives NaN from there on."""
    if upper:
        return cholesky(a.mT).mT
    order = order_of(a)
    given = stored_real(a)
    factor = np.zeros_like(given)
    for j in range(order):
        column = _less_product(given[..., j:, j, None], factor[..., j:, :j], factor[..., j, :j, None])[..., 0]
        pivot = column[..., :1]
        if errors_are_caught() and not np.all(pivot > exactly(0.0)):
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        root = np.sqrt(only_where(compare("greater", pivot, exactly(0.0)), pivot))
        factor[..., j : j + 1, j] = root
        factor[..., j + 1 :, j] = column[..., 1:] / root
    return factor


def substitute(triangle: Any, columns: Any, *, lower: bool, unit_diagonal: bool = False) -> Any:
    """Solve a triangular system for a matrix of right sides, row by row. Only the triangle is read."""
    order = order_of(triangle)
    if columns.shape[-2] != order:
        raise ValueError(f"a matrix of shape {triangle.shape} does not fit a right side of {columns.shape[-2]} rows")
    # Constants that are not read must count no overflow.
    skipped = int(unit_diagonal)
    triangle = stored_real(np.tril(triangle, -skipped) if lower else np.triu(triangle, skipped))
    if not unit_diagonal and errors_are_caught() and np.any(np.diagonal(triangle, 0, -2, -1) == exactly(0.0)):
        raise np.linalg.LinAlgError("Singular matrix")
    batch = np.broadcast_shapes(triangle.shape[:-2], columns.shape[:-2])
    solution = np.broadcast_to(stored_real(columns), batch + columns.shape[-2:]).copy()
    for i in range(order) if lower else reversed(range(order)):
        row, known = slice(i, i + 1), slice(i) if lower else slice(i + 1, None)
        rest = _less_product(solution[..., row, :], triangle[..., row, known], solution[..., known, :])
        solution[..., row, :] = rest if unit_diagonal else rest / triangle[..., row, row]
    return solution


class _Factors(NamedTuple):
    """L and U, whose product is the given matrix with its rows reordered."""

    #: U on and above the diagonal, and L below it. L's own diagonal is 1.
    packed: Any
    #: The given row that stands in each place, and whether an odd number of exchanges brought them there.
    rows: Any
    odd: Any

    @property
    def pivots(self) -> Any:
        return np.diagonal(self.packed, axis1=-2, axis2=-1)


def _exchange(stack: Any, row: int, others: Any) -> None:
    """Exchange, in each array of a stack, one row with another that the run chooses."""
    chosen = (np.arange(len(stack)), others)
    incoming = stack[chosen]
    stack[chosen] = stack[:, row]
    stack[:, row] = incoming


def _factorise(a: Any) -> _Factors:
    """Find a column of L and then a row of U in turn. The pivot is the column's first entry of greatest size."""
    order, shape = order_of(a), shape_of(a)
    work = stored_real(a).reshape(-1, order, order)
    rows = stored(np.tile(np.arange(order), (len(work), 1)))
    odd = np.zeros(len(work), bool)
    for k in range(order):
        this, later = slice(k, k + 1), slice(k + 1, None)
        work[:, k:, this] = _less_product(work[:, k:, this], work[:, k:, :k], work[:, :k, this])
        if k == order - 1:
            break

        best = k + np.argmax(magnitude(work[:, k:, k]), axis=1)
        _exchange(work, k, best)
        _exchange(rows, k, best)
        odd = odd ^ (best != k)

        # Below a pivot of zero all is zero already, and the determinant is 0.
        pivot = work[:, this, this]
        divisor = where(compare("equal", pivot, exactly(0.0)), exactly(1.0), pivot)
        work[:, later, this] = work[:, later, this] / divisor
        work[:, this, later] = _less_product(work[:, this, later], work[:, this, :k], work[:, :k, later])
    return _Factors(work.reshape(shape), rows.reshape(shape[:-1]), odd.reshape(shape[:-2]))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    """Factorise and substitute. A plain matrix is stored as a constant, and the machine factorises it too."""
    order = order_of(a)
    if len(shape_of(b)) == 1:
        return solve(a, stored_real(b)[:, None])[..., 0]
    if shape_of(b)[-2:-1] != (order,):
        raise ValueError(f"a matrix of shape {shape_of(a)} does not fit a right side of shape {shape_of(b)}")
    factors = _factorise(a)
    batch = np.broadcast_shapes(shape_of(a)[:-2], shape_of(b)[:-2])
    columns = np.broadcast_to(stored_real(b), batch + shape_of(b)[-2:])
    rows = np.broadcast_to(factors.rows, (*batch, order))
    reordered = np.take_along_axis(columns, rows[..., None], axis=-2)
    halfway = substitute(factors.packed, reordered, lower=True, unit_diagonal=True)
    return substitute(factors.packed, halfway, lower=False)


@implements(np.linalg.inv)
def _inverse(a: Any) -> Any:
    return solve(a, np.eye(order_of(a)))


@implements(np.linalg.det)
def _determinant(a: Any) -> Any:
    factors = _factorise(a)
    return np.prod(factors.pivots, axis=-1) * exactly(1 - 2 * factors.odd)


class _SignAndLogarithm(NamedTuple):
    sign: Any
    logabsdet: Any


@implements(np.linalg.slogdet)
def _log_determinant(a: Any) -> _SignAndLogarithm:
    factors = _factorise(a)
    sign = np.prod(np.sign(factors.pivots), axis=-1) * exactly(1 - 2 * factors.odd)
    return _SignAndLogarithm(sign, np.sum(np.log(magnitude(factors.pivots)), axis=-1))


@implements(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Any:
    """Multiply the repeated squares that the exponent's bits select, the lowest first."""
    order, n = order_of(a), n.__index__()
    if not n:
        return stored(np.broadcast_to(np.eye(order, dtype=a.dtype), a.shape))
    square = a if n > 0 else _inverse(a)
    result = None
    for bit in range(abs(n).bit_length()):
        square = square @ square if bit else square
        if abs(n) >> bit & 1:
            result = square if result is None else result @ square
    return result
