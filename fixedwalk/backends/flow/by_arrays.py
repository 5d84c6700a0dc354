"""Carrying out the instructions of programs with jumps in Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.backends.by_arrays import ArrayRunner
from fixedwalk.backends.code import Code
from fixedwalk.backends.flow.linker import keyed_table
from fixedwalk.backends.interpreter.flow import IF_ZERO, ON_FUEL
from fixedwalk.backends.interpreter.keyed import KEYED_LAWS
from fixedwalk.backends.linker import Linker
from fixedwalk.backends.randomness import drawn
from fixedwalk.ir.instructions import Op
from fixedwalk.ir.keys import key_addresses
from fixedwalk.ir.program import Program
from fixedwalk.samplers.streams import Purpose
from fixedwalk.support.errors import StepError

__all__ = ["MOST_TURNS", "FlowByArrays"]

#: An open-ended loop that turns more often than this in one step is taken to be endless.
MOST_TURNS = 2**22


class FlowByArrays(ArrayRunner):
    """Does as `ArrayRunner`. A jump that is taken sets the cursor's place."""

    def __init__(self, program: Program, linker: Linker) -> None:
        super().__init__(program, linker)
        #: For each loop, the step in which it last ran out of fuel, and its turns in that step since.
        self._turns: dict[int, tuple[int, int]] = {}

    def _handler(self, op: int) -> Callable[[Any, Code], None]:
        return _HANDLERS.get(op) or super()._handler(op)

    def _jump(self, code: Code) -> None:
        integers = self._memory(real=False)
        if code.variant == ON_FUEL:
            if integers[code.a] <= 0:
                self._check_turns(code)
                integers[code.a] = code.terms
            integers[code.a] -= 1
        if code.variant != IF_ZERO or not integers[code.a]:
            self._cursor["place"] = code.b

    def _check_turns(self, code: Code) -> None:
        serial = int(self._cursor["serial"])
        earlier, turns = self._turns.get(code.a, (-1, 0))
        turns = turns + code.terms if earlier == serial else 0
        self._turns[code.a] = serial, turns
        if turns > MOST_TURNS and self._instruction.detail.open_ended:
            raise StepError(
                f"{self._instruction.line}: this loop has turned over {MOST_TURNS:,} times in one step, so it is taken "
                "never to end; bound the loop, or give the machine more bits if it ends in exact arithmetic."
            )

    def _move_runs(self, code: Code) -> None:
        memory = self._memory(code.variant)
        starts = self._memory(real=False)[code.b : code.b + code.repeats, None]
        places = starts + np.arange(code.terms)
        if code.op == Op.WINDOW:
            memory[code.out : code.out + code.size] = memory[code.a + places.ravel()]
            return
        if code.out != code.a:
            memory[code.out : code.out + code.size] = memory[code.a : code.a + code.size]
        written = starts[:, 0] >= 0
        memory[code.out + places[written]] = memory[code.c : code.c + places.size].reshape(places.shape)[written]

    def _refuse(self, code: Code) -> None:
        raise StepError(f"{self._instruction.line}: {self._instruction.detail}")

    def _draw_by_key(self, code: Code) -> None:
        law, target = KEYED_LAWS[code.variant], self._linker.target
        addresses = key_addresses(self._memory(real=False)[code.a : code.a + code.repeats])
        if law == "bits":
            upper, lower = (addresses.words(Purpose.UNIFORM, code.terms, depth=depth) for depth in (0, 1))
            self._write(code, (upper.astype(np.int64) << 32 | lower).T.reshape(-1, 1), real=False)
            return
        values, overflows = drawn(target, keyed_table(self._instruction, code.terms, self._rule(code.rule)), addresses)
        self._write(code, self._carrier.array(values).T.reshape(-1, 1))
        self._count(code.rule, overflows)

    def _make_noise(self, code: Code) -> None:
        key = self._memory(real=False)[code.a : code.a + 1]
        words = key_addresses(key).words(Purpose.ROUNDING, code.size)
        key += 1
        by_vectors = words.reshape(-1, WIDTH, 4).swapaxes(1, 2)
        self._linker.tables.words.array[0, code.out : code.out + code.size] = by_vectors.ravel()


_HANDLERS: dict[int, Callable[[FlowByArrays, Code], None]] = {
    Op.JUMP: FlowByArrays._jump,
    **dict.fromkeys((Op.COPY, Op.WINDOW, Op.OVERWRITE), FlowByArrays._move_runs),
    Op.REFUSE: FlowByArrays._refuse,
    Op.KEYED_DRAW: FlowByArrays._draw_by_key,
    Op.NOISE: FlowByArrays._make_noise,
}
