"""The report of `regimes`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page, PageTable
from fixedwalk.report.wording import at_least, listed, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.finite.regimes import RegimeFamily, Regimes

__all__ = ["page", "plot"]


def _rate(family: RegimeFamily, time: str = "τ") -> str:
    return f"2^({family.slope:.2f}{time})" if family.exponential else f"{time}^{family.slope:.2f}"


def _answer(result: Regimes) -> str:
    rates = [f"{_rate(family, 't')} in the {name} regime" for name, family in result.families.items()]
    return f"As the mixing time t grows, the step error that does harm falls like {listed(rates)} (computed)."


def _table(name: str, family: RegimeFamily) -> PageTable:
    columns = ["size", "τ", "C", "δ", "gap", "harmful δ (computed)", "allowed δ (proved)"]
    rows = []
    for member in family.members:
        figures = member.size, member.tau, member.lipschitz, member.delta, member.gap, member.delta_harmful
        rows.append([*map(number, figures), at_least(member.delta_allowed)])
    return PageTable(columns, rows, f"{name.capitalize()}: the harmful δ falls like {_rate(family)}", labels=0)


def page(result: Regimes) -> Page:
    """Give one table for each regime."""
    facts = [("harm", f"the long-run law moves by ε = {number(result.epsilon)}")]
    tables = [_table(name, family) for name, family in result.families.items()]
    notes = [
        "Each line is a counterexample, with its threshold time τ, Lipschitz constant C and step error δ.",
        "The gap is its long-run distance from the ideal law.",
        "The harmful δ is that of the same perturbation, thinned until the gap is ε.",
        "Up to the allowed δ, no perturbation does that much harm.",
        "Rates are between the two largest sizes. A smaller ε needs more sizes to show the limiting ones.",
    ]
    return Page(_answer(result), facts, tables, notes)


def plot(result: Regimes) -> Figure:
    """Draw the harmful and the allowed δ against τ, on axes that make each rate a straight line."""
    title = f"The step error that moves the limit by ε = {number(result.epsilon)}"
    figure, panels = new_figure(title, columns=len(result.families))
    for axes, (name, family) in zip(panels, result.families.items(), strict=True):
        taus = [member.tau for member in family.members]
        axes.plot(taus, [m.delta_harmful for m in family.members], "o-", label=f"harmful: {_rate(family)}")
        axes.plot(taus, [m.delta_allowed for m in family.members], "s--", label="allowed by the theorem")
        axes.set(title=name, xlabel="threshold time τ", ylabel="δ", yscale="log")
        axes.set_xscale("linear" if family.exponential else "log")
        axes.set_xticks(taus, map(str, taus))
        axes.set_xticks([], minor=True)
        axes.legend()
    return figure
