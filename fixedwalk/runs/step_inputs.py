"""The inputs that a user gives to `step`, for either kind of chain. A dump's arrays are taken as they are."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fixedwalk.arithmetic.api import operand
from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.export import from_text
from fixedwalk.support.checks import check_memory, shown
from fixedwalk.support.errors import InputError

__all__ = ["given_values", "given_words", "one_line_each"]

#: About what a step keeps for each of its inputs.
_BYTES_EACH = 64


def given_values(name: str, given: Any) -> Array:
    """Return numbers exactly. A dump holds those that are too wide for a float64 as text."""
    if isinstance(given, np.ndarray | np.str_) and given.dtype.kind == "U":
        return from_text(name, np.asarray(given))
    return operand(name, given)


def _checked_words(name: str, given: Any) -> Array:
    words = np.atleast_1d(operand(name, given))
    if words.dtype == object or not ((words >= 0) & (words < 2**32) & (words == np.rint(words))).all():
        raise InputError(f"{name}={shown(given)} is not allowed; give whole numbers from 0 to 2**32 − 1.")
    return words.astype(np.uint32)


def given_words(given: Any, names: Collection[str]) -> dict[str, Array]:
    """Return the arrays of random words in a ``words=`` argument, by their names in a dump."""
    if given is None:
        return {}
    # The dump of a step that takes no words has only its settings to tell it from a mistake.
    if not isinstance(given, Mapping) or (given and not any(name in given for name in (*names, "settings"))):
        raise InputError(f"words={shown(given)} names no words; give a dump, or a mapping with {', '.join(names)}.")
    return {name: _checked_words(name, given[name]) for name in names if name in given}


def one_line_each(inputs: Mapping[str, Array]) -> tuple[tuple[int, ...], dict[str, Array]]:
    """Broadcast all axes but the last. Return their shape, and the inputs with a line for each step."""
    try:
        batch = np.broadcast_shapes(*(values.shape[:-1] for values in inputs.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {values.shape[:-1]}" for name, values in inputs.items())
        raise InputError(f"the inputs have different numbers of steps: {shapes}; give matching leading axes.") from None

    count = math.prod(batch)
    entries = sum(values.shape[-1] for values in inputs.values())
    check_memory(_BYTES_EACH * count * entries, f"steps of shape {batch}", "take fewer at a time")

    def lines(values: Array) -> Array:
        return np.broadcast_to(values, (*batch, values.shape[-1])).reshape(count, values.shape[-1])

    return batch, {name: lines(values) for name, values in inputs.items()}
