"""Counting, adding and writing by an array of indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from fixedwalk.frontends.tracing.arrays import Traced, dtype_of, is_real, shape_of
from fixedwalk.frontends.tracing.dispatch import ON_CELLS, as_array, depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast, require
from fixedwalk.frontends.tracing.indexing import get
from fixedwalk.frontends.tracing.protocol import IMPLEMENTATIONS, implements
from fixedwalk.frontends.tracing.tracer import refusal

__all__: list[str] = []


def _sums_by_group(groups: Any, terms: Any, count: int) -> Any:
    """Add up the terms of each group in their order, with zeros to give all the sums one length."""
    if depends_on_run(groups):
        return np.where(groups == np.arange(count)[:, None], terms, 0).sum(axis=1)
    sizes = np.bincount(groups, minlength=count)
    members = np.full((count, sizes.max(initial=0)), len(groups))
    members[np.arange(members.shape[1]) < sizes[:, None]] = np.argsort(groups, kind="stable")
    return np.append(terms, dtype_of(terms).type(0))[members].sum(axis=1)


@implements(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x, weights = as_array(x), as_array(weights)
    if is_real(x) or x.ndim != 1 or (weights is not None and shape_of(weights) != x.shape):
        raise ValueError("np.bincount takes integers along one axis, and as many weights")
    if not depends_on_run(x):
        minlength = len(np.bincount(x, minlength=minlength))
    elif not minlength:
        raise refusal("np.bincount of simulated integers has no fixed length; give minlength.")
    require((x >= 0) & (x < minlength), "np.bincount has an entry outside range(minlength); raise minlength.")
    return _sums_by_group(x, 1 if weights is None else cast(weights, float), minlength)


def _check_target(array: Any, name: str) -> None:
    if not isinstance(array, Traced):
        raise refusal(f"{name} into a plain array would take a simulated value into float64; use np.zeros_like.")


def _add_at(a: Any, indices: Any, b: Any) -> None:
    """Each entry gets one sum of all that is added to it."""
    _check_target(a, "np.add.at")
    if is_real(b) and not is_real(a):
        raise TypeError(f"cannot add real numbers to an array of {a.dtype}")
    groups = as_array(get(np.arange(a.size).reshape(a.shape), indices))
    terms = np.broadcast_to(as_array(b) if is_real(a) else cast(as_array(b), a.dtype), shape_of(groups))
    a[...] = a + _sums_by_group(np.ravel(groups), np.ravel(terms), a.size).reshape(a.shape)


@implements(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    _check_target(arr, "np.put_along_axis")
    places = np.take_along_axis(np.arange(arr.size).reshape(arr.shape), indices, axis)
    flat = arr.flatten()
    flat[places] = values
    arr[...] = flat.reshape(arr.shape)


IMPLEMENTATIONS["add.at"] = _add_at
ON_CELLS.update(("add.at", np.put_along_axis))
