"""The description of a body, as a page and as a figure."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fixedwalk.report.figures import COLOURS, new_figure
from fixedwalk.report.page import Page
from fixedwalk.report.wording import counted, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.bodies.description import BodyDescription

__all__ = ["page", "plot"]

#: So many coordinates of the centre are printed.
_SHOWN = 6


def _answer(result: BodyDescription) -> str:
    kind = "body given by a membership function" if result.kind == "membership function" else result.kind
    if result.long:
        kind = f"long, thin {kind}"
    article = "an" if kind[0] in "aeiou" else "a"
    return (
        f"{result.name} is {article} {kind} in {counted(result.dimension, 'dimension')}, which the ball walk crosses "
        f"in about {number(result.crossing_steps, 2)} accepted steps (estimated)."
    )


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
        ("dimension", dimension),
        ("inradius", number(result.inradius, 6)),
        ("centre", f"({', '.join(center)})"),
        ("diameter", f"{number(result.length)} (estimated)"),
        ("grid lies in", result.coordinates),
        ("magnitudes", f"at most {number(result.magnitude)} in those coordinates"),
        ("default radius", number(result.radius)),
        ("steps to cross", f"{number(result.crossing_steps, 2)} accepted, at that radius (estimated)"),
        ("spread starts", result.starts),
    ]
    if result.inequalities is not None:
        facts.insert(0, ("rows", f"inequalities {result.inequalities:,}, equalities {result.equalities:,}"))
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
    panel.axhline(result.inradius, color=COLOURS[1], label="inradius")
    panel.axhline(result.radius, color=COLOURS[2], linestyle="--", label="default radius")
    panel.set(xlabel="coordinate of the walk", ylabel="distance from the centre")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
