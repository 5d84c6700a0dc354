"""gmpy2's numbers: exact conversion to them, and contexts that owe nothing to the user's settings."""

from __future__ import annotations

import decimal
import functools
import math
import numbers
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias, TypeVar

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = [
    "ONE",
    "ZERO",
    "Number",
    "exact_number",
    "from_float",
    "nearest_context",
    "own_settings",
    "power_of_two",
    "truncating_context",
]

#: A ``gmpy2.mpfr``, or an ``mpq`` for a rational that no binary format holds.
Number: TypeAlias = Any
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

#: A Decimal or an mpmath number can name in a few bytes what would fill the memory. This is past every format.
_MOST_EXPONENT = 1 << 24


def nearest_context(precision: int) -> Any:
    """Return a new context that rounds to the nearest."""
    return gmpy2.context(precision=precision)


@functools.lru_cache(maxsize=64)
def truncating_context(precision: int) -> Any:
    """Return a shared context that rounds towards zero."""
    return gmpy2.context(precision=precision, round=gmpy2.RoundToZero)


#: Converts a float exactly, and ten times as quickly as mpfr's constructor.
from_float: Callable[[float], Number] = truncating_context(53).plus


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
        return from_float(value)
    if isinstance(value, numbers.Integral | np.bool_):
        return _from_ratio(int(value), 1)
    if hasattr(value, "_mpf_"):
        sign, mantissa, exponent, bits = value._mpf_
        if not mantissa:
            return exact_number(float(value))
        _check_exponent(value, exponent + bits)
        return truncating_context(max(bits, 2)).mul(power_of_two(exponent), -mantissa if sign else mantissa)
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
    return mpfr(ratio, max(int(numerator).bit_length(), 2), truncating_context(53))


@functools.lru_cache(maxsize=4096)
def power_of_two(exponent: int) -> Number:
    """Return ``2**exponent``, exactly."""
    context = truncating_context(2)
    return context.mul_2exp(ONE, exponent) if exponent >= 0 else context.div_2exp(ONE, -exponent)


ZERO = from_float(0.0)
ONE = from_float(1.0)
