"""Products and sums to nearest-even in a few instructions, for inner loops on one word.

Nothing here tests a value or counts an overflow. A loop notes every result in a running peak, and asks at its end::

    if is_quick(ar, row):
        quick = quick_rule(ar, row)
        peak = no_peak()
        for ...:
            product = quick_product(quick, a, b)
            total = quick_sum(quick, total, product)
            peak = quick_peak(quick, quick_peak(quick, peak, product), total)
        if quick_failed(quick, peak):
            ...  # Do it again by `multiply` and `add`.

If the loop has not failed, every result has the bits that those two give, and none of them overflowed.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from fixedwalk.arithmetic.simd.lanes import (
    EXPONENT_FIELD,
    Vector,
    as_float,
    as_words,
    copysign,
    fma,
    larger_unsigned,
    maximum,
    rarely,
    usually,
    where,
)
from fixedwalk.support.jit import compiled_form, inlined

__all__ = [
    "QuickRule",
    "is_quick",
    "no_peak",
    "out_of_range",
    "quick_failed",
    "quick_peak",
    "quick_product",
    "quick_rule",
    "quick_sum",
]

#: Next to this many grid steps, float64's own grid is the format's.
_STEPS = 1.5 * 2.0**52


class QuickRule(NamedTuple):
    """The scalars of a rule that an inner loop keeps in registers."""

    floating: bool
    #: `_STEPS` of the least step.
    least_shift: float
    #: What turns the bits of a power of two into those of `_STEPS` of the step in its binade.
    shift_offset: int
    #: 2**(53 − precision) + 1.
    splitter: float
    #: The bits of a result that are compared with the largest value.
    size_mask: int
    top: float
    #: Smaller results are flushed to zero.
    least_kept: float


def is_quick(ar: Any, row: int) -> bool:
    """Tell whether `quick_product` and `quick_sum` both serve a row. In Python they never do.

    The rule must be ``nearest-even`` and `aligned`, with at most 50 bits in fixed point or 26 in floating point.
    """
    return False


compiled_form(is_quick)(lambda ar, row: lambda ar, row: ar.rules[row].quick != 0)


@inlined
def quick_rule(ar: Any, row: int) -> QuickRule:
    """Read a row's rule. Call this before the loop: a store inside it would make the compiler read memory again."""
    rule = ar.rules[row]
    shift_offset = (52 << 52) + (1 << 51) - rule.shift
    least_shift = rule.step * _STEPS
    floating = rule.floating != 0
    return QuickRule(floating, least_shift, shift_offset, rule.splitter, rule.size_mask, rule.top, rule.least_kept)


@inlined
def _flushed(quick: QuickRule, result: Vector) -> Vector:
    if usually(quick.least_kept == 0.0):
        return result
    return where(abs(result) < quick.least_kept, result * 0.0, result)


@inlined
def quick_product(quick: QuickRule, a: Vector, b: Vector) -> Vector:
    """Return [a·b] if that is in range. The operands need not lie on the grid.

    One fma adds the exact product to a number whose last bit is the grid step, so the processor does the rounding.
    The test for floating point is the same throughout a loop, and the compiler moves it out.
    """
    if not quick.floating:
        return fma(a, b, quick.least_shift) - quick.least_shift
    product = a * b
    shift = maximum(as_float((as_words(product) & EXPONENT_FIELD) + quick.shift_offset), quick.least_shift)
    return _flushed(quick, copysign(fma(a, b, shift) - shift, product))


@inlined
def quick_sum(quick: QuickRule, a: Vector, b: Vector) -> Vector:
    """Return [a + b] if that is in range. Both operands must lie on the grid.

    In fixed point the sum is exact. In floating point Veltkamp's splitting rounds it to the format's precision, with
    ties to even. A subnormal sum is exact and short, so it stays as it is.
    """
    total = a + b
    if not quick.floating:
        return total
    spread = total * quick.splitter
    return _flushed(quick, spread - (spread - total))


@inlined
def no_peak() -> Vector:
    """Return the peak of no results."""
    return as_words(0.0)


@inlined
def quick_peak(quick: QuickRule, peak: Vector, result: Vector) -> Vector:
    """Note a result in a running peak. Sizes are compared as words, so that NaN is the largest and stays."""
    return larger_unsigned(peak, as_words(result) & quick.size_mask)


@inlined
def _beyond(quick: QuickRule, peak: Vector) -> Vector:
    return larger_unsigned(peak, as_words(quick.top)) != as_words(quick.top)


@inlined
def quick_failed(quick: QuickRule, peak: Vector) -> bool:
    """Tell whether a noted result in any lane was NaN, larger in size than the largest value, or wrongly negative."""
    return rarely(_beyond(quick, peak))


@inlined
def out_of_range(quick: QuickRule, result: Vector) -> Vector:
    """Tell in which lanes one result would make `quick_failed` true."""
    return _beyond(quick, as_words(result) & quick.size_mask)
