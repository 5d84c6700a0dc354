"""Whether a source is good enough for a given run of the ball walk, by the proved bound.

The source is judged alone: the arithmetic and the other sampler are taken to be exact.
"""

from __future__ import annotations

import bisect
import functools
from dataclasses import dataclass
from typing import Any

from fixedwalk.audits.result import Audit, Fitness
from fixedwalk.ballwalk.bodies.base import Body
from fixedwalk.ballwalk.bodies.files import read_body
from fixedwalk.ballwalk.proofs.bound import proved_bound
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import Sampler
from fixedwalk.samplers.normal import Distorted
from fixedwalk.samplers.uniform import Tilted
from fixedwalk.support.checks import Option, check_count, check_real
from fixedwalk.support.errors import InputError

__all__ = ["IntendedRun", "checked_run", "judge_fitness"]

#: A perfect source's upper limit on the distance is about this over √M.
_CERTIFIED_AT = {"normal": 2.6, "uniform": 1.7}
#: Errors are tried in this many steps to a factor of 2, down to 2^-_DEEPEST.
_FINENESS, _DEEPEST = 8, 200


@dataclass(frozen=True)
class IntendedRun:
    """A run, and the Prohorov distance from the ideal run that it may have."""

    walk: BallWalk
    steps: int
    epsilon: float

    def bound(self, sampler: Sampler) -> float:
        """Return the proved distance of the whole run with this sampler, which is 1 if nothing is proved."""
        samplers: dict[str, Any] = {"normal": "exact", "uniform": "exact", sampler.law: sampler}
        machine = Machine(format="exact", bits=2 * _DEEPEST, **samplers)
        return proved_bound(self.walk, machine, steps=self.steps).distance or 1.0

    def allowed_error(self, law: str) -> float:
        """Return an error in every value that is just too much for the proof."""

        def enough(step: int) -> bool:
            error = 2.0 ** (-step / _FINENESS)
            return self.bound(Distorted(shift=error) if law == "normal" else Tilted(4 * error)) <= self.epsilon

        steps = range(3 * _FINENESS, _DEEPEST * _FINENESS)
        first = steps.start + bisect.bisect_left(steps, True, key=enough)
        return 2.0 ** (-(first - 1) / _FINENESS) if first > steps.start else 1.0


def checked_run(body: Any, steps: Any, epsilon: Any) -> IntendedRun:
    """Check the arguments of `audit` that describe a run."""
    if body is None or steps is None:
        raise InputError(
            "fitness for a run needs both body and steps; give one like ",
            Option("body", "cube:16"),
            " and ",
            Option("steps", 10000),
            ".",
        )
    steps = check_count("steps", steps, most=10**18)
    epsilon = check_real("epsilon", 0.01 if epsilon is None else epsilon, above=1e-12, below=1)
    if not isinstance(body, BallWalk):
        body = BallWalk(body if isinstance(body, Body) else read_body(body))
    return IntendedRun(body, steps, epsilon)


def judge_fitness(result: Audit, run: IntendedRun, known: Sampler | None) -> Fitness:
    """Judge an audited source, whose law is that of `known` if that is given."""
    law, epsilon = result.law, run.epsilon
    # The proof spends its budget on errors in all values, or on rare failures among a run's draws.
    # A law further away than both allow cannot be certified.
    error = run.allowed_error(law)
    failure = epsilon / (run.steps * (run.walk.dimension if law == "normal" else 1))
    budget = max(error, failure)
    fitness = functools.partial(Fitness, body=run.walk.body.name, steps=run.steps, epsilon=epsilon, budget=budget)
    if known is not None:
        bound = run.bound(known)
        verdict, relation = ("certified", "within") if bound <= epsilon else ("over-budget", "more than")
        reason = f"the proved bound on the run's distance is {bound:.3g}, {relation} {epsilon:g}"
        return fitness(verdict, reason if run.walk.body.shape else f"{reason}, if the body is convex", bound)
    if result.prohorov.lower > budget:
        reason = f"its distance is at least {result.prohorov.lower:.2g}, and the proof allows at most {budget:.2g}"
        return fitness("over-budget", reason)
    # An eighth of the ideal mass lies a quarter of a step or more from every value of the grid.
    if result.grid_step / 4 > error and failure < 1 / 8:
        reason = f"its values are {result.grid_step:.2g} apart, and the proof allows errors of at most {error:.2g}"
        return fitness("over-budget", reason)
    for finding in result.findings:
        if finding.test == "impossible" or finding.kind == "dependence":
            what = "dependence" if finding.kind == "dependence" else "impossible values"
            return fitness("over-budget", f"the proof has no room for {what}")
    if result.exact:
        return fitness("undecided", "the law has too many distinct values for the table that the proof needs")
    needed = (_CERTIFIED_AT[law] / budget) ** 2
    reason = f"the proof allows a distance of at most {budget:.2g}, and seeing that takes about {needed:.0e} samples"
    if result.prohorov.upper <= budget:
        reason = f"its distance is within the {budget:.2g} that the proof allows at most"
    return fitness("undecided", f"{reason}; only a known law can be certified", samples_needed=round(needed))
