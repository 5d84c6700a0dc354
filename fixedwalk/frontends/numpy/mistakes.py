"""Putting what went wrong in a user's step into one line, in the user's own shapes.

A batched step is traced as a batch of one chain, and on arrays of cells. So the errors of a trace may show shapes that
the user never made. The step is therefore run again on plain NumPy, and the error is reported as it arises there.
"""

from __future__ import annotations

import dataclasses
import inspect
import os
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.frontends.numpy.generator import OTHER_NAMES
from fixedwalk.frontends.numpy.plain_runs import TooLongError, call_plainly, unlike_count
from fixedwalk.frontends.tracing.arrays import REAL, shape_of
from fixedwalk.frontends.tracing.dispatch import as_array
from fixedwalk.frontends.tracing.protocol import Simulated
from fixedwalk.frontends.tracing.source_lines import is_shipped, line_of, line_of_error
from fixedwalk.ir.instructions import Line
from fixedwalk.support.errors import FixedwalkError, InputError

__all__ = ["UsersFunction", "as_state", "result_words", "sentence_of", "shape_words"]

#: A run on plain NumPy takes so many steps to come to a fault, with at least so many chains.
_PLAIN_STEPS, _PLAIN_CHAINS = 32, 7
_PANDAS = " pandas cannot hold simulated values, so take its data with .to_numpy()."
_IN_JAX = "JAX is given a simulated value; for a step in JAX, use fw.from_jax."
#: For a fault that plain NumPy did not come to, so that only the trace's words are known.
_AXIS_OF_ONE = " An axis of length 1 may be that of the chains."


def as_state(result: Any) -> Any:
    """Return what a step returned as one array, or None if it is no array of numbers."""
    if not isinstance(result, Simulated | np.ndarray | np.generic | list | tuple | float | int):
        return None
    try:
        return as_array(result)
    except (ValueError, TypeError):
        return None


def shape_words(shape: tuple[int, ...], *, batched: bool) -> str:
    """Write the shape of one chain's array, and if it is `batched` that of all chains', such as ``(chains, 8)``."""
    return str(("chains", *shape) if batched else shape).replace("'", "")


def sentence_of(error: BaseException) -> str:
    """Return an error's type and text, on one line."""
    text = " ".join(str(error).split()).rstrip(".")
    return f"{type(error).__name__}: {text}"


def _passed_through(package: str, error: BaseException) -> bool:
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(f"-packages{os.sep}{package}{os.sep}" in file for file in files)


def _numbers_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\b\d+\b", text)))


def _naming_chains(text: str, chains: int, other_sizes: tuple[int, ...]) -> str:
    """Write ``chains`` for their number, wherever that is the length of an axis."""
    text = re.sub(rf"(?<=[(,])( ?){chains}(?=[,)])", r"\1chains", text)
    # A number as large as theirs may be made from it, as the size of a flattened array is.
    made = [number for number in _numbers_in(text) if number >= chains and number not in other_sizes]
    return f"{text} (with {chains} chains)" if made else text


def result_words(result: Any) -> str:
    """Describe what a function returned by its shape, or else by its kind."""
    state = as_state(result)
    if state is not None:
        return f"shape {shape_of(state)}"
    if isinstance(result, tuple | list):
        return f"a {type(result).__name__} of {len(result)} parts"
    return "None" if result is None else f"a value of type {type(result).__name__}"


def _placed(line: Line, message: str) -> str:
    """Put a line before a message. A shipped chain names the line of the user's function itself."""
    return message if is_shipped(line) else f"{line}: {message}"


class _Fault(NamedTuple):
    """Where something went wrong, and the whole message."""

    line: Line
    message: str
    #: Whether it was the result that was wrong, and no error was raised.
    in_result: bool = False


