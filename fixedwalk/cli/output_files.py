"""The files that one command writes: each its own, none an input, and all or none of them."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from fixedwalk.files.output import all_or_none, check_writable, real_path
from fixedwalk.support.errors import InputError

__all__ = ["OutputFiles", "output_files", "writable"]

#: A file that is opened with any of these flags is no input.
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


def _same_file(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    try:
        return os.path.samefile(one, other)
    except (OSError, ValueError):
        return False


class OutputFiles:
    """The outputs that a command's options name. It is the ``obj`` of the command's click context."""

    def __init__(self, held: set[Path]) -> None:
        self._held = held
        self.paths: dict[str, Path] = {}

    def claim(self, option: str, path: Path) -> None:
        """Reserve a path for one option. From now on, reading that file ends the command."""
        for other_option, other in self.paths.items():
            if real_path(path) == real_path(other) or _same_file(path, other):
                raise InputError(f"{other_option} and {option} both name {path}; give each its own file.")
        self.paths[option] = path
        self._held.add(real_path(path))
        # No list of options could name every input: a user's chain may load its own data.
        if path.exists():
            sys.addaudithook(self._refuse_to_read)

    def _refuse_to_read(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open":
            return
        opened, _, flags = arguments
        if isinstance(opened, int) or flags & _WRITING:
            return
        for option, path in self.paths.items():
            if _same_file(opened, path):
                raise InputError(
                    f"{option} {path} would overwrite the input {os.fsdecode(opened)}; choose another path."
                )


@contextlib.contextmanager
def output_files() -> Iterator[OutputFiles]:
    """Yield the outputs of one command, which appear only if the block ends without error."""
    with all_or_none() as held:
        outputs = OutputFiles(held)
        try:
            yield outputs
        finally:
            outputs.paths.clear()


def writable(*suffixes: str) -> Callable[[click.Context, click.Parameter, str | None], Path | None]:
    """Return a click callback that claims an option's path, or refuses it before the run starts."""

    def claim(context: click.Context, parameter: click.Parameter, text: str | None) -> Path | None:
        if text is None:
            return None
        path = check_writable(text, suffixes)
        context.obj.claim(parameter.opts[0], path)
        return path

    return claim
