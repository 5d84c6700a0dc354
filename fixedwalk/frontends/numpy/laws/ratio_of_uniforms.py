"""Poisson and binomial draws with any parameters, by Stadlober's ratio of uniforms.

An attempt proposes the count ⌊mean + ½ + (σ + ½)·w/u⌋, for w uniform in (−1, 1) and u in (0, 1). It is accepted if u²
is at most P(count)/P(mode). Everything is found relative to the mode, so that no large terms cancel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np
from numpy.typing import NDArray

from fixedwalk.frontends.numpy.generator import SimulatedGenerator
from fixedwalk.frontends.numpy.laws.parameters import meets, unless_zero
from fixedwalk.frontends.numpy.laws.rejection import first_accepted
from fixedwalk.frontends.tracing.elementwise import compare, floored, noted, where
from fixedwalk.frontends.tracing.formulas import stored_real
from fixedwalk.frontends.tracing.indexing import get

__all__ = ["binomials", "poissons"]

#: Attempts fail most often at a mean near ¼, where 68% do.
_REJECTION = 0.68
#: No count is proposed beyond this many times σ + ½ from the centre. The chance of those is below 2**-64.
_REACH = 16
#: From here on, two terms of Stirling's series leave less than 2**-60.
_TABULATED = 1024


@functools.cache
def _stirling_table() -> NDArray[np.float64]:
    """Return log Γ(k) − (k − ½)·log k + k − ½·log 2π, from k = 1 on."""
    context = mpmath.MPContext()
    context.prec = 100
    constant = context.log(2 * context.pi) / 2
    rests = (context.loggamma(k) - (k - 0.5) * context.log(k) + k - constant for k in range(1, _TABULATED + 1))
    return np.array([float(rest) for rest in rests])


def _stirling_rest(k: Any) -> Any:
    """Return what Stirling's formula lacks of log Γ(k), for whole k from 1 on."""
    r = 1 / stored_real(k)
    tabulated = get(_stirling_table(), np.clip(k, 1, _TABULATED) - 1)
    return where(k <= _TABULATED, tabulated, r / 12 * (1 - r * r / 30))


def _log_rising(base: Any, j: Any) -> Any:
    """Return log Γ(base + j) − log Γ(base) − j·log(base), for integers."""
    end, steps = base + j, stored_real(j)
    leading = (stored_real(end) - 0.5) * np.log1p(steps / stored_real(base)) - steps
    return leading + (_stirling_rest(end) - _stirling_rest(base))


@dataclass(frozen=True)
class _Counts:
    """A law of whole numbers. Each array ends in an axis of length 1, for the attempts."""

    mean: Any
    variance: Any
    mode: Any
    #: The greatest count, if there is one.
    most: Any
    #: Takes integers j, and returns the logarithm of P(mode + j)/P(mode).
    log_ratio: Callable[[Any], Any]


def _draw(rng: SimulatedGenerator, law: _Counts, shape: tuple[int, ...]) -> Any:
    centre = law.mean - stored_real(law.mode) + 0.5
    half_width = np.sqrt(law.variance) + 0.5

    def attempts(size: tuple[int, ...]) -> tuple[Any, Any]:
        u = 1 - rng.random(size)
        w = 2 * rng.random(size) - 1
        near = compare("less", abs(w) / _REACH, u)
        u = where(near, u, 1.0)
        j = floored(centre + half_width * (w / u))

        possible = near & (j >= -law.mode)
        if law.most is not None:
            possible = possible & (j <= law.most - law.mode)
        j = where(possible, j, 0)

        # The ratio is at most 1. A coarse machine can make it infinite in a far tail, which must not be accepted.
        log_ratio = law.log_ratio(j)
        below = compare("less_equal", 2 * np.log(u), log_ratio) & meets(log_ratio, "less", np.inf)
        return law.mode + j, possible & (below | (j == 0))

    count = first_accepted(attempts, shape, rejection=_REJECTION)
    return noted(where(meets(law.mean[..., 0], "equal", 0), 0, count))


def poissons(rng: SimulatedGenerator, lam: Any, shape: tuple[int, ...]) -> Any:
    """Draw Poisson counts, given a simulated mean."""
    lam = lam[..., None]
    mode = floored(lam)
    slope = np.log(unless_zero(lam / stored_real(mode + 1)))
    law = _Counts(lam, lam, mode, None, lambda j: j * slope - _log_rising(mode + 1, j))
    return _draw(rng, law, shape)


def binomials(rng: SimulatedGenerator, n: Any, p: Any, shape: tuple[int, ...]) -> Any:
    """Draw binomial counts, given a simulated p of at most ½."""
    n, p = n[..., None], p[..., None]
    mean = stored_real(n) * p
    mode = np.minimum(floored(mean + p), n)
    successes, failures = mode + 1, n - mode + 1
    slope = np.log(unless_zero((p * stored_real(failures)) / ((1 - p) * stored_real(successes))))

    def log_ratio(j: Any) -> Any:
        return j * slope - _log_rising(successes, j) - _log_rising(failures, -j)

    return _draw(rng, _Counts(mean, mean * (1 - p), mode, n, log_ratio), shape)
