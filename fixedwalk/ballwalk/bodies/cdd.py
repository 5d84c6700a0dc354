"""The ``.ine`` and ``.ext`` files of cddlib and lrslib: options, a table between begin and end, and more options."""

from __future__ import annotations

import functools
import re
from typing import TextIO

import numpy as np

from fixedwalk.ballwalk.bodies.exact.convex_hull import convex_hull
from fixedwalk.ballwalk.bodies.numbers import Exact, Exacts
from fixedwalk.ballwalk.bodies.polytope import Polytope, check_size
from fixedwalk.files.numerals import exact_number
from fixedwalk.support.errors import InputError

__all__ = ["BEGIN", "read_cdd"]

BEGIN = re.compile(r"(?m)^[ \t]*begin(?=[ \t]*$|[ \t]+[0-9*])")
#: A comment runs to the end of its line. lrs writes five stars for a count of rows that it does not know.
_COMMENT = re.compile(r"(?m)^[ \t]*%.*|(?<!\S)(?:#|\*(?!\*{4,}[ \t]+[0-9])).*")
_SIZES = re.compile(r"\s*([0-9]{1,12}|\*+)[ \t]+([0-9]{1,12})(?:[ \t]+(?:integer|rational|real)\b|[ \t]*\n)")
#: Both programs read word by word, so these two may follow the body's name on its line.
_KIND = re.compile(r"\b([hv])-representation")
_LINEARITY = re.compile(r"\b(?:linearity|equality|partial_enum)\W+((?:[0-9]{1,12}\b\s*)+)")


def _has_line(options: str, word: str) -> bool:
    return word in map(str.strip, options.split("\n"))


def _read_table(text: str, first_line: int, name: str) -> Exacts:
    """Read the line of sizes and the numbers after it."""
    if not (sizes := _SIZES.match(text)):
        raise InputError(
            f"{name}, line {first_line}: begin must be followed by the numbers of rows and columns and a type, "
            "as in '6 4 real'."
        )
    declared = None if "*" in sizes[1] else int(sizes[1])
    columns = int(sizes[2])
    check_size(name, declared or 0, columns - 1)
    read = functools.lru_cache(4_096)(exact_number)
    entries: list[Exact] = []
    for number, line in enumerate(text[sizes.end() :].split("\n"), first_line + sizes[0].count("\n")):
        check_size(name, len(entries) // columns, columns - 1)
        try:
            entries += map(read, line.split())
        except InputError as error:
            raise InputError(f"{name}, line {number}: {error}") from None
    rows, spare = divmod(len(entries), columns)
    if spare or declared not in (None, rows):
        found = f"{len(entries):,} numbers, which fill no whole number of rows" if spare else f"{rows:,} rows"
        raise InputError(
            f"{name} declares {sizes[1]} rows of {columns:,} numbers but has {found}; correct the line after "
            "begin, or the rows."
        )
    return np.fromiter(entries, object).reshape(rows, columns)


def _linear_rows(options: str, count: int, name: str) -> list[int]:
    """Return the rows that are equalities, counted from 0."""
    rows: set[int] = set()
    for listed in _LINEARITY.findall(options):
        stated, *numbers = map(int, listed.split())
        if len(numbers) != stated or not all(1 <= number <= count for number in numbers):
            raise InputError(
                f"{name}: linearity must be followed by a count, and that many row numbers from 1 to {count:,}."
            )
        rows.update(numbers)
    return [row - 1 for row in sorted(rows)]


def _holds_vertices(table: Exacts, options: str, assumed: bool, name: str) -> bool:
    """Decide what the rows are. lrs takes ``hull`` for vertices before begin, even in a title, and cdd after end."""
    kinds = set(_KIND.findall(options))
    if _has_line(options, "hull"):
        kinds.add("v")
    if len(kinds) > 1:
        raise InputError(f"{name} says H-representation, but also hull or V-representation; delete one of them.")
    if kinds:
        return "v" in kinds
    if assumed and set(table[:, 0]) <= {0, 1}:
        return True
    if assumed or "hull" in options.split():
        raise InputError(f"{name} may hold vertices or inequalities; put V-representation or H-representation first.")
    return False


def _from_vertices(table: Exacts, linear: list[int], name: str) -> Polytope:
    weights = table[:, 0]
    for row in np.flatnonzero(weights < 0):
        raise InputError(f"{name}: row {row + 1} starts with a negative number; start a vertex with 1.")
    points = table[weights > 0, 1:] / weights[weights > 0, None]
    through_vertex = weights[linear].any() and (points != points[0]).any()
    if table[weights == 0].any() or through_vertex:
        raise InputError(f"{name} is unbounded: it lists a ray or a line; give vertices alone, each after a 1.")
    if not len(points):
        raise InputError(f"{name} is empty: it lists no vertex; give vertices, each after a 1.")
    return convex_hull(points, name)


def read_cdd(file: TextIO, name: str, *, vertices: bool = False) -> Polytope:
    """Read inequalities or vertices exactly. `vertices` is what to assume if the file does not say."""
    text = _COMMENT.sub("", file.read().lower())
    if "\0" in text:
        raise InputError(f"{name} is not UTF-8 text (it may be UTF-16 or binary); save it as UTF-8.")
    before, *blocks = BEGIN.split(text)
    if not blocks:
        raise InputError(f"{name} has no begin line; give a cdd or lrs file, or name a plain table .csv.")
    numbers, end, after = blocks[0].partition("end")
    if not end:
        raise InputError(f"{name} has no end line; it may have been cut short.")
    # cdd appends tables of incidence, also between begin and end. Only a second body is a conflict.
    if blocks[1:] and _KIND.search(after):
        raise InputError(f"{name} has a second body; keep one to a file.")

    table = _read_table(numbers, before.count("\n") + 1, name)
    options = f"{before}\nend\n{after}"
    linear = _linear_rows(options, len(table), name)
    if _holds_vertices(table, options, vertices, name):
        return _from_vertices(table, linear, name)
    upper = np.delete(table, linear, axis=0)
    equal = table[linear]
    bounds = (0, None) if _has_line(before, "nonnegative") else None
    return Polytope(-upper[:, 1:], upper[:, 0], A_eq=-equal[:, 1:], b_eq=equal[:, 0], bounds=bounds, name=name)
