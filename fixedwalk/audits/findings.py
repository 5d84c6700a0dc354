"""Findings. Evidence is carried as the logarithm of a p-value, which does not underflow however strong it is."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fixedwalk.support.results import BULK

__all__ = ["CERTAIN", "Finding", "Floats", "percent", "strongest"]

Floats = NDArray[np.float64]

#: The `log_p` of a fact that chance cannot produce.
CERTAIN = -math.inf


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a generator.

    Attributes
    ----------
    test : str
        The test that saw it.
    message : str
        What is wrong and by how much, in words.
    p_value : float
        The least false-alarm budget at which the audit would report it.
    size : float
        The figure that the message leads with.
    kind : str
        ``impossible``, ``shape``, ``resolution`` or ``dependence``.
    """

    test: str
    message: str
    log_p: float = field(repr=False, metadata=BULK)
    p_value: float = field(init=False)
    size: float
    _: KW_ONLY
    kind: str = ""
    #: Whether this is a rule that the values always follow, of which any statistic may be an echo.
    mechanism: bool = field(default=False, repr=False, metadata=BULK)
    #: The tests that this fault upsets too.
    explains: tuple[str, ...] = field(default=(), repr=False, metadata=BULK)

    def __post_init__(self) -> None:
        object.__setattr__(self, "p_value", math.exp(min(self.log_p, 0.0)))

    def prefixed(self, words: str) -> Self:
        """Say which values this is about."""
        return replace(self, message=f"{words}: {self.message}")

    def within(self, start: int, stop: int) -> Self:
        """Say which part of the stream this is about."""
        return self.prefixed(f"in values {start + 1:,} to {stop:,}")

    def among(self, tries: float) -> Self:
        """Correct the p-value for being the least of several."""
        return replace(self, log_p=self.log_p + math.log(tries))


def strongest(evidence: Iterable[Finding]) -> Finding:
    """Return the first finding with the least p-value, corrected for being that."""
    tries = list(evidence)
    return min(tries, key=lambda finding: finding.log_p).among(len(tries))


def percent(share: float) -> str:
    """Write a share of the mass in two digits."""
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"
