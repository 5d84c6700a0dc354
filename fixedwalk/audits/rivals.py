"""Choose among the sound laws on one lattice, as the values come.

They differ by half a step, or in two points at the ends, so the first values of a long stream may not tell them
apart though the whole stream does. The tests therefore use the law that has explained all values so far best.

Choosing by likelihood has a known price. On the samples where a law beats the true one, it gives each sample at least
as much probability as the truth does. So those samples raise an alarm no more often than if that law were true, and
the budget need only be divided among the laws.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from fixedwalk.audits.findings import Finding, Floats
from fixedwalk.audits.lattices import EqualPoints, Lattice
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM
from fixedwalk.audits.nulls import Null

__all__ = ["Rivals"]

#: Another law must be this many times likelier to replace the usual one.
_LOYALTY = 2.0


class _EndCounts:
    """What the likelihood of a uniform depends on: how often each value near an end came, and how many others."""

    def __init__(self, lattice: Lattice) -> None:
        self._margin = 2 * lattice.widest
        self._ends: Counter[float] = Counter()
        self._inner = 0

    def add(self, x: Floats) -> None:
        ends = x[(x < self._margin) | (x > 1 - self._margin)]
        values, counts = np.unique(ends, return_counts=True)
        # Values off the lattice must not fill the memory.
        keys = np.rint(values * (64 / self._margin)) * (self._margin / 64)
        for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
            self._ends[key] += count
        self._inner += x.size - ends.size

    def log_likelihood(self, lattice: Lattice) -> float:
        values = np.array([*self._ends], np.float64)
        counts = np.array([*self._ends.values()], np.float64)
        if lattice.storage is not None:
            values = lattice.storage.rounded(values)
        # Masses are in units of a step, so that their small differences survive the sum.
        masses = lattice.masses(lattice.keys(values)) * lattice.divisions
        total = float(counts @ np.log(np.maximum(masses, 1e-300)))
        if not isinstance(lattice, EqualPoints):
            return total
        if lattice.wraps:
            # The one point at the ends is shared between 0 and 1 in whatever way fits best.
            indices = lattice.nearest(values)
            shares = np.array([counts[indices == end].sum() for end in (0, lattice.points)])
            total += float(special.xlogy(shares, shares / max(shares.sum(), 1)).sum())
        return total - self._inner * math.log1p((lattice.points - lattice.divisions) / lattice.divisions)


class _Moments:
    """What the likelihood of a normal depends on: the sums of the points and of their sizes, and the zeros."""

    def __init__(self, lattice: Lattice) -> None:
        self._lattice = lattice
        self._count = self._zeros = 0
        self._sum = self._sizes = 0.0

    def add(self, x: Floats) -> None:
        points = self._lattice.rounded(x)
        self._count += x.size
        self._zeros += x.size - int(np.count_nonzero(points))
        self._sum += float(points.sum())
        self._sizes += float(np.abs(points).sum())

    def log_likelihood(self, lattice: Lattice) -> float:
        """Return the log of the ratio to rounding to nearest."""
        half = 0.5 / lattice.divisions
        # A cell's mass is its width times a normal density of this variance at its middle, to fourth order.
        variance = 1 + half**2 / 3
        if lattice.direction == "to nearest":
            return 0.0
        if lattice.direction != "toward zero":
            shift = half if lattice.direction == "down" else -half
            return -(shift * self._sum + self._count * half**2 / 2) / variance
        single, double = NORMAL.cdf([half, 2 * half]) - 0.5
        moved = self._count - self._zeros
        return self._zeros * math.log(double / single) - (half * self._sizes + moved * half**2 / 2) / variance


class Rivals:
    """Follows which of several nulls fits a stream best. The first is the usual one, and any others share its lattice.

    `head` holds the stream's first values, which must not be passed to `add` again.
    """

    def __init__(self, nulls: Sequence[Null], head: Floats) -> None:
        self.leader = nulls[0]
        self._lattices = [null for null in nulls if isinstance(null, Lattice)] if len(nulls) > 1 else []
        self._scores = np.zeros(len(nulls))
        self._count = 0
        if self._lattices:
            usual = self._lattices[0]
            self._tally = _EndCounts(usual) if usual.law is UNIFORM else _Moments(usual)
            self.add(head)

    def add(self, x: Floats) -> None:
        """Take more values into account."""
        if not self._lattices:
            return
        self._count += x.size
        self._tally.add(x)
        self._scores = np.array([self._tally.log_likelihood(lattice) for lattice in self._lattices])
        best = int(self._scores.argmax())
        self.leader = self._lattices[best if self._scores[best] - self._scores[0] > math.log(_LOYALTY) else 0]

    @property
    def tries(self) -> float:
        """The factor that the choice costs each p-value. It fades with fewer values than steps, as the laws merge."""
        if not self._lattices:
            return 1.0
        told_apart = min(self._count / self._lattices[0].divisions, 1.0)
        return 1 + told_apart * (_LOYALTY + len(self._lattices) - 2)

    def evidence(self) -> Iterator[Finding]:
        """Test whether a normal is rounded to nearest. The p-value is Markov's bound on the likelihood ratio."""
        if not isinstance(self.leader, Lattice) or self.leader.law is not NORMAL or not self._lattices:
            return
        direction = self.leader.direction
        half = 0.5 / self.leader.divisions
        if direction == "toward zero":
            effect = f"doubles the mass at 0 and moves the other values inward by {half:.2g}"
        else:
            effect = f"{'lowers' if direction == 'down' else 'raises'} the mean by {half:.2g}"
        gain = 0.0 if direction == "to nearest" else float(self._scores.max())
        p_value = math.exp(-gain) * (len(self._lattices) - 1)
        yield Finding("rounding", f"the values are rounded {direction}, which {effect}", p_value, half)
