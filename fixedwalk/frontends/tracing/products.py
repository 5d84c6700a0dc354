"""Products of vectors and matrices. Each entry is one sum of products, by the machine's accumulator and order."""

from __future__ import annotations

import functools
import math
from collections import Counter
from typing import Any

import numpy as np

from fixedwalk.frontends.tracing.arrays import Traced, arranged, dtype_of, real_cells, shape_of
from fixedwalk.frontends.tracing.protocol import implements
from fixedwalk.frontends.tracing.reductions import inner, total
from fixedwalk.frontends.tracing.tracer import current_tracer, unsupported

__all__ = ["product"]


def _matrix_product(a: Any, b: Any, *, of_vectors: bool) -> Traced:
    """Multiply two matrices. A single row goes second, since the columns of the first fill the vectors."""
    tracer = current_tracer()
    options = {"widened": tracer.real_type == np.float16, "matmul": not of_vectors}
    if shape_of(a)[0] == 1:
        return Traced(
            tracer.builder.matrix_product(real_cells(arranged(b, np.transpose)), real_cells(a).T, **options).T
        )
    return Traced(tracer.builder.matrix_product(real_cells(a), real_cells(b), **options))


@implements(np.matmul, np.linalg.matmul)
def product(a: Any, b: Any, *, of_vectors: bool = False) -> Any:
    """Return ``a @ b``. A machine rounds the operands first, unless they are vectors or stand for some."""
    left, right = shape_of(a), shape_of(b)
    if not left or not right or left[-1] != right[-min(len(right), 2)]:
        raise ValueError(f"the shapes {left} and {right} do not fit in a matrix product")
    if len(left) == 1 or len(right) == 1:
        rows = arranged(a, lambda x: x[None]) if len(left) == 1 else a
        columns = arranged(b, lambda x: x[:, None]) if len(right) == 1 else b
        result = product(rows, columns, of_vectors=len(left) == len(right))
        result = result[..., 0, :] if len(left) == 1 else result
        return result[..., 0] if len(right) == 1 else result
    dtype = np.promote_types(dtype_of(a), dtype_of(b))
    if math.prod(right[:-2]) != 1 or dtype.kind != "f":
        rows = arranged(a, lambda x: x[..., :, None, :])
        return inner(rows, arranged(b, lambda x: x.swapaxes(-1, -2)[..., None, :, :]), matmul=not of_vectors)
    rows = arranged(a, lambda x: x.reshape(math.prod(left[:-1]), left[-1], order="F"))
    with current_tracer().computing_in(dtype):
        result = _matrix_product(rows, arranged(b, lambda x: x.reshape(right[-2:])), of_vectors=of_vectors)
    shape = (*np.broadcast_shapes(left[:-2], right[:-2]), left[-2], right[-1])
    return result.moved(result.cells.reshape(shape, order="F"))


@implements(np.dot)
def _dot(a: Any, b: Any) -> Any:
    if not (shape_of(a) and shape_of(b)):
        return np.multiply(a, b, dtype=np.promote_types(dtype_of(a), dtype_of(b)))
    return product(a, b) if len(shape_of(b)) <= 2 else _tensordot(a, b, (-1, -2))


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(a: Any, b: Any, axis: int = -1, keepdims: bool = False) -> Any:
    return inner(a, b, axis, keepdims)


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    return product(np.ravel(a), np.ravel(b))


@implements(np.inner)
def _inner_product(a: Any, b: Any) -> Any:
    return _tensordot(a, b, (-1, -1)) if shape_of(a) and shape_of(b) else _dot(a, b)


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    count = len(first)
    a, b = np.moveaxis(a, first, range(-count, 0)), np.moveaxis(b, second, range(count))
    rows, columns = a.shape[: a.ndim - count], b.shape[count:]
    result = product(
        a.reshape(math.prod(rows), -1), b.reshape(-1, math.prod(columns)), of_vectors=a.ndim == b.ndim == 1
    )
    return result.reshape(rows + columns)


@implements(np.outer, np.linalg.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Any:
    return functools.reduce(np.matmul, arrays)


def _einsum_terms(subscripts: str, operands: tuple[Any, ...]) -> tuple[list[str], str]:
    """Return the letters of each operand and of the result, with digits for the axes that dots stand for."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"einsum({subscripts!r}) is given {len(operands)} operands")
    spans = [len(shape_of(x)) - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands, strict=True)]
    dots = "0123456789"[: max(spans)]
    if not arrow:
        counts = Counter(letter for letter in given if letter.isalpha())
        output = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    terms = [term.replace("...", dots[len(dots) - span :]) for term, span in zip(terms, spans, strict=True)]
    return terms, output.replace("...", dots)


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """Summed letters go in the order of their first use. All operands but the last are multiplied first, in order."""
    if not isinstance(subscripts, str):
        raise unsupported("np.einsum without a string of subscripts")
    terms, output = _einsum_terms(subscripts, operands)
    letters = [*output, *dict.fromkeys(letter for letter in "".join(terms) if letter not in output)]
    names = dict(zip(letters, range(len(letters)), strict=True))

    def aligned(term: str, entries: Any) -> Any:
        own = [names[letter] for letter in letters if letter in term]
        moved = np.einsum(entries, [names[letter] for letter in term], own)
        return moved[tuple(slice(None) if letter in term else None for letter in letters)]

    dtype = np.result_type(*map(dtype_of, operands))
    *earlier, last = (arranged(x, functools.partial(aligned, term)) for term, x in zip(terms, operands, strict=True))
    axes = tuple(range(len(output), len(letters)))
    if not earlier:
        return total(last, axes, dtype) if axes else last
    factor = functools.reduce(functools.partial(np.multiply, dtype=dtype), earlier)
    return inner(factor, last, axes, matmul=max(map(len, terms)) > 1) if axes else factor * last
