"""Instructions that round nothing: moves, comparisons and integer arithmetic. Some may fail, and say so."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd.lanes import WIDTH, Vector, any_of, as_float, as_words, high, low, where
from fixedwalk.arithmetic.simd.memory import load_whole, store_whole
from fixedwalk.backends.code import Memory
from fixedwalk.backends.interpreter.vectors import lanes_below, operand_at
from fixedwalk.ir.keys import splitmix64
from fixedwalk.ir.opcodes import COMPARISONS, INTEGER_OPERATIONS, Op
from fixedwalk.support.jit import deferred, inlined

__all__ = [
    "NO_INTEGER",
    "compare",
    "convert_kind",
    "integer_arithmetic",
    "move",
    "narrowed",
    "on_scalars",
    "take_extremes",
]

_LESS, _LESS_EQUAL, _EQUAL, _NOT_EQUAL, _FINITE, _INFINITE, _NOT_FINITE = range(len(COMPARISONS))
(
    _ADD, _SUBTRACT, _MULTIPLY, _AND, _OR, _XOR, _MINIMUM, _MAXIMUM,
    _BELOW, _AT_MOST, _SAME, _DIFFERENT, _FLOOR_DIVIDE, _REMAINDER, _POWER, _INDEX,
    _LEFT_SHIFT, _RIGHT_SHIFT, _UNSIGNED_RIGHT_SHIFT, _UNSIGNED_FLOOR_DIVIDE, _UNSIGNED_REMAINDER,
    _FMOD, _BIT_COUNT, _CHILD_KEY, _FROM_END, _CLAMP,
) = range(len(INTEGER_OPERATIONS))  # fmt: skip

# Added to a whole number below 2**51 in size, this leaves the number in the lowest bits.
_SHIFTER = 1.5 * 2.0**52
_SHIFTER_BITS = 0x4338 << 48
#: What NaN, or a real number out of range, becomes as an integer.
NO_INTEGER = -(2**63)


@inlined
def move(code: Any, values: NDArray[Any], memory: Memory, lanes: int) -> None:
    """Carry out a gather, a choice, a look-up or a scatter among `values`, which are the reals or the integers."""
    integers, size, out = memory.integers, code.size, code.out
    if code.op == Op.SELECT:
        for i in range(0, size, WIDTH):
            mask = operand_at(integers, code.a, code.a_mask, i) != 0
            chosen = operand_at(values, code.b, code.b_mask, i)
            store_whole(values, out + i, where(mask, chosen, operand_at(values, code.c, code.c_mask, i)))
    elif code.op == Op.GATHER and lanes == WIDTH:
        for entry in range(size // WIDTH):
            store_whole(values, out + entry * WIDTH, load_whole(values, memory.sources[0, code.a + entry]))
    elif code.op == Op.GATHER:
        for i in range(code.terms):
            values[0, out + i] = values[0, np.uint64(memory.sources[0, code.a + i])]
    elif code.op == Op.LOOKUP:
        for i in range(size):
            values[0, out + i] = values[0, code.a + integers[0, code.b + i] * lanes + (i & (lanes - 1))]
    else:
        for i in range(0, size, WIDTH):
            store_whole(values, out + i, load_whole(values, code.a + i))
        for i in range(code.terms):
            values[0, out + integers[0, code.b + i] * lanes + (i & (lanes - 1))] = values[0, code.c + i]


@inlined
def _order(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """Tell where a is less than b, and where they are equal."""
    tied = high(a) == high(b)
    finely = tied & (abs(high(a)) < math.inf)
    return (high(a) < high(b)) | (finely & (low(a) < low(b))), tied & ~(finely & (low(a) != low(b)))


@inlined
def _truths(mask: Vector) -> Vector:
    return where(mask, as_words(0.0) + 1, 0)


@inlined
def compare(code: Any, memory: Memory) -> None:
    """Compare real numbers exactly."""
    test = code.variant
    for i in range(0, code.size, WIDTH):
        a = operand_at(memory.reals, code.a, code.a_mask, i)
        less, equal = _order(a, operand_at(memory.reals, code.b, code.b_mask, i))
        if test <= _LESS_EQUAL:
            mask = less if test == _LESS else less | equal
        elif test <= _NOT_EQUAL:
            mask = equal if test == _EQUAL else ~equal
        elif test == _INFINITE:
            mask = abs(high(a)) == math.inf
        else:
            finite = abs(high(a)) < math.inf
            mask = finite if test == _FINITE else ~finite
        store_whole(memory.integers, code.out + i, _truths(mask))


@deferred(types.none)
def take_extremes(code: Any, memory: Memory) -> None:
    """Take the lesser or the greater of two real numbers. NaN wins, and of equal ones the second."""
    for i in range(0, code.size, WIDTH):
        a = operand_at(memory.reals, code.a, code.a_mask, i)
        b = operand_at(memory.reals, code.b, code.b_mask, i)
        first_wins = _order(a, b)[0] if code.op == Op.MINIMUM else _order(b, a)[0]
        store_whole(memory.reals, code.out + i, where(first_wins | (high(a) != high(a)), a, b))


@deferred(types.boolean)
def convert_kind(code: Any, memory: Memory) -> bool:
    """Turn integers into real numbers, or whole real numbers into integers, unless they are very large."""
    for i in range(0, code.size, WIDTH):
        if code.op == Op.TO_REAL:
            whole = load_whole(memory.integers, code.a + i)
            large = (whole >= 2**51) | (whole <= (-1 if code.variant else -(2**51)))
            store_whole(memory.reals, code.out + i, as_float(whole + _SHIFTER_BITS) - _SHIFTER)
        else:
            x = high(load_whole(memory.reals, code.a + i))
            large = abs(x) >= 2.0**51
            whole = where(x == x, as_words(x + _SHIFTER) - _SHIFTER_BITS, NO_INTEGER)
            store_whole(memory.integers, code.out + i, whole)
        if any_of(large & lanes_below(code.size - i)):
            return False
    return True


@inlined
def _on_vectors(operation: int, a: Vector, b: Vector) -> Vector:
    if operation <= _MULTIPLY:
        if operation == _MULTIPLY:
            return a * b
        return a + b if operation == _ADD else a - b
    if operation <= _XOR:
        if operation == _XOR:
            return a ^ b
        return a & b if operation == _AND else a | b
    if operation <= _MAXIMUM:
        return where(a < b if operation == _MINIMUM else a > b, a, b)
    if operation <= _AT_MOST:
        return _truths(a < b if operation == _BELOW else a <= b)
    return _truths(a == b if operation == _SAME else a != b)


@inlined
def on_scalars(operation: int, a: int, b: int) -> Any:
    """Follow NumPy: a quotient by zero is zero, and a long shift leaves nothing."""
    if operation == _INDEX or operation == _FROM_END:  # noqa: SIM109
        return a + b if a < 0 else a
    if operation == _CLAMP:
        return min(max(a, 0), b)
    if operation == _CHILD_KEY:
        return np.int64(splitmix64(np.uint64(a), np.uint64(b)))
    if operation == _BIT_COUNT:
        count = 0
        while a:
            a &= a - 1
            count += 1
        return count
    if operation == _POWER:
        result = 1
        while b > 0:
            if b & 1:
                result *= a
            a *= a
            b >>= 1
        return result
    if operation == _RIGHT_SHIFT:
        return a >> (b if 0 <= b < 64 else 63)
    if operation in (_LEFT_SHIFT, _UNSIGNED_RIGHT_SHIFT):
        if not 0 <= b < 64:
            return 0
        return a << b if operation == _LEFT_SHIFT else np.int64(np.uint64(a) >> np.uint64(b))
    if b == 0:
        return 0
    if operation == _FMOD:
        size = np.int64(np.uint64(abs(a)) % np.uint64(abs(b)))
        return -size if a < 0 else size
    if operation <= _REMAINDER:
        quotient = -a if b == -1 else a // b
        return quotient if operation == _FLOOR_DIVIDE else a - quotient * b
    quotient = np.int64(np.uint64(a) // np.uint64(b))  # type: ignore[assignment]
    return quotient if operation == _UNSIGNED_FLOOR_DIVIDE else a - quotient * b


@inlined
def narrowed(code: Any, whole: Any) -> Any:
    """Cut results of 64 bits to an instruction's own type."""
    return ((whole & ~code.dropped) ^ code.sign) - code.sign


@deferred(types.boolean)
def integer_arithmetic(code: Any, memory: Memory) -> bool:
    """Compute modulo 2**64. Only an index out of range fails."""
    integers, operation = memory.integers, code.variant
    if operation <= _DIFFERENT:
        for i in range(0, code.size, WIDTH):
            a = operand_at(integers, code.a, code.a_mask, i)
            b = operand_at(integers, code.b, code.b_mask, i)
            store_whole(integers, code.out + i, narrowed(code, _on_vectors(operation, a, b)))
        return True
    for i in range(code.size):
        left = integers[0, code.a + (i & code.a_mask)]
        right = integers[0, code.b + (i & code.b_mask)]
        if operation == _INDEX and not -right <= left < right:
            return False
        integers[0, code.out + i] = narrowed(code, on_scalars(operation, left, right))
    return True
