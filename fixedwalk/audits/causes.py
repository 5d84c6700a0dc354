"""Put the finding that explains the others first."""

from __future__ import annotations

import math
from collections.abc import Sequence

from fixedwalk.audits.findings import Finding

__all__ = ["cause_first"]

#: Facts about how the values were made, of which any statistic may be an echo. The most telling comes first.
_MECHANISMS = (
    "impossible",
    "constant",
    "stuck-bit",
    "planes",
    "repeats",
    "recurrence",
    "related-bits",
    "linear-bit",
)
#: Between descriptions that explain about as much, the more particular is the better.
_FAVOUR = {"reach": 1.25, "biased-bit": 1.25, "mean": 1.02, "tail": 0.95, "histogram": 0.5}
#: The faults of shape that few distinct values cause.
_GRAINY = ("atom", "reach", "tail", "interval", "histogram")
#: Tests of dependence that name one relation, before those that any relation upsets.
_PARTICULAR = ("near-ties", "alternating-bit", "correlation", "far-correlation", "position", "period")


def _surprise(finding: Finding) -> float:
    return -math.log(max(finding.p_value, 1e-320))


def _explained(finding: Finding) -> float:
    """Return about how much likelier the values become, in logarithms, once the finding is granted."""
    gain = _surprise(finding) if finding.gain is None else finding.gain
    return gain * _FAVOUR.get(finding.test, 1.0)


def _dependence_rank(finding: Finding) -> tuple[float, int]:
    if finding.test in _PARTICULAR:
        return -2 * _surprise(finding), _PARTICULAR.index(finding.test)
    return -_surprise(finding), 0


def cause_first(findings: Sequence[Finding], count: int) -> list[Finding]:
    """Order the findings on `count` values: mechanisms, then shape and dependence, then the ends and resolution."""
    by_test = {finding.test: finding for finding in findings}
    if "recurrence" in by_test and by_test["recurrence"].size < 0.9:
        del by_test["recurrence"]  # So loose a relation is only a statistic.
    mechanisms = [by_test[test] for test in _MECHANISMS if test in by_test]
    if (alternating := by_test.get("alternating-bit")) and alternating.size == 1 and "planes" not in by_test:
        mechanisms.insert(sum(finding.kind == "impossible" for finding in mechanisms), alternating)
    rest = [finding for finding in findings if finding not in mechanisms]

    shape = [finding for finding in rest if finding.test == "atom"]
    shape += sorted((finding for finding in rest if finding.kind == "shape"), key=_explained, reverse=True)
    dependence = sorted((finding for finding in rest if finding.kind == "dependence"), key=_dependence_rank)
    # Dependence widens the scatter of every statistic, so a much fainter fault of shape may be its echo.
    echo = shape and dependence and 3 * _surprise(shape[0]) < _surprise(dependence[0])
    statistics = dependence + shape if echo else shape + dependence

    ties = by_test.get("ties")
    if ties and statistics and statistics[0].test in _GRAINY and 2**ties.size <= count:
        statistics.insert(0, ties)
    # A value at an end is out as far as a float64 can be, which is a surprise of up to about 40.
    ends = by_test.get("ends")
    if ends and statistics and statistics[0].test in _GRAINY and _explained(statistics[0]) <= 45 * ends.size * count:
        statistics.insert(0, ends)
    others = sorted(
        (finding for finding in rest if finding not in statistics), key=lambda finding: finding.test != "ends"
    )
    return [*mechanisms, *statistics, *others]
