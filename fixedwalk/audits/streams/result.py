"""What an audit of many streams returns."""

from __future__ import annotations

from dataclasses import dataclass, field

from fixedwalk.audits.findings import Finding, Floats
from fixedwalk.support.results import BULK, Result

__all__ = ["StreamFinding", "StreamsAudit"]


@dataclass(frozen=True)
class StreamFinding(Finding):
    """A `Finding` that may be about particular streams.

    Attributes
    ----------
    streams : tuple of int
        Their places among those given, counted from 0. It is empty if the finding is about all of them.
    """

    streams: tuple[int, ...] = ()

    @classmethod
    def about(cls, finding: Finding, *streams: int) -> StreamFinding:
        """Return a finding of an ordinary audit as one about these streams."""
        return cls(finding.test, finding.message, finding.log_p, finding.size, streams, kind=finding.kind)


@dataclass(frozen=True, repr=False, eq=False)
class StreamsAudit(Result):
    """The outcome of `audit_streams`.

    Attributes
    ----------
    verdict : str
        As for `Audit`.
    findings : tuple of StreamFinding
        What is wrong. Faulty streams and related pairs come first, then what holds of all.
    names : tuple of str
        What the messages call each stream.
    samples : int
        How many values of each stream were tested.
    stopped : bool
        Whether some stream may have had more.
    left_out : str or None
        A table's column that only numbers its rows.
    """

    view = "audit_streams"

    verdict: str
    findings: tuple[StreamFinding, ...]
    source: str
    names: tuple[str, ...]
    samples: int
    stopped: bool
    law: str
    type: str
    false_alarm: float
    seed: int
    left_out: str | None = None
    #: For the plots: a row for each stream, with the earlier one that it is most correlated with, its own place, and
    #: the log of the p-value; and the ideal CDF of each stream's first value.
    correlations: Floats | None = field(default=None, metadata=BULK)
    first_uniforms: Floats | None = field(default=None, metadata=BULK)

    @property
    def passed(self) -> bool:
        """Whether the command's exit status is 0."""
        return self.verdict != "flawed"
