"""What is known during one call of a user's step."""

from __future__ import annotations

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

import fixedwalk.programs
from fixedwalk.programs.builder import Builder
from fixedwalk.programs.code import Arena
from fixedwalk.programs.instructions import ELSEWHERE, Cells, Line
from fixedwalk.support.errors import InputError

__all__ = [
    "TRACER",
    "Abandoned",
    "RealStateError",
    "Tracer",
    "current_tracer",
    "is_internal",
    "refusal",
    "unsupported",
    "users_line",
]

#: A line in one of these folders is never the user's.
_INTERNAL = tuple(os.path.dirname(file or "") + os.sep for file in (__file__, fixedwalk.programs.__file__, np.__file__))
#: A step that goes on after so many errors is taken to be in a loop that tries again.
_MOST_RETRIES = 100


class Abandoned(BaseException):
    """Carries a refusal, as its cause, out of a loop that catches every Exception."""


class RealStateError(InputError):
    """A step that was given a state of integers treats it as real."""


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
    Its cell is negative. Arithmetic among literals alone is NumPy's own.
    """

    def __init__(self, builder: Builder, *, whole_state: bool = False) -> None:
        self.builder = builder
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
        #: Whether it has asked for float16, which the machine ignores and plain NumPy does not.
        self.casts_to_float16 = False
        #: Whether it has used numbers on which plain NumPy may compute more coarsely than the trace shows.
        self.has_narrow_operands = False
        self._arrays: list[weakref.ref[Any]] = []
        self._literals = Arena(np.int64)

    def track(self, array: Any) -> None:
        """Remember a traced array for as long as it lives."""
        self._arrays.append(weakref.ref(array))

    def _live_cells(self) -> Iterator[Cells]:
        self._arrays = [reference for reference in self._arrays if reference() is not None]
        return (array.stored for reference in self._arrays if (array := reference()) is not None)

    def note_type(self, dtype: Any) -> None:
        """Remember a type that the step asks for. None stands for the usual one."""
        self.casts_to_float16 |= np.dtype(dtype) == np.float16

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
        return bits.view(np.float64) if dtype.kind == "f" else bits.astype(dtype)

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
    return refusal(f"{what} is not simulated; write it with the operations that docs/functions.md lists.")


def current_tracer() -> Tracer:
    """Return the tracer of the running step."""
    if (tracer := TRACER.get()) is None:
        raise InputError("a simulated value was used outside its step; put all that a chain remembers in its state.")
    return tracer
