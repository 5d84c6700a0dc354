"""Cutting a run into blocks, and sharing its chains among threads. Neither changes any result."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fixedwalk.samplers.streams import Addresses
from fixedwalk.support.checks import Progress

__all__ = ["Block", "BlockShape", "Job", "run_blocks"]

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Job:
    """How to carry a run out. Only the seed changes its result."""

    seed: int
    reference: str = "auto"
    workers: int = 1
    progress: Progress | None = None

    def with_seed(self, seed: int) -> Job:
        """Return the job for other runs."""
        return replace(self, seed=seed)


class BlockShape(NamedTuple):
    """The most chains and the most steps in a block."""

    chains: int
    steps: int


@dataclass(frozen=True)
class Block:
    """The same `count` steps, from `first` on, of some consecutive chains. Its items go chain by chain."""

    chains: range
    first: int
    count: int

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of an array with an entry for each item."""
        return len(self.chains), self.count

    @property
    def end(self) -> int:
        """The step after the last."""
        return self.first + self.count

    @property
    def numbers(self) -> NDArray[np.int64]:
        """The chains' numbers."""
        return np.arange(self.chains.start, self.chains.stop)

    @property
    def rows(self) -> slice:
        """The chains' places in an array with a row for every chain."""
        return slice(self.chains.start, self.chains.stop)

    def rows_in(self, chains: range) -> slice:
        """Return their places in an array with a row for each of some chains."""
        return slice(self.chains.start - chains.start, self.chains.stop - chains.start)

    def addresses(self, seed: int) -> Addresses:
        """Return the items."""
        return Addresses.of(seed, self.numbers[:, None], np.arange(self.first, self.end))


def run_blocks(
    work: Callable[[Iterator[Block]], Outcome], chains: range, steps: int, shape: BlockShape, job: Job
) -> list[Outcome]:
    """Call `work` once in each thread, with its blocks. A group of chains gets all its blocks in turn."""
    # Freeing a large array raises glibc's thresholds, so that it stops returning each block's memory to the system.
    np.empty(31 << 20, np.uint8)
    lock = threading.Lock()
    stop = threading.Event()
    groups = iter(chains[:: shape.chains])
    done = 0

    def blocks() -> Iterator[Block]:
        nonlocal done
        while True:
            with lock:
                chain = next(groups, None)
            if chain is None:
                return
            group = range(chain, min(chain + shape.chains, chains.stop))
            for first in range(0, steps, shape.steps):
                if stop.is_set():
                    return
                block = Block(group, first, min(shape.steps, steps - first))
                yield block
                if job.progress is not None:
                    with lock:
                        done += len(group) * block.count
                        job.progress(done, len(chains) * steps)

    workers = min(job.workers, -(-len(chains) // shape.chains))
    if workers == 1:
        return [work(blocks())]
    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(work, blocks()) for _ in range(workers)]
        wait(futures, return_when=FIRST_EXCEPTION)
    finally:
        # After Ctrl-C the threads end by themselves. Waiting for one that is compiling would take seconds.
        stop.set()
        pool.shutdown(wait=False)
    return [future.result() for future in futures]
