"""Correct rounding at any width, one number at a time, with gmpy2.

MPFR computes each result towards zero with spare bits, and says whether it dropped anything. That is enough
to round it once, in any mode, with integers.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import gmpy2
from gmpy2 import mpfr, mpq

from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.wide.numbers import (
    ONE,
    ZERO,
    Number,
    exact_number,
    nearest_context,
    power_of_two,
    truncating_context,
)
from fixedwalk.arithmetic.wide.truncation import MOST_BITS, exact_result, mpfr_function, truncated
from fixedwalk.support.errors import InputError

__all__ = ["WideRounder"]

#: Lets MPFR round a truncated result again, and gives None where that may be wrong. Rounding twice does no harm unless
#: an inexact result was truncated to a boundary, which one more bit than the format's would hold exactly.
_Shortcut: TypeAlias = Callable[[Number], Number | None]

_NEGATIVE_ZERO = exact_number(-0.0)
_DIRECTIONS = {"nearest-even": gmpy2.RoundToNearest, "down": gmpy2.RoundDown, "up": gmpy2.RoundUp}
#: For each mode to nearest, whether a tie goes up from a whole number of steps.
_TIE_GOES_UP: dict[str, Callable[[Any], Any]] = {
    "nearest-even": lambda below: below & 1,
    "nearest-away": lambda below: below >= 0,
    "nearest-toward-zero": lambda below: below < 0,
    "nearest-up": lambda below: True,
    "nearest-down": lambda below: False,
}


class WideRounder:
    """Carries out operations under one rounding rule, and counts their overflows."""

    def __init__(self, rounding: Rounding) -> None:
        self.rounding = rounding
        self.overflows = 0
        format = rounding.format
        if format is None:
            return
        self._format = format
        self._mode = rounding.mode
        #: Under `flush`, the base-2 logarithm of the least result that is not zero.
        self._least_kept = format.normal_exponent if isinstance(format, FloatFormat) and rounding.flush else None
        self._spare = 2 + (rounding.random_bits if rounding.stochastic else 12)
        self._context = truncating_context(format.precision + 1 + self._spare)
        self._stored = truncating_context(max(format.width, 2))
        self._top, self._bottom, self._shortcut = _limits_and_shortcut(rounding)

    def apply(self, name: str, operands: tuple[Any, ...], word: int = 0) -> Number:
        """Return the correctly rounded result. `word` holds 32 random bits for stochastic rounding."""
        if self.rounding.format is None:
            return exact_result(name, operands)
        if name == "root" and operands[1] == 2:
            name, operands = "sqrt", operands[:1]
        value, inexact = truncated(name, operands, self._context)
        return self._rounded(name, operands, value, inexact, word)

    def operation(self, name: str, *, binary: bool) -> Callable[..., Number]:
        """Return `apply` as a function of the word and the operands. It is quicker if none of those is an ``mpq``."""
        if not binary or self.rounding.format is None or name == "root":
            return lambda word, *operands: self.apply(name, operands, word)

        truncate = mpfr_function(name, self._context)
        shortcut = self._shortcut

        def rounded(word: int, *operands: Number) -> Number:
            value = truncate(*operands)
            result = shortcut(value)
            return self._rounded(name, operands, value, value.rc != 0, word) if result is None else result

        return rounded

    def _rounded(self, name: str, operands: tuple[Any, ...], value: Number, inexact: bool, word: int) -> Number:
        """Round an operation's truncated result, in any mode and at any size."""
        if not gmpy2.is_regular(value):
            if not (inexact and gmpy2.is_zero(value)):
                return self._special(name, operands, value)
            # Too small even for MPFR: any tiny number of that sign rounds the same way.
            value = self._scaled(-1 if gmpy2.is_signed(value) else 1, self._format.least_exponent - 64)

        size = gmpy2.get_exp(value)
        if size > self._format.top_exponent + 1:
            if self.rounding.overflow != "wrap":
                return self._overflow(value < 0)
            if size - self._format.least_exponent > MOST_BITS:
                raise InputError(f"a result near 2**{size} is too large to wrap; let overflow saturate.")
            context = truncating_context(size - self._format.least_exponent + self._spare)
            value, inexact = truncated(name, operands, context)

        step = self._format.step_exponent(size) if self._least_kept is None else size - self._format.precision
        whole = self._whole(value, inexact, step, word)
        if not whole or (self._least_kept is not None and whole.bit_length() + step <= self._least_kept):
            return self._zero(value < 0)
        if size >= self._format.top_exponent or whole < 0 == self._bottom:
            return self._near_an_end(whole, step)
        return self._scaled(whole, step)

    def _whole(self, value: Number, inexact: bool, step: int, word: int) -> Any:
        """Round to a whole number of steps of size ``2**step``."""
        mantissa, exponent = value.as_mantissa_exp()
        negative = mantissa < 0
        # One more bit stands for whatever was dropped.
        mantissa = 2 * mantissa + (-inexact if negative else inexact)
        shift = step - exponent + 1
        if shift <= 0:
            return mantissa << -shift
        shift = min(shift, mantissa.bit_length() + 34)
        whole = mantissa >> shift
        rest = mantissa - (whole << shift)

        mode = self._mode
        if not rest or mode == "down":
            return whole
        if mode in _TIE_GOES_UP:
            excess = 2 * rest - (1 << shift)
            if excess:
                return whole + (excess > 0)
            return whole + _TIE_GOES_UP[mode](whole)
        if mode == "stochastic":
            bits = self.rounding.random_bits
            fraction = (rest << bits) >> shift
            draw = int(word) >> (32 - bits)
            return whole + ((fraction + draw) >> bits)
        if mode == "odd":
            return whole | 1
        return whole + (mode == "up" or negative)

    def _scaled(self, whole: Any, step: int) -> Number:
        return self._stored.mul(power_of_two(step), whole)

    def _zero(self, negative: bool) -> Number:
        return _NEGATIVE_ZERO if negative and self._format.negative_zero else ZERO

    def _near_an_end(self, whole: Any, step: int) -> Number:
        value = truncating_context(max(whole.bit_length(), 2)).mul(power_of_two(step), whole)
        if self._bottom <= value <= self._top:
            return value
        if self.rounding.overflow != "wrap":
            return self._overflow(whole < 0)
        self.overflows += 1
        lowest = -(1 << self._format.precision) if self._bottom else 0
        return self._scaled((whole - lowest) % (1 << self._format.width) + lowest, step)

    def _overflow(self, negative: bool, *, infinite: bool = False) -> Number:
        self.overflows += 1
        if self.rounding.overflow == "saturate-zero":
            return ZERO
        inward = self._mode in ("toward-zero", "odd", "up" if negative else "down") and not infinite
        if self.rounding.overflow != "ieee" or inward:
            return self._bottom if negative else self._top
        has_infinity = isinstance(self._format, FloatFormat) and self._format.infinities
        return exact_number((-math.inf if negative else math.inf) if has_infinity else math.nan)

    def _special(self, name: str, operands: tuple[Any, ...], value: Number) -> Number:
        if gmpy2.is_zero(value):
            if self._mode == "down" and name in ("add", "sub"):
                # IEEE 754: rounding down, only two positive zeros add up to a positive zero.
                a, b = operands
                return self._zero(bool(a) or gmpy2.is_signed(a) or gmpy2.is_signed(b) == (name == "add"))
            if self._mode == "down" and name == "fma":
                a, b, c = operands
                return self._zero(bool(c) or gmpy2.is_signed(c) or gmpy2.is_signed(a) != gmpy2.is_signed(b))
            return self._zero(gmpy2.is_signed(value))
        if not self._format.has_nan and (gmpy2.is_nan(value) or self.rounding.overflow == "wrap"):
            if self.rounding.lenient:
                self.overflows += gmpy2.is_infinite(value)
                return exact_number(math.nan)
            given = ", ".join(f"{float(mpfr(x, 0, nearest_context(53))):g}" for x in operands)
            what = given if name == "convert" else f"{name}({given}) = {float(value):g}"
            raise InputError(f"{what} has no value in {self._format}; use a format such as float32, or avoid it.")
        keeps = isinstance(self._format, FloatFormat) and self._format.infinities
        if gmpy2.is_nan(value) or (keeps and self.rounding.overflow == "ieee"):
            return value
        return self._overflow(value < 0, infinite=True)


