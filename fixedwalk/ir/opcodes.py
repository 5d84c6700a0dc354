"""The operations and their variants. Kernels import this file alone, since editing it compiles them again."""

from __future__ import annotations

import enum

__all__ = ["COMPARISONS", "INTEGER_OPERATIONS", "Op"]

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

    # Control within a segment, and the variables that it needs.
    LABEL, JUMP = 40, 41
    #: Give a variable a new value. Unlike any other value, a variable is the result of several instructions.
    COPY = 42
    #: Read, or replace, runs of consecutive entries that begin at computed places.
    WINDOW, OVERWRITE = 43, 44
    #: Stands for a value that cannot be computed, and stops the run with an error if it is reached.
    REFUSE = 45
    #: Only the linker emits these: a draw whose key is computed, and new random words for stochastic rounding.
    KEYED_DRAW, NOISE = 46, 47
