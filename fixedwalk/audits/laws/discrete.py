"""Discrete laws: a table of values and their masses, equally likely integers, and laws too wide for a table."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from fixedwalk.audits.findings import Floats, percent
from fixedwalk.audits.laws.family import ScipyLaw
from fixedwalk.audits.laws.standard import Law
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["Discrete", "EqualIntegers", "ScipyIntegers", "Tabled"]

_MOST_TABLED = 1 << 16
#: A table leaves out the values at its ends that are rarer than this.
_NEGLIGIBLE = 1e-20
#: A law is tabled if the table holds all but this share of it.
_MOST_BEYOND = 1e-4
#: A wide law's low bit counts as fair if its period holds at most this mass. No test sees so little in 2²⁰ values.
_FAIR_PERIOD, _MOST_FAIR_BITS = 2.0**-14, 8
#: Where SciPy knows only a law's masses, at most this many are added up.
_MOST_SUMMED = 1 << 22
#: Adding stops once the rest of the law is lighter than this, which is about the error of the sum.
_UNSUMMED = 1e-9


class Discrete(Law):
    """A law whose values each have a mass."""

    #: Set where the values are equally likely integers: the least, and how many there are.
    equal_range: tuple[int, int] | None = None
    #: The least gap between values.
    step = 1.0

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """Return Pr[X < x] and Pr[X = x] for possible values."""
        raise NotImplementedError

    def cdf(self, x: Any, shift: Any = 0.0) -> Floats:
        return np.asarray(np.add(*self.cells(x)))

    def keys(self, x: Floats) -> Floats:
        """Return the law's own form of possible values."""
        return x + 0.0

    def possible(self, x: Floats) -> Any:
        return super().possible(x) & (x == np.rint(x))

    def place(self, x: float, digits: int = 3) -> str:
        return f"{x:,.17g}" if x % 1 == 0 else f"{x:.15g}"


class Tabled(Discrete):
    """A law given by increasing `values` and their `masses`.

    If it is cut from a `whole` law, the first and the last value stand for all beyond them too.
    """

    def __init__(self, name: str, values: Floats, masses: Floats, whole: Law | None = None) -> None:
        if values.size < 2:
            raise InputError(
                Option("law", name), " has only one value, so there is nothing to test; check its parameters."
            )
        self.name = name
        self.values = values
        self.masses = masses / masses.sum()
        #: The mass below each value, and 1.
        self.edges = np.minimum(np.append(0.0, np.cumsum(self.masses)), 1.0)
        self.support = whole.support if whole else (values[0], values[-1])
        self.mean = whole.mean if whole else float(self.masses @ values)
        self.deviation = whole.deviation if whole else math.sqrt(self.masses @ (values - self.mean) ** 2)
        self.step = float(np.diff(values).min())
        self._consecutive = np.array_equal(values, np.rint(values[0]) + np.arange(values.size))

    def places(self, x: Floats) -> Any:
        """Return each value's place in the table."""
        if self._consecutive:
            return np.clip(x - self.values[0], 0, self.values.size - 1).astype(np.intp)
        return ((self.values[1:] + self.values[:-1]) / 2).searchsorted(x)

    def keys(self, x: Floats) -> Floats:
        return np.asarray(self.values.take(self.places(x)))

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        places = self.places(x)
        return self.edges.take(places), self.masses.take(places)

    def quantile(self, u: Any) -> Floats:
        return np.asarray(self.values[self.edges[1:-1].searchsorted(u)])

    def possible(self, x: Floats) -> Any:
        if self._consecutive:
            return super().possible(x)
        nearest = self.keys(x)
        # A value such as 0.1 may have been kept in a float32. But the next integer is another value.
        return np.abs(x - nearest) <= np.minimum(2.0**-23 * np.abs(nearest), 0.25)


