"""Estimates of partings that are too rare to count: from overflow, and from the samplers' tails and flaws."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpfr

from fixedwalk.ballwalk.proofs.accuracy import DEEPEST, AccuracyCurve, accuracy_curve, normal_tail
from fixedwalk.ballwalk.proofs.causes import PartingCause, follows_width
from fixedwalk.ballwalk.proofs.onestep import StepAnalysis, chi_density, setup_or_reason
from fixedwalk.ballwalk.proofs.roundoff import Real, working_context
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.samplers.base import BitSampler
from fixedwalk.samplers.ideal import Exact, Rounded
from fixedwalk.samplers.normal import Distorted

__all__ = ["RareFailures", "fixed_samplers", "rare_failures", "stray_chances"]

#: Runs that count partings, or average their chance, see what happens in this share of steps or more.
_SEEN = 1e-4
#: Differing verdicts add about a quarter to the mirrors that an error causes.
_VERDICTS = 1.25


@dataclass(frozen=True)
class RareFailures:
    """An estimate of the chance per step of partings that counting would miss.

    Attributes
    ----------
    rate, cause
        The sum of `terms`, and the largest of them in words, or None if there is none.
    terms
        The chance by cause.
    unknown
        What `rate` leaves out because nothing is known of it, or None.
    """

    rate: float
    cause: str | None
    terms: Mapping[str, float]
    unknown: str | None = None


def fixed_samplers(machine: Machine) -> list[str]:
    """Name the imperfect samplers that a greater width does not improve."""
    return [f"the {x.law} sampler {x.name}" for x in (machine.normal, machine.uniform) if not follows_width(x)]


def _per_radius(setup: Setup) -> float:
    """Return the chance of parting for each radius of error in W."""
    return _VERDICTS * setup.walk.lipschitz * setup.walk.radius


def _normal_partings(analysis: StepAnalysis, curve: AccuracyCurve) -> Real:
    """Estimate the chance per step that the normal sampler parts a pair: all of a flaw, or else just the far tails."""
    setup, n, t = analysis.setup, analysis.n, analysis.t
    sampler = setup.normal
    sound = follows_width(setup.machine.normal)
    # The chance of parting for each unit of error in Φ: it turns the step, and it moves R across the void threshold.
    turns = _per_radius(setup) * (n - 1) / n**1.5
    voids = chi_density(n, t) / (1 - analysis.void)
    gain = turns + voids / math.sqrt(n)

    if isinstance(sampler, Distorted):
        # The mean excess beyond a clip is close to 1/(clip + 2/(clip + 1.6)). A scale cancels in S, and shows in voids.
        clip, scale = sampler.clip, mpfr(sampler.scale)
        excess = mpfr(0) if clip is None else n * normal_tail(clip) / (clip + 2 / (clip + 1.6))
        clipped = (turns if (clip or 0) > t else gain) * min(excess, gmpy2.sqrt(excess))
        shifted = gain * math.sqrt(n) * abs(sampler.shift) / scale
        scaled = voids * t * abs(1 - 1 / scale)
        return clipped + shifted + scaled
    if isinstance(sampler, Exact | Rounded):
        return mpfr(0) if sound else gain * curve.at(1.0).error * math.sqrt(n / 3)

    # Errors that most steps have add in squares, and rarer ones one at a time.
    groups = analysis.groups
    common = rare = mpfr(0)
    for error, mass, beyond in _slices(curve, in_cells=isinstance(sampler, BitSampler)):
        if sound and groups * beyond > _SEEN:
            continue
        if groups * beyond > 1:
            common += groups * mass * error * error
        else:
            rare += groups * mass * min(error * gain, 1)
        if groups * beyond < rare / 1000:
            break
    return gain * gmpy2.sqrt(common) + rare


def _slices(curve: AccuracyCurve, in_cells: bool) -> Iterator[tuple[Real, Real, Real]]:
    """Yield typical errors from the least up, each with its probability and that of the larger ones.

    A sampler that works in cells typically errs by half as much as it can, and in its last cell by about 0.6/depth.
    """
    inner = curve.at(1.0).error
    beyond = mpfr(1)
    for depth in np.sqrt(np.arange(1, DEEPEST**2, 0.5)).tolist():
        outer, failure = curve.at(depth)
        error = gmpy2.sqrt(inner * outer)
        error = min(error / 2, 0.6 / depth) if in_cells else min(error, 2)
        if outer >= 2 or failure > 0.99 * beyond:
            yield error, beyond, mpfr(0)
            return
        yield error, beyond - failure, failure
        inner, beyond = outer, failure


def _uniform_partings(analysis: StepAnalysis, curve: AccuracyCurve) -> Real:
    """Estimate the same for the uniform sampler, from the mean error of U^(1/n)."""
    setup, sampler, n = analysis.setup, analysis.setup.uniform, analysis.n
    if isinstance(sampler, BitSampler | Exact):
        unseen = _SEEN ** (1 / n) if follows_width(setup.machine.uniform) else 1.0
        return _per_radius(setup) * curve.at(1.0).error / 2 * unseen
    points = ((np.arange(4099) + 0.5) / 4099) ** n
    return mpfr(_per_radius(setup) * float(np.abs(sampler.cdf(points) - points).mean()))


def rare_failures(walk: Any, machine: Machine | None = None) -> RareFailures:
    """Estimate the chance per step of partings that a count at a narrower width would miss.

    They come from overflow, from the far tails of a sampler that widens with the machine, and from the whole error of
    one that does not. Add the rate to a measured one. It is an estimate and no bound.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> rare = fw.rare_failures(fw.BallWalk(fw.cube(16)), fw.Machine(bits=60, normal="clipped:5"))
    >>> f"{rare.rate:.0e}", rare.cause
    ('8e-07', 'the flaw of the normal sampler clipped:5')
    """
    if isinstance(setup := setup_or_reason(walk, check_machine(machine)), str):
        return RareFailures(rate=0.0, cause=None, terms={}, unknown=setup)

    with working_context():
        analysis = StepAnalysis.of(setup)
        chances = {PartingCause("overflow", row): chance for row, chance in analysis.overflow_chances(0).items()}
        for law, estimate in (("normal", _normal_partings), ("uniform", _uniform_partings)):
            if curve := accuracy_curve(getattr(setup, law)):
                chances[PartingCause(law)] = estimate(analysis, curve)
        unknown = analysis.obstacle()

    ranked = sorted(chances, key=chances.__getitem__, reverse=True)
    terms = {cause.in_words(setup): min(chance, 1.0) for cause in ranked if (chance := float(chances[cause]))}
    rate = min(math.fsum(terms.values()), 1.0)
    return RareFailures(rate=rate, cause=next(iter(terms), None), terms=terms, unknown=unknown)


def stray_chances(walk: BallWalk, machine: Machine, reach: float) -> dict[str, float]:
    """Estimate, for each sampler that more bits do not improve, the chance that it puts a step out of `reach`."""
    n = walk.dimension
    chances = {}
    with working_context():
        for sampler in (machine.normal, machine.uniform):
            if follows_width(sampler) or (curve := accuracy_curve(sampler)) is None:
                continue
            if sampler.law == "normal":
                # An error in one normal turns the step by error/√n.
                tolerated = reach / walk.radius * math.sqrt(n)
                accuracies = (curve.at(1 + k / 16) for k in range(320))
                chance = n / curve.group * min((x.failure for x in accuracies if x.error <= tolerated), default=1)
            else:
                # U^(1/n) is steep near 0: below this point, its slope turns the sampler's error into more than reach.
                chance = min(curve.at(1.0).error * walk.radius / (n * reach), 1) ** (n / max(n - 1, 0.01))
            chances[f"the flaw of the {sampler.law} sampler {sampler.name}"] = float(chance)
    return chances
