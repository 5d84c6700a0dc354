"""Membership tested in a finite format, as hardware would test it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.api import SettledArithmetic
from fixedwalk.arithmetic.carriers.base import Array, approximate, exact_array
from fixedwalk.arithmetic.simd.memory import PAIR
from fixedwalk.bodies.base import Body, Bounds, Halfspaces
from fixedwalk.chains.machine import Machine
from fixedwalk.support.errors import FormatOverflowError, InputError

__all__ = ["FormatJudge"]


class FormatJudge:
    """Rounds the body's coefficients and the point into ``machine.membership`` and evaluates the test there.

    Operations follow `Machine.membership_rules`. A point is outside if the test gives NaN. Each thread needs its own,
    to count overflows.
    """

    def __init__(self, body: Body, machine: Machine) -> None:
        if body.shape is None:
            raise InputError(
                f"membership={machine.membership} needs inequalities, which {body.name} lacks; leave it exact."
            )
        self._shape = shape = body.shape
        rules = machine.membership_rules()
        self._ar = SettledArithmetic(rules)
        given: list[Any]
        if isinstance(shape, Bounds):
            given = [shape.lower, shape.upper]
        else:
            given = [shape.A, shape.b] if isinstance(shape, Halfspaces) else [shape.matrix, shape.level, body.center]
        storing = replace(rules.result, mode="nearest-even", overflow="raise")
        constants = SettledArithmetic(replace(rules, result=storing))
        try:
            self._numbers = [constants.quantize(np.asarray(x)) for x in given]
        except FormatOverflowError:
            raise FormatOverflowError(
                f"membership={machine.membership} cannot hold the coefficients of {body.name}; give it more range."
            ) from None

    @property
    def overflows(self) -> int:
        """How many of the test's operations have overflowed."""
        return self._ar.overflows

    def screen(self) -> None:
        """Kernels cannot decide this test."""

    def __call__(self, point: Array) -> bool:
        """Decide for one point, in any carrier."""
        return bool(np.isfinite(approximate(point)).all() and self.all(point[None])[0])

    def all(self, points: Array) -> NDArray[np.bool_]:
        """Decide for each row of an array of any carrier."""
        ar, (first, second, *center) = self._ar, self._numbers
        y = ar.quantize(exact_array(points) if points.dtype == PAIR else points)
        if isinstance(self._shape, Bounds):
            return np.asarray(((first <= y) & (y <= second)).all(axis=1))
        if isinstance(self._shape, Halfspaces):
            return np.asarray((ar.dot(first, y[:, None]) <= second).all(axis=1))
        d = ar.sub(y, center[0])
        return np.asarray(ar.dot(d, ar.mul(first, d) if first.ndim == 1 else ar.dot(first, d[:, None])) <= second)
