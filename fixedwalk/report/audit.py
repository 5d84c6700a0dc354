"""The report of an audit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fixedwalk.audits.result import ChainFitness, Fitness
from fixedwalk.report.audit_plots import plot
from fixedwalk.report.page import Page, PageTable, number

if TYPE_CHECKING:
    from fixedwalk.audits.findings import Finding
    from fixedwalk.audits.result import Audit

__all__ = ["MEANINGS", "findings_notes", "findings_tables", "page", "plot"]

MEANINGS = {
    "clean": "no flaw found at this size",
    "coarse": "less precise than its type usually is, and no other flaw found",
    "flawed": "see the findings",
    "too-little-data": "no flaw found, but give at least 1,000 values",
}
_LONG_RECURRENCE = 128


def _distance(result: Audit) -> str:
    limits = result.prohorov
    if limits.lower == limits.upper and result.exact:
        return f"{number(limits.upper, 6)} (proved)"
    if result.exact:
        return f"from {number(limits.lower)} to {number(limits.upper)} (proved)"
    return (
        f"at least {number(limits.lower)} ({100 * limits.lower_confidence:.12g}% confidence), "
        f"at most {number(limits.upper)} ({limits.upper_confidence:.0%}); measured"
        + ("" if result.law in ("normal", "uniform") else " on the scale of the law's CDF")
    )


def _bits(result: Audit) -> str | None:
    """Give the effective bits, but never more than were confirmed."""
    confirmed = result.confirmed_bits
    if confirmed is None:
        return None
    if confirmed != result.effective_bits:
        return f"at least {math.floor(confirmed)} (these values can confirm no more)"
    return f"{confirmed:.1f} ({result.bits_basis})" if result.bits_basis else f"{confirmed:.1f}"


def _run(fitness: Fitness | ChainFitness) -> list[tuple[str, str]]:
    if isinstance(fitness, Fitness):
        return [("run", f"{fitness.steps:,} steps in {fitness.body}, within {fitness.epsilon:g} of the ideal walk")]
    found = fitness.bias
    return (
        [("runs", f"{found.pairs:,} of the chain, each of {found.steps:,} steps after {found.warmup:,}")]
        if found
        else []
    )


def findings_notes(findings: Sequence[Finding]) -> list[str]:
    """Say how little a long recurrence in a bit means, if that is the only flaw."""
    flaws = [finding for finding in findings if finding.kind != "resolution"]
    if not flaws or any(finding.test != "linear-bit" or finding.size < _LONG_RECURRENCE for finding in flaws):
        return []
    return [
        "Widely used generators have linear bits by design, such as the lowest of xoshiro256+ and all of WELL's. So "
        "has the Mersenne Twister, whose recurrence is longer than those tried. They matter to arithmetic mod 2, as in "
        "random binary matrices, and seldom elsewhere. If only low bits are named, use the others."
    ]


def _notes(result: Audit) -> list[str]:
    notes = findings_notes(result.findings)
    if not result.enough_bits:
        notes.append(f"That is fewer than the {result.min_bits:g} effective bits asked for.")
    if result.stopped:
        notes.append(f"Reading stopped after {result.samples:,} values; --samples sets how many are read.")
    if result.exported_bits:
        notes.append(f"Exported {result.exported_bits} bits a value, packed with the highest bit first.")
    if result.exact:
        notes.append(
            "Proved figures assume fair, independent input bits. "
            f"The verdict is what {result.samples:,} such draws show."
        )
        if result.exact.distinct_values is None:
            notes.append("There are too many distinct values for a table, so there is no sampler for Machine.")
    elif any(finding.kind == "dependence" for finding in result.findings):
        notes.append("The limits on the distance assume independent values, and say nothing of dependence.")
    elif result.verdict != "flawed" and not result.fitness:
        notes.append("Finding no flaw does not show that a source is good enough for a long run.")
    if isinstance(result.fitness, ChainFitness):
        notes.append("Fitness is measured in float64, for runs of this length. It says nothing of longer ones.")
    elif result.fitness:
        notes.append("Fitness takes the arithmetic and the other sampler as exact. Over budget is no proof of harm.")
    return notes


def findings_tables(findings: Sequence[Finding]) -> list[PageTable]:
    """Return the table of findings, if there are any."""
    rows = [
        (finding.kind, finding.message, number(finding.p_value, 1) if finding.p_value > 1e-99 else "<1e-99")
        for finding in findings
    ]
    return [PageTable(("kind", "finding", "p"), rows, labels=2)] if rows else []


def page(result: Audit) -> Page:
    """Lay out the verdict, the sizes and the findings."""
    facts = [
        ("verdict", f"{result.verdict}: {MEANINGS[result.verdict]}"),
        ("values", f"{result.samples:,} of type {result.type}"),
        ("compared with", result.null + (f", on {result.interval}" if result.interval else "")),
    ]
    if result.exact:
        distinct = number(result.exact.distinct_values) if result.exact.distinct_values else "too many"
        facts[1] = (
            "enumerated",
            f"2^{result.exact.input_bits} inputs; {distinct} distinct {result.type} values",
        )
    if bits := _bits(result):
        facts.append(("effective bits", bits))
    lowest, highest = (number(end, 4 if result.law == "normal" else 8) for end in result.reach)
    facts += [
        ("reach", f"{lowest} to {highest} ({'proved' if result.exact else 'measured'})"),
        ("Prohorov distance", _distance(result)),
        ("false-alarm budget", f"{result.false_alarm:g}"),
    ]
    if fitness := result.fitness:
        facts += [*_run(fitness), ("fitness", f"{fitness.verdict}: {fitness.reason}")]
    return Page(f"Audit of {result.source}", facts, findings_tables(result.findings), _notes(result))
