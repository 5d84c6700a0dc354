"""What a program is made of.

A *value* is the flat array that one instruction makes, of real numbers or of 64-bit integers. A *cell* names one entry
of one value. Front ends hold NumPy arrays of cells, so that NumPy's own indexing and views rearrange them for free.
"""

from __future__ import annotations

import enum
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.ir.opcodes import Op

__all__ = [
    "ELSEWHERE",
    "ENTRY_BITS",
    "ENTRY_MASK",
    "STATE",
    "Cells",
    "Cost",
    "Draw",
    "Instruction",
    "Jump",
    "Line",
    "Narrow",
    "Op",
    "Operand",
    "Rounds",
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
    """A line of source. One in a library has the user's line that called it, if the step has one.

    One with the number 0 is known only by a name, such as that of a model's variable.
    """

    file: str
    number: int
    caller: Line | None = None

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.number}" if self.number else self.file


class Operand(NamedTuple):
    """Consecutive entries of a value. A single entry broadcasts."""

    value: int
    offset: int
    size: int


class Draw(NamedTuple):
    """The detail of `Op.DRAW`."""

    law: str
    #: The first group of its positions.
    group: int = 0
    #: If it is addressed by key, the children that lead there from its operand, or else from the step's own key.
    path: tuple[int, ...] | None = None


class Jump(NamedTuple):
    """The detail of `Op.JUMP`. One with an operand is taken if that is zero."""

    label: int
    #: Whether it closes a loop whose number of turns is not known.
    open_ended: bool = False


class Narrow(NamedTuple):
    """The detail of an `Op.INTEGER` whose result wraps around in a type of fewer than 64 bits."""

    name: str
    bits: int
    signed: bool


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


class Cost(NamedTuple):
    """Elementary operations, and the instructions that do them."""

    work: float
    instructions: float

    @classmethod
    def of(cls, instructions: Sequence[Instruction]) -> Cost:
        """Return the cost of one pass through some instructions. Those on constants are done before any run."""
        counted = [x.work for x in instructions if not x.fixed and x.op not in (Op.LABEL, Op.COPY)]
        return cls(sum(counted), len(counted))

    @property
    def total(self) -> int:
        """The work, with a vector's worth for each instruction."""
        return int(self.work + WIDTH * self.instructions)
