"""Exact linear algebra on rational matrices, within a fixed amount of work.

python-flint's matrices are dense: they measured faster on small systems, but two to ten times slower on large
sparse ones such as metabolic models. Neither a budget nor Ctrl-C can stop one of its calls, and its elimination
picks other pivots, which would change the coordinates of a flat body.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpq, mpz
from numpy.typing import NDArray

from fixedwalk.ballwalk.bodies.numbers import EPSILON, Exacts, Floats, exacts, filled_with, floats

__all__ = ["Budget", "Inequalities", "Matrix", "Solution", "TooMuchWork", "as_integers", "bits", "kernel_of", "solve"]


class TooMuchWork(Exception):
    """An exact computation would pass its budget."""


class Budget:
    """Counts work and not time, so that a verdict never depends on the machine's load."""

    def __init__(self, operations: float = 6e8) -> None:
        self._left = operations

    def spend(self, operations: float, width_bits: int = 0) -> None:
        """Charge for operations on integers of a given width, before they are done."""
        self._left -= operations * (1 + (width_bits / 400) ** 1.5)
        if self._left < 0:
            raise TooMuchWork


def bits(integers: Exacts) -> int:
    """Return the width of the widest integer."""
    return int(max(integers.max(initial=0), -integers.min(initial=0)).bit_length())


