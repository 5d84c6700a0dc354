"""A *side* is a chain in one arithmetic: simulated on a machine, ideal, or run by its own library.

Its runs are a pure function of the side, a seed and a range of chains.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.formats import Format
from fixedwalk.runs.blocks import Block, BlockShape, Job, run_blocks

__all__ = ["LOST", "Activity", "Implementation", "Reference", "Runner", "Side", "count_lost"]

#: The tally of chains that ended in a state that is not finite.
LOST = "lost"


@dataclass
class Activity:
    """What the implemented side did in a run."""

    steps: int = 0
    accepted: int = 0
    #: Steps that changed the state.
    moves: int = 0
    #: Steps that changed each coordinate, if the engine counts them.
    coordinate_moves: NDArray[np.int64] | int = 0
    overflows: Counter[str] = field(default_factory=Counter)
    #: Counts of whatever else an engine reports on.
    tallies: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: Activity) -> Activity:
        return Activity(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def count_lost(activity: Activity, states: Array) -> None:
    """Count the chains whose last state is not finite."""
    finite = np.isfinite(approximate(states))
    if not finite.all():
        activity.tallies[LOST] += int(np.count_nonzero(~finite.all(axis=1)))


class Runner(Protocol):
    """One side, for one thread."""

    def starts(self, chains: NDArray[np.int64], activity: Activity) -> Array:
        """Return the chains' first states, as (chain, coordinate)."""

    def adopted(self, states: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return another side's states as this one would begin at them, so far as it knows what they cache."""
        return states

    def advance(self, block: Block, states: Array, activity: Activity, thin: int, draws: Array) -> Array:
        """Take a block's steps and return the last states. `draws` gets those after every `thin`-th step of the run."""


class Side(Protocol):
    """What it takes to run chains, and to see their states."""

    carrier: Carrier
    dimension: int

    @property
    def live(self) -> bool:
        """Whether the chains share a user's generator, and so run in order on one thread."""
        return False

    def cost(self) -> float:
        """Estimate the work of one step of one chain: coordinates, weighted by how slow their carrier is."""

    def block_shape(self, chains: int, steps: int) -> BlockShape:
        """Say how to cut up a run."""

    def runner(self, seed: int) -> Runner:
        """Return the side for one thread."""

    def run(
        self,
        job: Job,
        chains: range,
        steps: int,
        *,
        starts: NDArray[np.float64] | None = None,
        thin: int = 1,
        room: Callable[[Block], Array] | None = None,
        look: Callable[[Block, Array], None] | None = None,
    ) -> Activity:
        """Run chains from their start, or from `starts` that the side can hold, which has a line for each of them.

        A block's states after every `thin`-th step, as (chain, draw, coordinate), go into the array that `room`
        gives, or else into a new one. Then `look` sees them. Threads call both, each for chains of its own.
        """

        def new_room(block: Block) -> Array:
            draws = block.end // thin - block.first // thin
            return np.empty((len(block.chains), draws, self.dimension), self.carrier.dtype)

        def work(blocks: Iterator[Block]) -> Activity:
            runner, activity = self.runner(job.seed), Activity()
            for block in blocks:
                if not block.first and starts is None:
                    states = runner.starts(block.numbers, activity)
                elif not block.first and starts is not None:
                    states = self.carrier.array(starts[block.rows_in(chains)].copy())
                kept = (room or new_room)(block)
                states = runner.advance(block, states, activity, thin, kept)
                if look is not None:
                    look(block, kept)
                if block.end == steps:
                    count_lost(activity, states)
            return activity

        job = dataclasses.replace(job, workers=1) if self.live else job
        return sum(run_blocks(work, chains, steps, self.block_shape(len(chains), steps), job), Activity())

    def step(self, seed: int, states: NDArray[np.float64]) -> tuple[NDArray[np.float64], Activity]:
        """Take one step from each of some states, which the side must be able to hold. Return the nearest floats."""
        after = np.empty_like(states)

        def look(block: Block, kept: Array) -> None:
            after[block.rows] = approximate(kept[:, 0])

        return after, self.run(Job(seed), range(len(states)), 1, starts=states, look=look)


class Reference(Side, Protocol):
    """A side that stands for a user's ideal chain. It looks into steps of the pilot's seed."""

    def rows(self, states: Array, step: int) -> Mapping[str, Array]:
        """Take a step again, and return the rows that it records."""
        return {}

    def undefined_line(self, state: NDArray[np.float64], chain: int, steps: range) -> str:
        """Say where in the user's code some steps of a chain from a state first go wrong."""


class Implementation(Side, Protocol):
    """A side that is judged: a chain on a machine, or as it is written."""

    #: How many numbers `sample` holds at once for each draw, which it may map to other coordinates.
    drawn_size: int
    #: The `Machine` or the `Native` that it stands for.
    machine: Any

    @property
    def state_format(self) -> Format | None:
        """The format of the state's real numbers, if one is known to round them."""
        return None

    @property
    def whole_format(self) -> Format | None:
        """A format that holds the state if that is integers, which nothing rounds."""
        return None

    @property
    def draw_bits(self) -> Mapping[str, int] | None:
        """For each law, the most bits behind a draw; or None if a `ForcedSeed` does not reach its draws."""

    def describe(self) -> dict[str, Any]:
        """Return ``walk`` and ``machine``: the settings as plain values, with every format settled."""

    def to_user(self, draws: Array) -> Array:
        """Map states, along the last axis, to what users see."""

    def frozen_cause(self, activity: Activity) -> str | None:
        """Say why the chain cannot move and what to change, or return None if it can."""

    def notes(self, activity: Activity) -> list[str]:
        """Return what the formats alone imply for the chain, as sentences."""
