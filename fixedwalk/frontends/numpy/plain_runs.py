"""Calling a user's step on plain NumPy, to learn what it does there."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from numpy.typing import NDArray

from fixedwalk.frontends.tracing.source_lines import LIBRARIES
from fixedwalk.support.tracing_lock import TRACING

__all__ = ["TooLongError", "call_plainly", "unlike_count"]

#: A loop that ends on the machine may be endless on plain NumPy, as when it waits for a float32 to converge.
_MOST_LINES = 200_000


class TooLongError(BaseException):
    """A step has run so many lines on plain NumPy that it was stopped. No ``except Exception`` in it catches this."""


@contextlib.contextmanager
def _limited() -> Iterator[None]:
    """Stop a block that runs too many lines, unless a debugger or the like is following it already."""
    lines = 0

    def count(frame: FrameType, event: str, result: Any) -> Any:
        nonlocal lines
        lines += 1
        if lines > _MOST_LINES:
            raise TooLongError
        return None if frame.f_code.co_filename.startswith(LIBRARIES) else count

    if sys.gettrace() is not None:
        yield
        return
    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(None)
        # A bare ``except`` may have caught the stop, and then what the block did shows nothing.
        if lines > _MOST_LINES:
            raise TooLongError


def call_plainly(function: Callable[..., Any], states: list[NDArray[Any]], rng: Any) -> Any:
    """Call a step or a coupling on copies of its states. One with no axes is a scalar, as it is when traced."""
    copies = [state.copy()[()] for state in states]
    with TRACING, _limited():
        return function(*copies, rng)


def unlike_count(sizes: tuple[int, ...], least: int) -> int:
    """Return an odd number of chains that is none of some sizes, so that no other axis can be taken for theirs."""
    return next(count for count in range(least, least + 2 * len(sizes) + 1, 2) if count not in sizes)
