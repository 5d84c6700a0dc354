"""Steps as people write them run unchanged, and in float32 match their plain NumPy runs.

Each chain's path average of every coordinate, and of its square, is compared by Welch's test. With under 300
comparisons in all at 1e-6 each, the false-alarm rate is below 3e-4.
"""

import runpy

import numpy as np
import pytest
from scipy import stats

import fixedwalk as fw

FLOAT32, ALARM = fw.Machine(format="float32"), 1e-6
QUICK = (
    *("eight_schools", "funnel", "gibbs_gamma", "gibbs_mixture", "gp_cholesky", "hmc_jitter", "hmc_single", "ising"),
    *("scalar_metropolis", "scipy_density", "sgld_minibatch", "sgld_vc", "slice_stepout", "tempering"),
)
#: Chains and steps.
SIZES = {**dict.fromkeys(QUICK, (150, 20)), "nuts": (100, 8), "logistic_big": (40, 4)}
NAMES = [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in SIZES]


def loaded(corpus, name):
    names = runpy.run_path(str(corpus / "chains" / f"{name}.py"))
    return fw.Chain(names["step"], names["START"], batched=names.get("BATCHED", True))


def plain_draws(chain, chains, steps):
    rng, paths = np.random.default_rng(1), []
    with np.errstate(all="ignore"):
        for _ in range(chains):
            x = np.array(chain.start[None] if chain.batched else chain.start, float)
            paths.append([np.array(x := chain.step(x, rng)).ravel() for _ in range(steps)])
    return np.array(paths)


def least_p_value(chain, machine, chains, steps):
    simulated = fw.sample(chain, machine, steps=steps, chains=chains, rng=0).draws.reshape(chains, steps, -1)
    plain = plain_draws(chain, chains, steps)
    center = plain.mean(axis=(0, 1))
    ours, theirs = (np.concatenate([x - center, (x - center) ** 2], axis=2).mean(axis=1) for x in (simulated, plain))
    return stats.ttest_ind(ours, theirs, equal_var=False).pvalue.min()


@pytest.mark.parametrize("name", NAMES)
def test_a_chain_runs_unchanged_and_matches_numpy(corpus, name):
    chain = loaded(corpus, name)
    assert least_p_value(chain, FLOAT32, *SIZES[name]) > ALARM
    trace = fw.trace(chain, FLOAT32, trials=8, warmup=2, rng=0)
    paths = fw.couple(chain, FLOAT32, steps=3, chains=8, rng=0)
    assert trace.replayed and paths.replayed
    assert trace.rows["Y"].median < 1e-2


def test_the_same_test_rejects_a_wrong_normal(corpus):
    machine = fw.Machine(format="float32", normal="scaled:1.4")
    assert least_p_value(loaded(corpus, "hmc_single"), machine, *SIZES["hmc_single"]) < ALARM
