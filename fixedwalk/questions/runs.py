"""What the experiments share: their options, seeds and chain, and the judgement that a chain is frozen."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from fixedwalk.ballwalk.bodies.base import digest_of
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.frontends.chain import Chain
from fixedwalk.questions.kinds.ball import BallKind
from fixedwalk.questions.kinds.base import Kind, Subject, black_boxes
from fixedwalk.questions.kinds.custom import CustomKind
from fixedwalk.questions.kinds.native import NativeKind
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.engine import Activity
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.native import Native
from fixedwalk.runs.paths import run_draws
from fixedwalk.runs.precision import REFERENCES
from fixedwalk.runs.sides import Implementation
from fixedwalk.support.checks import Option, Progress, check_choice, check_count, seed_from, shown
from fixedwalk.support.cores import local_cores
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import Result

__all__ = [
    "Run",
    "affordable",
    "derived_seed",
    "kind_of",
    "make_job",
    "nonzero_float",
    "reference_of",
    "run_fields",
    "side_work",
    "subject_of",
    "with_control",
]

#: A run shorter than this that never moved may just have been unlucky, so longer ones up to this decide.
_PROBE_STEPS = 1024
#: A run of a default size has at most this much work, in units of `Engine.cost`.
_DEFAULT_WORK = 1.5e8


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Run(Result):
    """What every run reports.

    Attributes
    ----------
    walk, machine, seed
        The settings, with every format and sampler width settled. Passing `seed` as ``rng=`` repeats the run.
    status, cause
        ``ok``, or ``frozen`` with the reason why the implemented chain cannot move.
    stuck
        The indices of a `Chain`'s coordinates that never move although the ideal ones do.
    ideal_fault
        How the ideal chain itself is broken, if it was run for the units of distances and found so.
    acceptance, move_rate
        The measured shares of implemented steps that were accepted, and that changed the state.
    voids, stalls
        Void attempts, and steps that stayed put because every attempt was void.
    overflows, overflows_by_row
        Results that left their format's range.
    notes
        What the formats and samplers alone imply.
    """

    walk: Mapping[str, Any]
    machine: Mapping[str, Any]
    seed: int
    status: str
    cause: str | None
    stuck: tuple[int, ...]
    ideal_fault: str | None
    acceptance: float
    move_rate: float
    voids: int
    stalls: int
    overflows: int
    overflows_by_row: Mapping[str, int]
    notes: tuple[str, ...]

    @property
    def frozen(self) -> bool:
        """Whether the implemented chain cannot move."""
        return self.status == "frozen"


Measured = TypeVar("Measured", bound=Run)


def kind_of(walk: Any) -> Kind:
    """Check a ``walk=`` argument and prepare it. Each public call does so once: a user's step may have changed."""
    if isinstance(walk, Chain):
        return CustomKind(walk)
    if isinstance(walk, BallWalk):
        return BallKind(walk)
    if callable(walk):
        raise InputError(f"{shown(walk)} is no chain; give it a start, as in Chain(step, start=[0.0]).")
    raise InputError(f"walk={shown(walk)} is no chain; give one like BallWalk(cube(16)) or Chain(step, start).")


def subject_of(walk: Any, machine: Machine | Native) -> Subject:
    """Do as `kind_of`, for whichever runs the chain."""
    if not isinstance(machine, Native):
        return kind_of(walk)
    if not isinstance(walk, Chain):
        kind_of(walk)
        raise InputError("the ball walk has no code of its own for Native() to run; give a Machine.")
    return NativeKind(walk, machine)


def reference_of(walk: Any) -> tuple[Subject, Implementation]:
    """Return a chain whose ideal side is taken for the truth, and an engine that maps its states to draws.

    A step that can be neither widened nor traced is taken as it is written.
    """
    if not isinstance(walk, Chain | BallWalk):
        raise InputError(Option("against", walk), " is no chain; give one, or known values like {'e': -1.4531}.")
    if isinstance(walk, Chain):
        native = NativeKind(walk, Native())
        with contextlib.suppress(InputError):
            if native.no_ideal:
                return (kind := kind_of(walk)), kind.engine(Machine())
        return native, native.engine(Native())
    kind = kind_of(walk)
    return kind, kind.engine(Machine())


