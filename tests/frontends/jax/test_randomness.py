"""Keys address draws, the machine's samplers make them, and JAX's other laws follow."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from jax_runs import as_chain, results
from scipy import stats

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.gmp import WideCarrier


def _drawing(function):
    return as_chain(lambda key, _: function(key), 0.0, keyed=True)


@pytest.mark.parametrize(
    "options",
    [
        None,
        {"format": "bfloat16"},
        {"format": "float64"},
        {"format": "float16", "uniform": "grid:14", "normal": "exact"},
        {"format": "float16", "uniform": "exact", "rounding": "stochastic"},
        {"format": "float32", "uniform": "tilted", "normal": "box-muller"},
    ],
    ids=str,
)
def test_a_key_gives_one_draw_however_it_is_reached(options):
    def draws(key):
        return jnp.concatenate([random.normal(key, (21,)), random.uniform(key, (21,))])

    def four_ways(key, three):
        in_loop = lax.map(lambda k: draws(random.fold_in(key, k)), jnp.arange(4))
        raw = random.wrap_key_data(random.key_data(random.split(key, 4)[3]) + (three - 3).astype(jnp.uint32))
        return (
            draws(random.split(key, 4)[3]),
            in_loop[3],
            jax.vmap(draws)(random.split(key, 9))[3],
            draws(raw),
            in_loop[2],
        )

    chain, machine = as_chain(four_ways, np.int32(3), keyed=True), options and fw.Machine(**options)
    found = results(chain, machine, chains=3)[:, :-1].reshape(3, 5, 42)
    for way in range(1, 4):
        np.testing.assert_allclose(found[:, way], found[:, 0], rtol=0 if machine else 1e-13)
    assert (found[:, 4] != found[:, 0]).mean() > 0.9
    assert (found[1] != found[0]).mean() > 0.9
    wide = results(chain, machine, WideCarrier(128), chains=3)[:, :-1].reshape(found.shape)
    np.testing.assert_allclose(wide, found, rtol=0 if machine else 1e-13)


def test_the_machines_samplers_are_used():
    chain = _drawing(lambda key: [random.uniform(key, (500,)), random.normal(key, (500,))])
    found = results(chain, fw.Machine(format="float32", uniform="grid:2", normal="inverse-cdf:1"))[0]
    assert set(found[:500]) == {0, 0.25, 0.5, 0.75}
    np.testing.assert_allclose(np.abs(found[500:1000]), stats.norm.ppf(0.75), rtol=1e-7)


def test_a_constant_key_gives_jaxs_own_numbers():
    def data():
        return random.normal(random.split(random.key(7))[1], (4,))

    assert results(_drawing(lambda _: data()))[0, :4].tolist() == data().tolist()


CONTINUOUS = {
    "normal": (random.normal, stats.norm()),
    "uniform": (lambda key: random.uniform(key, minval=-1, maxval=3), stats.uniform(-1, 4)),
    "exponential": (random.exponential, stats.expon()),
    "gamma": (lambda key: random.gamma(key, 2.5), stats.gamma(2.5)),
    "small gamma": (lambda key: random.gamma(key, 0.4), stats.gamma(0.4)),
    "beta": (lambda key: random.beta(key, 2.0, 0.7), stats.beta(2, 0.7)),
    "dirichlet": (lambda key: random.dirichlet(key, jnp.array([1.0, 2, 3]))[1], stats.beta(2, 4)),
    "t": (lambda key: random.t(key, 4.0), stats.t(4)),
    "cauchy": (random.cauchy, stats.cauchy()),
    "laplace": (random.laplace, stats.laplace()),
    "gumbel": (random.gumbel, stats.gumbel_r()),
    "truncated normal": (lambda key: random.truncated_normal(key, -0.5, 2.0), stats.truncnorm(-0.5, 2)),
    "multivariate normal": (
        lambda key: random.multivariate_normal(key, jnp.zeros(2), jnp.array([[1.0, 1], [1, 4]]))[1],
        stats.norm(0, 2),
    ),
}
DISCRETE = {
    "bernoulli": (lambda key: random.bernoulli(key, 0.3), stats.bernoulli(0.3)),
    "randint": (lambda key: random.randint(key, (), -2, 5), stats.randint(-2, 5)),
    "bits": (lambda key: random.bits(key, (), jnp.uint8) >> 5, stats.randint(0, 8)),
    "permutation": (lambda key: random.permutation(key, 6)[2], stats.randint(0, 6)),
    "categorical": (lambda key: random.categorical(key, jnp.log(jnp.array([1.0, 2, 1]))), stats.binom(2, 0.5)),
    "choice": (lambda key: random.choice(key, 3, p=jnp.array([0.25, 0.5, 0.25])), stats.binom(2, 0.5)),
    "poisson": (lambda key: random.poisson(key, 3.0), stats.poisson(3)),
    "large poisson": (lambda key: random.poisson(key, 40.0), stats.poisson(40)),
    "binomial": (lambda key: random.binomial(key, 50, 0.4), stats.binom(50, 0.4)),
}


def _largest_gap(name, machine=None):
    function, law = (CONTINUOUS | DISCRETE)[name]
    values = np.sort(results(_drawing(function), machine, chains=10_000)[:, 0])
    points = np.concatenate([values, values - 1e-9])
    return np.abs(np.searchsorted(values, points, side="right") / len(values) - law.cdf(points)).max()


@pytest.mark.parametrize("name", CONTINUOUS | DISCRETE)
def test_laws(name):
    """By the Dvoretzky–Kiefer–Wolfowitz inequality each false alarm has a chance under 1e-5."""
    assert _largest_gap(name) < 0.025


def test_a_broken_sampler_fails_that_test():
    assert _largest_gap("gamma", fw.Machine(format="float32", normal="scaled:1.3")) > 0.025


def test_a_live_generator_is_used_in_order_inside_loops():
    def step(key, state):
        def turn(carry):
            key, total, _ = carry
            key, own = random.split(key)
            u = random.uniform(own)
            return key, total + u, u

        return lax.while_loop(lambda carry: carry[2] < 0.75, turn, (key, 0.0, 0.0))[1]

    values = np.random.default_rng(0).integers(0, 256, 20_000) / 256
    stream = iter(values)
    machine = fw.Machine(format="float32", uniform=lambda count: list(itertools.islice(stream, count)))
    found = fw.sample(fw.from_jax(step, 0.0), machine, steps=1500, chains=2, rng=0).draws.ravel()
    expected = [part.sum() for part in np.split(values, np.flatnonzero(values >= 0.75) + 1)]
    assert found.tolist() == expected[:3000]
