"""Membership functions decide every point themselves, and compiled formats give the paths that Python gives."""

from fractions import Fraction

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.ballwalk.bodies.contains.screen import INSIDE, UNDECIDED, locate_all
from fixedwalk.ballwalk.membership import FormatOracle

A = np.random.default_rng(0).standard_normal((37, 3))
A /= np.linalg.norm(A, axis=1)[:, None]


def body_of(function, **options):
    return fw.Membership(function, center=[0, 0, 0], inradius=0.5, outer_radius=4, **options)


def verdicts(screen, points):
    found = np.empty(len(points), np.int8)
    locate_all(screen, points, 0.0, found)
    return found


def in_place(x):
    x *= 2
    return bool(x.sum() <= 4)


#: Each says that x₀ + x₁ + x₂ ≤ 2 of the numbers that it is given, and something else of other numbers.
CORNERS = {
    "type": (lambda x: x.sum() <= (2 if type(x[0]) is np.float64 else 3), False),
    "text": (lambda x: x.sum() <= (2 if repr(x).startswith("array([") else 3), False),
    "float16": (lambda x: x.sum() <= 2 + (np.float16(2048) + 1 - 2048), False),
    "in place": (in_place, False),
    "Fraction": (lambda x: x.sum() <= (2 if isinstance(x[0], Fraction) else 3), True),
    "sum of comparisons": (lambda x: (x.sum() > 2) + (x[0] > -5) < 2, True),
}


@pytest.mark.parametrize("name", CORNERS)
def test_a_function_is_followed_whatever_it_makes_of_a_numbers_type(name):
    corner, exact = CORNERS[name]
    own = body_of(lambda x: bool(abs(x).max() <= 1 and (x.min() < 0.25 or corner(x))), exact=exact)
    rows = np.vstack([np.eye(3), -np.eye(3)])

    def plain(x):
        return bool((rows @ x <= 1).all() and (x.min() < 0.25 or x.sum() <= 2))

    walks = [fw.BallWalk(body, radius=0.5, start=[0.5] * 3) for body in (own, body_of(plain))]
    first, second = (fw.sample(walk, fw.Machine(bits=6), steps=1500, chains=2, rng=0, workers=2) for walk in walks)
    assert np.array_equal(first.draws, second.draws)
    assert all(map(plain, first.draws.reshape(-1, 3)))
    assert (first.draws.sum(axis=2) > 1.9).any()


@pytest.mark.parametrize("exact", [False, True])
def test_a_function_gives_the_runs_of_the_same_polytope_ties_included(exact):
    signs = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T
    bodies = body_of(lambda x: abs(x).sum() <= 1, exact=exact), fw.Polytope(signs, [1] * 8)
    walks = [fw.BallWalk(body, radius=0.4, start=[0, 0, 0]) for body in bodies]
    first, second = (fw.sample(walk, fw.Machine(bits=3), steps=1000, rng=0).draws for walk in walks)
    assert np.array_equal(first, second)
    assert (abs(first).sum(axis=2) == 1).any()

    first, second = (fw.couple(walk, fw.Machine(bits=7), steps=30, chains=20, rng=0) for walk in walks)
    assert np.array_equal(first.parted_at, second.parted_at) and 0 < first.parted_share < 1
    assert first.mean_together == pytest.approx(second.mean_together, rel=1e-12)


def test_a_function_gets_every_step_as_a_float64_vector_that_it_may_keep():
    seen = []

    def noting(x):
        seen.append(x)
        return abs(x).sum() <= 1

    draws = fw.sample(fw.BallWalk(body_of(noting), start="center"), steps=300, rng=0).draws
    assert {(type(x), x.dtype.name) for x in seen} == {(np.ndarray, "float64")}
    assert {tuple(x) for x in draws[0] if x.any()} <= {tuple(x) for x in seen}


@pytest.mark.parametrize("run", [fw.sample, fw.couple])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_what_a_function_raises_in_a_run_reaches_the_caller(run, error):
    calls_left = [np.inf]

    def failing(x):
        calls_left[0] -= 1
        if calls_left[0] == 0:
            raise error("from the function")
        return abs(x).sum() <= 1

    walk = fw.BallWalk(body_of(failing), start="center")
    assert walk.body.digest
    calls_left[0] = 150
    with pytest.raises(error, match="from the function"):
        run(walk, steps=200, chains=1, rng=0)


def test_a_function_is_followed_after_its_data_have_changed():
    limits = np.ones(3)
    walk = fw.BallWalk(body_of(lambda x: (abs(x) <= limits).all()), start="center")
    assert abs(fw.sample(walk, steps=2000, rng=0).draws).max() > 0.9
    limits[:] = 0.6
    assert abs(fw.sample(walk, steps=2000, rng=0).draws).max() <= 0.6


def test_a_body_that_reaches_past_its_outer_radius_is_refused():
    def needle(x):
        return abs(x[0] + 0.37 * x[1]) <= 0.01 and abs(x[1]) <= 2

    body = fw.Membership(needle, center=[0, 0], inradius=0.005, outer_radius=1.5)
    with pytest.raises(fw.InputError, match=r"outer_radius=1\.5 is too small"):
        fw.sample(fw.BallWalk(body), steps=1)


BODIES = [
    fw.Box([-1, -0.3] * 9, [0.7, 1] * 9),
    fw.Polytope(A, np.full(len(A), 0.9)),
    fw.Ellipsoid([0.1] * 19, np.linspace(0.8, 1.3, 19)),
    fw.Ellipsoid([0.1] * 18, matrix=np.eye(18) + 0.05),
]
MACHINES = [
    {"membership": "float16"},
    {"membership": "bfloat16", "summation": "pairwise", "rounding": "toward-zero"},
    {"membership": "e4m3ieee", "subnormals": "flush", "accumulator": "float32", "fused": True},
    {"membership": "Q5.5", "summation": "interleaved:4", "rounding": "down"},
    {"membership": "Q5.5", "accumulator": "exact"},
    {"membership": "Q2.6", "overflow": "wrap"},
    {"membership": "float64"},
    {"membership": "Q3.6"},
]


@pytest.mark.parametrize("settings", MACHINES, ids=str)
@pytest.mark.parametrize("body", BODIES, ids=str)
def test_a_format_screen_agrees_with_the_arithmetic_and_leaves_it_every_overflow(body, settings):
    oracle = FormatOracle(body, fw.Machine(**settings))
    rng = np.random.default_rng(3)
    draws = fw.sample(fw.BallWalk(body), steps=1, chains=300, rng=0).draws[:, 0]
    points = draws * rng.uniform(0.9, 1.3, (300, 1))
    points[:10] *= 4
    found = verdicts(oracle.screen(), points)
    decided = found != UNDECIDED

    assert np.array_equal(oracle.all(points[decided]), found[decided] == INSIDE)
    assert oracle.overflows == 0
    assert 0.05 < np.mean(found == INSIDE) < 0.95
    for point in points[~decided][:20]:
        before = oracle.overflows
        oracle(point)
        assert oracle.overflows > before


def test_compiling_a_format_changes_no_run(monkeypatch):
    walk, machine = fw.BallWalk(fw.ball(3), radius=1), fw.Machine(bits=12, membership="Q2.5")
    compiled = fw.sample(walk, machine, steps=150, chains=2, rng=0)
    monkeypatch.setattr(FormatOracle, "screen", lambda _: None)
    plain = fw.sample(walk, machine, steps=150, chains=2, rng=0)
    assert np.array_equal(compiled.draws, plain.draws)
    assert compiled.overflows == plain.overflows > 0
