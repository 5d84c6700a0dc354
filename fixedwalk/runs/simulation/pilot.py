"""What a short ideal run in float64 shows about a chain: its rows, sizes and cost, and whether its step is sound."""

from __future__ import annotations

import contextlib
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
from fixedwalk.backends.flow.linker import FlowLinker
from fixedwalk.backends.long_integers import any_long
from fixedwalk.backends.records import RecordOptions
from fixedwalk.backends.runner import Outcome, ProgramRunner
from fixedwalk.backends.step_range import StepRange
from fixedwalk.backends.target import Target
from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.jax.step import LoweredStep
from fixedwalk.frontends.numpy.flags import PathCheck
from fixedwalk.frontends.numpy.front_end import NumpyFrontEnd
from fixedwalk.frontends.numpy.independence import check_chains_are_separate
from fixedwalk.frontends.numpy.mistakes import UsersFunction
from fixedwalk.frontends.tracing.arrays import REAL, held_type
from fixedwalk.frontends.tracing.source_lines import line_of
from fixedwalk.frontends.tracing.tracer import StateTypeError
from fixedwalk.ir.flow_program import FlowTree
from fixedwalk.ir.instructions import STATE
from fixedwalk.ir.program import Program
from fixedwalk.runs.simulation.agreement import check_agreement
from fixedwalk.runs.simulation.conventions import Conventions
from fixedwalk.runs.simulation.stepper import EXACT_SAMPLERS
from fixedwalk.support.errors import InputError, StepError

__all__ = ["PILOT_SEED", "PILOT_STEPS", "Survey", "survey_of", "undefined_line"]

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
class Survey:
    """The findings.

    Attributes
    ----------
    program, coupling
        The step and the chain's own coupling, as far as they have been traced.
    dtype
        The type in which the step is given its state.
    step
        The lowered step that the program was made of, if any.
    conventions
        Those of the step's library.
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
    coupling: Program | None = None
    step: LoweredStep | None = None
    conventions: Conventions = field(default_factory=Conventions)
    steps: int = 0
    work: float = 0.0
    instructions: float = 0.0
    traced: float = 0.0
    largest: float = 1.0
    needed: float = math.inf
    typical: Mapping[str, float] = field(default_factory=dict)
    stride: float = 0.0
    diverged: str | None = None


def undefined_line(chain: Chain, survey: Survey, state: Array, number: int, steps: range) -> str:
    """Say which line of the user's code first gives NaN, or else infinity, in some steps of one chain of the pilot."""
    runner = ProgramRunner(survey.program, _IDEAL, RecordOptions(origins=True))
    outcome = runner.advance(StepRange(PILOT_SEED, np.array([number]), steps.start, len(steps)), state[None])
    found = []
    for event, digests in outcome.digests.items():
        if digests.any():
            step = np.flatnonzero(digests)[0]
            order = event.kind != "NaN", step, outcome.turns[event][step, 0]
            found.append((order, f"{event.label} gives {event.kind}"))
    if found:
        return min(found)[1]
    line = chain.step.line if isinstance(chain.step, LoweredStep) else line_of(chain.step)
    return f"the step at {line} returns the state that it is given"


def _usual(sizes: Sequence[Array]) -> float:
    """Return the median of those sizes that are positive and finite, or 0."""
    values = np.concatenate([np.empty(0), *map(np.ravel, sizes)])
    values = values[(values > 0) & (values < np.inf)]
    return float(np.median(values)) if values.size else 0.0


def _starts(chain: Chain, count: int) -> Array:
    return np.tile(SINGLE.array(chain.point), (count, 1))


