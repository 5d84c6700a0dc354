"""What is known during one call of a user's step."""

from __future__ import annotations

import contextlib
import os
import random
import sys
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fixedwalk
from fixedwalk.backends.code import Arena
from fixedwalk.ir.builder import Builder
from fixedwalk.ir.instructions import ELSEWHERE, Cells, Line
from fixedwalk.support.errors import InputError

__all__ = [
    "REAL",
    "TRACER",
    "Abandoned",
    "StateTypeError",
    "Tracer",
    "current_tracer",
    "is_internal",
    "refusal",
    "unsupported",
    "users_line",
]

REAL = np.dtype(np.float64)

#: A line in one of these folders is never the user's.
_OWN_FOLDERS = [os.path.join(*fixedwalk.__path__, name, "") for name in ("frontends", "ir", "backends")]
_INTERNAL = (*_OWN_FOLDERS, os.path.join(*np.__path__, ""))
#: A step that goes on after so many errors is taken to be in a loop that tries again.
_MOST_RETRIES = 100


class Abandoned(BaseException):
    """Carries a refusal, as its cause, out of a loop that catches every Exception."""


class StateTypeError(InputError):
    """A step returns another `dtype` than it was given. Without one, it writes a real number among integers."""

    dtype: np.dtype[Any] | None = None


def is_internal(frame: FrameType) -> bool:
    """Tell whether a frame belongs to NumPy or to the tracing."""
    return frame.f_code.co_filename.startswith(_INTERNAL)


def users_line() -> Line:
    """Return the innermost line that is running outside NumPy and the tracing."""
    frame = sys._getframe(1)
    while is_internal(frame) and frame.f_back is not None:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


class Tracer:
    """One call of a step.

    A *literal* is a plain number in an array that may later be given simulated ones, such as ``np.zeros(3)``.
    Its cell is negative. Literals are data, like the arrays that the step finds outside itself.
    """

    def __init__(self, builder: Builder, state_type: np.dtype[Any] = REAL, *, whole_state: bool = False) -> None:
        self.builder = builder
        #: The floating type whose place the machine's format takes, and the one in which operations now compute.
        self.state_type = self.real_type = state_type
        self.whole_state = whole_state
        builder.live_cells = self._live_cells
        #: The code that calls the step. The frames inside it are the step's own.
        self.caller: CodeType | None = None
        #: The first refusal, which stands even if the step catches it.
        self.failure: InputError | None = None
        #: What stopped the chain, or the trace, while the step waited for a decision. It too stands if it is caught.
        self.interruption: BaseException | None = None
        #: How many refusals or decisions have followed one that should have ended the step.
        self.retries = 0
        #: Whether the step has done something to which plain NumPy may rightly give another result, as in sorting ties.
        self.open_ended = False
        #: Whether arithmetic on data alone is simulated, or left to NumPy.
        self.simulates_data = True
        self._arrays: list[weakref.ref[Any]] = []
        self._literals = Arena(np.int64)

    def track(self, array: Any) -> None:
        """Remember a traced array for as long as it lives."""
        self._arrays.append(weakref.ref(array))

    def _live_cells(self) -> Iterator[Cells]:
        self._arrays = [reference for reference in self._arrays if reference() is not None]
        return (array.stored for reference in self._arrays if (array := reference()) is not None)

    def computing_in(self, dtype: np.dtype[Any]) -> contextlib.AbstractContextManager[None]:
        """Give the real results and constants of a block a floating type. Any other type changes nothing."""
        return self._switched(dtype) if dtype != self.real_type and dtype.kind == "f" else contextlib.nullcontext()

    @contextlib.contextmanager
    def _switched(self, dtype: np.dtype[Any]) -> Iterator[None]:
        outer, self.real_type = self.real_type, dtype
        try:
            with self.builder.computing_in(None if dtype == self.state_type else dtype.name):
                yield
        finally:
            self.real_type = outer

    def literal_cells(self, values: NDArray[Any]) -> Cells:
        """Return new cells for plain numbers, laid out in memory as those are."""
        bits = values.astype(np.float64).view(np.int64) if values.dtype.kind == "f" else values.astype(np.int64)
        first = self._literals.append(bits.ravel())
        cells = np.empty_like(bits)
        cells[...] = ~np.arange(first, first + values.size).reshape(values.shape)
        return cells

    def literal_values(self, cells: Cells, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return the numbers behind literal cells."""
        bits = np.asarray(self._literals.array[0][~cells])
        return (bits.view(np.float64) if dtype.kind == "f" else bits).astype(dtype, copy=False)

    def note(self, cells: Cells) -> None:
        """Take a discrete outcome of real numbers as a place where the two sides may part."""
        builder = self.builder
        row = "" if builder.row == ELSEWHERE else f" in {builder.row}"
        builder.note(f"comparison{row} ({builder.locate()})", cells)

    def _any_outcome(self) -> int:
        """Let a step that has caught its interruption come to an end. Nothing that it still does is kept.

        The chance of a 1 goes round from none to certainty, so that even a long row of tests is passed some time.
        """
        self.retries += 1
        chance = self.retries // _MOST_RETRIES % 5 / 4
        return int(random.Random(self.retries).random() < chance)

    def decide(self, cell: Cells) -> int:
        """Branch on a whole number. The chain runs meanwhile, and may call a user's generator, which is not traced."""
        if self.interruption is not None:
            return self._any_outcome()
        token = TRACER.set(None)
        try:
            return self.builder.decide(cell)
        except BaseException as error:
            self.interruption = error
            raise
        finally:
            TRACER.reset(token)


#: The tracer of the step that this thread is calling, if any.
TRACER: ContextVar[Tracer | None] = ContextVar("tracer", default=None)


def refusal(message: str) -> InputError:
    """Return the error for something that a step may not do."""
    error = InputError(message)
    if (tracer := TRACER.get()) is not None:
        tracer.failure = tracer.failure or error
        tracer.retries += 1
        if tracer.retries > _MOST_RETRIES:
            raise Abandoned from tracer.failure
    return error


def unsupported(what: str) -> InputError:
    """Return the error for something that cannot be simulated."""
    return refusal(
        f"{what} is not simulated; write it with the operations that docs/functions.md lists, or if it needs only "
        "data, compute it outside the step."
    )


def current_tracer() -> Tracer:
    """Return the tracer of the running step."""
    if (tracer := TRACER.get()) is None:
        raise InputError("a simulated value was used outside its step; put all that a chain remembers in its state.")
    return tracer
