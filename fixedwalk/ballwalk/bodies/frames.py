"""Coordinates in which a polytope is round, so that float64 can measure it however thin it is.

At the analytic centre, with the rows divided by their slacks and made orthonormal, a bounded polytope
holds the unit ball and lies within a few times its number of rows. The change of coordinates is kept
exactly, and is built up in as many float64 rounds as it takes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gmpy2 import mpq

from fixedwalk.ballwalk.bodies.exact.linear_programs import iterates
from fixedwalk.ballwalk.bodies.exact.matrices import Budget, Inequalities, Matrix
from fixedwalk.ballwalk.bodies.numbers import EPSILON, Exacts, Floats, exacts, exponent, filled_with, floats, on_grid

__all__ = [
    "RoundFrame",
    "find_frame",
    "largest_ball",
    "largest_ellipsoid",
    "longest_chord",
    "shortened",
    "support",
]

#: The most that an entry of a frame's G may be off by.
_ERROR = 1e-10


@dataclass(frozen=True, eq=False)
class RoundFrame:
    """A polytope as ``G @ z <= 1``, where ``x = origin + axes @ z``.

    The columns of G are nearly orthonormal and nearly sum to zero. For z inside, the entries of G @ z are
    at most 1 and nearly cancel, so their magnitudes sum to little over twice the number of rows. That
    proves the polytope bounded, with ``norm(z) <= radius``.
    """

    origin: Exacts
    #: Upper triangular.
    axes: Matrix
    G: Floats
    #: The exact slacks at the origin, of the rows' `units`.
    slacks: Exacts

    def at(self, z: Floats) -> Any:
        """Return the exact point x that has these coordinates."""
        return self.origin + self.axes.dot(exacts(z))

    @property
    def radius(self) -> float:
        """A proved bound on the norm of z."""
        return 4.0 * len(self.G)


def _whitener(G: Floats) -> Floats:
    """Return an upper triangular W that makes the columns of ``G @ W`` orthonormal, or nearer to that."""
    sizes = np.abs(G).max(axis=0)
    scaled = G / sizes
    gram = scaled.T @ scaled
    gram[np.diag_indices_from(gram)] *= 1 + 1e-12
    return np.asarray(np.triu(np.linalg.inv(np.linalg.cholesky(gram).T)) / sizes[:, None])


def _best_step(rates: Floats) -> float:
    """Return the t that maximises the sum of ``log(1 - t * rates)``, within a factor of 2^20."""
    low, high = 0.0, 1 / max(rates.max(), 2.0**-20 * np.abs(rates).max())
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if (rates / (1 - middle * rates)).sum() < 0 else (low, middle)
    return low


def _center(G: Floats) -> tuple[Floats, Floats]:
    """Take Newton steps to the analytic centre of ``G @ z <= 1`` for as long as float64 can follow them."""
    z, W = np.zeros(G.shape[1]), np.eye(G.shape[1])
    magnitudes, current, slacks = np.abs(G), G, np.ones(len(G))
    for _ in range(60):
        turn = _whitener(current)
        current, W = current @ turn, W @ turn
        step = -current.sum(axis=0)
        if ((magnitudes / slacks[:, None]).max(axis=0) @ np.abs(W)).max() > 1e9:
            break
        if np.linalg.norm(step) < 1e-6 or (z.any() and (G @ z).max() < 0):
            break
        ahead = z + _best_step(current @ step) * (W @ step)
        new = 1 - G @ ahead
        if not (new > 1e-9 * (magnitudes @ np.abs(ahead))).all() or np.abs(ahead).max() > 1e200:
            break
        z, slacks, current = ahead, new, current * (slacks / new)[:, None]
    return z, W


def _relative_rows(rows: Inequalities, slacks: Exacts, axes: Matrix, budget: Budget) -> Floats:
    """Return ``A @ axes`` over the slacks: in float64 if its error bound allows, and else exactly."""
    left, right = rows.A.units / floats(slacks)[:, None], axes.floats()
    if (np.abs(left) @ np.abs(right)).max() * (rows.dimension + 8) * EPSILON < _ERROR:
        return left @ right
    return Matrix(rows.A.integers, 1 / (slacks * rows.A.powers)).times(axes, budget).floats()


def find_frame(rows: Inequalities, inside: Exacts, budget: Budget) -> Iterator[RoundFrame | Exacts]:
    """Yield the point reached in each round, and last the frame. An unbounded polyhedron has none."""
    n = rows.dimension
    origin, slacks = inside, rows.slacks(inside)
    axes = Matrix.diagonal(filled_with(mpq(2) ** exponent(min(slacks)), n))
    for _ in range(100):
        with np.errstate(all="ignore"):
            G = _relative_rows(rows, slacks, axes, budget)
            if np.linalg.norm(G.T @ G - np.eye(n)) < 0.1 and np.linalg.norm(G.sum(axis=0)) < 0.01:
                break
            try:
                z, W = _center(G)
            except np.linalg.LinAlgError:
                return
        if not (np.isfinite(z).all() and np.isfinite(W).all() and W.diagonal().all()):
            return
        origin = origin + axes.dot(exacts(z))
        axes, slacks = axes.times(shortened(W), budget), rows.slacks(origin)
        if min(slacks) <= 0:
            return
        yield origin
    else:
        return
    yield RoundFrame(origin, axes, G, slacks)


def shortened(W: Floats, bits: int = 52) -> Matrix:
    """Round a triangular matrix so that no row carries bits far below its diagonal entry."""
    grid = np.ldexp(1.0, np.frexp(W.diagonal())[1] - bits)[:, None]
    return Matrix.of(np.rint(W / grid) * grid)


def _corrected(G: Floats, directions: Floats, multipliers: Floats) -> Floats:
    """Return nearby non-negative multipliers that combine a frame's rows into the directions."""
    for _ in range(2):
        multipliers = multipliers + (directions - multipliers @ G) @ G.T
        # The rows sum to nearly zero, so adding to all the multipliers alike changes little else.
        multipliers -= np.minimum(multipliers.min(axis=1, keepdims=True), 0)
    return np.asarray(multipliers)


