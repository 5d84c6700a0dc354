"""The laws of counts. Their results are integers, which no format rounds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fixedwalk.frontends.numpy.generator import SimulatedGenerator, draw_shape, law
from fixedwalk.frontends.numpy.laws.gammas import gammas
from fixedwalk.frontends.numpy.laws.parameters import meets, probability, real, unless_zero
from fixedwalk.frontends.numpy.laws.ratio_of_uniforms import binomials, poissons
from fixedwalk.frontends.numpy.laws.tables import Binomial, Poisson, from_tables
from fixedwalk.frontends.numpy.laws.uniforms import below_one, exponentials
from fixedwalk.frontends.numpy.laws.weights import splits
from fixedwalk.frontends.tracing.arrays import INTEGER, is_real, shape_of
from fixedwalk.frontends.tracing.dispatch import as_array, depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast, compare, floored, noted, require, where
from fixedwalk.frontends.tracing.formulas import stored_real

__all__: list[str] = []

_LARGEST_COUNT = 2**63 - 1
#: NumPy's limit, which leaves ten standard deviations below the largest count.
_LARGEST_MEAN = _LARGEST_COUNT - 10 * math.sqrt(_LARGEST_COUNT)
#: Up to this many trials are drawn one by one, which costs less than rejection and its decision would.
_MOST_TRIALS = 64


def _trials(method: str, given: Any) -> Any:
    """Return numbers of trials. As in NumPy, real numbers are truncated, but an array of them is refused."""
    n = as_array(given)
    if is_real(n) and shape_of(n) and type(given) not in (list, tuple):
        raise TypeError(f"rng.{method} has an n of real numbers; cast it with astype(int).")
    n = cast(n, INTEGER) if depends_on_run(n) else np.array(np.asarray(n).tolist(), INTEGER)
    require(n >= 0, f"rng.{method} has n < 0; give a count of at least 0.")
    return n


def _bound_on(n: Any) -> float:
    return math.inf if depends_on_run(n) else int(np.max(n, initial=0))


def _binomial(rng: SimulatedGenerator, n: Any, p: Any, shape: tuple[int, ...], bound: float) -> Any:
    """Draw with a simulated p, given a plain bound on n."""
    if bound <= _MOST_TRIALS:
        successes = compare("less", below_one(rng, (*shape, max(int(bound), 1))), p[..., None])
        taken = np.arange(successes.shape[-1]) < n[..., None]
        return noted((successes & taken).sum(axis=-1))
    require(meets(stored_real(n), "less", np.inf), "the n of a binomial draw overflows; give the machine more range.")
    count = binomials(rng, n, np.minimum(p, 1 - p), shape)
    return where(p > 0.5, n - count, count)


def _poisson(rng: SimulatedGenerator, lam: Any, shape: tuple[int, ...]) -> Any:
    message = "the mean of a Poisson draw is beyond the machine's range or that of int64; make it smaller."
    require(meets(lam, "less_equal", _LARGEST_MEAN), message)
    return poissons(rng, lam, shape)


@law
def binomial(rng: SimulatedGenerator, n: Any, p: Any, size: Any = None) -> Any:
    """Invert a table, count the successes of few trials, or else reject."""
    n, p = _trials("binomial", n), probability("binomial", "p", p)
    shape = draw_shape(size, n, p)
    if not depends_on_run((n, p)):
        # Where it is the smaller, 1 − p is exact.
        rarer = from_tables(rng, Binomial, (n, np.minimum(p, 1 - p)), shape)
        if rarer is not None:
            return where(p > 0.5, n - rarer, rarer)
    return _binomial(rng, n, stored_real(p), shape, _bound_on(n))


@law
def poisson(rng: SimulatedGenerator, lam: Any = 1.0, size: Any = None) -> Any:
    """Invert a table, or else reject."""
    lam = real(lam)
    require(meets(lam, "greater_equal", 0), "rng.poisson has lam < 0, or NaN; give a mean of at least 0.")
    shape = draw_shape(size, lam)
    if depends_on_run(lam):
        return _poisson(rng, lam, shape)
    require(lam <= _LARGEST_MEAN, "rng.poisson has a lam whose counts do not fit int64; make it smaller.")
    counts = from_tables(rng, Poisson, (lam,), shape)
    return _poisson(rng, stored_real(lam), shape) if counts is None else counts


@law
def negative_binomial(rng: SimulatedGenerator, n: Any, p: Any, size: Any = None) -> Any:
    """Draw a Poisson count whose mean is a gamma draw."""
    n, p = real(n), probability("negative_binomial", "p", p, may_be_zero=False)
    require(meets(n, "greater", 0), "rng.negative_binomial has n <= 0, or NaN; give a value above 0.")
    shape = draw_shape(size, n, p)
    p = stored_real(p)
    return _poisson(rng, gammas(rng, n, shape) * ((1 - p) / p), shape)


@law
def geometric(rng: SimulatedGenerator, p: Any, size: Any = None) -> Any:
    """Round an exponential draw down, and add 1. As in NumPy, the count stops at the largest int64."""
    p = stored_real(probability("geometric", "p", p, may_be_zero=False))
    certain = meets(p, "equal", 1)
    rate = -np.log1p(-where(certain, 0.5, p))
    waiting = where(certain, 0.0, exponentials(rng, draw_shape(size, p)) / rate)
    fits = meets(waiting, "less", 2.0**63)
    return noted(where(fits, floored(where(fits, waiting, 0.0)) + 1, _LARGEST_COUNT))


def _category_weights(pvals: Any) -> Any:
    """Return the probabilities on the machine. As in NumPy, the last is whatever the others leave."""
    pvals = probability("multinomial", "pvals", pvals)
    if not pvals.ndim or not pvals.shape[-1]:
        raise ValueError(f"rng.multinomial has pvals of shape {pvals.shape}; give at least one probability.")
    # Simulated probabilities that sum to 1 in exact arithmetic may be well off on a coarse machine.
    slack = 0.5 if depends_on_run(pvals) else 1e-12
    others = pvals[..., :-1].sum(axis=-1, keepdims=True)
    require(meets(others, "less_equal", 1 + slack), "rng.multinomial has sum(pvals[:-1]) > 1; normalise them.")
    return stored_real(np.concatenate([pvals[..., :-1], np.maximum(1 - others, 0.0)], axis=-1))


@law
def multinomial(rng: SimulatedGenerator, n: Any, pvals: Any, size: Any = None) -> Any:
    """Split the trials between two halves of the categories by a binomial draw, and so on in each half."""
    n, weights = _trials("multinomial", n), _category_weights(pvals)
    shape = draw_shape(size, n, weights[..., 0])
    counts = n[..., None]
    for left, right in splits(weights):
        branches = left.shape[-1]
        to_left = _binomial(rng, counts, left / unless_zero(left + right), (*shape, branches), _bound_on(n))
        counts = np.stack([to_left, counts - to_left], axis=-1).reshape(*shape, 2 * branches)
    return counts[..., : weights.shape[-1]]
