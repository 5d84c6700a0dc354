"""Compiled membership functions and formats give the paths that Python gives."""

import math
from fractions import Fraction

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.bodies.contains.exact import Judge
from fixedwalk.bodies.contains.fast_filter import INSIDE, UNDECIDED, locate_all
from fixedwalk.chains.ball.membership import FormatJudge
from fixedwalk.chains.ball.traced_membership import traced_screen

A = np.random.default_rng(0).standard_normal((37, 3))
A /= np.linalg.norm(A, axis=1)[:, None]
FORM = np.array([[1, 0.2, 0], [0.2, 0.8, 0.1], [0, 0.1, 1.1]])


def by_loop(x):
    return not any(value * value > 1 for value in x)


def in_place(x):
    x[0] *= 1.25
    return bool(x @ x < 1)


FUNCTIONS = {
    "1-norm": lambda x: abs(x).sum() <= 1,
    "faces": lambda x: np.all(A @ x <= 0.9),
    "counted faces": lambda x: (x @ A.T > 0.9).sum() == 0,
    "two columns": lambda x: (A @ np.stack([x, -x[::-1]], axis=1)).max() <= 0.9,
    "form": lambda x: x @ FORM @ x <= 1,
    "and": lambda x: x[0] <= 1 and np.linalg.norm(x[1:]) <= x[0] + 1,
    "loop": by_loop,
    "in place": in_place,
    "powers": lambda x: (np.abs(x) ** 1.5).sum() + x[0] ** 4 <= 1,
    "exponentials": lambda x: np.log(np.exp(3 * x).sum() + np.exp(-3 * x).sum()) / 3 <= 1.1,
    "barrier": lambda x: (abs(x) < 1).all() and np.log1p(-x * x).sum() > -2,
    "where": lambda x: np.where(x > 0, x, -x / 0.8).min() < 2 and not np.where(x > 0, x, -x / 0.8).max() > 1,
    "math": lambda x: math.sqrt(x[0] ** 2 + x[1] ** 2) <= 1 and abs(x[2]) <= 1,
    "float32": lambda x: abs(x.astype(np.float32)).sum() <= np.float32(1.1),
    "one path unknown": lambda x: abs(x).max() <= 1 and (x[0] < 0.8 or np.arctan(x[0]) < 0.75),
}


def body_of(function, **options):
    return fw.Membership(function, center=[0, 0, 0], inradius=0.5, outer_radius=4, **options)


def untraceable(function):
    return lambda x: function(np.frombuffer(x.tobytes()).copy())


def verdicts(screen, points):
    found = np.empty(len(points), np.int8)
    locate_all(screen, points, 0.0, found)
    return found


def beside_the_boundary(function, rays):
    """Bisect down to neighbouring floats, and return every point on the way."""
    points = []
    for direction in np.random.default_rng(1).standard_normal((rays, 3)):
        low, high = 0.0, 40.0
        for _ in range(62):
            middle = (low + high) / 2
            points.append(middle * direction)
            low, high = (middle, high) if function(middle * direction) else (low, middle)
    return np.array(points)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_traced_function_decides_most_points_and_none_wrongly(name):
    function = FUNCTIONS[name]
    screen = traced_screen(body_of(function))
    anywhere = np.random.default_rng(2).uniform(-1.2, 1.2, (400, 3))
    points = np.concatenate([anywhere, np.rint(anywhere * 4) / 4, beside_the_boundary(function, 12)])
    found = verdicts(screen, points)
    decided = found != UNDECIDED
    assert [bool(function(point.copy())) for point in points[decided]] == (found[decided] == INSIDE).tolist()
    assert decided[:400].mean() > 0.9


@pytest.mark.parametrize("bits", [4, 24])
@pytest.mark.parametrize("name", ["1-norm", "and", "one path unknown"])
def test_tracing_a_function_changes_no_run(name, bits):
    function, machine = FUNCTIONS[name], fw.Machine(bits=bits)
    walks = [fw.BallWalk(body_of(f), start="center") for f in (function, untraceable(function))]
    assert traced_screen(walks[1].body) is None

    traced, plain = (fw.sample(walk, machine, steps=200, chains=2, rng=0, workers=2) for walk in walks)
    assert np.array_equal(traced.draws, plain.draws)
    traced, plain = (fw.couple(walk, machine, steps=30, chains=8, rng=0) for walk in walks)
    assert np.array_equal(traced.parted_at, plain.parted_at)
    assert (traced.parted, traced.replayed) == (plain.parted, plain.replayed)
    assert traced.mean_together == pytest.approx(plain.mean_together, rel=1e-12)


def test_an_exact_function_settles_its_ties_in_fractions():
    asked = []

    def diamond(x):
        return abs(x).sum() / 3 <= Fraction(1, 3)

    class Watched(fw.Membership):
        def contains(self, point):
            asked.append(point)
            return super().contains(point)

    signs = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T
    own = Watched(diamond, center=[0, 0, 0], inradius=0.5, outer_radius=1, exact=True)
    walks = [fw.BallWalk(body, radius=0.4, start=[0, 0, 0]) for body in (own, fw.Polytope(signs, [1] * 8))]
    first, second = (fw.sample(walk, fw.Machine(bits=3), steps=4000, rng=0).draws for walk in walks)
    assert np.array_equal(first, second)
    assert (abs(first).sum(axis=2) == 1).any()
    assert sum(sum(map(abs, point)) == 1 for point in asked) > 20
    assert sum(all(value.denominator <= 8 for value in point) for point in asked) < 2000


