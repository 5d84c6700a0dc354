"""SciPy's continuous laws."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.family import ScipyLaw
from fixedwalk.audits.laws.interpolation import Curve, Interpolated
from fixedwalk.audits.laws.standard import Law
from fixedwalk.support.errors import InputError

__all__ = ["Circular", "Continuous"]


def _cdf_tolerance(u: Floats) -> Floats:
    """Allow a fiftieth of the finest cell that a test looks at, 2^-32, and less in the tails."""
    return np.minimum(2.0**-38, 1e-7 * np.minimum(u, 1 - u))


class Continuous(Law):
    """A continuous law, with location and scale."""

    def __init__(self, scipy_law: ScipyLaw, support: tuple[float, float]) -> None:
        self._scipy_law = scipy_law
        self.name, self.loc, self.scale = scipy_law.name, scipy_law.loc, scipy_law.scale
        self.support = support
        self.gaussian = scipy_law.family.name == "norm"
        self.poles = [end for end in support if math.isfinite(end)]
        if support[0] < self.loc < support[1] and not np.isfinite(self._standard_density(np.zeros(1))[0]):
            self.poles.append(self.loc)

    def _standard_cdf(self, z: Floats) -> Floats:
        return self._scipy_law.standard("cdf", z)

    def _standard_density(self, z: Floats) -> Floats:
        try:
            return self._scipy_law.standard("pdf", z)
        except OverflowError:  # The beta's density raises this near a pole, and its logarithm does not.
            with np.errstate(over="ignore"):
                return np.exp(self._scipy_law.standard("logpdf", z))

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

    @functools.cached_property
    def _cdf(self) -> Curve:
        return self._tabulated(self._standard_cdf, _cdf_tolerance)

    @functools.cached_property
    def _density(self) -> Curve:
        return self._tabulated(self._standard_density, lambda density: 1e-7 * density)

    def cdf(self, x: Any, shift: Any = 0.0) -> Floats:
        z = self._standardised(x, shift)
        u = self._cdf(z)
        if np.isnan(u).any():
            where = self.loc + self.scale * z[np.isnan(u)].flat[0]
            raise InputError(f"SciPy's CDF of {self} is NaN at {where:.17g}; give a law that it can compute.")
        return u

    def density(self, x: Floats) -> Floats:
        return self._density(self._standardised(x)) / self.scale

    def quantile(self, u: Any) -> Floats:
        return np.asarray(self.loc + self.scale * self._scipy_law.standard("ppf", u))

    def moments(self) -> tuple[float, float]:
        return self._scipy_law.moments()


class Circular(Continuous):
    """The von Mises law as NumPy and SciPy draw it, on [−π, π] wherever its centre is.

    SciPy's CDF starts opposite the centre, and goes on rising by 1 with each turn.
    """

    def __init__(self, scipy_law: ScipyLaw) -> None:
        super().__init__(scipy_law, (-math.pi, math.pi))
        self._before = scipy_law.standard("cdf", -math.pi - self.loc)

    def _standard_cdf(self, z: Floats) -> Floats:
        return np.clip(super()._standard_cdf(z) - self._before, 0, 1)

    def quantile(self, u: Any) -> Floats:
        turns, within = np.divmod(u + self._before, 1)
        angles = np.clip(self._scipy_law.standard("ppf", within), -math.pi, math.pi)
        return np.asarray(self.loc + angles + 2 * math.pi * turns)

    def moments(self) -> tuple[float, float]:
        return math.nan, math.nan  # Angles have no mean that a message could quote.
