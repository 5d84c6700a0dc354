"""The report on a chain's draws."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page, PageTable, number, printable
from fixedwalk.report.runs import run_page, run_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.experiments.sample import Sample

__all__ = ["page", "plot"]

_SHOWN = 6


def page(result: Sample) -> Page:
    """Lay out the run and its first few coordinates."""
    draws = result.draws.reshape(*result.draws.shape[:2], -1)
    chains, length, dimension = draws.shape
    rows, labels = [], result.labels
    for i in range(min(dimension, _SHOWN)):
        values = draws[:, :, i]
        with np.errstate(all="ignore"):
            # Differences keep their digits where the body is far from the origin.
            offsets = (values - values.flat[0]).astype(np.float64)
            figures = float(values.flat[0]) + offsets.mean(), offsets.std(), values.min(), values.max()
        rows.append([labels[i], *(number(float(x), 4) for x in figures)])
    title = "Draws (measured)" if dimension <= _SHOWN else f"The first {_SHOWN} of {dimension:,} coordinates (measured)"
    facts = [("run", f"{chains:,} × {result.steps:,} steps, thinned by {result.thin:,} to {chains * length:,} draws")]
    table = PageTable(["coordinate", "mean", "deviation", "least", "greatest"], rows, title)
    return run_page(result, "The implemented chain", facts, [table], [])


def plot(result: Sample) -> Figure:
    """Draw the first coordinate over time and its histogram."""
    figure, (path, spread) = new_figure(f"Draws: {run_title(result)}", columns=2)
    values = result.draws.reshape(*result.draws.shape[:2], -1)[:, :, 0].astype(np.float64)
    every = max(values.shape[1] // 2000, 1)
    path.plot((np.arange(values.shape[1])[::every] + 1) * result.thin, values[:4, ::every].T, linewidth=0.6)
    label = printable(result.labels[0])
    path.set_xlabel("step")
    path.set_ylabel(label, parse_math=False)
    finite = values[np.isfinite(values)]
    distinct, counts = np.unique(finite, return_counts=True)
    if len(distinct) <= 130:
        # Bins would alias with the grid.
        spread.vlines(distinct, 0, counts)
    else:
        spread.hist(finite, bins=50)
    spread.set_xlabel(label, parse_math=False)
    spread.set_ylabel("draws")
    return figure
