"""The measured width: counted where the effort allows, and otherwise extrapolated."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fixedwalk.ballwalk.proofs.steering import tail_chance
from fixedwalk.distances.confidence import clopper_pearson_upper
from fixedwalk.distances.kyfan import ky_fan
from fixedwalk.questions.bits.extrapolation import check_range, extrapolate, outruns, rare_chance
from fixedwalk.questions.bits.search import (
    CoupledRuns,
    Family,
    NoWidthError,
    OutOfEffortError,
    PathStudy,
    approach,
    least_width,
    stalled_search,
)
from fixedwalk.runs.machine import Machine

__all__ = ["MeasuredWidth", "confirm", "count", "guess", "measure", "pilot"]

#: A confirmation has between these multiples of 1/ε pairs. Fewer could hardly pass, and more would gain little.
_FEWEST, _MOST = 16, 200
_MAX_CHAINS = 2**21
_MAX_LOOKS = 6
#: A confirmation of more work than this is judged in stages: (share of its pairs so far, share of its error rate).
_STAGED_WORK, _STAGES = 3e7, ((1 / 4, 1 / 8), (1 / 2, 1 / 4), (1, 5 / 8))
#: The length of the run at a format whose width was extrapolated.
_SHORT_STEPS = 128
_PILOT_STEPS, _PILOT_CHAINS, _PILOT_WIDTH = 32, 256, 20
#: Steering is given up if the normal's tails cost this many bits more than its failures.
_MOST_STEERING_BITS = 16


@dataclass(frozen=True)
class MeasuredWidth:
    """A measured width with its evidence, or None with the `cause`. `steering` names a steered coupling behind it."""

    bits: int | None
    extrapolated: bool = False
    evidence: Mapping[str, Any] | None = None
    cause: str | None = None
    steering: str | None = None


def _confirmation_size(study: PathStudy, family: Family, width: int) -> int | None:
    """Return how many pairs a confirmation has, or None if counting costs too much."""
    fewest = math.ceil(max(_FEWEST, -5 * math.log1p(-study.confidence)) / study.epsilon)
    cost, each_step = study.cost(family(width)), study.effort / study.steps
    if 2 * fewest * cost > each_step or fewest > _MAX_CHAINS:
        return None
    return int(max(fewest, min(_MOST / study.epsilon, each_step / 6 / cost, _MAX_CHAINS)))


def _most_failures(chains: int, epsilon: float, confidence: float) -> int:
    """Return the most failures with which the upper confidence limit is still within ε."""
    return bisect.bisect(range(chains), epsilon, key=lambda k: clopper_pearson_upper(k, chains, confidence)) - 1


def _within_epsilon(study: PathStudy, probe: CoupledRuns, confidence: float) -> bool:
    if probe.steered is not None:
        return probe.steered.chance(study.epsilon, confidence) <= study.epsilon
    return probe.failures <= _most_failures(probe.chains, study.epsilon, confidence)


def _passes(study: PathStudy, probe: CoupledRuns, confidence: float) -> bool:
    """Judge a confirmation. A machine that never moved does not pass, however near a slow ideal chain stayed."""
    return _within_epsilon(study, probe, confidence) and (probe.activity.moves > 0 or not study.kind.should_move())


def _coupling_name(study: PathStudy, machine: Machine) -> str:
    return study.steering or study.kind.engine(machine).couplings[0]


def _counted(study: PathStudy, family: Family, probe: CoupledRuns, confidence: float) -> MeasuredWidth:
    """Return the width of a confirmation that passed."""
    if probe.steered is None:
        distance = ky_fan(probe.distances, lam=study.kind.lam, confidence=confidence)
        failures = probe.failures
        steering_cost = 0.0
    else:
        distance = probe.steered.distance(confidence, start=study.epsilon)
        failures = probe.steered.failures(study.epsilon)
        steering_cost = probe.steered.cost(study.epsilon)
    evidence = {
        "coupling": _coupling_name(study, family(probe.width)),
        "chains": probe.chains,
        "failures": failures,
        "parted": probe.partings,
        "steering_cost": steering_cost,
        "distance": distance.estimate,
        "distance_upper": distance.upper,
    }
    return MeasuredWidth(probe.width, False, evidence, steering=study.steering)


def _hopeless(study: PathStudy, probe: CoupledRuns) -> bool:
    """Tell whether the pairs so far fail so often that more would hardly pass."""
    chance = probe.failures / probe.chains if probe.steered is None else probe.steered.chance(study.epsilon)
    return chance > study.epsilon


def _confirmation(
    study: PathStudy, family: Family, width: int, chains: int, confidence: float, *, last: bool
) -> tuple[CoupledRuns, MeasuredWidth | None]:
    """Run up to so many fresh pairs. Return them, and the width if they confirm it.

    The stages share the error rate, and giving up early can only withhold a pass.
    """
    costly = chains * study.steps * study.cost(family(width)) > _STAGED_WORK
    probe = None
    for share_of_pairs, share_of_error in _STAGES if costly else [(1, 1)]:
        wanted = math.ceil(share_of_pairs * chains) - (probe.chains if probe else 0)
        more = study.probe(family, width, study.steps, wanted, last=last)
        probe = probe.joined(more) if probe else more
        stage_confidence = 1 - (1 - confidence) * share_of_error
        if _passes(study, probe, stage_confidence):
            return probe, _counted(study, family, probe, stage_confidence)
        if _hopeless(study, probe):
            break
    assert probe is not None
    return probe, None


def _confidences(study: PathStudy) -> Iterator[float]:
    """Yield the confidence of one look after another. Their error rates sum to the study's."""
    return (1 - (1 - study.confidence) / 2**look for look in itertools.count(1))


