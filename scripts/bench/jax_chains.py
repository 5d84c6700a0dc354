"""Time NUTS on eight schools: simulated, and in JAX's own jitted float32. Also time building the chain.

    FIXEDWALK_CORPUS=... python scripts/bench/jax_chains.py

Times are CPU microseconds for one step of one chain, the best of several rounds taken in turn. JAX scans over the steps
and maps over the chains. fixedwalk's time is that of a whole call of `sample`, constrained draws included.
"""

import sys
import time
from pathlib import Path

import blackjax
import jax
import jax.numpy as jnp
from numpyro.infer.util import potential_energy

import fixedwalk as fw

sys.path.insert(0, str(Path(__file__).parents[1]))
import posterior_models

FORMATS = ("float32", "float16", "bfloat16")
CHAINS, ITEMS, ROUNDS = (1, 4, 256), 2**14, 3


def seconds(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def native(step, state, chains):
    """Return a function that runs JAX's own chains. `step` gives the next state, its draw and its leapfrog steps."""

    def path(key):
        return jax.lax.scan(lambda state, key: step(key, state), state, jax.random.split(key, ITEMS // chains))[1]

    keys = jax.random.split(jax.random.key(0), chains)
    run = jax.jit(jax.vmap(path) if chains > 1 else lambda keys: path(keys[0]))
    return lambda: jax.block_until_ready(run(keys))


def samplers():
    """Yield each library's name, a function that builds our chain, its own step and its state."""
    mcmc = posterior_models.warmed_up("eight_schools")
    data, last = posterior_models.posterior("eight_schools")[0], mcmc.last_state

    def numpyro_step(key, state):
        state = mcmc.sampler.sample(state._replace(rng_key=key), (), data)
        return state, (state.z, state.num_steps)

    yield "NumPyro", lambda: fw.from_numpyro(mcmc), numpyro_step, last

    def log_density(position):
        return -potential_energy(posterior_models.eight_schools, (), data, position)

    (metric,) = last.adapt_state.inverse_mass_matrix.values()
    kernel = blackjax.nuts(log_density, last.adapt_state.step_size, metric)
    start = kernel.init(last.z)

    def blackjax_step(key, state):
        state, info = kernel.step(key, state)
        return state, (state.position, info.num_integration_steps)

    yield "BlackJAX", lambda: fw.from_jax(kernel.step, start), blackjax_step, start


def main():
    print(f"| Sampler | Chains | Leapfrogs | JAX, µs | {' | '.join(FORMATS)} | Worst ratio |\n|---|{'--:|' * 7}")
    built = {}
    for name, build, step, state in samplers():
        jax.clear_caches()
        built[name], chain = seconds(build)
        for chains in CHAINS:
            runs = [native(step, state, chains)]
            for machine in (fw.Machine(format=format) for format in FORMATS):
                runs.append(lambda m=machine, c=chain, n=chains: fw.sample(c, m, steps=ITEMS // n, chains=n, rng=0))
            leapfrogs = jnp.mean(runs[0]()[1])
            rounds = [[seconds(run)[0] for run in runs] for _ in range(ROUNDS)]
            theirs, *ours = (1e6 * min(times) / ITEMS for times in zip(*rounds, strict=True))
            cells = " | ".join(f"{x:.1f}" for x in (leapfrogs, theirs, *ours))
            print(f"| {name} | {chains} | {cells} | {max(ours) / theirs:.2f} |", flush=True)
    print("\nBuilding the chain:", ", ".join(f"{name} {time:.2f} s" for name, time in built.items()))


if __name__ == "__main__":
    main()
