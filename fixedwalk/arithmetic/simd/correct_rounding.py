"""Correct rounding on vectors.

A result arrives as a float64 and what that left out, so nothing is rounded twice. Most results lie well
inside a rounding interval and inside the format's range, and take a dozen instructions. The rest go through
`settle`. What that cannot prove either is marked *in doubt*, and the caller redoes it with more bits.

Operands must be zero, not finite, or between `SAFE_LEAST` and its reciprocal in size.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import Format
from fixedwalk.arithmetic.modes import OVERFLOW_MODES
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.simd.double_word import two_sum
from fixedwalk.arithmetic.simd.lanes import (
    EXPONENT_FIELD,
    PAIRS,
    WIDTH,
    Vector,
    any_of,
    as_float,
    as_words,
    ceil,
    copysign,
    floor,
    fma,
    high,
    low,
    maximum,
    minimum,
    pair,
    rarely,
    rint,
    usually,
    where,
)
from fixedwalk.arithmetic.simd.memory import load, load_row, store
from fixedwalk.arithmetic.simd.records import MODES
from fixedwalk.support.jit import deferred, inlined, jitable

__all__ = [
    "DOUBT",
    "DOWN",
    "SAFE_LEAST",
    "UNROUNDED_MODE",
    "Registers",
    "confined",
    "counted",
    "doubted",
    "is_extreme",
    "is_tame",
    "on_grid",
    "registers_for",
    "round_enclosed",
    "round_single",
    "rule_records",
    "settle",
    "try_enclosed",
]

NEAREST_EVEN, DOWN, UP, TOWARD_ZERO, ODD = map(MODES.index, ("nearest-even", "down", "up", "toward-zero", "odd"))
STOCHASTIC, EXACT_MODE, UNROUNDED_MODE = map(MODES.index, ("stochastic", "exact", "unrounded"))
_WRAP, _IEEE, _TO_ZERO = map(OVERFLOW_MODES.index, ("wrap", "ieee", "saturate-zero"))

#: Products of two operands, and their residuals, stay normal float64 numbers down to this size.
SAFE_LEAST = 2.0**-400
#: The bits of the NaN that stands for a value in doubt.
DOUBT = 0x7FF8_0000_0000_D0B7

_ONE = 1023 << 52
_LANE_NUMBERS = np.arange(WIDTH, dtype=np.float64)[None]


class Registers(NamedTuple):
    """The compiled arithmetic: one rule per row, and where to count.

    ``tally[row]`` counts that row's overflows and ``tally[-1]`` the doubts, in the columns from `start` on.
    """

    rules: NDArray[Any]
    tally: NDArray[np.uint32]
    start: int


@inlined
def registers_for(rules: NDArray[Any], tally: NDArray[np.uint32], remaining: int) -> Registers:
    """Count in the last columns of a tally of one vector, so that the lanes past the `remaining` values fall off it."""
    return Registers(rules, tally, max(WIDTH - remaining, 0))


@functools.lru_cache(maxsize=256)
def rule_records(*roundings: Rounding) -> NDArray[Any]:
    """Lay out rounding rules as kernels read them."""
    return np.concatenate([rounding.record for rounding in roundings])


def is_tame(format: Format) -> bool:
    """Tell whether no value of a format `is_extreme`."""
    return max(-format.least_exponent, format.top_exponent) <= -math.log2(SAFE_LEAST)


@inlined
def is_extreme(x: Vector) -> Vector:
    """Tell where a finite number is too large or too small for its residuals to be exact."""
    size, rest = abs(high(x)), abs(low(x))
    tiny = ((size < SAFE_LEAST) & (size != 0.0)) | ((rest < SAFE_LEAST) & (rest != 0.0))
    return tiny | ((size > 1 / SAFE_LEAST) & (size < math.inf))


@inlined
def counted(ar: Registers) -> Vector:
    """Tell which lanes have a column in the tally. The others are spare, and their results mean nothing."""
    return load_row(_LANE_NUMBERS, 0) < ar.tally.shape[1] - ar.start


@inlined
def _grid(rule: Any, x: Vector) -> tuple[Vector, Vector]:
    """Return the grid step at `x`, and its reciprocal."""
    # Below the normal range the subtraction leaves zero or a negative number, which loses to the least step.
    step = maximum(as_float((as_words(x) & EXPONENT_FIELD) - rule.shift), rule.step)
    return step, as_float(2 * _ONE - as_words(step))


@inlined
def _draw(rule: Any, noise: Vector) -> Vector:
    """Return the leading random bits of 32-bit words as fractions in [0, 1)."""
    return as_float(((noise & rule.noise_mask) << 20) | _ONE) - 1.0


@inlined
def _whole(rule: Any, t: Vector, sign: Vector) -> Vector:
    """Round to a whole number, in a mode that is not stochastic, a part of a number with the given sign."""
    mode = rule.mode
    if mode == NEAREST_EVEN:
        return rint(t)
    if rule.moves_ties:
        return where(abs(t - rint(t)) == 0.5, t + fma(copysign(1.0, sign), rule.tie_outward, rule.tie_upward), rint(t))
    if mode == ODD:
        return floor(0.5 * t) + ceil(0.5 * t)
    if mode == TOWARD_ZERO:
        return where(sign < 0.0, ceil(t), floor(t))
    return floor(t) if mode == DOWN else ceil(t)


@inlined
def _zero_like(rule: Any, x: Vector) -> Vector:
    """Return the zero that stands for a number below the rule's `least_kept`."""
    return fma(x, 0.0, rule.zero)


