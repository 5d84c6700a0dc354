"""The rows of a text table, a chunk at a time: checked against its layout, and turned into numbers."""

from __future__ import annotations

import functools
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.files.cells import Line, decimal_mark, split_lines
from fixedwalk.files.layouts import Layout, cell_at
from fixedwalk.files.numerals import exact_number, float_number
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["Chunk"]

_TOTAL_WORDS = r"totals?|totale|totaal|sums?|summe|somme|suma|somma|soma|gesamt|итого|合计|合計|Σ|∑"
_STATISTIC_WORDS = r"all|mean|average|avg|median|std|stdev|variance|mittelwert|moyenne"
_TOTAL = re.compile(rf"(?:grand |column |sub-?)?(?:{_TOTAL_WORDS})(?: of .*| ?\(.*\))? ?[:=]?", re.IGNORECASE)
_STATISTIC = re.compile(rf"(?:{_STATISTIC_WORDS}) ?[:=]?", re.IGNORECASE)
_SUMMARY = re.compile(rf"(?=\D)(?:{_TOTAL.pattern}|{_STATISTIC.pattern})", re.IGNORECASE)


def _parsed_by_numpy(lines: Sequence[str], delimiter: str | None, decimal: str) -> NDArray[np.float64] | None:
    """Parse lines of finite numbers in C. Anything else is left to the slow reader, which can name the line."""
    if decimal != "." and "." in "".join(lines):
        return None
    if decimal == "," and delimiter != ",":
        lines = "\n".join(lines).replace(",", ".").split("\n")
    try:
        with warnings.catch_warnings(action="ignore"):
            values = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None


