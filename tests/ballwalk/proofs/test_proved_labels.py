"""Nothing is called proved outside the hypotheses of its theorem."""

from fractions import Fraction

import numpy as np
import pytest

import fixedwalk as fw

QUICK = {"effort": 1e6, "brief": True, "rng": 0}
TRIANGLE = [[1, 0], [0, 1], [-1, -1]]


def words(result):
    return " ".join(str(result).split())


def test_a_coarse_grid_is_too_few_only_for_the_stationary_law():
    """From this tip under 0.7% of runs move at all, on either side, so a short run needs hardly any bits."""
    walk = fw.BallWalk(fw.Polytope([[-300, 1000], [298, -1000], [1, 0]], [0, 0, 1000]), start=[0, 0])
    assert fw.required_bits(walk, steps=10, effort=1e7, brief=True, rng=0).too_few is None

    found = fw.required_bits(fw.BallWalk(fw.ball(2)), tau=3, **QUICK)
    assert (found.witness.basis, found.witness.step) == ("proved", None)
    assert "proved, of the stationary law" in words(found)


def test_harm_that_is_measured_from_another_start_names_it():
    sentences = [fw.required_bits(fw.BallWalk(fw.ball(2), start=start), steps=4, **QUICK) for start in ("spread", 0)]
    assert ["too few (measured from the centre)" in words(found) for found in sentences] == [True, False]


def test_nothing_is_proved_for_all_time_if_the_membership_test_rounds():
    """R wraps 7.5e-7 times a step, the wrapping test accepts the long move, and the chain then stays outside."""
    machine = fw.Machine(bits=20, rows={"R": "ap_fixed<24,4>"}, membership="ap_fixed<24,3>")
    walk = fw.BallWalk(fw.cube(1), radius=0.99)
    found = fw.required_bits(walk, machine, tau=5, epsilon=0.28, **QUICK)
    assert found.proved is None and "out of the body" in found.proved_cause

    assert fw.proved_bound(walk, machine, steps=10).distance < 0.14
    assert fw.proved_bound(walk, machine, steps=10, any_start=True).distance is None


def test_a_named_format_is_proved_only_for_the_goal_that_was_asked():
    walk, machine = fw.BallWalk(fw.cube(2)), fw.Machine(format="float32", membership="float64")
    options = {"epsilon": 0.25, "effort": 1e6, "rng": 0}
    assert fw.required_bits(walk, machine, steps=3, **options).formats["float32"].basis == "proved"
    assert fw.required_bits(walk, machine, tau=1, **options).formats["float32"].basis != "proved"


def test_nothing_is_enough_or_proved_with_a_black_box():
    """Each normal comes twice, so the true distance is at least 0.505. A table of them looks perfect."""
    source = np.random.default_rng(1)
    machine = fw.Machine(format="float32", normal=lambda k: np.repeat(source.standard_normal((k + 1) // 2), 2)[:k])
    walk = fw.BallWalk(fw.cube(2), start="center")
    found = fw.required_bits(walk, machine, steps=1, epsilon=0.25, effort=1e6, rng=0)
    assert found.proved is None
    assert {(each.verdict, each.basis) for each in found.formats.values()} <= {
        ("undecided", None),
        ("harmful", "measured"),
    }
    for run in (fw.trace(walk, machine, trials=10, rng=0), fw.couple(walk, machine, steps=2, chains=5, rng=0)):
        assert run.bound.distance is None and "(proved)" not in str(run)


def test_every_proof_about_a_membership_function_says_what_it_trusts():
    walk = fw.BallWalk(fw.Membership(lambda x: abs(x).sum() <= 1, [0, 0], 0.7, 1), start="center")
    for result in (
        fw.proved_bound(walk),
        fw.proved_bits(walk, steps=2, epsilon=0.1),
        fw.required_bits(walk, steps=2, epsilon=0.25, **QUICK),
        fw.trace(walk, trials=10, rng=0),
        fw.couple(walk, steps=2, chains=5, rng=0),
    ):
        assert words(result).count("is convex, and fits the two radii given for it, is taken on trust") == 1
    assert "if the body is convex" in words(fw.audit("inverse-cdf:24", body=walk, steps=2, samples=1000, rng=0))


@pytest.mark.parametrize("size", [1, 1e-50])
@pytest.mark.parametrize(
    ("row", "limit"),
    [(1e-200, 1e200), (1, 10**400), (1, 1e308), (Fraction(1, 10**400), 1), (10**400, 10**800)],
    ids=list("abcde"),
)
def test_a_row_far_beyond_the_body_changes_nothing(row, limit, size):
    bodies = fw.Polytope([*TRIANGLE, [row, row]], [size] * 3 + [limit]), fw.Polytope(TRIANGLE, [size] * 3)
    walks = [fw.BallWalk(body, radius=size / 2, start=0) for body in bodies]
    for membership in ("binary128", "exact"):
        machine = fw.Machine(format="float32" if size == 1 else "e11m23", membership=membership)
        far, plain = (fw.proved_bound(walk, machine, steps=10).distance for walk in walks)
        assert far == pytest.approx(plain, rel=1e-6) and plain < 0.02
        far, plain = (fw.sample(walk, machine, steps=30, rng=0).draws for walk in walks)
        assert np.array_equal(far, plain)
