"""Where a sweep's points run: in this process, in local worker processes, or on the caller's executor."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Executor, Future
from typing import Any, TypeAlias

from fixedwalk.questions.executors import sendable, submitted
from fixedwalk.questions.sweep.measures import is_built_in, warm_up
from fixedwalk.questions.sweep.points import failure
from fixedwalk.support.errors import InputError
from fixedwalk.support.processes import on_local_workers

__all__ = ["run_tasks"]

Cells: TypeAlias = dict[str, Any]
Task: TypeAlias = functools.partial[Cells]


def _can_be_sent(task: Task) -> bool:
    try:
        sendable(task)
    except InputError:
        return False
    return True


def _cells_of(future: Future[Cells]) -> Cells:
    try:
        return future.result()
    except Exception as error:
        return failure(error)


def run_tasks(
    measure: Callable[..., Any], tasks: Mapping[int, Task], executor: Executor | None, workers: int
) -> Generator[tuple[int, Cells], None, None]:
    """Run the tasks on the executor, on local workers, or here if there is nothing to share or they cannot be sent."""
    if executor is not None:
        with contextlib.closing(submitted(tasks, executor)) as finished:
            for index, future in finished:
                yield index, _cells_of(future)
    elif min(workers, len(tasks)) > 1 and _can_be_sent(next(iter(tasks.values()))):
        if is_built_in(measure):
            warm_up(measure)
        calls = ((index, sendable(task)) for index, task in tasks.items())
        with contextlib.closing(on_local_workers(calls, workers)) as finished:
            for index, future in finished:
                yield index, _cells_of(future)
    else:
        for index, task in tasks.items():
            yield index, task()
