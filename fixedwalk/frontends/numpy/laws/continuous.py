"""The continuous laws that are a formula in a fixed number of draws."""

from __future__ import annotations

from typing import Any

import numpy as np

from fixedwalk.frontends.numpy.generator import SimulatedGenerator, affine, draw_shape, law
from fixedwalk.frontends.numpy.laws.parameters import meets, non_negative, positive, real, unless_zero
from fixedwalk.frontends.numpy.laws.rejection import first_accepted
from fixedwalk.frontends.numpy.laws.uniforms import exponentials, inside_unit
from fixedwalk.frontends.tracing.arrays import shape_of
from fixedwalk.frontends.tracing.dispatch import depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast, require, where
from fixedwalk.frontends.tracing.formulas import is_nan, stored_real

__all__: list[str] = []


def _angles(rng: SimulatedGenerator, size: Any) -> Any:
    """Draw an angle between −π/2 and π/2. The machine finds π, so that the ideal side has it to its own precision."""
    return np.arccos(stored_real(-1.0)) * (inside_unit(rng, size) - 0.5)


@law
def standard_exponential(rng: SimulatedGenerator, size: Any = None, dtype: Any = None, method: str = "zig") -> Any:
    """Invert the law, whatever the `method`."""
    return cast(exponentials(rng, size), dtype)


@law
def exponential(rng: SimulatedGenerator, scale: Any = 1.0, size: Any = None) -> Any:
    """Scale a standard exponential draw."""
    scale = non_negative("exponential", "scale", scale)
    return affine(0, scale, exponentials(rng, draw_shape(size, scale)))


@law
def rayleigh(rng: SimulatedGenerator, scale: Any = 1.0, size: Any = None) -> Any:
    """Take the root of twice an exponential draw."""
    scale = non_negative("rayleigh", "scale", scale)
    return affine(0, scale, np.sqrt(2 * exponentials(rng, draw_shape(size, scale))))


@law
def weibull(rng: SimulatedGenerator, a: Any, size: Any = None) -> Any:
    """Take a power of an exponential draw. As in NumPy, a = 0 gives 0."""
    a = stored_real(non_negative("weibull", "a", a))
    powers = exponentials(rng, draw_shape(size, a)) ** (1 / unless_zero(a))
    return where(meets(a, "equal", 0), 0.0, powers)


@law
def pareto(rng: SimulatedGenerator, a: Any, size: Any = None) -> Any:
    """Draw from Lomax's law, which starts at 0."""
    a = positive("pareto", "a", a)
    return np.expm1(exponentials(rng, draw_shape(size, a)) / a)


