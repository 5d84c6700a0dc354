"""The HLS modes, flushing, formats with one zero or another bias, and the fused operation, against the oracle."""

import itertools
import math
import platform
from fractions import Fraction

import numpy as np
import oracle
import pytest
from arithmetic.agreement import BINARY, WIDE, assert_same, check, forbid_doubts, near_ties
from arithmetic.exhaustive import check_every

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.export import codes
from fixedwalk.arithmetic.rounding import make_rounding

ALL_MODES = oracle.MODES + oracle.OTHER_TIES
SATURATIONS = ("saturate-symmetric", "saturate-zero")
SIGNED_TYPES = [
    *("float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "bfloat16"),
]


def quick_and_slow(quick, slow):
    return [*quick, *(pytest.param(name, marks=pytest.mark.slow) for name in slow)]


def new_settings(format):
    """Pairs of rounding modes and overflow modes that the tests of IEEE's and the plain fixed-point rules leave out."""
    form = oracle.layout(format)
    if not form.floating:
        return [(oracle.OTHER_TIES, ("saturate", "wrap")), (ALL_MODES, SATURATIONS)]
    ordinary = form.negative_zero and not form.flushed and "b" not in format.removeprefix("b")
    return [(oracle.OTHER_TIES if ordinary else ALL_MODES, ("saturate", "ieee"))]


@pytest.mark.parametrize(
    "format",
    quick_and_slow(
        ["Q2.2", "UQ1.2", "e2m1ieee", "e2m1fnuz", "e2m2b3 flushed"],
        [
            *("Q4.4", "Q1.7", "Q10.-2", "UQ3.5", "e4m3fn", "e5m2", "e3m4", "e4m3fnuz", "e5m2fnuz", "e4m3b11fnuz"),
            *("e4m3b-2ieee", "e4m3fn flushed", "e5m2 flushed", "e4m3fnuz flushed", "e2m3fn flushed"),
        ],
    ),
)
def test_every_pair_and_every_value(format):
    for modes, overflows in new_settings(format):
        for name in BINARY:
            check_every(name, format, modes, overflows)
        for name in ("convert", "sqrt", "exp", "log", "tanh"):
            check(name, zip(oracle.values(format)), format, modes=modes, overflows=overflows)


@pytest.mark.parametrize(
    "format",
    quick_and_slow(["Q2.2", "e2m1ieee", "e2m1fnuz flushed"], ["Q4.4", "e4m3fn", "e5m2", "e4m3fnuz flushed"]),
)
def test_every_triple(format):
    check_every("fma", format, ALL_MODES, ["ieee" if oracle.layout(format).floating else "saturate"])


WIDE_FORMATS = ["Q8.24", "Q1.52", "Q8.64", "Q8.200", "float32", "float64", "e9m70", "e12m200"]
UNUSUAL = ["float32 flushed", "float64 flushed", "e8m70 flushed", "e7m30b40fnuz", "e8m23b700", "e12m200 flushed"]


@pytest.mark.parametrize("count", quick_and_slow([8], [150]))
@pytest.mark.parametrize("format", WIDE_FORMATS + UNUSUAL)
def test_near_ties(format, count):
    for modes, overflows in new_settings(format):
        for name in ("convert", *BINARY, "sqrt", "exp"):
            check(name, near_ties(name, format, count), format, modes=modes, overflows=overflows)


@pytest.mark.parametrize("count", quick_and_slow([30], [600]))
@pytest.mark.parametrize("format", WIDE_FORMATS + UNUSUAL)
def test_fused_near_ties(format, count):
    check("fma", near_ties("fma", format, count), format, modes=ALL_MODES)


@pytest.mark.parametrize("format", ["float64", "e11m70", "float16", "Q8.24"])
def test_fused_extremes(format):
    sizes = [0.0, -0.0, 5e-324, 2.0**-399, -1.0, 2.0**399, -1.7e308, math.inf, math.nan, Fraction(1, 3)]
    modes = ("nearest-even", "down", "up")
    check("fma", itertools.product(sizes, repeat=3), format, modes=modes, overflows=["saturate"])


@pytest.mark.parametrize("format", ["float16", "e4m3fnuz", "Q8.24", "float32", "e8m60"])
def test_ordinary_operands_stay_in_compiled_code(format, monkeypatch):
    ar = fw.Arithmetic(format, subnormals="flush", summation="interleaved:4", fused=True)
    a, b, c = fw.quantize(np.random.default_rng(0).standard_normal((3, 50, 20)), "float16")
    forbid_doubts(monkeypatch)
    assert np.allclose(ar.fma(a, b, c).astype(float), a * b + c, atol=1)
    assert np.allclose(ar.dot(a, b).astype(float), (a * b).sum(axis=1), atol=3)


def test_ml_dtypes_has_no_other_signed_type():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    names = [name for name in dir(ml_dtypes) if "float" in name]
    assert {name for name in names if ml_dtypes.finfo(getattr(ml_dtypes, name)).min < 0} <= set(SIGNED_TYPES)


@pytest.mark.parametrize("name", quick_and_slow(SIGNED_TYPES[:-1], SIGNED_TYPES[-1:]))
def test_every_value_midpoint_and_overflow_agrees_with_ml_dtypes(name):
    dtype = getattr(pytest.importorskip("ml_dtypes"), name)
    format = fw.parse_format(dtype)
    patterns = np.arange(2**format.width, dtype=f"u{np.dtype(dtype).itemsize}")
    with np.errstate(all="ignore"):
        values = patterns.view(dtype).astype(np.float64)
        sizes = np.unique(np.abs(values[np.isfinite(values)]))
        sizes = np.append(sizes, 2 * sizes[-1] - sizes[-2])
        # ml_dtypes rounds a float64 twice, so the inputs are float32.
        marks = np.float32([*sizes, *(sizes[:-1] + sizes[1:]) / 2, 1e38, np.inf, *[np.nan] * format.has_nan])
        x = np.concatenate([marks, np.nextafter(marks, 0), np.nextafter(marks, np.inf)])
        x = np.concatenate([x, -x])
        expected = x.astype(dtype).astype(np.float64)
    for carrier in (SINGLE, DOUBLE, WIDE):
        assert_same(carrier.apply("convert", make_rounding(name), [carrier.array(x.astype(float))])[0], expected)

    numbers = ~np.isnan(values)
    assert np.array_equal(codes(values[numbers], format), patterns[numbers])
    assert not format.has_nan or codes(np.array([np.nan]), format)[0] in patterns[~numbers]


def test_flushing_reads_subnormal_operands_as_zeros_of_their_sign():
    ar, tiny = fw.Arithmetic("float16", subnormals="flush"), 2.0**-15
    assert_same(ar.mul([tiny, -tiny, 2 * tiny], 1024), [0.0, -0.0, 2.0**-4])
    assert_same(ar.mul([Fraction(-1, 3**10), Fraction(1, 3**8)], 3**8), [-0.0, 1])
    assert ar.sum([tiny] * 8) == ar.dot([tiny], [1024]) == 0
    assert ar.div(1, -tiny) == -math.inf


def test_flushing_comes_after_rounding_to_full_precision():
    normal = 2.0**-14
    x = [normal * (1 - 2.0**-12), normal * (1 - 2.0**-11), -normal / 2]
    assert_same(fw.quantize(x, "float16", subnormals="flush"), [normal, 0.0, -0.0])
    assert_same(fw.quantize(x, "float16"), [normal, normal, -normal / 2])
    assert fw.quantize(2.0**-8, "Q8.8", subnormals="flush") == 2.0**-8


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors flush by other rules")
def test_flushing_is_that_of_x86():
    """JAX sets the processor's flags FTZ and DAZ while it computes."""
    jax = pytest.importorskip("jax")
    rng, normal = np.random.default_rng(0), 2.0**-126
    a = np.float32(rng.uniform(-2, 2, 10**5))
    near_the_edge = np.float32(normal * 2**20 / a) + rng.integers(-2, 3, len(a)) * np.spacing(
        np.float32(normal * 2**20 / a)
    )
    ar = fw.Arithmetic("float32", subnormals="flush")
    small = np.float32(normal * rng.uniform(-3, 3, (2, len(a))))
    for name, operands in [("mul", (a * 2**-20, np.float32(near_the_edge))), ("mul", (a, small[0])), ("add", small)]:
        with jax.default_device(jax.devices("cpu")[0]):
            theirs = np.asarray(jax.jit(getattr(jax.lax, name))(*operands))
        assert np.array_equal(np.float32(getattr(ar, name)(*operands)).view(np.int32), theirs.view(np.int32))
        assert (np.abs(theirs) == 0).mean() > 0.1


#: The results for 1.25, −1.25, 0.75 and −0.75 in steps of ½, from the definitions in the vendor's guide, UG1399.
HLS_TIES = {
    "AP_RND": [1.5, -1, 1, -0.5],
    "AP_RND_ZERO": [1, -1, 0.5, -0.5],
    "AP_RND_MIN_INF": [1, -1.5, 0.5, -1],
    "AP_RND_INF": [1.5, -1.5, 1, -1],
    "AP_RND_CONV": [1, -1, 1, -1],
    "AP_TRN": [1, -1.5, 0.5, -1],
    "AP_TRN_ZERO": [1, -1, 0.5, -0.5],
}
#: Likewise for 19, −19 and −8 in four bits.
HLS_ENDS = {"AP_SAT": [7, -8, -8], "AP_SAT_ZERO": [0, 0, -8], "AP_SAT_SYM": [7, -7, -7], "AP_WRAP": [3, -3, -8]}


@pytest.mark.parametrize("mode", HLS_TIES)
def test_hls_quantisation_modes(mode):
    rounded = fw.quantize([1.25, -1.25, 0.75, -0.75, 0.4], f"ap_fixed<3, 2, {mode}, AP_SAT>")
    assert rounded.tolist() == [*HLS_TIES[mode], 0.5 if "RND" in mode else 0]


@pytest.mark.parametrize("mode", HLS_ENDS)
def test_hls_overflow_modes(mode):
    assert fw.quantize([19, -19, -8], f"ap_fixed<4,4,AP_RND,{mode},0>").tolist() == HLS_ENDS[mode]
