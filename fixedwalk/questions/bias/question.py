"""What a user asks about a run's estimates."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.frontends.names import coordinate_names
from fixedwalk.questions.bias.averages import Length
from fixedwalk.questions.bias.columns import Functions, check_functions
from fixedwalk.questions.formulas import run_length
from fixedwalk.samplers.streams import MAX_CHAINS, MAX_STEPS
from fixedwalk.support.checks import Option, check_count, check_flag, check_real
from fixedwalk.support.errors import InputError

__all__ = ["DEFAULT_TOLERANCE", "MOST_EFFORT", "Question", "check_question"]

#: The Monte Carlo error of 400 effective draws.
DEFAULT_TOLERANCE = 0.05

#: The steps of a real run: by default, and at most.
_REAL_STEPS, _MOST_REAL_STEPS = 100_000, 10**15
_USUAL_LENGTH = Length(warmup=100, steps=200)
#: A default run doubles only while so many pairs of it fit into the effort, and by default only to so many steps.
_FEWEST_AFFORDED, _LONGEST = 128, 2**19
#: Without a stated effort, a verdict may take what so many pairs cost, within these limits.
_USUAL_PAIRS, _LEAST_EFFORT, MOST_EFFORT = 2**14, 2e9, 1e11
#: The intervals mean little for fewer pairs.
_FEWEST_PAIRS = 16


@dataclass(frozen=True, kw_only=True)
class Question:
    """The checked options of `bias`. None stands for a default that depends on the chain."""

    warmup: int | None
    steps: int | None
    length: int | None
    tolerance: float
    functions: Functions
    derived: Functions
    coordinates: bool
    #: Known values by name, a reference chain, or None for the chain's own ideal side.
    against: Any
    confidence: float
    effort: float | None
    pairs: int | None
    #: A default warmup is no shorter than this.
    adapting_steps: int = 0

    def effort_for(self, pair_cost: float) -> float:
        """Return the work that one verdict may take."""
        return self.effort or min(max(_USUAL_PAIRS * pair_cost, _LEAST_EFFORT), MOST_EFFORT)

    @property
    def describes_run(self) -> bool:
        """Whether the user has said which run to judge. Otherwise it is one that has mixed."""
        return self.warmup is not None or self.steps is not None

    def real_length(self, judged: Length) -> int:
        """Return the steps of the user's real run. One that they have described is that run, unless they say more."""
        return max(self.length or (0 if self.describes_run else _REAL_STEPS), judged.total)

    def lengths(self, step_cost: float) -> Iterator[Length]:
        """Yield the runs to try, given the cost of one step of a pair. The first is tried whatever it costs."""
        usual = _USUAL_LENGTH._replace(warmup=max(_USUAL_LENGTH.warmup, self.adapting_steps))
        length = Length(usual.warmup if self.warmup is None else self.warmup, self.steps or usual.steps)
        yield length
        longest = self.effort_for(usual.total * step_cost) / (_FEWEST_AFFORDED * step_cost)
        if self.effort is None:
            longest = min(longest, _LONGEST)
        while not self.describes_run and 2 * length.total <= min(longest, MAX_STEPS):
            length = Length(2 * length.warmup, 2 * length.steps)
            yield length


def _checked_length(length: Any, dimension: int) -> int:
    return check_count("length", run_length("length", length, dimension), most=_MOST_REAL_STEPS)


def _known_values(given: Mapping[Any, Any]) -> dict[str, float]:
    """Return a value for each column. An array stands for those of a function with its shape."""
    if not given:
        raise InputError(Option("against", given), " has no value; give one like {'e': -1.4531}, or a chain.")
    values: dict[str, float] = {}
    for name, value in given.items():
        entries = np.array(value, object)
        names = coordinate_names({str(name): entries.shape})
        values |= {x: check_real(f"against[{x!r}]", entry) for x, entry in zip(names, entries.flat, strict=True)}
    return values


def check_question(
    dimension: int,
    *,
    warmup: Any = None,
    steps: Any = None,
    length: Any = None,
    tolerance: Any = DEFAULT_TOLERANCE,
    quantities: Any = None,
    derived: Any = None,
    coordinates: Any = True,
    against: Any = None,
    confidence: Any = 0.95,
    effort: Any = None,
    chains: Any = None,
) -> Question:
    """Check the options that `bias`, `blame` and `required_bits` share."""
    most = MAX_STEPS // 2
    functions = check_functions("quantities", quantities)
    derived = check_functions("derived", derived, "lambda mean: mean['e2'] - mean['e'] ** 2")
    if not functions and not check_flag("coordinates", coordinates):
        raise InputError(Option("coordinates", False), " leaves nothing to judge; give ", Option("quantities"), " too.")
    if not functions and derived:
        raise InputError(Option("derived"), " has functions of the means of ", Option("quantities"), "; give those.")
    if isinstance(against, Mapping):
        against = _known_values(against)
        coordinates = check_flag("coordinates", coordinates) and not against.keys() <= {*functions, *derived}
    return Question(
        warmup=None if warmup is None else check_count("warmup", warmup, least=0, most=most),
        steps=None if steps is None else check_count("steps", run_length("steps", steps, dimension), most=most),
        length=None if length is None else _checked_length(length, dimension),
        tolerance=check_real("tolerance", tolerance, above=0),
        functions=functions,
        derived=derived,
        coordinates=check_flag("coordinates", coordinates),
        against=against,
        confidence=check_real("confidence", confidence, above=0.5, below=1 - 1e-9, closed=True),
        effort=None if effort is None else check_real("effort", effort, above=1e6, below=1e15, closed=True),
        pairs=None if chains is None else check_count("chains", chains, least=_FEWEST_PAIRS, most=MAX_CHAINS),
    )
