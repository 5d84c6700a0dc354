"""Lays a body's inequalities out as a `Screen`, and decides membership exactly with its help."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import gmpy2
import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, approximate, exact_array
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.arithmetic.simd.memory import aligned_empty
from fixedwalk.bodies.base import Body, Bounds, Halfspaces, Quadric
from fixedwalk.bodies.contains.fast_filter import (
    BOX,
    DIAGONAL,
    HALFSPACES,
    INSIDE,
    PANEL,
    QUADRIC,
    UNDECIDED,
    WHOLE_LENGTH,
    AnyScreen,
    Screen,
    locate_all,
    scratch_fields,
)
from fixedwalk.bodies.contains.function_screen import FunctionScreen
from fixedwalk.bodies.numbers import EPSILON, exponent

__all__ = ["Judge"]

#: Beyond a common denominator of this size no scaling helps, and the work would grow with the square of a row's length.
_MOST_SCALING_BITS = 2048


def _inward(limit: Any, upper: bool) -> float:
    return float(gmpy2.mpfr(limit, 53, gmpy2.context(round=gmpy2.RoundDown if upper else gmpy2.RoundUp)))


class _Row(NamedTuple):
    """An inequality in float64, and the relative error of its numbers."""

    coefficients: Any
    limit: float
    error: float


def _scaled_row(row: Array, limit: Any) -> _Row:
    """Scale an inequality so that float64 holds it exactly, if that is possible."""
    numbers = [mpq(x) for x in (*row, limit)]
    common = gmpy2.mpz(1)
    for denominator in {x.denominator for x in numbers}:
        if common.bit_length() < _MOST_SCALING_BITS:
            common = gmpy2.lcm(common, denominator)
    scale = mpq(1)
    if common.bit_length() < _MOST_SCALING_BITS:
        scale = mpq(common, gmpy2.gcd(*{x.numerator for x in numbers}))
    scale /= mpq(2) ** exponent(max(map(abs, numbers[:-1])) * scale)

    exact = [x * scale for x in numbers]
    rough = [float(x) for x in exact]
    is_exact = all(mpq(a) == b for a, b in zip(rough, exact, strict=True))
    return _Row(rough[:-1], rough[-1], 0.0 if is_exact else EPSILON)


class _Inequalities:
    """A body's inequalities in float64, in terms of the offset from an origin: bounds on coordinates, and `rows`."""

    def __init__(self, body: Body, origin: NDArray[np.float64]) -> None:
        self._origin = {i: mpq(x) for i, x in enumerate(origin.tolist()) if x}
        self.lower = np.full(body.dimension, -math.inf)
        self.upper = np.full(body.dimension, math.inf)
        self.rows: list[_Row] = []

        shape = body.shape
        if isinstance(shape, Bounds):
            self.kind = BOX
            self.lower[:] = [_inward(x - self._origin.get(i, 0), upper=False) for i, x in enumerate(shape.lower)]
            self.upper[:] = [_inward(x - self._origin.get(i, 0), upper=True) for i, x in enumerate(shape.upper)]
        elif isinstance(shape, Halfspaces):
            self.kind = HALFSPACES
            for row, limit in zip(shape.A, shape.b, strict=True):
                self._add_halfspace(row, limit)
            # Near rows go first, as most points need no look at the far ones. Rows about as near keep their order.
            nearest = body.inradius / 2
            self.rows.sort(key=lambda row: math.frexp(max(row.limit / np.linalg.norm(row.coefficients), nearest))[1])
        else:
            assert isinstance(shape, Quadric)
            self.kind = DIAGONAL if shape.matrix.ndim == 1 else QUADRIC
            entries, level, error = _scaled_row(shape.matrix.ravel(), shape.level)
            self.rows = [_Row(row, level, error) for row in np.reshape(entries, (-1, body.dimension))]

    def _add_halfspace(self, row: Array, limit: Any) -> None:
        used = np.flatnonzero(row).tolist()
        if self._origin:
            limit -= sum(mpq(row[i]) * self._origin[i] for i in used if i in self._origin)
        if len(used) == 1:
            i = used[0]
            if row[i] > 0:
                self.upper[i] = min(self.upper[i], _inward(limit / mpq(row[i]), upper=True))
            else:
                self.lower[i] = max(self.lower[i], _inward(limit / mpq(row[i]), upper=False))
        elif row.dtype == object or not np.fmod(row, np.abs(row[used]).min()).any():
            self.rows.append(_scaled_row(row, limit))
        else:
            self.rows.append(_Row(row, float(limit), 0.0 if mpq(float(limit)) == limit else EPSILON))


