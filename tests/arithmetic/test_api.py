import decimal
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import gmpy2
import mpmath
import numpy as np
import oracle
import pytest
from arithmetic.agreement import BINARY, assert_same, exacts, objects, text

import fixedwalk as fw
from fixedwalk.arithmetic.export import codes, exact_text, storable
from fixedwalk.arithmetic.formats import NAMED_FORMATS

#: One format for each carrier.
FORMATS = ["Q8.24", "Q8.64", "Q8.200"]


@pytest.mark.parametrize("format", ["Q4.4", "UQ0.16", "Q12.-3", "Q-3.12", "e6m9", "e4m3fn", "e2m1fn", *NAMED_FORMATS])
def test_formats_have_the_range_of_their_definition(format):
    parsed, form = fw.parse_format(format), oracle.layout(format)
    assert (parsed.lowest, parsed.largest, oracle.two(parsed.least_exponent)) == (form.lowest, form.largest, form.least)
    assert fw.parse_format(parsed.name) == parsed


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("ap_fixed<32, 8>", "ap_fixed<32,8>"),
        ("AP_UFIXED<8,10>", "ap_ufixed<8,10>"),
        ("e6m9ieee", "e6m9"),
        (" q8.24", "Q8.24"),
        ("E5M10", "float16"),
        ("binary32", "float32"),
        *[("FP16", "float16"), ("bf16", "bfloat16"), ("fp32", "float32"), ("fp64", "float64")],
        *((name, np.dtype(name).name) for name in ("half", "single", "double")),
    ],
)
def test_spellings(typed, name):
    assert fw.parse_format(typed).name == name


def test_dtypes_name_their_formats():
    assert fw.parse_format(np.float16).name == "float16"
    assert fw.parse_format(np.dtype("float32")).name == "float32"
    assert fw.parse_format(pytest.importorskip("ml_dtypes").bfloat16).name == "bfloat16"


@pytest.mark.parametrize(
    "value",
    [
        *(
            2**53 + 1,
            -(2**70) - 1,
            3**5000,
            True,
            np.True_,
            np.int64(2**62 + 1),
            np.int64(-(2**63)),
            np.uint64(2**64 - 1),
        ),
        *(Fraction(1, 3), Fraction(-1, 3**900), gmpy2.mpq(2, 7), gmpy2.mpz(2**80 + 1), gmpy2.mpfr("0.1", 300)),
        *map(Decimal, ("0.1", "-0", "1e400", "-1e-400", "Infinity", "NaN")),
        *(np.float16(0.1), np.float32(-0.0), np.longdouble(1) / 3, np.longdouble("-inf"), np.longdouble("-0.0")),
        *(mpmath.mpf(1) / 3, -(mpmath.mpf(2) ** -5000), mpmath.mpf(0), -mpmath.inf, mpmath.nan),
    ],
    ids=lambda value: type(value).__name__,
)
def test_numbers_of_every_type_are_taken_exactly(value):
    for format, mode in [("float64", "up"), ("float64", "down"), ("e11m70", "odd"), ("binary128", "nearest-even")]:
        expected = oracle.rounded(value, format, mode)
        assert oracle.same(fw.quantize(value, format, rounding=mode), expected)
        assert_same(fw.quantize([value, 0.5], format, rounding=mode), [expected, 0.5])
        assert_same(fw.quantize(np.array([value]), format, rounding=mode), [expected])


@pytest.mark.parametrize("format", ["float16", "Q8.24", "float64"])
@pytest.mark.parametrize("mode", ["nearest-even", "down", "odd"])
def test_single_numbers(format, mode):
    ar = fw.Arithmetic(format, rounding=mode)
    for x in (0.1, -0.0, -5e-324, 1e300, 7, -(2**53), 2**53 + 1, np.float32(0.3)):
        found = [fw.quantize(x, format, rounding=mode), ar.mul(x, 0.7), ar.div(x, 3), ar.fma(x, 0.7, 1)]
        cases = [("quantize", (x,)), ("mul", (x, 0.7)), ("div", (x, 3)), ("fma", (x, 0.7, 1))]
        assert {type(value) for value in found} == {np.float64}
        assert_same(found, [oracle.computed(name, case, format, mode) for name, case in cases])


