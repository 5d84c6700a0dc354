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

from fixedwalk.ballwalk.bodies.numbers import EPSILON, Exacts, Floats, exacts, exponent, floats

__all__ = ["Budget", "Inequalities", "Matrix", "Solution", "TooMuchWork", "as_integers", "bits", "solve"]

#: Products of two limbs, summed over up to 2^13 terms, are exact in float64.
_LIMB_BITS = 20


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


def _limbs(integers: Exacts, width_bits: int) -> list[Floats]:
    """Split integers into digits, the lowest first. Only the highest has a sign."""
    limbs = []
    for _ in range(width_bits // (3 * _LIMB_BITS)):
        word = (integers & (2 ** (3 * _LIMB_BITS) - 1)).astype(np.int64)
        limbs += [(word >> (k * _LIMB_BITS)) & (2**_LIMB_BITS - 1) for k in range(3)]
        integers = integers >> (3 * _LIMB_BITS)
    word = integers.astype(np.int64)
    for _ in range(width_bits % (3 * _LIMB_BITS) // _LIMB_BITS):
        limbs.append(word & (2**_LIMB_BITS - 1))
        word = word >> _LIMB_BITS
    return [limb.astype(np.float64) for limb in [*limbs, word]]


def _dense_product(left: Exacts, right: Exacts, budget: Budget) -> Exacts | None:
    """Multiply integer matrices digit by digit in BLAS, or return None if they are too wide to gain."""
    widths = bits(left), bits(right)
    digits = sum(widths) // _LIMB_BITS + 1
    if len(right) > 2**13 or 2 * digits > min(len(right), 200):
        return None
    result = np.zeros((len(left), right.shape[1]), object)
    budget.spend(result.size * digits * (1 + digits * len(right) / 8_000))
    lower = _limbs(right, widths[1])
    for start in range(0, len(left), 256):
        upper = _limbs(left[start : start + 256], widths[0])
        block = result[start : start + 256]
        for place in reversed(range(len(upper) + len(lower) - 1)):
            pairs = [(limb, lower[place - k]) for k, limb in enumerate(upper) if 0 <= place - k < len(lower)]
            block <<= _LIMB_BITS
            block += np.sum([(one @ other).astype(np.int64) for one, other in pairs], axis=0).astype(object)
    return result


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
        scales = np.full(len(array), mpq(1), object)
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

    def entries(self) -> NDArray[Any]:
        """Return the entries: as float64 if that holds them all exactly, and else as rationals."""
        entries = np.empty(self.integers.shape)
        for i, (row, scale) in enumerate(zip(self.integers, self.scales, strict=True)):
            whole = row if scale.numerator == 1 else row * int(scale.numerator)
            plain = gmpy2.popcount(scale.denominator) == 1 and max(bits(whole), -exponent(scale)) < 1000
            if not plain or scale.denominator >= 2**1000 or (whole.astype(np.float64) != whole).any():
                return np.asarray(self.integers * self.scales[:, None])
            entries[i] = whole.astype(np.float64) / float(scale.denominator)
        return entries

    def dot(self, vector: Exacts) -> Exacts:
        """Multiply by a rational vector."""
        used = np.flatnonzero(vector)
        numerators, common = as_integers(vector[used])
        columns = self.integers if len(used) == len(vector) else self.integers[:, used]
        return np.asarray(self.scales * (columns @ numerators if len(used) else 0) / common)

    def times(self, other: Matrix, budget: Budget | None = None) -> Matrix:
        """Multiply by another matrix."""
        budget = budget or Budget(math.inf)
        left, right = self.integers != 0, other.integers != 0
        shape = len(left), right.shape[1]
        terms = int(left.sum(axis=0) @ right.sum(axis=1))
        if terms > 12 * math.prod(shape):
            factors, common = as_integers(other.scales)
            product = _dense_product(self.integers, other.integers * factors[:, None], budget)
            if product is not None:
                return Matrix.reduced(product, self.scales / common)
        budget.spend(terms, math.isqrt(bits(self.integers[left]) * bits(other.integers[right])))
        product, scales = np.zeros(shape, object), self.scales.copy()
        for i in np.flatnonzero(left.any(axis=1)):
            used = np.flatnonzero(left[i])
            weights, common = as_integers(self.integers[i, used] * other.scales[used])
            columns = np.flatnonzero(right[used].any(axis=0))
            product[i, columns] = weights @ other.integers[np.ix_(used, columns)]
            scales[i] /= common
        return Matrix.reduced(product, scales)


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

    @functools.cached_property
    def _bounds(self) -> Floats:
        return np.clip(floats(self.b / self.A.sizes), -1e300, 1e300)

    @functools.cached_property
    def _magnitudes(self) -> Floats:
        return np.abs(self.A.units)

    def _screen(self, points: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return the points that may be inside, and the (point, row) pairs that float64 leaves open."""
        with np.errstate(all="ignore"):
            slacks = self._bounds - points @ self.A.units.T
            sizes = np.abs(points) @ self._magnitudes.T + np.abs(self._bounds)
            errors = (self.dimension + 4) * EPSILON * sizes + 1e-300 * (1 + np.abs(points).sum(axis=1))[:, None]
            errors[np.abs(points).max(axis=1) > 1e200] = np.inf
        return ~(slacks < -errors).any(axis=1), ~(slacks > errors)

    def _settle(self, rows: NDArray[np.bool_], point: Exacts) -> bool:
        return not rows.any() or bool((self.A[rows].dot(point) <= self.b[rows]).all())

    def contains(self, point: Exacts) -> bool:
        """Decide exactly whether a rational point satisfies every inequality."""
        possible, undecided = self._screen(floats(point)[None])
        return bool(possible[0]) and self._settle(undecided[0], point)

    def holds(self, points: Floats) -> NDArray[np.bool_]:
        """Decide exactly which rows of an array of finite floats satisfy every inequality."""
        inside = np.empty(len(points), bool)
        step = 1 + 2**16 // len(self)
        for start in range(0, len(points), step):
            block = points[start : start + step]
            possible, undecided = self._screen(block)
            for i in np.flatnonzero(possible & undecided.any(axis=1)):
                possible[i] = self._settle(undecided[i], exacts(block[i]))
            inside[start : start + step] = possible
        return inside


@dataclass(frozen=True, eq=False)
class Solution:
    """The solutions ``x = origin + basis @ x[free]`` of some equations."""

    origin: Exacts
    basis: Matrix
    free: NDArray[np.intp]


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
    origin, scales = np.full(n, mpq(0), object), np.full(n, mpq(1), object)
    basis = np.zeros((n, len(free)), object)
    basis[free, np.arange(len(free))] = 1
    for j, i in pivots.items():
        origin[j], scales[j] = sides[i] / rows[i, j], mpq(1, abs(rows[i, j]))
        basis[j] = [int(value) for value in rows[i, free] * -gmpy2.sign(rows[i, j])]
    return Solution(origin, Matrix.reduced(basis, scales), free)
