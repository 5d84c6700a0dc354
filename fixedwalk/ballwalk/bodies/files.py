"""Bodies by name or from a file."""

from __future__ import annotations

import os
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from fixedwalk.ballwalk.bodies.base import Body
from fixedwalk.ballwalk.bodies.cdd import read_cdd, words_of
from fixedwalk.ballwalk.bodies.other_formats import refuse_other_formats
from fixedwalk.ballwalk.bodies.polytope import Polytope
from fixedwalk.ballwalk.bodies.shapes import ball, cube, simplex
from fixedwalk.ballwalk.bodies.tables import read_inequalities, read_matrix_and_side
from fixedwalk.files.npy import read_npy
from fixedwalk.files.tables import MAX_FILE_BYTES, open_binary, open_text
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError

__all__ = ["read_body"]

File: TypeAlias = str | os.PathLike[str]

_FAMILIES: dict[str, Callable[[int], Body]] = {"cube": cube, "ball": ball, "simplex": simplex}
#: The arrays of an .npz file, under our names and those of scipy.optimize.linprog.
_ARRAYS = {
    "a": "A",
    "a_ub": "A",
    "b": "b",
    "b_ub": "b",
    "a_eq": "A_eq",
    "aeq": "A_eq",
    "b_eq": "b_eq",
    "beq": "b_eq",
    "bounds": "bounds",
    "lb": "lb",
    "ub": "ub",
}


def _from_archive(path: Path) -> Polytope:
    arrays: dict[str, Any] = {}
    try:
        with open_binary(path) as file, zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                key = _ARRAYS.get(member.removesuffix(".npy").lower())
                # An array that was passed over might have been a constraint.
                if key is None or key in arrays:
                    raise InputError(
                        f"{path} has an unknown or repeated array {shown(member.removesuffix('.npy'))}; "
                        "save only A, b, A_eq, b_eq and bounds, as in numpy.savez(file, A=A, b=b)."
                    )
                with archive.open(member) as part:
                    arrays[key] = read_npy(part, f"{member} in {path}", MAX_FILE_BYTES)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, UnicodeError):
        raise InputError(f"{path} is not a whole .npz archive; write it again with numpy.savez.") from None
    if "lb" in arrays or "ub" in arrays:
        sides = [np.ravel(arrays.pop(key, none)).astype(object) for key, none in (("lb", -np.inf), ("ub", np.inf))]
        if "bounds" in arrays or len({len(side) for side in sides} - {1}) > 1:
            raise InputError(f"the bounds in {path} disagree; give either bounds, or lb and ub of one length.")
        arrays["bounds"] = np.column_stack(np.broadcast_arrays(*sides))
    return Polytope(**arrays, name=path.name)


def _opening(path: Path) -> str:
    """Return the start of a file as text. A pipe can be read only once, so it gives none."""
    if path.suffix.lower() in (".npy", ".npz") or not path.is_file():
        return ""
    with open_text(path) as file:
        return file.read(2**16)


def _is_cdd(path: Path, opening: str) -> bool:
    has_begin = any(words_of(line) == ["begin"] for line in opening.split("\n"))
    return has_begin or path.suffix.lower() in (".ine", ".ext")


def read_body(spec: File, *, rhs: File | None = None) -> Body:
    """Return the body that a name or a file describes. Numbers in text are read exactly.

    Parameters
    ----------
    spec
        ``cube:N``, ``ball:N`` or ``simplex:N``; a cdd or lrs file of inequalities (.ine) or vertices
        (.ext); an .npz file with A and b, and perhaps A_eq, b_eq and bounds; or a table (.csv, .npy, ...)
        whose rows are those of ``A @ x <= b``, with b last or named b in a header.
    rhs
        A file that holds b, if the table holds A alone.

    Examples
    --------
    >>> read_body("ball:3")
    <ball:3: dimension 3, inradius 1>
    """
    choices = "give cube:N, ball:N, simplex:N or the path of a file"
    for name, value in (("body", spec), ("rhs", spec if rhs is None else rhs)):
        if not isinstance(value, str | os.PathLike) or not os.fspath(value):
            raise InputError(Option(name, value), f" names nothing; {choices if name == 'body' else 'give a path'}.")
    path = Path(spec)
    family, _, size = os.fspath(spec).lower().partition(":")
    named = family.strip() in _FAMILIES and not os.path.isfile(path)
    if not named and not os.path.exists(path):
        raise InputError(f"cannot read {spec}: there is no such file; {choices}.")
    opening = "" if named else _opening(path)
    is_cdd = _is_cdd(path, opening)
    is_archive = path.suffix.lower() == ".npz"
    if rhs is not None and (named or is_archive or is_cdd):
        raise InputError(f"{spec} is complete without ", Option("rhs", os.fspath(rhs)), "; leave it out.")

    if named:
        if not re.fullmatch(r"\s*[0-9]{1,30}\s*", size):
            raise InputError(Option("body", spec), f" has no whole dimension; write it like {family.strip()}:16.")
        return _FAMILIES[family.strip()](int(size))
    if is_archive:
        return _from_archive(path)
    refuse_other_formats(path, opening)
    if is_cdd:
        with open_text(path) as file:
            return read_cdd(file, path.name, vertices=path.suffix.lower() == ".ext")
    return read_inequalities(path) if rhs is None else read_matrix_and_side(path, Path(rhs))