class _Grid(NamedTuple):
    """Rows of equal width, in one list. A list for each row would keep the garbage collector busy."""

    line_numbers: list[int]
    cells: list[str]
    width: int

    def down(self, place: int) -> list[str]:
        return self.cells[place :: self.width]

    def rows(self) -> Iterator[Line]:
        for row, number in enumerate(self.line_numbers):
            yield number, self.cells[row * self.width : (row + 1) * self.width]


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive lines of a table, below its header. Columns are indices into ``layout.columns``."""

    layout: Layout
    #: The number in the file, counted from 1, of the first of the lines.
    start: int
    lines: Sequence[str]

    @functools.cached_property
    def _grid(self) -> _Grid:
        """The cells of all rows. A row that is not like the others is refused."""
        layout = self.layout
        known = {*layout.columns, *layout.texts}
        width = max(known) + 1
        first_unknown = next(place for place in itertools.count() if place not in known)
        surely_right = range(layout.columns[-1] + 1, first_unknown + 1)

        grid = _Grid([], [], width)
        for number, cells in split_lines(self.lines, layout.delimiter, self.start):
            if len(cells) not in surely_right:
                self._check_width(number, cells, known)
            grid.line_numbers.append(number)
            grid.cells.extend(cells)
            if len(cells) < width:
                grid.cells.extend([""] * (width - len(cells)))

        if self._may_have_total(grid):
            for number, cells in grid.rows():
                self._check_no_total(number, cells)
        return grid

    def _fault(self, number: int, words: str) -> InputError:
        """Return an error whose `words` follow the line's number."""
        hint = " If the line is a title, put # before it." if number == self.layout.first_line else ""
        return InputError(f"{self.layout.source}, line {number}{words}{hint}")

    def _check_width(self, number: int, cells: list[str], known: set[int]) -> None:
        layout = self.layout
        if len(cells) > layout.columns[-1] and all(place in known for place, cell in enumerate(cells) if cell):
            return
        self._check_no_total(number, cells)
        entries = sum(bool(cell) for place, cell in enumerate(cells) if place not in layout.texts)
        raise self._fault(
            number,
            f" has {entries} {'entry' if entries == 1 else 'entries'} where other rows have {len(layout.columns)}; "
            "give every row as many numbers, and keep notes in a column that holds no numbers.",
        )

    def _may_have_total(self, grid: _Grid) -> bool:
        """Tell, a column at a time, whether any row may fail `_check_no_total`."""
        layout = self.layout
        # A row opens at its first number at the latest, unless that is missing.
        for place in {layout.columns[0], *layout.texts}:
            cells = grid.down(place)
            is_lacking = place in (layout.columns[0], layout.labels) and "" in cells
            if is_lacking or any(map(_SUMMARY.fullmatch, cells)):
                return True
        return False

    def _check_no_total(self, number: int, cells: list[str]) -> None:
        """Refuse a row that may sum up the others. It cannot be skipped, as a constraint may be called total."""
        layout = self.layout
        if not layout.texts and len(layout.columns) == 1:
            return
        opening = next(filter(None, cells))
        for cell in (opening, *(cell_at(cells, place) for place in layout.texts)):
            sums_up = _TOTAL.fullmatch(cell) or (cell is opening and _STATISTIC.fullmatch(cell))
            # A name that also heads a column is a state's.
            if sums_up and cell not in (layout.names or ()):
                raise InputError(
                    f"{layout.source}, line {number}: {shown(cell)} may sum up the other rows; "
                    "delete the row, or rename it if it is data."
                )
        if layout.labels is not None and not cell_at(cells, layout.labels):
            raise InputError(
                f"{layout.source}, line {number} has no label, so it may sum up the other rows; "
                "delete the row, or label it if it is data."
            )

    def down(self, place: int) -> list[str]:
        """Return every row's cell at a place of ``layout.columns`` or ``layout.texts``."""
        return self._grid.down(place)

    def cells(self, column: int | None = None) -> list[str]:
        """Return the cells of one column of numbers, or of all of them row by row, as they are written."""
        if column is not None:
            return self.down(self.layout.columns[column])
        places = set(self.layout.columns)
        is_number = [place in places for place in range(self._grid.width)]
        return list(itertools.compress(self._grid.cells, itertools.cycle(is_number)))

    def _from_plain_lines(self, column: int | None) -> NDArray[np.float64] | None:
        """Read lines that hold nothing but the numbers, and perhaps an index, without splitting them in Python."""
        layout = self.layout
        values = _parsed_by_numpy(self.lines, layout.delimiter, layout.decimal)
        first = 1 if layout.labels == 0 else 0
        if values is None or layout.columns != tuple(range(first, values.shape[1])):
            return None
        return values[:, first:] if column is None else values[:, first + column]

    def _from_plain_cells(self, column: int | None) -> NDArray[np.float64] | None:
        """Read plain numbers that stand among text or in quotes."""
        cells = self.cells(column)
        values = _parsed_by_numpy(cells, ";", self.layout.decimal)
        # NumPy passes over an empty cell.
        return values[:, 0] if values is not None and values.shape == (len(cells), 1) else None

    def _numerals(self, column: int | None) -> list[Line]:
        """Return each row's cells in one column of numbers, or in all, with decimal points."""
        layout = self.layout
        places = layout.columns if column is None else [layout.columns[column]]
        rows = [(number, [cells[place] for place in places]) for number, cells in self._grid.rows()]
        if (layout.decimal or decimal_mark(rows, layout.delimiter, layout.source)) != ",":
            return rows
        if any("." in cell for _, cells in rows for cell in cells):
            # This refuses the mixture, and names both lines.
            decimal_mark([(layout.first_line, ["0,0"]), *rows], layout.delimiter, layout.source)
        return [(number, [cell.replace(",", ".") for cell in cells]) for number, cells in rows]

    def _one_by_one(self, column: int | None, *, exact: bool, finite: bool) -> NDArray[Any]:
        """Read numbers however they are written, and name the line of any that is faulty."""
        read: Callable[[str], Any] = exact_number if exact else functools.partial(float_number, finite=finite)
        read = functools.cache(read)
        entries: list[Any] = []
        for number, cells in self._numerals(column):
            try:
                entries += map(read, cells)
            except InputError as error:
                raise self._fault(number, f": {error}") from None
        return np.fromiter(entries, object if exact else np.float64, len(entries))

    def values(self, column: int | None = None, *, exact: bool = False, finite: bool = True) -> NDArray[Any]:
        """Return a (rows, columns) array, or one column as a vector.

        Entries are correctly rounded float64, or ``gmpy2.mpq`` if `exact`. With ``finite=False``,
        nan and inf are read and not refused.
        """
        if not exact and (table := self._from_plain_lines(column)) is not None:
            return table
        values = None if exact else self._from_plain_cells(column)
        if values is None:
            values = self._one_by_one(column, exact=exact, finite=finite)
        return values.reshape(-1, len(self.layout.columns)) if column is None else values
