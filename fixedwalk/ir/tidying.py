"""Dropping what a step does not need, and taking arithmetic on constants out of its loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fixedwalk.ir.instructions import Instruction, Op, values_read

__all__ = ["Needs", "constant_values", "loop_depths", "tidied"]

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


def constant_values(instructions: Sequence[Instruction]) -> set[int]:
    """Return the values that are computed from constants alone."""
    constants: set[int] = set()
    for instruction in instructions:
        pure = instruction.op <= Op.TO_INTEGER or instruction.op in (Op.CONSTANT, Op.WINDOW)
        if pure and values_read(instruction) <= constants:
            constants.add(instruction.result)
    return constants


def tidied(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Return the instructions that are needed, with those on constants first. A note goes with its value."""
    needed = Needs(instructions).values
    kept = [
        x
        for x in instructions
        if x.op in _ALWAYS or x.result in needed or (x.op == Op.NOTE and values_read(x) <= needed)
    ]
    constants = constant_values(kept)
    return [x for x in kept if x.result in constants] + [x for x in kept if x.result not in constants]


def loop_depths(instructions: Sequence[Instruction]) -> list[int]:
    """Return in how many loops each instruction lies."""
    depths = [0] * len(instructions)
    labels = {}
    for place, instruction in enumerate(instructions):
        if instruction.op == Op.LABEL:
            labels[instruction.detail] = place
        elif instruction.op == Op.JUMP and (top := labels.get(instruction.detail.label)) is not None:
            depths[top : place + 1] = [depth + 1 for depth in depths[top : place + 1]]
    return depths
