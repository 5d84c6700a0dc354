"""Findings. Evidence is carried as the logarithm of a p-value, which does not underflow however strong it is."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fixedwalk.support.results import BULK

__all__ = ["CERTAIN", "SEEN", "Finding", "Floats", "Sketch", "percent", "strongest"]

Floats = NDArray[np.float64]

#: The `log_p` of a fact that chance cannot produce.
CERTAIN = -math.inf
#: The `x` of a sketch that compares one figure with its ideal.
SEEN = ("seen", "expected")


class Sketch(NamedTuple):
    """The figures that a finding rests on, for a plot. With one more `x` than `y`, the `x` are the edges of bins."""

    x: Any
    y: Any
    x_label: str = "a value's ideal CDF"
    y_label: str = "mass, seen / ideal"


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
        ``impossible``, ``shape``, ``resolution`` or ``dependence``, or ``harmless`` for a remark.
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
    sketch: Sketch | None = field(default=None, repr=False, compare=False, metadata=BULK)

    def __post_init__(self) -> None:
        object.__setattr__(self, "p_value", math.exp(min(self.log_p, 0.0)))
        object.__setattr__(self, "size", np.asarray(self.size).item())

    def prefixed(self, words: str) -> Self:
        """Say which values this is about."""
        return replace(self, message=f"{words}: {self.message}")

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
