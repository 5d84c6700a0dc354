"""One side of a chain running alone: the machine, or the ideal chain on the draws that the same seed gives it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.runs.blocks import Block, BlockShape, Job, run_blocks
from fixedwalk.runs.engine import LOST, Activity, Engine, Runner
from fixedwalk.samplers.live import BlackBox

__all__ = ["Side", "count_lost"]


def count_lost(activity: Activity, states: Array) -> None:
    """Count the chains whose last state is not finite."""
    finite = np.isfinite(approximate(states))
    if not finite.all():
        activity.tallies[LOST] += int(np.count_nonzero(~finite.all(axis=1)))


@dataclass(frozen=True, kw_only=True)
class Side:
    """What it takes to run chains, and to see their states.

    Attributes
    ----------
    cost
        The work of one step of one chain, in units of `Engine.cost`.
    live
        Whether the chains share a user's generator, and so run in order on one thread.
    runner, block_shape
        A runner for one thread, given a seed; and how to cut up so many chains of so many steps.
    """

    carrier: Carrier
    dimension: int
    cost: float
    live: bool
    runner: Callable[[int], Runner]
    block_shape: Callable[[int, int], BlockShape]

    @classmethod
    def of(cls, engine: Engine) -> Side:
        """Return an engine's implemented side."""
        return cls(
            carrier=engine.precision.carrier,
            dimension=engine.dimension,
            cost=engine.cost(None),
            live=any(isinstance(sampler, BlackBox) for sampler in engine.machine.samplers),
            runner=engine.runner,
            block_shape=lambda chains, steps: engine.block_shape(chains, steps, None),
        )

    def run(
        self,
        job: Job,
        chains: int,
        steps: int,
        *,
        thin: int = 1,
        room: Callable[[Block], Array] | None = None,
        look: Callable[[Block, Array], None] | None = None,
    ) -> Activity:
        """Run chains from their start.

        A block's states after every `thin`-th step, as (chain, draw, coordinate), go into the array that `room`
        gives, or else into a new one. Then `look` sees them. Threads call both, each for chains of its own.
        """

        def work(blocks: Iterator[Block]) -> Activity:
            runner, activity = self.runner(job.seed), Activity()
            for block in blocks:
                if not block.first:
                    states = runner.starts(block.numbers, activity)
                kept = self._new_room(block, thin) if room is None else room(block)
                states = runner.advance(block, states, activity, thin, kept)
                if look is not None:
                    look(block, kept)
                if block.end == steps:
                    count_lost(activity, states)
            return activity

        job = dataclasses.replace(job, workers=1) if self.live else job
        return sum(run_blocks(work, chains, steps, self.block_shape(chains, steps), job), Activity())

    def _new_room(self, block: Block, thin: int) -> Array:
        draws = block.end // thin - block.first // thin
        return np.empty((len(block.chains), draws, self.dimension), self.carrier.dtype)

    def step(self, seed: int, states: NDArray[np.float64]) -> tuple[NDArray[np.float64], Activity]:
        """Take one step from each of some states, which the side must be able to hold. Return the nearest floats."""
        runner, activity = self.runner(seed), Activity()
        after = np.empty_like(states)

        def work(blocks: Iterator[Block]) -> None:
            for block in blocks:
                before = self.carrier.array(states[block.rows].copy())
                after[block.rows] = approximate(runner.advance(block, before, activity, 1, self._new_room(block, 1)))

        run_blocks(work, len(states), 1, self.block_shape(len(states), 1), Job(seed))
        return after, activity
