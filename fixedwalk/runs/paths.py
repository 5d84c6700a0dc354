"""Whole paths: the implemented chain alone, or beside its ideal twin, with when and why the two part."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.api import as_values
from fixedwalk.arithmetic.carriers.base import Array, Carrier
from fixedwalk.runs.blocks import Block, Job, run_blocks
from fixedwalk.runs.engine import Activity, CoupledSteps, Engine, Partings
from fixedwalk.runs.precision import distance_type, for_this_thread
from fixedwalk.runs.replay import Check, Shortlist, checked_run
from fixedwalk.runs.sides import Implementation, count_lost
from fixedwalk.support.checks import check_choice, check_memory

__all__ = ["CauseCounts", "Paths", "run_draws", "run_paths"]


def _check_room(engine: Implementation, count: int) -> None:
    carrier, format = engine.carrier, engine.state_format
    size = float(carrier.dtype.itemsize if carrier.compiled else 120)
    if format is not None and not format.fits_float64:
        size = 120 + format.width / 4
    check_memory(size * count * engine.drawn_size, f"{count:,} draws", "raise thin, or run fewer steps or chains")


def run_draws(engine: Implementation, job: Job, chains: int, steps: int, thin: int) -> tuple[Array, Activity]:
    """Run the implemented side alone, and return its states after every `thin`-th step as (chain, draw, coordinate)."""
    _check_room(engine, chains * (steps // thin))
    draws = np.empty((chains, steps // thin, engine.dimension), engine.carrier.dtype)

    def room(block: Block) -> Array:
        return draws[block.rows, block.first // thin : block.end // thin]

    activity = engine.run(job, range(chains), steps, thin=thin, room=room)
    return draws if engine.whole_format else as_values(draws, engine.state_format), activity


class CauseCounts:
    """How many pairs parted by each cause. Threads may share it."""

    def __init__(self) -> None:
        self.known: list[str] = []
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add(self, partings: Partings, items: NDArray[np.intp]) -> None:
        """Count the partings at some of a block's items."""
        counts = np.bincount(partings.which.ravel()[items]).tolist()
        with self._lock:
            self._counts.update({partings.causes[k]: count for k, count in enumerate(counts) if count})

    def in_order(self) -> dict[str, int]:
        """Return the counts of the known causes, and then of those that the run discovered."""
        return {cause: self._counts[cause] for cause in [*self.known, *sorted(self._counts)]}


class Paths:
    """Independent pairs of whole paths. Arrays have an entry for each pair.

    Attributes
    ----------
    parted_at, causes
        The step, counted from 1, at which a pair first parted, or 0; and the counts of those partings.
    worst, total
        The greatest distance, and the sum of distances, after the steps that left a pair together.
    final
        The distance after the last step.
    entropy
        Under a steered coupling, the sum of the steps' entropies, up to and with the first parting.
    """

    def __init__(self, chains: int, steps: int, coupling: str, reference: Carrier) -> None:
        self.steps = steps
        self.coupling = coupling
        self.parted_at = np.zeros(chains, np.int64)
        self.causes = CauseCounts()
        self.worst, self.total, self.final = np.zeros((3, chains), distance_type(reference))
        self.entropy = np.zeros(chains)

    @property
    def partings(self) -> int:
        """The number of pairs that ever parted."""
        return int(np.count_nonzero(self.parted_at))

    @property
    def exposure(self) -> int:
        """The steps taken by pairs that had not yet parted."""
        return int(self.parted_at.sum()) + (len(self.parted_at) - self.partings) * self.steps

    def distances(self, *, last: bool) -> NDArray[np.float64]:
        """Return each pair's distance at the `last` step, or else its greatest, which is infinite if it parted."""
        found = (self.final if last else np.where(self.parted_at > 0, np.inf, self.worst)).astype(np.float64)
        return np.where(np.isnan(found), np.inf, found)

    def _add_partings(self, block: Block, done: CoupledSteps, parts: NDArray[np.bool_], shortlist: Shortlist) -> None:
        """Note the first parting of each pair that was still together. `parts` marks the steps that would part one."""
        parting = np.flatnonzero((self.parted_at[block.rows] == 0) & parts.any(axis=1))
        columns = parts[parting].argmax(axis=1)
        self.parted_at[block.rows][parting] = block.first + columns + 1
        items = parting * block.count + columns
        self.causes.add(done.partings, items)

        keys = (block.chains.start + parting) % max(shortlist.suspects - 1, 1)
        for key, earliest in zip(*np.unique(keys, return_index=True), strict=True):
            shortlist.offer(key, 0, block, done, items[earliest])

    def add(self, block: Block, done: CoupledSteps, shortlist: Shortlist) -> None:
        """Add a block, and offer its worst step and its partings, which are the closest calls, for replay."""
        rows = block.rows
        distances = done.distances
        self.final[rows] = distances[:, -1]
        parts = done.partings.which >= 0
        if parts.any() or self.parted_at[rows].any():
            self._add_partings(block, done, parts, shortlist)
            parted_at = self.parted_at[rows, None]
            steps_together = np.where(parted_at > 0, parted_at - 1, block.end)
            distances = np.where(np.arange(block.first, block.end) < steps_together, distances, 0)

        if done.entropies is not None:
            last_step = np.where(self.parted_at[rows] > 0, self.parted_at[rows], block.end)
            steered = np.arange(block.first, block.end) < last_step[:, None]
            self.entropy[rows] += np.where(steered, done.entropies, 0).sum(axis=1)

        self.worst[rows] = np.maximum(self.worst[rows], distances.max(axis=1))
        self.total[rows] += distances.sum(axis=1)
        worst = distances.argmax()
        shortlist.offer("worst", distances.flat[worst], block, done, worst)
        shortlist.watch(block, done)


def run_paths(
    engine: Engine, job: Job, chains: int, steps: int, coupling: str | None = None
) -> tuple[Paths, Activity, Check]:
    """Run pairs of paths, and check them by replay. None means the chain's own coupling."""
    chosen = check_choice("coupling", coupling or engine.couplings[0], (*engine.couplings, *engine.steered_couplings))

    def run(reference: Carrier, most: int) -> tuple[Paths, Activity, Shortlist]:
        count, length = min(chains, most), min(steps, most)
        paths = Paths(count, length, chosen, reference)
        shortlist = Shortlist(engine, job.seed, count, range(length))

        def work(blocks: Iterator[Block]) -> Activity:
            coupler = engine.coupler(job.seed, engine.precision.carrier, for_this_thread(reference), chosen)
            paths.causes.known = list(coupler.causes)
            activity = Activity()
            for block in blocks:
                if not block.first:
                    states = coupler.starts(block.numbers, activity)
                done = coupler.advance(block, states, activity)
                paths.add(block, done, shortlist)
                states = done.after
                if block.end == length:
                    count_lost(activity, states.implemented)
            return activity

        activities = run_blocks(work, range(count), length, engine.block_shape(count, length, reference), job)
        return paths, sum(activities, Activity()), shortlist

    return checked_run(engine, job, chosen, run)
