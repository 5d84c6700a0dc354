import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from gmpy2 import mpq
from scipy import stats

from fixedwalk.ballwalk.bodies.membership import Membership
from fixedwalk.ballwalk.bodies.polytope import Polytope
from fixedwalk.ballwalk.bodies.shapes import Ball, Box, Ellipsoid, ball, cube, simplex
from fixedwalk.support.errors import InputError

TINY = mpq(1, 2**300)
M = np.array([[5.0, 4, 0], [4, 5, 1], [0, 1, 2]])
# A simplex stretched 10,000-fold along an oblique direction: x lies in it if SKEW @ x is in the standard one.
SKEW = np.eye(6) - (1 - 1e-4) / 6
NEEDLE = Polytope(np.vstack([-SKEW, SKEW.sum(axis=0)]), [0] * 6 + [1])
ROD = np.eye(3) - (1 - 1e-2) / 3


def in_rod(x):
    return np.abs(ROD @ x).sum() <= 1


# Each body with a gauge: the least factor by which it can shrink about some point and still hold x.
GAUGES = {
    "box": (Box([0, -3], [1, 5]), lambda x: np.abs((x - [0.5, 1]) / [0.5, 4]).max(axis=1)),
    "ball": (Ball([1, 2, 3], 2), lambda x: np.linalg.norm(x - [1, 2, 3], axis=1) / 2),
    "semiaxes": (Ellipsoid(0, [1, 100]), lambda x: np.linalg.norm(x / [1, 100], axis=1)),
    "matrix": (Ellipsoid(1, matrix=M), lambda x: np.sqrt(((x - 1) @ M * (x - 1)).sum(axis=1))),
    "simplex": (simplex(5), lambda x: 1 - x[:, 0]),
    "needle": (NEEDLE, lambda x: (x @ SKEW).sum(axis=1)),
    "membership": (Membership(in_rod, [0, 0, 0], 0.5, 100), lambda x: np.abs(x @ ROD).sum(axis=1)),
}


def uniformity(gauges, dimension):
    return stats.kstest(gauges**dimension, "uniform").pvalue


@pytest.mark.parametrize("kind", GAUGES)
def test_spread_is_uniform_before_and_after_rounding(kind, spread):
    """False alarms: 1e-5 a check for independent points, and about 1e-4 for a pool."""
    given, gauge = GAUGES[kind]
    for body in [given] if kind == "membership" else [given, given.rounded()]:
        points = spread(body)
        assert given.holds(points).all()
        assert uniformity(gauge(points), body.dimension) > 1e-5
        assert uniformity(0.9 * gauge(points), body.dimension) < 1e-5
        assert (np.abs(points - np.array(given.center, float)) <= given.reach).all()


def test_a_pool_covers_the_length_of_a_rod(spread):
    along = spread(GAUGES["membership"][0], 4000) @ ROD
    assert np.abs(along.mean(axis=0)).max() < 0.05
    assert np.abs(along).mean(axis=0) == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("kind", GAUGES)
def test_a_start_does_not_depend_on_the_block_size(kind, draws):
    body = GAUGES[kind][0]
    assert all(np.array_equal(body.spread(draws(k)), body.spread(draws(257))[:k]) for k in (1, 3, 64))


@pytest.mark.parametrize("kind", GAUGES)
def test_bodies_are_immutable_and_picklable(kind, draws):
    body = GAUGES[kind][0]
    copy = pickle.loads(pickle.dumps(body))
    assert copy.digest == body.digest
    assert np.array_equal(copy.spread(draws(5)), body.spread(draws(5)))
    with pytest.raises(AttributeError, match="immutable"):
        body.inradius = 2


def test_digests_follow_the_definition_and_not_the_name():
    bodies = [body for body, _ in GAUGES.values()] + [cube(2), Box(-1, [1, 1 + TINY]), NEEDLE.rounded()]
    bodies += [Membership(lambda x, p=p: np.linalg.norm(x, p) <= 1, [0, 0], 0.5, 2) for p in (1, 2)]
    assert len({body.digest for body in bodies}) == len(bodies)
    assert cube(2).digest == Box([-1, -1], 1.0, name="square").digest


