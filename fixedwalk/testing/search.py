"""Run a judge over given cases, or search with Hypothesis for the smallest case that fails."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fixedwalk.support.checks import check_count, seed_from
from fixedwalk.support.errors import InputError
from fixedwalk.testing.spelling import spelled

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


__all__ = ["Case", "Judge", "check_cases"]

Case: TypeAlias = tuple[Any, ...]
#: Says what is wrong in a case: nothing if the text is empty, and None if the case has no right answer.
Judge: TypeAlias = Callable[[Case], str | None]


@dataclasses.dataclass
class _Verdicts:
    """How many cases had a right answer, and the report of the last that failed."""

    judge: Judge
    judged: int = 0
    failure: str = ""

    def fails(self, case: Case) -> bool:
        complaint = self.judge(case)
        if complaint is not None:
            self.judged += 1
        if complaint:
            # Hypothesis runs the smallest case last.
            self.failure = f"{complaint}\nTo reproduce it, repeat the call with cases=[{spelled(case)}]"
        return bool(complaint)


def _search(verdicts: _Verdicts, strategy: SearchStrategy[Case], max_examples: int, rng: Any) -> None:
    from hypothesis import HealthCheck, Phase, errors, find, settings
    from hypothesis._settings import local_settings

    count = check_count("max_examples", max_examples)
    plan = settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
    )
    try:
        # Inside a user's own @given, Hypothesis asks the settings in force whether a second search may start.
        with local_settings(plan):
            find(strategy, verdicts.fails, settings=plan, random=random.Random(seed_from(rng)))
    except (errors.NoSuchExample, errors.Unsatisfiable):
        pass
    except errors.Flaky:
        if not verdicts.failure:
            raise
        verdicts.failure += "\nThe function does not always give the same result for this case."


def check_cases(
    judge: Judge, cases: Iterable[Any] | None, strategy: Callable[[], SearchStrategy[Case]], max_examples: int, rng: Any
) -> None:
    """Judge the given cases, or else search for the smallest that fails.

    `strategy` is called only for a search, so given cases need no Hypothesis.
    """
    __tracebackhide__ = True
    verdicts = _Verdicts(judge)
    if cases is None:
        _search(verdicts, strategy(), max_examples, rng)
    else:
        for case in cases:
            operands = tuple(case) if isinstance(case, tuple | list | np.ndarray) else (case,)
            if verdicts.fails(operands):
                break

    if verdicts.failure:
        raise AssertionError(verdicts.failure)
    if not verdicts.judged:
        raise InputError("no case has a right answer, so nothing was checked; give cases in the operation's domain.")
