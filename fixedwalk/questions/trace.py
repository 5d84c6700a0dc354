"""`trace`: the error of each row of one step."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.export import exact_text
from fixedwalk.arithmetic.wide.numbers import own_settings
from fixedwalk.ballwalk.proofs.bound import ProvedBound, proved_bound
from fixedwalk.distances.kyfan import ky_fan_sorted
from fixedwalk.files.output import check_writable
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
from fixedwalk.runs.dump import DUMP_SUFFIXES, Dump, check_dumpable
from fixedwalk.runs.engine import Engine
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.runs.trials import TrialPlan, Trials, run_trials
from fixedwalk.samplers.streams import MAX_CHAINS
from fixedwalk.support.checks import check_count, check_memory, check_real
from fixedwalk.support.progress import shows_progress
from fixedwalk.support.results import BULK

__all__ = ["RowErrors", "Trace", "trace"]


@dataclass(frozen=True)
class RowErrors:
    """One row's measured Euclidean errors.

    Attributes
    ----------
    median, p99, max
        Over the trials whose error is finite. An error too small for a float64 shows as the least one.
    median_steps
        The median in grid steps, at the row's usual size; None for a row without a grid.
    lam, delta, delta_upper
        The Ky Fan distance K_λ over all trials, which is the δ that the row attains, and its upper confidence limit.
        These alone are in units of the trace's `spreads`, if it has any.
    infinite
        Trials that count as infinitely far apart: a one-sided void, or a value that is not finite.
    """

    median: float
    p99: float
    max: float
    median_steps: float | None
    lam: float
    delta: float
    delta_upper: float
    infinite: int


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Trace(Run):
    """The error table of `trace`. It also has the attributes of every run.

    Attributes
    ----------
    warmup
        The implemented steps before each trial of a `Chain`.
    rows
        `RowErrors` by row name.
    spreads
        For a `Chain` without a λ of its own, what each entry of each row is divided by for δ. Otherwise None.
    failures
        Trials that parted, by cause.
    reference, replayed, replayed_in
        What computed the ideal side, and how many steps were checked, and in what: mpmath, unless a step is very long.
    bound
        The proved bound for one step, or the reason why there is none.
    shown
        The trial that ``show=`` asked for: each row's ideal and implemented values as exact strings.
    control
        With a black-box sampler, the same run on a table from a perfect generator.
    errors
        Every trial's error, by row.
    """

    view: ClassVar[str] = "trace"

    trials: int
    warmup: int | None = None
    confidence: float
    rows: Mapping[str, RowErrors]
    spreads: Mapping[str, NDArray[np.float64]] | None
    failures: Mapping[str, int]
    reference: str
    replayed: int
    replayed_in: str
    bound: ProvedBound
    shown: Mapping[str, Any] | None = None
    control: Trace | None = None
    errors: Mapping[str, NDArray[Any]] = field(metadata=BULK)


def _summary(engine: Engine, found: Trials, row: str, confidence: float) -> RowErrors:
    reached = ~np.isnan(found.errors[row])
    ascending = np.sort(found.errors[row][reached])
    finite = ascending[: np.searchsorted(ascending, np.inf)]
    ranks = np.ceil(np.array([0.5, 0.99, 1]) * len(finite)).astype(int) - 1
    median, p99, most = finite[ranks] if len(finite) else [np.inf] * 3
    with np.errstate(over="ignore"):
        steps = float(np.ldexp(median, -engine.step_exponent(row))) if engine.formats.get(row) else None

    lam = engine.row_lam(row)
    distances = np.sort(found.errors_in_units[row][reached]) if row in found.errors_in_units else ascending
    delta = ky_fan_sorted(np.asarray(distances, np.float64), lam, confidence)
    return RowErrors(
        median=nonzero_float(median),
        p99=nonzero_float(p99),
        max=nonzero_float(most),
        median_steps=steps,
        lam=lam,
        delta=delta.estimate,
        delta_upper=delta.upper,
        infinite=len(ascending) - len(finite),
    )


def _in_full(found: Trials, index: int) -> dict[str, Any]:
    rows = {
        row: {"ideal": [*map(exact_text, ideal)], "implemented": [*map(exact_text, implemented)]}
        for row, (ideal, implemented) in found.shown.items()
    }
    return {"trial": index, "rows": rows}


@own_settings
@shows_progress
def trace(
    walk: Any,
    machine: Machine | None = None,
    *,
    trials: int | None = None,
    warmup: int | None = None,
    rng: Any = None,
    reference: str = "auto",
    confidence: float = 0.95,
    dump: str | os.PathLike[str] | None = None,
    show: int | None = None,
    workers: int = 1,
    progress: Any = None,
) -> Trace:
    """Take one step on a machine and exactly, on coupled randomness, and measure each row's error.

    The coupling bounds each row's Prohorov distance from above. A large figure does not show harm.

    Parameters
    ----------
    walk
        A `BallWalk` or a `Chain`.
    trials
        How many independent steps. By default 100,000, or fewer where steps are slow.
    warmup
        For a `Chain`: each trial's state is that of an independent implemented chain after so many steps, by
        default 100. Both sides step from there. With 0, the ideal side steps from the start as it was given.
    reference
        ``auto`` computes the ideal side in the fastest arithmetic that a replay of some steps in mpmath confirms,
        and raises `ReplayError` if there is none. ``mpmath`` computes every trial there. Either way, the implemented
        side of those steps must have the same bits in gmpy2.
    dump
        A file for every trial's inputs and rows: ``.npz`` for NumPy, or ``.hex`` for Verilog's ``$readmemh``. It is
        written once the whole run has succeeded.
    show
        The number of a trial, from 0, to give in full.
    workers
        Threads. They do not change the result.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> result = fw.trace(fw.BallWalk(fw.cube(16)), fw.Machine(bits=16), trials=10_000, rng=0)
    >>> round(result.rows["W"].median_steps, 1)
    1.7
    """
    job = make_job(rng, reference, workers, progress)
    confidence = check_real("confidence", confidence, above=0, below=1)
    path = None if dump is None else check_writable(dump, DUMP_SUFFIXES)
    given = check_machine(machine)
    kind = kind_of(walk)
    warmup = kind.warmup(warmup)
    dumps: list[Dump] = []

    def measure(machine: Machine, control: bool) -> Trace:
        engine = kind.engine(machine)
        if path is not None:
            check_dumpable(engine, path)
        cost = 2 * engine.cost(reference) + (warmup or 0) * engine.cost(None)
        count = affordable(100_000, cost, 10) if trials is None else trials
        count = check_count("trials", count, most=MAX_CHAINS)
        check_memory(64.0 * count, f"{count:,} trials", "run fewer")
        index = None if show is None or control else check_count("show", show, least=0, most=count - 1)

        steps = (warmup or 0) + 1
        judged = kind.over(Horizon(steps=steps, work=side_work(cost / steps, count, steps), rows=True))
        engine = judged.engine(machine)
        plan = TrialPlan(count=count, warmup=warmup or 0, show=index, dump=path is not None and not control)
        found, activity, check = run_trials(engine, job, plan)
        if found.dump is not None:
            dumps.append(found.dump)
        causes = found.causes.in_order()
        return Trace(
            **run_fields(judged, engine, job, activity, None),
            trials=count,
            warmup=warmup,
            confidence=confidence,
            rows={row: _summary(engine, found, row, confidence) for row in found.errors},
            spreads=judged.units(),
            failures={cause: many for cause, many in causes.items() if many or cause in engine.standing_causes},
            reference=check.reference,
            replayed=check.replayed,
            replayed_in=check.replayed_in,
            bound=proved_bound(walk, given),
            shown=None if index is None else _in_full(found, index),
            errors=found.errors,
        )

    result = with_control(measure, given, job.seed)
    if path is not None:
        dumps[0].write(path, {"seed": job.seed} if warmup is None else {"seed": job.seed, "warmup": warmup})
    return result
