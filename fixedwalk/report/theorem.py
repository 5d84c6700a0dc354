"""The report of `theorem`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fixedwalk.finite.theorem import MAX_TAU, Guarantee, theorem
from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page
from fixedwalk.report.wording import at_least, at_most, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["allowance", "page", "plot", "regime_text"]


def allowance(delta: float, log2_delta: float) -> str:
    """Format a step error that is allowed, by its logarithm if it has underflowed."""
    return at_least(delta) if delta > 1e-300 or log2_delta == -np.inf else f"2^{log2_delta:.6g}"


def regime_text(regime: str, growth: float) -> str:
    """Name the regime with its λC, which is never rounded to look like 1."""
    if regime != "neutral" and abs(growth - 1) < 1e-3:
        return f"{regime}: λC = 1 {'+' if regime == 'divergent' else '−'} {number(abs(growth - 1))}"
    return f"{regime}: λC = {number(growth, 4)}"


def _answer(result: Guarantee) -> str:
    if result.epsilon >= 1:
        return "The theorem guarantees nothing for a step error this large, which does not show harm."
    if result.t_epsilon is None:
        return "Proved: with no step error, the chain tends to the stationary law."
    return (
        f"Proved: if every step is within {allowance(result.delta, result.log2_delta)} of the ideal one, the chain is "
        f"within {at_most(result.epsilon)} of the stationary law from step {number(result.t_epsilon)} on."
    )


def page(result: Guarantee) -> Page:
    """Lead with the guarantee, and list its assumptions."""
    facts = [
        ("scale λ", number(result.lam, 6)),
        ("Lipschitz C", number(result.lipschitz, 6)),
        ("threshold time τ", number(result.tau)),
        ("regime", regime_text(result.regime, result.growth)),
        ("step error δ", allowance(result.delta, result.log2_delta)),
        ("distance ε", at_most(result.epsilon)),
        ("from step", number(result.t_epsilon)),
    ]
    return Page(_answer(result), facts)


def plot(result: Guarantee) -> Figure:
    """Draw the δ allowed against τ, around this result's own."""
    figure, (axes,) = new_figure(f"The step error that the theorem allows ({result.regime})")
    epsilon = result.epsilon if 0 < result.epsilon < 1 else 0.01
    taus = sorted({min(round(tau), MAX_TAU) for tau in np.geomspace(1, 10.0 * result.tau, 60).tolist()})
    bits = [-theorem(lipschitz=min(result.growth, 1e308), tau=tau, epsilon=epsilon).log2_delta for tau in taus]
    axes.plot(np.array(taus, float), bits, label=f"proved enough for ε = {number(epsilon)}")
    axes.plot([float(result.tau)], [-result.log2_delta], "o", label="this chain")
    axes.set(xscale="log", xlabel="threshold time τ", ylabel="log₂(1/δ)")
    axes.set_yscale("log" if result.regime == "divergent" else "linear")
    axes.legend()
    return figure
