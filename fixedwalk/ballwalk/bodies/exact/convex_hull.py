"""The facets of a convex hull, exactly, by the double description method."""

from __future__ import annotations

import math
from collections import Counter, defaultdict

import numpy as np
from gmpy2 import mpq

from fixedwalk.ballwalk.bodies.exact.matrices import Budget, Matrix, TooMuchWork, kernel_of
from fixedwalk.ballwalk.bodies.numbers import EPSILON, Exacts, exacts, filled_with
from fixedwalk.ballwalk.bodies.polytope import Polytope
from fixedwalk.support.errors import InputError

__all__ = ["convex_hull"]

#: The largest dimension of a hull. The points may have more coordinates.
MAX_HULL_DIMENSION = 24
MAX_FACETS = 50_000


class _Cone:
    """The facets ``normal @ p >= 0`` of the cone over the points added so far, and which lie on which."""

    def __init__(self, points: Matrix, budget: Budget) -> None:
        self.points, self.budget = points, budget
        self.normals: dict[int, Exacts] = {}
        self.on_facet: dict[int, set[int]] = {}
        self.through: defaultdict[int, set[int]] = defaultdict(set)
        # Slots are reused, so that the float64 copies of the normals stay in one short array.
        self.units = np.zeros((0, points.integers.shape[1]))
        self.vacant: list[int] = []

    def add_facet(self, normal: Exacts, members: set[int]) -> None:
        if not self.vacant:
            if len(self.units) >= MAX_FACETS:
                raise TooMuchWork
            self.vacant = list(range(len(self.units), len(self.units) + 250))
            self.units = np.vstack([self.units, np.full((250, len(normal)), np.nan)])
        slot = self.vacant.pop()
        self.normals[slot], self.on_facet[slot] = normal // math.gcd(*normal), members
        self.units[slot] = normal / max(map(abs, normal))
        for point in members:
            self.through[point].add(slot)

    def add_point(self, index: int) -> None:
        point, size = self.points.integers[index], self.units.shape[1]
        self.budget.spend(100 + self.units.size / 50)
        near = np.flatnonzero(self.units @ self.points.units[index] < 4 * size * size * EPSILON).tolist()
        heights = {slot: self.normals[slot] @ point for slot in near}
        beyond = [slot for slot in near if heights[slot] < 0]
        if not beyond:
            return
        made = []
        for slot in beyond:
            members = self.on_facet[slot]
            self.budget.spend(sum(len(self.through[member]) for member in members))
            shared: Counter[int] = Counter(self.normals.keys() if size == 2 else ())
            for member in members:
                shared.update(self.through[member])
            for other in [g for g, count in shared.items() if count >= size - 2 and heights.get(g, 1) > 0]:
                ridge = members & self.on_facet[other]
                around = sorted((self.through[member] for member in ridge), key=len)
                self.budget.spend(100 + sum(map(len, around[:2])))
                if not ridge or len(set.intersection(*around)) == 2:
                    normal = self.normals[slot] * (self.normals[other] @ point) - self.normals[other] * heights[slot]
                    made.append((normal, ridge | {index}))
        for slot in near:
            if heights[slot] == 0:
                self.on_facet[slot].add(index)
                self.through[index].add(slot)
        for slot in beyond:
            for member in self.on_facet.pop(slot):
                self.through[member].remove(slot)
            del self.normals[slot]
            self.units[slot] = np.nan
            self.vacant.append(slot)
        for normal, members in made:
            self.add_facet(normal, members)


def _normals(points: Matrix, budget: Budget) -> Exacts:
    """Return a basis, as rows of coprime integers, of the vectors that are orthogonal to some points."""
    return Matrix.of(kernel_of(points, budget).basis.rationals.T).integers


def _facets(points: Matrix, budget: Budget) -> list[Exacts]:
    """Return the facets' normals of the full-dimensional cone over some integer points."""
    order = np.random.default_rng(0).permutation(len(points.integers)).tolist()
    places = [tuple(row[1:] / mpq(row[0])) for row in points.integers]
    # On a lattice, partial hulls stay simple in sorted order. Elsewhere a random order does least work.
    if 2 * len({place[:1] for place in places}) <= len(places):
        order.sort(key=places.__getitem__)

    corners: list[int] = []
    while len(normals := _normals(points[corners], budget)):
        corners.append(next(index for index in order if points.integers[index] @ normals[0]))
    cone = _Cone(points, budget)
    for corner in corners:
        others = [other for other in corners if other != corner]
        (normal,) = _normals(points[others], budget)
        cone.add_facet(normal * (normal @ points.integers[corner]), set(others))
    for index in order:
        cone.add_point(index)
    return list(cone.normals.values())


def convex_hull(vertices: Exacts, name: str) -> Polytope:
    """Return the convex hull of the rows of an array of rationals."""
    lifted = Matrix.of(np.column_stack([filled_with(1, len(vertices)), vertices]))
    budget = Budget(1.5e8)
    try:
        kernel = kernel_of(lifted, budget)
        columns = np.setdiff1d(np.arange(len(kernel.origin)), kernel.free)
        if len(columns) - 1 > MAX_HULL_DIMENSION:
            raise TooMuchWork
        normals = _facets(Matrix(lifted.integers[:, columns], lifted.scales), budget)
    except TooMuchWork:
        raise InputError(
            f"the hull of {name} is past the limits for vertices ({MAX_HULL_DIMENSION} dimensions, "
            f"{MAX_FACETS:,} facets, a fixed amount of work); convert it to inequalities with cdd or lrs."
        ) from None
    rows = np.zeros((len(normals), len(kernel.origin)), object)
    rows[:, columns] = sorted(normal.tolist() for normal in normals)
    # Scaled to entries of about 1, the rows also suit a membership test in a narrow format.
    rows *= exacts(mpq(1, 1 << max(map(abs, row[1:])).bit_length()) * 2 for row in rows)[:, None]
    whole = Matrix.of(kernel.basis.rationals.T).integers
    return Polytope(-rows[:, 1:], rows[:, 0], A_eq=-whole[:, 1:], b_eq=whole[:, 0], name=name)
