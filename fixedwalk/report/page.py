"""The one form of every report, in a terminal and in a notebook. Users' text always stays text."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from rich.cells import cell_len

from fixedwalk.report.layout import Column, padded, table_lines, wrapped, wrapped_code
from fixedwalk.report.wording import printable

__all__ = ["WIDTH", "Fact", "Page", "PageTable", "PrintedLine", "Snippet"]

#: No printed line is wider.
WIDTH = 100
#: A fact's label that is wider than this gets a line of its own.
_WIDEST_LABEL = 24


@dataclass(frozen=True)
class Snippet:
    """Text to be copied and run. It is broken only between its `words`, and a broken line ends with `line_end`.

    A word may hold line breaks of its own, after which nothing is indented.
    """

    words: Sequence[str]
    line_end: str = ""


#: A label, and what is said under it.
Fact: TypeAlias = tuple[str, str | Snippet]


class PrintedLine(NamedTuple):
    """One printed line, and whether a terminal shows it in bold."""

    text: str
    bold: bool = False


@dataclass(frozen=True)
class PageTable:
    """Rows of formatted cells. The first `labels` columns are set left and the rest right."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    labels: int = 1


@dataclass(frozen=True)
class Page:
    """A report: its answer, then labelled facts, tables, and closing sentences.

    The answer is one sentence that needs no symbols. It claims no more than the result shows, and says whether that
    is proved, measured or extrapolated. If the chain is frozen or stuck, or nothing is decided, it says that first.
    """

    answer: str
    facts: Sequence[Fact] = ()
    tables: Sequence[PageTable] = ()
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        assert self.answer.endswith("."), "a report leads with a sentence, not a title"

    def lines(self, width: int = WIDTH) -> list[PrintedLine]:
        """Lay the report out, with an empty line between its parts."""
        parts = [
            _paragraph(self.answer, width, bold=True),
            [PrintedLine(text.rstrip()) for text in _fact_lines(self.facts, width)],
            *(_table_lines(table, width) for table in self.tables),
            [line for note in self.notes for line in _paragraph(note, width)],
        ]
        spaced = [line for part in parts if part for line in (PrintedLine(""), *part)]
        return spaced[1:]

    def text(self, width: int = WIDTH) -> str:
        """Render as plain text."""
        return "\n".join(line.text for line in self.lines(width))

    def html(self) -> str:
        """Render for a notebook."""
        parts = [f"<p><b>{html.escape(self.answer)}</b></p>"]
        parts += ["<table>", *(_html_row("td", fact) for fact in self.facts), "</table>"]
        for table in self.tables:
            parts += [f"<table><caption>{html.escape(table.title)}</caption>", _html_row("th", table.columns)]
            parts += [*(_html_row("td", row) for row in table.rows), "</table>"]
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        return "".join(parts)


def _paragraph(text: str, width: int, *, bold: bool = False) -> list[PrintedLine]:
    return [PrintedLine(line, bold) for line in wrapped(printable(text), width)]


def _fact_lines(facts: Sequence[Fact], width: int) -> Iterator[str]:
    labels = [printable(label) for label, _ in facts]
    label_width = max((size for size in map(cell_len, labels) if size <= _WIDEST_LABEL), default=0)
    indent = label_width + 2
    for label, (_, value) in zip(labels, facts, strict=True):
        if cell_len(label) > label_width:
            yield from wrapped(label, width)
            margin = ""
        else:
            margin = label
        if isinstance(value, Snippet):
            lines = wrapped_code(value.words, value.line_end, width - indent)
        else:
            lines = wrapped(printable(value), width - indent)
        for line in lines:
            yield from (padded(margin, indent) + line).split("\n")
            margin = ""


def _table_lines(table: PageTable, width: int) -> list[PrintedLine]:
    if not table.columns:
        return []
    columns = [
        Column(printable(heading), [printable(row[place]) for row in table.rows], left=place < table.labels)
        for place, heading in enumerate(table.columns)
    ]
    title = _paragraph(table.title, width, bold=True) if table.title else []
    return [*title, *map(PrintedLine, table_lines(columns, width))]


def _html_cell(cell: str | Snippet) -> str:
    return f"<pre>{html.escape(' '.join(cell.words))}</pre>" if isinstance(cell, Snippet) else html.escape(cell)


def _html_row(tag: str, cells: Sequence[str | Snippet]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_html_cell(cell)}</{tag}>" for cell in cells) + "</tr>"
