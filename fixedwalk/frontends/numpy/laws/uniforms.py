"""Uniform draws whose logarithms are finite on any machine.

A sampler of few bits often gives 0, and one with more bits than the format can round to 1. The ideal side gives
neither, so what takes their place leaves its laws as they are.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fixedwalk.frontends.numpy.generator import SimulatedGenerator
from fixedwalk.frontends.tracing.elementwise import where

__all__ = ["below_one", "exponentials", "inside_unit"]


def below_one(rng: SimulatedGenerator, size: Any) -> Any:
    """Draw from [0, 1), taking ½ for 1."""
    u = rng.random(size)
    return where(u < 1, u, 0.5)


def inside_unit(rng: SimulatedGenerator, size: Any) -> Any:
    """Draw from (0, 1), taking ½ for either end."""
    u = rng.random(size)
    return where((u > 0) & (u < 1), u, 0.5)


def exponentials(rng: SimulatedGenerator, size: Any) -> Any:
    """Draw from the standard exponential law."""
    return -np.log1p(-below_one(rng, size))
