"""Estimates of how often a sampler's tails and flaws part a coupled pair.

Call everything inside `fixedwalk.theory.roundoff.working_context`.
"""

from __future__ import annotations

import itertools
import math

import gmpy2
import numpy as np
from gmpy2 import mpfr

from fixedwalk.chains.setup import Setup
from fixedwalk.samplers.base import BitSampler, Sampler
from fixedwalk.samplers.ideal import Exact, Rounded
from fixedwalk.samplers.normal import Distorted
from fixedwalk.theory.accuracy import Profile, normal_tail
from fixedwalk.theory.onestep import chi_density
from fixedwalk.theory.roundoff import Real

__all__ = ["follows_width", "normal_partings", "uniform_partings"]

#: Runs that count partings, or average their chance, see what happens in this share of steps or more.
_SEEN = 1e-4
#: Differing verdicts add about a quarter to the mirrors that an error causes.
_VERDICTS = 1.25


def follows_width(sampler: Sampler) -> bool:
    """Tell whether a sampler, as a machine was given it, tends to the ideal law as the machine widens."""
    return isinstance(sampler, Exact) or (isinstance(sampler, BitSampler) and sampler.bits is None)


def _per_radius(setup: Setup) -> float:
    """Return the chance of parting for each radius of error in W."""
    return _VERDICTS * setup.walk.lipschitz * setup.walk.radius


def normal_partings(setup: Setup, profile: Profile) -> Real:
    """Estimate the chance per step that the normal sampler parts a pair: all of a flaw, or else just the far tails."""
    n, sampler, sound = setup.n, setup.normal, follows_width(setup.machine.normal)
    # An error turns the step by error/√n, and moves the length across the void threshold.
    voids = 2 * chi_density(n, gmpy2.sqrt(mpfr(n)) / 2)
    gain = (_per_radius(setup) * (n - 1) / n + voids / 2) / math.sqrt(n)
    if isinstance(sampler, Distorted):
        # The mean excess beyond the clip is about 1/(clip + 2/clip). A scale cancels in S, and shows in voids alone.
        clip, scale = sampler.clip, mpfr(sampler.scale)
        excess = 0 if clip is None else n * normal_tail(clip) / (clip + 2 / (clip + 1.6))
        shifted = math.sqrt(n) * abs(sampler.shift) / scale
        return gain * (min(excess, gmpy2.sqrt(mpfr(excess))) + shifted) + voids * math.sqrt(n) / 4 * abs(1 - 1 / scale)
    groups = -(-n // profile.group)
    if isinstance(sampler, Exact | Rounded):
        return mpfr(0) if sound else gain * profile.at(1.0).error * math.sqrt(n / 3)
    # Errors that most steps have add in squares, and rarer ones one at a time. A typical one is half the largest.
    common, rare = mpfr(0), mpfr(0)
    typical = 0.5 if isinstance(sampler, BitSampler) else 1.0
    accuracies = (profile.at(math.sqrt(1 + 0.5 * k)) for k in itertools.count())
    inner, beyond = next(accuracies).error, mpfr(1)
    for outer, failure in accuracies:
        error, mass = typical * min(gmpy2.sqrt(inner * outer), 2), groups * (beyond - min(failure, beyond))
        last = error * gain >= 1 or outer >= 2 or failure > 0.99 * beyond or groups * failure < rare * 2.0**-10
        if last:
            mass = groups * beyond
        if not sound or groups * failure < _SEEN or last:
            if groups * failure > 1:
                common += mass * error * error
            else:
                rare += mass * min(error * gain, 1)
        if last:
            break
        inner, beyond = outer, failure
    return gain * gmpy2.sqrt(common) + rare


def uniform_partings(setup: Setup, profile: Profile) -> Real:
    """Estimate the same for the uniform sampler, from the mean error of U^(1/n)."""
    sampler, n = setup.uniform, setup.n
    if isinstance(sampler, BitSampler | Exact):
        unseen = _SEEN ** (1 / n) if follows_width(setup.machine.uniform) else 1.0
        return _per_radius(setup) * profile.at(1.0).error / 2 * unseen
    points = ((np.arange(4099) + 0.5) / 4099) ** n
    return mpfr(_per_radius(setup) * float(np.abs(sampler.cdf(points) - points).mean()))
