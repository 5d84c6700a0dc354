"""Whether values lie on a grid beyond chance.

A grid is accepted only if values that fill their type would fit it, or any other that could have been tried,
with a chance below `_CHANCE`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.grids.spacing import Points
from fixedwalk.audits.lattices import EqualPoints, Lattice
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM
from fixedwalk.audits.nulls import Floating, Null

__all__ = ["Sample", "is_shown", "samples", "voters"]

_CHANCE = 1e-9
#: How many distinct values are used from around 0, where floats are finest, and how many from the whole range.
_VOTERS = 2048
#: A normal on fewer points than this step leaves is no rounded normal in any useful sense.
_WIDEST_STEP = {UNIFORM: 1.0, NORMAL: 2.0}


@dataclass(frozen=True)
class Sample:
    """Distinct values, with how often each came, and how far each may be from its point of the grid.

    `own` is their type, and `storage` is a type that they may have had before.
    """

    own: Null
    storage: Null
    x: Floats
    counts: Floats
    errors: Floats

    def where(self, chosen: Any) -> Sample:
        """Return the values that a mask or an index picks."""
        return Sample(self.own, self.storage, self.x[chosen], self.counts[chosen], self.errors[chosen])

    def telling(self, step: float) -> Sample:
        """Return the values that are precise enough to show a lattice of this step."""
        return self.where(Points(self.x, self.errors).tell(step))

    def common(self) -> Points:
        """Return the values without the rare ones, which may be strays."""
        counts = np.sort(self.counts)
        typical = counts[np.cumsum(counts).searchsorted(counts.sum() / 2)]
        common = self.where(self.counts >= typical / 8)
        return Points(common.x, common.errors)


def voters(head: Floats) -> tuple[Floats, Floats]:
    """Return some of the distinct values, and their counts."""
    x, counts = np.unique(head, return_counts=True)
    if x.size >= 12:
        # A generator may replace 0 or 1, or clip its values.
        x, counts = x[1:-1], counts[1:-1]
    chosen = np.zeros(x.size, bool)
    chosen[:: max(x.size // _VOTERS, 1)] = True
    start = max(int(x.searchsorted(0)) - _VOTERS // 2, 0)
    chosen[start : start + _VOTERS] = True
    return x[chosen], counts[chosen].astype(np.float64)


def samples(own: Null, storage: Null, x: Floats, counts: Floats) -> Iterator[Sample]:
    """Yield the values under ever looser ideas of how a point was computed and stored."""
    cells = np.broadcast_to(2 * np.maximum(*storage.halves(x)), x.shape)
    # Subtraction, as in k·step − 4, leaves errors near 0 as large as those of the largest values.
    scale = max(float(np.abs(x).max()), 1.0)
    in_float64 = scale * 2.0**-51
    in_float32 = scale * 2.0**-22
    held_exactly = [np.full(x.size, in_float64)] if storage.widest > 8 * in_float64 else []
    rounded_once = cells / 2 + in_float64
    if isinstance(storage, Floating):
        rounded_twice = 1.5 * cells + in_float64
        ladder = [*held_exactly, rounded_once, rounded_twice, cells + in_float32]
    else:
        from_float32 = rounded_once + np.abs(x) * 2.0**-24
        # Cutting off a uniform's last places only shifts its grid, which needs no more room than rounding does.
        truncated = rounded_once if isinstance(storage, EqualPoints) else cells + in_float64
        ladder = [*held_exactly, rounded_once, from_float32, truncated, truncated + in_float32]
    for errors in ladder:
        yield Sample(own, storage, x, counts, errors)


def _fits(x: Floats, errors: Floats, lattice: Lattice) -> Any:
    return np.abs(x - lattice.rounded(x)) <= errors * (1 + 1e-6)


def _chance_of_fit(sample: Sample, lattice: Lattice, filled_type: Null) -> float:
    """Return the chance that one value which fills a type would fit the lattice."""
    step = 1 / lattice.divisions
    widths = np.maximum(2 * sample.errors, sum(filled_type.halves(sample.x)))
    by_width = float(np.average(np.minimum(widths / step, 1), weights=sample.counts))
    # Where the type's own values keep in step with the lattice, more of them fit. So try those nearby.
    few = sample.where(np.linspace(0, sample.x.size - 1, 64).astype(np.intp))
    nearby = filled_type.rounded((few.x + step * np.linspace(-2, 2, 61)[:, None]).ravel()).reshape(61, -1)
    by_trial = float(np.mean(_fits(nearby, few.errors, lattice)))
    return max(by_width, by_trial)


def is_shown(sample: Sample, lattice: Lattice, tries: float | None = None) -> bool:
    """Tell whether the values lie on the lattice beyond chance. One in a thousand may be off it.

    `tries` counts the lattices that it was picked from, unless it was measured from the values.
    """
    storage = sample.storage
    step = 1 / lattice.divisions
    sample = sample.telling(step)
    if not sample.x.size or step > _WIDEST_STEP[storage.law]:
        return False
    on = sample.where(_fits(sample.x, sample.errors, lattice))
    if on.counts.sum() < 0.999 * sample.counts.sum():
        return False

    points = np.unique(lattice.nearest(on.x))
    # Two codes for one point are a stuck bit, and a single missing code is a hole. Neither is a grid.
    if not isinstance(storage, Floating) and points.size < 0.999 * on.x.size:
        return False
    if isinstance(storage, EqualPoints) and storage.divisions - lattice.divisions < 1.5:
        return False

    # Some fine lattice passes through any few values, however often they come. Repeats count only if it is filled.
    filled = points.size >= (np.ptp(points) + 1) / 2
    fits, trials = (on.counts.sum(), sample.counts.sum()) if filled else (on.x.size, sample.x.size)
    each = max(_chance_of_fit(sample, lattice, filled_type) for filled_type in {sample.own, storage})
    chance = pvalues.at_least(fits, trials, each)
    in_decimals = isinstance(storage, Lattice) and storage.divisions % 10 == 0
    if in_decimals and storage.widest >= sample.own.widest and filled:
        # A point halfway between two codes fits both, as those of k/8 do in one decimal. But it uses only one.
        choices = (np.ptp(points) + 1) * math.log(2 * sample.errors.max() / storage.widest + 1)
        surprise = pvalues.divergence(fits, trials, storage.widest / step)
        chance = min(chance, math.exp(min(choices - surprise, 0)))

    # A measured step and offset can each take as many values as the errors tell apart.
    tries = tries or (8 / float(np.median(sample.errors))) ** 2
    return points.size > 1 and tries * chance < _CHANCE
