"""Membership tested in a finite format, as hardware would test it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.api import SettledArithmetic
from fixedwalk.arithmetic.carriers.base import NO_NOISE, Array, approximate, exact_array
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.simd.correct_rounding import SAFE_LEAST, rule_records
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.arithmetic.simd.memory import PAIR
from fixedwalk.arithmetic.simd.partial_sums import PAIRWISE, Parts
from fixedwalk.ballwalk.bodies.base import Body, Bounds, Halfspaces, Quadric
from fixedwalk.ballwalk.bodies.contains.format_screen import BOX, DIAGONAL, HALFSPACES, QUADRIC, FormatScreen
from fixedwalk.runs.machine import Machine
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import FormatOverflowError, InputError

__all__ = ["FormatOracle"]


def _coefficients(body: Body, machine: Machine) -> list[Array]:
    """Return the body's numbers rounded to nearest in the test's format, in the order of its shape's fields."""
    shape = body.shape
    given: list[Any]
    if isinstance(shape, Bounds):
        given = [shape.lower, shape.upper]
    elif isinstance(shape, Halfspaces):
        given = [shape.A, shape.b]
    elif isinstance(shape, Quadric):
        given = [shape.matrix, shape.level, body.center]
    else:
        raise InputError(
            Option("membership", str(machine.membership)),
            f" needs inequalities, which {body.name} lacks; leave it exact.",
        )

    rules = machine.membership_rules()
    storing = replace(rules.result, mode="nearest-even", overflow="raise")
    constants = SettledArithmetic(replace(rules, result=storing))
    try:
        return [constants.quantize(np.asarray(x)) for x in given]
    except FormatOverflowError:
        raise FormatOverflowError(
            Option("membership", str(machine.membership)),
            f" cannot hold the coefficients of {body.name}; give it more range.",
        ) from None


def _whole_vectors(rows: Array) -> Array:
    """Repeat the last row until the rows fill whole vectors."""
    return rows[np.minimum(np.arange(len(rows) + -len(rows) % WIDTH), len(rows) - 1)]


class FormatOracle:
    """Rounds the body's coefficients and the point into ``machine.membership`` and evaluates the test there.

    Operations follow `Machine.membership_rules`. A point is outside if the test gives NaN. Each thread needs its own,
    to count overflows.
    """

    def __init__(self, body: Body, machine: Machine) -> None:
        self._numbers = _coefficients(body, machine)
        self._shape = body.shape
        self._dimension = body.dimension
        self._rules = machine.membership_rules()
        self._ar = SettledArithmetic(self._rules)

    @property
    def overflows(self) -> int:
        """How many of the test's operations have overflowed."""
        return self._ar.overflows

    def screen(self) -> FormatScreen | None:
        """Return a screen for one thread, or None if the test needs more than one word."""
        rules, n = self._rules, self._dimension
        if not (SINGLE.holds(rules.result) and SINGLE.holds(rules.accumulator)):
            return None
        for numbers in self._numbers:
            sizes = np.abs(numbers)
            if sizes.dtype != np.float64 or ((sizes > 1 / SAFE_LEAST) | ((sizes < SAFE_LEAST) & (sizes > 0))).any():
                return None

        matrix = np.empty((0, n))
        diagonal = np.zeros(n)
        level: Any = 0.0
        if isinstance(self._shape, Bounds):
            kind, vectors = BOX, self._numbers
        elif isinstance(self._shape, Halfspaces):
            matrix, limits = self._numbers
            kind, vectors = HALFSPACES, [_whole_vectors(limits)] * 2
        else:
            form, level, center = self._numbers
            if form.ndim == 1:
                kind, diagonal = DIAGONAL, form
            else:
                kind, matrix = QUADRIC, form
            vectors = [center, diagonal]
        # The terms of a sum are products that the accumulator has rounded.
        accumulator = replace(rules.accumulator, aligned=rules.accumulator.format is not None)
        return FormatScreen(
            kind=kind,
            rules=rule_records(rules.result, accumulator),
            order=rules.in_parts(products=True) or Parts(PAIRWISE if rules.pairwise else 1, True, False),
            panels=_whole_vectors(matrix).reshape(-1, WIDTH, n).transpose(0, 2, 1).copy(),
            vectors=np.array(vectors),
            level=float(level),
            point=np.zeros((2, n)),
            columns=np.zeros((3, n, WIDTH)),
            tally=np.zeros((3, WIDTH), np.uint32),
            noise=NO_NOISE,
        )

    def __call__(self, point: Array) -> bool:
        """Decide for one point, in any carrier."""
        return bool(np.isfinite(approximate(point)).all() and self.all(point[None])[0])

    def all(self, points: Array) -> NDArray[np.bool_]:
        """Decide for each row of an array of any carrier."""
        ar = self._ar
        y = ar.quantize(exact_array(points) if points.dtype == PAIR else points)
        if isinstance(self._shape, Bounds):
            lower, upper = self._numbers
            return np.asarray(((lower <= y) & (y <= upper)).all(axis=1))
        if isinstance(self._shape, Halfspaces):
            matrix, limits = self._numbers
            return np.asarray((ar.dot(matrix, y[:, None]) <= limits).all(axis=1))
        form, level, center = self._numbers
        offsets = ar.sub(y, center)
        image = ar.mul(form, offsets) if form.ndim == 1 else ar.dot(form, offsets[:, None])
        return np.asarray(ar.dot(offsets, image) <= level)
