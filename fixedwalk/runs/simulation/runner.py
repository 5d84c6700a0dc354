"""One side of a user's chain taking blocks of steps, and the ideal chain as a side."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.backends.stepper import EXACT_SAMPLERS, Floats, Stepper, Stretch
from fixedwalk.runs.blocks import Block, BlockShape
from fixedwalk.runs.precision import for_this_thread
from fixedwalk.runs.sides import Activity, Reference, Runner
from fixedwalk.runs.simulation.cost import block_shape, step_cost
from fixedwalk.runs.simulation.pilot import PILOT_SEED, Pilot, undefined_line
from fixedwalk.samplers.base import Sampler

__all__ = ["ChainRunner", "IdealSide"]


class ChainRunner(Runner):
    """A user's chain as a `Runner`. A step counts as accepted if it changed the state."""

    def __init__(self, stepper: Stepper, start: Array, seed: int) -> None:
        self.stepper = stepper
        self._start = start
        self._seed = seed

    def starts(self, chains: NDArray[np.int64], activity: Activity) -> Array:
        return self.stepper.starts(self._start, len(chains), activity.overflows)

    def adopted(self, states: Floats) -> Floats:
        return approximate(self.stepper.entered(states, Counter()))

    def advance(self, block: Block, states: Array, activity: Activity, thin: int, draws: Array) -> Array:
        stretch = self.take(block, states, activity, thin=thin)
        draws[...] = stretch.kept
        return stretch.last

    def take(self, block: Block, states: Array, activity: Activity, **options: Any) -> Stretch:
        """Take a block's steps with the options of `Stepper.advance`."""
        stretch = self.stepper.advance(self._seed, block.numbers, block.first, block.count, states, **options)
        activity.steps += len(states) * block.count
        activity.moves += stretch.moves
        activity.coordinate_moves = activity.coordinate_moves + stretch.coordinate_moves
        activity.accepted += stretch.moves
        activity.overflows.update(stretch.overflows)
        return stretch


@dataclass(frozen=True)
class IdealSide(Reference):
    """The ideal chain in a carrier. With a `data_seed`, its data are a guess at what they were before any rounding."""

    pilot: Pilot
    carrier: Carrier
    samplers: Mapping[str, Sampler] = field(default_factory=EXACT_SAMPLERS.copy)
    data_seed: int | None = None

    @property
    def dimension(self) -> int:  # type: ignore[override]
        return len(self.pilot.start)

    def cost(self) -> float:
        return step_cost(self.pilot, self.carrier)

    def block_shape(self, chains: int, steps: int) -> BlockShape:
        return block_shape(self.pilot, steps, self.carrier, live=False)

    def runner(self, seed: int) -> ChainRunner:
        program = self.pilot.program
        moved = None if self.data_seed is None else functools.partial(program.rounded_data.moved, seed=self.data_seed)
        stepper = Stepper(program, for_this_thread(self.carrier), self.samplers, moved_data=moved)
        return ChainRunner(stepper, self.pilot.start, seed)

    def rows(self, states: Array, step: int) -> dict[str, Array]:
        return self.runner(PILOT_SEED).take(Block(range(len(states)), step, 1), states, Activity(), rows=True).rows

    def undefined_line(self, state: Floats, chain: int, steps: range) -> str:
        return undefined_line(self.pilot, state, chain, steps)
