"""What a sweep does at one point: call the measure, and flatten its result into cells."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from fixedwalk.questions.sweep.labels import label, point_seed
from fixedwalk.questions.sweep.measures import BUILT_IN, is_built_in, run_built_in, settings_taken_by
from fixedwalk.support.checks import check_choice
from fixedwalk.support.errors import FixedwalkError, InputError
from fixedwalk.support.progress import interrupts_end_all
from fixedwalk.support.results import Result, plain

__all__ = ["failure", "measure_point", "resolve"]

#: The keys of a result that a record leaves out.
_OMITTED = ("format_version", "version", "curve")


def _own_arguments(measure: Callable[..., Any], settings: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """Return what a user's function is called with: the settings, and ``rng`` if it can take that."""
    parameters = inspect.signature(measure).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {**settings, "rng": seed} if takes_any or "rng" in parameters else dict(settings)


def _check_own_takes(measure: Callable[..., Any], names: Collection[str]) -> None:
    try:
        inspect.signature(measure).bind_partial(**_own_arguments(measure, dict.fromkeys(names), 0))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"measure={label(measure)} cannot take the grid ({error}); give it a parameter for each setting."
        ) from None


def resolve(measure: Any, names: Collection[str]) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Return the function that ``measure=`` means, and the settings that it fixes. Check that it takes `names`."""
    fixed: dict[str, Any] = {}
    if isinstance(measure, functools.partial) and is_built_in(measure.func):
        fixed = dict(zip(("walk", "machine"), measure.args, strict=False)) | measure.keywords
        measure = measure.func
    if not callable(measure):
        measure = BUILT_IN[check_choice("measure", measure, BUILT_IN)]

    if "rng" in names or "rng" in fixed:
        raise InputError("each point gets an rng of its own; pass rng= to the sweep, or put 'seed' in the grid.")
    if is_built_in(measure):
        for name in [*names, *fixed]:
            check_choice("setting", name, settings_taken_by(measure))
    else:
        _check_own_takes(measure, names)
    return measure, fixed


def _unwrapped(value: Any) -> Any:
    """Return a container as a mapping, a list of texts as one text, and anything else as it is."""
    if isinstance(value, Result):
        return value.to_record()
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if dataclasses.is_dataclass(value) or isinstance(value, np.ndarray | np.generic):
        value = plain(value)
    if not isinstance(value, list | tuple):
        return value
    if all(isinstance(item, str) for item in value):
        return " ".join(value) or None
    return dict(enumerate(value))


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a result's cells: ``rows.W.median`` is the ``median`` of row ``W``."""
    value = _unwrapped(value)
    if not isinstance(value, Mapping):
        yield name or "value", plain(value)
        return
    for key, item in value.items():
        if name:
            yield from _flattened(item, f"{name}.{key}")
        elif key not in _OMITTED:
            yield from _flattened(item, str(key))


def _cells(
    measure: Callable[..., Any], settings: Mapping[str, Any], labels: Mapping[str, Any], seed: int
) -> dict[str, Any]:
    if is_built_in(measure):
        dimension, result = run_built_in(measure, settings, seed)
        return {"dimension": dimension, **dict(_flattened(result))}

    arguments = _own_arguments(measure, settings, seed)
    cells: dict[str, Any] = {"rng": seed} if "rng" in arguments else {}
    given = {**labels, **cells}
    for name, value in _flattened(measure(**arguments)):
        taken = name == "error" or given.get(name, value) != value
        cells[f"result.{name}" if taken else name] = value
    return cells


def failure(error: BaseException) -> dict[str, Any]:
    """Return the cells of a point that raised."""
    words = " ".join(str(error).split())
    if not isinstance(error, FixedwalkError):
        words = f"{type(error).__name__}: {words}".rstrip(": ")
    return {"error": words}


def measure_point(
    measure: Callable[..., Any], settings: Mapping[str, Any], labels: Mapping[str, Any], seed: int
) -> dict[str, Any]:
    """Return the cells of one point of a sweep with this `seed`: what it measured, or only its ``error``."""
    try:
        with interrupts_end_all():
            return _cells(measure, settings, labels, point_seed(seed, labels))
    except (Exception, SystemExit) as error:
        return failure(error)