@pytest.mark.parametrize(
    ("body", "edge"),
    [
        (Box(0, ["0.1", 1]), [mpq(1, 10), 1]),
        (Ball([0, 0], 1), [mpq(3, 5), mpq(4, 5)]),
        (Ellipsoid(0, [5, 10]), [3, 8]),
        (Ellipsoid(0, matrix=[[2, 2], [0, 5]]), [mpq(1, 3), mpq(1, 3)]),
        (simplex(2), [mpq(1, 3), mpq(2, 3)]),
        (Polytope([[3, 7]], [1], bounds=(0, None)), [mpq(1, 10), mpq(1, 10)]),
        (Membership(lambda x: x @ x <= 1, [0, 0], 1, 1, exact=True), [mpq(3, 5), mpq(4, 5)]),
    ],
    ids=repr,
)
def test_the_boundary_is_inside_and_a_hair_beyond_is_not(body, edge):
    assert body.contains(edge)
    assert not body.contains([edge[0] + TINY, edge[1]])
    near = np.array(edge, float) + 2.0**-56 * np.random.default_rng(0).integers(-16, 17, (100, 2))
    assert body.holds(near).tolist() == [body.contains([Fraction(x) for x in point]) for point in near]


def test_inradii_and_reach_match_closed_forms():
    assert simplex(3).inradius == pytest.approx(1 / (3 + math.sqrt(3)))
    oblique = Ellipsoid(0, matrix=[[5, 4], [4, 5]])
    assert (oblique.inradius, oblique.length) == pytest.approx((1 / 3, 2))
    assert oblique.reach == pytest.approx(math.sqrt(5) / 3)
    assert oblique.rounded().length == pytest.approx(2)


def test_a_box_far_from_the_origin_keeps_its_exact_center():
    box = Box(2**53 + 1, [2**53 + 65] * 2)
    assert (box.center, box.inradius) == ((2**53 + 33,) * 2, 32)
    assert box.holds(2.0**53 + np.array([[0, 2], [2, 64], [2, 66]])).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cube(0), "dimension=0"),
        (lambda: ball(65_537), "65,536"),
        (lambda: simplex(2.5), "whole number"),
        (lambda: Box([0, 2], [1, 1]), "empty"),
        (lambda: Box([1, 1], [1, 1]), "point"),
        (lambda: Box([0, 1], [1, 1]), r"flat in x\[1\]"),
        (lambda: Box([0, 0], [1, math.inf]), "finite"),
        (lambda: Box([0, 0], [1, 1, 1]), "3 entries where 2"),
        (lambda: Box([], []), "len"),
        (lambda: Box(0, [1e-200]), "too thin"),
        (lambda: Box(0, ["1e400"]), "past the limit"),
        (lambda: Ball([0], 0), "point"),
        (lambda: Ball([0], -1), "empty"),
        (lambda: Ball([0], [1, 2]), "one number"),
        (lambda: Ball([None], 1), "finite real"),
        (lambda: Ellipsoid([0]), "either semiaxes or matrix"),
        (lambda: Ellipsoid(0, matrix=[[1, 2], [2, 1]]), "unbounded"),
        (lambda: Ellipsoid(0, matrix=[[1, 1], [1, 1]]), "unbounded"),
        (lambda: Ellipsoid(0, matrix=[[1, 2]]), "square"),
        (lambda: Membership(3, [0], 1, 2), "cannot be called"),
        (lambda: Membership(lambda x: x < 1, [0, 0], 1, 2), "one True or False"),
        (lambda: Membership(lambda x: x @ x <= 1, [3], 1, 2), "outside"),
        (lambda: Membership(lambda x: x @ x <= 1, [0], 1.5, 2), "inradius=1.5 is too large"),
        (lambda: Membership(lambda x: x[0] <= 1, [0], 1, 2), "unbounded"),
        (lambda: GAUGES["membership"][0].rounded(), "cannot be rounded"),
        (lambda: cube(2).contains([0]), "1 coordinates"),
    ],
)
def test_bad_shapes_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
