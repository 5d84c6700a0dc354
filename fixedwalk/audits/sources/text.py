"""Values from a text table."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from fixedwalk.files.cells import is_numeric
from fixedwalk.files.chunks import Chunk
from fixedwalk.files.tables import as_text, stream_table
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError

__all__ = ["table_values", "text_chunks"]

_PLAIN_INTEGER = re.compile(r"-?[0-9]{1,20}")


def _check_first_row(first: Chunk) -> None:
    """Refuse a first row 0, 1, … unless it recurs. Dropping it might hide the one impossible value of a source."""
    layout = first.layout
    rows = zip(*map(first.down, layout.columns), strict=True)
    top = next(rows)
    if top not in rows:
        raise InputError(
            f"the first row of {layout.source} is ambiguous, as pandas also names columns 0, 1, 2, …; if it is a "
            "header, give ",
            Option("column", 0),
            " or delete it, and otherwise write its 0 as 0.0.",
        )


def _text_column(first: Chunk, column: str | int | None) -> int | None:
    """Return the index of the column to read, or None for all of them."""
    layout = first.layout
    if column is not None:
        return None if column == "all" else layout.column(column)
    if len(layout.columns) == 1:
        return None
    top = dataclasses.replace(first, lines=first.lines[:20])
    if len(top.cells(0)) < 2:
        return None

    numeric = [index for index in range(len(layout.columns)) if any(map(is_numeric, top.cells(index)))]
    if len(numeric) == 1:
        return numeric[0]
    named = f" ({shown(list(layout.names))})" if layout.names else ""
    raise InputError(
        f"{layout.source} has {len(layout.columns)} columns{named}; pick one with ",
        Option("column"),
        ", by name or by number from 1, or give ",
        Option("column", "all"),
        " to read row by row.",
    )


def _long_integers(chunk: Chunk, column: int | None) -> Any:
    """Return a chunk's numbers as Python's integers, or None if some are not whole."""
    numbers: Any = chunk.cells(column)
    if not all(map(_PLAIN_INTEGER.fullmatch, numbers)):
        numbers = chunk.values(column, exact=True).ravel()
        if any(number.denominator != 1 for number in numbers):
            return None
    integers = np.fromiter(map(int, numbers), object, len(numbers))
    return integers.reshape(-1, len(chunk.layout.columns)) if column is None else integers


def _needs_integers(chunk: Chunk, column: int | None, values: Any) -> bool:
    """Tell whether a chunk holds integers whose low bits `values`, which are float64, have lost."""
    if not 2**53 <= np.abs(values).max() <= 2**64:
        return False
    integers = _long_integers(chunk, column)
    # A spreadsheet keeps 15 digits, and what it saves has no low bits to keep.
    return integers is not None and any(abs(number) >= 2**53 and number % 10 for number in integers.flat)


def table_values(chunks: Iterable[Chunk], column: int | None) -> Iterator[Any]:
    """Yield the numbers of a text table's chunks. Integers that a float64 would round keep all their digits."""
    whole = None
    for chunk in chunks:
        values = chunk.values(column, finite=False)
        if whole is None and values.size:
            whole = _needs_integers(chunk, column, values)
        if whole and (values := _long_integers(chunk, column)) is None:
            raise InputError(
                f"{chunk.layout.source} starts with integers and has other numbers after line {chunk.start}; "
                "keep to one kind."
            )
        yield values


def text_chunks(file: IO[bytes], name: str, column: str | int | None) -> Iterator[Any]:
    """Yield the numbers of a table's column, or of all its rows in turn."""
    text: Any = as_text(file)
    try:
        layout, chunks = stream_table(text, name)
        first = next(chunks)
        index: int | None
        if layout.numbered and str(column) == "0":  # Places count from 1, so this can only be a name.
            first = Chunk(layout, first.start + 1, first.lines[1:])
            index = 0
        else:
            index = _text_column(first, column)
            if layout.numbered:
                _check_first_row(first)
        yield from map(np.ravel, table_values(itertools.chain([first], chunks), index))
    finally:
        # The file is the caller's to close.
        with contextlib.suppress(ValueError):
            text.detach()
