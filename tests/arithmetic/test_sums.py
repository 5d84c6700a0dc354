import itertools
import math
import random
from fractions import Fraction

import numpy as np
import oracle
import pytest
from arithmetic.agreement import WIDE, assert_same, overflow_modes, some_value

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.rounding import accumulator_rounding, make_rounding
from fixedwalk.arithmetic.sums import Summation, summed

SETTINGS = [
    *(("Q3.3", inner) for inner in (None, "exact", "Q6.6", "Q2.1", "e5m2")),
    *(("e3m2ieee", inner) for inner in (None, "exact", "float16", "e2m1fn")),
    *(("Q8.24", inner) for inner in (None, "exact", "Q16.48")),
    *(
        (format, inner)
        for format in ("Q8.40", "Q1.52", "Q8.64", "Q8.200", "float64", "e9m70")
        for inner in (None, "exact")
    ),
    ("bfloat16", "float32"),
    ("float32", "binary128"),
    ("UQ4.4", None),
]


def check_sums(factors, format, mode, overflow, accumulator, pairwise, parts=1, fused=False):
    """Each factor has a column for each sum."""
    rule = make_rounding(format, mode, overflow)
    summation = Summation(rule, accumulator_rounding(accumulator, rule, mode, overflow), pairwise, parts, fused)
    count, columns = factors[0].shape
    adding, multiplying, last = (
        np.random.default_rng(rows).integers(2**32, size=(rows, columns), dtype=np.uint32)
        for rows in (count, count + 1, 1)
    )
    expected = [
        oracle.summed(
            [x[:, j].tolist() for x in factors],
            *(format, mode, overflow, accumulator, pairwise),
            (adding[:, j], multiplying[1:, j], last[0, j]),
            parts=parts,
            fused=fused,
        )
        for j in range(columns)
    ]
    for carrier in [c for c in (SINGLE, DOUBLE) if c.holds(rule) and c.holds(summation.accumulator)] + [WIDE]:
        words = iter([*([adding, multiplying[1:]][: len(factors)] if accumulator != "exact" else []), last])
        totals, overflows = summed(
            carrier, summation, [*map(carrier.array, factors)], lambda _, w=words: next(w) if rule.stochastic else None
        )
        label = f"{carrier.name} {len(factors)} {format} {mode} {overflow} {accumulator} {pairwise} {parts} {fused}"
        assert_same(totals, [value for value, _ in expected], label)
        assert overflows == sum(more for _, more in expected), label


@pytest.mark.parametrize(("format", "accumulator"), SETTINGS)
def test_sums_and_dot_products(format, accumulator):
    rng = random.Random(format)
    for mode, overflow, pairwise, arity in itertools.product(
        oracle.MODES, overflow_modes(format), (False, True), (1, 2)
    ):
        count, columns = rng.choice([(1, 2), (2, 17), (3, 2), (7, 1), (12, 3)])
        scale = rng.choice([1, 1, 2**-5])
        draw = rng.choice([lambda: float(some_value(rng, format)), lambda: rng.gauss(0, 1)])
        factors = [np.array([[scale * draw() for _ in range(columns)] for _ in range(count)]) for _ in range(arity)]
        check_sums(factors, format, mode, overflow, accumulator, pairwise)


@pytest.mark.parametrize(("format", "accumulator"), [pair for pair in SETTINGS if pair[1] != "exact"])
def test_partial_sums_and_fused_products(format, accumulator):
    rng = random.Random(format)
    orders = [(False, 1, True), (True, 1, True), *((False, k, fused) for k in (2, 3, 8) for fused in (False, True))]
    for order, mode in itertools.product(orders, ("nearest-even", "stochastic", None)):
        count, columns = rng.choice([(1, 2), (2, 17), (5, 2), (11, 1), (19, 2)])
        draw = rng.choice([lambda: float(some_value(rng, format)), lambda: rng.gauss(0, 1), lambda: rng.gauss(0, 1)])
        factors = [
            np.array([[draw() for _ in range(columns)] for _ in range(count)]) for _ in range(rng.choice([1, 2, 2]))
        ]
        mode = mode or rng.choice(oracle.MODES + oracle.OTHER_TIES)
        check_sums(factors, format, mode, rng.choice(overflow_modes(format)), accumulator, *order)


def test_partial_sums_are_those_of_a_vector_unit():
    terms = np.random.default_rng(0).standard_normal((50, 64, 8)).astype(np.float32)
    lanes = np.cumsum(terms, axis=1)[:, -1]
    for half in (4, 2, 1):
        lanes = lanes[:, :half] + lanes[:, half:]
    assert_same(fw.Arithmetic("float32", summation="interleaved:8").sum(terms.reshape(50, -1)), lanes[:, 0])


