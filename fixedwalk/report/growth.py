"""The report on a sweep of bits against the dimension."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fixedwalk.report.bits import ANSWER_COLOURS
from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Fact, Page, PageTable
from fixedwalk.report.runs import own_modes, row_label
from fixedwalk.report.wording import counted, number, unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.sweep.growth import GrowthFit
    from fixedwalk.questions.sweep.result import Sweep

__all__ = ["finding", "page", "plot"]

Points = Sequence[Mapping[str, Any]]

_VERDICT_WORDS = {
    "logarithmic": "Bits grow like log n",
    "power": "Bits grow like a power of n, faster than log n",
    "undecided": "These points cannot tell log n from a power of n",
}
_ANSWER_WORDS = {"proved": "proved enough", "measured": "measured enough", "too_few": "too few"}
_SUPERSCRIPTS = {"2": "²", "3": "³", "4": "⁴"}
_MAX_TICKS = 11
#: A label of two lines takes this share of the panel's height.
_LABEL_HEIGHT = 0.11


class _Label(NamedTuple):
    """The name of a curve, and the height at which the curve ends."""

    height: float
    words: str
    colour: str


def _title(result: Sweep) -> str:
    return "Bits against the dimension" if result.fit is None else _VERDICT_WORDS[result.fit.verdict]


def finding(result: Sweep) -> str:
    """Say how the measured widths grow, as a clause."""
    known = [point for point in result.successes if point["measured"] is not None]
    with_width = {point["dimension"] for point in known}
    without = {point["dimension"] for point in result.successes} - with_width
    dimensions = counted(len(with_width), "dimension")
    if not known:
        return "No width was measured to be enough in any dimension"
    if result.fit is None:
        return f"A width was measured in {dimensions}, which is too few to tell how bits grow"
    basis = f"estimated from {dimensions}"
    if extrapolated := sum(bool(point["extrapolated"]) for point in known):
        basis += f", with {counted(extrapolated, 'width')} extrapolated"
    growth = _VERDICT_WORDS[result.fit.verdict]
    if result.fit.verdict == "logarithmic":
        growth += f": {result.fit.slope:.1f} more each time the dimension n doubles"
    if without:
        gaps = f"No width was measured to be enough in {counted(len(without), 'dimension')}"
        growth = f"{gaps}; in the others, {growth[0].lower()}{growth[1:]}"
    return f"{growth} ({basis})"


def _subject(result: Sweep) -> str:
    """Say what the sweep held fixed."""
    point = result.successes[0]
    chain = point["walk.chain"]
    if body := point.get("walk.body"):
        chain += f" in the {body.partition(':')[0]}"

    name, symbol = ("tau", "τ") if point["tau"] else ("steps", "T")
    length = result.settings.get(name, [point[name]])[0]
    formula = length if isinstance(length, str) else number(length)
    formula = re.sub(r"\^([234])(?![.0-9])", lambda power: _SUPERSCRIPTS[power[1]], formula)
    return f"{chain}, {symbol} = {formula}, ε = {point['epsilon']:g}"


def _machine_line(points: Points) -> str:
    """Describe the machines of all points, with * for the numbers that differ between them."""

    def common(key: str) -> str:
        names = {str(point.get(f"machine.{key}")) for point in points}
        return min(names) if len(names) == 1 else re.sub(r"[0-9]+", "*", min(names))

    first = points[0]

    def by_row(setting: str) -> dict[str, str]:
        prefix = f"machine.{setting}."
        return {key.removeprefix(prefix): mode for key, mode in first.items() if key.startswith(prefix) and mode}

    modes = [f"rounding {common('rounding')}"]
    if template := first.get("template"):
        modes.insert(0, f"{template} at each width")
    modes += own_modes(by_row("row_rounding"), by_row("row_overflow"), first.get("machine.subnormals"))
    fused = ", fused products" if first.get("machine.fused") else ""

    return (
        f"{', '.join(modes)}; {common('summation')} sums{fused}, accumulator {common('accumulator')}; "
        f"normal {common('normal')}, uniform {common('uniform')}"
    )


def _fits(result: Sweep) -> dict[str, GrowthFit]:
    fits = {"proved": result.proved_fit, "measured": result.fit, "too_few": result.too_few_fit}
    return {name: fit for name, fit in fits.items() if fit is not None}


def _widths_table(points: Points) -> PageTable:
    rows = []
    for point in points:
        basis = "extrapolated" if point["extrapolated"] else "counted"
        before = [number(point[name]) for name in ("dimension", "steps", "too_few", "measured")]
        after = [number(point[name]) for name in ("proved", "integer_bits")]
        rows.append([*before, "" if point["measured"] is None else basis, *after])
    columns = ["n", "steps", "too few", "measured", "how", "proved", "integer bits"]
    return PageTable(columns, rows, unit(points[0]["floating"]).capitalize(), labels=0)


def _interval(limits: tuple[float, float] | None) -> str:
    return "-" if limits is None else f"{limits[0]:.2f} to {limits[1]:.2f}"


def _fits_table(fits: Mapping[str, GrowthFit]) -> PageTable:
    rows = []
    for name, fit in fits.items():
        intervals = [_interval(fit.slope_interval), _interval(fit.exponent_interval)]
        rows.append([name.replace("_", " "), fit.verdict, f"{fit.slope:.2f}", *intervals])
    columns = ["", "growth", "bits per doubling", "95% interval", "power of n that fits"]
    return PageTable(columns, rows, "Growth (estimated; the power 0 is log n)", labels=2)


def _scaling_notes(result: Sweep) -> list[str]:
    scaling = result.scaling
    if scaling is None or scaling.holds is None:
        return []
    rows = ", ".join(f"{row_label(row)} {ratio:.2f}δ" for row, ratio in scaling.greatest.items())
    verdict = "holds" if scaling.holds else "FAILS: the attained δ grows with n"
    return [
        f"The paper's scaling of the samplers {verdict}. Arithmetic was exact, the samplers' errors were δ/n and δ², "
        f"and δ was 1/{1 / scaling.delta:g}. The rows' greatest distances at any n were {rows} (measured)."
    ]


def page(result: Sweep, answer: str, facts: Sequence[Fact], notes: Sequence[str]) -> Page:
    """Lay out the widths and their fits, with the answer, facts and notes that every sweep has."""
    points = result.successes
    tables = [_widths_table(points)]
    if fits := _fits(result):
        tables.append(_fits_table(fits))
    facts = [("run", _subject(result)), ("machine", _machine_line(points)), *facts]
    return Page(answer, facts, tables, [*_scaling_notes(result), *notes])


def _draw_answer(panel: Any, points: Points, answer: str, fit: GrowthFit | None) -> _Label | None:
    """Draw one of the three widths against the dimension, if any is known."""
    sizes = np.array([point["dimension"] for point in points], float)
    widths = np.array([point[answer] for point in points], float)
    known = np.isfinite(widths)
    if not known.any():
        return None
    colour = ANSWER_COLOURS[answer]

    line = widths
    if answer == "measured" and fit is not None:
        line = fit.intercept + fit.slope * np.log2(sizes)
    panel.plot(sizes, line, color=colour, linewidth=2)
    if answer == "too_few":
        panel.fill_between(sizes[known], 0, widths[known], color=colour, alpha=0.15, linewidth=0)

    hollow = np.array([answer == "measured" and bool(point["extrapolated"]) for point in points])
    panel.plot(sizes[~hollow], widths[~hollow], "o", color=colour, label="counted" if hollow.any() else None)
    if hollow.any():
        panel.plot(sizes[hollow], widths[hollow], "o", color=colour, markerfacecolor="white", label="extrapolated")

    words = _ANSWER_WORDS[answer]
    if fit is not None:
        words += f"\n{fit.slope:.1f} bits a doubling"
    return _Label(widths[known][-1], words, colour)


def _write_labels(panel: Any, labels: Sequence[_Label]) -> None:
    """Name the curves at the right of the panel, from the top down, each clear of the one above."""
    top, place = panel.get_ylim()[1], math.inf
    for height, words, colour in sorted(labels, reverse=True):
        place = min(height / top, place - _LABEL_HEIGHT)
        panel.annotate(words, (1.01, place), xycoords="axes fraction", color=colour, va="center", fontweight="bold")


def _draw_true_slope(panel: Any, points: Points) -> None:
    """Where the cube theorem holds, the true width is proved to grow like log₂(Tn)."""
    if len(points) < 2 or any(point.get("proved_by") != "cube" for point in points):
        return
    sizes = np.array([point["dimension"] for point in points], float)
    widths = np.log2(sizes * [point["steps"] / point["epsilon"] for point in points])
    slope = np.polyfit(np.log2(sizes), widths, 1)[0]
    panel.plot(sizes, widths, "--", color="black", linewidth=1, label=f"log₂(Tn/ε): {slope:.1f} bits a doubling")


def plot(result: Sweep, footnote: str) -> Figure:
    """Draw bits against log n. `footnote` follows the title."""
    title = _title(result)
    if result.fit is not None and result.fit.verdict == "logarithmic":
        title += f": {result.fit.slope:.1f} more each time n doubles"
    figure, (panel,) = new_figure(title + footnote)

    points = sorted(result.successes, key=lambda point: point["dimension"])
    fits = _fits(result)
    labels = [_draw_answer(panel, points, answer, fits.get(answer)) for answer in _ANSWER_WORDS]
    _draw_true_slope(panel, points)
    if panel.get_legend_handles_labels()[0]:
        panel.legend(loc="upper left", frameon=False)

    sizes = sorted({point["dimension"] for point in points})
    ticks = sizes[:: math.ceil(len(sizes) / _MAX_TICKS)]
    panel.set_xscale("log", base=2)
    panel.set_xticks(ticks, [str(size) for size in ticks])
    panel.minorticks_off()
    panel.set_title(_subject(result), fontsize="medium", parse_math=False)
    panel.set(xlabel="dimension n", ylabel=unit(points[0]["floating"]), ylim=(0, None))
    _write_labels(panel, [label for label in labels if label is not None])
    return figure
