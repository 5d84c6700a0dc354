"""Deciding whether a sweep may add to the records in a file."""

from __future__ import annotations

import json
from collections.abc import Iterator

from fixedwalk.questions.sweep.journal import Journal, JournalHeader
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["check_resumable"]


def _differences(stored: JournalHeader, given: JournalHeader) -> Iterator[str]:
    """Yield the ways in which a file shows itself to hold other points than these."""
    pairs = [(name, getattr(stored, name), getattr(given, name)) for name in ("version", "measure", "seed")]
    pairs += [(name, stored.grid.get(name), given.grid.get(name)) for name in {**stored.grid, **given.grid}]
    for name, old, new in pairs:
        if old != new:
            yield f"its {name} is {json.dumps(old):.80}, not {json.dumps(new):.80}"
    if stored.labels_digest != given.labels_digest:
        yield "its points combine the settings in another way, or come in another order"


def check_resumable(journal: Journal, given: JournalHeader, *, resume: bool, force: bool) -> bool:
    """Refuse a file unless its records are this sweep's, and `resume` allows their use.

    Return whether only `force` let it pass.
    """
    stored = journal.stored.header
    if stored is None:
        return False
    if stored.labels_digest is None:
        raise InputError(
            f"{journal.path} is from an earlier release, and cannot be resumed; give another file. "
            "fw.read_sweep, or sweep --read, opens the records that it has."
        )
    if not (resume or force):
        raise InputError(
            f"{journal.path} already holds a sweep, and what your code reads may have changed since; "
            "if it has not, give ",
            Option("resume", True),
            " to go on from there, and otherwise give another file.",
        )
    if difference := next(_differences(stored, given), None):
        raise InputError(
            f"{journal.path} holds a different sweep: {difference}; "
            "repeat its settings to resume it, or give another file."
        )

    if stored.measure_digest != given.measure_digest:
        objection = "the code of its measure differs"
    elif stored.settings_digest != given.settings_digest:
        objection = "the content of its settings differs"
    elif journal.stored.forced:
        objection = "some were added by a forced resume"
    else:
        return False
    if not force:
        raise InputError(
            f"the records in {journal.path} may be stale: {objection}; give another file to start afresh or, "
            "if you know that they still hold, give ",
            Option("force_resume", True),
            " to keep them.",
        )
    return True
