"""Finite laws and tables of distances, checked and held as float64 or as exact rationals."""

from __future__ import annotations

import numbers
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from fixedwalk.support.checks import check_real, shown
from fixedwalk.support.errors import InputError

__all__ = [
    "MAX_POINTS",
    "ROUNDING_SLACK",
    "Array",
    "Number",
    "as_array",
    "as_distances",
    "as_kind",
    "as_lam",
    "as_laws",
    "is_exact",
    "public_array",
    "public_number",
    "rational",
]

#: Holds float64, or ``gmpy2.mpq`` as objects.
Array: TypeAlias = NDArray[Any]
Number: TypeAlias = float | Fraction

#: The side of the largest square table.
MAX_POINTS = 5000
#: The relative error that is put down to saving numbers with six digits, or as float32.
ROUNDING_SLACK = 1e-5


def rational(value: Any) -> Any:
    """Return the exact value of a finite real number of any type."""
    if isinstance(value, numbers.Integral):
        return mpq(int(value))
    return mpq(*map(int, value.as_integer_ratio()))


def public_number(value: Any, exact: bool) -> Number:
    """Return a Fraction or a float, as users get them."""
    return Fraction(*map(int, value.as_integer_ratio())) if exact else float(value)


def public_array(values: Array) -> Array:
    """Return floats as they are, and exact entries as Fractions."""
    if values.dtype != object:
        return values
    return np.asarray(np.frompyfunc(lambda value: public_number(value, True), 1, 1)(values))


def as_array(name: str, values: Any, axes: int) -> Array:
    """Return a dense array of finite numbers of at least 0: integers, floats or exact rationals."""
    shape = getattr(values, "shape", ())
    if len(shape) == 2 and max(shape) > MAX_POINTS and axes == 2:
        raise InputError(f"{name} has shape {shape}, and the limit is {MAX_POINTS:,} a side; merge states.")
    kind = "a vector" if axes == 1 else "a matrix"
    try:
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        if array.dtype == object:
            array = np.asarray(np.frompyfunc(rational, 1, 1)(array), dtype=object)
            float(array.max(initial=0))
        elif array.dtype.kind not in "biu":
            array = array.astype(np.float64, casting="same_kind", copy=False)
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError(f"{name}={shown(values)} is not allowed; give {kind} of finite numbers.") from None
    if array.ndim != axes or not array.size:
        raise InputError(f"{name} has shape {array.shape}; give {kind} with at least one entry.")
    bad = (array < 0) | ~np.isfinite(array) if array.dtype.kind == "f" else array < 0
    if bad.any():
        place = np.argwhere(bad)[0].tolist()
        raise InputError(
            f"{name} has {float(array[*place]):g} at {place}, counting from 0; give finite numbers of at least 0."
        )
    return array


def is_exact(*laws: Array) -> bool:
    """Say whether to compute exactly: some law holds rationals, or none holds floats."""
    kinds = {law.dtype.kind for law in laws}
    return "O" in kinds or "f" not in kinds


def as_kind(array: Array, exact: bool) -> Array:
    """Convert a checked array to exact rationals or to float64."""
    if not exact:
        return np.ascontiguousarray(array, dtype=np.float64)
    return array if array.dtype == object else np.asarray(np.frompyfunc(rational, 1, 1)(array.astype(object)))


def as_lam(lam: Any, exact: bool) -> Any:
    """Check λ, and convert it to the kind of number in use."""
    value = check_real("lam", lam, above=0, closed=True)
    return rational(lam if isinstance(lam, numbers.Real) else value) if exact else value


def as_laws(name: str, array: Array, exact: bool) -> Array:
    """Return a law, or rows of laws. A sum within `ROUNDING_SLACK` of 1 is scaled to 1."""
    laws = np.atleast_2d(as_kind(array, exact))
    with np.errstate(over="ignore"):
        sums = laws.sum(axis=1)
        wrong = abs(sums - 1) > ROUNDING_SLACK
        transposed = wrong.any() and array.ndim == 2 and (abs(laws.sum(axis=0) - 1) <= ROUNDING_SLACK).all()
    if wrong.any():
        row = int(wrong.argmax())
        if transposed:
            remedy = "its columns sum to 1, so transpose it"
        elif abs(sums[row] - 1) < 0.05:
            remedy = "give probabilities that sum to 1, with more digits or as fractions such as 1/3"
        else:
            remedy = "give probabilities that sum to 1"
        which = name if array.ndim == 1 else f"row {row} of {name}, counting from 0,"
        raise InputError(f"{which} sums to {float(min(sums[row], 1e308)):.9g}; {remedy}.")
    # Dividing floats by a sum that is 1 but for its own rounding would only add error.
    off = abs(sums - 1) > (0 if exact else 2.0**-51)
    if off.any():
        laws = laws.copy()
        laws[off] /= sums[off, None]
    return laws.reshape(array.shape)


def as_distances(distances: Any, count: int, exact: bool, name: str = "distances") -> Array:
    """Return a symmetric `count` × `count` table with a zero diagonal."""
    table = as_kind(as_array(name, distances, 2), exact)
    if table.shape != (count, count):
        raise InputError(
            f"{name} has shape {table.shape}; give the {count} × {count} distances between all the states."
        )
    if table.diagonal().any():
        x = int(table.diagonal().argmax())
        raise InputError(f"{name} is no metric: [{x}, {x}] is {float(table[x, x]):g}; make the diagonal 0.")
    if (table == table.T).all():
        return table
    uneven = table * (1 - ROUNDING_SLACK) > table.T
    if uneven.any():
        x, y = np.argwhere(uneven)[0]
        raise InputError(
            f"{name} is no metric: [{x}, {y}] is {float(table[x, y]):g} but [{y}, {x}] is "
            f"{float(table[y, x]):g}; give a symmetric table, with both halves filled in."
        )
    return np.asarray(np.maximum(table, table.T))
