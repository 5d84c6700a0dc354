"""The inverse normal CDF at any precision, of flat arrays of gmpy2 numbers."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import gmpy2
import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.wide.erfc import erfc_at
from fixedwalk.arithmetic.wide.numbers import ZERO, Number, from_float, nearest_context

__all__ = ["quantile_guesses", "wide_quantiles"]

Numbers: TypeAlias = NDArray[np.object_]

#: The most terms of the inverse function's series. More would cost as much as another evaluation of erfc.
_MOST_TERMS = 9
#: The two sides of a coupling have nearly the same tails, and so the same guesses. The second side finds the
#: erfc and exp of up to this many in a cache.
_SHARED = 2**13

#: A bound on the relative error of a logarithm in NumPy's longest float, which on some processors is float64.
_LOG_ERROR = 4 * np.finfo(np.longdouble).eps
_TWO, _MINUS_TWO = from_float(2.0), from_float(-2.0)


class _Constants(NamedTuple):
    """What one precision needs."""

    context: Any
    #: For each k from 1 on, the coefficients of P_k/k! that are not zero, from the highest power down.
    series: list[list[Number]]
    #: Gives the mass beyond ±x, and half the reciprocal density at x.
    mass_and_slope: Callable[[Number], tuple[Number, Number]]


def quantile_guesses(tails: Numbers) -> NDArray[np.float64]:
    """Return the sizes of N⁻¹ of signed tails to about 50 bits, however small the tails."""
    from scipy.special import ndtri_exp

    return np.asarray(-ndtri_exp(_logarithms(tails)))


def _logarithms(tails: Numbers) -> NDArray[np.float64]:
    """Return the logarithms of the sizes, with each size and each logarithm correctly rounded to 53 bits."""
    with np.errstate(all="ignore"):
        sizes = np.abs(tails.astype(np.float64))
        close = np.log(sizes.astype(np.longdouble))
    logarithms = (close * (1 - _LOG_ERROR)).astype(np.float64)
    unsure = (logarithms != (close * (1 + _LOG_ERROR)).astype(np.float64)) | (sizes <= sys.float_info.min)
    context = nearest_context(53)
    logarithms[unsure] = [context.log(context.abs(tail)) for tail in tails[unsure]]
    return np.asarray(logarithms)


def wide_quantiles(tails: Numbers, guesses: Numbers, precision: int) -> Numbers:
    """Return N⁻¹(u) from the signed tails of u, and guesses of the sizes that are good to 40 bits or more.

    A result is within ``2**-precision·(1 + abs(result))``. Each step takes one erfc, one exp, and as many terms of
    the inverse function's Taylor series as its own residual calls for. One step multiplies the good bits by up to 10.
    """
    goals = [precision]
    while goals[-1] > 44 * _MOST_TERMS:
        goals.append(goals[-1] // _MOST_TERMS + 16)

    with np.errstate(all="ignore"):
        negative = tails < ZERO
        factors = np.asarray(np.where(negative, _TWO, _MINUS_TWO), object)
        # Term k is below (d·(1 + x))**k.
        lost_bits = np.maximum(_exponents(guesses), 0) + 1
        sizes = guesses.copy()
        for goal in reversed(goals):
            constants = _constants(goal + 16)
            waiting = np.arange(len(tails))
            while waiting.size:
                residuals = _residuals(constants, sizes[waiting], tails[waiting], factors[waiting])
                bits_per_term = np.maximum(-_exponents(residuals) - lost_bits[waiting], 1)
                terms = np.where(residuals == ZERO, 0, (goal + 4) // bits_per_term)
                taken = np.clip(terms, 1, _MOST_TERMS)
                for count in set(taken.tolist()):
                    places = waiting[taken == count]
                    sizes[places] = _stepped(constants, sizes[places], residuals[taken == count], count)
                waiting = waiting[terms > _MOST_TERMS]
        sizes[negative] = np.frompyfunc(constants.context.minus, 1, 1)(sizes[negative])
    return sizes


def _exponents(values: Numbers) -> NDArray[np.int64]:
    return np.fromiter(map(gmpy2.get_exp, values.tolist()), np.int64, len(values))


def _residuals(constants: _Constants, x: Numbers, tails: Numbers, factors: Numbers) -> Numbers:
    """Return Newton's steps from x. The `factors` turn signed tails into minus the mass of both tails."""
    context = constants.context
    masses_and_slopes: Any = np.frompyfunc(constants.mass_and_slope, 1, 2)
    masses, slopes = masses_and_slopes(x)
    excess = np.frompyfunc(context.fma, 3, 1)(tails, factors, masses)
    return np.asarray(np.frompyfunc(context.mul, 2, 1)(excess, slopes))


def _stepped(constants: _Constants, x: Numbers, d: Numbers, terms: int) -> Numbers:
    """Return N⁻¹(N(x) + d·density(x)) from so many terms of x + Σ P_k(x)·d^k/k!."""
    multiply = np.frompyfunc(constants.context.mul, 2, 1)
    fma = np.frompyfunc(constants.context.fma, 3, 1)
    square = multiply(x, x) if terms > 2 else None
    total = None
    for k in range(terms, 0, -1):
        # P_k has only even powers for an odd k, and only odd powers for an even k.
        term, *coefficients = constants.series[k - 1]
        for coefficient in coefficients:
            term = fma(term, square, coefficient)
        if k % 2 == 0:
            term = multiply(term, x)
        total = term if total is None else fma(total, d, term)
    return np.asarray(fma(total, d, x))


@functools.lru_cache(maxsize=16)
def _constants(precision: int) -> _Constants:
    context = nearest_context(precision)

    # P_1 = 1 and P_(k+1) = P_k' + k·x·P_k.
    series = []
    polynomial = np.polynomial.Polynomial([1])
    for k in range(1, _MOST_TERMS + 1):
        series.append([context.div(int(c), math.factorial(k)) for c in polynomial.coef[::-2]])
        polynomial = polynomial.deriv() + np.polynomial.Polynomial([0, k]) * polynomial

    root_half = context.rec_sqrt(2)
    root_half_pi = context.sqrt(context.div(context.const_pi(), 2))
    erfc = erfc_at(precision)

    @functools.lru_cache(maxsize=_SHARED)
    def mass_and_slope(x: Number) -> tuple[Number, Number]:
        z = context.mul(x, root_half)
        return erfc(z), context.mul(root_half_pi, context.exp(context.mul(z, z)))

    return _Constants(context, series, mass_and_slope)
