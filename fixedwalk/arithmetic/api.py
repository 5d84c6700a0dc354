"""`quantize` and `Arithmetic`: correctly rounded operations on arrays."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fixedwalk.arithmetic.carriers.base import (
    NO_NOISE,
    Array,
    Carrier,
    TooNarrowError,
    approximate,
    exact_array,
    mapped,
)
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE, carrier_for
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.arithmetic.formats import FloatFormat, Format
from fixedwalk.arithmetic.rounding import Rounding, accumulator_rounding, make_rounding
from fixedwalk.arithmetic.sums import Summation, summed
from fixedwalk.arithmetic.wide.numbers import exact_number, own_settings, power_of_two
from fixedwalk.support.checks import check_count, check_flag, check_memory, seed_from, shown
from fixedwalk.support.errors import InputError

__all__ = ["Arithmetic", "SettledArithmetic", "as_values", "as_whole", "flushed", "operand", "quantize"]

_WIDE = WideCarrier(DOUBLE.bits)
_FLOATS = (float, np.float32, np.float16)
_INTEGERS = (int, np.integer)


def _is_one_word(x: Any) -> bool:
    """Tell whether x is a single number that a float64 plainly holds."""
    return isinstance(x, _FLOATS) or (type(x) is int and abs(x) <= 2**53)


def operand(name: str, values: Any) -> Array:
    """Return a user's numbers exactly: as float64 where that holds them, and otherwise as gmpy2 numbers."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if _is_one_word(values):
        return np.array(values, np.float64)
    if type(values) is list and set(map(type, values)) == {float}:
        return np.array(values)
    if getattr(values, "_mask", None) is not None and np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries, which would be taken as numbers; fill them or leave them out.")

    try:
        # NumPy would round a list that mixes floats with large integers.
        array = np.asarray(values, object if isinstance(values, list | tuple | int) else None)
    except ValueError:
        raise _ragged(name) from None
    if array.dtype == object:
        return _from_objects(name, array)
    if not np.can_cast(array.dtype, np.longdouble):
        raise InputError(f"{name}={shown(values)} does not hold real numbers; give floats, ints or Fractions.")
    return exact_array(array) if _exceeds_float64(array) else array.astype(np.float64)


def _ragged(name: str) -> InputError:
    return InputError(f"{name} is ragged; give a rectangular array of numbers.")


def _from_objects(name: str, array: Array) -> Array:
    """Do as `operand` for an array of Python objects."""
    kinds = set(map(type, array.flat))
    if kinds & {list, tuple}:
        raise _ragged(name)
    if all(issubclass(kind, _FLOATS + _INTEGERS) for kind in kinds):
        with contextlib.suppress(OverflowError):
            floats = array.astype(np.float64)
            if all(isinstance(x, _FLOATS) for x in array[np.abs(floats) >= 2.0**53]):
                return floats
    return exact_array(array)


def _exceeds_float64(array: Array) -> bool:
    """Tell whether an array of one of NumPy's real types may have an entry that no float64 holds."""
    if array.dtype.kind in "iu" and array.itemsize == 8 and array.size:
        return max(int(array.max()), -int(array.min())) > 2**53
    return array.itemsize > 8


def as_values(array: Array, format: Format | None) -> Array:
    """Return a carrier's array as users get it: float64 where the format fits one, and otherwise exact objects."""
    return approximate(array) if format is None or format.fits_float64 else exact_array(array)


def as_whole(array: Array, dtype: np.dtype[Any]) -> Array:
    """Return a carrier's array of whole numbers in an integer type, exactly."""
    floats = approximate(array)
    if array.dtype == np.float64 or np.abs(floats).max(initial=0) < 2**53:
        return floats.astype(dtype)
    return mapped(int, exact_array(array)).astype(dtype)


def _carrier(roundings: Sequence[Rounding], operands: Sequence[Array]) -> Carrier:
    """Return the fastest carrier that holds the rules and, exactly, the operands."""
    # Converting objects to two words and back costs more than gmpy2 takes for the operation itself.
    return _WIDE if any(x.dtype == object for x in operands) else carrier_for(roundings)


