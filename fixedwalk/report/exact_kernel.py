"""The report of `exact_kernel`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.report.figures import BLUE, RED, new_figure
from fixedwalk.report.page import Page
from fixedwalk.report.runs import machine_facts, walk_fact
from fixedwalk.report.wording import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.ballwalk.proofs.exact_kernel import ExactKernel

__all__ = ["page", "plot"]

#: A stationary law's figures are computed in float64, which cannot tell less than this from zero.
_NOISE = 1e-12


def _point(values: NDArray[np.float64], noise: float = 0.0) -> str:
    return ", ".join(number(float(x) if abs(x) > noise else 0.0) for x in values)


def _distance(kernel: ExactKernel) -> str:
    return number(kernel.total_variation if kernel.total_variation > _NOISE else 0.0)


def _finding(kernel: ExactKernel) -> str:
    if kernel.frozen:
        cause = "every move is rejected or rounds to nothing" if len(kernel.moves) else "every attempt is void"
        return f"the chain is frozen, because {cause}"
    distance = f"at a distance of {_distance(kernel)} from the uniform law on the grid (computed)"
    if kernel.classes > 1:
        return f"the walk's long-run law depends on its start, and from this one it lies {distance}"
    return f"the walk's long-run law lies {distance}"


def _notes(kernel: ExactKernel) -> list[str]:
    if kernel.frozen:
        return []
    notes = []
    if kernel.frozen_bits and (bits := min(kernel.frozen_bits)):
        notes.append(f"The lowest {'bit' if bits == 1 else f'{bits} bits'} of each coordinate can never change.")
    if kernel.classes > 1:
        notes.append(f"There are {kernel.classes:,} closed classes, so the long run depends on the start.")
    elif kernel.total_variation < _NOISE:
        notes.append("The uniform law on the body's grid points is stationary.")
    if np.abs(kernel.drift).max() > _NOISE * kernel.walk["radius"]:
        notes.append("The proposal's mean is not zero, which tilts the law.")
    return notes


def page(kernel: ExactKernel) -> Page:
    """List the chain's structure, and how its stationary law differs from the uniform one."""
    noise = _NOISE * float(np.ptp(kernel.states))
    classes = "one closed class" if kernel.classes == 1 else f"{kernel.classes:,} closed classes"
    facts = [
        walk_fact(kernel.walk),
        *machine_facts(kernel.machine),
        ("states", f"{kernel.size:,}, with {classes}"),
        ("proposal", f"{len(kernel.moves):,} moves with mean {_point(kernel.drift, noise)}"),
        ("void", f"{number(kernel.void)} of attempts"),
        ("long run", f"from {_point(kernel.start)}, on {kernel.reached:,} of the states"),
        ("tilt", f"{_point(kernel.tilt, noise)}: its mean, less that of the uniform law on the grid"),
        ("distance", f"{_distance(kernel)} from that uniform law, in total variation"),
    ]
    notes = [*_notes(kernel), "Every figure is computed from all inputs and all states. Nothing is sampled."]
    return Page(f"In {kernel.machine['name']}, {_finding(kernel)}.", facts, notes=notes)


def _draw(figure: Figure, axes: Any, points: NDArray[np.float64], heights: NDArray[np.float64], label: str) -> None:
    """Draw a law on a line as spikes, and one in the plane as coloured cells."""
    if points.shape[1] == 1:
        axes.vlines(points[:, 0], 0, heights, color=BLUE, linewidth=1 if len(points) > 80 else 2)
        axes.plot(points[:, 0], heights, ".", markersize=2 if len(points) > 80 else 6)
        axes.set(xlabel="x", ylabel=label, ylim=(0, None))
    elif len(points):
        (xs, columns), (ys, rows) = (np.unique(axis, return_inverse=True) for axis in points.T)
        cells = np.full((len(ys), len(xs)), np.nan)
        cells[rows, columns] = heights
        figure.colorbar(axes.pcolormesh(xs, ys, cells, shading="nearest", vmin=0), ax=axes, label=label)
        axes.set(xlabel="x₁", ylabel="x₂")
        axes.grid(visible=False)


def plot(kernel: ExactKernel) -> Figure:
    """Draw the stationary law and the law of a proposed move."""
    title = f"The exact kernel: {kernel.walk['body']}, {kernel.machine['name']}, {kernel.machine['rounding']}"
    figure, (law, moves) = new_figure(f"{title}, FROZEN" if kernel.frozen else title, columns=2)
    _draw(figure, law, kernel.states, kernel.density, "probability, with uniform as 1")
    if kernel.states.shape[1] == 1:
        law.axhline(1, color=RED, linewidth=1)
    law.set_title(f"stationary law from {_point(kernel.start)}")
    _draw(figure, moves, kernel.moves, kernel.move_probabilities, "probability")
    moves.set_title("proposed move")
    return figure
