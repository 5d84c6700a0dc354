"""`blame`."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fixedwalk.arithmetic.wide.numbers import own_settings
from fixedwalk.questions.bias.api import open_study
from fixedwalk.questions.bias.result import Asked, Bias, asked_fields, bias_of
from fixedwalk.questions.bias.study import Judgement, Study
from fixedwalk.questions.blame.causes import Cause, Diagnosis
from fixedwalk.questions.blame.local_errors import LocalErrors
from fixedwalk.questions.blame.parts import ACCUMULATOR, SUMMATION, Part, Parts, Width, format_words
from fixedwalk.questions.blame.search import Search, has_room
from fixedwalk.questions.runs import make_job
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.support.checks import Progress
from fixedwalk.support.results import BULK

__all__ = ["Blame", "blame"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Blame(Asked):
    """What `blame` found.

    Attributes
    ----------
    status, reason
        ``mended``; ``enough``, if there was nothing to mend; or ``unmended``, with the reason.
    parts, causes
        The parts that had to be widened, and a `Cause` for each. A part is a source line such as ``model.py:14``,
        a row, ``state``, ``normal``, ``uniform``, ``accumulator``, ``summation``, ``matmul`` or ``membership``.
    machine, settings
        The machine that widens just those, and the arguments that make it. It is the given one if that is enough,
        and None if none was found.
    alternatives
        Parts that also mended it in place of those with a sum at fault. They are not confirmed on fresh pairs.
    local_errors
        For every part, the greatest first, the error of one step if only that part is narrow.
    before, after
        The `Bias` of the given machine, and that of the mended one on fresh pairs.
    """

    view: ClassVar[str] = "blame"

    status: str
    reason: str | None = None
    parts: tuple[str, ...] = ()
    causes: Mapping[str, Cause] = field(default_factory=dict)
    settings: Mapping[str, Any] | None = None
    alternatives: tuple[str, ...] = ()
    local_errors: Mapping[str, float] = field(default_factory=dict)
    before: Bias
    after: Bias | None = None
    machine: Machine | None = field(default=None, metadata=BULK)


def _settings(machine: Machine) -> dict[str, Any]:
    """Return the arguments that make a machine, without those that have their defaults."""
    size = {"bits": machine.bits, "format": machine.format}
    usual = Machine(**size, rows=machine.rows, accumulator=machine.accumulator).describe()
    given = {name: value for name, value in machine.describe().items() if value != usual.get(name)}
    always = {name: usual[name] for name in ("bits", "format", "rows", "accumulator") if usual[name] not in (None, {})}
    return {**always, **given}


def _confirmed(study: Study, parts: Parts, sets: Sequence[list[Part]], width: Width) -> tuple[list[Part], Judgement]:
    """Return the first set that is enough on fresh pairs, or else the last. The tries share the error rate."""
    tries = itertools.count(1)

    def confirmation(chosen: list[Part]) -> Judgement:
        number = next(tries)
        return study.fresh(f"confirmation {number}").judge(parts.widened(chosen, width), error_share=2.0**-number)

    for chosen in sets:
        found = confirmation(chosen)
        # A confirmation is stricter than the search, so it may lack pairs where the search had just enough.
        if found.verdict == "undecided" and has_room(found) and study.raise_effort():
            found = confirmation(chosen)
        if found.verdict == "enough":
            break
    return chosen, found


def _sum_remedies(search: Search, causes: Mapping[Part, Cause], width: Width) -> dict[Part, list[Part]]:
    """Return the sets that mend the machine with a new order or accumulator, in place of the parts that sum."""
    others = [part for part, cause in causes.items() if "sum" not in cause.faults]
    if len(others) == len(causes):
        return {}
    sets = {remedy: [*others, remedy] for remedy in (SUMMATION, ACCUMULATOR) if remedy not in causes}
    return {remedy: chosen for remedy, chosen in sets.items() if search.mends(chosen, width)}


def _why_no_width(study: Study, parts: Parts, search: Search) -> str:
    """Say why no width mends a machine, although every part gets it."""
    skipped = "wider formats are too slow to try within the effort"
    if not search.widths:
        return skipped
    widest = bias_of(study, search.widened(parts.all, search.widths[-1]))
    found = f"with every part widened to {format_words(search.widths[-1])}, {widest.reason}"
    if widest.verdict == "enough":
        found += ", which is too near a limit to be confirmed"
    if search.widths != parts.widths:
        return f"no width that was tried is shown to help: {found}; {skipped}"
    return f"{'no width helps' if widest.verdict == 'harmful' else 'no width is shown to help'}: {found}"


def _notes(study: Study, given: Judgement, mended: bool) -> list[str]:
    notes = []
    if mended and given.verdict == "undecided":
        notes.append(
            "The given machine is not shown to be harmful. These parts may only keep it from being shown enough "
            "with so few pairs."
        )
    if study.effort_factor > 1:
        notes.append(
            f"A mended machine was undecided, so later verdicts got {study.effort_factor:.2g} times the effort."
        )
    return notes


def _mend(study: Study, machine: Machine, given: Judgement) -> dict[str, Any]:
    """Return the fields of `Blame` for a machine that is not shown to be enough."""
    parts = Parts(study.kind, machine)
    search = Search(study, parts)
    if (width := search.least_width()) is None:
        return {"status": "unmended", "reason": _why_no_width(study, parts, search)}

    errors = LocalErrors(study, parts, given)
    ranking = errors.ranking()
    sets = search.candidates(list(ranking), width)
    diagnosis = Diagnosis(study, errors, search, parts.widened(sets[0], width))
    causes = {part: diagnosis.cause(part) for part in sets[0]}
    remedies = _sum_remedies(search, causes, width)
    smaller = [chosen for chosen in remedies.values() if len(chosen) < len(causes)]

    chosen, found = _confirmed(study, parts, [*smaller[:1], *sets], width)
    after = bias_of(study, found)
    fields = {"after": after, "local_errors": {part.name: error for part, error in ranking.items()}}
    if found.verdict != "enough":
        return {**fields, "status": "unmended", "reason": f"fresh pairs confirmed no mended machine: {after.reason}"}
    return {
        **fields,
        "status": "mended",
        "parts": [part.name for part in chosen],
        "causes": {part.name: causes.get(part) or diagnosis.cause(part) for part in chosen},
        "alternatives": [remedy.name for remedy in remedies if remedy not in chosen],
        "machine": found.engine.machine,
        "settings": _settings(found.engine.machine),
    }


@own_settings
def blame(
    walk: Any,
    machine: Machine | None = None,
    *,
    reference: str = "auto",
    rng: Any = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Blame:
    """Find a small set of parts whose widening makes a machine enough for a run's estimates, and say what goes wrong.

    Parts are ranked by the error that each makes in one step while all others are wide. The highest are widened until
    `bias` finds the machine enough, those that were not needed are dropped, and the mended machine is confirmed on
    fresh pairs. The set is small, but not shown to be the least.

    Parameters
    ----------
    walk
        A `Chain`, or a `BallWalk`, which has rows and no lines.
    options
        Those of `bias`, as are `reference` and `workers`. The effort is that of each verdict. It is raised once, up to
        4 times, if a confirmation or the machine with every part widened is undecided.

    Examples
    --------
    >>> import numpy as np, fixedwalk as fw
    >>> chain = fw.random_walk_metropolis(lambda x: -0.5 * (x * x).sum(axis=1), np.zeros(1), scale=10.0)
    >>> mended = fw.blame(chain, fw.Machine(format="bfloat16"), rng=0)
    >>> mended.parts, mended.causes["uniform"].reason
    (('uniform',), 'a uniform is 0 too often: with 8 bits, once in 256 draws')
    """
    machine = check_machine(machine)
    study = open_study(walk, machine, make_job(rng, reference, workers, progress), **options)
    given = study.judge(machine)
    fields: dict[str, Any]
    if given.verdict == "enough":
        fields = {"status": "enough", "machine": machine, "settings": _settings(machine)}
    elif doubt := study.pilot.doubt or given.doubt:
        fields = {"status": "unmended", "reason": f"no width can be shown to help, because {doubt}"}
    else:
        fields = _mend(study, machine, given)
    notes = _notes(study, given, fields["status"] == "mended")
    return Blame(**asked_fields(study, machine, notes), before=bias_of(study, given), **fields)
