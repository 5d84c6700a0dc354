"""Polytopes as users have them: perhaps flat, thin, far away, empty or unbounded."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fixedwalk.ballwalk.bodies.base import digest_of
from fixedwalk.ballwalk.bodies.exact.affine_hull import AffineHull, Empty, affine_hull
from fixedwalk.ballwalk.bodies.exact.matrices import Budget, Inequalities, Matrix, TooMuchWork
from fixedwalk.ballwalk.bodies.frames import shortened
from fixedwalk.ballwalk.bodies.mapped import Chart, Mapped
from fixedwalk.ballwalk.bodies.numbers import Exact, exact, exact_array, exact_vector, exacts, filled_with, floats
from fixedwalk.ballwalk.bodies.shapes import MAX_DENSE_DIMENSION
from fixedwalk.ballwalk.bodies.solids import middle_of, solid
from fixedwalk.support.checks import check_memory, shown
from fixedwalk.support.errors import InputError

__all__ = ["Polytope", "check_size"]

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


def _system(A: Any, b: Any, A_name: str, b_name: str) -> Inequalities | None:
    """Check a matrix and its right side. Return None if they were left out."""
    if (A is None) != (b is None):
        given, missing = (A_name, b_name) if b is None else (b_name, A_name)
        raise InputError(f"{given} was given without {missing}; give both.")
    if len(shape := getattr(A, "shape", ())) == 2:
        check_size(A_name, *shape)
    array = exact_array([] if A is None else A, A_name)
    if array.ndim not in (1, 2):
        raise InputError(f"{A_name} has shape {array.shape}; give a matrix with one row per constraint.")
    if array.shape == (0,):
        return None
    matrix = np.atleast_2d(array)
    return Inequalities(Matrix.of(matrix), exact_vector(b, b_name, len(matrix)))


def _bound_rows(bounds: Any, dimension: int | None) -> Inequalities:
    """Turn (lower, upper) pairs into rows. None or an infinity is no bound."""
    if hasattr(bounds, "lb"):
        bounds = np.column_stack([bounds.lb, bounds.ub])
    try:
        pairs = np.atleast_2d(np.array(bounds, object))
        n = dimension or len(pairs)
        if pairs.shape[-1] != 2:
            raise ValueError
        limits = np.broadcast_to(pairs, (n, 2)).ravel()
    except ValueError:
        raise InputError(
            f"bounds={shown(bounds)} does not fit; give one (lower, upper) pair, or one for each coordinate."
        ) from None
    check_size("bounds", 2 * n, n)
    signs = np.tile([-1, 1], n)
    given = [k for k, x in enumerate(limits) if x is not None and not np.array_equal(x, signs[k] * math.inf)]
    rows = np.eye(n).repeat(2, axis=0) * signs[:, None]
    return Inequalities(Matrix.of(rows[given]), signs[given] * exacts(limits[given], "bounds"))


def _systems(A: Any, b: Any, A_eq: Any, b_eq: Any, bounds: Any) -> tuple[Inequalities, Inequalities]:
    """Check the arguments, and return the inequalities and the equalities."""
    upper, equal = _system(A, b, "A", "b"), _system(A_eq, b_eq, "A_eq", "b_eq")
    widths = [rows.dimension for rows in (upper, equal) if rows is not None]
    if len(set(widths)) > 1:
        raise InputError(f"A has {widths[0]:,} columns and A_eq has {widths[1]:,}; give one per coordinate in both.")
    if bounds is None and not widths:
        raise InputError("a polytope with no constraints is unbounded; give A and b, or bounds.")
    limits = _bound_rows((None, None) if bounds is None else bounds, max(widths, default=None))
    rows = upper.joined(limits) if upper else limits
    equations = equal or rows[:0]
    check_size("the polytope", len(rows) + len(equations), rows.dimension)
    return rows, equations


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
    number = float(floats(value))
    if value.denominator == 1 or number != value:
        return value
    simple = Fraction(number).limit_denominator(1_000)
    return exact(simple if float(simple) == number else repr(number))


def _as_printed(rows: Inequalities) -> Inequalities:
    read = np.frompyfunc(functools.cache(_meant), 1, 1)
    return Inequalities(Matrix.of(read(rows.A.rationals)), read(rows.b))


class _Degenerate(InputError):
    """A refusal that the rounding of the input may be to blame for."""


def _hull(rows: Inequalities, equations: Inequalities, name: str) -> AffineHull:
    try:
        hull = affine_hull(rows, equations, Budget())
    except Empty:
        raise _Degenerate(
            f"{name} is empty: no point satisfies all its constraints exactly; check their signs, and that "
            "rounded numbers have not made equalities disagree."
        ) from None

    # Equalities may cost a dimension only because their coefficients were rounded.
    if hull.declared > 1 and any(scale.denominator > 1 for scale in equations.A.scales):
        units = equations.A.units[:, equations.A.units.any(axis=0)]
        if np.linalg.matrix_rank(units / abs(units).max(axis=0), rtol=1e-14) < hull.declared:
            raise _Degenerate(
                f"{name} is too thin to decide: an equality follows from the others to within rounding, but not "
                "exactly; leave out the redundant ones, or give exact coefficients."
            )
    if hull.solution and not len(hull.solution.free):
        where = _abridged([f"{value:.6g}" for value in floats(hull.solution.origin)], 6)
        raise _Degenerate(f"{name} is the single point ({where}), so a walk cannot move; loosen a constraint.")
    return hull


def _abridged(words: list[str], most: int) -> str:
    return ", ".join(words[:most] + ["..."] * (len(words) > most))


def _build(rows: Inequalities, equations: Inequalities, name: str) -> Mapped:
    """Choose the walk's coordinates, and build the body in them."""
    solution, free_rows, kept, inside, _ = _hull(rows, equations, name)
    budget = Budget()
    if solution is None:
        return Mapped(solid(free_rows, inside, name, budget), None, free_rows)
    d = len(solution.free)
    if np.count_nonzero(solution.basis.integers) == d:
        chart = Chart(0 * inside, filled_with(1, d), solution)
        listed = _abridged([str(j + 1) for j in solution.free], 8)
        words = f"the body's own coordinate{'s' * (d > 1)} {listed}; the others are constant"
    else:
        triangle = np.asarray(np.linalg.qr(solution.basis.floats(), mode="r"))
        axes = shortened(np.triu(np.linalg.inv(triangle * np.sign(triangle.diagonal())[:, None])))
        chart = Chart(middle_of(free_rows, inside, name, budget), axes, solution)
        free_rows = free_rows.substituted(chart.origin, axes, budget)
        inside = 0 * inside
        words = "orthonormal coordinates of the affine hull, measured from the middle of the body"
    return Mapped(solid(free_rows, inside, name, budget), chart, rows[kept], coordinates=words)


