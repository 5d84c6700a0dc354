"""Handing a step's rows to a user's implementation, and comparing its rows with ours."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import gmpy2

from fixedwalk.arithmetic.carriers.base import Array, exact_array, mapped
from fixedwalk.arithmetic.formats import Format
from fixedwalk.support.errors import InputError
from fixedwalk.testing.equality import identical
from fixedwalk.testing.spelling import spelled

__all__ = ["check_formats", "plain_row", "row_difference"]


def check_formats(formats: Iterable[Format | None]) -> None:
    """Raise unless every row has a format."""
    if None in formats:
        raise InputError("a row that rounds nothing has no bits to match; give every row of the machine a format.")


def plain_row(values: Array) -> Array:
    """Return a copy of a row in the types that the strategies generate: floats, or Fractions if it is too wide."""
    if values.dtype != object:
        return values.copy()
    return mapped(lambda x: Fraction(*map(int, x.as_integer_ratio())) if gmpy2.is_finite(x) else float(x), values)


def row_difference(row: str, theirs: Any, ours: Array, format: Format | None) -> str:
    """Describe a row of theirs if it differs from ours. A row with no format holds integers."""
    got, expected = exact_array(theirs).ravel(), exact_array(ours).ravel()
    signs = format is not None and format.negative_zero
    if len(got) == len(expected) and all(identical(a, b, signs) for a, b in zip(got, expected, strict=True)):
        return ""
    return f"{row} = {spelled(got)}, but {f'in {format} ' if format else ''}it is {spelled(expected)}"
