"""The Prohorov distance and total variation between finite laws, exact for rational input."""

from __future__ import annotations

import bisect
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.distances.arrays import (
    Array,
    Number,
    as_array,
    as_distances,
    as_lam,
    as_laws,
    is_exact,
    public_array,
    public_number,
)
from fixedwalk.support.checks import check_memory
from fixedwalk.support.errors import InputError

__all__ = [
    "OptimalCoupling",
    "Space",
    "optimal_coupling",
    "prohorov",
    "total_variation",
    "variation",
]

# Floats that tie, as the starts of a symmetric chain do, must not each be solved afresh.
_TIE, _NOISE = 1e-13, 2.0**-52


class OptimalCoupling(NamedTuple):
    """The Prohorov distance ϱ, with a proof that it is no larger and a proof that it is no smaller."""

    distance: Number
    #: A joint law with marginals p (rows) and q (columns), whose Ky Fan distance is ϱ.
    coupling: Array
    #: The indices of a set A with ``p(A) ≥ q(B) + ϱ``, where B is A and all that is closer to it than λϱ.
    witness: NDArray[np.intp]


class _Solution(NamedTuple):
    """The distance ϱ, the reach of a flow that attains it, and the reach of a cut that does."""

    distance: Any
    flow_reach: Any
    cut_reach: Any


def variation(p: Array, q: Array) -> Any:
    """Return the total variation between checked laws, along the last axis."""
    excess = p - q
    # The two sums differ only for floats, where a change of 10^-20 shows beside 0 but not beside 1.
    return np.maximum(np.maximum(excess, 0).sum(axis=-1), np.maximum(-excess, 0).sum(axis=-1))


class Space:
    """Points with checked distances (None for the discrete metric) and a λ. It compares checked laws."""

    def __init__(self, table: Array | None, lam: Any) -> None:
        self.table = table
        self.lam = lam
        self._kept_reach: Any = None
        self._kept_near: Any = None

    def _search(self, p: Array, q: Array, table: Array) -> _Solution:
        from fixedwalk.distances.flow import as_bits, maximum_flow

        @functools.cache
        def unmatched(reach: Any) -> Any:
            return maximum_flow(p, q, as_bits(table <= reach)).unmatched()

        if self.lam == 0:
            return _Solution(unmatched(0), 0, 0)
        close = table[table < self.lam]
        reaches = sorted({0, *close}) if table.dtype == object else np.unique(np.append(close, 0))
        # Reach/λ rises and the unmatched mass falls, so their maximum is least where they cross.
        k = bisect.bisect_left(reaches, True, key=lambda reach: reach / self.lam >= unmatched(reach))
        short = reaches[max(k - 1, 0)]
        if k < len(reaches) and reaches[k] / self.lam < unmatched(short):
            return _Solution(reaches[k] / self.lam, reaches[k], short)
        return _Solution(unmatched(short), short, short)

    def distance(self, p: Array, q: Array) -> Any:
        """Return the Prohorov distance."""
        ceiling = min(variation(p, q), 1)
        if self.table is None:
            return min(ceiling, 1 / self.lam) if self.lam > 1 else ceiling
        rows, columns = p.nonzero()[0], q.nonzero()[0]
        if len(rows) * len(columns) > self.table.size / 2:
            return min(ceiling, self._search(p, q, self.table).distance)
        return min(ceiling, self._search(p[rows], q[columns], self.table[rows[:, None], columns]).distance)

    def within(self, p: Array, q: Array, epsilon: Any) -> bool:
        """Say, by one flow, whether the distance is at most `epsilon`. Floats may exceed it by rounding."""
        if p.dtype != object:
            epsilon += _TIE * epsilon + min(_NOISE, epsilon)
        if self.table is None:
            return bool(self.distance(p, q) <= epsilon)
        from fixedwalk.distances.flow import as_bits, maximum_flow

        reach = self.lam * epsilon
        rows, columns = p.nonzero()[0], q.nonzero()[0]
        # Many calls in a row have one reach, so for large supports the whole table's near pairs are worth keeping.
        if self._kept_reach != reach and 16 * len(rows) * len(columns) > self.table.size > 10**4:
            self._kept_reach = reach
            self._kept_near = as_bits(self.table <= reach)
        if self._kept_reach == reach:
            near = self._kept_near
        else:
            p, q = p[rows], q[columns]
            near = as_bits(self.table[rows[:, None], columns] <= reach)
        return bool(maximum_flow(p, q, near, epsilon).unmatched() <= epsilon)

    def farthest(self, laws: Array, targets: Array, hint: int = 0) -> tuple[Any, int]:
        """Return the largest distance from a row of `laws` to its target, and that row. Try `hint` early."""
        targets = np.broadcast_to(targets, laws.shape)
        ceilings = variation(laws, targets)
        worst = int(ceilings.argmax())
        largest = self.distance(laws[worst], targets[worst])
        # In a shuffled order only about ln n rows set a record; each of the others costs one flow at most.
        for row in [hint, *np.random.default_rng(0).permutation(len(laws)).tolist()]:
            if ceilings[row] > largest and not self.within(laws[row], targets[row], largest):
                distance = self.distance(laws[row], targets[row])
                if distance > largest:
                    largest, worst = distance, row
        return largest, worst

    def certify(self, p: Array, q: Array) -> OptimalCoupling:
        """Return the distance with its coupling and its witness."""
        from fixedwalk.distances.flow import as_bits, maximum_flow

        table = ~np.eye(len(p), dtype=bool) * (0 * self.lam + 1) if self.table is None else self.table
        distance, flow_reach, cut_reach = self._search(p, q, table)
        flow = maximum_flow(p, q, as_bits(table <= flow_reach))
        cut = flow if cut_reach == flow_reach else maximum_flow(p, q, as_bits(table <= cut_reach))
        return OptimalCoupling(
            public_number(distance, p.dtype == object),
            public_array(flow.coupling()),
            np.flatnonzero(cut.stranded()),
        )


