"""What single steps show of each part: steps from the same states and draws, on a wide side and on narrower ones."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fixedwalk.questions.bias.averages import RUN_FAILURES
from fixedwalk.questions.bias.judgement import Judgement
from fixedwalk.questions.bias.study import Study
from fixedwalk.questions.blame.parts import FORMAT, Evidence, Part, Sign, Widening, Width
from fixedwalk.questions.blame.signs import grid_step

__all__ = ["LocalErrors"]

#: The parts together are tried on as many steps as this much work buys, and each within these limits.
_WORK, _FEWEST_STEPS, _MOST_STEPS, _MOST_NUMBERS = 1e8, 32, 2**15, 2**21
#: No step counts as further off than so many spreads, so that one wild step does not decide the ranking.
_FARTHEST = 30.0


class LocalErrors(Evidence):
    """They start where the `given` machine does harm, which may be late in the run."""

    def __init__(self, study: Study, widening: Widening, given: Judgement, width: Width) -> None:
        if given.aged is not None:
            study, given = given.aged.study, given.aged.found
        self._kind, self._width = study.kind, width
        self._seed = study.job_for("local errors").seed
        self._spreads = study.kind.state_units().spreads
        self._wide = widening.alone(None, width)

        side = study.kind.engine(self._wide)
        afforded = min(_WORK / len(widening.parts) / side.cost(), _MOST_NUMBERS / side.dimension)
        self._half = int(np.clip(afforded, _FEWEST_STEPS, _MOST_STEPS)) // 2
        self._states = self._choose_states(study, given)
        self._right = side.step(self._seed, self._states)[0]
        self.local_errors: Mapping[Part, float] = {
            part: self._error(widening.alone(part, width))[0] for part in widening.parts if part != FORMAT
        }

    def _choose_states(self, study: Study, given: Judgement) -> Any:
        """Return ideal states, and then as many of the given machine's, which may go where the ideal chain does not."""
        assert study.pilot.states is not None
        ideal = visited = study.pilot.states.reshape(-1, len(self._spreads))
        if given.comparison is not None:
            kept = given.comparison.implemented.kept.reshape(-1, len(self._spreads))
            near = (np.abs(kept - ideal[0]) < 2.0**20 * self._spreads).all(axis=1)
            visited = kept[near] if near.any() else ideal

        generator = np.random.default_rng(self._seed)
        states = np.concatenate([generator.choice(pool, self._half) for pool in (ideal, visited)])
        if isinstance(self._width, int):
            return np.ldexp(np.rint(np.ldexp(states, self._width)), -self._width)
        return states

    def _error(self, machine: Any) -> tuple[float, int]:
        """Return the root mean square distance from the wide machine's step in spreads, and the overflows."""
        try:
            found, activity = self._kind.engine(machine).step(self._seed, self._states)
        except RUN_FAILURES:
            return math.inf, 0
        squares = (((found - self._right) / self._spreads) ** 2).sum(axis=1)
        comparable = np.isfinite(self._right).all(axis=1)
        return math.sqrt(np.fmin(squares[comparable], _FARTHEST**2).sum() / len(squares)), activity.overflows.total()

    def _state_sign(self, spec: Any) -> Sign:
        """Describe the coordinate whose grid is coarsest beside its moves or its spread, on the ideal chain."""
        states, after = self._states[: self._half], self._right[: self._half]
        sizes = np.median(np.abs(states), axis=0)
        steps = np.array([grid_step(spec, size) for size in sizes])
        moves = np.array([np.median(move[move > 0]) if move.any() else np.inf for move in np.abs(after - states).T])
        worst = int(np.nanargmax(steps / np.minimum(moves, self._spreads)))

        name = self._kind.coordinate_name(worst)
        where = f"{name} is about {sizes[worst]:.3g}, where the grid step is {steps[worst]:.2g}"
        if moves[worst] < steps[worst]:
            return Sign("absorption", f"a step is under one ulp: {where}, and it moves by about {moves[worst]:.2g}")
        return Sign("rounding", f"the grid is too coarse: {where}")
