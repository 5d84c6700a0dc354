"""Taking steps: in the kernel as far as it gets, and in Python where it stops.

A run is cut into *tiles*: the same steps of some groups of chains. They are taken group by group, and share tables of
random numbers. Those are addressed, so a new tile may begin anywhere, even within a step.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.rounding import UNROUNDED
from fixedwalk.arithmetic.simd.correct_rounding import rule_records
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.backends.code import CURSOR, Memory, Outputs
from fixedwalk.backends.interpreter.loop import interpret, next_step
from fixedwalk.backends.linker import Linker
from fixedwalk.backends.records import RecordLayout
from fixedwalk.backends.step_range import StepRange
from fixedwalk.backends.target import Target
from fixedwalk.ir.instructions import Op
from fixedwalk.ir.program import Program
from fixedwalk.ir.segments import Segment

__all__ = ["Frame"]

#: Code that has grown to hold this many places beyond its first segment's is linked afresh.
_MOST_PLACES = 2**25
#: A tile has about this many random numbers, and at most this much work, so that Ctrl-C is answered in time.
_TILE_NUMBERS, _TILE_WORK = 2**16, 2**26
#: The tables of a tile of several steps hold at most this many random numbers.
_MOST_ENTRIES = 2**22


def _with_rows(array: Array, rows: int, fill: Any) -> Array:
    """Return an array that has at least so many rows. New ones hold `fill`."""
    if len(array) >= rows:
        return array
    larger = np.full((max(rows, 2 * len(array)), *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


class Frame:
    """A program's tree, linked for one number of lanes, and the run that is under way in it."""

    def __init__(self, program: Program, target: Target, lanes: int, layout: RecordLayout) -> None:
        self._tree = program.tree
        self._layout = layout
        self._carrier = target.carrier
        self.linker = Linker(program, target, lanes, layout)
        self.linker.link(self._tree.root)
        self._first_places = self.linker.storage.places
        self._cursors = np.zeros(1, CURSOR)
        self._cursor = self._cursors[0]
        self._cursor["lanes"], self._cursor["lane_bits"] = lanes, lanes.bit_length() - 1
        self._tally = np.zeros((1, WIDTH), np.uint32)
        self._rules = rule_records(UNROUNDED)[:0]
        #: A *slot* is a step of a group. This many fit in a tile, to judge by the tables of earlier ones.
        self._most_slots = _TILE_NUMBERS

    @property
    def stale(self) -> bool:
        """Whether later segments have taken so much memory that it is better to start again."""
        return self._tree.overgrown or self.linker.storage.places - self._first_places > _MOST_PLACES

    def run_tile(
        self, step_range: StepRange, group: int, step: int, outputs: Outputs, overflows: Counter[str]
    ) -> tuple[int, int]:
        """Take a tile from a group's step on, add its overflows to a count, and return the group and step after it.

        The `outputs` may have had to grow.
        """
        linker, cursor, lanes = self.linker, self._cursor, self.linker.lanes
        self.outputs = outputs
        self._step_range = step_range
        linker.by_arrays.overflows = overflows
        cursor["origin"], cursor["thin"] = step_range.first, step_range.thin
        cursor["group"], cursor["step"] = group, step
        cursor["place"] = cursor["turn"] = 0
        cursor["serial"] += 1
        self._begin_tile()
        self._most_slots = min(2 * self._most_slots, _TILE_NUMBERS)
        if self._tree.program.straight and (needs := [(x.table, x.size) for x in linker.codes if x.op == Op.LIVE_DRAW]):
            linker.tables.read_ahead(needs, self._slots)
        self._run_until(None)

        # The overflows of a last group's spare lanes do not count.
        by_lane = self._tally[:-1].reshape(-1, WIDTH // lanes, lanes)[..., : len(step_range.chains) - group * lanes]
        for (_, row), count in zip(linker.rules.entries, by_lane.sum(axis=(1, 2)).tolist(), strict=False):
            if count and row is not None:
                overflows[row] += count
        self._tally[:] = 0
        if cursor["end_step"] == step_range.end:
            return self._stop, step_range.first
        return self._stop - 1, int(cursor["end_step"])

    def _tile_slots(self) -> int:
        program, linker = self._tree.program, self.linker
        items = min(_TILE_NUMBERS // (linker.tables.positions + 1), _TILE_WORK // program.sure_work)
        if program.growing:
            # Most of the tables serve rare paths, and any step may have to be traced.
            items = min(max(items, 256), 2**22 // (self._tree.size + program.sure_work) + WIDTH)
        if not self._carrier.compiled:
            items = min(items, 256)
        return min(max(items // linker.lanes, 1), self._most_slots)

    def _begin_tile(self) -> None:
        """Begin a tile at the cursor, with empty tables. A last group with spare lanes has tiles of its own."""
        cursor, step_range, lanes = self._cursor, self._step_range, self.linker.lanes
        group, step, slots = int(cursor["group"]), int(cursor["step"]), self._tile_slots()
        steps = range(step, min(step + slots, step_range.end))
        together = min(slots // len(steps), len(step_range.chains) // lanes - group)
        self._stop = group + (max(together, 1) if len(steps) == step_range.count else 1)
        self._slots = (self._stop - group) * len(steps)
        cursor["first_group"], cursor["first_step"], cursor["end_step"] = group, step, steps.stop
        self.linker.tables.begin_tile(step_range.addresses(range(group, self._stop), steps, lanes))

    def _shorten(self, most_slots: int) -> None:
        if self._slots > 1:
            self._most_slots = max(most_slots, 1)
            self._begin_tile()

    def _fill(self, table: int) -> None:
        """Fill a table. A tile whose tables would not fit is shortened."""
        entries = self.linker.tables.entries_with(table, self._slots)
        if entries > _MOST_ENTRIES:
            # A quarter of the room lets the next tiles double twice before one is shortened again.
            self._shorten(self._slots * _MOST_ENTRIES // (4 * entries))
        self.linker.tables.fill(table)

    def _make_room(self) -> None:
        """Let the outputs hold what new segments have brought."""
        outputs, events, width = self.outputs, len(self._layout.events), self._layout.record_width
        if len(outputs.turns) < events or len(outputs.records) < width:
            self.outputs = outputs._replace(
                records=_with_rows(outputs.records, width, self._carrier.array(0.0)),
                digests=_with_rows(outputs.digests, events, 0),
                turns=_with_rows(outputs.turns, events, 0),
            )

    def _interpret(self) -> None:
        linker = self.linker
        storage, tables = linker.storage, linker.tables
        if len(self._rules) < len(linker.rules.entries):
            held = [rule if linker.target.holds(rule) else UNROUNDED for rule, _ in linker.rules.entries]
            self._rules = rule_records(*held)
            self._tally = _with_rows(self._tally, len(held) + 1, 0)
        memory = Memory(
            reals=storage.reals.array,
            integers=storage.integers.array,
            sources=storage.sources.array,
            draws=tables.draws.array,
            words=tables.words.array,
            tables=tables.directory.array[0],
            rules=self._rules,
            tally=self._tally,
        )
        codes, shorts, jumps = linker.code_array.array[0], linker.shorts.array[0], linker.jumps.array[0]
        interpret(codes, shorts, jumps, memory, self.outputs, self._cursors, self._stop)

    def _run_until(self, branch: int | None) -> None:
        """Run to the end of the tile, or to the place of a branch with no known outcome."""
        linker, cursor = self.linker, self._cursor
        while cursor["group"] < self._stop:
            self._make_room()
            if self._carrier.compiled:
                self._interpret()
            place = int(cursor["place"])
            if place == branch or cursor["group"] >= self._stop:
                return
            code = linker.codes[place]
            if code.table >= 0 and not linker.tables.filled(code.table):
                self._fill(code.table)
            elif code.op == Op.BRANCH:
                self._branch(place)
            else:
                # A jump moves the cursor on from here.
                cursor["place"] = 0 if code.op == Op.FINISH else place + 1
                linker.by_arrays.run(code, linker.instructions[place], self.outputs, cursor)
                if code.op == Op.FINISH:
                    next_step(cursor)

    def _outcome(self, place: int) -> int:
        return int(self.linker.storage.integers.array[0, self.linker.codes[place].a])

    def _run_new(self, segment: Segment) -> int:
        """Link a segment that ends in a decision, run it, and return the outcome."""
        self._cursor["place"] = len(self.linker.codes)
        end = self.linker.link(segment)
        self._run_until(end)
        return self._outcome(end)

    def _branch(self, place: int) -> None:
        linker, outcome = self.linker, self._outcome(place)
        segment = linker.ends[place]
        child = segment.children.get(outcome) or self._tree.grow(segment, outcome, self._run_new)
        if child not in linker.starts:
            linker.link(child)
            if self.stale:
                # Only between tiles can the runner replace this frame.
                self._shorten(1)
        self._cursor["place"] = linker.starts[child]
