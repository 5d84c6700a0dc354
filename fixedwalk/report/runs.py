"""The lines that the reports of all runs share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fixedwalk.bodies.base import Body
from fixedwalk.report.page import Page, PageTable, number

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from fixedwalk.experiments.couple import Coupling
    from fixedwalk.experiments.runs import Run
    from fixedwalk.experiments.trace import Trace

__all__ = ["lam_words", "machine_facts", "reference_fact", "row_label", "run_page", "run_title", "walk_fact"]


def row_label(name: str) -> str:
    """Return a row's name as reports print it."""
    return "Φ" if name == "Phi" else name


def walk_fact(walk: Mapping[str, Any]) -> tuple[str, str]:
    """Describe a chain from its settings."""
    if "body" not in walk:
        return "chain", f"{walk['chain']}, n = {walk['dimension']:,}"
    flat = walk["dimension"] < walk["ambient_dimension"]
    hull = f" of {walk['ambient_dimension']:,}" if flat else ""
    grid = "" if walk["coordinates"] == Body.coordinates else f"; the grid lies in {walk['coordinates']}"
    start = walk["start"] if isinstance(walk["start"], str) else "given"
    return (
        "walk",
        f"{walk['body']}, n = {walk['dimension']:,}{hull}, radius {walk['radius']:.4g}, start {start}{grid}",
    )


def machine_facts(machine: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Describe a machine from its settled settings."""
    formats = list(machine["formats"].values())
    usual = machine["formats"].get("elsewhere") or max(formats, key=formats.count)
    others = [f"{row_label(row)} in {name}" for row, name in machine["formats"].items() if name != usual]

    def rounding(mode: str) -> str:
        return f"{mode} ({machine['random_bits']} bits)" if mode == "stochastic" else mode

    modes = []
    if machine["overflow"]:
        modes += [f"rounding {rounding(machine['rounding'])}", f"overflow {machine['overflow']}"]
    modes += [f"{row_label(row)} rounds {rounding(mode)}" for row, mode in machine.get("row_rounding", {}).items()]
    modes += [f"{row_label(row)} overflows by {mode}" for row, mode in machine.get("row_overflow", {}).items()]
    if machine.get("subnormals") == "flush":
        modes.append("subnormals flushed")

    fused = ", fused products" if machine.get("fused") else ""
    membership = [] if machine["membership"] == "exact" else [f"membership in {machine['membership']}"]
    return [
        ("format", ", ".join([usual, *others, *modes, *membership])),
        ("sums", f"{machine['summation']}{fused}, accumulator {machine['accumulator']}"),
        ("samplers", f"normal {machine['normal']}, uniform {machine['uniform']}"),
    ]


def reference_fact(run: Trace | Coupling) -> tuple[str, str]:
    """Say what computed the ideal side and what checked the run."""
    if run.reference == "mpmath":
        return "reference", "mpmath; every step"
    # A row that rounds nothing has other last bits in gmpy2.
    rounds = "exact" not in run.machine["formats"].values()
    checkers = "mpmath and gmpy2" if rounds and run.replayed_in == "mpmath" else run.replayed_in
    return "reference", f"{run.reference}; {run.replayed:,} steps replayed in {checkers}, all agreed"


def lam_words(lam: float, spreads: NDArray[np.float64] | None) -> str:
    """Give λ, and the units of the coordinates if they have any."""
    if spreads is None:
        return f"λ = {lam:.3g}"
    extent = " to ".join(dict.fromkeys(f"{x:.3g}" for x in (spreads.min(), spreads.max())))
    return f"λ = {lam:.3g} in units of each coordinate's spread ({extent})"


def run_title(run: Run) -> str:
    """Name a run's chain and format, for a figure."""
    return f"{run.walk.get('body', run.walk['chain'])}, {run.machine['formats']['Y']}" + ", FROZEN" * run.frozen


def run_page(
    run: Run, title: str, facts: Sequence[tuple[str, str]], tables: Sequence[PageTable], notes: Sequence[str]
) -> Page:
    """Lay a run out. A frozen one shows its cause in place of the tables, which might look healthy."""
    settings = [walk_fact(run.walk), *machine_facts(run.machine), ("seed", str(run.seed))]
    if run.frozen:
        return Page(f"{title}: FROZEN", settings, notes=[f"The chain is frozen, because {run.cause}."])
    by_row = ", ".join(f"{row_label(row)} {count:,}" for row, count in run.overflows_by_row.items())
    accepted = f"{number(run.acceptance)}, and " if "body" in run.walk else ""
    counts = [
        ("acceptance", f"{accepted}{number(run.move_rate)} of steps moved (measured)"),
        ("overflows", f"{run.overflows:,} ({by_row})" if run.overflows else "none"),
        *([("stalls", f"{run.stalls:,} steps stayed put because every attempt was void")] if run.stalls else []),
    ]
    return Page(title, [*settings, *facts, *counts], tables, [*notes, *run.notes])
