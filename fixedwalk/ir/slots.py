"""Which values of a program with jumps share their places.

Two values *clash* if one is set while the other may still be read. A copy's two ends share a slot unless they clash,
and then it costs nothing. So do a table and its overwritten self, which is how a loop updates an array in place. Sets
of values are integers with a bit for each.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.ir.instructions import Instruction, Op, Segment, values_read
from fixedwalk.ir.tidying import loop_depths

__all__ = ["Slot", "deaths_of", "footprint", "slots_of"]


class Slot(NamedTuple):
    """Places that some values take in turn."""

    real: bool
    places: int
    values: list[int]


@dataclass
class _Group:
    """Values that share a slot, and all that clash with any of them."""

    slot: Slot
    members: int = 0
    clashes: int = 0

    def absorb(self, other: _Group) -> bool:
        """Take in another group unless they clash, and tell whether that was done."""
        if self.slot[:2] != other.slot[:2] or self.members & other.clashes or self.clashes & other.members:
            return False
        self.slot.values.extend(other.slot.values)
        self.members |= other.members
        self.clashes |= other.clashes
        return True


def _places(instruction: Instruction) -> int:
    # These write whole vectors from the start of each column, or of each key's draws.
    repeated = instruction.op == Op.SUM and instruction.detail.repeats > 1
    keyed = instruction.op in (Op.DRAW, Op.FAIR_BITS) and any(keys.size > 1 for keys in instruction.operands)
    return WIDTH * (-(-instruction.size // WIDTH) + (repeated or keyed))


def _live_after(instructions: Sequence[Instruction], reads: Sequence[int], writes: Sequence[int]) -> list[int]:
    """Return, for each instruction, the values that may be read after it."""
    at_labels: defaultdict[int, int] = defaultdict(int)
    after = [0] * len(instructions)
    settled = False
    while not settled:
        settled = True
        live = 0
        for place in reversed(range(len(instructions))):
            instruction = instructions[place]
            if instruction.op == Op.JUMP:
                live = at_labels[instruction.detail.label] | (live if instruction.operands else 0)
            elif instruction.op == Op.LABEL and at_labels[instruction.detail] != live:
                at_labels[instruction.detail] = live
                settled = False
            after[place] = live
            live = live & ~writes[place] | reads[place]
    return after


def slots_of(instructions: Sequence[Instruction]) -> list[Slot]:
    """Return slots for all values but the constants."""
    makers = {x.result: x for x in instructions if x.result >= 0 and x.op != Op.CONSTANT}
    bits = {value: 1 << number for number, value in enumerate(makers)}
    groups = {value: _Group(Slot(x.real, _places(x), [value]), bits[value]) for value, x in makers.items()}
    reads = [sum(bits.get(value, 0) for value in values_read(x)) for x in instructions]
    writes = [bits.get(x.result, 0) for x in instructions]

    # The results that would best share their sources' slots, as (depth of loops, size, result, source).
    merges = []
    depths = loop_depths(instructions)
    live_after = _live_after(instructions, reads, writes)
    for instruction, depth, read, live in zip(instructions, depths, reads, live_after, strict=True):
        if instruction.result not in groups:
            continue
        # An instruction that is left to Python is done again, so its operands must outlast it.
        clashes = live | read
        source = instruction.operands[0].value if instruction.op in (Op.COPY, Op.OVERWRITE) else -1
        if source in makers and makers[source].size == instruction.size:
            if instruction.op == Op.COPY:
                clashes = live & ~bits[source]
            else:
                clashes = live | sum({bits.get(operand.value, 0) for operand in instruction.operands[1:]})
            merges.append((depth, instruction.size, instruction.result, source))
        groups[instruction.result].clashes |= clashes & ~bits[instruction.result]

    # The copies that would cost most go first.
    for *_, result, source in sorted(merges, reverse=True):
        group, other = groups[result], groups[source]
        if group is not other and group.absorb(other):
            groups.update(dict.fromkeys(other.slot.values, group))

    return _packed({id(group): group for group in groups.values()}.values())


def _packed(groups: Iterable[_Group]) -> list[Slot]:
    """Put each group into the first slot of its kind and size with which it does not clash."""
    by_kind: defaultdict[tuple[bool, int], list[_Group]] = defaultdict(list)
    for group in groups:
        earlier = by_kind[group.slot[:2]]
        if not any(other.absorb(group) for other in earlier):
            earlier.append(group)
    return [group.slot for group in itertools.chain(*by_kind.values())]


def deaths_of(segment: Segment) -> dict[int, list[int]]:
    """Return, under the identity of each instruction, the values of the segment that no later one reads."""
    if segment.survivors is None:
        return {}
    last_reader: dict[int, Instruction] = {}
    for instruction in segment.instructions:
        last_reader.update((value, instruction) for value in values_read(instruction) if value in last_reader)
        if instruction.result >= 0 and instruction.op != Op.CONSTANT:
            last_reader[instruction.result] = instruction
    deaths = defaultdict(list)
    for value, reader in last_reader.items():
        if value not in segment.survivors:
            deaths[id(reader)].append(value)
    return deaths


def footprint(segment: Segment) -> int:
    """Estimate the most entries that one chain holds at a time."""
    deaths = deaths_of(segment)
    constants = {item.detail: item.size for item in segment.instructions if item.op == Op.CONSTANT}
    sizes: dict[int, int] = {}
    held = most = 0
    for instruction in segment.instructions:
        if instruction.result >= 0 and instruction.op != Op.CONSTANT:
            sizes[instruction.result] = instruction.size
            held += instruction.size
        most = max(most, held)
        held -= sum(sizes[value] for value in deaths.get(id(instruction), ()))
    return most + sum(constants.values())
