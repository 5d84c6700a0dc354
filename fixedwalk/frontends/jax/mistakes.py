"""Letting JAX trace a user's code, and putting what goes wrong there into one line."""

from __future__ import annotations

import contextlib
import pickle
import random
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from fixedwalk.frontends.jax.internals import jaxpr_of
from fixedwalk.frontends.jax.pytrees import next_state
from fixedwalk.frontends.tracing.source_lines import line_of_error
from fixedwalk.ir.instructions import Line
from fixedwalk.support.errors import FixedwalkError, InputError

__all__ = ["explained", "traced_step"]

_MOST_CHARACTERS = 200
#: The words for JAX's errors that speak only of its tracers.
_MEANINGS = {
    jax.errors.TracerBoolConversionError: "Python branches on a value of the run; write jnp.where or jax.lax.cond.",
    jax.errors.TracerArrayConversionError: "NumPy is given a value of the run; use the function of jax.numpy.",
}


def _words(error: Exception, advice: str) -> str:
    if type(error) in _MEANINGS:
        return f"{type(error).__name__}: {_MEANINGS[type(error)]}"
    if isinstance(error, AttributeError) and isinstance(error.obj, jax.Array):
        return f"an array has no attribute {error.name!r}; {advice}."
    first_line = (str(error).strip().splitlines() or [""])[0]
    text = textwrap.shorten(first_line, _MOST_CHARACTERS, placeholder=" [...]").rstrip(".")
    return f"{type(error).__name__}: {text}; {advice}."


@contextlib.contextmanager
def explained(line: Line, advice: str) -> Iterator[None]:
    """Turn an error in a block into one line, which names the user's own line or else the given one."""
    try:
        yield
    except (FixedwalkError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{line_of_error(error, line)}: {_words(error, advice)}") from error


def _global_generators() -> tuple[Any, ...]:
    return pickle.dumps(np.random.get_state()), random.getstate()  # noqa: NPY002


def traced_step(step: Callable[[Any, Any], Any], state: Any, line: Line) -> Any:
    """Return the jaxpr of a step. It takes a key and the state's leaves, and returns the next state's."""
    advice = "a step is called as step(key, state), and must run under jax.jit"
    if str(getattr(step, "__module__", "")).startswith("blackjax."):
        advice += ", and a BlackJAX step takes the state that its kernel's init returns"

    def traced() -> tuple[Any, bool]:
        """Return the jaxpr, and whether a global generator was used meanwhile."""
        before = _global_generators()
        with explained(line, advice):
            key = jax.random.key(0, impl="threefry2x32")
            jaxpr = jaxpr_of(lambda key, state: next_state(step(key, state), state, line), key, state)
        return jaxpr, _global_generators() != before

    jaxpr, drew = traced()
    # Data may be made on first use, but what is drawn in every trace was meant to be drawn in every step.
    if drew and traced()[1]:
        raise InputError(
            f"{line}: the step draws from np.random or random, which would give one constant for all steps; "
            "draw with jax.random from the step's key."
        )
    return jaxpr
