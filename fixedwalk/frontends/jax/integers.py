"""Arithmetic on integers and booleans. It is exact, and wraps around in each type as XLA's does."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from fixedwalk.backends.by_arrays import integer_operation
from fixedwalk.frontends.jax.values import Value, builder, cells_of, entrywise, is_constant, is_known, selected
from fixedwalk.frontends.tracing.arrays import BOOLEAN, INTEGER, Traced
from fixedwalk.ir.instructions import Narrow, Op

__all__ = ["clamped", "in_signed_order", "narrowed", "on_integers", "unsigned_bits", "whole"]

_TESTS = ("less", "less_equal", "equal", "not_equal")
#: The second operand with which an operation changes nothing. The first four commute.
_NEUTRAL = {"add": 0, "multiply": 1, "bitwise_or": 0, "bitwise_xor": 0, "subtract": 0}
_SIMPLE = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "min": "minimum",
    "max": "maximum",
    "shift_left": "left_shift",
    "pow": "power",
}
_MAY_WRAP = ("add", "subtract", "multiply", "left_shift", "power")
_LEAST = -(2**63)


def _bits(dtype: Any) -> int:
    return 1 if dtype == BOOLEAN else int(jax.numpy.iinfo(dtype).bits)


def _is_signed(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, np.signedinteger))


def _operate(name: str, a: Value, b: Value, dtype: Any) -> Value:
    narrow = name in _MAY_WRAP and _bits(dtype) < 64
    result = BOOLEAN if name in _TESTS or (a.dtype == b.dtype == BOOLEAN) else INTEGER
    if is_known(a, b):
        entries = integer_operation(name, a.astype(INTEGER), b.astype(INTEGER))
        return (entries.astype(dtype) if narrow else entries).astype(result)
    detail = Narrow(name, _bits(dtype), _is_signed(dtype)) if narrow else name
    return Traced(builder().exact(Op.INTEGER, cells_of(a), cells_of(b), detail=detail), result)


def whole(name: str, a: Value, b: Value, dtype: Any = INTEGER) -> Value:
    """Apply one of the `INTEGER_OPERATIONS` to values or plain integers, with a result of the given type."""

    def operate(a: Value, b: Value) -> Value:
        if name in _NEUTRAL and is_constant(b, _NEUTRAL[name]):
            return a
        if name in _NEUTRAL and name != "subtract" and is_constant(a, _NEUTRAL[name]):
            return b
        if name in ("bitwise_and", "multiply") and (is_constant(a, 0) or is_constant(b, 0)):
            return np.zeros((), a.dtype)
        if name == "bitwise_and" and a.dtype == b.dtype == BOOLEAN and (is_constant(a, 1) or is_constant(b, 1)):
            return a if is_constant(b, 1) else b
        return _operate(name, a, b, dtype)

    return entrywise(operate, a, b)


def narrowed(x: Value, dtype: Any) -> Value:
    """Cut 64-bit integers to a type."""
    if _bits(dtype) == 64:
        return x
    if not _is_signed(dtype):
        return unsigned_bits(x, dtype)
    return entrywise(lambda x: _operate("add", x, np.array(0), dtype), x)


def unsigned_bits(x: Value, dtype: Any) -> Value:
    """Return the bits that integers have in a type, with zeros above them."""
    return x if _bits(dtype) == 64 else whole("bitwise_and", x, (1 << _bits(dtype)) - 1)


def in_signed_order(x: Value, dtype: Any) -> Value:
    """Return values that are in the same order as 64-bit signed integers as these are in their own type."""
    return whole("bitwise_xor", x, _LEAST) if dtype == np.uint64 else x


def clamped(x: Value, most: int) -> Value:
    """Return the nearest integers from 0 to `most`."""
    return whole("clamp", x, most) if most else np.zeros(x.shape, INTEGER)


def _divided(name: str, a: Value, b: Value, dtype: Any) -> Value:
    """Divide towards zero. By zero, the quotient has all bits set and the remainder is the dividend."""
    if _is_signed(dtype):
        rest = whole("fmod", a, b)
        result = rest if name == "rem" else narrowed(whole("floor_divide", whole("subtract", a, rest), b), dtype)
    else:
        result = whole("unsigned_remainder" if name == "rem" else "unsigned_floor_divide", a, b)
    return selected(whole("equal", b, 0), a if name == "rem" else narrowed(np.array(-1), dtype), result)


def on_integers(name: str, a: Value, b: Value, dtype: Any) -> Value:
    """Apply one of JAX's primitives of two operands of the given type."""
    if name in ("div", "rem"):
        return _divided(name, a, b, dtype)
    if name == "shift_right_logical":
        shifted = whole("unsigned_right_shift", unsigned_bits(a, dtype) if _is_signed(dtype) else a, b)
        return narrowed(shifted, dtype) if _is_signed(dtype) else shifted
    if name == "shift_right_arithmetic":
        if _is_signed(dtype):
            return whole("right_shift", a, b)
        return narrowed(whole("right_shift", narrowed(a, f"int{_bits(dtype)}"), b), dtype)
    if dtype == np.uint64 and name in ("lt", "le", "min", "max"):
        ordered = whole(_SIMPLE[name], in_signed_order(a, dtype), in_signed_order(b, dtype))
        return ordered if name in ("lt", "le") else whole("bitwise_xor", ordered, _LEAST)
    if dtype == BOOLEAN:
        name = {"add": "or", "mul": "and"}.get(name, name)
    return whole(_SIMPLE[name], a, b, dtype if _SIMPLE[name] in _MAY_WRAP else INTEGER)
