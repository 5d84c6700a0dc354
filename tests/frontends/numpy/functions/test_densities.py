import numpy as np
import pytest
import scipy.stats
from function_checks import agrees, overflows, parts, simulated
from scipy import stats

import fixedwalk as fw

RNG = np.random.default_rng(4)
POINTS = np.array([-3.0, 0, 0.25, 0.5, 0.7, 1, 2.25, 40, np.nan])
COUNTS = np.array([-1, 0, 1, 3, 5, 6])
SHAPES = {
    **dict.fromkeys(["norm", "halfnorm", "cauchy", "halfcauchy", "laplace", "expon", "uniform"], ()),
    "t": (3.5,),
    "gamma": (2.5,),
    "invgamma": (3.0,),
    "lognorm": (0.7,),
    "beta": (1.0, 2.5),
}


@pytest.mark.parametrize("name", SHAPES)
def test_continuous_laws(name):
    law, shapes = getattr(stats, name), SHAPES[name]
    frozen = law(*shapes, 0.25, scale=2)
    method = frozen.logpdf

    def densities(x, own, scales):
        of_points = law.logpdf(x, *shapes), law.pdf(x, *shapes, loc=-1), frozen.logpdf(x), method(x)
        return *of_points, law.logpdf(POINTS, *own, scale=scales), law(*own, loc=x[2]).logpdf(x)

    agrees(densities, POINTS, np.array(shapes), [[0.5], [-1.0]])


@pytest.mark.parametrize(("name", "shapes"), [("poisson", ()), ("binom", (5,)), ("bernoulli", ())])
def test_discrete_laws(name, shapes):
    law, rates = getattr(stats, name), np.array([[0.0], [0.3], [1.0], [-1.0], [2.0]])

    def masses(k, real, own, p):
        of_counts = law.logpmf(k, *shapes, rates), law(*shapes, 0.4, loc=1).pmf(k), law.logpmf(real, *shapes, 0.3)
        return *of_counts, law.logpmf(COUNTS, *shapes, p), law(*own, p).logpmf(k), law.logpmf(1, *own, p)

    agrees(masses, COUNTS, POINTS, np.array(shapes, int), rates)


def test_the_normal_distribution_function():
    def masses(x):
        return [getattr(scipy.stats.norm, name)(x, 1, 2) for name in ("cdf", "sf", "logcdf", "logsf")]

    agrees(masses, POINTS)


@pytest.mark.parametrize("shape", [(3,), (1, 3), (2, 4, 3)])
def test_multivariate_normal(shape):
    law, centre, spread = stats.multivariate_normal, RNG.normal(size=3), np.eye(3) + 0.4
    frozen, points = law(centre, spread), RNG.normal(size=shape)

    def densities(x, mean, cov):
        diagonal = law.logpdf(x, mean, 2.0), law.logpdf(x, mean, cov[0]), law.logpdf(mean, 1.0, cov[0, 0])
        return frozen.logpdf(x), law.pdf(points, mean=mean, cov=cov), law(cov=cov).logpdf(x), *diagonal

    agrees(densities, points, centre, spread)


def test_plain_arguments_reach_scipy():
    frozen = stats.gamma(3)
    agrees(lambda x: x * stats.norm.ppf(0.9) + frozen.mean() + stats.norm(np.ones(1)).logpdf(np.zeros(1)), [1.0])


@pytest.mark.parametrize("format", ["float16", "Q8.8"])
def test_leaving_the_support_is_no_overflow(format):
    def densities(x):
        return stats.invgamma.logpdf(x, 2), stats.halfnorm.logpdf(x), stats.beta.logpdf(x - 1, 2, 2)

    assert not overflows(densities, [0.0, -100.0], format=format)


def test_pairs_part_at_the_edge_of_the_support():
    assert parts(lambda x: stats.expon.logpdf(x), [0.1], [-0.1])
    assert not parts(lambda x: stats.laplace.logpdf(x), [0.1], [-0.1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: stats.fisk.logpdf(x, 2), "fisk.logpdf is not simulated; write its formula"),
        (lambda x: stats.norm(x).ppf(0.5), "norm.ppf is not simulated"),
        (lambda x: stats.gamma(2).cdf(x), "gamma.cdf is not simulated"),
        (lambda x: x + stats.norm.rvs(), "norm.rvs is not simulated; give random_state=rng"),
        (lambda x: stats.gmean(x), "gmean is not simulated"),
    ],
)
def test_the_rest_is_refused(call, message):
    with pytest.raises(fw.InputError, match=rf"test_densities.py:\d+: scipy.stats.{message}"):
        simulated(call, [0.5], like=np.copy)
