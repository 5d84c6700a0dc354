"""The ideal pilot run. It settles the run's length, the quantities, and the arithmetic of the ideal side."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fixedwalk.questions.bias.averages import Keep, Length, take_runs
from fixedwalk.questions.bias.columns import Columns
from fixedwalk.questions.bias.contrasts import tight_contrasts
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.bias.mixing import unmixed_words
from fixedwalk.questions.bias.quantities import Quantities
from fixedwalk.questions.bias.question import Question
from fixedwalk.questions.bias.scales import FINEST_SPREAD
from fixedwalk.questions.kinds.base import Horizon, Subject, Units
from fixedwalk.questions.runs import derived_seed
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.one_path import OnePath
from fixedwalk.runs.sides import Implementation, Side

__all__ = ["PILOT_SEED", "Baseline", "run_pilot"]

PILOT_SEED = derived_seed(0, "pilot")

#: A pilot run has about this much work, and between so many runs.
_WORK, _FEWEST_RUNS, _MOST_RUNS = 3e7, 32, 512
#: It keeps about this many numbers, in no fewer and no more states than these, and so many states of a run at least.
_KEPT_NUMBERS, _FEWEST_KEPT, _MOST_KEPT, _FEWEST_EACH = 2**20, 320, 2**15, 10
#: The work that goes into finding the units of the state.
_UNITS_WORK = 2e7
#: A reference is checked on so many steps, as this much work allows.
_CHECK_WORK, _FEWEST_CHECKED, _MOST_CHECKED = 3e7, 8, 64
#: It passes if each of them comes within this share of every coordinate's spread of the step in wider arithmetic.
_AGREEMENT = 2.0**-16
#: Rounding errors may gather to so many times those of one step. Below the second size, float64 itself underflows.
_GATHERED, _UNDERFLOW = 2.0**12, 2.0**-1022


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """What the pilot found.

    Attributes
    ----------
    kind, length, mixed
        The chain as it is judged over the run; that run; and whether it was chosen so that the ideal chain has mixed.
    least_bits
        The accuracy of the narrowest arithmetic that can stand for the ideal chain.
    states, zeros
        Those that it kept, as (run, draw, coordinate); and what `_zero_sizes` finds of them.
    one_path
        Whether the chain draws nothing, so that its runs are stretches of one path.
    quantities, doubt
        The quantities, or None if the ideal chain gives nothing to compare; and why no machine can be shown enough.
    """

    kind: Subject
    length: Length
    mixed: bool = False
    least_bits: int = 0
    one_path: bool = False
    states: Floats | None = None
    zeros: Floats | float = 0.0
    quantities: Quantities | None = None
    doubt: str | None = None
    notes: tuple[str, ...] = ()

    def finest(self, sides: Sequence[Side]) -> Side:
        """Return the fastest of some ideal sides that the pilot did not fault."""
        return next((side for side in sides if side.carrier.bits >= self.least_bits), sides[-1])


class _NothingToCompare(Exception):
    """The ideal chain has no averages that pairs could estimate."""


def _ideal_states(side: Side, job: Job, length: Length) -> Floats:
    most_kept = int(np.clip(_KEPT_NUMBERS // side.dimension, _FEWEST_KEPT, _MOST_KEPT))
    most_runs = min(_MOST_RUNS, most_kept // min(_FEWEST_EACH, length.steps))
    count = int(np.clip(_WORK / (length.total * side.cost()), _FEWEST_RUNS, most_runs))
    runs = take_runs(side, job, range(count), length, None, Keep(count, most_kept // count))
    if runs.lost.any():
        raise _NothingToCompare("some runs of the ideal chain itself are not finite")
    return runs.kept


def _step_errors(side: Side, wider: Side, states: Floats, seed: int) -> Floats:
    """Return each coordinate's greatest error in some steps from the states. A step may cancel any digits."""
    count = int(np.clip(_CHECK_WORK / wider.cost(), _FEWEST_CHECKED, _MOST_CHECKED))
    flat = states.reshape(-1, side.dimension)
    chosen = flat[np.random.default_rng(seed).integers(len(flat), size=count)]
    found, right = side.step(seed, chosen)[0], wider.step(seed, chosen)[0]
    # Both come back as float64, whose last bits tell nothing.
    same = np.isclose(found, right, rtol=2.0**-50, atol=0, equal_nan=True)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(found - right).max(axis=0, initial=0.0, where=~same))


def _agrees(side: Side, wider: Sequence[Side], states: Floats, spreads: Floats, seed: int) -> bool:
    """Tell whether steps come out the same in the widest affordable arithmetic."""
    affordable = [other for other in wider if other.cost() * _FEWEST_CHECKED <= 8 * _CHECK_WORK]
    checker = affordable[-1] if affordable else wider[0]
    return bool((_step_errors(side, checker, states, seed) <= _AGREEMENT * spreads).all())


def _zero_sizes(kind: Subject, side: Side, states: Floats, seed: int) -> Floats:
    """Return a size for each coordinate that is zero but for rounding, and 0 for the others.

    Such a coordinate shrinks with the arithmetic's errors, as a small one that is real does not. Its size is that of
    what cancels, but no more than the state's. One that is 0, or has decayed until it underflows, keeps its unit.
    """
    sizes = np.abs(states).max(axis=(0, 1))
    decayed = np.where(sizes < _UNDERFLOW, kind.state_units().spreads, 0.0)
    float64 = kind.ideal_sides(None, "auto")[0]
    if side.carrier is float64.carrier:
        return decayed
    cancelled = np.ldexp(_step_errors(float64, side, states, seed), float64.carrier.bits)
    noise = _GATHERED * np.ldexp(cancelled, -side.carrier.bits)
    return np.where(sizes < noise, np.minimum(cancelled, sizes.max()), decayed)


