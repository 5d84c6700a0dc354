"""Bodies whose walk has other coordinates than the user's: flat ones and rounded ones."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from fixedwalk.ballwalk.bodies.base import Body, Exact, FrozenBody, Randomness, Shape, digest_of
from fixedwalk.ballwalk.bodies.exact.matrices import Inequalities, Matrix, Solution
from fixedwalk.ballwalk.bodies.numbers import (
    EPSILON,
    Exacts,
    Floats,
    check_point,
    exacts,
    exponent,
    floats,
    on_grid,
    to_float,
)
from fixedwalk.support.errors import InputError

if TYPE_CHECKING:
    from fixedwalk.ballwalk.bodies.contains.oracle import ExactOracle

__all__ = ["ROUNDED", "Chart", "Mapped"]

ROUNDED = "rounded coordinates: an affine image of the body's own, in which the inradius is about 1"
#: How far off the affine hull a given point may be, relative to the terms of the equality.
_OFF_HULL = 1e-9


def _apply(matrix: Floats, points: Floats) -> Floats:
    # Unlike BLAS, einsum rounds each point's image the same however many points there are.
    return np.asarray(np.einsum("pj,ij->pi", np.ascontiguousarray(points), matrix))


@dataclass(frozen=True, eq=False)
class Chart:
    """An exact affine map: ``u = origin + axes @ w`` gives the free coordinates, and `hull` the rest."""

    origin: Exacts
    #: Upper triangular, or a vector for a diagonal.
    axes: Matrix | Exacts
    hull: Solution | None = None

    def after(self, inner: Chart) -> Chart:
        """Return the chart that applies `inner`, which has no hull, and then this one."""
        origin = self.origin + self._stretch(inner.origin[None])[0]
        if not isinstance(self.axes, Matrix) and not isinstance(inner.axes, Matrix):
            return Chart(origin, self.axes * inner.axes, self.hull)
        return Chart(origin, self._matrix().times(inner._matrix()), self.hull)

    def _matrix(self) -> Matrix:
        axes = self.axes
        return axes if isinstance(axes, Matrix) else Matrix(np.eye(len(axes), dtype=object), axes)

    def _stretch(self, points: Exacts) -> Exacts:
        if isinstance(self.axes, Matrix):
            return np.array([self.axes.dot(point) for point in points], object).reshape(points.shape)
        return np.asarray(points * self.axes)

    def exactly(self, points: Exacts) -> Exacts:
        """Map rows of rationals."""
        free = self.origin + self._stretch(points)
        if self.hull is None:
            return np.asarray(free)
        images = [self.hull.origin + self.hull.basis.dot(point) for point in free]
        return np.array(images, object).reshape(len(points), len(self.hull.origin))

    @functools.cached_property
    def _floats(self) -> tuple[Floats, Floats]:
        return floats(self.origin), self.axes.floats() if isinstance(self.axes, Matrix) else floats(self.axes)

    @functools.cached_property
    def _dependent(self) -> tuple[NDArray[np.intp], Floats, Floats]:
        assert self.hull is not None
        others = np.setdiff1d(np.arange(len(self.hull.origin)), self.hull.free)
        return others, floats(self.hull.origin[others]), self.hull.basis[others].floats()

    def nearly(self, points: Floats) -> Floats:
        """Map rows of floats. The other coordinates follow the rounded free ones, so x = y stays exact."""
        origin, axes = self._floats
        free = origin + (points * axes if axes.ndim == 1 else _apply(axes, points))
        if self.hull is None:
            return free
        others, constants, basis = self._dependent
        images = np.empty((len(points), len(self.hull.origin)))
        images[:, self.hull.free], images[:, others] = free, constants + _apply(basis, free)
        return images

    def errors(self, reach: Floats) -> Floats:
        """Estimate the rounding error of `nearly` in each coordinate, for points of a given size."""
        origin, axes = self._floats
        sizes = np.hypot(origin, reach * axes if axes.ndim == 1 else np.linalg.norm(axes * reach, axis=1))
        if self.hull is not None:
            sizes = np.hypot(floats(self.hull.origin), np.linalg.norm(self.hull.basis.floats() * sizes, axis=1))
        return np.asarray(EPSILON * sizes)

    def inverse(self, point: Exacts) -> Exacts:
        """Return the walk's coordinates of a point, which must lie on the hull to within rounding."""
        if self.hull is not None:
            free = point[self.hull.free]
            wanted = self.hull.origin + self.hull.basis.dot(free)
            terms = np.abs(floats(wanted)) + np.abs(self.hull.basis.floats()) @ np.abs(floats(free))
            for j in np.flatnonzero(np.abs(floats(wanted - point)) > _OFF_HULL * terms)[:1]:
                raise InputError(
                    f"the point lies outside the body, whose equalities need {to_float(wanted[j]):.12g} in "
                    f"x[{j}] and not {to_float(point[j]):.12g}; give a point that satisfies them."
                )
            point = free
        if not isinstance(self.axes, Matrix):
            return np.asarray((point - self.origin) / self.axes)
        walk = (point - self.origin) / self.axes.scales
        for i, row in reversed(list(enumerate(self.axes.integers))):
            walk[i] = (walk[i] - row[i + 1 :] @ walk[i + 1 :]) / mpq(row[i])
            # Denominators would multiply up from row to row; no format resolves what this drops.
            if walk[i].denominator.bit_length() > 8_192:
                walk[i] = on_grid(walk[i : i + 1], exponent(walk[i]) - 8_000)[0]
        return np.asarray(walk)


