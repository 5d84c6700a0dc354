"""One pass over a source: screen the values, run the tests, and reach a verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from fixedwalk.audits.battery import HEAD, Battery
from fixedwalk.audits.causes import cause_first
from fixedwalk.audits.distance import Histogram, Limits, sampled_limits
from fixedwalk.audits.export import Exporter
from fixedwalk.audits.findings import Finding, Floats
from fixedwalk.audits.fitting import NullChoice, binary_digits, fit_null, usual_bits
from fixedwalk.audits.laws.discrete import Discrete
from fixedwalk.audits.laws.standard import UNIFORM, Law
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.reading import Reading
from fixedwalk.audits.result import Audit, Curves
from fixedwalk.audits.screen import Screen, contract
from fixedwalk.audits.settings import Settings
from fixedwalk.audits.sources.base import Source, Stream
from fixedwalk.support.errors import InputError

__all__ = ["audit_randomness", "run_audit", "verdict_of"]

#: Tests start at the first size, and "clean" needs the second.
_TESTABLE, _ENOUGH = 100, 1000
#: Keeps the audit's own randomness apart from a source that was given the same small seed.
_SALT = 0x6A09E667F3BCC908
#: These tests assume the right law of single values, and a wrong one shows in them too.
_NEED_SHAPE = ("tuples", "after-extremes", "batches", "correlation", "far-correlation", "period", "position")
#: Shuffling a stream does not change what these tests see.
_ORDERLESS = ("few-ties", "evenness")
#: These findings leave the tests of dependence undisturbed.
_HARMLESS = ("lattice", "rounding", "impossible", "ends")
#: Repeated runs make ties, which then say nothing of resolution.
_FROM_TIES = ("ties", "spacings", "inputs")


def audit_randomness(seed: int) -> np.random.Generator:
    """Return the audit's own generator."""
    return np.random.default_rng([_SALT, seed])


def _unexplained(findings: list[Finding], nulls: Sequence[Null], head: Floats, count: int, rng: Any) -> list[Finding]:
    """Drop signs of dependence that the law of single values accounts for: a shuffled copy shows them too."""
    ordered = {finding.test for finding in findings if finding.kind == "dependence"} - set(_ORDERLESS)
    causes = [finding for finding in findings if finding.kind != "dependence"]
    if not ordered or all(finding.test in _HARMLESS for finding in causes):
        return findings

    shuffled = rng.permutation(head)
    control = Battery(nulls, shuffled, rng)
    for start in range(0, head.size, control.piece):
        control.add(shuffled[start : start + control.piece])
    explained = ordered & {finding.test for finding in control.finish() if finding.p_value < 0.05}
    # The control is shorter than a long stream, so it may miss a faint echo of a strong fault of shape.
    shape = min((finding.p_value for finding in causes if finding.kind == "shape"), default=1.0)
    fainter = {finding.test for finding in findings if shape < finding.p_value}
    echoes = fainter & set(_NEED_SHAPE) if count > head.size else set()
    if "repeats" in ordered - explained:
        echoes |= set(_FROM_TIES)
    return [finding for finding in findings if finding.test not in explained | echoes]


def verdict_of(findings: Sequence[Finding], count: int) -> str:
    """Return the verdict on `count` values with these findings."""
    if any(finding.kind != "resolution" for finding in findings):
        return "flawed"
    if findings:
        return "coarse"
    return "clean" if count >= _ENOUGH else "too-little-data"


def _lattice_findings(choice: NullChoice, null: Null, reading: Reading) -> list[Finding]:
    if not choice.coarse:
        return []
    message = f"{null.bits:.3g} bits where {reading.type} has room for {choice.usual_bits:.3g}: the values are {null}"
    return [Finding("lattice", message, 0.0, null.bits)]


def _effective_bits(null: Null, findings: list[Finding]) -> tuple[float, str]:
    """Return the effective bits, and how they are known."""
    sizes = {finding.test: finding.size for finding in findings}
    for test in ("ties", "spacings"):
        if test in sizes:
            return sizes[test], f"estimated from {test}"
    if 2 * sizes.get("inputs", math.inf) < null.bits:
        return 2 * sizes["inputs"], "estimated from the two uniforms behind a pair"
    return null.bits, "of the law" if isinstance(null.law, Discrete) else "of the values' grid"


def _curves(battery: Battery, head: Floats, pieces: list[Floats]) -> Curves:
    u = np.concatenate(pieces)
    small = np.flatnonzero(u[:-1] < min(4000 / u.size, 1))[:8000]
    widths = np.bincount(binary_digits(head[:20_000])[0], minlength=54).astype(np.float64)
    strip = np.array([u[small], u[small + 1]])
    counts, tail_masses, tail_counts = battery.shape.histograms()
    return Curves(
        counts=counts,
        tail_masses=tail_masses,
        tail_counts=tail_counts,
        correlations=battery.correlations.correlogram(),
        uniforms=u[:5000].copy(),
        strip=strip,
        widths=widths,
    )


def _pieces(stored: Any, stream: Stream, size: int) -> Iterator[Any]:
    yield from (stored[start : start + size] for start in range(0, stored.size, size))
    while (part := stream.take(size)).size:
        yield part


def _constant_findings(head: Floats, own: Null) -> list[Finding]:
    if (head.size - 1) * own.sure_bits < 50 or not head.size or head.min() < head.max():
        return []
    return [Finding("constant", f"constant: all {head.size:,} values are {head[0]:.9g}", 0.0, float(head[0]))]


