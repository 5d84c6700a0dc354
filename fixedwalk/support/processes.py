"""Running calls in local worker processes. Workers import this first, so it imports nothing heavy."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import loky

__all__ = ["on_local_workers"]

#: Each worker has one core, so libraries should not start a thread for every core. Calls differ in size, which loky
#: would take for a leak.
_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
}


def _prepare_worker(from_parent: Any) -> None:
    """Leave Ctrl-C and standard output to the parent, and end when that does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def end_with_parent() -> None:
        try:
            from_parent.recv()
        finally:
            os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()


def on_local_workers(calls: Iterator[tuple[int, Callable[[], Any]]], count: int) -> Generator[tuple[int, Future[Any]]]:
    """Run numbered calls in `count` processes, and yield each with its future as it finishes.

    Each worker is a pool of its own, so its death fails one call alone. All end when the iterator is closed.
    """
    from_parent, to_workers = multiprocessing.Pipe(duplex=False)
    environment = {**_WORKER_ENVIRONMENT, **os.environ}
    running: dict[Future[Any], tuple[int, loky.ProcessPoolExecutor]] = {}

    def start_next(worker: loky.ProcessPoolExecutor | None) -> None:
        index, call = next(calls, (0, None))
        if call is None:
            return
        if worker is None:
            worker = loky.ProcessPoolExecutor(1, initializer=_prepare_worker, initargs=(from_parent,), env=environment)
            cleanup.callback(worker.shutdown, kill_workers=True)
        running[worker.submit(call)] = index, worker

    with from_parent, to_workers, contextlib.ExitStack() as cleanup:
        for _ in range(count):
            start_next(None)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, worker = running.pop(future)
                yield index, future
                start_next(None if future.exception() else worker)
