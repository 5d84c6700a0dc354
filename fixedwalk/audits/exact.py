"""Exact mode: the audit of a function of a few input bits, by enumerating them."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.audits.causes import causes_first
from fixedwalk.audits.enumeration import ValueCounts
from fixedwalk.audits.result import Audit, ExactLaw
from fixedwalk.audits.run import run_audit, verdict_of
from fixedwalk.audits.screen import ValueScreen
from fixedwalk.audits.settings import Settings
from fixedwalk.audits.sources.arrays import as_numbers
from fixedwalk.audits.sources.base import CHUNK, DEFAULT_SAMPLES, ValueSource
from fixedwalk.audits.sources.functions import called
from fixedwalk.support.checks import Option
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


def audit_exactly(function: Any, name: str, bits: int, settings: Settings) -> Audit:
    """Enumerate a function. The verdict is that of an ordinary audit of it, fed fair bits."""
    if not callable(function):
        raise InputError(
            Option("input_bits"), f" needs a function of that many bits, not {name}; give module:function."
        )
    if settings.law and not settings.law.standard:
        raise InputError(
            Option("input_bits"), f" is for normal and uniform values, not {settings.law}; leave it out to sample."
        )

    apply = _on_arrays(function, name, bits)
    rng = np.random.default_rng(settings.seed)
    chunks = (apply(rng.integers(2**bits, size=CHUNK)) for _ in itertools.count())
    sampled, reading = run_audit(ValueSource(name, "array", chunks, usual=DEFAULT_SAMPLES), settings)

    screen = ValueScreen(reading, settings.interval, by_input=True)
    law = ValueCounts(reading.own.law, 2**bits)
    for start in range(0, 2**bits, CHUNK):
        x = reading.decode(apply(np.arange(start, min(start + CHUNK, 2**bits))))
        screen.add(x)
        law.add(x)
        if settings.progress:
            settings.progress(screen.seen, 2**bits)

    findings = screen.findings() + [each for each in sampled.findings if each.test not in ("impossible", "ends")]
    effective_bits = law.effective_bits()
    return dataclasses.replace(
        sampled,
        verdict=verdict_of(findings, sampled.samples),
        findings=tuple(causes_first(findings, sampled.samples)),
        p_value=min([sampled.p_value, *(finding.p_value for finding in findings)]),
        effective_bits=effective_bits,
        confirmed_bits=effective_bits,
        bits_basis="proved" if law.table else "estimated from a share of the values",
        prohorov=law.prohorov(),
        reach=screen.reach,
        stopped=False,
        exact=ExactLaw(bits, law.table[0].size if law.table else None, screen.impossible.total()),
        table=law.table,
    )
