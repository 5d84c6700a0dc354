"""What every carrier offers, and what reads an array of any of them. There are four:

============  ================  ==============================================
float64       `compiled`        one word a number
double-word   `compiled`        two words
gmpy2         `gmp`             any width
mpmath        `mpmath`          the ideal side only
============  ================  ==============================================

Every carrier that can hold a format rounds into it identically. A compiled one hands what it doubts to the
next, so the choice of carrier changes speed and nothing else.
"""

from __future__ import annotations

import contextlib
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.rounding import UNROUNDED, Rounding
from fixedwalk.arithmetic.simd.correct_rounding import DOUBT, Registers
from fixedwalk.arithmetic.simd.memory import PAIR
from fixedwalk.arithmetic.simd.operations import Interpreter, Unit
from fixedwalk.arithmetic.wide.numbers import exact_number, from_float, truncating_context

__all__ = [
    "NO_NOISE",
    "Array",
    "Carrier",
    "TooNarrowError",
    "all_binary",
    "approximate",
    "exact_array",
    "in_doubt",
    "mapped",
]

Array = NDArray[Any]

#: What deterministic rounding passes for its random words.
NO_NOISE = np.empty((0, 0), np.uint32)


class TooNarrowError(ArithmeticError):
    """A compiled carrier cannot hold a result. The caller starts again in a wider one."""


def mapped(function: Any, *arrays: Any) -> Array:
    """Apply a function of Python numbers elementwise, giving an object array."""
    with np.errstate(all="ignore"):
        return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def all_binary(values: Array) -> bool:
    """Tell whether an object array holds nothing but ``gmpy2.mpfr`` numbers."""
    return set(map(type, values.flat)) <= {gmpy2.mpfr}


def exact_array(values: Any) -> Array:
    """Return numbers of any type or carrier, unchanged in value, as an object array of gmpy2 numbers."""
    values = np.asarray(values)
    if values.dtype == np.float64:
        return mapped(from_float, values)
    if values.dtype == object and all_binary(values):
        return np.copy(values)
    if values.dtype != PAIR:
        return mapped(exact_number, values)

    def joined(upper: float, lower: float) -> Any:
        if not lower or not math.isfinite(upper):
            return from_float(upper)
        bits = math.frexp(upper)[1] - math.frexp(lower)[1] + 54
        return truncating_context(bits).add(upper, lower)

    return mapped(joined, values["high"], values["low"])


def approximate(values: Array) -> NDArray[np.float64]:
    """Return the nearest float64 values of an array of any carrier."""
    return np.asarray(values["high"] if values.dtype == PAIR else values, np.float64)


def in_doubt(values: Array) -> NDArray[np.bool_]:
    """Tell where `Carrier.enclose` could not decide."""
    if values.dtype == object:
        return mapped(operator.is_, values, None).astype(bool)
    return np.asarray(approximate(values).view(np.int64) == DOUBT)


class Carrier(ABC):
    """Elementwise arithmetic on one kind of array. Operands broadcast.

    The operations are convert, add, sub, mul, div, fma, sqrt, root, and the `FUNCTIONS` of `simd.functions`.
    Unrounded, there is also quantile: the inverse normal CDF of a signed tail.
    """

    name: str
    dtype: np.dtype[Any]
    #: An unrounded operation errs by at most ``2**-bits·(1 + abs(result))``, and the algebraic ones by that
    #: much relatively.
    bits: int
    compiled = False

    @abstractmethod
    def array(self, values: Any) -> Array:
        """Convert numbers of any type or carrier: exactly if they fit, and otherwise to the nearest."""

    @abstractmethod
    def apply(
        self, name: str, rounding: Rounding, operands: Sequence[Array], noise: Any = None, degree: int = 0
    ) -> tuple[Array, int]:
        """Return an operation's correctly rounded results, and how many overflowed.

        `noise` holds one uint32 for each result under stochastic rounding, and `degree` is a root's.
        """

    def compute(self, name: str, *operands: Any, degree: int = 0) -> Array:
        """Apply an operation unrounded. Operands may also be plain numbers."""
        arrays = [x if isinstance(x, np.ndarray) and x.dtype == self.dtype else self.array(x) for x in operands]
        return self.apply(name, UNROUNDED, arrays, None, degree)[0]

    def unit(self, roundings: Sequence[Rounding], columns: int) -> Unit:
        """Return the arithmetic with which `run` runs a kernel, with an empty tally."""
        return self.interpreter(roundings)

    def interpreter(self, roundings: Sequence[Rounding]) -> Unit:
        """Do as `unit` for running a kernel as plain Python, whatever the carrier."""
        return Interpreter(self, roundings, np.zeros((len(roundings) + 1, 1)))

    def run(self, kernel: Any, unit: Unit, *arguments: Any) -> Any:
        """Run a kernel: compiled if its arithmetic is, and otherwise as plain Python."""
        if isinstance(unit, Registers):
            return kernel(unit, *arguments)
        with self.context(), np.errstate(all="ignore"):
            return kernel.py_func(unit, *arguments)

    def context(self) -> contextlib.AbstractContextManager[Any]:
        """Make Python's operators on this carrier's numbers work at its precision."""
        return contextlib.nullcontext()

    @abstractmethod
    def wider(self, count: int = 0) -> Carrier:
        """Return the carrier that redoes `count` results that this one doubted."""

    @abstractmethod
    def enclose(
        self, rounding: Rounding, values: Array, relative: float, absolute: Any, noise: Any = None
    ) -> tuple[Array, int, int]:
        """Round numbers known within ``2**-bits·(relative·abs(values) + absolute)`` of `values`.

        Returns the results, and the counts of overflows and of results `in_doubt`.
        """