class _Distance:
    """Limits on the distance from the ideal law. Other laws than the standard two are measured through their CDF."""

    def __init__(self, law: Law, size: int) -> None:
        self._direct = law.standard
        self._histogram = Histogram.for_sample(law if self._direct else UNIFORM, size)

    def add(self, x: Floats, u: Floats) -> None:
        """Count values, of which the possible ones have the uniforms `u`."""
        self._histogram.add(x if self._direct else np.append(u, np.full(x.size - u.size, np.inf)))

    def limits(self, null: Null, head: Floats, reach: tuple[float, float], false_alarm: float) -> Limits:
        return sampled_limits(self._histogram, null, head, reach if self._direct else UNIFORM.support, false_alarm)


class _Pass:
    """Everything that is tallied along a stream. Its first values, as they were `stored`, settle the tests."""

    def __init__(self, source: Source, settings: Settings, reading: Reading, stored: Any) -> None:
        own = reading.own
        self._source = source
        self._settings = settings
        self._reading = reading
        self._interval = contract(settings.interval, reading)
        self._rng = audit_randomness(settings.seed)
        self._stored_count = stored.size

        decoded = reading.decode(stored)
        self._head = decoded[own.possible(decoded)]
        self._constant = _constant_findings(self._head, own)
        self._choice = NullChoice((own,), usual_bits(own))
        #: This stays None if the stream starts with nothing to test.
        self.battery: Battery | None = None
        if self._head.size >= _TESTABLE and not self._constant:
            self._choice = fit_null(own, self._head, whole_range=reading.range_bits is not None)
            self.battery = Battery(self._choice.nulls, self._head, self._rng, reading.words)

        self._screen = Screen(reading, self._interval)
        self._distance = _Distance(own.law, stored.size)
        self._exporter: Exporter | None = None
        self._first_uniforms: list[Floats] = []

    @property
    def seen(self) -> int:
        """How many values have been added."""
        return self._screen.seen

    def export_to(self, file: IO[bytes]) -> None:
        """Write the bits of the values that are added from now on."""
        law = self._reading.own.law
        if isinstance(law, Discrete):
            raise InputError(f"values of {law} are no whole bits; leave out export, or give range_bits.")
        if self.battery is None:
            raise InputError(f"{self._source.name} has too few different values to export; leave out export.")
        self._exporter = Exporter(file, self._reading, self.battery.null, self._head)

    def add(self, stored: Any) -> None:
        """Take the next piece of the stream."""
        own = self._reading.own
        decoded = self._reading.decode(stored)
        x = self._screen.keep(decoded)
        if not x.size:
            u = x
        elif self.battery is None:
            u = own.uniforms(x, self._rng)
        else:
            kept = stored if x.size == stored.size else stored[own.possible(decoded)]
            u = self.battery.add(x, kept)
            if self.seen <= self._stored_count:
                self._first_uniforms.append(u)
            if self._exporter:
                self._exporter.add(kept, x, u)
        self._distance.add(decoded, u)

    def result(self, *, stopped: bool) -> Audit:
        """Finish the tests, and reach a verdict."""
        settings, battery, head = self._settings, self.battery, self._head
        law = self._reading.own.law
        null = battery.null if battery else self._reading.own

        evidence = [*self._screen.findings(), *self._constant, *_lattice_findings(self._choice, null, self._reading)]
        evidence += battery.finish() if battery else []
        findings = [finding for finding in evidence if finding.p_value <= settings.false_alarm]
        findings = _unexplained(findings, self._choice.nulls, head, self.seen, self._rng)
        findings = cause_first(findings, self.seen)

        bits = confirmed = 0.0 if self._constant else None
        basis = ""
        if battery:
            bits, basis = _effective_bits(null, findings)
            confirmed = bits if battery.confirmed_bits > bits - 0.1 else battery.confirmed_bits
        reach = (self._screen.lowest, self._screen.highest)
        return Audit(
            verdict=verdict_of(findings, self.seen),
            findings=tuple(findings),
            effective_bits=bits,
            bits_basis=basis,
            confirmed_bits=confirmed,
            usual_bits=self._choice.usual_bits,
            prohorov=self._distance.limits(null, head, reach, settings.false_alarm),
            reach=reach,
            p_value=min([1.0, *(float(finding.p_value) for finding in evidence)]),
            source=self._source.name,
            law=law.name,
            interval=str(self._interval) if self._interval else None,
            type=self._reading.type,
            null=f"the {law} law" + ("" if isinstance(law, Discrete) else f" rounded to {null}"),
            grid_step=null.width_at(float(law.quantile(0.75))),
            samples=self.seen,
            stopped=stopped,
            false_alarm=settings.false_alarm,
            seed=settings.seed,
            min_bits=settings.min_bits,
            exported_bits=self._exporter.bits if self._exporter else None,
            curves=_curves(battery, head, self._first_uniforms) if battery else None,
        )


def run_audit(
    source: Source, settings: Settings, export: IO[bytes] | None = None, reading: Reading | None = None
) -> tuple[Audit, Reading]:
    """Audit an open source. Also return how its values were read, which its first values decide unless it is given."""
    limit = settings.samples or source.usual
    stream = Stream(source, limit)
    stored = stream.take(HEAD)
    if not stored.size:
        raise InputError(f"{source.name} is empty; give at least {_ENOUGH:,} values.")
    reading = reading or settings.reading(source, stored)

    tallies = _Pass(source, settings, reading, stored)
    if export:
        tallies.export_to(export)

    # A stream that starts with nothing to test is read no further.
    pieces = _pieces(stored, stream, tallies.battery.piece) if tallies.battery else [stored]
    expected = min(filter(None, (limit, source.total)), default=0)
    for piece in pieces:
        tallies.add(piece)
        if settings.progress:
            settings.progress(tallies.seen, expected)

    cut_short = tallies.seen == limit or (tallies.seen == HEAD and not tallies.battery)
    return tallies.result(stopped=cut_short and tallies.seen != source.total), reading
