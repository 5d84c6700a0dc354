"""The lines that the reports of all runs share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fixedwalk.arithmetic.formats import HlsFormat, parse_format
from fixedwalk.ballwalk.bodies.base import Body
from fixedwalk.report.page import Fact, Page, PageTable
from fixedwalk.report.wording import counted, percent

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from fixedwalk.questions.couple import Coupling
    from fixedwalk.questions.runs import Run
    from fixedwalk.questions.trace import Trace

__all__ = [
    "lam_words",
    "machine_facts",
    "own_modes",
    "parting_words",
    "reference_fact",
    "row_label",
    "run_page",
    "run_title",
    "walk_fact",
    "walk_name",
]

_START_WORDS = {"spread": "random starts", "center": "starting at the centre"}
#: The ball walk's causes of parting. Those of a user's chain name a place in its step.
_PARTING_WORDS = {
    "void": "where only one side drew its normals again",
    "verdict": "where only one side accepted its move",
    "mirror": "where the ideal side could not propose the same point",
    "offset": "where the sides were too far apart to steer",
}


def row_label(name: str) -> str:
    """Return a row's name as reports print it."""
    return "Φ" if name == "Phi" else name


def walk_name(walk: Mapping[str, Any]) -> str:
    """Name a ball walk by its body, and any other chain by its own name."""
    return str(walk.get("body", walk["chain"]))


def walk_fact(walk: Mapping[str, Any]) -> Fact:
    """Describe a chain from its settings."""
    size = f"n = {walk['dimension']:,}"
    if "body" not in walk:
        return "chain", f"{walk['chain']}, {size}"
    if walk["dimension"] < walk["ambient_dimension"]:
        size += f" of {walk['ambient_dimension']:,}"
    start = _START_WORDS[walk["start"]] if isinstance(walk["start"], str) else "starting at a given point"
    grid = "" if walk["coordinates"] == Body.coordinates else f"; the grid lies in {walk['coordinates']}"
    return "walk", f"{walk['body']}, {size}, radius {walk['radius']:.4g}, {start}{grid}"


def _beside(given: str | None, settled: str) -> str:
    """Name a format as the user did, with our own name for it if that is another."""
    return settled if given in (None, settled) else f"{given} ({settled})"


def _usual_format(machine: Mapping[str, Any]) -> str:
    """Return the settled name of the machine's own format. Under ``bits=``, it is that of most rows."""
    if machine["format"] == "exact":
        return "exact"
    if machine["format"] is not None:
        format = parse_format(machine["format"])
        return str(format.plain if isinstance(format, HlsFormat) else format)
    fraction = f".{machine['bits']}"
    sized = {row: name for row, name in machine["formats"].items() if name.endswith(fraction)}
    names = list(sized.values())
    return str(sized.get("elsewhere") or max(names, key=names.count, default="in no row"))


def _format_words(machine: Mapping[str, Any]) -> list[str]:
    """Name the machine's format, and then every part that has another."""
    given = machine.get("given_names", {})
    usual = _usual_format(machine)
    own_name = given.get("format") or machine["format"] or f"{machine['bits']} fraction bits"
    words = [_beside(own_name, usual)]

    if "replaced_type" in machine:
        words[0] += f" in place of {machine['replaced_type']}"

    row_names = {**machine["rows"], **given.get("rows", {})}
    for row, settled in machine["formats"].items():
        # A row that was given a count of bits has only its settled name.
        name = row_names[row] if isinstance(row_names.get(row), str) else None
        if settled == row:
            words.append(f"the code's own {row}")
        elif settled != usual or row in row_names:
            words.append(f"{row_label(row)} in {_beside(name, settled)}")
    if machine["membership"] != "exact":
        words.append(f"membership in {_beside(given.get('membership'), machine['membership'])}")
    return words


def own_modes(row_rounding: Mapping[str, str], row_overflow: Mapping[str, str], subnormals: str | None) -> list[str]:
    """Name the modes that single rows have, and say if subnormals are flushed."""
    words = [f"{row_label(row)} rounds {mode}" for row, mode in row_rounding.items()]
    words += [f"{row_label(row)} overflows by {mode}" for row, mode in row_overflow.items()]
    if subnormals == "flush":
        words.append("subnormals flushed")
    return words


