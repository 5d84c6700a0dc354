"""Polytopes as users have them: perhaps flat, thin, far away, empty or unbounded."""

from __future__ import annotations

import functools
import hashlib
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import ArrayLike, NDArray

from fixedwalk.ballwalk.bodies.base import Body, Exact, digest_of
from fixedwalk.ballwalk.bodies.exact.affine_hull import AffineHull, Empty, affine_hull
from fixedwalk.ballwalk.bodies.exact.matrices import Budget, Inequalities, Matrix, TooMuchWork
from fixedwalk.ballwalk.bodies.frames import shortened
from fixedwalk.ballwalk.bodies.mapped import Chart, Mapped
from fixedwalk.ballwalk.bodies.numbers import exact, exact_array, exact_vector, exacts, floats, to_float
from fixedwalk.ballwalk.bodies.shapes import MAX_DENSE_DIMENSION
from fixedwalk.ballwalk.bodies.solids import middle_of, solid
from fixedwalk.support.checks import check_memory, shown
from fixedwalk.support.errors import InputError

__all__ = ["MAX_ENTRIES", "Polytope", "check_size"]

#: The most rows times columns.
MAX_ENTRIES = 50_000_000
_BYTES_PER_ENTRY = 200
_AS_PRINTED = (
    "The floats were read as the short decimals or fractions that they stand for, such as 1/10 for 0.1: "
    "in binary, the equalities among them hold only to within rounding."
)


def check_size(name: str, rows: int, dimension: int) -> None:
    """Refuse at once a polytope that is past the limits."""
    if not 1 <= dimension <= MAX_DENSE_DIMENSION or rows * dimension > MAX_ENTRIES:
        raise InputError(
            f"{name} has {rows:,} rows in {dimension:,} coordinates, and the limits are 1 to "
            f"{MAX_DENSE_DIMENSION:,} coordinates and {MAX_ENTRIES:,} entries; give a polytope within them."
        )
    check_memory(_BYTES_PER_ENTRY * rows * dimension, name, "remove redundant rows")


def _matrix(A: Any, b: Any, names: tuple[str, str]) -> NDArray[Any] | None:
    if (A is None) != (b is None):
        given, missing = names if b is None else names[::-1]
        raise InputError(f"{given} was given without {missing}; give both.")
    if A is None:
        return None
    if len(shape := getattr(A, "shape", ())) == 2:
        check_size(names[0], *shape)
    array = exact_array(A, names[0])
    if array.ndim not in (1, 2):
        raise InputError(f"{names[0]} has shape {array.shape}; give a matrix with one row per constraint.")
    return None if array.shape == (0,) else np.atleast_2d(array)


def _bound_rows(bounds: Any, dimension: int | None) -> Inequalities:
    """Turn (lower, upper) pairs into rows. None or an infinity is no bound."""
    if hasattr(bounds, "lb"):
        bounds = np.column_stack([bounds.lb, bounds.ub])
    try:
        pairs = np.atleast_2d(np.array(bounds, object))
    except ValueError:
        pairs = np.empty((0, 0))
    n = dimension or len(pairs)
    if pairs.shape not in ((1, 2), (n, 2)):
        raise InputError(
            f"bounds={shown(bounds)} does not fit; give one (lower, upper) pair, or one for each "
            + (f"of the {n:,} coordinates." if dimension else "coordinate.")
        )
    check_size("bounds", 2 * n, n)
    found = [
        (j, sign, sign * exact(bound, "bounds"))
        for j, pair in enumerate(np.broadcast_to(pairs, (n, 2)))
        for sign, bound in zip((-1, 1), pair, strict=True)
        if bound is not None and not np.array_equal(bound, sign * math.inf)
    ]
    integers = np.zeros((len(found), n), object)
    for i, (j, sign, _) in enumerate(found):
        integers[i, j] = sign
    return Inequalities(Matrix(integers, exacts([1] * len(found))), exacts(bound for _, _, bound in found))


def _system(matrix: NDArray[Any] | None, side: Any, side_name: str, dimension: int) -> Inequalities:
    if matrix is None:
        return Inequalities(Matrix.of(np.empty((0, dimension))), exacts([]))
    return Inequalities(Matrix.of(matrix), exact_vector(side, side_name, len(matrix)))


