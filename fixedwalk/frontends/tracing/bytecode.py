"""What the user's running code would notice, as its bytecode shows: an error that it catches, or a false ``True``.

Elsewhere a value that has no logarithm, or a matrix that has no factors, gives NaN and the run goes on. Under a ``try``
that would skip the ``except`` clause, and so be another chain. There the error is a decision, and is raised.
"""

from __future__ import annotations

import dis
import functools
import itertools
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from fixedwalk.frontends.tracing.tracer import current_tracer, is_internal

__all__ = ["booleans_are_identified", "errors_are_caught"]


def _is_except_clause(following: list[str]) -> bool:
    """Tell an ``except`` from the other handlers, which belong to ``with``, ``finally`` and comprehensions."""
    if following[0] != "PUSH_EXC_INFO":
        return False
    bare = following[1] == "POP_TOP"
    telling = (name for name in following if name.endswith("_MATCH") or name in ("RERAISE", "WITH_EXCEPT_START"))
    return bare or next(telling, "").endswith("_MATCH")


@functools.lru_cache(maxsize=4096)
def _is_guarded(code: CodeType, offset: int) -> bool:
    """Follow an error at one instruction outward through a function's table of handlers."""
    bytecode: Any = dis.Bytecode(code)
    entries = list(bytecode.exception_entries)
    while entry := next((x for x in entries if x.start <= offset < x.end), None):
        entries.remove(entry)
        offset = entry.target
        following = [instruction.opname for instruction in bytecode if instruction.offset >= offset]
        suppresses = "suppress" in code.co_names and "WITH_EXCEPT_START" in following[:2]
        if suppresses or _is_except_clause(following):
            return True
    return False


def _users_frames() -> Iterator[FrameType]:
    caller = current_tracer().caller
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not caller:
        if not is_internal(frame):
            yield frame
        frame = frame.f_back


def errors_are_caught() -> bool:
    """Tell whether the step, or a function that it has called, is in a ``try`` that has an ``except``."""
    return any(_is_guarded(frame.f_code, frame.f_lasti) for frame in _users_frames())


@functools.lru_cache(maxsize=4096)
def _identifies_a_boolean(code: CodeType) -> bool:
    pairs = itertools.pairwise(dis.get_instructions(code))
    return any(type(a.argval) is bool and (a.opname, b.opname) == ("LOAD_CONST", "IS_OP") for a, b in pairs)


def booleans_are_identified() -> bool:
    """Tell whether a running function of the user's has ``is True`` or ``is False``, which only a real bool passes."""
    return any(_identifies_a_boolean(frame.f_code) for frame in _users_frames())
