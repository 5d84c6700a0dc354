"""`required_bits` with the goal of a right path: the width as proved, as measured, and as shown to be too few."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat
from fixedwalk.ballwalk.proofs.bound import SamplerBound
from fixedwalk.ballwalk.proofs.proved_bits import proved_bits
from fixedwalk.questions.bits.lower_bounds import Harm, Witnesses
from fixedwalk.questions.bits.per_row import FormatVerdict, PerRow, judge_formats, narrow_rows
from fixedwalk.questions.bits.question import PathQuestion
from fixedwalk.questions.bits.search import Family, NoWidthError, PathStudy
from fixedwalk.questions.bits.widths import MeasuredWidth, count, measure
from fixedwalk.questions.kinds.base import Horizon, Kind, black_boxes
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import LAWS
from fixedwalk.support.results import Result

__all__ = ["RequiredBits", "bits_for_path"]

#: Harm is sought up to this width, or as far as the measured one. Beyond it, float64 draws could hardly show any.
_WIDEST_HARM = 48
#: The search for the last step's width starts so many bits below the whole run's.
_LAST_STEP_SAVING = 6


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
    tabulated
        Whether the measured figures are about a table of a user's generator's values, and not the generator itself.
    template
        The format whose width was varied, by the name that it was given; or None for ``bits=``.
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
    formats: Mapping[str, FormatVerdict] | None
    per_row: PerRow | None
    floating: bool
    template: str | None
    tabulated: bool
    walk: Mapping[str, Any]
    machine: Mapping[str, Any]
    seed: int
    effort: float
    work: int
    notes: tuple[str, ...]


def _integer_bits(kind: Kind, machine: Machine) -> tuple[dict[str, int] | None, list[str]]:
    """Return the integer bits that each fixed-point row needs, whatever it was given, and notes on them."""
    fixed = [row for row, format in kind.engine(machine).formats.items() if isinstance(format, FixedFormat)]
    needed, notes = kind.integer_bits(machine) if fixed else (None, [])
    return needed and {row: needed[row] for row in fixed}, notes


def _last_step_width(study: PathStudy, family: Family, whole_run: int) -> int | None:
    """Count the width for the last step alone, which needs no more than the whole run."""
    with contextlib.suppress(NoWidthError):
        alone = count(study.part("last step"), family, whole_run - _LAST_STEP_SAVING, whole_run, last=True)
        return min(alone.bits or whole_run, whole_run)
    return None


def _witnesses(study: PathStudy, question: PathQuestion, found: MeasuredWidth) -> Witnesses:
    return Witnesses(
        study.part("harm", epsilon=question.epsilon),
        margin=None if question.tau is None else question.run_epsilon,
        # The ball walk forgets its errors, but a user's chain may amplify the ideal side's own.
        ideal_bits=16 if study.kind.rate_halves else max(found.bits or 0, 16),
    )


def _row_widths(study: PathStudy, template: Machine, found: MeasuredWidth) -> PerRow | None:
    if found.bits is None:
        return None
    try:
        return narrow_rows(study.part("rows", steering=found.steering), template, found.bits, found.extrapolated)
    except NoWidthError as error:
        return PerRow.without_widths(str(error))


def _notes(tables: Mapping[str, Any], proved: int | None, measured: int | None, harm: Harm | None) -> list[str]:
    notes = [
        f"The measured figures are about a {table.name}, drawn from independently: its dependence is lost, and a table "
        "from a perfect generator has an error too."
        for table in tables.values()
    ]
    if harm is not None and harm.bits == _WIDEST_HARM and measured is None:
        notes.append(f"No width over {_WIDEST_HARM} bits was tried for harm, and more may not help.")
    if measured and proved and proved < measured:
        notes.append(f"The proved {proved} bits suffice: the runs show less than the proof does.")
    return notes


def bits_for_path(
    kind: Kind, given: Machine, question: PathQuestion, job: Job, *, per_row: bool, brief: bool
) -> RequiredBits:
    """Prove a width, measure one, and look for harm below it. Each part has its own seeds and effort."""
    steps, epsilon, stationary = question.steps, question.run_epsilon, question.tau is not None
    kind = kind.over(Horizon(steps=steps, work=question.effort, own_coupling=True))
    study = PathStudy(kind, steps, epsilon, question.confidence, question.effort, job.seed, job.workers, job.progress)
    tables: dict[str, Any] = {law: box.tabulated() for law, box in black_boxes(given).items()}
    template = dataclasses.replace(given, **tables)
    family = template.with_width
    floating = isinstance(given.format, FloatFormat)

    proof = proved_bits(kind.walk, given, steps=steps, epsilon=epsilon, any_start=stationary)
    found = measure(study.part("measured"), family)
    last_step = None
    if found.bits is not None and not (found.extrapolated or brief or stationary):
        last_step = _last_step_width(study, family, found.bits)

    witnesses = _witnesses(study, question, found)
    broken = kind.ideal_fault() is not None
    first_suspect = min((found.bits or 16) // 2, 12)
    harm = None if broken else witnesses.greatest(family, first_suspect, max(found.bits or 0, _WIDEST_HARM))
    verdicts = None
    if floating and not brief:
        verdicts = judge_formats(study.part("formats"), given, template, found, witnesses, any_start=stationary)
    rows = _row_widths(study, template, found) if per_row else None

    settled = family(min(filter(None, (found.bits, proof.bits)), default=template.width))
    integer_bits, integer_notes = _integer_bits(kind, settled)
    notes = _notes(tables, proof.bits, found.bits, harm) + integer_notes + ([] if broken else kind.notes())
    notes += proof.bound.notes
    units = kind.units()
    return RequiredBits(
        steps=steps,
        tau=question.tau,
        against="stationary law" if stationary else "ideal run",
        epsilon=question.epsilon,
        lam=kind.lam,
        spreads=None if units is None else units["Y"],
        confidence=question.confidence,
        proved=proof.bits,
        proved_by=None if proof.bits is None else proof.bound.theorem,
        proved_last_draw=proof.last_draw_bits,
        proved_cause=proof.reason,
        samplers=None if proof.bits is None else {law: getattr(proof.bound, law) for law in LAWS},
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
        template=given.format_name,
        tabulated=bool(tables),
        **kind.engine(settled).describe(),
        seed=job.seed,
        effort=question.effort,
        work=int(sum(study.all_runs)),
        notes=tuple(notes),
    )
