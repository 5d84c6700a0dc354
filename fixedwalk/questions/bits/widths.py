"""The measured width: counted where the effort allows, and otherwise extrapolated."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.distances.confidence import clopper_pearson_upper
from fixedwalk.distances.kyfan import ky_fan
from fixedwalk.questions.bits.extrapolation import check_range, extrapolate, outruns, rare_chance
from fixedwalk.questions.bits.search import (
    CoupledRuns,
    NoWidthError,
    OutOfEffortError,
    PathStudy,
    approach,
    clamp,
    least_width,
)

__all__ = ["MeasuredWidth", "confirm", "count", "guess", "measure", "pilot"]

#: A confirmation has between these multiples of 1/ε pairs. Fewer could hardly pass, and more would gain little.
_FEWEST, _MOST = 16, 200
_MAX_CHAINS = 2**21
_MAX_LOOKS = 6
#: A confirmation of more work than this is judged in stages: (share of its pairs so far, share of its error rate).
_STAGED_WORK, _STAGES = 3e7, ((0.25, 0.125), (0.5, 0.25), (1, 0.625))
#: The length of the run at a format whose width was extrapolated.
_SHORT_STEPS = 128
_PILOT_STEPS, _PILOT_CHAINS, _PILOT_WIDTH = 32, 256, 20
#: Steering is given up if the normal's tails cost this many bits more than its failures.
_MOST_STEERING_BITS = 16


class MeasuredWidth(NamedTuple):
    """A measured width with its evidence, or None with the `cause`. `steering` names a steered coupling behind it."""

    bits: int | None = None
    extrapolated: bool = False
    evidence: Mapping[str, Any] | None = None
    steering: str | None = None
    cause: str | None = None


def _measured(study: PathStudy, bits: int, extrapolated: bool, **evidence: Any) -> MeasuredWidth:
    coupling = study.steering or study.kind.engine(study.family(bits)).couplings[0]
    return MeasuredWidth(bits, extrapolated, {"coupling": coupling, **evidence}, study.steering)


def _counted(probe: CoupledRuns, confidence: float) -> MeasuredWidth:
    """Return the width of a confirmation that passed."""
    study = probe.study
    if study.steering:
        distance = probe.pairs.distance(confidence, start=study.epsilon)
    else:
        distance = ky_fan(probe.distances, lam=study.kind.lam, confidence=confidence)
    return _measured(
        study,
        probe.width,
        extrapolated=False,
        chains=probe.chains,
        failures=probe.pairs.failures(study.epsilon),
        parted=probe.partings,
        steering_cost=probe.pairs.cost(study.epsilon),
        distance=distance.estimate,
        distance_upper=distance.upper,
    )


def _confirmation_size(study: PathStudy, width: int) -> int | None:
    """Return how many pairs a confirmation has, or None if counting costs too much."""
    fewest = math.ceil(max(_FEWEST, -5 * math.log1p(-study.confidence)) / study.epsilon)
    affordable = study.affordable(width) / study.steps
    if fewest > min(affordable / 2, _MAX_CHAINS):
        return None
    return clamp(min(_MOST / study.epsilon, affordable / 6), fewest, _MAX_CHAINS)


def _passes(probe: CoupledRuns, confidence: float) -> bool:
    """Judge a confirmation. A machine that never moved does not pass, however near a slow ideal chain stayed."""
    return probe.within_epsilon(confidence) and (probe.activity.moves > 0 or not probe.study.kind.should_move())


def _confirmation(
    study: PathStudy, width: int, chains: int, confidence: float, *, last: bool
) -> tuple[CoupledRuns, MeasuredWidth | None]:
    """Run up to so many fresh pairs. Return them, and the width if they confirm it.

    The stages share the error rate, and giving up early can only withhold a pass.
    """
    costly = chains * study.steps * study.effort / study.affordable(width) > _STAGED_WORK
    probe = None
    for share_of_pairs, share_of_error in _STAGES if costly else [(1, 1)]:
        wanted = math.ceil(share_of_pairs * chains) - (probe.chains if probe else 0)
        more = study.probe(width, study.steps, wanted, last=last)
        probe = probe.joined(more) if probe else more
        stage_confidence = 1 - (1 - confidence) * share_of_error
        if _passes(probe, stage_confidence):
            return probe, _counted(probe, stage_confidence)
        if probe.pairs.chance(study.epsilon) > study.epsilon:
            break
    assert probe
    return probe, None


def _confidences(study: PathStudy) -> Iterator[float]:
    """Yield the confidence of one look after another. Their error rates sum to the study's."""
    return (1 - (1 - study.confidence) / 2**look for look in itertools.count(1))


def _shift(probe: CoupledRuns, chains: int, confidence: float) -> int:
    """Guess how many more bits would let so many pairs pass, if failures and steering's cost halve with each."""
    epsilon = probe.study.epsilon
    allowed = bisect.bisect(range(chains), epsilon, key=lambda k: clopper_pearson_upper(k, chains, confidence)) - 1
    chance = max(allowed, 0.5) / chains
    bits = probe.shortfall(chance)
    if cost := probe.pairs.usual_cost(epsilon):
        bits = np.logaddexp2(bits, math.log2(cost / chance))
    # A width that would just fail on average is worth a try.
    return math.ceil(bits - 0.4)


