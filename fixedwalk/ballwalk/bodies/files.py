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
from fixedwalk.ballwalk.bodies.cdd import BEGIN, read_cdd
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
#: The arrays of an .npz file, by their names in lower case, with no underscores. Some are scipy.optimize.linprog's.
_ARRAYS = {name.lower().replace("_", ""): name for name in ("A", "b", "A_eq", "b_eq", "bounds", "lb", "ub")}
_ARRAYS.update(aub="A", bub="b")


def _from_archive(path: Path) -> Polytope:
    arrays: dict[str, Any] = {}
    try:
        with open_binary(path) as file, zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                name = member.removesuffix(".npy")
                key = _ARRAYS.get(name.lower().replace("_", ""))
                # An array that was passed over might have been a constraint.
                if key is None or key in arrays:
                    raise InputError(
                        f"{path} has an unknown or repeated array {shown(name)}; "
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
    suffix = path.suffix.lower()
    family, _, size = map(str.strip, os.fspath(spec).lower().partition(":"))
    is_file = os.path.isfile(path)
    named = family in _FAMILIES and not is_file
    if not named and not os.path.exists(path):
        raise InputError(f"cannot read {spec}: there is no such file; {choices}.")

    # A pipe can be read only once, so only a file's opening is looked at.
    opening = ""
    if is_file and suffix not in (".npy", ".npz"):
        with open_text(path) as file:
            opening = file.read(2**16)
    refuse_other_formats(path, opening)
    if not (named or suffix in (".npz", ".ine", ".ext") or BEGIN.search(opening)):
        return read_inequalities(path) if rhs is None else read_matrix_and_side(path, Path(rhs))
    if rhs is not None:
        raise InputError(f"{spec} is complete without ", Option("rhs", os.fspath(rhs)), "; leave it out.")
    if named:
        if not re.fullmatch(r"[0-9]{1,30}", size):
            raise InputError(Option("body", spec), f" has no whole dimension; write it like {family}:16.")
        return _FAMILIES[family](int(size))
    if suffix == ".npz":
        return _from_archive(path)
    with open_text(path) as file:
        return read_cdd(file, path.name, vertices=suffix == ".ext")