def test_a_function_that_tracing_would_misread_stays_in_python():
    assert traced_screen(body_of(lambda x: abs(x.astype(np.float16)).sum() <= 1)) is None
    assert traced_screen(body_of(lambda x: abs(x).sum() <= (1.01 if "simulated" in repr(x) else 1))) is None


COARSE_SUMS = {
    "cast": lambda x: x.astype(np.float16).sum(),
    "constant": lambda x: float(x.sum()) * np.float16(1),
    "mean": lambda x: 3 * x.mean(dtype=np.float16),
    "filled": lambda x: np.full(1, x.sum(), np.float16)[0],
    "function of booleans": lambda x: x.sum() + np.exp(x[0] > 0) - math.e,
    "float32 literals": lambda x: x.sum() + (np.array([4096], np.float32) + 0.3 - 4096)[0] - 0.3,
}


@pytest.mark.parametrize("name", COARSE_SUMS)
def test_coarse_arithmetic_is_left_to_the_function_where_no_probe_meets_it(name):
    def cut_corner(x):
        return abs(x).max() <= 1 and (x.min() < 0.875 or COARSE_SUMS[name](x) <= 2.9)

    body = body_of(cut_corner)
    points = np.linspace(2.897, 2.903, 301)[:, None] * np.full(3, 1 / 3)
    inside = body.holds(points)
    assert (inside != (points.sum(axis=1) <= 2.9)).sum() > 2
    assert np.array_equal(Judge(body, traced_screen(body)).all(points), inside)


def test_a_function_that_notes_only_what_it_rejects_gets_no_simulated_point():
    rejected = []

    def noting(x):
        if abs(x).sum() <= 1:
            return True
        rejected.append(x)
        return False

    fw.sample(fw.BallWalk(body_of(noting), start="center"), steps=30, rng=0)
    assert {type(x) for x in rejected} == {np.ndarray}


def test_a_function_that_notes_its_points_gets_every_step_and_only_float64():
    seen = []

    def noting(x):
        seen.append(x)
        return abs(x).sum() <= 1

    draws = fw.sample(fw.BallWalk(body_of(noting), start="center"), steps=300, rng=0).draws
    assert {(type(x), x.dtype.name) for x in seen} == {(np.ndarray, "float64")}
    assert {tuple(x) for x in draws[0] if x.any()} <= {tuple(x) for x in seen}


def test_a_function_is_traced_again_after_its_data_have_changed():
    limits = np.ones(3)
    walk = fw.BallWalk(body_of(lambda x: (abs(x) <= limits).all()), start="center")
    assert abs(fw.sample(walk, steps=2000, rng=0).draws).max() > 0.9
    limits[:] = 0.6
    assert abs(fw.sample(walk, steps=2000, rng=0).draws).max() <= 0.6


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
    judge = FormatJudge(body, fw.Machine(**settings))
    rng = np.random.default_rng(3)
    draws = fw.sample(fw.BallWalk(body), steps=1, chains=300, rng=0).draws[:, 0]
    points = draws * rng.uniform(0.9, 1.3, (300, 1))
    points[:10] *= 4
    found = verdicts(judge.screen(), points)
    decided = found != UNDECIDED

    assert np.array_equal(judge.all(points[decided]), found[decided] == INSIDE)
    assert judge.overflows == 0
    assert 0.05 < np.mean(found == INSIDE) < 0.95
    for point in points[~decided][:20]:
        before = judge.overflows
        judge(point)
        assert judge.overflows > before


def test_compiling_a_format_changes_no_run(monkeypatch):
    walk, machine = fw.BallWalk(fw.ball(3), radius=1), fw.Machine(bits=12, membership="Q2.5")
    compiled = fw.sample(walk, machine, steps=150, chains=2, rng=0)
    monkeypatch.setattr(FormatJudge, "screen", lambda _: None)
    plain = fw.sample(walk, machine, steps=150, chains=2, rng=0)
    assert np.array_equal(compiled.draws, plain.draws)
    assert compiled.overflows == plain.overflows > 0


@pytest.mark.parametrize("name", ["1-norm", "one path unknown"])
def test_a_screen_changes_no_start(name):
    traced, plain = body_of(FUNCTIONS[name]), body_of(FUNCTIONS[name])
    assert np.array_equal(traced.pool(traced_screen(traced)), plain.pool())


def test_a_traced_body_that_reaches_past_its_outer_radius_is_refused():
    def needle(x):
        return abs(x[0] + 0.37 * x[1]) <= 0.01 and abs(x[1]) <= 2

    body = fw.Membership(needle, center=[0, 0], inradius=0.005, outer_radius=1.5)
    with pytest.raises(fw.InputError, match=r"outer_radius=1\.5 is too small"):
        body.pool(traced_screen(body))
