"""What the search for blame asks of a side: its parts, how to widen them, and what goes wrong in each."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.ir.instructions import Line

__all__ = ["FORMAT", "Evidence", "Part", "Sign", "Widening", "Width", "format_words"]

#: A floating-point format, or the fraction bits of fixed point with ample integer bits.
Width = FloatFormat | int


def format_words(spec: Any) -> str:
    """Name a format, or a number of fraction bits."""
    return f"{spec} fraction bits" if isinstance(spec, int) else str(spec)


@dataclass(frozen=True)
class Part:
    """Something that rounds, and can be widened alone.

    Attributes
    ----------
    kind
        ``line``, ``row``, ``type``, ``state``, ``sampler``, ``accumulator``, ``matmul``, ``membership`` or ``format``;
        or ``library``, for all of a library's lines under one call. A user can widen those only with the whole step.
    line
        The user's line, or for a library the user's call of it.
    own_format
        Whether it stays as it is when `FORMAT` is widened.
    """

    name: str
    kind: str
    line: Line | None = None
    own_format: bool = False


#: The type of the state, and with it all that has no format of its own.
FORMAT = Part("format", "format", own_format=True)


class Sign(NamedTuple):
    """A kind of fault, and a clause that describes it.

    Attributes
    ----------
    line
        Where it shows, which may be after the part that is at fault.
    edit
        A change to the code that is known to do in place of widening the part, or for ``offset`` one that may.
    """

    fault: str
    words: str
    line: Line | None = None
    edit: str | None = None


class Evidence(Protocol):
    """What single steps show of each part, while all the others are wide."""

    #: The root mean square error of one step, in spreads of the state.
    local_errors: Mapping[Part, float]

    def is_exact(self, part: Part) -> bool:
        """Tell whether a part only passes values on. It may have to be widened, but is not at fault."""

    def signs(self, part: Part, mended: Any) -> list[Sign]:
        """Say what goes wrong in a part that the `mended` machine widens."""


class Widening(Protocol):
    """The parts of one chain on one machine."""

    machine: Any
    #: `FORMAT` is among them.
    parts: Sequence[Part]
    #: The widths to try, the narrowest first, each with the width to advise if it is enough.
    widths: Mapping[Width, Width]

    def widened(self, parts: Collection[Part], width: Width) -> Any:
        """Return the machine with just these parts widened."""

    def alone(self, part: Part | None, width: Width) -> Any:
        """Return the machine in which only this part is as narrow as it was."""
