"""The error that one part of a machine makes in one step, while all the others are wide."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.bias.study import RUN_FAILURES, Judgement, Study
from fixedwalk.questions.blame.parts import ACCUMULATOR, Part, Parts
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.operations import Operation

__all__ = ["LocalError", "LocalErrors"]

#: A part is tried on as many steps as this much work buys, within these limits, and looked into on the last number.
_WORK, _FEWEST_STEPS, _MOST_STEPS, _INSPECTED = 2e7, 32, 2**15, 32
_MOST_NUMBERS = 2**21
#: No step counts as further off than so many spreads, so that one wild step does not decide the ranking.
_FARTHEST = 30.0


class LocalError(NamedTuple):
    """The root mean square distance from the wide machine's step, in spreads; and the overflows on the way."""

    size: float
    overflows: int


class LocalErrors:
    """Steps from the same states with the same draws, on a wide machine and on any other.

    Attributes
    ----------
    width, wide
        The width of the wide machine, and that machine.
    states, right
        The states, half of them ideal and half the given machine's; and where the wide machine takes them.
    """

    def __init__(self, study: Study, parts: Parts, given: Judgement) -> None:
        self._kind = study.kind
        self._parts = parts
        self._seed = study.job_for("local errors").seed
        self._spreads = study.kind.state_units().spreads
        self.width = parts.widths[min(1, len(parts.widths) - 1)]
        self.wide = parts.all_wide(self.width)

        side = study.kind.engine(self.wide)
        count = int(np.clip(min(_WORK / side.cost(), _MOST_NUMBERS / side.dimension), _FEWEST_STEPS, _MOST_STEPS))
        self.states = self._choose_states(study, given, count)
        self.right = side.step(self._seed, self.states)[0]

    def _choose_states(self, study: Study, given: Judgement, count: int) -> Floats:
        assert study.pilot.states is not None
        pools = [study.pilot.states.reshape(-1, len(self._spreads))]
        if given.comparison is not None:
            # A machine may go where the ideal chain does not, or never leave its start.
            visited = given.comparison.implemented.kept.reshape(-1, len(self._spreads))
            with np.errstate(all="ignore"):
                near = (np.abs(visited - pools[0][0]) < 2.0**20 * self._spreads).all(axis=1)
            if near.any():
                pools.append(visited[near])

        generator = np.random.default_rng(self._seed)
        picks = [pool[generator.integers(len(pool), size=count // len(pools))] for pool in pools]
        states = np.stack(picks, axis=1).reshape(-1, len(self._spreads))
        if isinstance(self.width, int):
            return np.asarray(np.ldexp(np.rint(np.ldexp(states, self.width)), -self.width))
        return states

    def of(self, machine: Machine) -> LocalError:
        """Measure a machine whose formats are the wide one's or narrower."""
        try:
            found, activity = self._kind.engine(machine).step(self._seed, self.states)
        except RUN_FAILURES:
            return LocalError(math.inf, 0)
        with np.errstate(all="ignore"):
            squares = (((found - self.right) / self._spreads) ** 2).sum(axis=1)
        comparable = np.isfinite(self.right).all(axis=1)
        size = math.sqrt(np.fmin(squares[comparable], _FARTHEST**2).sum() / len(squares))
        return LocalError(size, activity.overflows.total())

    def alone(self, part: Part) -> Machine:
        """Return the wide machine with one part narrow, and any lines inside it."""
        return self._parts.alone(part, self.width, with_lines=True)

    def ranking(self) -> dict[Part, float]:
        """Return every part's error, the greatest first."""
        errors = {part: self.of(self._parts.alone(part, self.width)).size for part in self._parts.all}

        def weight(part: Part) -> float:
            # A line says more than the accumulator does, so it comes first if both have the same sum's error.
            return errors[part] / (2 if part is ACCUMULATOR else 1)

        return {part: errors[part] for part in sorted(errors, key=weight, reverse=True)}

    def operations(self, part: Part) -> list[Operation]:
        """Return the operations of a few steps, with one part narrow."""
        try:
            return self._kind.operations(self.alone(part), self.wide, self._seed, self.states[:_INSPECTED])
        except RUN_FAILURES:
            return []
