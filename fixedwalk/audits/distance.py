"""Limits on the Prohorov distance of a stream's law, from a fine histogram of its values."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.grid_nulls import GridNull
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM, Law
from fixedwalk.audits.nulls import Null
from fixedwalk.distances.confidence import clopper_pearson_upper, dkw_margin
from fixedwalk.distances.line import levy, prohorov_line

__all__ = ["DistanceLimits", "FineHistogram", "SampledDistance"]

#: The usual confidence of upper limits. A lower limit claims harm, so it takes the audit's own budget.
_UPPER_ERROR = 0.05


@dataclass(frozen=True)
class DistanceLimits:
    """Limits on the Prohorov distance ϱ₁ from the ideal law. A confidence of 1 means proved."""

    lower: float
    upper: float
    lower_confidence: float = 1.0
    upper_confidence: float = 1.0


class FineHistogram:
    """Counts of values rounded to multiples of 2^-`bits`. NaN and values far outside count as infinite."""

    def __init__(self, law: Law, bits: int) -> None:
        self.step = 2.0**-bits
        self._low, high = (-9, 9) if law is NORMAL else (-1, 2)
        self._counts = np.zeros(((high - self._low) << bits) + 1)

    def add(self, x: Floats, weights: Floats | float = 1.0) -> None:
        """Count more values."""
        with np.errstate(over="ignore", invalid="ignore"):
            index = x * (1 / self.step)
        index += 0.5 - self._low / self.step
        if not 0 <= index.min() <= index.max() < self._counts.size:
            index = np.maximum(np.fmin(index, self._counts.size - 1), 0)
        np.add.at(self._counts, index.astype(np.intp), weights)

    def atoms(self) -> tuple[Floats, Floats]:
        """Return the points that hold any values, each within half a step of them, and their counts."""
        index = np.flatnonzero(self._counts)
        points = self._low + index * self.step
        points[index == 0], points[index == self._counts.size - 1] = -np.inf, np.inf
        return points, self._counts[index]


def _from_reach(law: Law, lowest: float, highest: float, unseen: float) -> float:
    """Bound the distance below, given that a mass of at most `unseen` lies beyond each extreme."""
    trial = np.geomspace(1e-12, 1, 2000)
    missing = np.maximum(law.cdf(lowest - trial) - unseen, 0)
    missing += np.maximum(1 - law.cdf(highest + trial) - unseen, 0)
    return float(trial[missing > trial].max(initial=0))


def _from_lattice(null: Null, head: Floats, error: float) -> float:
    """Bound the distance below by the ideal mass that is far from every point of a lattice."""
    if not isinstance(null, GridNull) or null.storage.divisions > 2**40:
        return 0.0
    divisions = null.storage.divisions
    index = head * divisions - null.storage.offset
    strays = int(np.count_nonzero(np.abs(index - np.rint(index)) > 2.0**-10))
    # The lattice was chosen from the data, out of fewer than 2^70 that differ by that much.
    held = 1 - clopper_pearson_upper(strays, head.size, 0.5) * 2 - 4 * math.log(2**70 / error) / head.size
    # Within ε of the lattice lies a mass of at most 2ε/h, with a share more for a normal's curve.
    density = 2 * divisions + 1.6 if null.law is NORMAL else 2 * math.ceil(divisions)
    return max((held - 2.0**-10 * density / divisions) / (density + 1), 0.0)


class SampledDistance:
    """Limits for a stream that starts with `size` values. Laws that are not standard are measured through their CDF."""

    def __init__(self, law: Law, size: int) -> None:
        self._direct = law.standard
        self._law = law if law.standard else UNIFORM
        # The step is small beside the sampling error, up to 10⁸ values.
        self._histogram = FineHistogram(self._law, min(size.bit_length() // 2 + 4, 13 if law is NORMAL else 14))

    def add(self, x: Floats, u: Floats) -> None:
        """Count values, of which the possible ones have the uniforms `u`."""
        self._histogram.add(x if self._direct else np.append(u, np.full(x.size - u.size, np.inf)))

    def limits(self, null: Null, head: Floats, reach: tuple[float, float], false_alarm: float) -> DistanceLimits:
        """Return confidence limits that hold if the values are independent."""
        points, counts = self._histogram.atoms()
        total = int(counts.sum())
        law, rounding = self._law, self._histogram.step / 2
        error = max(false_alarm / 4, 1e-15)

        upper = prohorov_line(points, law.name, weights=counts) + rounding + dkw_margin(total, _UPPER_ERROR, sides=1)
        lower = max(
            levy(points, law.name, weights=counts) - rounding - dkw_margin(total, error),
            _from_reach(law, *reach, clopper_pearson_upper(0, total, 1 - error)) if self._direct else 0.0,
            _from_lattice(null, head, error),
        )
        return DistanceLimits(lower, min(upper, 1.0), 1 - false_alarm, 1 - _UPPER_ERROR)
