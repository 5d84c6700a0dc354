"""Exact mode: the audit of a function of a few input bits."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.audits.causes import cause_first
from fixedwalk.audits.enumeration import Enumeration, enumerate_law
from fixedwalk.audits.findings import Finding, percent
from fixedwalk.audits.result import Audit, ExactLaw
from fixedwalk.audits.run import run_audit, verdict_of
from fixedwalk.audits.screen import Interval, contract
from fixedwalk.audits.settings import Settings
from fixedwalk.audits.sources.arrays import as_numbers
from fixedwalk.audits.sources.base import CHUNK, DEFAULT_SAMPLES, Source
from fixedwalk.audits.sources.functions import called
from fixedwalk.support.errors import InputError

__all__ = ["MAX_INPUT_BITS", "audit_exactly"]

MAX_INPUT_BITS = 32


def _on_arrays(function: Callable[[Any], Any], name: str, bits: int) -> Callable[[Any], Any]:
    """Return `function` as a map of int64 arrays, whether it takes those or one Python integer."""
    probe = np.array([1, 2**bits - 1, 2 ** (bits - 1)])
    try:
        vectorised = np.shape(function(probe.copy())) == probe.shape
    except Exception:
        vectorised = False

    def apply(codes: Any) -> Any:
        each = function if vectorised else lambda codes: [function(code) for code in codes.tolist()]
        with np.errstate(all="ignore"):
            values = as_numbers(called(each, name, codes), f"the result of {name}")
        if values.shape != codes.shape:
            raise InputError(f"{name} gave shape {values.shape} for {codes.size:,} inputs; give one value for each.")
        return values

    first, again = (apply(np.resize(probe, 64)).astype(np.float64) for _ in range(2))
    if not np.array_equal(first, again, equal_nan=True):
        raise InputError(f"{name} gave different values for the same input; leave out input_bits to sample it.")
    return apply


def _facts(law: Enumeration, interval: Interval | None, bits: int) -> list[Finding]:
    """Report the excluded ends and the impossible values that any input gives."""
    findings = []
    if interval and (ends := [end for end in interval.excluded if law.at_ends[end]]):
        inputs = sum(law.at_ends[end] for end in ends)
        findings.append(interval.finding(ends, f"from {inputs:,} of its 2^{bits} inputs", inputs / 2**bits))
    if law.first_impossible:
        code, value = law.first_impossible
        share = law.impossible / 2**bits
        message = f"impossible values from {law.impossible:,} inputs ({percent(share)}): {code:,} gives {value:g}"
        findings.append(Finding("impossible", message, 0.0, share))
    return findings


def audit_exactly(function: Any, name: str, bits: int, settings: Settings) -> Audit:
    """Enumerate a function. The verdict is that of an ordinary audit of it, fed fair bits."""
    if not callable(function):
        raise InputError(f"input_bits needs a function of that many bits, not {name}; give module:function.")
    if settings.law and not settings.law.standard:
        raise InputError(f"input_bits is for normal and uniform values, not {settings.law}; leave it out to sample.")

    apply = _on_arrays(function, name, bits)
    rng = np.random.default_rng(settings.seed)
    chunks = (apply(rng.integers(2**bits, size=CHUNK)) for _ in itertools.count())
    sampled, reading = run_audit(Source(name, "array", chunks, usual=DEFAULT_SAMPLES), settings)

    law = enumerate_law(apply, bits, reading, settings.progress)
    findings = [finding for finding in sampled.findings if finding.test not in ("impossible", "ends")]
    findings += _facts(law, contract(settings.interval, reading), bits)
    return dataclasses.replace(
        sampled,
        verdict=verdict_of(findings, sampled.samples),
        findings=tuple(cause_first(findings, sampled.samples)),
        p_value=min([sampled.p_value, *(finding.p_value for finding in findings)]),
        effective_bits=law.effective_bits,
        confirmed_bits=law.effective_bits,
        bits_basis="proved" if law.table else "estimated from a share of the values",
        prohorov=law.prohorov,
        reach=law.reach,
        stopped=False,
        exact=ExactLaw(bits, law.table[0].size if law.table else None, law.impossible),
        table=law.table,
    )
