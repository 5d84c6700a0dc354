"""The ideal pilot run. It settles the quantities, and the arithmetic in which the ideal side can be trusted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fixedwalk.chains.blocks import Job
from fixedwalk.chains.engine import Engine
from fixedwalk.chains.sides import Side
from fixedwalk.distances.mixing import least_mixed
from fixedwalk.experiments.bias.averages import Length, Runs, take_runs
from fixedwalk.experiments.bias.columns import Columns
from fixedwalk.experiments.bias.intervals import Floats
from fixedwalk.experiments.bias.quantities import Quantities
from fixedwalk.experiments.bias.question import Question
from fixedwalk.experiments.bias.scales import FINEST_SPREAD
from fixedwalk.experiments.kinds.base import Kind, Units

__all__ = ["Pilot", "run_pilot"]

#: The pilot has about this much work, and between so many runs.
_WORK, _FEWEST_RUNS, _MOST_RUNS = 3e7, 16, 512
#: It keeps about this many numbers, in no fewer and no more states than these.
_KEPT_NUMBERS, _FEWEST_KEPT, _MOST_KEPT = 2**20, 256, 2**15
#: A reference is checked on so many steps, as this much work allows.
_CHECK_WORK, _FEWEST_CHECKED, _MOST_CHECKED = 3e7, 8, 64
#: It passes if each of them comes within this share of every coordinate's spread of the step in wider arithmetic.
_AGREEMENT = 2.0**-16


@dataclass(frozen=True, kw_only=True)
class Pilot:
    """What the pilot found.

    Attributes
    ----------
    least_bits
        The accuracy of the narrowest arithmetic that can stand for the ideal chain.
    states
        Those that it kept, as (run, draw, coordinate).
    quantities, fault
        The quantities; or None, with why the ideal chain has no averages.
    blind_spot
        Why the quantities could miss harm, if they could.
    """

    least_bits: int = 0
    states: Floats
    quantities: Quantities | None = None
    fault: str | None = None
    blind_spot: str | None = None
    notes: tuple[str, ...] = ()


def _agrees(side: Side, wider: Sequence[Side], states: Floats, units: Units, seed: int) -> bool:
    """Tell whether steps come out the same in the widest affordable arithmetic. A step may cancel any digits."""
    affordable = [other for other in wider if other.cost * _FEWEST_CHECKED <= 8 * _CHECK_WORK]
    checker = affordable[-1] if affordable else wider[0]
    count = int(np.clip(_CHECK_WORK / checker.cost, _FEWEST_CHECKED, _MOST_CHECKED))
    flat = states.reshape(-1, side.dimension)
    chosen = flat[np.random.default_rng(seed).integers(len(flat), size=count)]
    found, right = side.step(seed, chosen)[0], checker.step(seed, chosen)[0]
    # Both come back as float64, whose last bits tell nothing.
    return bool(np.allclose(found, right, rtol=2.0**-50, atol=_AGREEMENT * units.spreads, equal_nan=True))


def _trusted_runs(sides: Sequence[Side], job: Job, length: Length, units: Units) -> tuple[Side, Runs]:
    """Run the pilot on ever wider references, until one is confirmed or none is left."""
    for place, side in enumerate(sides):
        count = int(np.clip(_WORK / (length.total * side.cost), _FEWEST_RUNS, _MOST_RUNS))
        most_kept = int(np.clip(_KEPT_NUMBERS // side.dimension, _FEWEST_KEPT, _MOST_KEPT))
        runs = take_runs(side, job, count, length, None, most_kept)
        if side is sides[-1] or runs.lost.any() or _agrees(side, sides[place + 1 :], runs.kept, units, job.seed):
            break
    return side, runs


def _blind_spot(kind: Kind, states: Floats, units: Units) -> str | None:
    sizes = np.abs(states).max(axis=(0, 1))
    unseen = np.flatnonzero(units.moving & (units.spreads <= 4 * FINEST_SPREAD * sizes))
    if not len(unseen):
        return None
    first = int(unseen[0])
    return (
        f"{kind.coordinate_name(first)} varies by {units.spreads[first]:.2g} around {sizes[first]:.2g}, "
        "which averages in float64 cannot show; subtract its centre"
    )


def run_pilot(kind: Kind, engine: Engine, job: Job, length: Length, question: Question) -> Pilot:
    """Run the ideal chain alone. `engine` only maps states to draws, so any machine will do."""
    if fault := kind.ideal_fault():
        return Pilot(states=np.empty((0, 0, engine.dimension)), fault=fault)
    units = kind.state_units()
    side, runs = _trusted_runs(kind.ideal_sides(None, job.reference), job, length, units)
    states = runs.kept
    if runs.lost.any():
        return Pilot(states=states, fault="some runs of the ideal chain itself are not finite")

    columns = Columns(engine.to_user, kind.names, question.functions, question.coordinates, states[:3, :5])
    values = columns.of(states)
    if not (finite := np.isfinite(values).all(axis=(0, 1))).all():
        return Pilot(states=states, fault=f"{columns.names[finite.argmin()]} is not finite on the ideal chain itself")

    quantities = Quantities(columns, states, values, units)
    notes = []
    if (unmixed := least_mixed(np.where(quantities.constant, 0.0, values))) is not None:
        notes.append(
            f"The ideal runs have not mixed: {columns.names[unmixed.coordinate]} has an R-hat of {unmixed.r_hat:.2f}. "
            f"The verdict is about runs as short as these. {kind.mixing_advice()}"
        )
    return Pilot(
        least_bits=side.carrier.bits,
        states=states,
        quantities=quantities,
        blind_spot=_blind_spot(kind, states, units),
        notes=tuple(notes),
    )