def count(
    study: PathStudy,
    family: Family,
    start: int,
    expected: int,
    *,
    last: bool = False,
    confidences: Iterator[float] | None = None,
) -> MeasuredWidth:
    """Search from `start` on whole paths, then confirm on fresh ones, sized for a width near `expected`.

    Each confirmation is at a width chosen before it is run, and they share the error rate. So the chance that the
    answer misses ε is at most 1 − confidence, whatever the search did. Counts for one answer share `confidences`.
    """
    chains = _confirmation_size(study, family, expected)
    if chains is None:
        raise OutOfEffortError("counting would take more than the effort allowed")
    probe = approach(
        study, family, start, study.steps, lambda _: min(max(chains // 8, 64), 2 * _PILOT_CHAINS), last=last
    )
    low, best = least_width(family), None
    for look, confidence in zip(range(_MAX_LOOKS), confidences or _confidences(study), strict=False):
        allowed = _most_failures(chains, study.epsilon, confidence)
        # A width that would just fail on average is worth a try. Few events say little, so later looks move less.
        shift = math.ceil(probe.shortfall_with_cost(max(allowed, 0.5) / chains, study.epsilon) - 0.4)
        width = max(probe.width + (max(shift, -1) if look else shift), low)
        if best is not None and best.bits is not None and width >= best.bits:
            break
        try:
            probe, confirmed = _confirmation(study, family, width, chains, confidence, last=last)
        except OutOfEffortError:
            if best is None:
                raise
            break
        if confirmed is not None:
            best = confirmed
        elif not probe.activity.moves and _within_epsilon(study, probe, confidence):
            # The machine was frozen, and nothing tells how many bits it lacks.
            low = 2 * width
        else:
            low = width + 1
    if best is None:
        raise stalled_search(family, probe)
    return best


def confirm(study: PathStudy, machine: Machine, extrapolated: bool) -> None:
    """Run one machine itself, for as long as its width was run. Raise `NoWidthError` unless it does as expected."""

    def family(_: int) -> Machine:
        return machine

    if extrapolated:
        check_range(study, machine)
        steps = min(study.steps, _SHORT_STEPS)
        probe = study.probe(family, machine.width, steps, _pilot_chains(study, machine, steps))
        if outruns(study, probe):
            raise stalled_search(family, probe)
        return

    # Most formats are far wider than they need be, and the few pairs of which none may fail will do.
    confidence = (1 + study.confidence) / 2
    fewest = math.ceil(math.log1p(-confidence) / math.log1p(-study.epsilon)) + 1
    for chains in filter(None, (fewest, _confirmation_size(study, family, machine.width))):
        probe = study.probe(family, machine.width, study.steps, chains)
        if _passes(study, probe, confidence):
            return
    raise stalled_search(family, probe)


def _pilot_chains(study: PathStudy, machine: Machine, steps: int) -> int:
    return int(min(max(study.effort / 40 / (steps * study.cost(machine)), 24), _PILOT_CHAINS))


def pilot(study: PathStudy, family: Family, start: int = _PILOT_WIDTH) -> CoupledRuns:
    """Find, on short paths, a width at which some pairs fail."""
    steps = min(study.steps, _PILOT_STEPS)
    return approach(study, family, start, steps, lambda width: _pilot_chains(study, family(width), steps))


def guess(study: PathStudy, family: Family, probe: CoupledRuns) -> int:
    """Predict the whole run's width from a pilot, with no check."""
    width = math.ceil(probe.width + probe.shortfall(study.epsilon) + math.log2(study.steps / probe.steps))
    if study.steering is None:
        return width

    # What the normal's tails cost a steered run is known beforehand. It may have half of ε.
    widths = range(max(width, least_width(family)), max(width, 0) + _MOST_STEERING_BITS)
    allowed = study.epsilon / 2 / study.steps
    return next((bits for bits in widths if tail_chance(study.kind.walk, family(bits)) <= allowed), widths.stop)


def _measure_from(study: PathStudy, family: Family, first: CoupledRuns, confidences: Iterator[float]) -> MeasuredWidth:
    """Measure under one coupling, from its pilot."""
    expected = max(guess(study, family, first), first.width)
    # Counting needs no help: it sees any failure that is common enough to matter.
    with contextlib.suppress(OutOfEffortError):
        start = first.width + round(math.log2(study.steps / first.steps))
        return count(study, family, start, expected, confidences=confidences)
    rare_chance(study, family, expected + 16)
    check_range(study, family(expected))
    study = study.part("extrapolation")
    if (standing_in := study.kind.for_long_runs()) is not study.kind:
        study = study.part("spread", kind=standing_in)
        first = pilot(study, family)
    bits, evidence = extrapolate(study, family, first)
    return MeasuredWidth(
        bits, True, {"coupling": _coupling_name(study, family(bits)), **evidence}, steering=study.steering
    )


def measure(study: PathStudy, family: Family) -> MeasuredWidth:
    """Return the least width at which the whole run is shown to be within ε.

    The coupling whose pilot promises fewest bits goes first. Another follows only if it promises fewer than were found.
    """
    if fault := study.kind.ideal_fault():
        return MeasuredWidth(None, cause=fault)
    try:
        pilots = [(study, pilot(study, family))]
    except NoWidthError as error:
        return MeasuredWidth(None, cause=str(error))
    for steering in study.kind.engine(family(pilots[0][1].width)).steered_couplings:
        steered = study.part(steering, steering=steering)
        with contextlib.suppress(NoWidthError):
            pilots.append((steered, pilot(steered, family, pilots[0][1].width)))

    promised = [(guess(each, family, first), each, first) for each, first in pilots]
    confidences = _confidences(study)
    best, cause = MeasuredWidth(None), None
    for promise, each, first in sorted(promised, key=lambda entry: entry[0]):
        # An extrapolated width has a bit more than its pilot promises.
        if best.bits is not None and promise + best.extrapolated >= best.bits:
            break
        try:
            found = _measure_from(each, family, first, confidences)
        except NoWidthError as error:
            cause = str(error) if each is study else cause
            continue
        if best.bits is None or (found.bits is not None and found.bits < best.bits):
            best = found
    return MeasuredWidth(None, cause=cause) if best.bits is None else best
