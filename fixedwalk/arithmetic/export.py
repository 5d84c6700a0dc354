"""Values as files hold them: never rounded and never pickled."""

from __future__ import annotations

from decimal import Decimal, InvalidOperation
from typing import Any

import gmpy2
import numpy as np

from fixedwalk.arithmetic.carriers.base import Array, approximate, exact_array, mapped
from fixedwalk.arithmetic.formats import FixedFormat, Format
from fixedwalk.arithmetic.wide.numbers import exact_number, own_settings
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["codes", "exact_text", "from_text", "storable"]


@own_settings
def exact_text(value: Any) -> str:
    """Spell a number exactly: in decimals if it is a binary one, and otherwise as p/q. `Fraction` reads both."""
    number = exact_number(value)
    if isinstance(number, gmpy2.mpq):
        return str(number)
    if not gmpy2.is_regular(number):
        return repr(float(number))
    numerator, denominator = number.as_integer_ratio()
    places = denominator.bit_length() - 1
    digits: str = (abs(numerator) * gmpy2.mpz(5) ** places).digits().zfill(places + 1)
    return ("-" if numerator < 0 else "") + (f"{digits[:-places]}.{digits[-places:]}" if places else digits)


@own_settings
def storable(values: Array) -> Array:
    """Return float64 values as they are, and any others as exact strings."""
    if values.dtype == np.float64:
        return values
    return np.array([exact_text(x) for x in exact_array(values).flat], str).reshape(values.shape)


@own_settings
def from_text(name: str, texts: Array) -> Array:
    """Read back, exactly, the binary numbers that `storable` has spelled."""

    def number(text: str) -> Any:
        try:
            return exact_number(Decimal(text))
        except InvalidOperation:
            raise InputError(f"{name} holds {shown(text)}, which is no number; give decimals like -0.125.") from None

    return mapped(number, texts.astype(object))


def _code(value: Any, format: Format) -> int:
    if isinstance(format, FixedFormat):
        return int(gmpy2.mpq(value) * gmpy2.mpq(2) ** format.fraction_bits)
    sign = int(gmpy2.is_signed(value) and not gmpy2.is_nan(value)) << (format.width - 1)
    infinity = ((1 << format.exponent_bits) - 1) << format.fraction_bits
    if gmpy2.is_nan(value) and not format.negative_zero:
        return 1 << (format.width - 1)
    if gmpy2.is_nan(value):
        return infinity | (1 << (format.fraction_bits - 1) if format.infinities else (1 << format.fraction_bits) - 1)
    if not gmpy2.is_regular(value):
        return sign | infinity if value else sign * format.negative_zero
    step = format.step_exponent(gmpy2.get_exp(value))
    # The hidden bit carries into the exponent field, so subnormals need no case of their own.
    return sign | ((step - format.least_exponent) << format.fraction_bits) + int(
        abs(gmpy2.mpq(value)) / gmpy2.mpq(2) ** step
    )


@own_settings
def codes(values: Array, format: Format) -> Array:
    """Return what hardware would store: signed counts of steps for fixed point, and bit patterns for floating point.

    They are 64-bit integers where those suffice, and otherwise decimal strings.
    """
    if isinstance(format, FixedFormat) and format.fits_float64:
        return np.ldexp(approximate(values), format.fraction_bits).astype(np.int64)
    distinct, places = (
        np.unique(values.view(np.int64), return_inverse=True) if values.dtype == np.float64 else (None, None)
    )
    numbers = exact_array(values if distinct is None else distinct.view(np.float64))
    found = [_code(x, format) for x in numbers.flat]
    signed = isinstance(format, FixedFormat) and format.signed
    array = (
        np.array(found, np.int64 if signed else np.uint64)
        if format.width <= 64
        else np.array([gmpy2.digits(x) for x in found], str)
    )
    return (array if places is None else array[places]).reshape(values.shape)
