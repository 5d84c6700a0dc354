"""``fixedwalk couple``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from fixedwalk.cli import commands
from fixedwalk.cli import settings as shared
from fixedwalk.cli.commands import question_option
from fixedwalk.cli.output import output_options
from fixedwalk.support.progress import progress_bar

__all__ = ["command"]


@commands.command(
    "couple",
    module="fixedwalk.questions.couple",
    summary="Do whole paths stay with the ideal ones?",
    examples=["--bits 14 --steps 200 --chains 500"],
)
@shared.walk_options
@shared.machine_options
@question_option("--steps", type=shared.COUNT, help="Steps in a path.  [default: 1000, or fewer if they are slow]")
@question_option("--chains", type=shared.COUNT, help="Pairs of paths.  [default: 1000, or fewer if they are slow]")
@question_option(
    "--coupling",
    type=click.Choice(["mirror", "synchronous", "steering", "own"]),
    metavar="KIND",
    help="mirror, synchronous, steering or own.  [default: mirror; a chain's own, or else synchronous]",
)
@question_option(
    "--lambda",
    "lam",
    type=float,
    help="The error that weighs as much as a probability of 1.  [default: the chain's own]",
)
@shared.reference_option
@shared.run_options
@output_options
def command(as_json: bool, plot: Path | None, seed: int, **settings: Any) -> None:
    """Measure how whole paths part from ideal ones."""
    from fixedwalk.questions.couple import couple

    own = {name: settings[name] for name in ("steps", "chains", "coupling", "lam", "reference", "workers")}
    with progress_bar("steps") as progress:
        result = couple(shared.walk_from(settings), shared.machine_from(settings), rng=seed, progress=progress, **own)
    shared.emit_run(result, as_json, plot)
