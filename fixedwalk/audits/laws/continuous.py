"""SciPy's continuous laws."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.family import Member
from fixedwalk.audits.laws.interpolation import Interpolated
from fixedwalk.audits.laws.standard import Law
from fixedwalk.support.errors import InputError

__all__ = ["Circular", "Continuous"]


def _cdf_tolerance(u: Floats) -> Floats:
    """Allow a fiftieth of the finest cell that a test looks at, 2^-32, and less in the tails."""
    return np.minimum(2.0**-38, 1e-7 * np.minimum(u, 1 - u))


def _density_tolerance(density: Floats) -> Floats:
    return 1e-7 * density


class Continuous(Law):
    """A continuous law, with location and scale."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.name = member.name
        self.support = self._support()
        self.gaussian = member.family.name == "norm"
        anchors = [(pole - member.loc) / member.scale for pole in self.poles]
        self._cdf = Interpolated(self._standard_cdf, _cdf_tolerance, self._typical, anchors)
        self._density = Interpolated(self._standard_density, _density_tolerance, self._typical, anchors)

    def _support(self) -> tuple[float, float]:
        return self.member.support()

    def _standard_cdf(self, z: Floats) -> Floats:
        return self.member.standard("cdf", z)

    def _standard_density(self, z: Floats) -> Floats:
        try:
            return self.member.standard("pdf", z)
        except OverflowError:  # The beta's density raises this near a pole, and its logarithm does not.
            with np.errstate(over="ignore"):
                return np.exp(self.member.standard("logpdf", z))

    def _typical(self) -> Floats:
        return self._standardised(self.middles)

    def _standardised(self, x: Any, shift: Any = None) -> Floats:
        z = np.asarray(x, np.float64)
        with np.errstate(over="ignore"):
            if self.member.loc:
                z = z - self.member.loc
            if shift is not None:
                z = z + shift
            return z if self.member.scale == 1 else z / self.member.scale

    @functools.cached_property
    def poles(self) -> list[float]:
        """The points where the density may be infinite: the finite ends, and in some laws the centre."""
        low, high = self.support
        poles = [end for end in (low, high) if math.isfinite(end)]
        if low < self.member.loc < high and not np.isfinite(self._standard_density(np.zeros(1))[0]):
            poles.append(self.member.loc)
        return poles

    def cdf(self, x: Any, shift: Any = None) -> Floats:
        """Return Pr[X ≤ x + shift]. The shift may be too small to add to `x` in float64."""
        z = self._standardised(x, shift)
        u = self._cdf(z)
        if np.isnan(u).any():
            where = self.member.loc + self.member.scale * z[np.isnan(u)].flat[0]
            raise InputError(f"SciPy's CDF of {self} is NaN at {where:.17g}; give a law that it can compute.")
        return u

    def density(self, x: Floats) -> Floats:
        """Return the density."""
        return self._density(self._standardised(x)) / self.member.scale

    def quantile(self, u: Any) -> Floats:
        return np.asarray(self.member.loc + self.member.scale * self.member.standard("ppf", u))

    @functools.cached_property
    def moments(self) -> tuple[float, float]:
        return self.member.moments()

    @functools.cached_property
    def spread(self) -> float:
        """The distance between the quartiles."""
        return float(self.middles[3 * self.middles.size // 4] - self.middles[self.middles.size // 4])

    def place(self, x: float, digits: int = 3) -> str:
        for end, sign in zip(self.support, "+−", strict=True):
            if end and 0 < abs(x - end) < 1e-3 * min(self.spread, abs(end)):
                return f"{end:.9g} {sign} {abs(x - end):.2g}"
        # A narrow law far from 0 needs more digits to tell its values apart.
        if 0 < self.spread < abs(x) < math.inf and abs(x) < 2 * abs(self.middles[self.middles.size // 2]):
            digits += int(math.log10(abs(x)) - math.log10(self.spread))
        return f"{x:.{min(digits, 17)}g}"


class Circular(Continuous):
    """The von Mises law as NumPy and SciPy draw it, on [−π, π] wherever its centre is.

    SciPy's CDF starts opposite the centre, and goes on rising by 1 with each turn.
    """

    def _support(self) -> tuple[float, float]:
        return -math.pi, math.pi

    @functools.cached_property
    def _before(self) -> float:
        return float(self.member.standard("cdf", -math.pi - self.member.loc))

    def _standard_cdf(self, z: Floats) -> Floats:
        return np.clip(super()._standard_cdf(z) - self._before, 0, 1)

    def quantile(self, u: Any) -> Floats:
        turns, within = np.divmod(np.asarray(u) + self._before, 1)
        angles = np.clip(self.member.standard("ppf", within), -math.pi, math.pi)
        return np.asarray(self.member.loc + angles + 2 * math.pi * turns)

    @functools.cached_property
    def moments(self) -> tuple[float, float]:
        return math.nan, math.nan  # Angles have no mean that a message could quote.
