"""The commonest codes of one lane, in a loop of their own.

A step with loops is mostly arithmetic on single numbers and short arrays, where finding out what to do costs more than
doing it. A `Short` has settled all that in its form. Only the one-word carrier has any. One that fails has changed
nothing but its own result, and the main loop then runs the codes that it stands for.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd.lanes import WIDTH, Vector, high, rarely, where
from fixedwalk.arithmetic.simd.memory import constant, load_whole, store_whole
from fixedwalk.arithmetic.simd.quick import quick_rule
from fixedwalk.programs.code import Memory
from fixedwalk.programs.interpreter.exact import on_scalars
from fixedwalk.programs.interpreter.flow import copy_entries
from fixedwalk.programs.interpreter.pairwise import added, beyond, multiplied, sum_along, sum_of_columns
from fixedwalk.programs.interpreter.vectors import first_lane, lanes_below
from fixedwalk.support.jit import compiled_form, inlined, jitable

__all__ = ["Form", "run_shorts"]


class Form(enum.IntEnum):
    """What a `Short` does. Its operands are single entries unless its name or a comment says otherwise."""

    #: Leave the code to the main loop.
    GENERAL = 0
    #: Each is followed by three forms on arrays: with a single first operand, with a single second, and with neither.
    ADD, SUB, MUL, DIV = 1, 5, 9, 13
    ABSOLUTE, MINIMUM, MAXIMUM, LESS, LESS_EQUAL, EQUAL, NOT_EQUAL, TO_REAL = range(17, 25)
    SUM, DOT, SUM_OF_COLUMNS = range(25, 28)
    #: In the order of `INTEGER_OPERATIONS`. The sums and the product are cut to a signed type by a shift of `c`.
    WHOLE_ADD, WHOLE_SUB, WHOLE_MUL, AND, OR, XOR, WHOLE_MINIMUM, WHOLE_MAXIMUM = range(28, 36)
    BELOW, AT_MOST, SAME, DIFFERENT, OTHER_INTEGER = range(36, 41)
    #: Each moves integers, and is followed by the form that moves real numbers.
    COPY, COPY_ARRAY, SELECT, SELECT_ARRAY, GATHER, SPLAT, LOOK_UP, WINDOW, STORE, OVERWRITE = range(41, 61, 2)
    JUMP, JUMP_IF_ZERO, JUMP_ON_FUEL = range(61, 64)


# Comparisons with plain integers become one table of jumps.
(
    _ADD, _SUB, _MUL, _DIV, _ABSOLUTE, _MINIMUM, _MAXIMUM, _LESS, _LESS_EQUAL, _EQUAL, _NOT_EQUAL, _TO_REAL,
    _SUM, _DOT, _SUM_OF_COLUMNS, _WHOLE_ADD, _WHOLE_SUB, _WHOLE_MUL, _AND, _OR, _XOR, _WHOLE_MINIMUM, _WHOLE_MAXIMUM,
    _BELOW, _AT_MOST, _SAME, _DIFFERENT, _OTHER_INTEGER,
    _COPY, _COPY_ARRAY, _SELECT, _SELECT_ARRAY, _GATHER, _SPLAT, _LOOK_UP, _WINDOW, _STORE, _OVERWRITE,
    _JUMP, _JUMP_IF_ZERO, _JUMP_ON_FUEL,
) = (int(form) for form in Form if form)  # fmt: skip


class _ShortMemory(NamedTuple):
    reals: NDArray[Any]
    integers: NDArray[np.int64]
    sources: NDArray[np.int64]
    rules: NDArray[Any]


@inlined
def _signed(field: Any) -> Any:
    """Fields are unsigned, which spares each index a test for a negative one. Arithmetic on them needs a sign."""
    return np.int64(field)


@inlined
def _operation(operation: int, rule: int, quick: Any, a: Vector, b: Vector) -> Vector:
    if operation == _MUL:
        return multiplied(rule, quick, a, b)
    if operation == _DIV:
        # As in `quick`, rounding the quotient twice is harmless.
        return multiplied(rule, quick, a / b, high(1.0))
    return added(rule, quick, a, b if operation == _ADD else -b)


@inlined
def _single(operation: int, short: Any, memory: _ShortMemory) -> bool:
    reals, rule, quick = memory.reals, short.rule, quick_rule(memory, short.rule)
    result = first_lane(_operation(operation, rule, quick, high(reals[0, short.a]), high(reals[0, short.b])))
    reals[0, short.out] = result
    return bool(abs(result) <= quick.top if rule else abs(result) < math.inf)


@inlined
def _arrays(operation: int, single_a: bool, single_b: bool, short: Any, memory: _ShortMemory) -> bool:
    reals, rule, quick = memory.reals, short.rule, quick_rule(memory, short.rule)
    i = 0
    while True:
        a = constant(reals, 0, short.a) if single_a else load_whole(reals, short.a + i)
        b = constant(reals, 0, short.b) if single_b else load_whole(reals, short.b + i)
        result = _operation(operation, rule, quick, a, b)
        store_whole(reals, short.out + i, result)
        if rarely(beyond(rule, quick, result) & lanes_below(short.size - i)):
            return False
        i += WIDTH
        if i >= short.size:
            return True


@inlined
def _arithmetic(operation: int, form: int, short: Any, memory: _ShortMemory) -> bool:
    if form == operation:
        return _single(operation, short, memory)
    if form == operation + 1:
        return _arrays(operation, True, False, short, memory)
    if form == operation + 2:
        return _arrays(operation, False, True, short, memory)
    return _arrays(operation, False, False, short, memory)


@inlined
def _compare(form: int, short: Any, reals: Any, integers: Any) -> None:
    a, b = reals[0, short.a], reals[0, short.b]
    if form == _ABSOLUTE:
        reals[0, short.out] = abs(a)
    elif form == _MINIMUM:
        reals[0, short.out] = a if (a < b) | (a != a) else b
    elif form == _MAXIMUM:
        reals[0, short.out] = a if (a > b) | (a != a) else b
    elif form == _LESS:
        integers[0, short.out] = a < b
    elif form == _LESS_EQUAL:
        integers[0, short.out] = a <= b
    elif form == _EQUAL:
        integers[0, short.out] = a == b
    else:
        integers[0, short.out] = a != b


@inlined
def _whole(form: int, short: Any, integers: Any) -> Any:
    a, b, spare = integers[0, short.a], integers[0, short.b], _signed(short.c)
    if form == _WHOLE_ADD:
        return (a + b) << spare >> spare
    if form == _WHOLE_SUB:
        return (a - b) << spare >> spare
    if form == _WHOLE_MUL:
        return (a * b) << spare >> spare
    if form == _AND:
        return a & b
    if form == _OR:
        return a | b
    if form == _XOR:
        return a ^ b
    if form == _WHOLE_MINIMUM:
        return min(a, b)
    if form == _WHOLE_MAXIMUM:
        return max(a, b)
    if form == _BELOW:
        return np.int64(a < b)
    if form == _AT_MOST:
        return np.int64(a <= b)
    if form == _SAME:
        return np.int64(a == b)
    if form == _DIFFERENT:
        return np.int64(a != b)
    return on_scalars(_signed(short.rule), a, b) << spare >> spare


@inlined
def _move(form: int, short: Any, values: Any, memory: _ShortMemory) -> None:
    integers, out, size = memory.integers, _signed(short.out), _signed(short.size)
    if form == _COPY:
        values[0, short.out] = values[0, short.a]
    elif form == _COPY_ARRAY:
        copy_entries(values, out, _signed(short.a), size)
    elif form == _SELECT:
        values[0, short.out] = values[0, short.b if integers[0, short.a] else short.c]
    elif form == _SELECT_ARRAY:
        copy_entries(values, out, _signed(short.b if integers[0, short.a] else short.c), size)
    elif form == _GATHER:
        i = 0
        while i < size:
            values[0, np.uint64(out + i)] = values[0, np.uint64(memory.sources[0, np.uint64(short.a + i)])]
            i += 1
    elif form == _SPLAT:
        for i in range(0, size, WIDTH):
            store_whole(values, out + i, constant(values, 0, short.a))
    elif form == _LOOK_UP:
        values[0, short.out] = values[0, np.uint64(short.a + integers[0, short.b])]
    elif form == _WINDOW:
        copy_entries(values, out, short.a + integers[0, short.b], size)
    elif integers[0, short.b] >= 0:
        start = out + integers[0, short.b]
        if form == _STORE:
            values[0, np.uint64(start)] = values[0, short.c]
            return
        for i in range(0, size, WIDTH):
            entries = where(lanes_below(size - i), load_whole(values, short.c + i), load_whole(values, start + i))
            store_whole(values, start + i, entries)


@jitable
def _run(shorts: NDArray[Any], number: int, memory: _ShortMemory) -> int:
    reals, integers = memory.reals, memory.integers
    while True:
        short = shorts[np.uint64(number)]
        form, done = _signed(short.form), True
        number += 1
        if form == 0:
            done = False
        elif form < _SUB:
            done = _arithmetic(_ADD, form, short, memory)
        elif form < _MUL:
            done = _arithmetic(_SUB, form, short, memory)
        elif form < _DIV:
            done = _arithmetic(_MUL, form, short, memory)
        elif form < _ABSOLUTE:
            done = _arithmetic(_DIV, form, short, memory)
        elif form < _TO_REAL:
            _compare(form, short, reals, integers)
        elif form == _TO_REAL:
            reals[0, short.out] = integers[0, short.a]
            done = -(2**51) < integers[0, short.a] < 2**51
        elif form <= _DOT:
            done = sum_along(short, quick_rule(memory, short.rule), reals, form == _DOT)
        elif form == _SUM_OF_COLUMNS:
            done = sum_of_columns(short, quick_rule(memory, short.rule), reals, memory.sources)
        elif form <= _OTHER_INTEGER:
            integers[0, short.out] = _whole(form, short, integers)
        elif form < _JUMP:
            if form & 1:
                _move(form, short, integers, memory)
            else:
                _move(form - 1, short, reals, memory)
        elif form == _JUMP_ON_FUEL:
            done = integers[0, short.a] > 0
            integers[0, short.a] -= done
            number = int(short.b)
        elif form == _JUMP or not integers[0, short.a]:
            number = int(short.b)
        if not done:
            return int(short.place)


def run_shorts(shorts: NDArray[Any], number: int, memory: Memory) -> int:
    """Run shorts from the given one on, and return the place of the code at which the main loop must go on."""
    return int(shorts[number]["place"])


@compiled_form(run_shorts)
def _compile_run_shorts(shorts: Any, number: Any, memory: Any) -> Callable[..., int]:
    def on_one_word(shorts: Any, number: int, memory: Memory) -> int:
        return _run(shorts, number, _ShortMemory(memory.reals, memory.integers, memory.sources, memory.rules))

    return on_one_word if memory[0].dtype == types.float64 else run_shorts
