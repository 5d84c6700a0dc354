"""The short forms of products and sums against the oracle, and the peak that tells when they have failed."""

import dataclasses
import itertools
import math
import random

import numpy as np
import oracle
import pytest
from arithmetic.agreement import WIDE, assert_same, some_value
from oracle import two

from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.rounding import make_rounding
from fixedwalk.arithmetic.simd.lanes import WIDTH, first, like
from fixedwalk.arithmetic.simd.memory import constant
from fixedwalk.arithmetic.simd.quick import (
    is_quick,
    no_peak,
    quick_failed,
    quick_peak,
    quick_product,
    quick_rule,
    quick_sum,
)
from fixedwalk.support.jit import kernel


@kernel
def one_at_a_time(ar, product, operands, results, failures):
    quick = quick_rule(ar, 0)
    for k in range(len(results)):
        a, b = constant(operands, k, 0), constant(operands, k, 1)
        result = quick_product(quick, a, b) if product else quick_sum(quick, a, b)
        results[k] = first(result)
        # A later result that is in range must not hide a failure.
        failures[k] = quick_failed(quick, quick_peak(quick, quick_peak(quick, no_peak(), result), like(0.0, a)))
    return is_quick(ar, 0)


def aligned(format, mode="nearest-even"):
    return dataclasses.replace(make_rounding(format, mode), aligned=True, lenient=True)


def quickly(name, rule, cases):
    results, failures = np.empty(len(cases)), np.empty(len(cases), bool)
    serves = one_at_a_time(SINGLE.unit([rule], WIDTH), name == "mul", np.array(cases, float), results, failures)
    return serves, results, failures


def check_quick(name, format, cases):
    outcomes = [oracle.outcome(name, case, format) for case in cases]
    largest = oracle.layout(format).largest
    outside = np.array([overflowed or not abs(x) <= largest for x, overflowed in outcomes])

    serves, results, failures = quickly(name, aligned(format), cases)
    assert serves
    assert (failures == outside).all()
    assert_same(results[~outside], [x for (x, _), out in zip(outcomes, outside, strict=True) if not out], name)

    # One operand out of range sends a whole vector the long way, so those within it also go by themselves.
    for chosen in (np.flatnonzero(~outside), np.arange(len(cases))):
        got, overflows = SINGLE.apply(name, aligned(format), list(np.array(cases, float)[chosen].T))
        assert_same(got, [outcomes[k][0] for k in chosen], name)
        assert overflows == sum(outcomes[k][1] for k in chosen)


@pytest.mark.parametrize("name", ["add", "mul"])
@pytest.mark.parametrize(
    "format",
    ["e3m2ieee", "e2m3fn", "e4m1", "Q3.3", "UQ2.3", pytest.param("float8_e4m3fn", marks=pytest.mark.slow)],
)
def test_every_pair(name, format):
    check_quick(name, format, list(itertools.product(oracle.values(format), repeat=2)))


@pytest.mark.parametrize("count", [600, pytest.param(60_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("format", ["float16", "bfloat16", "float32", "e8m25", "Q20.31"])
def test_results_on_and_beside_ties(format, count):
    rng, form = random.Random(format), oracle.layout(format)
    sums, products = [], []
    for _ in range(count):
        a = some_value(rng, format)
        part = form.step(a) * rng.choice([1, -1]) * two(-rng.choice([1, 1, 2, rng.randint(-30, 60)]))
        beside = part * (1 + rng.choice([0, 1, -1, -oracle.HALF]) * two(-form.fraction_bits))
        sums.append((a, oracle.rounded(beside, format, overflow="saturate")))

        b = some_value(rng, format)
        products.append((float((a + part) / b), b))
    check_quick("add", format, sums)
    check_quick("mul", format, products)


@pytest.mark.parametrize("name", ["add", "mul"])
def test_every_pair_with_flushing(name):
    rule = dataclasses.replace(aligned("e3m2ieee"), flush=True)
    normal = [x for x in oracle.values("e3m2ieee") if not 0 < abs(x) < 0.25]
    cases = list(itertools.product(normal, repeat=2))
    serves, results, failures = quickly(name, rule, cases)
    expected = [oracle.outcome(name, case, "e3m2ieee flushed")[0] for case in cases]
    assert serves
    assert_same(results[~failures], [x for x, failed in zip(expected, failures, strict=True) if not failed], name)


def test_27_bits_would_be_rounded_twice():
    a, b = 1 + 2.0**-26, 2.0**-27 - 2.0**-54
    serves, results, _ = quickly("add", aligned("e8m26"), [(a, b)])
    assert not serves
    assert results[0] != a == oracle.computed("add", (a, b), "e8m26")
    for carrier in (SINGLE, DOUBLE):
        assert_same(carrier.apply("add", aligned("e8m26"), [carrier.array([a]), carrier.array([b])])[0], [a])


@pytest.mark.parametrize("rule", [make_rounding("float16"), aligned("float16", "up"), aligned("Q20.32")], ids=str)
def test_other_rules_are_not_quick(rule):
    assert not quickly("add", rule, [(1, 1)])[0]
    assert not is_quick(WIDE.interpreter([rule]), 0)


def test_aligned_floating_point_still_rounds_in_other_modes():
    got, _ = SINGLE.apply("add", aligned("float16", "up"), [np.array([1.0]), np.array([2.0**-20])])
    assert got[0] == 1 + 2.0**-10


@pytest.mark.parametrize("format", ["float16", "Q8.8", "UQ8.8"])
@pytest.mark.parametrize("name", ["add", "mul"])
def test_what_is_not_finite_fails(name, format):
    _, _, failures = quickly(name, aligned(format), [(math.nan, 1), (math.inf, 0), (-math.inf, 1), (1, -math.nan)])
    assert failures.all()
