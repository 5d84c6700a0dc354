"""Lines of text as cells: what parts them, what kind each is, and which mark their decimals have."""

from __future__ import annotations

import csv
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

from fixedwalk.files.numerals import is_number
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = [
    "Expect",
    "Line",
    "counts_up",
    "decimal_mark",
    "find_delimiter",
    "is_numeric",
    "is_text",
    "split_cells",
    "split_lines",
]

#: What the caller knows of the shape. It settles whether ``1,5`` is one number or two.
Expect: TypeAlias = Literal["any", "vector", "matrix"]
#: A line's number, counted from 1, and its cells.
Line: TypeAlias = tuple[int, list[str]]

# A spreadsheet's error values, such as #N/A and #DIV/0!, are faulty cells and not comments.
_COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])|%|//)")
_SPACED = re.compile(r'"([^"]*)"|(\S+)')
_COMMA_DECIMAL = re.compile(r"[-+−]?[0-9]+(?:,[0-9]+)?(?:[eE][-+]?[0-9]+)?%?")
_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_TEXT = re.compile(
    r"""
    [\W\s]* [^\W\d] (?![.,]\d)          # a letter comes before any digit, and is no mistyped 0 as in O.5
    | \d+ [-_.)] \s? [^\W\d]{2}         # 3-PGA, or 1. face
    | \d{1,4} ([-/.]) \d\d? \1 \d{2,4}  # a date
    | \d\d? : \d\d                      # a time
    | [<>=≤≥]+ $                        # a relation
    """,
    re.VERBOSE,
)
_STANDS_FOR_NUMBER = re.compile(
    r"NA|N/A|n/a|NULL|null|None|(?i:true|false)|\#.+|=[^<>=].*|-?(?:pi|(?:sqrt|exp|log|ln|sin|cos)\([-\d].*)"
)


@functools.cache
def _dialect(delimiter: str) -> Any:
    """Return the csv module's settings. Making them takes longer than reading a short line."""
    return csv.reader([], delimiter=delimiter, skipinitialspace=True).dialect


def split_cells(line: str, delimiter: str | None) -> list[str]:
    """Return a line's cells, less any empty ones at its end. A delimiter of None is white space."""
    if '"' not in line:
        cells = line.split(delimiter)
    elif delimiter is None:
        cells = [quoted or bare for quoted, bare in _SPACED.findall(line)]
    else:
        try:
            cells = next(csv.reader([line.strip("\r\n")], _dialect(delimiter)))
        except csv.Error:
            cells = [line]
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def split_lines(lines: Iterable[str], delimiter: str | None, start: int = 1) -> Iterator[Line]:
    """Yield the lines that are neither blank nor comments. The first has the number `start`."""
    for number, line in enumerate(lines, start):
        if not _COMMENT.match(line) and (cells := split_cells(line, delimiter)):
            yield number, cells


def is_numeric(cell: str) -> bool:
    """Say whether a cell is a number, with either decimal mark."""
    return is_number(cell) or (not cell.endswith(",") and is_number(cell.replace(",", ".")))


def is_text(cell: str) -> bool:
    """Tell a name or a note from a number, and from what may be meant as one: ``n/a``, ``5 kg`` or ``=A1``."""
    return bool(_TEXT.match(cell)) and not is_numeric(cell) and not _STANDS_FOR_NUMBER.fullmatch(cell)


def counts_up(cells: Sequence[str]) -> bool:
    """Say whether cells merely count from 0 or from 1."""
    return any(all(cell == str(k) for k, cell in enumerate(cells, first)) for first in (0, 1))


def decimal_mark(rows: Iterable[Line], delimiter: str | None, source: str) -> str:
    """Return the decimal mark that the rows use, or "" if none. Refuse one that may group thousands."""
    # The first line and cell with each mark, and the marks that surely stand before decimals.
    first: dict[str, tuple[int, str]] = {}
    certain = {","} if delimiter == ";" else {"."}
    for number, cells in rows:
        for cell in cells:
            mark = "," if "," in cell else "."
            is_settled = mark in first and mark in certain
            if mark in cell and not is_settled and is_numeric(cell):
                first.setdefault(mark, (number, cell))
                if not _THOUSANDS.fullmatch(cell):
                    certain.add(mark)
    if len(first) == 2:
        (line, cell), (other_line, other_cell) = first.values()
        raise InputError(
            f"{source} mixes commas and points in numbers: {shown(cell)} on line {line} and {shown(other_cell)} on "
            f"line {other_line}; use one decimal mark and no thousands separators."
        )
    for mark, (number, cell) in first.items():
        if mark not in certain:
            raise InputError(
                f"{source}, line {number}: {shown(cell)} is ambiguous, as {mark!r} may mark decimals or "
                "thousands; save with commas between cells, decimal points and no thousands separators."
            )
    return next(iter(first), "")


def _commas_are_decimal(lines: Sequence[str], expect: Expect, source: str) -> bool:
    """Decide whether lines such as ``1,5`` hold one number each."""
    rows = list(split_lines(lines, ";"))
    start = next((i for i, (_, cells) in enumerate(rows) if is_numeric(cells[0])), len(rows))
    values = [cells[0] for _, cells in rows[start:]]
    if expect == "matrix" or not values or not all(map(_COMMA_DECIMAL.fullmatch, values)):
        return False

    above = split_cells(lines[rows[start - 1][0] - 1], ",") if start else []
    if above and above[0] and not is_text(above[0]):
        return False
    # No comma, a zero that pads a digit, or a negative zero: no pair of whole numbers is written so.
    if any(re.search(r"^[^,]*$|,0[0-9]|^-0,", value) for value in values):
        return True
    if len(above) == 2 or len(values) == 1:
        return False

    # One column is needed, so pairs are out of the question unless they are an index and a value.
    indexed = counts_up([value.partition(",")[0] for value in values]) and len(values) > 2
    if expect == "vector" and not indexed:
        return True
    raise InputError(
        f"{source}, line {rows[start][0]}: {shown(values[0])} is ambiguous, as the comma may mark decimals "
        "or part two columns; write decimal points, or add a header row that names the two columns."
    )


def _parts_cleanly(lines: Sequence[str], delimiter: str) -> bool:
    """Say whether a delimiter parts every line into numbers and text."""
    for line in lines:
        cells = list(filter(None, split_cells(line, delimiter)))
        if len(cells) < 2 or not any(map(is_numeric, cells)):
            return False
        if not all(is_numeric(cell) or is_text(cell) or f'"{cell}"' in line for cell in cells):
            return False
    return True


def find_delimiter(lines: Sequence[str], expect: Expect, source: str) -> str | None:
    """Choose the delimiter that leaves the least text unread in the later lines, which are no titles."""
    filled = [line[:2_000] for line in lines if re.search(r"\d", line) and not _COMMENT.match(line)]
    sample = filled[len(filled) // 2 :][-20:]

    def unread(delimiter: str | None) -> int:
        return sum(len(cell) for line in sample for cell in split_cells(line, delimiter) if not is_numeric(cell))

    marks: list[str | None] = [mark for mark in ";\t,|" if any(mark in line for line in sample)]
    # White space would also read the 1 in a label such as "face 1", so a mark that fits comes first.
    fitting: list[str | None] = [mark for mark in marks if mark and _parts_cleanly(sample, mark)]
    best = min(fitting or [*marks, None], key=unread)
    if best == "," and _commas_are_decimal(lines, expect, source):
        return "\t"

    # One column is split at tabs, so that its name may hold spaces.
    alone = best is None and all(len(line.split()) == 1 for line in sample)
    return "\t" if alone and not any("\t" in line for line in lines) else best
