"""Values that should never come: those that the law cannot give, and the ends that a generator promises to avoid."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Finding, Floats, percent
from fixedwalk.audits.laws.discrete import Discrete
from fixedwalk.audits.laws.standard import UNIFORM, Law
from fixedwalk.audits.reading import Reading
from fixedwalk.files.numerals import float_number
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["Interval", "Screen", "contract"]

_INTERVAL = re.compile(r"\s*([\[(])([^,]+),([^,]+)([\])])\s*")


@dataclass(frozen=True)
class Interval:
    """The values that a generator promises to stay within."""

    low: float
    high: float
    has_low: bool
    has_high: bool

    @property
    def excluded(self) -> list[float]:
        """The finite ends that do not belong to it."""
        ends = ((self.low, self.has_low), (self.high, self.has_high))
        return [end for end, belongs in ends if not belongs and math.isfinite(end)]

    def finding(self, ends: list[float], how_often: str, share: float) -> Finding:
        """Report that these excluded ends came."""
        meant = Interval(self.low, self.high, self.has_low or self.low in ends, self.has_high or self.high in ends)
        values = " or ".join(f"{end:.15g}" for end in ends)
        message = (
            f'gives exactly {values}, which is outside {self}, {how_often}. If that is meant, give interval="{meant}"'
        )
        return Finding("ends", message, 0.0, share)

    def __str__(self) -> str:
        opening = "[" if self.has_low else "("
        closing = "]" if self.has_high else ")"
        return f"{opening}{self.low:.15g},{self.high:.15g}{closing}"


def _parsed(interval: Any, law: Law) -> Interval:
    if isinstance(law, Discrete):
        raise InputError(f"interval={shown(interval)} is for continuous laws, not {law}; leave it out.")
    low, high = (-math.inf, math.inf) if law.gaussian else law.support
    parts = _INTERVAL.fullmatch(interval) if isinstance(interval, str) else None
    try:
        ends = [float_number(end.strip(), finite=False) for end in parts.group(2, 3)] if parts else [math.nan] * 2
    except InputError:
        ends = [math.nan] * 2
    if not parts or not np.allclose(ends, [low, high], rtol=1e-12, atol=0):
        raise InputError(
            f"interval={shown(interval)} does not fit the law {law}; give its ends in square brackets if they may "
            f'come and in round ones if not, such as "{Interval(low, high, math.isfinite(low), False)}".'
        )
    return Interval(ends[0], ends[1], parts[1] == "[", parts[4] == "]")


def contract(interval: Any, reading: Reading) -> Interval | None:
    """Return the interval that a source is held to. By default that is [0, 1) for U(0,1), and otherwise none."""
    law = reading.own.law
    if interval is None:
        promised = Interval(0.0, 1.0, True, False) if law is UNIFORM else None
    elif reading.range_bits is not None:
        raise InputError(
            f'interval={shown(interval)} is not for integers; give their range as law="randint(low, high)".'
        )
    else:
        promised = _parsed(interval, law)
    # Printing 0.9996 in three decimals gives 1, through no fault of the generator.
    return None if reading.range_bits is not None or reading.rounded_in_print else promised


class Screen:
    """Counts and removes the values that the law cannot give, and counts those at an excluded end."""

    def __init__(self, reading: Reading, interval: Interval | None) -> None:
        self._reading = reading
        self._interval = interval
        self._impossible: Counter[str] = Counter()
        self._first: tuple[int, float] | None = None
        self._at_ends: Counter[float] = Counter()
        self._first_at_end = math.inf
        self.seen = 0
        self.lowest, self.highest = math.inf, -math.inf

    def _count_impossible(self, bad: Floats) -> None:
        low, high = self._reading.own.law.support
        between = (bad >= low) & (bad <= high) & np.isfinite(bad)
        kinds = {
            "NaN": np.isnan(bad),
            "infinite": np.isinf(bad),
            "out of range": np.isfinite(bad) & ~between,
            "between the law's values": between,
        }
        self._impossible += Counter({kind: int(marks.sum()) for kind, marks in kinds.items()})

    def keep(self, x: Floats) -> Floats:
        """Return the possible ones of the next values."""
        start = self.seen
        self.seen += x.size
        kept = x
        extremes = np.array([x.min(), x.max()])
        unsure = isinstance(self._reading.own.law, Discrete) or not self._reading.own.possible(extremes).all()
        if unsure and not (good := self._reading.own.possible(x)).all():
            self._first = self._first or (start + int(good.argmin()), float(x[good.argmin()]))
            self._count_impossible(x[~good])
            kept = x[good]
            extremes = np.array([np.fmin.reduce(x), np.fmax.reduce(x)])
        self.lowest = float(np.fmin(self.lowest, extremes[0]))
        self.highest = float(np.fmax(self.highest, extremes[1]))

        for end in self._interval.excluded if self._interval else []:
            stored = self._reading.as_stored(end)
            if extremes[0] <= stored <= extremes[1] and (places := np.flatnonzero(x == stored)).size:
                self._at_ends[end] += places.size
                self._first_at_end = min(self._first_at_end, start + int(places[0]))
        return kept

    def findings(self) -> list[Finding]:
        """Report what was counted. Chance has no part in it."""
        findings = []
        if self._first is not None:
            counted = ", ".join(f"{count:,} {kind}" for kind, count in self._impossible.items())
            share = self._impossible.total() / self.seen
            index, value = self._first
            message = f"impossible values: {counted} ({percent(share)}); the first is value {index + 1:,}, {value:.17g}"
            findings.append(Finding("impossible", message, 0.0, share))
        if self._interval and (count := self._at_ends.total()):
            how_often = f"in {count:,} of {self.seen:,} values; the first is value {self._first_at_end + 1:,}"
            findings.append(self._interval.finding(sorted(self._at_ends), how_often, count / self.seen))
        return findings
