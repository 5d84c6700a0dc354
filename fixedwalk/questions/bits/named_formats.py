"""Verdicts on the named floating formats, for a whole path."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass

from fixedwalk.arithmetic.formats import NAMED_FORMATS, FloatFormat
from fixedwalk.ballwalk.proofs.bound import proved_bound
from fixedwalk.questions.bits.lower_bounds import Witnesses
from fixedwalk.questions.bits.search import NoWidthError, PathStudy
from fixedwalk.questions.bits.widths import MeasuredWidth, confirm, measure
from fixedwalk.questions.kinds.base import black_boxes
from fixedwalk.runs.machine import Machine
from fixedwalk.support.reasons import Reason

__all__ = ["JUDGED_FORMATS", "FormatVerdict", "judge_formats"]

JUDGED_FORMATS = ("float8_e5m2", "float8_e4m3fn", "bfloat16", "float16", "float32", "float64")


@dataclass(frozen=True)
class FormatVerdict:
    """``enough``, ``harmful`` or ``undecided``; whether ``proved``, ``measured`` or ``extrapolated``; and why."""

    verdict: str
    basis: str | None
    reason: str


def _undecided(reason: Reason) -> FormatVerdict:
    return FormatVerdict("undecided", None, reason)


def judge_formats(
    study: PathStudy, given: Machine, template: Machine, found: MeasuredWidth, witnesses: Witnesses, *, any_start: bool
) -> dict[str, FormatVerdict]:
    """Judge each named format, given what was `found` for the template's exponent range.

    Proofs are about the machine that was `given`. Runs take the `template`, which has tables for its black boxes.
    """
    own = template.format

    @functools.cache
    def measured(exponent_bits: int) -> MeasuredWidth:
        """A wider exponent range is expected to be no worse, as a wider significand is."""
        if exponent_bits == own.exponent_bits or (exponent_bits > own.exponent_bits and found.bits):
            return found
        machine = dataclasses.replace(template, format=FloatFormat(exponent_bits, 1))
        return measure(study.part(machine.format.name, family=machine.with_width))

    def judge(format: FloatFormat) -> FormatVerdict:
        if study.kind.ideal_fault():
            return _undecided(Reason("ideal chain broken"))
        bound = proved_bound(
            study.kind.walk, dataclasses.replace(given, format=format), steps=study.steps, any_start=any_start
        )
        if (bound.distance or 1) <= study.epsilon:
            return FormatVerdict("enough", "proved", Reason("bound within epsilon", theorem=bound.theorem))
        machine = dataclasses.replace(template, format=format)
        if harm := witnesses.harm(machine):
            return FormatVerdict("harmful", harm.basis, harm.words)
        if black_boxes(given):
            return _undecided(Reason("table hides dependence"))

        hopeless = format.precision < found.bits if found.bits else format.top_exponent <= own.top_exponent
        needed = found if hopeless else measured(format.exponent_bits)
        if needed.bits is None:
            return _undecided(Reason("no width suffices"))
        if format.precision < needed.bits:
            return _undecided(Reason("more bits needed", bits=needed.bits))
        # A wide format costs more than the narrow one that the effort paid for.
        itself = study.part(
            f"{format} itself", family=lambda _: machine, effort=8 * study.effort, steering=needed.steering
        )
        try:
            confirm(itself, machine.width, needed.extrapolated)
        except NoWidthError as error:
            return _undecided(Reason("format not confirmed", format=format, cause=error.args[0]))
        basis = "extrapolated" if needed.extrapolated else "measured"
        return FormatVerdict("enough", basis, Reason("bits suffice", bits=needed.bits))

    return {name: judge(NAMED_FORMATS[name]) for name in JUDGED_FORMATS}
