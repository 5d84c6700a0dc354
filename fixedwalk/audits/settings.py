"""The arguments that `audit` and `audit_streams` share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits.laws.standard import Law
from fixedwalk.audits.sources.arrays import parse_dtype
from fixedwalk.support.checks import Option, Progress, check_count, check_flag, check_real
from fixedwalk.support.errors import InputError

__all__ = ["MAX_SAMPLES", "Settings"]

#: Counts stay exact in float64, and the audit's own arithmetic stays out of sight, up to here.
MAX_SAMPLES = 10**12
_COUNTS = {"range_bits": (1, 64), "fraction_bits": (0, 48), "samples": (1, MAX_SAMPLES)}
#: Keeps the audit's own randomness apart from a source that was given the same small seed.
_SALT = 0x6A09E667F3BCC908


@dataclass
class Settings:
    """The arguments of `audit`, which are checked on the way in."""

    law: Law | None
    interval: str | None
    dtype: Any
    range_bits: int | None
    fraction_bits: int | None
    samples: int | None
    false_alarm: float
    seed: int
    progress: Progress | None
    min_bits: float | None = None
    report: Callable[[Any], object] | None = None
    stop_at_flaw: bool = False

    def __post_init__(self) -> None:
        if self.dtype is not None:
            parse_dtype(self.dtype)
        for name, (least, most) in _COUNTS.items():
            if getattr(self, name) is not None:
                setattr(self, name, check_count(name, getattr(self, name), least=least, most=most))
        if self.range_bits and self.fraction_bits is not None:
            raise InputError(
                Option("range_bits"), " and ", Option("fraction_bits"), " both say how to scale integers; give one."
            )
        self.false_alarm = check_real("false_alarm", self.false_alarm, above=1e-12, below=0.5, closed=True)
        if self.min_bits is not None:
            self.min_bits = check_real("min_bits", self.min_bits, above=0)
        if not (self.report is None or callable(self.report)):
            raise InputError(
                Option("report", self.report), " is not allowed; give a function of a result, such as print."
            )
        check_flag("stop_at_flaw", self.stop_at_flaw)

    def randomness(self) -> np.random.Generator:
        """Return the audit's own generator."""
        return np.random.default_rng([_SALT, self.seed])
