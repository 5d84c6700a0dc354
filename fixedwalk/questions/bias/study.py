"""One question about one chain, put to any number of machines. They share the pilot and the ideal runs."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fixedwalk.ballwalk.starts import NoStartError
from fixedwalk.questions.bias.averages import Runs, take_runs
from fixedwalk.questions.bias.comparison import Comparison, Limits
from fixedwalk.questions.bias.intervals import NEGLIGIBLE_VARIANCE
from fixedwalk.questions.bias.pilot import run_pilot
from fixedwalk.questions.bias.quantities import STATISTICS, Quantities
from fixedwalk.questions.bias.question import MOST_EFFORT, Question
from fixedwalk.questions.bias.rare_draws import Provoked, provoking
from fixedwalk.questions.kinds.base import Kind, Stuck
from fixedwalk.questions.runs import derived_seed
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.engine import Engine
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.sides import Side
from fixedwalk.support.checks import check_memory
from fixedwalk.support.errors import FormatOverflowError, StepError

__all__ = ["RUN_FAILURES", "Judgement", "Study"]

#: What stops a run on a machine that is too narrow, where the ideal run goes on.
RUN_FAILURES = (FormatOverflowError, NoStartError, StepError)

#: The first look has as many pairs as this much work buys, within these limits. A rare fault needs many to show.
_FIRST_WORK, _FEWEST_FIRST, _MOST_FIRST = 4e8, 32, 8192
#: Doubling holds no more averages than this for a side. A look needs about so many copies of them.
_MOST_AVERAGES, _COPIES = 2**26, 5
#: The first batch keeps about this many numbers of each side's states.
_KEPT_NUMBERS = 2**18
#: Doubling stops once the margins are this share of the limits: the figure is then too near its limit to matter.
#: It goes beyond the effort that was asked for only while they are wider than the second share.
_FINEST_MARGIN, _SEARCH_MARGIN = 1 / 16, 1 / 3
#: The pilot sets the quantities. On a coarse grid a share's bias depends on just where its point lies, so every seed
#: must get the same points.
_PILOT_SEED = derived_seed(0, "pilot")
#: A machine is slow if a pair costs so many times the template's. Two words cost up to 16 times one, gmpy2 far more.
_SLOW = 32
#: A search that lacks effort may raise it once, so many times.
_MORE_EFFORT = 4
#: A persistent study goes up to so many times beyond the default effort.
_PERSISTENCE = 8
#: So many guesses are made at what rounded data were before, and each is first tried on so many pairs.
_DATA_GUESSES, _PAIRS_FOR_GUESS = 4, 4


class _Batch(NamedTuple):
    """So many new pairs, which are taken unless every open margin is below a share of its limit."""

    pairs: int
    finest_margin: float = _FINEST_MARGIN

    def could_settle(self, comparison: Comparison) -> bool:
        """Tell whether these pairs are worth adding to those of an undecided look."""
        tests = comparison.bias, comparison.variance
        too_close = all(test.passed or test.margins.max() < self.finest_margin * test.limit for test in tests)
        return comparison.suspect or not too_close


@dataclass(frozen=True)
class Judgement:
    """What was found of one machine.

    Attributes
    ----------
    comparison
        The last look, or None if the runs gave none.
    failure, doubt
        Why the machine fails outright, and why nothing can show it to be enough.
    """

    engine: Engine
    comparison: Comparison | None = None
    reference: str | None = None
    failure: str | None = None
    stuck: Stuck | None = None
    doubt: str | None = None

    @property
    def verdict(self) -> str:
        """``enough``, ``harmful`` or ``undecided``."""
        if self.failure or self.stuck:
            return "harmful"
        measured = "undecided" if self.comparison is None else self.comparison.verdict
        return "undecided" if self.doubt and measured == "enough" else measured


class Study:
    """Judges machines that draw their random numbers as the `template` does.

    Any other machine is judged rightly too, since each side has its own law, but needs more pairs.

    Attributes
    ----------
    work
        What all the runs have cost so far, those of `fresh` studies among them.
    effort_factor
        How many times the question's effort a verdict may take.
    persistent
        Whether a verdict is the whole answer, and so worth more than the default effort.
    """

    def __init__(self, kind: Kind, template: Machine, question: Question, job: Job, *, persistent: bool) -> None:
        self.question = question
        self.persistent = persistent and question.effort is None
        self.job = job
        self.effort_factor = 1.0
        self._template = template
        self._spent: list[float] = []
        self._seed = job.seed
        self._ideal: dict[tuple[int, int, int], Runs] = {}
        self._data_seed: int | None = None
        pilot_job = dataclasses.replace(self.job_for("pilot"), seed=_PILOT_SEED)
        self.pilot = run_pilot(kind, kind.engine(template), pilot_job, question)
        self.kind, self.length = self.pilot.kind, self.pilot.length

    @property
    def work(self) -> float:
        return sum(self._spent)

    def fresh(self, name: str) -> Study:
        """Return a study with the same pilot, whose pairs are independent of this one's."""
        study = copy.copy(self)
        study._seed = self.job_for(name).seed
        study._ideal = {}
        return study

    def job_for(self, *purpose: object) -> Job:
        """Return a job with a seed of its own. It reports its progress as work done in all."""
        progress, before = self.job.progress, int(self.work)
        return dataclasses.replace(
            self.job,
            seed=derived_seed(self._seed, *purpose),
            progress=progress and (lambda done, _: progress(before + done, 0)),
        )

    def ideal_side(self, machine: Machine) -> Side:
        """Return the fastest ideal side that is well finer than a machine, and that the pilot did not fault."""
        samplers = dataclasses.replace(machine, normal=self._template.normal, uniform=self._template.uniform)
        sides = self.kind.ideal_sides(samplers, self.job.reference, self._data_seed)
        return next((side for side in sides if side.carrier.bits >= self.pilot.least_bits), sides[-1])

    def _pair_cost(self, machine: Machine) -> float:
        return self.length.total * (self.kind.engine(machine).cost(None) + self.ideal_side(machine).cost())

    def _is_slow(self, machine: Machine) -> bool:
        return self._pair_cost(machine) > _SLOW * self._pair_cost(self._template)

    def effort_for(self, machine: Machine) -> float:
        """Return the work that a verdict on a machine may take. A slow one gets no more than the template."""
        pair_cost = self._pair_cost(self._template if self._is_slow(machine) else machine)
        return self.effort_factor * self.question.effort_for(pair_cost)

    def affords(self, machine: Machine) -> bool:
        """Tell whether a search may try a machine: not if it is slow, and its first pairs alone exceed the effort."""
        first_work = (self.question.pairs or _FEWEST_FIRST) * self._pair_cost(machine)
        return not self._is_slow(machine) or first_work <= self.effort_for(machine)

    def raise_effort(self) -> bool:
        """Give all later verdicts more effort, unless that was done before or could not help. Tell whether it did."""
        factor = min(_MORE_EFFORT, MOST_EFFORT / self.effort_for(self._template))
        if self.effort_factor > 1 or self.question.pairs or factor < 2:
            return False
        self.effort_factor = factor
        return True

    def _batches(
        self, quantities: Quantities, side: Side, ideal: Side, effort: float, share: float
    ) -> Iterator[_Batch]:
        """Yield the new pairs of each look. They double, while the effort and the memory last."""
        columns = len(quantities.columns.names)
        if (given := self.question.pairs) is not None:
            numbers = given * (_COPIES * STATISTICS * columns + side.dimension)
            check_memory(8 * numbers, f"{given:,} pairs of runs", "ask for fewer chains")
            yield _Batch(given)
            return
        # The first look's size does not depend on the machine, so that the ideal runs can be shared.
        usual_cost = self.length.total * 2 * (ideal.cost() + columns)
        room = max(_MOST_AVERAGES // (STATISTICS * columns), 2 * _FEWEST_FIRST)
        afforded = share * min(min(_FIRST_WORK, effort / 4) / usual_cost, _MOST_FIRST)
        pairs = 2 ** int(math.log2(np.clip(afforded, _FEWEST_FIRST, room // 2)))
        yield _Batch(pairs)

        pair_cost = self.length.total * (side.cost() + ideal.cost() + 2 * columns)
        most_work = min(_PERSISTENCE * effort, MOST_EFFORT) if self.persistent else effort
        while 2 * pairs <= min(most_work / pair_cost, room):
            beyond_share = 2 * pairs * pair_cost > share * effort
            yield _Batch(pairs, _SEARCH_MARGIN if beyond_share else _FINEST_MARGIN)
            pairs *= 2

    def _runs(self, side: Side, batch: int, count: int) -> Runs:
        most_kept = 0 if batch else max(_KEPT_NUMBERS // side.dimension, 64)
        runs = take_runs(side, self.job_for("pairs", batch), count, self.length, self.pilot.quantities, most_kept)
        self._spent.append(count * self.length.total * side.cost())
        return runs

    def _ideal_runs(self, side: Side, batch: int, count: int) -> Runs:
        key = side.carrier.bits, batch, count
        if key not in self._ideal:
            self._ideal[key] = self._runs(side, batch, count)
        return self._ideal[key]

    def _provoked(self, engine: Engine, quantities: Quantities, ideal: Runs) -> Provoked | None:
        """Take some of the first pairs again, with rare draws made common."""
        if (found := provoking(engine, self.length.total)) is None:
            return None
        coarser, factor = found
        count = min(max(len(ideal) // 4, _FEWEST_FIRST), len(ideal))
        try:
            averages = self._runs(self.kind.engine(coarser), 0, count).averages
        except RUN_FAILURES:
            averages = np.full_like(ideal.averages[:count], np.nan)
        with np.errstate(all="ignore"):
            sides = quantities.judged(averages), quantities.judged(ideal.averages[:count])
            return Provoked.of(*sides, factor, NEGLIGIBLE_VARIANCE / self.length.steps)

    def _stuck(self, engine: Engine, runs: Runs) -> Stuck | None:
        """A coordinate that is zero but for rounding need not move."""
        moves = runs.activity.coordinate_moves + np.greater(self.pilot.zeros, 0)
        activity = dataclasses.replace(runs.activity, coordinate_moves=moves)
        return self.kind.stuck(engine, activity, (len(runs), self.length.total), trial=False)

    def judge(self, machine: Machine, *, effort_share: float = 1.0, error_share: float = 1.0) -> Judgement:
        """Give a verdict, with shares of the question's effort and of its error rate.

        If some data came rounded, a machine is enough only if it is so for each guess at what they were before.
        """
        found = self._judge(machine, effort_share, error_share)
        if found.comparison is None or found.verdict != "enough" or not self.kind.rounded_types:
            return found
        bias = found.comparison.bias
        spare = bias.limit - (bias.sizes + bias.margins).max()
        for seed in range(_DATA_GUESSES):
            guess = copy.copy(self)
            guess._data_seed, guess._ideal = seed, {}
            # Twice the distance of a few pairs stands for the most that the guess can change an estimate.
            if 2 * guess._distance(machine, found.comparison) <= spare:
                continue
            if guess._judge(machine, effort_share, error_share).verdict != "enough":
                doubt = (
                    f"the data had been rounded to {' and '.join(self.kind.rounded_types)} before the step was traced, "
                    "by enough to matter; pass float64 data, as NumPy arrays"
                )
                return dataclasses.replace(found, doubt=doubt)
        return found

    def _distance(self, machine: Machine, other: Comparison) -> float:
        """Return how far the first ideal runs are from another study's, on average, in the farthest quantity."""
        ours = self._runs(self.ideal_side(machine), 0, _PAIRS_FOR_GUESS).averages
        judged = other.quantities.judged
        with np.errstate(all="ignore"):
            return float(np.abs(judged(ours) - judged(other.ideal.averages[: len(ours)])).mean(axis=0).max())

    def _judge(self, machine: Machine, effort_share: float, error_share: float) -> Judgement:
        """Double the pairs until there is a verdict."""
        engine, quantities = self.kind.engine(machine), self.pilot.quantities
        if quantities is None:
            return Judgement(engine, doubt=self.pilot.doubt)
        question, side, ideal = self.question, engine, self.ideal_side(machine)
        error_rate = (1 - question.confidence) * error_share
        ours: list[Runs] = []
        theirs: list[Runs] = []

        batches = self._batches(quantities, side, ideal, self.effort_for(machine), effort_share)
        found = Judgement(engine)
        for look, batch in enumerate(batches):
            if found.comparison and not batch.could_settle(found.comparison):
                break
            theirs.append(self._ideal_runs(ideal, look, batch.pairs))
            if not np.isfinite(theirs[-1].averages).all():
                return Judgement(engine, doubt="some runs of the ideal chain itself have no finite averages")
            try:
                ours.append(self._runs(side, look, batch.pairs))
            except RUN_FAILURES as error:
                return Judgement(engine, failure=_failure_words(error))
            if look == 0:
                provoked = self._provoked(engine, quantities, theirs[0])

            error_rate /= 1 if question.pairs else 2
            limits = Limits(self.length.steps, question.tolerance, error_rate)
            implemented = Runs.joined(ours)
            comparison = Comparison(quantities, implemented, Runs.joined(theirs), limits, provoked)
            stuck = self._stuck(engine, implemented)
            found = Judgement(engine, comparison, ideal.carrier.name, stuck=stuck, doubt=self.pilot.doubt)
            # Where only harm can be shown, more pairs are taken only if some estimate points to it.
            if stuck or comparison.verdict != "undecided" or (found.doubt and comparison.room > 0):
                break
        return found


def _failure_words(error: Exception) -> str:
    """Say what stopped a run. A step's own error has advice for its author, who is not at fault here."""
    words = str(error).rstrip(".")
    if isinstance(error, StepError):
        return f"a run stops on this machine, where the ideal ones go on ({words.partition('; ')[0]})"
    return words
