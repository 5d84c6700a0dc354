"""Finding the coordinates that never move on a machine although the ideal ones do."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from fixedwalk.runs.blocks import Job
from fixedwalk.runs.paths import run_draws
from fixedwalk.runs.sides import Implementation
from fixedwalk.runs.simulation.ideal_run import IdealRun
from fixedwalk.runs.simulation.pilot import PILOT_SEED

__all__ = ["stuck_in_run", "stuck_in_trial", "stuck_words", "trial_steps"]

#: The chance that a machine which moves as often as the ideal chain is said to have a stuck coordinate.
_FALSE_ALARM = 1e-4
_TRIAL_CHAINS = 256
_MOST_NAMED = 8


def stuck_in_run(ideal: IdealRun, still: NDArray[np.bool_], chains: int, steps: int) -> NDArray[np.bool_]:
    """Tell which of the coordinates that stayed `still` in a run from the start cannot have done so by bad luck.

    Moves may come in bursts, so the evidence is the number of independent chains that move at all.
    """
    if not still.any():
        return still
    alpha = _FALSE_ALARM / len(still) / 4
    share = ideal.least_share_moved(steps, 1 - alpha)
    return np.asarray(still & (chains * np.log1p(-share) < math.log(alpha)))


def trial_steps(ideal: IdealRun) -> list[int]:
    """Return the lengths of the trials. A short one clears most machines, and only the last can condemn."""
    return sorted({min(steps, ideal.steps) for steps in (8, 256)})


def stuck_in_trial(ideal: IdealRun, engine: Implementation, still: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Do as `stuck_in_run` on a run of its own, which has a fixed seed."""
    still = still & ideal.moved()
    lengths = trial_steps(ideal)
    for steps in lengths:
        if still.any():
            _, activity = run_draws(engine, Job(PILOT_SEED + 2), _TRIAL_CHAINS, steps, steps)
            still = still & (activity.coordinate_moves == 0)
    return stuck_in_run(ideal, still, _TRIAL_CHAINS, lengths[-1])


def stuck_words(ideal: IdealRun, engine: Implementation, stuck: list[int]) -> str:
    """Name the stuck coordinates, as a clause."""
    first, *others = stuck
    name = ideal.name
    words = f"{name(first)} never moves, although the ideal one moves by about {ideal.mean_move[first]:.2g} a step"
    if (format := engine.state_format) is not None:
        exponent = format.step_exponent(math.frexp(ideal.first.later[0].size[first])[1])
        words += f" (the grid step of {format} there is {math.ldexp(1.0, min(exponent, 1023)):.2g})"
    if others:
        verb = "do" if len(others) > 1 else "does"
        words += f", and nor {verb} {', '.join(map(name, others[:_MOST_NAMED]))}"
    if len(others) > _MOST_NAMED:
        words += f" and {len(others) - _MOST_NAMED:,} more"
    return words
