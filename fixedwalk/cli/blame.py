"""``fixedwalk blame``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fixedwalk.cli import commands
from fixedwalk.cli import settings as shared
from fixedwalk.cli.bias import question_from, question_options
from fixedwalk.cli.output import emit, output_options
from fixedwalk.support.progress import progress_bar

__all__ = ["command"]


@commands.command(
    "blame",
    module="fixedwalk.questions.blame.api",
    summary="Which lines spoil the estimates, and what machine mends them?",
    examples=["--chain model.py:chain --format bfloat16"],
)
@shared.walk_options
@shared.machine_options
@shared.native_options
@question_options
@output_options
def command(as_json: bool, plot: Path | None, seed: int, **settings: Any) -> int:
    """Find the lines that spoil a chain's estimates, and mend the machine.

    The exit status is 1 if no machine was found that is enough.
    """
    from fixedwalk.questions.blame.api import blame

    walk, machine = shared.walk_from(settings), shared.machine_or_native_from(settings)
    with progress_bar("searching") as progress:
        found = blame(walk, machine, rng=seed, progress=progress, **question_from(settings))
    emit(found, as_json, plot)
    return int(found.status == "unmended")
