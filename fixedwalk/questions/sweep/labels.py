"""How records spell settings, and the seeds that follow from that.

A change to any label or digest here changes the seeds of users' sweeps.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import numbers
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fixedwalk.arithmetic.formats import Format, HlsFormat
from fixedwalk.ballwalk.bodies.base import Body, digest_of
from fixedwalk.questions.sweep.fingerprint import Fingerprinter
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import Sampler
from fixedwalk.support.results import plain

__all__ = ["axes_of", "label", "label_points", "point_seed", "text_digest"]

#: A longer list or array is labelled by its digest.
_MAX_LISTED = 8


def text_digest(value: Any) -> str:
    """Hash numbers, texts and containers of them by how they print, and anything else by its label."""
    if value is None or isinstance(value, str | bytes | numbers.Number | np.generic):
        return digest_of([str(value)])
    parts: Iterable[Any]
    if isinstance(value, np.ndarray):
        entries = list(value.ravel()) if value.dtype == object else hashlib.sha256(value.tobytes()).hexdigest()
        parts = [value.shape, entries]
    elif isinstance(value, Mapping):
        parts = sorted(value.items(), key=lambda pair: str(pair[0]))
    elif isinstance(value, list | tuple | range):
        parts = value
    else:
        parts = [label(value)]
    return digest_of(map(text_digest, parts))


def _machine_label(machine: Machine) -> Any:
    """Spell the width, and whatever else is not the default."""
    usual = Machine(bits=machine.width).describe()
    formats = (machine.format, *machine.rows.values(), machine.accumulator, machine.membership)
    if any(isinstance(format, HlsFormat) for format in formats):
        # Such a name suggests a mode of its own, so even nearest-even must be spelled.
        usual["rounding"] = None
    chosen = {name: item for name, item in machine.describe().items() if item != usual.get(name) or name == "bits"}
    return label({name: item for name, item in chosen.items() if item is not None})


def _description(value: Any) -> Mapping[str, Any]:
    """Return what one of our objects says of itself. Another library's ``describe`` means something else."""
    ours = any(base.__module__.startswith("fixedwalk.") for base in type(value).__mro__)
    description: Mapping[str, Any] = value.describe() if ours and hasattr(value, "describe") else {}
    return description


def _object_label(value: Any) -> str:
    described = _description(value)
    if "radius" in described:
        return f"{described['body']}, radius {described['radius']:g}, start {label(described['start'])}"
    if "chain" in described:
        return str(described["chain"])
    return str(getattr(value, "__name__", type(value).__name__))


def label(value: Any) -> Any:
    """Return a setting as one cell of a record: a number, a truth value, None or a short text."""
    if value is None or isinstance(value, str | numbers.Real | np.bool_):
        return plain(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return label(np.asarray(value)[()])
    if isinstance(value, Format | Sampler | Body):
        return value.name
    if isinstance(value, Machine):
        return _machine_label(value)
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={label(item)}" for key, item in value.items())
    if isinstance(value, list | tuple | np.ndarray):
        if len(value) > _MAX_LISTED:
            return f"array {text_digest(value)[:8]}"
        return " ".join(str(label(item)) for item in value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, functools.partial):
        arguments = dict([*enumerate(value.args), *value.keywords.items()])
        return f"{label(value.func)}({label(arguments)})"
    return _object_label(value)


def _distinct_labels(values: Iterable[Any]) -> dict[int, Any]:
    """Label one setting's values, by their ``id``. Those that differ but would print alike are numbered in order."""
    objects = {id(value): value for value in values}
    labels = {identity: label(value) for identity, value in objects.items()}
    contents = Fingerprinter(closures=True)
    namesakes = defaultdict(list)
    for identity, cell in labels.items():
        namesakes[str(cell)].append(identity)

    for text, identities in namesakes.items():
        if len(identities) == 1:
            continue
        digests = [contents.of(objects[identity]) for identity in identities]
        if len(set(digests)) == 1:
            continue
        candidates = (f"{text} #{number}" for number in itertools.count(1))
        unused = (candidate for candidate in candidates if candidate not in namesakes)
        numbered = dict(zip(dict.fromkeys(digests), unused, strict=False))
        labels.update((identity, numbered[digest]) for identity, digest in zip(identities, digests, strict=True))
    return labels


def label_points(points: Sequence[Mapping[str, Any]], names: Iterable[str]) -> list[dict[str, Any]]:
    """Return each point's settings as cells. Different values of a setting never share one."""
    labels = {name: _distinct_labels(point[name] for point in points if name in point) for name in names}
    return [{name: labels[name][id(value)] for name, value in point.items()} for point in points]


def axes_of(labels: Sequence[Mapping[str, Any]], names: Iterable[str]) -> dict[str, list[Any]]:
    """Return the labels that each setting takes, with None where a point lacks it."""
    axes = {}
    for name in names:
        cells = (point.get(name) for point in labels)
        # As keys, 1, 1.0 and True would be one.
        axes[name] = list({repr(cell): cell for cell in cells}.values())
    return axes


def point_seed(seed: int, labels: Mapping[str, Any]) -> int:
    """Return a point's own seed. It has 52 bits, so that it survives any JSON reader."""
    return int(text_digest([seed, labels])[:13], 16)
