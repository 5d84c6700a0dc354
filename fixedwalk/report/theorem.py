"""The report of `theorem`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page, number
from fixedwalk.theory.theorem import MAX_TAU, Guarantee, theorem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["page", "plot", "regime_text", "tiny"]


def tiny(value: float, log2: float) -> str:
    """Format a number that may have underflowed, given its logarithm too."""
    return number(value) if value > 1e-300 or log2 == -np.inf else f"2^{log2:.6g}"


def regime_text(regime: str, growth: float) -> str:
    """Name the regime with its λC, which is never rounded to look like 1."""
    if regime != "neutral" and abs(growth - 1) < 1e-3:
        return f"{regime}: λC = 1 {'+' if regime == 'divergent' else '−'} {number(abs(growth - 1))}"
    return f"{regime}: λC = {number(growth, 4)}"


def page(result: Guarantee) -> Page:
    """List the assumptions and the guarantee."""
    delta = tiny(result.delta, result.log2_delta)
    if result.epsilon >= 1:
        verdict = "The theorem guarantees nothing for a δ this large. That does not show harm."
    elif result.t_epsilon is None:
        verdict = "Proved: with no step error, the chain tends to the stationary law."
    else:
        verdict = (
            f"Proved: if every step is within {delta} of the ideal one, the chain is within "
            f"{number(result.epsilon)} of the stationary law from step {result.t_epsilon:,} on."
        )
    facts = [
        ("λ", number(result.lam, 6)),
        ("C", number(result.lipschitz, 6)),
        ("τ", number(result.tau)),
        ("regime", regime_text(result.regime, result.growth)),
        ("δ", delta),
        ("ε", number(result.epsilon)),
        ("t_ε", number(result.t_epsilon)),
    ]
    return Page("The perturbation theorem", facts, notes=[verdict])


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
