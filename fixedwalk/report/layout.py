"""Fitting sentences, commands and tables into a given width. No number is ever broken."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

__all__ = ["Column", "padded", "table_lines", "wrapped", "wrapped_code"]

#: What stays together when a word has to be broken: a number, a run of letters, or else one character.
_PIECE = re.compile(r"[-+]?(?:2\^-?)?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?%?|[A-Za-z]{1,20}|.")
#: A number with more characters than this is part of some name, since no figure of ours is so long.
_LONGEST_NUMBER = 48
_GAP = "  "
#: A cell up to this width is never wrapped, and a word up to that width is never broken, to make a table fit.
_WHOLE_CELL = 20
_WHOLE_WORD = 36


def _pieces(word: str) -> Iterator[str]:
    for piece in _PIECE.findall(word):
        yield from piece if len(piece) > _LONGEST_NUMBER else [piece]


def _filled(items: Iterable[str], joint: str, width: int) -> list[str]:
    """Join items into lines, starting a new line wherever the next item would not fit."""
    lines: list[str] = []
    for item in items:
        if lines and cell_len(lines[-1] + joint + item) <= width:
            lines[-1] += joint + item
        else:
            lines.append(item)
    return lines


def wrapped(text: str, width: int) -> list[str]:
    """Break text at its spaces. Only a word that is longer than a line, such as a path, is broken itself."""
    words = []
    for word in text.split(" "):
        words += [word] if cell_len(word) <= width else _filled(_pieces(word), "", width)
    # An empty word stands for a second space, which must not begin a line.
    first, *others = _filled(words, " ", width)
    return [first.rstrip(), *(line.strip() for line in others if line.strip())]


def wrapped_code(words: Sequence[str], line_end: str, width: int) -> list[str]:
    """Break code between its words, and end every line but the last with `line_end`."""
    *continued, last = _filled(words, " ", width - len(line_end))
    return [*(line + line_end for line in continued), last]


def padded(text: str, width: int, *, left: bool = True) -> str:
    """Fill text out to a width, with the text at the left or at the right."""
    spaces = " " * (width - cell_len(text))
    return text + spaces if left else spaces + text


@dataclass(frozen=True)
class Column:
    """A heading, the cells below it, and whether they are set left."""

    heading: str
    cells: Sequence[str]
    left: bool

    @property
    def full_width(self) -> int:
        """The width at which nothing wraps."""
        return max(map(cell_len, [self.heading, *self.cells]))

    @property
    def least_width(self) -> int:
        """The width below which the column would be hard to read."""
        words = " ".join([self.heading, *self.cells]).split()
        widths = [min(cell_len(cell), _WHOLE_CELL) for cell in self.cells]
        widths += [min(cell_len(word), _WHOLE_WORD) for word in words]
        widths += [cell_len(piece) for word in words for piece in _pieces(word)]
        return max(widths, default=0)


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _groups(columns: Sequence[Column], width: int) -> list[list[Column]]:
    """Share the columns among as many tables as it takes. Each table repeats the first column."""
    first, *others = columns
    groups = [[first]]
    for column in others:
        needed = _total([member.least_width for member in (*groups[-1], column)])
        if needed > width and len(groups[-1]) > 1:
            groups.append([first])
        groups[-1].append(column)
    return groups


def _widths(columns: Sequence[Column], width: int) -> list[int]:
    """Narrow the widest column that can give way, until all fit."""
    widths = [min(column.full_width, width) for column in columns]
    least = [column.least_width for column in columns]
    while _total(widths) > width:
        roomy = [place for place in range(len(columns)) if widths[place] > least[place]]
        if not roomy:
            break
        widths[max(roomy, key=widths.__getitem__)] -= 1
    return widths


def _row_lines(cells: Sequence[Sequence[str]], columns: Sequence[Column], widths: Sequence[int]) -> Iterator[str]:
    """Set cells side by side, given the lines of each."""
    for parts in itertools.zip_longest(*cells, fillvalue=""):
        places = zip(parts, columns, widths, strict=True)
        yield _GAP.join(padded(part, width, left=column.left) for part, column, width in places).rstrip()


def _group_lines(columns: Sequence[Column], width: int) -> Iterator[str]:
    widths = _widths(columns, width)
    headings = [wrapped(column.heading, room) for column, room in zip(columns, widths, strict=True)]
    height = max(map(len, headings))
    on_the_rule = [[""] * (height - len(lines)) + lines for lines in headings]
    yield from _row_lines(on_the_rule, columns, widths)
    yield "─" * _total(widths)
    for row in zip(*(column.cells for column in columns), strict=True):
        cells = [wrapped(cell, room) for cell, room in zip(row, widths, strict=True)]
        yield from _row_lines(cells, columns, widths)


def table_lines(columns: Sequence[Column], width: int) -> list[str]:
    """Lay a table out. If wrapping its words is not enough, its later columns go in a table below."""
    lines = []
    for group in _groups(columns, width):
        lines += ["", *_group_lines(group, width)]
    return lines[1:]
