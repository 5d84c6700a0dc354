"""The entry point: find the command, and turn every expected failure into one line."""

from __future__ import annotations

import contextlib
import gc
import importlib
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence

import click

from fixedwalk.cli.output_files import output_files
from fixedwalk.report.wording import printable
from fixedwalk.support.errors import FixedwalkError
from fixedwalk.support.version import __version__

__all__ = ["main", "run"]

_COMMANDS = ("bias", "blame", "trace", "couple", "sample", "bits", "sweep", "audit", "chain", "regimes", "body")

#: Exit statuses. A command itself returns 0, or 1 for a negative verdict, and nothing else may end with 1.
_REFUSED = 2
_CRASHED = 70  # EX_SOFTWARE of sysexits.h
_INTERRUPTED = 130
_PIPE_CLOSED = 141

_CONTEXT = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100}


def _command(name: str) -> click.Command:
    command: click.Command = importlib.import_module(f"fixedwalk.cli.{name}").command
    return command


class _LazyCommands(click.Group):
    """Imports a command's module only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _COMMANDS else None


@click.group(cls=_LazyCommands, context_settings=_CONTEXT)
@click.version_option(__version__, prog_name="fixedwalk")
def _group() -> None:
    """Find how many bits, and how good a random number generator, a Markov chain needs.

    Each command has its own --help, with examples.
    """


class _FirstMessageOnly(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger(record.name).removeHandler(self)
        print(f"fixedwalk: {record.getMessage()}", file=sys.stderr)


def _refuse(message: str) -> int:
    print(f"fixedwalk: {printable(' '.join(message.split()))}", file=sys.stderr)
    return _REFUSED


def _announce_compiling() -> None:
    compiling = logging.getLogger("fixedwalk.compiling")
    compiling.setLevel(logging.INFO)
    compiling.propagate = False
    compiling.handlers = [_FirstMessageOnly()]


def _invoke(arguments: list[str]) -> int:
    # click's own main would answer a closed pipe with status 1.
    with output_files() as outputs:
        try:
            with _group.make_context("fixedwalk", arguments, obj=outputs) as context:
                return int(_group.invoke(context) or 0)
        except BrokenPipeError:
            # The reader of the report has gone, as `head` does. The run's files are still wanted.
            return _PIPE_CLOSED


def _usage_message(error: click.ClickException) -> str:
    """Finish click's sentence, and point to the help of the command that was called."""
    message = error.format_message()
    if not message.endswith((".", "?", "?)")):
        message += "."
    context = error.ctx if isinstance(error, click.UsageError) else None
    return f"{message} See {context.command_path} --help." if context else f"{message} See --help."


def _invoke_or_explain(arguments: list[str]) -> int:
    try:
        return _invoke(arguments)
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        return 0
    except click.ClickException as error:
        return _refuse(_usage_message(error))
    except FixedwalkError as error:
        return _refuse(str(error))
    except MemoryError:
        return _refuse("out of memory; ask for a smaller run.")
    except OSError as error:
        return _refuse(f"{error}; check the path and the free space.")
    except SystemExit as ending:
        return _refuse(f"your code called exit({ending.code!r}) during the run; make it return a value.")


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 0 done, 1 a negative verdict, 2 bad input, 70 a crash."""
    _announce_compiling()
    try:
        return _invoke_or_explain(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except BaseException:
        with contextlib.suppress(Exception):  # Standard error may be what failed.
            traceback.print_exc()
            print("fixedwalk: the command crashed, and gives no verdict.", file=sys.stderr)
        return _CRASHED
    finally:
        # A caller in Python goes on running, so its objects must be collected again.
        if arguments is not None:
            gc.unfreeze()


def main() -> None:
    """Run the command line and exit."""
    # Reports have Greek letters, which a redirected stream's default encoding may lack.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    status = run()
    if status in (_INTERRUPTED, _PIPE_CLOSED):
        # An ordinary exit would wait for worker threads, or try the closed pipe again.
        os._exit(status)
    sys.exit(status)
