"""A NumPy step as a `FrontEnd`: the type of its state, its program, and the checks that tracing is true to it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.backends.long_integers import any_long
from fixedwalk.frontends.base import Conventions, Found, FrontEnd, TracedStep
from fixedwalk.frontends.numpy.agreement import check_agreement
from fixedwalk.frontends.numpy.flags import PathCheck
from fixedwalk.frontends.numpy.front_end import NumpyFrontEnd
from fixedwalk.frontends.numpy.independence import check_chains_are_separate
from fixedwalk.frontends.numpy.mistakes import UsersFunction
from fixedwalk.frontends.tracing.arrays import REAL, held_type
from fixedwalk.frontends.tracing.source_lines import line_of
from fixedwalk.frontends.tracing.tracer import StateTypeError
from fixedwalk.ir.program import Program
from fixedwalk.support.errors import InputError, StepError

if TYPE_CHECKING:
    from fixedwalk.frontends.chain import Chain

__all__ = ["NumpyStep"]


def _program_of(function: UsersFunction) -> Program:
    # A table that the step computes on its first call, and keeps, is data as if it had been computed outside.
    Program(NumpyFrontEnd(function, simulates_data=False))
    front_end = NumpyFrontEnd(function)
    program = Program(front_end)
    program.state_type = function.state_type.name
    program.long_integers = function.start.dtype.kind in "iu" and any_long(function.start)
    front_end.after_flag = PathCheck(program)
    return program


def _holds(dtype: np.dtype[Any], start: Array) -> bool:
    return dtype.kind == "f" or np.array_equal(start.astype(dtype), start)


class NumpyStep(FrontEnd):
    """The step is given the type that it returns, as it is in a plain loop."""

    conventions = Conventions()

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self.line = line_of(chain.step)

    def _given(self, dtype: np.dtype[Any]) -> UsersFunction:
        """Return the step with its state in a type. The machine replaces that, or the start's if it is wider."""
        chain = self._chain
        own = chain.start.dtype if chain.start.dtype.kind == "f" else REAL
        state_type = np.promote_types(own, dtype) if dtype.kind == "f" else own
        return UsersFunction(chain.step, chain.start.astype(dtype), chain.batched, state_type=state_type)

    def _settled(self, pilot: Callable[[TracedStep], Found], *tried: np.dtype[Any]) -> tuple[TracedStep, Found]:
        """Run the pilot in the last of some types, and again in any other that the step turns out to return."""
        chain = self._chain
        try:
            step = TracedStep(_program_of(self._given(tried[-1])), tried[-1])
            return step, pilot(step)
        except StateTypeError as error:
            # A list has no type of its own, but NumPy would cut a real number that is written into integers.
            wanted = REAL if error.dtype is None and not chain.typed else error.dtype
            if wanted is None or wanted in tried or not _holds(wanted, chain.start):
                raise
        except InputError:
            if tried[-1].kind != "f":
                with contextlib.suppress(InputError):
                    return self._settled(pilot, REAL)
            raise
        return self._settled(pilot, *tried, wanted)

    def trace(self, pilot: Callable[[TracedStep], Found]) -> Found:
        chain = self._chain
        try:
            step, found = self._settled(pilot, held_type(chain.start.dtype))
        except StepError:
            # A step that is meant for one chain may have picked a coordinate along the axis of the chains.
            self._given(REAL).check_not_for_one_chain()
            raise
        function = self._given(step.dtype)
        if chain.batched:
            check_chains_are_separate(chain.step, function.start)
        check_agreement(chain, function, step.program.cost.work)
        return found

    def is_still(self, step: TracedStep) -> bool:
        return step.program.renewed(NumpyFrontEnd(self._given(step.dtype)))

    def trace_coupling(self, dtype: np.dtype[Any]) -> Program | None:
        if self._chain.coupling is None:
            return None
        return _program_of(dataclasses.replace(self._given(dtype), function=self._chain.coupling, guided=True))
