"""Users' arrays as exact numbers, and exact numbers as floats."""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from fixedwalk.files.numerals import exact_number
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = [
    "EPSILON",
    "Exact",
    "Exacts",
    "Floats",
    "apply_to_rows",
    "check_sizes",
    "coordinate_bounds",
    "exact",
    "exact_array",
    "exact_point",
    "exact_vector",
    "exacts",
    "exponent",
    "filled_with",
    "floats",
    "floats_above",
    "on_grid",
    "read_only",
]

#: A ``gmpy2.mpq``, and an object array of them.
Exact: TypeAlias = Any
Exacts: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]

#: Twice the relative error of one float64 rounding.
EPSILON = 2.0**-52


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


def filled_with(value: Any, count: int) -> Exacts:
    """Return so many copies of a rational."""
    return np.full(count, exact(value), object)


def exact_array(values: Any, name: str) -> Exacts:
    """Return a user's array without loss: as float64 if it is an array that fits, and else as rationals."""
    if hasattr(values, "toarray"):
        values = values.toarray()
    try:
        array = np.asarray(values, dtype=None if hasattr(values, "__array__") else object)
        if array.size and np.ndim(array.flat[0]):
            raise ValueError
    except ValueError:
        raise InputError(f"{name}={shown(values)} is ragged; give rows of equal length.") from None
    if np.can_cast(array.dtype, float):
        rough = array.astype(float)
        if (np.abs(rough) < (np.inf if array.dtype.kind == "f" else 2**53)).all():
            return rough
    return exacts(array, name)


def exact_vector(values: Any, name: str, size: int | None = None) -> Exacts:
    """Return a row or column of rationals. Given a `size`, one number stands for that many."""
    array = exact_array(values, name)
    if array.ndim == 0 and size is not None:
        return filled_with(array.item(), size)
    if array.ndim > 2 or array.size != max(array.shape, default=1) * (array.size > 0):
        raise InputError(f"{name} has shape {array.shape}; give a vector.")
    if size is not None and array.size != size:
        raise InputError(f"{name} has {array.size:,} entries where {size:,} are needed; give {size:,}.")
    return exacts(array.ravel())


def _nearest(value: Exact) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


@np.errstate(all="ignore")
def floats(values: Any) -> Floats:
    """Return the nearest float64 to each number, or an infinity."""
    return np.asarray(np.frompyfunc(_nearest, 1, 1)(np.asarray(values, object)), float)


def floats_above(values: Exacts) -> Floats:
    """Return the least float64 at or above each number."""
    nearest = floats(values)
    return np.where(nearest.astype(object) < values, np.nextafter(nearest, np.inf), nearest)


def exponent(value: Exact) -> int:
    """Return the base-2 logarithm of a non-zero rational's magnitude, to within one."""
    return int(value.numerator.bit_length() - value.denominator.bit_length())


def on_grid(values: Any, power: int) -> Any:
    """Round a rational, or an array of them, to the nearest multiples of ``2**power``."""
    step = mpq(2) ** power
    return (values / step + mpq(1, 2)) // 1 * step


def apply_to_rows(matrix: Floats, points: Floats) -> Floats:
    """Multiply each point by a matrix, or by a diagonal one that is given as a vector."""
    # Unlike BLAS, einsum rounds each point's image the same however many points there are.
    return points * matrix if matrix.ndim == 1 else np.einsum("pj,ij->pi", np.ascontiguousarray(points), matrix)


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


def exact_point(point: Any, dimension: int) -> Exacts:
    """Return a point as rationals, unless it has the wrong number of coordinates."""
    if len(point) != dimension:
        raise InputError(f"the point has {len(point):,} coordinates; give {dimension:,}, as the body has.")
    return exacts(point)


def check_sizes(name: str, inradius: Any, extent: Any) -> None:
    """Refuse a body that is too small, too large or too far away for float64 to hold the squares of its lengths."""
    if not inradius >= 1e-150:
        raise InputError(f"{name} is too thin: its inradius is below the limit of 1e-150; rescale it.")
    if not extent <= 1e150:
        raise InputError(f"{name} reaches past the limit of 1e150 from the origin; rescale or move it.")
