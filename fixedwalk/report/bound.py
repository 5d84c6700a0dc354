"""The reports of `proved_bound` and `proved_bits`."""

from __future__ import annotations

import dataclasses
import decimal
import math
from typing import TYPE_CHECKING

from fixedwalk.report.figures import new_figure
from fixedwalk.report.page import Page, PageTable, number
from fixedwalk.report.runs import machine_facts, row_label, walk_fact
from fixedwalk.theory.bound import ProvedBound
from fixedwalk.theory.proved_bits import ProvedBits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["THEOREM_WORDS", "at_most", "bound_line", "page", "plot"]

#: What each theorem covers.
THEOREM_WORDS = {
    "rows": "any body and start, and any samplers as accurate",
    "body": "any body and start, and these samplers",
    "cube": "the cube from a spread start, and these samplers",
}


def at_most(value: float | None) -> str:
    """Format an upper bound to three digits, rounding up so that it stays one."""
    if value is None or not 1e-300 < value < math.inf:
        return "1e-300" if value is not None and 0 < value < 1 else number(value)
    return number(float(decimal.Context(3, decimal.ROUND_CEILING).create_decimal(repr(float(value)))))


def _steps(count: int) -> str:
    return "one step" if count == 1 else f"{count:,} steps"


def bound_line(bound: ProvedBound) -> str:
    """Say in one line what is proved, or why nothing is."""
    if bound.reason is not None or bound.distance is None or bound.log2_distance is None:
        return f"nothing is proved for {_steps(bound.steps)}: {bound.reason}"
    distance = at_most(bound.distance) if bound.distance > 1e-300 else f"2^{math.ceil(bound.log2_distance)}"
    return (
        f"proved within {distance} of the ideal chain over {_steps(bound.steps)} by the {bound.theorem} theorem, "
        f"mostly from {bound.cause}"
    )


def _theorems_table(bound: ProvedBound) -> PageTable:
    rows = [[name, at_most(distance), THEOREM_WORDS[name]] for name, distance in bound.distances.items()]
    rows += [[name, "none", f"not covered: {fault}"] for name, fault in bound.not_covered.items()]
    return PageTable(["theorem", "distance", ""], rows, "The whole run, proved", 3)


def _bound_page(bound: ProvedBound) -> Page:
    facts = []
    if bound.walk is not None and bound.machine is not None:
        facts += [walk_fact(bound.walk), *machine_facts(bound.machine), ("λ", number(bound.lam))]
    facts.append(("bound", bound_line(bound)))
    if bound.normal is None or bound.uniform is None:
        return Page("The proved bound", facts)
    if bound.last_draw is not None:
        facts.append(("last draw", f"proved within {at_most(bound.last_draw)} of the uniform law"))
    facts.append(("parting", f"proved at most {at_most(bound.parting)} per step, under the mirror coupling"))
    rows = [
        [row_label(name), number(row.lam), *map(at_most, (row.delta, row.error, row.failure))]
        for name, row in bound.rows.items()
    ]
    samplers = [
        [law, sampler.name, *map(at_most, (sampler.error, sampler.failure, sampler.cutoff))]
        for law, sampler in (("normal", bound.normal), ("uniform", bound.uniform))
    ]
    tables = [
        _theorems_table(bound),
        PageTable(["row", "λ", "δ", "error", "except with"], rows, "One step, proved"),
        PageTable(
            ["law", "sampler", "error", "except with", "cutoff"], samplers, "Samplers before rounding, proved", 2
        ),
    ]
    note = "The bound assumes independent, fair input bits. A large one does not show harm."
    return Page("The proved bound", facts, tables, [note])


def page(result: ProvedBound | ProvedBits) -> Page:
    """List what is proved about the run, each row and each sampler."""
    if isinstance(result, ProvedBound):
        return _bound_page(result)
    inner = _bound_page(result.bound)
    target = f"{number(result.epsilon)} over {_steps(result.steps)}"
    answer = (
        f"none for {target}: {result.reason}" if result.bits is None else f"{result.bits} proved enough for {target}"
    )
    if result.last_draw_bits is not None:
        answer += f", and {result.last_draw_bits} for the last draw alone"
    return dataclasses.replace(inner, title="The proved width", facts=[("bits", answer), *inner.facts])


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
