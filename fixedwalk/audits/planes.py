"""Finds the hyperplanes that a linear generator's tuples lie on, by lattice reduction.

Congruential, multiply-with-carry and combined generators all satisfy Σ a_j·u[i+j] ≈ c (mod 1) for some
small whole numbers a_j. A few tuples suggest the numbers, and fresh tuples then test them, so the
search itself costs nothing from the false-alarm budget.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats

__all__ = ["Relation", "find_relation", "planes"]

_DIMENSION = 8
_CHOOSING = 16
#: Planes closer together than 2^-14 are finer than a simulation feels. Sound generators have them too.
_LARGEST = 2.0**14
#: The reduction runs in float64, which bounds the bits that it can use.
_MOST_BITS = 34
#: A relation among one value more is easier to read only if its factors are this many times smaller.
_WORTH_A_VALUE = 16.0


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


class Relation(NamedTuple):
    """Whole factors whose sum with each tuple may be constant mod 1, and the evidence that it is."""

    factors: Floats
    #: How nearly constant it is, from 0 to 1.
    strength: float
    log_p: float

    @property
    def length(self) -> float:
        """One over the distance between the planes."""
        return float(np.linalg.norm(self.factors))


def find_relation(points: Floats, bits: int) -> Relation:
    """Search the first of some tuples of uniforms, of `bits` real bits, for a relation, and test it on the rest."""
    dimension, bits = points.shape[1], min(bits, _MOST_BITS)
    # Enough equations that chance relations are far longer than the longest that counts.
    equations = 8 if bits >= 28 else 14
    differences = np.rint((points[1 : equations + 1] - points[0]) * 2.0**bits)
    basis = np.block(
        [
            [np.zeros((equations, dimension)), 2.0**bits * np.eye(equations)],
            [np.eye(dimension), differences.T],
        ]
    )
    candidates = _reduced(basis)[:, :dimension]
    candidates = candidates[candidates.any(axis=1)]
    lengths = np.linalg.norm(candidates, axis=1)

    # Some short vectors fit only the tuples that suggested them, so a few more choose among them.
    choosing, fresh = np.split(points[equations + 1 :], [_CHOOSING])
    firmness = np.abs(np.exp(2j * np.pi * (choosing @ candidates.T)).mean(axis=0))
    best = np.lexsort((lengths, firmness < 0.8))[0]
    factors = candidates[best] * np.sign(np.trim_zeros(candidates[best])[0]) + 0.0
    walk = float(abs(np.exp(2j * np.pi * (fresh @ factors)).sum()))
    log_p = pvalues.circle_walk(walk, len(fresh) / 2) if lengths[best] <= _LARGEST else 0.0
    return Relation(factors, walk / len(fresh), log_p)


def _shortest(points: Floats, bits: int, found: Relation) -> Relation:
    """Return the firm relation among the fewest values in a row, unless more values give far smaller factors."""

    def cost(relation: Relation) -> float:
        return float(relation.length * _WORTH_A_VALUE ** np.trim_zeros(relation.factors).size)

    best = found
    for width in range(1, _DIMENSION):
        # Streams that were interleaved have a relation only at some starts.
        for start in range(min(_DIMENSION - width + 1, 4) if _WORTH_A_VALUE**width < cost(best) else 0):
            relation = find_relation(points[:, start : start + width], bits)
            if relation.log_p <= 0.8 * max(found.log_p, -140):
                best = min(best, relation, key=cost)
                break
    return best


def planes(u: Floats, bits: int, name: str) -> Iterator[Finding]:
    """Search the last tuples of `u`, whose values have `bits` real bits, for a linear relation."""
    if u.size < 2000 or bits < 12:
        return
    points = u[: u.size // _DIMENSION * _DIMENSION].reshape(-1, _DIMENSION)[-256:]
    found = find_relation(points, bits)
    shortest = _shortest(points, bits, found) if found.log_p < -14 else found
    used = np.trim_zeros(shortest.factors)
    message = (
        f"{used.size} {name} in a row lie on parallel planes {1 / shortest.length:.2g} apart: their sum with the "
        f"factors {', '.join(f'{factor:.0f}' for factor in used)} is nearly constant mod 1"
    )
    # Single values on a lattice are for the tests of ties.
    log_p = found.log_p if np.count_nonzero(used) > 1 else 0.0
    yield Finding("planes", message, log_p, 1 / shortest.length, mechanism=found.strength > 0.9)
