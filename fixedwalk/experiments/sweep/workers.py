"""Where a sweep's points run: local worker processes, or a Dask cluster.

`multiprocessing` would either fork a process that has threads, or run the user's script again in every worker.
These workers are fresh interpreters that import this module alone, and they end when their input closes, so
none outlives a parent that is killed.
"""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from importlib.machinery import PathFinder
from typing import Any

from fixedwalk.support.checks import shown
from fixedwalk.support.errors import FixedwalkError, InputError

__all__ = ["LocalPool", "open_executor", "packed"]

_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from fixedwalk.experiments.sweep.workers import _serve; _serve()"
#: Each worker has one core, so libraries should not start a thread for every core.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_CONNECT_SECONDS = 5


def _unpack_and_call(task: bytes) -> Any:
    return pickle.loads(task)()


@functools.cache
def _importable(module: str) -> bool:
    package = module.partition(".")[0]
    return package == "fixedwalk" or package in sys.stdlib_module_names or PathFinder.find_spec(package) is not None


def packed(task: functools.partial[Any]) -> Callable[[], Any]:
    """Return a task in a form that any executor can send, even with lambdas and a notebook's functions in it."""
    import cloudpickle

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
                f"the measure or its settings cannot be sent to another process ({error}); "
                "pass workers=1, or a ThreadPoolExecutor."
            ) from None


def _serve() -> None:
    """Answer the parent's calls, one at a time."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    # What a user's function reads or prints must stay out of the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, args, kwargs = calls.get()
        try:
            reply = True, function(*args, **kwargs)
        except Exception as error:
            reply = False, f"{type(error).__name__}: {error}"
        sys.stdout.flush()
        pickle.dump(reply, replies)
        replies.flush()


class LocalPool(Executor):
    """Worker processes that start at once. A worker that dies fails its own call alone, and is replaced."""

    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(workers)
        self._lock = threading.Lock()
        self._closed = False
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
        for _ in range(workers):
            self._start()

    def _start(self) -> None:
        with self._lock:
            if not self._closed:
                worker = subprocess.Popen(
                    [sys.executable, "-c", _SERVE, *map(str, sys.path)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**_ONE_THREAD, **os.environ},
                    # A terminal's Ctrl-C then reaches the parent only, which ends the workers.
                    start_new_session=True,
                )
                self._all.append(worker)
                self._idle.put(worker)

    def _call(self, *call: Any) -> Any:
        worker = self._idle.get()
        assert worker.stdin is not None and worker.stdout is not None
        try:
            pickle.dump(call, worker.stdin)
            worker.stdin.flush()
            done, value = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._start()
            raise FixedwalkError(f"the worker process ended with status {worker.wait()}") from None
        self._idle.put(worker)
        if not done:
            raise FixedwalkError(value)
        return value

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._call, fn, args, kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End the workers now, whatever they are doing."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
        for worker in self._all:
            if os.name == "posix" and worker.returncode is None:
                with contextlib.suppress(OSError):  # Processes that a measure started go with their worker.
                    os.killpg(worker.pid, signal.SIGKILL)
            worker.kill()
            # A thread that took its call just now must find a worker, if only a dead one.
            self._idle.put(worker)
        self._threads.shutdown()
        for worker in self._all:
            with contextlib.suppress(OSError), worker:
                pass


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
