"""Weights as a binary tree of sums. It takes a few wide operations, and no rounding in it can pick a weight of 0."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

__all__ = ["splits"]


def splits(weights: Any) -> Iterator[tuple[Any, Any]]:
    """Yield, from the root down, the weights of all left branches and of all right ones, along the last axis.

    The weights are filled up with zeros to a power of two, and to at least two.
    """
    count = weights.shape[-1]
    filler = (1 << max(count - 1, 1).bit_length()) - count
    levels = [np.pad(weights, [*[(0, 0)] * (weights.ndim - 1), (0, filler)])]
    while levels[-1].shape[-1] > 2:
        levels.append(levels[-1][..., 0::2] + levels[-1][..., 1::2])
    for level in reversed(levels):
        yield level[..., 0::2], level[..., 1::2]
