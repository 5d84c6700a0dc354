"""Which order of adding predicts JAX's own float32 acceptance rate on 10⁶ rows?

The chain is BlackJAX's random-walk Metropolis for the mean of normal data. The log density is near −500,000, where
float32 has steps of 1/32.
"""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

import fixedwalk as fw

ROWS, CHAINS, STEPS = 10**6, 8, 400


def acceptance_rates():
    """Return the mean and the standard error over chains of the share of steps that moved, by who ran them."""
    y = jnp.asarray(np.random.default_rng(0).normal(1.0, 1.0, ROWS), "float32")
    proposal = blackjax.mcmc.random_walk.normal(jnp.array([2.4 / ROWS**0.5]))
    kernel = blackjax.additive_step_random_walk(lambda mean: -0.5 * jnp.sum((y - mean) ** 2), proposal)
    start = kernel.init(y.mean(keepdims=True))

    def step(state, key):
        state = kernel.step(key, state)[0]
        return state, state.position

    path = jax.jit(lambda key: jax.lax.scan(step, start, jax.random.split(key, STEPS))[1])
    draws = {"JAX in float32": np.array([path(jax.random.key(seed)) for seed in range(CHAINS)])}
    chain = fw.from_jax(kernel.step, start)
    machines = {
        "float32, pairwise (the default)": fw.Machine(format="float32"),
        "float32, left to right": fw.Machine(format="float32", summation="sequential"),
        "float64": fw.Machine(format="float64"),
    }
    for name, machine in machines.items():
        draws[name] = fw.sample(chain, machine, steps=STEPS, chains=CHAINS, rng=0).draws
    rates = {name: (np.diff(x[..., 0]) != 0).mean(axis=1) for name, x in draws.items()}
    return {name: (x.mean(), x.std(ddof=1) / CHAINS**0.5) for name, x in rates.items()}


if __name__ == "__main__":
    for name, (rate, error) in acceptance_rates().items():
        print(f"| {name} | {rate:.3f} ± {error:.3f} |")
