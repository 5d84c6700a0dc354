"""The operations of a step as two machines carry them out, for telling what goes wrong in them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.ir.instructions import Line

__all__ = ["Operation"]


class Operation(NamedTuple):
    """One operation in some independent steps. Arrays are (entry, step), and may lack a long array's later entries.

    Attributes
    ----------
    kind
        ``addition``, which covers subtraction; ``sum``, of so many `terms`; ``constant``; ``cast``;
        ``normal`` or ``uniform``, a draw; or ``other``.
    operands, right
        The operands and the result on a wide machine. A sum has its terms, or the two factors of each. A
        constant has all its entries as they were given, in one flat array.
    found
        The result on a narrow machine.
    """

    kind: str
    line: Line | None
    row: str
    operands: list[NDArray[np.float64]]
    right: NDArray[np.float64]
    found: NDArray[np.float64]
    terms: int = 1
