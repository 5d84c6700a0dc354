"""Flat, thin and distant bodies, walked from end to end."""

import json
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from fixedwalk.ballwalk.bodies.files import read_body
from fixedwalk.ballwalk.bodies.polytope import Polytope
from fixedwalk.ballwalk.bodies.shapes import Box
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.questions.sample import sample
from fixedwalk.questions.trace import trace
from fixedwalk.runs.machine import Machine
from fixedwalk.support.errors import InputError

FAR = 2**53


def ends(body, start, bits=24):
    """The last points of independent chains that all begin at one end."""
    run = sample(BallWalk(body, start=start), Machine(bits=bits), steps=200, chains=300, thin=200, rng=0)
    return run.draws[:, 0]


def is_uniform(values, low, high):
    """False alarms: one in 10,000."""
    shares = (np.array(values, float) - low) / (high - low)
    assert stats.kstest(shares**1.6, "uniform").pvalue < 1e-4
    return shares.min() >= 0 and shares.max() <= 1 and stats.kstest(shares, "uniform").pvalue > 1e-4


def test_a_diagonal():
    x, y = ends(Polytope([[1, -1], [-1, 1]], [0, 0], bounds=[(0, 5), (None, None)]), [0.1, 0.1]).T
    assert (x == y).all() and is_uniform(x, 0, 5)


def test_an_edge():
    points = ends(Polytope([[-1, -1, 0]], [-20], bounds=(0, 10)), [10, 10, 0])
    assert (points[:, :2] == 10).all() and is_uniform(points[:, 2], 0, 10)


def test_a_slice():
    body = Polytope(A_eq=[[1, 0, 0], [1, 1, 1]], b_eq=[0.0193, 1], bounds=(0, 1))
    points = ends(body, [0.0193, 0.01, 0.9707])
    assert (points[:, 0] == 0.0193).all() and np.abs(points.sum(axis=1) - 1).max() <= 2**-52
    assert is_uniform(points[:, 1], 0, 0.9807) and is_uniform(points[:, 2], 0, 0.9807)


def test_a_tiny_cube_moves_unless_the_step_rounds_to_zero():
    body = Polytope(bounds=[(0, 0.001)] * 3)
    assert is_uniform(ends(body, [1e-4] * 3)[:, 0], 0, 0.001)
    assert "rounds to zero" in str(sample(BallWalk(body), Machine(bits=8), steps=100, rng=0))


def test_a_distant_square():
    body = Polytope(bounds=[(FAR, FAR + 64)] * 2)
    assert is_uniform((ends(body, [FAR + 1] * 2, bits=16) - FAR)[:, 0], 0, 64)
    run = sample(BallWalk(body), Machine(format="float64"), steps=200, chains=4, rng=0)
    assert FAR <= run.draws.min() < run.draws.max() <= FAR + 64
    assert "coarse" in str(run) or "frozen" in str(run)


def test_a_rounded_box_gives_draws_in_the_users_coordinates():
    points = ends(Box([0, 5], [1000, 5.001]).rounded(), [1, 5.0005])
    assert is_uniform(points[:, 0], 0, 1000) and is_uniform(points[:, 1], 5, 5.001)


def given_rows(paths):
    """A table's rows as (b, -A), read without the product; None for other files."""
    if len(paths) == 1:
        return None
    A, b = ([[Fraction(x) for x in line.split(",")] for line in path.read_text().split()] for path in paths)
    return np.column_stack([b, -np.array(A)])


@pytest.mark.slow
@pytest.mark.parametrize("rounded", [False, True])
def test_every_bounded_corpus_body_is_traced_and_sampled_inside(corpus, rounded):
    folder, walked = corpus / "polytopes", 0
    for entry in json.loads((folder / "index.json").read_text()):
        paths = [folder / name for name in np.atleast_1d(entry["file"])]
        if entry["affine_dim"] < 1 or not entry["bounded"] or paths[0].name == "lrs_kq20_11.ine":
            continue
        given = read_body(paths[0], rhs=paths[1] if paths[1:] else None)
        walk = BallWalk(given.rounded() if rounded else given)
        machine = Machine(bits=20 + max(0, -int(np.log2(walk.body.inradius))))
        if paths[0].name == "cdd_kkd38_6.ine" and not rounded:
            with pytest.raises(InputError, match="too thin"):
                trace(walk, machine, trials=50, rng=0)
            continue
        assert not trace(walk, machine, trials=50, rng=0).frozen, paths
        draws = sample(walk, machine, steps=300, chains=2, thin=10, rng=0).draws.reshape(60, -1)
        points = [tuple(Fraction(*map(int, x.as_integer_ratio())) for x in point) for point in draws]
        assert len(set(points)) > 4, paths
        assert all(given.contains(given.from_user(point)) for point in points), paths
        if (rows := given_rows(paths)) is not None:
            assert all((rows @ np.array([1, *point]) >= 0).all() for point in points)
        walked += 1
    assert walked == 32 + rounded
