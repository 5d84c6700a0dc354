"""Whether inequalities have a solution, and which of them are equalities in disguise.

Float64 proposes each answer, and an exact check or a rigorous error bound confirms it. Where neither
does, the exact simplex method decides.
"""

from __future__ import annotations

import contextlib
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from fixedwalk.ballwalk.bodies.exact.linear_programs import Iterate, deepest_point, iterates
from fixedwalk.ballwalk.bodies.exact.matrices import (
    Budget,
    Inequalities,
    Matrix,
    Solution,
    TooMuchWork,
    kernel_of,
    solve,
)
from fixedwalk.ballwalk.bodies.numbers import EPSILON, Exacts, Floats, exacts, exponent, filled_with, floats

__all__ = ["AffineHull", "Empty", "affine_hull", "has_ray"]

#: While looking for a point inside, rows further off than this many violations are drawn in.
_FAR = 1e6


class Empty(Exception):
    """No point satisfies all the rows. This is proved."""


class AffineHull(NamedTuple):
    """A polyhedron, as a full-dimensional one in some of its coordinates."""

    #: How the other coordinates follow from those, or None if there are no others.
    solution: Solution | None
    #: The inequalities that are not constant on the polyhedron, in the free coordinates.
    rows: Inequalities
    #: Their positions among the given inequalities.
    kept: NDArray[np.intp]
    #: A point that satisfies them all strictly.
    inside: Exacts
    #: The rank of the equalities that were given as such.
    declared: int


def _opposed(rows: Inequalities) -> NDArray[np.intp]:
    """Find equalities written as two opposite inequalities, which needs no linear program."""
    integers, bounds = rows.A.integers, rows.b / rows.A.scales
    keys = rows.A.units @ np.cos(np.arange(rows.dimension))
    order = np.argsort(np.abs(keys))
    close = np.diff(np.abs(keys[order])) <= 1e-11
    tightest: dict[tuple[int, ...], int] = {}
    for i in sorted({*order[1:][close], *order[:-1][close]}, key=lambda i: (-bounds[i], i)):
        tightest[tuple(integers[i])] = i
    found = []
    for i in tightest.values():
        if (j := tightest.get(tuple(-integers[i]))) is not None and bounds[i] + bounds[j] <= 0:
            if bounds[i] + bounds[j] < 0:
                raise Empty
            found.append(min(i, j))
    return np.unique(np.array(found, np.intp))


def _propose(G: Floats, h: Floats) -> tuple[Floats, Floats]:
    """Raise the least slack of ``G @ z <= h``. Return z, and the multipliers of the rows that stop it."""
    m, n = G.shape
    program = np.block([[G, np.ones((m, 1))], [np.zeros((1, n)), np.ones((1, 1))]])
    bounds = np.append(h, 1.0)
    depth = np.eye(1, n + 1, n)
    weights = 1 / (bounds + 2)
    at = start = Iterate(-2 * depth, bounds[None] + 2, weights[None] / weights.sum())
    for at in iterates(program, bounds, depth, start):
        z = at.point[0, :n]
        if (h - G @ z > 1e-13 * (np.abs(G) @ np.abs(z)) + 1e-9).all():
            break
        if (at.slacks * at.multipliers).sum() < 1e-10:
            break
    y = at.multipliers[0, :m]
    return at.point[0, :n], np.where(y > at.slacks[0, :m], y, 0.0)


def _surely_empty(G: Floats, h: Floats, y: Floats) -> bool:
    """Say whether some positive y' near y has ``y' @ G == 0`` and ``y' @ h < 0``, allowing for rounding."""
    if len(G) <= G.shape[1] or y @ h >= 0:
        return False
    error = 8 * sum(G.shape) * EPSILON * np.linalg.norm(G)
    least = np.linalg.svd(G, compute_uv=False)[-1] - error
    if least <= 0:
        return False
    change = 2 * (np.linalg.norm(y @ G) + error * np.linalg.norm(y)) / least
    return bool(change < y.min() and y @ h + (change + error * np.linalg.norm(y)) * np.linalg.norm(h) < 0)


