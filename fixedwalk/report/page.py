"""One layout for every report, in a terminal and in a notebook. Users' text always stays text."""

from __future__ import annotations

import html
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

__all__ = ["Page", "PageTable", "listed", "number", "printable"]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def listed(names: Sequence[str]) -> str:
    """Join some names as a sentence would."""
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def number(value: float | None, digits: int = 3) -> str:
    """Format a figure for a table: whole counts in full, the rest to `digits` significant digits."""
    if value is None or value != value:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{float(value):.{digits}g}" if math.isfinite(value) else "∞" if value > 0 else "-∞"


@dataclass(frozen=True)
class PageTable:
    """Rows of formatted cells. The first `labels` columns are set left and the rest right."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    labels: int = 1


@dataclass(frozen=True)
class Page:
    """A title, labelled facts, tables, and closing sentences."""

    title: str
    facts: Sequence[tuple[str, str]] = ()
    tables: Sequence[PageTable] = ()
    notes: Sequence[str] = ()

    def __rich__(self) -> Group:
        facts = RichTable.grid(padding=(0, 2))
        facts.add_column(style="dim", no_wrap=True)
        facts.add_column(overflow="fold")
        for fact in self.facts:
            facts.add_row(*(Text(printable(part)) for part in fact))
        parts: list[RenderableType] = [Text(printable(self.title), style="bold"), facts]
        for table in self.tables:
            drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for index, name in enumerate(table.columns):
                heading = Text(printable(name))
                drawn.add_column(heading, justify="left" if index < table.labels else "right", overflow="fold")
            for row in table.rows:
                drawn.add_row(*(Text(printable(cell)) for cell in row))
            parts += [Text(), *([Text(printable(table.title), style="bold")] if table.title else []), drawn]
        if self.notes:
            parts += [Text(), *(Text(printable(note)) for note in self.notes)]
        return Group(*parts)

    def text(self, width: int = 110) -> str:
        """Render as plain text."""
        file = io.StringIO()
        Console(file=file, width=width, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in file.getvalue().splitlines())

    def html(self) -> str:
        """Render for a notebook."""

        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        parts = [f"<p><b>{html.escape(self.title)}</b></p>"]
        parts += ["<table>", *(line("td", fact) for fact in self.facts), "</table>"]
        for table in self.tables:
            parts += [f"<table><caption>{html.escape(table.title)}</caption>", line("th", table.columns)]
            parts += [*(line("td", row) for row in table.rows), "</table>"]
        return "".join([*parts, *(f"<p>{html.escape(note)}</p>" for note in self.notes)])
