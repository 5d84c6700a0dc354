"""The error table and its plot."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from decimal import Context, Decimal
from typing import TYPE_CHECKING, Any

from fixedwalk.report.bound import bound_line
from fixedwalk.report.figures import new_figure, survival_curve
from fixedwalk.report.page import Page, PageTable
from fixedwalk.report.runs import parting_words, reference_fact, row_label, run_page, run_title
from fixedwalk.report.wording import at_most, counted, number, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.trace import Trace

__all__ = ["page", "plot"]

#: The most digits of one value that a trial shows.
_MOST_DIGITS = 40
#: If a smaller share of steps moves, the median error is that of steps which stayed put.
_USUAL_MOVE_RATE = 0.5


def _finding(result: Trace) -> str:
    """Give the error of the new state, which is the last row."""
    errors, trials = result.rows["Y"], counted(result.trials, "trial")
    if not math.isfinite(errors.median):
        return f"one step's error is not finite in any of {trials} (measured)"
    sizes = f"one step's error has a median of {number(errors.median)} and a 99th percentile of {number(errors.p99)}"
    if result.move_rate < _USUAL_MOVE_RATE:
        sizes = f"only {percent(result.move_rate, 3)} of steps move, and counting all steps, {sizes}"
    if errors.infinite:
        return f"{sizes}, leaving out {errors.infinite:,} of {trials} in which it counts as infinite (measured)"
    return f"{sizes} (measured in {trials})"


def _errors(result: Trace, title: str) -> PageTable:
    proved = result.bound.rows
    columns = ["row", "median", "in grid steps", "99%", "max", "scale λ", "distance δ"]
    columns.append(f"δ ≤ ({percent(result.confidence)})")
    if proved:
        columns.append("δ ≤ (proved)")

    rows = []
    for name, row in result.rows.items():
        figures = row.median, row.median_steps, row.p99, row.max, row.lam, row.delta, row.delta_upper
        cells = [row_label(name), *map(number, figures)]
        if proved:
            cells.append(at_most(proved[name].delta))
        rows.append(cells)
    return PageTable(columns, rows, title)


def _compared(ideal: Decimal, implemented: Decimal) -> list[str]:
    """Spell two values with the digits in which they agree and a few more, and then their difference."""
    difference = Context(prec=3, traps=[]).subtract(implemented, ideal)
    agreed = ideal.adjusted() - difference.adjusted() if difference and difference.is_finite() else 0
    digits = min(max(agreed + 4, 8), _MOST_DIGITS)
    return [f"{ideal:.{digits}g}", f"{implemented:.{digits}g}", f"{difference:.2e}" if difference else "0"]


def _trial(shown: Mapping[str, Any]) -> PageTable:
    rows = []
    for name, sides in shown["rows"].items():
        pairs = list(itertools.zip_longest(sides["ideal"], sides["implemented"], fillvalue="NaN"))
        for place, (ideal, implemented) in enumerate(pairs, 1):
            label = row_label(name) if len(pairs) == 1 else f"{row_label(name)}[{place}]"
            rows.append([label, *_compared(Decimal(ideal), Decimal(implemented))])
    return PageTable(["row", "ideal", "implemented", "difference"], rows, f"Trial {shown['trial']:,}")


def _notes(result: Trace) -> list[str]:
    notes = ["Row Y is the new state. A row's error exceeds λ·δ in at most a share δ of the trials."]
    if result.spreads is not None:
        notes.append("Errors are in the chain's own units. For δ, each entry is divided by its spread in an ideal run.")
    if any(row.infinite for row in result.rows.values()):
        notes.append("Trials that are infinitely far apart count in δ, and not in the median, 99% or max.")
    return notes


def _failures(result: Trace) -> str:
    trials = counted(result.trials, "trial")
    if not any(result.failures.values()):
        return f"none: the two sides decided alike in {trials}"
    return f"{parting_words(result.failures)}, in {trials}"


def _bound(result: Trace) -> str:
    """Give the proved bound, and keep it from being taken for a bound on the table's δ."""
    line = bound_line(result.bound)
    if result.bound.reason is not None:
        return line
    return (
        f"{line}. This compares the two laws, at λ = {number(result.bound.lam)}. "
        "The table's δ compares single trials at each row's own λ, a stricter test, and so may be larger"
    )


def page(result: Trace) -> Page:
    """Lead with the error of the new state, and lay the error table out."""
    facts = [reference_fact(result), ("failures", _failures(result))]
    if result.warmup is not None:
        facts.append(("warmup", f"{counted(result.warmup, 'implemented step')} before each trial"))
    facts.append(("bound", _bound(result)))

    tables = [_errors(result, "Error of each row (measured)")]
    if result.control is not None:
        tables.append(_errors(result.control, "Control: a table from a perfect generator (measured)"))
    if result.shown is not None:
        tables.append(_trial(result.shown))
    return run_page(result, _finding(result), facts, tables, _notes(result))


def plot(result: Trace) -> Figure:
    """Draw, for each row, the share of trials whose error exceeds a size."""
    figure, (axes,) = new_figure(f"Error of one step: {run_title(result)}")
    for name, errors in result.errors.items():
        (line,) = axes.plot(*survival_curve(errors), label=row_label(name).replace("$", r"\$"))
        row = result.rows[name]
        if row.delta and result.spreads is None:
            axes.plot(row.lam * row.delta, row.delta, "o", color=line.get_color())
    if any(row.delta for row in result.rows.values()):
        axes.set(xscale="log", yscale="log")
        # The least errors of a one-number row run on for many decades, and say nothing.
        medians = [row.median for row in result.rows.values() if 0 < row.median < math.inf]
        axes.set_xlim(left=min(medians) / 10 if medians else None)
    axes.set(xlabel="Euclidean error", ylabel="share of trials with at least this error (measured)")
    axes.legend(title="row; dots at (λδ, δ)" if result.spreads is None else "row")
    return figure
