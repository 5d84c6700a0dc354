"""Beyond one width for everything: a width for each row and sampler, and verdicts on the named floating formats."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fixedwalk.arithmetic.formats import NAMED_FORMATS, FloatFormat
from fixedwalk.ballwalk.proofs.bound import proved_bound
from fixedwalk.questions.bits.lower_bounds import Witnesses
from fixedwalk.questions.bits.search import NoWidthError, PathStudy, least_width
from fixedwalk.questions.bits.widths import MeasuredWidth, confirm, guess, measure, pilot
from fixedwalk.questions.kinds.base import black_boxes
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import LAWS
from fixedwalk.support.results import BULK

__all__ = ["JUDGED_FORMATS", "FormatVerdict", "PerRow", "judge_formats", "narrow_rows"]

JUDGED_FORMATS = ("float8_e5m2", "float8_e4m3fn", "bfloat16", "float16", "float32", "float64")
#: While one part is narrowed, the others have this many bits more than short paths need.
_SPARE_BITS = 8


@dataclass(frozen=True)
class PerRow:
    """A width for each row and sampler. Rows and samplers that were given a width of their own are left out.

    Attributes
    ----------
    bits, extrapolated
        The widths, measured together; or None, with the `cause`.
    alone
        The estimated width that each needs while all the others are wide.
    widest_row
        The row that needs most.
    formats, machine
        Every row's format at those widths, and the machine itself.
    """

    bits: Mapping[str, int] | None
    extrapolated: bool
    cause: str | None
    alone: Mapping[str, int]
    widest_row: str | None
    formats: Mapping[str, str] | None = None
    machine: Machine | None = dataclasses.field(default=None, metadata=BULK)

    @classmethod
    def without_widths(cls, cause: str) -> PerRow:
        """Return the answer of a search that could not begin."""
        return cls(bits=None, extrapolated=False, cause=cause, alone={}, widest_row=None)


@dataclass(frozen=True)
class FormatVerdict:
    """``enough``, ``harmful`` or ``undecided``; whether ``proved``, ``measured`` or ``extrapolated``; and why."""

    verdict: str
    basis: str | None
    reason: str


def _with_widths(template: Machine, widths: Mapping[str, int]) -> Machine:
    """Give rows and samplers their own widths."""
    least, rows = least_width(template.with_width), dict(template.rows)
    samplers: dict[str, Any] = {}
    for part, width in widths.items():
        if (law := part.removesuffix(" sampler")) != part and law in LAWS:
            samplers[law] = getattr(template, law).at_width(max(width, 1))
        else:
            rows[part] = template.with_width(max(width, least)).format or max(width, least)
    return dataclasses.replace(template.with_width(max(least, *widths.values())), rows=rows, **samplers)


def narrow_rows(study: PathStudy, template: Machine, bits: int, extrapolated: bool) -> PerRow:
    """Estimate each part's width alone, given `bits` that suffice for all; then widen them together until confirmed.

    The estimates use the study's coupling, which should be the one that gave `bits`.
    """
    rows = [row for row, format in study.kind.engine(template).formats.items() if format and row not in template.rows]
    parts = rows + [f"{x.law} sampler" for x in (template.normal, template.uniform) if x.at_width(bits) != x]
    if not parts:
        return PerRow.without_widths("every row and sampler already has a width of its own")
    whole = pilot(study.part("all"), template.with_width)

    def varied(part: str, enough: int, width: int) -> Machine:
        return _with_widths(template, {**dict.fromkeys(parts, max(width, enough + _SPARE_BITS)), part: width})

    least = least_width(template.with_width)
    alone = {}
    for part in parts:
        try:
            probe = pilot(study.part(part), functools.partial(varied, part, whole.width), whole.width - 2)
            needed = guess(study, functools.partial(varied, part, bits), probe)
            saved = guess(study, template.with_width, whole) - needed
            matters = probe.failures or probe.width > least
            alone[part] = min(max(bits - saved, least), bits) if matters else least
        except NoWidthError:
            alone[part] = bits
    top = max(alone.values())

    def widths(width: int) -> dict[str, int]:
        """Equal shares of the error give the fewest bits in all."""
        return {part: max(needed + width - top, least) for part, needed in alone.items()}

    found = measure(study.part("together", steering=None), lambda width: _with_widths(template, widths(width)))
    widest = max(rows, key=alone.__getitem__, default=None)
    if found.bits is None:
        return PerRow(bits=None, extrapolated=False, cause=found.cause, alone=alone, widest_row=widest)
    chosen = widths(found.bits)
    if sum(chosen.values()) < bits * len(parts):
        extrapolated = found.extrapolated
    else:  # Nothing is saved, and one width for all is confirmed already.
        chosen = dict.fromkeys(parts, bits)
    machine = _with_widths(template, chosen)
    formats = study.kind.engine(machine).describe()["machine"]["formats"]
    return PerRow(
        bits=chosen,
        extrapolated=extrapolated,
        cause=None,
        alone=alone,
        widest_row=widest,
        formats=formats,
        machine=machine,
    )


def judge_formats(
    study: PathStudy, given: Machine, template: Machine, found: MeasuredWidth, witnesses: Witnesses, *, any_start: bool
) -> dict[str, FormatVerdict]:
    """Judge each named format, given what was `found` for the template's exponent range.

    Proofs are about the machine that was `given`. Runs take the `template`, which has tables for its black boxes.
    """

    @functools.cache
    def measured(exponent_bits: int) -> MeasuredWidth:
        """A wider exponent range is expected to be no worse, as a wider significand is."""
        own = template.format.exponent_bits
        if exponent_bits == own or (exponent_bits > own and found.bits is not None):
            return found
        machine = dataclasses.replace(template, format=FloatFormat(exponent_bits, 1))
        return measure(study.part(machine.format.name), machine.with_width)

    def judge(format: FloatFormat) -> FormatVerdict:
        machine = dataclasses.replace(template, format=format)
        bound = proved_bound(
            study.kind.walk, dataclasses.replace(given, format=format), steps=study.steps, any_start=any_start
        )
        if bound.distance is not None and bound.distance <= study.epsilon:
            return FormatVerdict("enough", "proved", f"the bound of the {bound.theorem} theorem is within ε")
        if (harm := witnesses.harm(machine)) is not None:
            return FormatVerdict("harmful", harm.basis, harm.words)
        if black_boxes(given):
            return FormatVerdict(
                "undecided", None, "no harm was found, but a table of a generator hides its dependence"
            )
        hopeless = format.precision < found.bits if found.bits else format.top_exponent <= template.format.top_exponent
        needed = found if hopeless else measured(format.exponent_bits)
        if needed.bits is None:
            return FormatVerdict("undecided", None, "no harm was found, but no width was shown to suffice")
        if format.precision < needed.bits:
            return FormatVerdict(
                "undecided", None, f"no harm was found, but {needed.bits} bits were needed to show none"
            )
        try:
            # A wide format costs more than the narrow one that the effort paid for.
            itself = study.part(f"{format} itself", effort=8 * study.effort, steering=needed.steering)
            confirm(itself, machine, needed.extrapolated)
        except NoWidthError as error:
            return FormatVerdict(
                "undecided", None, f"no harm was found, but {format} itself was not confirmed: {error}"
            )
        return FormatVerdict(
            "enough", "extrapolated" if needed.extrapolated else "measured", f"{needed.bits} bits suffice"
        )

    if study.kind.ideal_fault():
        return dict.fromkeys(JUDGED_FORMATS, FormatVerdict("undecided", None, "the ideal chain itself is broken"))
    return {name: judge(NAMED_FORMATS[name]) for name in JUDGED_FORMATS}
