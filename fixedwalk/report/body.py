"""The description of a body, as a page and as a figure."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fixedwalk.report.figures import GREEN, RED, new_figure
from fixedwalk.report.page import Page
from fixedwalk.report.wording import counted, number, round_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.ballwalk.bodies.description import BodyDescription

__all__ = ["page", "plot"]

#: So many coordinates of the centre are printed.
_SHOWN = 6


def _answer(result: BodyDescription) -> str:
    shape = f"has {counted(result.dimension, 'dimension')}"
    if result.long:
        shape += " and is long and thin"
    steps = round_count(result.crossing_steps)
    return f"The ball walk takes about {steps} accepted steps to cross {result.name}, which {shape} (estimated)."


def page(result: BodyDescription) -> Page:
    """List what was read, and warn of a body that is flat or long."""
    flat = result.dimension < result.ambient_dimension
    dimension = number(result.dimension)
    if flat:
        dimension += f", in {result.ambient_dimension:,} coordinates"
    center = [f"{value:.6g}" for value in result.center[:_SHOWN]]
    if len(result.center) > _SHOWN:
        center.append("...")
    facts = [
        ("kind", result.kind),
        ("dimension", dimension),
        ("inradius", number(result.inradius, 6)),
        ("centre", f"({', '.join(center)})"),
        ("diameter", f"{number(result.length)} (estimated)"),
        ("grid lies in", result.coordinates),
        ("magnitudes", f"at most {number(result.magnitude)} in those coordinates"),
        ("default radius", number(result.radius)),
        ("steps to cross", f"{round_count(result.crossing_steps)} accepted, at that radius (estimated)"),
        ("spread starts", result.starts),
    ]
    if result.inequalities is not None:
        facts.insert(1, ("rows", f"inequalities {result.inequalities:,}, equalities {result.equalities:,}"))
    notes = list(result.notes)
    if flat:
        notes.append("The body is flat. The walk runs in its affine hull; draws come back in your coordinates.")
    if result.long:
        notes.append(
            f"The body is long and thin: {number(result.length / result.inradius)} inradii from end to "
            "end. A shorter run than the steps to cross sees only part of it. "
            "Pass --round, or use body.rounded()."
        )
    return Page(_answer(result), facts, notes=notes)


def plot(result: BodyDescription) -> Figure:
    """Draw how far the body reaches in each coordinate, against its inradius and the step."""
    from matplotlib.ticker import MaxNLocator

    figure, (panel,) = new_figure(result.name)
    # Limits come first: in one dimension the three lengths may be equal, and a log axis would collapse.
    lengths = [*result.reach, result.inradius, result.radius]
    panel.set(yscale="log", ylim=(min(lengths) / 2, 2 * max(lengths)))
    panel.plot(range(1, result.dimension + 1), result.reach, "o", markersize=4, label="reach (upper bound)")
    panel.axhline(result.inradius, color=RED, label="inradius")
    panel.axhline(result.radius, color=GREEN, linestyle="--", label="default radius")
    panel.set(xlabel="coordinate of the walk", ylabel="distance from the centre")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
