"""Bodies known in closed form: boxes, balls, ellipsoids and simplices."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import ArrayLike

from fixedwalk.ballwalk.bodies.base import Body, Bounds, Halfspaces, Quadric, Randomness, digest_of
from fixedwalk.ballwalk.bodies.exact.matrices import Matrix
from fixedwalk.ballwalk.bodies.frames import shortened
from fixedwalk.ballwalk.bodies.mapped import Chart, rounded_copy
from fixedwalk.ballwalk.bodies.numbers import (
    EPSILON,
    Exact,
    Exacts,
    Floats,
    apply_to_rows,
    check_sizes,
    exact,
    exact_array,
    exact_vector,
    exacts,
    filled_with,
    floats,
    floats_above,
    read_only,
)
from fixedwalk.support.checks import check_count, shown
from fixedwalk.support.errors import InputError

__all__ = ["MAX_DENSE_DIMENSION", "MAX_DIMENSION", "Ball", "Box", "Ellipsoid", "ball", "cube", "simplex"]

#: The most coordinates of a box, a ball or an ellipsoid along the axes.
MAX_DIMENSION = 65_536
#: The most coordinates of a body that needs a matrix.
MAX_DENSE_DIMENSION = 4_096


def _vector(values: Any, name: str) -> Exacts:
    vector = exact_vector(values, name)
    check_count(f"len({name})", len(vector), most=MAX_DIMENSION)
    return vector


def _pair(first: Any, second: Any, names: tuple[str, str]) -> tuple[Exacts, Exacts]:
    """Return two vectors of one length. Either may be given as one number."""
    if np.isscalar(first) or hasattr(first, "as_integer_ratio"):
        other = _vector(second, names[1])
        return exact_vector(first, names[0], len(other)), other
    one = _vector(first, names[0])
    return one, exact_vector(second, names[1], len(one))


def _rounded(body: Body, inner: Body, axes: Matrix | Exacts) -> Body:
    return rounded_copy(body, inner, Chart(exacts(body.center), axes), body)


class Box(Body):
    """The points with ``lower <= x <= upper``, where either bound may be one number for all coordinates.

    Numbers are taken exactly; strings such as "0.1" and "1/3" are numbers too. For a box with a side of
    length zero, use ``Polytope(bounds=...)``, which walks in the other coordinates.

    Examples
    --------
    >>> Box(0, [1, 4])
    <box:2: dimension 2, inradius 0.5>
    """

    shape: Bounds
    _halves: Exacts

    def __init__(self, lower: ArrayLike, upper: ArrayLike, *, name: str | None = None) -> None:
        low, high = _pair(lower, upper, ("lower", "upper"))
        name = name or f"box:{len(low)}"
        halves = (high - low) / 2
        j = int(np.argmin(halves))
        if halves[j] < 0:
            raise InputError(f"{name} is empty: lower is above upper in x[{j}]; swap them.")
        if not halves.any():
            raise InputError(f"{name} is a single point, so a walk cannot move; put lower below upper.")
        if halves[j] == 0:
            raise InputError(f"{name} is flat in x[{j}]; use Polytope(bounds=...) for a flat box.")
        check_sizes(name, halves[j], max(high.max(), -low.min()))
        reach = read_only(floats_above(halves))
        self._define(name=name, inradius=float(halves[j]), reach=reach, length=2 * math.hypot(*reach))
        self._define(center=tuple(low + halves), shape=Bounds(tuple(low), tuple(high)), _halves=halves)

    @functools.cached_property
    def digest(self) -> str:  # type: ignore[override]
        return digest_of(["box", *self.shape.lower, *self.shape.upper])

    def _contains(self, point: Exacts) -> Any:
        return ((self.shape.lower <= point) & (point <= self.shape.upper)).all()

    def spread(self, randomness: Randomness) -> Floats:
        offsets = randomness.uniforms(self.dimension)
        offsets -= 0.5
        # One number multiplies several times faster than a short row does.
        offsets *= 2 * (self.reach[0] if self.reach.min() == self.reach.max() else self.reach)
        return offsets

    def rounded(self) -> Body:
        return _rounded(self, cube(self.dimension), self._halves)


def cube(dimension: int) -> Box:
    """Return the cube [-1, 1]^n, whose inradius is 1."""
    n = check_count("dimension", dimension, most=MAX_DIMENSION)
    return Box(-1, [mpq(1)] * n, name=f"cube:{n}")


class Ellipsoid(Body):
    """An ellipsoid, given by its semi-axes along the coordinates or by a matrix.

    Parameters
    ----------
    center
        A vector, or one number for all coordinates.
    semiaxes
        The positive half-widths along the coordinates.
    matrix
        A positive definite M, for the points with ``(x - center) @ M @ (x - center) <= 1``.

    Examples
    --------
    >>> Ellipsoid(0, [2, 0.5, 1]).inradius, Ellipsoid([0, 0], matrix=[[16, 0], [0, 1]]).inradius
    (0.5, 0.25)
    """

    shape: Quadric
    #: Carries the unit ball to the ellipsoid: the semi-axes, or an upper triangular matrix.
    _axes: Floats
    _semiaxes: Exacts

    def __init__(
        self,
        center: ArrayLike,
        semiaxes: ArrayLike | None = None,
        *,
        matrix: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        if (semiaxes is None) == (matrix is None):
            raise InputError("an ellipsoid needs its shape once; give either semiaxes or matrix.")
        if matrix is None:
            middle, halves = _pair(center, semiaxes, ("center", "semiaxes"))
            self._along_axes(name or f"ellipsoid:{len(middle)}", middle, halves, mpq(1))
            return
        M = exact_array(matrix, "matrix")
        if M.ndim != 2 or not 1 <= M.shape[0] == M.shape[1] <= MAX_DENSE_DIMENSION:
            raise InputError(f"matrix has shape {M.shape}; give a square one of 1 to {MAX_DENSE_DIMENSION:,} rows.")
        self._oblique(name or f"ellipsoid:{len(M)}", exact_vector(center, "center", len(M)), exacts(M))

    def _place(self, name: str, center: Exacts, inradius: float, reach: Floats) -> None:
        check_sizes(name, inradius, abs(center).max() + reach.max())
        self._define(name=name, center=tuple(center), inradius=inradius, reach=read_only(reach))

    def _along_axes(self, name: str, center: Exacts, semiaxes: Exacts, level: Exact) -> None:
        if (least := semiaxes.min()) <= 0:
            degenerate = "flat" if semiaxes.any() else "a single point"
            verdict = "empty" if least < 0 else degenerate
            raise InputError(f"{name} is {verdict}: it has a radius of {floats(least):g}; give one above 0.")
        check_sizes(name, least, semiaxes.max())
        self._place(name, center, float(least), floats_above(semiaxes))
        shape = Quadric(read_only(level / semiaxes**2), level)
        self._define(shape=shape, length=2 * float(self.reach.max()), _axes=self.reach, _semiaxes=semiaxes)

    def _oblique(self, name: str, center: Exacts, M: Exacts) -> None:
        if (M != M.T).any():  # Only the symmetric part counts in the quadratic form.
            M = (M + M.T) / 2
        unbounded = InputError(f"{name} is unbounded: matrix is not positive definite; give one that is.")
        if M.diagonal().min() <= 0 or (np.outer(M.diagonal(), M.diagonal()) < M * M).any():
            raise unbounded
        check_sizes(name, 1e150 / M.diagonal().max(), 1e-150 / M.diagonal().min())
        approximate = floats(M)
        sizes = np.sqrt(approximate.diagonal())
        scaled = approximate / sizes / sizes[:, None]
        spectrum = np.linalg.eigvalsh(scaled)
        error = 4 * len(M) * EPSILON * spectrum[-1]
        if spectrum[0] < -error:
            raise unbounded
        if spectrum[0] < 16 * error:
            raise InputError(
                f"{name} is unbounded or too thin to tell: matrix is singular to within float64's rounding; "
                "give semiaxes, in coordinates along its axes."
            )
        axes = np.triu(np.linalg.inv(np.linalg.cholesky(scaled).T)) / sizes[:, None]
        reach = np.linalg.norm(axes, axis=1) * (1 + 4 * error / spectrum[0])
        self._place(name, center, float(np.linalg.eigvalsh(approximate)[-1] ** -0.5), reach)
        self._define(shape=Quadric(read_only(M), mpq(1)), length=2 * float(np.linalg.norm(axes, 2)), _axes=axes)

    @functools.cached_property
    def digest(self) -> str:  # type: ignore[override]
        return digest_of(["quadric", self.dimension, *self.center, self.shape.level, *self.shape.matrix.flat])

    @functools.cached_property
    def _form(self) -> Matrix:
        return Matrix.of(self.shape.matrix)

    def _contains(self, point: Exacts) -> Any:
        offset, M = point - self.center, self.shape.matrix
        return offset @ (M * offset if M.ndim == 1 else self._form.dot(offset)) <= self.shape.level

    def spread(self, randomness: Randomness) -> Floats:
        normals = randomness.normals(self.dimension)
        radii = randomness.uniforms(1) ** (1 / self.dimension)
        offsets = normals * (radii / np.sqrt(np.square(normals).sum(axis=1, keepdims=True) + 1e-300))
        return apply_to_rows(self._axes, offsets)

    def rounded(self) -> Body:
        if self._axes.ndim == 1:
            return _rounded(self, ball(self.dimension), self._semiaxes)
        axes = shortened(self._axes)
        matrix = Matrix.of(axes.rationals.T).times(self._form.times(axes)).rationals
        return _rounded(self, Ellipsoid(0, matrix=matrix), axes)


class Ball(Ellipsoid):
    """The points within `radius` of `center`.

    Examples
    --------
    >>> Ball([0, 0], 5).contains([3, 4])
    True
    """

    def __init__(self, center: ArrayLike, radius: float | str = 1, *, name: str | None = None) -> None:
        middle = _vector(center, "center")
        if np.ndim(np.asarray(radius, object)):
            raise InputError(f"radius={shown(radius)} is not one number; use Ellipsoid for several.")
        size = exact(radius, "radius")
        self._along_axes(name or f"ball:{len(middle)}", middle, filled_with(size, len(middle)), size**2)


def ball(dimension: int) -> Ball:
    """Return the unit ball about the origin."""
    return Ball([mpq(0)] * check_count("dimension", dimension, most=MAX_DIMENSION))


class _Simplex(Body):
    def __init__(self, n: int) -> None:
        radius = 1 / (n + math.sqrt(n))
        reach = floats_above(exacts([1 - mpq(radius)])).repeat(n)
        self._define(name=f"simplex:{n}", inradius=radius, center=(mpq(radius),) * n, reach=read_only(reach))
        self._define(length=math.sqrt(min(2, n)), digest=digest_of(["simplex", n]))

    @functools.cached_property
    def shape(self) -> Halfspaces:  # type: ignore[override]
        n = self.dimension
        return Halfspaces(read_only(np.vstack([0 - np.eye(n), np.ones(n)])), (mpq(0),) * n + (mpq(1),))

    def _contains(self, point: Exacts) -> Any:
        return point.min() >= 0 and point.sum() <= 1

    def spread(self, randomness: Randomness) -> Floats:
        gaps = np.log(randomness.uniforms(self.dimension + 1))
        return np.asarray(gaps[:, 1:] / gaps.sum(axis=1, keepdims=True) - self.inradius)

    def rounded(self) -> Body:
        # Its length is within a factor of two of the regular simplex's with the same inradius.
        return self


def simplex(dimension: int) -> Body:
    """Return the simplex of the points with ``x >= 0`` and ``sum(x) <= 1``.

    Examples
    --------
    >>> simplex(4)
    <simplex:4: dimension 4, inradius 0.166667>
    """
    return _Simplex(check_count("dimension", dimension, most=MAX_DENSE_DIMENSION))
