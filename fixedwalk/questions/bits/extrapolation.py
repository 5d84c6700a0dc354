"""A width for runs too long to count: measure the rate of failure where it is high, and let it fall with each bit."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.ballwalk.proofs.steering import rare_entropy
from fixedwalk.distances.confidence import clopper_pearson_lower, clopper_pearson_upper
from fixedwalk.questions.bits.search import CoupledRuns, NoWidthError, PathStudy, clamp, least_width
from fixedwalk.support.reasons import Reason

__all__ = ["check_range", "extrapolate", "outruns", "rare_chance"]

#: Each rung of the ladder of widths aims to see this many events, and a rate needs at least that many.
_EVENTS, _FEWEST_EVENTS = 300, 10
#: The lowest rung has about this mean distance, in units of λ, at which a ball walk parts once in 60 steps.
_LOWEST_DISTANCE = 0.035
#: A rate must fall by at least this many bits for each bit of width, give or take `_ERRORS` standard errors.
_HALVING_FALL, _ERRORS = 0.8, 3
#: A distance has not settled if paths 8 times as long make it this much greater. Diffusion would give 2.8.
_UNSETTLED = 1.5
#: The longest paths of a rung, and of a run that shows whether the distance settles.
_RUNG_STEPS, _MAX_STEPS = 512, 4096
#: A measured fall spans this many bits, on a ladder of at most so many runs. A fall below the least is none.
_SPAN, _MOST_RUNGS, _LEAST_FALL = 3, 8, 0.25
#: The fall is checked this many bits above the highest rung.
_FAR_ABOVE = 8
#: So many bits above a width, only the faults that no width removes are left.
_FAR_WIDER = 16


def check_range(study: PathStudy, width: int) -> None:
    """Raise unless the machine's range is shown to last for longer than any run was taken."""
    if fault := study.kind.range_fault(study.family(width)):
        raise NoWidthError(Reason("range not shown", fault=fault))


def rare_chance(study: PathStudy, width: int) -> float:
    """Return the whole run's chance of the faults that short runs cannot see. Raise if that leaves nothing of ε."""
    rare = study.kind.rare_failures(study.representative(width), study.reach)
    if rare.unknown:
        raise NoWidthError(Reason("rare faults unknown", unknown=rare.unknown))
    allowed = study.epsilon / study.steps
    if rare.rate >= allowed:
        raise NoWidthError(Reason("rare faults", cause=rare.cause, rate=rare.rate, allowed=allowed))
    return rare.rate * study.steps


def outruns(probe: CoupledRuns) -> bool:
    """Tell whether short paths show a rate of failure that the whole run cannot afford."""
    study = probe.study
    return clopper_pearson_lower(probe.failures, probe.chains, 0.99) / probe.steps * study.steps > study.epsilon


def _rate_limit(probe: CoupledRuns, limit: Callable[..., float], confidence: float) -> float:
    """Return a confidence limit on the failing events in one step."""
    share = limit(probe.failures, probe.chains, confidence)
    return -math.log1p(-share) / probe.steps if share < 1 else math.inf


def _steps_for(moves: int, like: CoupledRuns) -> int:
    """Return a length in which a chain moves so many times."""
    return math.ceil(moves * like.activity.steps / max(like.activity.moves, 1))


def _rung(study: PathStudy, width: int, rate: float, shortest: int, fewest: int = 0) -> CoupledRuns:
    """Run steps for `_EVENTS` events at the expected rate, or what a sixth of the effort buys, or `fewest` events."""
    exposure = max(min(_EVENTS / rate, study.affordable(width) / 6), fewest / rate)
    steps = clamp(min(0.25 / rate, exposure / 64, _RUNG_STEPS), shortest, study.steps)
    return study.probe(width, steps, clamp(exposure / steps, 16, 2**20))


def _ladder(study: PathStudy, first: CoupledRuns, shortest: int) -> list[CoupledRuns]:
    """Return runs at widths where partings are plentiful, and then where failures are as rare as can be counted."""
    lowest = first.width - 2
    if 0 < first.mean < math.inf:
        # Steered pairs part about √n times less often at the same distance.
        steered = math.sqrt(study.kind.walk.dimension) if study.steering else 1.0
        distance = _LOWEST_DISTANCE * steered * study.kind.lam
        lowest = min(lowest, first.width + round(math.log2(first.mean / distance)))
    lowest = max(lowest, least_width(study.family))
    rungs = [_rung(study, lowest + k, _LOWEST_DISTANCE / 2 ** (k + 1), shortest, 3 * _FEWEST_EVENTS) for k in (0, 2)]

    width = max(lowest + 4, first.width + 1)
    rungs.append(_rung(study, width, first.rate / 2 ** (width - first.width), shortest))
    rate = rungs[-1].rate / 4
    if rate * study.affordable(width + 2) / 6 >= _EVENTS / 4:
        rungs.append(_rung(study, width + 2, rate, shortest))
    return rungs


