"""Six posteriors of posteriordb in NumPyro. Their data and Stan's moments lie in the folder FIXEDWALK_CORPUS names."""

import json
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.infer import MCMC, NUTS, init_to_value


def flat(name, support, shape=()):
    return numpyro.sample(name, dist.ImproperUniform(support, (), shape))


def eight_schools(y, sigma):
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    z = numpyro.sample("z", dist.Normal(0, 1).expand([8]))
    theta = numpyro.deterministic("theta", mu + tau * z)
    numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


def earnings(earn, height):
    beta = flat("beta", constraints.real_vector, (2,))
    sigma = flat("sigma", constraints.positive)
    mean = beta[0] + beta[1] * height
    numpyro.sample("earn", dist.Normal(mean, sigma), obs=earn)


def kilpisjarvi(x, y, pmualpha, psalpha, pmubeta, psbeta):
    alpha = numpyro.sample("alpha", dist.Normal(pmualpha, psalpha))
    beta = numpyro.sample("beta", dist.Normal(pmubeta, psbeta))
    sigma = flat("sigma", constraints.positive)
    mean = alpha + beta * x
    numpyro.sample("y", dist.Normal(mean, sigma), obs=y)


def garch(y, sigma1):
    mu = flat("mu", constraints.real)
    alpha0 = flat("alpha0", constraints.positive)
    alpha1 = flat("alpha1", constraints.unit_interval)
    # NumPyro would not notice that the support of an improper prior depends on alpha1.
    beta1 = numpyro.sample("beta1", dist.Uniform(0, 1 - alpha1))
    numpyro.factor("flat on the triangle", jnp.log1p(-alpha1))

    def advance(variance, previous):
        variance = alpha0 + alpha1 * (previous - mu) ** 2 + beta1 * variance
        return variance, variance

    _, later = jax.lax.scan(advance, sigma1**2, y[:-1])
    scales = jnp.sqrt(jnp.append(sigma1**2, later))
    numpyro.sample("y", dist.Normal(mu, scales), obs=y)


def gaussian_mixture(y):
    mu = flat("mu", constraints.ordered_vector, (2,))
    numpyro.factor("prior of mu", dist.Normal(0, 2).log_prob(mu).sum())
    sigma = numpyro.sample("sigma", dist.HalfNormal(2).expand([2]))
    theta = numpyro.sample("theta", dist.Beta(5, 5))
    first = jnp.log(theta) + dist.Normal(mu[0], sigma[0]).log_prob(y)
    second = jnp.log1p(-theta) + dist.Normal(mu[1], sigma[1]).log_prob(y)
    numpyro.factor("y", jnp.logaddexp(first, second).sum())


def gp_regression(x, y):
    rho = numpyro.sample("rho", dist.Gamma(25, 4))
    alpha = numpyro.sample("alpha", dist.HalfNormal(2))
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    covariance = alpha**2 * jnp.exp(-((x[:, None] - x) ** 2) / (2 * rho**2)) + sigma * jnp.eye(len(x))
    numpyro.sample("y", dist.MultivariateNormal(jnp.zeros(len(x)), covariance), obs=y)


MODELS = {x.__name__: x for x in (eight_schools, earnings, kilpisjarvi, garch, gaussian_mixture, gp_regression)}
#: The two regressions have an intercept and a slope that are almost perfectly correlated.
DENSE = ("earnings", "kilpisjarvi")
#: Where a start at random would be too far out, or in a minor mode.
STARTS = {
    "earnings": {"beta": np.array([0.0, 300.0]), "sigma": 2e4},
    "gaussian_mixture": {"mu": np.array([-1.0, 1.0])},
}


def posterior(name):
    """Return a model's data, and Stan's moments under fixedwalk's names, which count from 0."""
    stored = json.loads(Path(os.environ["FIXEDWALK_CORPUS"], "posteriors", f"{name}.json").read_text())
    reference = {}
    for coordinate, moments in stored["reference"].items():
        variable, _, index = coordinate.rstrip("]").partition("[")
        reference[f"{variable}[{int(index) - 1}]" if index else variable] = moments
    return {key: jnp.asarray(value, float) for key, value in stored["data"].items()}, reference


def warmed_up(name):
    """Return NumPyro's NUTS after its warm-up on a model."""
    kernel = NUTS(MODELS[name], dense_mass=name in DENSE, init_strategy=init_to_value(values=STARTS.get(name, {})))
    mcmc = MCMC(kernel, num_warmup=1500, num_samples=1, progress_bar=False)
    mcmc.run(jax.random.key(0), **posterior(name)[0])
    return mcmc
