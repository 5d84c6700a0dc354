"""The report on how many bits a run needs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fixedwalk.report.bound import THEOREM_WORDS, at_most
from fixedwalk.report.figures import COLOURS, new_figure
from fixedwalk.report.page import Page, PageTable, number
from fixedwalk.report.runs import lam_words, machine_facts, row_label, walk_fact

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.experiments.bits.path import RequiredBits

__all__ = ["ANSWER_COLOURS", "page", "plot", "unit"]

ANSWER_COLOURS = {"proved": COLOURS[2], "measured": COLOURS[0], "too_few": COLOURS[1]}


def unit(floating: bool) -> str:
    """Say what a width counts."""
    return "significand bits" if floating else "fraction bits"


def _bits(width: int | None) -> str:
    return "none" if width is None else str(width)


def _proved(result: RequiredBits) -> str:
    if result.samplers is None or result.proved_by is None:
        return result.proved_cause or ""
    if result.proved_by != "rows":
        return f"by the {result.proved_by} theorem, for {THEOREM_WORDS[result.proved_by]}"
    needs = [
        f"each {law} within {at_most(bound.error)} of ideal"
        + (f" but for a chance of {at_most(bound.failure)}" if bound.failure else "")
        for law, bound in result.samplers.items()
    ]
    return f"by the rows theorem, which needs {', and '.join(needs)}"


def _measured(result: RequiredBits) -> str:
    figures = result.evidence
    if figures is None:
        return f"no width is certified: {result.measured_cause}"
    cost = figures.get("steering_cost")
    steering = f", and steering costs {number(cost, 2)}" if cost else ""
    if not result.extrapolated:
        return (
            f"{figures['failures']:,} of {figures['chains']:,} fresh pairs failed{steering}; the whole run is within "
            f"{at_most(figures['distance_upper'])} at {100 * result.confidence:g}% confidence"
        )
    fall = figures["fall_per_bit"]
    if "fall_from_bits" in figures:
        decline = (
            f"falling {2**fall:.2f}-fold for each further bit, as at least it did from {figures['fall_from_bits']}"
        )
    else:
        decline = f"halved for each further bit (partings fell {2**fall:.1f}-fold a bit)"
    return (
        f"at most {at_most(figures['rate'])} of steps fail at {figures['rate_bits']} bits, {decline}{steering}, "
        f"plus one bit; the mean distance at {result.measured} bits agrees"
    )


def _harm(result: RequiredBits) -> str:
    if (harm := result.witness) is None:
        return "no width was shown to do harm"
    if harm.step is None:
        return f"{harm.words} (proved, of the stationary law)"
    return f"{harm.words} ({'proved by' if harm.basis == 'proved' else 'measured at'} step {harm.step:,})"


def _row_table(result: RequiredBits) -> tuple[list[PageTable], list[str]]:
    if (rows := result.per_row) is None:
        return [], []
    if rows.bits is None or rows.formats is None:
        return [], [f"No widths for single rows were certified: {rows.cause}."]
    lines = [
        [row_label(part), rows.formats.get(part, ""), str(bits), str(rows.alone[part])]
        for part, bits in rows.bits.items()
    ]
    together = f"together ({'extrapolated' if rows.extrapolated else 'measured'})"
    table = PageTable(
        ["row", "format", together, "alone (estimated)"], lines, "A width for each row and sampler", labels=2
    )
    if rows.widest_row is None:
        return [table], []
    level = [row for row in rows.formats if row != rows.widest_row and rows.bits.get(row) == rows.bits[rows.widest_row]]
    ties = f", level with {' and '.join(map(row_label, level))}" if level else ""
    return [table], [f"Of the rows, {row_label(rows.widest_row)} needs most{ties}."]


def page(result: RequiredBits) -> Page:
    """Lay the three answers side by side."""
    run = f"{result.steps:,} steps, within ε = {result.epsilon:g} of the ideal run, all draws at once"
    if result.tau is not None:
        run = (
            f"within ε = {result.epsilon:g} of the stationary law from step {result.steps:,} on, if τ = {result.tau:,}"
        )
    scale = lam_words(result.lam, result.spreads)
    facts = [walk_fact(result.walk), *machine_facts(result.machine), ("goal", f"{run}; {scale}")]
    answers = [
        ["proved", _bits(result.proved), _proved(result)],
        ["extrapolated" if result.extrapolated else "measured", _bits(result.measured), _measured(result)],
        *([["last step", _bits(result.last_step), "measured, for the last draw alone"]] if result.last_step else []),
        ["too few", _bits(result.too_few), _harm(result)],
    ]
    if result.proved_last_draw is not None:
        answers.append(["last draw", _bits(result.proved_last_draw), "proved, for that draw against the uniform law"])
    tables = [PageTable(["", "bits", ""], answers, unit(result.floating).capitalize(), labels=3)]
    if result.formats is not None:
        lines = [[name, x.verdict, x.basis or "", x.reason] for name, x in result.formats.items()]
        tables.append(PageTable(["format", "verdict", "basis", ""], lines, "Named formats", labels=4))
    row_tables, notes = _row_table(result)
    if (by_row := result.integer_bits_by_row) is not None:
        each = ", ".join(f"{row_label(row)} {bits}" for row, bits in by_row.items())
        detail = f" ({each})" if len(set(by_row.values())) > 1 else ""
        notes.append(
            f"Add {result.integer_bits} integer bits, the sign among them, estimated from the largest values{detail}."
        )
    if result.measured is not None:
        notes.append("Between too few and the measured width, neither harm nor safety is shown.")
    if result.measured is None or any(x.verdict == "undecided" for x in (result.formats or {}).values()):
        notes.append('Averages need fewer bits than whole paths do: ask bias, or this with goal="estimates".')
    if result.tau is not None:
        notes.append("τ is taken on trust. The proof holds from every start; the measurement is from this chain's own.")
    facts.append(("seed", f"{result.seed}, work {number(float(result.work), 2)}"))
    return Page("How many bits the run needs", facts, [*tables, *row_tables], [*notes, *result.notes])


def plot(result: RequiredBits) -> Figure:
    """Draw the widths that do harm, that are undecided, and that suffice."""
    name = result.walk.get("body", result.walk["chain"])
    figure, (panel,) = new_figure(f"{name}, {result.steps:,} steps, ε = {result.epsilon:g}")
    marks = [
        ("proved enough", result.proved, "proved"),
        (f"{'extrapolated' if result.extrapolated else 'measured'} enough", result.measured, "measured"),
        ("too few", result.too_few, "too_few"),
    ]
    end = 1.2 * max(width or 8 for _, width, _ in marks) + 2
    for place, (_, width, kind) in enumerate(marks):
        if width is None:
            panel.text(0.5, place, "none", va="center", color="grey")
            continue
        left, right, words = (0, width, f"up to {width}") if kind == "too_few" else (width, end, f"{width} or more")
        panel.barh(place, right - left, left=left, height=0.55, color=ANSWER_COLOURS[kind])
        side = "left" if kind == "too_few" else "right"
        panel.text(width, place, f"  {words}  ", ha=side, va="center", fontweight="bold")
    panel.set_yticks(range(len(marks)), [words for words, _, _ in marks])
    panel.set(xlim=(0, end), ylim=(len(marks) - 0.4, -0.6), xlabel=unit(result.floating))
    panel.grid(False, axis="y")
    return figure
