"""What a step of a user's chain costs, and the blocks in which it runs best."""

from __future__ import annotations

from fixedwalk.arithmetic.carriers.base import Carrier
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.carriers.mpmath import MpmathCarrier
from fixedwalk.runs.blocks import BlockShape
from fixedwalk.runs.simulation.pilot import Pilot

__all__ = ["block_shape", "step_cost"]

#: Tracing a new instruction, with the path that leads to it, in units of `Engine.cost`.
_TRACING_COST = 30_000
#: A block has about this cost, so that threads stop in time, and about this many coordinates of states.
_BLOCK_COST, _BLOCK_COORDINATES = 2**23, 2**18


def step_cost(pilot: Pilot, carrier: Carrier = SINGLE) -> float:
    """Estimate the work of one step of one chain on one side, in units of `Engine.cost`."""
    instructions = pilot.instructions / pilot.program.lanes(carrier.dtype.itemsize)
    if carrier.compiled:
        running = (pilot.work / 8 + 2 * instructions + 1) * (8 if carrier is DOUBLE else 1)
    else:
        slowness = (2 if isinstance(carrier, MpmathCarrier) else 1) * max(carrier.bits / 256, 1) ** 1.6
        running = 500 * pilot.work * slowness + 4000 * instructions
    return float(running + _TRACING_COST * pilot.traced)


def block_shape(pilot: Pilot, steps: int, carrier: Carrier, *, live: bool) -> BlockShape:
    """Return blocks of whole paths where those fit. A `live` generator serves one chain's path, and then the next."""
    lanes = 1 if live else pilot.program.lanes(carrier.dtype.itemsize)
    items = min(_BLOCK_COST / step_cost(pilot, carrier), _BLOCK_COORDINATES / (len(pilot.start) + 3))
    group_steps = max(int(items / lanes), 1)
    return BlockShape(chains=lanes * max(group_steps // steps, 1), steps=min(group_steps, steps))
