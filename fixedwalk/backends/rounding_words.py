"""Which random words each stochastic rounding of a step gets. They are handed out in order along its path."""

from __future__ import annotations

from fixedwalk.backends.randomness import WordTable
from fixedwalk.ir.builder import GROUPS
from fixedwalk.samplers.streams import Purpose
from fixedwalk.support.errors import InputError

__all__ = ["RoundingWords"]

#: An address has room for this many purposes.
_PURPOSES = 64


class RoundingWords:
    """The words of one segment, which follow those of the segment `before` it."""

    def __init__(self, before: RoundingWords | None) -> None:
        #: The first unused group of four words, counted on through the purposes.
        self._next_group: int = 0 if before is None else before._next_group
        self.table = WordTable()

    def reserve(self, count: int) -> tuple[int, int]:
        """Return the purpose and the first group of the next words. They never span two purposes."""
        purposes, group = divmod(self._next_group, GROUPS)
        if group + count // 4 >= GROUPS:
            purposes, group = purposes + 1, 0
        if Purpose.ROUNDING + purposes >= _PURPOSES or count > 4 * GROUPS:
            raise InputError(f"one operation needs over {4 * GROUPS:,} random words to round; use smaller arrays.")
        groups = -(-count // 4)
        self._next_group = purposes * GROUPS + group + groups
        return Purpose.ROUNDING + purposes, group

    def add_to_table(self, count: int) -> int:
        """Reserve words in the segment's `table`, and return the position of the first."""
        purpose, group = self.reserve(count)
        return self.table.extend(purpose, group, count)
