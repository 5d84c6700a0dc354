"""``fixedwalk bits``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from fixedwalk.cli import commands
from fixedwalk.cli import settings as shared
from fixedwalk.cli.bias import estimate_options, estimates_from
from fixedwalk.cli.commands import options, question_option
from fixedwalk.cli.output import emit, output_options
from fixedwalk.support.progress import progress_bar

__all__ = ["PATH_QUESTION", "command", "path_options"]

#: The options that ask about whole paths. Each command has a ``--steps`` of its own.
PATH_QUESTION = ("steps", "tau", "epsilon", "confidence", "effort")

path_options = options(
    question_option(
        "--tau",
        metavar="LENGTH",
        help="In place of --steps, the threshold time, in which the chain mixes. The run is then compared with "
        "the stationary law.",
    ),
    question_option("--epsilon", type=float, help="The distance allowed from the ideal run.  [default: 0.01]"),
    question_option("--confidence", type=float, default=0.95, help="How sure a measured width must be."),
    question_option(
        "--effort", type=shared.COUNT, help="The work for each answer, in coordinate steps.  [default: 1e9]"
    ),
    shared.seed_option,
)


@commands.command(
    "bits",
    module="fixedwalk.questions.bits.api",
    summary="How many bits does a run need?",
    examples=["--body cube:8 --steps 100", "--chain mala:8 --goal estimates"],
)
@shared.walk_options
@shared.machine_options
@question_option(
    "--goal",
    type=click.Choice(["path", "estimates"]),
    default="path",
    help="Keep whole paths right, or only averages. The defaults for averages are those of bias.",
)
@question_option("--steps", metavar="LENGTH", help="The run's length, like 1e6 or 10*n^2.  [default: 1000]")
@path_options
@estimate_options
@question_option("--per-row", is_flag=True, help="Also find a width for each row and sampler.")
@click.option(
    "--workers", type=int, help="Threads. They do not change the result.  [default: all cores, or 1 with --chain]"
)
@output_options
def command(as_json: bool, plot: Path | None, seed: int, **settings: Any) -> None:
    """Find how many bits a run needs: proved, measured, and too few.

    The machine is a template, of which only the width varies. The options that bias has too, such as --length
    and --tolerance, are for --goal estimates.
    """
    from fixedwalk.questions.bits.api import required_bits
    from fixedwalk.support.cores import local_cores

    if settings["workers"] is None:
        # A user's step holds the interpreter, and may not be safe in threads.
        settings["workers"] = 1 if settings["chain"] and settings["goal"] == "path" else local_cores()
    own = {name: settings[name] for name in (*PATH_QUESTION, "goal", "per_row", "workers")}
    walk = shared.walk_from(settings)
    machine = shared.machine_from(settings)
    with progress_bar("searching") as progress:
        result = required_bits(walk, machine, rng=seed, progress=progress, **own, **estimates_from(settings))
    emit(result, as_json, plot)
