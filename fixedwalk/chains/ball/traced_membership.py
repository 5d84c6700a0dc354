"""Tracing a user's membership function, by the front end of users' chains, into a screen for kernels."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.bodies.contains.fast_filter import INSIDE, OUTSIDE, UNDECIDED, locate_all
from fixedwalk.bodies.contains.program_filter import CODE, OPERATIONS, ROUNDING, UNDERFLOW, ProgramScreen
from fixedwalk.bodies.membership import Membership
from fixedwalk.bodies.numbers import floats
from fixedwalk.chains.custom.numpy.arrays import BOOLEAN, dtype_of, shape_of
from fixedwalk.chains.custom.numpy.front_end import NumpyFrontEnd
from fixedwalk.chains.custom.numpy.mistakes import UsersFunction
from fixedwalk.chains.custom.numpy.surroundings import Surroundings
from fixedwalk.chains.custom.numpy.tracer import current_tracer
from fixedwalk.programs.instructions import COMPARISONS, ENTRY_BITS, Instruction, Op, Segment
from fixedwalk.programs.program import Program
from fixedwalk.support.errors import FixedwalkError, InputError
from fixedwalk.support.tracing_lock import TRACING

__all__ = ["traced_screen"]

#: Paths are traced until about this many instructions have been, counting those that paths share again for each.
_MOST_TRACED = 20_000
#: A path is given up after this many decisions.
_MOST_DECISIONS = 512

_ENTRYWISE = {
    Op.CONVERT: "copy",
    Op.TO_REAL: "copy",
    Op.ADD: "add",
    Op.SUB: "sub",
    Op.MUL: "mul",
    Op.DIV: "div",
    Op.MINIMUM: "minimum",
    Op.MAXIMUM: "maximum",
    Op.SELECT: "select",
    Op.CHECK: "check",
}
_ON_INTEGERS = {
    "add": "whole_add",
    "subtract": "whole_subtract",
    **{name: name for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "minimum", "maximum", *COMPARISONS)},
}


def _as_step(function: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    """Return a step that keeps its state if that is inside, and otherwise gives a new one."""

    def step(x: Any, _rng: Any) -> Any:
        answer = function(x.copy())
        if isinstance(answer, list | tuple) or dtype_of(answer) != BOOLEAN or shape_of(answer):
            raise InputError("the function must return one True or False.")
        tracer = current_tracer()
        if tracer.casts_to_float16 or tracer.has_narrow_operands:
            raise InputError("the screen's bounds do not cover this path's rounding.")
        return x if answer else x + 1.0

    return step


def _traced_paths(body: Membership) -> Segment:
    """Trace the function's paths, the shortest first, and return their first segment."""
    step = UsersFunction(_as_step(body.function), floats(body.center), batched=False)
    tree = Program(NumpyFrontEnd(step)).tree
    waiting = deque([] if tree.root.final else [(tree.root, 1), (tree.root, 0)])
    traced = 0
    while waiting and traced < _MOST_TRACED:
        last, outcome = waiting.popleft()
        decisions = 0

        def take_true(segment: Segment) -> int:
            nonlocal decisions
            decisions += 1
            if decisions > _MOST_DECISIONS:
                raise InputError("the path is too long to trace.")
            waiting.append((segment, 0))
            return 1

        before = tree.size
        # A path that cannot be traced stays open. It may be one that no point takes.
        with contextlib.suppress(FixedwalkError):
            tree.grow(last, outcome, take_true)
        traced += tree.size - before + sum(len(segment.instructions) for segment in last.path())
    return tree.root


def _operation(instruction: Instruction) -> str | None:
    """Return the screen's name for an instruction that works entry by entry, or None if it has no such operation."""
    if isinstance(instruction.rounds, Rounding) or (instruction.op == Op.TO_REAL and instruction.detail):
        return None
    if instruction.op == Op.INTEGER:
        name = _ON_INTEGERS.get(instruction.detail)
    elif instruction.op in (Op.FUNCTION, Op.COMPARE):
        name = instruction.detail
    else:
        name = _ENTRYWISE.get(instruction.op)
    return name if name in OPERATIONS else None


