"""What a state has cached is computed again on each side, by the step's own code."""

from typing import NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax import lax, random
from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs

import fixedwalk as fw

DATA = np.random.default_rng(0).normal(size=5)
POSITION = {"a": jnp.array([0.3, -0.2]), "b": jnp.array(0.7)}


def log_density(p):
    def observe(variance, y):
        variance = 0.5 * variance + p["b"] ** 2
        return variance, -0.5 * (y - p["a"][0]) ** 2 / variance - 0.5 * jnp.log(variance)

    prior = lax.cond(p["b"] > 0, lambda: -p["b"], lambda: 2 * p["b"]) - 0.5 * jnp.sum(p["a"] ** 2)
    return prior + lax.scan(observe, 1.0, DATA)[1].sum()


def opened(chain):
    """Return the ideal side's start, by the names of its coordinates."""
    return dict(zip(chain.step.coordinate_names, chain.step.opening(chain.point[None], 0)[0], strict=True))


KERNELS = {
    "nuts": lambda: blackjax.nuts(log_density, 0.1, jnp.ones(3)),
    "hmc": lambda: blackjax.hmc(log_density, 0.1, jnp.ones(3), 3),
    "random walk": lambda: blackjax.normal_random_walk(log_density, jnp.ones(3)),
    "elliptical slice": lambda: blackjax.elliptical_slice(log_density, mean=jnp.zeros(3), cov=jnp.ones(3)),
}


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.slow
def test_a_wrapped_kernel_computes_its_density_and_gradient_again(name):
    kernel = KERNELS[name]()
    right = kernel.init(POSITION)
    spoiled = jax.tree.map(lambda x: x + 5, right)._replace(position=POSITION)
    found = opened(fw.from_jax(lambda key, state: kernel.step(key, state), spoiled))
    assert found["state.logdensity"] == pytest.approx(float(right.logdensity), 1e-6)
    if hasattr(right, "logdensity_grad"):
        assert found["state.logdensity_grad['b']"] == pytest.approx(float(right.logdensity_grad["b"]), 1e-5)


def offset_density(x):
    """In float16 these constants add 1 to the density, not 17. Against JAX's own value, no proposal would be taken."""
    return -0.5 * x**2 + 16 * (lax.stop_gradient(x * 0) + 2049.0 - 2048.0) + 1


def metropolis(key, state):
    x, height = state
    move, test = random.split(key)
    y = x + random.normal(move)
    other = offset_density(y)
    accept = jnp.log(random.uniform(test)) < other - height
    return jnp.where(accept, y, x), jnp.where(accept, other, height)


def test_a_cache_of_ones_own_does_not_freeze_a_coarse_machine():
    def acceptance(**options):
        chain = fw.from_jax(metropolis, (0.0, offset_density(jnp.zeros(()))), **options)
        return fw.sample(chain, fw.Machine(format="float16"), steps=200, rng=0).acceptance

    assert acceptance() > 0.5
    assert acceptance(refresh=lambda state: state) == 0


def noisy(key, state):
    x, height = state
    y, other = x + random.normal(key), -0.5 * random.normal(random.fold_in(key, 1)) * x**2
    return lax.cond(other > height, lambda: (y, other), lambda: state)


class Named(NamedTuple):
    position: float
    logdensity: float


def test_a_cache_that_the_step_does_not_explain_is_refused():
    with pytest.raises(fw.InputError, match=r"^state\[1\] looks cached.*refresh="):
        fw.from_jax(noisy, (0.0, 0.0), position=lambda state: state[0]).front_end()
    with pytest.raises(fw.InputError, match=r"^state\.logdensity looks cached"):
        fw.from_jax(lambda key, state: Named(*noisy(key, tuple(state))), Named(0.0, 0.0)).front_end()


def test_a_function_of_the_position_that_starts_as_another_number_is_kept():
    def adapting(key, state):
        x = state["x"] + state["scale"] * random.normal(key)
        return {"x": x, "scale": jnp.where(x > 3, 1 + x**2, state["scale"])}

    assert fw.from_jax(adapting, {"x": 0.0, "scale": 0.25}).step.opening is None


@pytest.mark.slow
def test_numpyro_caches_within_gibbs():
    def model():
        numpyro.sample("x", dist.Normal(numpyro.sample("c", dist.Categorical(jnp.array([0.3, 0.7]))), 1))

    mcmc = MCMC(DiscreteHMCGibbs(NUTS(model)), num_warmup=5, num_samples=1, progress_bar=False)
    mcmc.run(random.key(0))
    chain = fw.from_numpyro(mcmc)
    found = opened(chain)
    np.testing.assert_allclose(list(found.values()), chain.point, rtol=1e-5, atol=1e-6)
    c, x = (float(mcmc.last_state.z[name]) for name in "cx")
    energy = 0.5 * (x - c) ** 2 + 0.5 * np.log(2 * np.pi) - np.log([0.3, 0.7][int(c)])
    assert found["state.block_states[1].potential_energy"] == pytest.approx(energy, 1e-7)
