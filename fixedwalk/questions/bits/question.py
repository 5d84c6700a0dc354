"""What a user asks about a whole path."""

from __future__ import annotations

from typing import Any, NamedTuple

from fixedwalk.finite.theorem import settling_time
from fixedwalk.questions.formulas import run_length
from fixedwalk.support.checks import Option, check_real
from fixedwalk.support.errors import InputError

__all__ = ["DEFAULT_EFFORT", "DEFAULT_EPSILON", "PathQuestion", "check_path_question"]

DEFAULT_EFFORT = 1e9
DEFAULT_EPSILON = 0.01
_DEFAULT_STEPS = 1000


class PathQuestion(NamedTuple):
    """The checked options of `required_bits`, with the run's length settled."""

    steps: int
    tau: int | None
    epsilon: float
    confidence: float
    effort: float


def check_path_question(
    dimension: int, *, steps: Any, tau: Any, epsilon: Any, confidence: Any, effort: Any
) -> PathQuestion:
    """Check the options of `required_bits` for the goal ``path``."""
    epsilon = check_real("epsilon", DEFAULT_EPSILON if epsilon is None else epsilon, above=1e-30, below=1)
    if tau is None:
        steps = run_length("steps", _DEFAULT_STEPS if steps is None else steps, dimension)
    elif steps is None:
        tau = run_length("tau", tau, dimension)
        steps = settling_time(tau, epsilon)
    else:
        raise InputError(Option("steps"), " and ", Option("tau"), " both set the run's length; give one.")
    return PathQuestion(
        steps=steps,
        tau=tau,
        epsilon=epsilon,
        confidence=check_real("confidence", confidence, above=0.5, below=1 - 1e-9, closed=True),
        effort=check_real("effort", DEFAULT_EFFORT if effort is None else effort, above=1e6, below=1e15, closed=True),
    )