class _Layout:
    """Turns a tree of segments into the codes and the memory of a `ProgramScreen`."""

    def __init__(self, dimension: int) -> None:
        self._codes: list[dict[str, Any]] = []
        self._sources: list[int] = []
        self._constants: list[tuple[int, NDArray[np.float64], NDArray[np.float64]]] = []
        self._used = 0
        self._reserve(dimension)
        self._emit("answer", verdict=UNDECIDED)

    def _reserve(self, size: int) -> int:
        """Return the first of some new places. A vector that spills past them meets no others."""
        first = self._used
        self._used += size + WIDTH
        return first

    def _emit(self, operation: str, size: int = 0, **fields: Any) -> int:
        """Add a code, and return the place of its result."""
        out = self._reserve(size)
        self._codes.append({"operation": OPERATIONS.index(operation), "out": out, "size": size, **fields})
        return out

    def _constant(self, entries: NDArray[Any]) -> int:
        """Return the place of some constants. Only those that float32 holds have no error."""
        values = approximate(entries)
        with np.errstate(all="ignore"):
            short = values.astype(np.float32).astype(np.float64) == entries
        errors = np.where(short, 0.0, np.abs(values) * ROUNDING + UNDERFLOW)
        place = self._reserve(len(values))
        self._constants.append((place, values, errors))
        return place

    def _sum(self, instruction: Instruction, places: list[int]) -> int:
        shape = instruction.detail
        shared = shape.matrix or len(places) == 1
        if len(places) == 1:
            places = [*places, self._constant(np.ones(shape.terms))]
        layout = {"terms": shape.terms, "columns": shape.columns, "strides": [1, int(not shared)]}
        return self._emit("sum", instruction.size, places=places, **layout)

    def _value(self, instruction: Instruction, homes: dict[int, int]) -> int | None:
        """Lay out an instruction, given the place of each earlier value. Return its own, or None if it cannot run."""
        op, size, detail = instruction.op, instruction.size, instruction.detail
        places = [homes[operand.value] + operand.offset for operand in instruction.operands]
        strides = [int(operand.size > 1) for operand in instruction.operands]
        if op == Op.LOAD:
            return 0
        if op == Op.CONSTANT:
            return self._constant(detail.entries)
        if op == Op.SUM:
            return self._sum(instruction, places)
        if op == Op.GATHER:
            first = len(self._sources)
            cells = (divmod(cell, 2**ENTRY_BITS) for cell in detail.entries.tolist())
            self._sources += [homes[value] + entry for value, entry in cells]
            return self._emit("gather", size, places=[first], strides=[1])
        if op == Op.ROOT:
            exponent = self._constant(np.array([1 / detail]))
            return self._emit("power", size, places=[*places, exponent], strides=strides)
        name = _operation(instruction)
        return None if name is None else self._emit(name, size, places=places, strides=strides)

    def _segment(self, segment: Segment, homes: dict[int, int]) -> list[int] | None:
        """Lay out a segment. If it ends in a branch, return that one's targets, for the caller to fill in."""
        *instructions, last = segment.instructions
        for instruction in instructions:
            if instruction.op in (Op.NOTE, Op.RECORD):
                continue
            place = self._value(instruction, homes)
            if place is None:
                self._emit("answer", verdict=UNDECIDED)
                return None
            homes[instruction.result] = place

        place = homes[last.operands[0].value] + last.operands[0].offset
        if segment.final:
            self._emit("answer", verdict=INSIDE if place == 0 else OUTSIDE)
            return None
        targets = [0, 0]
        self._emit("branch", places=[place], targets=targets)
        return targets

    def add_paths(self, root: Segment) -> None:
        """Lay out a tree, depth first. Values of different paths may share a number, and a path reads only its own."""
        homes: dict[int, int] = {}
        waiting = [(root, [0, 0])]
        while waiting:
            segment, targets_before = waiting.pop()
            targets_before[segment.outcome] = len(self._codes)
            if (targets := self._segment(segment, homes)) is not None:
                waiting += [(child, targets) for child in segment.children.values()]

    def screen(self) -> ProgramScreen:
        """Return all that has been laid out."""
        codes = np.zeros(len(self._codes), CODE)
        for code, fields in zip(codes, self._codes, strict=True):
            for name, value in fields.items():
                if isinstance(value, list):
                    code[name][: len(value)] = value
                else:
                    code[name] = value
        memory = np.zeros((2, self._used))
        for place, values, errors in self._constants:
            memory[:, place : place + len(values)] = values, errors
        return ProgramScreen(codes, np.array(self._sources, np.int64), memory)


def _confirmed(screen: ProgramScreen, points: NDArray[np.float64], inside: NDArray[np.bool_]) -> bool:
    """Tell whether a screen decides some points ever nearer to the boundary, and all of those as the function does.

    That finds out a function that tracing does not see as it is, such as one that looks at its argument's type.
    """
    verdicts = np.empty(len(points), np.int8)
    locate_all(screen, points, 0.0, verdicts)
    decided = verdicts != UNDECIDED
    return bool(decided.mean() > 0.25 and np.array_equal(verdicts[decided] == INSIDE, inside[decided]))


def traced_screen(body: Membership) -> ProgramScreen | None:
    """Return a screen for the function as it is now, or None if it cannot be traced."""
    probes = functools.cache(body.probes)
    # A function that notes what it is given, if only what it rejects, must see every point, and no simulated one.
    with TRACING:
        surroundings = Surroundings(body.function)
        if surroundings.changed_by(lambda: body.contains(body.center)) or surroundings.changed_by(probes):
            return None
    try:
        with warnings.catch_warnings(action="ignore"):
            root = _traced_paths(body)
    except FixedwalkError:
        return None
    layout = _Layout(body.dimension)
    layout.add_paths(root)
    screen = layout.screen()
    return screen if _confirmed(screen, *probes()) else None