@functools.lru_cache(maxsize=256)
def _limits_and_shortcut(rounding: Rounding) -> tuple[Number, Number, _Shortcut]:
    """Return the greatest and the least result that is no overflow, and the rule's shortcut."""
    format = rounding.format
    assert format is not None
    context = truncating_context(format.width)
    top = mpfr(mpq(*format.largest.as_integer_ratio()), 0, context)
    bottom = mpfr(mpq(*rounding.lowest.as_integer_ratio()), 0, context)

    direction = _DIRECTIONS.get(rounding.mode)
    if direction is None:
        return top, bottom, lambda value: None
    if isinstance(format, FloatFormat):
        return top, bottom, _floating_shortcut(format, direction, top)
    return top, bottom, _fixed_shortcut(format, direction, top, bottom)


def _floating_shortcut(format: FloatFormat, direction: int, top: Number) -> _Shortcut:
    to_format = gmpy2.context(precision=format.precision, round=direction).mul
    to_boundaries = truncating_context(format.precision + 1).mul
    least = power_of_two(format.normal_exponent)
    negative_least = truncating_context(2).minus(least)
    bottom = truncating_context(format.precision).minus(top)

    def shortcut(value: Number) -> Number | None:
        normal = least <= value < top or bottom < value <= negative_least
        if not normal or (value.rc and not to_boundaries(value, ONE).rc):
            return None
        return to_format(value, ONE)

    return shortcut


def _fixed_shortcut(format: FixedFormat, direction: int, top: Number, bottom: Number) -> _Shortcut:
    # Adding this puts every value in one binade, whose last bit is the format's step.
    offset = truncating_context(2).mul(power_of_two(format.top_exponent + 1), 3)
    precision = format.precision + 3
    to_format = gmpy2.context(precision=precision, round=direction).add
    to_boundaries = truncating_context(precision + 1).add
    subtract = truncating_context(precision).sub

    def shortcut(value: Number) -> Number | None:
        if not bottom < value < top or (value.rc and not to_boundaries(value, offset).rc):
            return None
        return subtract(to_format(value, offset), offset)

    return shortcut
