"""Lower bounds: harm is shown where it is real, and only there."""

import math

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.questions.bits.lower_bounds import Witnesses, differ
from fixedwalk.questions.bits.search import PathStudy
from fixedwalk.questions.kinds.base import Horizon
from fixedwalk.questions.runs import kind_of


def witnesses(walk, steps=100, epsilon=0.01, effort=1e8, seed=0, **options):
    return Witnesses(
        PathStudy(
            kind_of(walk).over(Horizon(steps=steps, work=effort)),
            fw.Machine().with_width,
            steps,
            epsilon,
            0.95,
            effort,
            seed,
        ),
        **options,
    )


@pytest.mark.parametrize("n", [1, 2, 5])
@pytest.mark.parametrize("body", [fw.cube, fw.ball])
def test_the_covered_share_bounds_that_of_uniform_points(n, body):
    points = np.random.default_rng(n).uniform(-1, 1, (200_000, n))
    points = points if body is fw.cube else points[np.linalg.norm(points, axis=1) <= 1]
    for bits, looseness in ((1, 30), (7, 1.2)):
        reach = 0.4 * 2.0**-bits
        share = np.mean(np.linalg.norm(points - np.round(points * 2**bits) / 2**bits, axis=1) <= reach)
        # Five standard errors, so a false alarm has probability below 1e-5 in all.
        error = 5 * math.sqrt(share / len(points))
        bound = kind_of(fw.BallWalk(body(n))).covered_share(fw.FixedFormat(8, bits), reach)
        assert share - error <= bound <= looseness * share


def test_the_grid_alone_demands_log_n_bits():
    for n in (16, 256, 4096):
        found = witnesses(fw.BallWalk(fw.cube(n)), margin=0.005)
        most = max(bits for bits in range(6, 30) if found.by_proof(fw.Machine(bits=bits)))
        assert most == pytest.approx(1.5 * math.log2(n) + math.log2(100) - 2.4 - 0.5, abs=0.7)


def test_laws_exactly_epsilon_apart_rarely_differ_and_further_ones_do():
    rng = np.random.default_rng(0)

    def alarms(shift):
        return sum(differ(rng.random(400), rng.random(400) + shift, 0.1, 0.05, 0.1) for _ in range(100))

    # At a true rate of 0.1, over 22 alarms have probability 1e-4.
    assert alarms(0.15) <= 22
    assert alarms(0.4) == alarms(-0.4) == 100


def test_rounding_down_drifts_where_rounding_to_nearest_does_not():
    found = witnesses(fw.BallWalk(fw.cube(16)), steps=200, effort=2e8)
    harm = found.by_runs(fw.Machine(bits=11, rounding="down"))
    assert harm.words.startswith("the mean of the coordinates' average has drifted by -0.0")
    assert harm.basis == "measured"
    assert found.by_runs(fw.Machine(bits=11)) is None


def test_the_greatest_harm_is_proved_of_the_run_and_never_of_the_stationary_law():
    walk, family = fw.BallWalk(fw.cube(16)), fw.Machine().with_width
    harm = witnesses(walk, steps=256, effort=1e7).greatest(8, 48)
    assert (harm.bits, harm.basis, harm.step) == (14, "proved", 256)
    assert witnesses(walk, steps=256, effort=1e7, margin=0.005).by_proof(family(14)) is None


def test_a_frozen_chain_is_named_even_with_a_spread_start():
    harm = witnesses(fw.BallWalk(fw.cube(4), radius=2.0**-12), steps=10).by_runs(fw.Machine(bits=8))
    assert harm.words.startswith("the chain is frozen, because the step rounds to zero")


def test_a_faithful_machine_shows_no_harm():
    """Each look has a false-alarm rate far below its nominal 2.5%, since these laws agree to 1e-6."""
    flat = fw.Polytope(bounds=[(0, 1)] * 3, A_eq=[[1, 1, 1]], b_eq=[1])
    far = fw.Box([2**53] * 2, [2**53 + 64] * 2)
    chaotic = fw.Chain(lambda x, rng: np.where(2 * x >= 1, 2 * x - 1, 2 * x), start=fw.quantize([1 / 3], "Q2.24"))
    for walk in (fw.BallWalk(fw.cube(3), start=0.1), fw.BallWalk(flat), fw.BallWalk(far), chaotic):
        assert witnesses(walk, steps=30, effort=1e7).harm(fw.Machine(bits=24)) is None


def test_harm_to_the_stationary_law_needs_the_whole_run():
    walk, machine = fw.BallWalk(fw.cube(4)), fw.Machine(bits=20, normal="shifted:1")
    assert witnesses(walk, steps=10**9, effort=1e7).by_runs(machine).step < 10**9
    assert witnesses(walk, steps=10**9, effort=1e7, margin=0.005).by_runs(machine) is None
