"""A step as a tree of the paths that chains have taken through it."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable
from functools import cached_property

from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.ir.builder import ArrayPool, Builder
from fixedwalk.ir.instructions import Instruction, Line, Op, Segment
from fixedwalk.ir.rounded_data import RoundedData
from fixedwalk.ir.slots import footprint
from fixedwalk.support.errors import InputError, StepError
from fixedwalk.support.tracing_lock import TRACING

__all__ = ["MOST_TURNS", "Program", "Tree"]

#: One line may decide this often in one step. A loop that needs more is taken to be endless.
MOST_TURNS = 10_000
#: A tree with more instructions than this is dropped, and grown again.
_MOST_INSTRUCTIONS = 100_000
#: A group's values should fit in about this many bytes, which is the size of a second-level cache.
_GROUP_BYTES = 2**20


class _Traced(BaseException):
    """Ends a trace early. No ``except Exception`` in the user's step catches it."""


def _difference(known: Segment, again: Segment) -> Line | None:
    """Return the line at which a segment that is traced again first differs."""
    if known.instructions == again.instructions:
        return None
    return next(new.line for old, new in zip(known.instructions, again.instructions, strict=False) if old != new)


def _without_line(instruction: Instruction) -> Instruction:
    """Return what an instruction does, wherever it stands. The label of a comparison names its line too."""
    return instruction._replace(line=Line("", 0), detail=None if instruction.op == Op.NOTE else instruction.detail)


def _check_same(difference: Line | None) -> None:
    if difference is not None:
        raise InputError(
            f"{difference}: the step took two different steps from the same state and draws; take all randomness from "
            "rng, and keep all that it remembers in the state."
        )


class Tree:
    """The paths that have been traced. It starts with the instructions up to the first decision."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._pool = ArrayPool()
        #: How many instructions it holds.
        self.size = 0

        def keep_root(segment: Segment) -> int:
            self.root = segment
            self._add(segment)
            raise _Traced

        self._trace(keep_root)

    @property
    def overgrown(self) -> bool:
        """Whether it has too many paths to keep."""
        return self.size > _MOST_INSTRUCTIONS + len(self.root.instructions)

    @property
    def sure_work(self) -> int:
        """The work that any step does, with a vector's worth for each instruction."""
        return sum(instruction.work + WIDTH for instruction in self.root.instructions)

    def _add(self, segment: Segment) -> None:
        self.size += len(segment.instructions)
        self.program.learn(segment.instructions)

    def _trace(self, on_segment: Callable[[Segment], int]) -> None:
        builder = Builder(self._pool, on_segment)
        with TRACING, contextlib.suppress(_Traced):
            self.program.front_end(builder)
        self.program.regions.update(builder.regions)
        self.program.rounded_data.update(builder.rounded_data)

    def difference(self) -> Line | None:
        """Trace the first segment again, and return the first line at which it differs."""
        found = []

        def compare(again: Segment) -> int:
            found.append(_difference(self.root, again))
            raise _Traced

        self._trace(compare)
        return found[0]

    def check_path(self, end: Segment) -> None:
        """Trace a whole path again, and raise unless it does the same. It may now do so on other lines."""
        waiting = end.path()[::-1]

        def compare(again: Segment) -> int:
            known = waiting.pop()
            for old, new in zip(known.instructions, again.instructions, strict=False):
                if _without_line(old) != _without_line(new):
                    _check_same(new.line)
            return waiting[-1].outcome if waiting else 0

        self._trace(compare)

    def usual_cost(self) -> tuple[float, float]:
        """Estimate a step's elementary operations and instructions, taking the known outcomes as equally likely."""
        work = instructions = 0.0
        waiting = [(self.root, 1.0)]
        while waiting:
            segment, chance = waiting.pop()
            repeated = [instruction for instruction in segment.instructions if not instruction.fixed]
            work += chance * sum(instruction.work for instruction in repeated)
            instructions += chance * len(repeated)
            waiting += [(child, chance / len(segment.children)) for child in list(segment.children.values())]
        return work, instructions

    def grow(self, last: Segment, outcome: int, run: Callable[[Segment], int]) -> Segment:
        """Trace what follows an open outcome, to the end of the step, and return the final segment.

        `run` takes the chain through each new segment that ends in a decision, and returns the outcome.
        """
        path = last.path()
        outcomes = [segment.outcome for segment in path[1:]] + [outcome]
        turns: Counter[Line] = Counter()
        depth = 0

        def graft(segment: Segment) -> int:
            nonlocal depth, last, outcome
            line = segment.instructions[-1].line
            turns[line] += 1
            if turns[line] > MOST_TURNS:
                raise StepError(
                    f"{line}: this line has decided {MOST_TURNS:,} times in one step, so its loop is taken never to "
                    "end; bound the loop, or give the machine more bits if it ends in exact arithmetic."
                )
            depth += 1
            if depth <= len(path):
                _check_same(_difference(path[depth - 1], segment))
                return outcomes[depth - 1]
            segment.parent, segment.outcome = last, outcome
            # Another thread may have traced the same segment meanwhile.
            last = last.children.setdefault(outcome, segment)
            self._add(segment)
            if not last.final:
                outcome = run(last)
            return outcome

        self._trace(graft)
        return last


