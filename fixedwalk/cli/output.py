"""The options and the printing that all commands share."""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fixedwalk.cli.commands import options, output_option
from fixedwalk.cli.output_files import writable
from fixedwalk.files.output import whole_file

if TYPE_CHECKING:
    from fixedwalk.support.results import Result

__all__ = ["emit", "output_options"]

#: A report is laid out for at least so many columns.
_NARROWEST = 60

#: Adds ``as_json`` and ``plot`` to a command.
output_options = options(
    output_option("--json", "as_json", is_flag=True, help="Print strict JSON in place of tables."),
    output_option(
        "--plot",
        metavar="FILE",
        callback=writable(".png", ".svg", ".pdf"),
        help="Also draw the result, as .png, .svg or .pdf.",
    ),
)


def _print_for_terminal(result: Result) -> None:
    from fixedwalk.report.page import WIDTH

    columns = shutil.get_terminal_size().columns
    for line in result.page().lines(min(max(columns, _NARROWEST), WIDTH)):
        click.secho(line.text, bold=line.bold or None)


def emit(result: Result, as_json: bool, plot: Path | None) -> None:
    """Print a result to standard output, and save its plot if one was asked for."""
    if plot is not None:
        with whole_file(plot) as file:
            result.plot().savefig(file, format=plot.suffix[1:].lower())
    if as_json:
        click.echo(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    elif sys.stdout.isatty():
        _print_for_terminal(result)
    else:
        click.echo(str(result))
