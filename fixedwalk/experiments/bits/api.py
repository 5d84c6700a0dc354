"""`required_bits`: how many bits a run needs, as proved, as measured, and as shown to be too few."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, overload

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat
from fixedwalk.chains.machine import Machine, check_machine
from fixedwalk.experiments.bias.api import open_study
from fixedwalk.experiments.bits.estimates import EstimateBits, bits_for_estimates
from fixedwalk.experiments.bits.lower_bounds import Harm, Witnesses
from fixedwalk.experiments.bits.per_row import PerRow, Verdict, judge_formats, narrow_rows
from fixedwalk.experiments.bits.search import NoWidthError, Study
from fixedwalk.experiments.bits.widths import count, measure
from fixedwalk.experiments.formulas import run_length
from fixedwalk.experiments.kinds.base import Horizon, Kind
from fixedwalk.experiments.runs import kind_of, make_job
from fixedwalk.samplers.base import LAWS
from fixedwalk.samplers.live import BlackBox
from fixedwalk.support.checks import Progress, check_choice, check_real
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import Result
from fixedwalk.theory.bound import SamplerBound
from fixedwalk.theory.proved_bits import proved_bits
from fixedwalk.theory.theorem import settling_time

__all__ = ["DEFAULT_EFFORT", "DEFAULT_EPSILON", "RequiredBits", "check_question", "required_bits"]

DEFAULT_EFFORT = 1e9
DEFAULT_EPSILON = 0.01
_DEFAULT_STEPS = 1000
#: Harm is sought up to this width, or as far as the measured one. Beyond it, float64 draws could hardly show any.
_WIDEST_HARM = 48


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RequiredBits(Result):
    """What `required_bits` found. Widths count fraction bits, or for floating point the bits of the significand.

    Attributes
    ----------
    steps, tau, against
        The run's length, the threshold time if that was given, and what the run is compared with.
    lam, spreads
        The λ of the distance, and what each coordinate of a `Chain` is divided by first, or None.
    proved, proved_by, proved_cause, samplers
        The least width that is proved to suffice and by which theorem, or None and why; and each sampler's accuracy.
    proved_last_draw
        The least width that is proved to keep the last draw alone within ε of the uniform law, or None.
    measured, extrapolated, measured_cause, evidence
        The least width shown to keep the whole run within ε, and whether that was extrapolated, or None and why;
        and the figures behind it.
    last_step
        The least width counted to suffice for the last step alone, or None if that was not counted.
    too_few, witness
        The greatest width shown to do harm, or None; and the evidence.
    integer_bits, integer_bits_by_row
        For fixed point, the bits before the point, the sign among them, that keep overflow away. None if
        a `Chain`'s range is not shown to have stopped growing.
    formats
        For floating point, a verdict on each named format.
    per_row
        A width for each row and sampler, if asked for.
    machine
        The settings at the lesser of the measured and proved widths, or else the template's.
    work
        The work done, in the units of `effort`.
    """

    view: ClassVar[str] = "bits"

    steps: int
    tau: int | None
    against: str
    epsilon: float
    lam: float
    spreads: NDArray[np.float64] | None
    confidence: float
    proved: int | None
    measured: int | None
    extrapolated: bool
    too_few: int | None
    last_step: int | None
    integer_bits: int | None
    proved_by: str | None
    proved_last_draw: int | None
    proved_cause: str | None
    measured_cause: str | None
    samplers: Mapping[str, SamplerBound] | None
    evidence: Mapping[str, Any] | None
    witness: Harm | None
    integer_bits_by_row: Mapping[str, int] | None
    formats: Mapping[str, Verdict] | None
    per_row: PerRow | None
    floating: bool
    walk: Mapping[str, Any]
    machine: Mapping[str, Any]
    seed: int
    effort: float
    work: int
    notes: tuple[str, ...]


def check_question(
    dimension: int, steps: Any, tau: Any, epsilon: Any, confidence: Any, effort: Any
) -> tuple[int, int | None, float, float, float]:
    """Check the options of `required_bits`, and return them with the run's length settled."""
    effort = DEFAULT_EFFORT if effort is None else effort
    epsilon = check_real("epsilon", DEFAULT_EPSILON if epsilon is None else epsilon, above=1e-30, below=1)
    if tau is not None:
        if steps is not None:
            raise InputError("steps and tau both set the run's length; give one.")
        tau = run_length("tau", tau, dimension)
    length = (
        settling_time(tau, epsilon)
        if tau
        else run_length("steps", _DEFAULT_STEPS if steps is None else steps, dimension)
    )
    confidence = check_real("confidence", confidence, above=0.5, below=1 - 1e-9, closed=True)
    return length, tau, epsilon, confidence, check_real("effort", effort, above=1e6, below=1e15, closed=True)


def _integer_bits(kind: Kind, machine: Machine) -> tuple[dict[str, int] | None, list[str]]:
    """Return the integer bits that each fixed-point row needs, whatever it was given, and notes on them."""
    fixed = [row for row, format in kind.engine(machine).formats.items() if isinstance(format, FixedFormat)]
    needed, notes = kind.integer_bits(machine) if fixed else (None, [])
    return needed and {row: needed[row] for row in fixed}, notes


def _refuse_others(goal: str, other: str, **options: Any) -> None:
    """Raise if an option of the other goal was given."""
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"{name} is for goal={other!r}, and the goal is {goal!r}; leave it out, or change the goal."
            )


