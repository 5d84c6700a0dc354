"""Polytopes from tables whose rows are those of ``A @ x <= b``."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fixedwalk.ballwalk.bodies.polytope import Polytope
from fixedwalk.files.cells import Expect, counts_up
from fixedwalk.files.npy import read_npy
from fixedwalk.files.tables import MAX_FILE_BYTES, NumberTable, numbered_error, open_binary, read_table
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["read_inequalities", "read_matrix_and_side"]

_AT_MOST = re.compile(r"<=?|=<|≤|l|le|leq|lt|at most|max(imum)?|less\b.*", re.IGNORECASE)
_OTHER_RELATION = re.compile(r"[<>=≥]+|[ge]|ge|geq|gt|eq|at least|min(imum)?|(greater|equals?)\b.*", re.IGNORECASE)
#: Names that the last column may have if it is the right side, and b merely a variable.
_LIMIT_NAMES = ("limit", "bound", "max", "capacity")


def _read(path: Path, expect: Expect) -> NumberTable:
    if path.suffix.lower() != ".npy":
        return read_table(path, exact=True, expect=expect, keep_numbered=True)
    with open_binary(path) as file:  # Floats are exact as they are, and far smaller than rationals.
        values = read_npy(file, str(path), MAX_FILE_BYTES)
    return NumberTable(values) if values.ndim == 2 else read_table(path, exact=True)


def _check_no_counter(table: NumberTable, path: Path, column: int) -> None:
    rows, columns = table.values.shape
    if rows > 2 and columns > 1 and counts_up([str(entry) for entry in table.values[:, column]]):
        raise InputError(
            f"the first column of {path} counts the rows, and as coefficients it would leave the body unbounded; "
            "remove it, or name it index in a header."
        )


def _check_relations(table: NumberTable, path: Path, side: int | None) -> None:
    """Refuse a column of text that would change what the rows mean. `side` is b's column, if it is here."""
    for place, cells in table.texts.items():
        signs = list(dict.fromkeys(filter(None, cells)))
        others = [sign for sign in signs if not _AT_MOST.fullmatch(sign)]
        if not all(map(_OTHER_RELATION.fullmatch, others)):
            continue
        if others:
            raise InputError(
                f"{path} has a row marked {shown(others[0])}, but every row must mean A x <= b; negate each >= row, "
                "write each equality as two opposite rows, and delete that column."
            )
        if side is not None and side < len(table.places) - 1 and table.places[side] < place < table.places[-1]:
            raise InputError(f"{path} has b to the left of {shown(signs[0])}; write each row as A x <= b.")


def _named_sides(names: Sequence[str]) -> list[int]:
    """Return the columns that a header calls the right side."""
    bare = [re.sub(r"\s*[(\[].*", "", name).lower() for name in names]  # Without units.
    if "rhs" in bare:
        return [column for column, name in enumerate(bare) if name == "rhs"]
    # Straight after a, as in "a,b,c", b is a coefficient.
    return [column for column, name in enumerate(bare) if name == "b" and bare[column - 1 : column] != ["a"]]


def _side_column(table: NumberTable, path: Path) -> int:
    """Return the column that holds b: the one that the header names so, or else the last."""
    last: int = table.values.shape[1] - 1
    names = table.names or ()
    sides = _named_sides(names)
    if sides == [last]:
        return last
    if len(sides) > 1 or (sides and names[last].lower() in _LIMIT_NAMES):
        raise InputError(f"{path} has two columns that may be b; name the right one rhs, and no other.")
    if sides and any(name.startswith(("-", "−")) for name in names):
        raise InputError(f"{path} seems to hold b and -A, as cdd does; negate the coefficients and their names.")
    if sides and table.header.certain:
        return sides[0]

    if table.header.certain and (unread := _named_sides(table.header.names)):
        name = table.header.names[unread[0]]
        raise InputError(f"{path} has text under {shown(name)}; write numbers there, or rename that column.")
    for cells in table.header.lines:
        early = [column for column in _named_sides(cells) if column < len(cells) - 1]
        if early and (early[0] == 0 or 0 <= len(cells) - (last + 1) <= len(table.texts)):
            raise InputError(
                f"{path} mentions {cells[early[0]]} above its numbers, but not in a clear header; put one name over "
                "each column, with no # and directly above the numbers, or delete that line and put b last."
            )
    return last


def read_inequalities(path: Path) -> Polytope:
    """Read a table that holds both A and b."""
    table = _read(path, "matrix")
    if table.numbered:
        raise numbered_error(path)
    if table.values.shape[1] < 2:
        raise InputError(f"{path} has one column; give the rows of A with b last, or pass b with --rhs.")
    side = _side_column(table, path)
    _check_no_counter(table, path, column=1 if side == 0 else 0)
    _check_relations(table, path, side)
    try:
        return Polytope(np.delete(table.values, side, axis=1), table.values[:, side], name=path.name)
    except InputError as error:
        if _named_sides(table.names or ()):
            raise
        raise InputError(f"{error} Its last column was read as b; if that is in another file, pass --rhs.") from None


def read_matrix_and_side(path: Path, rhs: Path) -> Polytope:
    """Read A from one table and b from another. Their lengths settle whether a first row 0, 1, … is a header."""
    matrix = _read(path, "any")
    side = _read(rhs, "vector")
    _check_no_counter(matrix, path, column=0)
    _check_relations(matrix, path, None)
    _check_relations(side, rhs, None)

    A = matrix.values
    b = side.values
    if matrix.numbered and side.numbered and b.shape == (len(A), 1):
        raise numbered_error(f"{path} and of {rhs}")
    if matrix.numbered and len(A) == b.size + 1:
        A = A[1:]
    elif side.numbered and b[1:].size == len(A):
        b = b[1:]
    if min(b.shape) != 1 or b.size != len(A):
        raise InputError(
            f"{rhs} holds {b.shape[0]:,} by {b.shape[1]:,} numbers, but {path} has {len(A):,} rows; "
            "give one number for each row."
        )
    if matrix.labels and side.labels and matrix.labels != side.labels and sorted(matrix.labels) == sorted(side.labels):
        raise InputError(f"{path} and {rhs} label the same rows in different orders; sort them alike.")
    return Polytope(A, b, name=path.name)