def test_a_single_number_takes_the_random_word_of_an_array_of_one():
    first, second = (fw.Arithmetic("Q2.4", rounding="stochastic", rng=5) for _ in range(2))
    rounded = [first.quantize(0.34) for _ in range(40)]
    assert rounded == [second.quantize([0.34])[0] for _ in range(40)]
    assert set(rounded) == {5 / 16, 6 / 16}


def test_a_valid_call_does_not_vouch_for_an_equal_invalid_one():
    fw.quantize(0.1, "Q4.4", random_bits=1)
    with pytest.raises(fw.InputError, match="random_bits=True"):
        fw.quantize(0.1, "Q4.4", random_bits=True)


def layouts():
    base = np.random.default_rng(0).uniform(0.1, 9, (6, 35))
    frozen = base.copy()
    frozen.flags.writeable = False
    yield from (base.T, base[::-1, ::2], np.asfortranarray(base), frozen, base.astype(">f8"), base.astype(np.float32))
    yield np.frombuffer(b"\0" + base.tobytes(), np.float64, offset=1)
    yield from (
        np.broadcast_to(base[0], (2, 35)),
        base[:0],
        base[:, :0],
        np.array(1.7),
        base[:1, :1],
        np.ma.array(base),
    )
    yield from (base[0, :size] for size in (15, 16, 17))


@pytest.mark.parametrize("format", FORMATS)
def test_array_layouts(format):
    ar = fw.Arithmetic(format)
    for x in layouts():
        before, plain = x.copy(), np.array(x, np.float64).ravel()
        for call in (ar.quantize, ar.sqrt, ar.log, lambda a: ar.div(a, a + 1), lambda a: ar.sub(3, a)):
            got = call(x.astype(float) if x.itemsize == 4 else x)
            assert np.shape(got) == x.shape
            assert not np.shares_memory(got, x)
            assert exacts(got) == exacts(call(plain))
        assert exacts(ar.quantize(x)) == [oracle.rounded(value, format) for value in plain]
        assert np.array_equal(x, before)


@pytest.mark.parametrize("format", FORMATS)
def test_broadcasting(format):
    a, b = np.array([[0.1], [0.7]]), np.array([0.3, 1.1, -2.3])
    expected = [oracle.computed("mul", (x, y), format) for x in a.flat for y in b]
    assert_same(fw.Arithmetic(format).mul(a, b), expected)
    assert fw.Arithmetic(format).add(np.empty((0, 1)), b).shape == (0, 3)