def _checked(p: ArrayLike, q: ArrayLike, distances: Any, lam: Any) -> tuple[Array, Array, Space]:
    first, second = as_array("p", p, 1), as_array("q", q, 1)
    if len(first) != len(second):
        raise InputError(f"p has {len(first):,} entries and q has {len(second):,}; pad both to the same points.")
    exact = is_exact(first, second)
    table = None if distances is None else as_distances(distances, len(first), exact)
    return as_laws("p", first, exact), as_laws("q", second, exact), Space(table, as_lam(lam, exact))


def prohorov(p: Any, q: Any, distances: Any = None, lam: Number = 1) -> Number:
    """Return the least ε with ``p(A) ≤ q(all within λε of A) + ε`` for every set A.

    Laws of Fractions or integers give an exact Fraction. Floats give a float, with an absolute error of
    about 10^-15. The method is Strassen's theorem: a bisection over maximum flows.

    Parameters
    ----------
    p, q
        Probabilities of the same points. A sum within 10^-5 of 1 is scaled to 1.
    distances
        The symmetric table of distances between the points; by default 1 between any two. The triangle
        inequality is neither needed nor checked, but without it the result is no metric.
    lam
        The distance λ that weighs as much as a probability of 1. With 0 this is total variation.

    Examples
    --------
    >>> from fractions import Fraction as F
    >>> prohorov([1, 0, 0], [0, F(9, 10), F(1, 10)], [[0, 1, 8], [1, 0, 7], [8, 7, 0]], lam=4)
    Fraction(1, 4)
    """
    p, q, space = _checked(p, q, distances, lam)
    return public_number(space.distance(p, q), p.dtype == object)


def optimal_coupling(p: Any, q: Any, distances: Any = None, lam: Number = 1) -> OptimalCoupling:
    """Return `prohorov`, with a coupling that attains it and a set that witnesses it.

    Examples
    --------
    >>> best = optimal_coupling([0.75, 0.25], [0.5, 0.5])
    >>> best.distance, best.coupling.tolist(), best.witness.tolist()
    (0.25, [[0.5, 0.25], [0.0, 0.25]], [0])
    """
    p, q, space = _checked(p, q, distances, lam)
    check_memory(len(p) ** 2 * (300 if p.dtype == object else 40), "the coupling", "give fewer points")
    return space.certify(p, q)


def total_variation(p: Any, q: Any) -> Number:
    """Return the largest difference between two finite laws on any set, exactly for rational input.

    Examples
    --------
    >>> total_variation([0.75, 0.25], [0.5, 0.5])
    0.25
    """
    return prohorov(p, q, lam=0)
