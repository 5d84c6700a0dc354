"""Finding what a state has cached, such as its log density, and the instructions of the step that compute it.

A step computes a proposal and its density, and then only chooses and moves. So the *versions* of a part of the state
are found by going back from its new value through those moves. A part is a cache if one of its versions is a function
of one version of the other parts, and of nothing else. That function, applied to the start, computes the cache again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.ir.arrays import SharedArray
from fixedwalk.ir.builder import numbered
from fixedwalk.ir.instructions import (
    ENTRY_BITS,
    ENTRY_MASK,
    Cells,
    Instruction,
    Op,
    values_of,
    values_read,
)

__all__ = ["Cache", "CacheFinder"]

_FROM_OUTSIDE = (Op.LOAD, Op.DRAW, Op.FAIR_BITS, Op.REFUSE)
_EFFECTS = (Op.LABEL, Op.JUMP, Op.CHECK, Op.NOTE)
#: These give the same version in another layout or type.
_SAME_VERSION = (Op.GATHER, Op.CONVERT)
_NO_CELL, _AMBIGUOUS = -1, -2


class Cache(NamedTuple):
    """How a step computes one part of its state from others."""

    #: Where the result lies, and the places of the branches and loops on the way to it.
    cells: Cells
    control: set[int]
    #: For each value that holds a version of an argument: the cell of the old state that stands for each entry.
    arguments: dict[int, Cells]


def _cells_read(instruction: Instruction) -> list[Cells]:
    if instruction.op == Op.GATHER:
        return [instruction.detail.entries]
    return [numbered(x.value, (x.offset + x.size,))[x.offset :] for x in instruction.operands]


class CacheFinder:
    """Looks at the instructions of a step, given each part of the state: its cells before and after, and its start."""

    def __init__(
        self,
        instructions: Sequence[Instruction],
        old: Mapping[int, Cells],
        new: Mapping[int, Cells],
        starts: Sequence[NDArray[Any]],
    ) -> None:
        self._starts = starts
        self._instructions = instructions
        self._old = {part: cells.ravel() for part, cells in old.items()}
        self._inputs = {value for cells in old.values() for value in values_of(cells)}
        self._makers: defaultdict[int, list[int]] = defaultdict(list)
        for place, instruction in enumerate(instructions):
            self._makers[instruction.result].append(place)
        labels = {x.detail: place for place, x in enumerate(instructions) if x.op == Op.LABEL}
        #: The places of each jump and of its label.
        self._jumps = [(place, labels[x.detail.label]) for place, x in enumerate(instructions) if x.op == Op.JUMP]
        self._versions = {part: self._versions_of(cells.ravel()) for part, cells in new.items()}

    def _made_by(self, value: int) -> list[Instruction]:
        return [self._instructions[place] for place in self._makers[value]]

    def _moved_from(self, cells: Cells) -> Iterable[Cells]:
        """Yield the arrays from which some cells may have been moved."""
        value, *others = values_of(cells)
        for maker in () if others or value in self._inputs else self._made_by(value):
            if maker.op in (Op.SELECT, Op.COPY, *_SAME_VERSION):
                for source in _cells_read(maker)[maker.op == Op.SELECT :]:
                    yield source[cells & ENTRY_MASK if len(source) > 1 else cells * 0]

    def _versions_of(self, cells: Cells) -> list[Cells]:
        versions, seen = [cells], {cells.tobytes()}
        for version in versions:
            for source in self._moved_from(version):
                if source.tobytes() not in seen:
                    seen.add(source.tobytes())
                    versions.append(source)
        return versions

    def can_stay(self, part: int) -> bool:
        """Tell whether a step may either compute a part or keep it as it was, as when it rejects a proposal."""
        return bool(self._computed(part)) and any(np.array_equal(x, self._old[part]) for x in self._versions[part])

    def _computed(self, part: int) -> list[int]:
        """Return the values in which a part's versions are first computed."""
        firsts = [x for x in self._versions[part] if not list(self._moved_from(x))]
        values = {value for cells in firsts for value in values_of(cells)} - self._inputs
        return [value for value in values if self._made_by(value)[0].op != Op.CONSTANT]

    def follows_itself(self, part: int) -> bool:
        """Tell whether a new value of a part is computed from its old one."""
        waiting = self._computed(part)
        seen = set(waiting)
        while waiting:
            read = {value for maker in self._made_by(waiting.pop()) for value in values_read(maker)} - seen
            seen |= read
            waiting += read
        return not seen.isdisjoint(values_of(self._old[part]))

    def _stand_ins(self, parts: Iterable[int]) -> dict[int, Cells]:
        """Return, for each value that holds a version of some parts, the old cell that each entry is a version of.

        An entry may become several cells of the state. Any of them will do, unless their starts differ.
        """
        found: dict[int, Cells] = {}
        starts: dict[int, NDArray[np.float64]] = {}
        for part in parts:
            for version in [self._old[part], *self._versions.get(part, ())]:
                for value in values_of(version):
                    maker = self._made_by(value)[0]
                    if maker.fixed or maker.op in _SAME_VERSION:
                        continue
                    own = version >> ENTRY_BITS == value
                    entries, start = version[own] & ENTRY_MASK, self._starts[part].ravel()[own]
                    cells = found.setdefault(value, np.full(maker.size, _NO_CELL))
                    known = starts.setdefault(value, np.zeros(maker.size))
                    first = cells[entries] == _NO_CELL
                    cells[entries[first]] = self._old[part][own][first]
                    known[entries[first]] = start[first]
                    cells[entries[known[entries] != start]] = _AMBIGUOUS
        return found

    def _computation(self, result: Cells, stand_ins: Mapping[int, Cells]) -> Cache | None:
        """Go back from a result to the versions of its arguments, and return None if it needs anything else."""
        ends = [place for value in values_of(result) for place in self._makers[value]]
        around = [jump for jump in self._jumps if min(jump) < min(ends) and max(ends) < max(jump)]
        places: set[int] = set()
        control: set[int] = set()
        versions = [np.empty((2, 0), np.int64)]
        waiting = [result]
        while waiting:
            cells = waiting.pop()
            for value in values_of(cells):
                own = cells[cells >> ENTRY_BITS == value]
                if value in stand_ins and (old := stand_ins[value][own & ENTRY_MASK]).min() >= 0:
                    versions.append(np.stack([old, own]))
                    continue
                makers = self._makers[value]
                carried_around = any(len({min(jump) < x < max(jump) for x in makers}) > 1 for jump in around)
                if carried_around or self._instructions[makers[0]].op in _FROM_OUTSIDE:
                    return None
                for place in set(makers) - places:
                    # A constant is in its place whether or not its branch is taken.
                    jumps = [] if self._instructions[place].op == Op.CONSTANT else self._jumps
                    inside = [jump for jump in jumps if min(jump) < place < max(jump) and jump not in around]
                    needed = {place, *(jump[0] for jump in inside)} - places
                    control.update(*inside)
                    places |= needed
                    waiting += [read for x in needed for read in _cells_read(self._instructions[x])]

        old, used = np.unique(np.concatenate(versions, axis=1), axis=1)
        arguments = {value: stand_ins[value] for value in values_of(used) - self._inputs}
        is_function = bool(places and arguments) and len(np.unique(old)) == len(old)
        return Cache(result, control, arguments) if is_function else None

    def _cache(self, part: int, arguments: Iterable[int]) -> Cache | None:
        stand_ins = self._stand_ins(arguments)
        return next(filter(None, (self._computation(x, stand_ins) for x in self._versions[part])), None)

    def caches(self, candidates: Collection[int]) -> dict[int, Cache]:
        """Return those of some parts that are functions of the parts that are no caches."""
        functions = [part for part in candidates if self._cache(part, self._old.keys() - {part})]
        found = {part: self._cache(part, self._old.keys() - functions) for part in functions}
        return {part: cache for part, cache in found.items() if cache is not None}

    def is_argument(self, part: int, caches: Iterable[Cache]) -> bool:
        """Tell whether any of some caches is computed from a part."""
        return any(np.isin(self._old[part], x).any() for cache in caches for x in cache.arguments.values())

    def at_start(self, caches: Collection[Cache]) -> list[Instruction]:
        """Return the step with the old state for every argument, and with only the jumps that some caches need."""
        control = {place for cache in caches for place in cache.control}
        arguments = {value: cells for cache in caches for value, cells in cache.arguments.items()}
        instructions = []
        for place, instruction in enumerate(self._instructions):
            value = instruction.result
            if value in arguments and place == self._makers[value][0]:
                cells = np.where(arguments[value] < 0, arguments[value].max(), arguments[value])
                instructions.append(instruction._replace(op=Op.GATHER, operands=(), detail=SharedArray(cells)))
            elif value not in arguments and (instruction.op not in _EFFECTS or place in control):
                instructions.append(instruction)
        return instructions
