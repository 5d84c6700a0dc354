"""The built-in measures, and how a point's settings become their walk, machine and options."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

from fixedwalk.ballwalk.bodies.base import Body
from fixedwalk.ballwalk.bodies.files import read_body
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.questions.bias.api import bias
from fixedwalk.questions.bits.api import required_bits
from fixedwalk.questions.couple import couple
from fixedwalk.questions.formulas import run_length
from fixedwalk.questions.kinds.base import black_boxes
from fixedwalk.questions.runs import kind_of
from fixedwalk.questions.sample import sample
from fixedwalk.questions.sweep.growth import attained_deltas
from fixedwalk.questions.trace import trace
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.samplers.catalog import parse_sampler
from fixedwalk.support.checks import check_count, shown
from fixedwalk.support.errors import InputError

__all__ = [
    "BUILT_IN",
    "FAMILIES",
    "growth_point",
    "is_built_in",
    "loaded_setting",
    "run_built_in",
    "settings_taken_by",
    "walk_at",
    "warm_up",
]

#: Bodies that exist in every dimension.
FAMILIES = ("cube", "ball", "simplex")
_WALK_SETTINGS = ("walk", "body", "dimension", "radius", "start")
_MACHINE_SETTINGS = tuple(item.name for item in dataclasses.fields(Machine))
_DEFAULT_DIMENSION = 16


def growth_point(walk: Any, machine: Machine, *, rng: int, **options: Any) -> dict[str, Any]:
    """Find the bits that a whole run needs and, for a walk with a radius, test the paper's scaling of the samplers."""
    found: dict[str, Any] = required_bits(walk, machine=machine, rng=rng, **{"brief": True, **options}).to_record()
    if "radius" in found["walk"]:
        found["scaling"] = attained_deltas(walk, rng)
    return found


BUILT_IN: dict[str, Callable[..., Any]] = {
    "bias": bias,
    "trace": trace,
    "couple": couple,
    "sample": sample,
    "bits": required_bits,
    "required_bits": required_bits,
    "growth": growth_point,
}


def is_built_in(measure: Any) -> bool:
    """Tell whether a function is one of `BUILT_IN`."""
    return any(measure is function for function in BUILT_IN.values())


def settings_taken_by(measure: Callable[..., Any]) -> list[str]:
    """Return the settings that a grid may give a built-in measure."""
    options = inspect.signature(required_bits if measure is growth_point else measure).parameters
    names = dict.fromkeys([*_WALK_SETTINGS, *_MACHINE_SETTINGS, *options, "seed"])
    return [name for name in names if name not in ("rng", "progress")]


def loaded_setting(name: str, value: Any) -> Any:
    """Read a setting that names a file, so that workers need no copy and a changed file is noticed."""
    with contextlib.suppress(InputError):  # The points that use it will record the error.
        if name == "body" and isinstance(value, str | os.PathLike) and value not in FAMILIES:
            return read_body(value)
        if name in ("normal", "uniform") and isinstance(value, str) and value.startswith("file:"):
            return parse_sampler(value, name)
    return value


def _given_walk(settings: Mapping[str, Any], dimension: int) -> Any:
    walk = settings["walk"]
    takes_dimension = callable(walk) and not dataclasses.is_dataclass(walk)
    for name in _WALK_SETTINGS[1:]:
        if settings.get(name) is not None and not (takes_dimension and name == "dimension"):
            raise InputError(f"walk= already fixes the {name}; give one, or a function from a dimension to a walk.")
    return walk(dimension) if takes_dimension else walk


def _body_at(body: Any, dimension: int) -> Any:
    if isinstance(body, str | os.PathLike):
        return read_body(f"{body}:{dimension}" if body in FAMILIES else body)
    return body(dimension) if callable(body) else body


def walk_at(settings: Mapping[str, Any]) -> Any:
    """Return the chain that a point's settings describe."""
    asked = settings.get("dimension")
    dimension = check_count("dimension", _DEFAULT_DIMENSION if asked is None else asked)
    if settings.get("walk") is not None:
        return _given_walk(settings, dimension)

    body = _body_at(settings.get("body", "cube"), dimension)
    if isinstance(body, Body) and asked is not None and dimension not in (body.dimension, body.ambient_dimension):
        raise InputError(
            f"body={shown(body.name)} has dimension {body.dimension}, not {dimension}; "
            f"give {', '.join(FAMILIES)} or a function from a dimension to a body."
        )
    return BallWalk(body, **{name: settings[name] for name in ("radius", "start") if name in settings})


def _machine_at(settings: Mapping[str, Any]) -> Machine:
    changes = {name: settings[name] for name in _MACHINE_SETTINGS if name in settings}
    if changes.keys() & {"bits", "format"}:
        changes = {"bits": None, "format": None, **changes}
    machine = dataclasses.replace(check_machine(settings.get("machine")), **changes)
    if black_boxes(machine):
        # Another process would get a copy of the generator, so this one must too.
        return copy.deepcopy(machine)
    return machine


def run_built_in(measure: Callable[..., Any], settings: Mapping[str, Any], seed: int) -> tuple[int, Any]:
    """Return a point's dimension, and the measure's result there."""
    walk = walk_at(settings)
    machine = _machine_at(settings)
    dimension = int(settings.get("dimension") or kind_of(walk).engine(machine).dimension)

    used = {*_WALK_SETTINGS, *_MACHINE_SETTINGS, "machine", "seed"}
    options = {name: value for name, value in settings.items() if name not in used}
    if measure is bias:
        # The points already share the cores.
        options.setdefault("workers", 1)
    for name in ("steps", "tau"):
        if options.get(name) is not None:
            options[name] = run_length(name, options[name], dimension)
    return dimension, measure(walk, machine=machine, rng=settings.get("seed", seed), **options)


def warm_up(measure: Callable[..., Any]) -> None:
    """Fill the cache of compiled code that a built-in measure needs, so that workers do not all compile it."""
    walk = walk_at({"dimension": 2})
    searches = measure in (required_bits, growth_point)
    if measure in (trace, growth_point):
        trace(walk, trials=2, rng=0)
    if measure is bias:
        bias(walk, Machine(), warmup=0, steps=1, chains=16, rng=0)
    if measure is sample or searches:
        sample(walk, steps=2, rng=0)
    if measure is couple or searches:
        couple(walk, Machine(bits=16), steps=2, chains=2, rng=0)
    if searches:
        couple(walk, Machine(bits=40), steps=2, chains=2, rng=0)
