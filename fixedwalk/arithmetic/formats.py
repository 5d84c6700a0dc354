"""Number formats as immutable data, and their names."""

from __future__ import annotations

import dataclasses
import functools
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar, TypeAlias

from fixedwalk.support.checks import Option, check_choice, check_count, check_flag, shown
from fixedwalk.support.errors import InputError

__all__ = [
    "HLS_OVERFLOWS",
    "HLS_ROUNDINGS",
    "MAX_BITS",
    "NAMED_FORMATS",
    "FixedFormat",
    "FloatFormat",
    "Format",
    "HlsFormat",
    "parse_format",
]

#: The widest word, significand or count of fraction bits.
MAX_BITS = 4096
#: Fixed point may add this many integer bits to the widest fraction.
_MAX_WORD = MAX_BITS + 1024
#: Exact values of wider exponent ranges take megabytes each.
_MAX_EXPONENT_BITS = 24
#: The exponent and fraction bits of OCP's FP4 and FP6, in which every bit pattern is a number.
_WITHOUT_NAN = {(2, 1), (2, 3), (3, 2)}
#: OCP's E2M1, E2M3, E3M2 and E4M3 have no infinities, so such a name alone does not say which format is meant.
_NEED_SUFFIX = {*_WITHOUT_NAN, (4, 3)}

#: The names that Vitis HLS gives our modes.
HLS_ROUNDINGS = {
    "down": "AP_TRN",
    "toward-zero": "AP_TRN_ZERO",
    "nearest-up": "AP_RND",
    "nearest-down": "AP_RND_MIN_INF",
    "nearest-toward-zero": "AP_RND_ZERO",
    "nearest-away": "AP_RND_INF",
    "nearest-even": "AP_RND_CONV",
}
HLS_OVERFLOWS = {
    "wrap": "AP_WRAP",
    "saturate": "AP_SAT",
    "saturate-zero": "AP_SAT_ZERO",
    "saturate-symmetric": "AP_SAT_SYM",
}


def _ieee_bias(exponent_bits: int) -> int:
    return (1 << (exponent_bits - 1)) - 1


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

    has_nan: ClassVar[bool] = False
    negative_zero: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, most in (("integer_bits", _MAX_WORD), ("fraction_bits", MAX_BITS)):
            object.__setattr__(self, name, check_count(name, getattr(self, name), least=-most, most=most))
        check_flag("signed", self.signed)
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
    def default_rounding(self) -> str:
        """The rounding mode that applies where a user gives none."""
        return "nearest-even"

    @property
    def default_overflow(self) -> str:
        """The overflow mode that applies where a user gives none."""
        return "saturate"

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
class HlsFormat(FixedFormat):
    """``ap_fixed`` or ``ap_ufixed`` of Vitis HLS: fixed point whose name may spell its modes.

    A mode that is None is not spelled, and is by default AP_TRN or AP_WRAP.
    """

    rounding: str | None = None
    overflow: str | None = None

    def __post_init__(self) -> None:
        if self.overflow is not None:
            check_choice("overflow", self.overflow, HLS_OVERFLOWS)
            # No name spells the second mode without the first.
            object.__setattr__(self, "rounding", self.default_rounding)
        if self.rounding is not None:
            check_choice("rounding", self.rounding, HLS_ROUNDINGS)
        super().__post_init__()

    @property
    def name(self) -> str:
        """The name that `parse_format` reads."""
        parameters = [str(self.width), str(self.integer_bits)]
        if self.rounding is not None:
            parameters.append(HLS_ROUNDINGS[self.rounding])
        if self.overflow is not None:
            parameters.append(HLS_OVERFLOWS[self.overflow])
        return f"ap_{'' if self.signed else 'u'}fixed<{','.join(parameters)}>"

    @property
    def default_rounding(self) -> str:
        """The rounding mode that applies where a user gives none."""
        return self.rounding or "down"

    @property
    def default_overflow(self) -> str:
        """The overflow mode that applies where a user gives none."""
        return self.overflow or "wrap"

    @property
    def plain(self) -> FixedFormat:
        """The format with the same values, whose name says nothing of modes."""
        return FixedFormat(self.integer_bits, self.fraction_bits, self.signed)


