"""One question about one chain, put to any number of machines. They share the pilot and the ideal runs."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fixedwalk.questions.bias.against import ReferenceChain, known_averages
from fixedwalk.questions.bias.averages import RUN_FAILURES, Runs
from fixedwalk.questions.bias.batches import Batches, Stopped
from fixedwalk.questions.bias.comparison import Comparison, Limits
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.bias.judgement import Judgement
from fixedwalk.questions.bias.later import LaterRuns
from fixedwalk.questions.bias.looks import FEWEST_FIRST, Look, doubling_looks
from fixedwalk.questions.bias.pilot import PILOT_SEED, Baseline, run_pilot
from fixedwalk.questions.bias.quantities import STATISTICS, Quantities
from fixedwalk.questions.bias.question import MOST_EFFORT, Question
from fixedwalk.questions.bias.rare_draws import RareDraws
from fixedwalk.questions.kinds.base import Stuck, Subject
from fixedwalk.questions.runs import derived_seed
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.one_path import OnePath
from fixedwalk.runs.sides import Implementation, Side
from fixedwalk.support.checks import check_memory
from fixedwalk.support.errors import StepError

__all__ = ["Study"]

#: A look needs about so many copies of the averages.
_COPIES = 5
#: A machine is slow if a pair costs so many times the template's. Two words cost up to 16 times one, gmpy2 far more.
_SLOW = 32
#: A search that lacks effort may raise it once, so many times.
_MORE_EFFORT = 4
#: A persistent study goes up to so many times beyond the default effort.
_PERSISTENCE = 8
#: So many guesses are made at what rounded data were before, and each is first tried on so many pairs.
_DATA_GUESSES, _PAIRS_FOR_GUESS = 4, 4
#: Rare draws get this share of the work of the first ordinary pairs, in each of two stages.
_RARE_SHARE = 1 / 8


class Study:
    """Judges machines that draw their random numbers as the `template` does.

    Any other machine is judged rightly too, since each side has its own law, but needs more pairs.

    Attributes
    ----------
    covered_steps
        The length of the run that an ``enough`` speaks for.
    effort_factor
        How many times the question's effort a verdict may take.
    persistent
        Whether a verdict is the whole answer, and so worth more than the default effort.
    """

    def __init__(self, kind: Subject, template: Any, question: Question, batches: Batches, *, persistent: bool) -> None:
        self.question = question
        self.persistent = persistent and question.effort is None
        self.batches = batches
        self.effort_factor = 1.0
        self.template = template
        self._seed = batches.job.seed
        self._ideal: dict[tuple[int, int, int], Runs] = {}
        self._data_seed: int | None = None

        engine, pilot_job = kind.engine(template), batches.job.with_seed(PILOT_SEED)
        self._reference = None
        try:
            pilot = run_pilot(kind, engine, pilot_job, question)
            if pilot.quantities is not None and not isinstance(question.against, Mapping | None):
                self._reference = ReferenceChain(question.against, pilot, pilot_job, question)
        except (Stopped, KeyboardInterrupt) as stop:
            pilot = Baseline(kind=kind, length=next(question.lengths(1)), doubt=batches.stop(stop))
        self.pilot, self.kind, self.length = pilot, pilot.kind, pilot.length

        self._forces = engine.draw_bits is not None and not (pilot.one_path or kind.no_ideal)
        self.real_length = question.real_length(self.length)
        self.covered_steps = self.real_length if self._forces else self.length.total
        self.later = LaterRuns(self)

    @property
    def work(self) -> float:
        """What all the runs have cost so far, those of `fresh` studies among them."""
        return self.batches.work

    def fresh(self, name: str) -> Study:
        """Return a study with the same pilot, whose pairs are independent of this one's."""
        study = copy.copy(self)
        study._seed = self.job_for(name).seed
        study._ideal = {}
        study.later = self.later.fresh(name)
        return study

    def started_at(self, point: Floats) -> Study | None:
        """Return a study of just as long a run from another start, against the chain's own ideal side."""
        if (kind := self.kind.started_at(point)) is None:
            return None
        question = dataclasses.replace(self.question, **self.length._asdict(), length=None, against=None)
        study = Study(kind, self.template, question, self.batches, persistent=False)
        study._forces = False
        return study

    def job_for(self, *purpose: object) -> Job:
        """Return a job with a seed of its own."""
        return self.batches.job.with_seed(derived_seed(self._seed, *purpose))

    def ideal_side(self, machine: Any) -> Side:
        """Return the fastest ideal side that is well finer than a machine, and that the pilot did not fault."""
        drawing = machine.drawing_as(self.template)
        return self.pilot.finest(self.kind.ideal_sides(drawing, self.batches.job.reference, self._data_seed))

    def _pair_cost(self, machine: Any) -> float:
        return self.length.total * (self.kind.engine(machine).cost() + self.ideal_side(machine).cost())

    def _is_slow(self, machine: Any) -> bool:
        return self._pair_cost(machine) > _SLOW * self._pair_cost(self.template)

    def effort_for(self, machine: Any) -> float:
        """Return the work that a verdict on a machine may take. A slow one gets no more than the template."""
        pair_cost = self._pair_cost(self.template if self._is_slow(machine) else machine)
        return self.effort_factor * self.question.effort_for(pair_cost)

    def affords(self, machine: Any) -> bool:
        """Tell whether a search may try a machine: not if it is slow, and its first pairs alone exceed the effort."""
        first_work = (self.question.pairs or FEWEST_FIRST) * self._pair_cost(machine)
        return not self._is_slow(machine) or first_work <= self.effort_for(machine)

    def raise_effort(self) -> bool:
        """Give all later verdicts more effort, unless that was done before or could not help. Tell whether it did."""
        factor = min(_MORE_EFFORT, MOST_EFFORT / self.effort_for(self.template))
        if self.effort_factor > 1 or self.question.pairs or factor < 2 or self.batches.stopped:
            return False
        self.effort_factor = factor
        return True

    def judge(self, machine: Any, *, effort_share: float = 1.0, error_share: float = 1.0) -> Judgement:
        """Give a verdict on the whole run, with shares of the question's effort and of its error rate."""
        found = self.judge_young(machine, effort_share, error_share)
        if found.verdict != "enough":
            return found
        try:
            found = self._with_guesses_at_data(found, effort_share, error_share)
            if found.verdict == "enough":
                found = self.later.judge(found, effort_share, error_share)
        except (Stopped, KeyboardInterrupt) as stop:
            return dataclasses.replace(found, doubt=self.batches.stop(stop), stopped=True)
        if found.verdict == "enough" and self.covered_steps < (self.question.length or 0):
            doubt = f"its draws cannot be forced, so it is shown to be enough only for {self.covered_steps:,} steps"
            return dataclasses.replace(found, doubt=doubt)
        return found

    def _with_guesses_at_data(self, found: Judgement, effort_share: float, error_share: float) -> Judgement:
        """If some data came rounded, a machine is enough only if it is so for each guess at what they were before."""
        assert found.comparison is not None
        bias, machine = found.comparison.bias, found.engine.machine
        spare = bias.limit - (bias.sizes + bias.margins).max()
        for seed in range(_DATA_GUESSES if self.kind.rounded_types and self.question.against is None else 0):
            guess = copy.copy(self)
            guess._data_seed, guess._ideal, guess._forces = seed, {}, False
            # Twice the distance of a few pairs stands for the most that the guess can change an estimate.
            if 2 * guess._distance(machine, found.comparison) <= spare:
                continue
            if guess.judge_young(machine, effort_share, error_share).verdict != "enough":
                doubt = self.batches.stopped or (
                    f"the data had been rounded to {' and '.join(self.kind.rounded_types)} before the step was traced, "
                    "by enough to matter; pass float64 data, as NumPy arrays"
                )
                return dataclasses.replace(found, doubt=doubt)
        return found

    def _distance(self, machine: Any, other: Comparison) -> float:
        """Return how far the first ideal runs are from another study's, on average, in the farthest quantity."""
        side = self.ideal_side(machine)
        ours = other.quantities.with_derived(self._runs(side, 0, _PAIRS_FOR_GUESS).averages)
        judged = other.quantities.judged
        with np.errstate(all="ignore"):
            return float(np.abs(judged(ours) - judged(other.truth[: len(ours)])).mean(axis=0).max())

    def _looks(self, machine: Any, quantities: Quantities, share: float) -> Iterator[Look]:
        columns, total = len(quantities.columns.names), self.length.total
        if (given := self.question.pairs) is not None:
            numbers = given * (_COPIES * STATISTICS * columns + self.ideal_side(machine).dimension)
            check_memory(8 * numbers, f"{given:,} pairs of runs", "ask for fewer chains")
            return iter([Look(given)])
        effort = self.effort_for(machine)
        return doubling_looks(
            columns,
            ideal_cost=total * (self.ideal_side(machine).cost() + columns),
            pair_cost=self._pair_cost(machine) + 2 * total * columns,
            effort=effort,
            most_work=min(_PERSISTENCE * effort, MOST_EFFORT) if self.persistent else effort,
            share=share,
        )

    def _runs(self, side: Side, look: int, count: int) -> Runs:
        assert self.pilot.quantities is not None
        seed = self.job_for("pairs", look).seed
        return self.batches.take(side, seed, count, self.length, self.pilot.quantities, keep=look < 2)

    def _ideal_runs(self, side: Side, look: int, count: int) -> Runs:
        key = side.carrier.bits, look, count
        if key not in self._ideal:
            self._ideal[key] = self._runs(side, look, count)
        return self._ideal[key]

    def _truth(self, quantities: Quantities, look: int, count: int) -> Floats:
        """Return the averages that some new runs should have, given ``against=``."""
        if (reference := self._reference) is None:
            return known_averages(quantities, self.question.against, count)
        key = 0, look, count
        if key not in self._ideal:
            seed, length = self.job_for("reference", look).seed, reference.pilot.length
            self._ideal[key] = self.batches.take(reference.side, seed, count, length, reference.quantities, keep=False)
        return self._ideal[key].averages

    def _stuck(self, engine: Implementation, runs: Runs) -> Stuck | None:
        """A coordinate that is zero but for rounding need not move."""
        moves = runs.activity.coordinate_moves + np.greater(self.pilot.zeros, 0)
        activity = dataclasses.replace(runs.activity, coordinate_moves=moves)
        return self.kind.stuck(engine, activity, (len(runs), self.length.total), trial=False)

    def _rare_draws(self, engine: Implementation, ideal: Side, look: Comparison) -> RareDraws:
        """Force some, and then more while harm has been seen that may or may not matter."""
        rare = RareDraws(engine, ideal, look, self.job_for("rare draws"), self.real_length)
        work = _RARE_SHARE * look.pairs * self._pair_cost(engine.machine)
        with np.errstate(all="ignore"):
            rare.spend(work)
            rare.spend(work)
            effort = self.effort_for(engine.machine)
            while max(rare.work, work := 2 * work) < effort / 2 and rare.is_open:
                rare.spend(work, only_suspects=True)
        self.batches.work += rare.work
        return rare

    def judge_young(self, machine: Any, effort_share: float, error_share: float) -> Judgement:
        """Judge runs from the chain's own start. If the study is stopped, return the last look."""
        found = Judgement(self.kind.engine(machine), doubt=self.pilot.doubt)
        if self.pilot.quantities is None:
            return found
        try:
            for found in self._judgements(found.engine, self.pilot.quantities, effort_share, error_share):  # noqa: B007, B020
                pass
        except (Stopped, KeyboardInterrupt) as stop:
            return dataclasses.replace(found, doubt=self.batches.stop(stop), stopped=True)
        return found

    def _judgements(
        self, engine: Implementation, quantities: Quantities, effort_share: float, error_share: float
    ) -> Iterator[Judgement]:
        """Double the pairs until there is a verdict, and yield what is known after each look."""
        question, ideal = self.question, self.ideal_side(engine.machine)
        sides = (OnePath(engine), OnePath(ideal)) if self.pilot.one_path else (engine, ideal)
        doubt = self.pilot.doubt or (None if self._reference is None else self._reference.doubt)
        error_rate = (1 - question.confidence) * error_share
        ours: list[Runs] = []
        theirs: list[Runs] = []
        truths: list[Floats] = []
        comparison = rare = None

        for number, look in enumerate(self._looks(engine.machine, quantities, effort_share)):
            if comparison and look.finest_margin and not look.could_settle(comparison):
                return
            self.batches.announce(comparison, look.pairs * self._pair_cost(engine.machine))
            if ideal is not engine:
                theirs.append(self._ideal_runs(sides[1], number, look.pairs))
                if not np.isfinite(theirs[-1].averages).all():
                    yield Judgement(engine, doubt="some runs of the ideal chain itself have no finite averages")
                    return
            try:
                ours.append(self._runs(sides[0], number, look.pairs))
            except RUN_FAILURES as error:
                yield Judgement(engine, failure=_failure_words(error))
                return
            if question.against is not None:
                truths.append(self._truth(quantities, number, look.pairs))

            error_rate /= 1 if question.pairs else 2
            limits = Limits(self.length.steps, question.tolerance, error_rate)
            implemented, truth = Runs.joined(ours), np.concatenate(truths) if truths else None
            if truth is not None and self._reference is not None:
                truth = quantities.with_derived(truth)
            comparison = Comparison(quantities, implemented, Runs.joined(theirs or ours), limits, truth)
            stuck = self._stuck(engine, implemented)
            found = Judgement(engine, comparison, ideal.carrier.name, stuck=stuck, doubt=doubt)
            yield found
            if found.verdict == "harmful":
                return
            if look.early:
                continue

            if self._forces and not doubt:
                rare = rare or self._rare_draws(engine, ideal, comparison)
                comparison.allow_for(rare.allowance())
                yield (found := dataclasses.replace(found, rare=rare, doubt=rare.doubt()))
            # Where only harm can be shown, more pairs are taken only if some estimate points to it.
            if found.verdict != "undecided" or comparison.verdict == "enough" or (found.doubt and comparison.room > 0):
                return


def _failure_words(error: Exception) -> str:
    """Say what stopped a run. A step's own error has advice for its author, who is not at fault here."""
    words = str(error).rstrip(".")
    if isinstance(error, StepError):
        return f"a run stops on this machine, where the ideal ones go on ({words.partition('; ')[0]})"
    return words
