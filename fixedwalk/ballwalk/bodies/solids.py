"""Polytopes of full dimension."""

from __future__ import annotations

import functools

import numpy as np
from gmpy2 import mpq

from fixedwalk.ballwalk.bodies.base import Body, Halfspaces, Randomness
from fixedwalk.ballwalk.bodies.exact.affine_hull import has_ray
from fixedwalk.ballwalk.bodies.exact.matrices import Budget, Inequalities, Matrix, TooMuchWork
from fixedwalk.ballwalk.bodies.exact.start_points import POOL_BITS, SWEEPS, pick, polytope_pool, pool_shape
from fixedwalk.ballwalk.bodies.frames import (
    RoundFrame,
    find_frame,
    largest_ball,
    largest_ellipsoid,
    longest_chord,
    shortened,
    support,
)
from fixedwalk.ballwalk.bodies.mapped import Chart, rounded_copy
from fixedwalk.ballwalk.bodies.numbers import (
    Exacts,
    Floats,
    check_sizes,
    coordinate_bounds,
    exacts,
    exponent,
    floats,
    floats_above,
    on_grid,
    read_only,
)
from fixedwalk.ballwalk.bodies.shapes import Box
from fixedwalk.support.errors import InputError

__all__ = ["middle_of", "solid"]


def _as_box(rows: Inequalities, name: str) -> Box | None:
    """Return the box that the plain bounds make, if no other row cuts it."""
    lower, upper, plain = coordinate_bounds(rows.A.integers, rows.b / rows.A.scales)
    if min(len(lower), len(upper)) < rows.dimension:
        return None
    low, high = (exacts(side[j] for j in range(rows.dimension)) for side in (lower, upper))
    for i in np.flatnonzero(~plain):
        row = rows.A.integers[i]
        if rows.A.scales[i] * (row @ np.where(row > 0, high, low)) > rows.b[i]:
            return None
    return Box(low, high, name=name)


def _frame(rows: Inequalities, inside: Exacts, name: str, budget: Budget) -> RoundFrame:
    """Find a polytope's frame. If that takes long, ask whether it has none because it is unbounded."""
    is_unbounded = functools.cache(lambda: has_ray(rows.A, budget))
    for attempt, reached in enumerate(find_frame(rows, inside, budget) if len(rows) > rows.dimension else ()):
        if isinstance(reached, RoundFrame):
            return reached
        along_ray = (reached != inside).any() and (rows.A.dot(reached - inside) <= 0).all()
        if along_ray or (attempt and is_unbounded()):
            break
    else:
        if not is_unbounded():
            raise TooMuchWork
    raise InputError(f"{name} is unbounded, so it has no uniform law; add bounds on its coordinates.")


def solid(rows: Inequalities, inside: Exacts, name: str, budget: Budget) -> Body:
    """Return the body that some rows enclose, given a point strictly inside them."""
    return _as_box(rows, name) or _Solid(rows, _frame(rows, inside, name, budget), name)


def middle_of(rows: Inequalities, inside: Exacts, name: str, budget: Budget) -> Exacts:
    """Return a point of few bits near the analytic centre, given a point strictly inside."""
    frame = _frame(rows, inside, name, budget)
    return np.asarray(on_grid(frame.origin, exponent(min(frame.slacks) / rows.dimension) - 8))


class _Solid(Body):
    """It is always the inner body of a `Mapped`, which has the digest."""

    digest = ""
    _rows: Inequalities
    _frame: RoundFrame
    spread_bits = POOL_BITS

    def __init__(self, rows: Inequalities, frame: RoundFrame, name: str) -> None:
        check_sizes(name, min(frame.slacks) * len(rows), max(np.abs(frame.origin).max(), frame.axes.sizes.max()))
        center, inradius, at_most = largest_ball(rows, frame)
        check_sizes(name, inradius, 0)
        if at_most > inradius * (1 + 1e-6):
            self._define(notes=(f"The inradius is known only to lie between {inradius:.7g} and {at_most:.7g}.",))
        chains, kept = pool_shape(frame.G)
        starts = (
            f"picked from {chains * kept:,} points of an ideal hit-and-run in rounded coordinates "
            f"({chains} chains of {SWEEPS} sweeps)"
        )
        self._define(name=name, center=tuple(center), inradius=inradius, starts=starts, _rows=rows, _frame=frame)

    @functools.cached_property
    def shape(self) -> Halfspaces:  # type: ignore[override]
        A = self._rows.A
        # Rows keep the scale that they were given in, unless float64 could not work with it.
        factors = exacts(mpq(2) ** -exponent(size) if abs(exponent(size)) > 200 else 1 for size in A.sizes)
        entries = Matrix(A.integers, A.scales * factors).entries()
        # No body reaches as far as this, so a row beyond it says as little when it is moved there.
        limits = np.minimum(self._rows.b, A.sizes * 2**600)
        return Halfspaces(read_only(entries), tuple(limits * factors))

    @functools.cached_property
    def _shift(self) -> Floats:
        """The frame's origin, as an offset from the centre."""
        return floats(self._frame.origin - self.center)

    @functools.cached_property
    def reach(self) -> Floats:  # type: ignore[override]
        rows, axes = self._rows, self._frame.axes.floats()
        sides = support(self._frame, np.vstack([-axes, axes])).reshape(2, -1)
        sides += [-self._shift, self._shift] + 1e-12 * (sides + np.abs(self._shift))
        lower, upper, _ = coordinate_bounds(rows.A.integers, rows.b / rows.A.scales)
        for side, bounds in zip(sides, (lower, upper), strict=True):
            given = floats_above(exacts(abs(bound - self.center[j]) for j, bound in bounds.items()))
            side[list(bounds)] = np.minimum(side[list(bounds)], given)
        return read_only(sides.max(axis=0))

    @functools.cached_property
    def _ellipsoid(self) -> tuple[Floats, Floats]:
        return largest_ellipsoid(self._frame.G)

    @functools.cached_property
    def length(self) -> float:  # type: ignore[override]
        principal = np.linalg.svd(self._frame.axes.floats() @ self._ellipsoid[1])[0].T
        return longest_chord(self._frame, principal[: max(1, min(16, 10**7 // self._frame.G.size // self.dimension))])

    def _contains(self, point: Exacts) -> bool:
        return self._rows.contains(point)

    @functools.cached_property
    def _pool(self) -> Floats:
        G, (z, W) = self._frame.G, self._ellipsoid
        points = z + polytope_pool(G @ W, 1 - G @ z) @ W.T
        offsets = self._shift + points @ self._frame.axes.floats().T
        inside = self._rows.shifted(exacts(self.center)).holds(offsets)
        if inside.mean() < 0.5:
            raise InputError(
                f"{self.name} is too thin for starts to be spread over it in float64; "
                "walk in rounded coordinates (--round, or body.rounded()), or give a start."
            )
        return read_only(offsets[inside])

    def spread(self, randomness: Randomness) -> Floats:
        return pick(self._pool, randomness)

    def rounded(self) -> Body:
        z, W = self._ellipsoid
        origin = self._frame.at(z)
        axes = self._frame.axes.times(shortened(W, 30))
        approximate = axes.floats()
        if (condition := np.linalg.cond(approximate)) < 2.0**30:  # Then shorter axes round the body as well.
            axes = shortened(approximate, 16 + int(np.log2(condition)))
        rows = self._rows.substituted(origin, axes)
        inner = solid(rows, 0 * origin, self.name, Budget(np.inf))
        return rounded_copy(self, inner, Chart(origin, axes), self)
