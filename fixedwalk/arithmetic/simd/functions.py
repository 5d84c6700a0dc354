"""Correctly rounded functions on vectors of one word or two.

A function is first estimated in one word. If its error leaves the rounding open, it is found again in two words,
and only what those leave open is doubted. Exact results and results just beside a boundary, which no bound on a
relative error could decide, are recognised as such.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.arithmetic.simd import function_codes as codes
from fixedwalk.arithmetic.simd.correct_rounding import confined, counted, doubted, is_extreme, on_grid, try_enclosed
from fixedwalk.arithmetic.simd.double_word import pair_sum
from fixedwalk.arithmetic.simd.elementary import log
from fixedwalk.arithmetic.simd.function_codes import BINARY_FUNCTIONS, FUNCTIONS
from fixedwalk.arithmetic.simd.lanes import (
    PAIRS,
    Vector,
    any_of,
    copysign,
    high,
    like,
    low,
    maximum,
    pair,
    rarely,
    rint,
    where,
)
from fixedwalk.arithmetic.simd.one_word import error_bound, estimate
from fixedwalk.arithmetic.simd.operations import Unit
from fixedwalk.arithmetic.simd.two_words import LOG_REACH, enclosure
from fixedwalk.support.jit import compiled_form, deferred, inlined, jitable

__all__ = ["BINARY_FUNCTIONS", "FUNCTIONS", "evaluate"]

#: An unrounded result in two words errs by at most this, times 1 + its size.
_UNROUNDED_ERROR = 2.0**-99

#: Near zero a function is ``lead·(1 + coefficient·x**power)``. The lead is 1 if the first entry is, and otherwise x.
_SERIES = {
    "exp": (1, 1, 1),
    "exp2": (1, math.log(2), 1),
    "erfc": (1, -2 / math.sqrt(math.pi), 1),
    "cos": (1, -1 / 2, 2),
    "cosh": (1, 1 / 2, 2),
    "expm1": (0, 1 / 2, 1),
    "log1p": (0, -1 / 2, 1),
    **dict.fromkeys(("sin", "arcsinh"), (0, -1 / 6, 2)),
    **dict.fromkeys(("sinh", "arcsin"), (0, 1 / 6, 2)),
    **dict.fromkeys(("tan", "arctanh"), (0, 1 / 3, 2)),
    **dict.fromkeys(("tanh", "arctan"), (0, -1 / 3, 2)),
}
_NEAR_ZERO = np.array([_SERIES.get(name, (0, math.nan, 1)) for name in FUNCTIONS])
_BINARY = np.array([name in BINARY_FUNCTIONS for name in FUNCTIONS])


def evaluate(ar: Unit, row: int, code: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    """Return ``FUNCTIONS[code]`` of a, or of a and b for the `BINARY_FUNCTIONS`, rounded once by the row's rule.

    Under an unrounded rule the result has the carrier's accuracy, and one word then never doubts. Special values are
    those of NumPy and SciPy. No lane's result depends on another lane, and spare lanes (see `counted`) are skipped.

    Operands may have any size. Doubts remain for results that two words cannot tell from a boundary, and for those
    beyond e**±550 that the format holds or that must wrap. They also remain where one word is not enough and an
    operand `is_extreme`, or is beyond 2**44 in sin, cos or tan.
    """
    name = FUNCTIONS[code]
    return ar.apply(name, row, (a, b) if name in BINARY_FUNCTIONS else (a,), noise)


def _evaluate_single(ar: Unit, row: int, code: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    rule = ar.rules[row]
    x = estimate(code, a, b, counted(ar))
    if rule.rounds:
        result, sure = try_enclosed(rule, x, error_bound(code, x), noise)
        if not rarely(counted(ar) & ~sure):
            return result
        # NaN is exact, and so is the infinity at a pole or at infinity. Any other has only overflowed float64.
        size = abs(a)
        special = (x != x) | ((abs(x) == math.inf) & ((size == 0.0) | (size == 1.0) | (size == math.inf)))
        if rule.keeps_specials and not any_of(counted(ar) & ~sure & ~special):
            return where(special, x, result)
    elif code != codes.DIGAMMA:
        return x
    return high(_carefully(ar, row, code, pair(a, 0.0), pair(b, 0.0), x, noise, True))


def _evaluate_pair(ar: Unit, row: int, code: int, a: Vector, b: Vector, noise: Vector) -> Vector:
    return _carefully(ar, row, code, a, b, estimate(code, high(a), high(b), counted(ar)), noise, False)


@compiled_form(evaluate)
def _compile_evaluate(*kinds: Any) -> Callable[..., Any]:
    return _evaluate_pair if kinds[3] == PAIRS else _evaluate_single


@deferred(PAIRS)
def _carefully(ar: Unit, row: int, code: int, a: Vector, b: Vector, x: Vector, noise: Vector, single: bool) -> Vector:
    """Do as `evaluate` on pairs, given the `estimate` x from their upper words. `single` asks for one word.

    Each lane takes the first of these that serves: a result far out of range, an exact one, a series, one word, two.
    An infinite error marks a lane that none has served.
    """
    rule = ar.rules[row]
    b = b if _BINARY[code] else like(1.0, a)
    short = (low(a) == 0.0) & (low(b) == 0.0)
    # Only the estimate takes extreme operands.
    safe = ~(is_extreme(a) | is_extreme(b))

    growth = where(safe, _growth(code, a, b), math.nan)
    within_reach = ~(abs(growth) > LOG_REACH)
    # A power of a negative base has a value and a sign only if the exponent is whole.
    signed = (x == x) & ((high(a) > 0.0) | (low(b) == 0.0))
    tiny = signed & (growth < rule.log_tiny)
    huge = signed & (growth > rule.log_huge)

    exact = (_is_exact(code, a, b, x, short) & within_reach & safe) | ((x != x) & short)
    value = pair(x, 0.0)
    error = where(exact, 0.0, where(short & within_reach, error_bound(code, x), math.inf))

    series, series_error, near = _near_zero(code, a)
    near = near & safe & ~exact
    undecided = counted(ar) & safe & within_reach & ~(tiny | huge | exact | near)
    if rule.rounds:
        undecided = undecided & ~try_enclosed(rule, x, error, noise)[1]
    value = where(near, series, value)
    error = where(near, series_error, error)

    if any_of(undecided):
        wide, wide_error = enclosure(code, where(undecided, a, 1.0), where(undecided, b, 1.0))
        better = undecided & (abs(high(wide)) < math.inf) & (wide_error < error)
        zero = copysign(0.0, high(a) if code >= codes.FMOD and code != codes.ABSOLUTE else x)
        value = where(better, where(high(wide) == 0.0, zero, wide), value)
        error = where(better, wide_error, error)

    size = abs(high(value))
    huge = huge | ((size - error > rule.huge) & (size < math.inf))
    value = where(huge | tiny, copysign(where(huge, math.inf, 0.0), high(value)), value)
    error = where(huge | tiny, 0.0, error)
    if rule.rounds:
        return _rounded(ar, row, value, error, tiny, huge, noise)

    # A result below two words' reach is within the absolute error that the carrier allows.
    accurate = (error < _UNROUNDED_ERROR * (1.0 + size)) | (error == 0.0) | (signed & (growth < -LOG_REACH))
    return doubted(ar, ~accurate, value) if any_of(~accurate) and not single else value


@jitable
def _rounded(ar: Unit, row: int, value: Vector, error: Vector, tiny: Vector, huge: Vector, noise: Vector) -> Vector:
    """Round a pair. Where it is `tiny` or `huge`, a zero or an infinity stands for a number far out of range."""
    rule = ar.rules[row]
    unknown = ~(error < math.inf)
    value = where(tiny, copysign(rule.step * 2.0**-50, high(value)), where(unknown, 0.0, value))
    result, doubts = on_grid(rule, value, where(unknown, 0.0, error), noise)

    # The rule's step stops short of float64's subnormal numbers. A least value beyond those is zero here.
    raised = tiny & (high(result) != 0.0)
    result = where(raised, copysign(rule.least, high(value)), result)
    doubts = doubts | unknown | (raised & (high(result) == 0.0))
    return confined(ar, row, result, huge | (abs(high(value)) < math.inf), doubts)


@inlined
def _growth(code: int, a: Vector, b: Vector) -> Vector:
    """Return the logarithm of a result's size, to within 1, where it may underflow or overflow, and NaN elsewhere."""
    x = high(a)
    if code == codes.EXP:
        growth = x
    elif code == codes.EXP2:
        growth = x * math.log(2)
    elif code == codes.EXPM1:
        growth = maximum(x, 0.0)
    elif code == codes.SINH or code == codes.COSH:
        growth = abs(x)
    elif code == codes.ERFC:
        growth = -x * maximum(x, 0.0) - 2.5
    elif code == codes.POWER:
        growth = high(b) * where((x != 0.0) & (abs(x) < math.inf), log(abs(x)) + low(a) / x, math.nan)
    else:
        return like(math.nan, x)
    # These formulas hold only far from zero.
    return where((abs(growth) > 8.0) & (abs(growth) < math.inf), growth, math.nan)


