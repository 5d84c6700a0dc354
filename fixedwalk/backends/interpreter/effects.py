"""Instructions that read or write what lies outside a step: states, random numbers and records.

A group may have more lanes than there are chains left. The spare lanes then repeat the last chain.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import types

from fixedwalk.arithmetic.simd.lanes import WIDTH, where
from fixedwalk.arithmetic.simd.memory import constant, load, load_whole, store_whole
from fixedwalk.backends.code import Memory, Outputs
from fixedwalk.backends.interpreter.vectors import lanes_below, lower_word, upper_word
from fixedwalk.ir.opcodes import Op
from fixedwalk.support.jit import deferred, inlined

__all__ = ["DIGEST_FACTOR", "finish", "load_state", "observe", "take_random"]

#: A digest adds each outcome, and 1 if even zeros are to leave a mark, and is multiplied by this odd number.
DIGEST_FACTOR = 0x5851F42D4C957F2D


@inlined
def _chains_left(outputs: Outputs, cursor: Any) -> int:
    return int(min(len(outputs.states) - cursor.group * cursor.lanes, cursor.lanes))


@inlined
def load_state(code: Any, memory: Memory, outputs: Outputs, cursor: Any) -> None:
    """Copy the group's states, or those that guide it, into a value. Spare places repeat the last entry."""
    source = outputs.guide if code.variant else outputs.states
    step = cursor.step - cursor.origin if code.variant else 0
    lanes = cursor.lanes
    last_lane = _chains_left(outputs, cursor) - 1
    if lanes == 1:
        # Single stores would hold up the first vector that reads them.
        last = constant(source[cursor.group], step, code.size - 1)
        for i in range(0, code.size - 1, WIDTH):
            entries = where(lanes_below(code.size - i), load(source[cursor.group], step, i), last)
            store_whole(memory.reals, code.out + i, entries)
        if code.size % WIDTH == 1:
            store_whole(memory.reals, code.out + code.size - 1, last)
        return
    for lane in range(lanes):
        state = source[cursor.group * lanes + min(lane, last_lane), step]
        for entry in range(code.terms):
            memory.reals[0, np.uint64(code.out + entry * lanes + lane)] = state[np.uint64(min(entry, len(state) - 1))]


@inlined
def take_random(code: Any, memory: Memory, start: int, slot: int, lanes: int) -> bool:
    """Copy draws or fair bits out of their table, which begins at `start`, and tell whether that worked."""
    table = memory.tables[code.table]
    if code.op == Op.FAIR_BITS:
        for i in range(0, code.size, WIDTH):
            upper, lower = load_whole(memory.words, start + i), load_whole(memory.words, start + code.size + i)
            store_whole(memory.integers, code.out + i, (upper << 32) | lower)
        return True
    if code.op == Op.LIVE_DRAW:
        if start + code.size > table.end:
            return False
        table.start += code.size
    elif table.overflows >= 0:
        for lane in range(lanes):
            count = memory.words[0, table.overflows + slot * lanes + lane]
            if count and code.strict:
                return False
            memory.tally[code.rule, lane] += count
    for i in range(0, code.size, WIDTH):
        store_whole(memory.reals, code.out + i, load_whole(memory.draws, start + i))
    return True


@deferred(types.boolean)
def observe(code: Any, memory: Memory, outputs: Outputs, cursor: Any) -> bool:
    """Record, note, check, count or watch, and tell whether that worked."""
    lanes = cursor.lanes
    left = _chains_left(outputs, cursor)
    step = cursor.step - cursor.origin
    chain = cursor.group * lanes
    if code.op == Op.CHECK:
        for i in range(code.size):  # noqa: SIM110
            if not memory.integers[0, code.a + i]:
                return False
        return True
    if code.op == Op.COUNT:
        for lane in range(lanes):
            memory.tally[code.rule, lane] += 1
        return True
    if code.op == Op.WATCH:
        # Python saturates a value that is above the cap.
        largest = outputs.watch[0]
        for i in range(code.size):
            size = abs(upper_word(memory.reals[0, code.a + i]))
            if outputs.watch[1] < size < math.inf:
                return False
            largest = size if largest < size < math.inf else largest
        outputs.watch[0] = largest
        return True

    # Of its `terms` events it takes the first that has not occurred. After that, only a note goes on, in the last.
    event = code.b + code.terms - 1
    if not outputs.turns[event, step, chain]:
        event = code.b
        while outputs.turns[event, step, chain]:
            event += 1
        cursor.turn += 1
        for lane in range(left):
            outputs.turns[event, step, chain + lane] = cursor.turn
    elif code.op == Op.RECORD:
        return True
    digests = outputs.digests[event, step]
    for entry in range(code.size >> cursor.lane_bits):
        first = code.a + entry * lanes
        for lane in range(left):
            if code.op == Op.NOTE:
                outcome = memory.integers[0, first + lane] + code.variant
                digests[chain + lane] = (digests[chain + lane] + outcome) * DIGEST_FACTOR
            else:
                outputs.records[code.out + entry, step, chain + lane] = memory.reals[0, first + lane]
    return True


@inlined
def finish(code: Any, memory: Memory, outputs: Outputs, cursor: Any) -> bool:
    """Make a value the group's new states. With `code.variant`, an entry that is NaN counts as an overflow."""
    lanes, moves, thin = cursor.lanes, outputs.moves, cursor.thin
    keep = thin == 1 or (cursor.step + 1) % thin == 0
    draw = cursor.step - cursor.origin if thin == 1 else cursor.step // thin - cursor.origin // thin
    if code.variant:
        for i in range(code.size):
            if math.isnan(upper_word(memory.reals[0, code.a + i])):
                if code.strict:
                    return False
                memory.tally[code.rule, i & (lanes - 1)] += 1
    for lane in range(_chains_left(outputs, cursor)):
        chain = cursor.group * lanes + lane
        state = outputs.states[chain, 0]
        moved = False
        for entry in range(len(state)):
            new = memory.reals[0, np.uint64(code.a + entry * lanes + lane)]
            before, after = upper_word(state[entry]), upper_word(new)
            # A coordinate that is NaN, or becomes so, has not moved.
            differs = (before < after) | (before > after)
            differs |= (before == after) & (abs(lower_word(state[entry]) - lower_word(new)) > 0.0)
            moves[entry] += differs
            moved |= differs
            state[entry] = new
            if keep:
                outputs.kept[chain, draw, entry] = new
        moves[len(state)] += moved
    return True
