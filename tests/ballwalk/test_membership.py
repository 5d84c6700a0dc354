"""The compiled membership test against exact rationals, on and beside the boundary."""

from fractions import Fraction

import gmpy2
import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.base import exact_array
from fixedwalk.arithmetic.carriers.compiled import DOUBLE
from fixedwalk.ballwalk.bodies.contains.oracle import ExactOracle
from fixedwalk.ballwalk.bodies.contains.screen import UNDECIDED, locate_all

F = Fraction


def rational(array):
    return np.vectorize(lambda x: F(*map(int, x.as_integer_ratio())), [object])(np.asarray(array, object))


def polytope(A, b):
    A, b = rational(A), rational(b)
    return fw.Polytope(A, b), lambda x: (A @ x <= b).all()


def ellipsoid(center, axes):
    return fw.Ellipsoid(center, axes), lambda x: (((x - rational(center)) / rational(axes)) ** 2).sum() <= 1


def cases():
    rng = np.random.default_rng(0)
    signs = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T
    yield fw.Box([F(1, 3), -1], [1, F(1, 10)]), lambda x: F(1, 3) <= x[0] <= 1 and -1 <= x[1] <= F(1, 10)
    yield fw.Box([2**30] * 17, [2**30 + 2] * 17), lambda x: all(0 <= value - 2**30 <= 2 for value in x)
    yield polytope(signs * F(1, 10), [F(1, 10)] * 8)
    yield polytope(rng.normal(size=(70, 17)).astype(object), [1] * 70)
    yield polytope(signs * [1, F(1, 10**9), 7], signs[:, 0] * 10**6 + 1)
    yield polytope([[-1, 0], [0, -1], [F(1, 3), F(10**20 + 1, 10**20)]], [0, 0, 1])
    yield polytope(rng.normal(size=(200, 5)).astype(object), 2.0 ** rng.uniform(0, 7, 200))
    yield ellipsoid([0, 0, 0], [1, 1, 1])
    yield ellipsoid([F(1, 3), 5], [F(1, 7), 3])


@pytest.mark.parametrize(("body", "inside"), list(cases()))
def test_points_beside_the_boundary_are_judged_exactly(body, inside):
    rng, center, oracle = np.random.default_rng(1), rational(body.center), ExactOracle(body)
    points = []
    for direction in rational(rng.integers(-9, 10, (4, body.dimension)) * body.reach + 2.0**-30):
        low, high = F(0), F(64)
        for _ in range(125):
            middle = (low + high) / 2
            low, high = (middle, high) if inside(center + middle * direction) else (low, middle)
        nudges = [sign * F(1, 2**bits) for bits in (3, 18, 22, 25, 45, 51, 53, 70, 104) for sign in (-1, 1)]
        points += [center + low * (1 + nudge) * direction for nudge in nudges]
    wide = fw.quantize(np.array(points), "e15m130")
    for array in (wide.astype(float), DOUBLE.array(wide), wide):
        expected = [bool(inside(point)) for point in rational(exact_array(array))]
        assert oracle.all(array).tolist() == expected
        assert 0.1 < np.mean(expected) < 0.9


@pytest.mark.parametrize(("body", "inside"), [case for k, case in enumerate(cases()) if k in (2, 7)])
def test_grid_points_on_the_boundary_are_settled_in_compiled_code(body, inside):
    grid = np.ascontiguousarray(np.mgrid[-5:6, -5:6, -5:6].reshape(3, -1).T / 4)
    verdicts = np.empty(len(grid), np.int8)
    locate_all(ExactOracle(body).screen(), grid, 0.0, verdicts)
    assert UNDECIDED not in verdicts
    assert verdicts.tolist() == [inside(point) for point in rational(grid)]


def test_what_is_not_finite_is_outside():
    points = np.array([[np.nan, 0], [0, np.inf], [-np.inf, np.inf], [1e300, -1e300], [0.25, 0.25]])
    for body in (fw.cube(2), fw.ball(2), fw.simplex(2), fw.Ellipsoid([0, 0], matrix=[[2, 1], [1, 3]])):
        assert ExactOracle(body).all(points).tolist() == [False] * 4 + [body.contains([gmpy2.mpq(1, 4)] * 2)]


