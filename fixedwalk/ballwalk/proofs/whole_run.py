"""Theorems 1 and 3 of docs/proofs.md, and the bound on the last draw. The names of terms are theirs.

Figures are float64. No term cancels unless it has a slack of its own, so `MARGIN` covers their evaluation.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from fixedwalk.ballwalk.proofs.cells import Figures, chi_below
from fixedwalk.ballwalk.proofs.onestep import chi_density
from fixedwalk.ballwalk.proofs.proposal import ProposalBound
from fixedwalk.ballwalk.proofs.roundoff import MARGIN, rounded_up, working_context
from fixedwalk.ballwalk.proofs.scope import SIGNED_ROUNDINGS, cube_fault, exact_sum_fault, symmetry_fault
from fixedwalk.samplers.streams import MAX_ATTEMPTS

__all__ = [
    "ErrorSplit",
    "RunBound",
    "Steering",
    "body_terms",
    "cube_terms",
    "default_steering",
    "evenness_fault",
    "last_draw_bound",
    "lengths_to_try",
    "make_split",
    "run_bound",
]

#: The numbers of outer cells, and of low cells of the uniform, that are tried.
_COUNTS = np.unique(np.rint(2 ** (np.arange(25) / 2)))
#: Each event that a parameter can make as rare as we please is given this share of ε.
_SHARE = 0.01
#: Allowed for SciPy's incomplete gamma function, relatively.
_CDF_SLACK = 2.0**-30
#: The least ε is found to within this many bits.
_RESOLUTION = 2.0**-10
#: Nothing is claimed of longer runs. Theorems 1 and 3 are vacuous long before, at any width that they cover.
_MOST_STEPS = 10**200

#: What each way of failing adds to the whole run's bound.
Terms: TypeAlias = dict[str, Figures]


class RunBound(NamedTuple):
    """A proved distance between whole paths, rounded up, and the terms of the chance of failure behind it."""

    distance: float
    terms: Mapping[str, float]


class ErrorSplit(NamedTuple):
    """One way to split Ŵ − W into the arithmetic's error, the samplers' error and rare failures.

    Attributes
    ----------
    outer, low, length
        K, k and ρ. K and k may be arrays that broadcast, and then so are the figures that depend on them.
    error, mean_error
        d and M.
    chances
        The chances per step that need no η.
    """

    outer: Figures
    low: Figures
    length: float
    error: float
    mean_error: Figures
    chances: Terms


class Steering(NamedTuple):
    """κ and r₀: the share of an offset that a turn may leave, and the shortest step that is turned."""

    remainder: float
    shortest: float


def _void_chance(proposal: ProposalBound, excess: float) -> float:
    """Bound the chance that a step's attempts are void on just one side, or may be, up to the length t + `excess`."""
    n = proposal.n
    low, high = proposal.threshold - proposal.band, proposal.threshold + excess
    with working_context():
        peak = float(chi_density(n, min(max(math.sqrt(n - 1), low), high)))
    difference = chi_below(n, high) * (1 + _CDF_SLACK) - chi_below(n, low) * (1 - _CDF_SLACK)
    between = min(difference, (excess + proposal.band) * peak)
    doubtful = (between + 2 * proposal.cells.shift(n, high)) / (1 - proposal.void)
    return float(doubtful + proposal.void**MAX_ATTEMPTS + proposal.frozen)


def make_split(proposal: ProposalBound, outer: Figures, low: Figures, excess: float) -> ErrorSplit:
    """Split at K = `outer`, k = `low` and ρ = t + `excess`, which is at least the band w."""
    n, cells = proposal.n, proposal.cells
    length = proposal.threshold + excess
    turn = cells.mean_error(n, outer) / (length * (1 - proposal.void))
    chances = {
        "void": _void_chance(proposal, excess),
        "tail": cells.tail_chance(n, outer, cells.blur(n, outer)),
        "overflow": proposal.overflow,
    }
    mean_error = proposal.radius * (proposal.uniform_step + turn)
    return ErrorSplit(outer, low, length, error=proposal.error(length), mean_error=mean_error, chances=chances)


