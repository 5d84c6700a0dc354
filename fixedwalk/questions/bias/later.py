"""Judging the later parts of a long run: short runs from states that have been moved forward."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from typing import TYPE_CHECKING, Any

from fixedwalk.questions.bias.ageing import Growth
from fixedwalk.questions.bias.judgement import Aged, Judgement
from fixedwalk.questions.bias.pilot import PILOT_SEED

if TYPE_CHECKING:
    from fixedwalk.questions.bias.study import Study

__all__ = ["LaterRuns"]

#: The share of a verdict's first pairs that each age gets.
_AGE_SHARE = 1 / 8
#: The age at which harm begins is sought to within this factor.
_NEAR = 1.5


class LaterRuns:
    """The studies of one chain at some ages. They are made when needed, and serve every machine."""

    def __init__(self, study: Study) -> None:
        self._young = study
        self._studies: dict[int, Study | None] = {}
        self._names: tuple[str, ...] = ()

    def fresh(self, name: str) -> LaterRuns:
        """Do as `Study.fresh`."""
        later = copy.copy(self)
        later._names = (*self._names, name)
        return later

    @functools.cached_property
    def growth(self) -> Growth | None:
        """How the state grows, or None if the run is too short for that to matter, or nothing can be moved."""
        study = self._young
        pilot = study.pilot
        if study.real_length < 2 * study.length.total or pilot.states is None or pilot.one_path or study.kind.no_ideal:
            return None
        side, job = study.ideal_side(study.template), study.batches.job.with_seed(PILOT_SEED)
        return Growth(side, job, pilot.states, study.length.total, study.real_length)

    def _at(self, age: int, machine: Any, effort_share: float, error_share: float) -> tuple[Study, Judgement]:
        assert self.growth is not None
        if age not in self._studies:
            point = self.growth.state_at(age)
            self._studies[age] = None if point is None else self._young.started_at(point)
        if (study := self._studies[age]) is None:
            name = self._young.kind.coordinate_name(self.growth.ageing[0])
            doubt = f"the ideal chain itself overflows, or {name} wraps; give your run's length"
            return self._young, Judgement(self._young.kind.engine(machine), doubt=doubt)
        study = functools.reduce(lambda study, name: study.fresh(name), self._names, study)
        return study, study.judge_young(machine, _AGE_SHARE * effort_share, error_share)

    def judge(self, young: Judgement, effort_share: float, error_share: float) -> Judgement:
        """Add to a verdict of ``enough`` what is found half way, on a logarithmic scale, and at the run's end."""
        study, growth = self._young, self.growth
        if growth is None or not growth.ageing:
            return young
        if growth.unknown:
            name = study.kind.coordinate_name(growth.unknown[0])
            doubt = f"{name} keeps changing in a way that cannot be moved forward; give your run's warmup and steps"
            return dataclasses.replace(young, doubt=doubt)

        safe, last = study.length.total, study.real_length - study.length.total
        for age in dict.fromkeys([math.isqrt(safe * last), last]):
            aged, found = self._at(age, young.engine.machine, effort_share, error_share / 2)
            if found.verdict != "enough":
                return dataclasses.replace(young, aged=Aged(age, aged, found, safe))
            safe = age
        return young

    def located(self, found: Judgement) -> Judgement:
        """Narrow down the age at which harm begins."""
        while (aged := found.aged) and aged.found.verdict == "harmful" and aged.age > _NEAR * aged.safe_age:
            if self._young.batches.stopped:
                break
            age = math.isqrt(aged.age * aged.safe_age)
            study, there = self._at(age, found.engine.machine, 1.0, 1.0)
            if there.verdict == "undecided":
                break
            nearer = (
                aged._replace(safe_age=age) if there.verdict == "enough" else Aged(age, study, there, aged.safe_age)
            )
            found = dataclasses.replace(found, aged=nearer)
        return found
