"""The report on whether a machine spoils a run's estimates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fixedwalk.report.figures import GREEN, ORANGE, RED, new_figure
from fixedwalk.report.page import Fact, Page, PageTable
from fixedwalk.report.runs import machine_facts, walk_fact
from fixedwalk.report.wording import number, percent, printable, round_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.bias.result import Asked, Bias, Quantity

__all__ = ["asked_facts", "draw_intervals", "native_facts", "page", "plot", "worst_interval"]

_VERDICT_COLOURS = {"enough": GREEN, "harmful": RED, "undecided": ORANGE}

#: So many quantities are printed, and so many drawn.
_PRINTED = 6
_DRAWN = 12
_SLOWDOWN_NOTE = "With a slowdown of 2, an estimate would take twice the steps to be as precise."


def asked_facts(result: Asked) -> list[Fact]:
    """Describe the runs and the tolerance."""
    return [
        ("run", f"averages {result.run_words}; seed {result.seed}"),
        ("tolerance", f"{result.tolerance:g} standard deviations, at {percent(result.confidence)} confidence"),
    ]


def native_facts(result: Bias | None) -> list[Fact]:
    """Name the library and the device of a native run."""
    return machine_facts(result.machine) if result and result.machine.get("native") else []


def _worst_first(result: Bias) -> list[str]:
    """Return the quantities' names: the one that decides the verdict, then those with the largest biases."""

    def rank(name: str) -> tuple[bool, float]:
        quantity = result.quantities[name]
        reach = abs(quantity.bias) if result.verdict == "harmful" else max(-quantity.lower, quantity.upper)
        return name != result.worst, -math.inf if math.isnan(reach) else -reach

    return sorted(result.quantities, key=rank)


def _table(result: Bias) -> PageTable:
    rows = []
    for name in _worst_first(result)[:_PRINTED]:
        quantity = result.quantities[name]
        interval = f"{number(quantity.lower, 2)} to {number(quantity.upper, 2)}"
        figures = quantity.difference, quantity.ideal, quantity.variance_ratio
        rows.append([name, number(quantity.bias, 2), interval, *map(number, figures)])
    count = len(result.quantities)
    which = "Quantities" if len(rows) == count else f"The worst {len(rows)} of {count:,} quantities"
    columns = ["quantity", "bias (sd)", "interval (sd)", "bias (own units)", "ideal", "slowdown"]
    return PageTable(columns, rows, f"{which} (measured)")


def _measured_facts(result: Bias) -> list[Fact]:
    assert result.interval_confidence is not None
    interval_confidence = percent(result.interval_confidence, 4)
    why = " to allow for repeated looks" if result.interval_confidence > result.confidence + 1e-12 else ""
    efficiency = f"{number(result.efficiency, 2)} effective draws a step, against {number(result.ideal_efficiency, 2)}"
    facts: list[Fact] = [
        ("pairs", f"{result.pairs:,}, with intervals at {interval_confidence}{why}"),
        ("acceptance", f"{number(result.acceptance)}, against {number(result.ideal_acceptance)} on the ideal side"),
        ("efficiency", f"{efficiency}, for the slowest mean"),
    ]
    if result.overflows:
        facts.append(("overflows", f"{result.overflows:,}"))
    return facts


def _advice(result: Bias) -> list[str]:
    advice = []
    if result.hidden_draws is not None and result.hidden_draws >= 1 and not result.safe_until:
        draws = round_count(result.hidden_draws)
        if result.verdict == "harmful":
            advice.append(f"A bias may outweigh a run's own chance error beyond {draws} effective draws.")
        else:
            advice.append(f"Up to {draws} effective draws, every bias is smaller than a run's own chance error.")
    if result.verdict == "enough":
        kind = "" if result.ruined_share is None else " needs more than one rare draw, and"
        seen = round_count(result.pairs * (result.warmup + result.steps) / 3)
        advice.append(f"The test cannot see a fault that{kind} strikes less than once in {seen} steps.")
    if result.safe_length and result.safe_until:
        advice.insert(
            0, f"It is safe for about {round_count(result.safe_length)} steps (estimated): {result.safe_until}."
        )
    if result.more_pairs is not None:
        advice.append(f"About {result.more_pairs:,} more pairs would settle it (estimated); raise the effort.")
    if result.verdict == "harmful":
        advice.append("To find the lines that do the harm, run blame.")
    return advice


def page(result: Bias) -> Page:
    """Lead with the verdict, and show the worst few quantities."""
    facts = [walk_fact(result.walk), *machine_facts(result.machine), *asked_facts(result)]
    if not result.quantities:
        return Page(result.sentence, facts, notes=[*_advice(result), *result.notes])
    notes = [_SLOWDOWN_NOTE, *_advice(result), *result.notes]
    return Page(result.sentence, [*facts, *_measured_facts(result)], [_table(result)], notes)


