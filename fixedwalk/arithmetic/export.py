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

    sign_bit = 1 << (format.width - 1)
    top_binade = ((1 << format.exponent_bits) - 1) << format.fraction_bits
    if gmpy2.is_nan(value):
        if not format.negative_zero:
            return sign_bit
        quiet_bit = 1 << (format.fraction_bits - 1)
        all_ones = (1 << format.fraction_bits) - 1
        return top_binade | (quiet_bit if format.infinities else all_ones)

    sign = sign_bit if gmpy2.is_signed(value) else 0
    if gmpy2.is_infinite(value):
        return sign | top_binade
    if gmpy2.is_zero(value):
        return sign if format.negative_zero else 0

    step = format.step_exponent(gmpy2.get_exp(value))
    significand = int(abs(gmpy2.mpq(value)) / gmpy2.mpq(2) ** step)
    # The hidden bit carries into the exponent field, so subnormals need no case of their own.
    return sign | (((step - format.least_exponent) << format.fraction_bits) + significand)


def _codes_one_by_one(values: Array, format: Format) -> Array:
    found = [_code(x, format) for x in exact_array(values).flat]
    if format.width > 64:
        return np.array([gmpy2.digits(x) for x in found], str)
    signed = isinstance(format, FixedFormat) and format.signed
    return np.array(found, np.int64 if signed else np.uint64)


@own_settings
def codes(values: Array, format: Format) -> Array:
    """Return what hardware would store: signed counts of steps for fixed point, and bit patterns for floating point.

    They are 64-bit integers where those suffice, and otherwise decimal strings.
    """
    if isinstance(format, FixedFormat) and format.fits_float64:
        return np.ldexp(approximate(values), format.fraction_bits).astype(np.int64)
    if values.dtype != np.float64:
        return _codes_one_by_one(values, format).reshape(values.shape)

    # A narrow format has few values. Comparing their bits keeps the two zeros apart.
    distinct, places = np.unique(values.view(np.int64), return_inverse=True)
    return np.asarray(_codes_one_by_one(distinct.view(np.float64), format)[places].reshape(values.shape))
