"""How reports spell numbers, lists and users' text."""

from __future__ import annotations

import decimal
import math
import re
from collections.abc import Sequence

__all__ = ["at_least", "at_most", "counted", "listed", "number", "percent", "printable", "round_count", "unit"]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
#: A whole number is written in full up to this one, which takes 46 columns.
_LARGEST_IN_FULL = 10**34
#: An estimated count is written in full up to this one.
_LARGEST_ROUND_COUNT = 1e15
#: Below this, a float64 has lost digits.
_TINY = 1e-300


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def listed(names: Sequence[str]) -> str:
    """Join some names as a sentence would."""
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def counted(count: int, noun: str) -> str:
    """Give a count with its noun, as in "1 step" and "2,000 steps"."""
    return f"1 {noun}" if count == 1 else f"{number(count)} {noun}s"


def unit(floating: bool) -> str:
    """Say what a width counts."""
    return "significand bits" if floating else "fraction bits"


def percent(share: float, digits: int = 12) -> str:
    """Give a share in per cent. By default a confidence level keeps all the digits that it was given."""
    return f"{100 * share:.{digits}g}%"


def number(value: float | None, digits: int = 3) -> str:
    """Format a figure: whole counts in full, the rest to `digits` significant digits."""
    if value is None or value != value:
        return "-"
    if isinstance(value, int):
        return f"{value:,}" if abs(value) <= _LARGEST_IN_FULL else f"{decimal.Decimal(value):.16e}"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == math.ulp(0.0):
        # Results give the least float64 for an error that is too small for one.
        return "<1e-323"
    return f"{float(value):.{digits}g}"


def round_count(count: float) -> str:
    """Round an estimated count down to two digits."""
    if not 1 <= count < _LARGEST_ROUND_COUNT:
        return number(count, 2)
    unit = 10 ** max(math.floor(math.log10(count)) - 1, 0)
    return f"{int(count // unit) * unit:,}"


def _rounded(value: float, direction: str) -> str:
    three_digits = decimal.Context(prec=3, rounding=direction)
    return number(float(three_digits.create_decimal(repr(float(value)))))


def at_most(value: float | None) -> str:
    """Format an upper bound to three digits, rounding up so that it stays one."""
    if value is None or not 0 < value < math.inf:
        return number(value)
    return _rounded(max(value, _TINY), decimal.ROUND_CEILING)


def at_least(value: float) -> str:
    """Format a lower bound, or an allowance, to three digits, rounding down so that it stays one."""
    return _rounded(value, decimal.ROUND_FLOOR) if _TINY < value < math.inf else number(value)
