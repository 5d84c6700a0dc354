"""Progress bars, in a terminal and in a notebook."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from fixedwalk.support.checks import check_flag

__all__ = ["INTERRUPTS_END_ALL", "Bar", "interrupts_end_all", "progress_bar", "shows_progress"]

Arguments = ParamSpec("Arguments")
Found = TypeVar("Found")

#: Whether Ctrl-C is meant for the caller of a verdict, such as a sweep, and so must not just cut the verdict short.
INTERRUPTS_END_ALL = ContextVar("interrupts_end_all", default=False)


@contextmanager
def interrupts_end_all() -> Iterator[None]:
    """Set `INTERRUPTS_END_ALL` for a while."""
    token = INTERRUPTS_END_ALL.set(True)
    try:
        yield
    finally:
        INTERRUPTS_END_ALL.reset(token)


class Bar:
    """A callback for ``progress=`` that draws on standard error."""

    def __init__(self, label: str) -> None:
        from tqdm.auto import tqdm

        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
        self._bar = tqdm(desc=label, leave=False, bar_format=layout, dynamic_ncols=True)
        self.close = self._bar.close

    def __call__(self, done: int, total: int) -> None:
        self._bar.total = total or None
        self._bar.update(done - self._bar.n)

    def say(self, words: str) -> None:
        """Show what has been found so far."""
        self._bar.set_postfix_str(words)


@contextmanager
def progress_bar(label: str, shown: bool | None = None) -> Iterator[Bar | None]:
    """Yield a bar or None. By default it is shown where standard error is a terminal."""
    bar = Bar(label) if (sys.stderr.isatty() if shown is None else shown) else None
    try:
        yield bar
    finally:
        if bar is not None:
            bar.close()


def shows_progress(function: Callable[Arguments, Found]) -> Callable[Arguments, Found]:
    """Let a function that takes a callback as ``progress=`` take True, for a bar, and False."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Found:
        given = kwargs.get("progress")
        if given is None or callable(given):
            return function(*args, **kwargs)
        with progress_bar(function.__name__, check_flag("progress", given)) as kwargs["progress"]:
            return function(*args, **kwargs)

    return call
