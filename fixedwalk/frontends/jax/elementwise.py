"""The primitives that work entry by entry."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from fixedwalk.frontends.jax.integers import narrowed, on_integers, unsigned_bits, whole
from fixedwalk.frontends.jax.lowering import Call, rule
from fixedwalk.frontends.jax.values import (
    Value,
    entrywise,
    held_as,
    is_constant,
    is_known,
    selected,
)
from fixedwalk.frontends.tracing.arrays import BOOLEAN, REAL
from fixedwalk.frontends.tracing.elementwise import (
    arithmetic,
    compare,
    exact_function,
    exactly,
    function,
    noted,
    root,
    where,
)
from fixedwalk.frontends.tracing.formulas import magnitude, stored_real
from fixedwalk.frontends.tracing.protocol import IMPLEMENTATIONS
from fixedwalk.ir.instructions import Op, Rounds

__all__ = ["binary"]

_TESTS = {"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal"}
_SWAPPED = {"gt": "lt", "ge": "le"}
_ARITHMETIC = {"add": Op.ADD, "sub": Op.SUB, "mul": Op.MUL, "div": Op.DIV}
_FUNCTIONS = {
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log1p", "log2", "erf", "erfc", "digamma")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "lgamma": "gammaln",
}
#: Winitzki's constant, with which a closed form gives the inverse of erf within 0.2%. Four Newton steps follow.
_WINITZKI = 0.147


def _arithmetic(name: str, a: Value, b: Value) -> Value:
    """As XLA does, leave out what adds 0 or multiplies by 1."""
    neutral = 0 if name in ("add", "sub") else 1
    if is_constant(b, neutral):
        return a
    if name in ("add", "mul") and is_constant(a, neutral):
        return b
    return arithmetic(_ARITHMETIC[name], a, b)


def _compared(name: str, a: Value, b: Value) -> Value:
    """Compare exactly. A pair parts if its sides differ here, unless this only asks for NaN or an infinity."""
    if is_known(a, b):
        return getattr(np, name)(a, b)
    truths = compare(name, a, b)
    with_itself = not (is_known(a) or is_known(b)) and np.array_equal(a.cells, b.cells)
    return truths if with_itself or any(is_known(x) and np.isinf(x).all() for x in (a, b)) else noted(truths)


def _on_reals(name: str, a: Value, b: Value) -> Value:
    if name in _ARITHMETIC:
        return _arithmetic(name, a, b)
    if name in _TESTS:
        return _compared(_TESTS[name], a, b)
    if name in ("min", "max"):
        extreme = f"{name}imum"
        return getattr(np, extreme)(a, b) if is_known(a, b) else IMPLEMENTATIONS[extreme](a, b)
    return function("fmod", a, b) if name == "rem" else IMPLEMENTATIONS["power"](a, b)


def binary(name: str, a: Value, b: Value, dtype: Any) -> Value:
    """Apply one of JAX's primitives of two operands, of which the first has the given type."""
    if name in _SWAPPED:
        name, a, b = _SWAPPED[name], b, a
    if held_as(dtype) == REAL:
        return entrywise(functools.partial(_on_reals, name), a, b)
    return on_integers(name, a, b, dtype)


@rule(*_ARITHMETIC, *_TESTS, *_SWAPPED, "add_any", "min", "max", "rem", "pow", "and", "or", "xor", "lt_to", "le_to")
@rule("shift_left", "shift_right_logical", "shift_right_arithmetic")
def _binary(call: Call, a: Value, b: Value) -> Value:
    if call.name in ("lt_to", "le_to") and a.dtype == REAL:
        # In the total order NaN comes last, and equals itself.
        at_end = binary("ne", b, b, REAL)
        if call.name == "lt_to":
            at_end = whole("bitwise_and", at_end, binary("eq", a, a, REAL))
        return whole("bitwise_or", binary(call.name[:2], a, b, REAL), at_end)
    return binary(call.name.removesuffix("_any").removesuffix("_to"), a, b, call.given_dtype)


def _inverse_erf(x: Value) -> Value:
    """Solve for the size of the result: by erf near zero, and by erfc, whose argument 1 − |x| is exact, beyond."""
    size = function("absolute", x)
    logarithm = np.log1p(-size) + np.log1p(size)
    middle = 2 / (math.pi * _WINITZKI) + logarithm / 2
    guess = root(np.maximum(root(middle * middle - logarithm / _WINITZKI, 2) - middle, 0.0), 2)
    central = compare("less", size, exactly(0.5))
    guess = where(central, size * (math.sqrt(math.pi) / 2), guess)
    for _ in range(4):
        excess = where(central, function("erf", guess) - size, (1 - size) - function("erfc", guess))
        guess = guess - excess * (math.sqrt(math.pi) / 2) / np.exp(-guess * guess)
    guess = where(compare("equal", size, exactly(1.0)), math.inf, guess)
    return where(compare("less", x, exactly(0.0)), -guess, guess)