@inlined
def _without_small(rule: Any, result: Vector) -> Vector:
    """Flush a subnormal result, or take the sign from a zero, if the rule says to."""
    if usually(rule.least_kept == 0.0):
        return result
    return where(abs(result) < rule.least_kept, _zero_like(rule, result), result)


@inlined
def _count(ar: Registers, slot: int, events: Vector) -> None:
    store(ar.tally, slot, ar.start, load(ar.tally, slot, ar.start) + where(events, as_words(0.0) + 1, 0))


@inlined
def doubted(ar: Registers, doubts: Vector, value: Vector) -> Vector:
    """Mark and count the lanes that must be redone with more bits."""
    _count(ar, len(ar.tally) - 1, doubts)
    return where(doubts, as_float(DOUBT), value)


@jitable
def _round_point(rule: Any, x: Vector, shift: Vector, noise: Vector) -> Vector:
    """Round ``x + shift`` exactly onto a grid without ends. A zero in floating point keeps the sign of x."""
    upper, lower = two_sum(x, shift)
    # A power of two less a little lies in the binade below.
    inward = (lower != 0.0) & ((lower < 0.0) ^ (upper < 0.0))
    step, inverse = _grid(rule, where(inward, upper * (1.0 - 2.0**-53), upper) if rule.floating else upper * 0.0)
    # Take out even whole numbers, which leaves parity and ties as they were, until one word holds the rest.
    t = upper * inverse
    most = 2.0 * rint(0.5 * t)
    rest, tail = two_sum(t - most, lower * inverse)
    more = 2.0 * rint(0.5 * rest)
    rest, tail = two_sum(rest - more, tail)
    # Round the rest to odd: it then lies on the same side of every boundary as the exact value.
    words = as_words(rest)
    rest = as_float(where(tail != 0.0, where((tail < 0.0) ^ (rest < 0.0), words - 1, words) | 1, words))
    if rule.mode == STOCHASTIC:
        whole = floor(rest)
        whole = where(rest >= whole + (1.0 - _draw(rule, noise)), whole + 1.0, whole)
    else:
        whole = _whole(rule, rest, upper)
    total, tail = two_sum(most, more + whole)
    result = where(total == 0.0, x * 0.0, total * step) if rule.floating else fma(total, step, 0.0)
    return pair(result, tail * step)


@jitable
def on_grid(rule: Any, value: Vector, error: Vector, noise: Vector) -> tuple[Vector, Vector]:
    """Round a pair that is within `error` of the exact result onto a grid without ends. Also return the doubts."""
    upper, lower = high(value), low(value)
    finite = abs(upper) < math.inf
    # The margin also covers the rounding of `lower ± margin`, and stays large enough to be counted in steps.
    margin = where(error == 0.0, 0.0, fma(abs(upper), 2.0**-900, 2.0 * error + abs(lower) * 2.0**-51))
    result = _round_point(rule, upper, lower - margin, noise)
    doubts = ~(margin < math.inf)
    if any_of(margin != 0.0):
        doubts = doubts | (result != _round_point(rule, upper, lower + margin, noise))
        if rule.floating:
            # Both ends may round to zero and still disagree about its sign.
            doubts = doubts | ((abs(upper) <= margin) & (margin != 0.0))
    return where(finite, result, pair(upper, 0.0)), doubts & finite


