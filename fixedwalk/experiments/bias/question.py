"""What a user asks about a run's estimates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fixedwalk.experiments.bias.averages import Length
from fixedwalk.experiments.bias.columns import Functions, check_functions
from fixedwalk.experiments.formulas import run_length
from fixedwalk.samplers.streams import MAX_CHAINS, MAX_STEPS
from fixedwalk.support.checks import check_count, check_real

__all__ = ["DEFAULT_TOLERANCE", "MOST_EFFORT", "Question", "check_question"]

#: The Monte Carlo error of 400 effective draws.
DEFAULT_TOLERANCE = 0.05

_USUAL_LENGTH = Length(warmup=100, steps=200)
#: Slow steps get the first of these lengths at which `_FEWEST_AFFORDED` pairs fit into the effort, or else the last.
_LENGTHS = (_USUAL_LENGTH, Length(50, 100), Length(10, 50), Length(5, 20))
_FEWEST_AFFORDED = 512
#: Without a stated effort, a verdict may take what so many pairs cost, within these limits.
_USUAL_PAIRS, _LEAST_EFFORT, MOST_EFFORT = 2**14, 2e9, 1e11
#: The intervals mean little for fewer pairs.
_FEWEST_PAIRS = 16


@dataclass(frozen=True, kw_only=True)
class Question:
    """The checked options of `bias`. None stands for a default that depends on the chain's cost."""

    warmup: int | None
    steps: int | None
    tolerance: float
    functions: Functions
    coordinates: bool
    confidence: float
    effort: float | None
    pairs: int | None

    def effort_for(self, pair_cost: float) -> float:
        """Return the work that one verdict may take."""
        return self.effort or min(max(_USUAL_PAIRS * pair_cost, _LEAST_EFFORT), MOST_EFFORT)

    def length(self, step_cost: float) -> Length:
        """Return the run's length, given the cost of one step of a pair. Only a length left open is shortened."""
        usual = _USUAL_LENGTH
        if self.warmup is None and self.steps is None:
            affordable = (self.effort or MOST_EFFORT) / (_FEWEST_AFFORDED * step_cost)
            return next((length for length in _LENGTHS if length.total <= affordable), _LENGTHS[-1])
        return Length(usual.warmup if self.warmup is None else self.warmup, self.steps or usual.steps)

    def shortened(self, length: Length) -> bool:
        """Tell whether a length is a default that was cut for its cost."""
        return self.steps is None and length.steps < _USUAL_LENGTH.steps


def check_question(
    dimension: int,
    *,
    warmup: Any = None,
    steps: Any = None,
    tolerance: Any = DEFAULT_TOLERANCE,
    quantities: Any = None,
    coordinates: Any = True,
    confidence: Any = 0.95,
    effort: Any = None,
    chains: Any = None,
) -> Question:
    """Check the options that `bias`, `blame` and `required_bits` share."""
    most = MAX_STEPS // 2
    return Question(
        warmup=None if warmup is None else check_count("warmup", warmup, least=0, most=most),
        steps=None if steps is None else check_count("steps", run_length("steps", steps, dimension), most=most),
        tolerance=check_real("tolerance", tolerance, above=0),
        functions=check_functions(quantities, coordinates),
        coordinates=coordinates,
        confidence=check_real("confidence", confidence, above=0.5, below=1 - 1e-9, closed=True),
        effort=None if effort is None else check_real("effort", effort, above=1e6, below=1e15, closed=True),
        pairs=None if chains is None else check_count("chains", chains, least=_FEWEST_PAIRS, most=MAX_CHAINS),
    )
