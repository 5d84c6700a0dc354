"""Pairwise sums of one lane to nearest-even, with the vectors running along the terms where there is one column.

The order is that of `rounded`: neighbours are added, then neighbouring sums, and an odd one out waits for the next
level. Here it meets −0 instead, which changes nothing.
"""

from __future__ import annotations

import math
from typing import Any

from fixedwalk.arithmetic.simd.lanes import WIDTH, Vector, any_of, first, high, where
from fixedwalk.arithmetic.simd.memory import constant, load_whole, store_whole
from fixedwalk.arithmetic.simd.quick import QuickRule, out_of_range, quick_product, quick_sum
from fixedwalk.backends.interpreter.vectors import evens, lanes_below, odds, signed
from fixedwalk.support.jit import inlined

__all__ = ["added", "beyond", "multiplied", "sum_along", "sum_of_columns"]

#: The kinds of `sum_of_columns` that multiply. A kind is the sum of a code's `variant` and `matrix`.
_DOT_PRODUCTS, _MATRIX_PRODUCT = 1, 2


@inlined
def added(rule: int, quick: QuickRule, a: Vector, b: Vector) -> Vector:
    """Add by a quick rule, or in float64 for the rule 0."""
    return quick_sum(quick, a, b) if rule else a + b


@inlined
def multiplied(rule: int, quick: QuickRule, a: Vector, b: Vector) -> Vector:
    """Multiply by a quick rule, or in float64 for the rule 0."""
    return quick_product(quick, a, b) if rule else a * b


@inlined
def beyond(rule: int, quick: QuickRule, x: Vector) -> Vector:
    """Tell which results of `added` or `multiplied` must be found again in the general way."""
    return out_of_range(quick, x) if rule else ~(abs(x) < math.inf)


@inlined
def _terms(short: Any, quick: QuickRule, reals: Any, products: bool, start: int) -> Vector:
    terms = load_whole(reals, short.a + start)
    if products:
        terms = multiplied(short.rule, quick, terms, load_whole(reals, short.b + start))
    return where(lanes_below(short.size - start), terms, -0.0)


@inlined
def sum_along(short: Any, quick: QuickRule, reals: Any, products: bool) -> bool:
    """Add up `short.size` consecutive terms or products, and tell whether that worked. A stack lies at `short.c`."""
    rule = short.rule
    zeros = high(-0.0)
    total = _terms(short, quick, reals, products, 0)
    failed = beyond(rule, quick, total)
    last = (short.size - 1) // WIDTH
    for k in range(1, last + 1):
        # The vector before this one waits at the level that its trailing ones have raised it to.
        level = 0
        while (k - 1) >> level & 1:
            level += 1
        store_whole(reals, short.c + level * WIDTH, total)
        total = _terms(short, quick, reals, products, k * WIDTH)
        failed |= beyond(rule, quick, total)
        level = 0
        while k >> level & 1 or (k == last and k >> level):
            left, right = total, zeros
            if k >> level & 1:
                left, right = load_whole(reals, short.c + level * WIDTH), total
            total = added(rule, quick, evens(left, right), odds(left, right))
            failed |= beyond(rule, quick, total)
            level += 1

    count = min(signed(short.size), WIDTH)
    while count > 1:
        total = added(rule, quick, evens(total, zeros), odds(total, zeros))
        failed |= beyond(rule, quick, total)
        count = (count + 1) >> 1
    reals[0, short.out] = first(total)
    return not any_of(failed)


@inlined
def sum_of_columns(short: Any, quick: QuickRule, reals: Any, shapes: Any) -> bool:
    """Do as `sum_along` for several columns. Among the `shapes`, at `short.c`, lies the rest of the sum's code."""
    rule = short.rule
    columns = signed(short.size)
    at = signed(short.c)
    terms = shapes[0, at]
    repeats = shapes[0, at + 1]
    kind = shapes[0, at + 2]
    stack = shapes[0, at + 3]
    for repeat in range(repeats):
        for start in range(0, columns, WIDTH):
            total = high(0.0)
            depth = 0
            failed = lanes_below(0)
            for k in range(terms):
                total = load_whole(reals, short.a + k * columns + start)
                if kind == _DOT_PRODUCTS:
                    total = multiplied(rule, quick, total, load_whole(reals, short.b + k * columns + start))
                elif kind == _MATRIX_PRODUCT:
                    total = multiplied(rule, quick, total, constant(reals, 0, short.b + repeat * terms + k))
                failed |= beyond(rule, quick, total)
                ones = k
                while depth and (ones & 1 or k == terms - 1):
                    depth -= 1
                    ones >>= 1
                    total = added(rule, quick, load_whole(reals, stack + depth * WIDTH), total)
                    failed |= beyond(rule, quick, total)
                store_whole(reals, stack + depth * WIDTH, total)
                depth += 1
            if any_of(failed & lanes_below(columns - start)):
                return False
            store_whole(reals, short.out + repeat * columns + start, total)
    return True
