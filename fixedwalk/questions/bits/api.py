"""`required_bits`: how many bits a run needs, for its whole path or for its estimates."""

from __future__ import annotations

from typing import Any, Literal, overload

from fixedwalk.questions.bias.opening import check_keywords, open_studies
from fixedwalk.questions.bits.estimates import EstimateBits, bits_for_estimates
from fixedwalk.questions.bits.path import RequiredBits, bits_for_path
from fixedwalk.questions.bits.question import check_path_question
from fixedwalk.questions.runs import kind_of, make_job
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.support.checks import Option, check_choice
from fixedwalk.support.errors import InputError
from fixedwalk.support.progress import shows_progress

__all__ = ["required_bits"]


def _refuse_others(goal: str, other: str, **options: Any) -> None:
    """Raise if an option of the other goal was given."""
    for name, value in options.items():
        if value is not None:
            raise InputError(
                Option(name),
                " is for ",
                Option("goal", other),
                f", and the goal is {goal!r}; leave it out, or change the goal.",
            )


@overload
def required_bits(
    walk: Any, machine: Machine | None = None, *, goal: Literal["estimates"], **options: Any
) -> EstimateBits: ...
@overload
def required_bits(
    walk: Any, machine: Machine | None = None, *, goal: Literal["path"] = "path", **options: Any
) -> RequiredBits: ...
@shows_progress
def required_bits(
    walk: Any,
    machine: Machine | None = None,
    *,
    goal: str = "path",
    steps: int | str | None = None,
    tau: int | str | None = None,
    epsilon: float | None = None,
    per_row: bool = False,
    brief: bool = False,
    confidence: float = 0.95,
    effort: float | None = None,
    rng: Any = None,
    workers: int = 1,
    progress: Any = None,
    **options: Any,
) -> RequiredBits | EstimateBits:
    """Find the width that keeps a whole run within `epsilon` of the ideal one, or that keeps its estimates right.

    For the whole run, in the Prohorov distance, there are three answers. *Proved* needs no simulation. *Measured* is
    searched for on coupled paths and confirmed on fresh ones, or where that costs too much, extrapolated from shorter
    paths. *Too few* rests on lower bounds alone. Between the last two, nothing is shown either way.

    Parameters
    ----------
    walk
        A `BallWalk`, or a `Chain`, which has no proved answer. Unless it has a λ of its own, each of its coordinates
        is measured in units of its spread.
    machine
        A template, of which only the width varies. Rows and samplers with widths of their own keep them.
    goal
        ``path``, or ``estimates``: the least width that `bias` finds enough, which is usually far less. That goal
        takes the other `options` of `bias`, such as `length` and `tolerance`, and has its defaults. It has no `tau`
        or `epsilon`.
    steps, epsilon
        The run's length, up to 10^30, or a formula like ``"n^2"``; and the distance allowed. By default 1,000 and 0.01.
    tau
        In place of `steps`, the ideal chain's threshold time, which is taken on trust. The run is then τ⌈ln(2/ε)⌉ steps
        within ε/2, which keeps the chain within ε of the stationary law at every later time.
    per_row
        Also find a narrow width for each row and sampler, and check them together.
    brief
        Leave out the width for the last step alone, and the verdicts on named formats.
    confidence
        That of each counted width, and of the width that is too few.
    effort
        About how much work each answer may take, counted in coordinates of compiled steps, so that a seed fixes the
        result. By default it is 1e9. A run is counted if 32/ε paths fit. Short runs are made whatever the effort.
    workers
        Threads. They do not change the result.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> found = fw.required_bits(fw.BallWalk(fw.cube(4)), steps=16, epsilon=0.05, rng=0)
    >>> found.too_few < found.measured <= found.proved, found.extrapolated
    (True, False)
    """
    check_keywords("required_bits", options)
    given, job = check_machine(machine), make_job(rng, "auto", workers, progress)
    if given.format == "exact" and given.samplers == (given.normal, given.uniform):
        raise InputError(
            "nothing in this machine depends on its width; give a format that rounds, or default samplers."
        )
    if check_choice("goal", goal, ("path", "estimates")) == "estimates":
        _refuse_others(goal, "path", tau=tau, epsilon=epsilon)
        asked = {name: value for name, value in options.items() if value is not None}
        asked |= {"steps": steps, "confidence": confidence, "effort": effort, "workers": workers, "progress": progress}
        with open_studies(walk, {**asked, "rng": None if rng is None else job.seed}) as studies:
            return bits_for_estimates(studies.of(given), given, per_row=per_row, brief=brief)
    _refuse_others(goal, "estimates", **options)

    kind = kind_of(walk)
    dimension = kind.engine(given).dimension
    question = check_path_question(
        dimension, steps=steps, tau=tau, epsilon=epsilon, confidence=confidence, effort=effort
    )
    return bits_for_path(kind, given, question, job, per_row=per_row, brief=brief)
