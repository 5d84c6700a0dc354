"""A format's values by number, and operands whose exact results are hard to round.

A *boundary* is where some deterministic mode changes its answer: a value, or the midpoint of two.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import gmpy2
from gmpy2 import mpq

from fixedwalk.arithmetic.formats import MAX_BITS, NAMED_FORMATS, FixedFormat, FloatFormat, Format, parse_format
from fixedwalk.arithmetic.wide.numbers import Number, exact_number, nearest_context
from fixedwalk.arithmetic.wide.truncation import enclosure
from fixedwalk.support.checks import check_choice, check_count, shown
from fixedwalk.support.errors import InputError

__all__ = ["BINARY", "OPERATIONS", "Problem", "Values", "binade", "values_of"]

BINARY = ("add", "sub", "mul", "div")
#: gmpy2's name for the inverse of each transcendental function.
_INVERSES = {"exp": "log", "log": "exp", "log1p": "expm1", "sin": "asin", "cos": "acos", "tanh": "atanh"}
OPERATIONS = ("quantize", *BINARY, "fma", "sqrt", "root", *_INVERSES)
#: How many candidates a search tries.
_TRIES = 24


def _two(exponent: int) -> Number:
    return mpq(2) ** exponent


def binade(x: Number) -> int:
    """Return ⌊log₂ abs(x)⌋ of a rational that is not zero."""
    guess = int(x.numerator.bit_length() - x.denominator.bit_length())
    return guess - bool(abs(x) < _two(guess))


class _LongFraction(Fraction):
    """A Fraction that can be printed in a report: Python refuses to write very long integers in decimal."""

    def __repr__(self) -> str:
        return f"Fraction({self.numerator:#x}, {self.denominator:#x})"


class Values:
    """The finite values of a format as ``mpq``, numbered in order from 0 at zero. The numbers go on past both ends."""

    def __init__(self, format: Format) -> None:
        self.format = format
        self.least = _two(format.least_exponent)
        self.lowest = mpq(format.lowest)
        self.largest = mpq(format.largest)
        #: The numbers of the lowest and the largest value.
        self.first = self.floor(self.lowest)
        self.last = self.floor(self.largest)
        #: Below this size the step is constant.
        self.uniform = self.least * 2**format.precision

    def step(self, x: Number) -> Number:
        """Return the spacing of the values in the binade of x."""
        return _two(self.format.step_exponent(binade(x) + 1)) if x else self.least

    def __getitem__(self, index: int) -> Number:
        if isinstance(self.format, FixedFormat):
            return index * self.least
        bits = self.format.fraction_bits
        doublings = max((abs(index) >> bits) - 1, 0)
        return (abs(index) - (doublings << bits)) * self.least * _two(doublings) * (-1 if index < 0 else 1)

    def floor(self, x: Number) -> int:
        """Return the number of the last value that is at most x."""
        step = self.step(x)
        skipped = binade(step / self.least) << self.format.fraction_bits if step > self.least else 0
        return int(x // step) + (skipped if x > 0 else -skipped)

    def ceiling(self, x: Number) -> int:
        """Return the number of the first value that is at least x."""
        return -self.floor(-x)

    def near(self, x: Number, offset: int = 0) -> Number:
        """Return the value nearest to x, or the one `offset` places from that, without leaving the format."""
        index = self.floor(x + self.step(x) / 2)
        return self[min(max(index + offset, self.first), self.last)]

    def __contains__(self, x: Number) -> bool:
        return bool(self.lowest <= x <= self.largest and not x % self.step(x))

    def plain(self, x: Number) -> float | Fraction:
        """Return a value as a float if the whole format fits one, and otherwise as a Fraction."""
        long = max(x.numerator.bit_length(), x.denominator.bit_length()) > 10_000
        fraction = (_LongFraction if long else Fraction)(int(x.numerator), int(x.denominator))
        return float(fraction) if self.format.fits_float64 else fraction


values_of = functools.lru_cache(maxsize=256)(Values)


def _finer(format: Format) -> Format:
    """Return a format that holds every boundary of `format`, and its close neighbours."""
    if format.precision <= 40 and format.least_exponent >= -1000 and format.top_exponent <= 1000:
        return NAMED_FORMATS["float64"]
    bits = min(format.fraction_bits + 64, MAX_BITS)
    if isinstance(format, FixedFormat):
        return FixedFormat(format.integer_bits + (format.integer_bits < 1024), bits, format.signed)
    return FloatFormat(format.exponent_bits + (format.exponent_bits < 20), bits, extra_bias=format.extra_bias)


def _outwards(centre: int) -> Iterator[int]:
    """Give the centre, and then whole numbers ever further from it, below and above in turn."""
    return (centre + (k + 1) // 2 * (-1) ** k for k in range(_TRIES))


def _nearest_congruent(residue: int, modulus: int, near: Number) -> tuple[int, int]:
    """Return the whole numbers of a residue class on either side of `near`, the closer first."""
    below = residue + int((near - residue) // modulus) * modulus
    return (below, below + modulus) if 2 * (near - below) <= modulus else (below + modulus, below)


def _square_root_modulo(square: int, bits: int) -> int:
    """Solve x² ≡ square mod 2**bits by Hensel's lifting, for a square that is 1 mod 8."""
    x = 1
    for bit in range(3, bits):
        x += ((x * x - square) >> bit & 1) << (bit - 1)
    return x


