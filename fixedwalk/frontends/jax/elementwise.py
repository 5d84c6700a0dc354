"""The primitives that work entry by entry."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.frontends.jax.float_types import format_of
from fixedwalk.frontends.jax.integers import narrowed, on_integers, unsigned_bits, whole
from fixedwalk.frontends.jax.lowering import RULES, Call, rule
from fixedwalk.frontends.jax.values import (
    UnsupportedError,
    Value,
    builder,
    cells_of,
    entrywise,
    held_as,
    in_type,
    is_constant,
    is_known,
    selected,
)
from fixedwalk.frontends.tracing.arrays import BOOLEAN, INTEGER, REAL, Traced, real_cells
from fixedwalk.frontends.tracing.elementwise import arithmetic, cast, compare, exactly, function, noted, root, where
from fixedwalk.frontends.tracing.formulas import magnitude, stored_real
from fixedwalk.frontends.tracing.protocol import IMPLEMENTATIONS
from fixedwalk.ir.instructions import Op, Rounds
from fixedwalk.ir.type_limits import named_limit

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


def _register(name: str, formula: Callable[..., Value]) -> None:
    RULES[name] = lambda call, *operands: entrywise(formula, *operands)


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


for _name, _own in _FUNCTIONS.items():
    _register(_name, functools.partial(function, _own))
_register("sqrt", lambda x: root(x, 2))
_register("cbrt", lambda x: root(x, 3))
_register("rsqrt", lambda x: 1 / root(x, 2))
_register("logistic", lambda x: 1 / (1 + function("exp", -x)))
_register("erf_inv", _inverse_erf)
_register("floor", np.floor)
_register("ceil", np.ceil)
_register("is_finite", lambda x: np.isfinite(x) if is_known(x) else compare("isfinite", x))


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


def _clipped(x: Value, least: int, most: int) -> Value:
    return np.minimum(np.maximum(x, exactly(float(least))), exactly(float(most)))


def _truncated(x: Value, dtype: Any) -> Value:
    """Turn real numbers into integers as XLA does: what lies beyond the type goes to its end, and NaN to zero."""
    limits = jax.numpy.iinfo(dtype)
    if is_known(x):
        entries = [int(min(max(entry, limits.min), limits.max)) for entry in np.nan_to_num(x).ravel().tolist()]
        return np.array(entries, dtype).astype(INTEGER).reshape(x.shape)
    x = where(compare("equal", x, x), x, exactly(0.0))
    if limits.bits < 64:
        return cast(_clipped(x, limits.min, limits.max), INTEGER)

    # The end of a type of 64 bits is no float64, and a cast reaches only to 2⁶². So it goes in parts of that size.
    beyond = compare("less_equal", exactly(float(limits.max + 1)), x)
    rest = _clipped(x, limits.min, limits.max + 1)
    total = np.zeros((), INTEGER)
    for _ in range((limits.max + 1) // 2**62):
        part = _clipped(rest, -(2**62), 2**62)
        total = whole("add", total, cast(part, INTEGER))
        rest = arithmetic(Op.SUB, rest, part, rounds=Rounds.NEVER)
    return selected(beyond, np.array(limits.max, dtype).astype(INTEGER), total)


def _recast(call: Call, x: Value) -> Value:
    """Cast real numbers. Known ones stay so if the new type is the narrower: it rounds them where they are used."""
    kind = call.equation.invars[0].aval
    given, wanted = format_of(kind.dtype), format_of(call.dtype)
    narrows = wanted.precision <= given.precision and wanted.exponent_bits <= given.exponent_bits
    if is_known(x):
        if narrows or kind.weak_type:
            return x
        with builder().computing_in(call.lowering.named_type(kind)):
            x = Traced(cells_of(x))
    return in_type(x, builder().named_type)


@rule("convert_element_type")
def _convert(call: Call, x: Value) -> Value:
    given, wanted = call.given_dtype, call.dtype
    if held_as(wanted) == REAL:
        if x.dtype == REAL:
            return _recast(call, x)
        signedness = np.dtype(np.uint64) if given == np.uint64 else INTEGER
        if is_known(x):
            return x.astype(signedness).astype(REAL)
        return entrywise(lambda x: Traced(real_cells(Traced(x.cells, signedness), Rounds.TO_NEAREST)), x)
    if wanted == BOOLEAN:
        return x if given == BOOLEAN else binary("ne", x, np.zeros((), x.dtype), given)
    if x.dtype == REAL:
        return entrywise(lambda x: _truncated(x, wanted), x)
    return x if np.can_cast(given, wanted) else narrowed(x, wanted)


@rule("bitcast_convert_type")
def _bitcast(call: Call, x: Value) -> Value:
    if is_known(x):
        return call.in_jax([x])
    if held_as(call.dtype) == REAL:
        raise UnsupportedError(
            "a real number is made from raw bits, which only one format has; use jax.random.uniform or normal."
        )
    if x.dtype == REAL or x.shape != call.shape:
        raise UnsupportedError("the raw bits of a number are read, but the machine decides its format; use its value.")
    return narrowed(x, call.dtype)


@rule("reduce_precision")
def _reduce_precision(call: Call, x: Value) -> Value:
    # A checkpoint rounds what it saves to its own type, which changes nothing.
    own = format_of(call.dtype)
    exponent_bits = min(call.params["exponent_bits"], own.exponent_bits)
    fraction_bits = min(call.params["mantissa_bits"], own.fraction_bits)
    if (exponent_bits, fraction_bits) == (own.exponent_bits, own.fraction_bits):
        return x
    format = FloatFormat(exponent_bits, fraction_bits)
    rounded = in_type(in_type(x, format.name), builder().named_type)
    # It has no subnormals, unless the range is the type's own.
    least = 2.0**format.normal_exponent if exponent_bits < own.exponent_bits else 0.0
    return entrywise(lambda x: where(compare("less", magnitude(x), least), x * 0.0, x), rounded) if least else rounded


@rule("nextafter")
def _next_after(call: Call, x: Value, towards: Value) -> Value:
    """Move inward from an end of a truncated normal, by the formula of Rump, Zimmermann, Boldo and Melquiond (2009)."""
    if "_truncated_normal" not in call.lowering.callers:
        raise UnsupportedError("nextafter depends on a format, which the machine decides; add a small number instead.")
    limits = (named_limit(name, format_of(call.dtype)) for name in ("epsneg", "1 + eps", "tiny"))
    half_step, margin, tiny = (Traced(builder().limit(limit)) for limit in limits)

    def inward(x: Value, towards: Value) -> Value:
        step = where(compare("isfinite", x), half_step * margin * magnitude(x) + tiny, 0.0)
        return where(compare("less", x, towards), x + step, x - step)

    return entrywise(inward, stored_real(x), towards)
