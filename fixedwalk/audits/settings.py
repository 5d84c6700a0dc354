"""The arguments that `audit` and `audit_streams` share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fixedwalk.audits.laws.parsing import parse_law
from fixedwalk.audits.laws.standard import Law
from fixedwalk.audits.sources.arrays import parse_dtype
from fixedwalk.support.checks import Option, Progress, check_count, check_real, seed_from
from fixedwalk.support.errors import InputError

__all__ = ["MAX_SAMPLES", "Settings", "checked_settings"]

#: Counts stay exact in float64, and the audit's own arithmetic stays out of sight, up to here.
MAX_SAMPLES = 10**12


@dataclass(frozen=True)
class Settings:
    """The checked arguments of `audit`."""

    law: Law | None
    interval: str | None
    dtype: Any
    range_bits: int | None
    fraction_bits: int | None
    samples: int | None
    false_alarm: float
    min_bits: float | None
    seed: int
    progress: Progress | None


def _optional_count(name: str, value: Any, least: int, most: int) -> int | None:
    return None if value is None else check_count(name, value, least=least, most=most)


def checked_settings(
    law: Any,
    *,
    interval: Any,
    dtype: Any,
    range_bits: Any,
    fraction_bits: Any,
    samples: Any,
    false_alarm: Any,
    rng: Any,
    progress: Progress | None,
    min_bits: Any = None,
) -> Settings:
    """Check each argument, and return them as one record."""
    if dtype is not None:
        parse_dtype(dtype)
    if range_bits is not None and fraction_bits is not None:
        raise InputError(
            Option("range_bits"), " and ", Option("fraction_bits"), " both say how to scale integers; give one of them."
        )
    return Settings(
        law=None if law is None else parse_law(law),
        interval=interval,
        dtype=dtype,
        range_bits=_optional_count("range_bits", range_bits, 1, 64),
        fraction_bits=_optional_count("fraction_bits", fraction_bits, 0, 48),
        samples=_optional_count("samples", samples, 1, MAX_SAMPLES),
        false_alarm=check_real("false_alarm", false_alarm, above=1e-12, below=0.5, closed=True),
        min_bits=None if min_bits is None else check_real("min_bits", min_bits, above=0),
        seed=seed_from(rng),
        progress=progress,
    )
