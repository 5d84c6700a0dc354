"""Steps that JAX itself runs, against plain loops of the same code."""

import importlib.util
import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax import random
from numpyro.infer import MCMC, NUTS

import fixedwalk as fw
from fixedwalk.frontends.jax.native import JaxStep

NATIVE = fw.Native()


def last_states(step, start, steps, chains):
    def run(key):
        return jax.lax.scan(lambda x, key: (step(key, x), None), start, random.split(key, steps))[0]

    return np.asarray(jax.jit(jax.vmap(run))(random.split(random.key(1), chains)))


def langevin(key, x):
    return x - 0.03 * (x - 12) + 0.06**0.5 * random.normal(key, x.shape, x.dtype)


def test_the_verdict_is_about_what_jax_itself_computes():
    start = jnp.full(4, 12, jnp.bfloat16)
    found = fw.bias(fw.from_jax(langevin, start), NATIVE, rng=0, chains=2048)
    # Both means have standard errors under 0.01.
    plain = last_states(langevin, start, 300, 4096).astype(float).mean() - 12
    assert (found.verdict, plain < -0.06) == ("harmful", True)
    assert found.quantities["x[0]"].difference == pytest.approx(plain, abs=0.04)
    assert f"JAX {jax.__version__} on {jax.devices()[0].device_kind}" in str(found)
    assert not jax.config.jax_enable_x64


@pytest.mark.slow
def test_a_format_replaces_the_states_type_and_blame_names_what_to_widen():
    chain = fw.from_jax(langevin, jnp.full(1, 12.0))
    found = fw.blame(chain, fw.Native(format="bfloat16"), rng=0)
    assert (found.before.verdict, found.status) == ("harmful", "mended")
    assert [cause.edit for cause in found.advice] == ["draw the normals in float32"]


@pytest.mark.slow
def test_what_cannot_be_simulated_is_judged_as_written():
    def step(key, x):
        return jnp.fft.irfft(jnp.fft.rfft(x) / 2, 4) + random.normal(key, (4,))

    chain = fw.from_jax(step, jnp.zeros(4))
    with pytest.raises(fw.InputError, match="not simulated"):
        fw.bias(chain, fw.Machine(format="float32"))
    found = fw.bias(chain, rng=0)
    assert (found.as_written.verdict, found.as_written.length, dict(found.formats)) == ("enough", 100_000, {})


@pytest.mark.slow
def test_a_native_counter_ages():
    def step(key, state):
        x = state["x"] / 2 + jnp.sin(state["t"]).astype(float) + random.normal(key) / 2
        return {"x": x, "t": state["t"] + 1}

    chain = fw.from_jax(step, {"x": 0.0, "t": jnp.float32(0)}, position="x")
    found = fw.bias(chain, NATIVE, length=10**9, rng=0)
    assert (found.verdict, 2**22 < found.safe_length <= 2**24) == ("harmful", True)


@pytest.mark.slow
def test_native_draws_are_forced():
    """A float32 uniform is 0 once in 2²³ draws, which makes 1.2% of runs of 10⁵ steps infinite."""
    chain = fw.from_jax(lambda key, x: x / 2 - jnp.log(random.uniform(key, (4,))), jnp.ones(4))
    found = fw.bias(chain, NATIVE, rng=0)
    assert found.ruined_share == pytest.approx(-np.expm1(-4e5 / 2**23))
    assert found.reason == "a uniform of 0 makes 5% of runs infinite or NaN"


def test_too_little_memory_gives_a_smaller_batch_and_the_same_draws(monkeypatch):
    chain, batch = fw.from_jax(langevin, jnp.full(2, 12.0)), JaxStep._batch
    whole = fw.sample(chain, NATIVE, steps=5, chains=100, rng=0).draws

    def scarce(self, variant, seed, chains, *rest):
        if self._most_chains > 40:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return batch(self, variant, seed, chains, *rest)

    monkeypatch.setattr(JaxStep, "_batch", scarce)
    assert np.array_equal(fw.sample(chain, NATIVE, steps=5, chains=100, rng=0).draws, whole)


SHARDED = """
import json, jax, jax.numpy as jnp, fixedwalk as fw
chain = fw.from_jax(lambda key, x: x / 2 + jax.random.normal(key, (2,)), jnp.zeros(2))
runs = [fw.sample(chain, fw.Native(device=x), steps=5, chains=999, rng=0) for x in (None, jax.devices()[2])]
print(json.dumps([[run.machine["device"], run.draws.sum()] for run in runs]))
"""


@pytest.mark.slow
def test_chains_are_spread_over_the_devices_and_draw_the_same():
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    spread, single = json.loads(subprocess.check_output([sys.executable, "-c", SHARDED], env=environment))
    assert (spread[0], single[0], spread[1]) == ("4 × cpu", "cpu", single[1])


def test_mistakes_are_named():
    chain = fw.from_jax(langevin, jnp.zeros(1))
    for make, words in [
        (lambda: fw.bias(chain, fw.Native(device="abacus")), "none of JAX's"),
        (lambda: fw.bias(chain, fw.Native(format="e6m9")), "simulate it with a Machine"),
        (lambda: fw.bias(fw.BallWalk(fw.cube(2)), NATIVE), "no code of its own"),
        (lambda: fw.trace(chain, NATIVE), "Machine"),
    ]:
        with pytest.raises(fw.InputError, match=words):
            make()


