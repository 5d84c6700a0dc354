"""`couple`: how whole paths on a machine stay with ideal ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.wide.numbers import own_settings
from fixedwalk.ballwalk.proofs.bound import ProvedBound, proved_bound
from fixedwalk.ballwalk.proofs.steering import tail_chance
from fixedwalk.ballwalk.steering import STEERING
from fixedwalk.distances.confidence import clopper_pearson_upper
from fixedwalk.distances.kyfan import KyFan, ky_fan_sorted
from fixedwalk.questions.kinds.base import Horizon
from fixedwalk.questions.runs import (
    Run,
    affordable,
    kind_of,
    make_job,
    nonzero_float,
    run_fields,
    side_work,
    with_control,
)
from fixedwalk.questions.steered import SteeredPairs
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.runs.paths import Paths, run_paths
from fixedwalk.samplers.streams import MAX_CHAINS, MAX_STEPS
from fixedwalk.support.checks import Option, check_count, check_memory, check_real
from fixedwalk.support.errors import InputError
from fixedwalk.support.progress import shows_progress
from fixedwalk.support.results import BULK

__all__ = ["Coupling", "SteeringCost", "couple"]


@dataclass(frozen=True)
class SteeringCost:
    """What the steering coupling adds to the chance of failure, because its ideal side is only near the ideal law.

    Attributes
    ----------
    tail
        The computed cost of taking the machine's outermost normals on the ideal side too.
    turns, turns_upper
        The measured cost of the turns, which is the root of half their relative entropy, and its upper limit.
    """

    tail: float
    turns: float
    turns_upper: float


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Coupling(Run):
    """What `couple` measured. It also has the attributes of every run.

    Each distance bounds from above the Prohorov distance, with parameter `lam`, from the ideal chain after the same
    number of steps from the same start; none compares with the stationary law. ``_upper`` is a confidence limit.

    Attributes
    ----------
    spreads
        What each coordinate of a `Chain` is divided by in every distance here, or None if distances are plain.
    parted, parted_share, parted_upper
        Pairs that ever parted, by the cause of their first parting, and their share of all pairs.
    rate, rate_upper, exposure
        First partings per step of a pair not yet parted, and the number of such steps.
    curve
        ``steps``, and the share of pairs that had ``parted`` by each.
    mean_together, max_together
        The distance after steps that left a pair together.
    whole_run, whole_run_upper
        The Ky Fan distance between whole paths, which covers all draws at once.
        A pair that parts counts as infinitely far apart.
    distance, distance_upper
        The Ky Fan distance at the last step alone.
    steering
        Under the steering coupling, what both distances include beside the pairs that fail. Otherwise None.
    reference, replayed, replayed_in, bound, control
        As in `Trace`, with the bound for the whole run.
    parted_at, distances
        For each pair, the step of its first parting or 0, and its last distance.
    """

    view: ClassVar[str] = "couple"

    steps: int
    chains: int
    coupling: str
    confidence: float
    lam: float
    spreads: NDArray[np.float64] | None
    parted: Mapping[str, int]
    parted_share: float
    parted_upper: float
    rate: float
    rate_upper: float
    exposure: int
    curve: Mapping[str, Any]
    mean_together: float
    max_together: float
    whole_run: float
    whole_run_upper: float
    distance: float
    distance_upper: float
    reference: str
    replayed: int
    replayed_in: str
    bound: ProvedBound
    steering: SteeringCost | None = None
    control: Coupling | None = None
    parted_at: NDArray[np.int64] = field(metadata=BULK)
    distances: NDArray[Any] = field(metadata=BULK)


def _steered_distances(paths: Paths, tail: float, lam: float, confidence: float) -> tuple[KyFan, KyFan, SteeringCost]:
    """Return the whole run's distance, the last step's, and the cost of steering that they include."""
    pairs = SteeredPairs(paths.distances(last=False), paths.entropy, tail, lam)
    whole = pairs.distance(confidence)
    # Entropy is counted only until a pair parts, so it cannot be credited with meeting again.
    at_end = np.where(paths.parted_at > 0, np.inf, paths.distances(last=True))
    last = SteeredPairs(at_end, paths.entropy, tail, lam).distance(confidence)
    turns = pairs.cost(whole.upper) - tail
    turns_upper = pairs.cost(whole.upper, (1 + confidence) / 2) - tail
    return whole, last, SteeringCost(tail, turns, turns_upper)


@own_settings
@shows_progress
def couple(
    walk: Any,
    machine: Machine | None = None,
    *,
    steps: int | None = None,
    chains: int | None = None,
    coupling: str | None = None,
    lam: float | None = None,
    rng: Any = None,
    reference: str = "auto",
    confidence: float = 0.95,
    workers: int = 1,
    progress: Any = None,
) -> Coupling:
    """Run a chain on a machine beside its ideal twin, and measure how often and how far the two part.

    Parameters
    ----------
    walk
        A `BallWalk` or a `Chain`.
    steps, chains
        The length of a path, and the number of independent pairs: by default 1,000 each, or fewer where steps are slow.
    coupling
        For the ball walk ``mirror`` (the default), under which error does not accumulate; ``synchronous``; or
        ``steering``, which parts least. It bends the ideal side's law a little, and its distances pay for that.
        For a `Chain`, ``own`` (the default if it has one) or ``synchronous``.
    lam
        The λ of plain Euclidean distances. By default it is the chain's own, and a `Chain` that has none measures each
        coordinate in units of its spread.
    reference, workers
        As in `trace`.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> result = fw.couple(fw.BallWalk(fw.cube(16)), fw.Machine(bits=30), steps=100, chains=100, rng=0)
    >>> result.parted_share, round(result.whole_run_upper, 3)
    (0.0, 0.03)
    """
    job = make_job(rng, reference, workers, progress)
    confidence = check_real("confidence", confidence, above=0, below=1)
    given = check_machine(machine)
    kind = kind_of(walk)
    scale = kind.lam if lam is None else check_real("lam", lam, above=0)
    if coupling == STEERING and STEERING not in kind.engine(given).steered_couplings:
        raise InputError(Option("coupling", STEERING), " needs a ball walk in two or more dimensions; leave it out.")

    def measure(machine: Machine, control: bool) -> Coupling:
        cost = kind.engine(machine).cost(reference)
        length = affordable(1000, 100 * cost, 10) if steps is None else steps
        length = check_count("steps", length, most=MAX_STEPS)
        count = affordable(1000, length * cost, 10) if chains is None else chains
        count = check_count("chains", count, most=MAX_CHAINS)
        check_memory(96.0 * count, f"{count:,} chains", "run fewer")

        work = side_work(cost, count, length)
        own_coupling = coupling in (None, "own") and not control
        judged = kind.over(Horizon(steps=length, work=work, scaled=lam is None, own_coupling=own_coupling))
        engine, units = judged.engine(machine), judged.units()
        paths, activity, check = run_paths(engine, job, count, length, coupling)
        partings, exposure = paths.partings, paths.exposure
        times = np.sort(paths.parted_at[paths.parted_at > 0])
        marks = np.unique(np.rint(np.geomspace(1, length, 40)).astype(np.int64))
        if paths.coupling in engine.steered_couplings:
            tail = min(length * tail_chance(walk, machine), 1.0)
            whole, last, steering = _steered_distances(paths, tail, scale, confidence)
        else:
            whole = ky_fan_sorted(np.sort(paths.distances(last=False)), scale, confidence)
            last = ky_fan_sorted(np.sort(paths.distances(last=True)), scale, confidence)
            steering = None
        return Coupling(
            **run_fields(judged, engine, job, activity, (count, length)),
            steps=length,
            chains=count,
            coupling=paths.coupling,
            confidence=confidence,
            lam=scale,
            spreads=None if units is None else units["Y"],
            parted=paths.causes.in_order(),
            parted_share=partings / count,
            parted_upper=clopper_pearson_upper(partings, count, confidence),
            rate=partings / exposure,
            rate_upper=clopper_pearson_upper(partings, exposure, confidence),
            exposure=exposure,
            curve={"steps": marks, "parted": np.searchsorted(times, marks, side="right") / count},
            mean_together=nonzero_float(paths.total.sum() / max(exposure - partings, 1)),
            max_together=nonzero_float(paths.worst.max()),
            whole_run=whole.estimate,
            whole_run_upper=whole.upper,
            distance=last.estimate,
            distance_upper=last.upper,
            reference=check.reference,
            replayed=check.replayed,
            replayed_in=check.replayed_in,
            bound=proved_bound(walk, given, steps=length, lam=scale),
            steering=steering,
            parted_at=paths.parted_at,
            distances=paths.final,
        )

    return with_control(measure, given, job.seed)
