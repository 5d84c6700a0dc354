"""Small pieces of arithmetic as someone might write them, each right or with one planted bug."""

import math
from fractions import Fraction

import numpy as np


def to_half(x, *, buggy):
    with np.errstate(over="ignore"):
        return float(np.float16(np.float32(x) if buggy else x))


def divide(a, b, *, buggy):
    """Division in Q8.24."""
    steps = Fraction(a) / Fraction(b) * 2**24
    return min(max(math.trunc(steps) if buggy else round(steps), -(2**31)), 2**31 - 1) / 2**24


def multiply(a, b, *, buggy):
    """Multiplication in Q8.24. The bug sends ties up."""
    steps = Fraction(a) * Fraction(b) * 2**24
    return min(max(math.floor(steps + Fraction(1, 2)) if buggy else round(steps), -(2**31)), 2**31 - 1) / 2**24


def to_single(x, *, buggy):
    """Rounding to float32. The bug masks a subnormal's significand after rounding it up."""
    if abs(x) >= 2.0**-126:
        with np.errstate(over="ignore"):
            return float(np.float32(x))
    significand = round(abs(x) * 2.0**149)
    return math.copysign((significand & 0x7FFFFF if buggy else significand) * 2.0**-149, x)


def multiply_singles(a, b, *, buggy):
    return to_single(a * b, buggy=buggy)


def in_polytope(x, *, buggy):
    """Membership of the triangle x ≥ 0, y ≥ 0, 2x + 3y ≤ 3. The bug leaves out the slanted side."""
    level = 2 * x[0] + 3 * x[1]
    return min(x) >= 0 and (level < 3 if buggy else level <= 3)


def in_ball(x, *, buggy):
    return x @ x < 1 if buggy else x @ x <= 1
