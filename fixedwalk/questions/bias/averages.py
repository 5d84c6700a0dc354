"""Independent runs of one side, each reduced to its averages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, approximate
from fixedwalk.ballwalk.starts import NoStartError
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.bias.quantities import Quantities
from fixedwalk.runs.blocks import Block, Job
from fixedwalk.runs.engine import Activity
from fixedwalk.runs.sides import Side
from fixedwalk.support.errors import FormatOverflowError, StepError

__all__ = ["RUN_FAILURES", "Keep", "Length", "Runs", "take_runs"]

#: What stops a run on a machine that is too narrow, where the ideal run goes on.
RUN_FAILURES = (FormatOverflowError, NoStartError, StepError)
#: A run is frozen only if it stands still for so many steps. Any chain may do so for a few.
_FEWEST_STILL = 20


class Length(NamedTuple):
    """A run takes `warmup` steps, and averages over the next `steps`."""

    warmup: int
    steps: int

    @property
    def total(self) -> int:
        """All the steps of a run."""
        return self.warmup + self.steps


class Keep(NamedTuple):
    """So many of the first runs keep so many states each."""

    runs: int
    each: int


@dataclass(frozen=True)
class Runs:
    """What some runs gave. Arrays have the run as their first axis.

    Attributes
    ----------
    averages
        Those of each statistic and column.
    frozen, lost
        Whether the state, as float64 shows it, never changed after the warmup, nor in the last `_FEWEST_STILL` steps;
        and whether it was ever not finite after the warmup.
    kept
        Evenly spaced states after the warmup, of the first few runs.
    """

    averages: Floats
    frozen: NDArray[np.bool_]
    lost: NDArray[np.bool_]
    kept: Floats
    activity: Activity

    def __len__(self) -> int:
        return len(self.averages)

    @classmethod
    def joined(cls, batches: Sequence[Runs]) -> Runs:
        """Return the runs of several batches."""
        return cls(
            averages=np.concatenate([batch.averages for batch in batches]),
            frozen=np.concatenate([batch.frozen for batch in batches]),
            lost=np.concatenate([batch.lost for batch in batches]),
            kept=np.concatenate([batch.kept for batch in batches]),
            activity=sum((batch.activity for batch in batches), Activity()),
        )


_NO_STATES = Keep(0, 0)


def take_runs(
    side: Side,
    job: Job,
    chains: range,
    length: Length,
    quantities: Quantities | None,
    keep: Keep = _NO_STATES,
    starts: Floats | None = None,
) -> Runs:
    """Take some runs. Without `quantities`, nothing is averaged."""
    count = len(chains)
    sums = np.zeros((count, 0, 0)) if quantities is None else quantities.no_sums(count)
    moved = np.full(count, length.total < _FEWEST_STILL)
    watched_from = min(length.warmup, length.total - _FEWEST_STILL)
    lost = np.zeros(count, bool)
    last = np.empty((count, side.dimension))

    each = min(length.steps, keep.each)
    kept_steps = length.total - 1 - length.steps * np.arange(each)[::-1] // max(each, 1)
    kept = np.empty((keep.runs, each, side.dimension))

    def note_moves(block: Block, states: Floats) -> None:
        rows, skipped = block.rows_in(chains), max(watched_from - block.first, 0)
        if skipped < block.count and not moved[rows].all():
            # With no step before, the first state stands in for the start.
            before = states[:, skipped - 1] if skipped else last[rows] if block.first else states[:, 0]
            moved[rows] |= (states[:, skipped:] != before[:, None]).any(axis=(1, 2))
        last[rows] = states[:, -1]

    def look(block: Block, states: Array) -> None:
        values = approximate(states)
        note_moves(block, values)
        rows, skipped = block.rows_in(chains), max(length.warmup - block.first, 0)
        if skipped < block.count:
            values = values[:, skipped:]
            with np.errstate(all="ignore"):
                if not np.isfinite(values.sum()):
                    lost[rows] |= ~np.isfinite(values).all(axis=(1, 2))
            if quantities is not None:
                quantities.add(values, sums[rows])
            due = slice(*np.searchsorted(kept_steps, [block.first, block.end]))
            kept[rows, due] = values[: len(kept[rows]), kept_steps[due] - block.first - skipped]

    activity = side.run(job, chains, length.total, starts=starts, look=look)
    return Runs(sums / length.steps, ~moved, lost, kept, activity)
