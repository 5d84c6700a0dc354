"""Put causes before their effects, and leave out the findings that are only echoes."""

from __future__ import annotations

from collections.abc import Sequence

from fixedwalk.audits.findings import Finding

__all__ = ["causes_first"]

#: Between descriptions that explain about as much, the more particular is the better.
_FAVOUR = {
    **dict.fromkeys(("near-ties", "alternating-bit", "correlation"), 2.0),
    **dict.fromkeys(("far-correlation", "position", "period"), 1.9),
    "reach": 1.25,
    "biased-bit": 1.25,
    "mean": 1.02,
    "tail": 0.95,
    "histogram": 0.5,
}


def _is_echo(finding: Finding, cause: Finding, count: int) -> bool:
    """Tell whether one finding on `count` values may be no more than an effect of another."""
    if cause.kind == "shape" and cause.test != "change" and finding.kind == "dependence":
        # Those tests assume the right law. It takes one that is wrong by half a nat a value to mimic a mechanism.
        return cause.log_p < (-count / 2 if finding.mechanism else finding.log_p / 1.5)
    return cause.mechanism and finding.test in cause.explains


def _weight(finding: Finding, count: int) -> float:
    """Return about how much likelier the values become, in logarithms, once the finding is granted."""
    if finding.test == "ends":
        return 45 * finding.size * count  # Such a value is as far out as a float64 can be.
    return 0.0 if finding.kind == "resolution" else -finding.log_p * _FAVOUR.get(finding.test, 1.0)


def causes_first(findings: Sequence[Finding], count: int) -> list[Finding]:
    """Order the findings on `count` values: mechanisms as they come, and the rest by how much they explain."""
    kept = [finding for finding in findings if not any(_is_echo(finding, cause, count) for cause in findings)]

    def explained(cause: Finding) -> float:
        return max([_weight(cause, count), *(_weight(each, count) + 1 for each in kept if each.test in cause.explains)])

    statistics = sorted((finding for finding in kept if not finding.mechanism), key=explained, reverse=True)
    return [*(finding for finding in kept if finding.mechanism), *statistics]
