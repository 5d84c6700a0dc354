"""The report on how many bits a run needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fixedwalk.report.bound import THEOREM_WORDS
from fixedwalk.report.figures import BLUE, GREEN, RED, new_figure
from fixedwalk.report.page import Fact, Page, PageTable
from fixedwalk.report.runs import lam_words, machine_facts, row_label, walk_fact, walk_name
from fixedwalk.report.wording import at_most, counted, listed, number, percent, unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.bits.path import RequiredBits
    from fixedwalk.questions.bits.per_row import PerRow

__all__ = ["ANSWER_COLOURS", "page", "per_row_clause", "per_row_notes", "per_row_tables", "plot", "width_facts"]

ANSWER_COLOURS = {"proved": GREEN, "measured": BLUE, "too_few": RED}


def width_facts(template: str | None, machine: Mapping[str, Any]) -> list[Fact]:
    """Name the format that was given, if one was, and describe the machine at the width that was found."""
    facts = machine_facts(machine)
    return facts if template is None else [("template", f"{template}, of which only the width varies"), *facts]


def _bits(width: int | None) -> str:
    return "none" if width is None else str(width)


def _basis(extrapolated: bool) -> str:
    return "extrapolated" if extrapolated else "measured"


def _goal(result: RequiredBits, basis: str = "proved") -> str:
    within = f"within {result.epsilon:g} of the"
    if result.tau is None:
        return f"a run of {counted(result.steps, 'step')} {within} ideal run"
    chain = f"a chain that mixes in {counted(result.tau, 'step')}"
    # Later steps start from other states, which only a proof covers.
    when = f"from step {number(result.steps)} on" if basis == "proved" else f"at step {number(result.steps)}"
    return f"{chain} {within} stationary law {when}"


def per_row_clause(rows: PerRow) -> str:
    """Give the range of the widths of single rows."""
    if not rows.bits:
        return "no widths are shown to be enough row by row"
    least, greatest = min(rows.bits.values()), max(rows.bits.values())
    widths = least if least == greatest else f"{least} to {greatest}"
    return f"row by row, {widths} are enough ({_basis(rows.extrapolated)})"


def per_row_tables(rows: PerRow | None) -> list[PageTable]:
    """Return the table of the widths of single rows, if there are any."""
    if not (rows and rows.bits and rows.formats):
        return []
    cells = [[row_label(x), rows.formats.get(x, ""), str(bits), str(rows.alone[x])] for x, bits in rows.bits.items()]
    columns = ["row", "format", f"together ({_basis(rows.extrapolated)})", "alone (estimated)"]
    return [PageTable(columns, cells, "A width for each row and sampler", labels=2)]


def per_row_notes(rows: PerRow | None) -> list[str]:
    """Name the row that needs most, or say why there are no widths."""
    if rows and rows.cause:
        return [f"No widths for single rows were certified: {rows.cause}."]
    if not (rows and rows.bits and rows.formats and rows.widest_row):
        return []
    most = rows.bits[rows.widest_row]
    level = [row_label(row) for row in rows.formats if row != rows.widest_row and rows.bits.get(row) == most]
    ties = f", level with {listed(level)}" if level else ""
    return [f"Of the rows, {row_label(rows.widest_row)} needs most{ties}."]


def _other_start(result: RequiredBits) -> str:
    """Harm is measured on chains from one start, which a spread start is not."""
    measured = result.witness is not None and result.witness.basis == "measured"
    return " from the centre" if measured and result.walk.get("start") == "spread" else ""


def _answer(result: RequiredBits) -> str:
    """Lead with the least width that is enough, and give the other two."""
    enough = [(result.proved, "proved"), (result.measured, _basis(result.extrapolated))]
    widths = sorted(((bits, basis) for bits, basis in enough if bits is not None), key=lambda pair: pair[0])
    if widths:
        least, basis = widths[0]
        parts = [f"{least} {unit(result.floating)} are enough to keep {_goal(result, basis)} ({basis})"]
    elif result.witness is None:
        return f"No width is shown to be enough to keep {_goal(result)}: {result.measured_cause}."
    else:
        parts = [f"No width is shown to be enough to keep {_goal(result)}"]

    others = [f"{bits} are proved enough" for bits, basis in widths[1:] if basis == "proved"]
    if result.witness is not None:
        bits = str(result.too_few) if widths else f"{result.too_few} {unit(result.floating)}"
        others.append(f"{bits} are too few ({result.witness.basis}{_other_start(result)})")
    if others:
        parts.append(", and ".join(others))
    if result.per_row is not None:
        parts.append(per_row_clause(result.per_row))
    if result.tabulated:
        parts.append("that is of a table of your generator's values, and not of the generator itself")
    return f"{'; '.join(parts)}."


def _proved(result: RequiredBits) -> str:
    if result.samplers is None or result.proved_by is None:
        return result.proved_cause or ""
    if result.proved_by != "rows":
        return f"by the {result.proved_by} theorem, for {THEOREM_WORDS[result.proved_by]}"
    needs = []
    for law, bound in result.samplers.items():
        exception = f" but for a chance of {at_most(bound.failure)}" if bound.failure else ""
        needs.append(f"each {law} within {at_most(bound.error)} of ideal{exception}")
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
            f"{at_most(figures['distance_upper'])} at {percent(result.confidence)} confidence"
        )
    fold = 2 ** figures["fall_per_bit"]
    if "fall_from_bits" in figures:
        decline = f"each further bit is taken to cut that {fold:.2f}-fold, as it did from {figures['fall_from_bits']}"
    else:
        decline = f"each further bit is taken to halve that (partings fell {fold:.1f}-fold a bit)"
    return (
        f"at most {at_most(figures['rate'])} of steps fail at {figures['rate_bits']} bits{steering}; {decline}; "
        f"one bit is added for safety, and the mean distance at {result.measured} bits agrees"
    )


def _harm(result: RequiredBits) -> str:
    if (harm := result.witness) is None:
        return "no width was shown to do harm"
    if harm.step is None:
        return f"{harm.words} (proved, of the stationary law)"
    basis = "proved by" if harm.basis == "proved" else "measured at"
    return f"{harm.words} ({basis} step {harm.step:,}{_other_start(result)})"


def _widths_table(result: RequiredBits) -> PageTable:
    rows = [
        ["proved", _bits(result.proved), _proved(result)],
        [_basis(result.extrapolated), _bits(result.measured), _measured(result)],
    ]
    if result.last_step:
        rows.append(["last step", _bits(result.last_step), "measured, for the last draw alone"])
    rows.append(["too few", _bits(result.too_few), _harm(result)])
    if result.proved_last_draw is not None:
        rows.append(["last draw", _bits(result.proved_last_draw), "proved, for that draw against the uniform law"])
    return PageTable(["", "bits", "evidence"], rows, unit(result.floating).capitalize(), labels=3)


def _notes(result: RequiredBits) -> list[str]:
    notes = per_row_notes(result.per_row)
    if (by_row := result.integer_bits_by_row) is not None:
        each = ", ".join(f"{row_label(row)} {bits}" for row, bits in by_row.items())
        detail = f" ({each})" if len(set(by_row.values())) > 1 else ""
        notes.append(
            f"Add {result.integer_bits} integer bits, the sign among them, estimated from the largest values{detail}."
        )
    if result.measured is not None:
        notes.append("Between too few and the measured width, neither harm nor safety is shown.")
    if result.measured is None or any(found.verdict == "undecided" for found in (result.formats or {}).values()):
        notes.append('Averages need fewer bits than whole paths do: see bias, or --goal estimates (goal="estimates").')
    if result.tau is not None:
        notes.append(
            f"τ is taken on trust. A measurement speaks of step {number(result.steps)} from this chain's own start, "
            "and only a proof of all later steps."
        )
    return [*notes, *result.notes]


def page(result: RequiredBits) -> Page:
    """Lay the three answers side by side."""
    within = f"within ε = {result.epsilon:g} of the"
    if result.tau is None:
        goal = f"{counted(result.steps, 'step')}, {within} ideal run, all draws at once"
    else:
        goal = f"{within} stationary law from step {number(result.steps)} on, if τ = {number(result.tau)}"
    facts = [
        walk_fact(result.walk),
        *width_facts(result.template, result.machine),
        ("goal", f"{goal}; {lam_words(result.lam, result.spreads)}"),
        ("seed", f"{result.seed}, work {number(float(result.work), 2)}"),
    ]
    tables = [_widths_table(result)]
    if result.formats:
        verdicts = [[name, found.verdict, found.basis or "", found.reason] for name, found in result.formats.items()]
        tables.append(PageTable(["format", "verdict", "basis", "reason"], verdicts, "Named formats", labels=4))
    return Page(_answer(result), facts, tables + per_row_tables(result.per_row), _notes(result))


def plot(result: RequiredBits) -> Figure:
    """Draw the widths that do harm, that are undecided, and that suffice."""
    figure, (panel,) = new_figure(f"{walk_name(result.walk)}, {result.steps:,} steps, ε = {result.epsilon:g}")
    marks = [
        ("proved enough", result.proved, "proved"),
        (f"{_basis(result.extrapolated)} enough", result.measured, "measured"),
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
