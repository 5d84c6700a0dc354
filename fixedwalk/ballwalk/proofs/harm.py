"""Theorem 2 of docs/proofs.md: steps that the ideal walk takes in the cube, and that a machine cannot come near."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.ballwalk.proofs.cells import Figures, chi_below
from fixedwalk.ballwalk.proofs.proposal import ProposalBound
from fixedwalk.ballwalk.proofs.roundoff import MARGIN
from fixedwalk.ballwalk.proofs.scope import cube_fault, exact_sum_fault
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.runs.machine import Machine

__all__ = ["Witness", "gap_witness", "grid_witness", "proved_harm", "spike_witness"]

_MOST_GAPS = 64
#: The sizes of a spike that are tried, in standard deviations from the machine's largest normal.
_SPIKES = np.arange(-20, 41) / 20
#: In the sum over the normal's cells, term i stands for 1/this of i terms.
_THINNING = 50
#: Allowed for a float64 result that is then subtracted from a near one, relatively.
_SLACK = 2.0**-44


class Witness(NamedTuple):
    """An event of the first `steps` steps. The ideal walk has it `excess` more often than the machine comes near it."""

    excess: float
    steps: int
    words: str


class _Steps(NamedTuple):
    """A set G of steps."""

    #: p₋ and p₊: limits on the chance that an ideal step lies in it.
    least: float
    most: float
    #: ℓ: the greatest length of a step in it.
    longest: float
    #: p̂: a bound on the chance that the machine's step comes near it.
    near: float = 0.0


def _start_shift(setup: Setup) -> float:
    """Bound the distance by which rounding moves the start."""
    return math.ldexp(math.sqrt(setup.n) / 2, setup.step_exponent("Y"))


def _excess(proposal: ProposalBound, steps: int, chosen: _Steps) -> tuple[float, int]:
    """Return the left side of Theorem 2 for the best run of up to `steps` steps, and that run's length."""
    setup = proposal.setup
    root = math.sqrt(proposal.n)
    wait = math.exp(root * proposal.radius)
    rejected = root * chosen.longest / 2 + setup.walk.lipschitz * wait * _start_shift(setup)
    taken = (1 - MARGIN - rejected * (1 + MARGIN)) * chosen.least
    gain = taken - (chosen.near + proposal.overflow) * (1 + MARGIN)
    if not (chosen.least > 0 and gain > 0):
        return 0.0, steps

    # In a longer run, Bonferroni's term would outgrow the gain. Harm to the first steps is harm to the whole run.
    length = max(int(min(gain / chosen.most / chosen.most, steps)), 1)
    return length * gain - (wait * chosen.least + (length * chosen.most) ** 2 / 2) * (1 + MARGIN), length


def _clearance(proposal: ProposalBound, reach: float) -> float:
    """Return 2η + d₀: how far an ideal step must be from every exact step of the samplers."""
    return (2 * reach + proposal.worst_error) * (1 + MARGIN)


def gap_witness(proposal: ProposalBound, steps: int, reach: float, gaps: int) -> Witness:
    """Test the lengths that lie in the first `gaps` gaps between the roots of the uniform sampler's values."""
    n = proposal.n
    clearance = _clearance(proposal, reach) / proposal.radius
    roots = (np.arange(gaps + 1) * proposal.uniform_step) ** (1 / n)
    lows = roots[:-1] * (1 + _SLACK) + clearance
    highs = roots[1:] * (1 - _SLACK) - clearance
    lows, highs = lows[lows < highs], highs[lows < highs]

    chance = float(np.sum(highs**n - lows**n))
    slack = _SLACK * n * float(np.sum(highs**n))
    longest = proposal.radius * float(highs.max(initial=0))
    excess, length = _excess(proposal, steps, _Steps(chance - slack, chance + slack, longest))
    words = f"the uniform is too coarse: {chance:.2g} of ideal steps have lengths that the machine cannot come near"
    return Witness(excess, length, words)