def _sin_pi(x: Value) -> Value:
    """Take off the nearest whole number first, which is exact."""
    nearest = exact_function("rint", x)
    sign = 1 - 2 * magnitude(exact_function("fmod", nearest, 2))
    return sign * np.sin(math.pi * arithmetic(Op.SUB, x, nearest))


def _cos_pi(x: Value) -> Value:
    return _sin_pi(0.5 - magnitude(x))


def _polynomial(x: Value, *coefficients: Value) -> Value:
    return functools.reduce(lambda total, term: arithmetic(Op.FMA, total, x, term), reversed(coefficients))


_FORMULAS: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(function, own) for name, own in _FUNCTIONS.items()},
    **dict.fromkeys(("fma", "fmuladd"), functools.partial(arithmetic, Op.FMA)),
    "sqrt": lambda x: root(x, 2),
    "cbrt": lambda x: root(x, 3),
    "rsqrt": lambda x: 1 / root(x, 2),
    "logistic": lambda x: 1 / (1 + function("exp", -x)),
    "erf_inv": _inverse_erf,
    "floor": np.floor,
    "ceil": np.ceil,
    "is_finite": lambda x: np.isfinite(x) if is_known(x) else compare("isfinite", x),
    "one_minus_square": lambda x: arithmetic(Op.ADD, 1, x) * arithmetic(Op.SUB, 1, x),
    "polynomial": _polynomial,
    "sinpi": _sin_pi,
    "cospi": _cos_pi,
    "tanpi": lambda x: _sin_pi(x) / _cos_pi(x),
}


@rule(*_FORMULAS)
def _by_formula(call: Call, *operands: Value) -> Value:
    return entrywise(_FORMULAS[call.name], *operands)


@rule("round")
def _round(call: Call, x: Value) -> Value:
    def away_from_zero(x: Value) -> Value:
        whole_part = np.trunc(stored_real(x))
        rest = arithmetic(Op.SUB, x, whole_part, rounds=Rounds.NEVER)
        return whole_part + where(noted(compare("less", magnitude(rest), exactly(0.5))), 0.0, np.sign(rest))

    to_even = call.params["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN
    return entrywise(np.rint if to_even else away_from_zero, x)


@rule("neg")
def _negative(call: Call, x: Value) -> Value:
    return entrywise(np.negative, x) if x.dtype == REAL else whole("subtract", 0, x, call.dtype)


@rule("abs")
def _absolute(call: Call, x: Value) -> Value:
    return entrywise(np.absolute, x) if x.dtype == REAL else whole("maximum", x, _negative(call, x))


@rule("sign")
def _sign(call: Call, x: Value) -> Value:
    if x.dtype == REAL:
        return entrywise(np.sign, x)
    negative = binary("lt", x, np.array(0), call.dtype)
    return selected(negative, np.array(-1), whole("not_equal", x, 0))


@rule("not")
def _inverted(call: Call, x: Value) -> Value:
    return whole("bitwise_xor", x, np.array(True) if x.dtype == BOOLEAN else narrowed(np.array(-1), call.dtype))


@rule("population_count")
def _bit_count(call: Call, x: Value) -> Value:
    return whole("bit_count", unsigned_bits(x, call.dtype), 0)


@rule("clz")
def _leading_zeros(call: Call, x: Value) -> Value:
    bits = 8 * np.dtype(call.dtype).itemsize
    smeared = unsigned_bits(x, call.dtype)
    for level in range((bits - 1).bit_length()):
        smeared = whole("bitwise_or", smeared, whole("unsigned_right_shift", smeared, 1 << level))
    return whole("subtract", bits, whole("bit_count", smeared, 0))


@rule("integer_pow", "square")
def _whole_power(call: Call, x: Value) -> Value:
    """Multiply the repeated squares that the exponent's bits select, as JAX does."""
    exponent = call.params.get("y", 2)
    one = np.ones(x.shape, x.dtype)
    result = one
    for bit in range(abs(exponent).bit_length()):
        x = binary("mul", x, x, call.dtype) if bit else x
        if abs(exponent) >> bit & 1:
            result = binary("mul", result, x, call.dtype)
    return binary("div", one, result, call.dtype) if exponent < 0 else result


@rule("clamp")
def _clamp(call: Call, least: Value, x: Value, most: Value) -> Value:
    return binary("min", binary("max", x, least, call.dtype), most, call.dtype)


@rule("select_n")
def _select(call: Call, which: Value, *cases: Value) -> Value:
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = selected(which if len(cases) == 2 else whole("equal", which, number), case, result)
    return result