def _mode_words(machine: Mapping[str, Any]) -> list[str]:
    def rounding(mode: str) -> str:
        return f"{mode} ({machine['random_bits']} bits)" if mode == "stochastic" else mode

    # A machine that rounds nothing has no overflow mode.
    usual = [rounding(machine["rounding"]), f"overflow {machine['overflow']}"] if machine["overflow"] else ["none"]
    row_rounding = {row: rounding(mode) for row, mode in machine.get("row_rounding", {}).items()}
    return usual + own_modes(row_rounding, machine.get("row_overflow", {}), machine.get("subnormals"))


def machine_facts(machine: Mapping[str, Any]) -> list[Fact]:
    """Describe a machine from its settled settings."""
    if machine.get("native"):
        return [("native", f"{machine['library']} on {machine['device']}, with a state of {machine['type']}")]
    fused = ", fused products" if machine.get("fused") else ""
    matmul = f", matrix operands in {machine['matmul']}" if machine.get("matmul", "exact") != "exact" else ""
    accumulator = _beside(machine.get("given_names", {}).get("accumulator"), machine["accumulator"])
    return [
        ("format", ", ".join(_format_words(machine))),
        ("rounding", ", ".join(_mode_words(machine))),
        ("sums", f"{machine['summation']}{fused}, accumulator {accumulator}{matmul}"),
        ("samplers", f"normal {machine['normal']}, uniform {machine['uniform']}"),
    ]


def parting_words(counts: Mapping[str, int]) -> str:
    """Say how often each cause parted the two sides."""
    parts = [f"{count:,} {_PARTING_WORDS.get(cause, f'by {cause}')}" for cause, count in counts.items() if count]
    return ", ".join(parts) or "none"


def reference_fact(run: Trace | Coupling) -> Fact:
    """Say what computed the ideal side and what checked the run."""
    if run.reference == "mpmath":
        return "reference", "mpmath; every step"
    # A row that rounds nothing has other last bits in gmpy2.
    rounds = "exact" not in run.machine["formats"].values()
    checkers = "mpmath and gmpy2" if rounds and run.replayed_in == "mpmath" else run.replayed_in
    return "reference", f"{run.reference}; {counted(run.replayed, 'step')} replayed in {checkers}, all agreed"


def lam_words(lam: float, spreads: NDArray[np.float64] | None) -> str:
    """Give λ, and the units of the coordinates if they have any."""
    if spreads is None:
        return f"λ = {lam:.3g}"
    least, greatest = f"{spreads.min():.3g}", f"{spreads.max():.3g}"
    extent = least if least == greatest else f"{least} to {greatest}"
    return f"λ = {lam:.3g} in units of each coordinate's spread ({extent})"


def run_title(run: Run) -> str:
    """Name a run's chain and machine, for a figure."""
    title = f"{walk_name(run.walk)}, {run.machine['name']}"
    return f"{title}, FROZEN" if run.frozen else title


def _activity_facts(run: Run) -> list[Fact]:
    moved = f"{percent(run.move_rate, 3)} of steps moved (measured)"
    if "body" in run.walk:
        moved = f"{percent(run.acceptance, 3)}, and {moved}"
    by_row = ", ".join(f"{row_label(row)} {count:,}" for row, count in run.overflows_by_row.items())
    facts: list[Fact] = [
        ("acceptance", moved),
        ("overflows", f"{run.overflows:,} ({by_row})" if run.overflows else "none"),
    ]
    if run.stalls:
        facts.append(("stalls", f"{counted(run.stalls, 'step')} stayed put because every attempt was void"))
    return facts


def run_page(run: Run, finding: str, facts: Sequence[Fact], tables: Sequence[PageTable], notes: Sequence[str]) -> Page:
    """Lay a run out. `finding` is what its figures say, as a clause.

    A chain that is frozen, broken or stuck leads with that instead. A frozen one shows no tables, which
    might look healthy.
    """
    opening = f"In {run.machine['name']},"
    settings = [walk_fact(run.walk), *machine_facts(run.machine), ("seed", str(run.seed))]
    if run.frozen:
        return Page(f"{opening} the chain is frozen, because {run.cause}.", settings)
    if run.ideal_fault:
        finding = "the figures mean little, because the ideal chain itself is broken"
    elif run.stuck:
        stuck = f"{len(run.stuck):,} of {counted(run.walk['dimension'], 'coordinate')}"
        finding = f"the chain is partly stuck: it never moves in {stuck}, although the ideal chain does (measured)"
    return Page(f"{opening} {finding}.", [*settings, *facts, *_activity_facts(run)], tables, [*notes, *run.notes])
