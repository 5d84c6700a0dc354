"""Functions of scipy.special that are formulas of parts. Each part is rounded as the machine rounds any operation."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import scipy.special

from fixedwalk.frontends.numpy.stand_ins import BY_NAME
from fixedwalk.frontends.tracing.data import either_way
from fixedwalk.frontends.tracing.dispatch import as_array, depends_on_run
from fixedwalk.frontends.tracing.elementwise import arithmetic, compare, exact_function, exactly, function, where
from fixedwalk.frontends.tracing.formulas import (
    as_operand,
    holds,
    is_nan,
    magnitude,
    negated,
    only_where,
    stored_real,
)
from fixedwalk.frontends.tracing.promotion import in_common_type
from fixedwalk.frontends.tracing.protocol import IMPLEMENTATIONS, implements
from fixedwalk.frontends.tracing.tracer import unsupported
from fixedwalk.ir.instructions import Op, Rounds

__all__ = ["HALF_LOG_TWO_PI", "logsumexp", "softmax"]

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)

#: From here on, Laplace's continued fraction of this depth gives a normal tail's logarithm within 2**-53.
_TAIL_START, _TAIL_DEPTH = 2.5, 52
#: At the start of the tail, the levels that are left out add about this much to the deepest.
_TAIL_REST = 6

#: From here on, these coefficients of 1/x, 1/x³, ... give what Stirling's formula misses within 2**-53.
_STIRLING_START = 16.0
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


def _below(x: Any, limit: float) -> Any:
    """Choose between the cases of a formula. The limit is not a number of the machine, and cannot overflow."""
    return compare("less", x, exactly(limit))


# The logistic function


def _decay(x: Any) -> Any:
    """Return ``exp(-|x|)``, which cannot overflow."""
    return np.exp(negated(magnitude(x)))


@implements(scipy.special.expit)
def _expit(x: Any) -> Any:
    decay = _decay(x)
    return where(_below(x, 0.0), decay, exactly(1.0)) / (1 + decay)


@implements(scipy.special.log_expit)
def _log_expit(x: Any) -> Any:
    return np.minimum(x, 0.0) - np.log1p(_decay(x))


def _softplus(x: Any) -> Any:
    x = as_array(x)
    return np.maximum(x, 0.0) + np.log1p(_decay(x))


@implements(scipy.special.logit)
def _logit(p: Any) -> Any:
    # The two logarithms cancel near one half, where the difference from it is exact.
    central = _below(p, 0.75) & ~_below(p, 0.25)
    outer = only_where(~central, p)
    by_logarithms = np.log(outer) - np.log1p(negated(outer))
    return where(central, 2 * np.arctanh(2 * (only_where(central, p) - 0.5)), by_logarithms)


# Products with a logarithm


def _times_logarithm(logarithm: np.ufunc, x: Any, y: Any) -> Any:
    """The logarithm of a plain y is a constant, as it would be if it were written out."""
    x = as_operand(x)
    vanishes = compare("equal", x, exactly(0.0)) & ~is_nan(y)
    if depends_on_run(y):
        logarithms = logarithm(only_where(~vanishes, y))
    else:
        logarithms = arithmetic(Op.CONVERT, only_where(~vanishes, exactly(logarithm(y))), rounds=Rounds.TO_NEAREST)
    return where(vanishes, 0.0, x * logarithms)


@implements(scipy.special.xlogy)
def _xlogy(x: Any, y: Any) -> Any:
    return _times_logarithm(np.log, x, y)


@implements(scipy.special.xlog1py)
def _xlog1py(x: Any, y: Any) -> Any:
    return _times_logarithm(np.log1p, x, y)


# The normal law


@implements(scipy.special.ndtr)
def _ndtr(x: Any) -> Any:
    return 0.5 * function("erfc", x * -math.sqrt(0.5))


def _log_tail(t: Any) -> Any:
    """Return the logarithm of the mass beyond t, which is the density over ``t + 1/(t + 2/(t + ...))``."""
    fraction = t + _TAIL_REST
    for level in range(_TAIL_DEPTH, 0, -1):
        fraction = t + level / fraction
    return -0.5 * t * t - (np.log(fraction) + HALF_LOG_TWO_PI)


@implements(scipy.special.log_ndtr)
def _log_ndtr(x: Any) -> Any:
    in_tail, negative = _below(x, -_TAIL_START), _below(x, 0.0)
    lesser_mass = _ndtr(negated(magnitude(x)))
    central = where(negative, np.log(only_where(negative & ~in_tail, lesser_mass)), np.log1p(negated(lesser_mass)))
    return where(in_tail, _log_tail(magnitude(only_where(in_tail, x))), central)


# Gamma and beta


@implements(scipy.special.gamma)
def _gamma(x: Any) -> Any:
    x = as_operand(x)
    # Below zero the sign alternates from one pole to the next.
    rest = exact_function("fmod", x, exactly(2.0))
    whole = compare("equal", x, exact_function("floor", x))
    size = np.exp(function("gammaln", only_where(~(whole & _below(x, 0.0)), x)))
    return where(np.signbit(x) & ~_below(rest, -1.0), negated(size), size)


def _stirling_remainder(x: Any) -> Any:
    reciprocal = 1 / x
    return reciprocal * np.polyval(_STIRLING_SERIES[::-1], reciprocal * reciprocal)


@implements(scipy.special.betaln)
def _log_beta(a: Any, b: Any) -> Any:
    a, b = as_operand(a), as_operand(b)
    p, q = np.minimum(a, b), np.maximum(a, b)
    total = p + q
    large = ~_below(q, _STIRLING_START) & ~_below(p, 0.0)
    direct = function("gammaln", only_where(~large, q)) - function("gammaln", only_where(~large, total))

    # For a large q those two cancel, so their difference is taken inside Stirling's formula.
    q, total = only_where(large, q), only_where(large, total)
    leading = (p - (q - 0.5) * np.log1p(p / q)) - p * np.log(total)
    by_stirling = leading + (_stirling_remainder(q) - _stirling_remainder(total))
    by_stirling = where(compare("isinf", q), negated(q), by_stirling)
    return function("gammaln", p) + where(large, by_stirling, direct)


# Sums of exponentials


def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    """Return ``log(sum(b * exp(a)))`` along an axis, in a step or on plain NumPy.

    In a step this is ``m + log(sum(b * exp(a - m)))`` for the greatest entry m, with each part rounded. Entries of
    weight zero are left out. On plain arrays it is SciPy's function of this name.

    >>> round(float(logsumexp([1000.0, 1000.0])), 3)
    1000.693
    """
    simulate = functools.partial(in_common_type, _log_of_sum)
    return either_way(scipy.special.logsumexp, simulate, as_array(a), axis, as_array(b), keepdims)


def _log_of_sum(a: Any, axis: Any, b: Any, keepdims: bool) -> Any:
    a = stored_real(a)
    counted = True if b is None else holds("not_equal", b, 0)
    peak = np.max(a if b is None else where(counted, a, exactly(-math.inf)), axis, keepdims=True)

    # Equal infinities are no distance apart.
    apart = compare("not_equal", a, peak) & counted
    terms = np.exp(where(apart, only_where(apart, a) - peak, exactly(0.0)))
    total = np.sum(terms if b is None else b * terms, axis, keepdims=keepdims)
    return peak.reshape(total.shape) + np.log(total)


def _below_peak(x: Any, axis: Any) -> Any:
    x = as_array(x)
    return x - np.max(x, axis, keepdims=True)


def softmax(x: Any, axis: Any = None) -> Any:
    """Return ``exp(x) / sum(exp(x))`` along an axis, in a step or on plain NumPy.

    The greatest entry is subtracted first, and in a step each part is rounded. On plain arrays it is SciPy's function
    of this name.

    >>> softmax([1000.0, 1000.0]).tolist()
    [0.5, 0.5]
    """
    return either_way(scipy.special.softmax, _softmax, as_array(x), axis)


def _softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(_below_peak(x, axis))
    return terms / np.sum(terms, axis, keepdims=True)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    gaps = _below_peak(x, axis)
    return gaps - np.log(np.sum(np.exp(gaps), axis, keepdims=True))


def _scipy_logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    if return_sign:
        raise unsupported("logsumexp with return_sign=")
    return logsumexp(a, axis, b, keepdims)


IMPLEMENTATIONS["logaddexp.reduce"] = lambda a, axis=0, keepdims=False: logsumexp(a, axis, keepdims=keepdims)
BY_NAME.update(
    {
        "scipy.special.logsumexp": _scipy_logsumexp,
        "scipy.special.softmax": _softmax,
        "scipy.special.log_softmax": _log_softmax,
        "scipy.special.softplus": _softplus,
    }
)
