"""Coupled runs as the search for a width sees them, and the count of work that limits it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.ballwalk.proofs.rare import fixed_samplers
from fixedwalk.ballwalk.proofs.steering import tail_chance
from fixedwalk.ballwalk.starts import NoStartError
from fixedwalk.distances.confidence import clopper_pearson_upper
from fixedwalk.distances.laws import Floats
from fixedwalk.questions.kinds.base import Kind
from fixedwalk.questions.runs import derived_seed
from fixedwalk.questions.steered import SteeredPairs
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.engine import Activity
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.paths import run_paths
from fixedwalk.samplers.base import LAWS
from fixedwalk.support.checks import Progress
from fixedwalk.support.errors import FormatOverflowError, StepError
from fixedwalk.support.reasons import Reason

__all__ = ["CoupledRuns", "Family", "NoWidthError", "OutOfEffortError", "PathStudy", "approach", "clamp", "least_width"]

#: The widest width that is tried. Distances beyond it are too small for a float64.
_MAX_WIDTH = 1000
#: `approach` aims for this share of failing pairs, and settles for any share between the next two.
_AIM, _FEWEST_FAILING, _MOST_FAILING = 0.15, 0.03, 0.6
#: Errors that this many more bits do not halve have another cause than the width.
_FUTILE_BITS = 16

#: The machines among which a width is sought.
Family: TypeAlias = Callable[[int], Machine]


class NoWidthError(Exception):
    """The search has no answer. The argument is the `Reason`."""


class OutOfEffortError(NoWidthError):
    """The next run would take more work than is left."""


def clamp(value: float, least: float, most: float) -> int:
    """Return a whole number between two limits, of which the upper one prevails."""
    return int(min(max(value, least), most))


def least_width(family: Family) -> int:
    """Return the narrowest width that is tried."""
    format = family(_MAX_WIDTH).format
    return 2 if isinstance(format, FloatFormat) else max(1, 2 - getattr(format, "integer_bits", 1))


@dataclass
class PathStudy:
    """One question about a family of machines, with the seeds and the work for it. Every run gets fresh randomness."""

    kind: Kind
    family: Family
    steps: int
    epsilon: float
    confidence: float
    effort: float
    seed: int
    workers: int = 1
    progress: Progress | None = None
    #: A steered coupling, or None for the chain's own.
    steering: str | None = None
    #: The work of each of this study's runs, and of every run of the studies that share an origin.
    runs: list[float] = field(default_factory=list)
    all_runs: list[float] = field(default_factory=list)

    @property
    def reach(self) -> float:
        """λε: the distance within which two states count as the same."""
        return self.kind.lam * self.epsilon

    def part(self, name: str, **changes: Any) -> PathStudy:
        """Return a study with its own effort and seeds, so that asking one question never changes another's answer."""
        return dataclasses.replace(self, seed=derived_seed(self.seed, name), runs=[], **changes)

    def affordable(self, width: int) -> float:
        """Return how many coupled steps at a width the effort buys."""
        return self.effort / self.kind.engine(self.family(width)).cost("auto")

    def steering_tail(self, width: int) -> float:
        """Return the chance that steering gives some step of a whole run a proposal that is not exactly uniform."""
        return self.steps * tail_chance(self.kind.walk, self.family(width)) if self.steering else 0.0

    def representative(self, width: int) -> Machine:
        """Return a machine in which the samplers that widen with the family have no width of their own."""
        machine, wider = self.family(width), self.family(width + 1)
        widening = {law: x for law in LAWS if (x := getattr(machine, law)) != getattr(wider, law)}
        return dataclasses.replace(machine, **{law: dataclasses.replace(x, bits=None) for law, x in widening.items()})

    def fixed_formats(self, width: int) -> dict[Reason, Any]:
        """Return the rows and the accumulator that round, but do not widen with the family."""
        machine, wider = self.family(width), self.family(width + 1)
        fixed = {Reason("row in", row=row, format=x): x for row, x in machine.rows.items() if x == wider.rows[row]}
        fixed[Reason("accumulator in", format=machine.accumulator)] = machine.accumulator
        return {part: format for part, format in fixed.items() if format not in (None, "exact")}

    def job(self, work: float) -> Job:
        """Record a run's work, and return its job."""
        if self.progress:
            self.progress(int(sum(self.all_runs)), 0)
        self.runs.append(work)
        self.all_runs.append(work)
        return Job(derived_seed(self.seed, len(self.runs)), "auto", self.workers)

    def probe(self, width: int, steps: int, chains: int, *, last: bool = False) -> CoupledRuns:
        """Run pairs of paths. With `last`, only their last step can fail."""
        if width > _MAX_WIDTH:
            raise NoWidthError(Reason("too wide", limit=_MAX_WIDTH))
        engine = self.kind.engine(self.family(width))
        work = steps * chains * engine.cost("auto")
        # The shortest runs are always allowed, so that any effort gives some answer.
        if steps * chains > 2048 and sum(self.runs) + work > 2 * self.effort:
            raise OutOfEffortError(Reason("out of effort", bits=width))
        lost = np.full(chains, np.inf)
        try:
            paths, activity, _ = run_paths(engine, self.job(work), chains, steps, self.steering)
        except (NoStartError, FormatOverflowError, StepError):
            return CoupledRuns(self, width, steps, lost, np.zeros(chains), partings=chains, exposure=chains)
        stuck = self.kind.stuck(engine, activity, (chains, steps), trial=False)
        return CoupledRuns(
            self,
            width,
            steps,
            distances=lost if stuck else paths.distances(last=last),
            entropies=paths.entropy,
            partings=paths.partings,
            exposure=paths.exposure,
            total=float(paths.total.sum()),
            activity=activity,
            stuck=stuck and stuck.words,
        )


