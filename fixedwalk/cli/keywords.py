"""Errors name Python's keywords. At the command line, this makes them name the user's options instead."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Sequence

import click

__all__ = ["in_options"]

#: The keywords whose options fill a parameter of another name.
_PARAMETERS = {"coordinates": "no_coordinates"}

_QUOTED = r"""'[^']*'|"[^"]*\""""
_BRACKETED = r"\((?:[^()]|\([^()]*\))*\)"
_VALUE = rf"{_QUOTED}|\[[^\]]*\]|\w*{_BRACKETED}|[^\s;]*[^\s;,.]"
#: ``trials=0``, ``rows['R']='x'`` or ``quantities=``. A call or a quotation is matched too, so that it is passed over.
_ASSIGNMENT = re.compile(
    rf"{_BRACKETED}|(?<!\w)(?:{_QUOTED})|(?<!\S)(?P<keyword>\w+)(?:\[(?P<key>{_QUOTED})\])?=(?P<value>{_VALUE})?"
)
#: Where a keyword stands alone: it opens the message, as one of two perhaps, or it is the remedy.
_OPENING = re.compile(r"^(\w+)(?: and (\w+))? ")
_REMEDY = re.compile(r"(?<= with )\w+(?=,)")
#: What follows this is the error of a user's own code, whose keywords are Python's.
_QUOTED_ERROR = " raised "


class _Options:
    """A command's options by keyword, and what the user typed for them."""

    def __init__(self, command: click.Command, arguments: Sequence[str]) -> None:
        self._options = {option.name: option for option in command.params if isinstance(option, click.Option)}
        self._typed = {}
        for argument, following in itertools.pairwise([*arguments, ""]):
            name, equals, value = argument.partition("=")
            self._typed[name] = value if equals else following

    def _find(self, keyword: str) -> click.Option | None:
        return self._options.get(_PARAMETERS.get(keyword, keyword))

    def name(self, keyword: str) -> str:
        """Return a keyword's option, or the word itself if it has none."""
        option = self._find(keyword)
        return keyword if option is None else option.opts[0]

    def name_if_typed(self, match: re.Match[str]) -> str:
        """Respell the words that open a message. One that is no option of this call may be some file or chain."""
        words = [word for word in match.groups() if word]
        names = [self.name(word) if self.name(word) in self._typed else word for word in words]
        return f"{' and '.join(names)} "

    def assignment(self, match: re.Match[str]) -> str:
        """Respell a match of `_ASSIGNMENT`."""
        option = self._find(match["keyword"] or "")
        if option is None:
            return match[0]
        name = option.opts[0]
        if option.is_flag or match["value"] is None:
            return name
        value = _unquoted(match["value"])
        if match["key"]:
            value = f"{_unquoted(match['key'])}={value}"
        elif match.start() == 0:
            # A message opens with the value at fault. If it was not typed for this option, it came by another way.
            if name not in self._typed:
                return f"{match['keyword']} {value}"
            value = self._typed[name]
        return f"{name} {shlex.quote(value)}"


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def in_options(message: str, command: click.Command, arguments: Sequence[str]) -> str:
    """Respell a message for a command with these arguments, so that ``lam=0.0`` becomes ``--lambda 0``."""
    options = _Options(command, arguments)
    ours, raised, theirs = message.partition(_QUOTED_ERROR)
    ours = _ASSIGNMENT.sub(options.assignment, ours)
    ours = _OPENING.sub(options.name_if_typed, ours)
    ours = _REMEDY.sub(lambda match: options.name(match[0]), ours)
    return ours + raised + theirs
