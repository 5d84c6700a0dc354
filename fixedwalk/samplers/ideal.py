"""Samplers that are the ideal law itself, as it is or on a grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.arithmetic.carriers.compiled import CompiledCarrier
from fixedwalk.arithmetic.formats import MAX_BITS, FixedFormat
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.samplers.base import LAWS, BitSampler, Estimate, Sampler
from fixedwalk.samplers.streams import Draws
from fixedwalk.support.checks import check_choice, check_count

__all__ = ["Exact", "Rounded", "ideal_cdf", "ideal_twin"]


def ideal_cdf(law: str, x: ArrayLike) -> NDArray[np.float64]:
    """Return the CDF of N(0,1) or U(0,1)."""
    from scipy.special import ndtr

    return np.asarray(ndtr(x) if law == "normal" else np.clip(np.asarray(x, float), 0, 1))


@dataclass(frozen=True)
class Exact(Sampler):
    """The ideal law. Only the row's format rounds it, so arithmetic can be studied alone."""

    law: str = "normal"

    def __post_init__(self) -> None:
        check_choice("law", self.law, LAWS)

    @property
    def name(self) -> str:
        return "exact"

    def implemented(self, draws: Draws) -> Estimate:
        return self.ideal(draws)

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        return ideal_cdf(self.law, x)


@dataclass(frozen=True)
class _Twin(Sampler):
    """The exact values that a sampler with a coupling of its own pairs with its draws."""

    sampler: Sampler

    def __post_init__(self) -> None:
        vars(self).update(law=self.sampler.law, lost_bits=self.sampler.lost_bits)

    @property
    def name(self) -> str:
        return f"ideal twin of {self.sampler}"

    def ideal(self, draws: Draws) -> Estimate:
        return self.sampler.ideal(draws)

    implemented = ideal

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        return ideal_cdf(self.law, x)


def ideal_twin(sampler: Sampler) -> Sampler:
    """Return a sampler of the ideal law, whose values are coupled to those of the given one where they can be."""
    return Exact(sampler.law) if type(sampler).ideal is Sampler.ideal else _Twin(sampler)


@dataclass(frozen=True)
class Rounded(BitSampler):
    """The ideal law rounded to the nearest multiple of ``2**-bits``."""

    law: str = "normal"

    label = "rounded"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("bits", self.bits or 1, most=MAX_BITS)
        check_choice("law", self.law, LAWS)

    def implemented(self, draws: Draws) -> Estimate:
        carrier, grid = draws.carrier, Rounding(FixedFormat(8, self.width))
        ideal = self.ideal(draws)
        if isinstance(carrier, CompiledCarrier) and not carrier.holds(grid):
            # The carrier cannot hold this grid, so the ideal values stand in, with a wider error.
            return Estimate(ideal.values, 2.0, 1.0 + 2.0 ** (carrier.bits - self.width))
        return Estimate(ideal.rounded(carrier, grid)[0], 0.0, 0.0)

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        cells = 2.0 ** min(self.width, 900)
        return ideal_cdf(self.law, (np.floor(np.asarray(x, float) * cells) + 0.5) / cells)
