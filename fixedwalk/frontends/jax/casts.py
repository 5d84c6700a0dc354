"""The primitives that change a number's type, or that depend on its format."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.frontends.jax.elementwise import binary
from fixedwalk.frontends.jax.float_types import format_of
from fixedwalk.frontends.jax.integers import narrowed
from fixedwalk.frontends.jax.internals import in_special_function, in_truncated_normal
from fixedwalk.frontends.jax.lowering import Call, rule
from fixedwalk.frontends.jax.values import (
    UnsupportedError,
    Value,
    builder,
    cells_of,
    entrywise,
    held_as,
    in_type,
    is_known,
    selected,
)
from fixedwalk.frontends.tracing.arrays import BOOLEAN, INTEGER, REAL, Traced, real_cells
from fixedwalk.frontends.tracing.elementwise import arithmetic, cast, compare, exact_function, exactly, floored, where
from fixedwalk.frontends.tracing.formulas import magnitude, stored_real
from fixedwalk.ir.instructions import Op, Rounds
from fixedwalk.ir.type_limits import named_limit

__all__ = ["as_real"]


def _clipped(x: Value, least: int, most: int) -> Value:
    return np.minimum(np.maximum(x, exactly(float(least))), exactly(float(most)))


def _signedness(dtype: Any) -> Any:
    return dtype if dtype == np.uint64 else INTEGER


def _truncated(x: Value, dtype: Any) -> Value:
    """Turn real numbers into integers as XLA does: what lies beyond the type goes to its end, and NaN to zero."""
    limits = jax.numpy.iinfo(dtype)
    if is_known(x):
        entries = [int(min(max(entry, limits.min), limits.max)) for entry in np.nan_to_num(x).ravel().tolist()]
        return np.array(entries, dtype).astype(INTEGER).reshape(x.shape)
    x = _clipped(where(compare("equal", x, x), x, exactly(0.0)), limits.min, limits.max)
    integers = cast(x, _signedness(dtype))
    if limits.bits < 64:
        return integers
    # The end of a type of 64 bits is no float64.
    beyond = compare("equal", x, exactly(float(limits.max)))
    return selected(beyond, np.array(limits.max, dtype).astype(INTEGER), integers)


def as_real(x: Value, dtype: Any) -> Value:
    """Turn integers or booleans of a type into real numbers of the current one. Real numbers stay as they are."""
    if x.dtype == REAL:
        return x
    if is_known(x):
        return x.astype(_signedness(dtype)).astype(REAL)
    return entrywise(lambda x: Traced(real_cells(Traced(x.cells, _signedness(dtype)), Rounds.TO_NEAREST)), x)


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
        return _recast(call, x) if x.dtype == REAL else as_real(x, given)
    if wanted == BOOLEAN:
        return x if given == BOOLEAN else binary("ne", x, np.zeros((), x.dtype), given)
    if x.dtype == REAL:
        return entrywise(lambda x: _truncated(x, wanted), x)
    return x if np.can_cast(given, wanted) else narrowed(x, wanted)


def _encoded(x: Value, format: FloatFormat) -> Value:
    """Return the bits of real numbers, which are cut towards zero where the format does not hold them."""
    size = magnitude(x)
    exponent = exact_function("floor", exact_function("log2", size))
    exponent = _clipped(exponent, format.normal_exponent, format.top_exponent)
    unit = exact_function("exp2", arithmetic(Op.SUB, exponent, exactly(format.fraction_bits), rounds=Rounds.NEVER))
    significand = _clipped(arithmetic(Op.DIV, size, unit, rounds=Rounds.NEVER), 0, 2**format.precision)
    field = floored(exponent) - format.normal_exponent
    sign = where(compare("less", x, exactly(0.0)), -1 << (format.exponent_bits + format.fraction_bits), 0)
    return sign + (field << format.fraction_bits) + floored(significand)


def _decoded(bits: Value, format: FloatFormat) -> Value:
    """Undo `_encoded`."""
    unsigned = bits & (2 ** (format.exponent_bits + format.fraction_bits) - 1)
    field = np.maximum((unsigned >> format.fraction_bits) - 1, 0)
    significand = unsigned - (field << format.fraction_bits)
    unit = exact_function("exp2", exactly(field + format.least_exponent))
    return arithmetic(Op.MUL, exactly(where(bits == unsigned, significand, -significand)), unit)


@rule("bitcast_convert_type")
def _bitcast(call: Call, x: Value) -> Value:
    """JAX's special functions take numbers apart only to lose no accuracy, so both sides may do the same."""
    if is_known(x):
        return call.in_jax([x])
    makes_real = held_as(call.dtype) == REAL
    if in_special_function(call.equation):
        recode, dtype = (_decoded, call.dtype) if makes_real else (_encoded, call.given_dtype)
        return entrywise(lambda x: recode(x, format_of(dtype)), x)
    if makes_real:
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
    if not in_truncated_normal(call.equation):
        raise UnsupportedError("nextafter depends on a format, which the machine decides; add a small number instead.")
    limits = (named_limit(name, format_of(call.dtype)) for name in ("epsneg", "1 + eps", "tiny"))
    half_step, margin, tiny = (Traced(builder().limit(limit)) for limit in limits)

    def inward(x: Value, towards: Value) -> Value:
        step = where(compare("isfinite", x), half_step * margin * magnitude(x) + tiny, 0.0)
        return where(compare("less", x, towards), x + step, x - step)

    return entrywise(inward, stored_real(x), towards)
