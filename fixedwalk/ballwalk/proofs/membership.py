"""The worst-case error of a membership test in a finite format.

Call it inside `fixedwalk.ballwalk.proofs.roundoff.working_context`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from gmpy2 import mpfr

from fixedwalk.ballwalk.bodies.base import Body, Bounds, Halfspaces, Quadric
from fixedwalk.ballwalk.proofs.roundoff import Real, RoundingBound, sum_loss
from fixedwalk.runs.machine import Machine

__all__ = ["membership_error"]


class _Value(NamedTuple):
    """An exact quantity of at most `size`, and the error of its computed form."""

    size: Real
    error: Real


class _Test:
    """Follows errors through the operations of a `FormatOracle`, and notes whether any may overflow."""

    def __init__(self, machine: Machine) -> None:
        rules = machine.membership_rules()
        self.loss = RoundingBound.of(rules.result)
        self._inside = RoundingBound.of(rules.accumulator)
        self._pairwise = rules.pairwise
        self.overflows = not all(getattr(loss.format, "signed", True) for loss in (self.loss, self._inside))

    def stored(self, size: Real, error: Real = 0, loss: RoundingBound | None = None) -> _Value:
        """Round a quantity that already has an `error`."""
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


def _polytope_error(test: _Test, shape: Halfspaces, point: _Value) -> Real:
    sizes = np.abs(shape.A.astype(np.float64))
    lengths = np.hypot.reduce(sizes, axis=1)
    norms = sizes.sum(axis=1)
    n = sizes.shape[1]
    # Rounding is monotone, so a limit that no point comes near is as safe as a nearer one.
    limits = np.minimum(np.abs([float(b) for b in shape.b]), 2 * norms * float(point.size))

    # The largest row alone decides whether the test may overflow.
    test.dot(test.coefficients(mpfr(float(norms.max())), n), point, n)
    overflows = test.overflows

    # A facet's error is affine in its 1-norm and its limit, so the shortest row, stretched, bounds all of them.
    shortest = mpfr(float(lengths.min()))
    row = test.coefficients(float((norms / lengths).max()) * shortest, n)
    limit = float((limits / lengths).max()) * shortest
    error = (test.dot(row, point, n).error + test.loss.at(limit)) / shortest
    test.overflows = overflows
    return error


def _ellipsoid_error(test: _Test, shape: Quadric, body: Body, point: _Value, overshoot: float) -> Real:
    n, reach = body.dimension, body.reach
    matrix = np.abs(shape.matrix.astype(np.float64))
    offset = test.stored(mpfr(float(reach.max())) + overshoot, 2 * point.error)
    if matrix.ndim == 1:
        image = test.dot(test.coefficients(mpfr(float(matrix.max())), 1), offset, None)
        longest_axis = reach.max()
    else:
        image = test.dot(test.coefficients(mpfr(float(matrix.sum(axis=1).max())), n), offset, n)
        longest_axis = np.hypot.reduce(reach)

    form = test.dot(_Value(n * offset.size, n * offset.error), image, n)
    level = mpfr(shape.level)
    return float(longest_axis) * (form.error + test.loss.at(level)) / level


def membership_error(body: Body, machine: Machine, extent: float, overshoot: float) -> Real | None:
    """Return the half-width of the band about the boundary outside which the machine's test is right.

    Points have coordinates up to `extent`, and lie within `overshoot` of the body. For a polytope the band lies between
    two copies with every facet moved by that much. None means that the test may overflow.
    """
    if machine.membership == "exact" or (shape := body.shape) is None:
        return mpfr(0)
    test = _Test(machine)
    point = test.stored(mpfr(extent) + overshoot)
    if isinstance(shape, Bounds):
        error = 2 * point.error
    elif isinstance(shape, Halfspaces):
        error = _polytope_error(test, shape, point)
    else:
        error = _ellipsoid_error(test, shape, body, point, overshoot)
    return None if test.overflows else error
