"""Data that had been rounded to a narrow type before they were traced, and what they may have been before that."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.ir.keys import child_keys

__all__ = ["RoundedData"]

#: Rounding leaves so many last bits zero in only one number of 16, so such a number is taken to be exact.
_SPARE_BITS = 4


class RoundedData:
    """The distinct values of a step's narrow arrays that are not plainly exact, each with its grid step.

    A value is found again by its size, wherever the step has moved it. So all its copies move together.
    """

    def __init__(self) -> None:
        self._sizes = np.empty(0)
        self._steps = np.empty(0)
        #: The names of the types that such values have.
        self.types: dict[str, None] = {}

    def add(self, values: NDArray[Any], format: FloatFormat) -> None:
        """Take note of an array of a narrow type. Whole numbers, on a grid that has fractions, are plainly exact."""
        sizes = np.unique(np.abs(np.asarray(values, np.float64)))
        sizes = sizes[np.isfinite(sizes)]
        steps = np.ldexp(1.0, np.maximum(np.frexp(sizes)[1] - format.precision, format.least_exponent))
        exact = (sizes % (steps * 2**_SPARE_BITS) == 0) | ((sizes % 1 == 0) & (steps < 1))
        if not exact.all():
            self._sizes, first = np.unique(np.append(self._sizes, sizes[~exact]), return_index=True)
            self._steps = np.append(self._steps, steps[~exact])[first]
            self.types[format.name] = None

    def moved(self, values: NDArray[Any], seed: int) -> NDArray[Any]:
        """Return constants with each rounded value moved by up to half a grid step, at random."""
        if values.dtype != np.float64 or not self.types:
            return values
        places = np.minimum(np.searchsorted(self._sizes, np.abs(values)), len(self._sizes) - 1)
        steps = np.where(self._sizes[places] == np.abs(values), self._steps[places], 0.0)
        shares = child_keys(np.abs(values).view(np.int64), seed) * 2.0**-64
        return np.where(steps > 0, values + np.sign(values) * shares * steps, values)
