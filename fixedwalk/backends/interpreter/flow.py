"""The instructions that only programs with jumps have. Those run in one lane."""

from __future__ import annotations

from typing import Any

from numba import types

from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.arithmetic.simd.memory import load_whole, store_whole
from fixedwalk.backends.code import Memory, Outputs
from fixedwalk.backends.interpreter.keyed import draw_by_key, make_noise
from fixedwalk.ir.opcodes import Op
from fixedwalk.support.jit import deferred, inlined

__all__ = ["IF_ZERO", "ON_FUEL", "copy_entries", "run_flow"]

#: The variants of `Op.JUMP` that test the integer at `a`. A loop's jump uses up a unit of it, and is left to Python
#: when none is left. So Ctrl-C is answered, and a loop that never ends is found.
IF_ZERO, ON_FUEL = 1, 2


@inlined
def copy_entries(values: Any, out: int, source: int, size: int) -> None:
    """Copy whole vectors."""
    for i in range(0, size, WIDTH):
        store_whole(values, out + i, load_whole(values, source + i))


@inlined
def _move(code: Any, values: Any, integers: Any) -> None:
    """Copy, or read or write `code.repeats` runs of `code.terms` entries. A run that begins at −1 is not written."""
    if code.op != Op.WINDOW and code.out != code.a:
        copy_entries(values, code.out, code.a, code.size)
    width = code.terms
    for run in range(code.repeats):
        start = integers[0, code.b + run]
        if code.op == Op.WINDOW:
            for i in range(width):
                values[0, code.out + run * width + i] = values[0, code.a + start + i]
        elif start >= 0:
            for i in range(width):
                values[0, code.out + start + i] = values[0, code.c + run * width + i]


@deferred(types.int64)
def run_flow(code: Any, place: int, memory: Memory, outputs: Outputs, chain: int) -> int:
    """Carry out an instruction, and return the next place, or −1 if it is left to Python."""
    op, integers = code.op, memory.integers
    if op == Op.JUMP:
        if code.variant == ON_FUEL:
            if integers[0, code.a] <= 0:
                return -1
            integers[0, code.a] -= 1
        return place + 1 if code.variant == IF_ZERO and integers[0, code.a] else int(code.b)
    if op <= Op.OVERWRITE:
        if code.variant:
            _move(code, memory.reals, integers)
        else:
            _move(code, integers, integers)
    elif op == Op.NOISE:
        make_noise(code, integers, memory.words)
    elif op == Op.REFUSE:
        return -1
    else:
        wait, tail = outputs.waits[chain, code.variant], outputs.tails[chain]
        if not draw_by_key(code, memory.reals, integers, memory.rules, wait, tail):
            return -1
        outputs.waits[chain, code.variant] -= code.size
    return place + 1
