"""Looking for harm that is too rare for the pairs to show, because it needs a uniform at the very end of its range.

A uniform of b bits is 0 once in 2^b draws, and a Metropolis step then accepts anything. That may be one run in fifty,
and yet ruin the average of all. Runs with a coarser uniform meet such draws at a known multiple of the real rate.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.runs.engine import Engine
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.uniform import Grid

__all__ = ["Provoked", "provoking"]

#: Rates are raised at least and at most so many times. Below, the pairs see enough. Above, nothing could matter.
_LEAST_FACTOR, _MOST_FACTOR = 2**3, 2**13
#: A provoked run counts as no further off than so many standard deviations, even if it is not finite.
_FARTHEST = 30.0


def provoking(engine: Engine, steps: int) -> tuple[Machine, int] | None:
    """Return the machine with a uniform that is 0 about twice in a run, and how many times as often that is."""
    machine, uniform = engine.machine, engine.samplers[1]
    if not isinstance(uniform, Grid):
        return None
    bits = max(round(math.log2(steps)) - 1, 2)
    factor = 2 ** max(uniform.width - bits, 0)
    return (
        (dataclasses.replace(machine, uniform=Grid(bits)), factor) if _LEAST_FACTOR <= factor <= _MOST_FACTOR else None
    )


class Provoked(NamedTuple):
    """What the provoked runs imply for each quantity on the real machine, by extrapolation.

    Attributes
    ----------
    squares, variance_ratios
        The mean square of a pair's difference, and the variance of a run's average over the ideal one.
    worth
        So many real pairs have met as many such draws, and need no extrapolation.
    """

    squares: Floats
    variance_ratios: Floats
    worth: int

    @classmethod
    def of(cls, provoked: Floats, ideal: Floats, factor: int, least_variance: float) -> Provoked:
        """Scale down what the averages of (pair, quantity) show."""
        differences = np.clip(np.nan_to_num(provoked - ideal, nan=_FARTHEST), -_FARTHEST, _FARTHEST)
        ratios = (ideal + differences).var(axis=0) / (ideal.var(axis=0) + least_variance)
        return cls((differences**2).mean(axis=0) / factor, 1 + (ratios - 1) / factor, factor * len(ideal))
