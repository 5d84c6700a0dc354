"""A step with jumps as a `Program`. Its tree is one segment, and never grows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.ir.instructions import ELSEWHERE, STATE, Instruction, Op, Segment
from fixedwalk.ir.program import Program, Tree
from fixedwalk.ir.slots import Slot, slots_of

__all__ = ["FlowProgram", "FlowSegment", "FlowTree", "cost_of"]


def cost_of(instructions: Sequence[Instruction]) -> tuple[int, int]:
    """Return the elementary operations and the instructions of one pass through some instructions."""
    return sum(x.work for x in instructions), sum(x.op not in (Op.CONSTANT, Op.LABEL, Op.COPY) for x in instructions)


@dataclass(eq=False)
class FlowSegment(Segment):
    """A whole step, with its labels and jumps."""

    @cached_property
    def slots(self) -> list[Slot]:
        """Where its values lie, on any machine."""
        return slots_of(self.instructions)


class FlowTree(Tree):
    """A tree of one segment.

    Attributes
    ----------
    cost
        The elementary operations and the instructions of a step. Until a run has measured them, each loop counts once.
    """

    def __init__(self, program: Program, instructions: Sequence[Instruction]) -> None:
        self.program = program
        self.size = 0
        self.root = FlowSegment(list(instructions))
        self._add(self.root)
        self.cost: tuple[float, float] = cost_of(instructions)

    @property
    def sure_work(self) -> int:
        work, instructions = self.cost
        return int(work + WIDTH * instructions) + 1

    def usual_cost(self) -> tuple[float, float]:
        return self.cost


class FlowProgram(Program):
    """One step of one chain, from the finished instructions of a `FlowBuilder`."""

    def __init__(self, instructions: Sequence[Instruction], own_coordinates: Sequence[int] = ()) -> None:
        self._instructions = instructions
        super().__init__(lambda builder: None)
        self.regions.update(dict.fromkeys([ELSEWHERE, STATE]))
        self.own_coordinates = list(own_coordinates)

    def _first_tree(self) -> Tree:
        return FlowTree(self, self._instructions)

    def lanes(self, number_bytes: int) -> int:
        return 1
