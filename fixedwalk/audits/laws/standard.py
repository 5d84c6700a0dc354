"""What an audit needs to know of a law, and the two laws that it knows best: N(0,1) and U(0,1)."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from fixedwalk.audits.findings import Floats

__all__ = ["NORMAL", "UNIFORM", "Law"]


class Law:
    """An ideal law on the line."""

    #: As `--law` spells it.
    name: str
    #: The least and the greatest value, which may be infinite.
    support: tuple[float, ...]
    #: The mean and the standard deviation. The second is NaN if either is infinite.
    mean: float
    deviation: float
    #: How many of an integer's lowest bits are as good as fair, because the masses change so slowly.
    fair_low_bits = 0
    #: Whether this is N(0,1) or U(0,1), for which grids, exact mode and the proved bound are known.
    standard = False
    #: Whether it is a normal of any mean and variance, whose values may have been made in pairs.
    gaussian = False
    #: The points where the density may be infinite.
    poles: Sequence[float] = ()
    #: A sampler's last step is ``loc + scale·z``.
    loc: float = 0
    scale: float = 1

    def cdf(self, x: Any, shift: Any = 0.0) -> Floats:
        """Return Pr[X ≤ x + shift]. The shift may be too small to add to `x` in float64."""
        raise NotImplementedError

    def density(self, x: Floats) -> Floats:
        """Return the density of a continuous law."""
        raise NotImplementedError

    def quantile(self, u: Any) -> Floats:
        """Return the least x with Pr[X ≤ x] ≥ u."""
        raise NotImplementedError

    def place(self, x: float, digits: int = 3) -> str:
        """Write a value for a message."""
        for end, sign in zip(self.support, "+−", strict=True):
            if end and 0 < abs(float(x) - end) < 1e-3 * min(2 * self.spread, abs(end)):
                return f"{end:.9g} {sign} {abs(x - end):.2g}"
        # A narrow law far from 0 needs more digits to tell its values apart.
        if 0 < self.spread < abs(x) < 2 * abs(self.middles[512]):
            digits += int(math.log10(abs(x) / self.spread))
        return f"{x:.{min(digits, 17)}g}"

    def possible(self, x: Floats) -> Any:
        """Mark the values that the law can give."""
        return np.isfinite(x) & (x >= self.support[0]) & (x <= self.support[1])

    @functools.cached_property
    def middles(self) -> Floats:
        """The medians of 1,024 equally likely stretches."""
        return self.quantile((np.arange(1024) + 0.5) / 1024)

    @functools.cached_property
    def spread(self) -> float:
        """The distance between the quartiles."""
        return float(self.middles[768] - self.middles[256])

    def __str__(self) -> str:
        return self.name


class _Normal(Law):
    name = "normal"
    #: Past 40σ float64 holds no probability.
    support = (-40.0, 40.0)
    standard = gaussian = True
    mean, deviation = 0, 1

    def cdf(self, x: Any, shift: Any = 0.0) -> Floats:
        return np.asarray(special.ndtr(x + shift))

    def density(self, x: Floats) -> Floats:
        return np.asarray(np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi))

    def quantile(self, u: Any) -> Floats:
        return np.asarray(special.ndtri(u))

    def place(self, x: float, digits: int = 3) -> str:
        return f"{x:.{digits}g}σ"


class _Uniform(Law):
    name = "uniform"
    support = (0.0, 1.0)
    standard = True
    mean, deviation = 0.5, 12**-0.5

    def cdf(self, x: Any, shift: Any = 0.0) -> Floats:
        return np.asarray(np.clip(x + shift, 0.0, 1.0))

    def density(self, x: Floats) -> Floats:
        return np.ones(x.size)

    def quantile(self, u: Any) -> Floats:
        return np.asarray(u)


NORMAL: Law = _Normal()
UNIFORM: Law = _Uniform()
