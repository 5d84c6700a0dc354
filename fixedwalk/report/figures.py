"""Figures in the project's style, made without touching pyplot's global state."""

from __future__ import annotations

import io
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.report.wording import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["BLUE", "COLOURS", "GREEN", "ORANGE", "RED", "new_figure", "survival_curve"]

#: Okabe and Ito's colours, which stay distinct for colour-blind readers.
BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
COLOURS = (BLUE, RED, GREEN, "#CC79A7", ORANGE, "#56B4E9", "#000000")


def new_figure(title: str, rows: int = 1, columns: int = 1) -> tuple[Figure, list[Any]]:
    """Return a titled figure and its axes in reading order. The title is never read as TeX."""
    from matplotlib.figure import Figure

    class Shown(Figure):
        def _repr_png_(self) -> bytes:
            file = io.BytesIO()
            self.savefig(file, format="png")
            return file.getvalue()

    figure = Shown(figsize=(3.2 + 4.2 * columns, 1.0 + 3.6 * rows), dpi=110, layout="constrained")
    # Matplotlib's own wrapping would read the title as TeX after all.
    lines = (textwrap.fill(printable(line), 30 + 42 * columns) for line in title.split("\n"))
    figure.suptitle("\n".join(lines), fontweight="bold", parse_math=False)
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in axes:
        panel.set_prop_cycle(color=COLOURS)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, axes


def survival_curve(distances: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return some of the positive, finite distances, and for each the share of all that are at least as large."""
    count = len(distances)
    # Geometric ranks follow the tail on a logarithmic axis, and even ones the bulk.
    ranks = np.concatenate([np.geomspace(1, count, 400), np.linspace(1, count, 200)])
    ranks = np.unique(np.rint(ranks).astype(np.intp))
    sizes = np.sort(distances)[::-1][ranks - 1].astype(np.float64)
    shown = (sizes > 0) & np.isfinite(sizes)
    return sizes[shown], ranks[shown] / count