def make_job(rng: Any, reference: str, workers: int | None, progress: Progress | None) -> Job:
    """Check the options that say how to carry a run out. Without `workers`, each core gets one."""
    workers = local_cores() if workers is None else workers
    reference = check_choice("reference", reference, REFERENCES)
    return Job(seed_from(rng), reference, check_count("workers", workers, most=1024), progress)


def derived_seed(seed: int, *purpose: object) -> int:
    """Return an independent seed for one purpose. It has 52 bits, so that it survives any JSON reader."""
    return int(digest_of([seed, *purpose])[:13], 16)


def nonzero_float(distance: Any) -> float:
    """Convert a distance, which may be a long double, without letting it underflow to zero."""
    return float(distance) or (math.ulp(0.0) if distance else 0.0)


def affordable(usual: int, cost: float, least: int) -> int:
    """Return a default size: the usual one, or a round smaller one if that many items of this cost would be slow."""
    size = usual
    while size * cost > _DEFAULT_WORK and size // 10 >= least:
        size //= 10
    return size


def side_work(cost: float, chains: int, steps: int) -> float:
    """Return the work that may go into watching the ideal chain, for the sake of a run of this size."""
    return max(4 * steps * chains * cost, 1e8)


def _frozen_cause(engine: Implementation, job: Job, activity: Activity) -> str | None:
    """Say why the chain cannot move, if it cannot. A short run that never moved is followed by longer ones."""
    size = 1
    while not activity.moves and max(activity.steps, size**2) < _PROBE_STEPS:
        size *= 2
        _, activity = run_draws(engine, Job(job.seed), size, size, size)
    return engine.frozen_cause(activity)


def run_fields(
    kind: Subject, engine: Implementation, job: Job, activity: Activity, shape: tuple[int, int] | None
) -> dict[str, Any]:
    """Return the fields of `Run`. `shape` is (chains, steps) if `activity` is of whole paths."""
    cause = _frozen_cause(engine, job, activity)
    stuck = kind.stuck(engine, activity, shape, trial=True) if cause is None else None
    notes = [] if stuck is None else [f"The chain is partly stuck: {stuck.words}."]
    return {
        **engine.describe(),
        "seed": job.seed,
        "status": "ok" if cause is None else "frozen",
        "cause": cause,
        "stuck": () if stuck is None else stuck.coordinates,
        "ideal_fault": None if kind.units() is None else kind.ideal_fault(),
        "acceptance": activity.accepted / activity.steps,
        "move_rate": activity.moves / activity.steps,
        "voids": activity.tallies["voids"],
        "stalls": activity.tallies["stalls"],
        "overflows": activity.overflows.total(),
        "overflows_by_row": dict(sorted((+activity.overflows).items())),
        "notes": [*notes, *kind.notes(), *engine.notes(activity)],
    }


def with_control(measure: Callable[[Machine, bool], Measured], machine: Machine, seed: int) -> Measured:
    """Measure a machine. If it has black boxes, measure tables of their values, and perfect tables as a control.

    `measure` is also told whether it is measuring the control.
    """
    boxes = black_boxes(machine)
    if not boxes:
        return measure(machine, False)
    tables: dict[str, Any] = {law: box.tabulated() for law, box in boxes.items()}
    perfect: dict[str, Any] = {law: box.control(seed) for law, box in boxes.items()}
    result = measure(dataclasses.replace(machine, **tables), False)
    note = (
        "These figures are about a table of the generator's values, drawn from independently: its dependence is lost, "
        "and a perfect generator shows an error too. Compare with the control."
    )
    changes: dict[str, Any] = {"control": measure(dataclasses.replace(machine, **perfect), True)}
    return dataclasses.replace(result, notes=(note, *result.notes), **changes)
