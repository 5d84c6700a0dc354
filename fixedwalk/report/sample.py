"""The report on a chain's draws."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page, PageTable
from fixedwalk.report.runs import run_page, run_title
from fixedwalk.report.wording import counted, number, percent, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.sample import Sample

__all__ = ["page", "plot"]

_SHOWN = 6


def _count_not_finite(draws: NDArray[Any]) -> int:
    """Count the draws that have an infinite or NaN coordinate."""
    # Values too wide for a float64 are objects, which np.isfinite refuses.
    finite = abs(draws) < np.inf if draws.dtype == object else np.isfinite(draws)
    return int(np.count_nonzero(~finite.reshape(*draws.shape[:2], -1).all(axis=2)))


def _finding(result: Sample) -> str:
    draws = counted(result.chains * result.draws.shape[1], "draw")
    if lost := _count_not_finite(result.draws):
        return f"the state is infinite or NaN in {lost:,} of the run's {draws} (measured)"
    if result.unmixed:
        return f"the run gave {draws} but has not mixed, so averages of them are not to be trusted (estimated)"
    return f"the run gave {draws}, and the chain moved in {percent(result.move_rate, 3)} of its steps (measured)"


def _summary(values: NDArray[Any]) -> list[str]:
    """Give the mean, the deviation and the range of one coordinate."""
    first = values.flat[0]
    with np.errstate(all="ignore"):
        # Differences keep their digits where the body is far from the origin.
        offsets = (values - first).astype(np.float64)
        figures = float(first) + offsets.mean(), offsets.std(), values.min(), values.max()
    return [number(float(figure), 4) for figure in figures]


def _table(result: Sample) -> PageTable:
    draws = result.draws.reshape(*result.draws.shape[:2], -1)
    dimension = draws.shape[2]
    rows = [[label, *_summary(draws[:, :, place])] for place, label in enumerate(result.names[:_SHOWN])]
    which = "Draws" if dimension <= _SHOWN else f"The first {_SHOWN} of {dimension:,} coordinates"
    return PageTable(["coordinate", "mean", "deviation", "least", "greatest"], rows, f"{which} (measured)")


def page(result: Sample) -> Page:
    """Lay out the run and its first few coordinates."""
    run = f"{counted(result.chains, 'chain')} of {counted(result.steps, 'step')}"
    if result.thin > 1:
        run += f", keeping one state in {result.thin:,}"
    note = "Nothing here compares the draws with ideal ones; bias does that."
    return run_page(result, _finding(result), [("run", run)], [_table(result)], [note])


def plot(result: Sample) -> Figure:
    """Draw the first coordinate over time and its histogram."""
    figure, (path, spread) = new_figure(f"Draws: {run_title(result)}", columns=2)
    values = result.draws.reshape(*result.draws.shape[:2], -1)[:, :, 0].astype(np.float64)
    every = max(values.shape[1] // 2000, 1)
    path.plot((np.arange(values.shape[1])[::every] + 1) * result.thin, values[:4, ::every].T, linewidth=0.6)
    label = printable(result.names[0])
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
