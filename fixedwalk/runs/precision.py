"""Which carrier computes each side of a run, and which ones check them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, exact_array
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE, CompiledCarrier
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.arithmetic.carriers.mpmath import MpmathCarrier
from fixedwalk.arithmetic.rounding import Rounding

__all__ = ["GUARD_BITS", "REFERENCES", "Precision", "distance_type", "for_this_thread", "square_roots"]

#: ``auto`` takes the fastest reference that is accurate enough, and replays some steps in mpmath.
REFERENCES = ("auto", "mpmath")
#: The ideal side's own error stays this many bits below every row's grid step.
GUARD_BITS = 12


@dataclass(frozen=True, kw_only=True)
class Precision:
    """What a chain on a machine asks of carriers.

    Attributes
    ----------
    rules, compiled
        Every rule that the implemented side rounds by, and the compiled carriers that the chain can run on.
    implemented_bits, reference_bits
        The accuracy that each side needs of a compiled carrier.
    wide_bits, wide_reference_bits, authority_bits
        The precision of gmpy2 on each side, and that of mpmath.
    heavy
        Whether one step would take gmpy2 and mpmath many seconds.
    """

    rules: Sequence[Rounding]
    compiled: Sequence[CompiledCarrier]
    implemented_bits: int
    reference_bits: int
    wide_bits: int
    wide_reference_bits: int
    authority_bits: int
    heavy: bool = False

    def _suitable(self, bits: int) -> list[Carrier]:
        return [carrier for carrier in self.compiled if carrier.bits >= bits and all(map(carrier.holds, self.rules))]

    @cached_property
    def carrier(self) -> Carrier:
        """The implemented side's. A row that rounds nothing depends on it, so it is the same in every run."""
        return [*self._suitable(self.implemented_bits), self.wide][0]

    @property
    def wide(self) -> Carrier:
        """gmpy2, for the implemented side."""
        return WideCarrier(self.wide_bits)

    def references(self, choice: str) -> list[Carrier]:
        """Return the carriers to try for the ideal side under one of `REFERENCES`, fastest first."""
        if choice == "mpmath":
            return [MpmathCarrier(self.authority_bits)]
        compiled = self._suitable(max(self.reference_bits, self.implemented_bits))
        return [*compiled, WideCarrier(self.wide_reference_bits)]

    def authority(self, reference: Carrier) -> Carrier:
        """Return mpmath, well finer than a reference, for the calling thread."""
        return MpmathCarrier(max(self.authority_bits, reference.bits + 24))

    def checkers(self, reference: Carrier) -> tuple[Carrier, Carrier]:
        """Return what replays each side: gmpy2 and mpmath, or two words for a heavy step that ran in one."""
        if self.heavy and self.carrier is SINGLE and reference is SINGLE:
            return DOUBLE, DOUBLE
        return self.wide, self.authority(reference)


def for_this_thread(reference: Carrier) -> Carrier:
    """Return a carrier that the calling thread may use. Threads cannot share mpmath's."""
    return MpmathCarrier(reference.bits) if isinstance(reference, MpmathCarrier) else reference


def distance_type(reference: Carrier) -> type[np.floating[Any]]:
    """Return float64, or long double for a carrier whose distances may be too small for that."""
    return np.float64 if reference.compiled else np.longdouble


def square_roots(squares: Array) -> NDArray[Any]:
    """Return distances, in their `distance_type`, from their squares."""
    if squares.dtype != object:
        return np.asarray(np.sqrt(squares))
    parts = np.array([gmpy2.frexp(x) for x in exact_array(squares).flat], np.float64).reshape(*squares.shape, 2)
    return np.asarray(np.sqrt(np.ldexp(parts[..., 1].astype(np.longdouble), parts[..., 0].astype(np.int32))))