@dataclass(frozen=True)
class FloatFormat:
    """IEEE-style binary floating point with subnormals. `fraction_bits` leaves out the hidden bit.

    Without `infinities` the top binade holds numbers and one NaN, as in ``float8_e4m3fn``.
    In ``e2m1fn``, ``e2m3fn`` and ``e3m2fn`` it holds numbers alone. So it does without a `negative_zero`, whose bit
    pattern is then the one NaN, as in ``float8_e4m3fnuz``. The `bias` is IEEE's plus `extra_bias`.

    >>> FloatFormat(5, 10).name, float(FloatFormat(5, 10).largest)
    ('float16', 65504.0)
    """

    exponent_bits: int
    fraction_bits: int
    infinities: bool = True
    negative_zero: bool = True
    extra_bias: int = 0

    default_rounding: ClassVar[str] = "nearest-even"

    def __post_init__(self) -> None:
        for name, least, most in (("exponent_bits", 2, _MAX_EXPONENT_BITS), ("fraction_bits", 1, MAX_BITS)):
            object.__setattr__(self, name, check_count(name, getattr(self, name), least=least, most=most))
        check_flag("infinities", self.infinities)
        check_flag("negative_zero", self.negative_zero)
        if self.infinities and not self.negative_zero:
            raise InputError("negative_zero=False is for the fnuz formats, which have no infinities; say so too.")
        extra_bias = check_count("extra_bias", self.extra_bias, least=-MAX_BITS, most=MAX_BITS)
        object.__setattr__(self, "extra_bias", extra_bias)

    @property
    def name(self) -> str:
        """The name that `parse_format` reads."""
        spelled = f"e{self.exponent_bits}m{self.fraction_bits}"
        # A fnuz name that spells no bias means one more than IEEE's.
        if self.extra_bias != (0 if self.negative_zero else 1):
            spelled += f"b{self.bias}"
        if not self.infinities:
            spelled += "fn" if self.negative_zero else "fnuz"
        elif (self.exponent_bits, self.fraction_bits) in _NEED_SUFFIX:
            spelled += "ieee"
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
    def has_nan(self) -> bool:
        """Whether a bit pattern stands for NaN."""
        all_numbers = self.negative_zero and (self.exponent_bits, self.fraction_bits) in _WITHOUT_NAN
        return self.infinities or not all_numbers

    @property
    def default_overflow(self) -> str:
        """The overflow mode that applies where a user gives none."""
        return "ieee" if self.has_nan else "saturate"

    @property
    def bias(self) -> int:
        """What the stored exponent exceeds the true one by."""
        return _ieee_bias(self.exponent_bits) + self.extra_bias

    @property
    def least_exponent(self) -> int:
        """The base-2 logarithm of the least positive value."""
        return self.normal_exponent - self.fraction_bits

    @property
    def normal_exponent(self) -> int:
        """The base-2 logarithm of the least positive normal value."""
        return 1 - self.bias

    @property
    def top_exponent(self) -> int:
        """Every finite value is below ``2**top_exponent``."""
        return (1 << self.exponent_bits) - self.infinities - self.bias

    @property
    def largest(self) -> Fraction:
        """The largest finite value."""
        nan_in_top_binade = self.has_nan and self.negative_zero and not self.infinities
        significand = (1 << self.precision) - 1 - nan_in_top_binade
        return significand * Fraction(2) ** (self.top_exponent - self.precision)

    @property
    def lowest(self) -> Fraction:
        """The most negative finite value."""
        return -self.largest

    @property
    def fits_float64(self) -> bool:
        """Whether a float64 holds every value."""
        return self.precision <= 53 and self.least_exponent >= -1074 and self.top_exponent <= 1024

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

#: The names of IEEE 754, of machine learning and of NumPy.
_ALIASES = {
    **dict.fromkeys(("binary16", "fp16", "half"), "float16"),
    **dict.fromkeys(("binary32", "fp32", "single"), "float32"),
    **dict.fromkeys(("binary64", "fp64", "double"), "float64"),
    "bf16": "bfloat16",
}
_COUNT = r"(-?\d{1,9})"
#: ml_dtypes puts the width first.
_FLOAT = re.compile(rf"(?:float{_COUNT}_)?e{_COUNT}m{_COUNT}(?:b{_COUNT})?(fn|fnuz|fnu|ieee)?")


