"""Imperfect N(0,1) samplers."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.samplers.base import BitSampler, Estimate, Quantiles, Sampler
from fixedwalk.samplers.ideal import ideal_cdf
from fixedwalk.samplers.streams import Draws
from fixedwalk.support.checks import check_count, check_real
from fixedwalk.support.errors import InputError

__all__ = ["BoxMuller", "Distorted", "InverseCDF", "JaxNormal", "SumOfUniforms"]


@dataclass(frozen=True)
class InverseCDF(BitSampler):
    """The inverse normal CDF at the midpoint of one of ``2**bits`` equal cells.

    The ideal value is the inverse CDF of a uniform number with the same leading bits.
    """

    law = "normal"
    label = "inverse-cdf"

    def implemented(self, draws: Draws) -> Estimate:
        return Quantiles("normal", draws, self.width)

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        cells = 2.0 ** min(self.width, 1000)
        return np.asarray(np.floor(ideal_cdf("normal", x) * cells + 0.5) / cells)


@dataclass(frozen=True)
class JaxNormal(BitSampler):
    """The inverse normal CDF a quarter of the way into one of ``2**bits`` equal cells, so its mean is negative.

    That is ``jax.random.normal`` in a type of `bits` fraction bits, which stretches its uniform k·2**-bits over an
    interval that begins at the type's next number above −1.
    """

    law = "normal"
    label = "jax"

    @property
    def symmetric(self) -> bool:
        return False

    def implemented(self, draws: Draws) -> Estimate:
        return Quantiles("normal", draws, self.width, drop=gmpy2.exp2(-self.width - 2))

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        cells = 2.0 ** min(self.width, 1000)
        return np.asarray(np.floor(ideal_cdf("normal", x) * cells + 0.75) / cells)


@dataclass(frozen=True)
class BoxMuller(BitSampler):
    """√(−2 log u)·cos 2πv and the same with the sine, where u and v are midpoints of ``2**bits`` cells.

    Positions 2j and 2j + 1 share u and v. The ideal values use numbers with the same leading bits.
    """

    law = "normal"
    label = "box-muller"
    least_bits = 2
    lost_bits = 3

    def implemented(self, draws: Draws) -> Estimate:
        return self._transform(draws, self.width)

    def ideal(self, draws: Draws) -> Estimate:
        return self._transform(draws, None)

    def _transform(self, draws: Draws, bits: int | None) -> Estimate:
        carrier = draws.carrier
        do = carrier.compute
        radius = do("sqrt", do("mul", do("log", draws.uniform(bits, mate=0)), -2.0))
        turns = do("sub", draws.uniform(bits, mate=1), draws.odd / 4)
        values = do("mul", radius, do("cos", do("mul", do("add", turns, turns), gmpy2.const_pi(carrier.bits + 20))))
        size = np.maximum(approximate(radius), 2.0**-500)
        if carrier.compiled:
            # The logarithm of a number near 1 is too coarse for a small radius, and a tiny u lacks bits.
            values[(size < 2.0**-8) | (size > 7.7)] = carrier.array(np.nan)
        return Estimate(values, 1.0, 4 * (size + 1 / size))

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        if self.width > 22:
            raise InputError(f"the law of {self.name} is too large to sum; give it at most 22 bits.")
        cells = 2**self.width
        radii = np.sqrt(-2 * np.log((np.arange(cells) + 0.5) / cells))

        def one(limit: float) -> float:
            # Count the angles in the upper half circle whose cosine exceeds limit/radius.
            above = np.ceil(np.arccos(np.clip(limit / radii, -1, 1)) * cells / (2 * np.pi) - 0.5)
            return float(1 - 2 * above.mean() / cells)

        return np.asarray(np.vectorize(one, otypes=[float])(x))


@functools.lru_cache(maxsize=16)
def _irwin_hall_pieces(terms: int) -> Array:
    """Return, exactly, the coefficient of t**j in the CDF of a sum of uniforms at i + t, as entry (j, i)."""

    def coefficient(j: int, i: int) -> Fraction:
        total = sum((-1) ** m * math.comb(terms, m) * (i - m) ** (terms - j) for m in range(i + 1))
        return Fraction(total * math.comb(terms, j), math.factorial(terms))

    return np.array([[coefficient(j, i) for i in range(terms // 2 + 1)] for j in range(terms + 1)], object)


@dataclass(frozen=True)
class SumOfUniforms(Sampler):
    """The sum of `terms` ideal uniforms, centred and scaled to variance 1.

    The ideal value is the normal quantile at the sum's own CDF.
    """

    terms: int = 12

    law = "normal"
    lost_bits = 6

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", check_count("terms", self.terms, most=64))

    @property
    def name(self) -> str:
        return f"sum:{self.terms}"

    def _deviation(self, draws: Draws) -> Array:
        total = draws.carrier.array(-self.terms / 2)
        for part in range(self.terms):
            total = draws.carrier.compute("add", total, draws.uniform(None, part=part))
        return total

    def implemented(self, draws: Draws) -> Estimate:
        do = draws.carrier.compute
        values = do("mul", self._deviation(draws), do("sqrt", do("div", 12.0, float(self.terms))))
        return Estimate(values, 2.0, self.terms**1.5)

    def ideal(self, draws: Draws) -> Estimate:
        if self.terms == 1:
            return super().ideal(draws)
        carrier, deviation = draws.carrier, self._deviation(draws)
        tails = self._signed_tail(carrier, deviation)
        if carrier.compiled:
            # So near an end of its range, the sum's error is large beside what is left of the tail.
            tails[self.terms / 2 - np.abs(approximate(deviation)) < 2.0**-8] = carrier.array(np.nan)
        return Estimate(draws.carrier.compute("quantile", tails))

    def _signed_tail(self, carrier: Carrier, deviation: Array) -> Array:
        do, sign = carrier.compute, np.where(approximate(deviation) < 0, -1.0, 1.0)
        depth = do("sub", self.terms / 2, do("mul", deviation, sign))
        piece = np.floor(approximate(depth)).astype(np.intp)
        within = do("sub", depth, piece.astype(np.float64))
        coefficients = carrier.array(_irwin_hall_pieces(self.terms))
        tail = coefficients[-1][piece]
        for row in coefficients[-2::-1]:
            tail = do("add", do("mul", tail, within), row[piece])
        return do("mul", tail, sign)

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        deviation = np.clip(np.asarray(x, float) * math.sqrt(self.terms / 12), -self.terms / 2, self.terms / 2)
        tail = np.abs(self._signed_tail(SINGLE, np.atleast_1d(deviation))).reshape(deviation.shape)
        return np.where(deviation < 0, tail, 1 - tail)


@dataclass(frozen=True, kw_only=True)
class Distorted(Sampler):
    """An ideal normal, clipped to ±`clip`, times `scale`, plus `shift`. The ideal value is the one before."""

    clip: float | None = None
    scale: float = 1.0
    shift: float = 0.0

    law = "normal"

    def __post_init__(self) -> None:
        if self.clip is not None:
            object.__setattr__(self, "clip", check_real("clip", self.clip, above=1e-30, below=1e30))
        object.__setattr__(self, "scale", check_real("scale", self.scale, above=1e-30, below=1e30))
        object.__setattr__(self, "shift", check_real("shift", self.shift, above=-1e30, below=1e30))

    @property
    def name(self) -> str:
        flaws = [("clipped", self.clip, None), ("scaled", self.scale, 1.0), ("shifted", self.shift, 0.0)]
        names = [f"{word}:{value!r}".removesuffix(".0") for word, value, sound in flaws if value != sound]
        return "+".join(names) or "exact"

    @property
    def symmetric(self) -> bool:
        return not self.shift

    @property
    def envelope(self) -> tuple[float, float]:
        return self.scale, abs(self.shift)

    def implemented(self, draws: Draws) -> Estimate:
        carrier = draws.carrier
        ideal = Quantiles("normal", draws).values
        rough = approximate(ideal)
        values = carrier.compute("add", carrier.compute("mul", ideal, self.scale), self.shift)
        error: Any = 2 * ((np.abs(rough) + 1) * self.scale + abs(self.shift))
        if self.clip is None:
            return Estimate(values, 0.0, error)

        sizes = carrier.compute("mul", ideal, np.where(rough < 0, -1.0, 1.0))
        excess = approximate(carrier.compute("sub", sizes, self.clip))
        # The ends are atoms, which may lie exactly on a rounding boundary.
        ends = [Fraction(side * self.clip) * Fraction(self.scale) + Fraction(self.shift) for side in (-1, 1)]
        clipped = excess > 0
        values[clipped] = carrier.array(np.array(ends, object))[(rough[clipped] > 0).astype(np.intp)]
        if not carrier.compiled or all(end == float(end) for end in ends):
            error = np.where(excess > (np.abs(rough) + 1) * 2.0**-carrier.bits, 0.0, error)
        return Estimate(values, 0.0, error)

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        z, clip = (np.asarray(x, float) - self.shift) / self.scale, self.clip or math.inf
        return np.where(z < -clip, 0.0, np.where(z >= clip, 1.0, ideal_cdf("normal", z)))
