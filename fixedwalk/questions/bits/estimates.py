"""`required_bits` with the goal of right estimates: the least width that `bias` shows to be enough."""

from __future__ import annotations

import bisect
import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat
from fixedwalk.questions.bias.api import judge_formats
from fixedwalk.questions.bias.judgement import Judgement
from fixedwalk.questions.bias.result import Asked, Bias, asked_fields, bias_of
from fixedwalk.questions.bias.study import Study
from fixedwalk.questions.bits.per_row import PerRow, narrow_rows
from fixedwalk.questions.bits.search import Family, least_width
from fixedwalk.questions.bits.widths import MeasuredWidth
from fixedwalk.questions.kinds.base import Kind
from fixedwalk.runs.machine import Machine
from fixedwalk.support.reasons import Reason

__all__ = ["EstimateBits", "bits_for_estimates"]

#: These widths are tried in turn until one is enough.
_LADDER = (8, 12, 16, 24, 32, 48, 64, 96)
#: The share of the effort that a width gets in the search, and how many widths may be tried on fresh pairs.
_SEARCH_EFFORT, _MOST_CONFIRMATIONS = 1 / 8, 4


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class EstimateBits(Asked):
    """What `required_bits` found for ``goal="estimates"``. Each figure speaks of its own width alone.

    Attributes
    ----------
    measured, evidence, measured_cause
        The least width shown to be enough, and the `Bias` that confirms it on fresh pairs; or None, and why.
    too_few, witness
        The greatest width shown to be harmful, and the `Bias` that confirms it; or None.
    proved, extrapolated
        None and False: nothing is proved or extrapolated about estimates.
    integer_bits
        For fixed point, the bits before the point that the measured machine had, the sign among them.
    formats
        For floating point, a `Bias` for each named format.
    per_row
        A width for each row and sampler, if asked for.
    template
        The format whose width was varied, by the name that it was given; or None for ``bits=``.
    machine
        The settings at the measured width, or else the template's.
    """

    view = "estimate_bits"

    goal: str = "estimates"
    measured: int | None
    too_few: int | None
    proved: None = None
    extrapolated: bool = False
    measured_cause: str | None
    integer_bits: int | None
    floating: bool
    template: str | None
    machine: Mapping[str, Any]
    evidence: Bias | None
    witness: Bias | None
    formats: Mapping[str, Bias] | None
    per_row: PerRow | None

    def to_record(self) -> dict[str, Any]:
        record = dataclasses.replace(self, evidence=None, witness=None, formats=None).to_dict()
        reasons = {"evidence": self.evidence and self.evidence.reason, "witness": self.witness and self.witness.reason}
        return {**record, **reasons, "formats": {name: x.verdict for name, x in (self.formats or {}).items()}}


class _Search:
    """Tries widths on one set of ideal runs, and remembers what it found."""

    def __init__(self, study: Study, family: Family) -> None:
        self._study = study
        self._family = family
        self.least = least_width(family)
        self.ladder = sorted({max(width, self.least) for width in _LADDER})
        self.tried: dict[int, Judgement] = {}

    def affords(self, width: int) -> bool:
        """Tell whether a width is fast enough to try. The foot of the ladder always is."""
        return width <= self.ladder[0] or self._study.affords(self._family(width))

    def verdict(self, width: int) -> str:
        """Return a width's verdict, which only steers the search."""
        if width not in self.tried:
            self.tried[width] = self._study.judge(self._family(width), effort_share=_SEARCH_EFFORT)
        return self.tried[width].verdict

    def bisected(self, low: int, enough: int) -> int:
        """Return the least width from `low` on that seems to be enough, given one that is."""
        widths = range(low, enough)
        return low + bisect.bisect_left(widths, True, key=lambda width: self.verdict(width) == "enough")

    def least_enough(self) -> int | None:
        """Climb the ladder, and then bisect."""
        low = self.least
        for high in filter(self.affords, self.ladder):
            if self.verdict(high) == "enough":
                return self.bisected(low, high)
            if self._study.batches.stopped or (self._study.pilot.doubt and self.verdict(high) != "harmful"):
                break
            low = high + 1
        return None

    def greatest_harmful(self, enough: int | None) -> int | None:
        """Go down from a width that is enough. Without one, take the widest harm that has been seen."""
        widths = sorted(self.tried) if enough is None else range(self.least, enough)
        return next((width for width in reversed(widths) if self.verdict(width) == "harmful"), None)

    def confirm(self, verdict: str, first: int, direction: int) -> tuple[int | None, Judgement]:
        """Find a width, from `first` on, that gets a verdict on fresh pairs. The tries share the error rate."""
        further = (first + direction * k for k in range(1, _MOST_CONFIRMATIONS))
        widths = [first, *(width for width in further if width >= self.least and self.affords(width))]
        for tries, width in enumerate(widths, 1):
            study = self._study.fresh(f"{verdict} at {width}")
            found = study.judge(self._family(width), error_share=2.0**-tries)
            if found.verdict == verdict:
                return width, found
        return None, found


