"""The mistakes of a newcomer to JAX. Each gets one line, in the user's own shapes and names."""

import re

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro.infer import NUTS

import fixedwalk as fw

VECTOR = np.zeros(3, np.float32)
PARTS = {"mu": np.float32(0), "theta": VECTOR}


def walk(key, state):
    return jax.tree.map(lambda x: x + jax.random.normal(key, x.shape), state)


def model():
    numpyro.sample("mu", numpyro.distributions.Normal())


CALLS = {
    "is no numpyro.infer.MCMC; give one like MCMC(NUTS(model)": lambda: fw.from_numpyro(model),
    "mcmc=NUTS is no numpyro.infer.MCMC": lambda: fw.from_numpyro(NUTS(model)),
    "is a whole kernel; give its step": lambda: fw.from_jax(blackjax.mala(jnp.sum, 0.1), VECTOR),
    "returned None for a state of float32[3]": lambda: fw.from_jax(lambda key, x: None, VECTOR),
    "returned {'mu': float32[]} for a state of {'mu': float32[], 'theta': float32[3]}": lambda: fw.from_jax(
        lambda key, state: {"mu": state["mu"]}, PARTS
    ),
    "turns state from float32[3] into float32[]": lambda: fw.from_jax(lambda key, x: x[0], VECTOR),
    "write jnp.where or jax.lax.cond": lambda: fw.from_jax(lambda key, x: x if x[0] > 0 else -x, VECTOR),
    "use the function of jax.numpy": lambda: fw.from_jax(lambda key, x: np.exp(x), VECTOR),
    "an array has no attribute 'normal'; a step is called as step(key, state)": lambda: fw.from_jax(
        lambda rng, x: x + rng.normal(size=3), VECTOR
    ),
    "the step draws from np.random": lambda: fw.from_jax(lambda key, x: x + np.random.normal(size=3), VECTOR),  # noqa: NPY002
    "state['theta'][1]=nan is not finite": lambda: fw.from_jax(walk, {"theta": np.array([0, np.nan])}),
    "refresh returned None": lambda: fw.from_jax(walk, VECTOR, refresh=lambda state: None),
    "KeyError: 'm'; position takes a state": lambda: fw.from_jax(walk, PARTS, position="m"),
    "the state that its kernel's init returns": lambda: fw.from_jax(blackjax.mala(jnp.sum, 0.1).step, VECTOR),
    "for a step in JAX, use fw.from_jax": lambda: fw.sample(fw.Chain(lambda x, rng: jnp.exp(x), VECTOR)),
}


@pytest.mark.parametrize("words", CALLS)
def test_a_mistake(words):
    with pytest.raises(fw.InputError, match=re.escape(words)) as caught:
        CALLS[words]().front_end()
    assert not re.search(r"\n|JaxprTracer|PyTreeDef|0x", str(caught.value))


def coupled_parts(key, state):
    moved = walk(key, state)
    return {**moved, "mu": moved["mu"] + state["theta"][1] / 1e7}


@pytest.mark.parametrize(("position", "name"), [(None, "theta[1]"), ("mu", "state['theta'][1]")])
def test_a_stuck_coordinate_has_the_users_name(position, name):
    chain = fw.from_jax(coupled_parts, {**PARTS, "theta": np.array([0, 1e6, 0])}, position=position)
    run = fw.sample(chain, fw.Machine(format="bfloat16"), steps=20, rng=0)
    assert run.notes[0].startswith(f"The chain is partly stuck: {name} never moves")
