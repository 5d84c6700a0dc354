"""Turning operations on arrays of cells into instructions.

Values are laid out with their first axis fastest. That is the order of the words of stochastic rounding, and it makes
a sum along the last axis a sum of contiguous slices.
"""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.ir.instructions import (
    ELSEWHERE,
    ENTRY_BITS,
    ENTRY_MASK,
    STATE,
    Cells,
    Instruction,
    Line,
    Op,
    Operand,
    Rounds,
    Segment,
    SharedArray,
    SumShape,
    values_of,
)
from fixedwalk.ir.rounded_data import RoundedData
from fixedwalk.ir.type_limits import TypeLimit
from fixedwalk.samplers.streams import Purpose
from fixedwalk.support.errors import InputError

__all__ = ["GROUPS", "ArrayPool", "Builder", "numbered"]

#: An address has room for this many groups of four positions under one purpose.
GROUPS = 2**24
#: No array of a step has more entries than this.
_MOST_ENTRIES = 2**28
#: A segment with fewer entries than this keeps them all, which is quicker than finding out which are dead.
_FEW_ENTRIES = 2**10
_MOVES = (Op.GATHER, Op.SELECT, Op.LOOKUP, Op.SCATTER, Op.MINIMUM, Op.MAXIMUM, Op.WINDOW, Op.OVERWRITE)