class EqualIntegers(Discrete):
    """`count` equally likely integers from `low` on."""

    def __init__(self, name: str, low: int, count: int) -> None:
        if max(-low, low + count) > 2**53 * max(count >> 40, 1) or count > 2**64:
            raise InputError(
                Option("law", name), " has values too large to tell apart; give at most 2^64 values, from 0 on."
            )
        self.name = name
        self.equal_range = (low, count)
        self.support = (float(low), float(low + count - 1))
        self.mean = low + (count - 1) / 2
        self.deviation = count / math.sqrt(12)
        self._count = float(count)

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        # Past 2^53 a float64 stands for several integers.
        return (x - self.support[0]) / self._count, np.maximum(np.spacing(np.abs(x)), 1) / self._count

    def quantile(self, u: Any) -> Floats:
        return np.asarray(self.support[0] + np.maximum(np.ceil(np.multiply(u, self._count)) - 1, 0))

    def quickest(self) -> Discrete:
        """Return the law as a table, if that is small enough."""
        if self._count > _MOST_TABLED:
            return self
        values = self.support[0] + np.arange(self._count)
        table = Tabled(self.name, values, np.ones(values.size))
        table.equal_range = self.equal_range
        return table


class ScipyIntegers(ScipyLaw, Discrete):
    """One of SciPy's laws of integers, at a cost that does not grow with the values."""

    @functools.cached_property
    def _summed(self) -> Floats:
        """Pr[X > x] from just below the least value on, until little of the law is left or there are too many."""
        low, high = np.subtract(self.support, self.loc)
        masses = np.empty(0)
        count = min(high - low + 1, _MOST_SUMMED)
        while masses.size < count and not masses.sum() > 1 - _UNSUMMED:
            more = np.arange(masses.size, min(2 * masses.size + 4096, count))
            masses = np.append(masses, self.call("pmf", low + more))
        rest = 0.0 if low + masses.size > high else max(1 - masses.sum(), 0.0)
        if rest > _UNSUMMED and masses[:_MOST_TABLED].sum() <= 1 - _MOST_BEYOND:
            raise InputError(
                f"SciPy has no formula for the CDF of {self}, and its first {_MOST_SUMMED:,} values leave out "
                f"{percent(rest)} of the mass; give a narrower law."
            )
        above = np.cumsum(np.append(rest, masses[::-1]))[::-1]
        return np.asarray(above / above[0])

    def _above(self, x: Any) -> Any:
        """Return Pr[X > x]."""
        if self.family.name == "zipf":
            return special.zeta(*self.shapes, np.maximum(x - self.loc, 0) + 1) / special.zeta(*self.shapes)
        # These are SciPy's methods for subclasses, whose defaults add masses one by one.
        if any(getattr(self.family, hook).__module__ != self.family.cdf.__module__ for hook in ("_cdf", "_sf")):
            return self.call("sf", np.asarray(x - self.loc))
        return self._summed[np.clip(x - self.support[0] + 1, 0, self._summed.size - 1).astype(np.intp)]

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        distinct, which = np.unique(x, return_inverse=True)
        at_least = self._above(distinct - 1)
        return 1 - at_least[which], np.maximum(at_least - self._above(distinct), 0)[which]

    def quantile(self, u: Any) -> Floats:
        """Bisect, since SciPy's own search gives up on long tails and on large means."""
        above = 1 - np.clip(u, 1e-15, 1 - 1e-15)
        start = self.support[0] if math.isfinite(self.support[0]) else self.loc
        reach = 1.0
        while reach < 2**64 and (self._above(start - reach) <= above.max() or self._above(start + reach) > above.min()):
            reach *= 2
        short = np.full(above.shape, max(start - reach, self.support[0] - 1))
        while reach >= 1:
            short += reach * (self._above(short + reach) > above)
            reach /= 2
        return short + 1

    def quickest(self) -> Discrete:
        """Return the law as a table, if one holds nearly all of it."""
        median = float(self.quantile(0.5))
        first = max(median - _MOST_TABLED // 2, self.support[0])
        x = np.arange(first, min(first + _MOST_TABLED, self.support[1] + 1))
        masses = self.call("pmf", x - self.loc)
        if not masses.sum() > 1 - _MOST_BEYOND or median >= 2**53:
            # SciPy's laws are heaviest at an end or near some quantile, and fall away from there.
            heaviest = self.cells(np.append(self.middles, [*filter(math.isfinite, self.support)]))[1].max()
            self.fair_low_bits = int(np.clip(math.log2(_FAIR_PERIOD / (heaviest + 2.0**-64)), 0, _MOST_FAIR_BITS))
            return self
        common = np.flatnonzero(masses > _NEGLIGIBLE)
        x, masses = (column[common[0] : common[-1] + 1] for column in (x, masses))
        masses[0] += self.call("cdf", x[0] - self.loc - 1)
        masses[-1] += max(self._above(x[-1]), 0.0)
        return Tabled(self.name, x, masses, self)
