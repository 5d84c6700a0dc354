"""What a step finds in place of the laws of scipy.stats, frozen or not, and of their methods."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from fixedwalk.frontends.numpy.densities import METHODS
from fixedwalk.frontends.numpy.generator import SimulatedGenerator, affine, draw_shape, in_float64
from fixedwalk.frontends.numpy.stand_ins import BY_CLASS
from fixedwalk.frontends.tracing.data import either_way
from fixedwalk.frontends.tracing.dispatch import as_array, depends_on_run
from fixedwalk.frontends.tracing.promotion import in_common_type
from fixedwalk.frontends.tracing.tracer import TRACER, refusal

__all__: list[str] = []

#: Each law's standard form, from a generator, its shape parameters and a size.
_DRAWS: dict[str, Callable[..., Any]] = {
    "norm": lambda rng, size: rng.standard_normal(size),
    "halfnorm": lambda rng, size: abs(rng.standard_normal(size)),
    "lognorm": lambda rng, s, size: rng.lognormal(0, s, size),
    "t": lambda rng, df, size: rng.standard_t(df, size),
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "halfcauchy": lambda rng, size: abs(rng.standard_cauchy(size)),
    "laplace": lambda rng, size: rng.laplace(size=size),
    "expon": lambda rng, size: rng.standard_exponential(size),
    "uniform": lambda rng, size: rng.random(size),
    "gamma": lambda rng, a, size: rng.standard_gamma(a, size),
    "invgamma": lambda rng, a, size: 1 / rng.standard_gamma(a, size),
    "chi2": lambda rng, df, size: rng.chisquare(df, size),
    "weibull_min": lambda rng, c, size: rng.weibull(c, size),
    "beta": lambda rng, a, b, size: rng.beta(a, b, size),
    "poisson": lambda rng, mu, size: rng.poisson(mu, size),
    "binom": lambda rng, n, p, size: rng.binomial(n, p, size),
    "bernoulli": lambda rng, p, size: rng.binomial(1, p, size),
}


class _Law:
    """Behaves as a law does, unless it is given a simulated value.

    `args` and `kwargs` are parameters with which the step has frozen it, where SciPy could not.
    """

    def __init__(self, original: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None) -> None:
        self._original = original
        self._args = args
        self._kwargs = kwargs or {}
        family = getattr(original, "dist", original)
        self._name = type(family).__name__.removesuffix("_gen").removesuffix("_frozen")

    def __call__(self, *args: Any, **kwargs: Any) -> _Law:
        if depends_on_run((*args, *kwargs.values())):
            return _Law(self._original, args, kwargs)
        return _Law(self._original(*args, **kwargs))

    def __getattr__(self, name: str) -> Any:
        if self._args or self._kwargs or callable(found := getattr(self._original, name)):
            return functools.partial(self._call, name)
        return found

    def _parameters(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return the parameters with which the law is frozen."""
        original = self._original
        if type(original).__name__ == "multivariate_normal_frozen":
            return (original.mean, original.cov), {}
        return (original.args, original.kwds) if hasattr(original, "dist") else (self._args, self._kwargs)

    def _draw(self, *args: Any, size: Any = None, random_state: Any = None, **kwargs: Any) -> Any:
        if not isinstance(random_state, SimulatedGenerator) or self._name not in _DRAWS:
            remedy = "give random_state=rng" if self._name in _DRAWS else "draw with a method of the step's rng"
            raise refusal(f"scipy.stats.{self._name}.rvs is not simulated; {remedy}.")
        frozen_args, frozen_kwargs = self._parameters()
        shapes = getattr(self._original, "dist", self._original).shapes or ""
        names = [*shapes.replace(",", " ").split(), "loc", "scale"]
        given = dict(zip(names, (*frozen_args, *args), strict=False)) | frozen_kwargs | kwargs
        given = {name: as_array(value) for name, value in given.items()}
        shape = draw_shape(size, *given.values())
        values = _DRAWS[self._name](random_state, *(given[name] for name in names[:-2]), shape)
        return affine(given.get("loc", 0), given.get("scale", 1), values)

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if method == "rvs" and TRACER.get() is not None:
            return self._draw(*args, **kwargs)
        simulate = functools.partial(self._simulate, method)
        if self._args or self._kwargs:
            return simulate(*args, **kwargs)
        return either_way(getattr(self._original, method), simulate, *args, **kwargs)

    def _simulate(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if method not in METHODS.get(self._name, {}):
            remedy = "write its formula with NumPy and scipy.special"
            raise refusal(f"scipy.stats.{self._name}.{method} is not simulated; {remedy}.")
        frozen_args, frozen_kwargs = self._parameters()
        options = {name: in_float64(value) for name, value in (frozen_kwargs | kwargs).items()}
        return in_common_type(METHODS[self._name][method], *map(in_float64, (*args, *frozen_args)), **options)


def _stand_in(value: Any) -> Any:
    return _Law(value) if hasattr(value, "rvs") else value


BY_CLASS["scipy.stats"] = _stand_in
