"""Laws on the line, each seen from both ends so that neither tail loses accuracy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.support.checks import check_choice, shown
from fixedwalk.support.errors import InputError

__all__ = ["Atoms", "Floats", "LineLaw", "as_atoms", "as_law"]

Floats: TypeAlias = NDArray[np.float64]
Curve: TypeAlias = Callable[[Floats], Floats]


class Atoms(NamedTuple):
    """N ascending points. Of the N + 1 entries of each mass, entry i splits them before point i."""

    points: Floats
    mass_before: Floats
    mass_from: Floats


class LineLaw(NamedTuple):
    """Pr[X < x], Pr[X ≤ x], Pr[X > x] and Pr[X ≥ x]."""

    below: Curve
    at_most: Curve
    above: Curve
    at_least: Curve


def _row(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cUS":
            raise TypeError
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name}={shown(values)} is not allowed; give an array of real numbers.") from None
    if array.size == 0 or array.size != max(array.shape, default=1):
        raise InputError(f"{name} has shape {array.shape}; give one row of at least one number.")
    if np.isnan(array).any():
        raise InputError(f"{name} holds NaN at index {np.isnan(array).argmax()}; remove it.")
    return array.ravel()


def _running_sums(weights: Floats) -> Floats:
    """Sum from 0 with compensation: a plain running sum of 10^7 weights can be off by 10^-10."""
    sums = np.concatenate([[0.0], np.cumsum(weights)])
    added = np.diff(sums)
    sums[1:] += np.cumsum((sums[:-1] - (sums[1:] - added)) + (weights - added))
    return sums


def as_atoms(points: ArrayLike, weights: ArrayLike | None = None, name: str = "points") -> Atoms:
    """Sort points and scale their weights to sum to 1. Without weights they are equally likely."""
    values = _row(name, points)
    if weights is None:
        values = np.sort(values)
        new = np.concatenate([[True], values[1:] != values[:-1], [True]])
        if new.all():
            before = np.arange(len(new), dtype=np.float64) / len(values)
            return Atoms(values, before, before[::-1])
        starts = np.flatnonzero(new)
        return Atoms(values[starts[:-1]], starts / len(values), (len(values) - starts) / len(values))
    masses = _row("weights", weights)
    if len(masses) != len(values):
        raise InputError(f"there are {len(masses):,} weights for {len(values):,} points; give one for each.")
    if masses.min() < 0 or not 0 < masses.max() < np.inf:
        raise InputError(f"weights={shown(weights)} is not allowed; give finite weights ≥ 0, not all zero.")
    if (values[1:] < values[:-1]).any():
        order = np.argsort(values)
        values, masses = values[order], masses[order]
    masses = masses / masses.max()
    before, after = _running_sums(masses), _running_sums(masses[::-1])[::-1]
    return Atoms(values, before / before[-1], after / after[0])


def _checked(curve: Curve) -> Curve:
    def call(x: Floats) -> Floats:
        chances = np.asarray(curve(x), dtype=np.float64)
        if chances.shape != x.shape or not ((chances >= 0) & (chances <= 1)).all():
            raise InputError("law is no distribution; its CDF must map an array to probabilities in [0, 1].")
        return chances

    return call


def _continuous(cdf: Curve, sf: Curve) -> LineLaw:
    return LineLaw(cdf, cdf, sf, sf)


def _stepped(atoms: Atoms) -> LineLaw:
    def curve(mass: Floats, side: Any) -> Curve:
        return lambda x: mass[np.searchsorted(atoms.points, x, side)]

    masses = (atoms.mass_before, atoms.mass_from)
    below, at_least = (curve(mass, "left") for mass in masses)
    at_most, above = (curve(mass, "right") for mass in masses)
    return LineLaw(below, at_most, above, at_least)


def as_law(law: Any) -> LineLaw:
    """Accept "normal", "uniform", a continuous SciPy law, a CDF, a (cdf, ppf) pair, samples or `Atoms`."""
    if isinstance(law, str):
        if check_choice("law", law, ("normal", "uniform")) == "uniform":
            return _continuous(lambda x: np.clip(x, 0, 1), lambda x: np.clip(1 - x, 0, 1))
        from scipy.special import ndtr

        return _continuous(ndtr, lambda x: ndtr(-x))
    if isinstance(law, Atoms):
        return _stepped(law)
    if hasattr(law, "pmf") and not hasattr(law, "ccdf"):
        raise InputError("law is discrete; give a continuous law, or samples of this one.")
    if isinstance(law, tuple | list) and law and callable(law[0]):
        law = law[0]
    if not hasattr(law, "cdf") and not callable(law):
        return _stepped(as_atoms(law, name="law"))
    cdf = _checked(getattr(law, "cdf", law))
    sf = getattr(law, "sf", None) or getattr(law, "ccdf", None)
    return _continuous(cdf, _checked(sf) if sf else lambda x: 1 - cdf(x))
