"""The tails and quantiles of SciPy's laws of integers."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.family import Member

__all__ = ["MOST_SUMMED", "IntegerTails"]

#: Where SciPy knows only a law's masses, at most this many are added up.
MOST_SUMMED = 1 << 22
#: Adding stops once the rest of the law is lighter than this, which is about the error of the sum.
_UNSUMMED = 1e-9
_LARGEST = 2.0**64


def _has_formula(member: Member, hook: str) -> bool:
    """Tell whether a family overrides one of SciPy's methods for subclasses, whose defaults add masses one by one."""
    from scipy import stats

    return getattr(type(member.family), hook) is not getattr(stats.rv_discrete, hook)


class IntegerTails:
    """The tails and quantiles of a law of integers before its shift, at a cost that does not grow with the values."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self.low, self.high = member.standard("support").tolist()
        self._is_zipf = member.family.name == "zipf"
        self._is_summed = not (self._is_zipf or _has_formula(member, "_cdf") or _has_formula(member, "_sf"))

    @functools.cached_property
    def _summed(self) -> Floats:
        """Pr[Z > k] from k = `low` − 1 on, until the law ends, little of it is left, or there are too many."""
        masses = np.empty(0)
        count = min(self.high - self.low + 1, MOST_SUMMED)
        while masses.size < count and not masses.sum() > 1 - _UNSUMMED:
            offsets = np.arange(masses.size, min(2 * masses.size + 4096, count))
            masses = np.append(masses, self._member.standard("pmf", self.low + offsets))

        rest = 0.0 if self.low + masses.size > self.high else max(1 - float(masses.sum()), 0.0)
        above = np.cumsum(np.append(rest, masses[::-1]))[::-1]
        return np.asarray(above / above[0])

    @property
    def unknown(self) -> float:
        """The mass that lies past the values that could be added up."""
        return float(self._summed[-1]) if self._is_summed and self._summed[-1] > _UNSUMMED else 0.0

    def above(self, k: Floats) -> Floats:
        """Return Pr[Z > k]. Past the last mass that was added, it stays at what is left."""
        if self._is_zipf:
            (power,) = self._member.shapes
            return np.asarray(special.zeta(power, np.maximum(k, 0) + 1) / special.zeta(power))
        if self._is_summed:
            places = np.clip(k - self.low + 1, 0, self._summed.size - 1)
            return np.asarray(self._summed[places.astype(np.intp)])
        return self._member.standard("sf", k)

    def _reaches(self, k: Any, u: Any) -> Any:
        return 1 - self.above(np.asarray(k, np.float64)) >= u

    def _bisected(self, u: Floats) -> Floats:
        start = self.low if math.isfinite(self.low) else 0.0
        down = up = 1.0
        while down < _LARGEST and start - down >= self.low and self._reaches(start - down, u.min()):
            down *= 2
        while up < _LARGEST and start + up < self.high and not self._reaches(start + up, u.max()):
            up *= 2

        short, enough = np.full(u.shape, start - down), np.full(u.shape, min(start + up, self.high))
        for _ in range(math.ceil(math.log2(down + up))):
            middle = np.ceil((short + enough) / 2)
            reached = self._reaches(middle, u)
            short, enough = np.where(reached, short, middle), np.where(reached, middle, enough)
        return enough

    def quantile(self, u: Any) -> Floats:
        """Return the least k with Pr[Z ≤ k] ≥ u."""
        # SciPy's general search gives up on long tails, and its formula for the Poisson law on large means.
        if _has_formula(self._member, "_ppf") and self._member.family.name != "poisson":
            return np.asarray(np.maximum(self._member.standard("ppf", u), self.low))
        return self._bisected(np.asarray(u, np.float64))
