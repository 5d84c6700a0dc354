"""Time NUTS on eight schools: simulated, and in JAX's own jitted float32. Also time building the chain.

JAX scans over the steps and maps over the chains. fixedwalk's time is that of a whole call of `sample`, constrained
draws included. table.py prints the rows.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import blackjax
import jax
import jax.numpy as jnp
from numpyro.infer.util import potential_energy
from records import race, row, timed_row

import fixedwalk as fw

sys.path.insert(0, str(Path(__file__).parents[1]))
import posterior_models

FORMATS = ("float32", "float16", "bfloat16")
CHAINS, ITEMS, ROUNDS = (1, 4, 256), 2**14, 2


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


def measure():
    if not os.environ.get("FIXEDWALK_CORPUS"):
        return
    for name, build, step, state in samplers():
        jax.clear_caches()
        start = time.process_time_ns()
        chain = build()
        yield timed_row(f"building a chain from {name}'s NUTS", time.process_time_ns() - start, 2e9)
        for chains in CHAINS:
            runs = [native(step, state, chains)]
            for machine in (fw.Machine(format=format) for format in FORMATS):
                runs.append(partial(fw.sample, chain, machine, steps=ITEMS // chains, chains=chains, rng=0))
            leapfrogs = float(jnp.mean(runs[0]()[1]))
            theirs, *ours = race(*((run, ITEMS) for run in runs), rounds=ROUNDS)
            for format, ours_ns in zip(FORMATS, ours, strict=True):
                work = f"sample, {name}'s NUTS, {format}, {chains} chain{'s' * (chains > 1)}"
                step_words = f"a step of {leapfrogs:.0f} leapfrogs"
                yield row(f"{work} ({step_words})", ours_ns, "JAX in float32", theirs, 0.33, line=name)
