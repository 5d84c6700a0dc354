"""What a program is made of.

A *value* is the flat array that one instruction makes, of real numbers or of 64-bit integers. A *cell* names one entry
of one value. Front ends hold NumPy arrays of cells, so that NumPy's own indexing and views rearrange them for free.
"""

from __future__ import annotations

import enum
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.ir.opcodes import Op

__all__ = [
    "ELSEWHERE",
    "ENTRY_BITS",
    "ENTRY_MASK",
    "STATE",
    "Cells",
    "Instruction",
    "Line",
    "Op",
    "Operand",
    "Rounds",
    "Segment",
    "SharedArray",
    "SumShape",
    "values_of",
    "values_read",
]

#: The row of the new state, and the row of all operations outside any ``with rows(...)``.
STATE, ELSEWHERE = "Y", "elsewhere"

#: A cell is its value's number, followed by this many bits for its place in the value.
ENTRY_BITS = 32
ENTRY_MASK = (1 << ENTRY_BITS) - 1
Cells: TypeAlias = NDArray[np.int64]


def values_of(cells: Cells) -> set[int]:
    """Return the numbers of the values in which some cells lie."""
    numbers = cells.ravel("K") >> ENTRY_BITS
    if len(numbers) > 256:
        # Neighbours mostly share their value.
        numbers = np.append(numbers[:1], numbers[1:][numbers[1:] != numbers[:-1]])
    return set(numbers.tolist())


class Rounds(enum.Enum):
    """How an instruction's row rounds it on the implemented side."""

    BY_MODE = enum.auto()
    #: As a constant that is stored.
    TO_NEAREST = enum.auto()
    #: As a constant that is an operand: fixed point takes whole numbers exactly, as hardware does a shift or a count.
    AS_OPERAND = enum.auto()
    #: By the mode, and only if the machine gives the row a format of its own.
    IF_NAMED = enum.auto()
    NEVER = enum.auto()


class Line(NamedTuple):
    """A line of the user's source."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.number}"


class Operand(NamedTuple):
    """Consecutive entries of a value. A single entry broadcasts."""

    value: int
    offset: int
    size: int


@dataclass(frozen=True, eq=False)
class SharedArray:
    """A flat array that a program holds once, so that equal ones are the same object."""

    entries: NDArray[Any]


class SumShape(NamedTuple):
    """The layout of `Op.SUM`, whose result has ``columns·repeats`` entries.

    The first operand has `columns` entries for each of its `terms`. So has the second, if there is one, unless this is
    a `matrix` product. Then it has one entry for each term, and that `repeats` times over.
    """

    terms: int
    columns: int
    repeats: int = 1
    matrix: bool = False
    #: Whether the algorithm itself adds from left to right, whatever the machine's order and accumulator.
    in_order: bool = False
    #: Whether the step's library adds in float32 if the type is narrower.
    widened: bool = False
    #: Whether it is a product of matrices, whose operands a machine may round first.
    matmul: bool = False


class Instruction(NamedTuple):
    """One array operation."""

    op: Op
    operands: tuple[Operand, ...]
    #: The number, the size and the kind of the value that it makes. One that makes none has the number −1.
    result: int
    size: int
    real: bool
    row: str
    line: Line
    #: A `Rounding` is the algorithm's own, and applies on both sides.
    rounds: Rounds | Rounding = Rounds.BY_MODE
    #: What else the operation needs, such as a function's name or a `SumShape`.
    detail: Any = None
    #: Whether an operand may be a value that no row has rounded, or one of another type.
    off_grid: bool = False
    #: The floating type in which the code computes it, unless that is the state's. Each such type is a row.
    named_type: str | None = None
    #: Whether it depends on constants alone.
    fixed: bool = False

    @property
    def work(self) -> int:
        """The elementary operations, with functions and draws counted four times."""
        if self.op == Op.SUM:
            return int(self.size * self.detail.terms * len(self.operands))
        if self.op in (Op.ROOT, Op.FUNCTION, Op.DRAW):
            simple = self.op == Op.FUNCTION and self.detail in ("power", "absolute")
            return self.size * (1 if simple else 4)
        return self.size if self.op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.FMA) else 0


def values_read(instruction: Instruction) -> set[int]:
    """Return the numbers of the values that an instruction reads."""
    if instruction.op == Op.GATHER:
        return values_of(instruction.detail.entries)
    return {operand.value for operand in instruction.operands}


@dataclass(eq=False)
class Segment:
    """Instructions that run in order, and end with `Op.BRANCH` or `Op.FINISH`."""

    instructions: list[Instruction]
    #: Those of its values that later segments may read. None stands for all.
    survivors: frozenset[int] | None = None
    #: The segment before, and the outcome of its decision that leads here.
    parent: Segment | None = None
    outcome: int = 0
    #: What follows each outcome of this segment's decision, as far as that has been traced.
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
