"""Instructions as the interpreter reads them, and the memory that they work on.

Chains run in *groups* of 1, 2, 4, 8 or 16 `lanes`. Entry e of a value lies at ``address + e·lanes + lane``, so an
elementwise operation is one flat loop, whether its vectors run across the chains or along the array. Every value has
room for whole vectors. What lies in the spare places is computed with the rest, and never counted or read.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd.lanes import WIDTH

__all__ = ["CODE", "CURSOR", "JUMP", "SHORT", "TABLE", "Arena", "Code", "Memory", "Outputs", "Short", "padded"]


class Code(NamedTuple):
    """One instruction with its addresses settled."""

    op: int
    #: How many places it works on: its entries times the lanes.
    size: int
    out: int = 0
    #: Place i of an operand is at ``address + (i & mask)``. A mask of ``WIDTH − 1`` repeats one vector.
    a: int = 0
    a_mask: int = -1
    b: int = 0
    b_mask: int = -1
    c: int = 0
    c_mask: int = -1
    #: Which function, comparison or the like. For an operation that moves entries, whether they are real.
    variant: int = 0
    #: The number of its rounding rule, which is also its row of the tally.
    rule: int = 0
    #: Whether to test operands for extreme sizes, and whether to leave any overflow to Python.
    careful: int = 0
    strict: int = 0
    #: Whether to try the quick way first, and whether that is plain float64.
    quick: int = 0
    unrounded: int = 0
    #: Whether the kernel leaves it to Python in any case.
    referred: int = 0
    #: Its table of random numbers, or −1, and where its own begin among one step's.
    table: int = -1
    offset: int = 0
    #: For a sum: its `SumShape`, with the columns counted in places; its accumulator; and its order.
    terms: int = 0
    columns: int = 0
    repeats: int = 0
    matrix: int = 0
    accumulator: int = 0
    pairwise: int = 0
    #: For a sum with several partial sums or with fused products: the fields of its `Parts`.
    in_parts: int = 0
    parts: int = 0
    fused: int = 0
    #: For a sum: how far from `offset` the words of its products and of its last rounding begin.
    product_words: int = 0
    last_words: int = 0
    #: For a narrow integer type: the upper bits that a result loses, and its sign bit if it has one.
    dropped: int = 0
    sign: int = 0
    #: For a keyed draw: the bits of each uniform number, whether half a cell is added to it, and whether a quarter
    #: is taken off again.
    bits: int = 0
    midpoint: int = 0
    lopsided: int = 0
    #: The number of the `Short` that begins here, or −1.
    short: int = -1


class Short(NamedTuple):
    """One or more codes of a single lane, in the compact form that `interpreter.shorts` runs."""

    #: Its `Form`, and the place from which the codes themselves run if it fails.
    form: int
    place: int
    out: int = 0
    a: int = 0
    b: int = 0
    c: int = 0
    size: int = 1
    #: The number of its rounding rule, or 0 for float64's own arithmetic. Some forms keep a variant here.
    rule: int = 0


def _record(*names: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in names], align=True)


CODE = _record(*Code._fields)
SHORT = np.dtype([(name, np.uint32) for name in Short._fields], align=True)
#: A branch's known outcomes form a list. `next` is −1 at its end.
JUMP = _record("outcome", "target", "next")
#: Where a table begins, or −1 if it is not filled; its length for one step of one group; and where its counts of
#: overflows begin, or −1. The table of a live generator is a queue from `start` to `end`.
TABLE = _record("start", "stride", "overflows", "end")
#: Where a run stands, and the groups and steps of the tile that the tables cover.
CURSOR = _record(
    *("place", "group", "step", "lanes", "lane_bits", "thin"),
    *("first_group", "end_group", "first_step", "end_step", "origin"),
    # A number that no earlier step has had, and the events counted in this step.
    *("serial", "turn"),
)


class Memory(NamedTuple):
    """What the interpreter computes with. Arrays of numbers have one row."""

    reals: NDArray[Any]
    integers: NDArray[np.int64]
    #: The addresses that `Op.GATHER` reads.
    sources: NDArray[np.int64]
    #: The tables of random numbers, and where each lies.
    draws: NDArray[Any]
    words: NDArray[np.uint32]
    tables: NDArray[Any]
    #: The rounding rules, and the tally of their overflows and of doubts.
    rules: NDArray[Any]
    tally: NDArray[np.uint32]


class Outputs(NamedTuple):
    """What a run reads and writes. Steps are counted from the cursor's `origin`."""

    #: (chain, step, coordinate): the current states, the implemented ones that guide a coupling, and the draws.
    states: NDArray[Any]
    guide: NDArray[Any]
    kept: NDArray[Any]
    #: How often each coordinate moved, and last how often any did.
    moves: NDArray[np.int64]
    #: (entry, step, chain): recorded rows.
    records: NDArray[Any]
    #: (event, step, chain): each event's digest, and its turn in the step, counted from 1, or 0 if it did not occur.
    digests: NDArray[np.int64]
    turns: NDArray[np.int32]
    #: The greatest finite size seen, and the size at which values saturate.
    watch: NDArray[np.float64]
    #: (chain, law): as `ForcedSeed.waits` for the draws by computed keys, counted down. Then each chain's tail.
    waits: NDArray[np.int64]
    tails: NDArray[np.float64]


def padded(places: int) -> int:
    """Round up to whole vectors."""
    return -(-places // WIDTH) * WIDTH


class Arena:
    """A growing array with one row, handed out from the front. A vector may be read past any of its places."""

    def __init__(self, dtype: Any, fill: Any = 0) -> None:
        self._dtype = np.dtype(dtype)
        self._fill = fill
        self.top = 0
        self.array = self._fresh(16 * WIDTH)

    def _fresh(self, capacity: int) -> NDArray[Any]:
        if self._dtype.hasobject:
            return np.full((1, capacity), self._fill, object)
        # Untouched pages of zeros take no memory.
        raw = np.zeros(capacity * self._dtype.itemsize + 64, np.uint8)
        return np.ndarray((1, capacity), self._dtype, raw, -raw.ctypes.data % 64)

    def allocate(self, places: int) -> int:
        """Return the address of so many new places."""
        address = self.top
        self.top += places
        if self.top + 2 * WIDTH > self.array.shape[1]:
            larger = self._fresh(2 * self.top + 2 * WIDTH)
            larger[0, :address] = self.array[0, :address]
            self.array = larger
        return address

    def append(self, values: Any) -> int:
        """Store values in new places, and return their address."""
        address = self.allocate(len(values))
        self.array[0, address : self.top] = values
        return address
