"""The assertion that a user's own implementation of a step gives our bits."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.testing.search import check_cases

if TYPE_CHECKING:
    from fixedwalk.ballwalk.walk import BallWalk
    from fixedwalk.frontends.chain import Chain
    from fixedwalk.runs.machine import Machine


__all__ = ["assert_step_matches"]


def assert_step_matches(
    implementation: Callable[..., Any],
    walk: BallWalk | Chain,
    machine: Machine,
    *,
    cases: Iterable[Any] | None = None,
    max_examples: int = 300,
    rng: Any = 0,
) -> None:
    """Assert that an implementation of a step gives the same bits as `fixedwalk.step`.

    It never raises a false alarm. For the ball walk, many of the steps tried end on or beside the body's boundary. For
    a `Chain` they start from states that it visits, and a few draws and coordinates are extreme or have few bits.

    Parameters
    ----------
    implementation
        ``implementation(x, normals, uniform)`` gets values of the rows' formats. It returns Y, or a mapping with Y and
        any other rows; the first row that differs is named. Under stochastic rounding it also gets ``words``, as one
        trial of a dump has them.

        For the ball walk, an object with the rows will do too. For a void attempt Y is x, and S and W are ignored.
        For a `Chain`, x is one state, and the third argument holds all the step's uniforms. It also gets ``words`` if
        the step draws integers.
    cases
        Tuples ``(x, normals, uniform)`` to check in place of a search, with a seed for the words if there are any.
    """
    __tracebackhide__ = True
    from fixedwalk.ballwalk.walk import BallWalk
    from fixedwalk.frontends.chain import Chain
    from fixedwalk.runs.machine import check_machine
    from fixedwalk.testing.ball_steps import BallStepCases
    from fixedwalk.testing.chain_steps import ChainStepCases

    steps: BallStepCases | ChainStepCases
    if isinstance(walk, BallWalk):
        steps = BallStepCases(implementation, walk, check_machine(machine))
    elif isinstance(walk, Chain):
        steps = ChainStepCases(implementation, walk, check_machine(machine))
    else:
        raise InputError(f"walk={shown(walk)} is no chain; give one like BallWalk(cube(2)) or Chain(step, start).")
    check_cases(steps.judge, cases, steps.strategy, max_examples, rng)
