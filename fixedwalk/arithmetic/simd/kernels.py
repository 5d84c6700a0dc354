"""The compiled operations over whole arrays. Each takes rows of shape (1, count), or (1, 1) to broadcast.

Those that round return the counts of overflows and of doubts.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd.correct_rounding import SAFE_LEAST, doubted, is_extreme, registers_for
from fixedwalk.arithmetic.simd.functions import evaluate
from fixedwalk.arithmetic.simd.lanes import WIDTH, Vector, high, rarely, where
from fixedwalk.arithmetic.simd.memory import constant, load, span, store, transpose_tile
from fixedwalk.arithmetic.simd.operations import (
    Unit,
    add,
    at,
    convert,
    divide,
    enclosed,
    multiply,
    multiply_add,
    noise_at,
    root,
    total,
)
from fixedwalk.arithmetic.simd.partial_sums import Parts, total_in_parts
from fixedwalk.arithmetic.simd.quantile import quantile, remoteness
from fixedwalk.support.jit import inlined, jitable, lean_kernel

__all__ = [
    "BASIC",
    "basic",
    "enclose",
    "functions",
    "fused",
    "quantiles",
    "roots",
    "sums",
    "sums_in_parts",
    "transpose",
]

BASIC = ("convert", "add", "sub", "mul", "div")
_CONVERT, _ADD, _SUB, _MUL, _DIV = range(len(BASIC))


@inlined
def _operand(array: NDArray[Any], start: int) -> Vector:
    return constant(array, 0, 0) if array.shape[1] == 1 else load(array, 0, start)


@jitable
def _any_extreme(values: NDArray[Any]) -> bool:
    row = values.reshape(1, values.size)
    start = 0
    while start < values.size and not rarely(is_extreme(load(row, 0, start))):
        start += WIDTH
    return start < values.size


@inlined
def _counts(tally: NDArray[np.uint32]) -> tuple[int, int]:
    overflows = doubts = 0
    for lane in range(WIDTH):
        overflows += tally[0, lane]
        doubts += tally[1, lane]
    return overflows, doubts


@lean_kernel
def basic(
    code: int,
    rules: NDArray[Any],
    tally: NDArray[np.uint32],
    a: NDArray[Any],
    b: NDArray[Any],
    noise: NDArray[np.uint32],
    out: NDArray[Any],
) -> tuple[int, int]:
    """Apply ``BASIC[code]``."""
    count = out.shape[1]
    for start in range(0, count, WIDTH):
        ar = registers_for(rules, tally, count - start)
        x = _operand(a, start)
        words = noise_at(noise, 0, start)
        extreme = is_extreme(x)
        if code == _CONVERT:
            result = convert(ar, 0, where(extreme, 0.0, x), words)
        else:
            y = _operand(b, start)
            extreme = extreme | is_extreme(y)
            if rarely(extreme):
                x, y = where(extreme, 0.0, x), where(extreme, 1.0 if code == _DIV else 0.0, y)
            if code == _MUL:
                result = multiply(ar, 0, x, y, words)
            elif code == _DIV:
                result = divide(ar, 0, x, y, words)
            else:
                result = add(ar, 0, x, y if code == _ADD else -y, words)
        store(out, 0, start, doubted(ar, extreme, result) if rarely(extreme) else result)
    return _counts(tally)


@lean_kernel
def fused(
    rules: NDArray[Any],
    tally: NDArray[np.uint32],
    a: NDArray[Any],
    b: NDArray[Any],
    c: NDArray[Any],
    noise: NDArray[np.uint32],
    out: NDArray[Any],
) -> tuple[int, int]:
    """Multiply and add, with one rounding."""
    count = out.shape[1]
    for start in range(0, count, WIDTH):
        ar = registers_for(rules, tally, count - start)
        x, y, z = _operand(a, start), _operand(b, start), _operand(c, start)
        extreme = is_extreme(x) | is_extreme(y) | is_extreme(z)
        if rarely(extreme):
            x, y, z = where(extreme, 0.0, x), where(extreme, 0.0, y), where(extreme, 0.0, z)
        result = multiply_add(ar, 0, x, y, z, noise_at(noise, 0, start))
        store(out, 0, start, doubted(ar, extreme, result) if rarely(extreme) else result)
    return _counts(tally)


@lean_kernel
def roots(
    degree: int,
    rules: NDArray[Any],
    tally: NDArray[np.uint32],
    a: NDArray[Any],
    noise: NDArray[np.uint32],
    out: NDArray[Any],
) -> tuple[int, int]:
    """Take roots of any degree."""
    count = out.shape[1]
    for start in range(0, count, WIDTH):
        ar = registers_for(rules, tally, count - start)
        x = load(a, 0, start)
        extreme = is_extreme(x)
        result = root(ar, 0, where(extreme, 0.0, x), degree, noise_at(noise, 0, start))
        store(out, 0, start, doubted(ar, extreme, result) if rarely(extreme) else result)
    return _counts(tally)


@lean_kernel
def enclose(
    rules: NDArray[Any],
    tally: NDArray[np.uint32],
    a: NDArray[Any],
    relative: float,
    absolute: NDArray[np.float64],
    noise: NDArray[np.uint32],
    out: NDArray[Any],
) -> tuple[int, int]:
    """Round numbers known to lie within ``relative·abs(a) + absolute`` of `a`. What is not finite is doubted."""
    count = out.shape[1]
    for start in range(0, count, WIDTH):
        ar = registers_for(rules, tally, count - start)
        x = load(a, 0, start)
        size = abs(high(x))
        error = size * relative + _operand(absolute, start)
        unusable = ~(size + error < 1 / SAFE_LEAST) | ((size < SAFE_LEAST) & (size != 0.0))
        if rarely(unusable):
            x, error = where(unusable, 0.0, x), where(unusable, 0.0, error)
        result = enclosed(ar, 0, x, error, noise_at(noise, 0, start))
        store(out, 0, start, doubted(ar, unusable, result) if rarely(unusable) else result)
    return _counts(tally)


@lean_kernel
def functions(
    code: int,
    rules: NDArray[Any],
    tally: NDArray[np.uint32],
    a: NDArray[Any],
    b: NDArray[Any],
    noise: NDArray[np.uint32],
    out: NDArray[Any],
) -> tuple[int, int]:
    """Apply ``FUNCTIONS[code]``."""
    count = out.shape[1]
    for start in range(0, count, WIDTH):
        ar = registers_for(rules, tally, count - start)
        store(out, 0, start, evaluate(ar, 0, code, _operand(a, start), _operand(b, start), noise_at(noise, 0, start)))
    return _counts(tally)


@lean_kernel
def quantiles(tails: NDArray[Any], out: NDArray[Any]) -> None:
    """Approximate the inverse normal CDF of signed tails."""
    count = out.shape[1]
    # Two short loops let the processor overlap their iterations, which it cannot do for one long one.
    for chunk in range(0, count, 64 * WIDTH):
        for start in range(chunk, min(chunk + 64 * WIDTH, count), WIDTH):
            store(out, 0, start, remoteness(load(tails, 0, start)))
        for start in range(chunk, min(chunk + 64 * WIDTH, count), WIDTH):
            store(out, 0, start, quantile(load(tails, 0, start), high(load(out, 0, start))))


@lean_kernel
def sums(
    unit: Unit, terms: NDArray[Any], noise: NDArray[np.uint32], pairwise: bool, check_range: bool, out: NDArray[Any]
) -> bool:
    """Add up each column of `terms` by the first rule, and tell whether that was done. The tally has a column for each.

    With `check_range`, nothing is added if a term lies outside the range in which compiled rounding is exact.
    """
    if check_range and _any_extreme(terms):
        return False
    for start in range(0, out.shape[1], span()):
        store(out, 0, start, total(at(unit, start), 0, terms, start, noise, pairwise))
    return True


@lean_kernel
def sums_in_parts(
    unit: Unit,
    how: Parts,
    left: NDArray[Any],
    right: NDArray[Any],
    scratch: NDArray[Any],
    addition_noise: NDArray[np.uint32],
    product_noise: NDArray[np.uint32],
    out: NDArray[Any],
) -> None:
    """Do as `total_in_parts` for each column, by the first rule. The tally has a column for each."""
    for start in range(0, out.shape[1], span()):
        totals = total_in_parts(at(unit, start), 0, how, left, right, scratch, addition_noise, product_noise)
        store(out, 0, start, totals)


@lean_kernel
def transpose(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Copy a two-dimensional array, transposed."""
    for start in range(0, source.shape[1], WIDTH):
        for row in range(0, len(source), WIDTH):
            transpose_tile(source, row, start, target, start)