class Program:
    """One step of one chain. It knows nothing of machines, so every run of a chain can share it.

    Parameters
    ----------
    front_end
        Calls the user's step, and tells a `Builder` what it does.

    Attributes
    ----------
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
    """

    def __init__(self, front_end: Callable[[Builder], None]) -> None:
        self.front_end = front_end
        self.regions: dict[str, None] = {}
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
        self.own_coordinates: list[int] = []
        #: A step with no draws that each side takes once from the start, to compute what the state has cached.
        self.opening: Program | None = None
        self._tree = self._first_tree()
        #: Whether a run may meet paths that have not been traced.
        self.growing = not self._tree.root.final
        #: Whether the step makes no decision, so that all chains take the same path.
        self.straight = all(x.op not in (Op.BRANCH, Op.JUMP) for x in self._tree.root.instructions)

    def _first_tree(self) -> Tree:
        tree = Tree(self)
        _check_same(tree.difference())
        return tree

    def lanes(self, number_bytes: int) -> int:
        """Return how many chains run together. Those that may decide differently run one at a time."""
        fitting = _GROUP_BYTES // (self._footprint * number_bytes) if self.straight else 1
        return 1 << (min(max(fitting, 1), WIDTH).bit_length() - 1)

    @cached_property
    def _footprint(self) -> int:
        return footprint(self._tree.root)

    def renewed(self, front_end: Callable[[Builder], None]) -> bool:
        """Take a new front end, and tell whether the step is still this program. That shows only if it is straight."""
        self.front_end = front_end
        return self.straight and self._tree.difference() is None

    def learn(self, instructions: list[Instruction]) -> None:
        """Take note of a new segment's rows and comparisons."""
        self.traced += len(instructions)
        for instruction in instructions:
            rows = self.lines.setdefault(instruction.line, {})
            if instruction.real and instruction.op not in (Op.LOAD, Op.FINISH):
                rows[instruction.named_type or instruction.row] = None
            if instruction.named_type is not None:
                self.types[instruction.named_type] = None
            if instruction.op == Op.SUM:
                self.has_matmul |= instruction.detail.matmul
                self.widens_sums |= instruction.detail.widened and instruction.named_type is None
            elif instruction.op == Op.DRAW:
                self.draws[instruction.detail[0], instruction.named_type] = None
            elif instruction.op == Op.NOTE:
                self.labels[instruction.detail[1]] = None
            elif instruction.op == Op.RECORD:
                self.labels[instruction.detail] = None
                self.homes[instruction.detail] = instruction.named_type or instruction.row

    @property
    def tree(self) -> Tree:
        """The current tree. A step with too many paths to keep gets a new one from time to time."""
        if self._tree.overgrown:
            self._tree = Tree(self)
        return self._tree
