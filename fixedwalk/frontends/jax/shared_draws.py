"""Finding draws that every chain would repeat.

All chains start at one state. So a key that is computed from the state alone, such as a constant one with a counter
folded in, gives each of them the same numbers, and their spread would say nothing about the error of their mean.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fixedwalk.ir.instructions import Instruction, Line, Op, values_read
from fixedwalk.ir.tidying import Needs

__all__ = ["shared_draws"]


def _affected(values: Iterable[int], readers: Mapping[int, set[int]]) -> set[int]:
    """Return some values, and all that are made from them."""
    found: set[int] = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if value not in found:
            found.add(value)
            waiting += readers.get(value, ())
    return found


def shared_draws(
    instructions: Sequence[Instruction], inputs: Mapping[int, set[int]], results: Mapping[int, set[int]]
) -> dict[int, Line]:
    """Return each leaf of the state from which such a key is computed, with the line of a draw that uses it.

    `inputs` and `results` have the values that hold each leaf before the step and after it.
    """
    needs = Needs(instructions)
    readers = defaultdict(set)
    for instruction in instructions:
        for value in values_read(instruction):
            readers[value].add(instruction.result)
    for leaf, values in results.items():
        needs.add(values)
        for value in values:
            readers[value] |= inputs[leaf]

    # A draw with no operand is the step's own key, or takes its numbers from that.
    draws = [x for x in instructions if x.op in (Op.DRAW, Op.FAIR_BITS) and x.result in needs.values]
    own = _affected((draw.result for draw in draws if not draw.operands), readers)
    suspects = [draw for draw in draws if draw.result not in own]

    shared: dict[int, Line] = {}
    for leaf, values in inputs.items() if suspects else ():
        affected = _affected(values, readers)
        for draw in suspects:
            if draw.result in affected:
                shared.setdefault(leaf, draw.line)
    return shared
