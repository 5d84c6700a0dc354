"""The page of plots of an audit. Grey marks what chance alone would give."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from fixedwalk.audits.fitting import binary_digits
from fixedwalk.audits.laws.standard import NORMAL
from fixedwalk.report.figures import BLUE, new_figure
from fixedwalk.report.wording import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.audits.findings import Finding, Sketch
    from fixedwalk.audits.result import Audit, Curves

__all__ = ["plot"]

_CHANCE = {"color": "0.88", "linewidth": 0}
_CDF = "a value's ideal CDF"


def _values_axis(masses: Any, law: str) -> tuple[Any, str]:
    """Return where some points of the CDF are drawn, and the name of that axis."""
    if law == "normal":
        return NORMAL.quantile(np.clip(masses, 1e-9, 1 - 1e-9)), "value"
    return masses, "value" if law == "uniform" else _CDF


def _shape(panel: Any, curves: Curves, law: str) -> None:
    bins = min(2 ** int(math.log2(max(curves.counts[-1] / 16, 2))), 256)
    counts = np.diff(np.interp(np.linspace(0, 1, bins + 1), curves.masses, curves.counts))
    expected = counts.mean()
    where, label = _values_axis((np.arange(bins) + 0.5) / bins, law)
    panel.axhspan(-300 / math.sqrt(expected), 300 / math.sqrt(expected), **_CHANCE)
    panel.plot(where, 100 * (counts / expected - 1), linewidth=1)
    panel.set(title=f"Shape, in {bins} equally likely bins", xlabel=label, ylabel="excess mass (%)")


def _tails(panel: Any, curves: Curves, law: str) -> None:
    from scipy.stats import poisson

    total = curves.counts[-1]
    masses = np.geomspace(0.3 / total, 2.0**-4, 200)
    expected = total * masses
    where = -NORMAL.quantile(masses) if law == "normal" else masses
    low, high = (poisson.ppf(level, expected) / expected for level in (0.00135, 0.99865))
    panel.fill_between(where, low, high, **_CHANCE)
    below, not_above = np.interp([masses, 1 - masses], curves.masses, curves.counts)
    ratios = np.array([below, total - not_above]) / expected
    for ratio, side in zip(ratios, ("lower", "upper"), strict=True):
        panel.plot(where, ratio, label=f"{side} tail")
    label = "distance from 0 (σ)" if law == "normal" else "ideal mass beyond"
    panel.set(title="Tails", xlabel=label, ylabel="mass beyond, seen / ideal")
    panel.set_ylim(-0.05, max(2.0, 1.1 * ratios.max()))
    if law != "normal":
        panel.set_xscale("log")
        panel.invert_xaxis()
    panel.legend(frameon=False, loc="upper left")


def _widths(panel: Any, curves: Curves, law: str) -> None:
    widths = np.bincount(binary_digits(curves.values[:20_000])[0], minlength=54)
    panel.bar(np.arange(widths.size), 100 * widths / max(widths.sum(), 1))
    panel.set(title="Resolution", xlabel="significant bits in a value", ylabel="share of values (%)")


def _correlations(panel: Any, curves: Curves, law: str) -> None:
    error = 3 / math.sqrt(curves.counts[-1])
    panel.axhspan(-error, error, **_CHANCE)
    for correlations, name in zip(curves.correlations, ("values", "squares"), strict=True):
        panel.plot(np.arange(1, correlations.size + 1), correlations, ".", markersize=3, label=name)
    panel.set(title="Correlation", xlabel="lag", ylabel="rank correlation", xscale="log")
    panel.legend(frameon=False, markerscale=3)


def _pairs(panel: Any, curves: Curves, law: str, *, magnified: bool = False) -> None:
    u = curves.uniforms
    shown = np.flatnonzero(u[:-1] < (4000 / u.size if magnified else 1))[:5000]
    panel.plot(u[shown], u[shown + 1], ".", markersize=1.5, color=BLUE, rasterized=True)
    title = "Successive pairs, magnified at the left edge" if magnified else "Successive pairs"
    panel.set(title=title, xlabel=_CDF, ylabel="the next value's")
    panel.locator_params(axis="x", nbins=5)
    panel.grid(visible=False)


def _sketch(panel: Any, sketch: Sketch, law: str) -> None:
    x, y = np.ravel(sketch.x), np.ravel(sketch.y)
    label = sketch.x_label
    if x.size > y.size:
        x, label = _values_axis(x, law)
        panel.axhline(1, color="0.6", linewidth=1)
        panel.stairs(y, x, baseline=None, linewidth=1.5)
        panel.set_ylim(bottom=0 if y.min() < 0.5 else None)
    elif x.dtype.kind == "U":
        panel.bar_label(panel.bar(x, y, color=[BLUE, "0.7"]), fmt="{:,.4g}")
    else:
        panel.plot(x, y, ".", markersize=3 if x.size > 200 else 7, rasterized=True)
    panel.set(xlabel=label, ylabel=sketch.y_label)


def _finding(panel: Any, finding: Finding, curves: Curves, law: str) -> None:
    """Draw the figures that a finding rests on, or else the usual panel that shows its kind of fault."""
    if finding.sketch is not None:
        _sketch(panel, finding.sketch, law)
    elif finding.test in ("tail", "reach", "ends"):
        _tails(panel, curves, law)
    else:
        {"resolution": _widths, "dependence": _pairs}.get(finding.kind, _shape)(panel, curves, law)
    lines = textwrap.wrap(printable(finding.message), 54, max_lines=4, placeholder=" …")
    panel.set_title("\n".join(lines), fontsize="medium", fontweight="bold", parse_math=False)


def plot(result: Audit) -> Figure:
    """Draw the first finding, and then the shape, the tails, the resolution, the correlations and successive pairs."""
    title, curves = printable(f"Audit of {result.source}: {result.verdict}"), result.curves
    if curves is None:
        figure, (panel,) = new_figure(title)
        panel.text(0.5, 0.5, "Too few different values to plot.", ha="center")
        panel.set_axis_off()
        return figure
    figure, panels = new_figure(title, 2, 3)
    figure.supxlabel("Grey bands: three standard errors of chance.", fontsize="medium")
    if result.findings:
        _finding(panels.pop(0), result.findings[0], curves, result.law)
    else:
        _pairs(panels.pop(), curves, result.law, magnified=True)
    for draw, panel in zip((_shape, _tails, _widths, _correlations, _pairs), panels, strict=True):
        draw(panel, curves, result.law)
    return figure