@dataclass(frozen=True, eq=False)
class UsersFunction:
    """A step, or with `guided` a coupling, and one chain's state at the `start`, which has the type of all states."""

    function: Callable[..., Any]
    start: NDArray[Any]
    batched: bool
    guided: bool = False
    #: The floating type whose place the machine's format takes.
    state_type: np.dtype[Any] = REAL

    @property
    def line(self) -> Line:
        """Where the function is defined."""
        return line_of(self.function)

    @property
    def _subject(self) -> str:
        return "the coupling" if self.guided else "the step"

    @property
    def _x_shape(self) -> str:
        return shape_words(self.start.shape, batched=self.batched)

    def has_mask(self, result: Any) -> bool:
        """Tell whether a result is a coupling's next states together with the pairs that it parted."""
        return self.guided and type(result) is tuple and len(result) == 2

    def _wrong_result(self, found: str) -> _Fault:
        words = f"{self._subject} returned {found} for x of shape {self._x_shape}"
        return _Fault(self.line, f"{self.line}: {words}; return the next state, shaped like x.", in_result=True)

    def _further_arguments(self) -> list[str]:
        """Return the names of the arguments that the function needs, and is not given."""
        try:
            signature = inspect.signature(self.function, follow_wrapped=False)
            given = signature.bind_partial(*[None] * (2 + self.guided)).arguments
        except (TypeError, ValueError):
            return []
        optional = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        needed = [name for name, x in signature.parameters.items() if x.default is x.empty and x.kind not in optional]
        return [name for name in needed if name not in given]

    def _remedy(self, error: BaseException) -> str:
        missing = getattr(error, "name", None)
        if isinstance(getattr(error, "obj", None), np.random.Generator) and missing in OTHER_NAMES:
            return f"rng is a NumPy Generator, so write rng.{OTHER_NAMES[missing]}"
        if is_shipped(self.line):
            return f"the function is given x of shape {self._x_shape}"
        name, arguments = ("coupling", "x, x_hat, rng") if self.guided else ("step", "x, rng")
        if further := ", ".join(f"{argument}={argument}" for argument in self._further_arguments()):
            return f"a {name} is given only ({arguments}), so write lambda {arguments}: {name}({arguments}, {further})"
        return f"in {name}({arguments}), x has shape {self._x_shape}"

    def _raised(self, error: BaseException, words: str) -> _Fault:
        line = line_of_error(error, self.line)
        return _Fault(line, f"{line}: {words}; {self._remedy(error)}.")

    def _plain_fault(self, other_sizes: tuple[int, ...] = (), least_chains: int = _PLAIN_CHAINS) -> _Fault | None:
        """Take some steps on plain NumPy, and return the first fault. The number of chains is no other size."""
        other_sizes = (*self.start.shape, *other_sizes)
        chains = unlike_count(other_sizes, least_chains)
        states = np.repeat(self.start[None], chains, axis=0) if self.batched else self.start
        rng = np.random.default_rng(0)

        def named(text: str) -> str:
            return _naming_chains(text, chains, other_sizes) if self.batched else text

        for _ in range(_PLAIN_STEPS):
            try:
                with np.errstate(all="ignore"):
                    result = call_plainly(self.function, [states] * (1 + self.guided), rng)
                    result = result[0] if self.has_mask(result) else result
                    if type(result).__module__.startswith("jax"):
                        return _Fault(self.line, f"{self.line}: {_IN_JAX}")
                    if as_state(result) is None or np.shape(result) != states.shape:
                        return self._wrong_result(named(result_words(result)))
                    states = np.asarray(result).astype(self.start.dtype)
            except TooLongError:
                break
            except FixedwalkError as error:
                line = line_of_error(error, self.line)
                return _Fault(line, _placed(line, str(error)))
            except Exception as error:
                return self._raised(error, named(sentence_of(error)))
        return None

    def _other_reading(self) -> str:
        """Return a sentence on ``batched=`` if the function runs on plain NumPy with the other setting."""
        if is_shipped(self.line) or dataclasses.replace(self, batched=not self.batched)._plain_fault() is not None:
            return ""
        if self.batched:
            return " It runs on one chain's state; if that is meant, give Chain batched=False."
        return " It runs on the states of several chains; if that is meant, leave out batched=False."

    def error_for(self, error: BaseException) -> FixedwalkError:
        """Return the error to report for one that a trace raised."""
        line = line_of_error(error, self.line)
        if _passed_through("jax", error):
            return InputError(f"{line}: {_IN_JAX}")

        # NumPy replaces some errors raised while it converts an object.
        ours = next((x for x in (error, error.__cause__) if isinstance(x, FixedwalkError)), None)
        if ours is not None:
            hint = _PANDAS if _passed_through("pandas", error) else ""
            return type(ours)(_placed(line, f"{ours}{hint}"))

        plain = self._plain_fault(_numbers_in(str(error)))
        # An index or a shape that fails for one chain may serve for several, and lead to a fault further on.
        of_shapes = self.batched and isinstance(error, IndexError | ValueError)
        if plain is not None and (plain.line == line or of_shapes):
            return InputError(plain.message + self._other_reading())
        if of_shapes and (meant_for_one := self._error_if_for_one_chain()) is not None:
            return meant_for_one
        hint = _AXIS_OF_ONE if of_shapes and 1 in _numbers_in(str(error)) else ""
        return InputError(self._raised(error, sentence_of(error)).message + hint)

    def error_for_result(self, found: str) -> InputError:
        """Return the error for a traced result that is no next state, given its `result_words`."""
        plain = self._plain_fault(_numbers_in(found))
        hint = "" if plain is None else self._other_reading()
        if plain is not None and plain.in_result:
            return InputError(plain.message + hint)
        if self.batched and 1 in _numbers_in(found):
            hint += _AXIS_OF_ONE
        return InputError(self._wrong_result(found).message + hint)

    def _error_if_for_one_chain(self) -> InputError | None:
        fault = self._plain_fault(least_chains=1) if self.batched else None
        if fault is not None and (hint := self._other_reading()):
            return InputError(f"{fault.line}: this fails on x of shape {self._x_shape}.{hint}")
        return None

    def check_not_for_one_chain(self) -> None:
        """Refuse a batched function that fails on a batch of one, yet runs on one chain's state."""
        if (error := self._error_if_for_one_chain()) is not None:
            raise error
