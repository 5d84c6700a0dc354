"""The names of the coordinates that a chain reports.

A *variable* is a name with a shape. A draw, flattened with its last axis fastest, holds the variables in order.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.support.checks import check_count, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import frozen

__all__ = ["Variables", "by_variable", "check_coverage", "check_names", "coordinate_names", "variables_of"]

Variables: TypeAlias = Mapping[str, tuple[int, ...]]


def _shape(name: str, given: Any) -> tuple[int, ...]:
    sizes = given if isinstance(given, tuple | list) else [given]
    return tuple(check_count(f"names[{shown(name)}]", size) for size in sizes)


def check_names(names: Any) -> Variables:
    """Return a ``names=`` argument as variables."""
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str | set | frozenset) else []
    if not listed or not all(isinstance(name, str) and name for name in listed):
        raise InputError(
            f"names={shown(names)} is not allowed; give a list like ['mu', 'tau'], or shapes like {{'theta': 8}}."
        )
    repeated, count = Counter(listed).most_common(1)[0]
    if count > 1:
        raise InputError(f"names has {shown(repeated)} {count} times; give each coordinate a name of its own.")
    shapes = names if isinstance(names, Mapping) else dict.fromkeys(listed, ())
    variables: Variables = frozen({str(name): _shape(name, shape) for name, shape in shapes.items()})
    return variables


def check_coverage(variables: Variables, size: int) -> None:
    """Raise unless the variables have `size` coordinates in all."""
    named = sum(map(math.prod, variables.values()))
    if named != size:
        noun = "coordinate" if named == 1 else "coordinates"
        raise InputError(f"names covers {named:,} {noun}, and a draw has {size:,}; make them agree.")


def variables_of(names: Variables | None, shape: tuple[int, ...]) -> Variables:
    """Return the variables of draws that each have this shape."""
    if names is None:
        return {"x": shape}
    check_coverage(names, math.prod(shape))
    return names


def coordinate_names(variables: Variables) -> list[str]:
    """Return a name such as ``theta[3]`` for each coordinate."""
    return [
        f"{name}[{','.join(map(str, index))}]" if index else name
        for name, shape in variables.items()
        for index in np.ndindex(shape)
    ]


def by_variable(draws: NDArray[Any], variables: Variables) -> dict[str, NDArray[Any]]:
    """Split draws, whose first axes are the chain and the draw, into their variables."""
    flat = draws.reshape(*draws.shape[:2], -1)
    ends = np.cumsum([math.prod(shape) for shape in variables.values()])
    parts = np.split(flat, ends[:-1], axis=2)
    return {
        name: part.reshape(*flat.shape[:2], *shape)
        for (name, shape), part in zip(variables.items(), parts, strict=True)
    }
