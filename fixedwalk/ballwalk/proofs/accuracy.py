"""How close each sampler provably stays to the ideal value that it is coupled to, before a format rounds it.

Call everything inside `fixedwalk.ballwalk.proofs.roundoff.working_context`.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import gmpy2
import numpy as np
from gmpy2 import mpfr
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import MAX_BITS, FixedFormat
from fixedwalk.ballwalk.proofs.roundoff import Real, power
from fixedwalk.samplers.base import Sampler
from fixedwalk.samplers.ideal import Exact, Rounded
from fixedwalk.samplers.normal import BoxMuller, Distorted, InverseCDF, SumOfUniforms
from fixedwalk.samplers.tables import Table
from fixedwalk.samplers.uniform import Grid, Midpoints, ModuloBias, Tilted

__all__ = ["DEEPEST", "Accuracy", "AccuracyCurve", "accuracy_curve", "least", "normal_tail"]

#: The normal's tail beyond this is below 2**-10000, and so below the error of any format or sampler.
DEEPEST = 120.0
#: Allowed, absolutely and relatively, for a quantile or a probability computed in float64.
_FLOAT_SLACK = 2.0**-36


class Accuracy(NamedTuple):
    """A value is within `error` of the ideal one, except with probability `failure`."""

    error: Real
    failure: Real


@dataclass(frozen=True)
class AccuracyCurve:
    """A sampler's accuracies.

    Attributes
    ----------
    at
        From a depth z between 1 and `DEEPEST` to an accuracy that fails about as often as abs(N(0,1)) exceeds z.
    group
        This many neighbouring values fail together, and the error is their Euclidean one.
    grid
        A format that holds every value, if one is known.
    """

    at: Callable[[float], Accuracy]
    group: int = 1
    grid: FixedFormat | None = None

    @staticmethod
    def exact() -> AccuracyCurve:
        """Return the curve of a perfect sampler."""
        return _always(0)

    def best(self, weight: Real) -> Accuracy:
        """Return the accuracy with about the least ``weight·error + failure``."""

        def cost(depth: float) -> Real:
            error, failure = self.at(depth)
            return weight * error + failure

        return self.at(least(cost, 1.0, DEEPEST))


def least(cost: Callable[[float], Real], low: float, high: float) -> float:
    """Find the minimum of a function that falls and then rises, by golden sections. Ties go to the left."""
    share = (math.sqrt(5) - 1) / 2
    left, right = high - share * (high - low), low + share * (high - low)
    at_left, at_right = cost(left), cost(right)
    while high - low > 0.002:
        if at_left <= at_right:
            high, right, at_right = right, left, at_left
            left = high - share * (high - low)
            at_left = cost(left)
        else:
            low, left, at_left = left, right, at_right
            right = low + share * (high - low)
            at_right = cost(right)
    return left if at_left <= at_right else right


def _density(z: Real) -> Real:
    return gmpy2.exp(mpfr(z) * z / -2) / math.sqrt(2 * math.pi)


def normal_tail(z: Real) -> Real:
    """Bound the chance that abs(N(0,1)) exceeds z, by Sampford's bound on Mills's ratio."""
    if z <= 0:
        return mpfr(1)
    z = mpfr(min(z, 1000))
    return min(8 * _density(z) / (3 * z + gmpy2.sqrt(z * z + 8)), mpfr(1))


def _always(error: Real, grid_bits: int | None = None) -> AccuracyCurve:
    grid = None if grid_bits is None or grid_bits > MAX_BITS else FixedFormat(64, grid_bits)
    return AccuracyCurve(lambda _: Accuracy(mpfr(error), mpfr(0)), grid=grid)


def _inverse_cdf(sampler: InverseCDF) -> AccuracyCurve:
    half = power(-sampler.width - 1)

    def at(z: float) -> Accuracy:
        # The density at a quantile is concave in its tail probability, and the cell's midpoint is at most `half`
        # further out than z. So between the two the density is at least density(z) − half·density(z)/tail(z), and
        # Birnbaum's bound on Mills's ratio limits that quotient.
        lowest = _density(z) - half * (z + math.sqrt(z * z + 4)) / 2
        return Accuracy(half / lowest if lowest > 0 else mpfr("inf"), normal_tail(z))

    return AccuracyCurve(at)


def _box_muller(sampler: BoxMuller) -> AccuracyCurve:
    cell = power(-sampler.width)

    def at(z: float) -> Accuracy:
        # The radius has slope 1/(u·radius), which is at most 1/(low·z·(1 − high)) for u from `low` to 1 − `high`.
        low = gmpy2.exp(mpfr(z) * z / -2)
        high = (low * z) ** 2 / 2
        return Accuracy(cell / (2 * low * z * (1 - high)) + math.pi * cell * z, low + high + cell)

    return AccuracyCurve(at, group=2)


def _distorted(sampler: Distorted) -> AccuracyCurve:
    def at(z: float) -> Accuracy:
        kept = mpfr(min(z, sampler.clip or z))
        return Accuracy(z - kept + abs(mpfr(sampler.scale) - 1) * kept + abs(sampler.shift), normal_tail(z))

    return AccuracyCurve(at)


def _modulo(sampler: ModuloBias) -> AccuracyCurve:
    # The CDF is furthest ahead at the last residue that comes once too often.
    modulus = sampler.modulus
    favoured = 2**sampler.bits % modulus
    return _always(mpfr(2**sampler.bits + favoured * (modulus - favoured)) / (modulus << sampler.bits))


def _from_cells(errors: NDArray[np.float64], masses: NDArray[np.float64]) -> AccuracyCurve:
    """Return the curve of a coupling that errs by at most `errors` on cells of these `masses`."""
    order = np.argsort(-errors)
    errors = errors[order] * (1 + _FLOAT_SLACK) + _FLOAT_SLACK
    worse = np.append(0.0, np.cumsum(masses[order])[:-1]) * (1 + 2.0**-22) + 1e-300

    def at(z: float) -> Accuracy:
        allowed = max(normal_tail(z), mpfr(1e-300))
        return Accuracy(mpfr(errors[np.searchsorted(worse, float(allowed), side="right") - 1]), allowed)

    return AccuracyCurve(at)


@functools.lru_cache(maxsize=16)
def _sum_of_uniforms(sampler: SumOfUniforms) -> AccuracyCurve:
    from scipy.special import ndtri

    # Both sides rise together and are symmetric, so the ends of a cell in the lower half bound the error in it.
    values = np.linspace(-math.sqrt(3 * sampler.terms), 0, 2**15 + 1)
    below = np.append(0.0, sampler.cdf(values[1:]))
    ideal = ndtri(below)
    return _from_cells(np.maximum(ideal[1:] - values[:-1], values[1:] - ideal[:-1]), 2 * np.diff(below))


_TABLES: weakref.WeakKeyDictionary[Table, AccuracyCurve] = weakref.WeakKeyDictionary()


def _table(table: Table) -> AccuracyCurve:
    if table not in _TABLES:
        _TABLES[table] = (_normal_table if table.law == "normal" else _uniform_table)(table)
    return _TABLES[table]


def _uniform_table(table: Table) -> AccuracyCurve:
    edges = np.append(0.0, table.cdf(table.values))
    return _always(np.maximum(table.values - edges[:-1], edges[1:] - table.values).max() + 2.0**-50)


def _normal_table(table: Table) -> AccuracyCurve:
    from scipy.special import ndtri

    values, masses = table.values, table.probabilities
    total = table.totals[-1]
    below = np.asarray(table.totals[:-1] / total, np.float64)
    above = np.asarray((total - table.totals[:-1]) / total, np.float64)
    inner_edges = np.where(below < above, ndtri(below), -ndtri(above))

    # The end cells are unbounded, so their far parts are cut into ever smaller slices.
    shrinking = np.append(2.0 ** -np.arange(0, 200, 0.25), 0.0)
    lower_tail = min(masses[0], 0.25) * shrinking
    upper_tail = min(masses[-1], 0.25) * shrinking
    edges = np.concatenate([[ndtri(lower_tail[0])], inner_edges, [-ndtri(upper_tail[0])]])
    masses[0] -= lower_tail[0]
    masses[-1] -= upper_tail[0]

    cells = [(values, edges), (values[0], ndtri(lower_tail)), (values[-1], -ndtri(upper_tail))]
    errors = [np.maximum(abs(value - ends[:-1]), abs(value - ends[1:])) for value, ends in cells]
    return _from_cells(np.concatenate(errors), np.concatenate([masses, -np.diff(lower_tail), -np.diff(upper_tail)]))


_CURVES: dict[type, Callable[[Any], AccuracyCurve]] = {
    Exact: lambda sampler: AccuracyCurve.exact(),
    Rounded: lambda sampler: _always(power(-sampler.width - 1), sampler.width),
    InverseCDF: _inverse_cdf,
    BoxMuller: _box_muller,
    SumOfUniforms: _sum_of_uniforms,
    Distorted: _distorted,
    Table: _table,
    Grid: lambda sampler: _always(power(-sampler.width), sampler.width),
    Midpoints: lambda sampler: _always(power(-sampler.width - 1), sampler.width + 1),
    ModuloBias: _modulo,
    Tilted: lambda sampler: _always(mpfr(abs(sampler.tilt)) / 4),
}


def accuracy_curve(sampler: Sampler) -> AccuracyCurve | None:
    """Return a sampler's curve, or None if its law is unknown. A subclass may draw otherwise, and so has none.

    A uniform sampler's accuracy is the same at every depth, and never fails.
    """
    make = _CURVES.get(type(sampler))
    return None if make is None else make(sampler)
