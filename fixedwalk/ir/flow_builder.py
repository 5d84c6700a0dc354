"""Turning branches, loops and keyed draws into instructions."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.ir.builder import ArrayPool, Builder, numbered
from fixedwalk.ir.instructions import ENTRY_BITS, Cells, Instruction, Op, Operand, Rounds, SumShape, values_of
from fixedwalk.ir.keys import STEP_KEY

__all__ = ["FlowBuilder", "Jump", "Narrow"]

#: The paths to the keys of a longer array are not followed.
_MOST_PATHS = 256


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


class FlowBuilder(Builder):
    """Collects a step with jumps. An operation that repeats an earlier one on the same line is not done again."""

    def __init__(self) -> None:
        super().__init__(ArrayPool(), lambda segment: 0)
        self._labels = 0
        #: For each block that is open, the values that it has computed, by what they are.
        self._scopes: list[dict[Any, int]] = [{}]
        #: For each key that is known to descend from the step's own, the children that lead to it.
        self._paths: dict[int, tuple[int, ...]] = {}
        self._makers: dict[int, Instruction] = {}
        self._halves: dict[tuple[int, ...], int] = {}

    @property
    def instructions(self) -> list[Instruction]:
        """All that has been emitted."""
        return self._instructions

    @property
    def certain(self) -> bool:
        """Whether every step reaches the next instruction."""
        return len(self._scopes) == 1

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
        if op in (Op.DRAW, Op.REFUSE) or not math.prod(shape):
            return super()._emit(op, operands, shape, real=real, rounds=rounds, detail=detail)
        # A line may have a format of its own.
        place = (self.locate(), self.row, self.named_type) if real and op != Op.GATHER else None
        what = (op, tuple(operands), math.prod(shape), real, rounds, detail, place)
        for scope in self._scopes:
            if what in scope:
                return numbered(scope[what], shape)
        cells = super()._emit(op, operands, shape, real=real, rounds=rounds, detail=detail)
        self._scopes[-1][what] = cells.item(0) >> ENTRY_BITS
        self._makers[self._scopes[-1][what]] = self._instructions[-1]
        return cells

    def _append(self, op: Op, operands: Sequence[Operand] = (), detail: Any = None) -> None:
        self._instructions.append(
            Instruction(op, tuple(operands), -1, 1, False, self.row, self.locate(), detail=detail)
        )

    def together(self, cells: Cells) -> Cells:
        """Return the same entries laid out with the last axis fastest, so that a loop need not gather them."""
        if not cells.size:
            return cells
        operand = self._operand(cells.ravel())
        first = (operand.value << ENTRY_BITS) + operand.offset
        return np.arange(first, first + cells.size).reshape(cells.shape)

    def select(self, mask: Cells, chosen: Cells, otherwise: Cells) -> Cells:
        """Do as `Builder.select`. An index that counts from the end if it is negative takes one instruction."""
        if mask.size == chosen.size == otherwise.size == 1:
            zero, size = self._constant_in(mask, "less", otherwise), self._constant_in(chosen, "add", otherwise)
            if zero == 0 and size is not None and size > 0:
                return self.exact(Op.INTEGER, otherwise, self.integer(size), detail="from_end")
        return super().select(mask, chosen, otherwise)

    def _constant_in(self, result: Cells, name: str, first: Cells) -> int | None:
        """If one integer is an operation on `first` and a constant, return that."""
        maker = self._makers.get(result.item() >> ENTRY_BITS)
        if maker is None or maker.op != Op.INTEGER or maker.size > 1 or maker.operands[0] != self._operand(first):
            return None
        second = self._makers.get(maker.operands[1].value)
        if getattr(maker.detail, "name", maker.detail) != name or second is None or second.op != Op.CONSTANT:
            return None
        return int(second.detail.entries[maker.operands[1].offset])

    # Control

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """Emit instructions that may be skipped or repeated. Only variables carry anything out of them."""
        self._scopes.append({})
        yield
        self._scopes.pop()

    def new_label(self) -> int:
        """Return a label that is still to be placed."""
        self._labels += 1
        return self._labels

    def place(self, label: int) -> None:
        """Let jumps to a label come here."""
        self._append(Op.LABEL, detail=label)

    def jump(self, label: int, *, open_ended: bool = False) -> None:
        """Go to a label."""
        self._append(Op.JUMP, detail=Jump(label, open_ended))

    def jump_unless(self, truth: Cells, label: int) -> None:
        """Go to a label if a whole number is zero."""
        self._append(Op.JUMP, [self._operand(truth)], Jump(label))

    def variable(self, shape: tuple[int, ...], *, real: bool) -> Cells:
        """Return a value that `assign` may set many times. Its last axis is fastest, and its type the current one."""
        if real and self.named_type is not None:
            self._types[len(self._real)] = self.named_type
        self._real.append(real)
        return numbered(len(self._real) - 1, (math.prod(shape),)).reshape(shape)

    def assign(self, variables: Sequence[Cells], values: Sequence[Cells]) -> None:
        """Set variables all at once. Nothing more may be computed from their old values in this block."""
        pairs = [(variable, cells) for variable, cells in zip(variables, values, strict=True) if cells.size]
        targets = {variable.item(0) >> ENTRY_BITS for variable, _ in pairs}
        copies = []
        for variable, cells in pairs:
            if self._is_real(cells) and self._any_off_grid(values_of(cells), self.type_of(variable)):
                with self.computing_in(self.type_of(variable)):
                    cells = self.arithmetic(Op.CONVERT, cells.ravel())
            target, source = variable.item(0) >> ENTRY_BITS, self._operand(cells.ravel())
            if source.value == target:
                continue
            if source.value in targets:
                spare = self.variable(cells.shape, real=self._real[target]).item(0) >> ENTRY_BITS
                self._copy(spare, source)
                source = Operand(spare, 0, source.size)
            copies.append((target, source))
        for target, source in copies:
            self._copy(target, source)

    def _copy(self, target: int, source: Operand) -> None:
        real = self._real[target]
        self._instructions.append(Instruction(Op.COPY, (source,), target, source.size, real, self.row, self.locate()))

    def refuse(self, message: str, shape: tuple[int, ...], *, real: bool) -> Cells:
        """Return a value that stops the run with this message if it is needed and reached."""
        return self._emit(Op.REFUSE, (), (math.prod(shape),), real=real, detail=message).reshape(shape)

    def finish_at_once(self, state: Cells) -> None:
        """End the step with a state that has been rounded already."""
        self._effect(Op.FINISH, state, rounds=Rounds.NEVER)

    # Computed places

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

    def total_in_order(self, terms: Cells) -> Cells:
        """Add up the rows of a matrix from first to last, whatever the machine's order."""
        shape = SumShape(*terms.shape[:2], in_order=True)  # type: ignore[misc]
        return self._emit(Op.SUM, [self._operand(terms.ravel())], terms.shape[1:], detail=shape)

    # Keys

    def step_key(self) -> Cells:
        """Return the key from which this step of this chain takes its randomness."""
        key = self._emit(Op.FAIR_BITS, (), (), real=False, detail=STEP_KEY)
        self._paths[key.item()] = ()
        return key

    def children(self, keys: Cells, indices: NDArray[np.int64]) -> Cells:
        """Return a child of each of a flat array of keys."""
        children = self.exact(Op.INTEGER, keys, self.integers(indices), detail="child_key")
        if children.size <= _MOST_PATHS:
            for key, index, child in np.broadcast(keys, indices, children):
                if key in self._paths:
                    self._paths[int(child)] = (*self._paths[int(key)], int(index))
        return children

    def descends(self, key: Any, ancestor: Any) -> bool:
        """Tell whether one key's cell is known to be a child of another's, or a child's child and so on."""
        path, start = self._paths.get(key, ()), self._paths.get(ancestor)
        return start is not None and len(path) > len(start) and path[: len(start)] == start

    def halved(self, keys: Cells, words: Cells) -> None:
        """Take note that the pairs along the last axis of `words` are the halves of some keys."""
        if keys.size <= _MOST_PATHS:
            self._halves.update(zip(map(tuple, words.reshape(-1, 2).tolist()), keys.ravel().tolist(), strict=True))

    def rejoined(self, words: Cells) -> Cells | None:
        """Return the keys of which these are the halves, or None if that is not known."""
        keys = [self._halves.get(tuple(pair)) for pair in words.reshape(-1, 2)[: _MOST_PATHS + 1].tolist()]
        return None if None in keys or len(keys) > _MOST_PATHS else np.array(keys).reshape(words.shape[:-1])

    def keyed_draw(self, law: str, keys: Cells, count: int) -> Cells:
        """Return `count` values of ``normal``, ``uniform`` or ``bits`` for each of a flat array of keys in turn."""
        shape = (keys.size * count,)
        if law == "bits":
            return self._emit(Op.FAIR_BITS, [self._operand(keys)], shape, real=False)
        # Where the path to a key is known, the samplers can fill a table for many steps at once.
        path = self._paths.get(keys.item()) if keys.size == 1 else None
        return self._emit(Op.DRAW, [self._operand(keys)] if path is None else [], shape, detail=(law, path))