def _systems(A: Any, b: Any, A_eq: Any, b_eq: Any, bounds: Any) -> tuple[Inequalities, Inequalities]:
    """Check the arguments, and return the inequalities and the equalities."""
    upper, equal = _matrix(A, b, ("A", "b")), _matrix(A_eq, b_eq, ("A_eq", "b_eq"))
    widths = [matrix.shape[1] for matrix in (upper, equal) if matrix is not None]
    if len(set(widths)) > 1:
        raise InputError(f"A has {widths[0]:,} columns and A_eq has {widths[1]:,}; give one per coordinate in both.")
    limits = None if bounds is None else _bound_rows(bounds, widths[0] if widths else None)
    if limits is None and not widths:
        raise InputError("a polytope with no constraints is unbounded; give A and b, or bounds.")
    n = widths[0] if limits is None else limits.dimension
    check_size("the polytope", sum(len(part) for part in (upper, equal, limits) if part is not None), n)
    rows = _system(upper, b, "b", n)
    return rows if limits is None else rows.joined(limits), _system(equal, b_eq, "b_eq", n)


def _digest(*systems: Inequalities) -> str:
    # Residues modulo a large prime stand for the integers: writing millions of them out would take seconds.
    parts: list[object] = []
    for rows in systems:
        residues = hashlib.sha256()
        for row in rows.A.integers:
            residues.update((row % (2**63 - 25)).astype("<i8").tobytes())
        parts += [rows.A.integers.shape, residues.hexdigest(), *rows.A.scales, *rows.b]
    return digest_of(["polytope", *parts])


def _meant(value: Exact) -> Exact:
    """Return the short fraction or decimal that a float stands for. Other numbers stay as they are."""
    number = to_float(value)
    if value.denominator == 1 or number != value:
        return value
    simple = Fraction(number).limit_denominator(1_000)
    return exact(simple if float(simple) == number else repr(number))


def _as_printed(rows: Inequalities) -> Inequalities:
    read = np.frompyfunc(functools.cache(_meant), 1, 1)
    return Inequalities(Matrix.of(read(rows.A.integers * rows.A.scales[:, None])), read(rows.b))


class _Degenerate(InputError):
    """A refusal that the rounding of the input may be to blame for."""


def _check_independent(equations: Inequalities, name: str, rank: int) -> None:
    """Refuse equalities that cost a dimension only because their coefficients were rounded."""
    if rank < 2 or all(scale.denominator == 1 for scale in equations.A.scales):
        return
    units = equations.A.units
    units = units[:, units.any(axis=0)]
    singular = np.linalg.svd(units / np.abs(units).max(axis=0), compute_uv=False)
    if singular[rank - 1] < 1e-14 * singular[0]:
        raise _Degenerate(
            f"{name} is too thin to decide: an equality follows from the others to within rounding, but not "
            "exactly; leave out the redundant ones, or give exact coefficients."
        )


def _hull(rows: Inequalities, equations: Inequalities, name: str, budget: Budget) -> AffineHull:
    try:
        hull = affine_hull(rows, equations, budget)
    except Empty:
        raise _Degenerate(
            f"{name} is empty: no point satisfies all its constraints exactly; check their signs, and that "
            "rounded numbers have not made equalities disagree."
        ) from None
    _check_independent(equations, name, hull.declared)
    if hull.solution is not None and not len(hull.solution.free):
        where = ", ".join(f"{value:.6g}" for value in floats(hull.solution.origin[:6]))
        more = ", ..." if len(hull.solution.origin) > 6 else ""
        raise _Degenerate(f"{name} is the single point ({where}{more}), so a walk cannot move; loosen a constraint.")
    return hull


@dataclass(frozen=True)
class _Parts:
    inner: Body
    chart: Chart | None
    given: Inequalities
    coordinates: str

    @property
    def is_sliver(self) -> bool:
        """Whether the body is as thin as the rounding of its own position."""
        place = self.inner.center if self.chart is None else [*self.inner.center, *self.chart.origin]
        return bool(self.inner.inradius < 1e-14 * max(map(abs, place)))


