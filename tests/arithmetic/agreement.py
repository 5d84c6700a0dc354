"""Compare the carriers with the oracle, and construct operands that are hard to round."""

import math
import random
from fractions import Fraction

import mpmath
import numpy as np
import oracle
import pytest
from oracle import two

from fixedwalk.arithmetic.carriers.base import TooNarrowError, exact_array
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE, CompiledCarrier
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.arithmetic.rounding import make_rounding
from fixedwalk.support.errors import InputError

WIDE = WideCarrier(64)
BINARY = ("add", "sub", "mul", "div")
#: Each operation of one operand, with its degree.
UNARY = [("convert", 0), ("sqrt", 0), *(("root", n) for n in (1, 2, 3, 4, 16, 1001))]
UNARY += [(name, 0) for name in ("exp", "log", "log1p", "sin", "cos", "tanh")]

mp = mpmath.MPContext()


def overflow_modes(format):
    return ("saturate", "ieee" if oracle.layout(format).floating else "wrap", "raise")


def rule_of(format, mode=None, overflow=None, random_bits=32):
    """The package's rule for a format as the oracle names it."""
    name, _, flushed = format.partition(" ")
    return make_rounding(name, mode, overflow, random_bits, "flush" if flushed else "keep")


def objects(values):
    return np.array([*values, None], object)[:-1]


def exacts(array):
    return [oracle.exact(x) for x in exact_array(array).flat]


def text(x):
    x = oracle.exact(x)
    if isinstance(x, float) or x.denominator & (x.denominator - 1):
        return str(x)
    zeros = (x.numerator & -x.numerator or 1).bit_length() - 1
    return f"{x.numerator >> zeros:#x}p{zeros + 1 - x.denominator.bit_length()}"


def assert_same(got, expected, label=""):
    got, expected = exacts(got), list(expected)
    assert len(got) == len(expected)
    wrong = [(k, text(a), text(b)) for k, (a, b) in enumerate(zip(got, expected, strict=True)) if not oracle.same(a, b)]
    assert not wrong, f"{label}: {len(wrong)} wrong; (place, got, expected) = {wrong[:3]}"


def forbid_doubts(monkeypatch):
    """Fail the test if a compiled carrier hands any result to a wider one."""

    def refuse(self, count=0):
        pytest.fail(f"the {self.name} carrier doubted {count} results")

    monkeypatch.setattr(CompiledCarrier, "wider", refuse)


def _held(carrier, values):
    """The values in a carrier's array, and which of them it holds exactly."""
    if carrier.compiled:
        values = [x if isinstance(x, float) or abs(x) < 2**1024 - 2**970 else math.inf for x in values], values
        array = carrier.array(objects(values[0]))
        return array, np.array([*map(oracle.same, exacts(array), values[1])], bool)
    return carrier.array(objects(values)), np.ones(len(values), bool)


def check(name, cases, format, *, degree=0, modes=oracle.MODES, overflows=None, random_bits=32, judge=oracle):
    """Check values and overflow counts, in every carrier that holds the format, on the cases that it holds.

    Stochastic rounding gets the two words between which its decision changes. `judge` supplies the exact results.
    """
    cases = [tuple(map(oracle.exact, case)) for case in cases]
    if not cases:
        return
    carriers = [c for c in (SINGLE, DOUBLE) if c.holds(rule_of(format))] + [WIDE]
    held = {carrier: [_held(carrier, column) for column in zip(*cases, strict=True)] for carrier in carriers}
    for mode in modes:
        results = [judge.unrounded(name, case, format, mode, degree) for case in cases]
        draws = [None]
        if mode == "stochastic":
            deciding = np.array([oracle.deciding_word(x, format, random_bits) for x in results], np.uint32)
            draws = [deciding, deciding - 1]
        for overflow in overflows or overflow_modes(format)[:2]:
            rule = rule_of(format, mode, overflow, random_bits)
            for words in draws:
                expected = [
                    _outcome(x, format, mode, overflow, None if words is None else words[k], random_bits)
                    for k, x in enumerate(results)
                ]
                for carrier, columns in held.items():
                    _compare(carrier, name, rule, degree, cases, columns, words, expected)


def _outcome(x, format, mode, overflow, word, random_bits):
    if overflow == "wrap" and not isinstance(x, float) and abs(x) > two(10_000):
        return "unknown"
    try:
        return oracle.outcome("quantize", [x], format, mode, overflow, word, random_bits)
    except oracle.NoValueError:
        return "refused"


def _compare(carrier, name, rule, degree, cases, columns, words, expected):
    def run(places):
        operands = [array[places] for array, _ in columns]
        return carrier.apply(name, rule, operands, None if words is None else words[places], degree)

    usable = np.flatnonzero(np.all([fits for _, fits in columns], axis=0))
    for k in [k for k in usable if expected[k] == "refused"][:6]:
        with pytest.raises(InputError, match="has no value"):
            run([k])
    places = [k for k in usable if isinstance(expected[k], tuple)]
    label = f"{carrier.name} {name} {degree or ''} {rule.format} {rule.mode} {rule.overflow}"
    try:
        values, count = run(places)
    except TooNarrowError:
        # A carrier may decline only results that it cannot hold.
        _, fits = _held(carrier, [expected[k][0] for k in places])
        assert not fits.all(), label
        places = np.array(places)[fits].tolist()
        values, count = run(places)
    wrong = [
        f"({', '.join(map(text, cases[k]))}) word {words is None or words[k]}: {text(x)}, not {text(expected[k][0])}"
        for k, x in zip(places, exacts(values), strict=True)
        if not oracle.same(x, expected[k][0])
    ]
    assert not wrong, f"{label}: {len(wrong)} of {len(places)} wrong: {wrong[:3]}"
    if count != sum(expected[k][1] for k in places):
        miscounted = [[*map(text, cases[k])] for k in places if run([k])[1] != expected[k][1]]
        pytest.fail(f"{label}: {count} overflows, miscounted at {miscounted[:3]}")


