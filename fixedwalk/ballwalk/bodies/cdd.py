"""The ``.ine`` and ``.ext`` files of cddlib and lrslib."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

import numpy as np

from fixedwalk.ballwalk.bodies.base import Exact
from fixedwalk.ballwalk.bodies.exact.convex_hull import convex_hull
from fixedwalk.ballwalk.bodies.numbers import Exacts
from fixedwalk.ballwalk.bodies.polytope import Polytope, check_size
from fixedwalk.files.cells import Line, decimal_mark
from fixedwalk.files.layouts import cell_at
from fixedwalk.files.numerals import exact_number
from fixedwalk.files.tables import text_blocks
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["read_cdd", "words_of"]

_COUNT = re.compile(r"[0-9]{1,12}")
_LINEARITY = ("linearity", "equality", "partial_enum")


@dataclass
class _Options:
    #: Whether the file says V-representation, or None if it names neither kind.
    vertices: bool | None = None
    #: The number of a line that says ``hull`` and nothing else.
    hull: int | None = None
    #: The number of a line that has that word among others. lrs obeys it even there, and cdd does not.
    hull_in_title: int | None = None
    nonnegative: bool = False
    #: The rows that are equalities, counted from 1.
    linearity: set[int] = field(default_factory=set)


def words_of(line: str) -> list[str]:
    """Split a line at white space, and at what a spreadsheet puts between and around cells except commas."""
    return [word for part in line.replace(";", " ").replace('"', " ").split() if (word := part.strip(","))]


def _lines(file: TextIO, source: str) -> Iterator[Line]:
    for start, block in text_blocks(file, source):
        for number, line in enumerate(block, start):
            if "\0" in line:
                raise InputError(f"{source} is not UTF-8 text (it may be UTF-16 or binary); save it as UTF-8.")
            words = words_of(line)
            if words and (words[0][0] not in "*%#" or re.fullmatch(r"\*{5,}[ ,][0-9]+[ ,]\w+", " ".join(words))):
                yield number, words


def _parted(words: list[str]) -> list[str]:
    return ",".join(words).split(",")


def _read_linearity(lines: Iterator[Line], line: Line, source: str) -> set[int]:
    """Read a count and that many row numbers, which may run over several lines, from the words of `line`."""
    number, words = line
    while not words or (all(map(_COUNT.fullmatch, words)) and len(words) <= int(words[0])):
        words = words + _parted(next(lines, (0, ["end"]))[1])
    words = list(itertools.takewhile(lambda word: not word.startswith(("*", "#")), words))
    if not all(map(_COUNT.fullmatch, words)) or not words or len(words) != int(words[0]) + 1:
        raise InputError(
            f"{source}, line {number}: linearity does not list as many rows as it says; "
            "write linearity, the count, and then that many row numbers."
        )
    return set(map(int, words[1:]))


def _read_options(lines: Iterator[Line], options: _Options, source: str) -> Line | None:
    """Note the options up to the next ``begin``. Return the rest of its line, or None at the end."""
    for number, written in lines:
        words = _parted([word.lower() for word in written])
        if words[0] == "begin" and (len(words) == 1 or _COUNT.fullmatch(words[1])):
            return number, words[1:]
        if words == ["hull"]:
            options.hull = number
        elif words == ["nonnegative"]:
            options.nonnegative = True

        # Both programs read word by word, so an option may follow the body's name on its line.
        for place, word in enumerate(words):
            if word.startswith(("*", "#")):
                break
            if word in ("h-representation", "v-representation"):
                options.vertices = word[0] == "v"
                options.hull = None
            elif word == "hull":
                options.hull_in_title = number
            elif word in _LINEARITY and (len(words) == 1 or _COUNT.fullmatch(cell_at(words, place + 1))):
                options.linearity |= _read_linearity(lines, (number, words[place + 1 :]), source)
                break
    return None


def _read_table(lines: Iterator[Line], begin: Line, source: str) -> Exacts:
    """Read from the line of sizes to ``end``."""
    number, words = begin if begin[1] else next(lines, begin)
    commas = any("," in word for word in words[:2])
    words = _parted(words) if commas else words
    sized = len(words) >= 2 and _COUNT.fullmatch(words[1]) and re.fullmatch(r"[0-9]{1,12}|\*+", words[0])
    if not sized or (len(words) > 2 and words[2].lower() not in ("integer", "rational", "real")):
        raise InputError(
            f"{source}, line {number}: found {shown(' '.join(words))} after begin; give the numbers of rows "
            "and columns and a type there, as in '6 4 real'."
        )
    declared, columns = None if "*" in words[0] else int(words[0]), int(words[1])
    check_size(source, declared or 0, columns - 1)
    read = functools.lru_cache(4_096)(exact_number)
    entries: list[Exact] = []
    marked: list[Line] = []
    pointed: list[Line] = []
    words = words[3:]
    while True:
        words = _parted(words) if commas and words else words
        ended = bool(words) and words[-1].lower() == "end"
        words = words[: len(words) - ended]
        text = "".join(words)
        if "." in text and not pointed:
            pointed = [(number, words)]
        if "," in text:
            marked += [(number, words)][: 2_000 - len(marked)]
            words = [word.replace(",", ".") for word in words]
        try:
            entries += map(read, words)
        except InputError as error:
            raise InputError(f"{source}, line {number}: {error}") from None
        if ended:
            break
        if number % 256 == 0:
            check_size(source, len(entries) // columns, columns - 1)
        if (following := next(lines, None)) is None:
            raise InputError(f"{source} stops at line {number} with no end line; it may have been cut short.")
        number, words = following
    decimal_mark(pointed + marked, None, source)
    rows, spare = divmod(len(entries), columns)
    if spare or declared not in (None, rows):
        found = f"{len(entries):,} numbers, which fill no whole number of rows" if spare else f"{rows:,} rows"
        stated = "rows" if declared is None else f"{declared:,} rows"
        raise InputError(
            f"{source} declares {stated} of {columns:,} numbers but has {found}; correct the line after "
            "begin, or the rows."
        )
    return np.fromiter(entries, object, len(entries)).reshape(rows, columns)


def _from_vertices(table: Exacts, linear: list[int], name: str) -> Polytope:
    weights = table[:, 0]
    if (weights < 0).any():
        row = np.flatnonzero(weights < 0)[0] + 1
        raise InputError(f"{name}: row {row} starts with a negative number; start a vertex with 1.")
    points = table[weights > 0, 1:] / weights[weights > 0, None]
    through_vertex = any(weights[i] > 0 for i in linear) and (points != points[0]).any()
    if (table[weights == 0] != 0).any() or through_vertex:
        raise InputError(f"{name} is unbounded: it lists a ray or a line; give vertices alone, each after a 1.")
    if not len(points):
        raise InputError(f"{name} is empty: it lists no vertex; give vertices, each after a 1.")
    return convex_hull(points, name)


def _holds_vertices(table: Exacts, before: _Options, after: _Options, assumed: bool, name: str) -> bool:
    """Decide what the rows are. lrs takes ``hull`` for vertices before ``begin``, and cdd after ``end``."""
    hull = before.hull or after.hull
    if hull and before.vertices is False:
        raise InputError(
            f"{name}, line {hull}: hull means vertices, but the file also says H-representation; delete one of them."
        )
    if hull or before.vertices is not None:
        return bool(hull or before.vertices)

    if assumed and set(table[:, 0]) <= {0, 1}:
        return True
    if assumed or before.hull_in_title or after.hull_in_title:
        raise InputError(f"{name} may hold vertices or inequalities; put V-representation or H-representation first.")
    return False


def read_cdd(file: TextIO, name: str, *, vertices: bool = False) -> Polytope:
    """Read inequalities or vertices exactly. `vertices` is what to assume if the file does not say."""
    lines = _lines(file, name)
    before = _Options()
    begin = _read_options(lines, before, name)
    if begin is None:
        raise InputError(f"{name} has no begin line; give a cdd or lrs file, or name a plain table .csv.")
    table = _read_table(lines, begin, name)

    after = _Options()
    second = _read_options(lines, after, name)
    # cdd appends tables of incidence, also between begin and end. Only a second body is a conflict.
    if second is not None and after.vertices is not None:
        raise InputError(f"{name}, line {second[0]}: a second body begins; keep one to a file.")

    linearity = sorted(before.linearity | after.linearity)
    if strays := [row for row in linearity if not 1 <= row <= len(table)]:
        raise InputError(f"{name}: linearity names row {strays[0]}; give rows from 1 to {len(table):,}.")
    linear = [row - 1 for row in linearity]
    if _holds_vertices(table, before, after, vertices, name):
        return _from_vertices(table, linear, name)

    np.negative(table[:, 1:], out=table[:, 1:])
    upper = np.delete(table, linear, axis=0)
    equal = table[linear]
    bounds = (0, None) if before.nonnegative else None
    return Polytope(upper[:, 1:], upper[:, 0], A_eq=equal[:, 1:], b_eq=equal[:, 0], bounds=bounds, name=name)
