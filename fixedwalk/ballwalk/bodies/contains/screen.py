"""A screen is a compiled membership test that answers inside, outside or undecided, and never wrongly."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.support.jit import Function, compiled_form, lean_kernel

__all__ = ["INSIDE", "OUTSIDE", "UNDECIDED", "AnyScreen", "locate", "locate_all", "locates_by"]

OUTSIDE, INSIDE, UNDECIDED = range(3)


class AnyScreen(Protocol):
    """A named tuple for which `locate` is compiled. It holds scratch space, so each thread needs its own."""

    @property
    def work(self) -> int:
        """About how many lanes of plain products take as long as one point."""


def locate(screen: Any, points: Array, row: int, shift: Array | None, slack: float) -> int:
    """Tell where ``points[row] + shift[0]`` lies, if each coordinate is known within `slack`.

    In Python, `screen` is a function of the point and any shift, and the answer is never undecided.
    """
    return INSIDE if (screen(points[row]) if shift is None else screen(points[row], shift[0])) else OUTSIDE


def locates_by(kind: type) -> Callable[[Function], Function]:
    """Make a function the compiled form of `locate` for one class of screen."""

    def register(function: Function) -> Function:
        compiled_form(locate)(lambda screen, *_: function if screen.instance_class is kind else None)
        return function

    return register


@lean_kernel
def locate_all(screen: Any, points: Array, slack: float, verdicts: NDArray[np.int8]) -> None:
    """Do as `locate` for each row."""
    for row in range(len(points)):
        verdicts[row] = locate(screen, points, row, None, slack)
