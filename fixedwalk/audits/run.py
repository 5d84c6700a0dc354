"""One pass over a source: screen the values, run the tests, and reach a verdict."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import IO

import numpy as np

from fixedwalk.audits.battery import HEAD, Battery
from fixedwalk.audits.causes import causes_first
from fixedwalk.audits.distance import SampledDistance
from fixedwalk.audits.export import Exporter
from fixedwalk.audits.findings import CERTAIN, Finding, Floats
from fixedwalk.audits.fitting import binary_digits, fit_nulls, is_coarse, usual_bits
from fixedwalk.audits.nulls import Null, StoredNull
from fixedwalk.audits.reading import Reading, choose_reading
from fixedwalk.audits.result import Audit, Curves
from fixedwalk.audits.screen import ValueScreen
from fixedwalk.audits.settings import Settings
from fixedwalk.audits.sources.base import Stream, ValueSource
from fixedwalk.support.errors import InputError

__all__ = ["TESTABLE", "audit_randomness", "run_audit", "verdict_of"]

#: Tests start at the first size, and "clean" needs the second.
TESTABLE, _ENOUGH = 100, 1000
#: Keeps the audit's own randomness apart from a source that was given the same small seed.
_SALT = 0x6A09E667F3BCC908


def audit_randomness(seed: int) -> np.random.Generator:
    """Return the audit's own generator."""
    return np.random.default_rng([_SALT, seed])


def verdict_of(findings: Sequence[Finding], count: int) -> str:
    """Return the verdict on `count` values with these findings."""
    if any(finding.kind != "resolution" for finding in findings):
        return "flawed"
    if findings:
        return "coarse"
    return "clean" if count >= _ENOUGH else "too-little-data"


def _constant(head: Floats, own: Null) -> list[Finding]:
    if not head.size or own.largest_mass ** (head.size - 1) > 2.0**-50 or head.min() < head.max():
        return []
    message = f"constant: all {head.size:,} values are {head[0]:.9g}"
    return [Finding("constant", message, CERTAIN, float(head[0]), kind="impossible", mechanism=True)]


def _lattice(null: Null, reading: Reading) -> list[Finding]:
    if not isinstance(null, StoredNull) or not is_coarse(null, reading.own):
        return []
    room = f"{reading.type} has room for {usual_bits(reading.own):.3g}"
    message = f"{null.bits:.3g} bits where {room}: the values are {null.storage}"
    return [Finding("lattice", message, CERTAIN, null.bits, kind="resolution")]


def _effective_bits(null: Null, findings: list[Finding]) -> tuple[float, str]:
    """Return the effective bits, and how they are known."""
    sizes = {finding.test: finding.size for finding in findings}
    for test in ("ties", "spacings"):
        if test in sizes:
            return sizes[test], f"estimated from {test}"
    if 2 * sizes.get("inputs", math.inf) < null.bits:
        return 2 * sizes["inputs"], "estimated from the two uniforms behind a pair"
    return null.bits, "of the values' grid" if isinstance(null, StoredNull) else "of the law"


def _curves(battery: Battery, head: Floats, u: Floats) -> Curves:
    small = np.flatnonzero(u[:-1] < 4000 / u.size)[:8000]
    return Curves(
        *battery.shape.histograms(),
        correlations=battery.correlations.correlogram(),
        uniforms=u[:5000].copy(),
        strip=np.array([u[small], u[small + 1]]),
        widths=np.bincount(binary_digits(head[:20_000])[0], minlength=54).astype(np.float64),
    )


def run_audit(
    source: ValueSource, settings: Settings, export: IO[bytes] | None = None, reading: Reading | None = None
) -> tuple[Audit, Reading]:
    """Audit an open source. Also return how its values were read, which its first values decide unless it is given."""
    limit = settings.samples or source.usual
    stream = Stream(source, limit)
    first = stream.take(HEAD)
    if not first.size:
        raise InputError(f"{source.name} is empty; give at least {_ENOUGH:,} values.")
    reading = reading or choose_reading(source, first, settings)
    own = null = reading.own
    screen = ValueScreen(reading, settings.interval)
    distance = SampledDistance(own.law, first.size)
    rng = audit_randomness(settings.seed)

    head = reading.decode(first)
    head = head[own.possible(head)]
    evidence = _constant(head, own)
    bits = confirmed = 0.0 if evidence else None
    basis = ""
    # A stream that starts with nothing to test is read no further.
    battery = None
    pieces = iter([first])
    if head.size >= TESTABLE and not evidence:
        battery = Battery(fit_nulls(own, head, whole_range=bool(reading.range_bits)), head, rng, reading.words)
        null = battery.selection.likeliest
        pieces = itertools.chain(
            np.split(first, range(battery.piece, first.size, battery.piece)), stream.pieces(battery.piece)
        )
    if export and not battery:
        raise InputError(f"{source.name} has too few different values to export; leave out export.")
    exporter = Exporter(export, reading, null, head) if export else None

    for stored in pieces:
        decoded = reading.decode(stored)
        good = screen.add(decoded)
        u = x = decoded[good]
        if x.size:
            u = battery.add(x, stored[good]) if battery else own.uniforms(x, rng)
        distance.add(decoded, u)
        if exporter:
            exporter.add(stored[good], x, u)
        if settings.progress:
            settings.progress(screen.seen, min(filter(None, (limit, source.total)), default=0))

    if battery:
        null = battery.selection.likeliest
        evidence = [*_lattice(null, reading), *battery.finish()]
    evidence = [*screen.findings(), *evidence]
    findings = causes_first([finding for finding in evidence if finding.p_value <= settings.false_alarm], screen.seen)
    if battery:
        bits, basis = _effective_bits(null, findings)
        confirmed = bits if battery.confirmed_bits > bits - 0.1 else battery.confirmed_bits

    cut_short = screen.seen == limit or (screen.seen == HEAD and not battery)
    result = Audit(
        verdict=verdict_of(findings, screen.seen),
        findings=tuple(findings),
        effective_bits=bits,
        bits_basis=basis,
        confirmed_bits=confirmed,
        usual_bits=usual_bits(own),
        prohorov=distance.limits(null, head, screen.reach, settings.false_alarm),
        reach=screen.reach,
        p_value=min((finding.p_value for finding in evidence), default=1.0),
        source=source.name,
        law=own.law.name,
        interval=str(screen.interval) if screen.interval else None,
        type=reading.type,
        null=str(null),
        grid_step=null.step,
        samples=screen.seen,
        stopped=cut_short and screen.seen != source.total,
        false_alarm=settings.false_alarm,
        seed=settings.seed,
        min_bits=settings.min_bits,
        exported_bits=exporter.bits if exporter else None,
        curves=_curves(battery, head, null.uniforms(head, rng)) if battery else None,
    )
    return result, reading
