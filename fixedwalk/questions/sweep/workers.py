"""Where a sweep's points run: in this process, in local worker processes, or on the caller's executor."""

from __future__ import annotations

import contextlib
import functools
import pickle
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from importlib.machinery import PathFinder
from typing import Any, TypeAlias

import cloudpickle

from fixedwalk.questions.sweep.measures import is_built_in, warm_up
from fixedwalk.questions.sweep.points import failure
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.processes import on_local_workers

__all__ = ["open_executor", "run_tasks"]

Cells: TypeAlias = dict[str, Any]
Task: TypeAlias = functools.partial[Cells]

_CONNECT_SECONDS = 5


def _unpack_and_call(task: bytes) -> Any:
    return pickle.loads(task)()


@functools.cache
def _importable(module: str) -> bool:
    package = module.partition(".")[0]
    return package == "fixedwalk" or package in sys.stdlib_module_names or PathFinder.find_spec(package) is not None


def _packed(task: Task) -> Callable[[], Cells]:
    """Return a task in a form that any executor can send, even with lambdas and a notebook's functions in it."""
    # A module that was loaded from a path, as test runners do, cannot be named to another process.
    homes = {getattr(argument, "__module__", None) for argument in task.args} - {"__main__"}
    unnamed = [sys.modules[home] for home in homes if home in sys.modules and not _importable(home)]
    with contextlib.ExitStack() as stack:
        for module in unnamed:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return functools.partial(_unpack_and_call, cloudpickle.dumps(task))
        except Exception as error:
            raise InputError(
                f"the measure or its settings cannot be sent to another process ({error}); give ",
                Option("workers", 1),
                ", or a ThreadPoolExecutor.",
            ) from None


def _can_be_sent(task: Task) -> bool:
    try:
        _packed(task)
    except InputError:
        return False
    return True


def _cells_of(future: Future[Cells]) -> Cells:
    try:
        return future.result()
    except Exception as error:
        return failure(error)


def _on_executor(tasks: Mapping[int, Task], executor: Executor) -> Iterator[tuple[int, Cells]]:
    """Yield each task's cells as it finishes. Those not begun are cancelled if the sweep is interrupted."""
    shares_memory = isinstance(executor, ThreadPoolExecutor)
    indices = {}
    try:
        for index, task in tasks.items():
            indices[executor.submit(task if shares_memory else _packed(task))] = index
        for future in as_completed(indices):
            yield indices.pop(future), _cells_of(future)
    finally:
        for future in indices:
            future.cancel()


def run_tasks(
    measure: Callable[..., Any], tasks: Mapping[int, Task], executor: Executor | None, workers: int
) -> Generator[tuple[int, Cells], None, None]:
    """Run the tasks on the executor, on local workers, or here if there is nothing to share or they cannot be sent."""
    if executor is not None:
        yield from _on_executor(tasks, executor)
    elif min(workers, len(tasks)) > 1 and _can_be_sent(next(iter(tasks.values()))):
        if is_built_in(measure):
            warm_up(measure)
        calls = ((index, _packed(task)) for index, task in tasks.items())
        with contextlib.closing(on_local_workers(calls, workers)) as finished:
            for index, future in finished:
                yield index, _cells_of(future)
    else:
        for index, task in tasks.items():
            yield index, task()


@contextlib.contextmanager
def _dask_executor(address: str) -> Iterator[Executor]:
    """Connect to a Dask scheduler, and leave its cluster running afterwards."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('a scheduler needs Dask; install it with pip install "fixedwalk[dask]".') from None
    try:
        if not address.strip():
            raise ValueError("it is empty")
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {shown(address)} ({error}); "
            "give the address that `dask scheduler` prints."
        ) from None
    try:
        yield client.get_executor(pure=False)
    finally:
        with contextlib.suppress(TimeoutError):
            client.close(timeout=0.5)


def open_executor(executor: Any) -> contextlib.AbstractContextManager[Executor | None]:
    """Return a context that gives what an ``executor=`` argument means. It closes only a connection that it made."""
    if isinstance(executor, str):
        return _dask_executor(executor)
    if hasattr(executor, "get_executor"):
        return contextlib.nullcontext(executor.get_executor(pure=False))
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor={shown(executor)} is no executor; give one from concurrent.futures, or workers=.")
    return contextlib.nullcontext(executor)