@jitable
def confined(ar: Registers, row: int, result: Vector, finite: Vector, doubts: Vector) -> Vector:
    """Bring a pair on the grid into the format's range, and count. `finite` tells where the exact result is."""
    rule = ar.rules[row]
    upper = high(result)
    top, bottom = pair(rule.top, rule.top_low), pair(rule.bottom, rule.bottom_low)
    above, below = top < result, result < bottom
    overflowed = above | below
    if not rule.has_nan and not rule.lenient:
        doubts = doubts | (upper != upper)
    if rule.least_kept:
        small = (result < pair(rule.least_kept, 0.0)) & (pair(-rule.least_kept, 0.0) < result)
        result = where(small, pair(_zero_like(rule, upper), 0.0), result)
    if rule.overflow == _WRAP:
        # With whole numbers of steps below 2**52 every operation here is exact. An infinity becomes NaN.
        period = rule.top - rule.bottom + rule.step
        too_far = overflowed & ~(abs(upper) + period < rule.step * 2.0**52)
        doubts = doubts | (too_far & finite if rule.lenient else too_far)
        turns = floor((upper - rule.bottom) / period)
        result = where(overflowed, pair(upper - turns * period, 0.0), result)
    elif rule.overflow == _IEEE:
        # Infinity is a value of such a format, and modes that round inward stop at the largest number.
        overflowed = overflowed & finite if rule.beyond == math.inf else overflowed
        inward = rule.mode == TOWARD_ZERO or rule.mode == ODD
        stop_above = inward or rule.mode == DOWN
        stop_below = inward or rule.mode == UP
        beyond = pair(copysign(rule.beyond, upper), 0.0)
        result = where(above, where(finite, top, beyond) if stop_above else beyond, result)
        result = where(below, where(finite, bottom, beyond) if stop_below else beyond, result)
    elif rule.overflow == _TO_ZERO:
        result = where(overflowed, 0.0, result)
    else:
        result = where(above, top, where(below, bottom, result))
    if any_of(overflowed):
        if rule.clipped:
            # The format's largest value is beyond float64's.
            doubts = doubts | (overflowed & (abs(high(result)) < math.inf))
        _count(ar, row, overflowed & ~doubts)
    return doubted(ar, doubts, result) if any_of(doubts) else result


@deferred(PAIRS)
def settle(ar: Registers, row: int, value: Vector, error: Vector, noise: Vector) -> Vector:
    """Round a pair that is within `error` of the exact result, with every overflow mode and special value."""
    rule = ar.rules[row]
    finite = abs(high(value)) < math.inf
    if rule.mode == EXACT_MODE:
        return doubted(ar, (error != 0.0) & finite, value)
    result, doubts = on_grid(rule, value, error, noise)
    return confined(ar, row, result, finite, doubts)


@inlined
def _attempt(rule: Any, x: Vector, noise: Vector) -> tuple[Vector, Vector, Vector]:
    """Round a float64. Also return its distance from a boundary, in steps, and the step's reciprocal."""
    step, inverse = _grid(rule, x) if rule.floating else (high(rule.step), high(rule.inverse))
    t = x * inverse
    if usually(rule.mode == NEAREST_EVEN):
        whole = rint(t)
        gap = 0.5 - abs(t - whole)
    elif usually(rule.mode == STOCHASTIC):
        t = t + _draw(rule, noise)
        whole = floor(t)
        gap = abs(t - rint(t))
    else:
        whole = _whole(rule, t, t)
        gap = 0.5 * abs((t + t) - rint(t + t))
    return copysign(whole * step, x) if rule.floating else fma(whole, step, 0.0), gap, inverse


@inlined
def _room(rule: Any, x: Vector) -> Vector:
    """Return a large number where x is well inside the format's range, and a negative one or NaN elsewhere."""
    return fma(abs(x - rule.middle) if rule.middle else abs(x), rule.steepness, 2.0**60)


@inlined
def round_single(ar: Registers, row: int, x: Vector, rest: Vector, fuzz: float, noise: Vector) -> Vector:
    """Round ``x + rest``, where x is the nearest float64 and `rest` has relative error at most `fuzz`.

    Rounding is monotonic, so `rest` matters only where x itself lies on a boundary.
    """
    rule = ar.rules[row]
    if not rule.rounds:
        if usually(rule.mode == UNROUNDED_MODE):
            return x
        return high(settle(ar, row, pair(x, 0.0), abs(rest), noise))
    result, gap, inverse = _attempt(rule, x, noise)
    # Almost every vector passes the first test or, where exact ties are common, the second.
    if usually(not any_of(~(minimum(gap, _room(rule, x)) > rule.reach))):
        return result
    near = gap <= 4.0 * abs(rest) * inverse if rule.mode == STOCHASTIC else (gap == 0.0) & (rest != 0.0)
    if rarely(near | ~((result <= rule.top) & (result >= rule.bottom))):
        return high(settle(ar, row, pair(x, rest), abs(rest) * fuzz, noise))
    return _without_small(rule, result)


@inlined
def try_enclosed(rule: Any, x: Vector, error: Vector, noise: Vector) -> tuple[Vector, Vector]:
    """Round a value known to lie within `error` of the float64 x. Also tell where the result is sure and in range."""
    result, gap, inverse = _attempt(rule, x, noise)
    # The factor covers the finer grid below a power of two, and the rounding of the gap itself.
    return _without_small(rule, result), minimum(gap, _room(rule, x)) > error * (4.0 * inverse)


@inlined
def round_enclosed(ar: Registers, row: int, x: Vector, error: Vector, noise: Vector) -> Vector:
    """Round a value known only to lie within `error` of the float64 x."""
    rule = ar.rules[row]
    if not rule.rounds:
        return x
    result, sure = try_enclosed(rule, x, error, noise)
    if rarely(~sure):
        return high(settle(ar, row, pair(x, 0.0), error, noise))
    return result
