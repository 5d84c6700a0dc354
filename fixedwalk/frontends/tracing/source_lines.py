"""Finding the user's own line: where a function is defined, and where an error arose."""

from __future__ import annotations

import linecache
import os
import sysconfig
import traceback
from typing import Any

import fixedwalk
from fixedwalk.ir.instructions import Line

__all__ = ["LIBRARIES", "is_shipped", "lacks_code", "line_of", "line_of_error", "line_running"]

_PACKAGE = os.path.dirname(fixedwalk.__file__) + os.sep
#: A file in one of these folders is taken not to be the user's.
LIBRARIES = (_PACKAGE, *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))


def line_of(function: Any) -> Line:
    """Return where a function, a method or a callable object is defined."""
    for candidate in (
        getattr(function, "__wrapped__", None),
        function,
        getattr(function, "func", None),
        type(function).__call__,
    ):
        if code := getattr(candidate, "__code__", None):
            return Line(code.co_filename, code.co_firstlineno)
    return Line(getattr(function, "__name__", "the step"), 0)


def is_shipped(line: Line) -> bool:
    """Tell whether a line is fixedwalk's own, as those of the shipped chains are."""
    return line.file.startswith(_PACKAGE)


def lacks_code(line: Line) -> bool:
    """Tell whether a line's file can be read, and has a blank, a comment or no line at all there."""
    text = linecache.getline(line.file, line.number).strip()
    return bool(linecache.getlines(line.file)) and (not text or text.startswith("#"))


def _is_users(file: str) -> bool:
    # Cython gives its frames relative paths, which tell nothing of whose they are.
    return not (file.startswith((*LIBRARIES, "<frozen")) or file.endswith((".pyx", ".pxd")))


def line_of_error(error: BaseException, otherwise: Line) -> Line:
    """Return the innermost line of the user's own code that was running when an error arose."""
    lines = [Line(frame.f_code.co_filename, number) for frame, number in traceback.walk_tb(error.__traceback__)]
    return next((line for line in reversed(lines) if _is_users(line.file)), otherwise)


def line_running(frame: Any, otherwise: Line) -> Line:
    """Return the innermost line of the user's own code that is running around a frame."""
    lines = (Line(outer.f_code.co_filename, number) for outer, number in traceback.walk_stack(frame))
    return next((line for line in lines if _is_users(line.file)), otherwise)
