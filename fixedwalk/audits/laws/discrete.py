"""Discrete laws: a table of values and their masses, equally likely integers, and laws too wide for a table."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Floats, percent
from fixedwalk.audits.laws.family import Member
from fixedwalk.audits.laws.integer_tails import MOST_SUMMED, IntegerTails
from fixedwalk.audits.laws.standard import Law
from fixedwalk.support.errors import InputError

__all__ = ["Discrete", "EqualIntegers", "Tabled", "discrete_law"]

_MOST_TABLED = 1 << 16
#: A table leaves out the values at its ends that are rarer than this.
_NEGLIGIBLE = 1e-20
#: A law is tabled if the table holds all but this share of it.
_MOST_BEYOND = 1e-4
#: A wide law's low bit counts as fair if its period holds at most this mass. No test sees so little in 2²⁰ values.
_FAIR_PERIOD, _MOST_FAIR_BITS = 2.0**-14, 8


class Discrete(Law):
    """A law whose values each have a mass."""

    #: Set where the values are equally likely integers: the least, and how many there are.
    equal_range: tuple[int, int] | None = None

    @property
    def fair_low_bits(self) -> int:
        """How many of the lowest bits are as good as fair because the masses change so slowly."""
        return 0

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """Return Pr[X < x] and Pr[X = x] for possible values."""
        raise NotImplementedError

    def cdf(self, x: Any) -> Floats:
        below, masses = self.cells(np.atleast_1d(np.asarray(x, np.float64)))
        return below + masses

    def possible(self, x: Floats) -> Any:
        return super().possible(x) & (x == np.rint(x))

    def place(self, x: float, digits: int = 3) -> str:
        return f"{int(x):,}" if float(x).is_integer() else f"{x:.15g}"


class Tabled(Discrete):
    """A law given by increasing `values` and their `masses`. The first and the last stand for all beyond them too."""

    def __init__(self, name: str, values: Floats, masses: Floats, member: Member | None = None) -> None:
        self.name = name
        self.values = values
        self.masses = masses / masses.sum()
        #: The mass below each value, and 1.
        self.edges = np.minimum(np.append(0.0, np.cumsum(self.masses)), 1.0)
        self.support = member.support() if member else (float(values[0]), float(values[-1]))
        self._member = member
        self._consecutive = bool(np.array_equal(values, np.rint(values[0]) + np.arange(values.size)))

    def places(self, x: Floats) -> Any:
        """Return each value's place in the table."""
        if self._consecutive:
            return np.clip(x - self.values[0], 0, self.values.size - 1).astype(np.intp)
        return ((self.values[1:] + self.values[:-1]) / 2).searchsorted(x)

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        places = self.places(x)
        return self.edges.take(places, mode="wrap"), self.masses.take(places, mode="wrap")

    def quantile(self, u: Any) -> Floats:
        return np.asarray(self.values[self.edges[1:-1].searchsorted(u)])

    def possible(self, x: Floats) -> Any:
        if self._consecutive:
            return super().possible(x)
        nearest = self.values[self.places(x)]
        # A value such as 0.1 may have been kept in a float32. But the next integer is another value.
        slack = np.minimum(2.0**-23 * np.abs(nearest), 0.25)
        return np.abs(x - nearest) <= slack

    @functools.cached_property
    def moments(self) -> tuple[float, float]:
        if self._member:
            return self._member.moments()
        mean = float(self.masses @ self.values)
        return mean, float(self.masses @ (self.values - mean) ** 2)


class EqualIntegers(Discrete):
    """`count` equally likely integers from `low` on."""

    def __init__(self, name: str, low: int, count: int) -> None:
        self.name = name
        self.equal_range = (low, count)
        self.support = (float(low), float(low + count - 1))
        self._low, self._count = float(low), float(count)
        self._exact = max(map(abs, self.support)) <= 2**53

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        # Past 2^53 a float64 stands for several integers.
        widths = np.ones(x.size) if self._exact else np.maximum(np.spacing(np.abs(x)), 1)
        return (x - self._low) / self._count, widths / self._count

    def quantile(self, u: Any) -> Floats:
        return np.asarray(self._low + np.maximum(np.ceil(np.asarray(u) * self._count) - 1, 0))

    @functools.cached_property
    def moments(self) -> tuple[float, float]:
        return self._low + (self._count - 1) / 2, (self._count**2 - 1) / 12


class _Wide(Discrete):
    """A law of too many integers for a table. SciPy is asked once for each distinct value of a batch."""

    def __init__(self, member: Member, tails: IntegerTails) -> None:
        if tails.unknown:
            raise InputError(
                f"SciPy has no formula for the CDF of {member.name}, and its first {MOST_SUMMED:,} values leave out "
                f"{percent(tails.unknown)} of the mass; give a narrower law."
            )
        self.name = member.name
        self.support = member.support()
        self._member = member
        self._tails = tails

    @property
    def fair_low_bits(self) -> int:
        """SciPy's laws are heaviest at an end or near some quantile, and fall away from there."""
        ends = [end for end in self.support if math.isfinite(end)]
        heaviest = max(float(self.cells(np.append(self.middles, ends))[1].max()), 2.0**-64)
        return min(max(int(math.log2(_FAIR_PERIOD / heaviest)), 0), _MOST_FAIR_BITS)

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        k, which = np.unique(x - self._member.loc, return_inverse=True)
        at_least, above = self._tails.above(k - 1), self._tails.above(k)
        return 1 - at_least[which], np.maximum(at_least - above, 0)[which]

    def quantile(self, u: Any) -> Floats:
        return np.asarray(self._member.loc + self._tails.quantile(u))

    @functools.cached_property
    def moments(self) -> tuple[float, float]:
        return self._member.moments()


def _equal_integers(member: Member) -> Discrete:
    low, high = (int(shape) + int(member.loc) for shape in member.shapes)
    count = high - low
    if max(-low, high) > 2**53 * max(count >> 40, 1) or count > 2**64:
        raise InputError(f"law={member.name} has values too large to tell apart; give at most 2^64 values, from 0 on.")
    if count > _MOST_TABLED:
        return EqualIntegers(member.name, low, count)
    law = Tabled(member.name, np.arange(low, high, dtype=np.float64), np.ones(count))
    law.equal_range = (low, count)
    return law


def discrete_law(member: Member) -> Discrete:
    """Return one of SciPy's laws of integers in the form that is quickest to use."""
    if member.family.name == "randint":
        return _equal_integers(member)
    tails = IntegerTails(member)
    median = float(tails.quantile(0.5))
    if not math.isfinite(median):
        raise InputError(f"SciPy cannot find the median of {member.name}; give a law that it can compute.")

    first = max(median - _MOST_TABLED // 2, tails.low)
    k = np.arange(first, min(first + _MOST_TABLED, tails.high + 1))
    masses = member.standard("pmf", k)
    common = np.flatnonzero(masses > _NEGLIGIBLE)
    if not masses.sum() > 1 - _MOST_BEYOND or median >= 2**53:
        return _Wide(member, tails)
    k, masses = (column[common[0] : common[-1] + 1] for column in (k, masses))
    masses[0] += member.standard("cdf", k[0] - 1)
    masses[-1] += max(float(tails.above(k[-1])), 0.0)
    return Tabled(member.name, k + member.loc, masses, member)
