"""Worst-case errors of roundings and of sums of products.

Numbers here are gmpy2's, so nothing underflows at any width. Call everything inside `working_context`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import gmpy2
from gmpy2 import mpfr

from fixedwalk.arithmetic.formats import FixedFormat, Format
from fixedwalk.arithmetic.rounding import Rounding

__all__ = ["MARGIN", "Real", "RoundingBound", "contains", "power", "rounded_up", "sum_loss", "working_context"]

#: A ``gmpy2.mpfr``, or a float on its way to becoming one.
Real: TypeAlias = Any

#: Every figure is raised by this share. The formulas avoid cancellation, so that covers their evaluation in 96 bits
#: and the float64 constants of the walk and the body.
MARGIN = 2.0**-20


def working_context() -> Any:
    """Return a gmpy2 context that owes nothing to the user's settings."""
    return gmpy2.context(precision=96)


def power(exponent: int) -> Real:
    """Return 2**exponent."""
    return gmpy2.exp2(mpfr(exponent))


def rounded_up(value: Real) -> float:
    """Return a float64 at least `MARGIN` above a figure, and never zero."""
    return math.nextafter(float(value * (1 + MARGIN)), math.inf)


@dataclass(frozen=True)
class RoundingBound:
    """Rounding a value of size v, at most `largest`, errs by at most ``relative·v + absolute``."""

    relative: Real
    absolute: Real
    largest: Real = math.inf
    format: Format | None = None
    #: Whether small results become zero, even if they lie on the grid.
    flushes: bool = False

    @classmethod
    def of(cls, rule: Rounding, carrier_bits: int = 0) -> RoundingBound:
        """Return a rule's loss: half a grid step to nearest, and a whole one in every other mode.

        A flushed result errs by less than the least normal value.
        A rule that rounds nothing is allowed the error of a carrier that is accurate to `carrier_bits`.
        """
        format = rule.format
        if format is None:
            return cls(mpfr(0) if rule.mode == "exact" else power(-carrier_bits), mpfr(0))

        # The range ends one step below a power of two, or two steps if the last code may stand for NaN.
        shortfall = format.step_exponent(format.top_exponent)
        if not getattr(format, "infinities", True):
            shortfall += 1
        largest = (power(format.top_exponent) - power(shortfall)) * (1 - power(-80))

        halving = 1 if rule.mode.startswith("nearest") else 0
        relative = mpfr(0) if isinstance(format, FixedFormat) else power(1 - format.precision - halving)
        absolute = power(format.least_exponent + (format.fraction_bits if rule.flush else -halving))
        return cls(relative, absolute, largest, format, rule.flush)

    def at(self, size: Real, count: int = 1) -> Real:
        """Return the error in a vector of `count` entries whose Euclidean norm is at most `size`."""
        return self.absolute * math.sqrt(count) + (self.relative * size if self.relative else 0)

    def below(self, size: Real) -> Real:
        """Return the error in one value of at most `size`, from the grid step there."""
        if self.format is None or not self.relative or not gmpy2.is_finite(mpfr(size)):
            return self.at(size)
        return max(self.relative * power(gmpy2.get_exp(mpfr(size)) - 1), self.absolute)

    def without_error(self) -> RoundingBound:
        """Return the loss for values that are known to lie on the grid."""
        return replace(self, relative=mpfr(0), absolute=self.absolute if self.flushes else mpfr(0))


def contains(outer: Format | None, inner: Format | None) -> bool:
    """Tell whether every value of `inner` within the range of `outer` is a value of `outer`."""
    if outer is None or inner is None:
        return False
    fine = outer.least_exponent <= inner.least_exponent
    return fine and (isinstance(outer, FixedFormat) or outer.precision >= inner.precision)


def sum_loss(count: int, inside: RoundingBound, result: RoundingBound, pairwise: bool) -> RoundingBound:
    """Return the loss of a sum of `count` products, relative to the sum of their sizes.

    Additions are exact in fixed point, and in floating point their error is relative even among subnormals. So
    only the products and the way out of the accumulator add an absolute error, unless additions flush. Fusing only
    leaves roundings out, and with interleaved partial sums no term meets more of them than the first of a plain loop.
    """
    if contains(result.format, inside.format):
        result = result.without_error()
    roundings = 1 + ((count - 1).bit_length() if pairwise else count - 1)
    relative = gmpy2.expm1(roundings * gmpy2.log1p(inside.relative) + gmpy2.log1p(result.relative))
    absolute = (2 * count - 1 if inside.flushes else count) * inside.absolute * (1 + relative) + result.absolute
    return RoundingBound(relative, absolute, min(inside.largest, result.largest))
