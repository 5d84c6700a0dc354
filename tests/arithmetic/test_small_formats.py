"""Formats of up to 8 bits: every value and every pair of values, in every mode."""

import itertools
from fractions import Fraction

import numpy as np
import oracle
import pytest
from arithmetic.agreement import BINARY, UNARY, check, objects
from arithmetic.exhaustive import check_every

FLOATING = [f"e{e}m{m}{end}" for e in range(2, 7) for m in range(1, 8 - e) for end in ("ieee", "fn")]
#: Every width and every place of the point within the word, and two places outside it.
FIXED = [f"{u}Q{w - f}.{f}" for u in ("", "U") for w in range(2, 9) for f in (-2, *range(w + 1), w + 2)]
QUICK = ["Q1.1", "Q3.2", "UQ1.3", "Q6.-2", "UQ-2.5", "e2m1ieee", "e2m1fn", "e2m2fn", "e3m1ieee"]
FORMATS = [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in FLOATING + FIXED]


@pytest.mark.parametrize("format", FORMATS)
def test_every_pair(format):
    for name in BINARY:
        check_every(name, format)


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


@pytest.mark.parametrize("format", ["Q2.2", "e2m1ieee", "e2m1fn", "e2m2fn"])
def test_every_power(format):
    check("power", itertools.product(oracle.values(format), repeat=2), format, overflows=["saturate"])