def u1_lattice(key, links):
    """Metropolis on a ring of unit complex numbers, which it never normalises."""
    for parity, own in enumerate(random.split(key)):
        turn, accept = random.uniform(own, (2, len(links)))
        staple = jnp.conj(jnp.roll(links, 1) + jnp.roll(links, -1))
        moved = links * jnp.exp(3j * (turn - 0.5))
        taken = (accept < jnp.exp(jnp.real((moved - links) * staple))) & (jnp.arange(len(links)) % 2 == parity)
        links = jnp.where(taken, moved, links)
    return links


@pytest.mark.slow
def test_a_lattice_of_complex_numbers_has_its_closed_form():
    from scipy.special import iv

    def bond(draws):
        links = draws.reshape(*draws.shape[:2], -1, 2) @ [1, 1j]
        return (links * np.roll(links, 1, -1).conj()).real.mean(axis=-1)

    orders = np.arange(-9, 10)
    exact = (iv(orders, 1) ** 7 * iv(orders + 1, 1)).sum() / (iv(orders, 1) ** 8).sum()
    chain = fw.from_jax(u1_lattice, jnp.ones(8, jnp.complex64))
    found = fw.bias(chain, NATIVE, quantities={"bond": bond}, against={"bond": exact}, rng=0)
    assert found.verdict == "enough"


def sgld(dtype):
    data = np.random.default_rng(0)
    images, filters = data.normal(size=(32, 1, 6, 6)), 4 + data.normal(size=(2, 1, 3, 3))

    def predict(filters, images):
        return jax.nn.relu(jax.lax.conv(images, filters, (1, 1), "VALID")).mean(axis=(2, 3))

    labels = np.asarray(predict(filters, images))

    def step(key, filters):
        batch, noise = random.split(key)
        rows = random.randint(batch, (8,), 0, 32)
        x, y = jnp.asarray(images, filters.dtype)[rows], jnp.asarray(labels, filters.dtype)[rows]
        slope = jax.grad(lambda w: 2 * jnp.sum((predict(w, x) - y) ** 2) + 50 * jnp.sum((w - 4) ** 2))(filters)
        return filters - 2e-4 * slope + 0.02 * random.normal(noise, filters.shape, filters.dtype)

    return step, jnp.full(filters.shape, 4, dtype)


@pytest.mark.slow
def test_a_convolutional_network_under_sgld():
    narrow, wide = (last_states(*sgld(dtype), 1000, 512).astype(float) for dtype in (jnp.bfloat16, jnp.float32))
    assert (narrow.std(axis=0) / wide.std(axis=0)).mean() > 1.2
    assert fw.bias(fw.from_jax(*sgld(jnp.float32)), NATIVE, rng=0).verdict == "enough"
    found = fw.blame(fw.from_jax(*sgld(jnp.bfloat16)), NATIVE, rng=0)
    assert (found.before.verdict, found.status) == ("harmful", "mended")
    assert any("keep the state" in cause.edit for cause in found.advice)


@pytest.mark.slow
@pytest.mark.parametrize(("offset", "verdict"), [(0.0, "enough"), (1e8, "harmful")])
def test_numpyros_warmup_is_judged_with_its_adaptation(offset, verdict):
    def model():
        numpyro.factor("offset", offset + dist.Normal().log_prob(numpyro.sample("x", dist.Normal(0, 10))) * 0.3)

    mcmc = MCMC(NUTS(model, max_tree_depth=5), num_warmup=200, num_samples=1, progress_bar=False)
    chain = fw.from_numpyro(mcmc)
    found = fw.bias(chain, NATIVE, rng=0)
    assert (found.verdict, found.warmup >= 200) == (verdict, True)


@pytest.mark.slow
def test_native_verdicts_agree_with_runs_by_hand(corpus):
    spec = importlib.util.spec_from_file_location("samplers", corpus / "native" / "samplers.py")
    spec.loader.exec_module(samplers := importlib.util.module_from_spec(spec))
    for run in json.loads((corpus / "native" / "cpu.json").read_text()):
        if abs(run["worst_bias_sd"] - 0.05) > 0.01:
            chain = fw.from_jax(*getattr(samplers, run["case"])(getattr(jnp, run["type"])))
            assert fw.bias(chain, NATIVE, rng=0).verdict == ("harmful" if run["worst_bias_sd"] > 0.05 else "enough"), (
                run
            )


@pytest.mark.slow
def test_a_float64_step_is_held_to_its_simulated_ideal_chain():
    def chain(offset):
        with jax.enable_x64(True):
            return fw.from_jax(lambda key, x: (x / 2 + offset) - offset + random.normal(key, (), float), jnp.zeros(()))

    assert fw.bias(chain(1.0), NATIVE, rng=0).verdict == "enough"
    found = fw.bias(chain(np.full((), 1e17)), NATIVE, rng=0)
    with jax.enable_x64(True):
        spread = last_states(chain(np.full((), 1e17)).source.step, jnp.zeros(()), 50, 4096).std()
    # XLA may cancel the offset. If it does not, the chain has no memory, and a spread of 1 for 1.15.
    assert found.verdict == ("harmful" if spread < 1.08 else "enough")
