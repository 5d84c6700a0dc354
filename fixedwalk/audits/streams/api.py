"""The public entry point for many streams."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fixedwalk.audits.laws.parsing import parse_law
from fixedwalk.audits.result import Audit
from fixedwalk.audits.run import run_audit, verdict_of
from fixedwalk.audits.settings import Settings
from fixedwalk.audits.streams.bundle import StreamBundle, odd_streams
from fixedwalk.audits.streams.copies import equal_streams, shifted_copies
from fixedwalk.audits.streams.gather import gather
from fixedwalk.audits.streams.multiples import multiples, proportional
from fixedwalk.audits.streams.pairs import common_factor, cross_correlations, lagged_correlations, neighbours
from fixedwalk.audits.streams.result import StreamFinding, StreamsAudit
from fixedwalk.audits.streams.seeds import seed_patterns
from fixedwalk.support.checks import seed_from
from fixedwalk.support.progress import shows_progress

__all__ = ["audit_streams"]

StreamTest = Callable[[StreamBundle, Any], Iterable[StreamFinding]]

#: Each test, and its share of the budget. A test takes the bundle and the streams to look at, and yields findings
#: whose p-values are corrected for all its tries. These find particular streams, and run in this order.
_PAIR_TESTS: dict[StreamTest, float] = {
    odd_streams: 0.05,
    equal_streams: 0.01,
    shifted_copies: 0.01,
    multiples: 0.03,
    cross_correlations: 0.2,
    lagged_correlations: 0.05,
}
_SHARES: dict[StreamTest, float] = {**_PAIR_TESTS, common_factor: 0.025, neighbours: 0.025, seed_patterns: 0.1}
#: The shares of the budget for ordinary audits: of the streams end to end, read across, and of their first values.
_POOLED, _ACROSS, _FIRST = 0.35, 0.1, 0.05
_MOST_ACROSS = 1 << 20
#: The most findings that one test lists.
_LISTED = 5


def _briefly(findings: list[StreamFinding]) -> list[StreamFinding]:
    """Keep one test's first few findings. The last of them counts the rest, and holds their streams."""
    if len(findings) <= _LISTED:
        return findings
    last, *rest = findings[_LISTED - 1 :]
    streams = dict.fromkeys(stream for finding in (last, *rest) for stream in finding.streams)
    message = f"{last.message} (and {len(rest):,} more of this kind)"
    return [*findings[: _LISTED - 1], replace(last, message=message, streams=tuple(streams))]


class _StreamTests:
    """Runs the tests in turn. A stream that one has accounted for is left out of the later ones.

    That choice depends on the values, but only once there is a finding, so it adds no false alarms.
    """

    def __init__(self, bundle: StreamBundle, settings: Settings) -> None:
        self._bundle = bundle
        self._settings = settings
        self._left = np.ones(bundle.count, bool)
        #: What each test saw, whether or not it is a finding.
        self.evidence: dict[StreamTest, list[StreamFinding]] = {}

    def _run(self, test: StreamTest, chosen: Any) -> list[StreamFinding]:
        streams = np.flatnonzero(chosen)
        self.evidence[test] = list(test(self._bundle, streams)) if streams.size > 1 else []
        corrected = (finding.among(1 / _SHARES[test]) for finding in self.evidence[test])
        found = [finding for finding in corrected if finding.p_value <= self._settings.false_alarm]
        return [replace(finding, kind=finding.kind or "dependence") for finding in found]

    def _audit(self, chunks: Iterable[Any], share: float, words: str) -> tuple[list[StreamFinding], Audit]:
        """Audit some of the values as one stream."""
        settings = copy.copy(self._settings)
        settings.samples = None
        settings.false_alarm *= share
        result = run_audit(self._bundle.source(chunks), settings, reading=self._bundle.reading)[0]
        # Each stream was screened on its own.
        wanted = [finding for finding in result.findings if finding.test not in ("impossible", "ends")]
        return [StreamFinding.about(finding.prefixed(words).among(1 / share)) for finding in wanted], result

    def _particular(self) -> Iterator[StreamFinding]:
        """Find the faulty streams and the related pairs."""
        for test in _PAIR_TESTS:
            found = []
            for finding in self._run(test, self._left):
                if self._left[finding.streams[-1]]:
                    self._left[list(finding.streams[1:] or finding.streams)] = False
                    found.append(finding)
            if test in (multiples, cross_correlations):
                found = [proportional(self._bundle, finding) for finding in found]
            yield from _briefly(found)

    def _side_by_side(self, pooled: Audit) -> list[StreamFinding]:
        """Test across streams in which nothing else was found."""
        stored = self._bundle.stored
        first, _ = self._audit([stored[:, 0]], _FIRST, "the first values of the streams")
        findings = [finding for finding in first if finding.kind != "resolution"][:1]
        findings += self._run(common_factor, self._left)[:1] or self._run(neighbours, self._left)
        if findings or pooled.verdict == "flawed":
            return findings
        in_turn = stored[:, : _MOST_ACROSS // len(stored)].T.ravel()
        across, _ = self._audit([in_turn], _ACROSS, "reading one value of each stream in turn")
        return [finding for finding in across if finding.kind == "dependence"][:1]

    def findings(self) -> list[StreamFinding]:
        """Return what is wrong, with the causes first."""
        bundle = self._bundle
        screened = list(bundle.screened())
        impossible, ends = (
            _briefly([each for each in screened if each.test == test]) for test in ("impossible", "ends")
        )
        particular = list(self._particular())
        kept = bundle.stored[self._left] if self._left.any() else bundle.stored
        common, pooled = self._audit(kept, _POOLED, "the streams end to end")

        # Copies, and values far from their law, make every pattern at once.
        copied = any(finding.test in ("equal-streams", "shifted-copy") for finding in particular)
        blurred = copied or (pooled.prohorov.lower > 0.1 and bundle.length > 4)
        patterns = self._run(seed_patterns, np.full(bundle.count, not blurred))
        firm = [finding for finding in patterns if finding.mechanism][:1]
        if not (firm or particular or any(finding.kind in ("impossible", "shape") for finding in common)):
            common = self._side_by_side(pooled) + common + sorted(patterns, key=lambda finding: finding.log_p)[:1]

        # A value at an excluded end is also too far out, and the audit of all the streams knows which explains which.
        shared = ends + common if pooled.findings and pooled.findings[0].test == "ends" else common + ends
        return sorted(impossible + particular + firm + shared, key=lambda finding: finding.kind == "resolution")


@shows_progress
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
    progress: Any = None,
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
    settings = Settings(
        parse_law(law),
        interval=interval,
        dtype=dtype,
        range_bits=range_bits,
        fraction_bits=fraction_bits,
        samples=samples,
        false_alarm=false_alarm,
        seed=seed_from(rng),
        progress=progress,
    )
    gathered = gather(streams, by, seeds, column, settings)
    bundle = StreamBundle(gathered, settings)
    tests = _StreamTests(bundle, settings)
    findings = tests.findings()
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
        correlations=np.array([(*each.streams, each.log_p) for each in tests.evidence[cross_correlations]]).reshape(
            -1, 3
        ),
        first_uniforms=bundle.early[:, 0].copy(),
    )
