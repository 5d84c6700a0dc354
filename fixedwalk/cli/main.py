"""The entry point: find the command, and turn every expected failure into one line."""

from __future__ import annotations

import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

import click

from fixedwalk.support.errors import FixedwalkError
from fixedwalk.support.version import __version__

__all__ = ["main", "run"]

_COMMANDS = ("trace", "couple", "sample", "bits", "sweep", "audit", "chain", "regimes", "body")


class _Commands(click.Group):
    """Imports a command's module only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"fixedwalk.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="fixedwalk")
def _group() -> None:
    """Find how many bits, and how good a random number generator, a Markov chain needs."""


class _SayOnce(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger(record.name).removeHandler(self)
        print(f"fixedwalk: {record.getMessage()}", file=sys.stderr)


def _refuse(message: str) -> int:
    from fixedwalk.report.page import printable

    print(f"fixedwalk: {printable(' '.join(message.split()))}", file=sys.stderr)
    return 2


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 0 done, 1 a flaw found, 2 bad input."""
    compiling = logging.getLogger("fixedwalk.compiling")
    compiling.setLevel(logging.INFO)
    compiling.propagate = False
    compiling.handlers = [_SayOnce()]
    try:
        # click's own main would answer a closed pipe with status 1, which here means that an audit found a flaw.
        with _group.make_context("fixedwalk", list(sys.argv[1:] if arguments is None else arguments)) as context:
            return int(_group.invoke(context) or 0)
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        return 0
    except click.ClickException as error:
        return _refuse(f"{error.format_message()} See --help.")
    except FixedwalkError as error:
        return _refuse(str(error))
    except MemoryError:
        return _refuse("out of memory; ask for a smaller run.")
    except BrokenPipeError:
        return 141
    except OSError as error:
        return _refuse(f"{error}; check the path and the free space.")
    except KeyboardInterrupt:
        return 130


def main() -> None:
    """Run the command line and exit."""
    # Reports have Greek letters, which a redirected stream's default encoding may lack.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    status = run()
    if status > 128:
        # An ordinary exit would wait for worker threads, or try the closed pipe again.
        os._exit(status)
    sys.exit(status)
