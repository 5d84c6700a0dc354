"""A step that has been lowered. It is plain data, so it can be sent to workers that have no JAX."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.backends.records import RecordOptions
from fixedwalk.backends.runner import ProgramRunner
from fixedwalk.backends.step_range import StepRange
from fixedwalk.backends.stepper import EXACT_SAMPLERS
from fixedwalk.backends.target import Target
from fixedwalk.frontends.base import Conventions, Found, FrontEnd, TracedStep
from fixedwalk.frontends.tracing.arrays import REAL
from fixedwalk.ir.instructions import Instruction, Line
from fixedwalk.ir.program import Program
from fixedwalk.ir.rounded_data import RoundedData
from fixedwalk.support.checks import seed_from

__all__ = ["ComputedDraws", "LoweredStep", "SelectedDraws"]


@dataclass(frozen=True, eq=False)
class LoweredStep(FrontEnd):
    """One step of a chain whose state is a flat vector. `Program` describes the fields that it shares."""

    instructions: tuple[Instruction, ...]
    line: Line
    own_coordinates: tuple[int, ...] = ()
    state_type: str = "float64"
    rounded_data: RoundedData = field(default_factory=RoundedData)
    conventions: Conventions = field(default_factory=Conventions)
    dtype: np.dtype[Any] = REAL
    opening: LoweredStep | None = None
    #: What messages call each coordinate.
    coordinate_names: tuple[str, ...] = ()

    def program(self) -> Program:
        """Return it as a new program."""
        program = Program(self.instructions)
        program.own_coordinates = self.own_coordinates
        program.state_type = self.state_type
        program.rounded_data = self.rounded_data
        program.opening = None if self.opening is None else self.opening.program()
        program.types.update(program.opening.types if program.opening else {})
        return program

    def trace(self, pilot: Callable[[TracedStep], Found]) -> Found:
        return pilot(TracedStep(self.program(), self.dtype))

    def __call__(self, x: Any, rng: Any) -> NDArray[np.float64]:
        """Take one ideal step in float64 from each of some states, (chain, coordinate)."""
        runner = ProgramRunner(self.program(), Target(SINGLE, EXACT_SAMPLERS), RecordOptions())
        return runner.advance(StepRange(seed_from(rng), np.arange(len(x)), 0, 1), np.asarray(x, float)).last

    def __repr__(self) -> str:
        return f"<the JAX step at {self.line}>"


@dataclass(frozen=True, eq=False)
class SelectedDraws:
    """Reports some coordinates of the state as they are."""

    coordinates: NDArray[np.int64]

    def __call__(self, states: Array) -> Array:
        return states[..., self.coordinates]


@dataclass(frozen=True, eq=False)
class ComputedDraws:
    """Reports `size` functions of the state, in float64. The `step` puts them first in a state of this `width`."""

    step: LoweredStep
    size: int
    width: int

    def __call__(self, states: Array) -> Array:
        given = approximate(states).reshape(-1, states.shape[-1])
        padded = np.pad(given, [(0, 0), (0, self.width - given.shape[1])])
        results = self.step(padded, 0) if len(given) else padded
        return results[:, : self.size].reshape(*states.shape[:-1], self.size)
