"""What the steering coupling of docs/proofs.md needs beside its kernel: coarse outer normals, and each turn's entropy.

Its ideal side is only near the ideal law. Whoever reports a distance from it must add what that costs.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.rounding import UNROUNDED
from fixedwalk.ballwalk.proposals import Proposals, Proposer
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.samplers.base import rounded_values
from fixedwalk.samplers.normal import InverseCDF
from fixedwalk.samplers.streams import Addresses, Draws, Purpose

__all__ = ["STEERING", "coarsen_tails", "outer_cells", "turn_entropies"]

STEERING = "steering"
#: With fewer outer cells, too many steps stray by over λε. More would make the tail's cost no smaller.
_FEWEST_CELLS, _MOST_CELLS = 16, 64
#: The cost of two coarse normals in one step is kept near this many times the chance of any one cell.
_TWO_COARSE = 0.02
#: The finest cells whose mass a float64 holds with room to spare.
_WIDEST = 512
#: Scaling the normals by this leaves their direction alone, and makes them far too long to be void.
_STRETCH = 2.0**10


def outer_cells(setup: Setup) -> int:
    """Return K: in how many cells at each end the ideal side takes the machine's normal for its own."""
    normal = setup.normal
    if type(normal) is not InverseCDF or normal.width > _WIDEST:
        return 0
    cells: int = 2**normal.width
    balanced = int(math.sqrt(_TWO_COARSE * cells / (2 * setup.n)))
    return min(max(balanced, _FEWEST_CELLS), _MOST_CELLS, cells // 8)


def coarsen_tails(proposer: Proposer, addresses: Addresses, rows: Proposals) -> None:
    """Turn the ideal side's S and W into those of Φ°. Rows Φ and R, which decide the voids, stay as they are."""
    from scipy.special import ndtri

    setup, carrier = proposer.setup, proposer.carrier
    if not (outer := outer_cells(setup)):
        return
    assert isinstance(setup.normal, InverseCDF)
    # The ideal normals are searched half a cell too far in, and the medians then settle which cell each is in.
    searched, edge = -ndtri(np.array([outer + 0.5, outer]) * 2.0**-setup.normal.width)
    normals = approximate(rows.Phi)
    items = np.flatnonzero((normals.max(axis=0) > searched) | (normals.min(axis=0) < -searched))
    if not items.size:
        return

    mixed = rows.Phi.take(items, axis=1)
    near_end = np.abs(approximate(mixed)) > searched
    draws = Draws(addresses.take(items).at_attempts(rows.attempts[items]), Purpose.NORMAL, setup.n, carrier)
    medians = rounded_values(setup.normal.implemented, draws.only(near_end, carrier), UNROUNDED)[0][0]
    in_outer = np.abs(approximate(medians)) > edge
    chosen = mixed[near_end]
    chosen[in_outer] = medians[in_outer]
    mixed[near_end] = chosen

    coarse = proposer.rows(carrier.compute("mul", mixed, _STRETCH), rows.U.take(items, axis=1))
    rows.S[:, items] = coarse.S
    rows.W[:, items] = coarse.W


def turn_entropies(setup: Setup, offsets: NDArray[Any], uniforms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return (n + 1)‖s‖²/4, half the bound on a turn's relative entropy, from the length of each step's offset."""
    lengths = setup.walk.radius * uniforms ** (1 / setup.n)
    return np.asarray((setup.n + 1) / 4 * (offsets / lengths) ** 2, np.float64)
