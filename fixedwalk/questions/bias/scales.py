"""The centre of each column, and the scale at which its bias is judged, from an ideal pilot run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.questions.bias.columns import Columns
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.kinds.base import Units

__all__ = ["FINEST_SPREAD", "NOTHING", "Scales", "centred", "find_scales"]

Flags: TypeAlias = NDArray[np.bool_]

#: Columns are float64, so a spread below this share of the values that it comes from is taken for rounding noise.
FINEST_SPREAD = 2.0**-42
#: The relative change of the states that shows how large those values are.
_NUDGE = 2.0**-8
#: A value below this share of its scale counts as zero.
NOTHING = 2.0**-30
#: A column that is the same in every run has settled once its spread is this share of its mean step.
#: It is then taken to tend to zero if it lies within so many spreads of that.
_SETTLED, _VANISHING = 1 / 16, 4


@dataclass(frozen=True, kw_only=True)
class Scales:
    """Each array has an entry for each column.

    Attributes
    ----------
    centres, scales, across_runs
        The ideal mean; the standard deviation, or a constant's size; and the spread across runs at equal steps.
    noise
        The spread that float64's rounding alone could give it.
    constant, random
        Whether it is constant, and whether it differs from run to run. A schedule that keeps changing is neither.
    unvaried, only_jumps
        Whether the pilot saw just one value, and whether a small change of the state leaves it as it is.
    """

    centres: Floats
    scales: Floats
    across_runs: Floats
    noise: Floats
    constant: Flags
    random: Flags
    unvaried: Flags
    only_jumps: Flags


def _root_mean_square(values: Floats) -> Floats:
    """Return it for each column, even where squares would leave float64's range."""
    exponents = np.frexp(np.abs(values).max(axis=0))[1]
    return np.asarray(np.ldexp(np.sqrt((np.ldexp(values, -exponents) ** 2).mean(axis=0)), exponents))


def _responses(columns: Columns, states: Floats, values: Floats, moves: Floats) -> Floats:
    """Estimate, as (state, column), how the columns would change if each entry of some states moved so far."""
    few = slice(0, max(2**16 // states[0].size, 1))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], states[few].shape)
    nudges = _NUDGE * signs * np.broadcast_to(moves, states.shape)[few]
    changes = columns.of(states[few] + nudges) - values[few]
    return np.nan_to_num(changes, posinf=0.0, neginf=0.0).reshape(-1, values.shape[2]) / _NUDGE


def centred(values: Floats) -> Floats:
    """Subtract the mean along the first axis. Equal values give exactly zero."""
    offsets = values - values[0]
    return np.asarray(offsets - (offsets / len(values)).sum(axis=0))


def _inputs(columns: Columns, states: Floats, values: Floats, units: Units) -> tuple[Floats, Flags]:
    """Return the size of the values from which each column is computed, and whether it changes only by jumps."""
    responses = _responses(columns, states, values, np.maximum(np.abs(states), units.zeros))
    only_jumps = np.median(np.abs(responses), axis=0) == 0
    only_jumps[: columns.coordinates] = False
    return _root_mean_square(responses), only_jumps


def find_scales(columns: Columns, states: Floats, values: Floats, units: Units) -> Scales:
    """Find them from the pilot's states, as (chain, draw, coordinate), and from their columns, which are finite."""
    flat = values.reshape(-1, values.shape[2])
    centres = flat[0] + (flat / len(flat) - flat[0] / len(flat)).sum(axis=0)
    spreads = _root_mean_square(flat - centres)
    across_runs = _root_mean_square(centred(values).reshape(flat.shape))

    if units.whole:  # Such states are exact, and cannot be nudged.
        inputs, only_jumps = np.abs(centres), np.ones(len(centres), bool)
    else:
        inputs, only_jumps = _inputs(columns, states, values, units)
    noise = FINEST_SPREAD * np.maximum(inputs, np.abs(centres))
    constant = spreads <= noise
    random = across_runs > noise

    # A value that cancels to zero is compared at the size of what cancels, unless a nudge only made it jump.
    inputs = np.where((spreads == 0) & only_jumps, np.minimum(inputs, 1.0), inputs)
    sizes = np.where(np.abs(centres) > NOTHING * inputs, np.abs(centres), inputs)

    # A schedule that has settled counts as constant: its own spread is only what was left of its approach.
    if not units.whole and (schedules := ~random & ~constant).any():
        mean_steps = _root_mean_square(_responses(columns, states, values, units.spreads))
        settled = schedules & (spreads < _SETTLED * mean_steps)
        constant |= settled
        vanishes = settled & (np.abs(centres) < _VANISHING * spreads)
        sizes = np.where(vanishes, mean_steps, sizes)

    return Scales(
        centres=centres,
        scales=np.where(constant, np.where(sizes > 0, sizes, 1.0), spreads),
        across_runs=across_runs,
        noise=noise,
        constant=constant,
        random=random & ~constant,
        unvaried=spreads == 0,
        only_jumps=only_jumps,
    )
