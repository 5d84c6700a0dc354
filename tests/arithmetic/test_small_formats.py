"""Formats of up to 8 bits: every value and every pair of values, in every mode."""

import itertools
from fractions import Fraction

import numpy as np
import oracle
import pytest
from arithmetic.agreement import BINARY, UNARY, WIDE, check, objects, overflow_modes

from fixedwalk.arithmetic.carriers import DOUBLE, SINGLE, approximate
from fixedwalk.arithmetic.rounding import make_rounding

FLOATING = [f"e{e}m{m}{end}" for e in range(2, 7) for m in range(1, 8 - e) for end in ("", "fn")]
#: Every width and every place of the point within the word, and two places outside it.
FIXED = [f"{u}Q{w - f}.{f}" for u in ("", "U") for w in range(2, 9) for f in (-2, *range(w + 1), w + 2)]
QUICK = ["Q1.1", "Q3.2", "UQ1.3", "Q6.-2", "UQ-2.5", "e2m1", "e2m2fn", "e3m2"]
FORMATS = [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in FLOATING + FIXED]


def bits(values):
    values = approximate(values)
    return np.where(np.isnan(values), np.nan, values).view(np.int64)


def grouped(keys):
    """The first place of each distinct key, and for each key its rank among those."""
    first = {}
    ranks = [first.setdefault(key, (len(first), place))[0] for place, key in enumerate(keys)]
    return np.array([place for _, place in first.values()]), np.array(ranks)


@pytest.mark.parametrize("format", FORMATS)
def test_every_pair(format):
    """The compiled carriers take every pair. gmpy2 takes one pair for each cell of a quarter step, and each edge."""
    values, form = oracle.values(format), oracle.layout(format)
    pairs = list(itertools.product(values, repeat=2))
    a, b = np.array(list(itertools.product(map(float, values), repeat=2))).T

    def cell(x):
        # Two random bits tell no finer places apart.
        if isinstance(x, float):
            return str(x)
        step = form.step(x)
        quarters, rest = divmod(4 * x.numerator * step.denominator, x.denominator * step.numerator)
        return quarters, bool(rest), step.numerator, step.denominator

    for name in BINARY:
        results = [oracle.algebraic(name, *pair) for pair in pairs]
        # The sign of a zero depends on the operands and the mode.
        firsts, ranks = grouped(cell(x) if x else k for k, x in enumerate(results))
        rules = [(mode, None) for mode in oracle.MODES[:-1]] + [("stochastic", draw << 30) for draw in range(4)]
        for (mode, word), overflow in itertools.product(rules, overflow_modes(format)[:2]):
            expected = np.empty((len(firsts), 2))
            for rank, k in enumerate(firsts):
                x = results[k] or oracle.algebraic(name, *pairs[k], mode)
                try:
                    expected[rank] = oracle.outcome("quantize", [x], format, mode, overflow, word, 2)
                except oracle.NoValueError:
                    expected[rank] = 0, -1
            rule = make_rounding(format, mode, overflow, 2)
            for carrier in (SINGLE, DOUBLE, WIDE):
                places = np.arange(len(pairs)) if carrier.compiled else firsts
                places = places[expected[ranks[places], 1] >= 0]
                words = None if word is None else np.full(len(places), word + 2**30 - 1, np.uint32)
                got, count = carrier.apply(name, rule, [carrier.array(a[places]), carrier.array(b[places])], words)
                want, overflows = expected[ranks[places]].T
                wrong = places[bits(got) != bits(want)]
                assert not wrong.size, (carrier.name, name, rule, word, a[wrong[:3]], b[wrong[:3]])
                assert count == overflows.sum(), (carrier.name, name, rule, word)


@pytest.mark.parametrize("format", FORMATS)
def test_every_value(format):
    for name, degree in UNARY if format in QUICK else [("sqrt", 0), ("root", 3), ("exp", 0), ("log", 0)]:
        check(name, [(x,) for x in oracle.values(format)], format, degree=degree)


@pytest.mark.parametrize("format", FORMATS)
def test_every_boundary_and_the_float64_on_each_side(format):
    form = oracle.layout(format)
    finite = [x for x in oracle.values(format) if isinstance(x, Fraction)]
    edges = [x + part * form.step(x) for x in finite for part in (0, oracle.HALF if x >= 0 else -oracle.HALF)]
    edges += [form.largest + form.step(form.largest), -form.least / 2, -form.least, 3 * form.largest]
    points = objects(edges).astype(float)
    check("convert", zip(np.concatenate([points, np.nextafter(points, -np.inf), np.nextafter(points, np.inf)])), format)


@pytest.mark.parametrize("format", ["Q2.2", "e2m1", "e2m2fn"])
def test_every_power(format):
    check("power", itertools.product(oracle.values(format), repeat=2), format, overflows=["saturate"])
