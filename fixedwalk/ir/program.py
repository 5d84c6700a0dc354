"""A step as a graph of instructions.

A front end that knows its step's control flow gives it whole, as one segment with jumps, and addresses its draws by
key. One that can only call the step gives the paths that chains have taken, as a tree of segments whose open exits are
traced when a chain first reaches them. Its draws are addressed by their order along the path.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.ir.arrays import ArrayPool
from fixedwalk.ir.builder import Builder
from fixedwalk.ir.instructions import ELSEWHERE, STATE, Cost, Instruction, Line, Op
from fixedwalk.ir.rounded_data import RoundedData
from fixedwalk.ir.segments import Segment
from fixedwalk.support.errors import InputError, StepError
from fixedwalk.support.tracing_lock import TRACING

__all__ = ["MOST_TURNS", "Program", "Tree"]

#: One line may decide this often in one step. A loop that needs more is taken to be endless.
MOST_TURNS = 10_000
#: A tree with more instructions than this is dropped, and grown again.
_MOST_INSTRUCTIONS = 100_000
#: A group's values should fit in about this many bytes, which is the size of a second-level cache.
_GROUP_BYTES = 2**20

_Source: TypeAlias = Callable[[Builder], None] | Sequence[Instruction]


class _Traced(BaseException):
    """Ends a trace early. No ``except Exception`` in the user's step catches it."""


def _without_line(instruction: Instruction) -> Instruction:
    """Return what an instruction does, wherever it stands. The label of a comparison names its line too."""
    return instruction._replace(line=Line("", 0), detail=None if instruction.op == Op.NOTE else instruction.detail)


def _check_same(known: list[Instruction], again: list[Instruction]) -> None:
    if known != again:
        line = next(new.line for old, new in zip(known, again, strict=False) if old != new)
        raise InputError(
            f"{line}: the step took two different steps from the same state and draws; take all randomness from "
            "rng, and keep all that it remembers in the state."
        )


