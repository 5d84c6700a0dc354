"""The normal law cut into equal cells, and what replacing normals by their cells' medians does.

The names are those of docs/proofs.md. Densities are carried in units of a cell's mass, so that none underflows.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

__all__ = ["Figures", "NormalCells", "chi_below"]

#: A float64, or an array of them. Arrays broadcast.
Figures: TypeAlias = Any

#: Lemma 2's recursion is cut after so many levels.
_LEVELS = 6
#: A density errs by less than this share, which matters where three of them nearly cancel.
_DENSITY_SLACK = 2.0**-45


def chi_below(count: int, x: Figures) -> Figures:
    """Return F: the chance that `count` independent normals have a length below x."""
    from scipy.special import gammainc

    return gammainc(count / 2, np.square(x) / 2) if count else np.ones_like(x)


@dataclass(frozen=True)
class NormalCells:
    """``2**bits`` cells of equal mass, counted from the top. Edge k has k cells above it, and k − ½ is a median."""

    bits: int

    @property
    def mass(self) -> float:
        """g."""
        return 2.0**-self.bits

    def edge(self, k: Figures) -> Figures:
        """Return z(k)."""
        from scipy.special import ndtri

        return -ndtri(k * self.mass)

    def density(self, k: Figures) -> Figures:
        """Return φ(z(k))/g, from Mills's ratio."""
        from scipy.special import erfcx

        return k / (math.sqrt(math.pi / 2) * erfcx(self.edge(k) / math.sqrt(2)))

    def deviation(self, k: Figures) -> Figures:
        """Return σ(k), which bounds the root mean square of Ψ − Φ if the outermost k cells count as zero."""
        from scipy.special import dawsn

        width = 1 / self.density(k)
        integral = math.sqrt(2) * dawsn(self.edge(k) / math.sqrt(2))
        return math.sqrt(self.mass / 6) * np.sqrt(width * (integral + width))

    def mean_error(self, n: int, outer: Figures) -> Figures:
        """Return μ, which bounds the mean length of the errors in n normals, leaving out the `outer` cells."""
        common = np.maximum(outer, float(2**self.bits // (8 * n)))
        rare = self.edge(outer) - self.edge(common) + 1 / self.density(outer)
        return math.sqrt(n) * self.deviation(common) + n * self.mass / 2 * rare

    def shift(self, count: int, x: Figures) -> Figures:
        """Return Δ of Lemma 2: how far moving `count` normals within their cells can change `chi_below`."""
        change = np.ones_like(x) if count >= _LEVELS else np.zeros_like(x)
        for others in range(max(count - _LEVELS, 0), count):
            change = 2 * (others + 1) * self.mass * np.minimum(1, chi_below(others, x) + change)
        return change

    def blur(self, n: int, outer: Figures) -> Figures:
        """Return β, which bounds n times what coarse `outer` cells in one normal do to the law of the direction."""
        return _blurs(self, n, int(np.max(outer)))[np.asarray(outer, int) - 1]

    def tail_chance(self, n: int, outer: Figures, blur: Figures) -> Figures:
        """Return P_tail, given β: how far the law of a step with coarse `outer` cells is from uniform."""
        threshold = math.sqrt(n) / 2
        coarse = 2 * outer * n * self.mass
        others = np.sqrt(np.maximum(n / 4 - self.edge(outer) ** 2, 0))
        return (blur + coarse**2 + coarse * chi_below(n - 1, others)) / (1 - chi_below(n, threshold))


@functools.lru_cache(maxsize=16)
def _blurs(cells: NormalCells, n: int, most: int) -> Figures:
    """Return β for 1 to `most` outer cells."""
    numbers = np.arange(1.0, most + 1)
    inner = cells.density(numbers)
    outer = np.append(0.0, inner[:-1])
    mean_errors = 2 * cells.density(numbers - 0.5) - inner - outer + 4 * _DENSITY_SLACK * inner
    each = np.minimum(1, math.sqrt((n - 1) / math.pi) * mean_errors / cells.edge(numbers))
    return 2 * n * cells.mass * np.cumsum(each)
