"""Values that should never come: those that the law cannot give, and the ends that a generator promises to avoid."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits.findings import CERTAIN, Finding, Floats, percent
from fixedwalk.audits.laws.discrete import Discrete
from fixedwalk.audits.laws.standard import UNIFORM, Law
from fixedwalk.audits.reading import Reading
from fixedwalk.files.numerals import float_number
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["ValueScreen"]

_INTERVAL = re.compile(r"\s*([\[(])([^,]+),([^,]+)([\])])\s*")


@dataclass(frozen=True)
class _Interval:
    """The values that a generator promises to stay within."""

    low: float
    high: float
    excluded: frozenset[float]

    def __str__(self) -> str:
        opening = "(" if self.low in self.excluded else "["
        closing = ")" if self.high in self.excluded else "]"
        return f"{opening}{self.low:.15g},{self.high:.15g}{closing}"


def _parsed(interval: Any, law: Law) -> _Interval:
    if isinstance(law, Discrete):
        raise InputError(Option("interval", interval), f" is for continuous laws, not {law}; leave it out.")
    low, high = (-math.inf, math.inf) if law.gaussian else law.support
    if isinstance(interval, str) and (parts := _INTERVAL.fullmatch(interval)):
        ends = [float_number(end.strip(), finite=False) for end in parts.group(2, 3)]
        if np.allclose(ends, [low, high], rtol=1e-12, atol=0):
            excluded = (end for end, bracket in zip(ends, parts.group(1, 4), strict=True) if bracket in "()")
            return _Interval(ends[0], ends[1], frozenset(excluded))
    raise InputError(
        Option("interval", interval),
        f" does not fit the law {law}; give its ends in square brackets if they may "
        f'come and in round ones if not, such as "{_Interval(low, high, frozenset([-math.inf, high]))}".',
    )


def _promised(interval: Any, reading: Reading) -> _Interval | None:
    """Return the interval that a source is held to. By default that is [0, 1) for U(0,1), and otherwise none."""
    law = reading.own.law
    if interval is not None and reading.range_bits:
        raise InputError(
            Option("interval", interval),
            " is not for integers; give their range as ",
            Option("law", "randint(low, high)"),
            ".",
        )
    if interval is None and law is not UNIFORM:
        return None
    promised = _parsed("[0,1)" if interval is None else interval, law)
    # Printing 0.9996 in three decimals gives 1, through no fault of the generator.
    return None if reading.range_bits or reading.rounded_in_print else promised


class ValueScreen:
    """Counts the values that the law cannot give, and those at an end that `interval` excludes.

    Messages count values from 1, or if they are `by_input`, a function's inputs from 0.
    """

    def __init__(self, reading: Reading, interval: str | None, *, by_input: bool = False) -> None:
        self._reading = reading
        self.interval = _promised(interval, reading)
        self._unit, self._origin = ("input", 0) if by_input else ("value", 1)
        self.impossible: Counter[str] = Counter()
        self._at_ends: Counter[float] = Counter()
        self._first_impossible = ""
        self._first_at_end = math.inf
        self.seen = 0
        #: The least and the greatest value.
        self.reach = (math.inf, -math.inf)

    def _count_impossible(self, bad: Floats) -> None:
        low, high = self._reading.own.law.support
        between = (bad >= low) & (bad <= high) & np.isfinite(bad)
        kinds = {
            "NaN": np.isnan(bad),
            "infinite": np.isinf(bad),
            "out of range": np.isfinite(bad) & ~between,
            "between the law's values": between,
        }
        self.impossible += Counter({kind: int(marks.sum()) for kind, marks in kinds.items()})

    def add(self, x: Floats) -> Any:
        """Take the next values, and return an index that picks the possible ones."""
        start = self.seen + self._origin
        self.seen += x.size
        self.reach = float(np.fmin.reduce(x, initial=self.reach[0])), float(np.fmax.reduce(x, initial=self.reach[1]))
        for end in filter(math.isfinite, self.interval.excluded if self.interval else ()):
            if (places := np.flatnonzero(x == self._reading.as_stored(end))).size:
                self._at_ends[end] += places.size
                self._first_at_end = min(self._first_at_end, start + places[0])

        good = self._reading.own.possible(x)
        if good.all():
            return slice(None)
        self._first_impossible = self._first_impossible or f"{start + good.argmin():,}, {x[good.argmin()]:.17g}"
        self._count_impossible(x[~good])
        return good

    def findings(self) -> list[Finding]:
        """Report what was counted."""
        findings = []
        if self.impossible:
            counted = ", ".join(f"{count:,} {kind}" for kind, count in self.impossible.items())
            share = self.impossible.total() / self.seen
            message = (
                f"impossible values: {counted} ({percent(share)}); the first is {self._unit} {self._first_impossible}"
            )
            findings.append(Finding("impossible", message, CERTAIN, share, kind="impossible", mechanism=True))
        if self.interval and (count := self._at_ends.total()):
            ends = " or ".join(f"{end:.15g}" for end in sorted(self._at_ends))
            meant = _Interval(self.interval.low, self.interval.high, self.interval.excluded.difference(self._at_ends))
            message = (
                f"gives exactly {ends}, which is outside {self.interval}, in {count:,} of {self.seen:,} {self._unit}s; "
                f'the first is {self._unit} {self._first_at_end:,}. If that is meant, give interval="{meant}"'
            )
            findings.append(Finding("ends", message, CERTAIN, count / self.seen, kind="impossible"))
        return findings
