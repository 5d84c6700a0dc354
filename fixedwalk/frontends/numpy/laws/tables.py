"""Poisson and binomial draws with plain parameters, by inverting a table of the law.

Each entry of a table is a cumulative probability, found in integers and rounded to float64. So the distribution
function of the ideal side is off by less than 2**-53.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.frontends.numpy.generator import SimulatedGenerator
from fixedwalk.frontends.numpy.laws.uniforms import below_one
from fixedwalk.frontends.tracing.elementwise import compare, noted, where
from fixedwalk.frontends.tracing.indexing import get

__all__ = ["Binomial", "Poisson", "from_tables"]

#: The tables of one draw have at most this many entries in all. Each takes about a microsecond to find.
_MOST_ENTRIES = 2**16
#: The weight of a table's first count. The later ones are rounded down to whole numbers.
_FIRST_WEIGHT = 2**128


def _likely(mean: float, variance: float) -> range:
    """Return counts outside of which, by Bernstein's inequality, lies a chance below 2**-68."""
    reach = math.ceil(10 * math.sqrt(variance)) + 32
    return range(max(math.floor(mean) - reach, 0), math.ceil(mean) + reach + 1)


@dataclass(frozen=True)
class Poisson:
    """A Poisson law."""

    lam: float

    @property
    def counts(self) -> range:
        """The counts that a table covers."""
        return _likely(self.lam, self.lam)

    def ratio(self, k: int) -> tuple[int, int]:
        """Return the numerator and the denominator of P(k + 1)/P(k)."""
        numerator, denominator = self.lam.as_integer_ratio()
        return numerator, denominator * (k + 1)


@dataclass(frozen=True)
class Binomial:
    """A binomial law with p at most ½."""

    n: int
    p: float

    @property
    def counts(self) -> range:
        """The counts that a table covers."""
        likely = _likely(self.n * self.p, self.n * self.p * (1 - self.p))
        return range(likely.start, min(likely.stop, self.n + 1))

    def ratio(self, k: int) -> tuple[int, int]:
        """Return the numerator and the denominator of P(k + 1)/P(k)."""
        numerator, denominator = self.p.as_integer_ratio()
        return numerator * (self.n - k), (denominator - numerator) * (k + 1)


@functools.lru_cache(maxsize=64)
def _cumulative(laws: tuple[Poisson | Binomial, ...]) -> NDArray[np.float64]:
    """Return a row for each law, filled up with ones to a width that is a power of two."""
    table = np.ones((len(laws), max(len(law.counts) for law in laws)))
    for row, law in zip(table, laws, strict=True):
        weights = [_FIRST_WEIGHT]
        for numerator, denominator in map(law.ratio, law.counts[:-1]):
            weights.append(weights[-1] * numerator // denominator)
        total = sum(weights)
        row[: len(weights)] = [partial / total for partial in itertools.accumulate(weights)]

    needed = int((table < 1).sum(axis=1).max()) + 1
    width = 1 << max(needed - 1, 1).bit_length()
    return np.pad(table[:, :needed], [(0, 0), (0, width - needed)], constant_values=1.0)


def from_tables(rng: SimulatedGenerator, kind: Any, parameters: Sequence[Any], shape: tuple[int, ...]) -> Any:
    """Draw from laws of one kind, given arrays of their parameters. Return None if the tables would be too large."""
    parameters = np.broadcast_arrays(*parameters)
    settings = list(zip(*(x.ravel().tolist() for x in parameters), strict=True))
    numbers = {setting: number for number, setting in enumerate(dict.fromkeys(settings))}
    if not 0 < len(numbers) <= _MOST_ENTRIES:
        return None
    laws = tuple(itertools.starmap(kind, numbers))
    if len(laws) * max(len(law.counts) for law in laws) > _MOST_ENTRIES:
        return None

    table = _cumulative(laws)
    width = table.shape[1]
    rows = np.reshape([numbers[setting] for setting in settings], parameters[0].shape)
    u = below_one(rng, shape)

    # Bisect each row for its first entry above u.
    place, stride = rows * width, width // 2
    while stride:
        passed = compare("less_equal", get(table.ravel(), place + (stride - 1)), u)
        place = place + where(passed, stride, 0)
        stride //= 2
    first_counts = np.array([law.counts.start for law in laws])
    return noted(place + (first_counts[rows] - rows * width))
