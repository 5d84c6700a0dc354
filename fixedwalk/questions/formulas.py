"""Run lengths that depend on the dimension, such as ``10*n^2``. They are parsed, never evaluated as code."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import Any

from fixedwalk.support.checks import Option, check_count
from fixedwalk.support.errors import InputError

__all__ = ["MAX_LENGTH", "run_length"]

#: The longest run that an answer can be about.
MAX_LENGTH = 10**30

_NUMBER = r"[0-9]{1,31}(?:\.[0-9]{1,20})?(?:e\+?[0-9]{1,2})?"
_FACTOR = re.compile(rf"(n|(?:log2|log|ln)\(n\)|{_NUMBER})(?:\^([0-9]{{1,2}}(?:\.[0-9]{{1,6}})?))?")
_SPELLINGS = {"**": "^", "²": "^2", "³": "^3", "⁴": "^4", "·": "*", "×": "*", "_": ""}
_MAX_CHARACTERS = 100


def _factors(name: str, formula: str) -> list[re.Match[str]]:
    text = re.sub(r"\s*([*^])\s*", r"\1", formula.strip().lower())
    for spelling, meaning in _SPELLINGS.items():
        text = text.replace(spelling, meaning)
    factors = [_FACTOR.fullmatch(part) for part in re.sub(r"(?<=[0-9])\s*(?=[nl])", "*", text).split("*")]
    if len(text) > _MAX_CHARACTERS or not all(factors):
        raise InputError(
            Option(name, formula),
            " is no run length; give a product of numbers, n and log(n), like 1e6, n^2 or 10*n^2*log(n).",
        )
    return [factor for factor in factors if factor]


def run_length(name: str, value: Any, dimension: int) -> int:
    """Return a whole number, or the value of a formula in the dimension n, rounded up.

    Examples
    --------
    >>> run_length("steps", "10n^2", 16), run_length("steps", "n*log(n)", 16), run_length("steps", 1e6, 16)
    (2560, 45, 1000000)
    """
    if not isinstance(value, str):
        return check_count(name, value, most=MAX_LENGTH)
    logarithm = math.log(dimension)
    known = {"n": dimension, "log(n)": logarithm, "ln(n)": logarithm, "log2(n)": math.log2(dimension)}
    product = Fraction(1)
    for factor in _factors(name, value):
        base, power = Fraction(known.get(factor[1], factor[1])), Fraction(factor[2] or 1)
        whole = math.floor(power)
        product *= base**whole * Fraction(float(base) ** float(power - whole))
    if not 0 < product <= MAX_LENGTH:
        raise InputError(Option(name, value), f" at n = {dimension:,} is not from 1 to 10^30; change the formula.")
    return math.ceil(product)