def _parts(rows: Inequalities, equations: Inequalities, name: str) -> _Parts:
    """Choose the walk's coordinates, and build the body in them."""
    hull = _hull(rows, equations, name, Budget())
    budget = Budget()
    if (solution := hull.solution) is None:
        return _Parts(solid(hull.rows, hull.inside, name, budget), None, hull.rows, Body.coordinates)
    given = rows[hull.kept]
    d = len(solution.free)
    if np.count_nonzero(solution.basis.integers) == d:
        chart = Chart(0 * hull.inside, np.full(d, mpq(1), object), solution)
        listed = ", ".join(str(j + 1) for j in solution.free[:8]) + (", ..." if d > 8 else "")
        words = f"the body's own coordinate{'s' * (d > 1)} {listed}; the others are constant"
        return _Parts(solid(hull.rows, hull.inside, name, budget), chart, given, words)
    triangle = np.asarray(np.linalg.qr(solution.basis.floats(), mode="r"))
    axes = shortened(np.triu(np.linalg.inv(triangle * np.sign(triangle.diagonal())[:, None])))
    origin = middle_of(hull.rows, hull.inside, name, budget)
    inner = solid(hull.rows.substituted(origin, axes, budget), 0 * origin, name, budget)
    words = "orthonormal coordinates of the affine hull, measured from the middle of the body"
    return _Parts(inner, Chart(origin, axes, solution), given, words)


def _build(rows: Inequalities, equations: Inequalities, name: str) -> _Parts:
    try:
        return _parts(rows, equations, name)
    except TooMuchWork:
        raise InputError(
            f"{name} is too thin, or its equalities too dense, to decide within the limit on exact work; "
            "declare its equalities (A_eq, or a linearity line) with short coefficients, or widen it."
        ) from None


def _build_as_printed(rows: Inequalities, equations: Inequalities, name: str, digest: str) -> _Parts | None:
    """Build the polytope that its floats stand for, or return None if that is no other, or is refused too."""
    if (len(rows) + len(equations)) * rows.dimension >= 10**6:
        return None
    printed = _as_printed(rows), _as_printed(equations)
    if _digest(*printed) == digest:
        return None
    try:
        return _build(*printed, name)
    except InputError:
        return None


def _as_given_or_printed(
    rows: Inequalities, equations: Inequalities, name: str, digest: str
) -> tuple[_Parts, tuple[str, ...]]:
    """Return a polytope and its notes. Floats are read as printed if that mends an empty body or a sliver."""
    try:
        given = _build(rows, equations, name)
    except _Degenerate as error:
        if (printed := _build_as_printed(rows, equations, name, digest)) is None:
            raise InputError(str(error)) from None
        return printed, (_AS_PRINTED,)
    printed = _build_as_printed(rows, equations, name, digest) if given.is_sliver else None
    if printed is not None and printed.inner.dimension < given.inner.dimension:
        return printed, (_AS_PRINTED,)
    return given, ()


class Polytope(Mapped):
    """The points with ``A @ x <= b``, ``A_eq @ x == b_eq`` and each coordinate within its bounds.

    Equalities, declared or hidden among the inequalities, are found exactly, and the walk runs inside
    their affine hull. A verdict of empty, unbounded or a single point is proved, never a solver's guess.

    Parameters
    ----------
    A, b, A_eq, b_eq
        Arrays, nested lists or sparse matrices. Numbers are taken exactly, and may be fractions or
        strings such as "0.1". Where floats miss an equality only because they are binary, as
        0.1 + 0.2 misses 0.3, they are read as printed, and `notes` says so.
    bounds
        One (lower, upper) pair for all coordinates, or one for each. None or an infinity is no bound.
        Unlike in ``scipy.optimize.linprog``, there are none by default.
    name
        What reports call the body.

    Raises
    ------
    InputError
        If the polytope is empty, unbounded, a point, or too thin to decide.

    Examples
    --------
    >>> segment = Polytope([[1, -1], [-1, 1]], [0, 0], bounds=[(0, 5), (None, None)])
    >>> segment.ambient_dimension, segment.dimension, round(segment.inradius, 4)
    (2, 1, 3.5355)
    """

    #: The numbers of inequalities, bounds included, and of equalities that were given.
    counts: tuple[int, int]

    def __init__(
        self,
        A: ArrayLike | None = None,
        b: ArrayLike | None = None,
        *,
        A_eq: ArrayLike | None = None,
        b_eq: ArrayLike | None = None,
        bounds: Any = None,
        name: str | None = None,
    ) -> None:
        rows, equations = _systems(A, b, A_eq, b_eq, bounds)
        name = name or f"polytope:{rows.dimension}"
        digest = _digest(rows, equations)
        parts, notes = _as_given_or_printed(rows, equations, name, digest)
        super().__init__(parts.inner, parts.chart, parts.given, name=name, coordinates=parts.coordinates, digest=digest)
        self._define(counts=(len(rows), len(equations)), notes=notes + parts.inner.notes)
