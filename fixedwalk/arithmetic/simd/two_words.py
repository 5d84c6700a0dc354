"""Every function in two words, with a bound on each result's error. The bound is zero where the result is exact.

Operands are finite and results lie within e**±`LOG_REACH`, unless a function says otherwise. Where no formula
applies, the value or the bound is NaN or infinite. No lane's result depends on another lane.
"""

from __future__ import annotations

import math

import gmpy2
import numpy as np
from numba import types

from fixedwalk.arithmetic.simd import function_codes as codes
from fixedwalk.arithmetic.simd.c_library import c_library
from fixedwalk.arithmetic.simd.double_word import pair_product, pair_square_root, pair_sum, scaled_error, two_sum
from fixedwalk.arithmetic.simd.elementary import (
    LN2,
    exp_parts,
    log_parts,
    pair_constant,
    power_of_two,
    scaled,
    sine_and_cosine,
)
from fixedwalk.arithmetic.simd.gamma_and_erf import ERF_SERIES_END, digamma, erf_near_zero, erfc, gammaln
from fixedwalk.arithmetic.simd.lanes import (
    LANES,
    PAIRS,
    Vector,
    any_of,
    copysign,
    floor,
    fma,
    high,
    like,
    low,
    pair,
    rint,
    sqrt,
    where,
)
from fixedwalk.arithmetic.simd.memory import gather
from fixedwalk.support.jit import deferred, jitable

__all__ = ["LOG_REACH", "enclosure"]

#: Within e**±this, the lower word of a result and its error are normal numbers.
LOG_REACH = 550.0
#: The relative error of each formula.
_ERROR = 2.0**-101
#: Reducing an argument by multiples of a constant of three words errs by this much of the argument.
_REDUCTION_ERROR = 2.0**-150
#: Beyond this, e**−x is far below the last bit of every compiled format, and its size does not matter.
_FAR = 200.0

with gmpy2.context(precision=160):
    _LOG2_E = pair_constant(1 / gmpy2.log(2))
    _LOG10_E = pair_constant(1 / gmpy2.log(10))
_POWERS_OF_TEN = np.array([[float(10**k) for k in range(23)]])

#: A pair, and a bound on its error.
Enclosure = tuple[Vector, Vector]
_on_demand = deferred(types.Tuple((PAIRS, LANES)))


@_on_demand
def enclosure(code: int, a: Vector, b: Vector) -> Enclosure:
    """Return ``FUNCTIONS[code]`` of pairs, and a bound on its error. A zero may have either sign."""
    if code == codes.EXP or code == codes.EXP2:
        whole = rint(high(a)) if code == codes.EXP2 else like(0.0, high(a))
        return _exponential((a - whole) * pair(*LN2) if code == codes.EXP2 else a, whole, like(0.0, whole))
    if code == codes.POWER:
        return _power(a, b)
    if code in (codes.EXPM1, codes.TANH, codes.SINH, codes.COSH):
        return _from_expm1(code, a)
    if code in (codes.LOG, codes.LOG2, codes.LOG10, codes.LOG1P, codes.ARCSINH, codes.ARCCOSH, codes.ARCTANH):
        return _from_log(code, a)
    if code in (codes.SIN, codes.COS, codes.TAN):
        return _circular(code, a)
    if code in (codes.ARCSIN, codes.ARCCOS, codes.ARCTAN, codes.ARCTAN2):
        return _angle(code, a, b)
    if code == codes.HYPOT:
        return _hypot(a, b)
    if code == codes.ERF or code == codes.ERFC:
        return _error_function(code, a)
    if code == codes.GAMMALN or code == codes.DIGAMMA:
        return _from_gamma(code, a)
    if code == codes.FMOD:
        return _remainder(a, b)
    return _size(a) if code == codes.ABSOLUTE else _whole(code, a), like(0.0, high(a))


@jitable
def _size(x: Vector) -> Vector:
    return where(high(x) < 0.0, -x, x)


@jitable
def _signed(x: Vector, model: Vector) -> Vector:
    """Multiply a pair by the sign of another."""
    return scaled(x, copysign(1.0, high(model)))


@jitable
def _relative(x: Vector) -> Enclosure:
    return x, _ERROR * abs(high(x))


@jitable
def _beside(lead: Vector, rest: Vector) -> Enclosure:
    """Add an exact number and an approximate one. However small the second is, the sum shows on which side it lies."""
    value, dropped = pair_sum(lead, rest)
    return value, fma(abs(high(rest)), _ERROR, dropped)


@_on_demand
def _exponential(x: Vector, whole: Vector, slack: Vector) -> Enclosure:
    """Return 2**whole·e**x, where x may err by `slack`."""
    k, m = exp_parts(x)
    value, error = _beside(like(1.0, x), m)
    scale = power_of_two(k + whole)
    return scaled(value, scale), scaled_error(error + fma(abs(k), _REDUCTION_ERROR, high(value) * slack), scale)


