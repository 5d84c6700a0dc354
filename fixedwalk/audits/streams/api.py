"""The public entry point for many streams."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fixedwalk.audits.findings import STREAM_TESTS
from fixedwalk.audits.result import Audit
from fixedwalk.audits.run import run_audit, verdict_of
from fixedwalk.audits.settings import Settings, checked_settings
from fixedwalk.audits.streams.bundle import Bundle
from fixedwalk.audits.streams.copies import equal_streams, shifted_copies
from fixedwalk.audits.streams.gather import gather
from fixedwalk.audits.streams.multiples import multiples
from fixedwalk.audits.streams.pairs import PairCorrelations, common_factor, lagged_correlations, neighbours
from fixedwalk.audits.streams.result import StreamFinding, StreamsAudit
from fixedwalk.audits.streams.seeds import STRONG, seed_patterns
from fixedwalk.support.checks import Progress

__all__ = ["audit_streams"]

Test = Callable[[Bundle, Any, float], Iterable[StreamFinding]]

#: The shares of the budget for ordinary audits: of the streams end to end, read across, and of their first values.
_POOLED, _ACROSS, _FIRST = 0.35, 0.1, 0.05
_MOST_ACROSS = 1 << 20
#: The most findings that one test lists.
_LISTED = 5
_FLAWS = ("impossible", "shape", "dependence")


def _briefly(findings: list[StreamFinding]) -> list[StreamFinding]:
    """Keep each test's first few findings. The last of them counts the rest, and holds their streams."""
    kept: list[StreamFinding] = []
    for test, count in Counter(finding.test for finding in findings).items():
        own = [finding for finding in findings if finding.test == test]
        kept += own[:_LISTED]
        if count > _LISTED:
            streams = dict.fromkeys(stream for finding in own[_LISTED - 1 :] for stream in finding.streams)
            message = f"{kept[-1].message} (and {count - _LISTED:,} more of this kind)"
            kept[-1] = dataclasses.replace(kept[-1], message=message, streams=tuple(streams))
    return kept


