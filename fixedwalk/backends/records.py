"""What a run observes beside the states. The list grows as new paths are traced."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.ir.instructions import Instruction

__all__ = ["MOST_OCCURRENCES", "Event", "RecordLayout", "RecordOptions"]

#: Later occurrences of a comparison in one step share the digest of this one.
MOST_OCCURRENCES = 16


class RecordOptions(NamedTuple):
    """What a run records beside the states."""

    #: A digest of every comparison, and of which entries of each row are not finite.
    events: bool = False
    rows: bool = False
    #: The greatest size of any value.
    sizes: bool = False
    #: For each line, a digest that is not zero if it gave NaN, and another for infinity.
    origins: bool = False
    #: The first entries of the operands and the results of additions, sums, constants and draws.
    values: bool = False


class Event(NamedTuple):
    """One occurrence of something in a step.

    The kinds are ``comparison``, the ``entries`` of a row, and those whose digest is zero unless a test came out true:
    a ``row`` that is not finite, a coupling's ``declaration``, and a line that gives ``NaN`` or ``infinity``.
    """

    kind: str
    label: str
    occurrence: int
    #: How many entries there are, if they are kept.
    size: int = 0


@dataclass
class RecordLayout:
    """Gives each event its place in a run's outputs."""

    options: RecordOptions
    #: As in `Outputs`, for all runs so far.
    watch: NDArray[np.float64]
    events: dict[Event, int] = field(default_factory=dict)
    record_starts: dict[Event, int] = field(default_factory=dict)
    record_width: int = 0
    #: Constants that are not zero, yet round to it, with their rows.
    vanished: dict[float, str] = field(default_factory=dict)
    #: For `RecordOptions.values`: by its identity, each instruction with the events of its operands and its result.
    shown: dict[int, tuple[Instruction, list[Event]]] = field(default_factory=dict)

    def number(self, event: Event) -> int:
        """Return an event's row among the turns and the digests."""
        return self.events.setdefault(event, len(self.events))

    def record_start(self, event: Event) -> int:
        """Return where an event's entries begin among the records."""
        if event not in self.record_starts:
            self.record_starts[event] = self.record_width
            self.record_width += event.size
        return self.record_starts[event]
