"""Calling a user's step on traced arrays, and checking what it returns."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# These enter their functions in the tables that dispatch reads.
import fixedwalk.frontends.numpy.helpers
import fixedwalk.frontends.numpy.laws
import fixedwalk.frontends.numpy.math_functions
import fixedwalk.frontends.numpy.scipy_linalg
import fixedwalk.frontends.numpy.scipy_sparse
import fixedwalk.frontends.numpy.scipy_stats
import fixedwalk.frontends.numpy.special  # noqa: F401
from fixedwalk.frontends.numpy.generator import SimulatedGenerator
from fixedwalk.frontends.numpy.mistakes import UsersFunction, as_state, result_words
from fixedwalk.frontends.numpy.surroundings import Surroundings
from fixedwalk.frontends.tracing.arrays import (
    BOOLEAN,
    Traced,
    dtype_of,
    integer_cells,
    is_real,
    real_cells,
    shape_of,
)
from fixedwalk.frontends.tracing.complex_numbers import is_complex
from fixedwalk.frontends.tracing.dispatch import depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast
from fixedwalk.frontends.tracing.tracer import TRACER, Abandoned, StateTypeError, Tracer, users_line
from fixedwalk.ir.builder import Builder
from fixedwalk.ir.instructions import STATE, Op, Rounds
from fixedwalk.support.errors import InputError

__all__ = ["BY_COUPLING", "NumpyFrontEnd"]

#: The cause of the partings that a chain's own coupling declares.
BY_COUPLING = "own coupling"


class _RaisedError(Exception):
    """Carries an error of the step, as its cause, to where the stand-ins are gone and it can be explained."""


class _NoStateError(Exception):
    """Does the same for a result that is no next state. Its text describes that result."""


class NumpyFrontEnd:
    """Traces a step or a coupling. One that is batched is traced as a batch of one chain.

    Attributes
    ----------
    open_ended
        Whether a trace has met an operation to which plain NumPy may rightly give another result.
    after_flag
        Is called after a trace in which the function has first set a flag outside itself.
    """

    def __init__(
        self,
        users: UsersFunction,
        generator: type[SimulatedGenerator] = SimulatedGenerator,
        *,
        simulates_data: bool = True,
    ) -> None:
        self.open_ended = False
        self.after_flag: Callable[[], None] = lambda: None
        self._users = users
        self._simulates_data = simulates_data
        self._generator = generator
        self._line = users.line
        self._shape = (1, *users.start.shape) if users.batched else users.start.shape
        self._dtype = users.start.dtype
        self._surroundings = Surroundings(users.function)

    def __call__(self, builder: Builder) -> None:
        try:
            set_flag = self._trace(builder)
        except _RaisedError as raised:
            assert raised.__cause__ is not None
            raise self._users.error_for(raised.__cause__) from raised.__cause__
        except _NoStateError as returned:
            raise self._users.error_for_result(str(returned)) from None
        if set_flag:
            self.after_flag()

    def _trace(self, builder: Builder) -> bool:
        """Take the function along one path, and tell whether it first set a flag there."""
        tracer = Tracer(builder, self._users.state_type, whole_state=self._dtype.kind != "f")
        tracer.simulates_data = self._simulates_data
        token = TRACER.set(tracer)
        try:
            builder.locate = lambda: self._line
            states = [self._loaded(builder, which) for which in range(1 + self._users.guided)]
            with self._surroundings.standing_in() as changes, np.errstate(all="ignore"):
                builder.locate = users_line
                result = self._call(tracer, states)
            builder.locate = lambda: self._line
            if changes.names:
                raise InputError(
                    f"{self._line}: the step changes {changes.names[0]}, but a step has no memory; take all "
                    "randomness from rng, and keep all that it remembers or counts in the state."
                )
            self._finish(builder, result)
            return changes.set_flag
        finally:
            self.open_ended |= tracer.open_ended
            TRACER.reset(token)

    def _loaded(self, builder: Builder, which: int) -> Traced:
        cells = builder.load(which, math.prod(self._shape))
        if self._dtype.kind == "f":
            return cast(Traced(cells.reshape(self._shape)), self._dtype)  # type: ignore[no-any-return]
        cells = builder.exact(Op.TO_INTEGER, cells, detail="unsigned" if self._dtype == np.uint64 else None)
        return Traced(cells.reshape(self._shape), self._dtype)

    def _call(self, tracer: Tracer, states: list[Traced]) -> Any:
        tracer.caller = NumpyFrontEnd._call.__code__
        try:
            result = self._users.function(*states, self._generator())
            if (caught := tracer.interruption or tracer.failure) is not None:
                raise caught
            return result
        except MemoryError:
            raise
        except (Exception, Abandoned) as error:
            # An error of the run that the step has waited for has its line already.
            if tracer.interruption is not None:
                raise tracer.interruption from None
            raise _RaisedError from error

    def _declare_partings(self, builder: Builder, result: Any) -> None:
        parted = as_state(result)
        if parted is None or np.size(parted) != 1 or dtype_of(parted) != BOOLEAN:
            raise InputError(f"{self._line}: the coupling's second result is no mask; give one boolean for each chain.")
        builder.declare(BY_COUPLING, integer_cells(parted))

    def _finish(self, builder: Builder, result: Any) -> None:
        if self._users.has_mask(result):
            result, parted = result
            self._declare_partings(builder, parted)

        if is_complex(result):
            raise InputError(f"{self._line}: the step returned complex numbers; give it a complex start.")
        state = as_state(result)
        if state is None or shape_of(state) != self._shape:
            raise _NoStateError(result_words(result))
        self._check_type(state)
        builder.enter(STATE)
        if self._dtype.kind == "f":
            builder.finish(real_cells(state, Rounds.TO_NEAREST), Rounds.BY_MODE)
        else:
            builder.finish(real_cells(state, Rounds.NEVER), Rounds.NEVER)

    def _check_type(self, state: Any) -> None:
        """Raise if a plain loop would give the next step another type. Whole numbers may stand for real ones."""
        if self._dtype.kind == "f":
            fits = not (is_real(state) and depends_on_run(state))
        else:
            fits = not (is_real(state) or depends_on_run(state)) and np.array_equal(state, cast(state, self._dtype))
        if not fits and dtype_of(state) != self._dtype:
            error = StateTypeError(
                f"{self._line}: the step returned {dtype_of(state)} for a state of {self._dtype}; return one type on "
                "every path, and give a start of that type."
            )
            error.dtype = dtype_of(state)
            raise error
