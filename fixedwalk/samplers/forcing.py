"""Seeds under which one chosen draw of each chain's step is extreme, and all its others are as they would be."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

__all__ = ["DEEPEST_BITS", "DrawSites", "ForcedSeed"]

#: No run is long enough to meet a draw that is rarer than this.
DEEPEST_BITS = 60
_IN_ORDER = "in order"


class DrawSites:
    """Numbers the draws of one law that a step may make. A *site* is an array of them, and is known by any key."""

    def __init__(self) -> None:
        self.count = 0
        self._firsts: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def add(self, site: Hashable, size: int) -> None:
        """Give a site the next numbers, unless it has its own."""
        with self._lock:
            if site not in self._firsts:
                self._firsts[site] = self.count
                self.count += size

    def positions(self, site: Hashable, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return where some draws lie in a site. Those of other sites lie outside it."""
        return numbers - self._firsts.get(site, self.count)


class ForcedSeed(int):
    """It serves for single steps. With no `tails` it forces nothing, and the steps fill in its `sites`.

    Attributes
    ----------
    sites
        The `DrawSites` of each law.
    numbers
        For each law and chain, the number of the draw that is forced, or −1.
    tails
        For each chain, how far the uniform number behind that draw lies above 0, or if it is negative, below 1.
    """

    sites: dict[str, DrawSites]
    numbers: dict[str, NDArray[np.int64]]
    tails: NDArray[np.float64] | None

    def __new__(cls, seed: int, sites: dict[str, DrawSites], numbers: Any = None, tails: Any = None) -> Self:
        forced = super().__new__(cls, seed)
        forced.sites, forced.numbers, forced.tails = sites, numbers, tails
        return forced

    def tails_at(self, law: str, site: Hashable, size: int, chains: NDArray[Any]) -> NDArray[np.float64] | None:
        """Return the tails of a site's draws as (position, chain), with 0 for those that are left. None leaves all."""
        if self.tails is None:
            self.sites[law].add(site, size)
            return None
        forced = np.arange(size)[:, None] == self.sites[law].positions(site, self.numbers[law][chains])
        return np.where(forced, self.tails[chains], 0.0) if forced.any() else None

    def waits(self, law: str, chains: NDArray[Any]) -> NDArray[np.int64]:
        """For the draws that are known only by their order in a step, return how many precede each forced one.

        A step counts these down. Where they are negative, it forces nothing.
        """
        if self.tails is None or law not in self.sites:
            return np.full(len(chains), -1)
        return self.sites[law].positions(_IN_ORDER, self.numbers[law][chains])

    def note_waits(self, after: Mapping[str, NDArray[Any]]) -> None:
        """Fill in the site of those draws, given what steps that forced nothing have counted the waits down to."""
        for law, sites in self.sites.items() if self.tails is None else ():
            sites.add(_IN_ORDER, -1 - int(after[law].min()))
