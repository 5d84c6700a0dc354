"""The compiled carriers, of one float64 word a number and of two, and the choice of the fastest carrier."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import gmpy2
import numpy as np

from fixedwalk.arithmetic.carriers.base import (
    NO_NOISE,
    Array,
    Carrier,
    TooNarrowError,
    approximate,
    exact_array,
    in_doubt,
    mapped,
)
from fixedwalk.arithmetic.carriers.gmp import REDOING_BITS, WideCarrier
from fixedwalk.arithmetic.formats import FixedFormat
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.simd import kernels
from fixedwalk.arithmetic.simd.correct_rounding import Registers, rule_records
from fixedwalk.arithmetic.simd.functions import FUNCTIONS
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.arithmetic.simd.memory import PAIR, aligned_empty
from fixedwalk.arithmetic.simd.operations import Unit
from fixedwalk.arithmetic.wide.numbers import own_settings

__all__ = ["DOUBLE", "SINGLE", "SPARE_BITS", "CompiledCarrier", "carrier_for", "transposed"]

#: With fewer spare bits than this, redoing doubtful roundings costs more than a wider carrier would.
SPARE_BITS = 9
#: Fewer doubts than this go straight to gmpy2, which is quicker than loading another kernel.
_FEW = 128


class _Request(NamedTuple):
    """An operation whose operands and random words are laid out as the kernels take them."""

    name: str
    rounding: Rounding
    operands: list[Array]
    words: Array
    degree: int


class CompiledCarrier(Carrier):
    """One or two float64 words a number."""

    compiled = True

    def __init__(self, name: str, dtype: np.dtype[Any], bits: int, widest: int) -> None:
        self.name = name
        self.dtype = dtype
        self.bits = bits
        self._widest = widest

    def holds(self, rounding: Rounding) -> bool:
        """Tell whether this carrier can round by a rule."""
        format = rounding.format
        if format is None:
            return True
        if isinstance(format, FixedFormat) or format.extra_bias:
            in_range = max(-format.least_exponent, format.top_exponent) <= 200
        else:
            in_range = format.exponent_bits <= 11 and format.top_exponent <= 1024
        return in_range and format.precision <= self._widest

    def array(self, values: Any) -> Array:
        values = np.asarray(values)
        if self.dtype != PAIR:
            return approximate(values)
        if values.dtype == PAIR:
            return np.asarray(values)
        result = np.zeros(values.shape, PAIR)
        result["high"] = values
        if values.dtype.kind != "f" or values.dtype.itemsize > 8:
            result["low"] = mapped(_lower_word, exact_array(values))
        return result

    def wider(self, count: int = 0) -> Carrier:
        return DOUBLE if self is SINGLE and count >= _FEW else WideCarrier(REDOING_BITS)

    def unit(self, roundings: Sequence[Rounding], columns: int) -> Unit:
        tally = np.zeros((len(roundings) + 1, columns), np.uint32)
        return Registers(rule_records(*roundings), tally, 0)

    def apply(
        self, name: str, rounding: Rounding, operands: Sequence[Array], noise: Any = None, degree: int = 0
    ) -> tuple[Array, int]:
        shape = operands[0].shape
        if operands[-1].shape != shape or len(operands) > 2:
            shape = np.broadcast(*operands).shape
        rows = [_row(x, shape) for x in operands]
        words = NO_NOISE if noise is None else _row(noise, shape)
        out = aligned_empty((1, math.prod(shape)), self.dtype)
        if name == "quantile":
            kernels.quantiles(rows[0], out)
            return out.reshape(shape), 0
        overflows = self.fill(out, name, rounding, rows, words, degree)
        return out.reshape(shape), overflows

    def fill(self, out: Array, name: str, rounding: Rounding, rows: list[Array], words: Array, degree: int) -> int:
        """Do as `apply` on arrays that are laid out as the kernels take them, and return the count of overflows."""
        rules = rounding.record
        tally = np.zeros((2, WIDTH), np.uint32)
        if name in kernels.BASIC:
            overflows, doubts = kernels.basic(kernels.BASIC.index(name), rules, tally, rows[0], rows[-1], words, out)
        elif name == "fma":
            overflows, doubts = kernels.fused(rules, tally, rows[0], rows[1], rows[2], words, out)
        elif name in FUNCTIONS:
            code = FUNCTIONS.index(name)
            overflows, doubts = kernels.functions(code, rules, tally, rows[0], rows[-1], words, out)
        else:
            overflows, doubts = kernels.roots(degree if name == "root" else 2, rules, tally, rows[0], words, out)
        if doubts:
            overflows += self._redo(_Request(name, rounding, rows, words, degree), out, in_doubt(out))
        return overflows

    @own_settings
    def _redo(self, request: _Request, out: Array, which: Array) -> int:
        """Fill in some of the results from a wider carrier, and return how many of them overflowed."""
        rounding = request.rounding
        wider = self.wider(int(np.count_nonzero(which)))
        operands = [wider.array(np.broadcast_to(row, out.shape)[which]) for row in request.operands]
        words = request.words[which] if request.words.size else None
        values, overflows = wider.apply(request.name, rounding, operands, words, request.degree)

        # An exact accumulator, or a wide format's least values, may need more room than this carrier has.
        narrowed = self.array(values)
        if rounding.mode == "exact" or (rounding.format and rounding.format.least_exponent < -1074):
            changed = exact_array(narrowed) != exact_array(values)
            if (changed & ~np.isnan(approximate(values))).any():
                raise TooNarrowError
        out[which] = narrowed
        return overflows

    def enclose(
        self, rounding: Rounding, values: Array, relative: float, absolute: Any, noise: Any = None
    ) -> tuple[Array, int, int]:
        shape = values.shape
        scale = 2.0**-self.bits
        error = _row(np.asarray(absolute * scale), shape)
        words = NO_NOISE if noise is None or not noise.size else _row(noise, shape)

        rules = rounding.record
        tally = np.zeros((2, WIDTH), np.uint32)
        out = aligned_empty((1, values.size), self.dtype)
        overflows, doubts = kernels.enclose(rules, tally, _row(values, shape), relative * scale, error, words, out)
        return out.reshape(shape), overflows, doubts


SINGLE = CompiledCarrier("float64", np.dtype(np.float64), bits=49, widest=53)
DOUBLE = CompiledCarrier("double-word", PAIR, bits=99, widest=96)


def carrier_for(roundings: Sequence[Rounding], bits: int = 0) -> Carrier:
    """Return the fastest carrier that holds all the rules and computes unrounded results to `bits` bits."""
    for carrier in (SINGLE, DOUBLE):
        if bits <= carrier.bits and all(map(carrier.holds, roundings)):
            return carrier
    widths = [rounding.format.precision for rounding in roundings if rounding.format]
    return WideCarrier(max([bits, 64, *(width + 16 for width in widths)]))


def transposed(values: Array) -> Array:
    """Return a two-dimensional array of any carrier, or of words, transposed and contiguous."""
    if values.dtype == object or values.size < 2**10 or not values.flags.c_contiguous or 1 in values.shape:
        return np.ascontiguousarray(values.T)
    out = aligned_empty(values.shape[::-1], values.dtype)
    kernels.transpose(values, out)
    return out


def _row(array: Array, shape: tuple[int, ...]) -> Array:
    """Flatten an operand into the one array type that the kernels are compiled for."""
    if array.shape != shape and array.size != 1:
        array = np.broadcast_to(array, shape)
    flags = array.flags
    usable = flags.c_contiguous and flags.writeable and flags.aligned
    return (array if usable else array.copy()).reshape(1, -1)


def _lower_word(x: Any) -> float:
    upper = float(x)
    return float(gmpy2.mpq(x) - gmpy2.mpq(upper)) if math.isfinite(upper) and upper else 0.0
