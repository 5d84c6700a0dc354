"""Runs of a chain that draws nothing, because its generator is a part of its state."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.runs.blocks import Block, BlockShape
from fixedwalk.runs.sides import Activity, Runner, Side

__all__ = ["OnePath"]

#: One chain alone fills no vector, so its step takes about so many times as long.
_ALONE = 4


class OnePath(Side, Runner):
    """Each run goes on from where the last one ended. Their warmups keep them apart."""

    def __init__(self, side: Side) -> None:
        self.carrier = side.carrier
        self.dimension = side.dimension
        self._side = side
        self._runner = side.runner(0)
        self._last: Array | None = None

    @property
    def live(self) -> bool:
        return True

    def cost(self) -> float:
        return _ALONE * self._side.cost()

    def block_shape(self, chains: int, steps: int) -> BlockShape:
        return self._side.block_shape(1, steps)._replace(chains=1)

    def runner(self, seed: int) -> Runner:
        return self

    def starts(self, chains: NDArray[np.int64], activity: Activity) -> Array:
        return self._runner.starts(chains, activity) if self._last is None else self._last

    def advance(self, block: Block, states: Array, activity: Activity, thin: int, draws: Array) -> Array:
        self._last = self._runner.advance(block, states, activity, thin, draws)
        return self._last
