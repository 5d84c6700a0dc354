import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from gmpy2 import mpq
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

from fixedwalk.ballwalk.bodies import frames, polytope
from fixedwalk.ballwalk.bodies.base import Bounds
from fixedwalk.ballwalk.bodies.description import describe_body
from fixedwalk.ballwalk.bodies.exact import affine_hull
from fixedwalk.ballwalk.bodies.exact.convex_hull import convex_hull
from fixedwalk.ballwalk.bodies.exact.matrices import Budget, Matrix
from fixedwalk.ballwalk.bodies.numbers import exacts
from fixedwalk.ballwalk.bodies.polytope import Polytope
from fixedwalk.support.errors import InputError

FREE = (None, None)


def verdict(*arguments, **options):
    try:
        return Polytope(*arguments, **options).dimension
    except InputError as error:
        return next(word for word in ("too thin", "empty", "unbounded", "point") if word in str(error))


def test_a_segment_hidden_in_two_inequalities(spread):
    body = Polytope([[1, -1], [-1, 1]], [0, 0], bounds=[(0, 5), FREE])
    assert (body.dimension, body.inradius) == (1, pytest.approx(5 / math.sqrt(2)))
    x, y = spread(body).T
    assert (x == y).all()
    assert 0 <= x.min() < 0.1 and 4.9 < x.max() <= 5


def test_an_edge_of_a_cube_keeps_the_users_grid(spread):
    body = Polytope([[-1, -1, 0]], [-20], bounds=(0, 10))
    assert (body.shape.lower, body.shape.upper) == ((0,), (10,))
    assert (spread(body)[:, :2] == 10).all()
    assert "coordinate 3" in body.coordinates


def test_declared_equalities_hold_to_rounding_in_floats_and_exactly_in_rationals(spread):
    body = Polytope(A_eq=[[1, 0, 0], [1, 1, 1]], b_eq=[0.0193, 1], bounds=(0, 1))
    points = spread(body)
    assert (points[:, 0] == 0.0193).all()
    assert np.abs(points.sum(axis=1) - 1).max() <= 2**-52
    exact = body.to_user(np.array([[mpq(1, 7)]]))[0]
    assert (exact[0], exact.sum()) == (mpq(0.0193), 1)
    assert body.from_user(exact) == (mpq(1, 7),)
    with pytest.raises(InputError, match="outside the body"):
        body.from_user([0.0193, 0.5, 0.5])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"A_eq": [[1, -1]], "b_eq": [0], "bounds": [(0, -0.0), FREE]}, "point"),
        ({"A": -np.eye(2), "b": [0, 0]}, "unbounded"),
        ({"A": [[1, 1], [-1, -1], [2, 2]], "b": [1, 1, 1]}, "unbounded"),
        ({"A_eq": [[1, 1]], "b_eq": [1]}, "unbounded"),
        ({"A": [[0, 0]], "b": [-1], "bounds": (0, 1)}, "empty"),
        ({"A": [[0, 0]], "b": [0], "bounds": (0, 1)}, 2),
        ({"A": [[1, 1]], "b": ["-1e-80"], "bounds": (0, 1)}, "empty"),
        ({"A": [[1, 1]], "b": ["1e-80"], "bounds": (0, 1)}, 2),
        ({"A": [[1, 1]], "b": ["1e-200"], "bounds": (0, 1)}, "too thin"),
        # Two lines that meet 10^40 away, or just fail to.
        ({"A": [[-1, -1], [1, -1], [-1, 1 + mpq(1, 10**40)]], "b": [0, 1, 1]}, 2),
        ({"A": [[-1, -1], [1, -1], [-1, 1 - mpq(1, 10**40)]], "b": [0, 1, 1]}, "unbounded"),
        ({"A": [[1, 1]], "b": [1], "bounds": (0, 1e30)}, 2),
        ({"A": sparse.csr_array([[1, 1]]), "b": [[1]], "bounds": (0, np.inf)}, 2),
        ({"A": [], "b": [], "bounds": [(0, 1), (2, 2)]}, 1),
    ],
)
def test_verdicts(options, expected):
    assert verdict(**options) == expected


@pytest.mark.parametrize("total", [0.3, 0.8])
def test_floats_that_miss_an_equality_only_in_binary_are_read_as_printed(total):
    """In binary, 0.1 + 0.2 is above 0.3, and 0.1 + 0.7 is below 0.8."""
    body = Polytope([[1, 1, 0]], [total], bounds=[(0.1, 1), (round(total - 0.1, 1), 1), (0, 1)])
    assert (body.dimension, body.inradius) == (1, 0.5)
    assert "read as" in body.notes[0]


def test_an_equality_that_is_redundant_up_to_rounding_never_costs_a_dimension():
    assert verdict(A_eq=[[0.1, 0.2, 0.7, 1], [0.3, 0.6, 2.1, 3]], b_eq=[0, 0], bounds=(-1, 1)) == 3
    rows = np.random.default_rng(0).standard_normal((2, 5))
    assert verdict(A_eq=[*rows, rows[0] / 3 + rows[1]], b_eq=0, bounds=(-1, 1)) == "too thin"


