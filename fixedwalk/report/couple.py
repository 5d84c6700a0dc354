"""The report on coupled paths."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fixedwalk.report.bound import bound_line
from fixedwalk.report.figures import new_figure, survival_curve
from fixedwalk.report.page import Fact, Page, PageTable
from fixedwalk.report.runs import lam_words, parting_words, reference_fact, run_page, run_title
from fixedwalk.report.wording import at_most, counted, number, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.couple import Coupling

__all__ = ["page", "plot"]


def _finding(result: Coupling) -> str:
    parted = sum(result.parted.values())
    runs = f"{parted:,} of {counted(result.chains, 'run')} of {counted(result.steps, 'step')}"
    parting = f"{runs} parted from the ideal chain"
    if result.whole_run_upper >= 1:
        return f"{parting}; the distance between whole runs could not be bounded, which does not show harm (measured)"
    distance = f"the distance between whole runs is at most {at_most(result.whole_run_upper)}"
    return f"{parting}, and {distance} (measured, at {percent(result.confidence)} confidence)"


def _bounds(result: Coupling, title: str) -> PageTable:
    rows = [
        ["chance of parting in a step", number(result.rate), at_most(result.rate_upper)],
        ["share of pairs that ever parted", number(result.parted_share), at_most(result.parted_upper)],
        ["distance over the whole run", number(result.whole_run), at_most(result.whole_run_upper)],
        [f"distance at step {result.steps:,} alone", number(result.distance), at_most(result.distance_upper)],
    ]
    return PageTable(["", "measured", f"upper limit ({percent(result.confidence)})"], rows, title)


def _partings_by_step(result: Coupling) -> PageTable:
    marks = sorted({max(result.steps // part, 1) for part in (64, 16, 4, 2, 1)})
    times = result.parted_at[result.parted_at > 0]
    shares = [np.count_nonzero(times <= mark) / result.chains for mark in marks]
    return PageTable(["by step", *map(number, marks)], [["share parted", *map(number, shares)]])


def _facts(result: Coupling) -> list[Fact]:
    pairs = f"{counted(result.chains, 'pair')} of {counted(result.steps, 'step')}"
    facts = [
        ("run", f"{pairs}, {result.coupling} coupling, {lam_words(result.lam, result.spreads)}"),
        reference_fact(result),
        ("partings", parting_words(result.parted)),
        ("together", f"mean distance {number(result.mean_together)}, greatest {number(result.max_together)}"),
    ]
    if (cost := result.steering) is not None:
        turns = f"{number(cost.turns)} for the turns (measured, upper limit {number(cost.turns_upper)})"
        facts.append(("steering", f"the distances include {number(cost.tail)} for the normal's tails, and {turns}"))

    bound = bound_line(result.bound)
    # Only the rows theorem is about a coupling that can be run, which is the mirror.
    if result.bound.reason is None and (result.coupling, result.bound.theorem) != ("mirror", "rows"):
        bound += "; this coupling's own figures may exceed that"
    return [*facts, ("bound", bound)]


def page(result: Coupling) -> Page:
    """Lead with the partings and the bound that they give, and lay out their growth."""
    tables = [_bounds(result, "")]
    if result.control is not None:
        tables.append(_bounds(result.control, "Control: a table from a perfect generator"))
    if result.parted_share:
        tables.append(_partings_by_step(result))
    notes = [
        "Each distance is only an upper bound on the Prohorov distance. A large one does not show harm.",
        "It compares with the ideal chain after as many steps, not with the stationary law.",
    ]
    return run_page(result, _finding(result), _facts(result), tables, notes)


def _draw_partings(panel: Any, result: Coupling) -> None:
    steps, shares = result.curve["steps"], result.curve["parted"]
    panel.plot(steps[shares > 0], shares[shares > 0], "o-", markersize=3, label="measured")
    panel.plot(result.steps, result.parted_upper, "v", label=f"upper limit ({percent(result.confidence)})")
    if result.rate:
        panel.plot(steps, -np.expm1(-result.rate * steps), "--", color="grey", label="at a constant rate")
    panel.set(xscale="log", yscale="log", xlim=(0.8, 1.5 * result.steps))
    panel.set(xlabel="step", ylabel="share of pairs that have parted")
    panel.legend()


def _draw_last_distances(panel: Any, result: Coupling) -> None:
    sizes, shares = survival_curve(result.distances)
    panel.plot(sizes, shares, drawstyle="steps-pre", label="measured")
    limit = result.distance_upper
    panel.plot(result.lam * limit, limit, "v", label="upper limit of the distance, at (λε, ε)")
    panel.set(xscale="log", yscale="log")
    panel.set(xlabel=f"distance at step {result.steps:,}", ylabel="share of pairs at least this far apart")
    panel.legend()


def plot(result: Coupling) -> Figure:
    """Draw the growth of partings, and how far apart the pairs end."""
    title = f"{result.coupling.capitalize()} coupling: {run_title(result)}"
    figure, (partings, distances) = new_figure(title, columns=2)
    _draw_partings(partings, result)
    _draw_last_distances(distances, result)
    return figure