def _all_tight(rows: Inequalities, y: Floats) -> bool:
    """Look near y for an exact positive combination of the rows that reads 0 <= 0, or worse."""
    transposed = rows.A.integers.T[(rows.A.integers != 0).any(axis=0)]
    solution = kernel_of(Matrix(transposed, filled_with(1, len(transposed))), Budget(1e8))
    weights = solution.basis.dot((exacts(y) / rows.A.powers)[solution.free])
    total = weights @ (rows.b / rows.A.scales)
    if (weights >= 0).all() and total < 0:
        raise Empty
    return bool((weights > 0).all() and total == 0)


def _probe(rows: Inequalities, budget: Budget) -> tuple[Exacts | None, NDArray[np.intp]]:
    """Return a point strictly inside, or else some rows that are tight everywhere."""
    point = filled_with(0, rows.dimension)
    tight = tried = np.empty(0, np.intp)
    largest = np.abs(rows.A.units).max(axis=0, initial=0)
    stretch = np.ldexp(1.0, -np.frexp(np.maximum(largest, 1e-150 * (largest > 0)))[1])
    G = rows.A.units * stretch
    slacks = rows.slacks(point)
    # Each round magnifies what the last left unresolved, so that distance from the origin does no harm.
    for attempt in range(6):
        if (slacks > 0).all():
            return point, tight
        scale = mpq(2) ** (exponent(-min(slacks) or min(slacks[slacks > 0], default=mpq(1))) + 1)
        h = floats(slacks / scale)
        z, y = _propose(G, np.minimum(h, _FAR))
        point = point + exacts(z * stretch) * scale
        slacks = rows.slacks(point)
        support = np.flatnonzero((y > 0) & (h < _FAR))
        if not len(support) or (slacks > 0).all():
            continue
        if _surely_empty(G[support], h[support], y[support]):
            raise Empty
        if (attempt or len(support) <= 50) and not np.array_equal(support, tried):
            tried = support
            with contextlib.suppress(TooMuchWork):
                if _all_tight(rows[support], y[support]):
                    return None, support
    depth, point, tight = deepest_point(rows, point, budget)
    if depth < 0:
        raise Empty
    return (point if depth > 0 else None), tight


def affine_hull(rows: Inequalities, equations: Inequalities, budget: Budget) -> AffineHull:
    """Find every equality that holds throughout a polyhedron, and a point inside it.

    Raises
    ------
    Empty
        If it has no point.
    TooMuchWork
        If that cannot be decided within the budget.
    """
    kept = np.arange(len(rows))
    hull, declared, first = None, 0, True
    while True:
        if len(equations):
            if (step := solve(equations, budget)) is None:
                raise Empty
            if first:
                declared = rows.dimension - len(step.free)
            rows = rows.substituted(step.origin, step.basis, budget)
            if hull is not None:
                step = Solution(hull.at(step.origin), hull.basis.times(step.basis, budget), hull.free[step.free])
            hull = step
        varying = rows.A.powers > 1
        if (rows.b[~varying] < 0).any():
            raise Empty
        if not varying.all():
            rows, kept = rows[varying], kept[varying]
        if not len(tight := _opposed(rows)):
            inside, tight = _probe(rows, budget)
            if inside is not None:
                return AffineHull(hull, rows, kept, inside, declared)
        equations, first = rows[tight], False


def has_ray(A: Matrix, budget: Budget) -> bool:
    """Decide whether ``A @ d <= 0`` for some d other than zero, which makes a polyhedron unbounded."""
    m, n = A.integers.shape
    if m <= n or not ((A.integers > 0).any(axis=0) & (A.integers < 0).any(axis=0)).all():
        return True
    cone = Inequalities(A, filled_with(0, m))
    # A ray lowers the sum of the rows, unless it is a line that leaves every row unchanged.
    total = Matrix.of((A.integers * (max(A.powers) // A.powers)[:, None]).sum(axis=0)[None] * mpq(1))
    with contextlib.suppress(Empty):
        affine_hull(cone.joined(Inequalities(total, -total.sizes)), cone[:0], budget)
        return True
    _, singular, directions = np.linalg.svd(A.units, full_matrices=False)
    if singular[-1] > 8 * (m + n) * EPSILON * np.linalg.norm(singular):
        return False
    # A line that few coordinates take part in is quick to confirm.
    few = Matrix(A.integers[:, np.abs(directions[-1]) > 1e-9], A.scales)
    return any(len(kernel_of(part, budget).free) for part in (few, A))
