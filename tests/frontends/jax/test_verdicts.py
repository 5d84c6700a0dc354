"""Default verdicts on JAX steps, against what JAX's own runs are known to give."""

import importlib.util
import json
import os
from pathlib import Path

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from jax import random

import fixedwalk as fw

FLOAT32, BFLOAT16 = fw.Machine(format="float32"), fw.Machine(format="bfloat16")


def test_a_cast_that_freezes_a_chain_is_harmful():
    def step(key, state):
        h = state["dt"].astype(jnp.float16).astype(jnp.float32)
        return {**state, "x": state["x"] * (1 - 5e6 * h) + jnp.sqrt(2 * h) * random.normal(key, (2,))}

    chain = fw.from_jax(step, {"x": jnp.zeros(2), "dt": jnp.float32(2e-8)}, position="x")
    found = fw.bias(chain, FLOAT32, rng=0)
    assert (found.verdict, found.acceptance) == ("harmful", 0)


def langevin(key, x):
    return x - 0.02 * x + 0.2 * random.normal(key, (), x.dtype)


def test_the_lopsided_normal_of_jax_is_harmful_and_is_blamed():
    """JAX's own bfloat16 chain has a mean of -0.115 ± 0.003."""
    found = fw.blame(fw.from_jax(langevin, jnp.float32(0)), BFLOAT16, rng=0)
    assert found.before.quantities["x"].difference == pytest.approx(-0.115, abs=0.012)
    assert found.causes["normal"].reason == "JAX's normal has only 128 values here, and their mean is below 0"


def test_the_sentence_says_that_a_narrow_state_was_replaced():
    chain = fw.from_jax(langevin, jnp.zeros((), jnp.bfloat16))
    assert fw.bias(chain, FLOAT32, rng=0).sentence.startswith("float32, in place of the state's bfloat16, is enough")
    assert fw.bias(chain, BFLOAT16, rng=0).sentence.startswith("bfloat16 is harmful")


def phase_of(dates, origin):
    signal = np.sin(6 * (DAYS if origin else dates))

    def log_density(phase):
        return -200 * jnp.sum((signal - jnp.sin(6 * (jnp.asarray(dates) - origin) + phase)) ** 2)

    kernel = blackjax.normal_random_walk(log_density, jnp.array([0.03]))
    return fw.from_jax(kernel.step, kernel.init(jnp.zeros(1)))


DAYS = np.sort(np.random.default_rng(0).uniform(0, 4, 24))


@pytest.mark.parametrize(
    ("dates", "origin", "verdict"),
    [
        (np.float32(2460000 + DAYS), 2460000, "undecided"),
        (2460000 + DAYS, 2460000, "harmful"),
        (np.float32(DAYS), 0, "enough"),
        (np.float32(2460000 + np.rint(DAYS)), 2460000, "enough"),
    ],
    ids=["rounded dates", "float64 dates", "ordinary data", "whole dates"],
)
@pytest.mark.slow
def test_data_that_were_rounded_before(dates, origin, verdict):
    """float32 puts these dates on a grid of a quarter of a day, which moves the phase by 0.4 standard deviations."""
    found = fw.bias(phase_of(dates, origin), FLOAT32, rng=0)
    assert (found.verdict, "pass float64 data" in found.reason) == (verdict, verdict == "undecided")


@pytest.mark.slow
def test_the_ideal_side_does_not_inherit_the_limits_of_float32():
    """Every float32 draw of NumPyro's lies outside the support."""

    def step(key, x):
        return dist.TruncatedNormal(2.2 + 1e-3 * (x - 2), 0.01, low=-2.0, high=2.0).sample(key)

    found = fw.bias(fw.from_jax(step, jnp.float32(1.999)), FLOAT32, rng=0)
    native = jax.vmap(step)(random.split(random.key(0), 100), jnp.full(100, 2.0))
    x = found.quantities["x"]
    # From JAX 0.12 on, ndtri has a formula for float32 alone, which the ideal side takes beyond its range.
    assert (found.verdict, x.ideal < 2 or jax.__version_info__ >= (0, 12)) == ("harmful", True)
    assert x.ideal + x.difference == pytest.approx(float(native.mean()), abs=1e-3)


def test_a_wrapped_kernel_is_judged_as_the_bare_one():
    def log_density(x):
        return -0.5 * jnp.sum(x**2) - 3000 * jnp.log(1.0045 + 0 * x[0])

    kernel = blackjax.additive_step_random_walk.normal_random_walk(log_density, jnp.array([2.4]))
    chain = fw.from_jax(lambda key, state: kernel.step(key, state), kernel.init(jnp.zeros(1)))
    machine = fw.Machine(format="bfloat16", normal="inverse-cdf:24", uniform="grid:24")
    assert fw.bias(chain, machine, rng=0).verdict == "enough"


def averaged(key, x):
    return jnp.array([[0.25, 0.25], [-0.25, 0.25]]) @ x + jnp.array([500.0, 1000]) + 0.1 * random.normal(key, (2,))


@pytest.mark.slow
def test_a_verdict_on_float32_says_when_tf32_would_change_it():
    chain = fw.from_jax(averaged, jnp.full(2, 1000.0))
    found = fw.bias(chain, FLOAT32, rng=0)
    assert (found.verdict, found.with_tf32) == ("enough", "harmful")
    assert found.sentence.endswith("With the TF32 matrix products of recent NVIDIA GPUs, it is harmful.")

    formats = fw.bias(chain, rng=0).formats
    verdicts = [formats[f"float32{x}"].verdict for x in ("", " with tf32 products", " with bfloat16 products")]
    assert verdicts == ["enough", "harmful", "harmful"]
    assert fw.blame(chain, fw.Machine(format="float32", matmul="tf32"), rng=0).parts == ("matmul",)


def casting(key, x):
    pull = 0.5 * (x - 1000)
    noise = 0.1 * random.normal(key)
    return (x - pull + noise).astype(jnp.float16).astype(x.dtype)


def test_blame_names_a_cast():
    found = fw.blame(fw.from_jax(casting, 1000.0), FLOAT32, rng=0)
    assert found.parts == (f"test_verdicts.py:{casting.__code__.co_firstlineno + 3}",)


def _native_cases():
    folder = Path(os.environ.get("FIXEDWALK_CORPUS", ""), "native")
    records = json.loads((folder / "cpu.json").read_text()) if folder.is_dir() else []
    return [pytest.param(folder, record, id=f"{record['case']}-{record['type']}") for record in records]


@pytest.mark.slow
@pytest.mark.parametrize("written_in", ["its type", "float32"])
@pytest.mark.parametrize(("folder", "record"), _native_cases())
def test_verdicts_agree_with_jaxs_own_runs(folder, record, written_in):
    spec = importlib.util.spec_from_file_location("native_samplers", folder / "samplers.py")
    samplers = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(samplers)
    step, start = getattr(samplers, record["case"])(
        getattr(jnp, record["type"] if written_in == "its type" else "float32")
    )

    verdict = fw.bias(fw.from_jax(step, start), fw.Machine(format=record["type"]), rng=0).verdict
    if record["worst_slowdown"] > 2 or record["worst_bias_sd"] - 3 * record["standard_error"] > 0.05:
        assert verdict == "harmful"
    elif record["worst_bias_sd"] + 3 * record["standard_error"] < 0.05:
        assert verdict == "enough"
    else:
        pytest.skip(f"JAX's run lies at the tolerance, and the verdict is {verdict}")
