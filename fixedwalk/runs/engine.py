"""What the run layer needs of a chain on a machine. An engine only advances a block of chains, or of pairs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier
from fixedwalk.arithmetic.formats import Format
from fixedwalk.runs.blocks import Block, BlockShape
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.precision import Precision
from fixedwalk.runs.sides import LOST, Activity, Implementation, Runner
from fixedwalk.samplers.base import LAWS, Sampler
from fixedwalk.samplers.forcing import DEEPEST_BITS
from fixedwalk.samplers.live import BlackBox
from fixedwalk.support.results import frozen

__all__ = [
    "LOST",
    "REFERRED",
    "Activity",
    "CoupledSteps",
    "Coupler",
    "Drawn",
    "Engine",
    "PairStates",
    "Partings",
    "Retakes",
    "Runner",
    "SideRecord",
    "StepRecord",
    "Stored",
]

#: The tally of steps that only mpmath could decide.
REFERRED = "referred"


class PairStates(NamedTuple):
    """Where some pairs are, with a line for each. Only the engine knows how it holds the ideal states."""

    implemented: Array
    ideal: Array


class Partings(NamedTuple):
    """For each (chain, step), `which` of the `causes` would part a pair at that step, or −1."""

    causes: Sequence[str]
    which: NDArray[np.int16]


class SideRecord(NamedTuple):
    """One side's rows in one step, Y among them, and its decisions by name, as values that ``==`` compares."""

    rows: Mapping[str, Array]
    decisions: Mapping[str, Any]


class StepRecord(NamedTuple):
    """One step of one pair, as a run took it."""

    before: PairStates
    implemented: SideRecord
    ideal: SideRecord


class Retakes(NamedTuple):
    """Single steps of single chains, with where each pair was before, and where the run took the implemented side."""

    chains: NDArray[np.int64]
    steps: NDArray[np.int64]
    before: PairStates
    after: Array


class Stored(NamedTuple):
    """Implemented values that a dump gives with their integer codes."""

    values: Array
    format: Format | None


class Drawn(NamedTuple):
    """Draws that a dump gives with their integer codes. Each has the format of the row in which it was drawn."""

    values: Array
    #: For each value, the place of its format in `formats`, or −1 where the trial drew nothing more.
    places: Array
    formats: list[Format | None]


class CoupledSteps(Protocol):
    """A block that both sides have taken. Only a block of one step has errors, rows and entries for a dump."""

    after: PairStates
    #: The distance after each (chain, step).
    distances: NDArray[Any]
    partings: Partings
    #: Under a steered coupling, what each (chain, step) adds to the square of the cost of steering.
    entropies: NDArray[np.float64] | None = None

    def errors(self) -> dict[str, NDArray[Any]]:
        """Return each row's Euclidean error for each chain, infinite where the sides cannot be compared."""

    def errors_in_units(self) -> dict[str, NDArray[Any]]:
        """Do as `errors` for the rows that have units, in those units. `distances` are in the units of row Y."""
        return {}

    def rows(self) -> dict[str, tuple[Array, Array]]:
        """Return the state x before the step, and each row, as (ideal, implemented) with a line for each chain."""

    def dump_entries(self) -> Mapping[str, Array | Stored | Drawn]:
        """Return what a dump holds beside the rows."""

    def record(self, item: int) -> StepRecord:
        """Copy one item out."""


class Coupler(Protocol):
    """Both sides, for one thread."""

    runner: Runner
    #: The causes of parting that are known before any run. A block may name others.
    causes: Sequence[str]

    def starts(self, chains: NDArray[np.int64], activity: Activity) -> PairStates:
        """Return the pairs' first states. By default both sides begin at the rounded start."""
        return self.beside(self.runner.starts(chains, activity))

    def beside(self, states: Array) -> PairStates:
        """Return pairs whose ideal side is at the implemented one's states."""

    def advance(self, block: Block, before: PairStates, activity: Activity) -> CoupledSteps:
        """Take a block's steps on both sides."""

    def retake_implemented(self, steps: Retakes) -> list[SideRecord]:
        """Take the implemented side of some steps again, in this coupler's carrier."""

    def retake_ideal(self, steps: Retakes) -> list[SideRecord]:
        """Take the ideal side of some steps again, in this coupler's reference."""


class Engine(Implementation, Protocol):
    """A chain bound to a machine."""

    machine: Machine
    precision: Precision
    #: The format of each row, or None where it rounds nothing.
    formats: Mapping[str, Format | None]
    #: The couplings of whole paths, the default first; and that of single trials.
    couplings: Sequence[str]
    trial_coupling: str
    #: Further couplings, whose ideal side is steered off its own law. They serve only distances, which pay for that.
    steered_couplings: Sequence[str] = ()
    #: The causes of parting that the error table lists even if no trial has them.
    standing_causes: Collection[str]
    #: About how many elementary operations one step takes.
    operations: float
    #: While a wider reference is left, it is tried if mpmath differs by more than 2**-this grid steps.
    replay_bits: int
    #: What to say if mpmath disagrees with the widest reference.
    replay_advice: str
    #: If some row rounds nothing, the rows whose bits still do not depend on the carrier. Otherwise None.
    portable_rows: Collection[str] | None
    #: The formats of the floating types that the code names, and that of the operands of its matrix products.
    named_types: Mapping[str, Format | None] = frozen({})
    matmul: Format | None = None

    @property
    def samplers(self) -> tuple[Sampler, Sampler]:
        """The coarsest normal and uniform samplers that a step draws from."""
        return self.machine.samplers

    def samplers_of(self, law: str) -> Sequence[Sampler]:
        """Return all those that a step draws a law from."""
        return [sampler for sampler in self.samplers if sampler.law == law]

    @property
    def draw_bits(self) -> Mapping[str, int] | None:
        widths = {law: [getattr(x, "bits", None) or self.machine.width for x in self.samplers_of(law)] for law in LAWS}
        return None if self.live else {law: min(max(*bits, 1), DEEPEST_BITS) for law, bits in widths.items()}

    @property
    def carrier(self) -> Carrier:  # type: ignore[override]
        return self.precision.carrier

    @property
    def live(self) -> bool:
        return any(isinstance(sampler, BlackBox) for sampler in self.machine.samplers)

    @property
    def state_format(self) -> Format | None:
        return self.formats["Y"]

    def cost(self, reference: str | None = None) -> float:
        """Do as `Side.cost`, or with a `reference` for a coupled step."""

    def block_shape(self, chains: int, steps: int, reference: Carrier | None = None) -> BlockShape:
        """Do as `Side.block_shape`, or with a `reference` for a coupled run."""

    def coupler(self, seed: int, carrier: Carrier, reference: Carrier, coupling: str) -> Coupler:
        """Return the implemented side in `carrier` and the ideal side in `reference`."""

    def step_exponent(self, row: str) -> int:
        """Return log₂ of a row's grid step at its usual size."""

    def replay_exponent(self, row: str, size: float, reference: Carrier) -> int:
        """Return log₂ of the grid step against which the replay holds an ideal row of this size."""

    def row_lam(self, row: str) -> float:
        """Return the λ of a row's Ky Fan distance."""

    def dump_constants(self) -> dict[str, Any]:
        """Return the entries of a dump that belong to no trial."""

    def word_uses(self) -> list[tuple[str, int]]:
        """Return the operations that take a dump's ``words``, each with how many, if all trials agree in that."""
        return []
