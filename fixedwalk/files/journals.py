"""Files of JSON Lines to which one process adds results as they finish, so that a crash loses only the last."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from fixedwalk.files.output import check_file_name
from fixedwalk.support.errors import InputError
from fixedwalk.support.inputs import remember_input
from fixedwalk.support.version import FORMAT_VERSION

__all__ = ["DAMAGE", "add_line", "check_format_version", "open_for_adding"]

#: What parsing raises for JSON that is broken, or is not laid out as it should be.
DAMAGE = (ValueError, TypeError, KeyError, AttributeError, RecursionError)


def check_format_version(stored: Mapping[str, Any], path: Path) -> None:
    """Refuse what a later release stored in a layout that this one does not know."""
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} is from a later release: its format_version is {stored['format_version']}, "
            f"and this one reads up to {FORMAT_VERSION}; upgrade fixedwalk."
        )


def add_line(file: IO[bytes], line: Mapping[str, Any]) -> None:
    """Put a line on disk."""
    file.write(json.dumps(line, allow_nan=False).encode() + b"\n")
    file.flush()
    os.fsync(file.fileno())


def _lock(file: IO[bytes], path: Path, writer: str) -> None:
    if os.name != "posix":
        return
    import fcntl

    try:
        # Unlike flock, this lock is not inherited by an executor's forked workers, which may outlive us.
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise InputError(f"another {writer} is writing {path}; wait for it, or give another file.") from None


@contextmanager
def open_for_adding(path: str | os.PathLike[str], writer: str) -> Iterator[tuple[IO[bytes], Path]]:
    """Open or create a file, which no other `writer` may have open. No output may replace it afterwards."""
    target = check_file_name(path, (".jsonl", ".ndjson"))
    try:
        file = target.open("a+b")
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}; choose another path.") from None
    with file:
        _lock(file, target, writer)
        yield file, target
    remember_input(target)
