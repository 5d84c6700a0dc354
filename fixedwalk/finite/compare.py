"""The theorem's bound beside the true distance, for a finite chain and a perturbed copy of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fixedwalk.distances.arrays import Array, Number, as_kind, as_lam, public_number
from fixedwalk.distances.finite import Space
from fixedwalk.finite.constants import lipschitz_of, neighbours, step_error_of
from fixedwalk.finite.longrun import check_mixes, closed_classes_of, multiply, threshold_time_of
from fixedwalk.finite.matrices import CheckedChains, as_chain, as_chains, as_floats
from fixedwalk.finite.round_chain import round_chain
from fixedwalk.finite.theorem import bounds_by_rounds, settling_time, theorem
from fixedwalk.support.checks import Option, Progress, check_real
from fixedwalk.support.errors import InputError
from fixedwalk.support.progress import shows_progress
from fixedwalk.support.results import BULK, Result

__all__ = ["ChainComparison", "ClosedClassGap", "CurvePoint", "closed_class_gaps", "compare_chains", "snapped"]


@dataclass(frozen=True)
class ClosedClassGap:
    """A closed class of the perturbed chain. States are numbered as in the ideal chain, from 0."""

    states: tuple[int, ...]
    period: int
    #: The distance from π that the chain keeps coming back to: that of the class's worst phase.
    gap: float
    #: The distance from π of the class's stationary law, which time averages follow.
    stationary_gap: float
    stationary: tuple[float, ...] = field(metadata=BULK)


@dataclass(frozen=True)
class CurvePoint:
    """The perturbed chain's true distance from π after `time` steps from the worst start, and its bound."""

    time: int
    distance: float
    bound: float
    worst_start: int


@dataclass(frozen=True, repr=False, eq=False)
class ChainComparison(Result):
    """What `compare_chains` found. All distances are Prohorov's, and states are the ideal chain's indices."""

    view: ClassVar[str] = "chain"

    ideal_states: int
    perturbed_states: int
    labels: tuple[str, ...] | None
    discrete_metric: bool
    #: Whether `delta` and `lipschitz` are exact Fractions. All else is computed in float64.
    exact: bool
    #: The most by which a row's sum missed 1 before it was scaled.
    rescaled: float
    lam: float
    delta: Number
    delta_state: int
    lipschitz: Number
    growth: float
    tau: int
    regime: str
    #: Proved: the distance from π is at most `bound` at every time from `bound_from` on.
    bound: float
    bound_from: int
    #: The true distance from π in the long run (the upper limit over time), from `worst_start`.
    gap: float
    worst_start: int
    epsilon: float
    t_epsilon: int
    #: The largest δ for which the theorem gives `epsilon`, and whether `delta` is within it.
    delta_allowed: float
    log2_delta_allowed: float
    guaranteed: bool
    closed_classes: tuple[ClosedClassGap, ...]
    curve: tuple[CurvePoint, ...]
    stationary: NDArray[np.float64] = field(metadata=BULK)


def closed_class_gaps(chains: CheckedChains, stationary: Array, space: Space) -> list[ClosedClassGap]:
    """Return the perturbed chain's closed classes, the farthest from π first. `space` holds floats.

    From any start the law approaches a mixture of the classes' phases, and a mixture is never farther from
    π than its farthest part. So the first class holds a worst start.
    """
    found = []
    for closed in closed_classes_of(as_floats(chains.perturbed)):
        states = chains.states[closed.states]
        phases = np.zeros((closed.period, len(stationary)))
        phases[closed.phases, states] = closed.stationary * closed.period
        gap = float(space.farthest(phases, stationary)[0])
        average = gap if closed.period == 1 else float(space.distance(phases.mean(axis=0), stationary))
        found.append(
            ClosedClassGap(tuple(states.tolist()), closed.period, gap, average, tuple(closed.stationary.tolist()))
        )
    return sorted(found, key=lambda ending: -ending.gap)


def _powers(matrix: Array, doublings: int, halves: bool) -> Iterator[tuple[int, Array]]:
    """Yield the powers 1, 2, 4, …, and with `halves` also 3, 6, 12, …, for one product each."""
    yield 1, matrix
    for k in range(1, doublings + 1):
        previous, matrix = matrix, multiply(matrix, matrix)
        yield 2**k, matrix
        if halves and k < doublings:
            yield 3 * 2 ** (k - 1), multiply(matrix, previous)


def snapped(lipschitz: float, space: Space) -> tuple[Number, Number]:
    """Return λ and C, with λC made exactly 1 if it differs from 1 only by the rounding of floats."""
    noise = 1e-12
    if space.table is not None and len(space.table) > 1:
        noise += 1e-15 * (space.lam + space.table.max()) / space.table[space.table > 0].min()
    if abs(space.lam * lipschitz - 1) <= min(noise, 1e-8):
        return Fraction(space.lam), 1 / Fraction(space.lam)
    return space.lam, lipschitz


def _with_rounded_copy(chains: CheckedChains, bits: int, method: str) -> CheckedChains:
    """Take the ideal chain, rounded, as the perturbed one. Past 53 bits everything becomes exact."""
    rounded = round_chain(chains.ideal, bits, method=method)
    exact = rounded.dtype == object
    return chains._replace(
        ideal=as_chain(as_kind(chains.ideal, exact)),
        perturbed=as_chain(rounded),
        distances=None if chains.distances is None else as_kind(chains.distances, exact),
    )


