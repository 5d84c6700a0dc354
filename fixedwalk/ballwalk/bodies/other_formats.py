"""Formats that hold polytopes but are not read here, each with a way to convert it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from fixedwalk.support.errors import InputError

__all__ = ["refuse_other_formats"]


class _OtherFormat(NamedTuple):
    name: str
    #: The endings of its compressed files, which cannot be told by their text.
    endings: tuple[str, ...]
    #: What the start of such a file holds, and no table does.
    signature: str
    #: In it, {path} and {archive} stand for Python strings.
    advice: str


def _by_cobra(loader: str) -> str:
    return (
        "pass the file {archive}, which this Python writes: import cobra, numpy; "
        f"m = cobra.io.{loader}({{path}}); "
        "numpy.savez({archive}, A_eq=cobra.util.create_stoichiometric_matrix(m), b_eq=0, "
        "bounds=[r.bounds for r in m.reactions])"
    )


_BY_HIGHS = (
    "pass the file {archive}, which this Python writes: import highspy, numpy, scipy.sparse; "
    "h = highspy.Highs(); h.readModel({path}); p = h.getLp(); m = p.a_matrix_; "
    "A = scipy.sparse.csc_array((m.value_, m.index_, m.start_), (p.num_row_, p.num_col_)).toarray(); "
    "b = numpy.r_[p.row_upper_, numpy.negative(p.row_lower_)]; k = numpy.isfinite(b); "
    "numpy.savez({archive}, A=numpy.r_[A, -A][k], b=b[k], lb=p.col_lower_, ub=p.col_upper_)"
)

_FORMATS = [
    _OtherFormat("an SBML model", (".sbml.gz", ".xml.gz"), r"<sbml\b", _by_cobra("read_sbml_model")),
    _OtherFormat(
        "a COBRA model in JSON", (), r'(?s)\A\s*\{.*"(metabolites|reactions|genes)"\s*:', _by_cobra("load_json_model")
    ),
    _OtherFormat("a COBRA model in YAML", (), r"^(- )?metabolites:\s*\n *- ", _by_cobra("load_yaml_model")),
    _OtherFormat(
        "a MATLAB file",
        (),
        r"\AMATLAB \d\.\d MAT-file",
        "read plain arrays with scipy.io.loadmat and give them to fixedwalk.Polytope(A, b). For a COBRA model, "
        + _by_cobra("load_matlab_model"),
    ),
    _OtherFormat("a linear program in MPS format", (".mps.gz",), r"^ROWS\s*\n(\*.*\n)*[ \t]+[NLGE]\s+\S", _BY_HIGHS),
    _OtherFormat(
        "a linear program in LP format", (".lp.gz",), r"(?i)^(subject to|st|s\.t\.):? *\n.*(:|[a-z].*[<>=])", _BY_HIGHS
    ),
    _OtherFormat(
        "a PORTA file of inequalities",
        (),
        r"^ *INEQUALITIES_SECTION",
        "write it as a table of A x <= b, in which x1-2x3 <= 5 is the row 1,0,-2,5, a >= row is negated, and an "
        "== row appears with both signs, or give its arrays to fixedwalk.Polytope(A, b, A_eq=A_eq, b_eq=b_eq).",
    ),
    _OtherFormat(
        "a PORTA file of points",
        (),
        r"^ *CON[VE]_SECTION",
        "write an .ext file with these lines: V-representation; begin; the number of points, DIM + 1 and the word "
        "rational; each point of CONV_SECTION after a 1, with no number in brackets; end.",
    ),
]


def refuse_other_formats(path: Path, opening: str) -> None:
    """Name a file's format and say how to convert it, if its name or the start of its text shows one of these."""
    for format in _FORMATS:
        if path.name.lower().endswith(format.endings) or re.search(format.signature, opening, re.MULTILINE):
            advice = format.advice.format(path=repr(str(path)), archive=repr(f"{path}.npz"))
            raise InputError(f"{path} is {format.name}, which fixedwalk does not read; {advice}")