@overload
def required_bits(
    walk: Any, machine: Machine | None = None, *, goal: Literal["estimates"], **options: Any
) -> EstimateBits: ...
@overload
def required_bits(
    walk: Any, machine: Machine | None = None, *, goal: Literal["path"] = "path", **options: Any
) -> RequiredBits: ...
def required_bits(  # type: ignore[misc]
    walk: Any,
    machine: Machine | None = None,
    *,
    goal: str = "path",
    steps: int | str | None = None,
    tau: int | str | None = None,
    epsilon: float | None = None,
    per_row: bool = False,
    warmup: int | None = None,
    tolerance: float | None = None,
    quantities: Mapping[str, Callable[[Any], Any]] | None = None,
    coordinates: bool | None = None,
    brief: bool = False,
    confidence: float = 0.95,
    effort: float | None = None,
    rng: Any = None,
    workers: int = 1,
    progress: Progress | None = None,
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
        takes `warmup`, `tolerance`, `quantities` and `coordinates`, and has the defaults of `bias`. It has no `tau`,
        `epsilon` or `per_row`.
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
    given, job = check_machine(machine), make_job(rng, "auto", workers, progress)
    if given.format == "exact" and given.samplers == (given.normal, given.uniform):
        raise InputError(
            "nothing in this machine depends on its width; give a format that rounds, or default samplers."
        )
    of_estimates = {"warmup": warmup, "tolerance": tolerance, "quantities": quantities, "coordinates": coordinates}
    if check_choice("goal", goal, ("path", "estimates")) == "estimates":
        _refuse_others(goal, "path", tau=tau, epsilon=epsilon, per_row=per_row or None)
        asked = {name: value for name, value in of_estimates.items() if value is not None}
        judge = open_study(walk, given, job, steps=steps, confidence=confidence, effort=effort, **asked)
        return bits_for_estimates(judge, given, brief=brief)
    _refuse_others(goal, "estimates", **of_estimates)

    kind = kind_of(walk)
    dimension = kind.engine(given).dimension
    length, tau, epsilon, confidence, effort = check_question(dimension, steps, tau, epsilon, confidence, effort)
    tolerance = epsilon if tau is None else epsilon / 2
    kind = kind.over(Horizon(steps=length, work=effort, own_coupling=True))
    study = Study(kind, length, tolerance, confidence, effort, job.seed, job.workers, progress)
    boxes: dict[str, Any] = {law: box.tabulated() for law in LAWS if isinstance(box := getattr(given, law), BlackBox)}
    template, floating = dataclasses.replace(given, **boxes), isinstance(given.format, FloatFormat)
    family = template.with_width

    proof = proved_bits(walk, given, steps=length, epsilon=tolerance, any_start=tau is not None)
    found, last_step = measure(study.part("measured"), family), None
    if found.bits is not None and not (found.extrapolated or brief or tau):
        with contextlib.suppress(NoWidthError):
            alone = count(study.part("last step"), family, found.bits - 6, found.bits, last=True).bits
            last_step = min(alone or found.bits, found.bits)
    # The ball walk forgets its errors, but a user's chain may amplify the ideal side's own.
    ideal_bits = 16 if kind.rate_halves else max(found.bits or 0, 16)
    witnesses = Witnesses(
        study.part("harm", epsilon=epsilon),
        margin=tau and tolerance,
        ideal_bits=ideal_bits,
        enough=family(found.bits) if found.bits and not tau else None,
    )
    broken, units = kind.ideal_fault(), kind.units()
    widest = max(found.bits or 0, _WIDEST_HARM)
    harm = None if broken else witnesses.greatest(family, min((found.bits or 16) // 2, 12), widest)
    verdicts = judge_formats(study.part("formats"), template, found, witnesses) if floating and not brief else None
    rows = None
    if per_row:
        try:
            by_rows = study.part("rows", steering=found.steering)
            rows = narrow_rows(by_rows, template, found.bits, found.extrapolated) if found.bits else None
        except NoWidthError as error:
            rows = PerRow(None, False, str(error), {}, None)

    settled = family(min(filter(None, (found.bits, proof.bits)), default=template.width))
    integer_bits, integer_notes = _integer_bits(kind, settled)
    notes = [
        f"The measured figures are about a {table.name}, drawn from independently: its dependence is lost, and a table "
        "from a perfect generator has an error too."
        for table in boxes.values()
    ]
    if harm is not None and harm.bits == _WIDEST_HARM and found.bits is None:
        notes.append(f"No width over {_WIDEST_HARM} bits was tried for harm, and more may not help.")
    if found.bits and proof.bits and proof.bits < found.bits:
        notes.append(f"The proved {proof.bits} bits suffice: the runs show less than the proof does.")
    notes += integer_notes
    if not broken:
        notes += kind.notes()
    bounds: dict[str, Any] = {law: getattr(proof.bound, law) for law in LAWS}
    return RequiredBits(
        steps=length,
        tau=tau,
        against="ideal run" if tau is None else "stationary law",
        epsilon=epsilon,
        lam=kind.lam,
        spreads=None if units is None else units["Y"],
        confidence=confidence,
        proved=proof.bits,
        proved_by=None if proof.bits is None else proof.bound.theorem,
        proved_last_draw=proof.last_draw_bits,
        proved_cause=proof.reason,
        samplers=None if proof.bits is None else bounds,
        measured=found.bits,
        extrapolated=found.extrapolated,
        measured_cause=found.cause,
        evidence=found.evidence,
        last_step=last_step,
        too_few=None if harm is None else harm.bits,
        witness=harm,
        integer_bits=max(integer_bits.values()) if integer_bits else None,
        integer_bits_by_row=integer_bits,
        formats=verdicts,
        per_row=rows,
        floating=floating,
        **kind.engine(settled).describe(),
        seed=job.seed,
        effort=effort,
        work=int(sum(study.all_runs)),
        notes=tuple(notes),
    )
