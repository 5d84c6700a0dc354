"""The report of an audit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fixedwalk.audits.result import ChainFitness, Fitness
from fixedwalk.report.audit_plots import plot
from fixedwalk.report.page import Fact, Page, PageTable
from fixedwalk.report.wording import at_least, at_most, counted, listed, number, percent

if TYPE_CHECKING:
    from fixedwalk.audits.findings import Finding
    from fixedwalk.audits.result import Audit

__all__ = ["findings_notes", "findings_tables", "interim_line", "page", "plot", "verdict_clause"]

#: What each kind of finding says of a source.
_FAULTS = {
    "impossible": "some values should never occur",
    "shape": "the values do not follow the law",
    "dependence": "the values are not independent",
}
_FITNESS_CLAUSES = {
    "certified": "it is proved good enough for the run",
    "over-budget": "the proof for the run cannot cover it",
    "enough": "it is enough for the chain's estimates (measured)",
    "harmful": "it harms the chain's estimates (measured)",
    "undecided": "whether it is good enough for the run is undecided",
}
#: How a sentence begins with a source that has no name.
_UNNAMED = {"an array": "The array", "standard input": "Standard input"}
#: The orders of the generators that are linear by design, and still flawed as integers.
_BY_DESIGN = range(128, 1025)
_TWISTER = 19_937


def verdict_clause(subject: str, verdict: str, findings: Sequence[Finding], values: str) -> str:
    """Give the verdict on a source, of which these `values` were tested."""
    if verdict == "flawed":
        faults = dict.fromkeys(_FAULTS[finding.kind] for finding in findings if finding.kind in _FAULTS)
        return f"{subject} is flawed: {listed(list(faults))} (measured on {values})"
    if verdict == "coarse":
        return f"{subject} is coarse, with fewer bits than its type usually has, and {values} show no other flaw"
    if verdict == "clean":
        return f"{subject} is clean: {values} show no flaw"
    return f"{subject} cannot be judged from {values}, since it takes at least 1,000"


def _bits_clause(result: Audit) -> str | None:
    """Say if the effective bits that were asked for are lacking, or not confirmed."""
    if result.min_bits is None or result.enough_bits:
        return None
    asked = f"the {result.min_bits:g} effective bits asked for"
    if result.effective_bits is not None and result.effective_bits + 0.05 < result.min_bits:
        return f"it has fewer than {asked}"
    return f"these values cannot confirm {asked}"


def _answer(result: Audit) -> str:
    if result.exact:
        clauses = [f"The law of {result.source} is within {at_most(result.prohorov.upper)} of the ideal one (proved)"]
        clauses.append(verdict_clause("it", result.verdict, result.findings, counted(result.samples, "draw")))
    else:
        subject = _UNNAMED.get(result.source, result.source)
        clauses = [verdict_clause(subject, result.verdict, result.findings, counted(result.samples, "value"))]
    if shortfall := _bits_clause(result):
        clauses.append(shortfall)
    if result.fitness:
        clauses.append(_FITNESS_CLAUSES[result.fitness.verdict])
    return f"{'; '.join(clauses)}."


def interim_line(result: Audit) -> str:
    """Give the verdict so far in one line, with its first finding."""
    first = f": {result.findings[0].message}" if result.findings else ""
    return f"{counted(result.samples, 'value')}: {result.verdict}{first}"


def _distance(result: Audit) -> str:
    limits = result.prohorov
    if result.exact and limits.lower == limits.upper:
        return f"{number(limits.upper, 6)} (proved)"
    if result.exact:
        return f"from {at_least(limits.lower)} to {at_most(limits.upper)} (proved)"
    scale = "" if result.law in ("normal", "uniform") else " on the scale of the law's CDF"
    return (
        f"at least {at_least(limits.lower)} ({percent(limits.lower_confidence)} confidence), "
        f"at most {at_most(limits.upper)} ({percent(limits.upper_confidence)}); measured{scale}"
    )


def _bits(result: Audit) -> str | None:
    """Give the effective bits, but never more than were confirmed."""
    confirmed = result.confirmed_bits
    if confirmed is None:
        return None
    if confirmed != result.effective_bits:
        return f"at least {math.floor(confirmed)} (a larger sample could show more)"
    return f"{confirmed:.1f} ({result.bits_basis})" if result.bits_basis else f"{confirmed:.1f}"


def _fitness_facts(fitness: Fitness | ChainFitness) -> list[Fact]:
    verdict = ("fitness", f"{fitness.verdict}: {fitness.reason}")
    if isinstance(fitness, Fitness):
        run = f"{counted(fitness.steps, 'step')} in {fitness.body}, within {fitness.epsilon:g} of the ideal walk"
        return [("run", run), verdict]
    if (found := fitness.bias) is None:
        return [verdict]
    return [("runs", f"{found.pairs:,} of the chain, each of {found.steps:,} steps after {found.warmup:,}"), verdict]


def findings_notes(findings: Sequence[Finding]) -> list[str]:
    """Say how little a long recurrence in a bit means, if that is the only flaw."""
    flaws = [finding for finding in findings if finding.kind != "resolution"]
    if not flaws or any(finding.test != "linear-bit" or finding.size not in _BY_DESIGN for finding in flaws):
        return []
    return [
        "Widely used generators have linear bits by design, such as the lowest of xoshiro256+ and all of WELL's. They "
        "matter to arithmetic mod 2, as in random binary matrices, and seldom elsewhere. If only low bits are named, "
        "use the others."
    ]


def _notes(result: Audit) -> list[str]:
    notes = findings_notes(result.findings)
    for remark in result.remarks:
        whose = " That is the order of the Mersenne Twister." if remark.size == _TWISTER else ""
        notes.append(
            f"Not counted as a flaw: {remark.message}.{whose} So long and dense a recurrence matters to arithmetic "
            "mod 2, as in large random binary matrices, and is harmless to most chains."
        )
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
    return [PageTable(("kind", "finding", "p-value"), rows, labels=2)] if rows else []


def page(result: Audit) -> Page:
    """Lay out the verdict, the sizes and the findings."""
    facts: list[Fact] = []
    if result.exact:
        distinct = number(result.exact.distinct_values) if result.exact.distinct_values else "too many"
        facts.append(("enumerated", f"2^{result.exact.input_bits} inputs; {distinct} distinct {result.type} values"))
    else:
        facts.append(("values", f"{result.samples:,} of type {result.type}"))
    facts.append(("compared with", f"{result.null}, on {result.interval}" if result.interval else result.null))
    if bits := _bits(result):
        facts.append(("effective bits", bits))
    lowest, highest = (number(end, 4 if result.law == "normal" else 8) for end in result.reach)
    facts += [
        ("reach", f"{lowest} to {highest} ({'proved' if result.exact else 'measured'})"),
        ("Prohorov distance", _distance(result)),
        ("false-alarm budget", f"{result.false_alarm:g}"),
    ]
    if result.fitness:
        facts += _fitness_facts(result.fitness)
    return Page(_answer(result), facts, findings_tables(result.findings), _notes(result))
