"""The ball walk as an `Engine`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fixedwalk.arithmetic.api import as_values
from fixedwalk.arithmetic.carriers.base import Array, Carrier
from fixedwalk.arithmetic.carriers.compiled import DOUBLE
from fixedwalk.arithmetic.export import storable
from fixedwalk.arithmetic.rounding import UNROUNDED
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.ballwalk.coupling import BallCoupler
from fixedwalk.ballwalk.diagnosis import frozen_cause, grid_notes
from fixedwalk.ballwalk.ideal import COUPLINGS
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.steering import STEERING
from fixedwalk.ballwalk.uncoupled import BallRunner
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.runs.blocks import BlockShape
from fixedwalk.runs.engine import Activity, Engine
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.live import BlackBox

__all__ = ["BallEngine"]

#: The rules that each row's bits depend on, beside those of the rows before it. Voids tie Φ to R.
_NEEDS = {"Phi": ("Phi", "sum", "R"), "R": (), "S": ("S",), "W": ("U", "W"), "Y": ("Y",)}


def _portable_rows(setup: Setup) -> list[str] | None:
    """Return the rows before the first that rounds nothing, or None if all round."""
    for count, rules in enumerate(_NEEDS.values()):
        if any(setup.rules[name] == UNROUNDED for name in rules):
            return list(_NEEDS)[:count]
    return None


def _coordinates_per_block(setup: Setup, carrier: Carrier) -> int:
    """Size blocks so that Python's share is small, yet a kernel returns several times a second and Ctrl-C works."""
    if not carrier.compiled:
        return max(2**29 // max(carrier.bits, 256) ** 2, 64)
    if (screen := setup.screen(carrier)) is None:
        return 2**11
    work = (1 if carrier.dtype == np.float64 else 4) + screen.work // (256 * setup.n)
    return 2**21 // work


class BallEngine(Engine):
    """Runs a ball walk on a machine."""

    couplings = COUPLINGS
    trial_coupling = "mirror"
    standing_causes = ("void", "verdict")
    replay_bits = 8
    replay_advice = "this is a fault in fixedwalk: please report it, and use the reference mpmath meanwhile."

    def __init__(self, walk: BallWalk, machine: Machine) -> None:
        self.setup = setup = Setup(walk, machine)
        self.machine = machine
        self.dimension = walk.dimension
        # On a line there is nowhere to turn.
        self.steered_couplings = (STEERING,) if walk.dimension > 1 else ()
        ambient = walk.body.ambient_dimension
        self.drawn_size = ambient if ambient == walk.dimension else 3 * ambient
        self.precision = setup.precision
        self.formats = {row: x.format for row, x in setup.rules.items() if row != "sum"}
        self.operations = 64.0 * walk.dimension
        self.portable_rows = _portable_rows(setup)

    def describe(self) -> dict[str, Any]:
        return self.setup.describe()

    def cost(self, reference: str | None = None) -> float:
        carrier = self.precision.carrier if reference is None else self.precision.references("auto")[0]
        if reference == "mpmath" or not carrier.compiled:
            slowness = (8000 if reference == "mpmath" else 2000) * max(carrier.bits / 256, 1) ** 1.6
        else:
            slowness = 16 if carrier is DOUBLE else 1
        return float(slowness * (self.dimension + 4) + (0 if self.setup.plain_membership else 4000))

    def block_shape(self, chains: int, steps: int, reference: Carrier | None = None) -> BlockShape:
        coordinates = _coordinates_per_block(self.setup, reference or self.precision.carrier)
        items = max(coordinates // (2 if reference else 1) // (self.dimension + 4), 1)
        if steps > items:
            # A short last block would cost as much Python as a full one.
            items = math.ceil(steps / round(steps / items))
        if items >= WIDTH:
            # An odd number of vectors keeps the rows of a block from competing for the same cache sets.
            items = (math.ceil(items / WIDTH) | 1) * WIDTH
        # A block fetches all its uniforms first. If both samplers are one generator, it must hold just one chain.
        both_live = all(isinstance(sampler, BlackBox) for sampler in self.machine.samplers)
        return BlockShape(chains=1 if both_live else max(items // steps, 1), steps=items)

    def runner(self, seed: int) -> BallRunner:
        return BallRunner(self.setup, self.precision.carrier, seed)

    def coupler(self, seed: int, carrier: Carrier, reference: Carrier, coupling: str) -> BallCoupler:
        return BallCoupler(self.setup, seed, carrier, reference, coupling)

    def step_exponent(self, row: str) -> int:
        return self.setup.step_exponent(row)

    def replay_exponent(self, row: str, size: float, reference: Carrier) -> int:
        grid = self.setup.step_exponent(row, max(size, self.setup.typical[row]))
        # Far apart, an offset is only as good as its own last bits.
        return max(grid, math.frexp(size)[1] - reference.bits + self.replay_bits) if row == "Y" else grid

    def row_lam(self, row: str) -> float:
        return self.setup.row_lams[row]

    def to_user(self, draws: Array) -> Array:
        return self.setup.walk.body.to_user(draws)

    def dump_constants(self) -> dict[str, Any]:
        setup = self.setup
        radius = storable(as_values(setup.radius, self.formats["S"]))
        threshold = storable(as_values(setup.threshold, self.formats["R"]))
        return {"r": setup.walk.radius, "r_hat": radius.reshape(()), "threshold_hat": threshold.reshape(())}

    def frozen_cause(self, activity: Activity) -> str | None:
        return frozen_cause(self.setup, activity)

    def notes(self, activity: Activity) -> list[str]:
        return grid_notes(self.setup, activity)
