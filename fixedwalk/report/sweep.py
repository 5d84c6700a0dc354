"""The report on a sweep: bits against log n, or a table of any other measurement."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fixedwalk.report import growth
from fixedwalk.report.figures import COLOURS, new_figure
from fixedwalk.report.page import Fact, Page, PageTable
from fixedwalk.report.wording import at_most, counted, listed, number
from fixedwalk.support.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.sweep.result import Sweep

__all__ = ["page", "plot"]

#: The columns that stand for each built-in measure. The first is the one that is drawn.
_HEADLINES = {
    "bias": ("worst_bias", "worst", "verdict", "acceptance", "pairs"),
    "trace": ("rows.Y.delta", "rows.Y.delta_upper", "rows.Y.median", "overflows", "status"),
    "couple": ("whole_run", "whole_run_upper", "rate", "distance", "status"),
    "sample": ("acceptance", "move_rate", "overflows", "status"),
    "bits": ("measured", "extrapolated", "proved", "too_few"),
    "growth": ("measured", "extrapolated", "proved", "too_few"),
}
#: The column that a first sentence gives for each of them but ``bias``, and what it calls that.
_SUMMARIES = {
    "trace": ("rows.Y.delta_upper", "the upper limit on one step's distance from the ideal one"),
    "couple": ("whole_run_upper", "the upper limit on the whole run's distance from the ideal one"),
    "sample": ("acceptance", "the acceptance rate"),
    "bits": ("measured", "the width that runs show to be enough"),
    "growth": ("measured", "the width that runs show to be enough"),
}
_MAX_ROWS = 60
_MAX_COLUMNS = 6
_MAX_NOTES = 5
_MAX_LINES = 12


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else number(value)


def _setting_cell(value: Any) -> str:
    """Spell a setting with all its digits, so that close ones stay apart."""
    short = _cell(value)
    return repr(value) if isinstance(value, float) and math.isfinite(value) and float(short) != value else short


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _measure(result: Sweep) -> str | None:
    """Return which of our measures the records are like. A user's function may share the name of one, or call it."""
    names = [result.measure, "bias"] if result.measure in _HEADLINES else ["bias"]
    return next((name for name in names if {*_HEADLINES[name]} <= {*result.columns}), None)


def _measured_columns(result: Sweep) -> list[str]:
    """Return the measured columns worth showing."""
    if measure := _measure(result):
        return list(_HEADLINES[measure])
    return [name for name in result.columns if name not in (*result.settings, "rng", "error")][:_MAX_COLUMNS]


def _columns_of_numbers(result: Sweep) -> list[str]:
    points = result.successes
    return [name for name in _measured_columns(result) if any(_is_number(point[name]) for point in points)]


def _where(result: Sweep, point: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_setting_cell(point[name])}" for name in result.varied) or "the point"


def _first_few(notes: list[str]) -> list[str]:
    return notes if len(notes) <= _MAX_NOTES else [*notes[:_MAX_NOTES], f"And {len(notes) - _MAX_NOTES:,} more."]


def _unfinished(result: Sweep) -> str:
    """Return the words that follow the number of points, unless they are all there."""
    if result.planned is None:
        return " (perhaps unfinished: the file does not say how many were planned)"
    return f" of {result.planned:,} (unfinished)" if len(result) < result.planned else ""


def _facts(result: Sweep) -> list[Fact]:
    points = f"{len(result):,}{_unfinished(result)}"
    if failed := len(result.failures):
        points += f", of which {failed:,} failed"
    facts: list[Fact] = [("measure", result.measure), ("points", points), ("seed", str(result.seed))]
    if result.version != __version__:
        facts.append(("made by", f"fixedwalk {result.version}"))
    return facts


def _notes(result: Sweep) -> list[str]:
    unsettled = [
        f"No width is certified for {_where(result, point)}: {point['measured_cause']}."
        for point in result.points
        if point.get("measured_cause")
    ]
    failed = [f"Failed at {_where(result, point)}: {point['error']}" for point in result.failures]
    return [*_first_few(unsettled), *_first_few(failed)]


def _range_of(result: Sweep, column: str, spell: Callable[[float], str] = number) -> str:
    """Say between which values a column lies, as a predicate."""
    values = [point[column] for point in result.successes if _is_number(point[column])]
    if not values:
        return "has no finite value"
    least, greatest = spell(min(values)), spell(max(values))
    extent = f"is {least}" if least == greatest else f"runs from {least} to {greatest}"
    missing = len(result.successes) - len(values)
    return f"{extent}, and has no finite value at {missing:,} of them" if missing else extent


def _built_in_finding(result: Sweep, measure: str) -> str:
    if measure == "bias":
        verdicts = Counter(point["verdict"] for point in result.successes)
        tally = [f"{verdict} at {count:,}" for verdict, count in verdicts.most_common()]
        return f"the machine is {listed(tally)} (measured)"
    column, words = _SUMMARIES[measure]
    extrapolated = any(point.get("extrapolated") for point in result.successes)
    extent = _range_of(result, column, at_most if column.endswith("_upper") else number)
    return f"{words} {extent} ({'in part extrapolated' if extrapolated else 'measured'})"