class Interval(NamedTuple):
    """A line of a plot: its label, and the quantity to draw, if there is one."""

    label: str
    quantity: Quantity | None


def worst_interval(label: str, result: Bias) -> Interval:
    """Return the line for a result's worst quantity, labelled with the name of that or else with the verdict."""
    return Interval(f"{label}: {result.worst or result.verdict}", result.quantities.get(result.worst or ""))


def _colour(quantity: Quantity, tolerance: float) -> str:
    if -tolerance <= quantity.lower and quantity.upper <= tolerance:
        return _VERDICT_COLOURS["enough"]
    outside = quantity.lower > tolerance or quantity.upper < -tolerance
    return _VERDICT_COLOURS["harmful" if outside else "undecided"]


def draw_intervals(panel: Any, intervals: Sequence[Interval], tolerance: float) -> None:
    """Draw some intervals against the tolerance."""
    panel.axvspan(-tolerance, tolerance, color=_VERDICT_COLOURS["enough"], alpha=0.15, linewidth=0)
    panel.axvline(0, color="black", linewidth=0.6)
    reach = 1.3 * tolerance
    for place, (_, quantity) in enumerate(intervals):
        if quantity is None or not math.isfinite(quantity.upper - quantity.lower):
            panel.text(0, place, "no finite average", ha="center", va="center", color="grey")
            continue
        margin = quantity.upper - quantity.bias
        panel.errorbar(quantity.bias, place, xerr=margin, fmt="o", color=_colour(quantity, tolerance), capsize=3)
        reach = max(reach, -quantity.lower, quantity.upper)

    if reach > 20 * tolerance:
        panel.set_xscale("symlog", linthresh=2 * tolerance)
    panel.set_yticks(range(len(intervals)), [printable(label) for label, _ in intervals], parse_math=False)
    panel.set(xlim=(-1.1 * reach, 1.1 * reach), ylim=(len(intervals) - 0.4, -0.6))
    panel.set_xlabel("bias in standard deviations; the band is the tolerance")
    panel.grid(False, axis="y")


def _draw_laws(panel: Any, result: Bias) -> None:
    """Draw the two distribution functions. Unlike histograms, they need no bins that could alias with a grid."""
    ideal = np.sort(result.laws["ideal"])
    for side, colour in (("ideal", "black"), ("machine", RED)):
        values = np.sort(result.laws[side])
        shares = np.arange(1, len(values) + 1) / len(values)
        every = max(len(values) // 2000, 1)
        panel.step(values[::every], shares[::every], where="post", color=colour, label=side, linewidth=1.2)
    low, high = ideal[len(ideal) // 200], ideal[-1 - len(ideal) // 200]
    ours = result.laws["machine"][np.isfinite(result.laws["machine"])]
    if len(ours):
        low, high = min(low, np.quantile(ours, 0.01)), max(high, np.quantile(ours, 0.99))
    if low < high:
        panel.set_xlim(low - (high - low) / 10, high + (high - low) / 10)
    panel.set_xlabel(printable(result.laws_of or ""), parse_math=False)
    panel.set_ylabel("share of draws at or below")
    panel.legend()


def _draw_harm(panel: Any, result: Bias) -> None:
    """Draw the chance that a run is harmed against its length."""
    lengths, (shares, lower, upper) = list(result.ruin_by_length), np.array(list(result.ruin_by_length.values())).T
    panel.fill_between(lengths, lower, upper, color=RED, alpha=0.2, linewidth=0)
    panel.plot(lengths, shares, color=RED, label="ruined by a rare draw")
    if result.safe_until and result.safe_length:
        panel.axvline(result.safe_length, color=ORANGE, label="safe up to here")
    panel.axvline(result.length, color="black", linewidth=0.6, label="the run")
    panel.set(xscale="log", xlabel="steps in a run", ylabel="share of runs", ylim=(-0.02, 1.02))
    panel.legend()


def plot(result: Bias) -> Figure:
    """Draw the worst intervals against the tolerance, the worst quantity's two laws, and any harm by length."""
    if not result.quantities:
        figure, (panel,) = new_figure(result.sentence)
        panel.set_axis_off()
        return figure
    late = bool(result.ruin_by_length and (result.safe_until or result.ruined_share))
    figure, (intervals, laws, *others) = new_figure(result.sentence, columns=2 + late)
    if late:
        _draw_harm(others[0], result)
    worst = [Interval(name, result.quantities[name]) for name in _worst_first(result)[:_DRAWN]]
    draw_intervals(intervals, worst, result.tolerance)
    _draw_laws(laws, result)
    return figure
