"""The shipped chains against their known stationary laws, simulated and on real NumPy.

Each Kolmogorov-Smirnov test has a false-alarm rate of 1e-5, and there are 20 of them.
"""

import numpy as np
import pytest
from scipy import stats

import fixedwalk as fw

CHAINS, STEPS, ALARM = 3000, 80, 1e-5


def log_density(x):
    return -0.5 * (x * x).sum(axis=1)


def squares(x):
    return (x * x).sum(axis=1)


def last_states(chain, simulated):
    if simulated:
        return fw.sample(chain, fw.Machine(bits=20), steps=STEPS, chains=CHAINS, thin=STEPS, rng=0).draws[:, 0]
    x, rng = np.tile(chain.start, (CHAINS, 1)), np.random.default_rng(0)
    for _ in range(STEPS):
        x = chain.step(x, rng)
    return x if chain.output is None else chain.output(x)


FLAT = fw.Polytope(-np.eye(3), np.zeros(3), A_eq=[[1, 1, 1]], b_eq=[1])
ELLIPSE = np.array([[2.0, 1.0], [1.0, 3.0]])
CASES = [
    (fw.random_walk_metropolis(log_density, [1, 1], scale=1.5), squares, stats.chi2(2)),
    (fw.mala(log_density, np.negative, [1, 1], step_size=0.8), squares, stats.chi2(2)),
    # x ← (1 − h)·x + √(2h)·z has the variance 1/(1 − h/2).
    (fw.unadjusted_langevin(np.negative, [1, 1], step_size=0.8), squares, stats.chi2(2, scale=1 / 0.6)),
    (fw.hit_and_run(fw.cube(3)), lambda x: abs(x).max(axis=1), stats.beta(3, 1)),
    (fw.hit_and_run(fw.simplex(3)), lambda x: x[:, 0], stats.beta(1, 3)),
    (fw.hit_and_run(fw.ball(4)), squares, stats.beta(2, 1)),
    (fw.hit_and_run(FLAT, start=[0.25, 0.25, 0.5]), lambda x: x[:, 2], stats.beta(1, 2)),
    (fw.coordinate_hit_and_run(fw.Box([0, 1], [1, 5])), lambda x: x[:, 1], stats.uniform(1, 4)),
    (fw.coordinate_hit_and_run(fw.simplex(3)), lambda x: x.sum(axis=1), stats.beta(3, 1)),
    (
        fw.coordinate_hit_and_run(fw.Ellipsoid([5, 0], matrix=ELLIPSE)),
        lambda x: np.vecdot((x - [5, 0]) @ ELLIPSE, x - [5, 0]),
        stats.uniform(),
    ),
]


@pytest.mark.parametrize("simulated", [True, False])
@pytest.mark.parametrize(("chain", "statistic", "law"), CASES)
def test_a_shipped_chain_reaches_its_law(chain, statistic, law, simulated):
    assert stats.kstest(statistic(last_states(chain, simulated)), law.cdf).pvalue > ALARM


def test_the_same_test_rejects_langevin_without_its_correction():
    chain = fw.unadjusted_langevin(np.negative, [1, 1], step_size=0.8)
    assert stats.kstest(squares(last_states(chain, True)), stats.chi2(2).cdf).pvalue < ALARM**4


@pytest.mark.parametrize("make", [fw.hit_and_run, fw.coordinate_hit_and_run])
@pytest.mark.parametrize("settings", [{"bits": 3}, {"format": "float8_e5m2"}])
def test_hit_and_run_stays_inside_and_keeps_moving_on_a_coarse_grid(make, settings):
    result = fw.sample(make(fw.cube(3)), fw.Machine(**settings), steps=100, chains=100, rng=0)
    assert np.abs(result.draws).max() < 1
    assert (result.draws[:, -1] != result.draws[:, 50]).any(axis=1).all()
