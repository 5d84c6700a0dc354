"""Chains that cannot move, starts, and what reports say about a grid."""

import numpy as np
import pytest

import fixedwalk as fw

FAR = fw.Box([2**53] * 2, [2**53 + 64] * 2)
FROZEN = [
    (fw.BallWalk(fw.Box([0] * 3, [0.001] * 3)), fw.Machine(bits=8), "the step rounds to zero"),
    (fw.BallWalk(fw.cube(1024)), fw.Machine(format="e5m2"), "every attempt is void"),
    pytest.param(
        fw.BallWalk(fw.cube(16384)), fw.Machine(format="bfloat16"), "every attempt is void", marks=pytest.mark.slow
    ),
    (fw.BallWalk(fw.cube(2)), fw.Machine(normal=fw.Table([0])), "every attempt is void"),
    (fw.BallWalk(fw.cube(8), radius=1000), fw.Machine(), "nothing is accepted"),
    (fw.BallWalk(fw.cube(40), start=[1] * 40), fw.Machine(), "nothing is accepted"),
    (fw.BallWalk(FAR, radius=0.5), fw.Machine(format="float64"), "rounds to zero when it is added"),
]


@pytest.mark.parametrize(("walk", "machine", "cause"), FROZEN)
def test_a_frozen_chain_says_why_and_shows_no_table(walk, machine, cause):
    size = 20 if walk.dimension > 1000 else 2000
    runs = fw.trace(walk, machine, trials=size, rng=0), fw.sample(walk, machine, steps=size, rng=0)
    for result in (*runs, fw.couple(walk, machine, steps=size // 2, chains=2, rng=0))[:: 1 if size > 20 else 3]:
        assert result.status == "frozen"
        assert cause in result.cause
        assert not result.page().tables


def test_one_rejected_step_is_not_a_frozen_chain():
    results = [fw.trace(fw.BallWalk(fw.cube(4)), trials=1, rng=seed) for seed in range(8)]
    assert {result.acceptance for result in results} == {0, 1}
    assert not any(result.frozen for result in results)


def test_a_start_is_checked_before_and_after_rounding():
    with pytest.raises(fw.InputError, match=r"outside the body in x\[2\]"):
        fw.BallWalk(fw.cube(3), start=[0, 0, 1.5])
    with pytest.raises(fw.InputError, match="leaves the body when rounded"):
        fw.sample(fw.BallWalk(fw.ball(2), start=[0.7, 0.7]), fw.Machine(bits=2))


def test_a_body_between_the_grid_points_has_no_start():
    with pytest.raises(fw.InputError, match="no point"):
        fw.sample(fw.BallWalk(fw.Box([0.3], [0.4])), fw.Machine(bits=1), steps=10)


def test_spread_starts_are_drawn_again_until_they_are_inside():
    draws = fw.sample(fw.BallWalk(fw.ball(12)), fw.Machine(bits=3), steps=1, chains=2000, rng=0).draws[:, 0]
    assert ((draws**2).sum(axis=1) <= 1).all()
    assert len(np.unique(draws, axis=0)) > 1990


@pytest.mark.parametrize(
    ("walk", "settings", "words"),
    [
        (fw.BallWalk(fw.cube(2)), {}, "exactly stationary (proved)"),
        (fw.BallWalk(fw.cube(2)), {"rounding": "down"}, "tilts the law"),
        (fw.BallWalk(fw.cube(2)), {"rounding": "up", "rows": {"Y": "exact"}}, "tilts the law"),
        (fw.BallWalk(fw.cube(2)), {"rounding": "stochastic", "random_bits": 1}, "drifts down"),
        (fw.BallWalk(fw.cube(2)), {"rows": {"Phi": "UQ4.8"}}, ""),
        (fw.BallWalk(fw.cube(2)), {"rows": {"Y": 20}}, "lowest 4 bits"),
        (fw.BallWalk(fw.cube(2)), {"rows": {"Y": 12}}, "unevenly"),
        (fw.BallWalk(FAR), {"format": "float64"}, "as coarse as the step"),
    ],
)
def test_reports_name_the_effect_of_the_grid(walk, settings, words):
    notes = " ".join(fw.sample(walk, fw.Machine(**settings), steps=50, rng=0).notes)
    assert words in notes
    assert ("(proved)" in notes) == (not settings)
