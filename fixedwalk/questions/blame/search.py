"""Searching for a small set of parts whose widening makes a machine enough, on any kind of side."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from fixedwalk.questions.bias.judgement import Judgement
from fixedwalk.questions.bias.study import Study
from fixedwalk.questions.blame.parts import Part, Widening, Width

__all__ = ["Search", "has_room"]

#: The share of a verdict's first pairs that a machine gets in the search.
_SEARCH_SHARE = 1 / 4
#: The trials together may take so many times the work of the given machine's verdict, and this much more.
_TRIALS_FACTOR, _TRIALS_WORK = 1.5, 3e8
#: One trial may take this share of that.
_TRIAL_SHARE = 1 / 2
#: So many of the highest-ranking parts are tried. If the last count is too few, the whole step is widened.
_COUNTS = (1, 2, 4, 8, 12)
#: A machine that is estimated to leave less than this share of a limit would seldom be confirmed.
_LEAST_ROOM = 0.25


def has_room(found: Judgement) -> bool:
    """Tell whether every estimate lies well within its limit, however wide its interval."""
    return found.comparison is not None and found.comparison.room >= _LEAST_ROOM


class Search:
    """Judges mended machines on one set of ideal runs, once the given machine has been. The verdicts only steer it.

    Attributes
    ----------
    everything
        The fewest parts that leave nothing narrow.
    tried
        The verdict on that machine, for each width that `least_width` has tried.
    """

    def __init__(self, study: Study, widening: Widening) -> None:
        self._study = study
        self._widening = widening
        self._budget = _TRIALS_FACTOR * study.work + _TRIALS_WORK
        self.everything = [part for part in widening.parts if part.own_format]
        self.tried: dict[Width, Judgement] = {}

    def least_width(self) -> Width | None:
        """Return the first width that is enough if every part gets it. An undecided one first gets more effort."""
        for width in self._widening.widths:
            machine = self._widening.widened(self.everything, width)
            if not self._study.affords(machine):
                break
            found = self._study.judge(machine, effort_share=_SEARCH_SHARE)
            if found.verdict == "undecided" and not found.doubt and self._study.raise_effort():
                found = self._study.judge(machine, effort_share=_SEARCH_SHARE)
            self.tried[width] = found
            if found.verdict == "enough" and has_room(found):
                return width
            if found.verdict == "undecided" and found.doubt and not (found.rare and found.rare.doubt()):
                break
        return None

    def trial(self, machine: Any) -> Judgement:
        """Judge a machine with no more than one trial's work."""
        study = copy.copy(self._study)
        effort = min(_TRIAL_SHARE * self._budget, study.question.effort or self._budget)
        study.question = dataclasses.replace(study.question, effort=effort)
        return study.judge(machine, effort_share=_SEARCH_SHARE)

    def candidates(self, local_errors: Mapping[Part, float], width: Width) -> list[list[Part]]:
        """Return ever larger sets that may mend the machine. The first is the smallest found, and the last is all.

        The parts that err most, of those that a user can edit, are widened until that is enough. Then those that were
        not needed are dropped.
        """
        widening, most_work = self._widening, self._study.work + self._budget
        verdicts: dict[tuple[Part, ...], bool] = {}

        def mends(chosen: Sequence[Part]) -> bool:
            if tuple(chosen) not in verdicts and chosen and self._study.work < most_work:
                found = self.trial(widening.widened(chosen, width))
                verdicts[tuple(chosen)] = found.verdict == "enough" and has_room(found)
            return verdicts.get(tuple(chosen), False)

        narrow = [part for part in widening.parts if widening.widened([part], width) != widening.machine]
        narrow.sort(key=lambda part: -local_errors.get(part, 0))
        # A sampler's faults are rare, so single steps may not show them, and the search is likeliest to miss them.
        samplers = [part for part in narrow if part.kind == "sampler"]
        editable = [part for part in narrow if part in samplers or (local_errors.get(part) and part.kind != "library")]
        everything = leading = [part for part in narrow if part.own_format]
        if mends(editable[: _COUNTS[-1]]):
            leading = next(editable[:count] for count in _COUNTS if mends(editable[:count]))

        pruned = leading
        for part in reversed(leading):
            if mends(fewer := [other for other in pruned if other != part]):
                pruned = fewer

        sets = [pruned, list(dict.fromkeys(pruned + samplers)), list(dict.fromkeys(leading + samplers)), everything]
        return [chosen for place, chosen in enumerate(sets) if chosen not in sets[:place]]
