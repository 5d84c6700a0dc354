"""The report on how many bits a run's estimates need."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fixedwalk.report.bias import asked_facts, draw_intervals, worst_interval
from fixedwalk.report.bias_by_format import format_table
from fixedwalk.report.bits import per_row_clause, per_row_notes, per_row_tables, width_facts
from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page, PageTable
from fixedwalk.report.runs import walk_fact
from fixedwalk.report.wording import unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.bits.estimates import EstimateBits

__all__ = ["page", "plot"]


def _sentence(result: EstimateBits) -> str:
    if result.measured is None:
        return f"No width is shown to be enough for the estimates: {result.measured_cause} ({result.scope_words})."
    harm = "" if result.too_few is None else f", and {result.too_few} are too few"
    enough = f"{result.measured} {unit(result.floating)} are enough for the estimates"
    rows = f"; {per_row_clause(result.per_row)}" if result.per_row else ""
    return f"{enough}{harm} (measured {result.scope_words}){rows}."


def page(result: EstimateBits) -> Page:
    """Lead with the widths, and give the evidence for each."""
    answers = ("measured", result.measured, result.evidence), ("too few", result.too_few, result.witness)
    rows = [
        [label, str(bits), f"{found.reason} ({found.pairs:,} fresh pairs)"] for label, bits, found in answers if found
    ]
    tables = [PageTable(["", "bits", "evidence"], rows, unit(result.floating).capitalize(), labels=3)] if rows else []
    if result.formats is not None:
        tables.append(format_table(result.formats))
    tables += per_row_tables(result.per_row)
    notes = per_row_notes(result.per_row)
    if result.integer_bits is not None:
        notes.append(f"The machine had {result.integer_bits} integer bits too, the sign among them.")
    facts = [walk_fact(result.walk), *width_facts(result.template, result.machine), *asked_facts(result)]
    return Page(_sentence(result), facts, tables, [*notes, *result.notes])


def plot(result: EstimateBits) -> Figure:
    """Draw the worst interval at each width that was confirmed, and in each named format."""
    figure, (panel,) = new_figure(_sentence(result))
    widths = {f"{result.too_few} bits": result.witness, f"{result.measured} bits": result.evidence}
    judged = {**widths, **(result.formats or {})}
    draw_intervals(panel, [worst_interval(label, found) for label, found in judged.items() if found], result.tolerance)
    return figure
