"""Running JAX functions as steps, and the samplers that the tests of the JAX front end share."""

from collections import Counter

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.backends.stepper import EXACT_SAMPLERS, Stepper
from fixedwalk.runs.simulation.binding import Binding
from fixedwalk.runs.simulation.pilot import Pilot

#: The target of the BlackJAX samplers: a normal law with these moments.
MEAN = np.array([1.0, -0.5, 0.25])
COVARIANCE = np.array([[1.0, 0.5, 0.0], [0.5, 2.0, 0.25], [0.0, 0.25, 0.5]])
_PRECISION = np.linalg.inv(COVARIANCE)


def stretch(chain, machine=None, carrier=SINGLE, *, chains=1, steps=1, **options):
    """Take steps in one carrier, with no pilot run. Without a machine it is the ideal side."""
    program, samplers, rules = chain.step.program(), EXACT_SAMPLERS, None
    if machine is not None:
        pilot = Pilot(
            program, chain.start.dtype, chain.point, chain.step.line, chain.step.conventions, largest=40, needed=40
        )
        binding = Binding(chain, pilot, machine)
        samplers, rules = binding.samplers, binding.rules
    stepper = Stepper(program, carrier, samplers, rules)
    return stepper.advance(0, np.arange(chains), 0, steps, stepper.starts(chain.point, chains, Counter()), **options)


def as_chain(function, *operands, keyed=False):
    """Return a chain whose step puts a function's results beside its operands, which stay in the state."""
    keys = [jax.random.key(0)] * keyed
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(function, *keys, *operands))
    return fw.from_jax(lambda key, state: [function(*[key] * keyed, *state[1]), state[1]], [zeros, operands])


def results(chain, *args, **options):
    """Return the draws after one step, as (chain, coordinate). A function's results come first."""
    return approximate(chain.output(stretch(chain, *args, **options).last))


def flattened(tree):
    return np.concatenate([np.asarray(leaf, float).ravel() for leaf in jax.tree.leaves(tree)])


def log_density(x):
    deviation = x - MEAN
    return -0.5 * deviation @ _PRECISION @ deviation


def _from_kernel(kernel):
    return fw.from_jax(kernel.step, kernel.init(jnp.asarray(MEAN)))


def _mclmc():
    kernel = blackjax.mclmc(log_density, L=2.0, step_size=0.5)
    return fw.from_jax(kernel.step, kernel.init(jnp.asarray(MEAN) + 0.1, jax.random.key(0)))


def _elliptical_slice():
    # A prior and a likelihood that each have half of the precision.
    return _from_kernel(blackjax.elliptical_slice(lambda x: log_density(x) / 2, mean=MEAN, cov=2 * COVARIANCE))


def _sgld():
    offsets = np.random.default_rng(0).normal(size=(64, 3))
    data = jnp.asarray(MEAN + 0.3 * (offsets - offsets.mean(axis=0)))
    gradient = blackjax.sgmcmc.gradients.grad_estimator(lambda x: 0.0, lambda x, y: log_density(x - y + MEAN) / 64, 64)
    kernel = blackjax.sgld(gradient)

    def step(key, x):
        batch_key, key = jax.random.split(key)
        return kernel.step(key, x, data[jax.random.choice(batch_key, 64, (8,))], 0.04)

    return fw.from_jax(step, kernel.init(jnp.asarray(MEAN)))


def _numpyro_nuts():
    def model():
        numpyro.sample("x", dist.MultivariateNormal(MEAN, COVARIANCE))

    mcmc = MCMC(NUTS(model), num_warmup=100, num_samples=1, progress_bar=False)
    mcmc.run(jax.random.key(0))
    return fw.from_numpyro(mcmc)


SAMPLERS = {
    "nuts": lambda: _from_kernel(blackjax.nuts(log_density, 0.6, jnp.ones(3))),
    "dense hmc": lambda: _from_kernel(blackjax.hmc(log_density, 0.4, jnp.asarray(COVARIANCE), 5)),
    "mala": lambda: _from_kernel(blackjax.mala(log_density, 0.4)),
    "mclmc": _mclmc,
    "elliptical slice": _elliptical_slice,
    "sgld": _sgld,
    "numpyro nuts": _numpyro_nuts,
}