def test_a_fused_product_keeps_its_low_bits():
    a, b = [1, 1 + 2**-7], [-1, 1 - 2**-7]
    assert fw.Arithmetic("bfloat16").dot(a, b) == 0
    assert fw.Arithmetic("bfloat16", fused=True).dot(a, b) == -(2**-14)


@pytest.mark.parametrize("accumulator", [None, "exact"])
@pytest.mark.parametrize("format", ["e2m1ieee", "e2m1fn", "Q2.1"])
def test_every_sum_of_three(format, accumulator):
    terms = np.array(list(itertools.product(map(float, oracle.values(format)), repeat=3))).T[
        :, :: 1 if "Q" in format else 7
    ]
    for mode in oracle.MODES:
        check_sums([terms], format, mode, None, accumulator, False)


@pytest.mark.parametrize("accumulator", [None, "exact"])
@pytest.mark.parametrize("format", ["float64", "float16", "e11m70"])
def test_extreme_terms(format, accumulator):
    rng = random.Random(0)
    numbers = [
        0.0,
        -0.0,
        5e-324,
        -1e-300,
        1e-110,
        1.0,
        -1.0,
        2.0**-53,
        1e110,
        -1e110,
        1.7e308,
        -1.7e308,
        math.inf,
        math.nan,
    ]
    for mode, arity, _ in itertools.product(oracle.MODES, (1, 2), range(8)):
        pool = rng.sample(numbers, 3)
        factors = [np.array(rng.choices(pool, k=4))[:, None] for _ in range(arity)]
        check_sums(factors, format, mode, None, accumulator, rng.random() < 0.5)
        if accumulator is None:
            check_sums(factors, format, mode, None, None, False, rng.choice([1, 2]), fused=True)


def test_an_exact_accumulator_is_fsum():
    rng = np.random.default_rng(0)
    terms = rng.standard_normal((5, 300)) * 2.0 ** rng.integers(-80, 80, (5, 300))
    assert fw.Arithmetic("float64", accumulator="exact").sum(terms).tolist() == [*map(math.fsum, terms)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_sequential_sum_is_numpys_running_sum(dtype):
    terms = np.random.default_rng(0).standard_normal((3, 5000)).astype(dtype)
    assert_same(fw.Arithmetic(dtype).sum(terms), np.cumsum(terms, axis=1)[:, -1])


def test_a_narrow_sum_stagnates_unless_it_is_pairwise_or_wide():
    ones = np.ones(1024)
    assert fw.Arithmetic("bfloat16").sum(ones) == 256
    assert fw.Arithmetic("bfloat16", summation="pairwise").sum(ones) == 1024
    assert fw.Arithmetic("bfloat16", accumulator="float32").dot(ones, ones) == 1024
    assert ones.sum() == 1024


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_axes_and_broadcasting(axis):
    a, b = np.arange(24.0).reshape(2, 3, 4), np.arange(4.0)
    ar = fw.Arithmetic("Q12.0", summation="pairwise")
    assert np.array_equal(ar.sum(a, axis=axis), a.sum(axis))
    assert np.array_equal(ar.dot(a, b, axis=axis), (a * b).sum(axis))


@pytest.mark.parametrize("format", ["Q8.8", "Q8.64", "Q8.200"])
def test_empty_sums(format):
    ar = fw.Arithmetic(format)
    assert ar.sum([]) == 0
    assert ar.dot(np.empty((3, 0)), np.empty(0)).tolist() == [0, 0, 0]
    assert ar.sum(np.empty((0, 3))).shape == (0,)


def test_sums_of_fractions():
    thirds = [Fraction(1, 3)] * 3
    assert fw.Arithmetic("Q4.4", rounding="down", accumulator="exact").sum(thirds) == 1
    assert fw.Arithmetic("Q4.4", rounding="down").sum(thirds) == Fraction(15, 16)
    assert oracle.same(fw.Arithmetic("float16", accumulator="exact").dot(thirds, [-0.0] * 3), -0.0)


def test_a_partial_sum_that_overflows_is_counted_and_raised():
    wrapping = fw.Arithmetic("Q4.0", overflow="wrap")
    assert (wrapping.sum([7, 7, -7]), wrapping.overflows) == (7, 2)
    with pytest.raises(fw.FormatOverflowError, match="sum overflowed"):
        fw.Arithmetic("Q4.0", overflow="raise").sum([7, 7, -7])
    with pytest.raises(fw.FormatOverflowError, match=r"dot overflowed Q16\.0 or its accumulator Q4\.0"):
        fw.Arithmetic("Q16.0", overflow="raise", accumulator="Q4.0").dot([7], [7])
