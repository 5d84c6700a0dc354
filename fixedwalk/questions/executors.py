"""Sending tasks to the caller's executor, or to a Dask cluster."""

from __future__ import annotations

import contextlib
import functools
import pickle
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from importlib.machinery import PathFinder
from typing import Any, TypeVar

import cloudpickle

from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError

__all__ = ["open_executor", "sendable", "submitted"]

Key = TypeVar("Key")
Found = TypeVar("Found")

_CONNECT_SECONDS = 5


def _unpack_and_call(task: bytes) -> Any:
    return pickle.loads(task)()


@functools.cache
def _is_only_a_path(name: str) -> bool:
    """Tell whether a module was loaded from a path, as test runners do, so that no other process can import it."""
    package, file = name.partition(".")[0], getattr(sys.modules[name], "__dict__", {}).get("__file__")
    if package in ("fixedwalk", "__main__", *sys.stdlib_module_names) or not str(file).endswith(".py"):
        return False
    return sys.modules[name].__name__ == name and "-packages" not in str(file) and not PathFinder.find_spec(package)


def sendable(task: functools.partial[Found]) -> Callable[[], Found]:
    """Return a task in a form that any executor can send, even with lambdas and a notebook's functions in it."""
    unnamed = [sys.modules[name] for name in list(sys.modules) if _is_only_a_path(name)]
    with contextlib.ExitStack() as stack:
        for module in unnamed:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return functools.partial(_unpack_and_call, cloudpickle.dumps(task))
        except Exception as error:
            raise InputError(
                f"the work cannot be sent to another process ({error}); give ",
                Option("workers"),
                " in the place of the executor, or a ThreadPoolExecutor.",
            ) from None


def submitted(
    tasks: Mapping[Key, functools.partial[Found]], executor: Executor
) -> Generator[tuple[Key, Future[Found]], None, None]:
    """Yield each task as it finishes. Those not begun are cancelled if the caller stops."""
    shares_memory = isinstance(executor, ThreadPoolExecutor)
    keys = {}
    try:
        for key, task in tasks.items():
            keys[executor.submit(task if shares_memory else sendable(task))] = key
        for future in as_completed(keys):
            yield keys.pop(future), future
    finally:
        for future in keys:
            future.cancel()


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
