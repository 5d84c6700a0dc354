"""``fixedwalk sweep``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from fixedwalk.cli import commands
from fixedwalk.cli import settings as shared
from fixedwalk.cli.bits import PATH_QUESTION, path_options
from fixedwalk.cli.commands import chain_option, output_option, question_option
from fixedwalk.cli.output import emit, output_options
from fixedwalk.cli.output_files import writable
from fixedwalk.support.checks import check_real, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.importing import load_object
from fixedwalk.support.progress import progress_bar

if TYPE_CHECKING:
    from fixedwalk.questions.sweep.result import Sweep

__all__ = ["command"]

#: The options that say what to do with a sweep's records, and so may go with ``--read``.
_REPORTING = ("read", "csv", "as_json", "plot")


def _dimensions(text: str, most: int) -> list[int]:
    """Read a list like ``2,3,10``, in which ``4..32`` doubles from 4 to 32."""
    found: set[int] = set()
    for part in re.split(r"[,;\s]+", text.strip().rstrip(",")):
        match = re.fullmatch(r"([0-9]{1,18})(?:\.\.([0-9]{1,18}))?", part)
        if match is None:
            raise InputError(f"--dims {shown(text)} is no list of dimensions; write one like 2,4,8 or 2..1024.")
        first = int(match[1])
        last = int(match[2] or first)
        if not 1 <= first <= last <= most:
            raise InputError(f"--dims {part} is not allowed; give dimensions from 1 to {most:,}, the lesser first.")
        doublings = (last // first).bit_length()
        found.update(first << k for k in range(doublings))
        found.add(last)
    return sorted(found)


def _chain_maker(spec: str) -> Any:
    """Return the function from a dimension to a chain that ``--chain`` names."""
    from fixedwalk.cli.chain_specs import chain_from
    from fixedwalk.questions.sweep.measures import FAMILIES

    name, _, family = spec.partition(":")
    if name.endswith("hit-and-run") and family in ("", *FAMILIES):
        prefix = f"{name}:{family or 'cube'}"
    elif not family:
        chain_from(name, None)  # An unknown name is refused as it was typed.
        prefix = name
    else:
        maker = load_object(spec)
        if not callable(maker):
            raise InputError(f"{spec} is no function; name one that takes a dimension and returns a Chain.")
        return maker
    return lambda dimension: chain_from(f"{prefix}:{dimension}", None)


def _walk_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the grid's settings for a chain in every dimension."""
    from fixedwalk.questions.sweep.measures import FAMILIES

    if settings["chain"] is not None:
        if any(settings[name] is not None for name in ("body", "radius", "start")):
            raise InputError(
                "--body, --radius and --start are for the ball walk, which --chain replaces; give one or the other."
            )
        return {"walk": _chain_maker(settings["chain"])}

    body = settings["body"]
    if body not in (None, *FAMILIES):
        raise InputError(f"--body {shown(body)} is no family; give {', '.join(FAMILIES)}, and sizes in --dims.")
    radius = None if settings["radius"] is None else check_real("radius", settings["radius"], above=0)
    return {"body": body or "cube", "radius": radius, "start": settings["start"] or "spread"}


def _grid(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the grid that the options describe. What is wrong at every point is said before any work."""
    from fixedwalk.ballwalk.bodies.shapes import MAX_DIMENSION
    from fixedwalk.questions.bits.question import DEFAULT_EFFORT, DEFAULT_EPSILON, check_path_question
    from fixedwalk.questions.runs import kind_of
    from fixedwalk.questions.sweep.measures import walk_at

    dimensions = _dimensions(settings["dims"], MAX_DIMENSION)
    question = {name: settings[name] for name in PATH_QUESTION}
    # The defaults are spelled out, so that a stored sweep says what it asked.
    question["epsilon"] = DEFAULT_EPSILON if question["epsilon"] is None else question["epsilon"]
    question["effort"] = int(DEFAULT_EFFORT) if question["effort"] is None else question["effort"]
    if question["steps"] is None and question["tau"] is None:
        question["steps"] = "n^2"
    for dimension in dimensions:
        check_path_question(dimension, **question)

    walk_settings = _walk_settings(settings)
    machine = shared.machine_from(settings)
    kind_of(walk_at({**walk_settings, "dimension": dimensions[0]})).engine(machine)
    grid = {"dimension": dimensions, **walk_settings, "machine": machine, **question}
    return {name: value for name, value in grid.items() if value is not None}


def _run(context: click.Context, settings: Mapping[str, Any]) -> Sweep:
    from fixedwalk.questions.sweep.api import sweep

    if settings["out"] is not None:
        context.obj.claim("--out", Path(settings["out"]))
    grid = _grid(settings)
    with progress_bar("dimensions") as progress:
        result = sweep(
            grid=grid,
            out=settings["out"],
            resume=settings["resume"],
            force_resume=settings["force_resume"],
            executor=settings["scheduler"],
            workers=settings["workers"],
            rng=settings["seed"],
            progress=progress,
        )
    if not result.successes:
        raise InputError(result.failures[0]["error"])
    return result


def _read(context: click.Context, path: str) -> Sweep:
    from fixedwalk.questions.sweep.reading import read_sweep

    for parameter in context.command.params:
        given = context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE
        if given and parameter.name not in _REPORTING:
            raise InputError(f"--read runs nothing, so {parameter.opts[0]} would have no effect; leave it out.")
    return read_sweep(path)


@commands.command(
    "sweep",
    module="fixedwalk.questions.sweep.api",
    summary="How do the bits needed grow with the dimension?",
    examples=["--dims 2..64 --plot bits.png"],
)
@chain_option("--body", metavar="FAMILY", help="cube, ball or simplex.  [default: cube]")
@chain_option(
    "--chain", metavar="SPEC", help="A shipped chain, or FILE.py:NAME, a function from a dimension to a chain."
)
@chain_option("--dims", default="2..1024", help="Dimensions, like 2,4,8. A..B doubles from A to B.")
@chain_option("--radius", type=float, help="The radius of a step.  [default: inradius/sqrt(n)]")
@chain_option("--start", type=click.Choice(["spread", "center"]), help="Where the walks begin.  [default: spread]")
@shared.machine_options
@question_option("--steps", metavar="LENGTH", help="The run's length, like 1e6 or 10*n^2.  [default: n^2]")
@path_options
@output_option("--out", metavar="FILE.jsonl", help="Record each point as it finishes. The same command resumes.")
@output_option("--resume", is_flag=True, help="Resume from --out with your own code, whose data must be unchanged.")
@output_option("--force-resume", is_flag=True, help="Resume although your function or a setting's file has changed.")
@output_option("--read", metavar="FILE", help="Run nothing, and report on a stored sweep, finished or not.")
@output_option("--csv", metavar="FILE", callback=writable(), help="Also write the records as CSV.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--workers", type=int, help="Local processes. They do not change the result.  [default: all cores]")
@output_options
@click.pass_context
def command(
    context: click.Context, /, as_json: bool, plot: Path | None, csv: Path | None, read: str | None, **settings: Any
) -> None:
    """Show how the bits needed grow with the dimension."""
    result = _run(context, settings) if read is None else _read(context, read)
    if csv is not None:
        result.to_csv(csv)
    emit(result, as_json, plot)
