"""A chain of which all that is known comes from watching its ideal side."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from fixedwalk.ir.instructions import STATE
from fixedwalk.questions.kinds.base import Horizon, Stuck, Subject, Units
from fixedwalk.runs.sides import Activity, Implementation, Reference
from fixedwalk.runs.simulation.ideal_run import IdealRun, affordable_steps
from fixedwalk.runs.simulation.stuck import stuck_in_run, stuck_in_trial, stuck_words, trial_steps

__all__ = ["Observed"]


class Observed(Subject):
    """Makes an `IdealRun` over its horizon when one is needed."""

    usual_steps = 1000

    def __init__(self, *, whole: bool, reported: bool) -> None:
        self._whole, self._reported = whole, reported
        self._horizon = Horizon(steps=1, work=0, scaled=False)
        self._runs: dict[tuple[int, bool], IdealRun] = {}

    @abstractmethod
    def references(self) -> Sequence[Reference]:
        """Return the ideal chain in ever wider arithmetic."""

    def _for_trial(self, engine: Implementation) -> Implementation:
        """Return what is tried in the place of an engine, to see which coordinates it moves."""
        return engine

    def over(self, horizon: Horizon) -> Self:
        judged = copy.copy(self)
        judged._horizon = horizon
        return judged

    @property
    def _ideal(self) -> IdealRun:
        sides, rows = self.references(), self._horizon.rows
        steps = affordable_steps(sides[0], self._horizon.steps, self._horizon.work)
        if (steps, rows) not in self._runs:
            self._runs[steps, rows] = IdealRun(sides, self.coordinate_name, steps, rows=rows)
        return self._runs[steps, rows]

    def state_units(self) -> Units:
        ideal = self._ideal
        # What is left of a converging coordinate's spread is no unit.
        spreads = np.where(ideal.converges(), ideal.mean_move, ideal.units[STATE])
        return Units(spreads, ideal.moved(), self._whole, self._reported)

    def ideal_fault(self) -> str | None:
        return self._ideal.fault()

    def stuck(
        self, engine: Implementation, activity: Activity, shape: tuple[int, int] | None, *, trial: bool
    ) -> Stuck | None:
        still = np.zeros(engine.dimension) + activity.coordinate_moves == 0
        if not still.any():
            return None
        stuck = np.zeros_like(still) if shape is None else stuck_in_run(self._ideal, still, *shape)
        if trial:
            stuck = stuck | stuck_in_trial(self._ideal, self._for_trial(engine), still & ~stuck)
        coordinates = np.flatnonzero(stuck).tolist()
        steps = trial_steps(self._ideal)[-1] if shape is None else shape[1]
        return Stuck(coordinates, steps, stuck_words(self._ideal, engine, coordinates)) if coordinates else None