def _first_look(matrix: NDArray[np.float64], limits: NDArray[np.float64]) -> dict[str, Any]:
    """Return the fields of a `Screen` that hold its rows roughly. The limits have been scaled."""
    count, n = matrix.shape
    lengths = np.linalg.norm(matrix, axis=1)
    distances = limits / lengths
    padded = count + -count % PANEL
    heads = np.full(padded, -np.inf, np.float32)
    heads[:count] = np.clip(-distances, -(2.0**120), 2.0**120)

    stretched = matrix * (WHOLE_LENGTH / lengths[:, None])
    rounded = np.rint(stretched)
    wholes = np.zeros((padded, n + n % 2), np.int16)
    wholes[:count, :n] = rounded
    # Rounding a row errs by Cauchy and Schwarz's bound, and rounding the point by half of each of the row's entries.
    errors = np.linalg.norm(rounded - stretched, axis=1) + np.abs(rounded).sum(axis=1) / (2 * WHOLE_LENGTH)
    # Where a row comes near, its limit is no larger than the point, so the second term covers all steps in float32.
    coarseness = float(errors.max(initial=0)) / WHOLE_LENGTH + 2.0**-20

    # A panel keeps only the pairs of columns that it uses, and a pair of zeros makes their number even.
    blocks = wholes.view(np.uint32).reshape(-1, PANEL, (n + 1) // 2).transpose(0, 2, 1)
    used = np.asarray(blocks.any(axis=2))
    ends = np.append(0, ((used.sum(axis=1) + 1) // 2 * 2).cumsum())
    pairs = np.zeros(ends[-1], np.intp)
    panels = aligned_empty((ends[-1], PANEL), np.uint32, small=True)
    panels[:] = 0
    for start, block, kept in zip(ends, blocks, map(np.flatnonzero, used), strict=False):
        pairs[start : start + len(kept)] = kept
        panels[start : start + len(kept)] = block[kept]
    return {
        "panels": panels.reshape(-1, WIDTH),
        "pairs": pairs,
        "ends": ends,
        "coarseness": coarseness,
        "heads": heads.reshape(-1, WIDTH),
        "clearances": np.minimum.accumulate(distances[::-1])[::-1][::PANEL].copy(),
    }


@np.errstate(over="ignore")
def _screen(body: Body) -> Screen:
    n = body.dimension
    origin = np.array([float(x) for x in body.center])
    if isinstance(body.shape, Quadric):
        # A quadric is measured from its true centre, which float64 may not hold.
        drift = max(abs(exact - mpq(rough)) for exact, rough in zip(body.center, origin.tolist(), strict=True))
    else:
        spacing = np.exp2(np.ceil(np.log2(body.reach)) + 2)
        origin = np.rint(origin / spacing) * spacing
        drift = 0

    inequalities = _Inequalities(body, origin)
    rows = inequalities.rows
    matrix = np.array([row.coefficients for row in rows], np.float64).reshape(-1, n)
    limits = np.array([[row.limit for row in rows], [row.error for row in rows]], np.float64)
    bounds = np.full((2, n + -n % WIDTH), [[-np.inf], [np.inf]])
    bounds[:, :n] = inequalities.lower, inequalities.upper

    scale = 2.0 ** -math.frexp(body.inradius)[1]
    flat_rows = len(rows) if inequalities.kind == HALFSPACES else 0
    return Screen(
        kind=inequalities.kind,
        shifted=bool(origin.any()),
        origin=origin[None],
        drift=2 * float(drift),
        bounds=bounds,
        matrix=matrix,
        limits=limits,
        **_first_look(matrix[:flat_rows], limits[0, :flat_rows] * scale),
        scale=scale,
        **scratch_fields(n),
    )


class Judge:
    """Decides exactly which points lie in a body: by a screen of its inequalities if it can, and else by the body."""

    #: An exact test has nothing to overflow.
    overflows = 0

    def __init__(self, body: Body) -> None:
        self._body = body
        self._screen: AnyScreen
        if body.shape is None:
            self._function = body.holds_point
            self._screen = FunctionScreen(id(self._function), 0, np.empty(body.dimension))
        else:
            self._screen = _screen(body)

    def screen(self) -> AnyScreen:
        """Return a screen for one thread. It must not outlive this judge."""
        return self._screen.for_this_thread()

    def __call__(self, point: Array) -> bool:
        """Decide for one point, in any carrier."""
        return bool(self.all(point[None])[0])

    def all(self, points: Array) -> NDArray[np.bool_]:
        """Decide for each row of an array of any carrier."""
        verdicts = np.full(len(points), UNDECIDED, np.int8)
        if self._body.shape is not None:
            rough = np.ascontiguousarray(approximate(points) if points.dtype == object else points)
            slack = float(np.abs(rough).max()) * EPSILON + 2.0**-1000 if points.dtype == object else 0.0
            locate_all(self.screen(), rough, slack, verdicts)
        for row in np.flatnonzero(verdicts == UNDECIDED):
            verdicts[row] = self._ask_body(points[row])
        return np.asarray(verdicts == INSIDE)

    def _ask_body(self, point: Array) -> bool:
        if not np.isfinite(approximate(point)).all():
            return False
        if point.dtype == np.float64:
            return bool(self._body.holds(point[None])[0])
        return self._body.contains([mpq(x) for x in exact_array(point)])