@law
def laplace(rng: SimulatedGenerator, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    """Invert the law from its nearer end."""
    loc, scale = real(loc), non_negative("laplace", "scale", scale)
    u = inside_unit(rng, draw_shape(size, loc, scale))
    lower = np.log(2 * np.minimum(u, 1 - u))
    return affine(loc, scale, where(meets(u, "less_equal", 0.5), lower, -lower))


@law
def gumbel(rng: SimulatedGenerator, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    """Invert the law."""
    loc, scale = real(loc), non_negative("gumbel", "scale", scale)
    u = inside_unit(rng, draw_shape(size, loc, scale))
    # Rounding toward zero can take the inner logarithm to 0, though its size is above u.
    waiting = np.maximum(-np.log1p(-u), u)
    return affine(loc, scale, -np.log(waiting))


@law
def logistic(rng: SimulatedGenerator, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    """Invert the law."""
    loc, scale = real(loc), non_negative("logistic", "scale", scale)
    u = inside_unit(rng, draw_shape(size, loc, scale))
    return affine(loc, scale, np.log(u) - np.log1p(-u))


@law
def lognormal(rng: SimulatedGenerator, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    """Take the exponential of a normal draw."""
    mean, sigma = real(mean), non_negative("lognormal", "sigma", sigma)
    return np.exp(affine(mean, sigma, rng.standard_normal(draw_shape(size, mean, sigma))))


@law
def standard_cauchy(rng: SimulatedGenerator, size: Any = None) -> Any:
    """Invert the law."""
    return np.tan(_angles(rng, size))


@law
def standard_t(rng: SimulatedGenerator, df: Any, size: Any = None) -> Any:
    """Take one coordinate of the law in the plane, whose radius has an inverse in closed form (Bailey's method)."""
    df = positive("standard_t", "df", df)
    shape = draw_shape(size, df)
    exponent = exponentials(rng, shape) / df
    # The radius is √(df·expm1(2·exponent)). In this form it overflows long after its square would.
    radius = np.sqrt(-np.expm1(-2 * exponent) * df) * np.exp(exponent)
    return radius * np.sin(_angles(rng, shape))


@law
def wald(rng: SimulatedGenerator, mean: Any, scale: Any, size: Any = None) -> Any:
    """Choose between the two values that give one chi-square draw (the method of Michael, Schucany and Haas)."""
    mean, scale = stored_real(positive("wald", "mean", mean)), positive("wald", "scale", scale)
    shape = draw_shape(size, mean, scale)
    w = rng.standard_normal(shape) ** 2 / 2 * (mean / scale)
    # The two values are mean·ratio and mean/ratio. This form of the ratio has no difference to cancel.
    ratio = 1 + w + np.sqrt(w) * np.sqrt(w + 2)
    larger = 1 - rng.random(shape) <= 1 / (1 + ratio)
    return mean * where(larger, ratio, 1 / ratio)


def _plain_factor(cov: Any, method: str) -> Any:
    """Return the matrix that NumPy's method multiplies by its normal draws."""
    if method == "cholesky":
        return np.linalg.cholesky(cov)
    if method == "eigh":
        variances, axes = np.linalg.eigh(cov)
    else:
        axes, variances, _ = np.linalg.svd(cov)
    return axes * np.sqrt(np.abs(variances))


@law
def multivariate_normal(
    rng: SimulatedGenerator,
    mean: Any,
    cov: Any,
    size: Any = None,
    check_valid: str = "warn",
    tol: float = 1e-8,
    *,
    method: str = "svd",
) -> Any:
    """Multiply normal draws by a factor of `cov`. A simulated one that is not positive definite gives NaN."""
    mean, cov = real(mean), real(cov)
    simulated = depends_on_run(cov)
    if cov.ndim != 2:
        raise ValueError(f"rng.multivariate_normal has a cov of shape {cov.shape}; give a square matrix.")
    # NumPy itself judges the shapes, the options and a plain matrix. It draws nothing.
    judged = np.eye(*cov.shape) if simulated else cov
    options: dict[str, Any] = {"check_valid": check_valid, "tol": tol, "method": method}
    np.random.default_rng(0).multivariate_normal(np.zeros(shape_of(mean)), judged, 0, **options)

    factor = np.linalg.cholesky(cov) if simulated else _plain_factor(cov, method)
    if simulated and check_valid == "raise":
        require(~is_nan(factor), "rng.multivariate_normal has a simulated cov that is not positive definite.")
    return mean + rng.standard_normal((*draw_shape(size), len(mean))) @ factor.T


@law
def power(rng: SimulatedGenerator, a: Any, size: Any = None) -> Any:
    """Take a root of a uniform number."""
    a = stored_real(positive("power", "a", a))
    return rng.random(draw_shape(size, a)) ** (1 / a)


@law
def triangular(rng: SimulatedGenerator, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    """Invert the law."""
    left, mode, right = (stored_real(real(x)) for x in (left, mode, right))
    require((left <= mode) & (mode <= right) & (left < right), "rng.triangular needs left ≤ mode ≤ right, and a width.")
    u, width = rng.random(draw_shape(size, left, mode, right)), right - left
    rising, falling = np.sqrt(u * width * (mode - left)), np.sqrt((1 - u) * width * (right - mode))
    return where(u * width <= mode - left, left + rising, right - falling)


@law
def vonmises(rng: SimulatedGenerator, mu: Any, kappa: Any, size: Any = None) -> Any:
    """Reject from a wrapped Cauchy law (Best and Fisher, 1979), in half-angles, where nothing cancels for any κ."""
    mu, kappa = real(mu), stored_real(non_negative("vonmises", "kappa", kappa))
    shape = draw_shape(size, mu, kappa)
    # Their r is 1 + 2·g/κ, and the tangent of half the angle is a Cauchy draw times √((r − 1)/(r + 1)).
    g = np.broadcast_to((1 + 1 / (np.sqrt(1 + 4 * kappa * kappa) + 2 * kappa)) / 4, shape)[..., None]
    kappa = np.broadcast_to(kappa, shape)[..., None]

    def attempts(shape: tuple[int, ...]) -> tuple[Any, Any]:
        half = np.arctan(np.sqrt(g / (g + kappa)) * np.tan(_angles(rng, shape)))
        c = 2 * (g + kappa * np.sin(half) ** 2)
        return 2 * half, rng.random(shape) < c * np.exp(1 - c)

    angle = mu + first_accepted(attempts, shape, rejection=0.35)
    return np.arctan2(np.sin(angle), np.cos(angle))
