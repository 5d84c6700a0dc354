"""What the run layer needs of a chain on a machine. An engine only advances a block of chains, or of pairs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier
from fixedwalk.arithmetic.formats import Format
from fixedwalk.runs.blocks import Block, BlockShape
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.precision import Precision
from fixedwalk.samplers.base import Sampler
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

#: The tallies of chains that ended in a state that is not finite, and of steps that only mpmath could decide.
LOST, REFERRED = "lost", "referred"


@dataclass
class Activity:
    """What the implemented side did in a run."""

    steps: int = 0
    accepted: int = 0
    #: Steps that changed the state.
    moves: int = 0
    #: Steps that changed each coordinate, if the engine counts them.
    coordinate_moves: NDArray[np.int64] | int = 0
    overflows: Counter[str] = field(default_factory=Counter)
    #: Counts of whatever else an engine reports on.
    tallies: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: Activity) -> Activity:
        return Activity(**{name: value + getattr(other, name) for name, value in vars(self).items()})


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


class Runner(Protocol):
    """One side, for one thread."""

    def starts(self, chains: NDArray[np.int64], activity: Activity) -> Array:
        """Return the chains' first states, as (chain, coordinate)."""

    def advance(self, block: Block, states: Array, activity: Activity, thin: int, draws: Array) -> Array:
        """Take a block's steps and return the last states. `draws` gets those after every `thin`-th step of the run."""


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


class Engine(Protocol):
    """A chain bound to a machine."""

    machine: Machine
    dimension: int
    #: How many numbers `sample` holds at once for each draw, which it may map to other coordinates.
    drawn_size: int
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

    def describe(self) -> dict[str, Any]:
        """Return ``walk`` and ``machine``: the settings as plain values, with every format settled."""

    def cost(self, reference: str | None) -> float:
        """Estimate one step's work: coordinates, weighted by how slow their carrier is. None means uncoupled."""

    def block_shape(self, chains: int, steps: int, reference: Carrier | None) -> BlockShape:
        """Say how to cut up a run. None means uncoupled."""

    def runner(self, seed: int) -> Runner:
        """Return the implemented side alone."""

    def coupler(self, seed: int, carrier: Carrier, reference: Carrier, coupling: str) -> Coupler:
        """Return the implemented side in `carrier` and the ideal side in `reference`."""

    def step_exponent(self, row: str) -> int:
        """Return log₂ of a row's grid step at its usual size."""

    def replay_exponent(self, row: str, size: float, reference: Carrier) -> int:
        """Return log₂ of the grid step against which the replay holds an ideal row of this size."""

    def row_lam(self, row: str) -> float:
        """Return the λ of a row's Ky Fan distance."""

    def to_user(self, draws: Array) -> Array:
        """Map states, along the last axis, to what users see."""

    @property
    def whole_format(self) -> Format | None:
        """A format that holds the state if that is integers, which nothing rounds."""
        return None

    def dump_constants(self) -> dict[str, Any]:
        """Return the entries of a dump that belong to no trial."""

    def word_uses(self) -> list[tuple[str, int]]:
        """Return the operations that take a dump's ``words``, each with how many, if all trials agree in that."""
        return []

    def frozen_cause(self, activity: Activity) -> str | None:
        """Say why the chain cannot move and what to change, or return None if it can."""

    def notes(self, activity: Activity) -> list[str]:
        """Return what the formats alone imply for the chain, as sentences."""