def _far_chance(proposal: ProposalBound, split: ErrorSplit, reach: float, offset: float) -> Figures:
    """Bound the chance that the samplers' error is more than what an `offset` leaves of `reach`."""
    n, r, cells, low = proposal.n, proposal.radius, proposal.cells, split.low
    # The root of U moves most in the lowest cell that is kept.
    root_error = r * ((low + 1) * proposal.uniform_step) ** (1 / n) * -np.expm1(np.log1p(-1 / (low + 1.0)) / n)
    room = split.length / r * (reach * (1 - MARGIN) - (offset + root_error) * (1 + MARGIN))
    log_ratio = np.minimum(1 + 2 * np.log(math.sqrt(n) * cells.deviation(split.outer) / room), 0)
    # A smaller exponent only weakens Chernoff's bound, and this one cannot overflow.
    exponent = np.minimum(2 * room * cells.density(split.outer), 1e100) ** 2
    chance = low * proposal.uniform_step + np.exp(log_ratio * exponent) / (1 - proposal.void)
    return np.where(room > 0, chance, np.inf)


def _over(steps: float, chances: Terms) -> Terms:
    return {name: steps * chance for name, chance in chances.items()}


@np.errstate(all="ignore")
def body_terms(proposal: ProposalBound, steps: float, reach: float, split: ErrorSplit) -> Terms:
    """Return the terms of Theorem 3, for η = `reach`."""
    n, r = proposal.n, proposal.radius
    normal_crossings = (math.pi + 2) * n**2 * proposal.cells.mass / (1 - proposal.void)
    chances = {
        "far": _far_chance(proposal, split, reach, split.error),
        "move": n * (split.error + split.mean_error) / r,
        "band": 2 * n * split.error / r + normal_crossings + 4 * proposal.uniform_step,
    }
    return _over(steps, split.chances | chances)


def _grid_step(proposal: ProposalBound) -> float:
    return math.ldexp(1.0, proposal.setup.step_exponent("Y"))


def _unevenness(proposal: ProposalBound) -> float:
    """Return J − 1. No point of the grid is ever more than J times as likely as under the uniform law."""
    return float(np.expm1(proposal.n * math.log1p(_grid_step(proposal) / 2)))


def _bias_chance(proposal: ProposalBound) -> float:
    """Bound the chance that stochastic rounding decides otherwise in a step than it would with endless random bits."""
    chance = 0.0
    for row, roundings in SIGNED_ROUNDINGS.items():
        rule = proposal.setup.rules[row]
        if rule.stochastic:
            attempts = 1 / (1 - proposal.machine_void) if row == "Phi" else 1
            chance += proposal.n * roundings * attempts * 2.0**-rule.random_bits
    return chance


@np.errstate(all="ignore")
def cube_terms(
    proposal: ProposalBound, steps: float, reach: float, split: ErrorSplit, steering: Steering | None
) -> Terms | None:
    """Return the terms of Theorem 1, or None if `steering` is not allowed. Without it, offsets are mirrored."""
    from scipy.special import betaincc

    n, r, lipschitz = proposal.n, proposal.radius, proposal.setup.walk.lipschitz
    if steering is None:
        offset = split.error
        remainders = turning = 0.0
        offset_chance = lipschitz * offset
    else:
        share, shortest = steering
        if not (0 < share < 1 and 0 < shortest < r):
            return None
        offset = split.error / (1 - share)
        if not offset * (1 + MARGIN) <= share * shortest / 2:
            return None
        remainders = share * offset * (math.sqrt(n) * r + n * reach) / (shortest - offset)
        turning = offset * math.sqrt(n + 1) / (2 * shortest)
        cosine = (share - offset / (2 * shortest)) * (1 - _CDF_SLACK)
        offset_chance = (shortest / r) ** n + betaincc(0.5, (n - 1) / 2, cosine**2)

    crowding = 1 + _unevenness(proposal)
    wait = math.exp(math.sqrt(n) * (r + proposal.worst_error))
    on_faces = n * _grid_step(proposal) * (0.5 + lipschitz * reach)
    chances = {
        "far": _far_chance(proposal, split, reach, offset),
        "mirror": lipschitz * crowding * wait * split.mean_error,
        "offset": offset_chance,
        "verdict": crowding * (math.sqrt(n) * (split.error + split.mean_error) / 2 + remainders + on_faces),
        "bias": _bias_chance(proposal),
    }
    return _over(steps, split.chances | chances) | {"entropy": math.sqrt(steps) * turning}


def lengths_to_try(proposal: ProposalBound, negligible: float) -> list[float]:
    """Return values of ρ − t: the least, and the one that adds a `negligible` chance of failure."""
    from scipy.special import gammaincinv

    excess = math.sqrt(2 * gammaincinv(proposal.n / 2, proposal.void + negligible)) - proposal.threshold
    return [proposal.band, excess] if excess > proposal.band else [proposal.band]


