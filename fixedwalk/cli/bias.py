"""``fixedwalk bias``."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from fixedwalk.cli import commands
from fixedwalk.cli import settings as shared
from fixedwalk.cli.commands import options, question_option
from fixedwalk.cli.output import emit, output_options
from fixedwalk.report.progress import progress_bar
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.importing import load_object

__all__ = ["command", "estimate_options", "estimates_from", "question_from", "question_options"]

#: What a question about estimates has that one about paths lacks.
estimate_options = options(
    question_option("--warmup", type=shared.COUNT, help="Steps before the averages begin.  [default: until mixed]"),
    question_option("--tolerance", type=float, help="The bias allowed, in standard deviations.  [default: 0.05]"),
    question_option(
        "--quantity",
        "quantities",
        multiple=True,
        metavar="FILE.py:NAME",
        help="A function of the draws to average too. It may be given several times.",
    ),
    question_option(
        "--no-coordinates",
        "coordinates",
        flag_value=False,
        default=None,
        help="Judge only the functions of --quantity.",
    ),
)

question_options = options(
    question_option(
        "--steps", metavar="LENGTH", help="Steps to average over, like 1e4 or n^2.  [default: until mixed]"
    ),
    estimate_options,
    question_option("--confidence", type=float, default=0.95, help="How sure a verdict must be."),
    question_option("--effort", type=shared.COUNT, help="The work allowed for a verdict.  [default: 2e9 to 1e11]"),
    question_option("--chains", type=shared.COUNT, help="Take just so many pairs of runs.  [default: until decided]"),
    shared.reference_option,
    shared.seed_option,
    click.option("--workers", type=int, help="Threads. They do not change the result.  [default: all cores]"),
)


def estimates_from(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments for those of `estimate_options` that were given."""
    quantities = {}
    for spec in settings["quantities"]:
        name = spec.rpartition(":")[2]
        if name in quantities:
            raise InputError(f"--quantity names {shown(name)} twice; give each function a name of its own.")
        quantities[name] = load_object(spec)
        if not callable(quantities[name]):
            raise InputError(f"--quantity {spec} is no function; name one that takes draws and returns numbers.")
    given = {
        "warmup": settings["warmup"],
        "tolerance": settings["tolerance"],
        "quantities": quantities or None,
        "coordinates": settings["coordinates"],
    }
    return {name: value for name, value in given.items() if value is not None}


def question_from(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `check_question` that `question_options` describe."""
    return {
        **estimates_from(settings),
        **{name: settings[name] for name in ("steps", "confidence", "effort", "chains")},
    }


@commands.command(
    "bias",
    module="fixedwalk.questions.bias.api",
    summary="Is this format enough for a chain's estimates?",
    examples=["--chain model.py:chain", "--chain mala:8 --format bfloat16"],
)
@shared.walk_options
@shared.machine_options
@question_options
@output_options
def command(as_json: bool, plot: Path | None, seed: int, **settings: Any) -> int:
    """Tell whether a format spoils a chain's estimates.

    With neither --format nor --bits, each named format is judged. Otherwise the exit status is 1 unless the machine
    is enough.
    """
    from fixedwalk.questions.bias.api import bias, bias_by_format
    from fixedwalk.questions.runs import make_job

    walk, machine = shared.walk_from(settings), shared.machine_from(settings)
    running = {"rng": seed, "reference": settings["reference"], "workers": settings["workers"]}
    question = question_from(settings)
    if settings["format"] is None and settings["bits"] is None:
        with progress_bar("judging") as progress:
            table = bias_by_format(walk, machine, make_job(**running, progress=progress), **question)
        emit(table, as_json, plot)
        return 0

    with progress_bar("judging") as progress:
        found = bias(walk, machine, **running, progress=progress, **question)
    emit(found, as_json, plot)
    return int(found.verdict != "enough")