def test_results_are_float64_only_where_that_is_exact():
    assert fw.quantize([0.1], "Q1.53").dtype == np.float64
    assert type(fw.quantize(Fraction(1, 10), "float16")) is np.float64
    assert fw.quantize([0.1], "Q2.53").dtype == object
    assert Fraction(*map(int, fw.quantize(Fraction(1, 3), "Q2.64").as_integer_ratio())) == Fraction(2**64 // 3, 2**64)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("size", [1, 16, 17, 1000])
def test_overflows_are_counted_once_each(format, size):
    ar = fw.Arithmetic(format)
    ar.mul(np.full(size, 100.0), 100)
    ar.div(1, np.r_[np.ones(size), 0])
    ar.quantize(1e300)
    assert ar.overflows == size + 2


@pytest.mark.parametrize("format", [*FORMATS, "e4m3ieee", "e4m70"])
@pytest.mark.parametrize("mode", oracle.MODES)
def test_raise_waits_for_a_result_that_is_out_of_range_after_rounding(format, mode):
    ar, form = fw.Arithmetic(format, rounding=mode, overflow="raise"), oracle.layout(format)
    assert_same(ar.quantize([form.largest, form.lowest]), [form.largest, form.lowest])
    for call in (lambda: ar.mul([1, 100], 100), lambda: ar.exp(9), lambda: ar.div(1, 0), lambda: ar.quantize(-300)):
        with pytest.raises(fw.FormatOverflowError, match=f"overflowed {format}"):
            call()


@pytest.mark.parametrize("format", ["Q8.4", "Q80.4", "Q200.4"])
def test_stochastic_rounding_is_unbiased_and_repeatable(format):
    # Five standard deviations: a false alarm once in a million. One random bit must fail, as it drops 0.3 to 0.
    def share(**options):
        return np.mean(fw.quantize(np.full(5000, 1 + 0.3 / 16), format, rounding="stochastic", **options) > 1)

    assert share(rng=1) == pytest.approx(0.3, abs=5 * math.sqrt(0.21 / 5000))
    assert share(rng=1, random_bits=1) == 0
    assert share(rng=1) == share(rng=1) != share(rng=2)


def test_stochastic_rounding_is_the_same_in_every_carrier_and_moves_on():
    x = np.random.default_rng(0).random(101)
    first, second = (fw.Arithmetic("Q2.4", rounding="stochastic", rng=5) for _ in range(2))
    rounded = first.quantize(x)
    assert np.array_equal(rounded, second.quantize(objects(map(Fraction, x))))
    assert not np.array_equal(rounded, first.quantize(x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fw.quantize(1, "float17"), "format='float17' is unknown"),
        (lambda: fw.quantize(1, 16), "format=16 is unknown"),
        (lambda: fw.quantize(1, ["float16"]), r"format=\['float16'\] is unknown"),
        (lambda: fw.quantize(1, "Q1.0"), "has 1 bits"),
        (lambda: fw.quantize(1, "Q1.5000"), "fraction_bits=5000"),
        (lambda: fw.quantize(1, "e1m3"), "exponent_bits=1"),
        (lambda: fw.FixedFormat(4, 4, "no"), "signed='no'"),
        (lambda: fw.quantize(1, "Q4.4", rounding="nearest"), "rounding='nearest' is unknown"),
        (lambda: fw.quantize(1, "Q4.4", overflow="ieee"), "needs floating point"),
        (lambda: fw.quantize(1, "float16", overflow="wrap"), "needs fixed point"),
        (lambda: fw.quantize(1, "Q4.4", rounding="stochastic", random_bits=33), "random_bits=33"),
        (lambda: fw.quantize(1, "Q4.4", rounding="stochastic", rng="x"), "is not a seed"),
        (lambda: fw.quantize("0.1", "Q4.4"), "x='0.1' does not hold real numbers"),
        (lambda: fw.quantize(1j, "Q4.4"), "does not hold real numbers"),
        (lambda: fw.quantize(np.zeros(2, "V4"), "Q4.4"), "does not hold real numbers"),
        (lambda: fw.quantize([0j], "Q4.4"), "not a real number"),
        (lambda: fw.quantize([1, None], "Q4.4"), "None is not a real number"),
        (lambda: fw.quantize([[1], [1, 2]], "Q4.4"), "is ragged"),
        (lambda: fw.quantize(np.ma.array([1.0, 2.0], mask=[0, 1]), "Q4.4"), "masked"),
        (lambda: fw.quantize(Decimal("1e999999999"), "Q4.4"), "beyond every format"),
        (lambda: fw.quantize(mpmath.mpf(2) ** -(2**40), "Q4.4"), "beyond every format"),
        (lambda: fw.quantize(math.nan, "Q4.4"), "nan has no value in Q4.4"),
        (lambda: fw.quantize(math.inf, "Q4.4", overflow="wrap"), "inf has no value"),
        (lambda: fw.Arithmetic("Q4.4").sqrt(-1), r"sqrt\(-1\) = nan has no value"),
        (lambda: fw.Arithmetic("Q4.4").sqrt(-Fraction(10**400, 3)), "has no value"),
        (lambda: fw.Arithmetic("Q4.4", overflow="wrap").exp(1e6), "too large to wrap"),
        (lambda: fw.Arithmetic("Q4.4").root(1, 0), "n=0"),
        (lambda: fw.Arithmetic("Q4.4").add([1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda: fw.Arithmetic("Q4.4").add(np.ones((10**6, 1)), np.ones(10**6)), "GB of memory"),
        (lambda: fw.Arithmetic("Q4.4").sum(1), "needs an array"),
        (lambda: fw.Arithmetic("Q4.4").sum([1], axis=1), "axis=1"),
        (lambda: fw.Arithmetic("Q4.4", summation="kahan"), "summation='kahan'"),
        (lambda: fw.Arithmetic("Q4.4", accumulator="wide"), "'wide' is unknown"),
    ],
)
def test_invalid_calls(call, message):
    with pytest.raises(fw.InputError, match=message):
        call()


def workload():
    found = []
    for format in ("float32", "float64", "e11m70", "Q8.64", "binary128"):
        for mode in ("nearest-even", "down"):
            ar = fw.Arithmetic(format, rounding=mode, accumulator="exact")
            for a in ([0.1, 3.0, 1e-200, 1e200, math.inf], [Fraction(1, 3), Decimal("0.1"), 5e-324, 10**40 + 1, 7]):
                b = [0.7, 3.0, 3e-120, 11.0, 2.0]
                found += [getattr(ar, name)(a, b) for name in (*BINARY, "dot")]
                found += [ar.quantize(a), ar.sqrt(a), ar.exp(a), ar.log(a), ar.root(a, 3), ar.sum(a)]
            found += [ar.mul(1e-200, 0.7), ar.exp(1e-200), fw.quantize(5e-324, format, rounding=mode)]
            found += [ar.log([-1.0, 0.0])] if "Q" not in format else []
            found += [storable(ar.div([1.0], 3)), codes(ar.div([1.0, -1.0], 3), ar.format)]
    return found


def spelled(found):
    return [x if isinstance(x, str) else text(x) for array in found for x in np.ravel(array).tolist()]


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": 3, "round": gmpy2.RoundUp},
        {"precision": 11, "emin": -23, "emax": 16, "subnormalize": True},
        {f"trap_{event}": True for event in ("inexact", "invalid", "divzero", "overflow", "underflow", "erange")},
        {"allow_complex": True, "rational_division": True},
    ],
    ids=["coarse", "narrow", "trapping", "complex"],
)
def test_the_users_settings_neither_matter_nor_change(settings):
    expected = spelled(workload())
    with gmpy2.context(**settings), mpmath.workprec(7), decimal.localcontext(prec=2), np.errstate(all="raise"):
        before = repr(gmpy2.get_context())
        found = workload()
        assert (repr(gmpy2.get_context()), mpmath.mp.prec) == (before, 7)
    assert spelled(found) == expected