def default_steering(proposal: ProposalBound, negligible: float) -> Steering:
    """Return the κ and r₀ that each add a `negligible` chance of failure."""
    from scipy.special import betainccinv

    n = proposal.n
    return Steering(math.sqrt(betainccinv(0.5, (n - 1) / 2, negligible)), proposal.radius * negligible ** (1 / n))


def _least_terms(candidates: Iterable[Terms]) -> tuple[float, dict[str, float]]:
    """Return the least sum over all choices, and its terms."""
    least = math.inf
    chosen: dict[str, float] = {}
    for terms in candidates:
        totals = np.fmin(sum(terms.values()), np.inf)  # NaN proves nothing.
        place = np.unravel_index(totals.argmin(), totals.shape)
        if totals[place] < least:
            least = float(totals[place])
            chosen = {name: _entry(term, totals.shape, place) for name, term in terms.items()}
    return least, chosen


def _entry(term: Figures, shape: tuple[int, ...], place: tuple[np.intp, ...]) -> float:
    return float(np.broadcast_to(term, shape)[place] if isinstance(term, np.ndarray) else term)


@np.errstate(all="ignore")
def run_bound(theorem: str, proposal: ProposalBound, steps: int, lam: float, wanted: float | None = None) -> RunBound:
    """Bisect for the least ε that is at least its own chance of failure. Whatever ε is tried gives a true bound.

    The `theorem` is ``body``, or ``cube`` for a proposal without an `evenness_fault`. If a distance is `wanted`,
    stop once it is settled whether the whole search would reach it.
    """
    length = float(min(steps, _MOST_STEPS))
    outer = _COUNTS[proposal.cells.mass * _COUNTS < 0.25][:, None]
    low = np.append(0.0, _COUNTS[proposal.uniform_step * _COUNTS < 1])
    shortest = make_split(proposal, outer, low, proposal.band)

    def choices(epsilon: float) -> Iterator[Terms]:
        negligible = _SHARE * epsilon / length
        for excess in lengths_to_try(proposal, negligible):
            split = shortest if excess == proposal.band else make_split(proposal, outer, low, excess)
            if theorem == "body":
                yield body_terms(proposal, length, lam * epsilon, split)
                continue
            for steering in (None, default_steering(proposal, negligible)):
                if terms := cube_terms(proposal, length, lam * epsilon, split, steering):
                    yield terms

    best = RunBound(1.0, {})
    # These are logarithms of ε. Both theorems have a term of at least Tq/2.
    bottom = math.log2(length * proposal.uniform_step) - 1
    top = 0.0
    while top - bottom > _RESOLUTION:
        # Every later ε is above 2**bottom, and no distance is below its own ε.
        if wanted is not None and (best.distance <= wanted or 2**bottom >= wanted):
            break
        middle = (bottom + top) / 2
        epsilon = 2**middle
        chance, terms = _least_terms(choices(epsilon))
        if chance <= epsilon:
            top = middle
        else:
            bottom = middle
        if (distance := rounded_up(max(chance, epsilon))) < best.distance:
            best = RunBound(distance, terms)
    return best


def evenness_fault(proposal: ProposalBound) -> str | None:
    """Check what Lemma 3 needs, and with it Theorem 1 and the bound on the last draw."""
    setup = proposal.setup
    fault = cube_fault(setup) or exact_sum_fault(setup) or symmetry_fault(setup)
    if fault is None and (proposal.radius + proposal.worst_error) * (1 + MARGIN) > 1:
        return "a step may be longer than 1"
    return fault


@np.errstate(all="ignore")
def last_draw_bound(proposal: ProposalBound, steps: int, lam: float) -> float:
    """Bound the distance of the last draw from the uniform law, for a proposal without an `evenness_fault`."""
    if steps > _MOST_STEPS:
        return 1.0
    to_grid = _grid_step(proposal) * math.sqrt(proposal.n) / (2 * lam)
    # The chance of overflow may be too small for a float64, and yet matter in a long enough run.
    each_step = max(proposal.overflow, sys.float_info.min) + _bias_chance(proposal)
    chance = _unevenness(proposal) + steps * each_step
    return min(rounded_up(max(to_grid, chance)), 1.0)
