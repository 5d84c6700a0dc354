"""A user's membership function as compiled code, which answers only where the function's own rounding cannot matter.

Each value carries a bound on how far the function's own value may be from it, whether that computes exactly, in
float64 or in float32, with sums in any order. A comparison within those bounds is left to the function itself.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.simd.lanes import WIDTH, as_words, fma, high, rarely, where
from fixedwalk.arithmetic.simd.memory import constant, load, store
from fixedwalk.bodies.contains.fast_filter import UNDECIDED, locates_by
from fixedwalk.support.jit import inlined, jitable

__all__ = ["CODE", "OPERATIONS", "ROUNDING", "UNDERFLOW", "ProgramScreen"]

OPERATIONS = (
    # On real numbers, entry by entry.
    "copy", "absolute", "minimum", "maximum", "add", "sub", "mul", "div", "power", "exp", "log", "log1p",
    # Comparisons, and exact operations on whole numbers.
    "less", "less_equal", "equal", "not_equal", "whole_add", "whole_subtract", "bitwise_and", "bitwise_or",
    "bitwise_xor",
    "select", "gather", "sum", "check", "branch", "answer",
)  # fmt: skip
(
    _COPY, _ABSOLUTE, _MINIMUM, _MAXIMUM, _ADD, _SUB, _MUL, _DIV, _POWER, _EXP, _LOG, _LOG1P,
    _LESS, _LESS_EQUAL, _EQUAL, _NOT_EQUAL, _WHOLE_ADD, _WHOLE_SUBTRACT, _AND, _OR,
    _XOR,
    _SELECT, _GATHER, _SUM, _CHECK, _BRANCH, _ANSWER,
) = range(len(OPERATIONS))  # fmt: skip

#: One instruction, which writes `size` entries from the place `out` on. Operand j begins at ``places[j]``, and moves on
#: by ``strides[j]`` for each entry. The other fields serve one operation each:
#:
#: gather  reads the places that are listed in `ProgramScreen.sources` from ``places[0]`` on
#: sum     adds `terms` products for each of `columns` entries; a stride of 0 gives all columns one factor for a term
#: branch  goes on at ``targets[0]`` if its operand is 0, and at ``targets[1]`` if that is 1
#: answer  ends with its `verdict`
CODE = np.dtype(
    [(name, np.int64) for name in ("operation", "out", "size", "terms", "columns", "verdict")]
    + [("places", np.int64, 3), ("strides", np.int64, 3), ("targets", np.int64, 2)],
    align=True,
)

#: What one operation may add to the relative error: four units in the last place of a float32.
ROUNDING = 2.0**-21
#: What it may add by underflow.
UNDERFLOW = 2.0**-120
#: A value whose size or error is below this has not overflowed.
_HUGE = 2.0**100
#: The bits of a float64 that a float32 lacks.
_LOWER_BITS = 2**29 - 1


class ProgramScreen(NamedTuple):
    """A traced function, laid out for `locate`."""

    #: The first is the answer undecided, and a run begins at the second.
    codes: NDArray[Any]
    sources: NDArray[np.int64]
    #: A row of values, and a row of bounds on their errors. The point comes first. Constants are in their places.
    memory: NDArray[np.float64]

    def for_this_thread(self) -> ProgramScreen:
        """Return the same screen with scratch space of its own."""
        return self._replace(memory=self.memory.copy())

    @property
    def work(self) -> int:
        """About how many lanes of plain products take as long as one point."""
        return int(64 * self.codes["size"].sum() + 4 * self.codes["size"] @ self.codes["terms"])


@inlined
def _function(operation: int, a: float, a_error: float, b: float, b_error: float) -> tuple[float, float]:
    """Return a function's value, and what the operands' errors may do to it. That is NaN near a singularity."""
    if operation == _EXP:
        value = math.exp(a)
        return value, 2 * a_error * value if a_error < 0.25 else math.nan
    if operation == _POWER:
        value = a**b
        if a_error == 0.0 and b_error == 0.0:
            return value, 0.0
        growth = abs(b) * a_error / (abs(a) - a_error) + b_error * (abs(math.log(abs(a))) + 1)
        smooth = 4 * a_error < abs(a) and growth < 0.25 and (a > 0.0 or b_error == 0.0)
        return value, 2 * growth * abs(value) if smooth else math.nan

    value = math.log(a) if operation == _LOG else math.log1p(a)
    room = a if operation == _LOG else 1 + a
    return value, 2 * a_error / room if 4 * a_error < room else math.nan


@inlined
def _real(operation: int, a: float, a_error: float, b: float, b_error: float) -> tuple[float, float]:
    """Return an operation's value, and a bound on its error."""
    if operation == _COPY:
        return a, a_error
    if operation == _ABSOLUTE:
        return abs(a), a_error
    if operation == _MINIMUM:
        return min(a, b), a_error + b_error
    if operation == _MAXIMUM:
        return max(a, b), a_error + b_error

    if operation == _ADD:
        value, error = a + b, a_error + b_error
    elif operation == _SUB:
        value, error = a - b, a_error + b_error
    elif operation == _MUL:
        value, error = a * b, a_error * (abs(b) + b_error) + b_error * abs(a)
    elif operation == _DIV:
        value = a / b
        error = (a_error + abs(value) * b_error) / (abs(b) - b_error) if 4 * b_error < abs(b) else math.nan
    else:
        value, error = _function(operation, a, a_error, b, b_error)
    return value, error + abs(value) * ROUNDING + UNDERFLOW


