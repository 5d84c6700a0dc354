"""One pass over a source: screen the values, run the tests, and reach a verdict."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import IO

import numpy as np

from fixedwalk.audits.battery import HEAD, Battery
from fixedwalk.audits.causes import causes_first
from fixedwalk.audits.distance import SampledDistance
from fixedwalk.audits.export import Exporter
from fixedwalk.audits.findings import CERTAIN, Finding, Floats
from fixedwalk.audits.fitting import fit_nulls, lattice, usual_bits
from fixedwalk.audits.nulls import Null, StoredNull
from fixedwalk.audits.reading import Reading, choose_reading
from fixedwalk.audits.result import Audit, Curves
from fixedwalk.audits.screen import ValueScreen
from fixedwalk.audits.settings import MAX_SAMPLES, Settings
from fixedwalk.audits.sources.base import Stream, ValueSource
from fixedwalk.support.errors import InputError

__all__ = ["TESTABLE", "run_audit", "verdict_of"]

#: Tests start at the first size, and "clean" needs the second.
TESTABLE, _ENOUGH = 100, 1000


def verdict_of(findings: Sequence[Finding], count: int) -> str:
    """Return the verdict on `count` values with these findings."""
    if any(finding.kind != "resolution" for finding in findings):
        return "flawed"
    if findings:
        return "coarse"
    return "clean" if count >= _ENOUGH else "too-little-data"


def _constant(head: Floats, own: Null) -> list[Finding]:
    if not head.size or own.largest_mass ** (head.size - 1) > 2.0**-50 or np.ptp(head):
        return []
    message = f"constant: all {head.size:,} values are {head[0]:.9g}"
    return [Finding("constant", message, CERTAIN, head[0], kind="impossible", mechanism=True)]


def _effective_bits(null: Null, findings: list[Finding]) -> tuple[float, str]:
    """Return the effective bits, and how they are known."""
    sizes = {finding.test: finding.size for finding in findings}
    for test in ("ties", "spacings"):
        if test in sizes:
            return sizes[test], f"estimated from {test}"
    if 2 * sizes.get("inputs", math.inf) < null.bits:
        return 2 * sizes["inputs"], "estimated from the two uniforms behind a pair"
    return null.bits, "of the values' grid" if isinstance(null, StoredNull) else "of the law"


def run_audit(
    source: ValueSource, settings: Settings, export: IO[bytes] | None = None, reading: Reading | None = None
) -> tuple[Audit, Reading]:
    """Audit an open source. Also return how its values were read, which its first values decide unless it is given."""
    limit = settings.samples or source.usual
    total = min(filter(None, (limit, source.total)), default=0)
    stream = Stream(source, limit)
    first = stream.peek(HEAD)
    if not first.size:
        raise InputError(f"{source.name} is empty; give at least {_ENOUGH:,} values.")
    reading = reading or choose_reading(source, first, settings)
    own = reading.own
    screen = ValueScreen(reading, settings.interval)
    distance = SampledDistance(own.law, first.size)
    rng = settings.randomness()

    head = reading.decode(first)
    head = head[own.possible(head)]
    constant = _constant(head, own)
    battery = None
    if head.size >= TESTABLE and not constant:
        nulls = fit_nulls(own, head, whole_range=bool(reading.range_bits))
        battery = Battery(nulls, head, rng, reading.words, thorough=settings.min_bits is not None)
    if export and not battery:
        raise InputError(f"{source.name} has too few different values to export; leave out export.")
    exporter = Exporter(export, reading, battery.selection.likeliest, head) if export and battery else None

    # An audit that is watched gives a verdict at each doubling, and all of them share the budget.
    watched = settings.report or settings.stop_at_flaw
    verdicts = (((total or MAX_SAMPLES) - 1) // HEAD).bit_length() + 1 if watched else 1
    doubling = HEAD if watched else 16 * HEAD

    def result(*, stopped: bool) -> Audit:
        null = battery.selection.likeliest if battery else own
        evidence = screen.findings() + (lattice(null, own, reading.type) + battery.evidence() if battery else constant)
        evidence = [finding.among(verdicts) for finding in evidence]
        remarks = [each for each in evidence if each.kind == "harmless" and each.p_value <= settings.false_alarm]
        flaws = [finding for finding in evidence if finding.kind != "harmless"]
        findings = causes_first([each for each in flaws if each.p_value <= settings.false_alarm], screen.seen)
        bits = confirmed = 0.0 if constant else None
        basis, curves = "", None
        if battery:
            bits, basis = _effective_bits(null, findings)
            confirmed = bits if battery.confirmed_bits > bits - 0.1 else battery.confirmed_bits
            finest = battery.shape.finest()
            shown = head[: 1 << 17].copy()
            uniforms = null.uniforms(shown, settings.randomness())
            curves = Curves(finest.masses, finest.counts, battery.correlations.correlogram(), shown, uniforms)
        return Audit(
            verdict=verdict_of(findings, screen.seen),
            findings=tuple(findings),
            remarks=tuple(remarks),
            effective_bits=bits,
            bits_basis=basis,
            confirmed_bits=confirmed,
            usual_bits=usual_bits(own),
            prohorov=distance.limits(null, head, screen.reach, settings.false_alarm),
            reach=screen.reach,
            p_value=min((finding.p_value for finding in flaws), default=1.0),
            source=source.name,
            law=own.law.name,
            interval=str(screen.interval) if screen.interval else None,
            type=reading.type,
            null=str(null),
            grid_step=null.step,
            samples=screen.seen,
            stopped=stopped,
            false_alarm=settings.false_alarm,
            seed=settings.seed,
            min_bits=settings.min_bits,
            exported_bits=exporter.bits if exporter else None,
            curves=curves,
        )

    # A stream that starts with nothing to test is read no further.
    for stored in stream.pieces(battery.piece) if battery else [first]:
        if battery and screen.seen >= doubling:
            doubling *= 2
            battery.test_window()
            so_far = result(stopped=True) if watched else None
            if so_far and settings.stop_at_flaw and so_far.verdict == "flawed":
                return so_far, reading
            if so_far and settings.report:
                settings.report(so_far)
        decoded = reading.decode(stored)
        good = screen.add(decoded)
        u = x = decoded[good]
        if x.size:
            u = battery.add(x, stored[good]) if battery else own.uniforms(x, rng)
        distance.add(decoded, u)
        if exporter:
            exporter.add(stored[good], x, u)
        if settings.progress:
            settings.progress(screen.seen, total)

    if battery:
        battery.test_window()
    return result(stopped=screen.seen != source.total and screen.seen in (limit, None if battery else HEAD)), reading
