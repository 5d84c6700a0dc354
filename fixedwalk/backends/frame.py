"""Taking the steps of one tile: in the kernel as far as it gets, and in Python where it stops."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.carriers.compiled import CompiledCarrier
from fixedwalk.arithmetic.rounding import UNROUNDED
from fixedwalk.arithmetic.simd.correct_rounding import rule_records
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.backends.by_arrays import ArrayRunner
from fixedwalk.backends.code import CURSOR, Memory, Outputs
from fixedwalk.backends.flow.by_arrays import FlowByArrays
from fixedwalk.backends.flow.linker import FlowLinker
from fixedwalk.backends.folding import FoldingLinker
from fixedwalk.backends.interpreter.loop import interpret, next_step
from fixedwalk.backends.records import RecordLayout
from fixedwalk.backends.step_range import StepRange, Tile
from fixedwalk.backends.target import Target
from fixedwalk.ir.flow_program import FlowTree
from fixedwalk.ir.instructions import Op, Segment
from fixedwalk.ir.program import Tree

__all__ = ["Frame"]

#: Code that has grown to hold this many places beyond its first segment's is linked afresh.
_MOST_PLACES = 2**25
#: The tables of a tile of several steps hold at most this many random numbers.
_MOST_ENTRIES = 2**22
#: No tile is this large.
_ANY_SLOTS = 2**32


def _with_rows(array: Array, rows: int, fill: Any) -> Array:
    """Return an array that has at least so many rows. New ones hold `fill`."""
    if len(array) >= rows:
        return array
    larger = np.empty((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    larger[len(array) :] = fill
    return larger


class Frame:
    """A tree, linked for one number of lanes, and the run that is under way in it.

    Attributes
    ----------
    most_slots
        How large the next tile should be at most, if the tables of an earlier one did not fit.
    """

    def __init__(self, tree: Tree, target: Target, lanes: int, layout: RecordLayout) -> None:
        self.tree = tree
        self._layout = layout
        flowing = isinstance(tree, FlowTree)
        self.linker = (
            FlowLinker(target, lanes, layout) if flowing else FoldingLinker(tree.program, target, lanes, layout)
        )
        self.linker.link(tree.root)
        self._first_places = self.linker.storage.places
        self._by_arrays = (FlowByArrays if flowing else ArrayRunner)(tree.program, self.linker)
        self._carrier = target.carrier
        self._cursors = np.zeros(1, CURSOR)
        self._cursor = self._cursors[0]
        self._cursor["lanes"], self._cursor["lane_bits"] = lanes, lanes.bit_length() - 1
        self._tally = np.zeros((1, WIDTH), np.uint32)
        self._rules: NDArray[Any] = rule_records(UNROUNDED)[:0]
        self.most_slots = _ANY_SLOTS

        # The run that is under way. The kernel stops at the group `_stop`.
        self.outputs: Outputs
        self._step_range: StepRange
        self._tile: Tile
        self._stop = 0

    @property
    def bloated(self) -> bool:
        """Whether later segments have taken so much memory that it is better to link again."""
        return self.linker.storage.places - self._first_places > _MOST_PLACES

    def run_tile(self, step_range: StepRange, tile: Tile, outputs: Outputs, overflows: Counter[str]) -> Tile:
        """Take a tile's steps, and add their overflows to a count. The `outputs` may have had to grow.

        A tile that needs too much memory ends early. The tile that is returned ends where the run stands.
        """
        self.outputs = outputs
        self._step_range = step_range
        self._cursor["origin"] = step_range.first
        self._cursor["thin"] = step_range.thin
        self._cursor["place"] = self._cursor["turn"] = 0
        self._cursor["serial"] += 1
        self._begin(tile)
        self.most_slots = min(2 * self.most_slots, _ANY_SLOTS)
        linker = self.linker
        straight = self.tree.program.straight
        if straight and (needs := [(x.table, x.size) for x in linker.codes if x.op == Op.LIVE_DRAW]):
            linker.tables.read_ahead(needs, tile.slots)

        # The overflows of a last group's spare lanes must not count.
        whole_groups, left = divmod(len(step_range.chains), linker.lanes)
        self._run_groups(min(whole_groups, tile.groups.stop), linker.lanes, overflows)
        self._run_groups(self._tile.groups.stop, left, overflows)
        overflows.update(self._by_arrays.overflows)
        self._by_arrays.overflows.clear()
        return self._tile

    def _begin(self, tile: Tile) -> None:
        """Go to a tile's first step, with empty tables."""
        self._tile = tile
        self.linker.tables.begin_tile(self._step_range.addresses(tile, self.linker.lanes))
        cursor = self._cursor
        cursor["first_group"] = cursor["group"] = tile.groups.start
        cursor["first_step"] = cursor["step"] = tile.steps.start
        cursor["end_step"] = tile.steps.stop

    def _shorten(self, most_steps: int) -> None:
        """End the tile within so many steps of this group. Random numbers are addressed, so that may be in mid-step."""
        group, step = int(self._cursor["group"]), int(self._cursor["step"])
        end = min(step + most_steps, self._tile.steps.stop)
        self._begin(Tile(range(group, group + 1), range(step, end)))
        self._stop = group + 1

    def _run_groups(self, stop: int, counted_lanes: int, overflows: Counter[str]) -> None:
        """Run up to the group `stop`, and add the overflows that the kernel found in the first lanes to a count."""
        self._stop = stop
        self._run_until(None)
        lanes = self.linker.lanes
        by_lane = self._tally[:-1].reshape(-1, WIDTH // lanes, lanes)
        counts = by_lane[..., :counted_lanes].sum(axis=(1, 2)).tolist()
        for (_, row), count in zip(self.linker.rules.entries, counts, strict=False):
            if count and row is not None:
                overflows[row] += count
        self._tally[:] = 0

    def _fill(self, table: int) -> bool:
        """Fill a table, and tell whether that was still to be done. A tile whose tables would not fit is shortened."""
        tables, slots = self.linker.tables, self._tile.slots
        if tables.filled(table):
            return False
        entries = tables.entries_with(table, slots)
        if entries > _MOST_ENTRIES and slots > 1:
            # A quarter of the room lets the next tiles double twice before one is shortened again.
            self.most_slots = max(slots * _MOST_ENTRIES // (4 * entries), 1)
            self._shorten(self.most_slots)
        tables.fill(table)
        return True

    def _make_room(self) -> None:
        """Let the outputs and the tally hold what new segments have brought."""
        linker, layout, outputs = self.linker, self._layout, self.outputs
        if len(outputs.turns) < len(layout.events) or len(outputs.records) < layout.record_width:
            self.outputs = outputs._replace(
                records=_with_rows(outputs.records, layout.record_width, self._carrier.array(0.0)),
                digests=_with_rows(outputs.digests, len(layout.events), 0),
                turns=_with_rows(outputs.turns, len(layout.events), 0),
            )
        carrier = self._carrier
        if isinstance(carrier, CompiledCarrier) and len(self._rules) < len(linker.rules.entries):
            held = [rule if carrier.holds(rule) else UNROUNDED for rule, _ in linker.rules.entries]
            self._rules = rule_records(*held)
            self._tally = np.pad(self._tally, [(0, len(self._rules) + 1 - len(self._tally)), (0, 0)])

    def _interpret(self) -> None:
        linker = self.linker
        storage, tables = linker.storage, linker.tables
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
        """Run to the end of the current groups, or to the place of a branch with no known outcome."""
        linker, cursor, compiled = self.linker, self._cursor, self._carrier.compiled
        while cursor["group"] < self._stop:
            self._make_room()
            if compiled:
                self._interpret()
            place = int(cursor["place"])
            if place == branch or cursor["group"] >= self._stop:
                return
            code = linker.codes[place]
            if code.table >= 0 and self._fill(code.table) and compiled:
                continue
            if code.op == Op.BRANCH:
                self._branch(place)
                continue
            # A jump moves the cursor on from here.
            cursor["place"] = 0 if code.op == Op.FINISH else place + 1
            self._by_arrays.run(code, linker.instructions[place], self.outputs, cursor)
            if code.op == Op.FINISH:
                next_step(cursor)

    def _outcome(self, place: int) -> int:
        return int(self.linker.storage.integers.array[0, self.linker.codes[place].a])

    def _enter(self, segment: Segment) -> int:
        """Link a segment and go to its start. Return the place of its end."""
        self._cursor["place"] = len(self.linker.codes)
        return self.linker.link(segment)

    def _branch(self, place: int) -> None:
        linker, outcome = self.linker, self._outcome(place)
        segment = linker.ends[place]
        child = segment.children.get(outcome)
        if child is not None and child in linker.starts:
            self._cursor["place"] = linker.starts[child]
            return

        def run(segment: Segment) -> int:
            end = self._enter(segment)
            self._run_until(end)
            return self._outcome(end)

        self._enter(child or self.tree.grow(segment, outcome, run))
        if (self.tree.overgrown or self.bloated) and self._tile.slots > 1:
            # Only between tiles can the runner replace this frame.
            self._shorten(1)