def test_a_membership_function_gives_the_paths_of_the_same_body():
    own = fw.Membership(lambda x: abs(x[0]) <= 1 and abs(x[1]) <= 1, center=[0, 0], inradius=1, outer_radius=1.5)
    walks = [fw.BallWalk(body, start=[0.5, 1]) for body in (own, fw.cube(2))]
    for machine in (fw.Machine(bits=6), fw.Machine(bits=60)):
        first, second = (fw.sample(walk, machine, steps=60, rng=0).draws for walk in walks)
        assert (first == second).all()
        first, second = (fw.couple(walk, machine, steps=20, chains=5, rng=0) for walk in walks)
        assert (first.parted_at == second.parted_at).all()


def test_membership_in_a_format_errs_as_that_format_does():
    walk, inputs = (
        fw.BallWalk(fw.Polytope([[1, 1], [-1, 0], [0, -1]], [1, 0, 0]), radius=1 / 16),
        ([0.5, 0.5], [1, 0], 1),
    )
    assert not fw.step(walk, fw.Machine(bits=8), *inputs).accepted
    assert fw.step(walk, fw.Machine(bits=8, membership="Q4.2"), *inputs).Y.tolist() == [0.5625, 0.5]
    assert not fw.step(walk, fw.Machine(bits=8, membership="Q4.4"), *inputs).accepted


def test_overflows_in_the_membership_test_are_counted():
    walk, machine = fw.BallWalk(fw.ball(2), radius=1), fw.Machine(membership="Q2.14")
    counts = [run(walk, machine, steps=50, chains=2, rng=0).overflows_by_row for run in (fw.sample, fw.couple)]
    assert counts[0] == counts[1]
    assert counts[0]["membership"] > 0
    with pytest.raises(fw.FormatOverflowError, match="cannot hold the coefficients"):
        fw.sample(fw.BallWalk(fw.Box([0], [5])), machine)


def test_a_facet_of_equal_floats_is_settled_in_compiled_code():
    body = fw.Polytope(np.vstack([-np.eye(3), [[0.1] * 3]]), [0, 0, 0, 0.1])
    assert fw.couple(fw.BallWalk(body), fw.Machine(bits=6), steps=200, chains=100, rng=0).replayed <= 16


def test_a_large_ellipsoid_is_screened_in_linear_space():
    axes = np.random.default_rng(0).uniform(1, 2, 20_000)
    points = np.outer([0.999, 1.001], axes / np.sqrt(len(axes)))
    assert ExactOracle(fw.Ellipsoid(0, axes)).all(points).tolist() == [True, False]


def test_rows_far_from_the_centre_still_count_for_points_that_reach_them():
    rng = np.random.default_rng(2)
    A = rng.normal(size=(300, 3)) * np.where(np.arange(300)[:, None] < 100, [1, 1, 0], 1)
    b = np.linalg.norm(A, axis=1) * np.where(np.arange(300) < 100, 1, rng.uniform(20, 400, 300))
    points = rng.normal(size=(4000, 3)) * [0.4, 0.4, 25]
    expected = (points @ A.T <= b).all(axis=1)
    assert (ExactOracle(fw.Polytope(A, b)).all(points) == expected).all()
    assert ((points @ A[:100].T <= b[:100]).all(axis=1) & ~expected).sum() > 500


@pytest.mark.parametrize(("rows", "n"), [(9, 2), (70, 7), (200, 49)])
def test_the_first_look_allows_for_its_rounding_at_any_distance_from_the_centre(rows, n):
    rng = np.random.default_rng(n)
    A = np.vstack([rng.normal(size=(rows, n)), np.eye(n) + 0.1, -np.eye(n) - 0.1]) * np.geomspace(1, 1e-4, n)
    directions = rng.normal(size=(3000, n)) * np.geomspace(1, 1e4, n) ** rng.random((3000, 1))
    on_boundary = directions / (directions @ A.T).max(axis=1, keepdims=True)
    # Float64 settles these, and whole numbers of 16 bits cannot settle most.
    shifts = rng.choice([-1, 1], 3000) * 10 ** rng.uniform(-9, -1, 3000)
    oracle = ExactOracle(fw.Polytope(A, np.ones(len(A))))
    assert np.array_equal(oracle.all(on_boundary * (1 + shifts[:, None])), shifts < 0)
