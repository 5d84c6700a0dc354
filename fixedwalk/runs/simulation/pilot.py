"""What a short ideal run in float64 shows about a chain: its rows, sizes and cost, and whether its step is sound."""

from __future__ import annotations

import dataclasses
import hashlib
import math
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.backends.records import RecordOptions
from fixedwalk.backends.runner import Outcome, ProgramRunner
from fixedwalk.backends.step_range import StepRange
from fixedwalk.backends.stepper import EXACT_SAMPLERS
from fixedwalk.backends.target import Target
from fixedwalk.frontends.base import Conventions, FrontEnd, TracedStep
from fixedwalk.frontends.chain import Chain
from fixedwalk.ir.instructions import STATE, Line
from fixedwalk.ir.program import Program

__all__ = ["PILOT_SEED", "PILOT_STEPS", "Pilot", "pilot_of", "undefined_line"]

PILOT_STEPS = 128
#: The pilot has its own seed, so that a chain's formats are the same in every run.
PILOT_SEED = 0x5EED

_IDEAL = Target(SINGLE, EXACT_SAMPLERS)
_STRETCH = 16
#: The work of one step of all the pilot's chains, and that of one chain's whole path.
_STEP_WORK, _PATH_WORK = 2**18, 2**28
#: A row's usual size is taken from about so many of its entries.
_SIZED_ENTRIES = 64
#: The first size at which saturating is tried, and by how much that must narrow the range to be worth it.
_LEAST_CAP, _LEAST_SAVING = 2.0**16, 2**8
#: A pilot that has had to trace the first number of instructions goes on with two chains, and at the second it ends.
_MANY_TRACED, _MOST_TRACED = 2000, 12_000


@dataclass
class Pilot:
    """The findings.

    Attributes
    ----------
    program, coupling
        The step and the chain's own coupling, as far as they have been traced.
    dtype
        The type in which the step is given its state.
    start, line, conventions
        The flat state at which every chain starts, exactly; and what the front end says of the step.
    steps
        How long the pilot was: `PILOT_STEPS`, unless the step has very many paths or operations.
    work, instructions, traced
        For one step of one chain on average: its elementary operations, its instructions, and those of them that were
        new at the end of the pilot.
    largest, needed
        The largest finite value met, and a size at which values could saturate and change no row or comparison.
    typical, stride
        Each row's usual size, and a coordinate's usual move.
    diverged
        How the state ceased to be finite, or None.
    """

    program: Program
    dtype: np.dtype[Any]
    start: Array
    line: Line
    conventions: Conventions
    coupling: Program | None = None
    steps: int = 0
    work: float = 0.0
    instructions: float = 0.0
    traced: float = 0.0
    largest: float = 1.0
    needed: float = math.inf
    typical: Mapping[str, float] = field(default_factory=dict)
    stride: float = 0.0
    diverged: str | None = None


def undefined_line(pilot: Pilot, state: Array, number: int, steps: range) -> str:
    """Say which line of the user's code first gives NaN, or else infinity, in some steps of one chain of the pilot."""
    runner = ProgramRunner(pilot.program, _IDEAL, RecordOptions(origins=True))
    outcome = runner.advance(StepRange(PILOT_SEED, np.array([number]), steps.start, len(steps)), state[None])
    found = []
    for event, digests in outcome.digests.items():
        if digests.any():
            step = np.flatnonzero(digests)[0]
            order = event.kind != "NaN", step, outcome.turns[event][step, 0]
            found.append((order, f"{event.label} gives {event.kind}"))
    if found:
        return min(found)[1]
    return f"the step at {pilot.line} returns the state that it is given"


def _usual(sizes: Sequence[Array]) -> float:
    """Return the median of those sizes that are positive and finite, or 0."""
    values = np.concatenate([np.empty(0), *map(np.ravel, sizes)])
    values = values[(values > 0) & (values < np.inf)]
    return float(np.median(values)) if values.size else 0.0


def _starts(pilot: Pilot, count: int) -> Array:
    return np.tile(SINGLE.array(pilot.start), (count, 1))


