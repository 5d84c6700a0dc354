"""A user's chain as an `Engine`."""

from __future__ import annotations

import math
from typing import Any

from fixedwalk.arithmetic.api import as_whole
from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.formats import FixedFormat, Format
from fixedwalk.arithmetic.rounding import UNROUNDED
from fixedwalk.frontends.chain import Chain
from fixedwalk.ir.instructions import ELSEWHERE, STATE
from fixedwalk.runs.blocks import BlockShape
from fixedwalk.runs.engine import LOST, Activity, Engine
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.precision import GUARD_BITS
from fixedwalk.runs.simulation.binding import HEADROOM, Binding
from fixedwalk.runs.simulation.cost import block_shape, step_cost
from fixedwalk.runs.simulation.coupling import ChainCoupler
from fixedwalk.runs.simulation.ideal_run import IdealRun
from fixedwalk.runs.simulation.pilot import Pilot, undefined_line
from fixedwalk.runs.simulation.runner import ChainRunner, IdealSide
from fixedwalk.runs.simulation.step import SingleSteps
from fixedwalk.samplers.base import Sampler
from fixedwalk.samplers.ideal import ideal_twin

__all__ = ["ChainEngine"]


class ChainEngine(Engine):
    """Runs a user's chain on a machine. Distances are in the units of `ideal`, or plain without it."""

    trial_coupling = "synchronous"
    standing_causes = ()
    replay_bits = GUARD_BITS

    def __init__(self, chain: Chain, pilot: Pilot, machine: Machine, ideal: IdealRun | None) -> None:
        self.binding = binding = Binding(chain, pilot, machine)
        self.machine = machine
        self.named_types = {name: binding.format_of(name) for name in list(pilot.program.types)}
        self.matmul = binding.rules.matmul.format if binding.rules.matmul and pilot.program.has_matmul else None
        self.dimension = self.drawn_size = chain.dimension
        self.precision = binding.precision(ideal.reference_bits if ideal else 0)
        self._units = ideal.units if ideal else {}
        self.couplings = ("own", "synchronous") if chain.coupling else ("synchronous",)
        self.operations = pilot.work + 1
        # Nothing tells which rows depend on one that rounds nothing.
        self.portable_rows = () if UNROUNDED in self.precision.rules else None
        self.replay_advice = (
            f"the step may test an exact tie, or cancel over {self.precision.wide_reference_bits} bits. "
            "Avoid that, or use the reference mpmath."
        )

    @property
    def formats(self) -> dict[str, Format | None]:  # type: ignore[override]
        return {row: self.binding.format_of(row) for row in self.binding.row_names}

    @property
    def samplers(self) -> tuple[Sampler, Sampler]:
        return self.samplers_of("normal")[0], self.samplers_of("uniform")[0]

    def samplers_of(self, law: str) -> list[Sampler]:
        return self.binding.samplers_of(law)

    def describe(self) -> dict[str, Any]:
        return self.binding.describe()

    def cost(self, reference: str | None = None) -> float:
        carriers = [self.precision.carrier, *([] if reference is None else self.precision.references(reference)[:1])]
        return sum(step_cost(self.binding.pilot, carrier) for carrier in carriers)

    def block_shape(self, chains: int, steps: int, reference: Carrier | None = None) -> BlockShape:
        return block_shape(self.binding.pilot, steps, reference or self.carrier, live=self.live)

    def runner(self, seed: int) -> ChainRunner:
        return self.binding.runner(self.carrier, seed)

    def ideal_side(self, reference: Carrier, data_seed: int | None = None) -> IdealSide:
        """Return the ideal chain alone. It takes the twins of the machine's draws, but none from a live generator."""
        samplers = {law: ideal_twin(sampler) for law, sampler in self.binding.samplers.items()}
        return IdealSide(self.binding.pilot, reference, samplers, data_seed)

    def coupler(self, seed: int, carrier: Carrier, reference: Carrier, coupling: str) -> ChainCoupler:
        return ChainCoupler(self.binding, self._units, seed, carrier, reference, own=coupling == "own")

    def step_exponent(self, row: str) -> int:
        return self.binding.step_exponent(row)

    def replay_exponent(self, row: str, size: float, reference: Carrier) -> int:
        return self.binding.step_exponent(row, size)

    def row_lam(self, row: str) -> float:
        return self.binding.chain.lam or 1.0

    def to_user(self, draws: Array) -> Array:
        chain, dtype = self.binding.chain, self.binding.pilot.dtype
        states = draws.reshape(*draws.shape[:-1], *(chain.start.shape or (1,)))
        return chain.reported(states if dtype.kind == "f" else as_whole(states, dtype))

    @property
    def whole_format(self) -> Format | None:
        bits = 65 if self.binding.pilot.program.long_integers else 54
        return FixedFormat(bits, 0) if self.binding.rules.whole_state else None

    def dump_constants(self) -> dict[str, Any]:
        return {}

    def word_uses(self) -> list[tuple[str, int]]:
        return SingleSteps(self.binding, self.precision.carrier).word_uses()

    def frozen_cause(self, activity: Activity) -> str | None:
        binding = self.binding
        if activity.moves:
            return None
        if not binding.pilot.stride:
            line = undefined_line(binding.pilot, approximate(binding.pilot.start), 0, range(8))
            return f"its step never changes the state, even in float64: {line}; check its start and its step size"
        signs = " and ".join(self._signs_of_freezing(activity)[-3:]) or "this one does not"
        return (
            f"no step changes the state: the ideal chain moves by about {binding.pilot.stride:.3g}, but {signs}; "
            "give more bits, a wider format or better samplers"
        )

    def _signs_of_freezing(self, activity: Activity) -> list[str]:
        """Return what may have kept the chain from moving, with the likeliest last."""
        binding = self.binding
        signs = [f"row {name} overflows" for name, count in activity.overflows.items() if count and name != ELSEWHERE]
        if activity.overflows[ELSEWHERE]:
            signs.append("values overflow")
        if activity.tallies[LOST]:
            signs.append("the state is not finite")
        signs += [f"the constant {value:.3g} rounds to zero" for value in sorted(binding.rules.vanished)]
        if binding.format_of(STATE):
            grid_step = math.ldexp(1.0, min(binding.step_exponent(STATE), 1023))
            signs.append(f"the grid step of row Y is about {grid_step:.3g}")
        return signs

    def notes(self, activity: Activity) -> list[str]:
        binding = self.binding
        notes = [
            f"The constant {value:.3g} rounds to zero in {binding.format_of(row)}."
            for value, row in sorted(binding.rules.vanished.items())[:4]
        ]
        notes += [
            f"No step computed anything on {line}, so its setting was not used." for line in binding.unmet_names()
        ]
        if activity.tallies[LOST]:
            notes.append(
                "Some chains ended in a state that is not finite, after an overflow or an operation with no value, "
                "such as 0/0 or the root of a negative number."
            )
        if binding.sized:
            capped = binding.magnitude < binding.pilot.largest
            spared = " Larger values, which changed nothing there, saturate." if capped else ""
            notes.append(
                f"The integer bits hold {HEADROOM} times the {binding.magnitude:.3g} that an ideal pilot run of "
                f"{binding.pilot.steps} steps needed (estimated).{spared}"
            )
        return notes
