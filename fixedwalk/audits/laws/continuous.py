"""SciPy's continuous laws."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.family import ScipyLaw
from fixedwalk.audits.laws.interpolation import Curve, Interpolated
from fixedwalk.support.errors import InputError

__all__ = ["Continuous"]


class Continuous(ScipyLaw):
    """A continuous law, with location and scale.

    The von Mises law is taken as NumPy and SciPy draw it, on [−π, π] wherever its centre is. SciPy's CDF of it starts
    opposite the centre, and goes on rising by 1 with each turn.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.gaussian = self.family.name == "norm"
        self._before: Any = None
        if self.family.name == "vonmises":
            self.support = (-math.pi, math.pi)
            self.deviation = math.nan  # Angles have no moments that a message could quote.
            self._before = self.call("cdf", -math.pi - self.loc)
        self.poles = [end for end in self.support if math.isfinite(end)]
        if self.support[0] < self.loc < self.support[1] and not self.call("logpdf", 0.0) < math.inf:
            self.poles.append(self.loc)

        # The CDF may be off by a fiftieth of the finest cell that a test looks at, 2^-32, and by less in the tails.
        self._cdf = self._tabulated(
            lambda z: np.clip(self.call("cdf", z) - (self._before or 0), 0, 1),
            lambda u: np.minimum(2.0**-38, 1e-7 * np.minimum(u, 1 - u)),
        )
        self._density = self._tabulated(self._standard_density, lambda density: 1e-7 * density)

    def _standard_density(self, z: Floats) -> Floats:
        try:
            return self.call("pdf", z)
        except OverflowError:  # The beta's density raises this near a pole, and its logarithm does not.
            return np.exp(np.minimum(self.call("logpdf", z), 709))

    def _standardised(self, x: Any, shift: Any = 0.0) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray((np.asarray(x) - self.loc + shift) / self.scale)

    def _tabulated(self, function: Curve, tolerance: Curve) -> Curve:
        """Look values up in a table around each pole in turn, and then in one around the median."""
        typical = self._standardised(self.middles[np.isfinite(self.middles)])
        quick = function
        for anchor in (np.median(typical), *self._standardised(self.poles)[::-1]):
            quick = Interpolated(function, tolerance, anchor, 4 * np.abs(typical - anchor).max(), quick)
        return quick

    def cdf(self, x: Any, shift: Any = 0.0) -> Floats:
        u = self._cdf(self._standardised(x, shift))
        if np.isnan(u).any():
            where = np.extract(np.isnan(u), x)[0]
            raise InputError(f"SciPy's CDF of {self} is NaN at {where:.17g}; give a law that it can compute.")
        return u

    def density(self, x: Floats) -> Floats:
        return self._density(self._standardised(x)) / self.scale

    def quantile(self, u: Any) -> Floats:
        if self._before is None:
            return self.loc + self.scale * self.call("ppf", u)
        turns, within = np.divmod(u + self._before, 1)
        return np.asarray(self.loc + self.call("ppf", within).clip(-math.pi, math.pi) + 2 * math.pi * turns)
