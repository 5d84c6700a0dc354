"""The report of an audit of many streams."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fixedwalk.report.audit import findings_notes, findings_tables, verdict_clause
from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page
from fixedwalk.report.wording import counted, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.audits.streams.result import StreamsAudit

__all__ = ["page", "plot"]


def page(result: StreamsAudit) -> Page:
    """Lay out the verdict and the findings."""
    values = f"{counted(result.samples, 'value')} from each of {counted(len(result.names), 'stream')}"
    answer = verdict_clause(f"The set of streams from {result.source}", result.verdict, result.findings, values)
    facts = [
        ("streams", f"{len(result.names):,}, from {result.names[0]} to {result.names[-1]}"),
        ("values", f"{result.samples:,} of each, of type {result.type}"),
        ("compared with", f"independent streams of the {result.law} law"),
        ("false-alarm budget", f"{result.false_alarm:g}"),
    ]
    notes = findings_notes(result.findings)
    if result.left_out:
        notes.append(f"Left out {result.left_out}, which only numbers the rows.")
    if result.stopped:
        notes.append(f"Reading stopped after {result.samples:,} values of each stream; --samples sets how many.")
    return Page(f"{answer}.", facts, findings_tables(result.findings), notes)


def plot(result: StreamsAudit) -> Figure:
    """Draw each stream's strongest correlation with an earlier one, and each stream's first value."""
    figure, (pairs, firsts) = new_figure(printable(f"Streams of {result.source}: {result.verdict}"), 1, 2)
    earlier, later, log_p = np.asarray(result.correlations).T
    evidence = np.maximum(-log_p, 0) / np.log(10)
    dots = pairs.scatter(later, earlier, 12 + 6 * np.minimum(evidence, 8), evidence, cmap="Greys", vmin=-3, vmax=8)
    pairs.set(title="Strongest correlation", xlabel="stream", ylabel="the earlier stream that it is most like")
    figure.colorbar(dots, ax=pairs, label="−log₁₀ of the p-value", extend="max", ticks=range(0, 9, 2))
    firsts.plot(result.first_uniforms, ".", markersize=3)
    firsts.set(title="First values", xlabel="stream", ylabel="ideal CDF", ylim=(0, 1))
    return figure
