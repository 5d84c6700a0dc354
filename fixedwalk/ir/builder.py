"""Turning operations on arrays of cells into instructions.

Values are laid out with their first axis fastest. That is the order of the words of stochastic rounding, and it makes
a sum along the last axis a sum of contiguous slices.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.ir.arrays import ArrayPool
from fixedwalk.ir.instructions import (
    ELSEWHERE,
    ENTRY_BITS,
    ENTRY_MASK,
    STATE,
    Cells,
    Draw,
    Instruction,
    Jump,
    Line,
    Op,
    Operand,
    Rounds,
    SumShape,
    values_of,
)
from fixedwalk.ir.keys import STEP_KEY
from fixedwalk.ir.rounded_data import RoundedData
from fixedwalk.ir.segments import Segment
from fixedwalk.ir.type_limits import TypeLimit
from fixedwalk.samplers.streams import Purpose
from fixedwalk.support.errors import InputError

__all__ = ["GROUPS", "Builder", "numbered"]

#: An address has room for this many groups of four positions under one purpose.
GROUPS = 2**24
#: No array of a step has more entries than this.
_MOST_ENTRIES = 2**28
#: A segment with fewer entries than this keeps them all, which is quicker than finding out which are dead.
_FEW_ENTRIES = 2**10
#: The halves of more keys than this are not followed.
_MOST_KEYS = 256
_MOVES = (Op.GATHER, Op.SELECT, Op.LOOKUP, Op.SCATTER, Op.MINIMUM, Op.MAXIMUM, Op.WINDOW, Op.OVERWRITE)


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
        Gets each finished segment, and returns the outcome of its decision. Without it the step is collected whole,
        and an operation that repeats an earlier one on the same line is not done again.

    Attributes
    ----------
    instructions
        Those of the segment so far.
    row, regions
        The row of the next instruction, and all that the step has entered, in order.
    named_type
        The floating type in which the next instruction computes, or None for the state's. See `computing_in`.
    rounded_data
        The front end adds each array of a type narrower than float64 that the step takes from outside.
    locate, live_cells
        Set by the front end: the user's current line, and all the cells that the step can still reach.
    """

    def __init__(self, on_segment: Callable[[Segment], int] | None = None, pool: ArrayPool | None = None) -> None:
        self.instructions: list[Instruction] = []
        self.row = ELSEWHERE
        self.regions: dict[str, None] = {}
        self.named_type: str | None = None
        self.rounded_data = RoundedData()
        self.locate: Callable[[], Line] = lambda: Line("", 0)
        self.live_cells: Callable[[], Iterable[Cells]]
        self._on_segment = on_segment
        self._pool = pool or ArrayPool()
        #: The instruction that made each value. For a variable, it says only what kind of value that is.
        self._makers: list[Instruction] = []
        #: The real values that may lie on no row's grid.
        self._off_grid: set[int] = set()
        #: For each block that is open, the values that need not be computed again, by what they are.
        self._scopes: list[dict[Any, int]] = [{}]
        self._integers: dict[int, int] = {}
        self._groups: Counter[int] = Counter()
        self._labels = itertools.count()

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

    def _maker(self, cell: int) -> Instruction:
        return self._makers[cell >> ENTRY_BITS]

    def type_of(self, cells: Cells) -> str | None:
        """Return the named type of an array's first entry, if it has one."""
        return self._maker(cells.item(0)).named_type if cells.size and cells.item(0) >= 0 else None

    def _is_real(self, cells: Cells) -> bool:
        return not cells.size or self._maker(cells.item(0)).real

    def _any_off_grid(self, values: Iterable[int], named_type: str | None) -> bool:
        """Tell whether any of some values is real, and may lie off the grid of a type."""
        makers = (self._makers[value] for value in values)
        return any(x.real and (x.result in self._off_grid or x.named_type != named_type) for x in makers)

    def just_rounded(self, cells: Cells, row: str) -> bool:
        """Tell whether the step is in a row that has itself rounded all these cells."""
        values = values_of(cells)
        if row != self.row or row == ELSEWHERE or min(values, default=0) < 0 or self._any_off_grid(values, None):
            return False
        return all(self._makers[value].row == row and self._makers[value].op not in _MOVES for value in values)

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

        value, line, operands = len(self._makers), self.locate(), tuple(operands)
        if self._on_segment is None and op not in (Op.DRAW, Op.REFUSE):
            # A line may have a format of its own.
            place = (line, self.row, self.named_type) if real and op != Op.GATHER else None
            what = (op, operands, size, real, rounds, detail, place)
            for scope in self._scopes:
                if what in scope:
                    return numbered(scope[what], shape)
            self._scopes[-1][what] = value

        read = sorted(values_of(detail.entries) if op == Op.GATHER else [operand.value for operand in operands])
        sources = [self._makers[source] for source in read]
        named_type = self.named_type if real and rounds is not Rounds.IF_NAMED else None
        if op in _MOVES:
            named_type = next((x.named_type for x in sources if x.real), None)

        reads_off_grid = self._any_off_grid(read, named_type)
        may_pass_on = op in _MOVES or rounds is Rounds.IF_NAMED
        if real and (reads_off_grid if may_pass_on else _unrounded(op, rounds, detail)):
            self._off_grid.add(value)

        repeatable = (op <= Op.TO_INTEGER or op in (Op.CONSTANT, Op.WINDOW)) and not getattr(
            rounds, "stochastic", False
        )
        fixed = repeatable and all(x.fixed for x in sources)
        maker = Instruction(
            op, operands, value, size, real, self.row, line, rounds, detail, reads_off_grid, named_type, fixed
        )
        self._makers.append(maker)
        self.instructions.append(maker)
        return numbered(value, shape)

    def _append(self, op: Op, *operands: Operand, result: int = -1, **facts: Any) -> None:
        """Emit an instruction that makes no new value. It has the size and the kind of its operand."""
        size, real = next(((x.size, self._makers[x.value].real) for x in operands), (1, False))
        self.instructions.append(Instruction(op, operands, result, size, real, self.row, self.locate(), **facts))

    def _effect(self, op: Op, cells: Cells, detail: Any = None, rounds: Rounds = Rounds.BY_MODE) -> None:
        if cells.size:
            operand = self._operand(cells)
            self._append(op, operand, rounds=rounds, detail=detail, off_grid=self._any_off_grid([operand.value], None))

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
        return self._emit(Op.DRAW, (), (size,), detail=Draw(law, group)).reshape(shape)

    def fair_bits(self, shape: tuple[int, ...]) -> Cells:
        """Return integers of 64 fair bits. Both sides get the same."""
        size = math.prod(shape)
        group = self._reserve(Purpose.INTEGER, size)
        return self._emit(Op.FAIR_BITS, (), (size,), real=False, detail=group).reshape(shape)

    # Keys

    def step_key(self) -> Cells:
        """Return the key from which this step of this chain takes its randomness."""
        return self._emit(Op.FAIR_BITS, (), (), real=False, detail=STEP_KEY)

    def children(self, keys: Cells, indices: NDArray[np.int64]) -> Cells:
        """Return a child of each of a flat array of keys."""
        return self.exact(Op.INTEGER, keys, self.integers(indices), detail="child_key")

    def _ungathered(self, cell: int) -> int:
        while self._maker(cell).op == Op.GATHER:
            cell = self._maker(cell).detail.entries.item(cell & ENTRY_MASK)
        return cell

    def _undone(self, cell: int, name: str) -> tuple[int, int] | None:
        """If an integer is the result of a named operation on some cell and a constant, return those two."""
        cell = self._ungathered(cell)
        maker = self._maker(cell)
        if maker.op != Op.INTEGER or getattr(maker.detail, "name", maker.detail) != name:
            return None
        entry = cell & ENTRY_MASK
        first, second = (self._ungathered((x.value << ENTRY_BITS) + x.offset + entry % x.size) for x in maker.operands)
        constant = self._maker(second)
        return (first, constant.detail.entries.item(second & ENTRY_MASK)) if constant.op == Op.CONSTANT else None

    def _descent(self, key: int) -> tuple[int, ...]:
        """Return the earliest key from which one is known to descend, and then the children that lead from there."""
        indices = []
        while parent := self._undone(key, "child_key"):
            key, index = parent
            indices.append(index)
        return self._ungathered(key), *reversed(indices)

    def descends(self, key: Any, ancestor: Any) -> bool:
        """Tell whether one key's cell is known to be a child of another's, or a child's child and so on."""
        path, start = self._descent(key), self._descent(ancestor)
        return path[:-1][: len(start)] == start

    def rejoined(self, words: Cells) -> Cells | None:
        """Return the keys whose halves are the pairs along the last axis of `words`, or None if that is not known."""
        keys: list[int] = []
        for upper, lower in words.reshape(-1, 2):
            key, shift = self._undone(upper, "unsigned_right_shift") or (0, 0)
            if shift != 32 or self._undone(lower, "bitwise_and") != (key, 2**32 - 1) or len(keys) == _MOST_KEYS:
                return None
            keys.append(key)
        return np.reshape(keys, words.shape[:-1])

    def keyed_draw(self, law: str, keys: Cells, count: int) -> Cells:
        """Return `count` values of ``normal``, ``uniform`` or ``bits`` for each of a flat array of keys in turn."""
        shape = (keys.size * count,)
        if law == "bits":
            return self._emit(Op.FAIR_BITS, [self._operand(keys)], shape, real=False)
        # Where the path from the step's own key is known, the samplers can fill a table for many steps at once.
        first, *path = self._descent(keys.item(0))
        if keys.size == 1 and self._maker(first)[:2] == (Op.FAIR_BITS, ()):
            return self._emit(Op.DRAW, (), shape, detail=Draw(law, path=tuple(path)))
        return self._emit(Op.DRAW, [self._operand(keys)], shape, detail=Draw(law, path=()))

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
        """Choose between two values of one kind. Counting a negative index from the end takes one instruction."""
        if mask.size == chosen.size == otherwise.size == 1:
            index, size = self._undone(chosen.item(), "add") or (0, 0)
            if size > 0 and index == otherwise.item() and self._undone(mask.item(), "less") == (index, 0):
                return self.exact(Op.INTEGER, otherwise, self.integer(size), detail="from_end")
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

    def windows(self, table: Cells, starts: Cells, width: int) -> Cells:
        """Return the runs of `width` entries of a flat table that begin at some places, one after another."""
        operands = self._operand(table), self._operand(starts)
        return self._emit(Op.WINDOW, operands, (starts.size * width,), real=self._is_real(table), detail=width)

    def overwritten(self, table: Cells, starts: Cells, entries: Cells) -> Cells:
        """Return a flat table with runs of entries replaced, in order. A run that begins at −1 is left out.

        It is done in place if nothing reads the old table afterwards.
        """
        operands = self._operand(table), self._operand(starts), self._operand(entries)
        width = entries.size // starts.size
        return self._emit(Op.OVERWRITE, operands, table.shape, real=self._is_real(table), detail=width)

    def together(self, cells: Cells) -> Cells:
        """Return the same entries laid out with the last axis fastest, so that a loop need not gather them."""
        value, offset, size = self._operand(cells.ravel())
        return (numbered(value, (size,)) + offset).reshape(cells.shape)

    def refuse(self, message: str, shape: tuple[int, ...], *, real: bool) -> Cells:
        """Return a value that stops the run with this message if it is needed and reached."""
        return self._emit(Op.REFUSE, (), (math.prod(shape),), real=real, detail=message).reshape(shape)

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

    # Jumps within a segment

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """Emit instructions that may be skipped or repeated. Only variables carry anything out of them."""
        self._scopes.append({})
        yield
        self._scopes.pop()

    @property
    def certain(self) -> bool:
        """Whether every step reaches the next instruction."""
        return len(self._scopes) == 1

    def new_label(self) -> int:
        """Return a label that is still to be placed."""
        return next(self._labels)

    def place(self, label: int) -> None:
        """Let jumps to a label come here."""
        self._append(Op.LABEL, detail=label)

    def jump(self, label: int, *, open_ended: bool = False) -> None:
        """Go to a label."""
        self._append(Op.JUMP, detail=Jump(label, open_ended))

    def jump_unless(self, truth: Cells, label: int) -> None:
        """Go to a label if a whole number is zero."""
        self._effect(Op.JUMP, truth, Jump(label))

    def variable(self, shape: tuple[int, ...], *, real: bool) -> Cells:
        """Return a value that `assign` may set many times. Its last axis is fastest, and its type the current one."""
        value, size, named_type = len(self._makers), math.prod(shape), self.named_type if real else None
        self._makers.append(Instruction(Op.COPY, (), value, size, real, self.row, self.locate(), named_type=named_type))
        return numbered(value, (size,)).reshape(shape)

    def assign(self, variables: Sequence[Cells], values: Sequence[Cells]) -> None:
        """Set variables all at once. Nothing more may be computed from their old values in this block."""
        given = {self._maker(x.item(0)): cells for x, cells in zip(variables, values, strict=True) if x.size}
        copies = {}
        for variable, cells in given.items():
            if self._any_off_grid(values_of(cells), variable.named_type):
                with self.computing_in(variable.named_type):
                    cells = self.arithmetic(Op.CONVERT, cells.ravel())
            source = self._operand(cells.ravel())
            if source.value == variable.result:
                continue
            if self._makers[source.value] in given:
                spare = self._operand(self.variable((source.size,), real=variable.real))
                self._append(Op.COPY, source, result=spare.value)
                source = spare
            copies[variable.result] = source
        for target, source in copies.items():
            self._append(Op.COPY, source, result=target)

    # The ends of segments

    def decide(self, cell: Cells) -> int:
        """Branch on a whole number, and return its value on the path that is being traced."""
        self._effect(Op.BRANCH, cell)
        if sum(x.size for x in self.instructions) < _FEW_ENTRIES:
            return self._close(None)
        return self._close(frozenset().union(*map(values_of, self.live_cells())))

    def finish(self, state: Cells, rounds: Rounds) -> None:
        """End the step with its new state."""
        self.enter(STATE)
        self._effect(Op.FINISH, state.ravel(), rounds=rounds)
        if self._on_segment is not None:
            self._close(frozenset())

    def _close(self, survivors: frozenset[int] | None) -> int:
        assert self._on_segment is not None
        segment = Segment(self.instructions, survivors)
        self.instructions = []
        return self._on_segment(segment)
