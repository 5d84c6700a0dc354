"""The one reader of numeric tables: delimited text and ``.npy``.

`read_table` reads a whole file. To stream, pass `open_text` or `as_text` to `stream_table`, and turn each
`Chunk` into numbers with its `values`.
"""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TextIO

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from fixedwalk.files.cells import Expect, is_text
from fixedwalk.files.chunks import Chunk
from fixedwalk.files.layouts import Header, Layout, detect_layout
from fixedwalk.files.npy import read_npy
from fixedwalk.support.checks import check_memory, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.inputs import remember_input

__all__ = [
    "MAX_FILE_BYTES",
    "NumberTable",
    "as_text",
    "numbered_error",
    "open_binary",
    "open_text",
    "read_table",
    "stream_table",
    "text_blocks",
]

#: The largest file that is read whole. A stream has no limit.
MAX_FILE_BYTES = 2**30
_MAX_LINE = 2**24
_BLOCK = 2**20
#: What one exact entry takes in memory, roughly.
_EXACT_BYTES = 130


@dataclass(frozen=True, eq=False)
class NumberTable:
    """A file's numbers, as a (rows, columns) array, with the names of its columns and rows if it has any."""

    values: NDArray[Any]
    names: tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None
    #: Whether the first row is 0, 1, 2, …, and so may be a header.
    numbered: bool = False
    header: Header = field(default_factory=Header)
    #: The places in a row, from 0, of the numbers.
    places: tuple[int, ...] = ()
    #: The columns of text, by their places.
    texts: dict[int, list[str]] = field(default_factory=dict)


def numbered_error(source: str | os.PathLike[str]) -> InputError:
    """Return the refusal of a first row that may be data or a header."""
    return InputError(
        f"the first row of {source} is ambiguous, as pandas also names columns 0, 1, 2, …; "
        "delete it if it is a header, and otherwise write its 0 as 0.0."
    )


@contextmanager
def open_binary(path: str | os.PathLike[str], *, whole: bool = True) -> Iterator[IO[bytes]]:
    """Open a file to read. One that will be held `whole` must be within `MAX_FILE_BYTES`."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115 - errors in the caller's block are not ours to reword
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}; check the path.") from None
    with file:
        if whole and (size := os.fstat(file.fileno()).st_size) > MAX_FILE_BYTES:
            raise InputError(f"{path} has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}; give a smaller file.")
        if whole:
            remember_input(path)
        yield file


def as_text(file: IO[bytes]) -> TextIO:
    """Read bytes, such as ``sys.stdin.buffer``, as UTF-8 text with any kind of line ending."""
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")


@contextmanager
def open_text(path: str | os.PathLike[str], *, whole: bool = True) -> Iterator[TextIO]:
    """Open a text file to read. Pass ``whole=False`` to stream one of any size."""
    with open_binary(path, whole=whole) as file, as_text(file) as text:
        yield text


def text_blocks(file: TextIO, source: str) -> Iterator[tuple[int, list[str]]]:
    """Yield about a megabyte of whole lines at a time, each block with the number of its first line."""
    start = 1
    while block := file.read(_BLOCK):
        rest = file.readline(_MAX_LINE)
        lines = (block + rest).removesuffix("\n").split("\n")
        if len(rest) == _MAX_LINE:
            raise InputError(
                f"{source}, line {start + len(lines) - 1} is past the limit of {_MAX_LINE:,} characters; "
                "give text with one row to a line."
            )
        yield start, lines
        start += len(lines)


def stream_table(file: TextIO, source: str, *, expect: Expect = "any") -> tuple[Layout, Iterator[Chunk]]:
    """Return a text table's layout, and its rows in chunks of about a megabyte that are read on demand.

    Examples
    --------
    >>> layout, chunks = stream_table(io.StringIO("t;x\\n1;0,50\\n2;-1,25\\n"), "standard input")
    >>> chunk = next(chunks)
    >>> chunk.values(layout.column("x")).tolist()
    [0.5, -1.25]
    """
    blocks = text_blocks(file, source)
    _, head = next(blocks, (1, []))
    layout = detect_layout(head, source, expect=expect)
    first = (layout.first_line, head[layout.first_line - 1 :])
    return layout, (Chunk(layout, *block) for block in itertools.chain([first], blocks))


def _npy_table(path: str | os.PathLike[str], exact: bool) -> NumberTable:
    with open_binary(path) as file:
        values = read_npy(file, str(path), MAX_FILE_BYTES)
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{path} holds an array of shape {values.shape}; give a vector or a matrix.")
    values = values.reshape(len(values), -1)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"{path} has {values[row, column]} at [{row}, {column}]; give finite numbers.")
    if not exact:
        return NumberTable(values.astype(np.float64))
    check_memory(_EXACT_BYTES * values.size, f"reading {path} exactly", "give a smaller table")
    entries = (mpq(*value.as_integer_ratio()) for value in values.ravel().tolist())
    return NumberTable(np.fromiter(entries, object, values.size).reshape(values.shape))


def _labels(layout: Layout, texts: dict[int, list[str]]) -> tuple[str, ...] | None:
    """Return the rows' names: the column of text that repeats the header, wherever it is, or else the first."""
    for cells in texts.values():
        if layout.names and sorted(cells) == sorted(layout.names):
            return tuple(cells)
    return None if layout.labels is None else tuple(texts[layout.labels])