def _is_sliver(body: Mapped) -> bool:
    """Tell whether a body is as thin as the rounding of its own position."""
    place = [*body.center, *body.chart.origin] if body.chart else body.center
    return bool(body.inradius < 1e-14 * max(map(abs, place)))


def _built_as_printed(rows: Inequalities, equations: Inequalities, name: str, below: float) -> Mapped | None:
    """Build the polytope that its floats stand for, if that is sound, has a dimension `below` one, and is not large."""
    if (len(rows) + len(equations)) * rows.dimension < 10**6:
        with contextlib.suppress(InputError, TooMuchWork):
            body = _build(_as_printed(rows), _as_printed(equations), name)
            body._define(notes=(_AS_PRINTED,))
            return body if body.dimension < below else None
    return None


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
        try:
            body = _build(rows, equations, name)
            if _is_sliver(body):
                body = _built_as_printed(rows, equations, name, below=body.dimension) or body
        except _Degenerate:
            if (mended := _built_as_printed(rows, equations, name, below=math.inf)) is None:
                raise
            body = mended
        except TooMuchWork:
            raise InputError(
                f"{name} is too thin, or its equalities too dense, to decide within the limit on exact work; "
                "declare its equalities (A_eq, or a linearity line) with short coefficients, or widen it."
            ) from None
        self._define(**vars(body), name=name, digest=_digest(rows, equations), counts=(len(rows), len(equations)))
        self._define(notes=body.notes + body.inner.notes)
