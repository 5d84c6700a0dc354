"""Imperfect U(0,1) samplers. Each is an increasing function of the ideal value, which couples the two."""

from __future__ import annotations

from dataclasses import dataclass

import gmpy2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.samplers.base import BitSampler, Estimate, Quantiles, Sampler
from fixedwalk.samplers.streams import Draws
from fixedwalk.support.checks import check_count, check_real

__all__ = ["Grid", "Midpoints", "ModuloBias", "Tilted"]


def _lattice_cdf(x: ArrayLike, bits: int, offset: float) -> NDArray[np.float64]:
    cells = 2.0 ** min(bits, 900)
    return np.asarray(np.clip((np.floor(np.asarray(x, float) * cells - offset) + 1) / cells, 0, 1))


@dataclass(frozen=True)
class Grid(BitSampler):
    """k·2**-bits for a fair whole number k below 2**bits. Zero occurs and one does not."""

    law = "uniform"
    label = "grid"

    def implemented(self, draws: Draws) -> Estimate:
        return Quantiles("uniform", draws, self.width, midpoint=False)

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        return _lattice_cdf(x, self.width, 0.0)


@dataclass(frozen=True)
class Midpoints(BitSampler):
    """(k + ½)·2**-bits for a fair whole number k below 2**bits."""

    law = "uniform"
    label = "midpoints"

    def implemented(self, draws: Draws) -> Estimate:
        return Quantiles("uniform", draws, self.width)

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        return _lattice_cdf(x, self.width, 0.5)


@dataclass(frozen=True)
class ModuloBias(Sampler):
    """The law of ``(k % modulus) / modulus`` for a fair k of `bits` bits: low residues come once too often."""

    modulus: int = 1000
    bits: int = 15

    law = "uniform"

    def __post_init__(self) -> None:
        object.__setattr__(self, "bits", check_count("bits", self.bits, most=52))
        object.__setattr__(self, "modulus", check_count("modulus", self.modulus, least=2, most=2**self.bits))

    @property
    def name(self) -> str:
        return f"modulo:{self.modulus},{self.bits}"

    def implemented(self, draws: Draws) -> Estimate:
        rank = np.ldexp(approximate(draws.uniform(self.bits, midpoint=False)), self.bits).astype(np.int64)
        share, favoured = divmod(2**self.bits, self.modulus)
        residue = np.maximum(rank // (share + 1), (rank - favoured) // share)
        if draws.carrier.compiled:
            return Estimate(draws.carrier.compute("div", residue.astype(np.float64), float(self.modulus)), 1.0, 0.0)
        return Estimate(np.frompyfunc(gmpy2.mpq, 2, 1)(residue, self.modulus), 0.0, 0.0)

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        share, favoured = divmod(2**self.bits, self.modulus)
        nearest = np.rint(np.asarray(x, float) * self.modulus)
        residues = np.clip(nearest + (nearest / self.modulus <= x), 0, self.modulus)
        return np.asarray((residues * share + np.minimum(residues, favoured)) / 2**self.bits)


@dataclass(frozen=True)
class Tilted(Sampler):
    """The law with density 1 + tilt·(2x − 1) on [0, 1]."""

    tilt: float = 0.01

    law = "uniform"

    def __post_init__(self) -> None:
        object.__setattr__(self, "tilt", check_real("tilt", self.tilt, above=-1, below=1))

    @property
    def name(self) -> str:
        return f"tilted:{self.tilt!r}"

    def implemented(self, draws: Draws) -> Estimate:
        do, u = draws.carrier.compute, draws.uniform(None)
        # The root of tilt·x² + (1 − tilt)·x = u, in the form that does not cancel for small tilts.
        flat = do("sub", 1.0, self.tilt)
        root = do("sqrt", do("add", do("mul", flat, flat), do("mul", u, 4 * self.tilt)))
        return Estimate(do("div", do("add", u, u), do("add", flat, root)), 4 / (1 - abs(self.tilt)), 1.0)

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        inside = np.clip(np.asarray(x, float), 0, 1)
        return np.asarray(inside * (1 - self.tilt + self.tilt * inside))
