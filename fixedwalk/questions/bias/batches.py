"""Taking a study's runs: here or on an executor, within a time, with progress, and kept in a file."""

from __future__ import annotations

import dataclasses
import functools
import math
import time
from collections.abc import Iterator
from concurrent.futures import Executor

from fixedwalk.questions.bias.averages import Keep, Length, Runs, take_runs
from fixedwalk.questions.bias.comparison import Comparison
from fixedwalk.questions.bias.kept_runs import KeptRuns, key_of
from fixedwalk.questions.bias.quantities import Quantities
from fixedwalk.questions.executors import submitted
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.sides import Side
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError
from fixedwalk.support.progress import INTERRUPTS_END_ALL, Bar

__all__ = ["Batches", "Stopped"]

#: A part that is sent away or stored has about this much work, which takes a second or so.
_PART_WORK = 5e8
#: The first runs keep about so many numbers of their states: each at least so many states, and no more than this share.
_KEPT_NUMBERS, _FEWEST_EACH, _MOST_EACH = 2**18, 8, 1 / 1024


class Stopped(Exception):
    """The time has run out."""


class Batches:
    """Where the runs are taken changes no result.

    Attributes
    ----------
    job
        Its progress reports the work done in all, and stops the study when its time is up.
    work, stopped
        What the runs have cost so far; and why no more are taken, as a clause, or None.
    """

    def __init__(
        self, job: Job, seconds: float | None = None, executor: Executor | None = None, kept: KeptRuns | None = None
    ) -> None:
        self._progress, self._executor, self._kept = job.progress, executor, kept
        self._deadline = time.monotonic() + (seconds or math.inf)
        self.job = dataclasses.replace(job, progress=lambda done, total: self._report(0.0))
        self.work = self._planned = 0.0
        self.stopped: str | None = None

    def _report(self, more_work: float) -> None:
        if self.stopped or time.monotonic() > self._deadline:
            raise Stopped
        if self._progress is not None:
            done = int(self.work + more_work)
            self._progress(done, int(self._planned) if done <= self._planned else 0)

    def announce(self, last: Comparison | None, work: float) -> None:
        """Say what the next look will cost, and what the last one found."""
        self._planned = self.work + work
        if isinstance(self._progress, Bar):
            self._progress.say("" if last is None else last.summary())
        self._report(0.0)

    def stop(self, cause: BaseException) -> str:
        """Take no more runs after Ctrl-C or `Stopped`, and say why."""
        if isinstance(cause, KeyboardInterrupt) and INTERRUPTS_END_ALL.get():
            raise cause
        self.stopped = self.stopped or ("the time ran out" if isinstance(cause, Stopped) else "it was interrupted")
        return self.stopped

    def take(self, side: Side, seed: int, count: int, length: Length, quantities: Quantities, *, keep: bool) -> Runs:
        """Take some runs, of which the first may `keep` states."""
        most_kept = max(_KEPT_NUMBERS // side.dimension, 64)
        each = min(length.steps, max(int(_MOST_EACH * most_kept), _FEWEST_EACH))
        cost = length.total * side.cost()

        def task(job: Job, chains: range) -> functools.partial[Runs]:
            keeping = len(range(chains.start, min(chains.stop, most_kept // each if keep else 0)))
            return functools.partial(take_runs, side, job, chains, length, quantities, Keep(keeping, each))

        if side.live and (self._executor or self._kept):
            option = Option("out" if self._executor is None else "executor")
            raise InputError(option, " needs runs that can be repeated, and these share one generator; leave it out.")
        key = "" if self._kept is None else key_of(side, seed, length, quantities)
        stored = {} if self._kept is None else self._kept.stored(key, count)
        self.work += cost * sum(map(len, stored.values()))
        missing = list(self._missing(side, length, count, stored))

        here = dataclasses.replace(
            self.job, seed=seed, progress=lambda done, _: self._report(cost * done / length.total)
        )
        if self._executor is None:
            finished = ((chains, task(here, chains)()) for chains in missing)
        else:
            tasks = {chains: task(Job(seed, here.reference), chains) for chains in missing}
            finished = ((chains, future.result()) for chains, future in submitted(tasks, self._executor))
        for chains, runs in finished:
            stored[chains.start] = runs
            if self._kept is not None:
                self._kept.add(key, chains.start, runs)
            self.work += cost * len(chains)
            self._report(0.0)
        return Runs.joined([stored[first] for first in sorted(stored)])

    def _missing(self, side: Side, length: Length, count: int, stored: dict[int, Runs]) -> Iterator[range]:
        """Cut the runs that are not stored into parts, of whole blocks."""
        size = count
        if self._executor or self._kept:
            block = side.block_shape(count, length.total).chains
            threads = self.job.workers if self._executor is None else 1
            size = block * threads * max(int(_PART_WORK / (block * length.total * side.cost())), 1)
        first = 0
        for end in [*sorted(stored), count]:
            yield from (range(start, min(start + size, end)) for start in range(first, end, size))
            first = end + len(stored.get(end, ()))