def _fall(event: str, rates: list[tuple[CoupledRuns, int, float]]) -> float | None:
    """Return the bits by which a rate falls for each bit of width, from (run, events, rate). Raise if it is too few."""
    plentiful = [entry for entry in rates if entry[1] >= _FEWEST_EVENTS]
    if len(plentiful) < 2:
        return None
    (low, many, fast), *_, (high, few, slow) = plentiful
    span = high.width - low.width
    fall = math.log2(fast / slow) / span
    error = math.sqrt(1 / many + 1 / few) / math.log(2) / span
    if fall < max(_HALVING_FALL - _ERRORS * error, _LEAST_FALL):
        raise high.stalled(Reason("rate not halving", event=event, ratio=slow / fast, bits=low.width))
    return fall


def _check_halving(rungs: list[CoupledRuns]) -> float:
    """Check, of a chain whose rate is known to halve with each bit, that this machine lets it. Return the fall seen."""
    moving = [rung for rung in rungs if rung.activity.moves]
    fall = _fall("parting", [(x, x.partings, x.partings / x.exposure) for x in moving])
    _fall("failure", [(x, x.failures, x.rate) for x in rungs[2:]])
    top = rungs[-1]
    if top.failures > 0.9 * top.chains:
        raise top.stalled()
    if fall is None:
        raise NoWidthError(Reason("few partings" if moving else "no partings or moves"))
    return fall


def _highest_rung(study: PathStudy, first: CoupledRuns, shortest: int) -> CoupledRuns:
    """Climb to the greatest width at which the effort still buys a good count of failures."""
    top = first
    for climbed in range(_MOST_RUNGS):
        exposure = study.affordable(top.width + _SPAN) / 6
        rise = min(max(math.floor(math.log2(top.rate * exposure / (_EVENTS / 2))), 0), _SPAN)
        if climbed and top.failures < _EVENTS / 10:
            # The rate fell faster than expected. What is left may fall more slowly, so look longer at this width.
            if top.chains * top.steps > exposure / 2:
                break
            rise = 0
        elif climbed and not rise:
            break
        below = top
        top = _rung(study, top.width + rise, top.rate / 2**rise, shortest)
        if rise and top.steps == below.steps and top.rate * 2 ** (_LEAST_FALL * rise) > below.rate:
            break
    return top