@dataclass(frozen=True)
class CoupledRuns:
    """Independent pairs of paths at one width. A pair *fails* if its distance exceeds the study's reach."""

    study: PathStudy
    width: int
    steps: int
    #: Each pair's greatest distance, or infinity if it parted; or, if asked, its distance at the last step.
    distances: Floats
    #: What steering each pair cost. Under any other coupling these are zero.
    entropies: Floats
    #: First partings, the steps taken by pairs that had not yet parted, and the sum of the distances after them.
    partings: int
    exposure: int
    total: float = 0.0
    activity: Activity = field(default_factory=Activity)
    #: Names the coordinates that never moved although the ideal ones do. Then every pair counts as failed.
    stuck: str | None = None

    @property
    def chains(self) -> int:
        """The number of pairs."""
        return len(self.distances)

    @property
    def failures(self) -> int:
        """The number of pairs that failed."""
        return int(np.count_nonzero(self.distances > self.study.reach))

    @property
    def mean(self) -> float:
        """The mean distance after a step that left a pair together."""
        together = self.exposure - self.partings
        return self.total / together if together and not math.isnan(self.total) else math.inf

    @property
    def rate(self) -> float:
        """Estimate the failing events in one step. Unlike the share that fails, this halves with each bit."""
        share = min(max(self.failures, 0.5), self.chains - 0.5) / self.chains
        return -math.log1p(-share) / self.steps

    @cached_property
    def pairs(self) -> SteeredPairs:
        """The pairs with the cost of steering, if they are whole runs."""
        return SteeredPairs(self.distances, self.entropies, self.study.steering_tail(self.width), self.study.kind.lam)

    def within_epsilon(self, confidence: float) -> bool:
        """Tell whether whole runs are shown to fail with a chance of at most ε."""
        epsilon = self.study.epsilon
        if self.study.steering:
            return self.pairs.chance(epsilon, confidence) <= epsilon
        return clopper_pearson_upper(self.failures, self.chains, confidence) <= epsilon

    def joined(self, more: CoupledRuns) -> CoupledRuns:
        """Return these pairs and more of the same width and length."""
        return dataclasses.replace(
            self,
            distances=np.append(self.distances, more.distances),
            entropies=np.append(self.entropies, more.entropies),
            partings=self.partings + more.partings,
            exposure=self.exposure + more.exposure,
            total=self.total + more.total,
            activity=self.activity + more.activity,
            stuck=self.stuck or more.stuck,
        )

    def shortfall(self, share: float) -> float:
        """Guess how many more bits, or fewer, would make this share of pairs fail. It only guides the search."""
        wanted_rate = -math.log1p(-share) / self.steps
        by_count = math.log2(self.rate / wanted_rate)
        finite = self.distances[np.isfinite(self.distances)]
        far = np.quantile(finite, 1 - share, method="higher") if len(finite) else 0.0
        by_distance = math.log2(far) - math.log2(self.study.reach) if far else by_count
        # Where every pair fails, the count says only that many more bits are needed.
        guess = max(by_count, by_distance) if self.failures == self.chains else min(by_count, by_distance)
        if len(finite) == self.chains or not self.partings:
            return guess
        return max(guess, math.log2(self.partings / self.exposure / wanted_rate))

    def fixed_parts(self) -> list[str]:
        """Name what could fail at every width."""
        machine = self.study.representative(self.width)
        parts = [*fixed_samplers(machine), *self.study.fixed_formats(self.width)]
        if machine.membership != "exact":
            parts.append(Reason("membership in", format=machine.membership))
        if self.activity.overflows.total() or not self.activity.steps:
            parts.append(Reason("overflow"))
        return parts

    def stalled(self, symptom: str | None = None) -> NoWidthError:
        """Return the error for a search in which more bits have stopped helping."""
        usual = Reason("pairs fail", share=self.failures / self.chains, steps=self.steps)
        if self.activity.steps and not (self.failures or self.activity.moves):
            usual = Reason("never moves")
        reason = Reason("at width", bits=self.width, symptom=symptom or self.stuck or usual)
        if parts := self.fixed_parts():
            reason = Reason("fixed parts", symptom=reason, parts=parts)
        return NoWidthError(reason)


def approach(
    study: PathStudy, start: int, steps: int, chains: Callable[[int], int], *, last: bool = False
) -> CoupledRuns:
    """Find a width at which some pairs fail and most do not, since other widths can be predicted from there.

    `chains` gives the number of pairs to run at a width.
    """
    low = least_width(study.family)
    width = max(start, low)
    stride = 0
    failing: list[CoupledRuns] = []
    passing = None
    while True:
        probe = study.probe(width, steps, chains(min(width, _MAX_WIDTH)), last=last)
        share = probe.failures / probe.chains
        if share < _FEWEST_FAILING:
            passing = probe
        elif share <= _MOST_FAILING:
            return probe
        else:
            futile = any(width - old.width >= _FUTILE_BITS and probe.mean >= old.mean / 2 for old in failing)
            if futile and not passing and probe.fixed_parts():
                raise probe.stalled()
            failing.append(probe)
            low = width + 1
        if passing and low >= passing.width:
            return passing

        # Where nearly all pairs fail, or none, the guess falls short, so strides grow.
        least_stride = 1 if failing and passing else stride * 3 // 2 + 1
        stride = max(abs(round(probe.shortfall(_AIM))), least_stride)
        width += -stride if probe is passing else stride
        if passing and not low <= width < passing.width:
            width = (low + passing.width) // 2
