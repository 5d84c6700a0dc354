"""One side of a user's chain taking a stretch of steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.sums import Summation
from fixedwalk.backends.records import Event, RecordOptions
from fixedwalk.backends.runner import Outcome, ProgramRunner
from fixedwalk.backends.step_range import StepRange
from fixedwalk.backends.tape import Tape
from fixedwalk.backends.target import NamedType, Target
from fixedwalk.ir.instructions import STATE, Rounds
from fixedwalk.ir.program import Program
from fixedwalk.samplers.base import LAWS, Sampler
from fixedwalk.samplers.ideal import Exact

__all__ = ["EXACT_SAMPLERS", "Floats", "Rules", "Stepper", "Stretch", "padded_to"]

Floats = NDArray[np.float64]

EXACT_SAMPLERS = {law: Exact(law) for law in LAWS}


@dataclass(frozen=True)
class Rules:
    """How the implemented side rounds.

    Attributes
    ----------
    usual, named
        The machine's own rules, and those of the rows that it gives a format of their own.
    types, matmul, own_accumulator, own_order
        As in `Target`.
    whole_state
        Whether the state holds integers, which nothing rounds.
    vanished
        Gets the constants that are not zero, yet round to it, with their rows.
    """

    usual: Summation
    named: Mapping[str, Summation]
    types: Mapping[str, NamedType] = field(default_factory=dict)
    matmul: Rounding | None = None
    own_accumulator: bool = False
    own_order: bool = False
    whole_state: bool = False
    vanished: dict[float, str] = field(default_factory=dict)

    def target(self, carrier: Carrier, samplers: Mapping[str, Sampler], tape: Tape | None = None) -> Target:
        """Return the implemented side in a carrier."""
        own = self.own_accumulator, self.own_order
        return Target(carrier, samplers, self.usual, self.named, tape, self.types, self.matmul, *own)


def padded_to(width: int, values: Array, carrier: Carrier) -> Array:
    """Return a row's entries, (chain, entry), with NaN for those up to `width` that no chain recorded."""
    if values.shape[1] >= width:
        return values
    missing = carrier.array(np.full((len(values), width - values.shape[1]), np.nan))
    return np.concatenate([values, missing], axis=1)


class Stretch:
    """Some consecutive steps of some chains, on one side. It has the attributes of its `Outcome` that need no work."""

    def __init__(self, outcome: Outcome, carrier: Carrier) -> None:
        self.outcome = outcome
        self.carrier = carrier
        self.kept = outcome.kept
        self.last = outcome.last
        self.moves = outcome.moves
        self.coordinate_moves = outcome.coordinate_moves
        self.overflows = outcome.overflows

    @cached_property
    def rows(self) -> dict[str, Array]:
        """Each recorded row of the last step, Y among them, as one vector for each chain.

        A chain that recorded fewer entries than another, as it may if the step branches, ends with NaN.
        """
        events: dict[str, list[Event]] = {}
        for event in self.outcome.records:
            events.setdefault(event.label, [])
            if self._recorded_last(event).any():
                events[event.label].append(event)
        rows = {label: self._joined(found) for label, found in events.items() if found}
        return {**rows, STATE: self.last}

    def _recorded_last(self, event: Event) -> NDArray[np.bool_]:
        return np.asarray(self.outcome.turns[event][-1] > 0)

    def _joined(self, events: list[Event]) -> Array:
        """Put the entries that each chain recorded in the last step one after another, as (chain, entry)."""
        width = np.sum([event.size * self._recorded_last(event) for event in events], axis=0).max()
        row = padded_to(width, self.last[:, :0], self.carrier)
        filled = np.zeros(len(self.last), np.intp)
        for event in sorted(events, key=lambda event: event.occurrence):
            chains = np.flatnonzero(self._recorded_last(event))
            places = filled[chains, None] + np.arange(event.size)
            row[chains[:, None], places] = self.outcome.records[event][:, -1, chains].T
            filled[chains] += event.size
        return row

    def reached(self, row: str) -> NDArray[np.bool_]:
        """Tell which chains recorded a row in the last step."""
        reached = np.zeros(len(self.last), bool)
        for event in self.outcome.records:
            if event.label == row:
                reached |= self._recorded_last(event)
        return reached


class Stepper:
    """A step, or a user's coupling, in one carrier and for one thread. Without `rules` it is the ideal side."""

    def __init__(
        self,
        program: Program,
        carrier: Carrier,
        samplers: Mapping[str, Sampler],
        rules: Rules | None = None,
        *,
        moved_data: Callable[[Array], Array] | None = None,
    ) -> None:
        self.carrier = carrier
        self._program = program
        self._rules = rules
        ideal = Target(carrier, samplers, moved_data=moved_data)
        self._target = ideal if rules is None else rules.target(carrier, samplers)
        self._runners: dict[RecordOptions, ProgramRunner] = {}

    def entered(self, points: Array, overflows: Counter[str]) -> Array:
        """Return states at some points, which the implemented side rounds to nearest-even, with their caches filled."""
        rounds = Rounds.NEVER if self._rules and self._rules.whole_state else Rounds.TO_NEAREST
        own = np.isin(np.arange(points.shape[1]), self._program.own_coordinates)
        with np.errstate(all="ignore"):
            states, overflowed = self._target.constant(np.where(own, 0, points).ravel(), STATE, rounds)
        states = states.reshape(points.shape)
        states[:, own] = self.carrier.array(points[:, own])
        if overflowed:
            overflows[STATE] += len(points)
            self._target.rule(STATE, rounds).report(overflowed, "the start")
        if self._opener is None:
            return states
        opened = self._opener.advance(StepRange(0, np.arange(len(points)), 0, 1), states)
        overflows.update(opened.overflows)
        return opened.last

    def starts(self, point: Array, count: int, overflows: Counter[str]) -> Array:
        """Return `count` states that are `entered` at one point."""
        start = self.entered(point[None], found := Counter[str]())
        overflows.update({row: count * each for row, each in found.items()})
        return np.tile(start, (count, 1))

    @cached_property
    def _opener(self) -> ProgramRunner | None:
        opening = self._program.opening
        return None if opening is None else ProgramRunner(opening, self._target, RecordOptions())

    def advance(
        self,
        seed: int,
        chains: NDArray[np.int64],
        first: int,
        count: int,
        states: Array,
        *,
        guide: Array | None = None,
        thin: int = 1,
        events: bool = False,
        rows: bool = False,
        offsets: NDArray[np.int64] | None = None,
    ) -> Stretch:
        """Take `count` steps from step `first` on. A coupling needs a `guide`: x̂ before each (chain, step)."""
        options = RecordOptions(events=events, rows=rows)
        if options not in self._runners:
            self._runners[options] = ProgramRunner(self._program, self._target, options)
        runner = self._runners[options]
        outcome = runner.advance(StepRange(seed, chains, first, count, thin, offsets), states, guide)
        if self._rules is not None:
            self._rules.vanished.update(runner.vanished)
        return Stretch(outcome, self.carrier)
