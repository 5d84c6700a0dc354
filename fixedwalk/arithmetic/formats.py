"""Number formats as immutable data, and their names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

from fixedwalk.support.checks import check_count, shown
from fixedwalk.support.errors import InputError

__all__ = ["MAX_BITS", "NAMED_FORMATS", "FixedFormat", "FloatFormat", "Format", "parse_format"]

#: The widest word, significand or count of fraction bits.
MAX_BITS = 4096
#: Fixed point may add this many integer bits to the widest fraction.
_MAX_WORD = MAX_BITS + 1024
#: Exact values of wider exponent ranges take megabytes each.
_MAX_EXPONENT_BITS = 24


def _check_flag(name: str, value: object) -> None:
    if value not in (True, False):
        raise InputError(f"{name}={shown(value)} is not allowed; give True or False.")


@dataclass(frozen=True)
class FixedFormat:
    """Multiples of ``2**-fraction_bits`` in two's complement.

    The sign is one of the integer bits. Either count may be negative, as long as the word has 2 bits.

    >>> FixedFormat(8, 24).name, float(FixedFormat(4, 2).largest)
    ('Q8.24', 7.75)
    """

    integer_bits: int
    fraction_bits: int
    signed: bool = True

    def __post_init__(self) -> None:
        for name, most in (("integer_bits", _MAX_WORD), ("fraction_bits", MAX_BITS)):
            object.__setattr__(self, name, check_count(name, getattr(self, name), least=-most, most=most))
        _check_flag("signed", self.signed)
        if not 2 <= self.width <= _MAX_WORD:
            raise InputError(f"format {self.name} has {self.width} bits; give from 2 to {_MAX_WORD} in all.")

    @property
    def name(self) -> str:
        """The name that `parse_format` reads."""
        return f"{'' if self.signed else 'U'}Q{self.integer_bits}.{self.fraction_bits}"

    @property
    def width(self) -> int:
        """Bits in a word."""
        return self.integer_bits + self.fraction_bits

    @property
    def precision(self) -> int:
        """Bits in the largest magnitude."""
        return self.width - self.signed

    @property
    def least_exponent(self) -> int:
        """The base-2 logarithm of the least positive value."""
        return -self.fraction_bits

    @property
    def top_exponent(self) -> int:
        """Every value is below ``2**top_exponent``."""
        return self.integer_bits - self.signed

    @property
    def largest(self) -> Fraction:
        """The largest value."""
        return Fraction(2) ** self.top_exponent - Fraction(2) ** self.least_exponent

    @property
    def lowest(self) -> Fraction:
        """The most negative value, or 0 if unsigned."""
        return -(Fraction(2) ** self.top_exponent) if self.signed else Fraction(0)

    @property
    def fits_float64(self) -> bool:
        """Whether a float64 holds every value."""
        return self.precision <= 53 and self.least_exponent >= -1074 and self.top_exponent <= 1023

    def step_exponent(self, magnitude_exponent: int) -> int:
        """Return log₂ of the grid step, which is the same at every magnitude."""
        return self.least_exponent

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class FloatFormat:
    """IEEE-style binary floating point with subnormals. `fraction_bits` leaves out the hidden bit.

    Without `infinities` the top binade holds numbers and one NaN, as in ``float8_e4m3fn``.

    >>> FloatFormat(5, 10).name, float(FloatFormat(5, 10).largest)
    ('float16', 65504.0)
    """

    exponent_bits: int
    fraction_bits: int
    infinities: bool = True

    def __post_init__(self) -> None:
        for name, least, most in (("exponent_bits", 2, _MAX_EXPONENT_BITS), ("fraction_bits", 1, MAX_BITS)):
            object.__setattr__(self, name, check_count(name, getattr(self, name), least=least, most=most))
        _check_flag("infinities", self.infinities)

    @property
    def name(self) -> str:
        """The name that `parse_format` reads."""
        spelled = f"e{self.exponent_bits}m{self.fraction_bits}{'' if self.infinities else 'fn'}"
        return next((name for name, known in NAMED_FORMATS.items() if known == self), spelled)

    @property
    def width(self) -> int:
        """Bits in a word."""
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def precision(self) -> int:
        """Bits in the significand, the hidden one included."""
        return self.fraction_bits + 1

    @property
    def bias(self) -> int:
        """What the stored exponent exceeds the true one by."""
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def least_exponent(self) -> int:
        """The base-2 logarithm of the least positive value."""
        return 1 - self.bias - self.fraction_bits

    @property
    def top_exponent(self) -> int:
        """Every finite value is below ``2**top_exponent``."""
        return self.bias + (1 if self.infinities else 2)

    @property
    def largest(self) -> Fraction:
        """The largest finite value."""
        significand = (1 << self.precision) - (1 if self.infinities else 2)
        return significand * Fraction(2) ** (self.top_exponent - self.precision)

    @property
    def lowest(self) -> Fraction:
        """The most negative finite value."""
        return -self.largest

    @property
    def fits_float64(self) -> bool:
        """Whether a float64 holds every value."""
        return self.precision <= 53 and self.top_exponent <= 1024

    def step_exponent(self, magnitude_exponent: int) -> int:
        """Return log₂ of the grid step for magnitudes in [2**(e − 1), 2**e), given e."""
        return max(magnitude_exponent - self.precision, self.least_exponent)

    def __str__(self) -> str:
        return self.name


Format: TypeAlias = FixedFormat | FloatFormat

NAMED_FORMATS = {
    "float8_e4m3fn": FloatFormat(4, 3, infinities=False),
    "float8_e5m2": FloatFormat(5, 2),
    "bfloat16": FloatFormat(8, 7),
    "float16": FloatFormat(5, 10),
    "tf32": FloatFormat(8, 10),
    "float32": FloatFormat(8, 23),
    "float64": FloatFormat(11, 52),
    "binary128": FloatFormat(15, 112),
}

_ALIASES = {"binary16": "float16", "binary32": "float32", "binary64": "float64"}
_COUNT = r"(-?\d{1,9})"


def parse_format(spec: str | Format) -> Format:
    """Return the format that a name such as ``Q8.24``, ``ap_fixed<32,8>``, ``e6m9`` or ``float16`` means.

    A NumPy or ml_dtypes type stands for its name.

    >>> parse_format("ap_fixed<32,8>")
    FixedFormat(integer_bits=8, fraction_bits=24, signed=True)
    """
    if isinstance(spec, FixedFormat | FloatFormat):
        return spec
    # A NumPy dtype has a scalar type, and that has the format's name.
    text = spec if isinstance(spec, str) else getattr(getattr(spec, "type", spec), "__name__", "")
    name = "".join(text.split()).lower()
    if known := NAMED_FORMATS.get(_ALIASES.get(name, name)):
        return known
    if match := re.fullmatch(rf"(u?)q{_COUNT}\.{_COUNT}", name):
        return FixedFormat(int(match[2]), int(match[3]), signed=not match[1])
    if match := re.fullmatch(rf"ap_(u?)fixed<{_COUNT},{_COUNT}>", name):
        return FixedFormat(int(match[3]), int(match[2]) - int(match[3]), signed=not match[1])
    if match := re.fullmatch(rf"e{_COUNT}m{_COUNT}(fn)?", name):
        return FloatFormat(int(match[1]), int(match[2]), infinities=not match[3])
    raise InputError(
        f"format={shown(spec)} is unknown; give one like Q8.24, UQ0.16, ap_fixed<32,8> or e6m9, "
        f"or one of {', '.join(NAMED_FORMATS)}."
    )
