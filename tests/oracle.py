"""A slow, obvious oracle for rounded arithmetic. It imports nothing from fixedwalk.

A value is a Fraction, or one of the floats -0.0, inf, -inf and nan. `rounded` and `computed` return a value,
and `outcome` and `summed` also say what overflowed. Formats are names: ``Q8.24``, ``UQ0.16``, ``e6m9``, ``float16``.
A name that ends in `` flushed`` has no subnormal results.
"""

import functools
import math
import operator
import re
from fractions import Fraction
from typing import NamedTuple

import mpmath

MODES = ("nearest-even", "nearest-away", "down", "up", "toward-zero", "odd", "stochastic")
OTHER_TIES = ("nearest-up", "nearest-down", "nearest-toward-zero")
HALF = Fraction(1, 2)
ZERO = Fraction(0)

_SPELLED = {
    "float8_e4m3fn": "e4m3fn",
    "float8_e5m2": "e5m2",
    "bfloat16": "e8m7",
    "float16": "e5m10",
    "tf32": "e8m10",
    "float32": "e8m23",
    "float64": "e11m52",
    "binary128": "e15m112",
}
#: The OCP formats that have no NaN.
_ALL_NUMBERS = ("e2m1fn", "e2m3fn", "e3m2fn")
_ALGEBRAIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


class NoValueError(ArithmeticError):
    """Fixed point, FP4 and FP6 cannot hold NaN, and nothing can wrap an infinity."""


@functools.lru_cache(maxsize=4096)
def two(exponent):
    return Fraction(2) ** exponent


class Layout(NamedTuple):
    floating: bool
    infinities: bool
    nan: bool
    fraction_bits: int
    least: Fraction
    lowest: Fraction
    largest: Fraction
    negative_zero: bool = False
    flushed: bool = False

    def step(self, x):
        """The spacing of the grid, continued without end, at the size of x."""
        if not self.floating or not x:
            return self.least
        return max(0 if self.flushed else self.least, two(binade(abs(x)) - self.fraction_bits))