def _thinned_cells(count: int) -> tuple[Figures, Figures]:
    """Return some of the cells 1 to `count`, and how many each stands for."""
    numbers = [1]
    while numbers[-1] <= count:
        numbers.append(numbers[-1] - (-numbers[-1] // _THINNING))
    numbers[-1] = count + 1
    found = np.array(numbers, float)
    return found[:-1], np.diff(found)


def _near_spike_chance(proposal: ProposalBound, size: float, cells_summed: int) -> float:
    """Bound the chance that an exact step of the samplers has a coordinate above `size`, from the outer cells."""
    n, cells = proposal.n, proposal.cells
    numbers, weights = _thinned_cells(cells_summed)
    others = cells.edge(numbers - 0.5) * math.sqrt((proposal.radius / size) ** 2 * (1 + _SLACK) - 1)
    short_enough = chi_below(n - 1, others) + cells.shift(n - 1, others)
    return 2 * n * cells.mass * float(weights @ short_enough) / (1 - proposal.machine_void)


def spike_witness(proposal: ProposalBound, steps: int, reach: float, size: float, wanted: float = 0.0) -> Witness:
    """Test the steps with a coordinate above `size`. An excess that cannot be over `wanted` is given as 0."""
    from scipy.special import betaincc

    n, r = proposal.n, proposal.radius
    near_size = size * (1 - _SLACK) - _clearance(proposal, reach)
    if not (near_size > 0 and size < r):
        return Witness(0.0, steps, "")
    most = n * float(betaincc(0.5, (n + 1) / 2, (size / r) ** 2))

    # The sum is slow, and its first term alone rules most sizes out.
    for cells_summed in (1, 2 ** (proposal.cells.bits - 1)):
        near = _near_spike_chance(proposal, near_size, cells_summed)
        excess, length = _excess(proposal, steps, _Steps(most - most**2 / 2, most, r, near))
        if not (most < 1 and excess > wanted):
            return Witness(0.0, steps, "")
    words = (
        f"the normals end at {proposal.cells.edge(0.5):.3g}: {most:.2g} of ideal steps move a coordinate by over "
        f"{size:.3g}, which the machine seldom comes near"
    )
    return Witness(excess, length, words)


def grid_witness(setup: Setup, reach: float) -> Witness:
    """Test whether the first step ends out of `reach` of the grid."""
    n, r = setup.n, setup.walk.radius
    shift = _start_shift(setup)
    rejected = math.sqrt(n) * r / 2 + setup.walk.lipschitz * shift
    log_ball = n * (math.log(reach) + math.log(math.pi) / 2) - math.lgamma(n / 2 + 1)
    log_points = n * (math.log1p((reach + shift) / r) - setup.step_exponent("Y") * math.log(2))
    near = math.exp(min(log_ball + log_points, 0))
    excess = 1 - (rejected + near) * (1 + MARGIN)
    words = f"the grid is too coarse: over {math.floor(100 * excess)}% of ideal first steps end further than λε from it"
    return Witness(excess, 1, words)


@np.errstate(under="ignore")
def proved_harm(walk: Any, machine: Machine, *, steps: int, epsilon: float) -> Witness | None:
    """Prove, if possible, that the whole run is further than ε from the ideal one, at the walk's own λ."""
    if not isinstance(walk, BallWalk) or machine.membership != "exact":
        return None
    setup = Setup(walk, machine)
    if cube_fault(setup):
        return None
    reach = walk.lam * epsilon
    if (grid := grid_witness(setup, reach)).excess > epsilon:
        return grid
    if exact_sum_fault(setup) or isinstance(proposal := ProposalBound.of(setup), str):
        return None

    most_gaps = int(min(_MOST_GAPS, 1 / proposal.uniform_step))
    best = max(gap_witness(proposal, steps, reach, gaps) for gaps in range(1, most_gaps + 1))
    for size in (proposal.cells.edge(0.5) + _SPIKES) * walk.radius / math.sqrt(setup.n):
        best = max(best, spike_witness(proposal, steps, reach, float(size), wanted=max(epsilon, best.excess)))
    return best if best.excess > epsilon else None
