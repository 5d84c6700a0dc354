"""The gamma law, and the laws that are made of gamma draws."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from fixedwalk.frontends.numpy.generator import SimulatedGenerator, affine, draw_shape, law
from fixedwalk.frontends.numpy.laws.parameters import meets, non_negative, positive, real, unless_zero
from fixedwalk.frontends.numpy.laws.rejection import first_accepted
from fixedwalk.frontends.numpy.laws.uniforms import exponentials
from fixedwalk.frontends.tracing.dispatch import depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast, compare, require, where
from fixedwalk.frontends.tracing.formulas import stored_real

__all__ = ["gammas"]

#: Up to this shape, a sum of exponential draws costs no more than rejection and its decision would.
_MOST_TERMS = 32
#: Marsaglia and Tsang's method rejects most often at shape 1, where it rejects 4.8%.
_REJECTION = 0.05


def _is_short_sum(a: Any) -> bool:
    """Tell whether all shapes are plain, small, and whole multiples of ½."""
    return not depends_on_run(a) and bool(np.all((a <= _MOST_TERMS) & (2 * a == np.rint(2 * a))))


def _kept_above_zero(draws: Any, mean: Any) -> Any:
    """Take the mean for a draw that a coarse machine has made 0, since steps divide by gamma draws."""
    return where(draws == 0, mean, draws)


def _by_sum(rng: SimulatedGenerator, a: Any, shape: tuple[int, ...]) -> Any:
    """Add an exponential draw for each whole unit of a, and half a squared normal one for a remaining ½."""
    whole = np.floor(a)
    halves = a > whole
    terms = exponentials(rng, (*shape, int(np.max(whole, initial=0))))
    if not (wanted := np.arange(terms.shape[-1]) < whole[..., None]).all():
        terms = where(wanted, terms, 0.0)
    total = terms.sum(axis=-1)
    if halves.any():
        total = total + where(halves, rng.standard_normal(shape) ** 2 / 2, 0.0)
    return _kept_above_zero(total, a)


def _attempts(rng: SimulatedGenerator, d: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """Propose values of t for which d·(1 + t)³ has the gamma law of shape d + ⅓."""
    z = rng.standard_normal(shape)
    t = z / (3 * np.sqrt(d))
    outside = meets(t, "less_equal", -1)
    t = where(outside, 0.0, t)

    # The usual z²/2 + d·(1 − v + log v) cancels for large d. This is the same with its leading terms taken out.
    remainder = np.log1p(t) - t * (1 - t * (0.5 - t / 3))
    log_acceptance = 3 * (d * np.minimum(remainder, 0.0))
    # The chance of rejection is below 0.0331·z⁴. That keeps a coarse machine's errors from rejecting too much.
    rejection = np.minimum(-np.expm1(log_acceptance), (z**2 / 5) * (z**2 / 6))
    return t, ~(outside | compare("less", 1 - rng.random(shape), rejection))


def _one_shape_up(rng: SimulatedGenerator, a: Any, shape: tuple[int, ...]) -> Any:
    """Draw with shape a + 1, by Marsaglia and Tsang's method. Times exp(−exponential/a), that has shape a."""
    d = a + stored_real(2.0) / 3
    t = first_accepted(functools.partial(_attempts, rng, d[..., None]), shape, rejection=_REJECTION)
    return _kept_above_zero(d * (1 + t) ** 3, d)


def gammas(rng: SimulatedGenerator, a: Any, shape: tuple[int, ...]) -> Any:
    """Draw from the standard gamma law. `a` has been checked."""
    if _is_short_sum(a):
        return _by_sum(rng, a, shape)
    a = stored_real(a)
    draws = _one_shape_up(rng, a, shape) * np.exp(-exponentials(rng, shape) / unless_zero(a))
    return where(meets(a, "equal", 0), 0.0, draws)


def _proportional_to_gammas(rng: SimulatedGenerator, a: Any, shape: tuple[int, ...]) -> Any:
    """Return gamma draws times a factor that is common to the last axis, so that tiny shapes cannot all underflow."""
    if _is_short_sum(a):
        return _by_sum(rng, a, shape)
    a = stored_real(a)
    if not a.size:
        return np.broadcast_to(a, shape)
    absent = meets(a, "equal", 0)
    larger = _one_shape_up(rng, a, shape)

    # Each draw lacks the factor exp(−exponential/a). In units of the least a, no such exponent overflows.
    divisors = unless_zero(a)
    least = divisors.min(axis=-1, keepdims=True)
    exponents = exponentials(rng, shape) * (least / divisors)
    exponents = where(absent, exponents.max(axis=-1, keepdims=True), exponents)
    factors = np.exp((exponents.min(axis=-1, keepdims=True) - exponents) / least)
    return where(absent, 0.0, larger * factors)


def _shares(rng: SimulatedGenerator, a: Any, shape: tuple[int, ...]) -> Any:
    """Draw from Dirichlet's law along the last axis. As in NumPy, shapes that are all 0 give zeros."""
    weights = _proportional_to_gammas(rng, a, (*shape, a.shape[-1]))
    return weights / unless_zero(weights.sum(axis=-1, keepdims=True))


@law
def standard_gamma(rng: SimulatedGenerator, shape: Any, size: Any = None, dtype: Any = None) -> Any:
    """Draw with scale 1."""
    a = non_negative("standard_gamma", "shape", shape)
    return cast(gammas(rng, a, draw_shape(size, a)), dtype)


@law
def gamma(rng: SimulatedGenerator, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    """Scale a standard gamma draw."""
    a, scale = non_negative("gamma", "shape", shape), non_negative("gamma", "scale", scale)
    return affine(0, scale, gammas(rng, a, draw_shape(size, a, scale)))


@law
def chisquare(rng: SimulatedGenerator, df: Any, size: Any = None) -> Any:
    """Double a gamma draw."""
    df = positive("chisquare", "df", df)
    return 2 * gammas(rng, df / 2, draw_shape(size, df))


@law
def f(rng: SimulatedGenerator, dfnum: Any, dfden: Any, size: Any = None) -> Any:
    """Divide two gamma draws, each over its mean."""
    upper, lower = positive("f", "dfnum", dfnum) / 2, positive("f", "dfden", dfden) / 2
    shape = draw_shape(size, upper, lower)
    return (gammas(rng, upper, shape) / upper) / (gammas(rng, lower, shape) / lower)


@law
def beta(rng: SimulatedGenerator, a: Any, b: Any, size: Any = None) -> Any:
    """Take the first share of two."""
    a, b = positive("beta", "a", a), positive("beta", "b", b)
    both = np.stack(np.broadcast_arrays(a, b), axis=-1)
    return _shares(rng, both, draw_shape(size, a, b))[..., 0]


@law
def dirichlet(rng: SimulatedGenerator, alpha: Any, size: Any = None) -> Any:
    """Divide gamma draws by their sum."""
    alpha = real(alpha)
    if alpha.ndim != 1:
        raise ValueError(f"rng.dirichlet has an alpha of shape {alpha.shape}; give one vector.")
    require(~meets(alpha, "less", 0), "rng.dirichlet has alpha < 0; give values of at least 0.")
    return _shares(rng, alpha, draw_shape(size))
