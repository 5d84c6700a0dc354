"""Giving a step on plain NumPy the draws that it had when it was traced.

Draws are passed on as ``rng`` returned them, so it does not matter that the laws have other algorithms than NumPy's.
Their parameters are noted too, since a wrong one would otherwise go unseen.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.frontends.numpy.generator import SimulatedGenerator
from fixedwalk.frontends.tracing.arrays import real_cells
from fixedwalk.frontends.tracing.dispatch import as_array
from fixedwalk.frontends.tracing.protocol import Simulated
from fixedwalk.frontends.tracing.tracer import current_tracer
from fixedwalk.ir.instructions import Rounds

__all__ = ["DRAWN", "GIVEN", "Note", "NotingGenerator", "RepeatingGenerator"]

#: A note's label is one of these, and then the name of the method. No name of a row begins so.
DRAWN, GIVEN = "\0drawn by ", "\0given to "
#: So many entries of a parameter are noted.
_MOST_ENTRIES = 16


class Note(NamedTuple):
    """A parameter or the result of one call of ``rng``, as a flat array."""

    label: str
    values: NDArray[np.float64]


def _flat_numbers(value: Any) -> Any:
    """Return a value as a flat array, traced or plain, or None if it holds anything but numbers."""
    if not isinstance(value, Simulated | np.ndarray | np.generic | list | tuple | float | int):
        return None
    try:
        array = np.ravel(as_array(value))
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _parameters(arguments: Iterable[Any]) -> list[Any]:
    arrays = map(_flat_numbers, arguments)
    return [array[:_MOST_ENTRIES] for array in arrays if array is not None and array.size]


class NotingGenerator(SimulatedGenerator):
    """Records each call's parameters and its result, as if they were rows."""

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattribute__(name)
        return functools.partial(self._noted, name, getattr(SimulatedGenerator(), name))

    def _noted(self, name: str, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        tracer = current_tracer()
        # A call that raises is not noted, here or on plain NumPy.
        result = method(*args, **kwargs)
        for parameter in _parameters((*args, *kwargs.values())):
            tracer.builder.record(GIVEN + name, real_cells(parameter, Rounds.NEVER))

        drawn = _flat_numbers(result)
        if drawn is None:
            # A shuffle in place, or a choice among objects, gives no numbers to pass on.
            tracer.open_ended = True
        else:
            tracer.builder.record(DRAWN + name, real_cells(drawn, Rounds.NEVER))
        return result


class RepeatingGenerator(np.random.Generator):
    """Returns the draws among some notes, for as long as it is asked for the same, and then NumPy's own.

    It raises no error of its own, since a step may catch it and try again for ever.

    Attributes
    ----------
    notes
        Those of its own calls, up to the first that was not the expected one.
    comparable
        False if a call had no counterpart in the trace, however faithful that was.
    """

    def __init__(self, notes: Sequence[Note]) -> None:
        super().__init__(np.random.PCG64(0))
        self.notes: list[Note] = []
        self.comparable = True
        self._own = np.random.default_rng(0)
        self._waiting = [note for note in reversed(notes) if note.label.startswith(DRAWN)]
        self._in_step = True

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or not callable(getattr(np.random.Generator, name, None)):
            return super().__getattribute__(name)
        return functools.partial(self._repeated, name)

    def _repeated(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        arguments = (*args, *kwargs.values())
        fresh = getattr(self._own, name)(*args, **kwargs)
        # SciPy's laws call other methods than those that stand in for them.
        by_scipy = str(sys._getframe(1).f_globals.get("__name__")).startswith("scipy.")
        written_out = isinstance(fresh, np.ndarray) and any(fresh is argument for argument in arguments)
        numbers = _flat_numbers(fresh)
        if by_scipy or written_out or numbers is None:
            self.comparable = False
        if not (self.comparable and self._in_step):
            return fresh

        self.notes += [Note(GIVEN + name, parameter.astype(np.float64)) for parameter in _parameters(arguments)]
        if not numbers.size:
            return fresh
        own = Note(DRAWN + name, numbers.astype(np.float64))
        expected = self._waiting.pop() if self._waiting else None
        if expected is None or (expected.label, expected.values.size) != (own.label, own.values.size):
            self._in_step = False
            self.notes.append(own)
            return fresh
        self.notes.append(expected)
        return self._like(fresh, expected.values)

    def _like(self, fresh: Any, values: NDArray[np.float64]) -> Any:
        """Return noted values in the type and the shape of NumPy's own draw."""
        dtype = np.asarray(fresh).dtype
        if dtype.kind != "f" and np.abs(values).max() >= 2**53:
            self.comparable = False
        array = values.astype(dtype).reshape(np.shape(fresh))
        return array if isinstance(fresh, np.ndarray) else type(fresh)(array[()])