def _check_last_row(table: NumberTable, source: str) -> None:
    """Refuse a total under a name that is not known as one. Rows with no text often add up by chance."""
    values = table.values
    named = any(is_text(cells[-1]) for cells in table.texts.values())
    if not named or len(values) < 3 or values.shape[1] < 2 or not values[-1].any():
        return
    with np.errstate(all="ignore"):
        misses = np.abs(values[:-1].sum(axis=0) - values[-1])
        adds_up = (misses * 10**9 <= np.abs(values).max(axis=0)).all()
    if adds_up:
        raise InputError(f"the last row of {source} is the sum of the others; delete it, or move it up if it is data.")


def read_table(
    path: str | os.PathLike[str], *, exact: bool = False, expect: Expect = "any", keep_numbered: bool = False
) -> NumberTable:
    """Read a table of numbers from ``.npy``, or from text as programs and spreadsheets save it.

    Cells may be parted by commas, semicolons, tabs or spaces, and quoted. Titles, a header, columns of text,
    an index, comments and blank lines are passed over. What could be read in two ways is refused, with its line.

    Parameters
    ----------
    exact
        Return ``gmpy2.mpq`` entries, so that 0.1 is 1/10, in place of correctly rounded float64.
    expect
        "vector" if one row or column is wanted, and "matrix" if two columns or more. This only settles
        whether lines such as ``1,5`` hold one number or two; the caller checks the shape.
    keep_numbered
        Keep a first row 0, 1, 2, … that may be a header, for a caller who can tell by the shape.

    Returns
    -------
    NumberTable
        Its `values` always have two axes and at least one entry, all finite. A vector in ``.npy`` becomes a column.
    """
    if Path(path).suffix.lower() == ".npy":
        return _npy_table(path, exact)
    with open_text(path) as file:
        layout, chunks = stream_table(file, str(path), expect=expect)
        if unfilled := layout.header.unfilled:
            raise InputError(
                f"{path} has no numbers under {shown(unfilled[0])}; fill in or remove that column, "
                "or put # before a title."
            )
        if layout.numbered and not keep_numbered:
            raise numbered_error(path)

        parts: list[NDArray[Any]] = []
        texts: dict[int, list[str]] = {place: [] for place in layout.texts}
        entries = 0
        for chunk in chunks:
            parts.append(chunk.values(exact=exact))
            entries += parts[-1].size
            check_memory(entries * (_EXACT_BYTES if exact else 16), f"reading {path}", "give a smaller table")
            for place, column in texts.items():
                column += chunk.down(place)

    table = NumberTable(
        values=np.concatenate(parts),
        names=layout.names,
        labels=_labels(layout, texts),
        numbered=layout.numbered,
        header=layout.header,
        places=layout.columns,
        texts=texts,
    )
    _check_last_row(table, str(path))
    return table