def parse_format(spec: str | Format) -> Format:
    """Return the format that a name such as ``Q8.24``, ``ap_fixed<32,8>``, ``e6m9`` or ``float16`` means.

    A NumPy or ml_dtypes type stands for its name. A name means what its owner means by it, and one with two meanings
    is refused.

    >>> parse_format("Q8.24")
    FixedFormat(integer_bits=8, fraction_bits=24, signed=True)
    >>> parse_format("ap_fixed<32,8>").default_rounding, float(parse_format("e2m1fn").largest)
    ('down', 6.0)
    >>> parse_format("ap_fixed<16,4,AP_RND,AP_SAT>").default_rounding, parse_format("float8_e4m3b11fnuz").bias
    ('nearest-up', 11)
    """
    if isinstance(spec, FixedFormat | FloatFormat):
        return spec
    # A NumPy dtype has a scalar type, and that has the format's name.
    text = spec if isinstance(spec, str) else getattr(getattr(spec, "type", spec), "__name__", "")
    if format := _named("".join(text.split()).lower()):
        return format
    raise InputError(
        Option("format", spec),
        f" is unknown; give one like Q8.24, UQ0.16, ap_fixed<32,8> or e6m9, or one of {', '.join(NAMED_FORMATS)}.",
    )


@functools.lru_cache(maxsize=256)
def _named(name: str) -> Format | None:
    """Return the format of a name in lower case with no spaces, or None if it is unknown."""
    if known := NAMED_FORMATS.get(_ALIASES.get(name, name)):
        return known

    if match := re.fullmatch(rf"(u?)q{_COUNT}\.{_COUNT}", name):
        return FixedFormat(int(match[2]), int(match[3]), signed=not match[1])
    if match := re.fullmatch(rf"ap_(u?)fixed<{_COUNT},{_COUNT}((?:,\w+){{0,3}})>", name):
        width, integer_bits = int(match[2]), int(match[3])
        rounding, overflow = _hls_modes(*match[4].upper().split(",")[1:])
        return HlsFormat(integer_bits, width - integer_bits, not match[1], rounding, overflow)
    if match := _FLOAT.fullmatch(name):
        return _spelled_float(match)
    return None


def _hls_modes(
    quantisation: str | None = None, overflow: str | None = None, saturation_bits: str = "0"
) -> tuple[str | None, str | None]:
    """Read the parameters of an HLS type that follow its two counts of bits."""

    def ours(given: str | None, known: dict[str, str], kind: str) -> str | None:
        if given is not None and given not in known.values():
            raise InputError(f"{shown(given)} is no {kind} mode that is modelled; give {', '.join(known.values())}.")
        return next((mode for mode, theirs in known.items() if theirs == given), None)

    if saturation_bits != "0":
        raise InputError(f"an HLS type with {shown(saturation_bits)} saturation bits is not modelled; give 0, or none.")
    return ours(quantisation, HLS_ROUNDINGS, "quantisation"), ours(overflow, HLS_OVERFLOWS, "overflow")


def _spelled_float(match: re.Match[str]) -> FloatFormat:
    width, exponent_bits, fraction_bits, bias, suffix = match.groups()
    name = match[0]
    if suffix == "fnu":
        raise InputError(Option("format", name), " has no sign, as a block's scale has none; give a signed format.")
    ieee = FloatFormat(int(exponent_bits), int(fraction_bits))
    if width is not None and int(width) != ieee.width:
        raise InputError(
            Option("format", name), f" has {ieee.width} bits, not {width}; give one like e5m2 or float8_e5m2."
        )

    if bias is None:
        extra_bias = 1 if suffix == "fnuz" else 0
    else:
        extra_bias = check_count("bias", int(bias), least=ieee.bias - MAX_BITS, most=ieee.bias + MAX_BITS) - ieee.bias
    infinite = dataclasses.replace(ieee, extra_bias=extra_bias)
    finite = dataclasses.replace(infinite, infinities=False, negative_zero=suffix != "fnuz")

    # In ml_dtypes, a name with no suffix is IEEE-style.
    if suffix is None and width is None and (ieee.exponent_bits, ieee.fraction_bits) in _NEED_SUFFIX:
        raise InputError(
            Option("format", name),
            f" is ambiguous; give {name}fn for OCP's format, which ends at {_end(finite)}, "
            f"or {name}ieee for the one with infinities, which ends at {_end(infinite)}.",
        )
    return finite if suffix in ("fn", "fnuz") else infinite


def _end(format: FloatFormat) -> str:
    return f"{float(format.largest):g}" if format.fits_float64 else f"nearly 2**{format.top_exponent}"
