"""The interpreter's main loop."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.backends.code import Memory, Outputs
from fixedwalk.backends.interpreter.effects import finish, load_state, observe, take_random
from fixedwalk.backends.interpreter.exact import compare, convert_kind, integer_arithmetic, move, take_extremes
from fixedwalk.backends.interpreter.flow import run_flow
from fixedwalk.backends.interpreter.quick import run_quickly
from fixedwalk.backends.interpreter.rounded import run_rounded
from fixedwalk.backends.interpreter.shorts import run_shorts
from fixedwalk.ir.opcodes import Op
from fixedwalk.support.jit import by_reference, inlined, kernel

__all__ = ["interpret", "next_step"]


@inlined
def _following(jumps: NDArray[Any], first: int, outcome: int) -> int:
    """Return the place that follows a branch's outcome, or −1 if that is still open."""
    while first >= 0 and jumps[first]["outcome"] != outcome:
        first = jumps[first]["next"]
    return int(jumps[first]["target"]) if first >= 0 else -1


@inlined
def next_step(cursor: Any) -> None:
    """Go on to the group's next step, or to the next group."""
    cursor["serial"] += 1
    cursor["turn"] = 0
    cursor["step"] += 1
    if cursor["step"] == cursor["end_step"]:
        cursor["step"] = cursor["first_step"]
        cursor["group"] += 1


@kernel
def interpret(
    codes: NDArray[Any],
    shorts: NDArray[Any],
    jumps: NDArray[Any],
    memory: Memory,
    outputs: Outputs,
    cursors: NDArray[Any],
    stop: int,
) -> None:
    """Run from the cursor until group `stop`, or until an instruction is left to Python.

    That is one whose table is not filled, whose result is in doubt, whose outcome is open, or which raises an error.
    """
    memory, outputs = by_reference(memory), by_reference(outputs)
    cursor = cursors[0]
    place, lanes = cursor.place, cursor.lanes
    while cursor.group < stop:
        code = codes[np.uint64(place)]
        if code.short >= 0:
            place = run_shorts(shorts, code.short, memory)
            code = codes[np.uint64(place)]
        if code.referred:
            break

        # Where the instruction's random numbers begin, if it has any.
        start = -1
        slot = 0
        if code.table >= 0:
            table = memory.tables[code.table]
            if table.start < 0:
                break
            steps = cursor.end_step - cursor.first_step
            slot = (cursor.group - cursor.first_group) * steps + cursor.step - cursor.first_step
            start = table.start + slot * table.stride + code.offset

        op = code.op
        done = True
        then = place + 1
        if op <= Op.SUM:
            done = (code.quick != 0 and run_quickly(code, memory, lanes)) or run_rounded(code, memory, start, lanes)
        elif op <= Op.SCATTER:
            if code.variant:
                move(code, memory.reals, memory, lanes)
            else:
                move(code, memory.integers, memory, lanes)
        elif op == Op.COMPARE:
            compare(code, memory)
        elif op <= Op.MAXIMUM:
            take_extremes(code, memory)
        elif op == Op.INTEGER:
            done = integer_arithmetic(code, memory)
        elif op <= Op.TO_INTEGER:
            done = convert_kind(code, memory)
        elif op == Op.LOAD:
            load_state(code, memory, outputs, cursor)
        elif op <= Op.FAIR_BITS:
            done = take_random(code, memory, start, slot, lanes)
        elif op <= Op.WATCH:
            done = observe(code, memory, outputs, cursor)
        elif op == Op.BRANCH:
            then = _following(jumps, code.b, memory.integers[0, code.a])
            done = then >= 0
        elif op == Op.FINISH:
            done = finish(code, memory, outputs, cursor)
            then = 0
            if done:
                next_step(cursor)
        else:
            then = run_flow(code, place, memory, outputs, cursor.group)
            done = then >= 0
        if not done:
            break
        place = then
    cursor.place = place