def _upper_bounds(frame: RoundFrame, directions: Floats, multipliers: Floats) -> Floats:
    """Turn rough multipliers into proved bounds on ``direction @ z``, for directions of norm about 1."""
    G = frame.G
    multipliers = _corrected(G, directions, multipliers)
    totals = multipliers.sum(axis=1)
    residuals = np.linalg.norm(directions - multipliers @ G, axis=1)
    return np.asarray(totals + frame.radius * (residuals + 2 * _ERROR * math.sqrt(G.shape[1]) * (totals + 1)))


def _rough_multipliers(G: Floats, directions: Floats) -> Floats:
    """Seek small non-negative multipliers for many directions at once, by Douglas-Rachford splitting."""
    G, directions = G.astype(np.float32), directions.astype(np.float32)
    state = directions @ G.T
    shrink = np.abs(state).mean(axis=1, keepdims=True)
    for _ in range(max(12, min(200, int(2e10 / G.size / len(directions))))):
        positive = np.maximum(state - shrink, 0)
        state = positive + (directions - (2 * positive - state) @ G) @ G.T
    return np.asarray(np.maximum(state - shrink, 0), np.float64)


def support(frame: RoundFrame, directions: Floats) -> Floats:
    """Return a proved upper bound on ``direction @ z`` over the polytope, for each row of `directions`.

    It is within 1% where one linear program each is affordable, and otherwise within a small factor.
    """
    G = frame.G
    sizes = np.abs(directions).max(axis=1)
    directions = directions / sizes[:, None]
    bounds = np.full(len(directions), np.inf)
    affordable = len(directions) * G.size * G.shape[1] < 3e9
    step = 1 + 2**21 // (G.size if affordable else len(G))
    for start in range(0, len(directions), step):
        some, best = directions[start : start + step], bounds[start : start + step]
        best[:] = _upper_bounds(frame, some, 0.0 * G[:, 0] if affordable else _rough_multipliers(G, some))
        for at in iterates(G, np.ones(len(G)), some) if affordable else ():
            np.minimum(best, _upper_bounds(frame, some, at.multipliers), out=best)
            if (best <= 1.01 * (at.point * some).sum(axis=1)).all():
                break
    return np.asarray(bounds * sizes)


