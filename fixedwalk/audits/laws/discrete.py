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

__all__ = ["Discrete", "Tabled", "discrete_law"]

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
    #: How many of the lowest bits are as good as fair because the masses change so slowly.
    fair_low_bits = 0
    #: The least gap between values.
    step = 1.0

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """Return Pr[X < x] and Pr[X = x] for possible values."""
        raise NotImplementedError

    def keys(self, x: Floats) -> Floats:
        """Return the law's own form of possible values."""
        return x + 0.0

    def cdf(self, x: Any, shift: Any = 0.0) -> Floats:
        return np.asarray(np.add(*self.cells(x + shift)))

    def possible(self, x: Floats) -> Any:
        return super().possible(x) & (x == np.rint(x))

    def place(self, x: float, digits: int = 3) -> str:
        return f"{int(x):,}" if float(x).is_integer() else f"{x:.15g}"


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
        self.support = whole.support if whole else (float(values[0]), float(values[-1]))
        self.step = float(np.diff(values).min())
        self._whole = whole
        self._consecutive = np.array_equal(values, np.rint(values[0]) + np.arange(values.size))

    def places(self, x: Floats) -> Any:
        """Return each value's place in the table."""
        if self._consecutive:
            return np.clip(x - self.values[0], 0, self.values.size - 1).astype(np.intp)
        return ((self.values[1:] + self.values[:-1]) / 2).searchsorted(x)

    def keys(self, x: Floats) -> Floats:
        return np.asarray(self.values[self.places(x)])

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        places = self.places(x)
        return self.edges.take(places, mode="wrap"), self.masses.take(places, mode="wrap")

    def quantile(self, u: Any) -> Floats:
        return np.asarray(self.values[self.edges[1:-1].searchsorted(u)])

    def possible(self, x: Floats) -> Any:
        if self._consecutive:
            return super().possible(x)
        nearest = self.keys(x)
        # A value such as 0.1 may have been kept in a float32. But the next integer is another value.
        return np.abs(x - nearest) <= np.minimum(2.0**-23 * np.abs(nearest), 0.25)

    def moments(self) -> tuple[float, float]:
        mean = self.masses @ self.values
        return self._whole.moments() if self._whole else (mean, self.masses @ (self.values - mean) ** 2)


class _EqualIntegers(Discrete):
    """`count` equally likely integers from `low` on."""

    def __init__(self, name: str, low: int, count: int) -> None:
        self.name = name
        self.support = (float(low), float(low + count - 1))
        self._low, self._count = float(low), float(count)

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        # Past 2^53 a float64 stands for several integers.
        return (x - self._low) / self._count, np.maximum(np.spacing(np.abs(x)), 1) / self._count

    def quantile(self, u: Any) -> Floats:
        return np.asarray(self._low + np.maximum(np.ceil(np.asarray(u) * self._count) - 1, 0))

    def moments(self) -> tuple[float, float]:
        return self._low + (self._count - 1) / 2, (self._count**2 - 1) / 12


