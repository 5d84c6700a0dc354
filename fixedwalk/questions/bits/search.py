"""Coupled runs as the search for a width sees them, and the count of work that limits it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.ballwalk.proofs.rare import fixed_samplers
from fixedwalk.ballwalk.proofs.steering import tail_chance
from fixedwalk.ballwalk.starts import NoStartError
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

__all__ = [
    "MAX_WIDTH",
    "CoupledRuns",
    "Family",
    "NoWidthError",
    "OutOfEffortError",
    "PathStudy",
    "approach",
    "least_width",
    "representative",
    "stalled_search",
]

#: The widest width that is tried. Distances beyond it are too small for a float64.
MAX_WIDTH = 1000
#: `approach` aims for this share of failing pairs, and settles for any share in the band.
_AIM, _BAND = 0.15, (0.03, 0.6)
#: Errors that this many more bits do not halve have another cause than the width.
_FUTILE_BITS = 16

#: The machines among which a width is sought.
Family: TypeAlias = Callable[[int], Machine]


class NoWidthError(Exception):
    """The search has no answer. The message says why, as a clause."""


class OutOfEffortError(NoWidthError):
    """The next run would take more work than is left."""


def least_width(family: Family) -> int:
    """Return the narrowest width that is tried."""
    format = family(MAX_WIDTH).format
    return 2 if isinstance(format, FloatFormat) else max(1, 2 - getattr(format, "integer_bits", 1))


@dataclass(frozen=True)
class CoupledRuns:
    """Independent pairs of paths at one width. A pair *fails* if its entry in `distances` exceeds `reach`."""

    width: int
    steps: int
    reach: float
    #: Each pair's greatest distance, or infinity if it parted; or, if asked, its distance at the last step.
    distances: NDArray[np.float64]
    #: First partings, and the steps taken by pairs that had not yet parted.
    partings: int
    exposure: int
    #: The mean distance after a step that left a pair together.
    mean: float
    activity: Activity
    #: Names the coordinates that never moved although the ideal ones do. Then every pair counts as failed.
    stuck: str | None = None
    #: Under a steered coupling, the pairs with their entropies.
    steered: SteeredPairs | None = None

    @classmethod
    def all_failed(cls, width: int, steps: int, reach: float, chains: int) -> CoupledRuns:
        """Return pairs that could not be run, as if each had parted at its first step."""
        distances = np.full(chains, np.inf)
        return cls(width, steps, reach, distances, partings=chains, exposure=chains, mean=math.inf, activity=Activity())

    @property
    def chains(self) -> int:
        """The number of pairs."""
        return len(self.distances)

    @property
    def failures(self) -> int:
        """The number of pairs that failed."""
        return int(np.count_nonzero(self.distances > self.reach))

    @property
    def hazard(self) -> float:
        """Estimate the failing events in one path. Unlike the share that fails, this halves with each bit."""
        share = min(max(self.failures, 0.5), self.chains - 0.5) / self.chains
        return -math.log1p(-share)

    def joined(self, more: CoupledRuns) -> CoupledRuns:
        """Return these pairs and more of the same width and length."""
        together = [probe.exposure - probe.partings for probe in (self, more)]
        means = self.mean, more.mean
        return dataclasses.replace(
            self,
            distances=np.concatenate([self.distances, more.distances]),
            partings=self.partings + more.partings,
            exposure=self.exposure + more.exposure,
            mean=float(np.average(means, weights=together)) if all(together) else math.inf,
            activity=self.activity + more.activity,
            stuck=self.stuck or more.stuck,
            steered=self.steered and more.steered and self.steered.joined(more.steered),
        )

    def shortfall(self, share: float) -> float:
        """Guess how many more bits, or fewer, would make this share of pairs fail. It only guides the search."""
        wanted_hazard = -math.log1p(-share)
        by_count = math.log2(self.hazard / wanted_hazard)

        finite = self.distances[np.isfinite(self.distances)]
        far = np.quantile(finite, 1 - share, method="higher") if len(finite) else 0.0
        by_distance = math.log2(far) - math.log2(self.reach) if far else by_count

        # Where every pair fails, the count says only that many more bits are needed.
        guess = max(by_count, by_distance) if self.failures == self.chains else min(by_count, by_distance)
        if len(finite) == self.chains or not self.partings:
            return guess
        by_partings = math.log2(self.partings / self.exposure * self.steps / wanted_hazard)
        return max(guess, by_partings)

    def shortfall_with_cost(self, chance: float, epsilon: float) -> float:
        """Do as `shortfall` for the failures and the cost of steering together, as if both halved with each bit."""
        bits = self.shortfall(chance)
        cost = 0.0 if self.steered is None else self.steered.usual_cost(epsilon)
        return float(np.logaddexp2(bits, math.log2(cost / chance))) if cost else bits


@dataclass
class PathStudy:
    """One question, with the seeds and the work for answering it. Every run gets fresh randomness."""

    kind: Kind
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

    def cost(self, machine: Machine, *, coupled: bool = True) -> float:
        """Return the work of one step of one chain."""
        return self.kind.engine(machine).cost("auto" if coupled else None)

    def job(self, work: float) -> Job:
        """Record a run's work, and return its job."""
        self.runs.append(work)
        self.all_runs.append(work)
        if self.progress is not None:
            self.progress(int(sum(self.all_runs) - work), 0)
        return Job(derived_seed(self.seed, len(self.runs)), "auto", self.workers)

    def probe(self, family: Family, width: int, steps: int, chains: int, *, last: bool = False) -> CoupledRuns:
        """Run pairs of paths. With `last`, only their last step can fail."""
        if width > MAX_WIDTH:
            raise NoWidthError(f"it would be over {MAX_WIDTH:,} bits, which is the limit")
        engine = self.kind.engine(family(width))
        work = steps * chains * engine.cost("auto")
        # The shortest runs are always allowed, so that any effort gives some answer.
        if steps * chains > 2048 and sum(self.runs) + work > 2 * self.effort:
            raise OutOfEffortError(f"trying {width} bits would take more than the effort allowed; raise the effort")
        try:
            paths, activity, _ = run_paths(engine, self.job(work), chains, steps, self.steering)
        except (NoStartError, FormatOverflowError, StepError):
            return CoupledRuns.all_failed(width, steps, self.reach, chains)

        steps_together = paths.exposure - paths.partings
        mean = float(paths.total.sum() / steps_together) if steps_together else math.inf
        distances = paths.distances(last=last)
        stuck = self.kind.stuck(engine, activity, (chains, steps), trial=False)
        if stuck is not None:
            distances[:] = np.inf
        probe = CoupledRuns(
            width=width,
            steps=steps,
            reach=self.reach,
            distances=distances,
            partings=paths.partings,
            exposure=paths.exposure,
            mean=math.inf if math.isnan(mean) else mean,
            activity=activity,
            stuck=stuck and stuck.words,
        )
        if self.steering is None:
            return probe
        tail = steps * tail_chance(self.kind.walk, family(width))
        steered = SteeredPairs(distances, paths.entropy, tail, self.kind.lam)
        return dataclasses.replace(probe, steered=steered)


