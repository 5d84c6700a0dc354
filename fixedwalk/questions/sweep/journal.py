"""The JSON Lines file in which a sweep records each point as it finishes.

The first line is a `JournalHeader`. Each later one is ``{"point": index, "record": {...}}``, with ``"forced": true``
if it was added by force. A point that appears twice was tried again, and its last line counts.
"""

from __future__ import annotations

import codecs
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from fixedwalk.files.journals import DAMAGE, add_line, check_format_version, open_for_adding
from fixedwalk.support.errors import InputError
from fixedwalk.support.version import FORMAT_VERSION, __version__

__all__ = [
    "Journal",
    "JournalContents",
    "JournalHeader",
    "checked_record",
    "open_journal",
    "read_journal",
]

_OPENING = b'{"fixedwalk": "sweep"'


def _require(value: Any, kind: Any) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{type(value).__name__} is not {kind}")


def _require_cells(cells: Any) -> None:
    for cell in cells:
        _require(cell, str | int | float | None)


def checked_record(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a stored record if it is flat, and otherwise raise one of `DAMAGE`."""
    _require_cells(record.values())
    return record


@dataclass(frozen=True, kw_only=True)
class JournalHeader:
    """Which sweep a file holds. The first release wrote only the fields down to `settings_digest`.

    Attributes
    ----------
    measure, grid
        The label of the measure, and those that each setting takes.
    measure_digest, settings_digest
        Their fingerprints.
    points, labels_digest
        How many points there are, and a digest of their labels in order.
    """

    format_version: int = FORMAT_VERSION
    version: str = __version__
    measure: str
    grid: Mapping[str, Sequence[Any]]
    seed: int
    measure_digest: str | None = None
    settings_digest: str | None = None
    points: int | None = None
    labels_digest: str | None = None

    def __post_init__(self) -> None:
        _require(self.version, str)
        _require(self.measure, str)
        _require(self.seed, int)
        _require(self.points, int | None)
        for cells in self.grid.values():
            _require(cells, list)
            _require_cells(cells)


@dataclass
class JournalContents:
    """What a file holds. `header` is None if a crash came before the end of its first line."""

    header: JournalHeader | None = None
    records: dict[int, Mapping[str, Any]] = field(default_factory=dict)
    #: Whether any record was added although the measure or the settings had changed.
    forced: bool = False
    #: Where the last whole line ends. Anything after it was cut short by a crash.
    end: int = 0
    ends_in_newline: bool = True


def _add_line(contents: JournalContents, line: bytes, path: Path) -> None:
    stored = json.loads(line)
    if contents.header is None:
        check_format_version(stored, path)
        names = [item.name for item in dataclasses.fields(JournalHeader)]
        contents.header = JournalHeader(**{name: stored[name] for name in names if name in stored})
        return
    index, count = stored["point"], contents.header.points
    _require(index, int)
    if index < 0 or (count is not None and index >= count):
        raise ValueError("there is no such point")
    contents.records[index] = checked_record(stored["record"])
    contents.forced |= "forced" in stored


def read_journal(file: IO[bytes], path: Path) -> JournalContents:
    """Read a sweep's file from its start."""
    file.seek(0)
    opening = file.read(len(codecs.BOM_UTF8 + _OPENING)).removeprefix(codecs.BOM_UTF8)
    if not _OPENING.startswith(opening[: len(_OPENING)]):
        raise InputError(f"{path} is not a sweep's file; give one that a sweep wrote, or a new name to write to.")

    file.seek(0)
    contents = JournalContents()
    for number, line in enumerate(file, 1):
        try:
            if line.strip():
                _add_line(contents, line, path)
        except InputError:
            raise
        except DAMAGE:
            if not line.endswith(b"\n"):
                break
            if number == 1:
                raise InputError(f"{path} has a damaged first line; give another name, or remove the file.") from None
            raise InputError(f"{path}, line {number} is damaged; delete that line, which loses one point.") from None
        contents.end += len(line)
        contents.ends_in_newline = line.endswith(b"\n")
    return contents


class Journal:
    """A sweep's file, open for adding points. `stored` is what it held when it was opened."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file = file
        self.path = path
        self.stored = read_journal(file, path)

    def begin(self, header: JournalHeader) -> None:
        """Drop a line that a crash cut short, and write the header if there is none. Until now, nothing is written."""
        self._file.truncate(self.stored.end)
        if not self.stored.ends_in_newline:
            self._file.write(b"\n")
        if self.stored.header is None:
            add_line(self._file, {"fixedwalk": "sweep", **vars(header)})

    def add(self, index: int, record: Mapping[str, Any], *, forced: bool) -> None:
        """Put a finished point on disk."""
        line = {"point": index, "record": record}
        add_line(self._file, {**line, "forced": True} if forced else line)


@contextmanager
def open_journal(path: str | os.PathLike[str]) -> Iterator[Journal]:
    """Open or create a sweep's file, which no other sweep may have open. No output may replace it afterwards."""
    with open_for_adding(path, "sweep") as opened:
        yield Journal(*opened)
