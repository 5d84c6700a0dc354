"""What `trace`, `couple` and `sample` need from any chain bound to a machine, and the raw records it returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fixedwalk.support.checks import Progress

__all__ = ["REFERENCES", "Activity", "Engine", "Job", "Paths", "Trials"]

#: ``auto`` takes the fastest reference that is accurate enough, and replays some steps in mpmath.
REFERENCES = ("auto", "mpmath")


@dataclass(frozen=True)
class Job:
    """How to carry a run out. Only the seed changes its result."""

    seed: int
    reference: str = "auto"
    workers: int = 1
    progress: Progress | None = None


@dataclass
class Activity:
    """What the implemented side did in a run."""

    steps: int = 0
    accepted: int = 0
    #: Steps that changed the state.
    moves: int = 0
    #: Void attempts, and steps at which every attempt was void.
    voids: int = 0
    stalls: int = 0
    #: Whether any proposed step was not zero.
    stirred: bool = False
    overflows: Counter[str] = field(default_factory=Counter)

    @property
    def stalled(self) -> bool:
        """Whether almost every step ran out of attempts."""
        return self.stalls >= 0.97 * self.steps

    def __add__(self, other: Activity) -> Activity:
        merged = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return Activity(**{**merged, "stirred": self.stirred or other.stirred})


@dataclass
class Trials:
    """Independent single steps of both sides."""

    #: For each row, every trial's Euclidean error, infinite where the sides cannot be compared.
    errors: Mapping[str, NDArray[Any]]
    #: For each row, the λ of its Ky Fan distance, and log₂ of its grid step (None if it has no grid).
    lams: Mapping[str, float]
    step_exponents: Mapping[str, int | None]
    #: How many trials parted, by cause.
    failures: Mapping[str, int]
    activity: Activity
    #: The ideal side's carrier, and how many steps mpmath took again.
    reference: str
    replayed: int


@dataclass
class Paths:
    """Independent pairs of whole paths. Arrays have an entry for each pair."""

    causes: Sequence[str]
    #: The step, counted from 1, at which a pair first parted, or 0; and then the index of its cause.
    parted_at: NDArray[np.int64]
    cause: NDArray[np.int16]
    #: The greatest distance, and the sum of distances, after the steps that left a pair together.
    worst: NDArray[Any]
    total: NDArray[Any]
    #: The distance after the last step.
    final: NDArray[Any]
    activity: Activity
    coupling: str
    reference: str
    replayed: int


class Engine(Protocol):
    """A chain bound to a machine."""

    #: The λ of distances between states.
    lam: float
    #: The implemented steps before each trial, or None if trials begin at the start.
    warmup: int | None

    def describe(self) -> dict[str, Any]:
        """Return ``walk`` and ``machine``: the settings as plain values, with every format settled."""

    def cost(self, reference: str | None) -> float:
        """Estimate one step's work: coordinates, weighted by how slow their carrier is. None means uncoupled."""

    def trials(self, job: Job, count: int) -> Trials:
        """Take one step on both sides from each of `count` independent states."""

    def paths(self, job: Job, chains: int, steps: int, coupling: str | None) -> Paths:
        """Run pairs of paths. None means the chain's own coupling."""

    def draws(self, job: Job, chains: int, steps: int, thin: int) -> tuple[NDArray[Any], Activity]:
        """Run the implemented side alone, and return users' values as (chain, draw, dimension)."""

    def trial(self, job: Job, index: int) -> dict[str, tuple[NDArray[Any], NDArray[Any]]]:
        """Return each row of one trial as (ideal, implemented) one-dimensional arrays of gmpy2 numbers."""

    def dump(self, job: Job, count: int, path: Path) -> None:
        """Save the inputs and rows of every trial."""

    def frozen_cause(self, activity: Activity) -> str:
        """Say why a chain that never moved could not, and what to change."""

    def notes(self, activity: Activity) -> list[str]:
        """Return what the formats alone imply for the chain, as sentences."""