def count(
    study: PathStudy, start: int, expected: int, *, last: bool = False, confidences: Iterator[float] | None = None
) -> MeasuredWidth:
    """Search from `start` on whole paths, then confirm on fresh ones, sized for a width near `expected`.

    Each confirmation is at a width chosen before it is run, and they share the error rate. So the chance that the
    answer misses ε is at most 1 − confidence, whatever the search did. Counts for one answer share `confidences`.
    """
    chains = _confirmation_size(study, expected)
    if chains is None:
        raise OutOfEffortError
    probe = approach(study, start, study.steps, lambda _: clamp(chains // 8, 64, 2 * _PILOT_CHAINS), last=last)
    low = least_width(study.family)
    best = MeasuredWidth()
    for look, confidence in zip(range(_MAX_LOOKS), confidences or _confidences(study), strict=False):
        shift = _shift(probe, chains, confidence)
        # Few events say little, so later looks move less.
        width = max(probe.width + (max(shift, -1) if look else shift), low)
        if best.bits and width >= best.bits:
            break
        try:
            probe, confirmed = _confirmation(study, width, chains, confidence, last=last)
        except OutOfEffortError:
            if best.bits:
                break
            raise
        if confirmed:
            best = confirmed
        else:
            # If the machine failed only for being frozen, nothing tells how many bits it lacks.
            frozen = not probe.activity.moves and probe.within_epsilon(confidence)
            low = 2 * width if frozen else width + 1
    if not best.bits:
        raise probe.stalled()
    return best


def confirm(study: PathStudy, width: int, extrapolated: bool) -> None:
    """Run one machine itself, for as long as its width was run. Raise `NoWidthError` unless it does as expected."""
    if extrapolated:
        check_range(study, width)
        steps = min(study.steps, _SHORT_STEPS)
        probe = study.probe(width, steps, _pilot_chains(study, width, steps))
        if outruns(probe):
            raise probe.stalled()
        return
    # Most formats are far wider than they need be, and the few pairs of which none may fail will do.
    confidence = (1 + study.confidence) / 2
    fewest = math.ceil(math.log1p(-confidence) / math.log1p(-study.epsilon)) + 1
    for chains in filter(None, (fewest, _confirmation_size(study, width))):
        probe = study.probe(width, study.steps, chains)
        if _passes(probe, confidence):
            return
    raise probe.stalled()


def _pilot_chains(study: PathStudy, width: int, steps: int) -> int:
    return clamp(study.affordable(width) / 40 / steps, 24, _PILOT_CHAINS)


def pilot(study: PathStudy, start: int = _PILOT_WIDTH) -> CoupledRuns:
    """Find, on short paths, a width at which some pairs fail."""
    steps = min(study.steps, _PILOT_STEPS)
    return approach(study, start, steps, lambda width: _pilot_chains(study, width, steps))


def guess(probe: CoupledRuns) -> int:
    """Predict the whole run's width from a pilot, with no check."""
    study = probe.study
    width = math.ceil(probe.width + probe.shortfall(study.epsilon) + math.log2(study.steps / probe.steps))
    if study.steering is None:
        return width
    # What the normal's tails cost a steered run is known beforehand. It may have half of ε.
    widths = range(max(width, least_width(study.family)), max(width, 0) + _MOST_STEERING_BITS)
    return next((bits for bits in widths if study.steering_tail(bits) <= study.epsilon / 2), widths.stop)


def _measure_from(first: CoupledRuns, confidences: Iterator[float]) -> MeasuredWidth:
    """Measure under one coupling, from its pilot."""
    study = first.study
    expected = max(guess(first), first.width)
    # Counting needs no help: it sees any failure that is common enough to matter.
    with contextlib.suppress(OutOfEffortError):
        start = first.width + round(math.log2(study.steps / first.steps))
        return count(study, start, expected, confidences=confidences)
    rare_chance(study, expected + 16)
    check_range(study, expected)
    study = study.part("extrapolation")
    if (standing_in := study.kind.for_long_runs()) is not study.kind:
        study = study.part("spread", kind=standing_in)
        first = pilot(study)
    bits, evidence = extrapolate(study, first)
    return _measured(study, bits, extrapolated=True, **evidence)


def measure(study: PathStudy) -> MeasuredWidth:
    """Return the least width at which the whole run is shown to be within ε.

    The coupling whose pilot promises fewest bits goes first. Another follows only if it promises fewer than were found.
    """
    if fault := study.kind.ideal_fault():
        return MeasuredWidth(cause=fault)
    try:
        own = pilot(study)
    except NoWidthError as error:
        return MeasuredWidth(cause=error.args[0])
    pilots = [own]
    for steering in study.kind.engine(study.family(own.width)).steered_couplings:
        with contextlib.suppress(NoWidthError):
            pilots.append(pilot(study.part(steering, steering=steering), own.width))

    confidences = _confidences(study)
    best = MeasuredWidth()
    for first in sorted(pilots, key=guess):
        # An extrapolated width has a bit more than its pilot promises.
        if best.bits and guess(first) + best.extrapolated >= best.bits:
            break
        try:
            found = _measure_from(first, confidences)
            best = min(best, found, key=lambda width: width.bits or math.inf)
        except NoWidthError as error:
            if first is own and not best.bits:
                best = MeasuredWidth(cause=error.args[0])
    return best
