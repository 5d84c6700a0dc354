"""The Ky Fan distance of a coupling, from the distances between independent pairs."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.distances.confidence import clopper_pearson_upper
from fixedwalk.support.checks import check_real, shown
from fixedwalk.support.errors import InputError

__all__ = ["KyFan", "ky_fan", "ky_fan_sorted"]


class KyFan(NamedTuple):
    """A measured Ky Fan distance and its one-sided upper confidence limit."""

    estimate: float
    upper: float


def ky_fan_sorted(ascending: NDArray[np.float64], lam: float, confidence: float = 0.95) -> KyFan:
    """Return `ky_fan` in O(log N) time, for distances that are sorted upwards and known to be valid."""
    count = len(ascending)

    def reach(k: int) -> float:
        """The least ε for which at most k pairs are further apart than λε."""
        distance = float(ascending[count - 1 - k]) if k < count else 0.0
        if lam > 0:
            return distance / lam
        return math.inf if distance > 0 else 0.0

    def least(chance: Callable[[int], float]) -> float:
        # The chance rises with k and the reach falls, so their maximum is least where they cross.
        k = bisect.bisect_left(range(count), True, key=lambda k: chance(k) >= reach(k))
        return min(chance(k), reach(k - 1)) if k else chance(0)

    return KyFan(least(lambda k: k / count), least(lambda k: clopper_pearson_upper(k, count, confidence)))


def ky_fan(distances: ArrayLike, *, lam: float = 1, confidence: float = 0.95) -> KyFan:
    """Estimate ``inf{ε : Pr[d > λε] ≤ ε}`` from the distances d of independent coupled pairs.

    It bounds the Prohorov distance between the two sides' laws from above, and never from below.

    Parameters
    ----------
    distances
        One distance for each pair. Infinity is allowed. Steps of one path are not independent pairs.
    lam
        The distance λ that weighs as much as a probability of 1. With 0, every pair that differs counts.
    confidence
        The level of the upper limit, which is Clopper and Pearson's. At 95% it is never below about 3/N.

    Examples
    --------
    >>> ky_fan([0.01] * 98 + [0.5, float("inf")]).estimate
    0.02
    """
    lam = check_real("lam", lam, above=0, closed=True)
    try:
        values = np.asarray(distances).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise InputError(f"distances={shown(distances)} is not allowed; give an array of floats.") from None
    if values.size == 0 or values.size != max(values.shape, default=1):
        raise InputError(f"distances has shape {values.shape}; give one distance for each pair, in one row.")
    ascending = np.sort(values, axis=None)
    # NaN sorts last.
    if ascending[0] < 0 or math.isnan(ascending[-1]):
        bad = ascending[0] if ascending[0] < 0 else ascending[-1]
        raise InputError(f"distances holds {bad}; give distances of at least 0, such as abs(x - y).")
    return ky_fan_sorted(ascending, lam, confidence)