class _ScipyIntegers(Discrete):
    """One of SciPy's laws of integers, at a cost that does not grow with the values."""

    def __init__(self, scipy_law: ScipyLaw) -> None:
        from scipy import stats

        self._scipy_law = scipy_law
        self.name, self.loc, self.support = scipy_law.name, scipy_law.loc, scipy_law.support()
        # These are SciPy's methods for subclasses, whose defaults add masses one by one.
        family = type(scipy_law.family)
        self._has_formula = any(
            getattr(family, hook) is not getattr(stats.rv_discrete, hook) for hook in ("_cdf", "_sf")
        )

    def masses(self, x: Floats) -> Floats:
        """Return Pr[X = x]."""
        return self._scipy_law.standard("pmf", x - self.loc)

    @functools.cached_property
    def _summed(self) -> Floats:
        """Pr[X > x] from just below the least value on, until little of the law is left or there are too many."""
        low, high = self.support
        masses = np.empty(0)
        count = min(high - low + 1, _MOST_SUMMED)
        while masses.size < count and not masses.sum() > 1 - _UNSUMMED:
            masses = np.append(masses, self.masses(low + np.arange(masses.size, min(2 * masses.size + 4096, count))))
        rest = 0.0 if low + masses.size > high else max(1 - float(masses.sum()), 0.0)
        if rest > _UNSUMMED and masses[:_MOST_TABLED].sum() <= 1 - _MOST_BEYOND:
            raise InputError(
                f"SciPy has no formula for the CDF of {self}, and its first {_MOST_SUMMED:,} values leave out "
                f"{percent(rest)} of the mass; give a narrower law."
            )
        above = np.cumsum(np.append(rest, masses[::-1]))[::-1]
        return np.asarray(above / above[0])

    def above(self, x: Any) -> Floats:
        """Return Pr[X > x]."""
        k = np.asarray(x - self.loc)
        if self._scipy_law.family.name == "zipf":
            (power,) = self._scipy_law.shapes
            return np.asarray(special.zeta(power, np.maximum(k, 0) + 1) / special.zeta(power))
        if self._has_formula:
            return self._scipy_law.standard("sf", k)
        return np.asarray(self._summed[np.clip(x - self.support[0] + 1, 0, self._summed.size - 1).astype(np.intp)])

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        distinct, which = np.unique(x, return_inverse=True)
        at_least = self.above(distinct - 1)
        return 1 - at_least[which], np.maximum(at_least - self.above(distinct), 0)[which]

    def quantile(self, u: Any) -> Floats:
        """Bisect, since SciPy's own search gives up on long tails and on large means."""
        u = np.clip(u, 1e-15, 1 - 1e-15)
        start = self.support[0] if math.isfinite(self.support[0]) else self.loc
        doublings = 0
        while doublings < 64 and not (
            1 - self.above(start - 2.0**doublings) < u.min() and 1 - self.above(start + 2.0**doublings) >= u.max()
        ):
            doublings += 1
        short = np.full(u.shape, max(start - 2.0**doublings, self.support[0] - 1))
        for power in range(doublings, -1, -1):
            short += 2.0**power * (1 - self.above(short + 2.0**power) < u)
        return short + 1

    def moments(self) -> tuple[float, float]:
        return self._scipy_law.moments()


def _equal_integers(scipy_law: ScipyLaw) -> Discrete:
    name = scipy_law.name
    low, high = (int(shape) + int(scipy_law.loc) for shape in scipy_law.shapes)
    count = high - low
    if max(-low, high) > 2**53 * max(count >> 40, 1) or count > 2**64:
        raise InputError(
            Option("law", name), " has values too large to tell apart; give at most 2^64 values, from 0 on."
        )
    law: Discrete = _EqualIntegers(name, low, count)
    if count <= _MOST_TABLED:
        law = Tabled(name, np.arange(low, high, dtype=np.float64), np.ones(count))
    law.equal_range = (low, count)
    return law


def discrete_law(scipy_law: ScipyLaw) -> Discrete:
    """Return one of SciPy's laws of integers in the form that is quickest to use."""
    if scipy_law.family.name == "randint":
        return _equal_integers(scipy_law)
    law = _ScipyIntegers(scipy_law)
    median = float(law.quantile(0.5))
    first = max(median - _MOST_TABLED // 2, law.support[0])
    x = np.arange(first, min(first + _MOST_TABLED, law.support[1] + 1))
    masses = law.masses(x)
    if not masses.sum() > 1 - _MOST_BEYOND or median >= 2**53:
        # SciPy's laws are heaviest at an end or near some quantile, and fall away from there.
        heaviest = law.cells(np.append(law.middles, [end for end in law.support if math.isfinite(end)]))[1].max()
        law.fair_low_bits = min(max(int(math.log2(_FAIR_PERIOD / max(heaviest, 2.0**-64))), 0), _MOST_FAIR_BITS)
        return law
    common = np.flatnonzero(masses > _NEGLIGIBLE)
    x, masses = (column[common[0] : common[-1] + 1] for column in (x, masses))
    masses[0] += scipy_law.standard("cdf", x[0] - law.loc - 1)
    masses[-1] += max(law.above(x[-1]), 0.0)
    return Tabled(law.name, x, masses, law)
