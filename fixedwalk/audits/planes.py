"""Finds the hyperplanes that a linear generator's tuples lie on, by lattice reduction.

Congruential, multiply-with-carry and combined generators all satisfy Σ a_j·u[i+j] ≈ c (mod 1) for some
small whole numbers a_j. A few tuples suggest the numbers, and fresh tuples then test them, so the
search itself costs nothing from the false-alarm budget.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats

__all__ = ["planes"]

_DIMENSION = 8
#: Planes closer together than 2^-14 are finer than a simulation feels. Sound generators have them too.
_LARGEST = 2.0**14
#: The reduction runs in float64, which bounds the bits that it can use.
_MOST_BITS = 34


def _reduced(basis: Floats) -> Floats:
    """Reduce the rows of a whole-number basis by the algorithm of Lenstra, Lenstra and Lovász."""
    size = len(basis)
    # Each sweep reduces and swaps disjoint neighbours together, from one fresh factorisation.
    idle = 0
    for sweep in range(2000):
        triangle = np.asarray(np.linalg.qr(basis.T, mode="r"))
        diagonal = np.diag(triangle)
        if sweep % 4 == 0 or idle == 2:
            for row in range(size - 2, -1, -1):
                multiples = np.rint(triangle[row, row + 1 :] / diagonal[row])
                triangle[:, row + 1 :] -= triangle[:, row, None] * multiples
                basis[row + 1 :] -= multiples[:, None] * basis[row]
        if idle == 2:
            break
        left = np.arange(sweep % 2, size - 1, 2)
        multiples = np.rint(triangle[left, left + 1] / diagonal[left])
        basis[left + 1] -= multiples[:, None] * basis[left]
        rest = triangle[left, left + 1] - multiples * diagonal[left]
        left = left[rest**2 + diagonal[left + 1] ** 2 < 0.9 * diagonal[left] ** 2]
        basis[left], basis[left + 1] = basis[left + 1], basis[left]
        idle = 0 if left.size else idle + 1
    return basis


def planes(u: Floats, bits: int, name: str) -> Iterator[Finding]:
    """Search the last tuples of `u`, whose values have `bits` real bits, for a linear relation."""
    bits = min(bits, _MOST_BITS)
    if u.size < 2000 or bits < 12:
        return
    points = u[: u.size // _DIMENSION * _DIMENSION].reshape(-1, _DIMENSION)[-256:]
    # Enough equations that chance relations are far longer than the longest that counts.
    equations = 8 if bits >= 28 else 14
    differences = np.rint((points[1 : equations + 1] - points[0]) * 2.0**bits)
    basis = np.block(
        [
            [np.zeros((equations, _DIMENSION)), 2.0**bits * np.eye(equations)],
            [np.eye(_DIMENSION), differences.T],
        ]
    )
    candidates = _reduced(basis)[:, :_DIMENSION]
    lengths = np.linalg.norm(candidates, axis=1)
    lengths[lengths == 0] = np.inf
    factors, length = candidates[lengths.argmin()], float(lengths.min())
    fresh = points[equations + 1 :]
    walk = float(abs(np.exp(2j * np.pi * (fresh @ factors)).sum()))
    used = np.trim_zeros(factors)
    message = (
        f"{used.size} {name} in a row lie on parallel planes {1 / length:.2g} apart: their sum with the "
        f"factors {', '.join(f'{factor + 0:.0f}' for factor in used)} is nearly constant mod 1"
    )
    p_value = pvalues.circle_walk(walk, len(fresh) / 2) if length <= _LARGEST else 1.0
    yield Finding("planes", message, p_value, 1 / length)