def _are_alike(engine: Implementation, states: Floats) -> bool:
    draws = engine.to_user(states)
    return bool((draws == draws[0]).all())


def _runs_are_alike(engine: Implementation, side: Side, job: Job, steps: int) -> bool:
    runs = take_runs(side, job, range(_FEWEST_RUNS), Length(0, steps), None, Keep(_FEWEST_RUNS, _FEWEST_EACH))
    return _are_alike(engine, runs.kept)


def _blind_spot(kind: Subject, length: Length, states: Floats) -> str | None:
    """Name a coordinate that keeps varying, but by too little for float64 to show."""
    finest = 4 * FINEST_SPREAD * np.abs(states).max(axis=(0, 1))
    units = kind.state_units()
    if (units.moving & (np.ptp(states, axis=(0, 1)) <= finest)).any():
        # Only the whole run tells such a coordinate from one that converges.
        units = kind.over(Horizon(steps=length.total, work=math.inf, scaled=False)).state_units()
    unseen = np.flatnonzero(units.moving & (units.spreads <= finest))
    if not len(unseen):
        return None
    first = int(unseen[0])
    return (
        f"{kind.coordinate_name(first)} varies by {units.spreads[first]:.2g} around {states[0, -1, first]:.2g}, "
        "which averages in float64 cannot show; subtract its centre"
    )


def _quantities(kind: Subject, engine: Implementation, question: Question, states: Floats, units: Units) -> Quantities:
    if engine.whole_format and np.abs(states).max() > 2**53 and np.abs(engine.to_user(states)).max() > 2**53:
        raise _NothingToCompare(
            "the draws have integers beyond 2**53, whose last bits averages in float64 cannot show; leave them out "
            "with output="
        )
    columns = Columns(engine.to_user, kind.names, question.functions, question.coordinates, states[:3, :5])
    values = columns.of(states)
    if question.derived:
        columns.add_derived(question.derived, values)
        values = columns.of(states)
    if not (finite := np.isfinite(values).all(axis=(0, 1))).all():
        raise _NothingToCompare(f"{columns.names[finite.argmin()]} is not finite on the ideal chain itself")
    quantities = Quantities(columns, states, values, units)
    if isinstance(question.against, Mapping):
        quantities.keep_means(question.against)
    elif contrasts := tight_contrasts(values, quantities.found, columns.coordinates):
        columns.add_contrasts(contrasts)
        return Quantities(columns, states, columns.of(states), units)
    return quantities


def _pilot_over(kind: Subject, engine: Implementation, job: Job, length: Length, question: Question) -> Baseline:
    """Run the pilot on ever wider references, until one is confirmed or none is left."""
    if fault := kind.ideal_fault():
        raise _NothingToCompare(fault)
    # A default warmup must be ample, so its later half is watched too.
    margin = 0 if question.describes_run else length.warmup // 2
    watched = Length(length.warmup - margin, length.steps + margin)

    sides = kind.ideal_sides(None, job.reference)
    one_path = question.against is not None and _runs_are_alike(engine, sides[0], job, length.total)
    for place, side in enumerate(sides):
        kept = _ideal_states(OnePath(side) if one_path else side, job, watched)
        states = kept[:, kept.shape[1] * margin // watched.steps :]
        zeros = _zero_sizes(kind, side, states, job.seed)
        units = kind.state_units()._replace(zeros=zeros)
        quantities = _quantities(kind, engine, question, states, units)
        tightness = min((contrast.tightness for contrast in quantities.columns.contrasts), default=1.0)
        if side is sides[-1] or _agrees(side, sides[place + 1 :], states, tightness * units.spreads, job.seed):
            break

    doubt = _blind_spot(kind, length, states)
    # The runs of a descent differ only before they converge, so the first steps count too.
    if not (doubt or one_path) and _are_alike(engine, kept) and _runs_are_alike(engine, side, job, _FEWEST_EACH):
        raise _NothingToCompare(
            "no random draw reaches what the chain reports, so all pairs would be one pair; draw from rng, or if its "
            "generator is in its state, give against= a reference chain or known values"
        )
    unmixed = unmixed_words(quantities, kept)
    if unmixed and not question.describes_run:
        doubt = "the ideal chain has not mixed; raise the effort, or give your run's warmup and steps"
    return Baseline(
        kind=kind,
        length=length,
        mixed=not (unmixed or question.describes_run),
        least_bits=side.carrier.bits,
        one_path=one_path,
        states=states,
        zeros=zeros,
        quantities=quantities,
        doubt=doubt,
        notes=(f"The ideal chain has not mixed in this run: {unmixed}. {kind.mixing_advice()}",) if unmixed else (),
    )


def run_pilot(kind: Subject, engine: Implementation, job: Job, question: Question) -> Baseline:
    """Run the ideal chain alone, for longer until it has mixed. `engine` only maps states to draws."""
    for length in question.lengths(2 * kind.ideal_sides(None, job.reference)[0].cost()):
        judged = kind.over(Horizon(steps=length.total, work=_UNITS_WORK, scaled=False))
        try:
            pilot = _pilot_over(judged, engine, job, length, question)
        except _NothingToCompare as fault:
            return Baseline(kind=judged, length=length, doubt=str(fault))
        if pilot.mixed:
            break
    return pilot