def verdict_by_highs(A, b):
    """Reliable here, as the entries are small integers."""

    def minimise(cost):
        return linprog(cost, A, b, bounds=FREE, options={"presolve": False})

    n = A.shape[1]
    if minimise(np.zeros(n)).status == 2:
        return "empty"
    if any(minimise(cost).status for cost in [*np.eye(n), -np.ones(n)]):
        return "unbounded"
    tight = [row for row, bound in zip(A, b, strict=True) if bound - minimise(row).fun < 1e-8]
    return n - np.linalg.matrix_rank(np.array([*tight, np.zeros(n)])) or "point"


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 1000), marks=pytest.mark.slow)])
def test_verdicts_survive_distance_shear_and_a_useless_float_solver(seeds, monkeypatch):
    seen = set()
    for seed in seeds:
        rng = np.random.default_rng(seed)
        n = int(rng.integers(1, 5))
        A = rng.integers(-2, 3, (rng.integers(n, 4 * n + 3), n))
        b = rng.integers(0, 3, len(A)) * (rng.random(len(A)) < 0.7) - (rng.random(len(A)) < 0.05)
        seen.add(expected := verdict_by_highs(A, b))
        shear = np.eye(n, dtype=object) + np.triu(rng.integers(-(10**9), 10**9, (n, n)), 1)
        assert verdict(A, b) == expected
        assert verdict(A, b + A @ np.full(n, 10**25 + Fraction(1, 3))) == expected
        assert verdict(A @ shear @ shear.T, b) == expected
        with monkeypatch.context() as patch:
            patch.setattr(affine_hull, "_propose", lambda G, h, rng=rng: (0 * G[0], rng.random(len(h)).round()))
            assert verdict(A, b) == expected
    assert seen >= {"empty", "unbounded", "point", 1, 2, 3}


def test_what_cannot_be_decided_in_the_budget_is_too_thin(monkeypatch):
    monkeypatch.setattr(polytope, "Budget", lambda: Budget(10))
    assert verdict(A_eq=[[1, 2, 3]], b_eq=[1], bounds=(0, 1)) == "too thin"


@pytest.mark.parametrize("seed", range(3))
def test_inradius_and_reach_agree_with_highs(seed):
    rng = np.random.default_rng(seed)
    A, b = rng.standard_normal((60, 6)) * 10.0 ** rng.integers(-2, 2, 6), rng.uniform(0.1, 2, 60)
    body = Polytope(A, b)
    ball = linprog([0] * 6 + [-1], np.column_stack([A, np.linalg.norm(A, axis=1)]), b, bounds=FREE)
    assert body.inradius == pytest.approx(-ball.fun, rel=1e-7)
    assert np.array_equal(body.shape.A, A)
    assert all(x.denominator.bit_count() == 1 for x in body.center)
    slacks = b - A @ np.array(body.center, float)
    true = np.array([max(-linprog(s * e, A, slacks, bounds=FREE).fun for s in (1, -1)) for e in np.eye(6)])
    assert (true <= body.reach).all() and (body.reach <= 1.05 * true).all()


def test_the_cheap_reach_of_large_bodies_is_a_bound_within_a_small_factor():
    A = np.random.default_rng(0).standard_normal((300, 30))
    frame = Polytope(A, 1).inner._frame
    directions = np.eye(30)[:5]
    cheap = frames._upper_bounds(frame, directions, frames._rough_multipliers(frame.G, directions))
    true = np.array([-linprog(-e, frame.G, np.ones(300), bounds=FREE).fun for e in directions])
    assert (true <= cheap).all() and (cheap <= 3 * true).all()


def birkhoff(n):
    sums = np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))])
    return Polytope(A_eq=sums, b_eq=1, bounds=(0, None))


def test_the_hull_of_a_flat_body_keeps_distances():
    body = birkhoff(4)
    assert (body.dimension, body.inradius) == (9, pytest.approx(1 / 3))
    images = body.to_user(np.vstack([np.zeros(9), np.eye(9)]))
    assert (images[1:] - images[0]) @ (images[1:] - images[0]).T == pytest.approx(np.eye(9), abs=1e-14)


@pytest.mark.parametrize("rounded", [False, True])
def test_points_on_the_boundary_stay_inside_in_the_users_floats(rounded):
    body = birkhoff(3).rounded() if rounded else birkhoff(3)
    A, b = np.array(body.shape.A, float), np.array(body.shape.b, float)
    rays = np.random.default_rng(0).standard_normal((2000, 4))
    points = rays / (rays @ A.T / b).max(axis=1, keepdims=True)
    points = points[body.holds(points)]
    assert body.chart.nearly(points).min() < 0
    assert 0 <= body.to_user(points).min() <= body.to_user(points).min(axis=1).max() < 1e-14
    assert np.array_equal(body.to_user(points)[:7], body.to_user(points[:7]))


