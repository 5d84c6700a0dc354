"""A rounding rule: a format, a rounding mode and an overflow mode."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat, Format, HlsFormat, parse_format
from fixedwalk.arithmetic.modes import OVERFLOW_MODES, ROUNDING_MODES, SUBNORMALS
from fixedwalk.arithmetic.simd.records import rule_record
from fixedwalk.support.checks import Option, check_choice, check_count
from fixedwalk.support.errors import FormatOverflowError, InputError

__all__ = [
    "EXACT",
    "UNROUNDED",
    "Rounding",
    "accumulator_rounding",
    "make_rounding",
    "rounding_of_part",
    "suits",
]

_FOR_FIXED_POINT = ("wrap", "saturate-symmetric", "saturate-zero")


@dataclass(frozen=True)
class Rounding:
    """How one exact result becomes a stored value.

    Without a format there are two further modes. ``unrounded`` keeps what its carrier can hold, as the ideal
    side does. ``exact`` keeps every bit of a sum or a product, as an exact accumulator does.
    """

    format: Format | None
    mode: str = "nearest-even"
    overflow: str = "saturate"
    random_bits: int = 32
    #: A promise that the operands of every addition lie on this format's grid. That spares fixed point the rounding,
    #: and shortens it for narrow floating point under ``nearest-even``.
    aligned: bool = False
    #: Whether a result that has no value in the format is NaN. Otherwise it is an error. An infinity has none under
    #: ``wrap``, and still counts as an overflow.
    lenient: bool = False
    #: Whether floating point has no subnormals: a result is rounded to full precision, and is then zero unless normal.
    flush: bool = False

    @property
    def lowest(self) -> Fraction:
        """The most negative result that is no overflow."""
        assert self.format is not None
        symmetric = self.overflow == "saturate-symmetric" and self.format.lowest
        return -self.format.largest if symmetric else self.format.lowest

    @property
    def stochastic(self) -> bool:
        """Whether rounding needs random words."""
        return self.mode == "stochastic"

    @cached_property
    def record(self) -> Any:
        """The rule as kernels read it. Keeping it here spares each small operation a look-up."""
        lowest = self.lowest if self.format and self.overflow == "saturate-symmetric" else None
        return rule_record(
            self.format,
            self.mode,
            self.overflow,
            random_bits=self.random_bits,
            aligned=self.aligned,
            lenient=self.lenient,
            flush=self.flush,
            lowest=lowest,
        )

    def report(self, overflows: int, what: str, accumulator: Format | None = None) -> None:
        """Raise if anything overflowed and the overflow mode says to."""
        if overflows and self.overflow == "raise":
            also = "" if accumulator in (None, self.format) else f" or its accumulator {accumulator}"
            raise FormatOverflowError(
                f"{what} overflowed {self.format}{also}; give a format with more range, or another overflow mode."
            )


UNROUNDED = Rounding(None, "unrounded")
EXACT = Rounding(None, "exact")


def suits(overflow: str | None, format: Format | None) -> bool:
    """Tell whether an overflow mode applies to a format. None stands for fixed point whose bits are not yet chosen."""
    return overflow not in (_FOR_FIXED_POINT if isinstance(format, FloatFormat) else ("ieee",))


def _check_agreement(format: HlsFormat, mode: str, overflow: str) -> None:
    """Refuse a mode other than the one that a name spells. Any format may raise in place of overflowing."""
    for option, given, spelled in (("rounding", mode, format.rounding), ("overflow", overflow, format.overflow)):
        if spelled not in (None, given) and given != "raise":
            raise InputError(
                Option(option, given), f" contradicts {format}, which says {spelled}; give just one of them."
            )


def make_rounding(
    format: str | Format, mode: Any = None, overflow: Any = None, random_bits: Any = 32, subnormals: Any = "keep"
) -> Rounding:
    """Check a user's choices, and take from the format each mode that is None."""
    format = parse_format(format)
    if mode is None:
        mode = format.default_rounding
    if overflow is None:
        overflow = format.default_overflow

    check_choice("overflow", overflow, OVERFLOW_MODES)
    if not suits(overflow, format):
        kind, other = ("floating", "wrap") if overflow == "ieee" else ("fixed", "ieee")
        raise InputError(
            Option("overflow", overflow),
            f" needs {kind} point, and {format} is not; choose saturate, {other} or raise.",
        )
    check_choice("rounding", mode, ROUNDING_MODES)
    random_bits = check_count("random_bits", random_bits, most=32)
    flush = check_choice("subnormals", subnormals, SUBNORMALS) == "flush" and isinstance(format, FloatFormat)

    if overflow == "ieee" and not format.has_nan:
        # With neither infinity nor NaN to give, the end of the range is all that is left.
        overflow = "saturate"
    if isinstance(format, HlsFormat):
        _check_agreement(format, mode, overflow)
        # The rule states the modes, so its format stands for the values alone.
        format = format.plain
    return Rounding(format, mode, overflow, random_bits, flush=flush)


def rounding_of_part(
    format: Format, mode: str | None, overflow: str | None, random_bits: int = 32, subnormals: str = "keep"
) -> Rounding:
    """Return the rule of one format among several, given the modes for all.

    Those apply where they suit the format and its name spells no others. ``raise`` always applies.
    """
    if isinstance(format, HlsFormat):
        mode = format.rounding or mode
        overflow = overflow if overflow == "raise" else format.overflow or overflow
    return make_rounding(format, mode, overflow if suits(overflow, format) else None, random_bits, subnormals)


def accumulator_rounding(
    accumulator: str | Format | None,
    result: Rounding,
    mode: str | None,
    overflow: str | None,
    random_bits: int = 32,
    subnormals: str = "keep",
) -> Rounding:
    """Return the rule inside a sum whose total is stored by `result`. The modes are as the user gave them."""
    if accumulator is None:
        return result
    if accumulator == "exact":
        return EXACT

    format = parse_format(accumulator)
    same_kind = result.format is None or isinstance(format, FixedFormat) == isinstance(result.format, FixedFormat)
    shared = same_kind or overflow == "raise" or isinstance(format, HlsFormat)
    return rounding_of_part(format, mode, overflow if shared else None, random_bits, subnormals)