def as_integers(vector: Exacts) -> tuple[Exacts, int]:
    """Return a rational vector's numerators over their least common denominator, and that denominator."""
    common = gmpy2.lcm(1, *{value.denominator for value in vector})
    return np.fromiter((int(v.numerator * (common // v.denominator)) for v in vector), object), int(common)


@dataclass(frozen=True, eq=False)
class Matrix:
    """A rational matrix: each row is coprime Python integers times a positive rational scale."""

    integers: Exacts
    scales: Exacts

    @staticmethod
    def reduced(integers: Exacts, scales: Exacts) -> Matrix:
        """Take each row's common factor out, in place."""
        factors = np.fromiter((math.gcd(*row) or 1 for row in integers), object, len(integers))
        for i in np.flatnonzero(factors != 1):
            integers[i] //= factors[i]
        return Matrix(integers, scales * factors)

    @staticmethod
    def of(array: NDArray[Any]) -> Matrix:
        """Convert a float64 array, or an object array of rationals."""
        integers = np.zeros(array.shape, object)
        scales = filled_with(1, len(array))
        for i, row in enumerate(array):
            filled = np.flatnonzero(row)
            if array.dtype == object:
                integers[i, filled], common = as_integers(row[filled])
                scales[i] = mpq(1, common)
            elif len(filled):
                fractions, powers = np.frexp(row[filled])
                significands = np.ldexp(fractions, 53).astype(np.int64)
                zeros = np.bitwise_count((significands & -significands) - 1)
                powers = powers + zeros
                shifts = (powers - powers.min()).astype(object)
                integers[i, filled] = (significands >> zeros).astype(object) << shifts
                scales[i] = mpq(2) ** (int(powers.min()) - 53)
        return Matrix.reduced(integers, scales)

    @staticmethod
    def diagonal(scales: Exacts) -> Matrix:
        """Return the matrix with these positive rationals on its diagonal."""
        return Matrix(np.eye(len(scales), dtype=object), scales)

    @property
    def rationals(self) -> Exacts:
        """The entries."""
        return np.asarray(self.integers * self.scales[:, None])

    def __getitem__(self, rows: Any) -> Matrix:
        return Matrix(self.integers[rows], self.scales[rows])

    @functools.cached_property
    def powers(self) -> Exacts:
        """For each row, the least power of two above all its integers."""
        return np.fromiter((1 << bits(row) for row in self.integers), object, len(self.integers))

    @functools.cached_property
    def units(self) -> Floats:
        """The rows divided by `sizes`, correctly rounded: the largest entry of each is from 1/2 to 1."""
        units = np.empty(self.integers.shape)
        for i, (row, power) in enumerate(zip(self.integers, self.powers, strict=True)):
            units[i] = row.astype(np.float64) / float(power) if power < 2**1000 else row / power
        return units

    @functools.cached_property
    def sizes(self) -> Exacts:
        """What each row of `units` must be multiplied by."""
        return np.asarray(self.scales * self.powers)

    def floats(self) -> Floats:
        """Return the entries to within three roundings."""
        return np.asarray(self.units * floats(self.sizes)[:, None])

    @np.errstate(all="ignore")
    def entries(self) -> Exacts:
        """Return the entries of a matrix with no zero row: as float64 if that holds them all, and else as rationals."""
        rough = np.nan_to_num(self.floats())
        held = Matrix.of(rough)
        return (
            rough if (held.integers == self.integers).all() and (held.scales == self.scales).all() else self.rationals
        )

    def dot(self, vector: Exacts) -> Exacts:
        """Multiply by a rational vector."""
        used = np.flatnonzero(vector)
        numerators, common = as_integers(vector[used])
        columns = self.integers if len(used) == len(vector) else self.integers[:, used]
        return np.asarray(self.scales * (columns @ numerators if len(used) else 0) / common)

    def times(self, other: Matrix, budget: Budget | None = None) -> Matrix:
        """Multiply by another matrix.

        Each of its rows is packed into one long integer, with a slot for each entry, so that GMP does the inner loop.
        """
        factors, common = as_integers(other.scales)
        right = other.integers * factors[:, None]
        product = np.zeros((len(self.integers), right.shape[1]), object)
        left_bits = bits(self.integers)
        slot = left_bits + bits(right) + len(right).bit_length() + 1
        if budget:
            limb_products = np.count_nonzero(self.integers) * right.shape[1] * (1 + slot / 64) * (1 + left_bits / 64)
            budget.spend(4 * product.size + limb_products / 200)

        # Slots hold positive numbers only, so each is raised by half of its range.
        half = 1 << slot - 1
        halves = gmpy2.pack([half] * right.shape[1], slot)
        packed = np.array([gmpy2.pack(list(row + half), slot) - halves for row in right], object)
        for i, row in enumerate(self.integers):
            if len(used := np.flatnonzero(row)):
                product[i] = [int(entry) - half for entry in gmpy2.unpack(row[used] @ packed[used] + halves, slot)]
        return Matrix.reduced(product, self.scales / common)


@dataclass(frozen=True, eq=False)
class Inequalities:
    """The rows of ``A @ x <= b``, or of ``A @ x == b``."""

    A: Matrix
    b: Exacts

    def __len__(self) -> int:
        return len(self.b)

    def __getitem__(self, rows: Any) -> Inequalities:
        return Inequalities(self.A[rows], self.b[rows])

    @property
    def dimension(self) -> int:
        """The number of unknowns."""
        return int(self.A.integers.shape[1])

    def joined(self, other: Inequalities) -> Inequalities:
        """Return these rows followed by the other's."""
        integers = np.concatenate([self.A.integers, other.A.integers])
        scales = np.concatenate([self.A.scales, other.A.scales])
        return Inequalities(Matrix(integers, scales), np.concatenate([self.b, other.b]))

    def slacks(self, point: Exacts) -> Exacts:
        """Return exactly how far each row of ``A.units`` is below its bound at a point."""
        return np.asarray((self.b - self.A.dot(point)) / self.A.sizes)

    def substituted(self, origin: Exacts, linear: Matrix, budget: Budget | None = None) -> Inequalities:
        """Return the rows in terms of w, where ``x = origin + linear @ w``."""
        return Inequalities(self.A.times(linear, budget), self.b - self.A.dot(origin))

    def shifted(self, origin: Exacts) -> Inequalities:
        """Return the rows in terms of ``x - origin``."""
        return Inequalities(self.A, self.b - self.A.dot(origin))

    def contains(self, point: Exacts) -> bool:
        """Decide exactly whether a rational point satisfies every inequality."""
        return bool((self.A.dot(point) <= self.b).all())

    @np.errstate(all="ignore")
    def holds(self, points: Floats) -> NDArray[np.bool_]:
        """Do as `contains` for each row of an array of finite floats. Float64 settles all but the close calls."""
        units = self.A.units
        bounds = np.clip(floats(self.b / self.A.sizes), -1e300, 1e300)
        magnitudes = abs(units.T) + 1e-290
        inside = []
        for block in np.array_split(points, 1 + len(points) * len(self) // 2**16):
            slacks = bounds - block @ units.T
            errors = (self.dimension + 4) * EPSILON * (abs(block) @ magnitudes + abs(bounds) + 1e-280)
            errors[abs(block).max(axis=1) > 1e200] = np.inf
            close = ~(slacks > errors)
            possible = np.logical_not((slacks < -errors).any(axis=1))
            for i in np.flatnonzero(possible & close.any(axis=1)):
                possible[i] = self[close[i]].contains(exacts(block[i]))
            inside.append(possible)
        return np.concatenate(inside)


@dataclass(frozen=True, eq=False)
class Solution:
    """The solutions ``x = origin + basis @ x[free]`` of some equations."""

    origin: Exacts
    basis: Matrix
    free: NDArray[np.intp]

    def at(self, free: Exacts) -> Any:
        """Return the solution with these free coordinates."""
        return self.origin + self.basis.dot(free)


def solve(equations: Inequalities, budget: Budget) -> Solution | None:
    """Solve equations by Gauss-Jordan elimination, or return None if they contradict each other.

    Pivots come from the sparsest row, among its larger entries, to limit both fill and growth.
    """
    count, n = equations.A.integers.shape
    rows = np.frompyfunc(mpz, 1, 1)(equations.A.integers)
    sides = equations.b / equations.A.scales
    filled = rows != 0
    in_row, in_column = filled.sum(axis=1), filled.sum(axis=0)
    waiting = np.ones(count, bool)
    pivots: dict[int, int] = {}
    while len(candidates := np.flatnonzero(waiting & (in_row > 0))):
        i = int(candidates[np.argmin(in_row[candidates])])
        support = np.flatnonzero(filled[i])
        sizes = np.abs(rows[i, support])
        large = support[4 * sizes >= sizes.max()][::-1]
        j = int(large[np.argmin(in_column[large])])
        waiting[i], pivots[j] = False, i
        others = np.flatnonzero(filled[:, j])
        budget.spend(6 * int((in_row[others] + len(support) + 40).sum()), int(sizes.max().bit_length()))
        for k in others[others != i]:
            used = np.flatnonzero(filled[k] | filled[i])
            row = rows[k, used] * rows[i, j] - rows[i, used] * rows[k, j]
            factor = gmpy2.gcd(*row) or 1
            sides[k] = (sides[k] * rows[i, j] - sides[i] * rows[k, j]) / factor
            rows[k, used] = row // factor
            in_column[used] -= filled[k, used]
            filled[k, used] = row != 0
            in_column[used] += filled[k, used]
            in_row[k] = filled[k].sum()
    if (sides[waiting] != 0).any():
        return None
    free = np.array([j for j in range(n) if j not in pivots], np.intp)
    origin, scales = filled_with(0, n), filled_with(1, n)
    basis = np.zeros((n, len(free)), object)
    basis[free, np.arange(len(free))] = 1
    for j, i in pivots.items():
        origin[j], scales[j] = sides[i] / rows[i, j], mpq(1, abs(rows[i, j]))
        basis[j] = [int(value) for value in rows[i, free] * -gmpy2.sign(rows[i, j])]
    return Solution(origin, Matrix.reduced(basis, scales), free)


def kernel_of(A: Matrix, budget: Budget) -> Solution:
    """Return the solutions of ``A @ x == 0``."""
    solution = solve(Inequalities(A, 0 * A.scales), budget)
    assert solution
    return solution
