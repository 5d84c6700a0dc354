"""Bodies whose walk has other coordinates than the user's: flat ones and rounded ones."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.ballwalk.bodies.base import Body, Randomness, digest_of
from fixedwalk.ballwalk.bodies.exact.matrices import Inequalities, Matrix, Solution
from fixedwalk.ballwalk.bodies.numbers import (
    EPSILON,
    Exact,
    Exacts,
    Floats,
    apply_to_rows,
    exact_point,
    exacts,
    exponent,
    floats,
    on_grid,
)
from fixedwalk.support.errors import InputError

__all__ = ["ROUNDED", "Chart", "Mapped", "rounded_copy"]

ROUNDED = "rounded coordinates: an affine image of the body's own, in which the inradius is about 1"
#: How far off the affine hull a given point may be, relative to the terms of the equality.
_OFF_HULL = 1e-9


@dataclass(frozen=True, eq=False)
class Chart:
    """An exact affine map: ``u = origin + axes @ w`` gives the free coordinates, and `hull` the rest."""

    origin: Exacts
    #: Upper triangular, or a vector for a diagonal.
    axes: Matrix | Exacts
    hull: Solution | None = None

    def after(self, inner: Chart) -> Chart:
        """Return the chart that applies `inner`, which has no hull, and then this one."""
        origin = self._free(inner.origin)
        if isinstance(self.axes, Matrix) or isinstance(inner.axes, Matrix):
            return Chart(origin, self._matrix().times(inner._matrix()), self.hull)
        return Chart(origin, self.axes * inner.axes, self.hull)

    def _matrix(self) -> Matrix:
        return self.axes if isinstance(self.axes, Matrix) else Matrix.diagonal(self.axes)

    def _free(self, point: Exacts) -> Any:
        return self.origin + (self.axes.dot(point) if isinstance(self.axes, Matrix) else self.axes * point)

    def exactly(self, point: Exacts) -> Any:
        """Map one point of rationals."""
        free = self._free(point)
        return self.hull.at(free) if self.hull else free

    @functools.cached_property
    def _floats(self) -> tuple[Floats, Floats]:
        return floats(self.origin), self.axes.floats() if isinstance(self.axes, Matrix) else floats(self.axes)

    @functools.cached_property
    def _hull_floats(self) -> tuple[Floats, Floats]:
        assert self.hull
        return floats(self.hull.origin), self.hull.basis.floats()

    def nearly(self, points: Floats) -> Floats:
        """Map rows of floats. The other coordinates follow the rounded free ones, so x = y stays exact."""
        origin, axes = self._floats
        free = origin + apply_to_rows(axes, points)
        if self.hull is None:
            return free
        constants, basis = self._hull_floats
        others = np.setdiff1d(np.arange(len(basis)), self.hull.free)
        images = np.empty((len(points), len(basis)))
        images[:, self.hull.free] = free
        images[:, others] = constants[others] + apply_to_rows(basis[others], free)
        return images

    def errors(self, sizes: Floats) -> Floats:
        """Estimate the rounding error of `nearly` in each coordinate, for points of given sizes."""
        for origin, matrix in [self._floats, self._hull_floats] if self.hull else [self._floats]:
            sizes = np.hypot(origin, np.sqrt(apply_to_rows(matrix**2, sizes[None] ** 2)[0]))
        return EPSILON * sizes

    def inverse(self, point: Exacts) -> Any:
        """Return the walk's coordinates of a point, which must lie on the hull to within rounding."""
        if self.hull:
            free = point[self.hull.free]
            wanted = self.hull.at(free)
            terms = abs(floats(wanted)) + abs(self._hull_floats[1]) @ abs(floats(free))
            for j in np.flatnonzero(abs(floats(wanted - point)) > _OFF_HULL * terms):
                raise InputError(
                    f"the point lies outside the body, whose equalities need {floats(wanted[j]):.12g} in "
                    f"x[{j}] and not {floats(point[j]):.12g}; give a point that satisfies them."
                )
            point = free
        if not isinstance(self.axes, Matrix):
            return (point - self.origin) / self.axes
        walk = (point - self.origin) / self.axes.scales
        for i, row in reversed(list(enumerate(self.axes.integers))):
            walk[i] = (walk[i] - row[i + 1 :] @ walk[i + 1 :]) / row[i]
            # Denominators would multiply up from row to row; no format resolves what this drops.
            if walk[i].denominator.bit_length() > 8_192:
                walk[i] = on_grid(walk[i], exponent(walk[i]) - 8_000)
        return walk