@_on_demand
def _from_expm1(code: int, a: Vector) -> Enclosure:
    if code == codes.EXPM1:
        x = where(high(a) < -_FAR, -_FAR, a)
    elif code == codes.TANH:
        x = where(abs(high(a)) > _FAR, _FAR, scaled(_size(a), like(2.0, high(a))))
    else:
        x = _size(a)

    k, m = exp_parts(x)
    scale = power_of_two(k)
    upper, lower = two_sum(scale, like(-1.0, scale))
    grown, error = _beside(pair(upper, lower), scaled(m, scale))
    if code == codes.EXPM1:
        return grown, fma(abs(k) * scale, _REDUCTION_ERROR, error)

    if code == codes.TANH:
        far = k > 1.0
        value, error = _beside(where(far, 1.0, like(0.0, a)), where(far, -2.0, grown) / (grown + 2.0))
        return _signed(value, a), error

    half = scaled(grown, like(0.5, k))
    share = half / (grown + 1.0)
    if code == codes.SINH:
        return _relative(_signed(half + share, a))
    return _beside(like(1.0, a), grown * share)


@_on_demand
def _from_log(code: int, a: Vector) -> Enclosure:
    x = _size(a)
    if code == codes.LOG1P:
        less_one = a
    elif code == codes.ARCSINH:
        square = x * x
        less_one = x + square / (sqrt(square + 1.0) + 1.0)
    elif code == codes.ARCTANH:
        less_one = scaled(x, like(2.0, high(x))) / (-x + 1.0)
    else:
        less_one = a - 1.0
        if code == codes.ARCCOSH:
            less_one = less_one + sqrt(less_one * (a + 1.0))

    argument = a if code in (codes.LOG, codes.LOG2, codes.LOG10) else less_one + 1.0
    k, m = log_parts(where(high(argument) > 0.0, argument, math.nan), less_one)
    if code == codes.LOG2:
        return _beside(like(k, a), m * pair(*_LOG2_E))

    value = pair(*LN2) * k + m
    if code == codes.LOG10:
        value, error = _relative(value * pair(*_LOG10_E))
        digits = rint(high(value))
        exact = (gather(_POWERS_OF_TEN, 0, digits) == high(a)) & (low(a) == 0.0)
        return where(exact, digits, value), where(exact, 0.0, error)
    if code == codes.ARCSINH or code == codes.ARCTANH:
        value = scaled(value, copysign(1.0 if code == codes.ARCSINH else 0.5, high(a)))
    return _relative(value)


@_on_demand
def _power(a: Vector, b: Vector) -> Enclosure:
    """Find a**b as 2**(b·k)·e**(b·m). The whole part of b·k is taken out exactly, so a large base costs no accuracy."""
    x = _size(a)
    k, m = log_parts(x, x - 1.0)
    k = where(high(x) == 0.0, math.nan, k)
    upper = high(b) * k
    whole = rint(upper)
    fraction = (pair(upper, fma(high(b), k, -upper)) - whole) + like(low(b), b) * k
    rest = b * m
    slack = 0.25 * _ERROR * (abs(high(fraction)) + abs(high(rest)))
    value, error = _exponential(fraction * pair(*LN2) + rest, whole, slack)

    product, exact = _exact_power(x, b)
    value = where(exact, product, value)

    # A negative base needs a whole exponent, and keeps its sign under an odd one.
    parity = where((low(b) == 0.0) & (rint(high(b)) == high(b)), 0.5 * high(b), math.nan)
    sign = where(parity == parity, where(rint(parity) == parity, 1.0, -1.0), math.nan)
    return scaled(value, where(high(a) < 0.0, sign, 1.0)), where(exact, 0.0, error)


@jitable
def _exact_power(x: Vector, b: Vector) -> tuple[Vector, Vector]:
    """Return x**b for a positive x, and where that is exact. No error bound would tell such a result from a boundary.

    Apart from powers of two, which `_power` finds exactly, such a result needs b = n/2**j with a small positive n,
    and j exact square roots of x.
    """
    remaining = high(b)
    exact = (high(x) > 0.0) & (low(b) == 0.0) & (remaining > 0.0) & (remaining < 128.0)
    exact = exact & (rint(32.0 * remaining) == 32.0 * remaining)
    fractional = exact & (rint(remaining) != remaining)
    while any_of(fractional):
        root = sqrt(high(x))
        exact = exact & (~fractional | ((fma(root, root, -high(x)) == 0.0) & (low(x) == 0.0)))
        x = where(fractional, root, x)
        remaining = where(fractional, 2.0 * remaining, remaining)
        fractional = exact & (rint(remaining) != remaining)

    power = like(1.0, x)
    while any_of(exact & (remaining != 0.0)):
        half = floor(0.5 * remaining)
        odd = remaining != half + half
        product, dropped = pair_product(power, x)
        power = where(odd, product, power)
        x, more = pair_product(x, x)
        exact = exact & (~odd | (dropped == 0.0)) & ((half == 0.0) | (more == 0.0))
        remaining = half
    return power, exact


