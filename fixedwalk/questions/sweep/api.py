"""`sweep`: a measurement at every point of a grid of settings."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Mapping
from typing import Any

from fixedwalk.ballwalk.bodies.base import digest_of
from fixedwalk.questions.executors import open_executor
from fixedwalk.questions.sweep.fingerprint import Fingerprinter
from fixedwalk.questions.sweep.grid import convert_settings, expand, setting_names, with_growth_defaults
from fixedwalk.questions.sweep.journal import JournalHeader, open_journal
from fixedwalk.questions.sweep.labels import axes_of, label, label_points
from fixedwalk.questions.sweep.measures import growth_point, is_built_in, loaded_setting
from fixedwalk.questions.sweep.points import measure_point, resolve
from fixedwalk.questions.sweep.result import Sweep, make_sweep
from fixedwalk.questions.sweep.resuming import check_resumable
from fixedwalk.questions.sweep.workers import run_tasks
from fixedwalk.support.checks import check_count, check_flag, seed_from
from fixedwalk.support.cores import local_cores
from fixedwalk.support.progress import shows_progress

__all__ = ["sweep"]


@shows_progress
def sweep(
    measure: Any = None,
    grid: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    force_resume: bool = False,
    executor: Any = None,
    workers: int | None = None,
    rng: Any = 0,
    progress: Any = None,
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
        A ``.jsonl`` file that gets each point as it finishes. `read_sweep` opens it without running anything.
        A sweep that runs none of your code resumes from it, and tries failed points again.
    resume
        Do the same with your own function or chain, whose file is otherwise refused. The grid, the seed, the release
        and each function's own code are compared. You vouch for all that the functions call or read.
    force_resume
        Resume although a function's code or a setting's content has changed. The grid's labels, the seed and the
        release must still be the same.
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
    resume = check_flag("resume", resume)
    seed = seed_from(rng)
    grid = {} if grid is None else grid
    if measure is None:
        measure = growth_point
        grid = with_growth_defaults(grid)

    points = expand(grid)
    measure, fixed = resolve(measure, setting_names(points))
    points = [{**fixed, **point} for point in points]
    names = setting_names(points)
    labels = label_points(points, names)
    axes = axes_of(labels, names)
    if is_built_in(measure):
        points = convert_settings(points, loaded_setting)

    with contextlib.ExitStack() as stack:
        executor = stack.enter_context(open_executor(executor))
        records: dict[int, Mapping[str, Any]] = {}
        if out is not None:
            journal = stack.enter_context(open_journal(out))
            if rng is None and journal.stored.header is not None:
                seed = journal.stored.header.seed
            contents = Fingerprinter()
            header = JournalHeader(
                measure=label(measure),
                grid=axes,
                seed=seed,
                measure_digest=contents.of(measure),
                settings_digest=digest_of([contents.of(point[name]) for name in sorted(point)] for point in points),
                points=len(points),
                labels_digest=digest_of(json.dumps(point, sort_keys=True) for point in labels),
            )
            unasked = is_built_in(measure) and contents.saw_everything
            forced = check_resumable(journal, header, resume=resume or unasked, force=force_resume)
            journal.begin(header)
            records = {index: record for index, record in journal.stored.records.items() if record.get("error") is None}

        # Grids usually end with their largest jobs, which should start first.
        tasks = {
            index: functools.partial(measure_point, measure, points[index], labels[index], seed)
            for index in reversed(range(len(points)))
            if index not in records
        }
        if progress is not None:
            progress(len(records), len(points))
        for index, cells in stack.enter_context(contextlib.closing(run_tasks(measure, tasks, executor, workers))):
            records[index] = {**labels[index], "error": None, **cells}
            if out is not None:
                journal.add(index, records[index], forced=forced)
            if progress is not None:
                progress(len(records), len(points))

    return make_sweep(records, measure=label(measure), seed=seed, settings=axes, planned=len(points))