class _PilotRun:
    """One run of ideal chains, in which values saturate at `cap`. It fills in the findings of a survey.

    Attributes
    ----------
    digest
        That of all its rows, states and comparisons.
    states
        The last states of the chains that it has kept to the end.
    """

    def __init__(self, chain: Chain, survey: Survey, *, chains: int, steps: int, cap: float = math.inf) -> None:
        self._chain = chain
        self._survey = survey
        self._runner = ProgramRunner(survey.program, _IDEAL, RecordOptions(events=True, rows=True, sizes=True), cap)
        self._sizes: defaultdict[str, list[Array]] = defaultdict(list)
        self._moves: list[Array] = []
        self._hash = hashlib.sha256()
        self.states = _starts(chain, chains)

        survey.steps = self._run(steps)
        typical = {label: _usual(sizes) for label, sizes in self._sizes.items()}
        survey.typical = {**typical, STATE: typical[STATE] or 1.0}
        survey.stride = _usual(self._moves)
        self.digest = self._hash.digest()

    def _run(self, steps: int) -> int:
        """Take up to so many steps, and return how many were taken."""
        program = self._survey.program
        known = program.traced
        first = 0
        while first < steps and self._survey.diverged is None and program.traced - known <= _MOST_TRACED:
            if program.traced - known > _MANY_TRACED:
                self.states = self.states[:2]
            # Where any step may have to be traced, the stretches start short and double.
            longest = min(max(first, 1), _STRETCH) if program.growing else _STRETCH
            count = min(longest, steps - first)
            self._take(first, count)
            first += count
        return first

    def _take(self, first: int, count: int) -> None:
        survey = self._survey
        chains = len(self.states)
        traced = survey.program.traced
        outcome = self._runner.advance(StepRange(PILOT_SEED, np.arange(chains), first, count), self.states)
        survey.traced = (survey.program.traced - traced) / (chains * count)
        survey.largest = max(survey.largest, outcome.largest)
        self._note_rows(outcome)

        before = np.concatenate([self.states[:, None], outcome.kept[:, :-1]], axis=1)
        with np.errstate(all="ignore"):
            self._moves.append(np.abs(outcome.kept - before).max(axis=2))
        if len(lost := np.argwhere(~np.isfinite(outcome.kept).all(axis=2).T)):
            column, number = lost[0].tolist()
            step = first + column
            line = undefined_line(self._chain, survey, before[number, column], number, range(step, step + 1))
            survey.diverged = f"not finite after step {step + 1} even in float64: {line}"
        self.states = outcome.last

    def _note_rows(self, outcome: Outcome) -> None:
        recorded = [(event.label, values[:, outcome.turns[event] > 0]) for event, values in outcome.records.items()]
        for label, values in [*recorded, (STATE, outcome.kept.T)]:
            some_entries = values[:: len(values) // _SIZED_ENTRIES + 1]
            self._sizes[label].append(np.abs(some_entries))
            self._hash.update(values.tobytes())
        for digests in outcome.digests.values():
            self._hash.update(digests.tobytes())


def _measure_cost(chain: Chain, program: Program, *, chains: int, steps: int) -> None:
    """Let a program with jumps know what its steps cost, which only a run can show."""
    if isinstance(program.tree, FlowTree) and steps:
        runner = ProgramRunner(program, _IDEAL, RecordOptions(sizes=True))
        runner.advance(StepRange(PILOT_SEED, np.arange(chains), 0, steps), _starts(chain, chains))
        (linker,) = runner.linkers
        assert isinstance(linker, FlowLinker)
        work, instructions = linker.spent()
        program.tree.cost = work / (chains * steps), instructions / (chains * steps)


def _needed_size(chain: Chain, survey: Survey, chains: int) -> float:
    """Return a size at which the pilot's values could saturate and change no row or comparison.

    In ``u < exp(log_ratio)`` the largest values may have hundreds of bits, and do not matter.
    """

    def digest(cap: float) -> bytes:
        return _PilotRun(chain, dataclasses.replace(survey), chains=chains, steps=survey.steps, cap=cap).digest

    size = _LEAST_CAP
    while size < survey.largest / _LEAST_SAVING and not survey.diverged:
        if digest(math.inf) == digest(size):
            return size
        size *= size
    return survey.largest


def _surveyed(chain: Chain, dtype: np.dtype[Any]) -> Survey:
    if isinstance(chain.step, LoweredStep):
        survey = Survey(chain.step.program(), dtype, conventions=chain.step.conventions)
        _measure_cost(chain, survey.program, chains=1, steps=1)
    else:
        survey = Survey(_numpy_program(_step_of(chain, dtype)), dtype)
    program = survey.program

    work = program.tree.usual_cost()[0] + 1
    most_chains = 32 if program.straight else 8
    chains = min(max(math.floor(_STEP_WORK / work), 2), most_chains)
    steps = min(max(math.floor(_PATH_WORK / work), _STRETCH), PILOT_STEPS)
    run = _PilotRun(chain, survey, chains=chains, steps=steps)

    _measure_cost(chain, program, chains=2, steps=survey.steps // 4)
    survey.work, survey.instructions = program.tree.usual_cost()
    survey.needed = _needed_size(chain, survey, len(run.states))
    return survey


def _step_of(chain: Chain, dtype: np.dtype[Any]) -> UsersFunction:
    """Return a step that is given its state in a type. The machine replaces that, or the start's if it is wider."""
    own = chain.start.dtype if chain.start.dtype.kind == "f" else REAL
    state_type = np.promote_types(own, dtype) if dtype.kind == "f" else own
    return UsersFunction(chain.step, chain.start.astype(dtype), chain.batched, state_type=state_type)


def _numpy_program(function: UsersFunction) -> Program:
    # A table that the step computes on its first call, and keeps, is data as if it had been computed outside.
    Program(NumpyFrontEnd(function, simulates_data=False))
    front_end = NumpyFrontEnd(function)
    program = Program(front_end)
    program.state_type = function.state_type.name
    program.long_integers = function.start.dtype.kind in "iu" and any_long(function.start)
    front_end.after_flag = PathCheck(program)
    return program


def _fresh_survey(chain: Chain, tried: tuple[np.dtype[Any], ...] = ()) -> Survey:
    """Survey a NumPy step that is given the type which it returns, as it is in a plain loop."""
    tried = tried or (held_type(chain.start.dtype),)
    try:
        return _surveyed(chain, tried[-1])
    except StateTypeError as error:
        # A list has no type of its own, but NumPy would cut a real number that is written into an array of integers.
        wanted = REAL if error.dtype is None and not chain.typed else error.dtype
        if wanted is None or wanted in tried or not _holds(wanted, chain.start):
            raise
    except InputError:
        if tried[-1].kind != "f":
            with contextlib.suppress(InputError):
                return _fresh_survey(chain, (REAL,))
        raise
    return _fresh_survey(chain, (*tried, wanted))


def _holds(dtype: np.dtype[Any], start: Array) -> bool:
    return dtype.kind == "f" or np.array_equal(start.astype(dtype), start)


def _checked_survey(chain: Chain) -> Survey:
    """Survey a NumPy step, and hold it to what it does on plain NumPy."""
    try:
        survey = _fresh_survey(chain)
    except StepError:
        # A step that is meant for one chain may have picked a coordinate along the axis of the chains.
        _step_of(chain, REAL).check_not_for_one_chain()
        raise
    step = _step_of(chain, survey.dtype)
    if chain.batched:
        check_chains_are_separate(chain.step, step.start)
    check_agreement(chain, step, survey.work)
    return survey


_KNOWN: weakref.WeakKeyDictionary[Chain, Survey] = weakref.WeakKeyDictionary()


def survey_of(chain: Chain) -> Survey:
    """Check a chain and run its pilot, unless that was done before and its step is still the same program."""
    survey = _KNOWN.get(chain)
    if isinstance(chain.step, LoweredStep):
        chain.follow_code()
        if survey is None or survey.step is not chain.step:
            survey = dataclasses.replace(_surveyed(chain, chain.start.dtype), step=chain.step)
    elif survey is None or not survey.program.renewed(NumpyFrontEnd(_step_of(chain, survey.dtype))):
        survey = _checked_survey(chain)
    _KNOWN[chain] = survey

    if chain.coupling is None:
        return survey
    coupling = dataclasses.replace(_step_of(chain, survey.dtype), function=chain.coupling, guided=True)
    return dataclasses.replace(survey, coupling=_numpy_program(coupling))
