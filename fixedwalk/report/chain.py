"""The report of `compare_chains`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fixedwalk.report.figures import BLUE, GREEN, new_figure
from fixedwalk.report.page import Fact, Page, PageTable
from fixedwalk.report.theorem import allowance, regime_text
from fixedwalk.report.wording import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.finite.compare import ChainComparison

__all__ = ["page", "plot"]

_MOST_ROWS = 10
_NOISE = 1e-15


def _named(result: ChainComparison, states: Sequence[int]) -> str:
    names = [result.labels[state] if result.labels else str(state) for state in states[:6]]
    return ", ".join(names) + (", …" if len(states) > 6 else "")


def _distance(value: float) -> str:
    return number(value, 4) if value >= _NOISE else f"< {_NOISE:g}"


def _answer(result: ChainComparison) -> str:
    near = f"within {result.epsilon:g} of the ideal stationary law"
    if result.guaranteed or result.bound <= result.epsilon:
        start = result.t_epsilon if result.guaranteed else result.bound_from
        return f"Proved: the perturbed chain is {near} from step {number(start)} on."
    if result.gap <= result.epsilon:
        return f"The perturbed chain ends {near} (computed), although the theorem cannot show it."
    return f"The perturbed chain does not settle {near}: it can stay {_distance(result.gap)} away (computed)."


def _notes(result: ChainComparison) -> list[str]:
    notes = []
    if result.discrete_metric and 0 < result.lam <= 1 and not result.guaranteed and result.lipschitz:
        notes.append("On this metric every λ ≤ 1 measures total variation, and λ = 0 gives the best bound.")
    if len(result.closed_classes) > _MOST_ROWS:
        notes.append(f"The {_MOST_ROWS} worst of {len(result.closed_classes):,} closed classes are shown.")
    if result.rescaled > 1e-12:
        notes.append(f"Rows missed a sum of 1 by up to {number(result.rescaled)}, and were scaled to 1.")
    return notes


def _facts(result: ChainComparison) -> list[Fact]:
    basis = "exact" if result.exact else "computed"
    metric = "the discrete metric" if result.discrete_metric else "the given metric"
    delta_state = _named(result, [result.delta_state])
    allowed = allowance(result.delta_allowed, result.log2_delta_allowed)
    size = number(result.bound, 4) if result.exact and result.delta else _distance(result.bound)
    bound = f"{size} from step {number(result.bound_from)} on (proved)"
    worst_start = _named(result, [result.worst_start])
    return [
        ("states", f"{result.ideal_states:,} ideal, {result.perturbed_states:,} perturbed"),
        ("distance", f"Prohorov with λ = {number(result.lam, 6)}, on {metric}"),
        ("step error δ", f"{number(float(result.delta), 6)} at state {delta_state} ({basis})"),
        ("Lipschitz C", f"{number(float(result.lipschitz), 6)} ({basis})"),
        ("threshold time τ", f"{number(result.tau)} (computed)"),
        ("regime", regime_text(result.regime, result.growth)),
        ("δ allowed", f"{allowed} for ε = {number(result.epsilon)} from step {number(result.t_epsilon)} on (proved)"),
        ("bound", bound if result.bound < 1 else "none below 1: δ is too large for the theorem"),
        ("long-run gap", f"{_distance(result.gap)} from state {worst_start}, a worst start (computed)"),
    ]


def _classes_table(result: ChainComparison) -> PageTable:
    rows = []
    for ending in result.closed_classes[:_MOST_ROWS]:
        gaps = _distance(ending.gap), _distance(ending.stationary_gap)
        rows.append([_named(result, ending.states), number(len(ending.states)), number(ending.period), *gaps])
    columns = ["states", "size", "period", "gap", "gap of time averages"]
    return PageTable(columns, rows, "Closed classes of the perturbed chain")


def _curve_table(result: ChainComparison) -> PageTable:
    # Counting from the end keeps the last moment.
    stride = len(result.curve) // _MOST_ROWS + 1
    moments = reversed(result.curve[::-stride])
    rows = [
        [number(moment.time), _distance(moment.distance), _distance(moment.bound), _named(result, [moment.worst_start])]
        for moment in moments
    ]
    columns = ["step", "true (computed)", "bound (proved)", "worst start"]
    return PageTable(columns, rows, "Distance from the ideal stationary law", labels=0)


def page(result: ChainComparison) -> Page:
    """List the theorem's constants, the closed classes, and the true distance beside the bound."""
    return Page(_answer(result), _facts(result), [_classes_table(result), _curve_table(result)], _notes(result))


def plot(result: ChainComparison) -> Figure:
    """Draw the true distance and the theorem's bound against time."""
    figure, (axes,) = new_figure(f"Distance from the ideal stationary law ({result.regime})")
    times = [float(moment.time) for moment in result.curve]
    bounds = [max(moment.bound, _NOISE) for moment in result.curve]
    distances = [max(moment.distance, _NOISE) for moment in result.curve]
    axes.plot(times, distances, "o-", markersize=4, label="true, from the worst start")
    axes.step(times, bounds, where="post", label="the theorem's bound")
    if result.gap > _NOISE:
        axes.axhline(result.gap, color=BLUE, linestyle=":", label="long-run gap")
    axes.axhline(result.epsilon, color=GREEN, linestyle="--", label=f"ε = {number(result.epsilon)}")
    axes.set(xscale="log", yscale="log", xlabel=f"step (τ = {result.tau:,})")
    axes.set_ylabel(f"Prohorov distance, λ = {number(result.lam)}")
    axes.legend()
    return figure
