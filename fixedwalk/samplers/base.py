"""What a sampler is, and how its values are correctly rounded into a format."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.arithmetic.carriers.base import NO_NOISE, Array, Carrier, approximate, in_doubt
from fixedwalk.arithmetic.formats import MAX_BITS
from fixedwalk.arithmetic.rounding import UNROUNDED, Rounding
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.arithmetic.simd.memory import aligned_empty
from fixedwalk.samplers.philox import Source
from fixedwalk.samplers.rounded_normals import SCRATCH_SHAPE, fill_normals
from fixedwalk.samplers.streams import Addresses, Draws, Purpose
from fixedwalk.support.checks import check_count, seed_from

__all__ = ["LAWS", "BitSampler", "Estimate", "Quantiles", "Sampler", "rounded_values"]

LAWS = ("normal", "uniform")


class Estimate:
    """Values that err by at most ``2**-bits·(relative·abs(values) + absolute)``, for the carrier's `bits`.

    NaN asks for a wider carrier.
    """

    def __init__(self, values: Array, relative: float = 1.0, absolute: Any = 0.25) -> None:
        self.values = values
        self.relative = relative
        self.absolute = absolute

    def rounded(self, carrier: Carrier, rounding: Rounding, noise: Array | None = None) -> tuple[Array, int, int]:
        """Do as `Carrier.enclose`."""
        return carrier.enclose(rounding, self.values, self.relative, self.absolute, noise)


class Quantiles(Estimate):
    """A law's quantiles at some draws, or in their cells of `bits` bits: at the midpoints, or else at the lower ends.

    They are computed only when they are read, since a kernel can draw and round them in one go from their `source`.
    A normal's quantiles are taken lower by `drop`.
    """

    def __init__(
        self, law: str, draws: Draws, bits: int | None = None, *, midpoint: bool = True, drop: Any = 0.0
    ) -> None:
        self.law = law
        self.drop = drop
        self._draws = draws
        self._bits = bits
        self._midpoint = midpoint
        if law == "normal":
            self.relative, self.absolute = 1.0, 0.25
        else:
            self.relative, self.absolute = (0.0, 0.0) if draws.holds(bits) else (1.0, 2.0**-40)

    @property
    def source(self) -> Source:
        """Where their uniform numbers come from."""
        return self._draws.source(self._bits, midpoint=self._midpoint)

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        normal = self.law == "normal"
        uniforms = self._draws.uniform(self._bits, midpoint=self._midpoint, folded=normal)
        if self.drop:
            # A signed tail falls as its uniform number rises.
            uniforms = self._draws.carrier.compute("add", uniforms, self.drop)
        return self._draws.carrier.compute("quantile", uniforms) if normal else uniforms

    def rounded(self, carrier: Carrier, rounding: Rounding, noise: Array | None = None) -> tuple[Array, int, int]:
        draws = self._draws
        if self.law != "normal" or not draws.plain:
            return super().rounded(carrier, rounding, noise)
        out = aligned_empty((draws.positions, len(draws.addresses)))
        tally = np.zeros((2, WIDTH), np.uint32)
        errors = self.relative * 2.0**-carrier.bits, self.absolute * 2.0**-carrier.bits
        words = NO_NOISE if noise is None else np.ascontiguousarray(noise)
        scratch = aligned_empty(SCRATCH_SHAPE)
        fill_normals(self.source, float(self.drop), rounding.record, tally, errors, words, scratch, out)
        overflows, doubts = tally.sum(axis=1).tolist()
        return out, overflows, doubts


class Sampler(ABC):
    """A function from fair random bits to an imperfect N(0,1) or U(0,1) value, coupled to an exact one."""

    #: ``normal`` or ``uniform``: the law that the sampler imitates.
    law: str
    #: The ideal side loses about this many more bits than one operation would.
    lost_bits: ClassVar[int] = 0

    @property
    @abstractmethod
    def name(self) -> str:
        """The sampler as the command line spells it."""

    @abstractmethod
    def implemented(self, draws: Draws) -> Estimate:
        """Return the sampler's values, before a format rounds them."""

    @abstractmethod
    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the probability of a value at most x, before a format rounds it, in float64."""

    def ideal(self, draws: Draws) -> Estimate:
        """Return the coupled values, whose law is exactly N(0,1) or U(0,1)."""
        return Quantiles(self.law, draws)

    @property
    def symmetric(self) -> bool:
        """Whether a vector of values and its negative are known to have the same law."""
        return self.law == "normal"

    @property
    def envelope(self) -> tuple[float, float]:
        """(a, b) such that values are at most about a·abs(ideal) + b in size. It sizes integer parts."""
        return 1.0, 0.25

    def at_width(self, bits: int) -> Self:
        """Return the sampler as a machine of this width runs it."""
        return self

    def draw(self, count: int, *, bits: int = 24, rng: Any = None, start: int = 0) -> NDArray[np.float64]:
        """Return values `start` to ``start + count`` of the stream that a seed gives, as float64.

        `bits` is the width of a sampler that was given none.
        """
        count, start = check_count("count", count, least=0), check_count("start", start, least=0)
        addresses = Addresses.of(seed_from(rng), 0, np.arange(start // 4, (start + count) // 4 + 1))
        draws = Draws(addresses, Purpose.NORMAL if self.law == "normal" else Purpose.UNIFORM, 4)
        values, _ = rounded_values(self.at_width(bits).implemented, draws, UNROUNDED)
        return approximate(values).T.ravel()[start % 4 :][:count]

    def __str__(self) -> str:
        return self.name


@dataclasses.dataclass(frozen=True)
class BitSampler(Sampler):
    """A sampler with a width, which by default follows the machine's."""

    bits: int | None = None

    label: ClassVar[str]
    least_bits: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if self.bits is not None:
            object.__setattr__(self, "bits", check_count("bits", self.bits, least=self.least_bits, most=2 * MAX_BITS))

    @property
    def name(self) -> str:
        return self.label if self.bits is None else f"{self.label}:{self.bits}"

    @property
    def width(self) -> int:
        """The width, which `at_width` must have settled."""
        if self.bits is None:
            raise TypeError(f"the sampler {self.name} has no width yet; give bits=, or call at_width")
        return self.bits

    def at_width(self, bits: int) -> Self:
        return dataclasses.replace(self, bits=max(bits, self.least_bits)) if self.bits is None else self


def rounded_values(
    side: Callable[[Draws], Estimate], draws: Draws, rounding: Rounding, noise: Array | None = None
) -> tuple[Array, int]:
    """Round a sampler's `implemented` or `ideal` values correctly, and count the overflows.

    Values too near a rounding boundary to call are evaluated again, from the same bits, in ever wider carriers.
    """
    carrier = draws.carrier
    values, overflows, doubts = side(draws).rounded(carrier, rounding, noise)
    if doubts:
        which = in_doubt(values)
        again = draws.only(which, carrier.wider(doubts))
        better, more = rounded_values(side, again, rounding, None if noise is None else noise[which][None])
        values[which] = carrier.array(better[0])
        overflows += more
    return values, overflows
