"""The log densities of the commonest laws of scipy.stats, with SciPy's parameters.

Each is written as a user would write it out. So a term that holds only plain parameters is a constant.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, log_ndtr, ndtr, xlog1py, xlogy

from fixedwalk.frontends.numpy.special import HALF_LOG_TWO_PI
from fixedwalk.frontends.tracing.arrays import is_real
from fixedwalk.frontends.tracing.dispatch import depends_on_run
from fixedwalk.frontends.tracing.elementwise import exactly
from fixedwalk.frontends.tracing.formulas import holds, negated, only_where
from fixedwalk.frontends.tracing.linalg import substitute

__all__ = ["METHODS"]

Formula = Callable[..., Any]


def _is(value: Any, number: float) -> bool:
    return not depends_on_run(value) and np.ndim(value) == 0 and value == number


def _always(condition: Any) -> bool:
    return not depends_on_run(condition) and bool(np.all(condition))


def _if_valid(valid: Any, value: Any) -> Any:
    """Return NaN where a law does not have the parameters, as SciPy does."""
    return value if _always(valid) else only_where(valid, value)


def _positive(*parameters: Any) -> Any:
    return functools.reduce(np.logical_and, (holds("greater", x, 0) for x in parameters))


def _is_probability(p: Any) -> Any:
    return holds("greater_equal", p, 0) & holds("less_equal", p, 1)


def _negative(x: Any) -> Any:
    return negated(x) if depends_on_run(x) else -1.0 * x


def _on_support(outside: Any, x: Any, formula: Formula) -> Any:
    """Apply a formula, or give minus infinity. What lies outside the support counts no overflow."""
    if _always(np.logical_not(outside)):
        return formula(x)
    if not is_real(x):
        filler: Any = 0
    else:
        filler = exactly(math.nan) if depends_on_run(outside) else math.nan
    return np.where(outside, -math.inf, formula(np.where(outside, filler, x)))


def _standardised(x: Any, loc: Any, scale: Any) -> Any:
    shifted = x if _is(loc, 0) else x - loc
    return shifted if _is(scale, 1) else shifted / scale


def _density(
    x: Any, loc: Any, scale: Any, formula: Formula, outside: Formula | None = None, shapes: tuple[Any, ...] = ()
) -> Any:
    """Return ``formula(z) - log(scale)`` for ``z = (x - loc) / scale``. The scale and the shapes must be positive."""

    def rescaled(z: Any) -> Any:
        return formula(z) if _is(scale, 1) else formula(z) - np.log(scale)

    z = _standardised(x, loc, scale)
    z = z if is_real(z) else z * 1.0
    value = rescaled(z) if outside is None else _on_support(outside(z), z, rescaled)
    return _if_valid(_positive(scale, *shapes), value)


def _below_zero(z: Any) -> Any:
    return z < 0


def _not_above_zero(z: Any) -> Any:
    return z <= 0


def _beyond_unit_interval(z: Any) -> Any:
    return (z < 0) | (z > 1)


# Laws on the line


def _normal(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _density(x, loc, scale, lambda z: -0.5 * z * z - HALF_LOG_TWO_PI)


def _half_normal(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _density(x, loc, scale, lambda z: -0.5 * z * z - 0.5 * math.log(math.pi / 2), _below_zero)


def _log_normal(x: Any, s: Any, loc: Any = 0, scale: Any = 1) -> Any:
    def formula(z: Any) -> Any:
        logarithm = np.log(z)
        deviate = logarithm / s
        return -0.5 * deviate * deviate - logarithm - (np.log(s) + HALF_LOG_TWO_PI)

    return _density(x, loc, scale, formula, _not_above_zero, (s,))


def _student(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    normaliser = betaln(0.5 * df, 0.5) + 0.5 * np.log(df)
    return _density(x, loc, scale, lambda z: -0.5 * (df + 1) * np.log1p(z / df * z) - normaliser, shapes=(df,))


def _cauchy(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _density(x, loc, scale, lambda z: -2 * np.log(np.hypot(1, z)) - math.log(math.pi))


def _half_cauchy(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _density(x, loc, scale, lambda z: -2 * np.log(np.hypot(1, z)) - math.log(math.pi / 2), _below_zero)


def _laplace(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _density(x, loc, scale, lambda z: -math.log(2) - abs(z))


def _exponential(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _density(x, loc, scale, np.negative, _below_zero)


def _uniform(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    # The product keeps the shape of z, and NaN.
    return _density(x, loc, scale, lambda z: 0 * z, _beyond_unit_interval)


def _gamma(x: Any, a: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _density(x, loc, scale, lambda z: xlogy(a - 1, z) - z - gammaln(a), _below_zero, (a,))


def _chi_square(x: Any, df: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _gamma(x, df / 2, loc, 2 * scale)


def _weibull(x: Any, c: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _density(x, loc, scale, lambda z: np.log(c) + xlogy(c - 1, z) - z**c, _below_zero, (c,))


def _inverse_gamma(x: Any, a: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _density(x, loc, scale, lambda z: (-1 - a) * np.log(z) - 1 / z - gammaln(a), _not_above_zero, (a,))


def _beta(x: Any, a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> Any:
    def formula(z: Any) -> Any:
        return xlogy(a - 1, z) + xlog1py(b - 1, _negative(z)) - betaln(a, b)

    return _density(x, loc, scale, formula, _beyond_unit_interval, (a, b))


def _normal_mass(function: Formula, sign: int, x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = _standardised(x, loc, scale)
    return _if_valid(_positive(scale), function(z if sign > 0 else _negative(z)))


# Laws on the whole numbers


def _mass(k: Any, loc: Any, formula: Formula, most: Any = None) -> Any:
    k = _standardised(k, loc, 1)
    outside = k < 0 if most is None else (k < 0) | (k > most)
    return _on_support(outside | (np.floor(k) < k) if is_real(k) else outside, k, formula)


def _poisson(k: Any, mu: Any, loc: Any = 0) -> Any:
    value = _mass(k, loc, lambda k: xlogy(k, mu) - mu - gammaln(k + 1))
    return _if_valid(holds("greater_equal", mu, 0), value)


def _binomial(k: Any, n: Any, p: Any, loc: Any = 0) -> Any:
    def formula(k: Any) -> Any:
        log_ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
        return xlogy(k, p) + xlog1py(n - k, _negative(p)) + log_ways

    is_count = holds("greater_equal", n, 0) & holds("equal", np.floor(n), n)
    return _if_valid(is_count & _is_probability(p), _mass(k, loc, formula, n))


def _bernoulli(k: Any, p: Any, loc: Any = 0) -> Any:
    return _if_valid(_is_probability(p), _mass(k, loc, lambda k: xlogy(k, p) + xlog1py(1 - k, _negative(p)), 1))


# Laws on vectors


def _multivariate_normal(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    """A covariance that is singular is refused if it is plain, and gives NaN if it is simulated."""
    dimension = np.shape(cov)[0] if np.ndim(cov) == 2 else 1
    if mean is not None:
        dimension = np.size(mean)
    if np.ndim(cov) < 2:
        cov = np.diag(np.broadcast_to(cov, (dimension,)))
    if np.shape(cov) != (dimension, dimension):
        raise ValueError(f"a covariance of shape {np.shape(cov)} does not fit a mean of length {dimension}")
    points = np.reshape(x, (-1, 1)) if dimension == 1 and np.ndim(x) < 2 else np.atleast_2d(x)
    gaps = points if mean is None else points - mean

    factor = np.linalg.cholesky(cov)
    deviates = substitute(factor, gaps.reshape(-1, gaps.shape[-1]).T, lower=True)
    normaliser = np.sum(np.log(np.diagonal(factor))) + dimension * HALF_LOG_TWO_PI
    value = -0.5 * np.vecdot(deviates.T, deviates.T) - normaliser
    return np.squeeze(value.reshape(gaps.shape[:-1]))


def _with_exponential(name: str, logarithm: Formula) -> dict[str, Formula]:
    return {f"log{name}": logarithm, name: lambda *args, **kwargs: np.exp(logarithm(*args, **kwargs))}


#: What stands in for each method of each law, by SciPy's names.
METHODS: dict[str, dict[str, Formula]] = {
    "norm": {
        **_with_exponential("pdf", _normal),
        "cdf": functools.partial(_normal_mass, ndtr, 1),
        "sf": functools.partial(_normal_mass, ndtr, -1),
        "logcdf": functools.partial(_normal_mass, log_ndtr, 1),
        "logsf": functools.partial(_normal_mass, log_ndtr, -1),
    },
    "halfnorm": _with_exponential("pdf", _half_normal),
    "lognorm": _with_exponential("pdf", _log_normal),
    "t": _with_exponential("pdf", _student),
    "cauchy": _with_exponential("pdf", _cauchy),
    "halfcauchy": _with_exponential("pdf", _half_cauchy),
    "laplace": _with_exponential("pdf", _laplace),
    "expon": _with_exponential("pdf", _exponential),
    "uniform": _with_exponential("pdf", _uniform),
    "gamma": _with_exponential("pdf", _gamma),
    "chi2": _with_exponential("pdf", _chi_square),
    "weibull_min": _with_exponential("pdf", _weibull),
    "invgamma": _with_exponential("pdf", _inverse_gamma),
    "beta": _with_exponential("pdf", _beta),
    "poisson": _with_exponential("pmf", _poisson),
    "binom": _with_exponential("pmf", _binomial),
    "bernoulli": _with_exponential("pmf", _bernoulli),
    "multivariate_normal": _with_exponential("pdf", _multivariate_normal),
}