def test_settings_made_before_the_import_do_not_matter():
    code = """
import gmpy2
gmpy2.set_context(gmpy2.context(precision=5, round=gmpy2.RoundUp, emin=-20, emax=20, trap_inexact=True))
from fixedwalk.arithmetic import api
from fixedwalk.arithmetic.simd import elementary
from fixedwalk.arithmetic.simd import quantile
print(elementary.RECIPROCALS.tobytes().hex(), quantile._NODES.tobytes().hex(), elementary._LN2_WORDS[2])
"""
    from fixedwalk.arithmetic.simd import elementary, quantile

    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    expected = [elementary.RECIPROCALS.tobytes().hex(), quantile._NODES.tobytes().hex(), str(elementary._LN2_WORDS[2])]
    same = printed.stdout.split() == expected
    assert same, printed.stderr[-500:]


def test_threads_agree():
    with ThreadPoolExecutor(2) as pool:
        assert [spelled(job.result()) for job in [pool.submit(workload) for _ in range(2)]] == [spelled(workload())] * 2


@pytest.mark.parametrize("value", [0.1, -5e-324, 2.0**70, Fraction(-1, 3), Fraction(3, 2**4096), 0.0])
def test_exact_text_reads_back(value):
    assert Fraction(exact_text(value)) == Fraction(value)


def test_codes_and_text_of_wide_formats():
    values = fw.quantize([1, -2, -0.0, math.inf], "binary128")
    assert codes(values, fw.parse_format("binary128")).tolist() == [
        str(x << 112) for x in (0x3FFF, 0xC000, 0x8000, 0x7FFF)
    ]
    assert storable(values).tolist() == ["1", "-2", "-0.0", "inf"]
    assert codes(fw.quantize([2**64 - 1], "UQ64.0"), fw.parse_format("UQ64.0")).tolist() == [2**64 - 1]
    assert codes(fw.quantize([-1], "Q1.63"), fw.parse_format("Q1.63")).tolist() == [-(2**63)]
