"""Finds the hyperplanes that a linear generator's tuples lie on, by lattice reduction.

Congruential, multiply-with-carry and combined generators all satisfy Σ a_j·u[i+j] ≈ c (mod 1) for some
small whole numbers a_j. A few tuples suggest the numbers, and fresh tuples then test them, so the
search itself costs nothing from the false-alarm budget.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, Sketch

__all__ = ["planes", "suggested_factors"]

_DIMENSION = 8
#: How many tuples suggest the factors.
_SUGGESTING = 32
#: Planes closer together than 2^-14 are finer than a simulation feels. Sound generators have them too.
_LARGEST = 2.0**14
#: The reduction runs in float64, which bounds the bits that it can use.
_MOST_BITS = 34


def _reduced(basis: Floats) -> Floats:
    """Reduce the rows of a whole-number basis by the algorithm of Lenstra, Lenstra and Lovász.

    Each sweep shortens every row by the earlier ones, as Seysen does, and then swaps disjoint neighbours together.
    """
    for sweep in range(2000):
        triangle = np.asarray(np.linalg.qr(basis.T, mode="r"))
        diagonal = triangle.diagonal()
        multiples = np.rint(np.linalg.inv(triangle) * diagonal)
        basis = multiples.T @ basis
        rests = (triangle @ multiples).diagonal(1)
        left = np.flatnonzero(rests**2 + diagonal[1:] ** 2 < 0.9 * diagonal[:-1] ** 2)
        if not left.size:
            break
        left = left[left % 2 == sweep % 2]
        basis[left], basis[left + 1] = basis[left + 1], basis[left]
    return basis


def _strength(sums: Floats) -> Any:
    """Return how nearly constant each column is mod 1, from 0 to 1."""
    return np.abs(np.exp(2j * np.pi * sums).mean(axis=0))


def suggested_factors(points: Floats, bits: int) -> Floats:
    """Return whole factors whose sum with each of 32 tuples of uniforms, of `bits` real bits, may be constant mod 1."""
    dimension, scale = points.shape[1], 2.0 ** min(bits, _MOST_BITS)
    # Enough equations that chance relations are far longer than the longest that counts.
    equations = 8 if bits >= 28 else 14
    basis = np.diag([scale] * equations + [1] * dimension)
    basis[equations:, :equations] = np.rint((points[1 : equations + 1] - points[0]) * scale).T
    candidates = [row for row in _reduced(basis)[:, equations:] if row.any()]
    # Some short vectors fit only the tuples in the equations, so the others choose among them.
    best: Floats = min(candidates, key=lambda row: (_strength(points[16:_SUGGESTING] @ row) < 0.8, row @ row))
    return best * math.copysign(1, np.trim_zeros(best)[0]) + 0.0


def _log_p(points: Floats, factors: Floats) -> float:
    """Test some factors on the tuples that did not suggest them."""
    sums = points[_SUGGESTING:] @ factors
    return pvalues.circle_walk(_strength(sums) * sums.size, sums.size / 2) if math.hypot(*factors) <= _LARGEST else 0.0


def _cost(factors: Floats) -> Any:
    """A relation among one value more is easier to read only if its factors are 16 times smaller."""
    return math.hypot(*factors) * 16 ** np.trim_zeros(factors).size


def planes(u: Floats, bits: int, name: str) -> Iterator[Finding]:
    """Search the last tuples of `u`, whose values have `bits` real bits, for a linear relation."""
    if u.size < 2000 or bits < 12:
        return
    points = u[: u.size // _DIMENSION * _DIMENSION].reshape(-1, _DIMENSION)[-256:]
    factors = suggested_factors(points, bits)
    log_p = _log_p(points, factors)
    sums = points @ factors
    # Look for a plainer relation. Streams that were interleaved have one only at some starts.
    for width, start in itertools.product(range(1, _DIMENSION if log_p < -14 else 0), range(4)):
        fewer = points[:, start : start + width]
        if (
            16**width < _cost(factors)
            and _log_p(fewer, other := suggested_factors(fewer, bits)) < max(log_p, -140) * 0.8
        ):
            factors = min(factors, other, key=_cost)

    used, gap = np.trim_zeros(factors), 1 / math.hypot(*factors)
    message = (
        f"{used.size} {name} in a row lie on parallel planes {gap:.2g} apart: their sum with the "
        f"factors {', '.join(f'{factor:.0f}' for factor in used)} is nearly constant mod 1"
    )
    sketch = Sketch(range(sums.size), sums % 1, "tuple", "a sum with whole factors, mod 1")
    # Single values on a lattice are for the tests of ties.
    yield Finding("planes", message, log_p * (used.size > 1), gap, mechanism=_strength(sums) > 0.9, sketch=sketch)
