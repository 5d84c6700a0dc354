"""The commonest codes of one lane, in a loop of their own.

A step with loops is mostly arithmetic on single numbers and short arrays, where finding out what to do costs more than
doing it. A `Short` has settled all that in its form. Only the one-word carrier has any. One that fails has changed
nothing but its own result, and the main loop then runs the codes that it stands for.
"""

from __future__ import annotations

import enum
import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd.lanes import WIDTH, Vector, first, high, rarely, where
from fixedwalk.arithmetic.simd.memory import constant, load_whole, store_whole
from fixedwalk.arithmetic.simd.quick import quick_rule
from fixedwalk.backends.code import Memory
from fixedwalk.backends.interpreter.exact import on_scalars
from fixedwalk.backends.interpreter.flow import copy_entries
from fixedwalk.backends.interpreter.pairwise import added, beyond, multiplied, sum_along, sum_of_columns
from fixedwalk.backends.interpreter.vectors import lanes_below, signed
from fixedwalk.ir.opcodes import INTEGER_OPERATIONS
from fixedwalk.support.jit import deferred, inlined

__all__ = ["Form", "run_shorts"]


class Form(enum.IntEnum):
    """What a `Short` does. Its operands are single entries unless its name or a comment says otherwise."""

    #: Leave the code to the main loop.
    GENERAL = 0
    #: Each is followed by three forms on arrays: with a single first operand, with a single second, and with neither.
    ADD, SUB, MUL, DIV = 1, 5, 9, 13
    ABSOLUTE, MINIMUM, MAXIMUM, LESS, LESS_EQUAL, EQUAL, NOT_EQUAL, TO_REAL = range(17, 25)
    SUM, DOT, SUM_OF_COLUMNS = range(25, 28)
    #: The first twelve `INTEGER_OPERATIONS`, then three more by name. A shift by `c` cuts a result to a signed type.
    WHOLE_ADD, WHOLE_SUB, WHOLE_MUL, AND, OR, XOR, WHOLE_MINIMUM, WHOLE_MAXIMUM = range(28, 36)
    BELOW, AT_MOST, SAME, DIFFERENT, FROM_END, CLAMP, CHILD_KEY, OTHER_INTEGER = range(36, 44)
    #: Each moves integers, and is followed by the form that moves real numbers.
    COPY, COPY_ARRAY, SELECT, SELECT_ARRAY, GATHER, SPLAT, LOOK_UP, WINDOW, STORE, OVERWRITE = range(44, 64, 2)
    JUMP, JUMP_IF_ZERO, JUMP_ON_FUEL = range(64, 67)


_FROM_END, _CLAMP, _CHILD_KEY = map(INTEGER_OPERATIONS.index, ("from_end", "clamp", "child_key"))


class _ShortMemory(NamedTuple):
    reals: NDArray[Any]
    integers: NDArray[np.int64]
    sources: NDArray[np.int64]
    rules: NDArray[Any]


@inlined
def _operation(operation: int, rule: int, quick: Any, a: Vector, b: Vector) -> Vector:
    if operation == Form.MUL:
        return multiplied(rule, quick, a, b)
    if operation == Form.DIV:
        # As in `quick`, rounding the quotient twice is harmless.
        return multiplied(rule, quick, a / b, high(1.0))
    return added(rule, quick, a, b if operation == Form.ADD else -b)


@inlined
def _single(operation: int, short: Any, memory: _ShortMemory) -> bool:
    reals, rule, quick = memory.reals, short.rule, quick_rule(memory, short.rule)
    result = first(_operation(operation, rule, quick, high(reals[0, short.a]), high(reals[0, short.b])))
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
def _cut(short: Any, whole: Any) -> Any:
    return whole << signed(short.c) >> signed(short.c)


@inlined
def _copy_array(short: Any, values: Any, source: Any) -> None:
    copy_entries(values, signed(short.out), signed(source), signed(short.size))


@inlined
def _gather(short: Any, values: Any, sources: Any) -> None:
    out = signed(short.out)
    start = signed(short.a)
    for i in range(signed(short.size)):
        values[0, np.uint64(out + i)] = values[0, np.uint64(sources[0, np.uint64(start + i)])]


