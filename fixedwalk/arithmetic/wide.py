"""Correct rounding at any width, one number at a time, with gmpy2.

MPFR computes each result towards zero with spare bits, and says whether it dropped anything. That is enough
to round it once, in any mode, with integers.
"""

from __future__ import annotations

import decimal
import functools
import itertools
import math
import numbers
import operator
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias, TypeVar

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = [
    "Number",
    "WideRounder",
    "enclosure",
    "exact_number",
    "method_name",
    "nearest_context",
    "own_settings",
    "wide_quantile",
]

#: A ``gmpy2.mpfr``, or an ``mpq`` for a rational that no binary format holds.
Number: TypeAlias = Any
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_METHODS = {"convert": "plus", "root": "rootn", "power": "pow"}
_RATIONAL: dict[str, Callable[..., Any]] = {
    "convert": operator.pos,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}
#: Wrapping and exact accumulators need every bit of a result, up to this many.
_MOST_BITS = 1 << 17
#: A Decimal or an mpmath number can name in a few bytes what would fill the memory. This is past every format.
_MOST_EXPONENT = 1 << 24


def method_name(operation: str) -> str:
    """Return gmpy2's name for an operation."""
    return _METHODS.get(operation, operation)


def nearest_context(precision: int) -> Any:
    """Return a new gmpy2 context, which owes nothing to the user's settings."""
    return gmpy2.context(precision=precision)


@functools.lru_cache(maxsize=64)
def _truncating(precision: int) -> Any:
    return gmpy2.context(precision=precision, round=gmpy2.RoundToZero)