def flushed(values: Array, format: FloatFormat) -> Array:
    """Read operands below a format's least normal value as zeros of their sign."""
    least = power_of_two(format.normal_exponent)
    if values.dtype != object:
        return np.where(np.abs(values) < float(least), np.copysign(0.0, values), values)
    return mapped(lambda x: exact_number(-0.0 if x < 0 else 0.0) if x and -least < x < least else x, values)


class Arithmetic:
    """Arithmetic in one format, in which every operation is correctly rounded.

    Operands are taken exactly as given, whether or not the format holds them, and broadcast as in NumPy.
    Results are float64 where the format fits one, and otherwise exact ``gmpy2.mpfr`` objects.
    Floating point follows IEEE 754 on signed zeros, infinities and NaN. Fixed point has one zero. A format with no
    infinity treats an infinite result as an overflow, and one with no NaN raises `InputError` in place of giving it.

    Parameters
    ----------
    format
        A name such as ``Q8.24``, ``UQ0.16``, ``ap_fixed<16,4,AP_RND,AP_SAT>``, ``e6m9`` or ``bfloat16``.
    rounding
        ``nearest-even``, ``down``, ``up``, ``toward-zero``, ``odd`` or ``stochastic``; or to nearest with other ties:
        ``nearest-away``, ``nearest-toward-zero``, ``nearest-up`` or ``nearest-down``.
        The default is ``nearest-even``. For an HLS type it is what the name spells, or else ``down``.
    overflow
        ``saturate`` (fixed point's default), ``ieee`` (floating point's default) or ``raise``; and for fixed point
        ``wrap``, ``saturate-symmetric`` or ``saturate-zero``. An HLS type wraps unless its name spells another mode.
        A result overflows if it is out of range after rounding.
    subnormals
        ``keep``, or ``flush``: in floating point, an operand below the least normal value is then read as zero, except
        by `quantize`. A result is rounded to full precision, and becomes zero if it is then below that value.
    accumulator
        The format of products and partial sums in `sum` and `dot`, or ``exact``. By default, `format`.
    summation
        ``sequential`` (left to right), ``pairwise``, or ``interleaved:K``: K partial sums take the terms in turn, and
        are then folded in halves.
    fused
        Whether `dot` adds each product to its partial sum before rounding it, as `fma` does.
    random_bits
        k, from 1 to 32: stochastic rounding goes up if ``⌊fraction·2^k⌋ + draw ≥ 2^k``.
    rng
        The seed or Generator of stochastic rounding.

    Attributes
    ----------
    overflows
        How many results have overflowed so far.

    Examples
    --------
    >>> ar = Arithmetic("Q4.4")
    >>> ar.mul([0.3125, 3.0], [0.3125, 3.0]), ar.overflows
    (array([0.125 , 7.9375]), 1)
    """

    def __init__(
        self,
        format: str | Format,
        *,
        rounding: str | None = None,
        overflow: str | None = None,
        subnormals: str = "keep",
        accumulator: str | Format | None = None,
        summation: str = "sequential",
        fused: bool = False,
        random_bits: int = 32,
        rng: Any = None,
    ) -> None:
        rule = make_rounding(format, rounding, overflow, random_bits, subnormals)
        inner = accumulator_rounding(accumulator, rule, rounding, overflow, rule.random_bits, subnormals)
        self._follow(Summation.of(rule, inner, summation, check_flag("fused", fused)), rng)

    def _follow(self, rules: Summation, rng: Any) -> None:
        self._rule = rules.result
        self._summation = rules
        self._generator = None
        if self._rule.stochastic:
            live = isinstance(rng, np.random.Generator)
            self._generator = rng if live else np.random.default_rng(seed_from(rng))
        self._takes_floats_directly = SINGLE.holds(self._rule) and not self._rule.flush
        self.overflows = 0

    @property
    def format(self) -> Format:
        """The format of every result."""
        assert self._rule.format is not None
        return self._rule.format

    def __repr__(self) -> str:
        modes = f"rounding={self._rule.mode!r}, overflow={self._rule.overflow!r}"
        flush = ", subnormals='flush'" * self._rule.flush
        return f"Arithmetic({self.format.name!r}, {modes}{flush})"

    def _operands(self, name: str, given: Sequence[Any]) -> list[Array]:
        if name == "convert":
            return [operand("x", given[0])]
        operands = [operand(label, x) for label, x in zip("abc", given, strict=False)]
        if self._rule.flush and isinstance(self.format, FloatFormat):
            return [flushed(x, self.format) for x in operands]
        return operands

    def _noise(self, shape: tuple[int, ...]) -> Array | None:
        if self._generator is None:
            return None
        count = math.prod(shape)
        words: Array = self._generator.integers(2**64, size=(count + 1) // 2, dtype=np.uint64)
        return words.view(np.uint32)[:count].reshape(shape)

    def _count(self, name: str, overflows: int, accumulator: Format | None = None) -> None:
        self.overflows += overflows
        self._rule.report(overflows, "a value" if name == "convert" else name, accumulator)

    def _apply(self, name: str, *given: Any, degree: int = 0) -> Any:
        """Carry out an operation. Single floats go straight to the kernel, as they need no shapes or conversions."""
        if not self._takes_floats_directly:
            return self._apply_to_arrays(name, given, degree)
        rows = []
        for x in given:
            if not _is_one_word(x):
                return self._apply_to_arrays(name, given, degree)
            rows.append(np.empty((1, 1)))
            rows[-1][0, 0] = x

        noise = self._noise((1, 1))
        out = np.empty((1, 1))
        if overflows := SINGLE.fill(out, name, self._rule, rows, NO_NOISE if noise is None else noise, degree):
            self._count(name, overflows)
        return out[0, 0]

    @own_settings
    def _apply_to_arrays(self, name: str, given: Sequence[Any], degree: int) -> Any:
        operands = self._operands(name, given)
        shape = _common_shape(operands)
        carrier = _carrier([self._rule], operands)
        noise = self._noise(shape)
        try:
            values, overflows = carrier.apply(name, self._rule, [*map(carrier.array, operands)], noise, degree)
        except TooNarrowError:
            values, overflows = _WIDE.apply(name, self._rule, [*map(exact_array, operands)], noise, degree)
        self._count(name, overflows)
        return as_values(values, self.format)[()]

    def quantize(self, x: ArrayLike) -> Any:
        """Round into the format."""
        return self._apply("convert", x)

    def add(self, a: ArrayLike, b: ArrayLike) -> Any:
        """Return a + b, rounded once."""
        return self._apply("add", a, b)

    def sub(self, a: ArrayLike, b: ArrayLike) -> Any:
        """Return a − b, rounded once."""
        return self._apply("sub", a, b)

    def mul(self, a: ArrayLike, b: ArrayLike) -> Any:
        """Return a·b, rounded once."""
        return self._apply("mul", a, b)

    def div(self, a: ArrayLike, b: ArrayLike) -> Any:
        """Return a/b, rounded once."""
        return self._apply("div", a, b)

    def fma(self, a: ArrayLike, b: ArrayLike, c: ArrayLike) -> Any:
        """Return a·b + c, rounded once."""
        return self._apply("fma", a, b, c)

    def sqrt(self, a: ArrayLike) -> Any:
        """Return √a, rounded once."""
        return self._apply("sqrt", a)

    def root(self, a: ArrayLike, n: int) -> Any:
        """Return the real n-th root of a, rounded once."""
        return self._apply("root", a, degree=check_count("n", n, most=2**31 - 1))

    def exp(self, a: ArrayLike) -> Any:
        """Return e**a, rounded once."""
        return self._apply("exp", a)

    def log(self, a: ArrayLike) -> Any:
        """Return the natural logarithm of a, rounded once."""
        return self._apply("log", a)

    def sum(self, a: ArrayLike, *, axis: int = -1) -> Any:
        """Add along an axis, rounding each addition into the accumulator and the total into the format."""
        return self._reduce("sum", a, axis=axis)

    def dot(self, a: ArrayLike, b: ArrayLike, *, axis: int = -1) -> Any:
        """Multiply, rounding each product into the accumulator unless it is `fused`, and `sum` along an axis."""
        return self._reduce("dot", a, b, axis=axis)

    @own_settings
    def _reduce(self, name: str, *given: Any, axis: int) -> Any:
        operands = self._operands(name, given)
        shape = _common_shape(operands)
        if not shape:
            raise InputError(f"{name} needs an array, and was given a single number; put it in a list.")
        axis = check_count("axis", axis, least=-len(shape), most=len(shape) - 1)
        carrier = _carrier([self._rule, self._summation.accumulator], operands)
        factors = [_terms_first(carrier.array(x), shape, axis) for x in operands]
        totals, overflows = summed(carrier, self._summation, factors, self._noise)
        self._count(name, overflows, self._summation.accumulator.format)
        return as_values(totals, self.format)[()]


class SettledArithmetic(Arithmetic):
    """The arithmetic of rules that a machine has settled. None of them is stochastic."""

    def __init__(self, rules: Summation) -> None:
        self._follow(rules, None)


def _common_shape(operands: Sequence[Array]) -> tuple[int, ...]:
    shapes = {x.shape for x in operands} - {()}
    if len(shapes) <= 1:
        return shapes.pop() if shapes else ()
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(x.shape) for x in operands)
        raise InputError(f"operands of shapes {listed} do not broadcast; give matching shapes.") from None
    check_memory(32.0 * math.prod(shape), f"a result of shape {shape}", "work on smaller pieces")
    return shape