def _measured(study: Study, search: _Search) -> tuple[int | None, Judgement]:
    """Return the confirmed width and its judgement, or None and the judgement that says why there is none."""
    candidate = search.least_enough()
    if candidate is None:
        widest = max(search.tried)
        if study.pilot.doubt or search.verdict(widest) == "harmful":
            return None, search.tried[widest]
        # The search may only have lacked effort, so the narrowest width above all harm gets the whole of it.
        candidate = min(width for width in search.tried if width > (search.greatest_harmful(None) or 0))
    return search.confirm("enough", candidate, +1)


def _why_no_width(search: _Search, last: Judgement, evidence: Bias) -> Reason:
    cause = Reason("verdict at width", bits=last.engine.machine.width, reason=evidence.reason)
    if evidence.overflows:
        cause = Reason("range not varied", cause=cause, overflows=evidence.overflows)
    skipped = [width for width in search.ladder if not search.affords(width)]
    if skipped and not any(search.verdict(width) == "enough" for width in search.tried):
        cause = Reason("too slow to try", cause=cause, bits=skipped[0])
    return cause


def _row_widths(study: Study, template: Machine, bits: int) -> PerRow:
    """Bisect for each part's width, on one set of ideal runs. Then confirm them together on fresh pairs."""

    def estimate(_: str, machines: Callable[[int, int], Machine]) -> int:
        search = _Search(study, functools.partial(machines, bits))
        return search.bisected(search.least, bits)

    def together(family: Family, first: int) -> MeasuredWidth:
        search = _Search(study.fresh("rows"), family)
        candidate = next((x for x in range(first, first + bits) if search.verdict(x) == "enough"), first + bits)
        # If no width is confirmed, the one at which nothing is saved stands for `bits` in every part.
        return MeasuredWidth(search.confirm("enough", candidate, +1)[0] or first + bits)

    return narrow_rows(cast(Kind, study.kind), template, MeasuredWidth(bits), estimate, together)


def bits_for_estimates(study: Study, template: Machine, *, per_row: bool, brief: bool) -> EstimateBits:
    """Search for the least width that is enough and the greatest that is harmful, and confirm both."""
    search = _Search(study, template.with_width)
    measured, judgement = _measured(study, search)
    evidence = bias_of(study, judgement)

    too_few = witness = None
    if (suspect := search.greatest_harmful(measured)) is not None:
        too_few, harm = search.confirm("harmful", suspect, -1)
        witness = None if too_few is None else bias_of(study, harm)

    engine = cast(Kind, study.kind).engine(template if measured is None else judgement.engine.machine)
    fixed = [format.integer_bits for format in engine.formats.values() if isinstance(format, FixedFormat)]
    floating = isinstance(template.format, FloatFormat)
    cause = (
        None
        if measured is not None
        else study.batches.stopped or study.pilot.doubt or _why_no_width(search, judgement, evidence)
    )
    return EstimateBits(
        **asked_fields(study, template, []),
        measured=measured,
        measured_cause=cause,
        evidence=None if measured is None else evidence,
        too_few=too_few,
        witness=witness,
        integer_bits=max(fixed) if fixed and measured is not None else None,
        floating=floating,
        template=template.format_name,
        machine=engine.describe()["machine"],
        formats=judge_formats(study.fresh("formats"), template) if floating and not brief else None,
        per_row=_row_widths(study, template, measured) if per_row and measured else None,
    )
