"""Running a program: many steps of many chains on one target."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.backends.code import Outputs
from fixedwalk.backends.frame import Frame
from fixedwalk.backends.interpreter.keyed import KEYED_LAWS
from fixedwalk.backends.records import Event, RecordLayout, RecordOptions
from fixedwalk.backends.step_range import StepRange
from fixedwalk.backends.target import Target
from fixedwalk.ir.instructions import Instruction
from fixedwalk.ir.program import Program
from fixedwalk.samplers.forcing import ForcedSeed
from fixedwalk.samplers.live import BlackBox

__all__ = ["Outcome", "ProgramRunner"]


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
    """Runs a program on a target, for one thread.

    A run that records sizes saturates its values at `cap`, and measures the program's `cost`.
    """

    def __init__(self, program: Program, target: Target, options: RecordOptions, cap: float = np.inf) -> None:
        self._program = program
        self._target = target
        self._layout = RecordLayout(options, np.array([0.0, cap]))
        self._frames: dict[int, Frame] = {}
        # Chains that share a live generator run one after another.
        live = any(isinstance(sampler, BlackBox) for sampler in target.samplers.values())
        self._most_lanes = 1 if live else program.lanes(target.carrier.dtype.itemsize)

    @property
    def vanished(self) -> dict[float, str]:
        """The constants met so far that are not zero, yet round to it, with their rows."""
        return self._layout.vanished

    def _frame(self, lanes: int) -> Frame:
        old = self._frames.get(lanes)
        if old is None or old.stale:
            self._frames[lanes] = Frame(self._program, self._target, lanes, self._layout)
            if old is not None:
                self._frames[lanes].linker.tables.take_over(old.linker.tables)
        return self._frames[lanes]

    def advance(self, step_range: StepRange, states: Array, guide: Array | None = None) -> Outcome:
        """Take chains from their states, (chain, coordinate), through some steps.

        A coupling's `guide` has the implemented states before each step, as (chain, step, coordinate).
        """
        chains, dimension = states.shape
        dtype = self._target.carrier.dtype
        # The frame adds rows for records and events as it meets them.
        no_rows = (0, step_range.count, chains)
        draws = step_range.end // step_range.thin - step_range.first // step_range.thin
        current = np.array(states, order="C")[:, None]
        outputs = Outputs(
            states=current,
            guide=current if guide is None else np.array(guide, order="C"),
            kept=np.empty((chains, draws, dimension), dtype),
            moves=np.zeros(dimension + 1, np.int64),
            records=np.empty(no_rows, dtype),
            digests=np.empty(no_rows, np.int64),
            turns=np.empty(no_rows, np.int32),
            watch=self._layout.watch,
            waits=np.full((chains, len(KEYED_LAWS)), -1),
            tails=np.zeros(chains),
        )
        if isinstance(seed := step_range.seed, ForcedSeed) and seed.tails is not None:
            outputs.waits[:] = np.transpose([seed.waits(law, step_range.chains) for law in KEYED_LAWS])
            outputs.tails[:] = seed.tails[step_range.chains]
        overflows: Counter[str] = Counter()
        lanes = min(self._most_lanes, 1 << (chains - 1).bit_length())
        group, step = 0, step_range.first
        while group * lanes < chains:
            frame = self._frame(lanes)
            group, step = frame.run_tile(step_range, group, step, outputs, overflows)
            outputs = frame.outputs
        if isinstance(seed, ForcedSeed):
            seed.note_waits(dict(zip(KEYED_LAWS, outputs.waits.T, strict=True)))
        if self._layout.options.sizes:
            self._program.cost = frame.linker.cost()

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
