"""The page of plots of an audit. Grey marks what chance alone would give."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fixedwalk.audits.laws.standard import NORMAL
from fixedwalk.report.figures import BLUE, new_figure
from fixedwalk.report.wording import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.audits.result import Audit, Curves

__all__ = ["plot"]

_CHANCE = {"color": "0.88", "linewidth": 0}


def _shape(panel: Any, curves: Curves, law: str) -> None:
    bins, expected = curves.counts.size, curves.counts.mean()
    middles = (np.arange(bins) + 0.5) / bins
    panel.axhspan(-300 / math.sqrt(expected), 300 / math.sqrt(expected), **_CHANCE)
    panel.plot(
        NORMAL.quantile(middles) if law == "normal" else middles, 100 * (curves.counts / expected - 1), linewidth=1
    )
    label = "value" if law in ("normal", "uniform") else "a value's ideal CDF"
    panel.set(title=f"Shape, in {bins} equally likely bins", xlabel=label, ylabel="excess mass (%)")


def _tails(panel: Any, curves: Curves, law: str) -> None:
    from scipy.stats import poisson

    total = curves.counts.sum()
    shown = curves.tail_masses >= min(0.3 / total, curves.tail_masses[-3])
    masses = curves.tail_masses[shown]
    expected = total * masses
    where = -NORMAL.quantile(masses) if law == "normal" else masses
    low, high = (poisson.ppf(level, expected) / expected for level in (0.00135, 0.99865))
    panel.fill_between(where, low, high, **_CHANCE)
    ratios = curves.tail_counts[:, shown] / expected
    for ratio, side in zip(ratios, ("lower", "upper"), strict=True):
        panel.plot(where, ratio, label=f"{side} tail")
    label = "distance from 0 (σ)" if law == "normal" else "ideal mass beyond"
    panel.set(title="Tails", xlabel=label, ylabel="mass beyond, seen / ideal")
    panel.set_ylim(-0.05, max(2.0, 1.1 * ratios.max()))
    if law != "normal":
        panel.set_xscale("log")
        panel.invert_xaxis()
    panel.legend(frameon=False, loc="upper left")


def _widths(panel: Any, curves: Curves) -> None:
    panel.bar(np.arange(curves.widths.size), 100 * curves.widths / curves.widths.sum())
    panel.set(title="Resolution", xlabel="significant bits in a value", ylabel="share of values (%)")


def _correlations(panel: Any, curves: Curves) -> None:
    error = 3 / math.sqrt(curves.counts.sum())
    panel.axhspan(-error, error, **_CHANCE)
    for correlations, name in zip(curves.correlations, ("values", "squares"), strict=True):
        panel.plot(np.arange(1, correlations.size + 1), correlations, ".", markersize=3, label=name)
    panel.set(title="Correlation", xlabel="lag", ylabel="rank correlation", xscale="log")
    panel.legend(frameon=False, markerscale=3)


def _pairs(panel: Any, first: Any, second: Any, title: str) -> None:
    panel.plot(first, second, ".", markersize=1.5, color=BLUE, rasterized=True)
    panel.set(title=title, xlabel="a value's ideal CDF", ylabel="the next value's")
    panel.locator_params(axis="x", nbins=5)
    panel.grid(visible=False)


def plot(result: Audit) -> Figure:
    """Draw the shape, the tails, the resolution, the correlations and successive pairs."""
    title, curves = printable(f"Audit of {result.source}: {result.verdict}"), result.curves
    if curves is None:
        figure, (panel,) = new_figure(title)
        panel.text(0.5, 0.5, "Too few different values to plot.", ha="center")
        panel.set_axis_off()
        return figure
    figure, panels = new_figure(title, 2, 3)
    figure.supxlabel("Grey bands: three standard errors of chance.", fontsize="medium")
    _shape(panels[0], curves, result.law)
    _tails(panels[1], curves, result.law)
    _widths(panels[2], curves)
    _correlations(panels[3], curves)
    _pairs(panels[4], curves.uniforms[:-1], curves.uniforms[1:], "Successive pairs")
    _pairs(panels[5], curves.strip[0], curves.strip[1], "Successive pairs, magnified at the left edge")
    return figure
