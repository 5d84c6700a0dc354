"""Dropping what a step does not need, and taking arithmetic on constants out of its loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fixedwalk.ir.instructions import Instruction, Op, values_read

__all__ = ["Needs", "tidied"]

#: These run whether or not anything reads them.
_ALWAYS = (Op.LABEL, Op.JUMP, Op.CHECK, Op.FINISH)


class Needs:
    """The values on which some instructions depend. It starts with those that steer the step or end it."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self.values: set[int] = set()
        self._makers = defaultdict(list)
        for instruction in instructions:
            self._makers[instruction.result].append(instruction)
        self.add(value for x in instructions if x.op in _ALWAYS for value in values_read(x))

    def add(self, values: Iterable[int]) -> None:
        """Need some more values, and all that they are made from."""
        waiting = list(values)
        while waiting:
            value = waiting.pop()
            if value not in self.values:
                self.values.add(value)
                waiting += [read for maker in self._makers[value] for read in values_read(maker)]


def tidied(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Return the instructions that are needed, with those on constants first. A note goes with its value."""
    needed = Needs(instructions).values
    kept = [
        x
        for x in instructions
        if x.op in _ALWAYS or x.result in needed or (x.op == Op.NOTE and values_read(x) <= needed)
    ]
    return sorted(kept, key=lambda x: not x.fixed)
