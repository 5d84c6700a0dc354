"""``fixedwalk audit``."""

from __future__ import annotations

import contextlib
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fixedwalk.cli.output import emit, output_options
from fixedwalk.cli.output_files import writable
from fixedwalk.cli.settings import COUNT
from fixedwalk.support.checks import Progress
from fixedwalk.support.errors import InputError

if TYPE_CHECKING:
    from fixedwalk.audits.result import Audit
    from fixedwalk.audits.streams.result import StreamsAudit

__all__ = ["command"]

_OF_ONE_STREAM = ("input_bits", "min_bits", "export", "chain", "body", "steps", "epsilon")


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


def _audit_streams(sources: tuple[str, ...], options: dict[str, Any], progress: Progress | None) -> StreamsAudit:
    from fixedwalk.audits.streams.api import audit_streams

    for name in _OF_ONE_STREAM:
        if options.pop(name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is for one stream; leave it out.")
    return audit_streams(list(sources) if len(sources) > 1 else sources[0], progress=progress, **options)


@click.command("audit", short_help="Test a random number generator: what is wrong, and how wrong.")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "--law",
    help="normal, uniform, or a law of SciPy's: 'gamma(2.5, scale=3)', 'randint(1, 7)'; or 'weights(1, 2, 1)'.  "
    "[default: uniform for integers, otherwise normal]",
)
@click.option("--interval", help="Which ends of the law may come, such as '(0,1]'.  [default: [0,1) for uniform]")
@click.option("--dtype", help="Type of raw binary: float32, uint64, bfloat16, ... Big-endian: '>float32'.")
@click.option("--range-bits", type=int, help="Bits that each integer holds, such as 31 for C's rand().")
@click.option("--fraction-bits", type=int, help="Read integers as fixed-point codes.")
@click.option("--column", help="A table's column, by name or number from 1; 'all' reads row by row.")
@click.option("--by", type=click.Choice(["columns", "rows"]), help="Audit a table's columns, or rows, as streams.")
@click.option(
    "--seeds",
    type=_seeds,
    metavar="N|A..B",
    help="Audit the streams that a function gives for these seeds, or N from 0.",
)
@click.option("--samples", type=COUNT, help="The most values to read from a source, such as 1e8.")
@click.option("--input-bits", type=int, help="Exact mode: enumerate a function of this many bits.")
@click.option("--false-alarm", type=float, default=1e-4, help="Chance of any finding in a healthy source.")
@click.option("--min-bits", type=float, help="Exit with status 1 below this many effective bits.")
@click.option(
    "--export",
    metavar="FILE",
    callback=_export_target,
    help="Write the bits that are really there; - is standard output.",
)
@click.option(
    "--chain", metavar="SPEC", help="Judge fitness by running FILE.py:NAME, mala:N or the like on the source."
)
@click.option("--body", metavar="SPEC", help="Judge fitness for a ball walk in cube:N, ball:N, simplex:N or a file.")
@click.option("--steps", type=COUNT, help="The steps of that chain or walk.")
@click.option("--epsilon", type=float, help="Its allowed distance from the ideal walk.  [default: 0.01]")
@click.option("--seed", "rng", type=int, default=0, help="Seeds the audit's own draws.")
@output_options
def command(sources: tuple[str, ...], as_json: bool, plot: Path | None, **options: Any) -> int:
    """Test a random number generator: what is wrong, how wrong, and whether it matters.

    SOURCE is a .npy, text or raw binary file, - for standard input, module:function, or the name of a
    built-in sampler. Several sources, --by or --seeds test streams that should be independent of each other.
    The exit status is 1 if a flaw is found.
    """
    from fixedwalk.audits.api import audit
    from fixedwalk.report.progress import progress_bar

    piped = options["export"] == "-"
    result: Audit | StreamsAudit
    with progress_bar("auditing") as progress:
        if len(sources) > 1 or options["by"] or options["seeds"] is not None:
            result = _audit_streams(sources, options, progress)
        else:
            del options["by"], options["seeds"]
            options["chain"] = _chain(options["chain"])
            options["export"] = sys.stdout.buffer if piped else options["export"]
            result = audit(sources[0], progress=progress, **options)
    sys.stdout.flush()
    with contextlib.redirect_stdout(sys.stderr if piped else sys.stdout):
        emit(result, as_json, plot)
    return 0 if result.passed else 1
