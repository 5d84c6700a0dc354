"""``fixedwalk audit``."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Any

import click

from fixedwalk.cli.output import emit, output_options
from fixedwalk.cli.output_files import writable
from fixedwalk.cli.settings import COUNT

__all__ = ["command"]


def _export_target(context: click.Context, parameter: click.Parameter, text: str | None) -> Path | str | None:
    return text if text == "-" else writable()(context, parameter, text)


@click.command("audit", short_help="Test a random number generator: what is wrong, and how wrong.")
@click.argument("source")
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
@click.option("--samples", type=COUNT, help="The most values to read, such as 1e8.")
@click.option("--input-bits", type=int, help="Exact mode: enumerate a function of this many bits.")
@click.option("--false-alarm", type=float, default=1e-4, help="Chance of any finding in a healthy source.")
@click.option("--min-bits", type=float, help="Exit with status 1 below this many effective bits.")
@click.option(
    "--export",
    metavar="FILE",
    callback=_export_target,
    help="Write the bits that are really there; - is standard output.",
)
@click.option("--body", metavar="SPEC", help="Judge fitness for a ball walk in cube:N, ball:N, simplex:N or a file.")
@click.option("--steps", type=COUNT, help="The steps of that walk.")
@click.option("--epsilon", type=float, help="Its allowed distance from the ideal walk.  [default: 0.01]")
@click.option("--seed", "rng", type=int, default=0, help="Seeds the audit's own draws.")
@output_options
def command(source: str, export: Path | str | None, as_json: bool, plot: Path | None, **options: Any) -> int:
    """Test a random number generator: what is wrong, how wrong, and whether it matters.

    SOURCE is a .npy, text or raw binary file, - for standard input, module:function, or the name of a
    built-in sampler. The exit status is 1 if a flaw is found.
    """
    from fixedwalk.audits.api import audit
    from fixedwalk.report.progress import progress_bar

    piped = export == "-"
    with progress_bar("auditing") as progress:
        result = audit(source, export=sys.stdout.buffer if piped else export, progress=progress, **options)
    sys.stdout.flush()
    with contextlib.redirect_stdout(sys.stderr if piped else sys.stdout):
        emit(result, as_json, plot)
    return 0 if result.passed else 1