@inlined
def _is_exact(code: int, a: Vector, b: Vector, x: Vector, short: Vector) -> Vector:
    """Tell where the estimate x is the exact result, given that this neither underflows nor overflows float64.

    In the `short` lanes the operands have no lower words.
    """
    upper = high(a)
    finite = abs(x) < math.inf
    if code >= codes.FMOD:
        return short | ~finite
    if code in (codes.GAMMALN, codes.DIGAMMA):
        return short & ~finite

    zero_operand = (upper == 0.0) | (high(b) == 0.0)
    special_operand = zero_operand | ~((abs(upper) < math.inf) & (abs(high(b)) < math.inf))
    # A lower word can move an operand across an edge of the domain: ±1, or a whole exponent of a negative base.
    on_edge = (abs(upper) == 1.0) & (low(a) != 0.0)
    if code == codes.POWER:
        nearly_whole = (low(b) != 0.0) & (rint(high(b)) == high(b)) & ~(upper > 0.0)
        return (x != x) | (special_operand & ~on_edge & ~nearly_whole)

    exact = ~finite | (x == 0.0)
    if code == codes.HYPOT:
        return exact | (short & zero_operand)
    if code in (codes.ARCSIN, codes.ARCCOS, codes.ARCTAN, codes.ARCTAN2):
        # Their other special values are multiples of π/4.
        return exact & ~on_edge
    return (exact | special_operand) & ~on_edge


@inlined
def _near_zero(code: int, a: Vector) -> tuple[Vector, Vector, Vector]:
    """Return two terms of a function's series, a bound on their error, and where the second is beyond one word."""
    x = high(a)
    ratio = _NEAR_ZERO[code, 1] * (x * x if _NEAR_ZERO[code, 2] == 2.0 else x)
    lead = like(1.0, a) if _NEAR_ZERO[code, 0] else a
    # Only the sign of a still smaller term matters, and this one cannot underflow.
    correction = high(lead) * copysign(maximum(abs(ratio), 2.0**-500), ratio)
    value, dropped = pair_sum(lead, like(correction, a))
    return value, dropped + abs(correction) * 2.0**-49, abs(ratio) < 2.0**-56
