"""Writing CSV that a spreadsheet can open safely."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable
from typing import Any

__all__ = ["csv_line"]


def _kept_as_text(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def csv_line(cells: Iterable[Any], ending: str) -> bytes:
    """Return one line. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    # With its usual ending, the writer quotes a cell that has either kind of line break.
    csv.writer(text).writerow(map(_kept_as_text, cells))
    return (text.getvalue().removesuffix("\r\n") + ending).encode(errors="backslashreplace")
