"""An operation's result cut towards zero, and whether the cut dropped anything.

MPFR gives both for binary operands. Here they are also found for rationals that no binary format holds.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import gmpy2
from gmpy2 import mpfr, mpq

from fixedwalk.arithmetic.wide.numbers import ONE, Number, exact_number, nearest_context, truncating_context
from fixedwalk.support.errors import InputError

__all__ = ["MOST_BITS", "enclosure", "exact_result", "mpfr_function", "truncated"]

_METHODS = {
    "root": "rootn",
    "power": "pow",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
#: These have exact results, of at most one bit more than their operand.
_EXACT_METHODS = {"absolute": "abs", "floor": "rint_floor", "ceil": "rint_ceil", "rint": "rint", "trunc": "rint_trunc"}
_RATIONAL: dict[str, Callable[..., Any]] = {
    "convert": operator.pos,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}
#: Wrapping and exact accumulators need every bit of a result, up to this many.
MOST_BITS = 1 << 17


def mpfr_function(name: str, context: Any) -> Callable[..., Number]:
    """Return an operation as a context rounds it. The ``rc`` of a result tells whether that changed it."""
    # `context.plus` may return its operand, with the ``rc`` of whatever made that.
    convert = functools.partial(context.mul, ONE)
    if name == "convert":
        return convert
    if name == "gammaln":
        # SciPy's value at −∞ is −∞, and MPFR's is +∞.
        return lambda x: convert(x) if gmpy2.is_infinite(x) else context.lgamma(x)[0]
    if name in _EXACT_METHODS:
        return lambda x: convert(_exact_function(name, x, context.precision))
    function: Callable[..., Number] = getattr(context, _METHODS.get(name, name))
    return function


def _exact_function(name: str, x: Number, precision: int) -> Number:
    if type(x) is mpq:
        precision += x.numerator.bit_length() + x.denominator.bit_length()
        x = mpfr(x, 0, nearest_context(precision))
    return getattr(nearest_context(x.precision + 1), _EXACT_METHODS[name])(x)


def truncated(name: str, operands: tuple[Any, ...], context: Any) -> tuple[Number, bool]:
    """Return an operation's result towards zero, and whether that dropped anything."""
    if mpq in map(type, operands):
        return _truncated_rational(name, operands, context)
    value = mpfr_function(name, context)(*operands)
    return value, value.rc != 0


def enclosure(name: str, operands: tuple[Any, ...], precision: int) -> tuple[Number, Number]:
    """Return an operation's result rounded down and rounded up to so many bits."""
    context = truncating_context(precision)
    value, inexact = truncated(name, operands, context)
    if not inexact:
        return value, value
    if gmpy2.is_signed(value):
        return context.next_below(value), value
    return value, context.next_above(value)


def exact_result(name: str, operands: tuple[Any, ...]) -> Number:
    """Add or multiply with no rounding at all."""
    if mpq in map(type, operands) and (exact := _rational_result(name, operands)) is not None:
        return exact_number(exact)
    precision = 256
    while precision <= MOST_BITS:
        value, inexact = truncated(name, operands, truncating_context(precision))
        if not inexact:
            return value
        precision *= 2
    raise InputError(f"an exact sum would need over {MOST_BITS:,} bits; give the accumulator a format.")


def _rational_result(name: str, operands: tuple[Any, ...]) -> Any:
    """Return the result as an ``mpq`` if it may be a binary number though an operand is not, and otherwise None."""
    if not all(map(gmpy2.is_finite, operands)):
        return None
    if name in ("add", "sub") or (name in _RATIONAL and all(operands)):
        return _RATIONAL[name](*map(mpq, operands))
    if name == "fma" and (operands[2] or all(operands[:2])):
        a, b, c = map(mpq, operands)
        return a * b + c
    if name == "power" and all(operands):
        return _rational_power(*map(mpq, operands))
    return None


def _rational_power(base: Number, exponent: Number) -> Any:
    """Return a power as an ``mpq`` if it is a rational of modest size, and otherwise None."""
    power, degree = exponent.as_integer_ratio()
    if base < 0 and degree != 1:
        return None

    size = max(base.numerator.bit_length(), base.denominator.bit_length())
    if degree > size or size * abs(power) > degree * MOST_BITS:
        return None

    root = mpq(*(gmpy2.iroot(abs(part), degree)[0] for part in base.as_integer_ratio()))
    if root**degree != abs(base):
        return None
    return (root if base > 0 else -root) ** power


def _truncated_rational(name: str, operands: tuple[Any, ...], context: Any) -> tuple[Number, bool]:
    if (exact := _rational_result(name, operands)) is not None:
        value = mpfr(exact, 0, context)
        return value, mpq(value) != exact

    # Squeeze each rational between binary numbers, with no whole number between them. The results then meet.
    precision = context.precision + max(abs(x.numerator).bit_length() for x in operands if type(x) is mpq)
    limit = 4 * precision + MOST_BITS
    while precision <= limit:
        precision *= 2
        sides = [gmpy2.context(precision=precision, round=way) for way in (gmpy2.RoundDown, gmpy2.RoundUp)]
        choices = [[mpfr(x, 0, side) for side in sides] if type(x) is mpq else [x] for x in operands]
        corners = [truncated(name, corner, context) for corner in itertools.product(*choices)]
        values, dropped = zip(*corners, strict=True)
        if all(map(gmpy2.is_nan, values)) or all(value == values[0] for value in values):
            return values[0], any(dropped)
    raise InputError(f"{name} of these rationals is too near a rounding boundary to call; round them first.")
