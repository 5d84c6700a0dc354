"""A width for runs too long to count: measure the rate of failure where it is high, and let it fall with each bit."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.ballwalk.proofs.steering import rare_entropy, tail_chance
from fixedwalk.distances.confidence import clopper_pearson_lower, clopper_pearson_upper
from fixedwalk.questions.bits.search import (
    CoupledRuns,
    Family,
    NoWidthError,
    PathStudy,
    least_width,
    representative,
    stalled_search,
)
from fixedwalk.runs.machine import Machine

__all__ = ["check_range", "extrapolate", "outruns", "rare_chance"]

#: Each rung of the ladder of widths aims to see this many events, and a rate needs at least that many.
_EVENTS, _FEWEST_EVENTS = 300, 10
#: The lowest rung has about this mean distance, in units of λ, at which a ball walk parts once in 60 steps.
_LOWEST_DISTANCE = 0.035
#: A rate must fall by at least this many bits for each bit of width, give or take `_ERRORS` standard errors.
_LEAST_FALL, _ERRORS = 0.8, 3
#: A distance has not settled if paths 8 times as long make it this much greater. Diffusion would give 2.8.
_UNSETTLED = 1.5
_MAX_STEPS = 4096
#: A measured fall spans this many bits, on a ladder of at most so many runs. A fall below the least is none.
_SPAN, _MOST_RUNGS, _LEAST_MEASURED_FALL = 3, 8, 0.25
#: The fall is checked this many bits above the highest rung.
_FAR_ABOVE = 8
#: So many bits above a width, only the faults that no width removes are left.
_FAR_WIDER = 16


class _Decline(NamedTuple):
    """The highest rung, and the bits by which the rate of failure is taken to `fall` for each bit of width above it."""

    top: CoupledRuns
    fall: float
    figures: dict[str, Any]


def check_range(study: PathStudy, machine: Machine) -> None:
    """Raise unless the machine's range is shown to last for longer than any run was taken."""
    if fault := study.kind.range_fault(machine):
        raise NoWidthError(f"counting costs too much, and {fault}; raise the effort, or ask about a shorter run")


def rare_chance(study: PathStudy, family: Family, width: int) -> float:
    """Return the whole run's chance of the faults that short runs cannot see. Raise if that leaves nothing of ε."""
    rare = study.kind.rare_failures(representative(family, width), study.reach)
    if rare.unknown is not None:
        raise NoWidthError(f"counting costs too much, and {rare.unknown}")
    if rare.rate * study.steps >= study.epsilon:
        raise NoWidthError(
            f"{rare.cause} makes an estimated {rare.rate:.1g} of steps fail at any width, and a run of this length "
            f"can afford only {study.epsilon / study.steps:.1g}"
        )
    return rare.rate * study.steps


def _rung(study: PathStudy, family: Family, width: int, rate: float, shortest: int, fewest: int = 0) -> CoupledRuns:
    """Run steps for `_EVENTS` events at the expected rate, or what a sixth of the effort buys, or `fewest` events."""
    exposure = max(min(_EVENTS / rate, study.effort / 6 / study.cost(family(width))), fewest / rate)
    longest = min(exposure / 64, _MAX_STEPS / 8)
    steps = int(min(max(min(0.25 / rate, longest), shortest), study.steps))
    return study.probe(family, width, steps, int(min(max(exposure / steps, 16), 2**20)))


