"""The report on a run's estimates in each named format."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fixedwalk.report.bias import asked_facts, draw_intervals, native_facts, worst_interval
from fixedwalk.report.bias import page as bias_page
from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page, PageTable
from fixedwalk.report.runs import walk_fact
from fixedwalk.report.wording import listed, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.bias.result import Bias, BiasByFormat

__all__ = ["format_table", "page", "plot"]


def _sentence(result: BiasByFormat) -> str:
    clauses, written = [], result.as_written
    if written and not result.formats:
        return written.sentence
    for verdict in ("enough", "harmful", "undecided"):
        if names := [name for name, found in result.formats.items() if found.verdict == verdict]:
            clauses.append(f"{listed(names)} {'is' if len(names) == 1 else 'are'} {verdict}")
    replaced = {found.machine.get("replaced_type") for found in result.formats.values()} - {None, "float32"}
    place = f" with each format in place of the state's {replaced.pop()}" if replaced else ""
    opening = "For this chain's estimates"
    if written:
        where = f"on {written.machine['device']}" if written.machine.get("native") else "in float64"
        opening = f"As written, {where}, the step is {written.verdict}; simulated"
    return f"{opening}{place}, {'; '.join(clauses)} (measured {result.scope_words})."


def format_table(formats: Mapping[str, Bias]) -> PageTable:
    """Give each format's verdict and its reason."""
    rows = [[name, found.verdict, number(found.acceptance, 2), found.reason] for name, found in formats.items()]
    return PageTable(["format", "verdict", "acceptance", "reason"], rows, "Named formats (measured)", labels=4)


def page(result: BiasByFormat) -> Page:
    """Lead with the verdicts, and give a line to each format."""
    if result.as_written and not result.formats:
        return bias_page(dataclasses.replace(result.as_written, notes=result.notes))
    facts = [walk_fact(result.walk), *native_facts(result.as_written), *asked_facts(result)]
    if measured := [found for found in result.formats.values() if found.quantities]:
        most = max(measured, key=lambda found: found.pairs)
        facts.append(("acceptance", f"{number(most.ideal_acceptance, 2)} on the ideal side"))
    if (written := result.as_written) and written.machine.get("native"):
        facts.append(("as written", f"{written.verdict}: {written.reason}"))
    return Page(_sentence(result), facts, [format_table(result.formats)], result.notes)


def plot(result: BiasByFormat) -> Figure:
    """Draw each format's worst interval against the tolerance."""
    figure, (panel,) = new_figure(_sentence(result))
    judged = {"as written": result.as_written, **result.formats}
    intervals = [worst_interval(name, found) for name, found in judged.items() if found]
    draw_intervals(panel, intervals, result.tolerance)
    return figure