def longest_chord(frame: RoundFrame, directions: Floats) -> float:
    """Estimate the diameter from below: find the two ends in each direction, turn to them, and repeat."""
    axes, longest = frame.axes.floats(), 0.0
    for _ in range(3 if frame.G.size * len(axes) < 1e8 else 1):
        objectives = np.vstack([directions, -directions]) @ axes
        objectives /= np.abs(objectives).max(axis=1, keepdims=True)
        for at in iterates(frame.G, np.ones(len(frame.G)), objectives):
            ends = at.point
            if ((at.slacks * at.multipliers).sum(axis=1) < 0.01 * (ends * objectives).sum(axis=1)).all():
                break
        chords = (ends[: len(directions)] - ends[len(directions) :]) @ axes.T
        lengths = np.linalg.norm(chords, axis=1, keepdims=True)
        directions, longest = chords / lengths, max(longest, float(lengths.max()))
    return longest


def largest_ball(rows: Inequalities, frame: RoundFrame) -> tuple[Exacts, float, float]:
    """Return the dyadic centre and the radius of a ball inside, and a bound on any other's radius."""
    m, n = frame.G.shape
    norms = np.linalg.norm(rows.A.units, axis=1)
    distances = frame.slacks / exacts(norms)
    nearest = min(distances)
    program = np.column_stack([frame.G, floats(nearest / distances)])
    best, low, high = np.zeros(n), 1.0, math.inf
    for at in iterates(program, np.ones(m), np.eye(1, n + 1, n)):
        z, y = at.point[0, :n], at.multipliers[0]
        with np.errstate(all="ignore"):
            reached = ((1 - frame.G @ z + 1e-300) / program[:, n]).min()
        if reached > low:
            best, low = z, reached
        for weights in (y, _corrected(frame.G, np.zeros((1, n)), y[None])[0]):
            total = weights.sum() + frame.radius * np.linalg.norm(weights @ frame.G)
            high = min(high, total / (weights @ program[:, n]))
        if high <= low * (1 + 1e-10) or (at.slacks * y).sum() < 1e-14:
            break
    center = frame.at(best)
    # Take the shortest centre that is as good, which is the true one wherever that is short.
    margins = floats(rows.slacks(center) / nearest) / norms
    for bits in range(0, 60, 4):
        short = on_grid(center, exponent(nearest) - bits)
        if (margins - rows.A.units @ floats((short - center) / nearest) / norms).min() >= margins.min() * (1 - 1e-11):
            break
    return short, float((floats(rows.slacks(short)) / norms).min()), high * float(nearest)


def largest_ellipsoid(G: Floats) -> tuple[Floats, Floats]:
    """Return the centre and the triangular axes of a nearly largest ellipsoid in ``G @ z <= 1``.

    Rows are weighted by their leverage, as John's conditions ask, so that redundant ones lose their say.
    """
    m, n = G.shape
    z, weights = np.zeros(n), np.ones(m)
    best, volume = (z, np.eye(n)), -math.inf
    for _ in range(max(6, min(100, int(1e10 / (m * n * n))))):
        relative = G / (1 - G @ z)[:, None]
        W = _whitener(relative * np.sqrt(weights)[:, None])
        relative = relative @ W
        norms = np.linalg.norm(relative, axis=1)
        if (reached := np.log(W.diagonal() / norms.max()).sum()) > volume:
            best, volume = (z, W / norms.max()), reached
        # Both updates are damped, or else the centre and the weights overshoot in turn.
        step = -(weights @ relative)
        z = z + W @ step / max(2.0, 4 * np.abs(relative @ step).max())
        weights = weights * norms**0.7 + 1e-3 * n / m
    return best
