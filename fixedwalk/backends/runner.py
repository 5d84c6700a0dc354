"""Running a program: many steps of many chains on one target."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.backends.code import Outputs
from fixedwalk.backends.frame import Frame
from fixedwalk.backends.linker import Linker
from fixedwalk.backends.records import Event, RecordLayout, RecordOptions
from fixedwalk.backends.step_range import StepRange, Tile
from fixedwalk.backends.target import Target
from fixedwalk.ir.instructions import Instruction
from fixedwalk.ir.program import Program
from fixedwalk.samplers.live import BlackBox

__all__ = ["Outcome", "ProgramRunner"]

#: A tile has about this many random numbers, and at most this much work, so that Ctrl-C is answered in time.
_TILE_NUMBERS, _TILE_WORK = 2**16, 2**26


@dataclass
class Outcome:
    """What some chains did in some steps."""

    #: (chain, draw, coordinate), and (chain, coordinate) after the last step.
    kept: Array
    last: Array
    #: The steps that changed the state, and that changed each coordinate.
    moves: int
    coordinate_moves: NDArray[np.int64]
    overflows: Counter[str]
    #: For each event, arrays of (step, chain): its turn in the step, or 0 if it did not occur, and its digest.
    turns: dict[Event, NDArray[np.int32]]
    digests: dict[Event, NDArray[np.int64]]
    #: For each event that is a row's entries, those as (entry, step, chain).
    records: dict[Event, Array]
    #: The greatest finite size of any value, if `RecordOptions.sizes` asks for it.
    largest: float
    #: As in `RecordLayout`.
    shown: dict[int, tuple[Instruction, list[Event]]]


class ProgramRunner:
    """Runs a program on a target, for one thread. A run that records sizes saturates its values at `cap`."""

    def __init__(self, program: Program, target: Target, options: RecordOptions, cap: float = np.inf) -> None:
        self._program = program
        self._target = target
        self._layout = RecordLayout(options, np.array([0.0, cap]))
        self._frames: dict[int, Frame] = {}
        self._work = program.tree.sure_work
        # Chains that share a live generator run one after another.
        live = any(isinstance(sampler, BlackBox) for sampler in target.samplers.values())
        self._most_lanes = 1 if live else program.lanes(target.carrier.dtype.itemsize)

    @property
    def vanished(self) -> dict[float, str]:
        """The constants met so far that are not zero, yet round to it, with their rows."""
        return self._layout.vanished

    @property
    def linkers(self) -> list[Linker]:
        """The code that it has linked, for each number of lanes."""
        return [frame.linker for frame in self._frames.values()]

    def _frame(self, lanes: int) -> Frame:
        tree = self._program.tree
        old = self._frames.get(lanes)
        if old is None or old.tree is not tree or old.bloated:
            self._frames[lanes] = Frame(tree, self._target, lanes, self._layout)
            if old is not None:
                self._frames[lanes].linker.tables.take_over(old.linker.tables)
        return self._frames[lanes]

    def _tile_slots(self, frame: Frame) -> int:
        """Return how many steps of a group a tile has."""
        lanes = frame.linker.lanes
        items = min(_TILE_NUMBERS // (frame.linker.tables.positions + 1), _TILE_WORK // self._work)
        if self._program.growing:
            # Most of the tables serve rare paths, and any step may have to be traced.
            items = min(max(items, 256), 2**22 // (frame.tree.size + self._work) + WIDTH)
        if not self._target.carrier.compiled:
            items = min(items, 256)
        return min(max(items // lanes, 1), frame.most_slots)

    def advance(self, step_range: StepRange, states: Array, guide: Array | None = None) -> Outcome:
        """Take chains from their states, (chain, coordinate), through some steps.

        A coupling's `guide` has the implemented states before each step, as (chain, step, coordinate).
        """
        chains, dimension = states.shape
        dtype = self._target.carrier.dtype
        # The frame adds rows for records and events as it meets them.
        no_rows = (0, step_range.count, chains)
        end = step_range.first + step_range.count
        current = np.array(states, order="C")[:, None]
        outputs = Outputs(
            states=current,
            guide=current if guide is None else np.array(guide, order="C"),
            kept=np.empty((chains, end // step_range.thin - step_range.first // step_range.thin, dimension), dtype),
            moves=np.zeros(dimension + 1, np.int64),
            records=np.empty(no_rows, dtype),
            digests=np.empty(no_rows, np.int64),
            turns=np.empty(no_rows, np.int32),
            watch=self._layout.watch,
        )
        overflows: Counter[str] = Counter()
        lanes = min(self._most_lanes, 1 << (chains - 1).bit_length())
        groups = -(-chains // lanes)

        group, step = 0, step_range.first
        while group < groups:
            frame = self._frame(lanes)
            slots = self._tile_slots(frame)
            steps = range(step, min(step + slots, end))
            together = max(slots // step_range.count, 1) if len(steps) == step_range.count else 1
            tile = Tile(range(group, min(group + together, groups)), steps)
            taken = frame.run_tile(step_range, tile, outputs, overflows)
            outputs = frame.outputs
            if taken.steps.stop == end:
                group, step = taken.groups.stop, step_range.first
            else:
                group, step = taken.groups.start, taken.steps.stop

        return self._outcome(outputs, overflows)

    def _outcome(self, outputs: Outputs, overflows: Counter[str]) -> Outcome:
        events = self._layout.events
        return Outcome(
            kept=outputs.kept,
            last=outputs.states[:, 0],
            moves=int(outputs.moves[-1]),
            coordinate_moves=outputs.moves[:-1],
            overflows=overflows,
            turns={event: outputs.turns[number] for event, number in events.items()},
            digests={event: outputs.digests[number] for event, number in events.items()},
            records={x: outputs.records[start : start + x.size] for x, start in self._layout.record_starts.items()},
            largest=float(outputs.watch[0]),
            shown=self._layout.shown,
        )