@functools.cache
def layout(name):
    if name.endswith(" flushed"):
        return layout(name.removesuffix(" flushed"))._replace(flushed=True)
    name = _SPELLED.get(name, name)
    if match := re.match(r"ap_(u?)fixed<(\d+),(-?\d+)", name):
        return layout(f"{match[1].upper()}Q{match[3]}.{int(match[2]) - int(match[3])}")
    if match := re.fullmatch(r"(U?)Q(-?\d+)\.(-?\d+)", name):
        fraction_bits = int(match[3])
        step, count = two(-fraction_bits), 2 ** (int(match[2]) + fraction_bits)
        first = 0 if match[1] else -count // 2
        return Layout(False, False, False, fraction_bits, step, first * step, (first + count - 1) * step)
    exponent_bits, fraction_bits, bias, kind = re.fullmatch(r"e(\d+)m(\d+)(?:b(-?\d+))?(\w*)", name).groups()
    fields, unit = 2 ** int(exponent_bits), two(-int(fraction_bits))
    bias = int(bias or fields // 2 - (kind != "fnuz"))
    # The exponent field and the significand of the largest number.
    field, significand = {"fn": (fields - 1, 2 - 2 * unit), "fnuz": (fields - 1, 2 - unit)}.get(
        kind, (fields - 2, 2 - unit)
    )
    infinities, nan = kind in ("", "ieee"), f"e{exponent_bits}m{fraction_bits}{kind}" not in _ALL_NUMBERS
    largest = (significand if nan else 2 - unit) * two(field - bias)
    return Layout(True, infinities, nan, int(fraction_bits), two(1 - bias) * unit, -largest, largest, kind != "fnuz")


def binade(x):
    """⌊log₂ x⌋ of a positive Fraction."""
    guess = x.numerator.bit_length() - x.denominator.bit_length()
    return guess if x >= two(guess) else guess - 1


def values(name):
    """Every value of a format: the finite ones in order, and then -0.0, the infinities and NaN."""
    form = layout(str(name).removesuffix(" flushed"))
    x = ZERO if form.floating else form.lowest
    found = []
    while x <= form.largest:
        found.append(x)
        x += form.step(x)
    if not form.floating:
        return found
    specials = [-0.0] * form.negative_zero + [math.inf, -math.inf] * form.infinities + [math.nan] * form.nan
    return [-x for x in found[:0:-1]] + found + specials


def exact(x):
    """The value of a number of any type, mpmath's and gmpy2's included."""
    if isinstance(x, Fraction):
        return x
    if x != x or x == 0 or x in (math.inf, -math.inf):
        return ZERO if x == 0 and math.copysign(1, float(x)) > 0 else float(x)
    if not hasattr(x, "as_integer_ratio") and hasattr(x, "_mpf_"):
        sign, mantissa, exponent, _ = x._mpf_
        return (-1) ** sign * int(mantissa) * Fraction(2) ** int(exponent)
    return Fraction(*map(int, x.as_integer_ratio())) if hasattr(x, "as_integer_ratio") else Fraction(int(x))


def same(a, b):
    """Whether two numbers agree bit for bit: zeros by their signs too, and NaN with NaN."""
    a, b = exact(a), exact(b)
    return (a != a and b != b) or (isinstance(a, float) == isinstance(b, float) and a == b)


def _whole(t, mode, word, random_bits):
    below = math.floor(t)
    part = t - below
    if not part:
        return below
    if mode == "stochastic":
        return below + (math.floor(part * 2**random_bits) + (int(word) >> (32 - random_bits)) >= 2**random_bits)
    if mode.startswith("nearest") and part != HALF:
        return below + (part > HALF)
    odd = below % 2 == 1
    up = {"even": odd, "away": t > 0, "down": False, "up": True, "toward-zero": t < 0, "odd": not odd}
    return below + up[mode.removeprefix("nearest-")]


def _stored(x, form, mode, overflow, word, random_bits):
    if overflow in (None, "ieee"):
        overflow = "ieee" if form.nan else "saturate"
    if overflow == "saturate-symmetric":
        form = form._replace(lowest=max(form.lowest, -form.largest))
    end = ZERO if overflow == "saturate-zero" else form.largest if x > 0 else form.lowest
    if isinstance(x, float):
        if x == 0:
            return (x if form.negative_zero else ZERO), False
        if not form.nan and (x != x or overflow == "wrap"):
            raise NoValueError
        if x != x or (overflow == "ieee" and form.infinities):
            return x, False
        return (math.nan if overflow == "ieee" else end), True
    step = form.step(x)
    y = _whole(x / step, mode, word, random_bits) * step
    if form.flushed and abs(y) < form.least * 2**form.fraction_bits:
        y = ZERO
    if form.lowest <= y <= form.largest:
        return (-0.0 if not y and x < 0 and form.negative_zero else y), False
    if overflow == "wrap":
        return (y - form.lowest) % (form.largest - form.lowest + step) + form.lowest, True
    if overflow == "ieee" and mode not in ("toward-zero", "odd", "down" if y > 0 else "up"):
        return ((math.inf if y > 0 else -math.inf) if form.infinities else math.nan), True
    return end, True


def _class_of(x):
    """A float that IEEE 754 treats like x wherever only its sign and kind matter."""
    return x if isinstance(x, float) else float((x > 0) - (x < 0))


def algebraic(name, a, b, mode=None):
    """The exact sum, difference, product or quotient of two values. The mode decides only the sign of a zero."""
    if name == "sub":
        name, b = "add", exact(-b if b else -_class_of(b))
    p, q = _class_of(a), _class_of(b)
    if name == "add" and math.isfinite(p) and math.isfinite(q):
        if total := Fraction(a) + Fraction(b):
            return total
        return exact(-(-p - q) if mode == "down" else p + q)
    if abs(p) == abs(q) == 1:
        return _ALGEBRAIC[name](a, b)
    if name == "div" and q == 0:
        return p * math.copysign(math.inf, q)
    return exact(_ALGEBRAIC[name](p, q))


def _integer_root(number, degree):
    if degree == 2 or number < 2:
        return math.isqrt(number)
    x = 1 << -(-number.bit_length() // degree)
    while (better := ((degree - 1) * x + number // x ** (degree - 1)) // degree) < x:
        x = better
    return x


def _root(a, degree, form):
    """The root if it is a short binary number, and otherwise a rational that rounds like it in every mode."""
    if a != a or (a < 0 and degree % 2 == 0):
        return math.nan
    if not a or isinstance(a, float):
        return a if degree % 2 else exact(abs(a))
    if degree > 200 and abs(a) == two(binade(abs(a)) // degree * degree):
        return two(binade(abs(a)) // degree) * (1 if a > 0 else -1)
    if degree > 200:
        return _transcendental("root", (abs(a), Fraction(degree)), form) * (1 if a > 0 else -1)
    unit = form.step(two(binade(abs(a)) // degree)) / 2**36
    scaled = abs(a) / unit**degree
    whole = _integer_root(math.floor(scaled), degree)
    return (whole + (0 if whole**degree == scaled else HALF)) * unit * (1 if a > 0 else -1)


def _transcendental(name, operands, form):
    """A rational that rounds like the result, which must be neither zero nor on a boundary unless mpmath is exact."""
    mp = _context()
    mp.prec = (
        200 + max(form.fraction_bits, 0) + 2 * sum(max(x.as_integer_ratio(), key=abs).bit_length() for x in operands)
    )
    mp.prec += max(x.denominator.bit_length() for x in operands)
    while mp.prec < 10**6:
        x, *rest = (mp.mpf(x.numerator) / x.denominator for x in operands)
        y = mp.exp(mp.log(x) / rest[0]) if name == "root" else getattr(mp, name)(x, *rest)
        if mp.mag(y) < binade(form.least) - 100:
            return form.least / 2**100 * (1 if y > 0 else -1)
        if mp.mag(y) > binade(form.largest) + 20_000:
            return form.largest * 2**20_000 * (1 if y > 0 else -1)
        y = exact(y)
        # Every boundary of every mode is a multiple of this unit.
        unit, slack = form.step(y) / 2**36, abs(y) * two(100 - mp.prec)
        if (y - slack) // unit == (y + slack) // unit:
            return y
        mp.prec *= 2
    raise ArithmeticError(f"{name}{operands} is too near a boundary to call")


@functools.cache
def _context():
    return mpmath.MPContext()


def _power(a, b, form):
    p, q = _class_of(a), _class_of(b)
    if q == 0 or a == 1 or (a == -1 and math.isinf(q)):
        return Fraction(1)
    if p != p or q != q:
        return math.nan
    if math.isinf(q):
        return math.inf if (abs(a) > 1) == (q > 0) else ZERO
    odd = b.denominator == 1 and b.numerator % 2
    if abs(p) != 1:
        return exact(math.copysign(math.inf if (p == 0) == (b < 0) else 0.0, p if odd else 1.0))
    if a < 0 and b.denominator != 1:
        return math.nan
    if abs(b.numerator) <= 1000 and b.denominator <= 64:
        return _root(a**b.numerator, b.denominator, form)
    return (Fraction(1) if a == -1 else _transcendental("power", (abs(a), b), form)) * (-1 if a < 0 and odd else 1)


def _elementary(name, a, form):
    if a != a:
        return a
    if not a:
        return {"exp": Fraction(1), "cos": Fraction(1), "log": -math.inf}.get(name, a)
    if name in ("log", "log1p"):
        inside = a if name == "log" else a + 1
        if inside <= 0 or inside in (1, math.inf):
            return math.nan if inside < 0 else {0: -math.inf, 1: ZERO}.get(inside, math.inf)
    elif isinstance(a, float):
        return exact({"exp": math.exp(a), "tanh": math.tanh(a)}.get(name, math.nan))
    if name == "tanh" and abs(a) > max(form.fraction_bits, 0) + 100:
        return (1 - min(form.step(HALF), HALF) / 2**100) * (1 if a > 0 else -1)
    return _transcendental(name, (a,), form)


@functools.lru_cache(maxsize=1 << 16, typed=True)
def _unrounded(name, form, downwards, degree, *operands):
    if name in _ALGEBRAIC:
        return algebraic(name, *operands, "down" if downwards else None)
    if name == "fma":
        return algebraic("add", algebraic("mul", *operands[:2]), operands[2], "down" if downwards else None)
    if name in ("sqrt", "root"):
        return _root(*operands, degree or 2, form) if operands[0] or degree > 2 else operands[0]
    return _power(*operands, form) if name == "power" else _elementary(name, *operands, form)


def unrounded(name, operands, format, mode="nearest-even", degree=0):
    """An operation's exact result, or a rational that rounds like it into the format."""
    operands = [exact(x) for x in operands]
    if name in ("quantize", "convert"):
        return operands[0]
    return _unrounded(name, layout(str(format)), mode == "down" and name in ("add", "sub", "fma"), degree, *operands)


def deciding_word(x, format, random_bits=32):
    """The least word with which stochastic rounding takes x up, or the largest word if there is none."""
    part = 0 if isinstance(x, float) else x / layout(str(format)).step(x) % 1
    return min((2**random_bits - math.floor(part * 2**random_bits)) << (32 - random_bits), 2**32 - 1)


def outcome(name, operands, format, mode="nearest-even", overflow=None, word=None, random_bits=32, degree=0):
    """An operation's correctly rounded result, and whether it overflowed. ``raise`` counts and saturates.

    The operations are quantize, add, sub, mul, div, fma, sqrt, root, power, exp, log, log1p, sin, cos and tanh.
    Stochastic rounding draws the leading `random_bits` of the 32-bit `word`.
    """
    x = unrounded(name, operands, format, mode, degree)
    return _stored(x, layout(str(format)), mode, overflow, word, random_bits)


def computed(name, operands, format, mode="nearest-even", overflow=None, word=None, random_bits=32, degree=0):
    """The result alone of `outcome`."""
    return outcome(name, operands, format, mode, overflow, word, random_bits, degree)[0]


def rounded(value, format, mode="nearest-even", overflow=None, word=None, random_bits=32):
    """A number rounded into a format."""
    return outcome("quantize", [value], format, mode, overflow, word, random_bits)[0]


def summed(
    factors,
    format,
    mode="nearest-even",
    overflow=None,
    accumulator=None,
    pairwise=False,
    words=None,
    *,
    parts=1,
    fused=False,
):
    """The sum of one list, or of the products of two, and the count of overflows.

    `words` is (one for the addition that takes in each term, one for each product, one for the total).
    `parts` partial sums take the terms in turn. With `fused`, a product that joins a partial sum is not rounded first.
    """
    count = len(factors[0])
    adding, multiplying, last = words or ([None] * count, [None] * count, None)
    accumulator, overflows = accumulator or format, 0
    fused = fused and len(factors) == 2 and accumulator != "exact"

    def step(name, operands, word):
        nonlocal overflows
        if accumulator == "exact":
            return algebraic(name, *map(exact, operands), None)
        alike = layout(accumulator).floating == layout(format).floating or overflow == "raise"
        value, overflowed = outcome(name, operands, accumulator, mode, overflow if alike else None, word)
        overflows += overflowed
        return value

    def term(k):
        return factors[0][k] if len(factors) == 1 else step("mul", (factors[0][k], factors[1][k]), multiplying[k])

    def in_turn(places):
        result = term(places[0])
        for k in places[1:]:
            if fused:
                result = step("fma", (factors[0][k], factors[1][k], result), multiplying[k])
            else:
                result = step("add", (result, term(k)), adding[k])
        return result

    def by_neighbours(first, end):
        if end - first <= 2:
            return in_turn(range(first, end))
        middle = first + 2 ** ((end - first - 1).bit_length() - 1)
        return step("add", (by_neighbours(first, middle), by_neighbours(middle, end)), adding[middle])

    def folded(firsts):
        """The last fold adds the odd partial sums to the even ones."""
        if len(firsts) == 1:
            return in_turn(range(firsts[0], count, parts))
        return step("add", (folded(firsts[::2]), folded(firsts[1::2])), adding[firsts[1]])

    result = ZERO if not count else by_neighbours(0, count) if pairwise else folded(range(min(parts, count)))
    result, overflowed = outcome("quantize", [result], format, mode, overflow, last)
    return result, overflows + overflowed
