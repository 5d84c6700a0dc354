"""Values that are held in an array, and the types that they may have."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.audits.sources.base import CHUNK, ValueSource
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError

__all__ = ["ValueType", "array_source", "as_numbers", "column_of", "parse_dtype"]


class ValueType(NamedTuple):
    """How a type is stored, and its name. A bfloat16 is stored as the integer of its bits."""

    stored: np.dtype[Any]
    name: str


def parse_dtype(dtype: Any) -> ValueType:
    """Read a type as NumPy spells it, or bfloat16, with ``<`` or ``>`` in front for the byte order."""
    order = "="
    bare = dtype
    if isinstance(dtype, str) and dtype.startswith(("<", ">")):
        order, bare = dtype[0], dtype[1:]

    bfloat16 = ValueType(np.dtype(f"{order}u2"), "bfloat16")
    if isinstance(bare, str) and bare == "bfloat16":
        return bfloat16
    try:
        stored = np.dtype(bare)
    except (TypeError, ValueError, SyntaxError):
        stored = np.dtype(object)
    if stored.name == "bfloat16":
        return bfloat16
    if stored.kind not in "iuf":
        raise InputError(
            Option("dtype", dtype),
            " is unknown; give a float or integer type such as float32, uint64 or "
            "bfloat16, with > in front if it is big-endian.",
        )
    return ValueType(stored.newbyteorder(">") if order == ">" else stored, stored.name)


def _are_python_integers(values: Any) -> bool:
    if isinstance(values, list | tuple) and values:
        return all(type(value) is int for value in values)
    return type(values) is int


def _no_numbers(values: Any, name: str) -> InputError:
    return InputError(f"{name} holds {shown(values)}; give real numbers, as an array or one at a time.")


def as_numbers(values: Any, name: str) -> Any:
    """Return an array of real numbers. Python's own integers, which have no width, become objects."""
    if _are_python_integers(values):
        return np.asarray(values, dtype=object)
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries; pass its .compressed() values.")
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError):
        raise _no_numbers(values, name) from None

    if array.dtype == np.bool_:
        return array.view(np.uint8)
    if array.dtype.kind not in "iuf" and array.dtype.name not in NAMED_FORMATS:
        raise _no_numbers(values, name)
    return array


def column_of(array: Any, column: str | int | None, name: str) -> Any:
    """Return a matrix's column by its number from 1, or the whole array."""
    if column in (None, "all"):
        return array
    if array.ndim != 2 or not re.fullmatch(r"[0-9]{1,9}", str(column)) or not 1 <= int(column) <= array.shape[1]:
        raise InputError(
            Option("column", column),
            f" is not in {name}, which has shape {array.shape}; "
            "give a matrix and a number counted from 1, or leave it out.",
        )
    return array[:, int(column) - 1]


def array_source(array: Any, name: str) -> ValueSource:
    """Return an array's values row by row. No more than a chunk is ever copied."""
    flat = array.reshape(-1) if array.flags.c_contiguous or array.ndim == 1 else array.flat
    chunks = (np.asarray(flat[start : start + CHUNK]) for start in range(0, array.size, CHUNK))
    return ValueSource(name, "array", chunks, total=array.size)
