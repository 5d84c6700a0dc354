"""The report on coupled paths."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fixedwalk.report.bound import bound_line
from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page, PageTable, number
from fixedwalk.report.runs import lam_words, reference_fact, run_page, run_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.experiments.couple import Coupling

__all__ = ["page", "plot"]


def _bounds(result: Coupling, title: str) -> PageTable:
    rows = [
        ["first partings a step", number(result.rate), number(result.rate_upper)],
        ["share of pairs that ever parted", number(result.parted_share), number(result.parted_upper)],
        ["distance over the whole run", number(result.whole_run), number(result.whole_run_upper)],
        [f"distance at step {result.steps:,} alone", number(result.distance), number(result.distance_upper)],
    ]
    return PageTable(["", "measured", f"upper limit ({100 * result.confidence:g}%)"], rows, title)


def page(result: Coupling) -> Page:
    """Lay out partings, their growth and the distance bounds."""
    causes = ", ".join(f"{cause} {count:,}" for cause, count in result.parted.items() if count) or "none"
    scale = lam_words(result.lam, result.spreads)
    facts = [
        ("run", f"{result.chains:,} pairs of {result.steps:,} steps, {result.coupling} coupling, {scale}"),
        reference_fact(result),
        ("partings", causes),
        ("together", f"mean distance {number(result.mean_together)}, greatest {number(result.max_together)}"),
    ]
    if (cost := result.steering) is not None:
        turns = f"{number(cost.turns)} for the turns (measured, upper limit {number(cost.turns_upper)})"
        facts.append(("steering", f"the distances include {number(cost.tail)} for the normal's tails, and {turns}"))
    looser = result.bound.reason is None and (result.coupling, result.bound.theorem) != ("mirror", "rows")
    facts.append(("bound", bound_line(result.bound) + "; this coupling's own figures may exceed that" * looser))
    tables = [_bounds(result, "")]
    if result.control is not None:
        tables.append(_bounds(result.control, "Control: a table from a perfect generator"))
    if result.parted_share:
        marks = sorted({max(result.steps >> shift, 1) for shift in (6, 4, 2, 1, 0)})
        shares = [
            number(np.count_nonzero((result.parted_at > 0) & (result.parted_at <= t)) / result.chains) for t in marks
        ]
        tables.append(PageTable(["by step", *map(number, marks)], [["share parted", *shares]]))
    note = (
        "The distances bound from above the Prohorov distance to the ideal chain after as many steps, not to its "
        "stationary law. A large one does not show harm."
    )
    return run_page(result, "Whole paths, implemented against ideal", facts, tables, [note])


def plot(result: Coupling) -> Figure:
    """Draw the growth of partings, and how far apart the pairs end."""
    figure, (growth, ends) = new_figure(f"{result.coupling.capitalize()} coupling: {run_title(result)}", columns=2)
    steps, shares = result.curve["steps"], result.curve["parted"]
    growth.plot(steps[shares > 0], shares[shares > 0], "o-", markersize=3, label="measured")
    growth.plot(result.steps, result.parted_upper, "v", label=f"upper limit ({100 * result.confidence:g}%)")
    if result.rate:
        growth.plot(steps, -np.expm1(-result.rate * steps), "--", color="grey", label="at a constant rate")
    growth.set(
        xscale="log",
        yscale="log",
        xlim=(0.8, 1.5 * result.steps),
        xlabel="step",
        ylabel="share of pairs that have parted",
    )
    growth.legend()
    sizes = np.sort(result.distances.astype(np.float64))[::-1]
    ranks = np.unique(np.rint(np.geomspace(1, len(sizes), 400)).astype(np.intp))
    ranks = ranks[(sizes[ranks - 1] > 0) & np.isfinite(sizes[ranks - 1])]
    ends.plot(sizes[ranks - 1], ranks / len(sizes), drawstyle="steps-pre", label="measured")
    ends.plot(
        result.lam * result.distance_upper, result.distance_upper, "v", label="upper limit of the distance, at (λε, ε)"
    )
    ends.set(
        xscale="log",
        yscale="log",
        xlabel=f"distance at step {result.steps:,}",
        ylabel="share of pairs at least this far apart",
    )
    ends.legend()
    return figure
