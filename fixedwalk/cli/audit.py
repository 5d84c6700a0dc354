"""``fixedwalk audit``."""

from __future__ import annotations

import contextlib
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fixedwalk.cli import commands
from fixedwalk.cli import settings as shared
from fixedwalk.cli.commands import output_option, question_option
from fixedwalk.cli.output import emit, output_options
from fixedwalk.cli.output_files import writable
from fixedwalk.support.checks import Progress
from fixedwalk.support.errors import InputError

if TYPE_CHECKING:
    from fixedwalk.audits.result import Audit
    from fixedwalk.audits.streams.result import StreamsAudit

__all__ = ["command"]

_OF_ONE_STREAM = ("input_bits", "min_bits", "report", "stop_at_flaw", "export", "chain", "body", "steps", "epsilon")
#: An audit of standard input that may read more values than this reports at each doubling unasked.
_LONG = 10**8

_source_option = commands.section("The source")
_streams_option = commands.section("Many streams")
_fitness_option = commands.section("Is it good enough for a run")


def _export_target(context: click.Context, parameter: click.Parameter, text: str | None) -> Path | str | None:
    return text if text == "-" else writable()(context, parameter, text)


def _seeds(text: str) -> range:
    if not (ends := re.fullmatch(r"(?:([0-9]{1,30})\.\.)?([0-9]{1,30})", text)):
        raise click.BadParameter("give a count such as 1000, or the first and the last seed as 1..1000.")
    return range(int(ends[1]), int(ends[2]) + 1) if ends[1] else range(int(ends[2]))


def _chain(spec: str | None) -> Any:
    if spec is None:
        return None
    from fixedwalk.cli.chain_specs import chain_from

    return chain_from(spec, None)


def _report(so_far: Audit) -> None:
    from fixedwalk.report.audit import interim_line

    click.echo(interim_line(so_far), err=True)


def _audit_streams(sources: tuple[str, ...], options: dict[str, Any], progress: Progress | None) -> StreamsAudit:
    from fixedwalk.audits.streams.api import audit_streams

    for name in _OF_ONE_STREAM:
        if (given := options.pop(name)) is not None and given is not False:
            raise InputError(f"--{name.replace('_', '-')} is for one stream; leave it out.")
    return audit_streams(list(sources) if len(sources) > 1 else sources[0], progress=progress, **options)


@commands.command(
    "audit",
    module="fixedwalk.audits.api",
    summary="What is wrong with a random number generator, and how wrong?",
    examples=["values.npy --law normal", "box-muller:12 --body cube:16 --steps 1e4"],
)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@_source_option(
    "--law",
    help="normal, uniform, or a law of SciPy's: 'gamma(2.5, scale=3)', 'randint(1, 7)'; or 'weights(1, 2, 1)'.  "
    "[default: uniform for integers, otherwise normal]",
)
@_source_option("--interval", help="Which ends of the law may come, such as '(0,1]'.  [default: [0,1) for uniform]")
@_source_option("--dtype", help="Type of raw binary: float32, uint64, bfloat16, ... Big-endian: '>float32'.")
@_source_option("--range-bits", type=int, help="Bits that each integer holds, such as 31 for C's rand().")
@_source_option("--fraction-bits", type=int, help="Read integers as fixed-point codes.")
@_source_option("--column", help="A table's column, by name or number from 1; 'all' reads row by row.")
@_streams_option("--by", type=click.Choice(["columns", "rows"]), help="Audit a table's columns, or rows, as streams.")
@_streams_option(
    "--seeds",
    type=_seeds,
    metavar="N|A..B",
    help="Audit the streams that a function gives for these seeds, or N from 0.",
)
@_source_option("--samples", type=shared.COUNT, help="The most values to read from a source, such as 1e8.")
@_source_option("--input-bits", type=int, help="Exact mode: enumerate a function of this many bits.")
@question_option("--false-alarm", type=float, default=1e-4, help="Chance of any finding in a healthy source.")
@question_option("--min-bits", type=float, help="Exit with status 1 unless this many bits are confirmed.")
@question_option("--stop-at-flaw", is_flag=True, help="Stop at the first doubling of the values that shows a flaw.")
@output_option(
    "--report/--no-report",
    default=None,
    help="Write the verdict so far to standard error at each doubling.  [default: for - with --samples over 1e8]",
)
@output_option(
    "--export",
    metavar="FILE",
    callback=_export_target,
    help="Write the bits that are really there; - is standard output.",
)
@_fitness_option(
    "--chain", metavar="SPEC", help="Judge fitness by running FILE.py:NAME, mala:N or the like on the source."
)
@_fitness_option("--body", metavar="SPEC", help="Judge fitness for a ball walk in cube:N, ball:N, simplex:N or a file.")
@_fitness_option("--steps", type=shared.COUNT, help="The steps of that chain or walk.")
@_fitness_option("--epsilon", type=float, help="The walk's allowed distance from the ideal one.  [default: 0.01]")
@click.option("--seed", "rng", type=shared.SEED, metavar="N", default=0, help="Seeds the audit's own draws.")
@output_options
def command(sources: tuple[str, ...], as_json: bool, plot: Path | None, **options: Any) -> int:
    """Test a random number generator: what is wrong, how wrong, and whether it matters.

    SOURCE is a .npy, text or raw binary file, - for standard input, module:function, or the name of a
    built-in sampler. Several sources, --by or --seeds test streams that should be independent of each other.
    The exit status is 1 if a flaw is found.
    """
    from fixedwalk.audits.api import audit
    from fixedwalk.support.progress import progress_bar

    piped = options["export"] == "-"
    result: Audit | StreamsAudit
    many = len(sources) > 1 or options["by"] or options["seeds"] is not None
    if options["report"] is None:
        options["report"] = not many and sources == ("-",) and (options["samples"] or 0) > _LONG
    with progress_bar("auditing", False if options["report"] else None) as progress:
        if many:
            result = _audit_streams(sources, options, progress)
        else:
            del options["by"], options["seeds"]
            options["report"] = _report if options["report"] else None
            options["chain"] = _chain(options["chain"])
            options["export"] = sys.stdout.buffer if piped else options["export"]
            result = audit(sources[0], progress=progress, **options)
    sys.stdout.flush()
    with contextlib.redirect_stdout(sys.stderr if piped else sys.stdout):
        emit(result, as_json, plot)
    return 0 if result.passed else 1
