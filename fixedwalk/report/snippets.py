"""A machine's settings as text to be copied: a call in Python, and options for the command line."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from typing import Any

from fixedwalk.report.page import Code

__all__ = ["as_call", "as_options"]

#: A text that is longer than this is quoted in parts, so that no word is too long for a line.
_LONGEST_TEXT = 52


def _quoted(text: str, quote: Callable[[str], str]) -> str:
    """Quote a text. Python and the shell both join quoted parts across a backslash at the end of a line."""
    parts = [text[start : start + _LONGEST_TEXT] for start in range(0, len(text), _LONGEST_TEXT)]
    return "\\\n".join(map(quote, parts or [""]))


def _literal(value: Any) -> str:
    return _quoted(value, repr) if isinstance(value, str) else repr(value)


def _argument_words(name: str, value: Any) -> list[str]:
    if not isinstance(value, Mapping):
        return [f"{name}={_literal(value)},"]
    words = [word for row, spec in value.items() for word in (f"{_literal(row)}:", f"{_literal(spec)},")]
    words[0] = f"{name}={{{words[0]}"
    words[-1] = words[-1].removesuffix(",") + "},"
    return words


def as_call(settings: Mapping[str, Any]) -> Code:
    """Return the call of `Machine` with these arguments."""
    words = [word for name, value in settings.items() for word in _argument_words(name, value)]
    words[0] = f"Machine({words[0]}"
    words[-1] = words[-1].removesuffix(",") + ")"
    return Code(words)


def as_options(settings: Mapping[str, Any]) -> Code:
    """Return the options that make the same machine. Each stays on one line with its value."""
    words = []
    for name, value in settings.items():
        option = "--row" if name == "rows" else f"--{name.replace('_', '-')}"
        if value is True:
            words.append(option)
            continue
        values = [f"{row}={spec}" for row, spec in value.items()] if isinstance(value, Mapping) else [str(value)]
        words += [f"{option} {_quoted(text, shlex.quote)}" for text in values]
    return Code(words, line_end=" \\")