def own_settings(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Run a function under gmpy2's default settings: even conversions and comparisons obey the user's."""

    @functools.wraps(function)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with gmpy2.context():
            return function(*args, **kwargs)

    return guarded


def exact_number(value: Any) -> Number:
    """Convert a real number of any type without rounding it."""
    if type(value) is mpfr:
        return value
    if isinstance(value, float):
        # Several times quicker than mpfr's constructor.
        return _truncating(53).mul_2exp(value, 0)
    if isinstance(value, numbers.Integral | np.bool_):
        return _from_ratio(int(value), 1)
    if hasattr(value, "_mpf_"):
        sign, mantissa, exponent, bits = value._mpf_
        if not mantissa:
            return exact_number(float(value))
        _check_exponent(value, exponent + bits)
        return _truncating(max(bits, 2)).mul(_power_of_two(exponent), -mantissa if sign else mantissa)
    if isinstance(value, decimal.Decimal) and value:
        if value.is_nan():
            return exact_number(math.nan)
        _check_exponent(value, value.adjusted() * 10 // 3)
    if isinstance(value, np.generic) and np.can_cast(value.dtype, np.float64):
        return exact_number(float(value))
    if not hasattr(value, "as_integer_ratio"):
        raise InputError(f"{shown(value)} is not a real number; give floats, ints or Fractions.")
    try:
        # A ratio has no room for a signed zero, an infinity or NaN.
        return _from_ratio(*value.as_integer_ratio()) if value else exact_number(float(value))
    except (ValueError, OverflowError):
        return exact_number(float(value))


def _check_exponent(value: Any, exponent: int) -> None:
    if abs(exponent) > _MOST_EXPONENT:
        raise InputError(f"{shown(value)} is beyond 2**±{_MOST_EXPONENT:,} and so beyond every format; rescale it.")


def _from_ratio(numerator: Any, denominator: Any) -> Number:
    ratio = mpq(numerator, denominator)
    if denominator & (denominator - 1):
        return ratio
    return mpfr(ratio, max(int(numerator).bit_length(), 2), _truncating(53))


def _truncated(name: str, operands: tuple[Any, ...], context: Any) -> tuple[Number, bool]:
    """Return an operation's result towards zero, and whether that dropped anything."""
    if type(operands[0]) is mpq or type(operands[-1]) is mpq:
        return _truncated_rational(name, operands, context)
    value = (
        context.mul_2exp(*operands, 0) if name == "convert" else getattr(context, _METHODS.get(name, name))(*operands)
    )
    return value, value.rc != 0


def enclosure(name: str, operands: tuple[Any, ...], precision: int) -> tuple[Number, Number]:
    """Return an operation's result rounded down and rounded up to so many bits."""
    context = _truncating(precision)
    value, inexact = _truncated(name, operands, context)
    if not inexact:
        return value, value
    return (context.next_below(value), value) if gmpy2.is_signed(value) else (value, context.next_above(value))


def _rational_result(name: str, operands: tuple[Any, ...]) -> Any:
    """Return the result as an ``mpq`` if it may be a binary number though an operand is not, and otherwise None."""
    if not all(map(gmpy2.is_finite, operands)):
        return None
    if name in ("add", "sub") or (name in _RATIONAL and all(operands)):
        return _RATIONAL[name](*map(mpq, operands))
    if name == "power" and all(operands):
        base, (top, bottom) = mpq(operands[0]), mpq(operands[1]).as_integer_ratio()
        size = max(base.numerator.bit_length(), base.denominator.bit_length())
        if (base > 0 or bottom == 1) and bottom <= size and size * abs(top) <= bottom * _MOST_BITS:
            root = mpq(*(gmpy2.iroot(abs(part), bottom)[0] for part in base.as_integer_ratio()))
            if root**bottom == abs(base):
                return (root if base > 0 else -root) ** top
    return None


def _truncated_rational(name: str, operands: tuple[Any, ...], context: Any) -> tuple[Number, bool]:
    if (exact := _rational_result(name, operands)) is not None:
        value = mpfr(exact, 0, context)
        return value, mpq(value) != exact
    # Squeeze each rational between binary numbers, with no whole number between them. The results then meet.
    precision = context.precision + max(abs(x.numerator).bit_length() for x in operands if type(x) is mpq)
    limit = 4 * precision + _MOST_BITS
    while precision <= limit:
        precision *= 2
        sides = [gmpy2.context(precision=precision, round=way) for way in (gmpy2.RoundDown, gmpy2.RoundUp)]
        choices = [[mpfr(x, 0, side) for side in sides] if type(x) is mpq else [x] for x in operands]
        values, dropped = zip(*(_truncated(name, xs, context) for xs in itertools.product(*choices)), strict=True)
        if all(map(gmpy2.is_nan, values)) or all(value == values[0] for value in values):
            return values[0], any(dropped)
    raise InputError(f"{name} of these rationals is too near a rounding boundary to call; round them first.")


class WideRounder:
    """Carries out operations under one rounding rule, and counts their overflows."""

    def __init__(self, rounding: Rounding) -> None:
        self.rounding = rounding
        self.overflows = 0
        format = rounding.format
        if format is None:
            return
        self._format, self._mode = format, rounding.mode
        self._floating = isinstance(format, FloatFormat)
        self._spare = 2 + (rounding.random_bits if rounding.stochastic else 12)
        self._context = _truncating(format.precision + 1 + self._spare)
        self._stored = _truncating(max(format.width, 2))
        self._top, self._bottom = _limits(rounding)
        self._shortcut = _shortcut(rounding)

    def apply(self, name: str, operands: tuple[Any, ...], word: int = 0) -> Number:
        """Return the correctly rounded result. `word` holds 32 random bits for stochastic rounding."""
        if self.rounding.format is None:
            return _exactly(name, operands)
        if name == "root" and operands[1] == 2:
            name, operands = "sqrt", operands[:1]
        value, inexact = _truncated(name, operands, self._context)
        if not gmpy2.is_regular(value):
            if not (inexact and gmpy2.is_zero(value)):
                return self._special(name, operands, value)
            # Too small even for MPFR: any tiny number of that sign rounds the same way.
            value = self._scaled(-1 if gmpy2.is_signed(value) else 1, self._format.least_exponent - 64)
        if (result := self._shortcut(value, inexact)) is not None:
            return result
        size = gmpy2.get_exp(value)
        if size > self._format.top_exponent + 1:
            if self.rounding.overflow != "wrap":
                return self._overflow(value < 0)
            if size - self._format.least_exponent > _MOST_BITS:
                raise InputError(f"a result near 2**{size} is too large to wrap; choose overflow='saturate'.")
            context = _truncating(size - self._format.least_exponent + self._spare)
            value, inexact = _truncated(name, operands, context)
        step = self._format.step_exponent(size)
        whole = self._whole(value, inexact, step, word)
        if not whole:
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
        if mode == "nearest-even" or mode == "nearest-away":
            excess = 2 * rest - (1 << shift)
            return whole + (excess > 0 if excess else whole & 1 if mode == "nearest-even" else not negative)
        if mode == "stochastic":
            bits = self.rounding.random_bits
            return whole + ((((rest << bits) >> shift) + (int(word) >> (32 - bits))) >> bits)
        return whole | 1 if mode == "odd" else whole + (mode == "up" or negative)

    def _scaled(self, whole: Any, step: int) -> Number:
        return self._stored.mul(_power_of_two(step), whole)

    def _zero(self, negative: bool) -> Number:
        return _NEGATIVE_ZERO if negative and self._floating else _ZERO

    def _near_an_end(self, whole: Any, step: int) -> Number:
        value = _truncating(max(whole.bit_length(), 2)).mul(_power_of_two(step), whole)
        if self._bottom <= value <= self._top:
            return value
        if self.rounding.overflow != "wrap":
            return self._overflow(whole < 0)
        self.overflows += 1
        lowest = -(1 << self._format.precision) if self._bottom else 0
        return self._scaled((whole - lowest) % (1 << self._format.width) + lowest, step)

    def _overflow(self, negative: bool, *, infinite: bool = False) -> Number:
        self.overflows += 1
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
            return self._zero(gmpy2.is_signed(value))
        if not self._floating and (gmpy2.is_nan(value) or self.rounding.overflow == "wrap"):
            given = ", ".join(f"{float(mpfr(x, 0, nearest_context(53))):g}" for x in operands)
            what = given if name == "convert" else f"{name}({given}) = {float(value):g}"
            raise InputError(f"{what} has no value in {self._format}; use a floating-point format, or avoid it.")
        keeps = isinstance(self._format, FloatFormat) and self._format.infinities
        if gmpy2.is_nan(value) or (keeps and self.rounding.overflow == "ieee"):
            return value
        return self._overflow(value < 0, infinite=True)


_ZERO, _NEGATIVE_ZERO = exact_number(0.0), exact_number(-0.0)


@functools.lru_cache(maxsize=4096)
def _power_of_two(exponent: int) -> Number:
    context, one = _truncating(2), exact_number(1.0)
    return context.mul_2exp(one, exponent) if exponent >= 0 else context.div_2exp(one, -exponent)


@functools.lru_cache(maxsize=256)
def _limits(rounding: Rounding) -> tuple[Number, Number]:
    assert rounding.format is not None
    context = _truncating(rounding.format.width)
    top, bottom = (mpq(*limit.as_integer_ratio()) for limit in (rounding.format.largest, rounding.format.lowest))
    return mpfr(top, 0, context), mpfr(bottom, 0, context)


@functools.lru_cache(maxsize=256)
def _shortcut(rounding: Rounding) -> Callable[[Number, bool], Number | None]:
    """Return a function that lets MPFR round a truncated result again, and gives None where that may be wrong.

    Rounding twice does no harm unless the truncated result lies on a boundary, which one more bit would hold exactly.
    """
    format, (top, bottom) = rounding.format, _limits(rounding)
    way = {"nearest-even": gmpy2.RoundToNearest, "down": gmpy2.RoundDown, "up": gmpy2.RoundUp}.get(rounding.mode)
    if format is None or way is None:
        return lambda value, inexact: None
    if isinstance(format, FloatFormat):
        precision, offset, least = format.precision, _ZERO, format.least_exponent + format.precision
    else:
        # Adding this puts every value in one binade, whose last bit is the format's step.
        precision = format.precision + 3
        offset = _truncating(2).mul(_power_of_two(format.top_exponent + 1), 3)
    coarse, fine = gmpy2.context(precision=precision, round=way).add, _truncating(precision + 1).add
    restore = _truncating(precision).sub

    def rounded(value: Number, inexact: bool) -> Number | None:
        if not bottom < value < top or (inexact and not fine(value, offset).rc):
            return None
        if offset:
            return restore(coarse(value, offset), offset)
        return coarse(value, offset) if gmpy2.get_exp(value) >= least else None

    return rounded


def _exactly(name: str, operands: tuple[Any, ...]) -> Number:
    """Add or multiply with no rounding at all."""
    if mpq in map(type, operands) and (exact := _rational_result(name, operands)) is not None:
        return exact_number(exact)
    precision = 256
    while precision <= _MOST_BITS:
        value, inexact = _truncated(name, operands, _truncating(precision))
        if not inexact:
            return value
        precision *= 2
    raise InputError(f"an exact sum would need over {_MOST_BITS:,} bits; give the accumulator a format.")


#: The most terms of the inverse function's series. More would cost as much as another evaluation of erfc.
_MOST_TERMS = 9


@functools.lru_cache(maxsize=64)
def _normal_constants(precision: int) -> tuple[Any, Number, Number, list[list[Number]]]:
    """Return a context, √½, √(π/2) and, for each k, the nonzero coefficients of P_k/k! from the highest power down.

    N⁻¹(N(x) + d·density(x)) is x + Σ P_k(x)·d^k/k!, where P_1 = 1 and P_(k+1) = P_k' + k·x·P_k.
    """
    context, series, polynomial = nearest_context(precision), [], np.polynomial.Polynomial([1])
    for k in range(1, _MOST_TERMS + 1):
        series.append([context.div(int(c), math.factorial(k)) for c in polynomial.coef[::-2]])
        polynomial = polynomial.deriv() + np.polynomial.Polynomial([0, k]) * polynomial
    return context, context.rec_sqrt(2), context.sqrt(context.div(context.const_pi(), 2)), series


@functools.lru_cache(maxsize=4096)
def _tails_and_slope(x: Number, precision: int) -> tuple[Number, Number]:
    """Return the mass beyond ±x, and half the reciprocal density. The two sides of a coupling share their guesses."""
    context, root_half, root_half_pi, _ = _normal_constants(precision)
    z = context.mul(x, root_half)
    return context.erfc(z), context.mul(root_half_pi, context.exp(context.mul(z, z)))


def wide_quantile(tail: Number, guess: Number | float, precision: int) -> Number:
    """Return N⁻¹(u) from the signed tail of u and a guess of its size that is good to 40 bits or more.

    The result is within ``2**-precision·(1 + abs(result))``. Each step takes one erfc, one exp, and as many terms of
    the inverse function's Taylor series as its own residual calls for. One step multiplies the good bits by up to 10.
    """
    goals = [precision]
    while goals[-1] > 44 * _MOST_TERMS:
        goals.append(goals[-1] // _MOST_TERMS + 16)
    x, negative = exact_number(guess), tail < 0
    # Term k is below (d·(1 + x))**k.
    lost = max(gmpy2.get_exp(x), 0) + 1
    while goals:
        context, _, _, series = _normal_constants(goals[-1] + 16)
        mul, fma = context.mul, context.fma
        square, (both_tails, slope) = mul(x, x), _tails_and_slope(x, goals[-1] + 16)
        d = mul(fma(tail, 2 if negative else -2, both_tails), slope)
        terms = (goals[-1] + 4) // max(-gmpy2.get_exp(d) - lost, 1) if d else 0
        total = _ZERO
        for k in range(min(max(terms, 1), _MOST_TERMS), 0, -1):
            value, *coefficients = series[k - 1]
            for coefficient in coefficients:
                value = fma(value, square, coefficient)
            total = fma(total, d, value if k % 2 else mul(value, x))
        x = fma(total, d, x)
        if terms <= _MOST_TERMS:
            goals.pop()
    return context.minus(x) if negative else x
