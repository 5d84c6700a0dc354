"""Searching for a small set of parts whose widening makes a machine enough."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fixedwalk.questions.bias.study import Judgement, Study
from fixedwalk.questions.blame.parts import Part, Parts, Width
from fixedwalk.runs.machine import Machine

__all__ = ["Search", "has_room"]

#: The share of the effort that a machine gets in the search, and how many verdicts' effort the pruning may take.
_SEARCH_EFFORT, _PRUNING_EFFORT = 1 / 4, 2
#: A machine that is estimated to leave less than this share of a limit would seldom be confirmed.
_LEAST_ROOM = 0.25


def _growing_counts(total: int) -> Iterator[int]:
    count = 1
    while count < total:
        yield count
        count += max(count // 2, 1)
    yield total


def has_room(found: Judgement) -> bool:
    """Tell whether every estimate lies well within its limit, however wide its interval."""
    return found.comparison is not None and found.comparison.room >= _LEAST_ROOM


class Search:
    """Judges mended machines on one set of ideal runs. Those verdicts only steer the search.

    Attributes
    ----------
    widths
        Those of the parts' widths that are not too slow to try.
    """

    def __init__(self, study: Study, parts: Parts) -> None:
        self._study = study
        self._parts = parts
        self._tried: dict[tuple[frozenset[Part], Width], Judgement] = {}
        self.widths = [width for width in parts.widths if study.affords(parts.widened(parts.all, width))]

    def judge(self, machine: Machine) -> Judgement:
        """Judge any machine, with the search's effort."""
        return self._study.judge(machine, effort_share=_SEARCH_EFFORT)

    def widened(self, chosen: Sequence[Part], width: Width) -> Judgement:
        """Judge the machine with some parts widened."""
        key = frozenset(chosen), width
        if key not in self._tried:
            self._tried[key] = self.judge(self._parts.widened(chosen, width))
        return self._tried[key]

    def mends(self, chosen: Sequence[Part], width: Width) -> bool:
        """Tell whether widening some parts is enough, with room to spare for the confirmation."""
        found = self.widened(chosen, width)
        return found.verdict == "enough" and has_room(found)

    def least_width(self) -> Width | None:
        """Return the first width that is enough if every part gets it. An undecided one first gets more effort."""
        everything = self._parts.all
        for width in self.widths:
            if self.widened(everything, width).verdict == "undecided" and self._study.raise_effort():
                del self._tried[frozenset(everything), width]
            if self.mends(everything, width):
                return width
        return None

    def candidates(self, ranking: Sequence[Part], width: Width) -> list[list[Part]]:
        """Return ever larger sets that mend the machine. The first is the smallest found, and the last has every part.

        The highest-ranking parts are widened until that is enough. Then those that were not needed are dropped.
        """
        narrow = [part for part in ranking if self._parts.widened([part], width) != self._parts.machine]
        self._tried[frozenset(narrow), width] = self.widened(self._parts.all, width)
        leading = next(narrow[:count] for count in _growing_counts(len(narrow)) if self.mends(narrow[:count], width))
        pruned = self._pruned(leading, width)

        # The search is likeliest to miss a sampler's faults, which are rare, so the samplers come back first.
        def with_samplers(chosen: list[Part]) -> list[Part]:
            return [part for part in narrow if part in chosen or part.kind == "sampler"]

        sets = [pruned, with_samplers(pruned), with_samplers(leading), narrow]
        return [chosen for place, chosen in enumerate(sets) if chosen not in sets[:place]]

    def _pruned(self, chosen: list[Part], width: Width) -> list[Part]:
        """Drop runs of parts, then single ones, from the lowest rank up."""
        most_work = self._study.work + _PRUNING_EFFORT * self._study.effort_for(self._parts.machine)
        size = max(len(chosen) // 4, 1)
        while size:
            for end in range(len(chosen), 0, -size):
                fewer = chosen[: max(end - size, 0)] + chosen[end:]
                if fewer and self._study.work < most_work and self.mends(fewer, width):
                    chosen = fewer
            size //= 2
        return chosen
