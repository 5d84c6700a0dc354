"""A distance from steered pairs: their share of failures, plus what it costs that their ideal side was steered."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from fixedwalk.distances.confidence import bounded_mean_upper, clopper_pearson_upper
from fixedwalk.distances.kyfan import KyFan

__all__ = ["SteeredPairs"]

#: A pair fails, and is steered no more, before the root of its entropy passes this many ε. That bounds the entropy,
#: so that its mean has a confidence limit at every sample size.
_ALLOWED_ROOT = 1.5
#: The values of ε that are tested fall by this factor.
_FALL = 2 ** (-1 / 64)


class SteeredPairs:
    """Independent steered pairs.

    Parameters
    ----------
    distances, entropies
        Each pair's distance, which is infinite if it parted; and its sum of (n + 1)‖s‖²/4 until then.
    tail
        The chance that some proposal of a path is not exactly uniform.
    """

    def __init__(self, distances: NDArray[np.float64], entropies: NDArray[np.float64], tail: float, lam: float) -> None:
        self.tail = tail
        self._lam = lam

        self._count = len(distances)
        self._entropies = np.sort(np.where(np.isnan(entropies), np.inf, entropies))
        self._sums = np.append(0.0, np.cumsum(self._entropies))
        # A pair fails for every ε below its own. NaN sorts last, and so fails for all.
        self._needs = np.sort(np.maximum(distances / lam, np.sqrt(entropies) / _ALLOWED_ROOT))

    def failures(self, epsilon: float) -> int:
        """Count the pairs that parted, strayed beyond λε or used up their entropy."""
        return self._count - int(np.searchsorted(self._needs, epsilon, side="right"))

    def mean_entropy(self, most: float, confidence: float | None = None) -> float:
        """Return the mean of the entropies, each cut off at `most`; or with a `confidence`, its upper limit."""
        within = int(np.searchsorted(self._entropies, most))
        share = min((self._sums[within] / most + (self._count - within)) / self._count, 1.0)
        return most * (share if confidence is None else bounded_mean_upper(share, self._count, confidence))

    def cost(self, epsilon: float, confidence: float | None = None) -> float:
        """Return the chance that the steered side's path is not an ideal one, or its upper limit."""
        return self.tail + math.sqrt(self.mean_entropy((_ALLOWED_ROOT * epsilon) ** 2, confidence))

    def usual_cost(self, epsilon: float) -> float:
        """Guess the cost, for a search. However narrow the width, the cut holds the turns in `cost` to 1.5ε."""
        return max(self.cost(epsilon), self.tail + math.sqrt(min(np.median(self._entropies), 1.0)))

    def chance(self, epsilon: float, confidence: float | None = None) -> float:
        """Return the chance that the machine strays beyond λε from an ideal path, or its upper limit."""
        if confidence is None:
            return self.failures(epsilon) / self._count + self.cost(epsilon)
        each = (1 + confidence) / 2
        return clopper_pearson_upper(self.failures(epsilon), self._count, each) + self.cost(epsilon, each)

    def _least(self, start: float, confidence: float | None) -> float:
        """Test ever smaller ε until one fails. Only one test can make the answer wrong, so none is corrected."""
        epsilon = start
        while epsilon > 1e-150 and self.chance(epsilon * _FALL, confidence) <= epsilon * _FALL:
            epsilon *= _FALL
        return epsilon

    def distance(self, confidence: float, start: float = 1.0) -> KyFan:
        """Return the least ε that is at least its `chance`, and its upper limit. `start` must be known to be one."""
        upper = self._least(start, confidence)
        return KyFan(self._least(upper, None), upper)