def representative(family: Family, width: int) -> Machine:
    """Return a family's machine, in which samplers that widen with the family are left without a width of their own."""
    machine, wider = family(width), family(width + 1)
    widening = {law: x for law in LAWS if (x := getattr(machine, law)) != getattr(wider, law)}
    return dataclasses.replace(machine, **{law: dataclasses.replace(x, bits=None) for law, x in widening.items()})


def _fixed_parts(family: Family, probe: CoupledRuns) -> list[str]:
    """Name what could fail at every width."""
    machine, wider = family(probe.width), family(probe.width + 1)
    parts = fixed_samplers(representative(family, probe.width))
    parts += [f"row {name} in {spec}" for name, spec in machine.rows.items() if spec == wider.rows[name] != "exact"]
    for name in ("accumulator", "membership"):
        if getattr(machine, name) not in (None, "exact"):
            parts.append(f"the {name} in {getattr(machine, name)}")
    if probe.activity.overflows.total() > 0 or not probe.activity.steps:
        parts.append("overflow")
    return parts


def stalled_search(family: Family, probe: CoupledRuns, symptom: str = "") -> NoWidthError:
    """Return the error for a search in which more bits have stopped helping."""
    failing = f"{probe.failures / probe.chains:.2%} of pairs still fail within {probe.steps:,} steps"
    frozen = probe.activity.steps and not (probe.failures or probe.activity.moves)
    symptom = symptom or probe.stuck or ("the chain never moves" if frozen else failing)
    parts = _fixed_parts(family, probe)
    blame = f", and more bits do not change {' or '.join(parts)}" if parts else ""
    return NoWidthError(f"at {probe.width} bits {symptom}{blame}")


def approach(
    study: PathStudy, family: Family, start: int, steps: int, chains: Callable[[int], int], *, last: bool = False
) -> CoupledRuns:
    """Find a width at which some pairs fail and most do not, since other widths can be predicted from there.

    `chains` gives the number of pairs to run at a width.
    """
    least = least_width(family)
    width, stride = max(start, least), 0
    failing: list[CoupledRuns] = []
    passing: CoupledRuns | None = None
    while True:
        probe = study.probe(family, width, steps, chains(min(width, MAX_WIDTH)), last=last)
        share = probe.failures / probe.chains
        if _BAND[0] <= share <= _BAND[1]:
            return probe
        if share < _BAND[0]:
            passing = probe
        else:
            futile = any(width - old.width >= _FUTILE_BITS and probe.mean >= old.mean / 2 for old in failing)
            if futile and passing is None and _fixed_parts(family, probe):
                raise stalled_search(family, probe)
            failing.append(probe)
        low = failing[-1].width + 1 if failing else least
        if passing is not None and low >= passing.width:
            return passing
        # Where nearly all pairs fail, or none, the guess falls short, so strides grow.
        least_stride = 1 if failing and passing else stride * 3 // 2 + 1
        stride = max(abs(round(probe.shortfall(_AIM))), least_stride)
        width += -stride if probe is passing else stride
        if passing is not None and not low <= width < passing.width:
            width = (low + passing.width) // 2