@dataclass(frozen=True)
class Problem:
    """An operation that takes values of one format and rounds into another."""

    operation: str
    results: Values
    inputs: Values
    degree: int = 0

    @classmethod
    def of(cls, operation: str, format: str | Format, inputs: str | Format | None, degree: int | None) -> Problem:
        """Check a user's choices. The operands' format is by default the result's, or for quantize a much finer one."""
        check_choice("operation", operation, OPERATIONS)
        if (operation == "root") != (degree is not None):
            raise InputError(
                f"degree={shown(degree)} does not suit {operation}; give a degree for root, and only for root."
            )
        if operation == "sqrt":
            degree = 2
        degree = 0 if degree is None else check_count("degree", degree, most=2**20)
        format = parse_format(format)
        if inputs is None:
            inputs = _finer(format) if operation == "quantize" else format
        return cls(operation, values_of(format), values_of(parse_format(inputs)), degree)

    @property
    def arity(self) -> int:
        """How many operands the operation takes."""
        if self.operation == "fma":
            return 3
        return 2 if self.operation in BINARY else 1

    @property
    def domain(self) -> tuple[Number, Number]:
        """The least and greatest first operands at which the operation is finite."""
        inputs = self.inputs
        if self.degree and self.degree % 2 == 0:
            least = mpq(0)
        elif self.operation == "log":
            least = inputs.least
        elif self.operation == "log1p":
            least = inputs[inputs.floor(mpq(-1)) + 1]
        else:
            least = inputs.lowest
        return max(least, inputs.lowest), inputs.largest

    @functools.cached_property
    def image(self) -> tuple[Number, Number]:
        """The least and greatest results that are worth aiming at."""
        low, high = self.results.lowest, self.results.largest
        if self.operation in BINARY:
            return low, high
        ends = (mpq(-1), mpq(1)) if self.operation in ("sin", "cos") else map(self._evaluate, self.domain)
        least, greatest = (min(max(end, low), high) for end in ends)
        return least, greatest

    def partners(self, boundary: Number) -> tuple[Number, Number]:
        """Return the sizes of the second operands with which a first one of full precision can reach a boundary."""
        inputs = self.inputs
        size = abs(boundary) or self.results.least
        if self.operation in ("add", "sub"):
            return mpq(0), 2 * size
        small = inputs.uniform / 2 if isinstance(inputs.format, FloatFormat) else inputs.least
        if self.operation == "mul":
            return size / inputs.largest, size / small
        return small / size, inputs.largest / size

    def operands(self, boundary: Number, partner: Number, miss: int, *, stay: bool = False) -> tuple[Number, ...]:
        """Return operands whose result is on or beside a boundary of the same kind, as near this one as may be.

        `partner` suggests the second operand. `miss` counts the least amounts by which the operands' format lets the
        result miss; 0 asks for a hit. Where the format allows no close miss, the operands are merely the nearest.
        So they are with `stay`, which keeps to this very boundary, as the closest misses lie at others.
        """
        if self.operation == "quantize":
            return (self.inputs.near(boundary, miss),)
        if self.operation in ("add", "sub"):
            a = self.inputs.near(boundary - partner)
            return a, self.inputs.near(boundary - a if self.operation == "add" else a - boundary, miss)
        if self.operation in BINARY:
            b = partner or self.inputs.least
            scale = b if self.operation == "mul" else 1 / b
            return self.inputs.near(boundary / scale, miss) if stay else self._factor(boundary, scale, miss), b
        found = self._square(boundary, miss) if self.degree == 2 else None
        return (self._searched(boundary, miss) if found is None else found,)

    def _factor(self, boundary: Number, scale: Number, miss: int) -> Number:
        """Solve a congruence: a result is a count of the operand's steps times a fixed ratio of result steps."""
        guess = self.inputs.near(boundary / scale)
        unit = self.inputs.step(guess)
        step = self.results.step(boundary)
        ratio, modulus = map(int, (unit * scale / step).as_integer_ratio())
        inverse = pow(ratio, -1, modulus)
        for residue in _outwards(int(boundary / step % 1 * modulus) + miss):
            for count in _nearest_congruent(residue * inverse % modulus, modulus, guess / unit):
                result = count * unit * scale
                in_range = self.results.lowest - step < result < self.results.largest + step
                if count * unit in self.inputs and self.results.step(result) == step and in_range:
                    return count * unit
        return guess

    def _square(self, boundary: Number, miss: int) -> Number | None:
        """Find an odd count of steps, or of half steps, whose square is within a few units of an operand."""
        if boundary < 0 or (not miss and boundary**2 in self.inputs):
            return self.inputs.near(boundary**2)
        step = self.results.step(boundary)
        unit = step / 2 if boundary % step else step
        bits = binade(self.inputs.step(boundary**2) / unit**2)
        if not 3 <= bits <= self.results.format.precision + 8:
            return None
        for eighth in _outwards(miss):
            root = _square_root_modulo(8 * eighth + 1, bits)
            for residue in (root, -root):
                count = _nearest_congruent(residue, 2 ** (bits - 1), boundary / unit)[0]
                square = (count**2 - 8 * eighth - 1) * unit**2
                if min(count, square) > 0 and square in self.inputs and self.results.step(count * unit) == step:
                    return square
        return None

    def _searched(self, boundary: Number, miss: int) -> Number:
        """Invert the function, and take the best of the operands near by."""
        context = nearest_context(self.inputs.format.precision + 64)
        low, high = self.domain
        point = exact_number(boundary)
        inverse = context.pow(point, self.degree) if self.degree else getattr(context, _INVERSES[self.operation])(point)
        aim = high if gmpy2.is_nan(inverse) else mpq(min(max(inverse, low), high))
        if 0 < abs(aim) < self.inputs.least / 4:
            aim = mpq(0)
        half = mpq(1, 2) if boundary % self.results.step(boundary) else 0

        def distance(a: Number) -> Number:
            result = self._evaluate(a)
            return abs((result / self.results.step(result) + half + mpq(1, 2)) % 1 - mpq(1, 2))

        return min((max(self.inputs.near(aim, offset), low) for offset in _outwards(miss)), key=distance)

    def _evaluate(self, a: Number) -> Number:
        """Return a result to many bits, held within sizes that are cheap to write as a rational."""
        name = "convert" if self.operation == "quantize" else self.operation
        operands: tuple[Number, ...] = (exact_number(a),)
        if self.degree:
            name = "root"
            operands += (self.degree,)
        result = enclosure(name, operands, self.results.format.precision + 64)[0]
        size = gmpy2.get_exp(result) if result else -math.inf
        if size > self.results.format.top_exponent + 1:
            return 4 * self.results.largest * (1 if result > 0 else -1)
        return mpq(result if size > self.results.format.least_exponent - 64 else 0)