class Tree:
    """The segments that are known. It starts with the instructions up to the first open exit.

    Attributes
    ----------
    size
        How many instructions it holds beyond those of its root.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self._pool = ArrayPool()
        self.size = 0
        self.root = self.first_segment() if callable(program.source) else Segment(list(program.source))
        program.learn(self.root.instructions)

    @property
    def overgrown(self) -> bool:
        """Whether it has too many paths to keep."""
        return self.size > _MOST_INSTRUCTIONS

    def _trace(self, on_segment: Callable[[Segment], int]) -> None:
        program = self.program
        assert callable(program.source)
        builder = Builder(on_segment, self._pool)
        builder.regions, builder.rounded_data = program.regions, program.rounded_data
        with TRACING, contextlib.suppress(_Traced):
            program.source(builder)

    def first_segment(self) -> Segment:
        """Trace the step up to its first decision."""
        found = []

        def stop(segment: Segment) -> int:
            found.append(segment)
            raise _Traced

        self._trace(stop)
        return found[0]

    def check_path(self, end: Segment) -> None:
        """Trace a whole path again, and raise unless it does the same. It may now do so on other lines."""
        waiting = end.path()[::-1]

        def compare(again: Segment) -> int:
            for old, new in zip(waiting.pop().instructions, again.instructions, strict=False):
                if _without_line(old) != _without_line(new):
                    _check_same([old], [new])
            return waiting[-1].outcome if waiting else 0

        self._trace(compare)

    def grow(self, last: Segment, outcome: int, run: Callable[[Segment], int]) -> Segment:
        """Trace what follows an open exit, to the end of the step, and return the final segment.

        `run` takes the chain through each new segment that ends in a decision, and returns the outcome.
        """
        waiting = last.path()[::-1]
        turns: Counter[Line] = Counter()

        def graft(segment: Segment) -> int:
            nonlocal last, outcome
            line = segment.instructions[-1].line
            turns[line] += 1
            if turns[line] > MOST_TURNS:
                raise StepError(
                    f"{line}: this line has decided {MOST_TURNS:,} times in one step, so its loop is taken never to "
                    "end; bound the loop, or give the machine more bits if it ends in exact arithmetic."
                )
            if waiting:
                _check_same(waiting.pop().instructions, segment.instructions)
                return waiting[-1].outcome if waiting else outcome
            segment.parent, segment.outcome = last, outcome
            # Another thread may have traced the same segment meanwhile.
            last = last.children.setdefault(outcome, segment)
            self.size += len(segment.instructions)
            self.program.learn(segment.instructions)
            if not last.final:
                outcome = run(last)
            return outcome

        self._trace(graft)
        return last


class Program:
    """One step of one chain. It knows nothing of machines, so every run of a chain can share it.

    Parameters
    ----------
    source
        A whole step's instructions, or a front end, which calls the user's step and tells a `Builder` what it does.
    check
        Whether to call a front end twice, and refuse a step that does not do the same again.

    Attributes
    ----------
    keyed
        Whether it was given whole. Its draws, its words of rounding and its events are then counted as it runs.
    regions, homes, labels
        As far as the step has been traced, and in its order: the rows that it computes in; for each row that it
        records, the region where it does; and its rows and comparisons.
    lines
        The source lines that have been traced, in order, each with the rows in which it handles real numbers.
    state_type, types
        The floating type whose place a machine's format takes, and the others in which the step computes.
    draws
        Each law that it draws from, with the named type of the draw or None.
    has_matmul, widens_sums
        Whether any of its sums has the `SumShape` of these.
    traced
        How many instructions have been traced so far.
    long_integers
        Whether an ideal run has turned an integer that no float64 holds into a real number.
    cost
        That of a step on average, in the last run that recorded sizes. Before any, that of one pass through the root.
    """

    def __init__(self, source: _Source, *, check: bool = True) -> None:
        self.source = source
        self.keyed = not callable(source)
        self.regions = dict.fromkeys([ELSEWHERE, STATE] if self.keyed else [ELSEWHERE])
        self.homes: dict[str, str] = {}
        self.labels: dict[str, None] = {}
        self.lines: dict[Line, dict[str, None]] = {}
        self.state_type = "float64"
        self.types: dict[str, None] = {}
        self.draws: dict[tuple[str, str | None], None] = {}
        self.has_matmul = self.widens_sums = False
        self.rounded_data = RoundedData()
        self.traced = 0
        self.long_integers = False
        #: The coordinates that hold integers, or numbers of a named type. The state's format does not round them.
        self.own_coordinates: Sequence[int] = ()
        #: A step with no draws that each side takes once from the start, to compute what the state has cached.
        self.opening: Program | None = None

        self._tree = Tree(self)
        first = self._tree.root.instructions
        if check and not self.keyed:
            _check_same(first, self._tree.first_segment().instructions)
        #: Whether a run may meet open exits.
        self.growing = not self._tree.root.final
        #: Whether the step makes no decision, so that all chains take the same path.
        self.straight = all(x.op not in (Op.BRANCH, Op.JUMP) for x in first)
        self.cost = Cost.of(first)
        self._first_work = sum(x.work + WIDTH for x in first)

    @property
    def sure_work(self) -> int:
        """The work to expect of a step, with a vector's worth for each instruction, and with that on constants."""
        return max(self._first_work, self.cost.total)

    def lanes(self, number_bytes: int) -> int:
        """Return how many chains run together. Those that may decide differently, or have keys, run one at a time."""
        if self.keyed or self.growing:
            return 1
        fitting = _GROUP_BYTES // (self._tree.root.footprint * number_bytes)
        return 1 << (min(max(fitting, 1), WIDTH).bit_length() - 1)

    def renewed(self, front_end: Callable[[Builder], None]) -> bool:
        """Take a new front end, and tell whether the step is still this program. That shows only if it is straight."""
        self.source = front_end
        return self.straight and self._tree.first_segment().instructions == self._tree.root.instructions

    def learn(self, instructions: list[Instruction]) -> None:
        """Take note of a new segment's rows and comparisons."""
        self.traced += len(instructions)
        for instruction in instructions:
            op, named_type, detail = instruction.op, instruction.named_type, instruction.detail
            row = named_type or instruction.row
            rows = self.lines.setdefault(instruction.line, {})
            if instruction.real and op not in (Op.LOAD, Op.FINISH):
                rows[row] = None
            if named_type:
                self.types[named_type] = None
            if op == Op.SUM:
                self.has_matmul |= detail.matmul
                self.widens_sums |= detail.widened and not named_type
            elif op == Op.DRAW:
                self.draws[detail.law, named_type] = None
            elif op == Op.NOTE:
                self.labels[detail[1]] = None
            elif op == Op.RECORD:
                self.labels[detail] = None
                self.homes[detail] = row

    @property
    def tree(self) -> Tree:
        """The current tree. A step with too many paths to keep gets a new one from time to time."""
        if self._tree.overgrown:
            self._tree = Tree(self)
        return self._tree
