"""A user's function under test: its cases, their exact results, and the judging of one call."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fixedwalk.arithmetic.api import flushed
from fixedwalk.arithmetic.boundaries import Problem
from fixedwalk.arithmetic.formats import FloatFormat, Format
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.wide.numbers import Number, exact_number, own_settings
from fixedwalk.arithmetic.wide.rounder import WideRounder
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.testing.search import Case
from fixedwalk.testing.spelling import name_of, spelled

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


__all__ = ["TestedChain"]

#: Takes what a function gave, the correctly rounded results, and the operation with its operands. Says what is wrong.
Comparison: TypeAlias = Callable[[Number, list[Number], str, tuple[Any, ...]], str]


@dataclasses.dataclass(frozen=True)
class TestedChain:
    """A user's function of numbers, and the operation that it stands for."""

    function: Callable[..., Any]
    operation: str | Callable[..., Any]
    rule: Rounding
    inputs: str | Format | None
    degree: int | None

    def __post_init__(self) -> None:
        # These two refuse bad arguments before any case is tried.
        name_of(self.function)
        self._problem()

    def _problem(self) -> Problem:
        operation = "quantize" if callable(self.operation) else self.operation
        return Problem.of(operation, self.format, self.inputs, self.degree)

    @property
    def format(self) -> Format:
        """The format of the results."""
        assert self.rule.format is not None
        return self.rule.format

    def strategy(self, specials: bool) -> SearchStrategy[Case]:
        """Return the strategy of cases. This needs Hypothesis."""
        from fixedwalk import strategies

        if not callable(self.operation):
            return strategies.operands(
                self.operation,
                self.format,
                inputs=self.inputs,
                degree=self.degree,
                specials=specials,
                subnormals="flush" if self.rule.flush else "keep",
            )
        from hypothesis.strategies import tuples

        parameters = inspect.signature(self.operation).parameters.values()
        values = strategies.from_format(self.inputs or self.format)
        return tuples(*(values for parameter in parameters if parameter.default is parameter.empty))

    def exactly(self, case: Case) -> tuple[str, tuple[Any, ...]] | None:
        """Return a case as an operation of `WideRounder` and its operands, or None if it is outside the domain."""
        numbers = tuple(map(exact_number, case))
        if self.rule.flush and self.operation != "quantize" and isinstance(self.format, FloatFormat):
            numbers = tuple(own_settings(flushed)(np.array(numbers, object), self.format))
        if not callable(self.operation):
            count = self._problem().arity
            if len(case) != count:
                raise InputError(f"the case {shown(case)} does not suit {self.operation}; give {count} numbers each.")
            name = "convert" if self.operation == "quantize" else self.operation
            return name, (*numbers, self.degree) if self.degree else numbers
        try:
            result = self.operation(*(Fraction(*map(int, x.as_integer_ratio())) for x in numbers))
        except ZeroDivisionError:
            return None
        if isinstance(result, float) and result and math.isfinite(result) and self.format.precision > 24:
            raise InputError(
                f"the operation returned the float {result!r}, which may be rounded already; "
                "return a Fraction, or an mpmath number of ample precision."
            )
        return "convert", (exact_number(result),)

    def judge(self, compare: Comparison, case: Case) -> str | None:
        """Say what is wrong in a case, as a `Judge` does."""
        problem = self.exactly(case)
        if problem is None:
            return None

        # A stochastic result may be either neighbour.
        words = (0, 2**32 - 1) if self.rule.stochastic else (0,)
        rounder = WideRounder(self.rule)
        try:
            expected = [own_settings(rounder.apply)(*problem, word) for word in words]
        except InputError:
            return None
        raises = self.rule.overflow == "raise"
        may_raise = raises and rounder.overflows > 0
        must_raise = raises and rounder.overflows == len(words)

        call = f"{name_of(self.function)}({', '.join(map(spelled, case))})"
        try:
            # The search aims at overflow, of which NumPy would warn at every case.
            with np.errstate(all=None if raises else "ignore"):
                got = self.function(*case)
        except Exception as error:
            # Python's own functions, such as math.exp, say "infinity" with an OverflowError.
            infinite = isinstance(error, OverflowError) and any(abs(x) == math.inf for x in expected)
            if infinite or (may_raise and isinstance(error, ArithmeticError)):
                return ""
            return f"{call} raised {error!r}."

        try:
            number = exact_number(got[()] if isinstance(got, np.ndarray) else got)
        except InputError:
            return f"{call} gave {shown(got)}, which is not a real number."
        if must_raise:
            return f"{call} gave {spelled(number)}, but it overflows, so it must raise."
        complaint = own_settings(compare)(number, expected, *problem)
        return complaint and f"{call} gave {spelled(number)}, but {complaint}."
