"""What a study finds of one machine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from fixedwalk.questions.bias.comparison import Comparison
from fixedwalk.questions.bias.rare_draws import RareDraws
from fixedwalk.questions.kinds.base import Stuck
from fixedwalk.runs.sides import Implementation

if TYPE_CHECKING:
    from fixedwalk.questions.bias.study import Study

__all__ = ["Aged", "Judgement"]


class Aged(NamedTuple):
    """The `study` of a chain that has been moved to an `age`, where it is not enough, and an age at which it is."""

    age: int
    study: Study
    found: Judgement
    safe_age: int


@dataclass(frozen=True)
class Judgement:
    """Each part is None if it was not found, or not looked for.

    Attributes
    ----------
    comparison, reference
        The last look at ordinary pairs, and the arithmetic of their ideal side.
    failure, doubt
        Why the machine fails outright, and why nothing can show it to be enough.
    stopped
        Whether the doubt is only that the study was cut short.
    """

    engine: Implementation
    comparison: Comparison | None = None
    reference: str | None = None
    failure: str | None = None
    stuck: Stuck | None = None
    doubt: str | None = None
    stopped: bool = False
    rare: RareDraws | None = None
    aged: Aged | None = None

    @property
    def verdict(self) -> str:
        """``enough``, ``harmful`` or ``undecided``."""
        if self.failure or self.stuck or (self.rare and (self.rare.ruins or self.rare.biases)):
            return "harmful"
        if self.aged:
            return self.aged.found.verdict
        measured = "undecided" if self.comparison is None else self.comparison.verdict
        return "undecided" if self.doubt and measured == "enough" else measured
