"""Keys: integers of 64 bits that address random numbers, so that one key gives one draw however often it is used.

A step's own key is 64 fair bits, and all others descend from it. Keys need only be distinct, since Philox turns them
into the random numbers.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.samplers.streams import Addresses, Purpose
from fixedwalk.support.jit import inlined

__all__ = ["NOISE_KEY", "STEP_KEY", "child_keys", "key_addresses", "splitmix64", "step_keys"]

#: The groups of fair bits that give a step's own key, and the key of its first stochastic rounding.
STEP_KEY, NOISE_KEY = 0, 1


@inlined
def splitmix64(key: Any, index: Any) -> Any:
    """Return output `index` of SplitMix64 (Steele, Lea and Flood, 2014) seeded with `key`. All are unsigned."""
    word = key + (index + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def child_keys(keys: Any, indices: Any) -> NDArray[np.int64]:
    """Return children of keys. Splitting a key gives its first children, and folding in a number gives that child."""
    with np.errstate(over="ignore"):
        children = splitmix64(np.asarray(keys).astype(np.uint64), np.asarray(indices).astype(np.uint64))
    return np.asarray(children).astype(np.int64)


def step_keys(addresses: Addresses) -> NDArray[np.int64]:
    """Return the own key of each item."""
    upper, lower = (addresses.words(Purpose.INTEGER, 1, group=STEP_KEY, depth=depth)[0] for depth in (0, 1))
    return np.asarray(upper.astype(np.int64) << 32 | lower)


def key_addresses(keys: NDArray[np.int64]) -> Addresses:
    """Return an item for each key. The seed has entered through the step's key already."""
    counters = np.zeros((4, len(keys)), np.uint32)
    counters[0], counters[1] = keys, keys >> 32
    return Addresses((0, 0), counters)