def _curve(
    chains: CheckedChains,
    stationary: Array,
    space: Space,
    bound_at: Callable[[int], float],
    until: int,
    progress: Progress,
) -> list[CurvePoint]:
    """Return the distance from π at times that grow geometrically, up to `until` at least. `space` holds floats."""
    doublings = (until - 1).bit_length()
    halves = doublings <= 12 or len(stationary) <= 200
    curve = []
    worst = 0
    for time, power in _powers(as_floats(chains.perturbed), doublings, halves):
        distance, worst = space.farthest(chains.widen(power), stationary, hint=worst)
        curve.append(CurvePoint(time, float(distance), bound_at(time), worst_start=int(chains.states[worst])))
        progress(len(curve), 2 * doublings if halves else doublings + 1)
    return curve


@shows_progress
def compare_chains(
    ideal: Any,
    perturbed: Any = None,
    distances: Any = None,
    lam: Number = 1,
    *,
    states: Any = None,
    bits: int | None = None,
    method: str | None = None,
    epsilon: float = 0.01,
    progress: Any = None,
) -> ChainComparison:
    """Apply the perturbation theorem to two finite chains, and compute the true distance beside its bound.

    Nothing is sampled. δ and C are exact for Fractions; otherwise distances carry an absolute error of about
    10^-15. Each matrix is an array, a SciPy sparse matrix, a data frame, or a text or ``.npy`` file, of up
    to 5,000 states. A row whose sum is within 10^-5 of 1 is scaled to 1. The work is about 3·log₂ τ + 10
    dense matrix products, so thousands of states take minutes.

    Parameters
    ----------
    ideal
        P, whose row x is the law of the step from x. It must have one closed class, and that aperiodic.
    perturbed
        P̂, on some or all of P's states. It may be periodic or reducible.
    distances
        The metric on P's states; by default 1 between any two.
    lam
        The distance λ that weighs as much as a probability of 1.
    states
        For each state of P̂, its index in P. Tables that name their states are matched by name instead.
    bits, method
        In place of `perturbed`: P rounded by `round_chain`, by default to the ``nearest`` rows.
    epsilon
        The distance from π that is wanted.

    Examples
    --------
    >>> found = compare_chains([[0.9, 0.1], [0.3, 0.7]], bits=8)
    >>> found.regime, found.tau, round(found.gap, 5), round(found.bound, 5)
    ('convergent', 2, 0.00243, 0.03998)
    """
    epsilon = check_real("epsilon", epsilon, above=0, below=1)
    scale = as_lam(lam, exact=False)
    if (perturbed is None) == (bits is None):
        raise InputError("give either a perturbed chain or the bits to round the ideal one to, but not both.")
    if bits is None and method is not None:
        raise InputError(
            Option("method"),
            " says how ",
            Option("bits"),
            " rounds, and a perturbed chain is not rounded; leave it out.",
        )
    if bits is None:
        chains = as_chains(ideal, perturbed, distances, states)
    elif states is not None:
        raise InputError(
            Option("states"),
            " has no meaning with ",
            Option("bits"),
            ", since rounding keeps every state; leave it out.",
        )
    else:
        chains = _with_rounded_copy(as_chains(ideal, ideal, distances), bits, "nearest" if method is None else method)
    advance = progress or (lambda done, total: None)
    advance(0, 0)

    exact = chains.ideal.dtype == object
    space = Space(chains.distances, as_lam(lam, exact))
    floats = Space(None if space.table is None else as_kind(space.table, exact=False), scale)
    matrix = as_floats(chains.ideal)
    stationary = check_mixes(matrix)
    pairs = neighbours(space.table, len(matrix))
    tau = threshold_time_of(matrix, stationary)

    error, delta_state = step_error_of(chains, space)
    delta = public_number(error, exact)
    lipschitz = public_number(lipschitz_of(chains.ideal, space, pairs), exact)
    if exact:
        lam = public_number(space.lam, exact)
    else:
        lam, lipschitz = snapped(float(lipschitz), space)

    allowed = theorem(lam=lam, lipschitz=lipschitz, tau=tau, epsilon=epsilon)
    t_epsilon = settling_time(tau, epsilon)
    bounds = bounds_by_rounds(lam, lipschitz, tau, delta)

    def bound_at(time: int) -> float:
        return bounds[min(time // tau, len(bounds) - 1)]

    closed = closed_class_gaps(chains, stationary, floats)
    curve = _curve(chains, stationary, floats, bound_at, until=4 * t_epsilon, progress=advance)
    return ChainComparison(
        ideal_states=len(matrix),
        perturbed_states=len(chains.states),
        labels=chains.labels,
        discrete_metric=space.table is None,
        exact=exact,
        rescaled=chains.rescaled,
        lam=scale,
        delta=delta,
        delta_state=delta_state,
        lipschitz=public_number(lipschitz, exact),
        growth=allowed.growth,
        tau=tau,
        regime=allowed.regime,
        bound=bounds[-1],
        bound_from=tau * (len(bounds) - 1),
        gap=closed[0].gap,
        worst_start=closed[0].states[0],
        epsilon=epsilon,
        t_epsilon=t_epsilon,
        delta_allowed=allowed.delta,
        log2_delta_allowed=allowed.log2_delta,
        guaranteed=delta <= allowed.delta,
        closed_classes=tuple(closed),
        curve=tuple(curve),
        stationary=stationary,
    )