@inlined
def _splat(short: Any, values: Any) -> None:
    for i in range(0, signed(short.size), WIDTH):
        store_whole(values, short.out + i, constant(values, 0, short.a))


@inlined
def _store(short: Any, values: Any, start: int) -> None:
    if start >= 0:
        values[0, np.uint64(short.out + start)] = values[0, short.c]


@inlined
def _overwrite(short: Any, values: Any, start: int) -> None:
    out, size = short.out + start, signed(short.size)
    for i in range(0, size if start >= 0 else 0, WIDTH):
        entries = where(lanes_below(size - i), load_whole(values, short.c + i), load_whole(values, out + i))
        store_whole(values, out + i, entries)


@deferred(types.int64)
def run_shorts(shorts: NDArray[Any], number: int, whole_memory: Memory) -> int:
    """Run shorts from the given one on, and return the place of the code at which the main loop must go on.

    The compiler makes one table of jumps of these tests, so long as they are all of one kind and none is nested.
    """
    reals, integers = whole_memory.reals, whole_memory.integers
    memory = _ShortMemory(reals, integers, whole_memory.sources, whole_memory.rules)
    while True:
        short = shorts[np.uint64(number)]
        form, out, a, b = signed(short.form), short.out, short.a, short.b
        done = True
        number += 1
        if form == Form.ADD:
            done = _single(Form.ADD, short, memory)
        elif form == Form.ADD + 1:
            done = _arrays(Form.ADD, True, False, short, memory)
        elif form == Form.ADD + 2:
            done = _arrays(Form.ADD, False, True, short, memory)
        elif form == Form.ADD + 3:
            done = _arrays(Form.ADD, False, False, short, memory)
        elif form == Form.SUB:
            done = _single(Form.SUB, short, memory)
        elif form == Form.SUB + 1:
            done = _arrays(Form.SUB, True, False, short, memory)
        elif form == Form.SUB + 2:
            done = _arrays(Form.SUB, False, True, short, memory)
        elif form == Form.SUB + 3:
            done = _arrays(Form.SUB, False, False, short, memory)
        elif form == Form.MUL:
            done = _single(Form.MUL, short, memory)
        elif form == Form.MUL + 1:
            done = _arrays(Form.MUL, True, False, short, memory)
        elif form == Form.MUL + 2:
            done = _arrays(Form.MUL, False, True, short, memory)
        elif form == Form.MUL + 3:
            done = _arrays(Form.MUL, False, False, short, memory)
        elif form == Form.DIV:
            done = _single(Form.DIV, short, memory)
        elif form == Form.DIV + 1:
            done = _arrays(Form.DIV, True, False, short, memory)
        elif form == Form.DIV + 2:
            done = _arrays(Form.DIV, False, True, short, memory)
        elif form == Form.DIV + 3:
            done = _arrays(Form.DIV, False, False, short, memory)
        elif form == Form.ABSOLUTE:
            reals[0, out] = abs(reals[0, a])
        elif form == Form.MINIMUM:
            reals[0, out] = reals[0, a if (reals[0, a] < reals[0, b]) | math.isnan(reals[0, a]) else b]
        elif form == Form.MAXIMUM:
            reals[0, out] = reals[0, a if (reals[0, a] > reals[0, b]) | math.isnan(reals[0, a]) else b]
        elif form == Form.LESS:
            integers[0, out] = reals[0, a] < reals[0, b]
        elif form == Form.LESS_EQUAL:
            integers[0, out] = reals[0, a] <= reals[0, b]
        elif form == Form.EQUAL:
            integers[0, out] = reals[0, a] == reals[0, b]
        elif form == Form.NOT_EQUAL:
            integers[0, out] = reals[0, a] != reals[0, b]
        elif form == Form.TO_REAL:
            reals[0, out] = integers[0, a]
            done = -(2**51) < integers[0, a] < 2**51
        elif form == Form.SUM:
            done = sum_along(short, quick_rule(memory, short.rule), reals, False)
        elif form == Form.DOT:
            done = sum_along(short, quick_rule(memory, short.rule), reals, True)
        elif form == Form.SUM_OF_COLUMNS:
            done = sum_of_columns(short, quick_rule(memory, short.rule), reals, memory.sources)
        elif form == Form.WHOLE_ADD:
            integers[0, out] = _cut(short, integers[0, a] + integers[0, b])
        elif form == Form.WHOLE_SUB:
            integers[0, out] = _cut(short, integers[0, a] - integers[0, b])
        elif form == Form.WHOLE_MUL:
            integers[0, out] = _cut(short, integers[0, a] * integers[0, b])
        elif form == Form.AND:
            integers[0, out] = integers[0, a] & integers[0, b]
        elif form == Form.OR:
            integers[0, out] = integers[0, a] | integers[0, b]
        elif form == Form.XOR:
            integers[0, out] = integers[0, a] ^ integers[0, b]
        elif form == Form.WHOLE_MINIMUM:
            integers[0, out] = min(integers[0, a], integers[0, b])
        elif form == Form.WHOLE_MAXIMUM:
            integers[0, out] = max(integers[0, a], integers[0, b])
        elif form == Form.BELOW:
            integers[0, out] = integers[0, a] < integers[0, b]
        elif form == Form.AT_MOST:
            integers[0, out] = integers[0, a] <= integers[0, b]
        elif form == Form.SAME:
            integers[0, out] = integers[0, a] == integers[0, b]
        elif form == Form.DIFFERENT:
            integers[0, out] = integers[0, a] != integers[0, b]
        elif form == Form.FROM_END:
            integers[0, out] = on_scalars(_FROM_END, integers[0, a], integers[0, b])
        elif form == Form.CLAMP:
            integers[0, out] = on_scalars(_CLAMP, integers[0, a], integers[0, b])
        elif form == Form.CHILD_KEY:
            integers[0, out] = on_scalars(_CHILD_KEY, integers[0, a], integers[0, b])
        elif form == Form.OTHER_INTEGER:
            integers[0, out] = _cut(short, on_scalars(signed(short.rule), integers[0, a], integers[0, b]))
        elif form == Form.COPY:
            integers[0, out] = integers[0, a]
        elif form == Form.COPY + 1:
            reals[0, out] = reals[0, a]
        elif form == Form.COPY_ARRAY:
            _copy_array(short, integers, a)
        elif form == Form.COPY_ARRAY + 1:
            _copy_array(short, reals, a)
        elif form == Form.SELECT:
            integers[0, out] = integers[0, b if integers[0, a] else short.c]
        elif form == Form.SELECT + 1:
            reals[0, out] = reals[0, b if integers[0, a] else short.c]
        elif form == Form.SELECT_ARRAY:
            _copy_array(short, integers, b if integers[0, a] else short.c)
        elif form == Form.SELECT_ARRAY + 1:
            _copy_array(short, reals, b if integers[0, a] else short.c)
        elif form == Form.GATHER:
            _gather(short, integers, memory.sources)
        elif form == Form.GATHER + 1:
            _gather(short, reals, memory.sources)
        elif form == Form.SPLAT:
            _splat(short, integers)
        elif form == Form.SPLAT + 1:
            _splat(short, reals)
        elif form == Form.LOOK_UP:
            integers[0, out] = integers[0, np.uint64(a + integers[0, b])]
        elif form == Form.LOOK_UP + 1:
            reals[0, out] = reals[0, np.uint64(a + integers[0, b])]
        elif form == Form.WINDOW:
            _copy_array(short, integers, a + integers[0, b])
        elif form == Form.WINDOW + 1:
            _copy_array(short, reals, a + integers[0, b])
        elif form == Form.STORE:
            _store(short, integers, integers[0, b])
        elif form == Form.STORE + 1:
            _store(short, reals, integers[0, b])
        elif form == Form.OVERWRITE:
            _overwrite(short, integers, integers[0, b])
        elif form == Form.OVERWRITE + 1:
            _overwrite(short, reals, integers[0, b])
        elif form == Form.JUMP:
            number = signed(b)
        elif form == Form.JUMP_IF_ZERO:
            if not integers[0, a]:
                number = signed(b)
        elif form == Form.JUMP_ON_FUEL:
            done = integers[0, a] > 0
            number = signed(b)
            integers[0, a] -= done
        else:
            done = False
        if not done:
            return int(short.place)
