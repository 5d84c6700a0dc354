"""The assertion that a machine does not spoil a chain's estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fixedwalk.support.checks import check_real, seed_from, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.progress import interrupts_end_all
from fixedwalk.testing.spelling import keywords

if TYPE_CHECKING:
    from fixedwalk.questions.bias.result import Bias
    from fixedwalk.runs.machine import Machine
    from fixedwalk.runs.native import Native

__all__ = ["assert_unbiased"]


def assert_unbiased(
    chain: Any, machine: Machine | Native, *, false_alarm: float = 1e-4, rng: Any = 0, **options: Any
) -> Bias:
    """Assert that `fixedwalk.bias` finds a machine enough, and return what it found.

    A machine whose bias is beyond the tolerance passes, and one whose bias is within it is called harmful, with
    probability about `false_alarm` at most, as far as the asymptotic intervals hold. An undecided verdict fails too,
    and the message says how many more pairs would settle it.

    Parameters
    ----------
    chain
        A `BallWalk` or a `Chain`.
    options
        Those of `bias`, such as `length`, `tolerance`, `quantities`, `against` and `effort`.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> assert_unbiased(fw.BallWalk(fw.cube(2)), fw.Machine(bits=16)).verdict
    'enough'
    """
    __tracebackhide__ = True
    from fixedwalk.questions.bias.api import bias
    from fixedwalk.questions.bias.opening import check_keywords
    from fixedwalk.runs.machine import Machine
    from fixedwalk.runs.native import Native

    check_keywords("assert_unbiased", options)
    if not isinstance(machine, Machine | Native):
        raise InputError(f"machine={shown(machine)} is no Machine; give one like Machine(format='bfloat16').")
    if "confidence" in options:
        raise InputError("confidence follows from false_alarm; leave it out.")
    false_alarm = check_real("false_alarm", false_alarm, above=1e-9, below=0.5, closed=True)
    settings = {"confidence": 1 - false_alarm, "rng": seed_from(rng), **options}
    with interrupts_end_all():
        found = bias(chain, machine, **settings)
    if found.verdict != "enough":
        raise AssertionError(f"{found}\nTo reproduce it, call fw.bias(chain, machine, {keywords(settings)})")
    return found
