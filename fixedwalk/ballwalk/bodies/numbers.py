"""Users' arrays as exact numbers, and exact numbers as floats."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sized
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from fixedwalk.ballwalk.bodies.base import Exact
from fixedwalk.files.numerals import exact_number
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = [
    "EPSILON",
    "MAX_SIZE",
    "Exacts",
    "Floats",
    "check_point",
    "check_sizes",
    "coordinate_bounds",
    "exact",
    "exact_array",
    "exact_vector",
    "exacts",
    "exponent",
    "floats",
    "floats_above",
    "on_grid",
    "read_only",
    "to_float",
]

#: An object array of exact numbers.
Exacts: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]

#: Twice the relative error of one float64 rounding.
EPSILON = 2.0**-52
#: Lengths and coordinates must be below this, and inradii above its inverse, so that squares fit float64.
MAX_SIZE = 1e150


def exact(value: Any, name: str = "value") -> Exact:
    """Return the rational that a finite number, or a string such as "0.1" or "1/3", stands for."""
    if type(value) is mpq:
        return value
    try:
        if isinstance(value, str | Decimal):
            return exact_number(str(value).strip())
        if isinstance(value, int | np.integer | np.bool_):
            return mpq(int(value))
        return mpq(*value.as_integer_ratio())
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError(f"{name} holds {shown(value)}; give finite real numbers.") from None


def exacts(values: Iterable[Any], name: str = "value") -> Exacts:
    """Return numbers as an object array of rationals. An array keeps its shape."""
    if isinstance(values, np.ndarray):
        return exacts(values.ravel().tolist(), name).reshape(values.shape)
    return np.fromiter((exact(value, name) for value in values), object)


def exact_array(values: Any, name: str) -> NDArray[Any]:
    """Return a user's array without loss: as float64 if it is an array that fits, and else as rationals."""
    if hasattr(values, "toarray"):
        values = values.toarray()
    try:
        array = np.asarray(values, dtype=None if hasattr(values, "__array__") else object)
    except ValueError:
        raise InputError(f"{name}={shown(values)} is ragged; give rows of equal length.") from None
    if array.dtype == object and array.size and isinstance(array.flat[0], list | tuple | np.ndarray):
        raise InputError(f"{name}={shown(values)} is ragged; give rows of equal length.")
    short = array.dtype.kind in "biu" and np.abs(array.astype(np.float64)).max(initial=0) < 2**53
    if short or (array.dtype.kind == "f" and array.itemsize <= 8 and np.isfinite(array).all()):
        return array.astype(np.float64)
    return exacts(array, name)


def exact_vector(values: Any, name: str, size: int | None = None) -> Exacts:
    """Return a row or column of rationals. Given a `size`, one number stands for that many."""
    array = exact_array(values, name)
    if array.ndim == 0 and size is not None:
        return np.full(size, exact(array.item()), object)
    if array.ndim > 2 or array.size != max(array.shape, default=1) * (array.size > 0):
        raise InputError(f"{name} has shape {array.shape}; give a vector.")
    if size is not None and array.size != size:
        raise InputError(f"{name} has {array.size:,} entries where {size:,} are needed; give {size:,}.")
    return exacts(array.ravel())


def to_float(value: Any) -> float:
    """Return the nearest float64, or an infinity."""
    top, bottom = value.as_integer_ratio()
    try:
        return int(top) / int(bottom)
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def floats(values: Iterable[Any]) -> Floats:
    """Return the nearest float64 to each number. An array keeps its shape."""
    if isinstance(values, np.ndarray):
        return floats(values.ravel().tolist()).reshape(values.shape)
    return np.fromiter(map(to_float, values), np.float64)


def floats_above(values: Exacts) -> Floats:
    """Return the least float64 at or above each number."""
    nearest = floats(values)
    return np.where(nearest.astype(object) < values, np.nextafter(nearest, np.inf), nearest)


def exponent(value: Exact) -> int:
    """Return the base-2 logarithm of a non-zero rational's magnitude, to within one."""
    return int(value.numerator.bit_length() - value.denominator.bit_length())


def on_grid(values: Exacts, power: int) -> Exacts:
    """Round rationals to the nearest multiples of ``2**power``."""
    step = mpq(2) ** power
    return exacts((value / step + mpq(1, 2)) // 1 * step for value in values)


def coordinate_bounds(A: NDArray[Any], b: Any) -> tuple[dict[int, Exact], dict[int, Exact], NDArray[np.bool_]]:
    """Return the lower and upper bounds that rows of ``A @ x <= b`` in one coordinate set, and which rows those are."""
    filled = A != 0
    plain = filled.sum(axis=1) == 1
    lower: dict[int, Exact] = {}
    upper: dict[int, Exact] = {}
    for i in np.flatnonzero(plain):
        j = int(filled[i].argmax())
        bound = b[i] / mpq(A[i, j])
        side, tighter = (upper, min) if A[i, j] > 0 else (lower, max)
        side[j] = tighter(side.get(j, bound), bound)
    return lower, upper, plain


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Lock an array and return it."""
    array.flags.writeable = False
    return array


def check_point(point: Sized, dimension: int) -> None:
    """Refuse a point with the wrong number of coordinates."""
    if len(point) != dimension:
        raise InputError(f"the point has {len(point):,} coordinates; give {dimension:,}, as the body has.")


def check_sizes(name: str, inradius: Any, extent: Any) -> None:
    """Refuse a body that is too small, too large or too far away for float64 to describe."""
    if not inradius >= 1 / MAX_SIZE:
        raise InputError(f"{name} is too thin: its inradius is below the limit of 1e-150; rescale it.")
    if not extent <= MAX_SIZE:
        raise InputError(f"{name} reaches past the limit of 1e150 from the origin; rescale or move it.")
