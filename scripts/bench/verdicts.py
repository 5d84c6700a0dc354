"""How long a verdict takes, beside checking by hand: python scripts/bench/verdicts.py [CASE ...]

Times are processor seconds on one thread, with JAX's compiling included and fixedwalk's kernels loaded.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import random

import fixedwalk as fw

DATA = np.random.default_rng(0)
FEATURES, TIMES, SERIES = DATA.normal(size=(256, 8)), np.linspace(0, 1, 24), 1e6 + DATA.normal(size=100).cumsum()


def metropolis(log_density, scale):
    def step(key, x):
        move, accept = random.split(key)
        y = x + scale * random.normal(move, x.shape, x.dtype)
        return jnp.where(jnp.log(random.uniform(accept, (), x.dtype)) < log_density(y) - log_density(x), y, x)

    return step


def logistic(x):
    return -jnp.sum(jnp.logaddexp(0, FEATURES.astype(x.dtype) @ x)) - x @ x / 2


def gaussian_process(x):
    covariance = jnp.exp(x[0] - (TIMES[:, None] - TIMES).astype(x.dtype) ** 2) + 3e-6 * jnp.eye(24, dtype=x.dtype)
    factor = jnp.linalg.cholesky(covariance)
    white = jax.scipy.linalg.solve_triangular(factor, np.sin(3 * TIMES).astype(x.dtype), lower=True)
    return -white @ white / 2 - jnp.log(jnp.diag(factor)).sum() - x @ x / 2


def kalman(x):
    def update(carried, y):
        mean, variance = carried[0], carried[1] + jnp.exp(x[0])
        total = variance + 0.01
        after = mean + variance / total * (y - mean), variance * 0.01 / total
        return after, -((y - mean) ** 2 / total + jnp.log(total)) / 2

    return jax.lax.scan(update, (jnp.zeros((), x.dtype), jnp.ones((), x.dtype)), SERIES.astype(x.dtype))[1].sum()


def langevin(key, x):
    return x - 0.03 * (x - 12) + 0.06**0.5 * random.normal(key, x.shape, x.dtype)


CASES = {
    "langevin": (langevin, np.full(4, 12.0), "bfloat16"),
    "logistic": (metropolis(logistic, 0.1), np.zeros(8), "float32"),
    "normals": (metropolis(lambda x: -jnp.sum(x * x) / 2, 0.15), np.ones(256), "bfloat16"),
    "gaussian_process": (metropolis(gaussian_process, 0.5), np.zeros(1), "float32"),
    "kalman": (metropolis(lambda x: kalman(x) + 5e11, 0.3), np.zeros(1), "float32"),
}


def by_hand(step, start, name, warmup, steps):
    """Average 2,048 chains in the narrow type and in float64."""

    def averages(key, x):
        def advance(carried, turn):
            y = step(random.fold_in(key, turn), carried[0])
            wide = y.astype(float)
            return (y, carried[1] + (turn >= warmup) * jnp.stack([wide, wide * wide])), None

        return jax.lax.scan(advance, (x, jnp.zeros((2, len(x)))), jnp.arange(warmup + steps))[0][1] / steps

    with jax.enable_x64(True):
        for dtype in (name, "float64"):
            keys = random.split(random.key(0), 2048)
            jax.jit(jax.vmap(averages, (0, None)))(keys, jnp.asarray(start, dtype)).block_until_ready()


def timed(function, *args, **options):
    began = time.process_time()
    return function(*args, **options), time.process_time() - began


def main():
    quiet = {"rng": 0, "workers": 1}
    fw.blame(fw.from_jax(metropolis(logistic, 0.1), jnp.zeros(8)), fw.Machine(format="float16"), effort=1e7, **quiet)
    for name in sys.argv[1:] or CASES:
        step, start, format = CASES[name]
        chain, machine = fw.from_jax(step, jnp.asarray(start, format)), fw.Machine(format=format)
        found, simulated = timed(fw.bias, chain, machine, **quiet)
        short = timed(fw.bias, chain, machine, warmup=found.warmup, steps=found.steps, **quiet)[1]
        native = timed(fw.bias, chain, fw.Native(), **quiet)[1]
        hand = timed(by_hand, step, start, format, found.warmup, found.steps)[1]
        print(f"{name} in {format}: {found.verdict}, {found.pairs} pairs of {found.warmup + found.steps} steps")
        print(f"  by hand {hand:.1f} s, simulated {simulated:.1f} s, native {native:.1f} s, no length {short:.1f} s")
        if found.verdict == "harmful":
            print(f"  blame {timed(fw.blame, chain, machine, **quiet)[1]:.1f} s", flush=True)


if __name__ == "__main__":
    main()
