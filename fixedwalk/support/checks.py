"""Argument checks shared by the public functions."""

from __future__ import annotations

import math
import numbers
import os
import reprlib
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

from fixedwalk.support.errors import InputError

__all__ = [
    "Option",
    "Progress",
    "check_choice",
    "check_count",
    "check_flag",
    "check_memory",
    "check_real",
    "seed_from",
    "shown",
]

#: Called with (work done, total work) as a run goes on. A total of 0 means unknown.
Progress: TypeAlias = Callable[[int, int], None]

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80


def shown(value: object) -> str:
    """Quote a user's value for an error message, shortened and on one line."""
    return " ".join(_BRIEF.repr(value).split())


@dataclass(frozen=True)
class Option:
    """An option as a part of an error's message. It reads ``steps=0`` in Python, and ``--steps 0`` in a command.

    Without a value it reads ``steps=``, and with the `key` of one entry of a mapping, ``rows['R']=0``.
    """

    name: str
    value: Any = ...
    key: Any = None

    def __str__(self) -> str:
        entry = "" if self.key is None else f"[{shown(self.key)}]"
        return f"{self.name}{entry}={'' if self.value is ... else shown(self.value)}"


def check_count(name: str, value: Any, *, least: int = 1, most: int | None = None, key: Any = None) -> int:
    """Return `value` as an int within the limits. Whole floats such as ``1e6`` count."""
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least or (most is not None and value > most):
        span = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
        raise InputError(Option(name, value, key), f" is not allowed; give a whole number {span}.")
    return int(value)


def check_real(
    name: str, value: Any, *, above: float = -math.inf, below: float = math.inf, closed: bool = False
) -> float:
    """Return `value` as a finite float between the limits, which only `closed` includes."""
    try:
        number = math.nan if isinstance(value, bool | str) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    within = above <= number <= below if closed else above < number < below
    if not (math.isfinite(number) and within):
        limits = []
        if math.isfinite(above):
            limits.append(f" {'at least' if closed else 'above'} {above:g}")
        if math.isfinite(below):
            limits.append(f" {'at most' if closed else 'below'} {below:g}")
        raise InputError(Option(name, value), f" is not allowed; give a finite number{' and'.join(limits)}.")
    return number


def check_choice(name: str, value: Any, choices: Collection[str], *, key: Any = None) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(Option(name, value, key), f" is unknown; choose from {', '.join(choices)}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    """Return `value` as a bool if it is True or False."""
    if not isinstance(value, Hashable) or value not in (True, False):
        raise InputError(Option(name, value), " is not allowed; give True or False.")
    return bool(value)


def _memory_limit() -> float:
    """Return three quarters of the machine's memory, or of the process's cap if that is less."""
    if os.name != "posix":
        return 16 * 2.0**30
    import resource

    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return 0.75 * (physical if cap == resource.RLIM_INFINITY else min(physical, cap))


def check_memory(needed_bytes: float, what: str, remedy: str) -> None:
    """Refuse at once a request that would not fit in memory."""
    limit = _memory_limit()
    if needed_bytes > limit:
        raise InputError(
            f"{what} would need {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and the limit here is {limit / 1e9:,.1f} GB; {remedy}."
        )


def seed_from(rng: Any) -> int:
    """Turn an ``rng=`` argument into a whole number that, passed as ``rng=``, repeats the run."""
    import numpy as np

    if isinstance(rng, numbers.Integral) and not isinstance(rng, bool) and int(rng) >= 0:
        return int(rng)
    try:
        # 53 bits, so that the seed survives any JSON reader.
        return int(np.random.default_rng(rng).integers(2**53))
    except (TypeError, ValueError):
        raise InputError(
            f"rng={shown(rng)} is not a seed; give a whole number of at least 0 or a NumPy Generator."
        ) from None
