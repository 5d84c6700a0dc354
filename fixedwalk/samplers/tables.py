"""Samplers that look their values up in a table."""

from __future__ import annotations

import functools
import hashlib
import math
from fractions import Fraction
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.samplers.base import LAWS, Estimate, Sampler
from fixedwalk.samplers.streams import Draws
from fixedwalk.support.checks import check_choice, check_count, shown
from fixedwalk.support.errors import InputError

__all__ = ["Table", "checked_values", "normal_table"]

#: Values of this size, their squares and the residuals of both are all normal float64 numbers.
_LEAST, _MOST = 1e-60, 1e60


def checked_values(values: Any, law: str, what: str) -> NDArray[np.float64]:
    """Return a user's sampled values as a flat float64 array, refusing what no sampler of `law` may give."""
    try:
        array = np.asarray(values, np.float64).ravel()
    except (TypeError, ValueError):
        raise InputError(f"{what} gave {shown(values)}; it must give real numbers.") from None
    size = np.abs(array)
    wrong = ~((size <= _MOST) & ((size >= _LEAST) | (size == 0)))
    span = f"0 or between {_LEAST:g} and {_MOST:g} in size"
    if law == "uniform":
        wrong |= (array < 0) | (array > 1)
        span = f"0 or between {_LEAST:g} and 1"
    if wrong.any():
        raise InputError(f"{what} gave the value {float(array[wrong][0])!r}; a {law} sampler's must be {span}.")
    return array


def _whole_weights(weights: Any, count: int) -> NDArray[Any]:
    """Scale weights exactly to whole numbers."""
    given = np.asarray(weights).ravel()
    if given.size != count:
        raise InputError(f"a table has {count:,} values and {given.size:,} weights; give one weight for each value.")
    try:
        rough = given.astype(np.float64)
    except (TypeError, ValueError):
        rough = np.array([np.nan])
    if not (np.isfinite(rough).all() and rough.min() >= 0 and rough.max() > 0):
        raise InputError(f"weights={shown(weights)} are not allowed; give finite numbers of at least 0, not all 0.")
    if given.dtype != object and rough.sum() < 2**53 and (rough == np.floor(rough)).all():
        return rough.astype(np.int64)
    exact = [Fraction(*map(int, gmpy2.mpq(weight).as_integer_ratio())) for weight in given.tolist()]
    scale = math.lcm(*{weight.denominator for weight in exact})
    return np.array([int(weight * scale) for weight in exact], object)


class Table(Sampler):
    """Takes each of some float64 values with probability proportional to its weight.

    The value is the table's quantile at a uniform number, and the ideal value is the ideal law's quantile at
    the same number. Weights are taken exactly, and are equal by default.

    >>> Table([-1, 1, 0], [1, 1, 2]).cdf([-1, 0])
    array([0.25, 0.75])
    """

    def __init__(
        self, values: ArrayLike, weights: ArrayLike | None = None, *, law: str = "normal", name: str | None = None
    ) -> None:
        self.law = check_choice("law", law, LAWS)
        given = checked_values(values, law, "the table")
        if not given.size:
            raise InputError("the table is empty; give at least one value.")
        whole = np.ones(given.size, np.int64) if weights is None else _whole_weights(weights, given.size)
        order = np.argsort(given, kind="stable")
        order = order[whole[order] > 0]
        last = np.append(np.diff(given[order]) != 0, True)
        #: The distinct values, in increasing order.
        self.values: NDArray[np.float64] = given[order][last]
        #: Running totals of whole-number weights.
        self.totals: NDArray[Any] = np.cumsum(whole[order])[last]
        self._edges = np.append(0.0, np.asarray(self.totals / self.totals[-1], np.float64))
        self.values.flags.writeable = self.totals.flags.writeable = False
        self._equally_likely = bool((np.diff(self.totals) == self.totals[0]).all())
        self._name = name

    @functools.cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self.values.tobytes() + self._edges.tobytes()).hexdigest()[:8]

    @property
    def name(self) -> str:
        return self._name or f"table of {self.values.size:,} values ({self._digest})"

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """Each value's probability, to float64 accuracy."""
        return np.asarray(np.diff(self.totals, prepend=0) / self.totals[-1], np.float64)

    @property
    def symmetric(self) -> bool:
        weights = np.diff(self.totals, prepend=0)
        return np.array_equal(self.values, -self.values[::-1]) and np.array_equal(weights, weights[::-1])

    @property
    def envelope(self) -> tuple[float, float]:
        return 0.0, float(max(-self.values[0], self.values[-1]))

    def __repr__(self) -> str:
        return f"Table({self.values.size:,} {self.law} values, {self._digest})"

    def implemented(self, draws: Draws) -> Estimate:
        u = draws.uniform(None)
        if not draws.carrier.compiled:
            ranks = np.frompyfunc(lambda x: int(gmpy2.mpq(x) * int(self.totals[-1])), 1, 1)(u)
            index = np.searchsorted(self.totals, ranks.astype(self.totals.dtype), side="right")
            return Estimate(draws.carrier.array(self.values[index]), 0.0, 0.0)
        rough = approximate(u)
        if self._equally_likely:
            index = np.minimum((rough * len(self.values)).astype(np.intp), len(self.values) - 1)
        else:
            index = np.searchsorted(self._edges[1:-1], rough, side="right")
        clear = np.minimum(rough - self._edges[index], self._edges[index + 1] - rough) > 2.0**-50
        return Estimate(draws.carrier.array(np.where(clear, self.values[index], np.nan)), 0.0, 0.0)

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(self._edges[np.searchsorted(self.values, np.asarray(x, float), side="right")])


def normal_table(bits: int = 8) -> Table:
    """Return a table of ``2**bits`` equally likely entries: the normal's mean within each of as many cells.

    Entries are rounded to 32 fraction bits, so that they do not depend on a library's last digit.
    """
    from scipy.special import ndtri

    cells = 2 ** check_count("bits", bits, most=20)
    density = np.exp(-0.5 * ndtri(np.arange(cells // 2 + 1) / cells) ** 2) / math.sqrt(2 * math.pi)
    half = np.ldexp(np.rint(np.ldexp(np.diff(density) * cells, 32)), -32)
    return Table(np.concatenate([-half, half]), name=f"table:{bits}")
