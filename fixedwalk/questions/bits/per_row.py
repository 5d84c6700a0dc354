"""A width for each row and sampler, for either goal."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fixedwalk.questions.bits.search import Family, least_width
from fixedwalk.questions.bits.widths import MeasuredWidth
from fixedwalk.questions.kinds.base import Kind
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import LAWS
from fixedwalk.support.reasons import Reason
from fixedwalk.support.results import BULK

__all__ = ["PerRow", "narrow_rows"]

#: While one part is narrowed, the others have this many bits more than are enough.
_SPARE_BITS = 8
_SAMPLERS = {f"{law} sampler": law for law in LAWS}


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

    bits: Mapping[str, int] | None = None
    extrapolated: bool = False
    cause: str | None = None
    alone: Mapping[str, int] = dataclasses.field(default_factory=dict)
    widest_row: str | None = None
    formats: Mapping[str, str] | None = None
    machine: Machine | None = dataclasses.field(default=None, metadata=BULK)


def narrow_rows(
    kind: Kind,
    template: Machine,
    whole: MeasuredWidth,
    estimate: Callable[[str, Callable[[int, int], Machine]], int],
    measure: Callable[[Family, int], MeasuredWidth],
) -> PerRow:
    """Estimate each part's width alone, and then widen them together until they are confirmed.

    Parameters
    ----------
    whole
        A width that is enough for all parts.
    estimate
        Guesses the width of one part, from its name and its machines. Those are given by a width that is enough for
        the other parts, which get some bits more, and by its own.
    measure
        Confirms a width in a family, in which the estimates are those at the given width.
    """
    bits = whole.bits
    assert bits is not None
    least = least_width(template.with_width)
    rows = [row for row, format in kind.engine(template).formats.items() if format and row not in template.rows]
    samplers = {part: getattr(template, law) for part, law in _SAMPLERS.items()}
    parts = rows + [part for part, sampler in samplers.items() if sampler.at_width(bits) != sampler]
    if not parts:
        return PerRow(cause=Reason("no free rows"))

    def machine_with(widths: Mapping[str, int]) -> Machine:
        own = {row: template.with_width(widths[row]).format or widths[row] for row in rows}
        drawn: dict[str, Any] = {_SAMPLERS[x]: samplers[x].at_width(widths[x]) for x in parts[len(rows) :]}
        return dataclasses.replace(template.with_width(max(widths.values())), rows={**template.rows, **own}, **drawn)

    def varied(part: str, enough: int, width: int) -> Machine:
        return machine_with({**dict.fromkeys(parts, max(width, enough + _SPARE_BITS)), part: max(width, least)})

    alone = {part: min(max(estimate(part, functools.partial(varied, part)), least), bits) for part in parts}
    widest = max(rows, key=alone.__getitem__, default=None)
    top = max(alone.values())

    def together(width: int) -> dict[str, int]:
        """Equal shares of the error give the fewest bits in all."""
        return {part: max(needed + width - top, least) for part, needed in alone.items()}

    found = measure(lambda width: machine_with(together(width)), top)
    if found.bits is None:
        return PerRow(cause=found.cause, alone=alone, widest_row=widest)
    chosen = together(found.bits)
    if sum(chosen.values()) >= bits * len(parts):
        # Nothing is saved, and one width for all is confirmed already.
        chosen = dict.fromkeys(parts, bits)
        found = whole
    machine = machine_with(chosen)
    formats = kind.engine(machine).describe()["machine"]["formats"]
    return PerRow(chosen, found.extrapolated, alone=alone, widest_row=widest, formats=formats, machine=machine)
