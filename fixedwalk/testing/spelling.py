"""Write numbers and calls as Python, so that a failure can be pasted and repeated."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import gmpy2
import numpy as np

from fixedwalk.arithmetic.wide.numbers import exact_number
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["keywords", "name_of", "spelled"]


def spelled(value: Any) -> str:
    """Write numbers, and lists of them, as Python that gives them back exactly."""
    if isinstance(value, np.ndarray) and not value.ndim:
        return spelled(value[()])
    if isinstance(value, list | tuple | np.ndarray):
        inner = ", ".join(map(spelled, value))
        return f"({inner}{',' * (len(value) == 1)})" if isinstance(value, tuple) else f"[{inner}]"
    if type(value) is int:
        return repr(value) if abs(value) < 2**200 else hex(value)
    number = exact_number(value)
    if not gmpy2.is_finite(number):
        return f"float('{number}')"
    if not isinstance(value, Fraction) and abs(number) <= sys.float_info.max and float(number) == number:
        return repr(float(number))
    return "Fraction({}, {})".format(*(spelled(int(part)) for part in number.as_integer_ratio()))


def keywords(settings: Mapping[str, Any]) -> str:
    """Write settings as the keyword arguments of a call."""
    return ", ".join(f"{name}={value!r}" for name, value in settings.items())


def name_of(function: Any) -> str:
    """Return the name of a function under test."""
    if not callable(function):
        raise InputError(f"{shown(function)} is no function; give the function to test as the first argument.")
    return str(getattr(function, "__name__", "function"))