def test_bodies_that_float64_cannot_resolve_give_exact_points(draws):
    far = 2**53
    triangle = Polytope([[1, 1]], [2 * far + 64], bounds=(far, None))
    assert triangle.inradius == pytest.approx(64 / (2 + math.sqrt(2)))
    assert all(triangle.contains(exacts(triangle.center) + exacts(x)) for x in triangle.spread(draws(50)))
    diagonal = Polytope(A_eq=[[1, -1]], b_eq=[0], bounds=(far + 1, far + 65))
    x, y = diagonal.to_user(diagonal.spread(draws(50))).T
    assert (x == y).all() and len(set(x)) == 50 and far + 1 <= min(x) <= max(x) <= far + 65


def test_a_sliver_too_thin_for_float64_is_measured_and_can_be_rounded(draws):
    sliver = Polytope([[1, -3], [-1, 3], [1, 1], [-1, -1]], ["1e-40", 0, 1, 0])
    assert sliver.inradius == pytest.approx(0.5e-40 / math.sqrt(10), rel=1e-9, abs=0)
    with pytest.raises(InputError, match=r"too thin.*--round"):
        sliver.spread(draws(1))
    body = sliver.rounded()
    points = body.to_user(body.spread(draws(200)))
    assert all(map(sliver.contains, points))
    assert np.ptp(points.sum(axis=1)) > 0.9


def test_rounding_shortens_the_crossing_of_a_long_body():
    body = Polytope([[1, -1], [-1, 1], [1, 1], [-1, -1]], [1, 1, 1000, 1000])
    before, after = describe_body(body), describe_body(body.rounded())
    assert before.length == pytest.approx(1000 * math.sqrt(2), rel=0.02)
    assert before.long and "--round" in str(before)
    assert not after.long and after.crossing_steps < before.crossing_steps / 1e5


def test_a_box_in_disguise_has_the_shape_of_a_box():
    assert isinstance(Polytope([[1, 1], [-2, 0]], [2, 0], bounds=[(-5, 1), (0, 1)]).shape, Bounds)
    assert not isinstance(Polytope([[1, 1]], [1.99], bounds=(0, 1)).shape, Bounds)


@pytest.mark.parametrize("bits", [3, 19, 20, 59, 60, 61, 130, 2000])
def test_exact_products_agree_with_plain_rationals(bits):
    rng = np.random.default_rng(bits)
    left, right = (
        exacts(rng.choice([-1, 1], shape) * (2**bits - rng.integers(0, 5, shape).astype(object)))
        for shape in [(3, 40), (40, 4)]
    )
    assert (Matrix.of(left / 3).times(Matrix.of(right)).rationals == left @ right / 3).all()


@pytest.mark.parametrize("n", [2, 3, 5])
def test_hulls_agree_with_qhull(n):
    rng = np.random.default_rng(n)
    vertices, probes = rng.standard_normal((30, n)), rng.standard_normal((500, n))
    body, facets = convex_hull(exacts(vertices), "cloud"), ConvexHull(vertices).equations
    assert body.counts == (len(facets), 0)
    assert body.holds(vertices).all()
    assert np.array_equal(body.holds(probes), (probes @ facets[:, :-1].T + facets[:, -1] <= 0).all(axis=1))


def test_hulls_of_degenerate_points():
    lattice = convex_hull(exacts(np.array(list(itertools.product(range(3), repeat=4)) * 2)), "lattice")
    assert (lattice.counts, lattice.inradius) == ((8, 0), 1)
    corners = convex_hull(exacts(np.array(list(itertools.product((0, 1), repeat=10)))), "cube")
    assert corners.counts == (20, 0)
    segment = convex_hull(exacts(np.array([[3, 4], [0, 0], [6, 8], [-3, -4]])), "segment")
    assert (segment.dimension, segment.inradius) == (1, pytest.approx(7.5))
    with pytest.raises(InputError, match=r"single point \(1, 2\)"):
        convex_hull(exacts(np.array([[1, 2], [1, 2]])), "dot")
    with pytest.raises(InputError, match="24 dimensions"):
        convex_hull(exacts(np.eye(30)), "wide")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no constraints"),
        ({"A": [[1]]}, "A was given without b"),
        ({"b_eq": [1]}, "b_eq was given without A_eq"),
        ({"A": [[1, 2], [3]], "b": [1, 2]}, "ragged"),
        ({"A": [[1, 2]], "b": [1, 2]}, "b has 2 entries where 1"),
        ({"A": [[1, np.nan]], "b": [1]}, "A holds nan"),
        ({"A": [[1, 2j]], "b": [1]}, "finite real"),
        ({"A": np.ones((2, 2, 2)), "b": [1, 1]}, "shape"),
        ({"A": [[1, 2]], "b": [1], "A_eq": [[1]], "b_eq": [1]}, "columns"),
        ({"A": [[1, 2]], "b": [1], "bounds": [(0, 1)] * 3}, "does not fit"),
        ({"bounds": [(0, "x")]}, "not a number"),
        ({"A": sparse.eye_array(10**6), "b": 1}, "the limits are"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Polytope(**options)
