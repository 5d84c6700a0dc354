"""Rejection sampling that hardly ever takes a second path through a step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.frontends.tracing.elementwise import noted, where

__all__ = ["first_accepted"]

#: A round has so many attempts that it leaves some entry without a value with at most this chance.
_SECOND_ROUND = 2.0**-20

#: Takes a shape whose last axis counts the attempts, and returns their values and which are accepted.
Attempts = Callable[[tuple[int, ...]], tuple[Any, Any]]


def _round(attempts: Attempts, shape: tuple[int, ...], count: int) -> tuple[Any, Any]:
    """Return each entry's first accepted value, and whether it has one."""
    values, accepted = attempts((*shape, count))
    # A pair parts if its sides keep different attempts. What they make of the later ones does not matter.
    first = noted(np.min(where(accepted, np.arange(count), count), axis=-1, keepdims=True))
    kept = np.take_along_axis(values, np.minimum(first, count - 1), axis=-1)
    return kept[..., 0], first[..., 0] < count


def first_accepted(attempts: Attempts, shape: tuple[int, ...], *, rejection: float) -> Any:
    """Draw by rejection, given a bound on the chance that one attempt is rejected."""
    entries = max(math.prod(shape), 1)
    count = math.ceil(math.log(_SECOND_ROUND / entries, rejection))

    result, done = _round(attempts, shape, count)
    while not done.all():
        values, found = _round(attempts, shape, count)
        result = where(done, result, values)
        done = done | found
    return result
