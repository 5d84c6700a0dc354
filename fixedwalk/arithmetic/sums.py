"""Sums and dot products of arrays, in any carrier."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.arithmetic.carriers.base import NO_NOISE, Array, Carrier, TooNarrowError
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.arithmetic.modes import SUMMATIONS
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.simd import kernels
from fixedwalk.arithmetic.simd.correct_rounding import is_tame
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.arithmetic.simd.partial_sums import PAIRWISE, Parts
from fixedwalk.support.checks import Option, check_count
from fixedwalk.support.errors import InputError

__all__ = ["MOST_PARTS", "Summation", "partial_sums_in", "summed"]

MOST_PARTS = 2**20


def partial_sums_in(order: Any) -> int:
    """Check the name of an order of adding, and return how many partial sums it interleaves."""
    if isinstance(order, str) and order in ("sequential", "pairwise"):
        return 1
    if isinstance(order, str) and (match := re.fullmatch(r"interleaved:([1-9][0-9]{0,8})", order)):
        return check_count("the count of partial sums", int(match[1]), most=MOST_PARTS)
    raise InputError(
        Option("summation", order), f" is unknown; choose from {', '.join(SUMMATIONS)}, where K is a count such as 8."
    )


@dataclass(frozen=True)
class Summation:
    """The rule of the total, the rule of products and partial sums, and the order of adding."""

    result: Rounding
    accumulator: Rounding
    pairwise: bool = False
    #: How many partial sums take the terms in turn, unless the order is pairwise.
    interleaved: int = 1
    #: Whether a product is added to its partial sum before it is rounded.
    fused: bool = False

    @classmethod
    def of(cls, result: Rounding, accumulator: Rounding, order: Any, fused: bool) -> Summation:
        """Take the order from its name."""
        interleaved = partial_sums_in(order)
        return cls(result, accumulator, order == "pairwise", interleaved, fused)

    def in_parts(self, *, products: bool) -> Parts | None:
        """Say how `total_in_parts` must add, or return None if rounding the terms and calling `total` will do."""
        fused = self.fused and products
        if self.accumulator.format is None or not (fused or self.interleaved > 1):
            return None
        return Parts(PAIRWISE if self.pairwise else self.interleaved, products, fused)


def summed(
    carrier: Carrier, summation: Summation, factors: Sequence[Array], noise: Callable[[tuple[int, ...]], Array | None]
) -> tuple[Array, int]:
    """Add along the first axis one array, or the products of two of one shape. Also count overflows.

    `noise` supplies random words of a given shape, or None if rounding is not stochastic. The totals may come
    in a wider carrier's array.
    """
    count, *shape = factors[0].shape
    columns = math.prod(shape)
    if not count or not columns:
        return carrier.array(np.zeros(shape)), 0
    words = [noise((count, columns)) if summation.accumulator.stochastic else None for _ in factors]
    words.append(noise((1, columns)) if summation.result.stochastic else None)
    flat = [factor.reshape(count, columns) for factor in factors]
    totals, overflows = _columns(carrier, summation, flat, words)
    return totals.reshape(shape), overflows


def _columns(
    carrier: Carrier, summation: Summation, factors: Sequence[Array], words: Sequence[Array | None]
) -> tuple[Array, int]:
    """Sum in `carrier`, or, if it doubts anything, all over again in a wider one.

    The words are the additions', any products', and the totals'.
    """
    with contextlib.suppress(TooNarrowError):
        how = summation.in_parts(products=len(factors) == 2)
        if how is None:
            totals, overflows = _in_one_run(carrier, summation, factors, words)
        else:
            totals, overflows = _in_parts(carrier, summation.accumulator, how, factors, words)
        totals, more = carrier.apply("convert", summation.result, [totals], words[-1])
        return totals, overflows + more
    wider = carrier.wider(factors[0].size)
    return _columns(wider, summation, [wider.array(x) for x in factors], words)


def _in_one_run(
    carrier: Carrier, summation: Summation, factors: Sequence[Array], words: Sequence[Array | None]
) -> tuple[Array, int]:
    """Sum the columns in the accumulator, or raise `TooNarrowError`."""
    accumulator = summation.accumulator
    products = len(factors) == 2
    if products:
        terms, overflows = carrier.apply("mul", accumulator, factors, words[1])
    else:
        terms, overflows = np.array(factors[0], order="C"), 0

    if isinstance(carrier, WideCarrier) and accumulator.format and not (summation.pairwise or accumulator.stochastic):
        totals, more = carrier.sum_in_order(accumulator, terms)
        return totals, overflows + more

    columns = terms.shape[1]
    unit = carrier.unit([accumulator], columns)
    totals = np.empty((1, columns), carrier.dtype)
    noise = NO_NOISE if words[0] is None else words[0]
    check_range = carrier.compiled and _may_be_extreme(accumulator, products)
    done = carrier.run(kernels.sums, unit, terms, noise, summation.pairwise, check_range, totals)
    if not done or unit.tally[-1].any():
        raise TooNarrowError
    return totals, overflows + int(unit.tally[0].sum())


def _in_parts(
    carrier: Carrier, accumulator: Rounding, how: Parts, factors: Sequence[Array], words: Sequence[Array | None]
) -> tuple[Array, int]:
    """Do as `_in_one_run` with several partial sums, or with fused products."""
    count, columns = factors[0].shape
    arrays = [np.array(factor, order="C") for factor in factors]
    noise = [NO_NOISE if x is None else x for x in words[: len(factors)]]
    places = count if how.parts == PAIRWISE else min(how.parts, count)
    scratch = np.empty((places, min(WIDTH, columns) if carrier.compiled else columns), carrier.dtype)

    unit = carrier.unit([accumulator], columns)
    totals = np.empty((1, columns), carrier.dtype)
    carrier.run(kernels.sums_in_parts, unit, how, arrays[0], arrays[-1], scratch, noise[0], noise[-1], totals)
    if unit.tally[-1].any():
        raise TooNarrowError
    return totals, int(unit.tally[0].sum())


def _may_be_extreme(accumulator: Rounding, products: bool) -> bool:
    """Tell whether a term could be too large or too small for compiled code to round its sums."""
    format = accumulator.format
    if format is None:
        return accumulator.mode == "exact"
    # Products have been rounded into the accumulator, so they lie within its range.
    return not products or not is_tame(format)
