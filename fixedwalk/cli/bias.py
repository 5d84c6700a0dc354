"""``fixedwalk bias``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from fixedwalk.cli import commands
from fixedwalk.cli import settings as shared
from fixedwalk.cli.commands import options, question_option
from fixedwalk.cli.output import emit, output_options
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.importing import load_object
from fixedwalk.support.progress import progress_bar

__all__ = ["command", "estimate_options", "estimates_from", "question_from", "question_options"]

#: What a question about estimates has that one about paths lacks.
estimate_options = options(
    question_option("--length", metavar="LENGTH", help="The steps of the real run, like 1e9.  [default: 100000]"),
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
    question_option(
        "--derived", multiple=True, metavar="FILE.py:NAME", help="A function of the quantities' means to judge too."
    ),
    question_option(
        "--against",
        multiple=True,
        metavar="TRUTH",
        help="A reference chain, given as to --chain; or NAME=VALUE for each known mean.  [default: the ideal chain]",
    ),
    click.option("--seconds", type=float, help="Give the result so far after this time."),
    click.option("--out", metavar="FILE.jsonl", help="Keep the runs in this file, and use those that it has."),
    click.option("--scheduler", "executor", metavar="ADDRESS", help="Take the runs on this Dask cluster."),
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


def _functions(option: str, specs: Sequence[str], arguments: str) -> dict[str, Any] | None:
    functions = {}
    for spec in specs:
        name = spec.rpartition(":")[2]
        if name in functions:
            raise InputError(f"{option} names {shown(name)} twice; give each function a name of its own.")
        functions[name] = load_object(spec)
        if not callable(functions[name]):
            raise InputError(f"{option} {spec} is no function; name one that takes {arguments} and returns numbers.")
    return functions or None


def _truth(specs: Sequence[str]) -> Any:
    from fixedwalk.cli.chain_specs import chain_from

    if len(specs) == 1 and "=" not in specs[0].rpartition(":")[2]:
        return chain_from(specs[0], None)
    try:
        return {name.strip(): float(value) for name, _, value in (spec.rpartition("=") for spec in specs)} or None
    except ValueError:
        raise InputError("--against takes one chain, or known values like energy=-1.4531.") from None


def estimates_from(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments for those of `estimate_options` that were given."""
    given = {
        **{x: settings[x] for x in ("length", "warmup", "tolerance", "coordinates", "seconds", "out", "executor")},
        "quantities": _functions("--quantity", settings["quantities"], "draws"),
        "derived": _functions("--derived", settings["derived"], "means"),
        "against": _truth(settings["against"]),
    }
    return {name: value for name, value in given.items() if value is not None}


def question_from(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `bias` that `question_options` describe."""
    return {
        **estimates_from(settings),
        **{name: settings[name] for name in ("steps", "confidence", "effort", "chains", "reference", "workers")},
    }


@commands.command(
    "bias",
    module="fixedwalk.questions.bias.api",
    summary="Is this format enough for a chain's estimates?",
    examples=["--chain model.py:chain", "--chain mala:8 --format bfloat16"],
)
@shared.walk_options
@shared.machine_options
@shared.native_options
@question_options
@output_options
def command(as_json: bool, plot: Path | None, seed: int, **settings: Any) -> int:
    """Tell whether a format spoils a chain's estimates.

    With no --format, --bits or --native, the step is judged as it is written, and then in each named format. Otherwise
    the exit status is 1 unless the machine is enough.
    """
    from fixedwalk.questions.bias.api import bias, bias_by_format

    walk, machine = shared.walk_from(settings), shared.machine_or_native_from(settings)
    by_format = not settings["native"] and all(settings[name] is None for name in ("format", "bits", "device"))
    with progress_bar("judging") as progress:
        ask: Any = bias_by_format if by_format else bias
        found = ask(walk, machine, rng=seed, progress=progress, **question_from(settings))
    emit(found, as_json, plot)
    return int(not by_format and found.verdict != "enough")
