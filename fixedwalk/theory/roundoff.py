"""Worst-case errors of roundings, of sums of products, and of a membership test in a finite format.

Numbers here are gmpy2's, so nothing underflows at any width. Call everything inside `working_context`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpfr

from fixedwalk.arithmetic.formats import FixedFormat, Format
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.bodies.base import Body, Bounds, Halfspaces
from fixedwalk.chains.machine import Machine

__all__ = ["Loss", "Real", "contains", "membership_error", "power", "rounded_up", "sum_loss", "working_context"]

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
class Loss:
    """Rounding a value of size v, at most `largest`, errs by at most ``relative·v + absolute``."""

    relative: Real
    absolute: Real
    largest: Real = math.inf
    format: Format | None = None
    #: Whether small results become zero, even if they lie on the grid.
    flushes: bool = False

    @classmethod
    def of(cls, rule: Rounding, carrier_bits: int = 0) -> Loss:
        """Return a rule's loss: half a grid step to nearest, and a whole one in every other mode.

        A flushed result errs by less than the least normal value.
        A rule that rounds nothing is allowed the error of a carrier that is accurate to `carrier_bits`.
        """
        format = rule.format
        if format is None:
            return cls(mpfr(0) if rule.mode == "exact" else power(-carrier_bits), mpfr(0))
        nearest = rule.mode.startswith("nearest")
        fixed = isinstance(format, FixedFormat)
        short = format.step_exponent(format.top_exponent) + (not getattr(format, "infinities", True))
        largest = (power(format.top_exponent) - power(short)) * (1 - power(-80))
        relative = mpfr(0) if fixed else power(1 - format.precision - nearest)
        absolute = power(format.least_exponent + (format.fraction_bits if rule.flush else -nearest))
        return cls(relative, absolute, largest, format, rule.flush)

    def at(self, size: Real, count: int = 1) -> Real:
        """Return the error in a vector of `count` entries whose Euclidean norm is at most `size`."""
        return self.absolute * math.sqrt(count) + (self.relative * size if self.relative else 0)

    def below(self, size: Real) -> Real:
        """Return the error in one value of at most `size`, from the grid step there."""
        if self.format is None or not self.relative or not gmpy2.is_finite(mpfr(size)):
            return self.at(size)
        return max(self.relative * power(gmpy2.get_exp(mpfr(size)) - 1), self.absolute)

    def without_error(self) -> Loss:
        """Return the loss for values that are known to lie on the grid."""
        return replace(self, relative=mpfr(0), absolute=self.absolute if self.flushes else mpfr(0))


def contains(outer: Format | None, inner: Format | None) -> bool:
    """Tell whether every value of `inner` within the range of `outer` is a value of `outer`."""
    if outer is None or inner is None:
        return False
    fine = outer.least_exponent <= inner.least_exponent
    return fine and (isinstance(outer, FixedFormat) or outer.precision >= inner.precision)


def sum_loss(count: int, inside: Loss, result: Loss, pairwise: bool) -> Loss:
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
    return Loss(relative, absolute, min(inside.largest, result.largest))


class _Value(NamedTuple):
    """An exact quantity of at most `size`, and the error of its computed form."""

    size: Real
    error: Real


class _Test:
    """Follows errors through the operations of a `FormatJudge`, and notes whether any may overflow."""

    def __init__(self, machine: Machine) -> None:
        rules = machine.membership_rules()
        self.loss = Loss.of(rules.result)
        self._inside = Loss.of(rules.accumulator)
        self._pairwise = rules.pairwise
        self.overflows = not all(getattr(loss.format, "signed", True) for loss in (self.loss, self._inside))

    def stored(self, size: Real, error: Real = 0, loss: Loss | None = None) -> _Value:
        loss = loss or self.loss
        error += loss.at(size + error)
        self.overflows |= size + error > loss.largest
        return _Value(size, error)

    def coefficients(self, norm: Real, count: int) -> _Value:
        """Return a rounded row of coefficients, measured in the 1-norm."""
        return _Value(norm, self.loss.relative * norm + count * self.loss.absolute)

    def dot(self, row: _Value, entry: _Value, count: int | None) -> _Value:
        """Multiply a row by a vector with entries like `entry`. A `count` of None is one plain product."""
        error = row.error * (entry.size + entry.error) + row.size * entry.error
        loss = self.loss if count is None else sum_loss(count, self._inside, self.loss, self._pairwise)
        return self.stored(row.size * entry.size, error, loss)


def membership_error(body: Body, machine: Machine, extent: float, overshoot: float) -> Real | None:
    """Return the half-width of the band about the boundary outside which the machine's test is right.

    Points have coordinates up to `extent`, and lie within `overshoot` of the body. For a polytope the band lies between
    two copies with every facet moved by that much. None means that the test may overflow.
    """
    if machine.membership == "exact" or (shape := body.shape) is None:
        return mpfr(0)
    test, n = _Test(machine), body.dimension
    point = test.stored(mpfr(extent) + overshoot)
    if isinstance(shape, Bounds):
        error = 2 * point.error
    elif isinstance(shape, Halfspaces):
        sizes, limits = np.abs(shape.A.astype(np.float64)), np.abs([float(b) for b in shape.b])
        lengths, norms = np.hypot.reduce(sizes, axis=1), sizes.sum(axis=1)
        test.dot(test.coefficients(mpfr(float(norms.max())), n), point, n)
        # A facet's error is affine in its 1-norm and its limit, so the shortest row, stretched, bounds all of them.
        shortest = mpfr(float(lengths.min()))
        overflows, row = test.overflows, test.coefficients(float((norms / lengths).max()) * shortest, n)
        error = (test.dot(row, point, n).error + test.loss.at(float((limits / lengths).max()) * shortest)) / shortest
        test.overflows = overflows
    else:
        matrix, reach = np.abs(shape.matrix.astype(np.float64)), body.reach
        offset = test.stored(mpfr(float(reach.max())) + overshoot, 2 * point.error)
        if matrix.ndim == 1:
            image, axis = test.dot(test.coefficients(mpfr(float(matrix.max())), 1), offset, None), reach.max()
        else:
            row = test.coefficients(mpfr(float(matrix.sum(axis=1).max())), n)
            image, axis = test.dot(row, offset, n), np.hypot.reduce(reach)
        form, level = test.dot(_Value(n * offset.size, n * offset.error), image, n), mpfr(shape.level)
        error = float(axis) * (form.error + test.loss.at(level)) / level
    return None if test.overflows else error
