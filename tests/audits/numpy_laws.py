"""Every law of one number that both NumPy's Generator and SciPy have.

Each entry has the method's parameters, and makes SciPy's law from them. The first parameter is the one to put off.
"""

import numpy as np
from scipy import stats

#: Name: (parameters, their law in SciPy). The method is the name up to any comma.
LAWS = {
    "beta": ((2.0, 3.5), stats.beta),
    "beta, at both ends": ((0.1, 0.1), stats.beta),
    "binomial": ((0.3, 20), lambda p, n: stats.binom(n, p)),
    "binomial, large": ((0.4, 10_000), lambda p, n: stats.binom(n, p)),
    "chisquare": ((3.0,), stats.chi2),
    "choice": ((0.2,), lambda p: stats.rv_discrete(values=([-1.5, 2, 7], [p, 0.5 - p, 0.5]))),
    "exponential": ((2.0,), lambda scale: stats.expon(scale=scale)),
    "f": ((5.0, 12.0), stats.f),
    "gamma": ((2.5, 3.0), lambda shape, scale: stats.gamma(shape, scale=scale)),
    "geometric": ((0.2,), stats.geom),
    "gumbel": ((1.0, 2.0), stats.gumbel_r),
    "hypergeometric": ((300, 500, 40), lambda good, bad, taken: stats.hypergeom(good + bad, good, taken)),
    "integers": ((100, 1), lambda high, low: stats.randint(low, high)),
    "integers, wide": ((10**12, 0), lambda high, low: stats.randint(low, high)),
    "laplace": ((1.0, 2.0), stats.laplace),
    "logistic": ((1.0, 2.0), stats.logistic),
    "lognormal": ((0.5, 1.2), lambda mean, sigma: stats.lognorm(sigma, scale=np.exp(mean))),
    "logseries": ((0.7,), stats.logser),
    "negative_binomial": ((4.5, 0.3), stats.nbinom),
    "noncentral_chisquare": ((3.0, 2.0), stats.ncx2),
    "noncentral_f": ((3.0, 20.0, 2.0), stats.ncf),
    "normal": ((3.0, 2.0), stats.norm),
    "pareto": ((3.0,), stats.lomax),
    "poisson": ((4.0,), stats.poisson),
    "poisson, large": ((1000.0,), stats.poisson),
    "power": ((2.5,), stats.powerlaw),
    "random": ((), stats.uniform),
    "rayleigh": ((2.0,), lambda scale: stats.rayleigh(scale=scale)),
    "standard_cauchy": ((), stats.cauchy),
    "standard_exponential": ((), stats.expon),
    "standard_gamma": ((0.01,), stats.gamma),
    "standard_normal": ((), stats.norm),
    "standard_t": ((3.0,), stats.t),
    "triangular": ((-1.0, 0.5, 3.0), lambda a, b, c: stats.triang((b - a) / (c - a), a, c - a)),
    "uniform": ((-2.0, 5.0), lambda low, high: stats.uniform(low, high - low)),
    "vonmises": ((1.0, 4.0), lambda mu, kappa: stats.vonmises(kappa, loc=mu)),
    "wald": ((2.0, 3.0), lambda mean, scale: stats.invgauss(mean / scale, scale=scale)),
    "weibull": ((1.5,), stats.weibull_min),
    "zipf": ((2.5,), stats.zipf),
    "zipf, wide": ((1.6,), stats.zipf),
}


def law(name):
    parameters, make = LAWS[name]
    return make(*parameters)


def draw(name, size, rng, factor=1.0):
    """Draw with the first parameter times `factor`. A law with no parameter has its scale changed."""
    method, parameters = name.split(",")[0], LAWS[name][0]
    if not parameters:
        return getattr(rng, method)(size=size) * factor
    first, *rest = parameters
    first = round(first * factor) if isinstance(first, int) else first * factor
    if method == "choice":
        return rng.choice([-1.5, 2, 7], size, p=[first, 0.5 - first, 0.5])
    arguments = [*rest, first] if method in ("binomial", "integers") else [first, *rest]
    return getattr(rng, method)(*arguments, size=size)