class ArrayPool:
    """Holds one copy of each distinct array."""

    def __init__(self) -> None:
        self._known: dict[Any, list[SharedArray]] = {}

    def shared(self, array: NDArray[Any]) -> SharedArray:
        """Return the array's entries as they are now, first axis fastest."""
        if array.dtype == object:
            key: Any = tuple(array.ravel("F").tolist())
        elif array.size <= 256:
            key = (array.dtype, array.tobytes("F"))
        else:
            key = (array.dtype, array.shape, array.flat[:: array.size // 16].tobytes())
        candidates = self._known.setdefault(key, [])
        for candidate in candidates:
            if array.dtype == object or array.size <= 256 or _same_bits(candidate, array):
                return candidate
        candidates.append(SharedArray(array.flatten("F")))
        return candidates[-1]


def _same_bits(shared: SharedArray, array: NDArray[Any]) -> bool:
    return np.array_equal(shared.entries.view(np.int64).reshape(array.shape, order="F"), array.view(np.int64))


def _unrounded(op: Op, rounds: Rounds | Rounding, detail: Any) -> bool:
    """Tell whether a real result may lie on no row's grid. Every grid that matters holds 0 and ±1."""
    if op == Op.CONSTANT and rounds is Rounds.NEVER and detail.entries.size == 1:
        (constant,) = detail.entries
        is_nan = constant != constant
        return not (is_nan or constant in (0, 1, -1))
    return op == Op.TO_REAL or rounds is Rounds.NEVER or isinstance(rounds, Rounding)


def numbered(value: int, shape: tuple[int, ...]) -> Cells:
    """Return the cells of a value, with the first axis fastest."""
    first = value << ENTRY_BITS
    if not shape:
        return np.array(first)
    return np.arange(first, first + math.prod(shape)).reshape(shape, order="F")


class Builder:
    """Collects the instructions of one call of a step.

    Parameters
    ----------
    on_segment
        Gets each finished segment, and returns the outcome of its decision.

    Attributes
    ----------
    row
        The row of the next instruction.
    named_type
        The floating type in which the next instruction computes, or None for the state's. See `computing_in`.
    rounded_data
        The front end adds each array of a type narrower than float64 that the step takes from outside.
    locate, live_cells
        Set by the front end: the user's current line, and all the cells that the step can still reach.
    """

    def __init__(self, pool: ArrayPool, on_segment: Callable[[Segment], int]) -> None:
        self.row = ELSEWHERE
        self.named_type: str | None = None
        self.rounded_data = RoundedData()
        self.locate: Callable[[], Line] = lambda: Line("", 0)
        self.live_cells: Callable[[], Iterable[Cells]] | None = None
        #: The rows that the step has entered, in order.
        self.regions = {ELSEWHERE: None}
        self._pool = pool
        self._on_segment = on_segment
        self._instructions: list[Instruction] = []
        self._real: list[bool] = []
        self._integers: dict[int, int] = {}
        #: The real values that may lie on no row's grid.
        self._off_grid: set[int] = set()
        #: The row that rounded each value, unless that is `ELSEWHERE`.
        self._rounded_by: dict[int, str] = {}
        #: The type of each real value, unless that is the state's.
        self._types: dict[int, str] = {}
        #: The values that depend on constants alone.
        self._fixed: set[int] = set()
        self._groups: Counter[int] = Counter()

    def enter(self, row: str) -> None:
        """Compute in a row's format from now on."""
        self.row = row
        self.regions[row] = None

    @contextlib.contextmanager
    def computing_in(self, named_type: str | None) -> Iterator[None]:
        """Let the implemented side round what a block emits into a format that the code names, such as ``float16``.

        None stands for the state's type, which is the machine's format. Operands may be of any type.
        """
        around, self.named_type = self.named_type, named_type
        try:
            yield
        finally:
            self.named_type = around

    def type_of(self, cells: Cells) -> str | None:
        """Return the named type of an array's first entry, if it has one."""
        return self._types.get(cells.item(0) >> ENTRY_BITS) if cells.size else None

    def just_rounded(self, cells: Cells, row: str) -> bool:
        """Tell whether the step is in a row that has itself rounded all these cells."""
        return row == self.row and all(self._rounded_by.get(value) == row for value in values_of(cells))

    def _emit(
        self,
        op: Op,
        operands: Sequence[Operand],
        shape: tuple[int, ...],
        *,
        real: bool = True,
        rounds: Rounds | Rounding = Rounds.BY_MODE,
        detail: Any = None,
    ) -> Cells:
        size = math.prod(shape)
        if size > _MOST_ENTRIES:
            raise InputError(f"an array has {size:,} entries, and the limit is {_MOST_ENTRIES:,}; use smaller ones.")
        if not size:
            return np.empty(shape, np.int64)
        value = len(self._real)
        self._real.append(real)

        sources = self._real_sources(operands, detail if op == Op.GATHER else None)
        named_type = self.named_type if real and rounds is not Rounds.IF_NAMED else None
        if op in _MOVES:
            named_type = self._types.get(min(sources, default=-1))
        if named_type is not None:
            self._types[value] = named_type

        reads_off_grid = self._any_off_grid(sources, named_type)
        may_pass_on = op in _MOVES or rounds is Rounds.IF_NAMED
        if real and (reads_off_grid if may_pass_on else _unrounded(op, rounds, detail)):
            self._off_grid.add(value)
        elif self.row != ELSEWHERE and op not in _MOVES and named_type is None:
            self._rounded_by[value] = self.row

        line = self.locate()
        read = values_of(detail.entries) if op == Op.GATHER else [operand.value for operand in operands]
        repeatable = op <= Op.TO_INTEGER and not getattr(rounds, "stochastic", False)
        if fixed := op == Op.CONSTANT or (repeatable and self._fixed.issuperset(read)):
            self._fixed.add(value)
        facts = reads_off_grid, named_type, fixed
        self._instructions.append(
            Instruction(op, tuple(operands), value, size, real, self.row, line, rounds, detail, *facts)
        )
        return numbered(value, shape)

    def _real_sources(self, operands: Sequence[Operand], gathered: SharedArray | None = None) -> list[int]:
        """Return the real values that an instruction reads, or none while all are alike."""
        if not (self._off_grid or self._types or self.named_type):
            return []
        values = (operand.value for operand in operands) if gathered is None else values_of(gathered.entries)
        return [value for value in values if self._real[value]]

    def _any_off_grid(self, values: Iterable[int], named_type: str | None) -> bool:
        """Tell whether any of some real values may lie off the grid of a type."""
        return any(value in self._off_grid or self._types.get(value) != named_type for value in values)

    def _effect(self, op: Op, cells: Cells, detail: Any = None, rounds: Rounds = Rounds.BY_MODE) -> None:
        """Emit an instruction that makes no value."""
        if not cells.size:
            return
        operands = (self._operand(cells),)
        real = self._is_real(cells)
        off_grid = self._any_off_grid(self._real_sources(operands), None)
        line = self.locate()
        self._instructions.append(
            Instruction(op, operands, -1, cells.size, real, self.row, line, rounds, detail, off_grid)
        )

    def _is_real(self, cells: Cells) -> bool:
        return not cells.size or self._real[cells.item(0) >> ENTRY_BITS]

    def _operand(self, cells: Cells) -> Operand:
        """Return cells as consecutive entries, which takes an instruction of its own if they lie scattered."""
        size = cells.size
        first = cells.item(0) if size else 0
        if size > 1 and cells.tobytes("F") != np.arange(first, first + size).tobytes():
            sources = self._pool.shared(cells)
            first = self._emit(Op.GATHER, (), (size,), real=self._is_real(cells), detail=sources).item(0)
        return Operand(first >> ENTRY_BITS, first & ENTRY_MASK, size)

    def _broadcast(self, operands: Sequence[Cells]) -> tuple[list[Operand], tuple[int, ...]]:
        shapes = {cells.shape for cells in operands} - {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
        size = math.prod(shape)
        spread = [cells if cells.size in (1, size) else np.broadcast_to(cells, shape) for cells in operands]
        return [self._operand(cells) for cells in spread], shape

    # What comes from outside the step

    def load(self, which: int, size: int) -> Cells:
        """Return the chain's state for 0, and for 1 the implemented state that guides a coupling."""
        return self._emit(Op.LOAD, (), (size,), detail=which)

    def constant(self, values: NDArray[Any], rounds: Rounds) -> Cells:
        """Return real constants, given as float64 or as exact objects."""
        return self._emit(Op.CONSTANT, (), values.shape, rounds=rounds, detail=self._pool.shared(values))

    def limit(self, limit: TypeLimit) -> Cells:
        """Return a constant that depends on the state's type."""
        return self._emit(Op.CONSTANT, (), (), rounds=Rounds.TO_NEAREST, detail=limit)

    def integers(self, values: NDArray[np.int64]) -> Cells:
        """Return whole constants."""
        return self._emit(Op.CONSTANT, (), values.shape, real=False, detail=self._pool.shared(values))

    def integer(self, value: int) -> Cells:
        """Return one whole constant. Its first use in a step serves all later ones."""
        if value not in self._integers:
            self._integers[value] = self.integers(np.array(value).astype(np.int64)).item()
        return np.array(self._integers[value])

    def _reserve(self, purpose: int, positions: int) -> int:
        """Reserve positions of random numbers, and return their first group."""
        group = self._groups[purpose]
        self._groups[purpose] += -(-positions // 4)
        if self._groups[purpose] > GROUPS:
            raise InputError(f"one step of one chain needs over {4 * GROUPS:,} random numbers; take smaller steps.")
        return group

    def draw(self, law: str, shape: tuple[int, ...]) -> Cells:
        """Return the next values of the ``normal`` or the ``uniform`` sampler, correctly rounded."""
        size = math.prod(shape)
        group = self._reserve(Purpose.NORMAL if law == "normal" else Purpose.UNIFORM, size)
        return self._emit(Op.DRAW, (), (size,), detail=(law, group)).reshape(shape)

    def fair_bits(self, shape: tuple[int, ...]) -> Cells:
        """Return integers of 64 fair bits. Both sides get the same."""
        size = math.prod(shape)
        group = self._reserve(Purpose.INTEGER, size)
        return self._emit(Op.FAIR_BITS, (), (size,), real=False, detail=group).reshape(shape)

    # Operations

    def arithmetic(self, op: Op, *operands: Cells, rounds: Rounds = Rounds.BY_MODE, detail: Any = None) -> Cells:
        """Apply an operation with a real result. `detail` is a root's degree or a function's name."""
        return self._emit(op, *self._broadcast(operands), rounds=rounds, detail=detail)

    def exact(self, op: Op, *operands: Cells, detail: Any = None) -> Cells:
        """Apply an operation with a whole result. `detail` names the comparison or the integer operation."""
        return self._emit(op, *self._broadcast(operands), real=False, detail=detail)

    def quantize(self, cells: Cells, rule: Rounding) -> Cells:
        """Round by the algorithm's own rule, on both sides. Both get the same random words."""
        group = self._reserve(Purpose.INTEGER, cells.size) if rule.stochastic else None
        return self._emit(Op.CONVERT, *self._broadcast([cells]), rounds=rule, detail=group)

    def select(self, mask: Cells, chosen: Cells, otherwise: Cells) -> Cells:
        """Choose between two values of one kind."""
        return self._emit(Op.SELECT, *self._broadcast([mask, chosen, otherwise]), real=self._is_real(chosen))

    def total(self, *factors: Cells, **options: bool) -> Cells:
        """Add along the last axis one array, or the products of two of one shape. See `SumShape` for the options."""
        *shape, terms = factors[0].shape
        if not terms:
            return self.constant(np.zeros(shape), Rounds.NEVER)
        operands = [self._operand(cells) for cells in factors]
        layout = SumShape(terms, math.prod(shape), **options)
        return self._emit(Op.SUM, operands, tuple(shape), detail=layout)

    def matrix_product(self, left: Cells, right: Cells, *, widened: bool = False, matmul: bool = False) -> Cells:
        """Multiply two matrices. It is quickest if `left` has many rows."""
        rows, terms = left.shape
        columns = right.shape[1]
        if not terms:
            return self.constant(np.zeros((rows, columns)), Rounds.NEVER)
        operands = self._operand(left), self._operand(right)
        layout = SumShape(terms, rows, columns, matrix=True, widened=widened, matmul=matmul)
        return self._emit(Op.SUM, operands, (rows, columns), detail=layout)

    def lookup(self, table: Cells, places: Cells) -> Cells:
        """Return a table's entries at computed places, which count with the first axis fastest."""
        operands = self._operand(table), self._operand(places)
        return self._emit(Op.LOOKUP, operands, places.shape, real=self._is_real(table))

    def scatter(self, table: Cells, places: Cells, entries: Cells) -> Cells:
        """Return a table with entries written at computed places. Of two writes to one place the later stays."""
        # NumPy writes in the order of the last axis.
        operands = self._operand(table), self._operand(places.T), self._operand(entries.T)
        return self._emit(Op.SCATTER, operands, table.shape, real=self._is_real(table))

    # Effects

    def record(self, name: str, cells: Cells) -> None:
        """Put real numbers into a row of the error table."""
        self._effect(Op.RECORD, cells.ravel(), name)

    def note(self, label: str, cells: Cells) -> None:
        """Say that the two sides have parted if these whole numbers differ."""
        self._effect(Op.NOTE, cells, ("comparison", label))

    def declare(self, label: str, cells: Cells) -> None:
        """Say that the two sides have parted if any of these booleans is true."""
        self._effect(Op.NOTE, cells, ("declaration", label))

    def check(self, truths: Cells, message: str) -> None:
        """Stop a run with this message if an entry is false."""
        self._effect(Op.CHECK, truths, message)

    # The ends of segments

    def decide(self, cell: Cells) -> int:
        """Branch on a whole number, and return its value on the path that is being traced."""
        self._effect(Op.BRANCH, cell)
        return self._close(self._survivors())

    def finish(self, state: Cells, rounds: Rounds) -> None:
        """End the step with its new state."""
        self.enter(STATE)
        self._effect(Op.FINISH, state.ravel(), rounds=rounds)
        self._close(frozenset())

    def _survivors(self) -> frozenset[int] | None:
        if self.live_cells is None or sum(item.size for item in self._instructions) < _FEW_ENTRIES:
            return None
        return frozenset(value for cells in self.live_cells() for value in values_of(cells))

    def _close(self, survivors: frozenset[int] | None) -> int:
        segment = Segment(self._instructions, survivors)
        self._instructions = []
        return self._on_segment(segment)