def _measured_fall(study: PathStudy, top: CoupledRuns) -> tuple[CoupledRuns, CoupledRuns, float]:
    """Return the two highest rungs, of one length, and the fall between them at its cautious limit and at most 1."""
    below = study.probe(max(top.width - _SPAN, least_width(study.family)), top.steps, max(top.chains // 4, 16))
    span = top.width - below.width
    if top.failures >= _EVENTS / 10 and below.rate > top.rate * 2 ** (1.5 * span):
        # So steep a fall is that of the common errors passing λε. It says nothing of the rare ones that remain.
        span = 2
        below = top
        top = study.probe(top.width + span, top.steps, top.chains)
    fast = _rate_limit(below, clopper_pearson_lower, study.confidence)
    slow = _rate_limit(top, clopper_pearson_upper, study.confidence)
    if not (span and fast > slow * 2 ** (_LEAST_FALL * span)):
        counts = top.failures, top.chains, below.failures, below.chains
        raise top.stalled(Reason("no fall", counts=counts, bits=below.width))
    fall = min(math.log2(fast / slow) / span, 1.0)

    # Failures that no width removes may hide among those that fall. Far above, they are all that is left.
    above = study.probe(top.width + _FAR_ABOVE, top.steps, top.chains)
    if _rate_limit(above, clopper_pearson_lower, 0.99) > slow / 2 ** (fall * _FAR_ABOVE):
        raise above.stalled()
    return below, top, fall


def _check_fixed_formats(study: PathStudy, width: int) -> None:
    """Raise if a format that does not widen with the machine is coarser than the machine at the claimed width.

    Its errors would stay while the others fall, and nothing is known of how rare they are.
    """
    floating = isinstance(study.family(width).format, FloatFormat)
    for part, format in study.fixed_formats(width).items():
        if isinstance(format, FloatFormat):
            fine = format.precision >= width
        else:
            fine = getattr(format, "fraction_bits", format) >= width and not floating
        if not fine:
            raise NoWidthError(Reason("coarse fixed format", part=part, bits=width))


def _settled(study: PathStudy, width: int) -> CoupledRuns:
    """Return a long run of a user's chain, whose distance, unlike the ball walk's, may keep growing."""
    exposure = study.affordable(width) / 4
    chains = clamp(exposure / _MAX_STEPS, 64, 512)
    steps = clamp(exposure / chains, 32, min(_MAX_STEPS, study.steps))
    long = study.probe(width, steps, chains, last=True)
    short = study.probe(width, max(steps // 8, 1), chains, last=True)
    early = np.median(short.distances)
    # A chaotic chain's distance stops growing too, once the two sides have nothing left in common.
    near = max(early, short.mean) <= study.reach
    if steps < study.steps and not (near and np.median(long.distances) <= _UNSETTLED * early):
        fault = Reason("distance growing") if near else Reason("distance too great", bits=width)
        raise NoWidthError(Reason("distance unsettled", fault=fault, steps=steps))
    return long


def _check(study: PathStudy, width: int, like: CoupledRuns) -> CoupledRuns:
    """Run a few steps at a claimed width, which may be very slow, to see their mean distance."""
    exposure = min(study.affordable(width) / 12, max(8 * like.steps, _MAX_STEPS))
    fewest = _steps_for(5, like)
    steps = clamp(exposure / 8, fewest, like.steps)
    return study.probe(width, steps, max(int(exposure / steps), math.ceil(2 * fewest / steps)))


def _excess(probe: CoupledRuns, base: CoupledRuns) -> float:
    """Return the bits by which a run's mean distance exceeds that of `base`, halved for each further bit."""
    if not (0 < probe.mean < math.inf and 0 < base.mean < math.inf):
        return math.inf if probe.mean > base.mean else 0.0
    return max(math.log2(probe.mean) - math.log2(base.mean) + probe.width - base.width, 0.0)


def _entropy_rate(probe: CoupledRuns, confidence: float | None = None) -> float:
    """Return a steered run's entropy in one step, or its upper limit. A pair that has parted adds no more."""
    # A step that stays within λε has an entropy below about ε².
    per_pair = probe.pairs.mean_entropy(probe.steps * probe.study.epsilon**2, confidence)
    return per_pair * probe.chains / probe.exposure


def _steering_cost(top: CoupledRuns, rate: float, width: int, seen: float = 0.0) -> float:
    """Return what steering costs the whole run at a width. Only the tails' part is known; the rest has one bit less.

    The entropy per step that was `seen` at that width has the errors of parts that do not widen with the machine.
    """
    study = top.study
    if not study.steering:
        return 0.0
    above = max(width - 1 - top.width, 0)
    # The usual errors' entropy falls fourfold with each bit.
    usual = max(_entropy_rate(top, study.confidence) * 0.25**above, 4 * seen)
    rare = rare_entropy(study.kind.walk, study.family(top.width + above), study.reach, rate * 0.5**above)
    return study.steering_tail(width) + math.sqrt(study.steps * (usual + rare))


def extrapolate(study: PathStudy, first: CoupledRuns) -> tuple[int, dict[str, Any]]:
    """Return a width and the evidence for it, starting from a pilot run. Raise `NoWidthError` if a check fails.

    The rate of failure, by parting or by straying beyond λε, is taken at its upper confidence limit on the highest
    rung. For each further bit it halves, if the chain is known to do that, and otherwise falls as it was measured to.
    Rare faults and the cost of steering are added, and then one bit. That bit may be used up by a mean distance at the
    claimed width that has not halved with each bit.
    """
    # The first steps of a chain that keeps changing say nothing of its last ones.
    shortest = study.steps if study.kind.unsettled() else min(_steps_for(20, first), _RUNG_STEPS)
    if study.kind.rate_halves:
        rungs = _ladder(study, first, shortest)
        evidence = {"fall_per_bit": _check_halving(rungs)}
        top = settled = rungs[-1]
        fall = 1.0
    else:
        below, top, fall = _measured_fall(study, _highest_rung(study, first, shortest))
        evidence = {"fall_per_bit": fall, "fall_from_bits": below.width}
        settled = _settled(study, top.width + 4)
    rate = _rate_limit(top, clopper_pearson_upper, study.confidence)
    growth = _excess(settled, top)

    def needed(spent: float) -> float:
        """Return the width at which failures fit into what is left of ε."""
        room = study.epsilon - spent
        return top.width + max(math.log2(rate * study.steps / room) / fall + growth, 0) if room > 0 else math.inf

    rare = rare_chance(study, math.ceil(needed(0)) + _FAR_WIDER)
    least = math.ceil(needed(rare)) + 1
    for width in range(least, least + _FAR_WIDER):
        if needed(rare + _steering_cost(top, rate, width)) + 1 <= width:
            break
    else:
        raise NoWidthError(Reason("steering costs too much"))

    for _ in range(2):
        check = _check(study, width, settled)
        # The samplers' far tails part mirrored pairs. What they do to steered ones is in the rate and the cost.
        rare = rare if study.steering else rare_chance(study, width)
        excess = max(_excess(check, top) - growth, 0)
        cost = _steering_cost(top, rate, width, _entropy_rate(check))
        short = needed(rare + cost) + excess - width
        if short <= 0 and not outruns(check):
            if not study.kind.rate_halves:
                _check_fixed_formats(study, width)
            evidence.update(rate=rate, rate_bits=top.width, failures=top.failures)
            return width, dict(evidence, mean_distance=check.mean, rare=rare, steering_cost=cost)
        if short > 3:
            break
        width += max(math.ceil(short), 0) + 1
    raise check.stalled(None if outruns(check) else Reason("distance not halving", ratio=2 ** min(excess, 1000)))