class _Inquiry:
    """Runs the tests in turn. A stream that one has accounted for is left out of the later ones.

    That choice depends on the values, but only once there is a finding, so it adds no false alarms.
    """

    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        self._bundle = bundle
        self._settings = settings
        self._left = np.ones(bundle.count, bool)
        self.correlations = PairCorrelations(bundle)

    def _run(self, name: str, test: Test, streams: Any = None) -> list[StreamFinding]:
        streams = np.flatnonzero(self._left) if streams is None else streams
        share = STREAM_TESTS[name][1]
        if streams.size < 2:
            return []
        found = test(self._bundle, streams, share * self._settings.false_alarm)
        return [finding.among(1 / share) for finding in found]

    def _audit(self, chunks: Iterable[Any], share: float) -> Audit:
        settings = dataclasses.replace(self._settings, samples=None, false_alarm=share * self._settings.false_alarm)
        return run_audit(self._bundle.source(chunks), settings, reading=self._bundle.reading)[0]

    @staticmethod
    def _told(result: Audit, share: float, words: str, kinds: tuple[str, ...]) -> list[StreamFinding]:
        """Reword an audit's findings of some kinds. Those on single values were made for each stream already."""
        wanted = [each for each in result.findings if each.kind in kinds and each.test not in ("impossible", "ends")]
        return [StreamFinding.about(finding.prefixed(words).among(1 / share)) for finding in wanted]

    def _particular(self) -> list[StreamFinding]:
        """Find the faulty streams and the related pairs."""
        findings = self._run("odd-stream", lambda bundle, _, level: bundle.odd_streams(level))
        self._left[[finding.streams[0] for finding in findings]] = False
        tests: dict[str, Test] = {
            "equal-streams": equal_streams,
            "shifted-copy": shifted_copies,
            "multiple": multiples,
            "cross-correlation": self.correlations,
            "lagged-correlation": lagged_correlations,
        }
        for name, test in tests.items():
            found = self._run(name, test)
            self._left[[stream for finding in found for stream in finding.streams[1:]]] = False
            findings += found
        return findings

    def _across(self, pooled: Audit) -> list[StreamFinding]:
        """Test the streams side by side. This is for streams in which nothing else was found."""
        stored = self._bundle.stored
        first = self._audit([stored[:, 0]], _FIRST)
        findings = self._told(first, _FIRST, "the first values of the streams", _FLAWS)[:1]
        findings += self._run("common-factor", common_factor) or self._run("neighbours", neighbours)
        if not findings and pooled.verdict != "flawed":
            across = self._audit([stored[:, : _MOST_ACROSS // len(stored)].T.ravel()], _ACROSS)
            findings += self._told(across, _ACROSS, "reading one value of each stream in turn", ("dependence",))[:1]
        return findings

    def findings(self) -> list[StreamFinding]:
        """Return what is wrong, with the causes first."""
        bundle = self._bundle
        screened = sorted(bundle.screened(), key=lambda finding: finding.test == "ends")
        particular = self._particular()
        everyone = np.arange(bundle.count)
        pooled = self._audit(bundle.stored[self._left] if self._left.any() else bundle.stored, _POOLED)
        common = self._told(pooled, _POOLED, "the streams end to end", (*_FLAWS, "resolution"))
        misshapen = any(finding.kind in ("impossible", "shape") for finding in common)

        # Copies, and values far from their law, make every pattern at once.
        copied = any(finding.test in ("equal-streams", "shifted-copy") for finding in particular)
        blurred = copied or (pooled.prohorov.lower > 0.1 and bundle.length > 4)
        patterns = [] if blurred else self._run("seed-pattern", seed_patterns, everyone)
        firm = [finding for finding in patterns if finding.size >= STRONG]
        if not (firm or particular or misshapen):
            common = self._across(pooled) + common + patterns

        impossible = [finding for finding in screened if finding.test == "impossible"]
        flaws = [finding for finding in common if finding.kind != "resolution"]
        resolution = [finding for finding in common if finding.kind == "resolution"]
        ends = _briefly(screened[len(impossible) :])
        # A value at an excluded end is also too far out, and the audit of all the streams knows which explains which.
        ends_first = bool(pooled.findings) and pooled.findings[0].test == "ends"
        shared = ends + flaws if ends_first else flaws + ends
        return _briefly([*impossible, *particular]) + firm + shared + resolution


def audit_streams(
    streams: Any,
    law: Any = None,
    *,
    seeds: int | Iterable[Any] | None = None,
    by: str | None = None,
    interval: str | None = None,
    dtype: Any = None,
    range_bits: int | None = None,
    fraction_bits: int | None = None,
    column: str | int | None = None,
    samples: int | None = None,
    false_alarm: float = 1e-4,
    rng: Any = 0,
    progress: Progress | None = None,
) -> StreamsAudit:
    """Test streams that should be independent of each other, and name those that are not.

    It finds pairs that are equal, shifted copies, simple multiples or correlated, patterns from each stream to the
    next, a stream unlike the others, and whatever `audit` finds in all of them end to end. Sound streams get any
    finding with probability at most `false_alarm`.

    Parameters
    ----------
    streams
        An array with axes (stream, value); a list or a dictionary of sources such as `audit` takes; a function from a
        seed to such a source, or its ``"module:function"``; a data frame; or the path of a table or a ``.npy``.
    seeds
        For a function: how many seeds from 0 on, or the seeds themselves. The default is 100.
    by
        ``"rows"`` or ``"columns"``: how the streams lie in one array or table. A file needs it. By default they are
        an array's rows and a data frame's columns.
    column
        For a list of tables, the column to read in each.
    samples
        The most values to read from each stream. By default 2²⁴ are read in all. They are held in memory.
    law, interval, dtype, range_bits, fraction_bits, false_alarm, rng, progress
        As for `audit`.

    Examples
    --------
    >>> audit_streams(np.random.default_rng, "normal", seeds=8, samples=1000).verdict
    'clean'
    >>> audit_streams(lambda seed: np.random.default_rng(seed % 7), seeds=8, samples=1000).findings[0].message
    'seed 0 and seed 7 are equal'
    """
    settings = checked_settings(
        law,
        interval=interval,
        dtype=dtype,
        range_bits=range_bits,
        fraction_bits=fraction_bits,
        samples=samples,
        false_alarm=false_alarm,
        rng=rng,
        progress=progress,
    )
    gathered = gather(streams, by, seeds, column, settings)
    bundle = Bundle(gathered, settings)
    inquiry = _Inquiry(bundle, settings)
    findings = inquiry.findings()
    return StreamsAudit(
        verdict=verdict_of(findings, bundle.stored.size),
        findings=tuple(findings),
        source=gathered.source,
        names=gathered.names,
        samples=bundle.length,
        stopped=gathered.stopped,
        law=bundle.null.law.name,
        type=bundle.reading.type,
        false_alarm=settings.false_alarm,
        seed=settings.seed,
        left_out=gathered.left_out,
        correlations=inquiry.correlations.picture,
        first_uniforms=bundle.early[:, 0].copy(),
    )
