"""From the parts that were widened to a few changes to the user's own code."""

from __future__ import annotations

import dataclasses
import linecache
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fixedwalk.ir.instructions import Line
from fixedwalk.questions.blame.machine_parts import part_of
from fixedwalk.questions.blame.parts import FORMAT, Evidence, Part, Sign

__all__ = ["Cause", "causes_of"]

#: So many of a set's lines and rows are looked into, and a reason has at most so many clauses beside an offset's.
_LOOKED_INTO, _MOST_CLAUSES = 3, 2
#: The edit that widens each kind of part. The first place is for the parts themselves.
_EDITS = {
    "line": "compute {} in {width}",
    "row": "compute {} in {width}",
    "type": "replace the type {} with {width}",
    "state": "keep the state in {width}",
    "sampler": "draw {} in {width}",
    "accumulator": "add up every sum in {width}",
    "matmul": "set the matmul precision to highest",
    "membership": "test membership exactly",
    "format": "keep the state and the data in {width}, so that the whole step is computed in it",
}


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Something that goes wrong, and the change that mends it.

    Attributes
    ----------
    edit, parts
        The change to the code, and all the parts that it covers, the worst first.
    line, text
        The source line, as ``file:number``, and what it says; or None for a part that has none.
    faults
        Some of ``sum``, ``cancellation``, ``absorption``, ``overflow``, ``underflow``, ``constant``, ``mode``,
        ``zero``, ``sampler``, ``offset``, ``rounding`` and ``undecided``.
    reason
        The same in words, with measured sizes.
    local_error
        The root mean square error of one step if only this part is narrow, in spreads of the state.
    """

    edit: str
    parts: tuple[str, ...]
    line: str | None = None
    text: str | None = None
    faults: tuple[str, ...]
    reason: str
    local_error: float = 0.0


def _subject(parts: Sequence[Part]) -> str:
    kind, names = parts[0].kind, " and ".join(part.name for part in parts)
    if kind == "sampler":
        return "the noise" if len(parts) > 1 else f"the {names}s"
    if all(part.kind == "line" for part in parts):
        return "these lines" if len(parts) > 1 else "this line"
    return {"state": "the state", "type": names}.get(kind, f"row {names}")


def _merged(edit: str, parts: Sequence[Part], signs: Sequence[Sign], width: str) -> Cause:
    """Return the cause of some parts that one edit mends. Each kind of fault is said once, for its worst part."""
    first: dict[str, Sign] = {}
    for sign in signs:
        first.setdefault(sign.fault, sign)
    offset = first.pop("offset", None)
    said = [sign for sign in first.values() if sign.fault != "rounding"][:_MOST_CLAUSES] or [*first.values()]
    edit = edit.format(_subject(parts), width=width)
    if offset is not None:
        said.append(offset)
        edit += f"; or {offset.edit}, which may do with no wider type"

    def clause(sign: Sign) -> str:
        elsewhere = sign.line is not None and [sign.line] != [part.line for part in parts]
        return f"{sign.words} (in {part_of(sign.line).name})" if sign.line and elsewhere else sign.words

    names, faults = tuple(part.name for part in parts), tuple(sign.fault for sign in said)
    return Cause(edit=edit, parts=names, faults=faults, reason="; and ".join(map(clause, said)))


def _at(cause: Cause, line: Line | None, local_error: float) -> Cause:
    text = line and linecache.getline(line.file, line.number).strip()
    return dataclasses.replace(cause, line=line and str(line), text=text or None, local_error=local_error)


def causes_of(chosen: Sequence[Part], evidence: Evidence, mended: Any, width: str) -> dict[str, Cause]:
    """Return the cause of each part that the `mended` machine widens, the worst first. One edit makes one cause."""
    errors = evidence.local_errors
    # The whole step answers for the parts in it, and goes wrong where the worst of them do.
    within = [part for part in errors if FORMAT in chosen and not part.own_format]
    ranked = sorted({*chosen, *within} - {FORMAT}, key=lambda part: (-errors[part], part.name))
    at_fault = [part for part in ranked if not evidence.is_exact(part)] or ranked

    parts: dict[str, list[Part]] = defaultdict(list)
    signs: dict[str, list[Sign]] = defaultdict(list)
    for part in at_fault:
        usual = _EDITS["format" if part in within else part.kind]
        found = evidence.signs(part, mended) if len(parts[usual]) < _LOOKED_INTO else []
        own = next((sign.edit for sign in found if sign.fault != "offset"), None)
        edit = own if own and part not in within else usual
        parts[edit].append(part)
        signs[edit] += found

    causes = {}
    for edit, found in signs.items():
        worst = parts[edit][0]
        covered = [FORMAT] if worst in within else parts[edit]
        cause = _merged(edit, covered, found, width)
        for part in covered:
            source = worst if part is FORMAT else part
            line = source.line or (found[0].line if source.kind == "accumulator" and found else None)
            causes[part.name] = _at(cause, line, errors[source])
    return causes
