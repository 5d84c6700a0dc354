"""Values from a user's code: a function, with or without a count, or an iterator."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fixedwalk.audits.sources.arrays import as_numbers
from fixedwalk.audits.sources.base import CHUNK, DEFAULT_SAMPLES, ValueSource
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.importing import load_object

__all__ = ["called", "function_source", "load_function", "name_of"]

_FUNCTION = re.compile(r"(.+\.py|[^\W\d][\w.]*):([^\W\d][\w.]*)")
_COUNT_NAMES = ("size", "n", "count", "shape", "num", "samples")
_ANYTHING = [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]
#: About the most values that are gathered from an iterator at a time.
_BATCH = 16384


def name_of(source: Any) -> str:
    """Name a function or an object for a report."""
    return str(getattr(source, "__name__", type(source).__name__))


def called(function: Callable[..., Any], name: str, *arguments: Any, **options: Any) -> Any:
    """Call a user's code, and turn whatever it raises into one line."""
    try:
        return function(*arguments, **options)
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{name} raised {type(error).__name__}: {shown(str(error))}; make it run on its own first."
        ) from error


def load_function(spec: str) -> Any | None:
    """Return what ``module:function`` or ``file.py:function`` names, or None for any other text."""
    return load_object(spec) if _FUNCTION.fullmatch(spec) and not os.path.exists(spec) else None


def _sized_by_trial(function: Callable[..., Any]) -> Callable[[int], Any]:
    """Do as `_sized` for a compiled function or a wrapper, which can only be asked."""
    # The keyword comes first, since SciPy's rvs would take a bare count for the mean.
    forms: list[Callable[[int], Any]] = [lambda count: function(size=count), function]
    for form in forms:
        with contextlib.suppress(Exception):
            form(0)
            return form
    return lambda _: function()


def _takes_count(parameter: inspect.Parameter) -> bool:
    required = parameter.default is parameter.empty and parameter.kind <= parameter.VAR_POSITIONAL
    return required or parameter.name in _COUNT_NAMES


def _sized(function: Callable[..., Any]) -> Callable[[int], Any]:
    """Return a form of `function` that takes the number of values wanted, even if it must ignore it."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return _sized_by_trial(function)
    if [each.kind for each in parameters.values()] == _ANYTHING:
        return _sized_by_trial(function)

    if "size" in parameters and parameters["size"].kind != inspect.Parameter.POSITIONAL_ONLY:
        return lambda count: function(size=count)
    if parameters and _takes_count(next(iter(parameters.values()))):
        return function
    return lambda _: function()


def _batches(items: Iterator[Any], name: str, limit: int) -> Iterator[Any]:
    """Group an iterator's numbers, or its small arrays, into larger arrays."""
    count = 1
    # A source may fill the same buffer again.
    items = (item.copy() if isinstance(item, np.ndarray | list) else item for item in items)
    while batch := called(lambda count: list(itertools.islice(items, count)), name, count):
        if isinstance(batch[0], list | tuple) or np.ndim(batch[0]):
            values = np.concatenate([as_numbers(item, name).ravel() for item in batch])
        else:
            values = as_numbers(batch, name)
        if not values.size:
            return
        yield values
        limit -= values.size
        fitting = min(limit, _BATCH) * count // values.size
        count = max(min(2 * count, fitting), 1)


def _drawn(source: Any, name: str, limit: int) -> Iterator[Any]:
    """Yield what an iterator gives, or a function: arrays of the size asked for, fewer values, or an iterator."""
    draw = _sized(source) if callable(source) else lambda _: iter(source)
    first = called(draw, name, min(limit, CHUNK))
    if isinstance(first, Iterator):
        yield from _batches(first, name, limit)
        return
    values = as_numbers(first, f"the result of {name}").ravel()
    if values.size < min(limit, CHUNK):
        yield from _batches(itertools.chain([first], map(draw, itertools.repeat(CHUNK))), name, limit)
        return
    while values.size:
        # The function may fill the same buffer again.
        yield values.copy()
        limit -= values.size
        values = as_numbers(called(draw, name, min(max(limit, 1), CHUNK)), f"the result of {name}").ravel()


def function_source(source: Any, name: str, limit: int | None) -> ValueSource:
    """Return the values of repeated calls, or of an iterator. It is asked for little more than `limit` of them."""
    return ValueSource(name, "array", _drawn(source, name, limit or DEFAULT_SAMPLES), usual=DEFAULT_SAMPLES)