class Mapped(FrozenBody):
    """A full-dimensional body, with the chart that carries it to the user's coordinates.

    Parameters
    ----------
    inner
        The body in the walk's coordinates.
    chart
        The map to the user's, or None if they are the same.
    given
        The user's own inequalities, less the equalities. Draws are checked against them.
    """

    inner: Body
    chart: Chart | None
    _given: Body | Inequalities
    _digest: str

    def __init__(
        self,
        inner: Body,
        chart: Chart | None,
        given: Body | Inequalities,
        *,
        name: str,
        coordinates: str,
        digest: str,
    ) -> None:
        self._define(inner=inner, chart=chart, _given=given, name=name, coordinates=coordinates, _digest=digest)
        self._define(dimension=inner.dimension, inradius=inner.inradius, center=inner.center)
        self._define(starts=inner.starts, spread_bits=inner.spread_bits)
        self._define(ambient_dimension=len(chart.hull.origin) if chart and chart.hull else inner.dimension)

    @property
    def shape(self) -> Shape | None:  # type: ignore[override]
        return self.inner.shape

    @property
    def reach(self) -> Floats:
        return self.inner.reach

    @property
    def length(self) -> float:
        return self.inner.length

    @property
    def digest(self) -> str:
        return self._digest

    def contains(self, point: Sequence[Exact]) -> bool:
        return self.inner.contains(point)

    @property
    def oracle(self) -> ExactOracle:
        return self.inner.oracle

    def spread(self, randomness: Randomness) -> Floats:
        return self.inner.spread(randomness)

    def rounded(self) -> Body:
        if self.coordinates == ROUNDED:
            return self
        step = self.inner.rounded()
        if not isinstance(step, Mapped) or step.chart is None:
            return self
        chart = self.chart.after(step.chart) if self.chart else step.chart
        digest = digest_of([self.digest, "rounded"])
        body = Mapped(step.inner, chart, self._given, name=self.name, coordinates=ROUNDED, digest=digest)
        body._define(notes=self.notes)
        return body

    @functools.cached_property
    def resolved_by_float64(self) -> bool:
        """Whether float64, in the user's coordinates, is hundreds of times finer than the body is thin."""
        if self.chart is None:
            return True
        middle = floats(self.center)
        errors = self.chart.errors(np.abs(middle) + self.reach)
        signs = np.random.default_rng(0).uniform(-1, 1, (16, len(errors)))
        signs[0] = 0
        return bool(self._given.holds(self.chart.nearly(middle[None]) + 2**9 * errors * signs).all())

    def to_user(self, points: NDArray[Any]) -> NDArray[Any]:
        """Map points, along the last axis, from the walk's coordinates to the user's.

        Exact numbers are mapped exactly. Floats give floats: a point inside then still satisfies every
        inequality exactly, and the equalities to within rounding. If the body is not
        `resolved_by_float64`, floats too give exact numbers.
        """
        if self.chart is None:
            return points
        rows = np.reshape(points, (-1, self.dimension))
        shape = (*np.shape(points)[:-1], self.ambient_dimension)
        if rows.dtype == object or not self.resolved_by_float64:
            return self.chart.exactly(exacts(rows)).reshape(shape)
        rows = rows.astype(np.float64, copy=False)
        images = self.chart.nearly(rows)
        finite = np.asarray(np.isfinite(images).all(axis=1))
        strays = np.flatnonzero(finite & ~self._given.holds(np.where(finite[:, None], images, 0.0)))
        strays = strays[self.inner.holds(rows[strays])]
        middle = floats(self.center)
        # Rounding has carried these over a face: draw them towards the centre by the least that will do.
        for power in range(-52, 1, 2):
            if len(strays):
                images[strays] = self.chart.nearly(middle + (1 - 2.0**power) * (rows[strays] - middle))
                strays = strays[~self._given.holds(images[strays])]
        return images.reshape(shape)

    def from_user(self, point: Sequence[Exact]) -> Sequence[Exact]:
        check_point(point, self.ambient_dimension)
        return point if self.chart is None else tuple(self.chart.inverse(exacts(point)))
