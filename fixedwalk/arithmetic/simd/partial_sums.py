"""Sums that keep several partial sums, or fuse their products into them.

Each term goes to one partial sum, which is known by the number of its first term. The partial sums are then merged.
`parts` is how many are interleaved, or `PAIRWISE` if each takes two neighbours.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd.correct_rounding import doubted, is_extreme
from fixedwalk.arithmetic.simd.lanes import Vector, rarely
from fixedwalk.arithmetic.simd.memory import load, store
from fixedwalk.arithmetic.simd.operations import Unit, add, multiply, multiply_add, noise_at
from fixedwalk.support.jit import compiled_form, inlined, jitable

__all__ = ["PAIRWISE", "Parts", "first_merge", "next_merge", "partial_sum_of", "total_in_parts"]

PAIRWISE = 0


class Parts(NamedTuple):
    """How `total_in_parts` adds."""

    parts: int
    #: Whether the terms are products, and whether each of those but a partial sum's first is fused into its addition.
    products: bool
    fused: bool


@inlined
def partial_sum_of(parts: int, term: int) -> int:
    """Return the partial sum that takes a term."""
    return term - term % 2 if parts == PAIRWISE else term % parts


@inlined
def first_merge(parts: int, terms: int) -> tuple[int, int]:
    """Return (source, gap): partial sum `source` is added to the one that lies `gap` before it. A gap of 0 is the end.

    Pairwise, neighbours are merged, then neighbouring sums, and so on. Interleaved, the upper half is folded onto the
    lower, again and again, as if zeros filled the sums up to a power of two.
    """
    if parts == PAIRWISE:
        gap = 2 if terms > 2 else 0
    else:
        gap = 1
        while gap < min(parts, terms):
            gap *= 2
        gap //= 2
    return gap, gap


@inlined
def next_merge(parts: int, terms: int, source: int, gap: int) -> tuple[int, int]:
    """Return the merge that follows one, as `first_merge` does."""
    if parts == PAIRWISE:
        if source + 2 * gap < terms:
            return source + 2 * gap, gap
        gap = 2 * gap if 2 * gap < terms else 0
    else:
        if source + 1 < min(2 * gap, parts, terms):
            return source + 1, gap
        gap //= 2
    return gap, gap


def _checked(ar: Unit, x: Vector) -> Vector:
    """Doubt an operand that is too large or too small for compiled rounding."""
    return x


compiled_form(_checked)(lambda ar, x: lambda ar, x: doubted(ar, is_extreme(x), x) if rarely(is_extreme(x)) else x)


@jitable
def total_in_parts(
    ar: Unit,
    row: int,
    how: Parts,
    left: NDArray[Any],
    right: NDArray[Any],
    scratch: NDArray[Any],
    addition_noise: NDArray[np.uint32],
    product_noise: NDArray[np.uint32],
) -> Vector:
    """Add the rows of `left`, or their products with those of `right`, from the arithmetic's column on.

    `scratch` has a row for each partial sum. Row k of `addition_noise` serves the addition that takes in term k, or the
    partial sum that begins with it. Row k of `product_noise` serves product k, fused or not.
    """
    terms, start = len(left), ar.start
    for k in range(terms):
        place = partial_sum_of(how.parts, k)
        fused = how.fused and place != k
        value = _checked(ar, load(left, k, start))
        if how.products:
            factor = _checked(ar, load(right, k, start))
            words = noise_at(product_noise, k, start)
            if fused:
                value = multiply_add(ar, row, value, factor, load(scratch, place, 0), words)
            else:
                value = multiply(ar, row, value, factor, words)
            value = _checked(ar, value)
        if place != k and not fused:
            value = add(ar, row, load(scratch, place, 0), value, noise_at(addition_noise, k, start))
        store(scratch, place, 0, value)

    source, gap = first_merge(how.parts, terms)
    while gap:
        words = noise_at(addition_noise, source, start)
        store(scratch, source - gap, 0, add(ar, row, load(scratch, source - gap, 0), load(scratch, source, 0), words))
        source, gap = next_merge(how.parts, terms, source, gap)
    return load(scratch, 0, 0)
