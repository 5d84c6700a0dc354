"""The rows of a JAX step's error table: one for each of the user's lines, and one for each function of a library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fixedwalk.frontends.jax.lines import Place
from fixedwalk.ir.instructions import Instruction, Op, Operand

__all__ = ["with_rows"]

#: A row has at most this many entries of a value.
_MOST_ENTRIES = 64


def _recorded_values(instructions: Sequence[Instruction], places: Mapping[int, Place]) -> set[int]:
    """Return each line's or function's last rounded value within the first stretch, between jumps, that has any."""
    stretch = 0
    first_stretches: dict[Any, int] = {}
    last_values: dict[Any, int] = {}
    for instruction in instructions:
        stretch += instruction.op in (Op.LABEL, Op.JUMP)
        place = places.get(instruction.result)
        rounded = instruction.op <= Op.SUM or instruction.op == Op.DRAW
        if place is not None and rounded and not instruction.fixed:
            subject = place if place.function is None else (place.line.file, place.function)
            if first_stretches.setdefault(subject, stretch) == stretch:
                last_values[subject] = instruction.result
    return set(last_values.values())


def with_rows(instructions: Sequence[Instruction], places: Mapping[int, Place]) -> list[Instruction]:
    """Record what each line last computes where the step first meets it, and then the same of its gradient."""
    recorded = _recorded_values(instructions, places)
    result = []
    for instruction in instructions:
        result.append(instruction)
        if instruction.result in recorded:
            entries = Operand(instruction.result, 0, min(instruction.size, _MOST_ENTRIES))
            label = str(instruction.line)
            result.append(
                instruction._replace(op=Op.RECORD, operands=(entries,), result=-1, size=entries.size, detail=label)
            )
    return result
