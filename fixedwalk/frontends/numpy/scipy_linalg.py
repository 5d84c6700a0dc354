"""The functions of scipy.linalg, in terms of the factorisations that stand in for NumPy's.

Nothing is overwritten or checked for being finite, whatever the options say.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fixedwalk.frontends.numpy.stand_ins import BY_NAME
from fixedwalk.frontends.tracing import linalg
from fixedwalk.frontends.tracing.dispatch import as_array
from fixedwalk.frontends.tracing.tracer import unsupported

__all__: list[str] = []


def _cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return linalg.cholesky(as_array(a), upper=not lower)


def _cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, bool]:
    return _cholesky(a, lower), lower


def _solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a, b = as_array(a), as_array(b)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', and is {trans!r}")
    if trans not in (0, "N"):
        a, lower = a.mT, not lower
    solution = linalg.substitute(a, b[:, None] if b.ndim == 1 else b, lower=lower, unit_diagonal=unit_diagonal)
    return solution[..., 0] if b.ndim == 1 else solution


def _cho_solve(c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    factor, b = as_array(c_and_lower[0]), as_array(b)
    factor = factor if c_and_lower[1] else factor.mT
    halfway = linalg.substitute(factor, b[:, None] if b.ndim == 1 else b, lower=True)
    solution = linalg.substitute(factor.mT, halfway, lower=False)
    return solution[..., 0] if b.ndim == 1 else solution


def _solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    """No structure is detected: a matrix is general unless `assume_a` says otherwise."""
    a, b = as_array(a), as_array(b)
    if assume_a in ("pos", "positive definite"):
        return _cho_solve(_cho_factor(a, lower), b)
    if assume_a in ("lower triangular", "upper triangular"):
        return _solve_triangular(a, b, int(transposed), lower=assume_a == "lower triangular")
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        below = np.tri(linalg.order_of(a), dtype=bool)
        a = np.where(below if lower else below.T, a, a.mT)
    elif assume_a not in (None, "gen", "general"):
        raise unsupported(f"scipy.linalg.solve with assume_a={assume_a!r}")
    return linalg.solve(a.mT if transposed else a, b)


def _inverse(
    a: Any, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: str | None = None, lower: bool = False
) -> Any:
    a = as_array(a)
    return _solve(a, np.eye(linalg.order_of(a)), lower, assume_a=assume_a)


def _determinant(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(as_array(a))


def _norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.norm(as_array(a), ord, axis, keepdims)


BY_NAME.update(
    {
        "scipy.linalg.cholesky": _cholesky,
        "scipy.linalg.cho_factor": _cho_factor,
        "scipy.linalg.cho_solve": _cho_solve,
        "scipy.linalg.solve_triangular": _solve_triangular,
        "scipy.linalg.solve": _solve,
        "scipy.linalg.inv": _inverse,
        "scipy.linalg.det": _determinant,
        "scipy.linalg.norm": _norm,
    }
)