class _PilotRun:
    """One run of ideal chains, in which values saturate at `cap`. It fills in the findings of a pilot.

    Attributes
    ----------
    digest
        That of all its rows, states and comparisons.
    states
        The last states of the chains that it has kept to the end.
    """

    def __init__(self, pilot: Pilot, *, chains: int, steps: int, cap: float = math.inf) -> None:
        self._pilot = pilot
        self._runner = ProgramRunner(pilot.program, _IDEAL, RecordOptions(events=True, rows=True, sizes=True), cap)
        self._sizes: defaultdict[str, list[Array]] = defaultdict(list)
        self._moves: list[Array] = []
        self._hash = hashlib.sha256()
        self.states = _starts(pilot, chains)

        pilot.steps = self._run(steps)
        typical = {label: _usual(sizes) for label, sizes in self._sizes.items()}
        pilot.typical = {**typical, STATE: typical[STATE] or 1.0}
        pilot.stride = _usual(self._moves)
        self.digest = self._hash.digest()

    def _run(self, steps: int) -> int:
        """Take up to so many steps, and return how many were taken."""
        program = self._pilot.program
        known = program.traced
        first = 0
        while first < steps and self._pilot.diverged is None and program.traced - known <= _MOST_TRACED:
            if program.traced - known > _MANY_TRACED:
                self.states = self.states[:2]
            # Where any step may have to be traced, the stretches start short and double.
            longest = min(max(first, 1), _STRETCH) if program.growing else _STRETCH
            count = min(longest, steps - first)
            self._take(first, count)
            first += count
        return first

    def _take(self, first: int, count: int) -> None:
        pilot = self._pilot
        chains = len(self.states)
        traced = pilot.program.traced
        outcome = self._runner.advance(StepRange(PILOT_SEED, np.arange(chains), first, count), self.states)
        pilot.traced = (pilot.program.traced - traced) / (chains * count)
        pilot.largest = max(pilot.largest, outcome.largest)
        self._note_rows(outcome)

        before = np.concatenate([self.states[:, None], outcome.kept[:, :-1]], axis=1)
        with np.errstate(all="ignore"):
            self._moves.append(np.abs(outcome.kept - before).max(axis=2))
        if len(lost := np.argwhere(~np.isfinite(outcome.kept).all(axis=2).T)):
            column, number = lost[0].tolist()
            step = first + column
            line = undefined_line(pilot, before[number, column], number, range(step, step + 1))
            pilot.diverged = f"not finite after step {step + 1} even in float64: {line}"
        self.states = outcome.last

    def _note_rows(self, outcome: Outcome) -> None:
        recorded = [(event.label, values[:, outcome.turns[event] > 0]) for event, values in outcome.records.items()]
        for label, values in [*recorded, (STATE, outcome.kept.T)]:
            some_entries = values[:: len(values) // _SIZED_ENTRIES + 1]
            self._sizes[label].append(np.abs(some_entries))
            self._hash.update(values.tobytes())
        for digests in outcome.digests.values():
            self._hash.update(digests.tobytes())


def _needed_size(pilot: Pilot, chains: int) -> float:
    """Return a size at which the pilot's values could saturate and change no row or comparison.

    In ``u < exp(log_ratio)`` the largest values may have hundreds of bits, and do not matter.
    """

    def digest(cap: float) -> bytes:
        return _PilotRun(dataclasses.replace(pilot), chains=chains, steps=pilot.steps, cap=cap).digest

    size = _LEAST_CAP
    while size < pilot.largest / _LEAST_SAVING and not pilot.diverged:
        if digest(math.inf) == digest(size):
            return size
        size *= size
    return pilot.largest


def _filled_in(pilot: Pilot) -> Pilot:
    program = pilot.program
    if program.keyed:
        # Only a run shows what its loops cost.
        runner = ProgramRunner(program, _IDEAL, RecordOptions(sizes=True))
        runner.advance(StepRange(PILOT_SEED, np.arange(1), 0, 1), _starts(pilot, 1))

    work = program.cost.work + 1
    most_chains = 32 if program.straight else 8
    chains = min(max(math.floor(_STEP_WORK / work), 2), most_chains)
    steps = min(max(math.floor(_PATH_WORK / work), _STRETCH), PILOT_STEPS)
    run = _PilotRun(pilot, chains=chains, steps=steps)

    pilot.work, pilot.instructions = program.cost
    pilot.needed = _needed_size(pilot, len(run.states))
    return pilot


_KNOWN: weakref.WeakKeyDictionary[FrontEnd, Pilot] = weakref.WeakKeyDictionary()


def pilot_of(chain: Chain) -> Pilot:
    """Check a chain and run its pilot, unless that was done before and its step is still the same program."""
    front_end = chain.front_end()

    def run(step: TracedStep) -> Pilot:
        return _filled_in(Pilot(*step, chain.point, front_end.line, front_end.conventions))

    pilot = _KNOWN.get(front_end)
    if pilot is None or not front_end.is_still(TracedStep(pilot.program, pilot.dtype)):
        pilot = _KNOWN[front_end] = front_end.trace(run)
    return dataclasses.replace(pilot, coupling=front_end.trace_coupling(pilot.dtype))
