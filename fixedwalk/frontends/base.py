"""What a simulation needs of a step, whichever library it is written for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fixedwalk.ir.instructions import Line
from fixedwalk.ir.program import Program

__all__ = ["Conventions", "Found", "FrontEnd", "TracedStep"]

Found = TypeVar("Found")


@dataclass(frozen=True)
class Conventions:
    """What a step's own library decides, wherever a machine is silent. The defaults are NumPy's.

    Attributes
    ----------
    summation
        The order of sums.
    keyed
        Whether draws are addressed by keys, in no order, and made as JAX makes them from their type's fraction bits.
    flushes
        Whether the formats with float32's range have no subnormals. Narrower ranges are computed in float32, and keep
        theirs.
    matmul_formats
        Those to which the library's devices round the operands of float32 products of matrices, the one in use first.
    """

    summation: str = "sequential"
    keyed: bool = False
    flushes: bool = False
    matmul_formats: tuple[str, ...] = ()


class TracedStep(NamedTuple):
    """A step as a program, and the type in which it is given its state."""

    program: Program
    dtype: np.dtype[Any]


class FrontEnd(Protocol):
    """Turns one chain's code into programs."""

    #: Where the step is defined.
    line: Line
    conventions: Conventions

    def trace(self, pilot: Callable[[TracedStep], Found]) -> Found:
        """Trace the step, and return what a pilot run finds. That run may show that it must be traced otherwise."""

    def is_still(self, step: TracedStep) -> bool:
        """Tell whether the code is known to be the program that it was."""
        return True

    def trace_coupling(self, dtype: np.dtype[Any]) -> Program | None:
        """Return the chain's own coupling, if it has one."""
        return None
