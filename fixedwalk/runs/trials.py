"""Single steps of both sides from independent states, with the error of every row."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, exact_array
from fixedwalk.runs.blocks import Block, Job, run_blocks
from fixedwalk.runs.dump import Dump
from fixedwalk.runs.engine import Activity, CoupledSteps, Engine, Runner
from fixedwalk.runs.paths import CauseCounts
from fixedwalk.runs.precision import distance_type, for_this_thread
from fixedwalk.runs.replay import Check, Shortlist, checked_run
from fixedwalk.runs.sides import count_lost
from fixedwalk.support.checks import check_memory

__all__ = ["TrialPlan", "Trials", "run_trials"]


@dataclass(frozen=True, kw_only=True)
class TrialPlan:
    """How many trials to run, after how many implemented steps each; which one to `show`; and whether to `dump` all."""

    count: int
    warmup: int = 0
    show: int | None = None
    dump: bool = False


class Trials:
    """Independent single steps of both sides. Threads may share it.

    Attributes
    ----------
    errors
        For each row, every trial's Euclidean error, infinite where the sides cannot be compared, and NaN where
        neither reached the row.
    errors_in_units
        The same for the rows that have units, in those.
    causes
        The counts of trials that parted.
    shown
        Each row of one trial as (ideal, implemented) one-dimensional arrays of gmpy2 numbers.
    """

    def __init__(self, engine: Engine, plan: TrialPlan, count: int, reference: Carrier) -> None:
        self.errors: dict[str, NDArray[Any]] = {}
        self.errors_in_units: dict[str, NDArray[Any]] = {}
        self.causes = CauseCounts()
        self.shown: dict[str, tuple[Array, Array]] = {}
        self.dump = Dump(engine, count, reference) if plan.dump else None
        self._count = count
        self._show = plan.show
        self._type = distance_type(reference)
        self._lock = threading.Lock()

    def _keep(self, block: Block, errors: dict[str, NDArray[Any]], kept: dict[str, NDArray[Any]]) -> None:
        for row, found in errors.items():
            with self._lock:
                if row not in kept:
                    check_memory(24.0 * self._count * len(errors), f"{self._count:,} trials", "run fewer")
                    kept[row] = np.full(self._count, np.nan, self._type)
            kept[row][block.rows] = found

    def add(self, block: Block, done: CoupledSteps, shortlist: Shortlist) -> None:
        """Add a block of trials, and offer the worst trial of each of the last rows for replay."""
        parted = np.flatnonzero(done.partings.which >= 0)
        self.causes.add(done.partings, parted)
        errors = done.errors()
        self._keep(block, errors, self.errors)
        self._keep(block, done.errors_in_units(), self.errors_in_units)

        for row, found in list(errors.items())[-shortlist.suspects :]:
            # A trial that is infinitely far apart because it parted would hide the worst of the others.
            found[parted[np.isinf(found[parted])]] = 0
            found[np.isnan(found)] = 0
            shortlist.offer(row, found.max(), block, done, found.argmax())
        shortlist.watch(block, done)

        if self._show is not None and self._show in block.chains:
            line = slice(self._show - block.chains.start, self._show - block.chains.start + 1)
            for row, (ideal, implemented) in done.rows().items():
                self.shown[row] = exact_array(ideal[line]).ravel(), exact_array(implemented[line]).ravel()
        if self.dump is not None:
            self.dump.add(block, done)


def _warmed(runner: Runner, block: Block, states: Array, activity: Activity) -> Array:
    """Take steps of the warm-up, of which only the overflows count."""
    uncounted = Activity(overflows=activity.overflows)
    no_draws = np.empty((len(states), 0, states.shape[1]), states.dtype)
    return runner.advance(block, states, uncounted, block.end + 1, no_draws)


def run_trials(engine: Engine, job: Job, plan: TrialPlan) -> tuple[Trials, Activity, Check]:
    """Run trials, and check them by replay."""
    warmup, coupling = plan.warmup, engine.trial_coupling

    def run(reference: Carrier, most: int) -> tuple[Trials, Activity, Shortlist]:
        count = min(plan.count, most)
        trials = Trials(engine, plan, count, reference)
        shortlist = Shortlist(engine, job.seed, count, range(warmup, warmup + 1))

        def work(blocks: Iterator[Block]) -> Activity:
            coupler = engine.coupler(job.seed, engine.precision.carrier, for_this_thread(reference), coupling)
            trials.causes.known = list(coupler.causes)
            activity = Activity()
            for block in blocks:
                if not block.first:
                    before = coupler.starts(block.numbers, activity)
                    states = before.implemented
                if block.first < warmup:
                    alone = Block(block.chains, block.first, min(block.end, warmup) - block.first)
                    states = _warmed(coupler.runner, alone, states, activity)
                if block.end > warmup:
                    if warmup:
                        count_lost(activity, states)
                        before = coupler.beside(states)
                    last = Block(block.chains, warmup, 1)
                    trials.add(last, coupler.advance(last, before, activity), shortlist)
            return activity

        activities = run_blocks(work, range(count), warmup + 1, engine.block_shape(count, warmup + 1, reference), job)
        return trials, sum(activities, Activity()), shortlist

    return checked_run(engine, job, coupling, run)
