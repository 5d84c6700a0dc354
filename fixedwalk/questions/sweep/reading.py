"""`read_sweep`: a stored sweep, without its measure."""

from __future__ import annotations

import json
import math
import os
from pathlib import Path
from typing import IO

from fixedwalk.files.journals import DAMAGE, check_format_version
from fixedwalk.files.tables import open_binary
from fixedwalk.questions.sweep.journal import (
    JournalContents,
    JournalHeader,
    checked_record,
    read_journal,
)
from fixedwalk.questions.sweep.result import Sweep, make_sweep
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.inputs import remember_input

__all__ = ["read_sweep"]


def _read_report(file: IO[bytes], path: Path) -> JournalContents:
    """Read what ``sweep --json`` printed."""
    try:
        report = json.load(file)
        check_format_version(report, path)
        header = JournalHeader(
            version=report["version"],
            measure=report["measure"],
            grid=report["settings"],
            seed=report["seed"],
            # The first release printed only finished sweeps.
            points=report.get("planned", len(report["points"])),
        )
        return JournalContents(header, dict(enumerate(map(checked_record, report["points"]))))
    except InputError:
        raise
    except DAMAGE:
        raise InputError(f"{path} is not the whole output of sweep --json; give that, or a .jsonl file.") from None


def _planned_points(header: JournalHeader, recorded: int) -> int | None:
    """The first release stored no count. Its grid may have been a list of only some combinations."""
    if header.points is not None:
        return header.points
    combinations = math.prod(map(len, header.grid.values()))
    return recorded if recorded >= combinations else None


def read_sweep(path: str | os.PathLike[str]) -> Sweep:
    """Open a stored sweep, from this release or an earlier one. Nothing is run, and the file is not changed.

    Parameters
    ----------
    path
        The ``.jsonl`` file that `sweep` wrote to ``out=``, or a ``.json`` file with the output of ``sweep --json``.
        Of a sweep that was stopped or is still running, the result has the points so far, and fits to those alone.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> _ = fw.sweep(lambda bits: 2.0**-bits, {"bits": [1, 2]}, out="steps.jsonl", workers=1)
    >>> read_sweep("steps.jsonl")[1]
    {'bits': 2, 'value': 0.25, 'error': None}
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path={shown(path)} names no file; give the one that sweep wrote to out=.")
    path = Path(path)
    with open_binary(path, whole=False) as file:
        remember_input(path)
        stored = _read_report(file, path) if path.suffix.lower() == ".json" else read_journal(file, path)

    header = stored.header
    if header is None:
        raise InputError(f"{path} holds no sweep yet; give a file that sweep has written to.")
    return make_sweep(
        stored.records,
        version=header.version,
        measure=header.measure,
        seed=header.seed,
        settings=header.grid,
        planned=_planned_points(header, len(stored.records)),
    )
