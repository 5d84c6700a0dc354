"""`sweep`: a measurement at every point of a grid of settings."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from fixedwalk.experiments.sweep.dispatch import outcomes_of
from fixedwalk.experiments.sweep.grid import with_growth_defaults
from fixedwalk.experiments.sweep.journal import JournalEntry, open_journal
from fixedwalk.experiments.sweep.labels import label
from fixedwalk.experiments.sweep.measures import growth_point
from fixedwalk.experiments.sweep.plan import make_plan
from fixedwalk.experiments.sweep.result import Sweep, make_sweep
from fixedwalk.experiments.sweep.resuming import check_resumable, make_header
from fixedwalk.experiments.sweep.workers import open_executor
from fixedwalk.support.checks import Progress, check_count, seed_from
from fixedwalk.support.cores import local_cores

__all__ = ["sweep"]

_FORCED = "some were added by a forced resume"


def sweep(
    measure: Any = None,
    grid: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    force_resume: bool = False,
    executor: Any = None,
    workers: int | None = None,
    rng: Any = 0,
    progress: Progress | None = None,
) -> Sweep:
    """Run a measurement at every point of a grid of settings, and return flat records.

    With no arguments, find how the bits that the cube needs grow from n = 2 to 1024, for T = n² and ε = 0.01.
    A point's seed depends only on `rng` and its settings' labels, so the records do not depend on where the points ran.
    A point that raises is recorded with its ``error``, and the rest go on.

    Parameters
    ----------
    measure
        `bias`, `trace`, `couple`, `sample` or `required_bits`, or its name. Or a function of your own, which is called
        with each point's settings as keywords, and with ``rng``, a whole number, if it takes that; it returns a result,
        a mapping or a number. The default finds the whole-run bits and tests the paper's scaling.
    grid
        A mapping from each setting to a value or a list of values, of which all combinations are run; or a list of
        points. The built-in measures take ``dimension``, ``body``, ``radius`` and ``start``, or ``walk``; ``machine``
        and any setting of `Machine`; and their own options, where ``steps`` may be a formula like ``"n^2"``.
        ``body`` and ``walk`` may be functions of the dimension. ``seed`` replaces the point's own seed.
    out
        A ``.jsonl`` file that gets each point as it finishes. The same call resumes from it and retries failed
        points. It is refused unless the measure, the settings, and the values and files that they read are shown
        to be unchanged. `read_sweep` opens the file without running anything.
    force_resume
        Keep the file's records although the code or data has changed, or cannot be compared. The grid's labels, the
        seed and the release must still be the same.
    executor
        A `concurrent.futures.Executor` or a Dask client, which is left open, or a Dask scheduler's address.
    workers
        How many local processes to use without an executor: by default one for each core. With 1, or a measure that
        cannot be pickled, the points run in this process.

    Examples
    --------
    >>> found = sweep(lambda bits, scale: scale * 2.0**-bits, {"bits": [1, 2], "scale": 8}, workers=1)
    >>> [(point["bits"], point["value"]) for point in found]
    [(1, 4.0), (2, 2.0)]
    """
    workers = local_cores() if workers is None else check_count("workers", workers, most=1024)
    grid = {} if grid is None else grid
    if measure is None:
        measure = growth_point
        grid = with_growth_defaults(grid)
    plan = make_plan(measure, grid)
    seed = seed_from(rng)

    with contextlib.ExitStack() as stack:
        executor = stack.enter_context(open_executor(executor))
        records: dict[int, Mapping[str, Any]] = {}
        journal = None
        forced = False
        if out is not None:
            journal = stack.enter_context(open_journal(out))
            if rng is None and journal.stored.header is not None:
                seed = journal.stored.header.seed
            header = make_header(plan, seed)
            forced = check_resumable(journal, header, force=force_resume)
            journal.begin(header)
            records = {index: entry.record for index, entry in journal.stored.entries.items() if entry.succeeded}

        # Grids usually end with their largest jobs, which should start first.
        waiting = [index for index in reversed(range(len(plan.points))) if index not in records]
        tasks = {index: plan.task(index, seed, watch_files=journal is not None) for index in waiting}
        outcomes = stack.enter_context(contextlib.closing(outcomes_of(plan.measure, tasks, executor, workers)))
        if progress is not None:
            progress(len(records), len(plan.points))
        for index, outcome in outcomes:
            records[index] = {**plan.labels[index], "error": None, **outcome.cells}
            if journal is not None:
                journal.add(index, JournalEntry(records[index], outcome.files, _FORCED if forced else outcome.doubt))
            if progress is not None:
                progress(len(records), len(plan.points))

    return make_sweep(records, measure=label(plan.measure), seed=seed, settings=plan.axes, planned=len(plan.points))