def _shortest(first: CoupledRuns) -> int:
    """Return a length in which a chain moves 20 times."""
    return min(math.ceil(20 * first.activity.steps / max(first.activity.moves, 1)), _MAX_STEPS // 8)


def _ladder(study: PathStudy, family: Family, first: CoupledRuns) -> list[CoupledRuns]:
    """Return runs at widths where partings are plentiful, and then where failures are as rare as can be counted."""
    shortest = _shortest(first)
    lowest = first.width - 2
    if 0 < first.mean < math.inf:
        # Steered pairs part about √n times less often at the same distance.
        steered = math.sqrt(study.kind.walk.dimension) if study.steering else 1.0
        distance = _LOWEST_DISTANCE * steered * study.kind.lam
        lowest = min(lowest, first.width + round(math.log2(first.mean / distance)))
    lowest = max(lowest, least_width(family))
    rungs = [
        _rung(study, family, lowest + bits, _LOWEST_DISTANCE / 2 ** (bits + 1), shortest, 3 * _FEWEST_EVENTS)
        for bits in (0, 2)
    ]
    width = max(lowest + 4, first.width + 1)
    rungs.append(_rung(study, family, width, first.hazard / first.steps * 2.0 ** (first.width - width), shortest))
    rate = rungs[-1].hazard / rungs[-1].steps / 4
    if rate * study.effort / 6 / study.cost(family(width + 2)) >= _EVENTS / 4:
        rungs.append(_rung(study, family, width + 2, rate, shortest))
    return rungs


def _fall(family: Family, what: str, rates: list[tuple[CoupledRuns, int, float]]) -> float | None:
    """Return the bits by which a rate falls for each bit of width, from (run, events, rate). Raise if it is too few."""
    plentiful = [entry for entry in rates if entry[1] >= _FEWEST_EVENTS]
    if len(plentiful) < 2:
        return None
    (low, many, fast), (high, few, slow) = plentiful[0], plentiful[-1]
    span = high.width - low.width
    fall, error = math.log2(fast / slow) / span, math.sqrt(1 / many + 1 / few) / math.log(2) / span
    if fall + _ERRORS * error < _LEAST_FALL or fall < 0.25:
        raise stalled_search(
            family,
            high,
            f"the rate of {what} is {slow / fast:.2g} times that at {low.width}, and has not halved with each bit",
        )
    return fall


def _checked_halving(study: PathStudy, family: Family, first: CoupledRuns) -> _Decline:
    """Check, of a chain whose rate is known to halve with each bit, that this machine lets it."""
    rungs = _ladder(study, family, first)
    moving = [rung for rung in rungs if rung.activity.moves]
    parting_fall = _fall(family, "parting", [(x, x.partings, x.partings / x.exposure) for x in moving])
    _fall(family, "failure", [(x, x.failures, x.hazard / x.steps) for x in rungs[2:]])
    if rungs[-1].failures > 0.9 * rungs[-1].chains:
        raise stalled_search(family, rungs[-1])
    if parting_fall is None:
        remedy = "raise the effort" if moving else "the chain never moves, so check its radius"
        raise NoWidthError(f"too few pairs parted to show that the rate halves with each bit; {remedy}")
    return _Decline(rungs[-1], 1.0, {"fall_per_bit": parting_fall})


def _rate_limit(probe: CoupledRuns, limit: Callable[[int, int, float], float], confidence: float) -> float:
    """Return a confidence limit on the failing events in one step."""
    share = limit(probe.failures, probe.chains, confidence)
    return -math.log1p(-share) / probe.steps if share < 1 else math.inf


def _highest_rung(study: PathStudy, family: Family, first: CoupledRuns) -> CoupledRuns:
    """Climb to the greatest width at which the effort still buys a good count of failures."""
    # The first steps of a chain that keeps changing say nothing of its last ones.
    shortest = study.steps if study.kind.unsettled() else _shortest(first)
    top = first
    for _ in range(_MOST_RUNGS):
        rate = top.hazard / top.steps
        exposure = study.effort / 6 / study.cost(family(top.width + _SPAN))
        rise = min(math.floor(math.log2(rate * exposure / (_EVENTS / 2))), _SPAN)
        if top.failures < _EVENTS / 10 and top is not first:
            # The rate fell faster than expected. What is left may fall more slowly, so look longer at this width.
            if top.chains * top.steps > exposure / 2:
                break
            rise = 0
        elif rise < 1 and top is not first:
            break
        rise = max(rise, 0)
        below, top = top, _rung(study, family, top.width + rise, rate / 2**rise, shortest)
        if rise and top.steps == below.steps and top.hazard * 2 ** (_LEAST_MEASURED_FALL * rise) > below.hazard:
            break
    return top


def _measured_decline(study: PathStudy, family: Family, first: CoupledRuns) -> _Decline:
    """Measure the fall between the two highest rungs, on paths of one length, at its cautious limit and at most 1."""
    top = _highest_rung(study, family, first)
    below = study.probe(family, max(top.width - _SPAN, least_width(family)), top.steps, max(top.chains // 4, 16))
    span = top.width - below.width
    if top.failures >= _EVENTS / 10 and below.hazard > top.hazard * 2 ** (1.5 * span):
        # So steep a fall is that of the common errors passing λε. It says nothing of the rare ones that remain.
        span = 2
        below, top = top, study.probe(family, top.width + span, top.steps, top.chains)

    fast = _rate_limit(below, clopper_pearson_lower, study.confidence)
    slow = _rate_limit(top, clopper_pearson_upper, study.confidence)
    if not (span and fast > slow * 2 ** (_LEAST_MEASURED_FALL * span)):
        symptom = (
            f"{top.failures:,} of {top.chains:,} pairs fail, against {below.failures:,} of {below.chains:,} at "
            f"{below.width}, which shows no fall to extrapolate by"
        )
        raise stalled_search(family, top, symptom)
    fall = min(math.log2(fast / slow) / span, 1.0)

    # Failures that no width removes may hide among those that fall. Far above, they are all that is left.
    above = study.probe(family, top.width + _FAR_ABOVE, top.steps, top.chains)
    if _rate_limit(above, clopper_pearson_lower, 0.99) > slow * 2 ** (-fall * _FAR_ABOVE):
        raise stalled_search(family, above)
    return _Decline(top, fall, {"fall_per_bit": fall, "fall_from_bits": below.width})


def _check_fixed_formats(family: Family, width: int) -> None:
    """Raise if a format that does not widen with the machine is coarser than the machine at the claimed width.

    Its errors would stay while the others fall, and nothing is known of how rare they are.
    """
    machine, wider = family(width), family(width + 1)
    parts = {f"row {name}": spec for name, spec in machine.rows.items() if spec == wider.rows[name]}
    for part, spec in {**parts, "the accumulator": machine.accumulator}.items():
        if spec in (None, "exact"):
            continue
        if isinstance(spec, FloatFormat):
            fine = spec.precision >= width
        else:
            fraction_bits = spec if isinstance(spec, int) else spec.fraction_bits
            fine = fraction_bits >= width and not isinstance(machine.format, FloatFormat)
        if not fine:
            raise NoWidthError(
                f"counting costs too much, and the rare faults of {part} in {spec} cannot be extrapolated to {width} "
                "bits; raise the effort, or let its format follow the machine's"
            )


def outruns(study: PathStudy, probe: CoupledRuns) -> bool:
    """Tell whether short paths show a rate of failure that the whole run cannot afford."""
    return clopper_pearson_lower(probe.failures, probe.chains, 0.99) / probe.steps * study.steps > study.epsilon


def _settled(study: PathStudy, family: Family, width: int) -> CoupledRuns:
    """Return a long run of a user's chain, whose distance, unlike the ball walk's, may keep growing."""
    cost = study.cost(family(width))
    chains = int(min(max(study.effort / 4 / (_MAX_STEPS * cost), 64), 512))
    steps = int(min(max(study.effort / 4 / (chains * cost), 32), _MAX_STEPS, study.steps))
    long, short = (study.probe(family, width, length, chains, last=True) for length in (steps, max(steps // 8, 1)))
    early, late = np.median(short.distances), np.median(long.distances)
    # A chaotic chain's distance stops growing too, once the two sides have nothing left in common.
    near = max(early, short.mean) <= study.reach
    if steps < study.steps and not (near and late <= _UNSETTLED * early):
        fault = "is still growing" if near else f"at {width} bits is mostly over λε"
        raise NoWidthError(
            f"counting costs too much, and the distance from the ideal chain {fault} after {steps:,} steps, "
            "so it cannot be extrapolated; raise the effort, or ask about a shorter run"
        )
    return long


def _check(study: PathStudy, family: Family, width: int, like: CoupledRuns) -> CoupledRuns:
    """Run a few steps at a claimed width, which may be very slow, to see their mean distance."""
    exposure = min(study.effort / 12 / study.cost(family(width)), max(8 * like.steps, _MAX_STEPS))
    fewest = math.ceil(5 * like.activity.steps / max(like.activity.moves, 1))
    steps = int(min(max(exposure / 8, fewest), like.steps))
    return study.probe(family, width, steps, int(max(exposure / steps, math.ceil(2 * fewest / steps))))


def _excess(probe: CoupledRuns, base: CoupledRuns) -> float:
    """Return the bits by which a run's mean distance exceeds that of `base`, halved for each further bit."""
    if not (0 < probe.mean < math.inf and 0 < base.mean < math.inf):
        return math.inf if probe.mean > base.mean else 0.0
    return max(math.log2(probe.mean) - math.log2(base.mean) + probe.width - base.width, 0.0)


def _entropy_rate(study: PathStudy, probe: CoupledRuns, confidence: float | None = None) -> float:
    """Return a steered run's entropy in one step, or its upper limit. A pair that has parted adds no more."""
    assert probe.steered is not None
    # A step that stays within λε has an entropy below about ε².
    per_pair = probe.steered.mean_entropy(probe.steps * study.epsilon**2, confidence)
    return per_pair * probe.chains / probe.exposure


def _steering_cost(
    study: PathStudy, family: Family, top: CoupledRuns, rate: float, width: int, check: CoupledRuns | None = None
) -> float:
    """Return what steering costs the whole run at a width. Only the tails' part is known; the rest has one bit less.

    A `check` at that width shows the errors of parts that do not widen with the machine.
    """
    if top.steered is None:
        return 0.0
    walk, above = study.kind.walk, max(width - 1 - top.width, 0)
    # The usual errors' entropy falls fourfold with each bit.
    usual = _entropy_rate(study, top, study.confidence) * 0.25**above
    if check is not None and check.steered is not None:
        usual = max(usual, 4 * _entropy_rate(study, check))
    rare = rare_entropy(walk, family(top.width + above), study.reach, rate * 0.5**above)
    return study.steps * tail_chance(walk, family(width)) + math.sqrt(study.steps * (usual + rare))


def extrapolate(study: PathStudy, family: Family, first: CoupledRuns) -> tuple[int, dict[str, Any]]:
    """Return a width and the evidence for it, starting from a pilot run. Raise `NoWidthError` if a check fails.

    The rate of failure, by parting or by straying beyond λε, is taken at its upper confidence limit on the highest
    rung. For each further bit it halves, if the chain is known to do that, and otherwise falls as it was measured to.
    Rare faults and the cost of steering are added, and then one bit. That bit may be used up by a mean distance at the
    claimed width that has not halved with each bit.
    """
    halves = study.kind.rate_halves
    top, fall, figures = (_checked_halving if halves else _measured_decline)(study, family, first)
    rate = _rate_limit(top, clopper_pearson_upper, study.confidence)
    settled = top if halves else _settled(study, family, top.width + 4)
    growth = _excess(settled, top)

    def needed(room: float) -> float:
        return top.width + max(math.log2(rate * study.steps / room) / fall + growth, 0) if room > 0 else math.inf

    cost = functools.partial(_steering_cost, study, family, top, rate)
    rare = rare_chance(study, family, math.ceil(needed(study.epsilon)) + _FAR_WIDER)
    least = math.ceil(needed(study.epsilon - rare)) + 1
    affordable = (
        bits for bits in range(least, least + _FAR_WIDER) if needed(study.epsilon - rare - cost(bits)) + 1 <= bits
    )
    if (width := next(affordable, None)) is None:
        raise NoWidthError("steering costs more than ε at any width")

    for _ in range(2):
        check = _check(study, family, width, settled)
        # The samplers' far tails part mirrored pairs. What they do to steered ones is in the rate and the cost.
        rare = rare if study.steering else rare_chance(study, family, width)
        excess = max(_excess(check, top) - growth, 0)
        steering_cost = cost(width, check)
        short = needed(study.epsilon - rare - steering_cost) + excess - width
        failing = outruns(study, check)
        if short <= 0 and not failing:
            if not halves:
                _check_fixed_formats(family, width)
            rates = {"rate": rate, "rate_bits": top.width, "failures": top.failures}
            added = {"rare": rare, "steering_cost": steering_cost}
            return width, {**rates, **figures, "mean_distance": check.mean, **added}
        if short > 3:
            break
        width += max(math.ceil(short), 0) + 1
    symptom = f"the mean distance is {2 ** min(excess, 1000):.3g} times what halving with each bit predicts"
    raise stalled_search(family, check, "" if failing else symptom)