def _finding(result: Sweep) -> str:
    """Say what the points that did not fail show, as a clause."""
    if result.shows_growth:
        return growth.finding(result)
    over = f"Over {counted(len(result.successes), 'point')},"
    if measure := _measure(result):
        return f"{over} {_built_in_finding(result, measure)}"
    columns = _columns_of_numbers(result)
    if not columns:
        return f"{over} the sweep gives no figure to sum up"
    return f"{over} {columns[0]} {_range_of(result, columns[0])}"


def _ailments(result: Sweep) -> list[str]:
    """Say at how many points the chain is frozen, stuck or broken, each as a clause."""
    points = result.points
    counts = {
        "the chain is frozen": sum(point.get("status") == "frozen" for point in points),
        "the chain is partly stuck": sum(point.get("stuck.0") is not None for point in points),
        "the ideal chain itself is broken": sum(bool(point.get("ideal_fault")) for point in points),
    }
    return [f"{words} at {counted(count, 'point')}" for words, count in counts.items() if count]


def _answer(result: Sweep) -> str:
    """Lead with whatever is missing or frozen, and then say what the rest shows."""
    warnings = []
    if result.planned is None:
        warnings.append("the sweep is perhaps unfinished")
    elif len(result) < result.planned:
        warnings.append("the sweep is unfinished")
    if result.failures:
        warnings.append(f"{len(result.failures):,} of {counted(len(result), 'point')} failed")
    if _measure(result):
        warnings += _ailments(result)

    clauses = [listed(warnings)] if warnings else []
    if result.successes or not warnings:
        finding = _finding(result)
        clauses.append(finding[0].lower() + finding[1:])
    sentence = "; ".join(clauses)
    return f"{sentence[0].upper()}{sentence[1:]}."


def page(result: Sweep) -> Page:
    """Lay out the points, and how bits grow if the sweep was about that."""
    facts = _facts(result)
    notes = _notes(result)
    if result.shows_growth:
        return growth.page(result, _answer(result), facts, notes)

    settings = result.varied or list(result.settings)[:1]
    measured = _measured_columns(result)
    names = [*settings, *measured]
    rows = [
        [*(_setting_cell(point[name]) for name in settings), *(_cell(point[name]) for name in measured)]
        for point in result.points[:_MAX_ROWS]
    ]
    if len(result) > _MAX_ROWS or len(names) < len(result.columns) - 2:
        notes.append(f"This is part of the records; all {len(result.columns)} columns are in .records and .to_csv().")
    return Page(_answer(result), facts, [PageTable(names, rows, labels=len(result.varied))], notes)


def _lines(result: Sweep, x: str, y: str, places: Mapping[Any, float]) -> dict[str, list[tuple[float, float]]]:
    """Group the points into lines, named for the other settings that vary."""
    others = [name for name in result.varied if name not in (x, "seed")]
    lines: dict[str, list[tuple[float, float]]] = {}
    for point in result.successes:
        name = ", ".join(f"{other} = {_setting_cell(point[other])}" for other in others)
        height = point[y] if _is_number(point[y]) else math.nan
        lines.setdefault(name, []).append((places[point[x]], height))
    return lines


def _spans_decades(heights: Sequence[float]) -> bool:
    positive = [height for height in heights if height > 0]
    return bool(positive) and min(heights) >= 0 and max(positive) > 50 * min(positive)


def _draw_lines(panel: Any, result: Sweep, y: str) -> None:
    points = result.successes
    numeric = [name for name in result.varied if name != "seed" and all(_is_number(point[name]) for point in points)]
    x = next(iter([*numeric, *result.varied, *result.settings]))
    values = dict.fromkeys(point[x] for point in points)
    places = {value: value if x in numeric else position for position, value in enumerate(values)}

    lines = _lines(result, x, y, places)
    for position, (name, pairs) in enumerate(lines.items()):
        marker = "os^"[position // len(COLOURS) % 3]
        panel.plot(*zip(*sorted(pairs), strict=True), marker + ("-" if x in numeric else ""), label=name)
    if 1 < len(lines) <= _MAX_LINES:
        for text in panel.legend().get_texts():
            text.set_parse_math(False)

    if _spans_decades([point[y] for point in points if _is_number(point[y])]):
        panel.set_yscale("log", nonpositive="mask")
    if x not in numeric:
        panel.set_xticks(list(places.values()), map(_setting_cell, places), rotation=20, ha="right", parse_math=False)
    elif x == "dimension":
        panel.set_xscale("log", base=2)
    else:
        panel.locator_params(axis="x", integer=all(isinstance(place, int) for place in places))
    panel.set_xlabel(x, parse_math=False)
    panel.set_ylabel(y, parse_math=False)


def plot(result: Sweep) -> Figure:
    """Draw bits against log n, or the first measured column against the first setting that is a number."""
    footnote = f"\nPoints: {len(result):,}{_unfinished(result)}" if _unfinished(result) else ""
    if result.shows_growth:
        return growth.plot(result, footnote)

    figure, (panel,) = new_figure(f"Sweep of {result.measure}{footnote}")
    drawable = _columns_of_numbers(result)
    if drawable and result.settings:
        _draw_lines(panel, result, drawable[0])
    else:
        panel.text(0.5, 0.5, "no numbers to draw", ha="center", transform=panel.transAxes)
    return figure
