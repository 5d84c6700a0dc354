"""Two solvers of linear programs: a quick one that only proposes, and an exact one.

Dense programs with thousands of rows take an interior-point method a few matrix products, between which
Ctrl-C works. It also ends inside the optimal face, which shows all hidden equalities at once. HiGHS, which is
built for sparse programs and solves them to the end, measured over ten times slower from 1,000 rows on.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from gmpy2 import divexact, mpq, mpz
from numpy.typing import NDArray

from fixedwalk.ballwalk.bodies.exact.matrices import Budget, Inequalities, as_integers, bits
from fixedwalk.ballwalk.bodies.numbers import Exact, Exacts, Floats, exponent

__all__ = ["Iterate", "deepest_point", "iterates"]


class Iterate(NamedTuple):
    """A step towards the optimum. Each array has one row per objective."""

    point: Floats
    slacks: Floats
    multipliers: Floats


def _room(values: Floats, changes: Floats) -> Floats:
    """Return for each row the longest step, up to 1, that keeps the values positive."""
    return np.asarray(1 / np.maximum(1, (-changes / values).max(axis=1, keepdims=True)))


def _direction(G: Floats, normal: Floats, at: Iterate, primal: Floats, dual: Floats, target: Floats) -> Iterate:
    """Solve Newton's equations for removing both residuals and changing each product by `target`."""
    side = dual - ((target - at.multipliers * primal) / at.slacks) @ G
    move = np.asarray(np.linalg.solve(normal, side[..., None])[..., 0], np.float64)
    slacks = primal - move @ G.T
    return Iterate(move, slacks, (target - at.multipliers * slacks) / at.slacks)


def iterates(G: Floats, h: Floats, objectives: Floats, start: Iterate | None = None) -> Iterator[Iterate]:
    """Maximise each row of `objectives` over ``G @ z <= h``, by Mehrotra's predictor-corrector method.

    The caller stops when an iterate is good enough, and checks it: nothing here is guaranteed.
    """
    count, n = objectives.shape
    at = start or Iterate(np.zeros((count, n)), np.tile(h, (count, 1)), np.tile(1 / h, (count, 1)))
    diagonal = np.arange(n)
    for _ in range(80):
        z, s, y = at
        with np.errstate(all="ignore"):
            weighted = G * np.sqrt(y / s)[..., None]
            normal = weighted.transpose(0, 2, 1) @ weighted
            normal[:, diagonal, diagonal] = normal[:, diagonal, diagonal] * (1 + 1e-14) + 1e-30
            residuals = h - z @ G.T - s, objectives - y @ G
            try:
                _, ds, dy = _direction(G, normal, at, *residuals, -s * y)
                gap = (s * y).mean(axis=1, keepdims=True)
                hoped = ((s + _room(s, ds) * ds) * (y + _room(y, dy) * dy)).mean(axis=1, keepdims=True)
                dz, ds, dy = _direction(G, normal, at, *residuals, gap * (hoped / gap) ** 3 - s * y - ds * dy)
            except np.linalg.LinAlgError:
                return
            ahead = 0.99 * _room(s, ds)
            at = Iterate(z + ahead * dz, s + ahead * ds, y + 0.99 * _room(y, dy) * dy)
        if not all(np.abs(part).max() < 1e100 for part in at):
            return
        yield at


def deepest_point(rows: Inequalities, near: Exacts, budget: Budget) -> tuple[Exact, Exacts, NDArray[np.intp]]:
    """Raise the least slack of the rows by the simplex method in integers, until it is positive or optimal.

    Return that slack, the point, and some rows. The point is strictly inside if the slack is positive, the rows are
    equalities if it is zero, and there is no solution if it is negative.

    Each line of the table gives one basic variable, times `scale`, as a constant plus multiples of the
    non-basic ones. Variables are numbered: the coordinates, the least slack, then the rows' slacks.
    """
    m, n = len(rows), rows.dimension
    slacks = rows.slacks(near)
    least = min(slacks)
    # The last row caps the least slack at a positive value, so that the program is bounded.
    cap = mpq(2) ** exponent(max(map(abs, slacks)) or mpq(1))
    constants, common = as_integers(np.append((slacks - least) * rows.A.powers, cap + abs(least) - least))
    table = np.zeros((m + 1, n + 2), object)
    table[:m, :n], table[:m, n], table[m, n], table[:, -1] = -rows.A.integers, -rows.A.powers, -1, constants
    table = np.frompyfunc(mpz, 1, 1)(table)
    basic, outside = np.arange(n + 1, n + m + 2), np.arange(n + 1)
    signs, scale = np.ones(n + 1, object), mpz(1)
    column, goal, stalled = n, -1, 0
    while True:
        falling = np.flatnonzero((table[:, column] < 0) & (basic > n))
        line = min(falling, key=lambda i: (mpq(table[i, -1], -table[i, column]), basic[i]))
        budget.spend(4 * table.size, bits(table[line]))
        stalled = 0 if table[line, -1] else stalled + 1
        pivot, across, down = -table[line, column], table[line].copy(), table[:, column].copy()
        table = np.frompyfunc(divexact, 2, 1)(table * pivot + np.outer(down, across), scale)
        table[line], table[:, column] = across, -down
        table[line, column], scale = -scale, pivot
        basic[line], outside[column] = outside[column], basic[line]
        goal = int(line) if goal < 0 else goal

        depth = least + mpq(table[goal, -1], scale * common)
        gains = table[goal, :-1]
        free = np.flatnonzero((outside < n) & (gains != 0))
        rising = free if len(free) else np.flatnonzero(gains > 0)
        if depth > 0 or not len(rising):
            point = near.copy()
            for i in np.flatnonzero(basic < n):
                point[basic[i]] += signs[basic[i]] * mpq(table[i, -1], scale * common)
            return depth, point, outside[gains < 0] - n - 1
        # Bland's rule, which cannot cycle, takes over while the steps have length zero.
        column = int(rising[np.argmin(outside[rising]) if stalled > n else np.argmax(np.abs(gains[rising]))])
        if gains[column] < 0:
            table[:, column] *= -1
            signs[outside[column]] = -1
