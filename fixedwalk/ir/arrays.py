"""The arrays that a program holds: its constants, and the cells that it gathers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["ArrayPool", "SharedArray"]

#: A larger array is looked up by a sample of its entries, and then compared.
_FEW_ENTRIES = 256


@dataclass(frozen=True, eq=False)
class SharedArray:
    """A flat array that a program holds once, so that equal ones are the same object."""

    entries: NDArray[Any]


class ArrayPool:
    """Holds one copy of each distinct array."""

    def __init__(self) -> None:
        self._known: dict[Any, list[SharedArray]] = {}

    def shared(self, array: NDArray[Any]) -> SharedArray:
        """Return the array's entries as they are now, first axis fastest."""
        sampled = array.dtype != object and array.size > _FEW_ENTRIES
        if sampled:
            key: Any = array.dtype, array.shape, array.flat[:: array.size // 16].tobytes()
        else:
            key = array.dtype, tuple(array.ravel("F")) if array.dtype == object else array.tobytes("F")
        candidates = self._known.setdefault(key, [])
        for known in candidates:
            if not sampled or np.array_equal(known.entries.view("i8").reshape(array.T.shape), array.T.view("i8")):
                return known
        candidates.append(SharedArray(array.flatten("F")))
        return candidates[-1]
