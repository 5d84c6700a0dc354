"""Which steps of which chains a run takes, and the tiles into which it is cut."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.samplers.streams import Addresses

__all__ = ["StepRange", "Tile"]


class Tile(NamedTuple):
    """The same steps of some groups of chains. They are taken group by group, and share tables of random numbers."""

    groups: range
    steps: range

    @property
    def slots(self) -> int:
        """How many steps its groups take in all."""
        return len(self.groups) * len(self.steps)


@dataclass(frozen=True)
class StepRange:
    """The same `count` steps, from `first` on, of some chains."""

    seed: int
    chains: NDArray[np.int64]
    first: int
    count: int
    #: The states after steps `thin`, 2·`thin` and so on are kept.
    thin: int = 1
    #: For each chain, a number that is added to those of its steps.
    offsets: NDArray[np.int64] | None = None

    def addresses(self, tile: Tile, lanes: int) -> Addresses:
        """Return a tile's items by group, by step and by lane. Spare lanes repeat the last chain."""
        places = np.arange(tile.groups.start * lanes, tile.groups.stop * lanes).reshape(-1, 1, lanes)
        places = np.minimum(places, len(self.chains) - 1)
        steps = np.arange(tile.steps.start, tile.steps.stop)[:, None]
        if self.offsets is not None:
            steps = steps + self.offsets[places]
        return Addresses.of(self.seed, self.chains[places], steps)
