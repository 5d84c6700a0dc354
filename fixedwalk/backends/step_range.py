"""Which steps of which chains a run takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fixedwalk.samplers.streams import Addresses

__all__ = ["StepRange"]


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

    @property
    def end(self) -> int:
        """The step after the last."""
        return self.first + self.count

    def addresses(self, groups: range, taken: range, lanes: int) -> Addresses:
        """Return the items of some steps by group, by step and by lane. Spare lanes repeat the last chain."""
        places = np.arange(groups.start * lanes, groups.stop * lanes).reshape(-1, 1, lanes)
        places = np.minimum(places, len(self.chains) - 1)
        steps = np.arange(taken.start, taken.stop)[:, None]
        if self.offsets is not None:
            steps = steps + self.offsets[places]
        return Addresses.of(self.seed, self.chains[places], steps)
