"""`blame`."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

import numpy as np

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.arithmetic.wide.numbers import own_settings
from fixedwalk.questions.bias.batches import Stopped
from fixedwalk.questions.bias.judgement import Judgement
from fixedwalk.questions.bias.opening import Studies, check_keywords, open_studies
from fixedwalk.questions.bias.result import Asked, Bias, asked_fields, bias_of
from fixedwalk.questions.bias.study import Study
from fixedwalk.questions.blame.advice import Cause, causes_of
from fixedwalk.questions.blame.diagnosis import Diagnosis
from fixedwalk.questions.blame.machine_parts import MachineParts
from fixedwalk.questions.blame.native_parts import NativeDiagnosis, NativeParts, opaque_words
from fixedwalk.questions.blame.parts import Evidence, Part, Widening, Width, format_words
from fixedwalk.questions.blame.search import Search, has_room
from fixedwalk.questions.kinds.base import Kind
from fixedwalk.questions.kinds.native import NativeKind
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.native import Native, check_machine_or_native
from fixedwalk.support.errors import InputError
from fixedwalk.support.progress import shows_progress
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
        The parts at fault, the worst first, and the `Cause` of each. A part is a source line such as ``model.py:14``,
        a row, a type that the code names, ``state``, ``normal``, ``uniform``, ``accumulator``, ``matmul``,
        ``membership``, or ``format`` for the whole step.
    machine, settings
        The machine that widens those, and the arguments that make it. It is the given one if that is enough, and
        None if none was found. A native one has no settings.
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
    local_errors: Mapping[str, float] = field(default_factory=dict)
    before: Bias
    after: Bias | None = None
    machine: Machine | Native | None = field(default=None, metadata=BULK)

    @property
    def advice(self) -> list[Cause]:
        """The changes to make, the worst cause first. Parts that one change mends are merged."""
        return [cause for part, cause in self.causes.items() if part == cause.parts[0]]


def _settings(machine: Machine | Native) -> dict[str, Any] | None:
    """Return the arguments that make a machine, without those that have their defaults."""
    if isinstance(machine, Native):
        return None
    size = {"bits": machine.bits, "format": machine.format}
    usual = Machine(**size, rows=machine.rows, accumulator=machine.accumulator).describe()
    given = {name: value for name, value in machine.describe().items() if value != usual.get(name)}
    always = {name: usual[name] for name in ("bits", "format", "rows", "accumulator") if usual[name] not in (None, {})}
    return {**always, **given}


def _confirmed(
    study: Study, widening: Widening, sets: Sequence[list[Part]], width: Width
) -> tuple[list[Part], Judgement]:
    """Return the first set that is enough on fresh pairs, or else the last. The tries share the error rate."""
    tries = itertools.count(1)

    def confirmation(chosen: list[Part]) -> Judgement:
        number = next(tries)
        return study.fresh(f"confirmation {number}").judge(widening.widened(chosen, width), error_share=2.0**-number)

    for chosen in sets:
        found = confirmation(chosen)
        # A confirmation is stricter than the search, so it may lack pairs where the search had just enough.
        if found.verdict == "undecided" and has_room(found) and study.raise_effort():
            found = confirmation(chosen)
        if found.verdict == "enough":
            break
    return chosen, found


def _why_no_width(study: Study, widening: Widening, search: Search) -> str:
    """Say why no width mends a machine, although every part gets it."""
    skipped = "wider formats are too slow to try within the effort"
    if not search.tried:
        return skipped
    width = list(search.tried)[-1]
    widest = bias_of(study, search.tried[width])
    found = f"with every part widened to {format_words(width)}, {widest.reason}"
    if widest.verdict == "enough":
        found += ", which is too near a limit to be confirmed"
    if len(search.tried) < len(widening.widths) and not search.tried[width].doubt:
        return f"no width that was tried is shown to help: {found}; {skipped}"
    return f"{'no width helps' if widest.verdict == 'harmful' else 'no width is shown to help'}: {found}"


def _mend(study: Study, machine: Any, given: Judgement, notes: list[str]) -> dict[str, Any]:
    """Return the fields of `Blame` for a machine that is not shown to be enough, and add to the `notes`."""
    kind = study.kind
    widening = (
        NativeParts(kind.step, machine) if isinstance(kind, NativeKind) else MachineParts(cast(Kind, kind), machine)
    )
    search = Search(study, widening)
    if (width := search.least_width()) is None:
        return {"status": "unmended", "reason": _why_no_width(study, widening, search)}

    evidence: Evidence
    if isinstance(widening, NativeParts):
        evidence = NativeDiagnosis(study, widening, given, width)
    else:
        evidence = Diagnosis(study, search, widening, given, width)
    chosen, found = _confirmed(study, widening, search.candidates(evidence.local_errors, width), width)
    after = bias_of(study, found)
    errors = {part.name: error for part, error in evidence.local_errors.items() if not evidence.is_exact(part)}
    fields = {"after": after, "local_errors": dict(sorted(errors.items(), key=lambda item: -item[1]))}
    if found.verdict != "enough":
        return {**fields, "status": "unmended", "reason": f"fresh pairs confirmed no mended machine: {after.reason}"}

    advised = widening.widths[width]
    if advised != width:
        notes.append(f"The machine was confirmed with {width} in place of {advised}, which is slower to simulate.")
    if given.verdict == "undecided":
        notes.append(
            "The given machine is not shown to be harmful. These parts may only keep it from being shown enough "
            "with so few pairs."
        )
    needs_x64 = advised == NAMED_FORMATS["float64"] and getattr(kind.walk, "library", None) == "JAX"
    words = format_words(advised) + (" (enable x64)" if needs_x64 else "")
    causes = causes_of(chosen, evidence, found.engine.machine, words)
    mended = widening.widened(chosen, advised)
    blamed = {"parts": list(causes), "causes": causes}
    return {**fields, **blamed, "status": "mended", "machine": mended, "settings": _settings(mended)}


def _outcome(studies: Studies, study: Study, given: Judgement, notes: list[str]) -> dict[str, Any]:
    """Return the fields of `Blame` that say what was found."""
    kind, machine = study.kind, given.engine.machine
    if given.verdict == "enough":
        return {"status": "enough", "machine": machine, "settings": _settings(machine)}
    if doubt := study.pilot.doubt or (None if given.verdict == "harmful" else given.doubt):
        return {"status": "unmended", "reason": f"no width can be shown to help, because {doubt}"}
    if given.comparison is not None and not kind.no_ideal and given.comparison.ideal_is_off:
        reason = "its ideal chain is off too, so the fault lies in its method or in a generator that it keeps"
        return {"status": "unmended", "reason": reason}
    if not isinstance(kind, NativeKind) or (not kind.no_ideal and kind.step.parts()):
        return _mend(study, machine, given, notes)

    # What cannot be widened where it runs is looked into in a simulation, if that shows the harm too.
    with contextlib.suppress(InputError):
        machine = Machine(format="float64" if kind.step.whole else kind.step.facts["type"])
        simulation = studies.of(machine)
        if (simulated := simulation.judge(machine)).verdict != "enough":
            notes.append("The search ran in a simulation of the step.")
            return _outcome(studies, simulation, simulated, notes)
    return {"status": "unmended", "reason": opaque_words(kind.step, given)}


@own_settings
@shows_progress
def blame(walk: Any, machine: Machine | Native | None = None, **options: Any) -> Blame:
    """Find a few changes to a step that make a machine enough for a run's estimates, and say what goes wrong.

    Parts are ranked by the error that each makes in one step while all others are wide. The highest are widened until
    `bias` finds the machine enough, those that were not needed are dropped, and the mended machine is confirmed on
    fresh pairs. The set is small, but not shown to be the least. If a few parts will not do, the whole step is widened.

    Parameters
    ----------
    walk
        A `Chain`, or a `BallWalk`, which has rows and no lines.
    options
        Those of `bias`. The effort is that of each verdict. It is raised once, up to
        4 times, if a confirmation or the machine with every part widened is undecided.

    Examples
    --------
    >>> import numpy as np, fixedwalk as fw
    >>> chain = fw.random_walk_metropolis(lambda x: -0.5 * (x * x).sum(axis=1), np.zeros(1), scale=10.0)
    >>> mended = fw.blame(chain, fw.Machine(format="bfloat16"), rng=0)
    >>> mended.advice[0].edit, mended.advice[0].reason
    ('draw the uniforms in float32', 'a uniform is 0 too often: with 8 bits, once in 256 draws')
    """
    check_keywords("blame", options)
    machine, notes = check_machine_or_native(machine), list[str]()
    with open_studies(walk, options) as studies:
        study = studies.of(machine)
        given = study.judge(machine)
        try:
            with np.errstate(all="ignore"):
                fields = _outcome(studies, study, given, notes)
        except (Stopped, KeyboardInterrupt) as stop:
            studies.batches.stop(stop)
            fields = {"status": "unmended"}
        if studies.batches.stopped and fields["status"] == "unmended":
            fields["reason"] = studies.batches.stopped
        before = bias_of(study, study.later.located(given))
    if (factor := study.effort_factor) > 1:
        notes.append(f"A mended machine was undecided, so later verdicts got {factor:.2g} times the effort.")
    return Blame(**asked_fields(study, machine, notes), before=before, **fields)