@_on_demand
def _circular(code: int, a: Vector) -> Enclosure:
    sine, cosine = sine_and_cosine(where(abs(high(a)) < 2.0**44, a, math.nan))
    slack = _REDUCTION_ERROR * abs(high(a))
    if code == codes.TAN:
        value, error = _relative(sine / cosine)
        return value, error + slack / (high(cosine) * high(cosine))
    value, error = _relative(sine if code == codes.SIN else cosine)
    return value, error + slack


@_on_demand
def _angle(code: int, a: Vector, b: Vector) -> Enclosure:
    """Find the angle of a point by turning it back through the one-word angle. Operands may be infinite."""
    if code == codes.ARCTAN2:
        y, x = a, b
    elif code == codes.ARCTAN:
        y, x = a, like(1.0, a)
    else:
        other = sqrt((-a + 1.0) * (a + 1.0))
        y, x = (a, other) if code == codes.ARCSIN else (other, a)
    guess = c_library(codes.ARCTAN2, high(y), high(x), high(y) == high(y))

    # A point at infinity, or at the origin, has the direction of one on the unit square.
    endless_y, endless_x = abs(high(y)) == math.inf, abs(high(x)) == math.inf
    origin = (high(y) == 0.0) & (high(x) == 0.0)
    y = where(endless_y | endless_x, copysign(where(endless_y, 1.0, 0.0), high(y)), y)
    x = where(endless_y | endless_x | origin, copysign(where(endless_x | origin, 1.0, 0.0), high(x)), x)

    sine, cosine = sine_and_cosine(like(guess, a))
    turn = high(y * cosine - x * sine) / fma(high(x), high(cosine), high(y) * high(sine))
    upper, lower = two_sum(guess, turn)
    # The products of a very small coordinate may underflow.
    return pair(upper, lower), fma(abs(upper), _ERROR, where(high(y) == 0.0, 0.0, 2.0**-600))


@_on_demand
def _hypot(a: Vector, b: Vector) -> Enclosure:
    left, left_error = pair_product(a, a)
    right, right_error = pair_product(b, b)
    total, error = pair_sum(left, right)
    value, root_error = pair_square_root(total)
    # A lower word can be too small beside the upper one for rounding to see it, so it never counts as exact.
    root_error = root_error + scaled_error(abs(low(value)), _ERROR)
    return value, root_error + scaled_error(left_error + right_error + error, 1.0 / high(value))


@_on_demand
def _error_function(code: int, a: Vector) -> Enclosure:
    """Find erf or erfc as a whole number beside whichever of the two is small."""
    sign = copysign(1.0, high(a))
    near = abs(high(a)) < ERF_SERIES_END
    x = where(abs(high(a)) > math.sqrt(LOG_REACH), math.sqrt(LOG_REACH), _size(a))
    lead = where(near, 0.0, sign)
    rest = like(0.0, a)
    if any_of(near):
        rest = erf_near_zero(a)
    if any_of(~near):
        rest = where(near, rest, scaled(erfc(x), -sign))

    value, error = _beside(like(lead, a), rest) if code == codes.ERF else _beside(like(1.0 - lead, a), -rest)
    return value, fma(0.25 * _ERROR * high(x) * high(x), abs(high(rest)), error)


@_on_demand
def _from_gamma(code: int, a: Vector) -> Enclosure:
    value, size = gammaln(a) if code == codes.GAMMALN else digamma(a)
    return value, 0.5 * _ERROR * size


@_on_demand
def _remainder(a: Vector, b: Vector) -> Enclosure:
    """Subtract a whole multiple of b, and show that it was the right one."""
    x, y = _size(a), _size(b)
    multiple, dropped = pair_product(_whole(codes.FLOOR, x / y), y)
    value, more = pair_sum(x, -multiple)
    error = dropped + more
    right = (high(value) >= 2.0 * error) & (high(y - value) > 2.0 * error)
    return where(x < y, a, _signed(value, a)), where(x < y, 0.0, where(right, error, math.inf))


@jitable
def _whole(code: int, a: Vector) -> Vector:
    """Round a pair to a whole number. The lower word matters only where the upper one is whole, or a tie."""
    sign = copysign(1.0, high(a)) if code == codes.TRUNC else like(-1.0 if code == codes.CEIL else 1.0, high(a))
    upper, lower = sign * high(a), sign * low(a)
    if code == codes.RINT:
        tie = (abs(upper - rint(upper)) == 0.5) & (lower != 0.0)
        whole = where(tie, upper + copysign(0.5, lower), rint(upper))
        odd = rint(0.5 * upper) != 0.5 * upper
        rest = where(odd & (abs(lower) == 0.5), lower + lower, rint(lower))
    else:
        whole, rest = floor(upper), floor(lower)
    upper, lower = two_sum(whole, where(whole == upper, rest, 0.0))
    return pair(sign * upper, sign * lower)
