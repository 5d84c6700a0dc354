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

__all__ = [
    "COMPARISONS",
    "ELSEWHERE",
    "ENTRY_BITS",
    "ENTRY_MASK",
    "INTEGER_OPERATIONS",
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
]

#: The row of the new state, and the row of all operations outside any ``with rows(...)``.
STATE, ELSEWHERE = "Y", "elsewhere"

#: A cell is its value's number, followed by this many bits for its place in the value.
ENTRY_BITS = 32
ENTRY_MASK = (1 << ENTRY_BITS) - 1
Cells: TypeAlias = NDArray[np.int64]

#: The variants of `Op.COMPARE`. The last three look at one operand.
COMPARISONS = ("less", "less_equal", "equal", "not_equal", "isfinite", "isinf", "not_finite")
#: The variants of `Op.INTEGER`. ``index`` counts a negative index from the end, and refuses one that is out of range.
#: ``from_end`` does the same and refuses none, and ``clamp`` keeps its first operand between 0 and its second.
INTEGER_OPERATIONS = (
    *("add", "subtract", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor", "minimum", "maximum"),
    *("less", "less_equal", "equal", "not_equal", "floor_divide", "remainder", "power", "index"),
    *("left_shift", "right_shift", "unsigned_right_shift", "unsigned_floor_divide", "unsigned_remainder"),
    *("fmod", "bit_count", "child_key", "from_end", "clamp"),
)


def values_of(cells: Cells) -> set[int]:
    """Return the numbers of the values in which some cells lie."""
    numbers = cells.ravel("K") >> ENTRY_BITS
    if len(numbers) > 256:
        # Neighbours mostly share their value.
        numbers = np.append(numbers[:1], numbers[1:][numbers[1:] != numbers[:-1]])
    return set(numbers.tolist())


class Op(enum.IntEnum):
    """What an instruction does. Unless a comment says otherwise, it works entry by entry."""

    # Arithmetic on real numbers, rounded once.
    CONVERT, ADD, SUB, MUL, DIV, FMA, ROOT, FUNCTION = range(8)
    #: Add up terms, or products of terms. See `SumShape`.
    SUM = 8

    # Moving entries of either kind.
    GATHER, SELECT, LOOKUP, SCATTER = range(9, 13)

    # Exact operations.
    COMPARE, MINIMUM, MAXIMUM, INTEGER, TO_REAL, TO_INTEGER = range(13, 19)

    # What comes from outside the step.
    LOAD, DRAW, LIVE_DRAW, FAIR_BITS, CONSTANT = range(19, 24)

    #: Put a value into a row of the error table.
    RECORD = 24
    #: Keep a digest of a discrete outcome, by which the two sides are compared.
    NOTE = 25
    #: Stop with an error unless all entries are true.
    CHECK = 26
    #: Count an overflow that is known in advance.
    COUNT = 27
    #: Keep the greatest size of any entry.
    WATCH = 28

    # The ends of a segment.
    BRANCH, FINISH = 29, 30

    # The rest occur only in programs with jumps; see `fixedwalk.backends.flow`.
    LABEL, JUMP = 40, 41
    #: Give a variable a new value. Unlike any other value, a variable is the result of several instructions.
    COPY = 42
    #: Read, or replace, runs of consecutive entries that begin at computed places.
    WINDOW, OVERWRITE = 43, 44
    #: Stands for a value that cannot be computed, and stops the run with an error if it is reached.
    REFUSE = 45
    #: Only the linker emits these: a draw whose key is computed, new words for stochastic rounding, a `NOTE` that
    #: counts its own occurrences, and a jump that is taken from its second visit in a step on.
    KEYED_DRAW, NOISE, COUNTED_NOTE, JUMP_IF_SEEN = range(46, 50)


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
    loose: bool = False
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
