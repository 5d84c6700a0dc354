"""A machine's settings as text to be copied: a call in Python, and options for the command line."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from typing import Any

from rich.cells import cell_len

from fixedwalk.report.page import Snippet
from fixedwalk.report.wording import printable

__all__ = ["as_call", "as_options"]

#: A text that is wider than this once quoted is quoted in parts, so that no word is too long for a line.
_WIDEST_QUOTATION = 54


def _quoted(text: str, quote: Callable[[str], str]) -> str:
    """Quote a text. Python and the shell both join quoted parts across a backslash at the end of a line."""
    parts = [""]
    for character in text:
        if cell_len(quote(parts[-1] + character)) > _WIDEST_QUOTATION:
            parts.append("")
        parts[-1] += character
    return "\\\n".join(map(quote, parts))


def _literal(value: Any) -> str:
    return _quoted(value, repr) if isinstance(value, str) else repr(value)


def _argument_words(name: str, value: Any) -> list[str]:
    if not isinstance(value, Mapping):
        return [f"{name}={_literal(value)},"]
    words = [word for row, spec in value.items() for word in (f"{_literal(row)}:", f"{_literal(spec)},")]
    words[0] = f"{name}={{{words[0]}"
    words[-1] = words[-1].removesuffix(",") + "},"
    return words


def as_call(settings: Mapping[str, Any]) -> Snippet:
    """Return the call of `Machine` with these arguments."""
    words = [word for name, value in settings.items() for word in _argument_words(name, value)]
    words[0] = f"Machine({words[0]}"
    words[-1] = words[-1].removesuffix(",") + ")"
    return Snippet(words)


def as_options(settings: Mapping[str, Any]) -> Snippet:
    """Return the options that make the same machine. Each stays on one line with its value."""
    words = []
    for name, value in settings.items():
        option = "--row" if name == "rows" else f"--{name.replace('_', '-')}"
        if value is True:
            words.append(option)
            continue
        values = [f"{row}={spec}" for row, spec in value.items()] if isinstance(value, Mapping) else [str(value)]
        words += [f"{option} {_quoted(printable(text), shlex.quote)}" for text in values]
    return Snippet(words, line_end=" \\")
