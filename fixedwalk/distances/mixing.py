"""Telling from their draws that chains have plainly not mixed. Passing shows nothing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

__all__ = ["Unmixed", "least_mixed"]

#: Fewer draws to a chain than this say too little.
_FEWEST_DRAWS = 16
#: So many chains, and so many draws of each, are looked at. More would not change a plain case.
_MOST_CHAINS, _MOST_DRAWS = 32, 128
_MOST_ENTRIES = 2**18
#: Parts that each hold 8 effective draws give about 1.06.
_PLAIN_R_HAT = 1.3
#: A random walk that never meets a wall gives about 1.5.
_FEWEST_EFFECTIVE_DRAWS = 3
#: Independent draws are called unmixed at most about this often, however many coordinates they have.
_FALSE_ALARM = 1e-3


class Unmixed(NamedTuple):
    """A coordinate, its split R-hat, and an estimate of the effective draws in one chain."""

    coordinate: int
    r_hat: float
    effective_draws: float


def _standardised(draws: NDArray[np.float64]) -> NDArray[np.float64]:
    """Shift and scale each coordinate, so that squares stay in range."""
    offsets = draws - draws[0, 0]
    return np.asarray(offsets / np.abs(offsets).max(axis=(0, 1)))


def least_mixed(draws: NDArray[np.float64]) -> Unmixed | None:
    """Return the coordinate of (chain, draw, coordinate) that has most plainly not mixed, if any has not.

    That is one whose half chains disagree (R-hat), or that changes so slowly that a chain holds hardly any
    independent draws. The first quarter of each chain is left out, since a far start is no failure to mix.
    """
    later = draws[:_MOST_CHAINS, draws.shape[1] // 4 :]
    if later.shape[1] < _FEWEST_DRAWS:
        return None
    later = later[:, :: -(-later.shape[1] // _MOST_DRAWS)]
    later = later[:, : later.shape[1] // 2 * 2]
    chains, length, dimension = later.shape
    every = -(-later.size // _MOST_ENTRIES)

    with np.errstate(all="ignore"):
        values = _standardised(np.asarray(later[:, :, ::every], np.float64))
        halves = values.reshape(2 * chains, length // 2, -1)
        within = halves.var(axis=1, ddof=1).mean(axis=0)
        total = halves.var(axis=1).mean(axis=0) + halves.mean(axis=1).var(axis=0, ddof=1)
        r_hat = np.sqrt(total / within)

        # One less the correlation of neighbouring draws, as for an autoregression.
        renewal = (np.diff(values, axis=1) ** 2).mean(axis=(0, 1)) / (2 * total)
        effective = length * renewal / (2 - np.minimum(renewal, 1))

    # A coordinate that is constant, or not finite, has NaN for both.
    plain = (r_hat > _PLAIN_R_HAT) | (effective < _FEWEST_EFFECTIVE_DRAWS)
    # Among many coordinates of a short run, some look so by chance.
    plain &= 1 - renewal > np.sqrt(2 * np.log(len(plain) / _FALSE_ALARM) / (chains * length))
    if not plain.any():
        return None
    worst = int(np.argmin(np.where(plain, effective, np.inf)))
    return Unmixed(range(0, dimension, every)[worst], float(r_hat[worst]), float(effective[worst]))
