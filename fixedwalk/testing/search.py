"""Run a judge over given cases, or search with Hypothesis for the smallest case that fails."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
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


class _Found(Exception):
    """Tells Hypothesis that a case fails."""


def _search(verdicts: _Verdicts, strategy: SearchStrategy[Case], max_examples: int, rng: Any) -> None:
    from hypothesis import HealthCheck, Phase, errors, given, seed, settings

    # In the thread of a user's own @given test, Hypothesis refuses to define a second one.
    with ThreadPoolExecutor(1) as elsewhere:
        given_cases = elsewhere.submit(lambda: given(case=strategy)).result()

    @seed(random.Random(seed_from(rng)).getrandbits(64))
    @settings(
        max_examples=check_count("max_examples", max_examples),
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given_cases
    def search(case: Case) -> None:
        if verdicts.fails(case):
            raise _Found

    try:
        search()
    except (_Found, errors.Unsatisfiable):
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
