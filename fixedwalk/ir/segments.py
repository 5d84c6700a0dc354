"""The nodes of a program's graph, with their loops and the lifetimes of their values.

Two values *clash* if one is set while the other may still be read. A copy's two ends share a *home* unless they clash,
and then it costs nothing. So do a table and its overwritten self, which is how a loop updates an array in place.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field
from functools import cached_property

from fixedwalk.ir.instructions import Instruction, Op, values_read

__all__ = ["Segment"]


@dataclass(eq=False)
class Segment:
    """Instructions that may jump among themselves, and end with `Op.BRANCH` or `Op.FINISH`."""

    instructions: list[Instruction]
    #: Those of its values that later segments may read. None stands for all.
    survivors: frozenset[int] | None = frozenset()
    #: The segment before, and the outcome of its decision that leads here.
    parent: Segment | None = None
    outcome: int = 0
    #: What follows each outcome of this segment's decision. One that is missing is an open exit.
    children: dict[int, Segment] = field(default_factory=dict)

    @property
    def final(self) -> bool:
        """Whether the step ends here."""
        return self.instructions[-1].op == Op.FINISH

    def path(self) -> list[Segment]:
        """Return the segments from the start of the step to this one."""
        segments = [self]
        while (parent := segments[-1].parent) is not None:
            segments.append(parent)
        return segments[::-1]

    @cached_property
    def loops(self) -> dict[int, list[range]]:
        """The loops around each place that lies in any, innermost first."""
        loops: dict[int, list[range]] = {}
        labels = {}
        for place, instruction in enumerate(self.instructions):
            if instruction.op == Op.LABEL:
                labels[instruction.detail] = place
            elif instruction.op == Op.JUMP and instruction.detail.label in labels:
                loop = range(labels[instruction.detail.label], place + 1)
                for inside in loop:
                    loops.setdefault(inside, []).append(loop)
        return loops

    def _clashes(self, values: Set[int]) -> dict[int, set[int]]:
        """Return, for each of some values, those of them that must outlast an instruction that sets it."""
        clashes: dict[int, set[int]] = defaultdict(set)
        live_at_labels: dict[int, set[int]] = defaultdict(set)
        backwards = [(x, values & values_read(x)) for x in reversed(self.instructions)]
        settled = not values
        while not settled:
            settled = True
            live: set[int] = set()
            for instruction, read in backwards:
                op, operands, result = instruction[:3]
                if op == Op.JUMP:
                    live = live_at_labels[instruction.detail.label] | (live if operands else set())
                elif op == Op.LABEL and live_at_labels[instruction.detail] != live:
                    live_at_labels[instruction.detail] = live.copy()
                    settled = False
                elif result in values:
                    # An instruction that is left to Python is done again, so it must not spoil its operands.
                    intact = {x.value for x in operands[1:]} if op == Op.OVERWRITE else read
                    clashing = (live | intact) - {result}
                    clashes[result] |= clashing - read if op == Op.COPY else clashing
                    live.discard(result)
                live |= read
        return clashes

    @cached_property
    def homes(self) -> dict[int, int]:
        """For each value that may share its places with others, the first of them."""
        sizes = {x.result: x.size for x in self.instructions if not x.fixed}
        moves = [
            (len(self.loops.get(place, ())), x.size, x.result, x.operands[0].value)
            for place, x in enumerate(self.instructions)
            if x.op in (Op.COPY, Op.OVERWRITE) and sizes.get(x.operands[0].value) == x.size
        ]
        groups = {value: {value} for move in moves for value in move[2:]}
        clashes = self._clashes(set(groups))
        # The copies that would cost most go first.
        for *_, result, source in sorted(moves, reverse=True):
            merged = groups[result] | groups[source]
            if all(clashes[value].isdisjoint(merged) for value in merged):
                groups.update(dict.fromkeys(merged, merged))
        return {value: min(group) for value, group in groups.items()}

    @cached_property
    def deaths(self) -> dict[int, list[int]]:
        """For each place, the homes of the segment's own values that are not needed after it."""
        if self.survivors is None:
            return {}
        first: dict[int, int] = {}
        last: dict[int, int] = {}
        for place, instruction in enumerate(self.instructions):
            result = self.homes.get(instruction.result, instruction.result)
            if result >= 0 and instruction.op != Op.CONSTANT:
                first.setdefault(result, place)
            for value in (*values_read(instruction), result):
                last[self.homes.get(value, value)] = place

        deaths = defaultdict(list)
        for home in first.keys() - self.survivors:
            # What comes into a loop is needed in its next turn.
            ends = [loop[-1] for loop in self.loops.get(last[home], ()) if first[home] not in loop]
            deaths[max(ends, default=last[home])].append(home)
        return deaths

    @cached_property
    def footprint(self) -> int:
        """The most entries that one chain holds at a time, if there are no jumps."""
        constants = {x.detail: x.size for x in self.instructions if x.op == Op.CONSTANT}
        sizes = {x.result: x.size for x in self.instructions if x.result >= 0 and x.op != Op.CONSTANT}
        held = most = 0
        for place, instruction in enumerate(self.instructions):
            held += sizes.get(instruction.result, 0)
            most = max(most, held)
            held -= sum(sizes[value] for value in self.deaths.get(place, ()))
        return most + sum(constants.values())