class Mapped(Body):
    """A full-dimensional `inner` body, with the `chart` that carries it to the user's coordinates, if those differ.

    Draws are checked against what was `given`: the user's own inequalities, less the equalities.
    """

    inner: Body
    chart: Chart | None
    given: Body | Inequalities

    def __init__(self, inner: Body, chart: Chart | None, given: Body | Inequalities, **attributes: Any) -> None:
        self._define(inner=inner, chart=chart, given=given, **attributes)
        self._define(inradius=inner.inradius, center=inner.center, starts=inner.starts, spread_bits=inner.spread_bits)

    def __getattr__(self, name: str) -> Any:
        # These may be costly, so they are asked of the inner body only when they are needed.
        return getattr(self.inner, name) if name in ("shape", "reach", "length") else super().__getattribute__(name)

    @property
    def ambient_dimension(self) -> int:
        return self.given.dimension

    @functools.cached_property
    def oracle(self) -> Any:
        return self.inner.oracle

    def _contains(self, point: Exacts) -> Any:
        return self.inner._contains(point)

    def spread(self, randomness: Randomness) -> Floats:
        return self.inner.spread(randomness)

    def rounded(self) -> Body:
        step = self if self.coordinates == ROUNDED else self.inner.rounded()
        if step is self or not (isinstance(step, Mapped) and step.chart):
            return self
        return rounded_copy(self, step.inner, self.chart.after(step.chart) if self.chart else step.chart, self.given)

    @functools.cached_property
    def _resolved_by_float64(self) -> bool:
        """Whether float64, in the user's coordinates, is hundreds of times finer than the body is thin."""
        assert self.chart
        middle = floats(self.center)
        errors = self.chart.errors(abs(middle) + self.reach)
        signs = np.random.default_rng(0).uniform(-1, 1, (16, len(errors)))
        signs[0] = 0
        return bool(self.given.holds(self.chart.nearly(middle[None]) + 2**9 * errors * signs).all())

    def to_user(self, points: Exacts) -> Exacts:
        """Map points, along the last axis, from the walk's coordinates to the user's.

        Exact numbers are mapped exactly. Floats give floats: a point inside then still satisfies every
        inequality exactly, and the equalities to within rounding. If the body is too thin for float64 to resolve,
        floats too give exact numbers.
        """
        if self.chart is None:
            return points
        rows = np.reshape(points, (-1, self.dimension))
        shape = (*np.shape(points)[:-1], self.ambient_dimension)
        if rows.dtype == object or not self._resolved_by_float64:
            return np.array([*map(self.chart.exactly, exacts(rows))], object).reshape(shape)

        rows = np.asarray(rows, float)
        images = self.chart.nearly(rows)
        strays = np.flatnonzero(np.isfinite(images).all(axis=1) & ~self.given.holds(np.nan_to_num(images)))
        strays = strays[self.holds(rows[strays])]
        middle = floats(self.center)
        # Rounding has carried these over a face: draw them towards the centre by the least that will do.
        for power in range(-52, 1, 2):
            if len(strays):
                images[strays] = self.chart.nearly(middle + (1 - 2.0**power) * (rows[strays] - middle))
                strays = strays[~self.given.holds(images[strays])]
        return images.reshape(shape)

    def from_user(self, point: Sequence[Exact]) -> Sequence[Exact]:
        given = exact_point(point, self.ambient_dimension)
        return tuple(self.chart.inverse(given) if self.chart else given)


def rounded_copy(body: Body, inner: Body, chart: Chart, given: Body | Inequalities) -> Mapped:
    """Return a body with the coordinates of a round one, which a chart carries to it."""
    digest = digest_of([body.digest, "rounded"])
    return Mapped(inner, chart, given, name=body.name, notes=body.notes, coordinates=ROUNDED, digest=digest)
