"""The files that this process has read bodies, tables and code from, which no output may replace."""

from __future__ import annotations

import os

__all__ = ["input_name", "remember_input"]

_names: dict[tuple[int, ...], str] = {}


def _identity(status: os.stat_result) -> tuple[int, ...]:
    """Tell files apart as ``samefile`` does, but only until one is changed: a deleted file's inode is soon reused."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def remember_input(path: str | os.PathLike[str]) -> None:
    """Keep every later output from replacing a file, under any of its names."""
    _names[_identity(os.stat(path))] = str(path)


def input_name(status: os.stat_result) -> str | None:
    """Return the name under which a file was read, or None if it is no input."""
    return _names.get(_identity(status))