def to_bits(x, bits):
    """x cut to so many significant bits."""
    unit = two(oracle.binade(abs(x)) - bits + 1) if x else 1
    return round(x / unit) * unit


def some_value(rng, format):
    """A nonzero value of a format: often at an end of its range or of a binade."""
    form = oracle.layout(format)
    low, high = oracle.binade(form.least), oracle.binade(form.largest)
    ends = [low, low + form.fraction_bits * form.floating, high]
    exponent = rng.choice([rng.choice(ends), rng.randint(low, high), *(rng.randint(-3, 3) for _ in range(3))])
    size = two(min(max(exponent, low), high))
    step = form.step(size)
    count = int(size / step)
    x = size + step * rng.choice([0, count - 1, rng.randrange(count), rng.randrange(count)])
    return min(x, form.largest) * (rng.choice([1, -1]) if form.lowest else 1)


def some_boundary(rng, format):
    """A value, a midpoint or a threshold of stochastic rounding."""
    x = some_value(rng, format)
    part = rng.choice([0, oracle.HALF, oracle.HALF, Fraction(rng.getrandbits(32), 2**32)])
    way = rng.choice([1, -1])
    return x + way * part * oracle.layout(format).step(x + way * abs(x) / two(9000))


def _preimage(name, y, degree, bits):
    mp.prec = bits + 20
    if name in ("convert", "sqrt", "root"):
        power = {"convert": 1, "sqrt": 2, "root": degree}[name]
        return (
            y**power
            if power < 20
            else oracle.exact((mp.mpf(y.numerator) / y.denominator) ** power)
            if 0.5 < y < 2
            else None
        )
    inverse = {"exp": mp.log, "log": mp.exp, "log1p": mp.expm1, "sin": mp.asin, "cos": mp.acos, "tanh": mp.atanh}[name]
    if name in ("log", "log1p") and abs(y) > 600:
        return None
    x = inverse(mp.mpf(y.numerator) / y.denominator)
    return oracle.exact(x) if isinstance(x, mp.mpf) and mp.isfinite(x) else None


def _fused_near(rng, y, b, other, bits):
    """Operands for which a·b + c is near y: the addend is tiny, or cancels the product's last bits or nearly all."""
    kind = rng.randrange(4)
    if kind == 0:
        a = to_bits(y / b, bits)
        return a, b, to_bits((y - a * b) * (1 + rng.choice([0, 1, -1]) * two(-rng.randint(1, bits))), bits)
    if kind == 1:
        return (
            to_bits(y, bits) / 4,
            Fraction(4),
            rng.choice([0, 1, -1]) * two(oracle.binade(abs(y or b)) - rng.randint(30, 700)),
        )
    if kind == 2:
        return to_bits((y - other) / b, bits), b, other
    return other, b, to_bits(y - other * b, bits)


def near_ties(name, format, count, *, degree=0, seed=0):
    """Operands of one word, of two and of more, whose results miss a boundary by their last bit or not at all."""
    rng, cases = random.Random(f"{name} {format} {seed}"), []
    widest = max(oracle.layout(format).fraction_bits, 100) + 90
    for _ in range(20 * count):
        bits = rng.choice([53, 53, 104, widest])
        y, b = some_boundary(rng, format), to_bits(some_value(rng, format), bits)
        if name == "fma":
            cases.append(_fused_near(rng, y, b, to_bits(some_value(rng, format), bits), bits))
            if len(cases) == count:
                break
            continue
        if name in BINARY:
            a = {"add": y - b, "sub": y + b, "mul": y / b, "div": y * b}[name]
            if name in ("add", "sub") and rng.random() < 0.5:
                a = to_bits(y, bits)
                b = to_bits(y - a + rng.choice([1, -1]) * y / two(rng.randint(50, 350)), bits)
                b = -b if name == "sub" else b
        elif name == "power":
            b = rng.choice([Fraction(2), Fraction(-1), Fraction(1, 2), Fraction(3), Fraction(rng.uniform(1, 3))])
            mp.prec = bits + 20
            a = oracle.exact(mp.power(mp.mpf(abs(y.numerator)) / y.denominator, mp.mpf(b.denominator) / b.numerator))
        elif (a := _preimage(name, y, degree, bits)) is None:
            continue
        a = to_bits(a * (1 + rng.choice([0, 0, 1, -1]) * two(1 - bits)), bits)
        if name in (*BINARY, "convert", "sqrt") or not a or abs(oracle.binade(abs(a))) < 1100:
            cases.append((a, b) if name in (*BINARY, "power") else (a,))
        if len(cases) == count:
            break
    return cases
