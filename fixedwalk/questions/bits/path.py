"""`required_bits` with the goal of a right path: the width as proved, as measured, and as shown to be too few."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat
from fixedwalk.ballwalk.proofs.bound import SamplerBound
from fixedwalk.ballwalk.proofs.proved_bits import proved_bits
from fixedwalk.questions.bits.lower_bounds import Harm, Witnesses
from fixedwalk.questions.bits.named_formats import FormatVerdict, judge_formats
from fixedwalk.questions.bits.per_row import PerRow, narrow_rows
from fixedwalk.questions.bits.question import PathQuestion
from fixedwalk.questions.bits.search import Family, NoWidthError, PathStudy, least_width
from fixedwalk.questions.bits.widths import MeasuredWidth, count, guess, measure, pilot
from fixedwalk.questions.kinds.base import Horizon, Kind, black_boxes
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import LAWS
from fixedwalk.support.reasons import Reason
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

    view = "bits"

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


def _last_step_width(study: PathStudy, whole_run: int) -> int | None:
    """Count the width for the last step alone, which needs no more than the whole run."""
    with contextlib.suppress(NoWidthError):
        alone = count(study, whole_run - _LAST_STEP_SAVING, whole_run, last=True)
        return min(alone.bits or whole_run, whole_run)
    return None


def _row_widths(study: PathStudy, template: Machine, bits: int, found: MeasuredWidth) -> PerRow:
    """Narrow each part by the bits that its pilot promises to save, under the coupling that gave `bits`."""
    try:
        whole = pilot(study.part("all"))
    except NoWidthError as error:
        return PerRow(cause=error.args[0])

    def estimate(part: str, machines: Callable[[int, int], Machine]) -> int:
        try:
            probe = pilot(study.part(part, family=functools.partial(machines, whole.width)), whole.width - 2)
        except NoWidthError:
            return bits
        if not probe.failures and probe.width <= least_width(study.family):
            return 0
        # In a whole run the other parts need more than in a pilot.
        in_whole_run = dataclasses.replace(probe, study=study.part(part, family=functools.partial(machines, bits)))
        return bits - guess(whole) + guess(in_whole_run)

    def together(family: Family, _: int) -> MeasuredWidth:
        return measure(study.part("together", family=family, steering=None))

    return narrow_rows(study.kind, template, found, estimate, together)


def bits_for_path(
    kind: Kind, given: Machine, question: PathQuestion, job: Job, *, per_row: bool, brief: bool
) -> RequiredBits:
    """Prove a width, measure one, and look for harm below it. Each part has its own seeds and effort."""
    steps, tau, epsilon, confidence, effort = question
    stationary = tau is not None
    # Against the stationary law, the ideal run itself takes half of ε.
    run_epsilon = epsilon / 2 if stationary else epsilon
    kind = kind.over(Horizon(steps=steps, work=effort, own_coupling=True))
    tables: dict[str, Any] = {law: box.tabulated() for law, box in black_boxes(given).items()}
    template = dataclasses.replace(given, **tables)
    floating = isinstance(given.format, FloatFormat)
    study = PathStudy(
        kind, template.with_width, steps, run_epsilon, confidence, effort, job.seed, job.workers, job.progress
    )
    notes: list[str] = [Reason("about a table", table=table.name) for table in tables.values()]

    proof = proved_bits(kind.walk, given, steps=steps, epsilon=run_epsilon, any_start=stationary)
    found = measure(study.part("measured"))
    bits = found.bits or 0
    last_step = harm = verdicts = rows = integer_bits = None
    if bits and not (found.extrapolated or brief or stationary):
        last_step = _last_step_width(study.part("last step"), bits)

    witnesses = Witnesses(
        study.part("harm", epsilon=epsilon),
        margin=run_epsilon if stationary else None,
        # The ball walk forgets its errors, but a user's chain may amplify the ideal side's own.
        ideal_bits=16 if kind.rate_halves else max(bits, 16),
    )
    if not kind.ideal_fault():
        harm = witnesses.greatest(min((bits or 16) // 2, 12), max(bits, _WIDEST_HARM))
    if harm and harm.bits == _WIDEST_HARM and not bits:
        notes.append(Reason("harm at the widest", bits=_WIDEST_HARM))
    if proof.bits and proof.bits < bits:
        notes.append(Reason("proof shows more", bits=proof.bits))

    if floating and not brief:
        verdicts = judge_formats(study.part("formats"), given, template, found, witnesses, any_start=stationary)
    if bits and per_row:
        rows = _row_widths(study.part("rows", steering=found.steering), template, bits, found)

    settled = template.with_width(min(filter(None, (bits, proof.bits)), default=template.width))
    engine = kind.engine(settled)
    if fixed := [row for row, format in engine.formats.items() if isinstance(format, FixedFormat)]:
        needed, integer_notes = kind.integer_bits(settled)
        integer_bits = needed and {row: needed[row] for row in fixed}
        notes += integer_notes
    if not kind.ideal_fault():
        notes += kind.notes()

    units = kind.units()
    return RequiredBits(
        **question._asdict(),
        **engine.describe(),
        against="stationary law" if stationary else "ideal run",
        lam=kind.lam,
        spreads=None if units is None else units["Y"],
        proved=proof.bits,
        proved_by=proof.bound.theorem if proof.bits else None,
        proved_last_draw=proof.last_draw_bits,
        proved_cause=proof.reason,
        samplers={law: getattr(proof.bound, law) for law in LAWS} if proof.bits else None,
        measured=found.bits,
        extrapolated=found.extrapolated,
        measured_cause=found.cause,
        evidence=found.evidence,
        last_step=last_step,
        too_few=harm.bits if harm else None,
        witness=harm,
        integer_bits=max(integer_bits.values()) if integer_bits else None,
        integer_bits_by_row=integer_bits,
        formats=verdicts,
        per_row=rows,
        floating=floating,
        template=given.format_name,
        tabulated=bool(tables),
        seed=job.seed,
        work=int(sum(study.all_runs)),
        notes=(*notes, *proof.bound.notes),
    )