def _terms_first(array: Array, shape: tuple[int, ...], axis: int) -> Array:
    """Broadcast an operand of a sum, and move the axis of its terms to the front."""
    if array.shape != shape:
        array = np.broadcast_to(array, shape)
    others = list(range(len(shape)))
    terms = others.pop(axis)
    return array.transpose(terms, *others)


@functools.lru_cache(maxsize=256, typed=True)
def _shared_arithmetic(format: Any, rounding: Any, overflow: Any, subnormals: Any, bits: Any) -> Arithmetic | None:
    """Return an arithmetic that all calls of `quantize` with these options may use, or None if it is stochastic."""
    rule = make_rounding(format, rounding, overflow, bits, subnormals)
    return None if rule.stochastic else SettledArithmetic(Summation(rule, rule))


def quantize(
    x: ArrayLike,
    format: str | Format,
    *,
    rounding: str | None = None,
    overflow: str | None = None,
    subnormals: str = "keep",
    random_bits: int = 32,
    rng: Any = None,
) -> Any:
    """Round numbers correctly into a format.

    `x` may hold floats, integers of any size, Fractions, Decimals, or gmpy2 or mpmath numbers, and is taken
    exactly. The options and the result are those of `Arithmetic`, whose `quantize` also counts overflows.
    Inside a chain's step this is part of the algorithm, and rounds on both sides.

    Examples
    --------
    >>> quantize([0.1, 1e6], "float16")
    array([0.09997559,        inf])
    >>> float(quantize(0.3, "Q2.2", rounding="up"))
    0.5
    """
    if intercept := getattr(x, "__quantize__", None):
        return intercept(make_rounding(format, rounding, overflow, random_bits, subnormals))
    try:
        arithmetic = _shared_arithmetic(format, rounding, overflow, subnormals, random_bits)
    except TypeError:
        # An option cannot be hashed. `Arithmetic` says which is wrong.
        arithmetic = None
    if arithmetic is None:
        arithmetic = Arithmetic(
            format, rounding=rounding, overflow=overflow, subnormals=subnormals, random_bits=random_bits, rng=rng
        )
    return arithmetic.quantize(x)
