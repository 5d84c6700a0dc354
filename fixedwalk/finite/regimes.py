"""How fast the tolerable δ falls with τ in each regime, computed on the counterexamples."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fixedwalk.distances.finite import Space
from fixedwalk.finite.compare import closed_class_gaps, snapped
from fixedwalk.finite.constants import lipschitz_of, neighbours, step_error_of
from fixedwalk.finite.counterexamples import counterexample
from fixedwalk.finite.longrun import check_mixes, threshold_time_of
from fixedwalk.finite.matrices import CheckedChains, as_chains
from fixedwalk.finite.theorem import theorem
from fixedwalk.support.checks import check_count, check_real
from fixedwalk.support.progress import shows_progress
from fixedwalk.support.results import Result

__all__ = ["RegimeExample", "RegimeFamily", "Regimes", "regimes"]

#: The gap of every member measured is above this, so each can be harmed by any smaller ε.
_MAX_EPSILON = 0.12


@dataclass(frozen=True)
class RegimeExample:
    """One counterexample. The δ that every such chain tolerates lies between the last two figures."""

    size: int
    tau: int
    lipschitz: float
    regime: str
    #: The step error and the long-run distance from π of the whole perturbation.
    delta: float
    gap: float
    #: The step error once the perturbation is thinned until the gap is just ε.
    delta_harmful: float
    #: The largest step error for which the theorem gives ε.
    delta_allowed: float


@dataclass(frozen=True)
class RegimeFamily:
    """A family's members, and the slope of log₂ of the harmful δ: against τ if `exponential`, else log₂ τ."""

    members: tuple[RegimeExample, ...]
    slope: float
    exponential: bool


@dataclass(frozen=True, repr=False, eq=False)
class Regimes(Result):
    """What `regimes` found, by the name of the regime."""

    view: ClassVar[str] = "regimes"

    epsilon: float
    families: dict[str, RegimeFamily]


def _member(family: str, size: int, epsilon: float) -> RegimeExample:
    from scipy.optimize import brentq

    pair = counterexample(family, size)
    chains = as_chains(pair.ideal, pair.perturbed, pair.distances)
    space = Space(chains.distances, pair.lam)
    stationary = check_mixes(chains.ideal)
    tau = threshold_time_of(chains.ideal, stationary)
    pairs = neighbours(space.table, len(stationary))
    lam, lipschitz = snapped(lipschitz_of(chains.ideal, space, pairs), space)
    allowed = theorem(lam=lam, lipschitz=lipschitz, tau=tau, epsilon=epsilon)

    def thinned(share: float) -> CheckedChains:
        return chains._replace(perturbed=(1 - share) * chains.ideal + share * chains.perturbed)

    @functools.cache
    def gap(share: float) -> float:
        return closed_class_gaps(thinned(share), stationary, space)[0].gap

    share = brentq(lambda share: gap(share) - epsilon, 0, 1, xtol=1e-15, rtol=1e-6)
    delta, harmful = (float(step_error_of(each, space)[0]) for each in (chains, thinned(share)))
    return RegimeExample(
        size=size,
        tau=tau,
        lipschitz=float(lipschitz),
        regime=allowed.regime,
        delta=delta,
        gap=gap(1),
        delta_harmful=harmful,
        delta_allowed=allowed.delta,
    )


@shows_progress
def regimes(*, epsilon: float = 0.1, sizes: int = 5, progress: Any = None) -> Regimes:
    """Find the step error δ that moves each counterexample's limit by `epsilon`, as its τ grows.

    The perturbed step is taken with some probability and the ideal step otherwise. That probability is
    tuned until the limit is `epsilon` from π. The δ of that chain falls like 1/τ, 1/τ² and 2^-τ in the
    three regimes, as the theorem's does. Nothing is sampled.

    Parameters
    ----------
    epsilon
        The harm, from 0.01 to 0.12. The smaller it is, the larger the τ at which the last two rates set in.
    sizes
        How many members of each family to take, from 2 to 7.

    Examples
    --------
    >>> round(regimes(sizes=2).families["divergent"].slope, 2)
    -1.0
    """
    epsilon = check_real("epsilon", epsilon, above=0.01, below=_MAX_EPSILON, closed=True)
    sizes = check_count("sizes", sizes, least=2, most=7)
    families: dict[str, RegimeFamily] = {}
    for name in ("convergent", "neutral", "divergent"):
        exponential = name == "divergent"
        members = []
        for k in range(sizes):
            members.append(_member(name, 4 + k if exponential else 8 * 2**k, epsilon))
            if progress:
                progress(len(families) * sizes + k + 1, 3 * sizes)
        # The rates are limits, so the slope is that between the two largest members.
        taus, deltas = np.array([(member.tau, member.delta_harmful) for member in members[-2:]]).T
        slope = np.diff(np.log2(deltas)) / np.diff(taus if exponential else np.log2(taus))
        families[name] = RegimeFamily(tuple(members), float(slope[0]), exponential)
    return Regimes(epsilon, families)
