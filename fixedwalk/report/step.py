"""The rows of a step from given inputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page, PageTable
from fixedwalk.report.runs import row_label
from fixedwalk.report.wording import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.ballwalk.step import Step

__all__ = ["page", "plot"]

_VECTORS = ("x", "Phi", "S", "W", "Y")


def _first(result: Step, name: str) -> list[float]:
    """Return one row of the first step."""
    length = result.x.shape[-1] if name in _VECTORS else 1
    return [float(value) for value in np.ravel(getattr(result, name))[:length]]


def _answer(result: Step) -> str:
    count, accepted, void = result.void.size, np.count_nonzero(result.accepted), np.count_nonzero(result.void)
    if count != 1:
        return f"The walk accepts {accepted:,} of these {count:,} steps, and finds {void:,} void."
    if void:
        return "The attempt is void, so the walk would draw its normals again."
    return "The step is accepted." if accepted else "The step is rejected, so the walk stays where it was."


def page(result: Step) -> Page:
    """Lay out the first step."""
    facts = [(name, number(value, 17)) for name in ("U", "R") for value in _first(result, name)]
    facts.append(("overflows", number(result.overflows)))
    coordinates = zip(*(_first(result, name) for name in _VECTORS), strict=True)
    rows = [[str(place), *(number(value, 10) for value in values)] for place, values in enumerate(coordinates, 1)]
    title = "The first step" if result.void.size > 1 else ""
    return Page(_answer(result), facts, [PageTable(["coordinate", *map(row_label, _VECTORS)], rows, title)])


def plot(result: Step) -> Figure:
    """Draw the first step's coordinates, before and after."""
    figure, (axes,) = new_figure("One implemented step")
    for name, marker in (("x", "o"), ("W", "+"), ("Y", ".")):
        values = _first(result, name)
        axes.plot(range(1, len(values) + 1), values, marker, label=name)
    axes.set(xlabel="coordinate", ylabel="value")
    axes.legend()
    return figure