@inlined
def _whole(operation: int, a: float, b: float, error: float) -> tuple[float, float]:
    """Compare two numbers, or combine two whole ones. The result's error is zero, or infinite if it is not known."""
    if operation >= _WHOLE_ADD:
        if operation == _WHOLE_ADD:
            value = a + b
        elif operation == _WHOLE_SUBTRACT:
            value = a - b
        elif operation == _AND:
            value = float(int(a) & int(b))
        elif operation == _OR:
            value = float(int(a) | int(b))
        else:
            value = float(int(a) ^ int(b))
        return value, 0.0 if error == 0.0 and abs(value) < 2.0**24 else math.inf

    if operation == _LESS:
        truth = a < b
    elif operation == _LESS_EQUAL:
        truth = a <= b
    else:
        truth = (a == b) == (operation == _EQUAL)
    # Doubling the bound covers its own rounding.
    return 1.0 if truth else 0.0, 0.0 if error == 0.0 or abs(a - b) > 2 * error else math.inf


@inlined
def _entrywise(screen: ProgramScreen, code: Any) -> bool:
    """Carry out an instruction, and tell whether all its results are known to within a finite bound."""
    memory, operation = screen.memory, code.operation
    known = True
    for k in range(code.size):
        first = np.uint64(code.places[0] + k * code.strides[0])
        second = np.uint64(code.places[1] + k * code.strides[1])
        if operation == _GATHER:
            first = np.uint64(screen.sources[first])
        a, a_error = memory[0, first], memory[1, first]
        b, b_error = memory[0, second], memory[1, second]

        if operation < _LESS:
            value, error = _real(operation, a, a_error, b, b_error)
        elif operation < _SELECT:
            value, error = _whole(operation, a, b, a_error + b_error)
        elif operation == _SELECT:
            third = np.uint64(code.places[2] + k * code.strides[2])
            value, error = (b, b_error) if a else (memory[0, third], memory[1, third])
        elif operation == _CHECK:
            value, error = a, 0.0 if a else math.inf
        else:
            value, error = a, a_error

        out = np.uint64(code.out + k)
        memory[0, out], memory[1, out] = value, error
        known &= error < _HUGE
    return known


@inlined
def _sum(memory: Array, code: Any) -> None:
    """Add products. A vector may spill past the last column, into places that are spare or are written later."""
    left, right, columns = code.places[0], code.places[1], code.columns
    # In any order, fused or not, the additions err by less than this share of the terms' sizes.
    rounding = ROUNDING + code.terms * 2.0**-23
    for repeat in range(code.size // columns):
        for start in range(0, columns, WIDTH):
            total = error = high(0.0)
            for term in range(code.terms):
                place = term * columns + start
                a, a_error = load(memory, 0, left + place), load(memory, 1, left + place)
                if code.strides[1]:
                    b, b_error = load(memory, 0, right + place), load(memory, 1, right + place)
                else:
                    shared = right + repeat * code.terms + term
                    b, b_error = constant(memory, 0, shared), constant(memory, 1, shared)
                total = fma(a, b, total)
                error = error + fma(abs(a), fma(abs(b), rounding, b_error), a_error * (abs(b) + b_error))
            out = code.out + repeat * columns + start
            store(memory, 0, out, total)
            store(memory, 1, out, error + fma(abs(total), ROUNDING, code.terms * UNDERFLOW))


@jitable
def _run(screen: ProgramScreen) -> int:
    place = 1
    while True:
        code = screen.codes[place]
        place += 1
        if code.operation == _ANSWER:
            return code.verdict  # type: ignore[no-any-return]
        if code.operation == _BRANCH:
            outcome = screen.memory[0, code.places[0]]
            place = code.targets[int(outcome)] if outcome == 0.0 or outcome == 1.0 else 0
        elif code.operation == _SUM:
            _sum(screen.memory, code)
        elif not _entrywise(screen, code):
            return UNDECIDED


@locates_by(ProgramScreen)
def _locate(screen: ProgramScreen, points: Array, row: int, shift: Array | None, slack: float) -> int:
    for start in range(0, points.shape[1], WIDTH):
        point = load(points, row, start)
        if shift is not None:
            point = point + load(shift, 0, start)
        if rarely(~(abs(point) < _HUGE)):
            return UNDECIDED
        store(screen.memory, 0, start, point)
        # Where float32 holds a coordinate, even a tie with a constant can be decided.
        short = ((as_words(point) & _LOWER_BITS) == 0) & ((abs(point) > UNDERFLOW) | (point == 0.0))
        store(screen.memory, 1, start, where(short, slack, fma(abs(point), ROUNDING, slack + UNDERFLOW)))
    return _run(screen)
