"""What the steering coupling costs beyond what its pairs show."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from fixedwalk.ballwalk.proofs.cells import NormalCells
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.steering import outer_cells
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import BitSampler

__all__ = ["integrated_blur", "rare_entropy", "tail_chance"]

#: The integral takes this many points, and leaves out this much of each tail.
_POINTS, _NEGLECTED = 4096, 1e-9
#: It is raised by this factor, which is over a hundred times its error.
_ALLOWANCE = 1.01


@functools.lru_cache(maxsize=256)
def integrated_blur(cells: NormalCells, n: int, outer: int) -> float:
    """Return what β bounds: n times the total variation between ln|Φ°₁| − ln χ and ln|Φ₁| − ln χ, by quadrature."""
    from scipy.special import gammaincc, gammainccinv, gammaincinv, gammaln

    half, edge = (n - 1) / 2, cells.edge(outer)
    shortest = math.sqrt(2 * gammaincinv(half, _NEGLECTED))
    longest = math.sqrt(2 * gammainccinv(half, _NEGLECTED))
    logs = np.linspace(math.log(edge / longest), math.log(cells.edge(_NEGLECTED) / shortest), _POINTS)
    ratios = np.exp(logs)

    # Both densities are of the upper cells alone, in units of a cell's mass.
    half_squares = (cells.edge(np.arange(outer)[:, None] + 0.5) / ratios) ** 2 / 2
    coarse = 2 * np.exp(half * np.log(half_squares) - half_squares - gammaln(half)).sum(axis=0)
    # The ratio of one normal to the others' length is independent of the length of all.
    log_scale = gammaln(n / 2) - gammaln(half) - math.log(math.pi) / 2 + cells.bits * math.log(2)
    in_outer = gammaincc(n / 2, edge**2 * (1 + ratios**-2) / 2)
    fine = np.exp(log_scale + logs - n / 2 * np.log1p(ratios**2)) * in_outer

    variation = np.abs(coarse - fine).sum() * (logs[1] - logs[0])
    return float(n * cells.mass * (_ALLOWANCE * variation + 8 * outer * _NEGLECTED))


def _outer_cells(walk: BallWalk, machine: Machine) -> tuple[NormalCells, int] | None:
    setup = Setup(walk, machine)
    outer = outer_cells(setup)
    return (NormalCells(setup.normal.width), outer) if outer and isinstance(setup.normal, BitSampler) else None


@np.errstate(under="ignore")
def tail_chance(walk: Any, machine: Machine) -> float:
    """Return P_tail: the chance per step that the steered side's proposal is not an exactly uniform one."""
    if (found := _outer_cells(walk, machine)) is None:
        return 0.0
    cells, outer = found
    n = walk.dimension
    blur = min(integrated_blur(cells, n, outer), float(cells.blur(n, outer)))
    return min(float(cells.tail_chance(n, outer, blur)), 1.0)


def rare_entropy(walk: Any, machine: Machine, reach: float, failure_rate: float) -> float:
    """Estimate the entropy per step from the samplers' rare errors, which falls only twofold with each bit.

    Such an error exceeds x with a chance that falls like 1/x. So those within `reach` have a mean square of about
    reach² times the rate of those beyond it. The normal's outer cells cut that law off, and then σ(K) takes over. All
    is taken four times, as if every attempt were as short as the void threshold.
    """
    n, relative_reach = walk.dimension, reach / walk.radius
    mean_square = relative_reach**2 * failure_rate
    if (found := _outer_cells(walk, machine)) is not None:
        cells, outer = found
        mean_square += min(float(cells.deviation(outer)) ** 2, cells.mass * relative_reach * math.sqrt(n) / 2)
    return float((n + 1) * mean_square)
