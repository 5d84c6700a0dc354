"""The one interface through which the experiments see any chain."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import Format
from fixedwalk.ballwalk.proofs.rare import RareFailures
from fixedwalk.frontends.names import Variables
from fixedwalk.ir.instructions import Line
from fixedwalk.runs.engine import Activity, Engine
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.operations import Operation
from fixedwalk.runs.sides import Implementation, Side
from fixedwalk.samplers.live import BlackBox

__all__ = ["Horizon", "Kind", "Stuck", "Subject", "Units", "black_boxes"]


@dataclass(frozen=True, kw_only=True)
class Horizon:
    """The run that is asked about.

    Attributes
    ----------
    steps, work
        Its length, and the work, in units of `Engine.cost`, that may go into finding what the ideal chain does in it.
    scaled, rows
        Whether distances are wanted in the chain's own units, and whether those of the recorded rows are too.
    own_coupling
        Whether a bound will rest on the chain's own coupling.
    """

    steps: int
    work: float
    scaled: bool = True
    rows: bool = False
    own_coupling: bool = False


class Stuck(NamedTuple):
    """Coordinates that never move on a machine although the ideal ones do, in how many steps, and in words."""

    coordinates: list[int]
    steps: int
    words: str


class Units(NamedTuple):
    """For each entry of the state, about how much it varies on the ideal side, and whether it does at all."""

    spreads: NDArray[np.float64]
    moving: NDArray[np.bool_]
    #: Whether the entries are integers, and whether draws are just these entries.
    whole: bool
    reported: bool
    #: The size at which to see each entry that is zero but for rounding, and 0 for the others.
    zeros: NDArray[np.float64] | float = 0.0


def black_boxes(machine: Machine) -> dict[str, BlackBox]:
    """Return, by law, those of a machine's samplers that are a user's own generators."""
    samplers = {"normal": machine.normal, "uniform": machine.uniform}
    return {law: sampler for law, sampler in samplers.items() if isinstance(sampler, BlackBox)}


class Subject(ABC):
    """A chain that has been checked, as `bias`, `blame` and `sample` see it, whatever runs it.

    The methods that are not abstract suit a chain whose scale and range are known without running it.
    """

    #: The chain as the user gave it.
    walk: Any
    #: The default length of `sample`.
    usual_steps: int
    #: The variables in a draw, if the user named them.
    names: Variables | None = None
    #: The narrow types to which some of its data had been rounded before they were traced.
    rounded_types: tuple[str, ...] = ()
    #: The formats to which devices round the operands of its float32 matrix products, with its own device's first.
    matmul_formats: tuple[str, ...] = ()
    #: Why its ideal side is only the chain itself, as a clause, or None if it has a true one.
    no_ideal: str | None = None

    def coordinate_name(self, index: int) -> str:
        """Return what messages call an entry of the flattened state."""
        return f"x[{index}]" if self.state_units().reported else f"the state's x[{index}]"

    @abstractmethod
    def engine(self, machine: Any) -> Implementation:
        """Bind the chain to a machine."""

    @abstractmethod
    def ideal_sides(self, machine: Any, reference: str, data_seed: int | None = None) -> list[Side]:
        """Return the ideal chain on a machine's draws, in each arithmetic that is well finer than it, fastest first.

        The machine may be None. With a `data_seed`, data of the `rounded_types` are moved at random by up to half a
        grid step.
        """

    @abstractmethod
    def state_units(self) -> Units:
        """Return the sizes at which the entries of the state must be seen."""

    def started_at(self, point: NDArray[np.float64]) -> Self | None:
        """Return the chain with another start, or None if no part of its state can age."""
        return None

    def mixing_advice(self) -> str:
        """Say what to do about runs that have not mixed."""
        return "Take more steps."

    def over(self, horizon: Horizon) -> Self:
        """Return the chain as it is judged over a run. The methods below are about that run."""
        return self

    def units(self) -> Mapping[str, NDArray[np.float64]] | None:
        """Return by row what each entry is divided by before distances are taken, or None if nothing is."""
        return None

    def notes(self) -> list[str]:
        """Return what users should know of those units, and of the ideal chain that gave them."""
        return []

    def ideal_fault(self) -> str | None:
        """Say how the ideal chain itself is broken, if it is."""
        return None

    def stuck(
        self, engine: Implementation, activity: Activity, shape: tuple[int, int] | None, *, trial: bool
    ) -> Stuck | None:
        """Find the stuck coordinates in a run from the start, of `shape` (chains, steps), and in a `trial` if asked."""
        return None


class Kind(Subject):
    """A chain that is simulated, and can be bound to any number of machines."""

    #: The λ of distances between states.
    lam: float
    #: Whether the chain is known to forget its errors, so that its rate of failure halves with each bit.
    rate_halves: bool

    @abstractmethod
    def engine(self, machine: Machine) -> Engine: ...

    @abstractmethod
    def operations(self, narrow: Machine, wide: Machine, seed: int, states: NDArray[np.float64]) -> list[Operation]:
        """Return the operations of a step from each of some states, on two machines."""

    @abstractmethod
    def warmup(self, given: Any) -> int | None:
        """Check the ``warmup=`` of `trace`. None means that trials begin at the start."""

    @abstractmethod
    def integer_bits(self, machine: Machine) -> tuple[dict[str, int] | None, list[str]]:
        """Return the integer bits that each row needs at a machine's width, or None if none are known; and notes."""

    @abstractmethod
    def rare_failures(self, machine: Machine, reach: float) -> RareFailures:
        """Estimate the chance per step of parting, or straying beyond `reach`, in ways that short runs cannot see."""

    @abstractmethod
    def from_one_start(self, format: Format | None) -> tuple[Kind, NDArray[Any]] | None:
        """Return the chain with one start for all runs, and that start; or None if the format has none."""

    def source_lines(self) -> dict[Line, list[str]]:
        """Return the known lines of the user's that compute real numbers, with the rows that they lie in."""
        return {}

    def covered_share(self, format: Format | None, reach: float) -> float:
        """Return a proved bound on the stationary law's mass within `reach` of a format's values."""
        return 1.0

    def for_long_runs(self) -> Kind:
        """Return the chain whose short runs stand in for a long run of this one."""
        return self

    def unsettled(self) -> str | None:
        """Say how the ideal chain's range or spread is still changing, if it is."""
        return None

    def range_fault(self, machine: Machine) -> str | None:
        """Say why a machine's range is not shown to last for the whole run, beyond what `rare_failures` counts."""
        return None

    def should_move(self) -> bool:
        """Tell whether the ideal chain is known to move."""
        return False
