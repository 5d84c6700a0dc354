"""gmpy2 as a carrier: any width, one number at a time."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import gmpy2
import numpy as np

from fixedwalk.arithmetic.carriers.base import Array, Carrier, all_binary, exact_array, in_doubt, mapped
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.simd import kernels
from fixedwalk.arithmetic.simd.memory import PAIR
from fixedwalk.arithmetic.wide.numbers import Number, nearest_context, power_of_two
from fixedwalk.arithmetic.wide.quantile import quantile_guesses, wide_quantiles
from fixedwalk.arithmetic.wide.rounder import WideRounder
from fixedwalk.arithmetic.wide.truncation import mpfr_function

__all__ = ["REDOING_BITS", "WideCarrier"]

#: The precision of the carrier that redoes what a compiled one doubts.
REDOING_BITS = 192


class WideCarrier(Carrier):
    """gmpy2 numbers. Rounded results are exact at any width; `bits` governs only unrounded ones."""

    name = "gmpy2"
    dtype = np.dtype(object)

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self._unrounded = nearest_context(bits + 4)

    def array(self, values: Any) -> Array:
        return exact_array(values)

    def context(self) -> contextlib.AbstractContextManager[Any]:
        context: contextlib.AbstractContextManager[Any] = nearest_context(self.bits + 4)
        return context

    def wider(self, count: int = 0) -> Carrier:
        return WideCarrier(2 * self.bits + 64)

    def apply(
        self, name: str, rounding: Rounding, operands: Sequence[Array], noise: Any = None, degree: int = 0
    ) -> tuple[Array, int]:
        extra = (degree,) if name == "root" else ()
        if rounding.mode == "unrounded":
            if name == "convert":
                return operands[0], 0
            if name == "quantile":
                return self._quantiles(operands[0]), 0
            return mapped(mpfr_function(name, self._unrounded), *operands, *extra), 0

        rounder = WideRounder(rounding)
        operation = rounder.operation(name, binary=all(map(all_binary, operands)))
        values = mapped(operation, 0 if noise is None else noise, *operands, *extra)
        return values, rounder.overflows

    def sum_in_order(self, rounding: Rounding, terms: Array) -> tuple[Array, int]:
        """Add the rows from first to last by a deterministic rule, without the cost of an `apply` for each."""
        rounder = WideRounder(rounding)
        add = functools.partial(rounder.operation("add", binary=all_binary(terms)), 0)
        with np.errstate(all="ignore"):
            totals = np.frompyfunc(add, 2, 1).reduce(terms, axis=0, keepdims=True)
        return totals, rounder.overflows

    def _quantiles(self, tails: Array) -> Array:
        # A guess of two words halves the series. The carriers that only redo doubts are spared loading its kernel.
        flat = tails.ravel()
        guesses = exact_array(quantile_guesses(flat)) if self.bits <= REDOING_BITS else _two_word_guesses(flat)
        return wide_quantiles(flat, guesses, self.bits + 4).reshape(tails.shape)

    def enclose(
        self, rounding: Rounding, values: Array, relative: float, absolute: Any, noise: Any = None
    ) -> tuple[Array, int, int]:
        if rounding.format is None:
            return values, 0, 0
        binary = all_binary(values)
        rounder = WideRounder(rounding)
        convert = rounder.operation("convert", binary=binary)
        subtract = rounder.operation("sub", binary=binary)
        # Only the lower end's overflow counts.
        add = WideRounder(rounding).operation("add", binary=binary)
        # The margin is twice the promised error, which covers its own rounding.
        rough = nearest_context(53)
        scale = power_of_two(1 - self.bits)
        share = rough.mul(scale, relative)

        def one(value: Any, error: Number, word: int) -> Any:
            if value is None:
                return None
            if not relative and not error:
                return convert(word, value)
            margin = rough.fma(rough.abs(value), share, error)
            if not gmpy2.is_finite(margin):
                return None

            before = rounder.overflows
            lower = subtract(word, value, margin)
            upper = add(word, value, margin)
            alike = lower == upper and gmpy2.is_signed(lower) == gmpy2.is_signed(upper)
            if alike or (gmpy2.is_nan(lower) and gmpy2.is_nan(upper)):
                return lower
            rounder.overflows = before
            return None

        out = mapped(one, values, mapped(rough.mul, scale, absolute), 0 if noise is None else noise)
        return out, rounder.overflows, int(np.count_nonzero(in_doubt(out)))


def _two_word_guesses(tails: Array) -> Array:
    """Return the sizes of N⁻¹ of signed tails from the compiled kernel, or from `quantile_guesses` beyond its range."""
    pairs = np.empty(tails.shape, PAIR)
    pairs["high"] = tails
    pairs["low"] = mapped(nearest_context(53).sub, tails, pairs["high"])
    quantiles = np.empty_like(pairs)
    kernels.quantiles(pairs[None], quantiles[None])

    signs = np.where(quantiles["high"] < 0, -1.0, 1.0)
    guesses = mapped(nearest_context(106).add, signs * quantiles["high"], signs * quantiles["low"])
    if (beyond := np.isnan(quantiles["high"])).any():
        guesses[beyond] = exact_array(quantile_guesses(tails[beyond]))
    return guesses
