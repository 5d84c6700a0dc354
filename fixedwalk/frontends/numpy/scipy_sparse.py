"""Products with SciPy's sparse matrices. Each row's terms are added in the order in which they are stored."""

from __future__ import annotations

from typing import Any

import numpy as np

from fixedwalk.frontends.numpy.stand_ins import BY_CLASS
from fixedwalk.frontends.tracing.data import either_way

__all__: list[str] = []


class _Sparse:
    """Stands in for a sparse matrix. All but its products is left to the matrix itself."""

    __array_ufunc__ = None

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix

    def __getattr__(self, name: str) -> Any:
        return getattr(self._matrix, name)

    @property
    def T(self) -> _Sparse:
        return _Sparse(self._matrix.T)

    def __neg__(self) -> _Sparse:
        return _Sparse(-self._matrix)

    def __rmul__(self, factor: Any) -> Any:
        return _Sparse(factor * self._matrix) if type(factor) in (int, float) else NotImplemented

    def __matmul__(self, x: Any) -> Any:
        return either_way(self._matrix.dot, self._simulated_product, x)

    def _simulated_product(self, x: Any) -> Any:
        entries = self._matrix.tocsr().tocoo()
        if x.ndim not in (1, 2) or len(x) != entries.shape[1]:
            raise ValueError(f"matmul: a sparse matrix of shape {entries.shape} does not fit one of {x.shape}")
        terms = (entries.data * x[entries.col].T).T
        sums = np.zeros_like(terms, shape=(entries.shape[0], *x.shape[1:]))
        np.add.at(sums, entries.row, terms)
        return sums

    dot = __matmul__

    def __rmatmul__(self, x: Any) -> Any:
        return (self.T @ x.T).T


BY_CLASS["scipy.sparse"] = lambda value: _Sparse(value) if hasattr(value, "tocsr") else value
