"""Chains as people write them, which use the library's functions."""

import runpy

import numpy as np
import pytest
from program_runs import draws

import fixedwalk as fw

CHAINS = 64


def moments_by_quadrature(logp, grid):
    weights = np.exp(logp(grid[:, None]) - logp(grid[:, None]).max())
    mean = np.average(grid, weights=weights)
    return mean, np.average((grid - mean) ** 2, weights=weights)


def fits(kept, mean, variance):
    """Test two moments by the spread between chains. A right sampler fails with probability 7e-5."""
    errors = np.stack([kept.mean(axis=1) - mean, ((kept - mean) ** 2).mean(axis=1) - variance])
    return (abs(errors.mean(axis=1)) < 4.5 * errors.std(axis=1, ddof=1) / np.sqrt(CHAINS)).all()


@pytest.mark.parametrize(("name", "low", "high"), [("gp_cholesky", -2, 3), ("scipy_density", -12, 8)])
@pytest.mark.slow
def test_a_chain_gives_its_moments(name, low, high, corpus):
    source = runpy.run_path(str(corpus / "chains" / f"{name}.py"))
    mean, variance = moments_by_quadrature(source["logp"], np.linspace(low, high, 2001))
    machine = fw.Machine(format="float32")
    kept = draws(source["step"], source["START"], machine, steps=600, chains=CHAINS, batched=True)[:, 100:, 0]
    assert fits(kept, mean, variance)
    assert not fits(mean + 1.1 * (kept - mean), mean, variance)
