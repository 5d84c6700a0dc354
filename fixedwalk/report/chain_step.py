"""A step of a user's chain from given inputs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page, PageTable
from fixedwalk.report.wording import counted, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.runs.simulation.step import ChainStep

__all__ = ["page", "plot"]

_MOST_SHOWN = 8


def _count(result: ChainStep) -> int:
    return math.prod(result.normals.shape[:-1])


def _vectors(result: ChainStep) -> list[tuple[str, list[float]]]:
    """Return the first step's inputs and rows, without those that it has none of."""
    inputs = [("x", result.x), ("normals", result.normals), ("uniforms", result.uniforms)]
    named = [*inputs, *result.rows.items(), ("Y", result.Y)]
    return [(name, [*map(float, np.reshape(x, (_count(result), -1))[0])]) for name, x in named if x.size]


def _spelled(values: list[float]) -> str:
    first = "  ".join(number(x, 10) for x in values[:_MOST_SHOWN])
    return f"{first}  …" if len(values) > _MOST_SHOWN else first


def _answer(result: ChainStep) -> str:
    count = _count(result)
    changed = np.reshape(result.x != result.Y, (count, -1))
    if count > 1:
        return f"The state changes in {np.count_nonzero(changed.any(axis=1)):,} of these {count:,} steps."
    if not changed.any():
        return "The step leaves the state as it was."
    return f"The step changes {np.count_nonzero(changed):,} of {counted(changed.size, 'coordinate')}."


def page(result: ChainStep) -> Page:
    """Lay out the first step."""
    rows = [[name, _spelled(values)] for name, values in _vectors(result)]
    table = PageTable(["row", "values"], rows, "The first step" if _count(result) > 1 else "", labels=2)
    return Page(_answer(result), [("overflows", number(result.overflows))], [table])


def plot(result: ChainStep) -> Figure:
    """Draw the first step's coordinates, before and after."""
    figure, (axes,) = new_figure("One implemented step")
    vectors = _vectors(result)
    for (name, values), marker in ((vectors[0], "o"), (vectors[-1], ".")):
        axes.plot(range(1, len(values) + 1), values, marker, label=name)
    axes.set(xlabel="coordinate", ylabel="value")
    axes.legend()
    return figure
