"""Telling a cache from memory, when a step first sets a value outside itself on one of its branches.

A cache changes nothing that the step does. A flag does, and then the paths that were traced before it are stale.
"""

from __future__ import annotations

import weakref

from fixedwalk.ir.program import Program
from fixedwalk.ir.segments import Segment

__all__ = ["PathCheck"]

#: A step that fills a table with a number for each of very many paths is checked only for about so many instructions.
_MOST_INSTRUCTIONS = 20_000


def _ends(root: Segment) -> list[Segment]:
    """Return the last segment of each path that has been traced to the end of the step."""
    ends, waiting = [], [root]
    while waiting:
        segment = waiting.pop()
        waiting += list(segment.children.values())
        if segment.final:
            ends.append(segment)
    return ends


class PathCheck:
    """Traces a program's known paths again when it is called, which raises `InputError` if one has changed."""

    def __init__(self, program: Program) -> None:
        # The program holds this check through its front end.
        self._program = weakref.proxy(program)
        self._left = _MOST_INSTRUCTIONS

    def __call__(self) -> None:
        tree = self._program.tree
        for end in _ends(tree.root):
            if self._left <= 0:
                return
            self._left -= sum(len(segment.instructions) for segment in end.path())
            tree.check_path(end)
