"""What an audit needs to know of a law, and the two laws that it knows best: N(0,1) and U(0,1)."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from fixedwalk.audits.findings import Floats

__all__ = ["NORMAL", "UNIFORM", "Law"]

#: The normal CDF is tabulated this many times a unit, this far each way.
_NODES, _REACH = 2048, 9
_MIDDLES = 1024


class Law:
    """An ideal law on the line."""

    #: As `--law` spells it.
    name: str
    #: The least and the greatest value, which may be infinite.
    support: tuple[float, float]
    #: Whether this is N(0,1) or U(0,1), for which grids, exact mode and the proved bound are known.
    standard = False
    #: Whether it is a normal of any mean and variance, whose values may have been made in pairs.
    gaussian = False

    def cdf(self, x: Any) -> Floats:
        """Return Pr[X ≤ x]."""
        raise NotImplementedError

    def quantile(self, u: Any) -> Floats:
        """Return the least x with Pr[X ≤ x] ≥ u."""
        raise NotImplementedError

    def place(self, x: float, digits: int = 3) -> str:
        """Write a value for a message."""
        raise NotImplementedError

    def possible(self, x: Floats) -> Any:
        """Mark the values that the law can give."""
        return np.isfinite(x) & (x >= self.support[0]) & (x <= self.support[1])

    @functools.cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and the variance, which may be infinite or NaN."""
        raise NotImplementedError

    @functools.cached_property
    def middles(self) -> Floats:
        """The medians of 1,024 equally likely stretches."""
        return self.quantile((np.arange(_MIDDLES) + 0.5) / _MIDDLES)

    def __str__(self) -> str:
        return self.name


@functools.cache
def _normal_nodes() -> tuple[Floats, Floats]:
    nodes = np.arange(-_REACH * _NODES, _REACH * _NODES + 1) / _NODES
    return special.ndtr(nodes), np.exp(-0.5 * nodes**2) / math.sqrt(2 * math.pi)


def _normal_cdf(x: Floats) -> Floats:
    """Expand to third order about the nearest node: within 3e-16 of SciPy's, in half the time."""
    values, densities = _normal_nodes()
    step = np.clip(x, -_REACH, _REACH)
    node = np.rint(step * _NODES)
    index = node.astype(np.intp)
    index += _REACH * _NODES
    node *= 1 / _NODES
    step -= node
    node *= step
    # With t = node·step, the series is step·(1 − t/2 + (t² − step²)/6).
    series = node - 3
    series *= node
    series -= np.square(step, out=node)
    series *= 1 / 6
    series += 1
    series *= step
    series *= densities.take(index, mode="wrap", out=node)
    series += values.take(index, mode="wrap", out=node)
    return np.asarray(series)


class _Normal(Law):
    name = "normal"
    #: Past 40σ float64 holds no probability.
    support = (-40.0, 40.0)
    standard = gaussian = True

    def cdf(self, x: Any) -> Floats:
        return _normal_cdf(x) if np.size(x) >= 10_000 else np.asarray(special.ndtr(x))

    def quantile(self, u: Any) -> Floats:
        return np.asarray(special.ndtri(u))

    def place(self, x: float, digits: int = 3) -> str:
        return f"{x:.{digits}g}σ"


class _Uniform(Law):
    name = "uniform"
    support = (0.0, 1.0)
    standard = True

    def cdf(self, x: Any) -> Floats:
        return np.asarray(np.clip(x, 0.0, 1.0))

    def quantile(self, u: Any) -> Floats:
        return np.asarray(u)

    def place(self, x: float, digits: int = 3) -> str:
        return f"1 − {1 - x:.2g}" if 0.999 < x < 1 else f"{x:.{digits}g}"


NORMAL: Law = _Normal()
UNIFORM: Law = _Uniform()
