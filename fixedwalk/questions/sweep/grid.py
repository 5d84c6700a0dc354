"""Expanding a grid into the settings of each point."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fixedwalk.questions.sweep.fingerprint import Fingerprinter
from fixedwalk.questions.sweep.labels import text_digest
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["DEFAULT_DIMENSIONS", "MAX_POINTS", "convert_settings", "expand", "setting_names", "with_growth_defaults"]

DEFAULT_DIMENSIONS = tuple(2**k for k in range(1, 11))
MAX_POINTS = 1_000_000


def _is_one_value(values: Any) -> bool:
    return isinstance(values, str | Mapping) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0


def _values(name: Any, values: Any) -> list[Any]:
    """Return the values that one setting takes. Those of a set come in the same order in every process."""
    if _is_one_value(values):
        return [values]
    listed = list(itertools.islice(values, MAX_POINTS + 1))
    if not listed:
        raise InputError(f"the grid has no values for {shown(name)}; give at least one.")
    if isinstance(values, set | frozenset):
        contents = Fingerprinter(closures=True)
        listed.sort(key=lambda value: (text_digest(value), contents.of(value)))
    return listed


def _check_size(count: int) -> None:
    if count > MAX_POINTS:
        raise InputError(f"the grid has over {MAX_POINTS:,} points, which is the limit; split it into several sweeps.")


def expand(grid: Any) -> list[dict[str, Any]]:
    """Return the settings of each point of a mapping from settings to values, or of a list of points."""
    if isinstance(grid, Mapping):
        axes = [_values(name, values) for name, values in grid.items()]
        _check_size(math.prod(map(len, axes)))
        return [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]

    points = _values("points", grid)
    if not all(isinstance(point, Mapping) for point in points):
        raise InputError(f"grid={shown(grid)} is no grid; give one like {{'bits': [8, 16]}}, or a list of points.")
    _check_size(len(points))
    return [dict(point) for point in points]


def with_growth_defaults(grid: Any) -> Any:
    """Fill in what the default measure's grid leaves out."""
    if not isinstance(grid, Mapping):
        return grid
    defaults: dict[str, Any] = {"dimension": DEFAULT_DIMENSIONS}
    if grid.get("tau") is None:
        defaults["steps"] = "n^2"
    return {**defaults, **grid}


def setting_names(points: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return the names of the settings that any point has, having checked that they can name columns."""
    names = list(dict.fromkeys(name for point in points for name in point))
    if not all(isinstance(name, str) for name in names) or "error" in names:
        raise InputError(f"the grid has the settings {shown(names)}; name them with texts other than 'error'.")
    return names


def convert_settings(points: Sequence[Mapping[str, Any]], convert: Callable[[str, Any], Any]) -> list[dict[str, Any]]:
    """Convert every setting of every point, but each object once."""
    distinct = {(name, id(value)): value for point in points for name, value in point.items()}
    converted = {(name, identity): convert(name, value) for (name, identity), value in distinct.items()}
    return [{name: converted[name, id(value)] for name, value in point.items()} for point in points]
