"""The advice of `blame`, applied by hand to JAX code, mends that code's own runs.

Each sampler is written twice: as it is judged, and with the advice applied. JAX runs both, and is the only oracle.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import random

import fixedwalk as fw

F32 = jnp.float32
CHAINS, WARMUP, STEPS = 32768, 100, 200


def metropolis(log_density, scale, uniform_type=None):
    def step(key, x):
        move_key, accept_key = random.split(key)
        y = x + scale * random.normal(move_key, x.shape, x.dtype)
        u = random.uniform(accept_key, (), uniform_type or x.dtype)
        return jnp.where(jnp.log(u) < log_density(y) - log_density(x), y, x)

    return step


def wide_proposals(dtype, edited):
    return metropolis(lambda x: -0.5 * jnp.sum(x * x), 10.0, F32 if edited else None), jnp.zeros(1, dtype)


def lopsided_noise(dtype, edited):
    def step(key, x):
        noise = random.normal(key, x.shape, F32 if edited else x.dtype).astype(x.dtype)
        return x - 0.02 * x + 0.2 * noise

    return step, jnp.zeros(1, dtype)


def small_steps(dtype, edited):
    def step(key, x):
        noise = random.normal(key, x.shape, dtype)
        return x - 0.05 * (x - 1000) + 0.25 * noise.astype(x.dtype)

    return step, jnp.full(1, 1000, F32 if edited else dtype)


def mixed_precision(dtype, edited):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(32, 2)).astype(np.float32)
    y = (design @ [1.5, -2.5] + 0.02 * rng.normal(size=32)).astype(np.float32)
    product_type = dtype if edited or dtype == jnp.float64 else jnp.bfloat16

    def log_density(beta):
        predicted = (jnp.asarray(design).astype(product_type) @ beta.astype(product_type)).astype(dtype)
        return -1250 * jnp.sum((y - predicted) ** 2)

    return metropolis(log_density, 0.006), jnp.asarray([1.5, -2.5], dtype)


def large_counts(dtype, edited):
    def log_density(p):
        p = p.astype(jnp.float64) if edited else p
        return 1.2e7 * jnp.log(p[0]) + 1.8e7 * jnp.log1p(-p[0])

    return metropolis(log_density, 2e-4), jnp.full(1, 0.4, dtype)


CASES = [
    (wide_proposals, "bfloat16", [("draw the uniforms in float32", "")]),
    (lopsided_noise, "bfloat16", [("draw the normals in float32", "")]),
    (small_steps, "float16", [("compute this line in float32", "x - 0.05"), ("keep the state in float32", "")]),
    (mixed_precision, "float32", [("compute this line in float32", "predicted =")]),
    (large_counts, "float32", [("compute this line in float64 (enable x64)", "jnp.log1p")]),
]


def draws(step, start, seed):
    def advance(x, key):
        x = jax.vmap(step)(random.split(key, CHAINS), x)
        return x, x

    keys = random.split(random.key(seed), WARMUP + STEPS)
    return np.asarray(jax.lax.scan(advance, jnp.tile(start, (CHAINS, 1)), keys)[1][WARMUP:], np.float64)


def worst_bias(found, right):
    """Return the greatest bias of a mean, a variance or a share, in standard deviations, less and plus 4 errors."""
    centre, (low, high) = right.mean(axis=(0, 1)), np.quantile(right, [0.05, 0.95], axis=(0, 1))
    ours, theirs = (np.stack([x, (x - centre) ** 2, x <= low, x <= high]) for x in (found, right))
    scales = theirs.std(axis=(1, 2))
    ours, theirs = ours.mean(axis=1), theirs.mean(axis=1)
    biases = np.abs(ours.mean(axis=1) - theirs.mean(axis=1)) / scales
    errors = np.sqrt((ours.var(axis=1) + theirs.var(axis=1)) / CHAINS) / scales
    return (biases - 4 * errors).max(), (biases + 4 * errors).max()


@pytest.mark.slow
@pytest.mark.parametrize(("sampler", "format", "advice"), CASES, ids=[case[0].__name__ for case in CASES])
def test_the_advice_mends_jaxs_own_run(sampler, format, advice):
    """Each claim about a run is wrong by chance less than once in 1,000 times."""
    dtype = getattr(jnp, format)
    found = fw.blame(fw.from_jax(*sampler(dtype, False)), fw.Machine(format=format), warmup=WARMUP, steps=STEPS, rng=0)
    print(found)
    written = draws(*sampler(dtype, False), seed=1)
    with jax.enable_x64():
        right = draws(*sampler(jnp.float64, False), seed=2)
    with jax.enable_x64("x64" in advice[0][0]):
        edited = draws(*sampler(dtype, True), seed=3)
    print(worst_bias(written, right), worst_bias(edited, right))
    assert worst_bias(written, right)[0] > 0.05 > worst_bias(edited, right)[1]

    assert len(found.advice) == len(advice)
    for edit, line in advice:
        assert any(edit in cause.edit and line in (cause.text or "") for cause in found.advice)
