"""The reports of `proved_bound` and `proved_bits`."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING

from fixedwalk.arithmetic.formats import FloatFormat, parse_format
from fixedwalk.ballwalk.proofs.bound import ProvedBound
from fixedwalk.ballwalk.proofs.proved_bits import ProvedBits
from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Fact, Page, PageTable
from fixedwalk.report.runs import machine_facts, row_label, walk_fact
from fixedwalk.report.wording import at_most, counted, number, unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["THEOREM_WORDS", "bound_line", "page", "plot"]

#: What each theorem covers.
THEOREM_WORDS = {
    "rows": "any body and start, and any samplers as accurate",
    "body": "any body and start, and these samplers",
    "cube": "the cube from a spread start, and these samplers",
}


def _distance(bound: ProvedBound) -> str | None:
    """Give the proved distance, as a power of two if a float cannot hold it; or None if nothing is proved."""
    if bound.reason is not None or bound.distance is None or bound.log2_distance is None:
        return None
    return at_most(bound.distance) if bound.distance > 1e-300 else f"2^{math.ceil(bound.log2_distance)}"


def bound_line(bound: ProvedBound) -> str:
    """Say in one line what is proved, or why nothing is."""
    steps, distance = counted(bound.steps, "step"), _distance(bound)
    if distance is None:
        return f"nothing is proved for {steps}: {bound.reason}"
    return (
        f"proved within {distance} of the ideal chain over {steps} by the {bound.theorem} theorem, "
        f"mostly from {bound.cause}"
    )


def _bound_answer(bound: ProvedBound) -> str:
    run, distance = f"a run of {counted(bound.steps, 'step')}", _distance(bound)
    if bound.machine is not None:
        run += f" in {bound.machine['name']}"
    if distance is None:
        return f"Nothing is proved about {run}, which does not show harm."
    return f"It is proved that {run} stays within {distance} of the ideal run."


def _is_floating(bound: ProvedBound) -> bool:
    format = bound.machine and bound.machine["format"]
    return isinstance(format, str) and format != "exact" and isinstance(parse_format(format), FloatFormat)


def _bits_answer(result: ProvedBits) -> str:
    goal = f"for a run of {counted(result.steps, 'step')} to stay within {result.epsilon:g} of the ideal run"
    if result.bits is None:
        return f"No width is proved enough {goal}, which does not show harm."
    return f"{result.bits} {unit(_is_floating(result.bound))} are proved enough {goal}."


def _tables(bound: ProvedBound) -> list[PageTable]:
    theorems = [[name, at_most(distance), THEOREM_WORDS[name]] for name, distance in bound.distances.items()]
    theorems += [[name, "none", f"not covered: {fault}"] for name, fault in bound.not_covered.items()]
    rows = [
        [row_label(name), number(row.lam), *map(at_most, (row.delta, row.error, row.failure))]
        for name, row in bound.rows.items()
    ]
    samplers = [
        [law, sampler.name, *map(at_most, (sampler.error, sampler.failure, sampler.cutoff))]
        for law, sampler in (("normal", bound.normal), ("uniform", bound.uniform))
        if sampler is not None
    ]
    accuracy = ["error at most", "but for a chance of"]
    return [
        PageTable(["theorem", "distance", "holds for"], theorems, "The whole run (proved)", labels=3),
        PageTable(["row", "scale λ", "distance δ", *accuracy], rows, "One step (proved)"),
        PageTable(["law", "sampler", *accuracy, "cutoff"], samplers, "Samplers before rounding (proved)", labels=2),
    ]


def _bound_page(bound: ProvedBound) -> Page:
    facts: list[Fact] = []
    if bound.walk is not None and bound.machine is not None:
        facts += [walk_fact(bound.walk), *machine_facts(bound.machine), ("scale λ", number(bound.lam))]
    facts.append(("bound", bound_line(bound)))
    if bound.normal is None or bound.uniform is None:
        return Page(_bound_answer(bound), facts)

    if bound.last_draw is not None:
        facts.append(("last draw", f"proved within {at_most(bound.last_draw)} of the uniform law"))
    facts.append(("parting", f"proved at most {at_most(bound.parting)} per step, under the mirror coupling"))
    note = "The bound assumes independent, fair input bits. A large one does not show harm."
    return Page(_bound_answer(bound), facts, _tables(bound), [note, *bound.notes])


def page(result: ProvedBound | ProvedBits) -> Page:
    """List what is proved about the run, each row and each sampler."""
    if isinstance(result, ProvedBound):
        return _bound_page(result)
    bits = f"none: {result.reason}" if result.bits is None else f"{result.bits} proved enough"
    if result.last_draw_bits is not None:
        bits += f", and {result.last_draw_bits} for the last draw alone"
    at_that_width = _bound_page(result.bound)
    return dataclasses.replace(at_that_width, answer=_bits_answer(result), facts=[("bits", bits), *at_that_width.facts])


def plot(result: ProvedBound | ProvedBits) -> Figure:
    """Draw each row's proved δ, and what the bound is made of."""
    bound = result if isinstance(result, ProvedBound) else result.bound
    line = bound_line(bound)
    figure, (rows, causes) = new_figure(line[0].upper() + line[1:], columns=2)
    rows.bar([*map(row_label, bound.rows)], [-math.log2(row.delta) for row in bound.rows.values()])
    rows.set(xlabel="row", ylabel="log₂(1/δ) of one step, proved")
    shares, label = bound.shares, "share of the bound on parting, estimated"
    if bound.terms:
        total = sum(bound.terms.values())
        shares, label = {name: term / total for name, term in bound.terms.items()}, "share of the bound, by term"
    causes.barh(range(len(shares)), list(shares.values()))
    causes.set_yticks(range(len(shares)), list(shares), parse_math=False)
    causes.set(xlabel=label, xlim=(0, 1))
    causes.invert_yaxis()
    return figure
