"""However bad the machine, the ideal side is exact. Each test raises a false alarm with probability below 1e-5."""

import numpy as np
import pytest
from scipy import stats

import fixedwalk as fw
from fixedwalk.ballwalk.engine import BallEngine
from fixedwalk.ballwalk.ideal import UNSHARED
from fixedwalk.runs.blocks import Block
from fixedwalk.runs.engine import Activity, PairStates
from fixedwalk.samplers.catalog import SAMPLER_NAMES

LEVEL = 1e-6
SAMPLERS = [
    *({law: name} for law, names in SAMPLER_NAMES.items() for name in names),
    {"normal": fw.Table([-2, 0.25, 1], [1, 4, 2]), "uniform": fw.Table([0.25, 1], law="uniform")},
]


def coupled(walk, settings, seed, steps, before):
    engine = BallEngine(walk, fw.Machine(bits=4, **settings))
    coupler = engine.coupler(seed, engine.precision.carrier, engine.precision.references("auto")[0], "mirror")
    return coupler.advance(Block(range(len(before.ideal)), 0, steps), before, Activity())


def from_near_a_corner(n, settings, seed, chains, steps):
    return coupled(
        fw.BallWalk(fw.cube(n)), settings, seed, steps, PairStates(np.full((chains, n), 0.75), np.zeros((chains, n)))
    )


def direction_level(vectors):
    """Test that a coordinate and the diagonal of unit vectors have the laws that they have on a sphere."""
    n, count = vectors.shape
    if n == 1:
        return stats.binomtest(int((vectors > 0).sum()), count).pvalue
    law = stats.beta((n - 1) / 2, (n - 1) / 2, loc=-1, scale=2)
    return min(stats.kstest(shadow, law.cdf).pvalue for shadow in (vectors[-1], vectors.sum(axis=0) / np.sqrt(n)))


def proposal_level(rows, n):
    length, reach = np.linalg.norm(rows.Phi, axis=0), np.linalg.norm(rows.W, axis=0)
    tail = stats.chi(n).sf(length) / stats.chi(n).sf(np.sqrt(n) / 2)
    return min(
        stats.kstest(tail, "uniform").pvalue,
        direction_level(rows.Phi / length),
        stats.kstest((reach * np.sqrt(n)) ** n, "uniform").pvalue,
        direction_level(rows.W / np.maximum(reach, 1e-300)),
    )


@pytest.mark.parametrize("n", [1, 2, 16])
@pytest.mark.parametrize("settings", SAMPLERS, ids=str)
def test_phi_is_normal_unless_void_and_w_is_uniform_in_the_ball(settings, n):
    block = from_near_a_corner(n, settings, n, 10_000, 1)
    assert proposal_level(block.ideal, n) > LEVEL
    assert proposal_level(block.implemented, n) < LEVEL


def plain_walk(n, chains, steps):
    """The ideal walk in NumPy, with no coupling and no void attempts."""
    rng, x = np.random.default_rng(0), np.full((chains, n), 0.75)
    for _ in range(steps):
        w = rng.standard_normal((chains, n))
        y = x + w * (rng.random(chains) ** (1 / n) / np.sqrt(n) / np.linalg.norm(w, axis=1))[:, None]
        x = np.where((np.abs(y) <= 1).all(axis=1)[:, None], y, x)
    return x


def law_level(points, others):
    views = (lambda x: x[:, 0], lambda x: x.sum(axis=1), lambda x: np.linalg.norm(x - 0.75, axis=1))
    # Rounding merges the atom at the start, which the offsets hold only to float64's accuracy.
    return min(stats.ks_2samp(view(points).round(9), view(others).round(9), method="asymp").pvalue for view in views)


@pytest.mark.parametrize("n", [1, 2, 16])
@pytest.mark.parametrize("settings", [*SAMPLERS, {"rounding": "down"}, {"normal": "shifted:0.5"}], ids=str)
def test_the_mirror_coupled_chain_has_the_law_of_an_uncoupled_one(settings, n):
    chains, steps = 4000, 6
    block = from_near_a_corner(n, settings, 0, chains, steps)
    states, offsets = block.after
    assert np.count_nonzero(block.followed.events & UNSHARED) > 100
    assert law_level(states + offsets, plain_walk(n, chains, steps)) > LEVEL
    if "rounding" in settings:
        assert law_level(states, plain_walk(n, chains, steps)) < LEVEL


@pytest.mark.parametrize("n", [1, 2, 16])
def test_a_mirrored_proposal_is_uniform_in_the_ideal_ball_and_as_rare_as_can_be(n):
    walk, count, gap = fw.BallWalk(fw.cube(n), radius=0.25), 20_000, 0.3 / np.sqrt(n + 1)
    before = np.full((count, n), gap / np.sqrt(n))
    block = coupled(walk, {}, 0, 1, PairStates(np.zeros((count, n)), before))
    states, offsets = block.after

    def level(moves):
        reach = np.linalg.norm(moves, axis=1)
        return min(stats.kstest((reach / 0.25) ** n, "uniform").pvalue, direction_level(moves.T / reach))

    assert level(states + offsets - before) > LEVEL
    assert level(block.ideal.W.T - before) < LEVEL
    least = stats.beta(0.5, (n + 1) / 2).cdf(gap**2 / 0.25)
    assert stats.binomtest(np.count_nonzero(block.followed.events & UNSHARED), count, least).pvalue > LEVEL
