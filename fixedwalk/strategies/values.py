"""Strategies for the values of a format."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, TypeAlias

import gmpy2
from gmpy2 import mpq
from hypothesis import strategies as st

from fixedwalk.arithmetic.boundaries import Values, binade, values_of
from fixedwalk.arithmetic.formats import FloatFormat, Format, parse_format
from fixedwalk.arithmetic.wide.numbers import Number, exact_number
from fixedwalk.strategies.building import made, validated
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["NUDGES", "Value", "from_format", "indices_near"]

Value: TypeAlias = float | Fraction

#: Steps to a neighbouring value, most often none.
NUDGES = st.sampled_from([0, 0, 0, 1, -1])


def _reversed_bits(number: int, count: int) -> int:
    return int(f"{number:0{count}b}"[::-1], 2)


def _indices(values: Values, low: int, high: int) -> st.SearchStrategy[int]:
    """Generate numbers of values, from `low` to `high`, with every binade and every landmark likely."""
    if low == high:
        return st.just(low)
    bottom = binade(values[max(low, -high, 1)])
    top = binade(values[max(high, -low)])
    usual = min(max(0, bottom), top)
    exponents = st.integers(max(bottom, usual - 3), min(top, usual + 3)) | st.integers(bottom, top)
    # Reversed, a small number has few significant bits. Bytes are there because large integers are seldom uniform.
    size = values.format.precision // 8 + 1
    digits = st.integers(0, 256**size - 1) | st.binary(min_size=size, max_size=size).map(int.from_bytes)
    signs = st.sampled_from([1] * (high > 0) + [-1] * (low < 0))

    normal = values.floor(values.uniform / 2)
    marks = [mark for mark in (0, normal, -normal, 1, -1) if low <= mark <= high] + [high, low]

    def built(mark: int | None, exponent: int, digits: int, nudge: int, sign: int) -> int:
        if mark is not None:
            return min(max(mark + nudge, low), high)
        significand = 1 + mpq(_reversed_bits(digits, 8 * size), 256**size)
        index = sign * (values.floor(significand * mpq(2) ** exponent) + nudge)
        return low + (index - low) % (high - low + 1)

    # Landmarks take as many draws as other values do, or everything would shrink to them.
    return st.builds(built, st.sampled_from([None] * 3 * len(marks) + marks), exponents, digits, NUDGES, signs)


def _span(values: Values, low: Number, high: Number) -> tuple[int, int]:
    """Return the numbers of the first and last values in an interval, which cross if it holds none."""
    first = values.last + 1 if low > values.largest else values.ceiling(mpq(max(low, values.lowest)))
    last = values.first - 1 if high < values.lowest else values.floor(mpq(min(high, values.largest)))
    return first, last


def indices_near(values: Values, low: Number, high: Number) -> st.SearchStrategy[int]:
    """Generate the numbers of the values in an interval, or that of the nearest value if it holds none."""
    first, last = _span(values, low, high)
    return _indices(values, first, last) if first <= last else st.just(min(first, values.last))


@validated
def from_format(
    format: str | Format, *, min_value: Any = None, max_value: Any = None, specials: bool = False
) -> st.SearchStrategy[Value]:
    """Generate finite values of a format. Zero, the ends of the range and the edge of the subnormals are common.

    With `specials`, also generate those of −0.0, the infinities and NaN that the format has and the limits allow.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(from_format("float16"), lambda x: x * x > 2)
    1.5
    """
    values = values_of(parse_format(format))
    low = exact_number(-math.inf if min_value is None else min_value)
    high = exact_number(math.inf if max_value is None else max_value)
    first, last = (1, 0) if gmpy2.is_nan(low) or gmpy2.is_nan(high) else _span(values, low, high)
    if first > last:
        raise InputError(
            f"{values.format} has no value from {shown(min_value)} to {shown(max_value)}; widen the limits."
        )
    finite = made(_indices(values, first, last), lambda index: values.plain(values[index]))
    if not specials or not isinstance(values.format, FloatFormat):
        return finite

    signed = [-0.0] if values.format.negative_zero else []
    if values.format.infinities:
        signed += [math.inf, -math.inf]
    others = [x for x in signed if low <= x <= high]
    if values.format.has_nan and min_value is None and max_value is None:
        others.append(math.nan)
    return finite | st.sampled_from(others) if others else finite
