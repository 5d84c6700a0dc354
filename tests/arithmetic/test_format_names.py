"""A format's name means what its owner means by it, wherever it is accepted."""

import copy
import dataclasses
import json
import math
import operator
import pickle
from fractions import Fraction

import numpy as np
import oracle
import pytest
from arithmetic.agreement import WIDE, assert_same
from hypothesis import find, settings
from hypothesis.errors import NoSuchExample

import fixedwalk as fw
from fixedwalk import strategies
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.export import codes
from fixedwalk.arithmetic.rounding import make_rounding
from fixedwalk.testing import assert_correctly_rounded, assert_within_ulps

HLS = "ap_fixed<16,6>"
FULL = "ap_fixed<16,4,AP_RND,AP_SAT>"
SPELLED_OUT = {"format": "Q6.10", "rounding": "down", "overflow": "wrap"}
WALK = fw.BallWalk(fw.cube(3))
#: Each format with no NaN, and its type in ml_dtypes.
WITHOUT_NAN = {"e2m1fn": "float4_e2m1fn", "e2m3fn": "float6_e2m3fn", "e3m2fn": "float6_e3m2fn"}


def assigned(x, width, integer_bits, signed=True):
    """What an HLS variable holds after x is assigned to it: the bits of x that lie within its word."""
    scale = Fraction(2) ** (width - integer_bits)
    word = math.floor(Fraction(x) * scale) % 2**width
    return (word - 2**width if signed and word >> (width - 1) else word) / scale


def modes(rule):
    return rule.mode, rule.overflow


def test_hls_types_truncate_and_wrap():
    assert fw.quantize([4.7, 0.06, -0.01], "ap_fixed<8,3>").tolist() == [-3.3125, 0.03125, -0.03125]


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize(("width", "integer_bits"), [(8, 3), (8, 11), (6, -2), (70, 4), (130, 4)])
def test_hls_types_keep_the_bits_within_their_word(width, integer_bits, signed):
    name = f"ap_{'' if signed else 'u'}fixed<{width},{integer_bits}>"
    a, b = np.random.default_rng(0).normal(0, 2.0**integer_bits, (2, 100))
    products = [Fraction(x) * Fraction(y) for x, y in zip(a, b, strict=True)]
    for format in (name, fw.parse_format(name)):
        assert_same(fw.quantize(a, format), [assigned(x, width, integer_bits, signed) for x in a])
        assert_same(fw.Arithmetic(format).mul(a, b), [assigned(x, width, integer_bits, signed) for x in products])


def test_a_given_mode_overrides_that_mode_alone():
    assert fw.quantize([4.7, 0.06], "ap_fixed<8,3>", rounding="nearest-even").tolist() == [-3.3125, 0.0625]
    assert fw.quantize([4.7, 0.06], "ap_fixed<8,3>", overflow="saturate").tolist() == [3.96875, 0.03125]


@pytest.mark.parametrize(
    ("format", "accumulator", "options", "total"),
    [
        ("ap_fixed<16,12>", "ap_fixed<4,4>", {}, -2),
        ("Q12.4", "ap_fixed<4,4>", {"rounding": "down"}, -2),
        ("float32", "ap_fixed<4,4>", {"rounding": "down"}, -2),
        ("float32", "ap_fixed<4,4>", {"rounding": "down", "overflow": "ieee"}, -2),
        ("float32", "ap_fixed<4,4>", {"rounding": "down", "overflow": "saturate"}, 7),
        ("ap_fixed<16,12>", "Q4.0", {"rounding": "down"}, 7),
        ("ap_fixed<4,4>", "exact", {}, -2),
    ],
)
def test_an_accumulator_overflows_as_its_own_name_says(format, accumulator, options, total):
    assert fw.Arithmetic(format, accumulator=accumulator, **options).sum([7, 7.75]) == total


def test_each_format_rounds_as_its_name_says_until_a_mode_is_given():
    def rounds(**settings):
        machine = fw.Machine(rows={"R": "float32", "S": 12, "W": HLS, "Y": FULL}, accumulator="Q8.24", **settings)
        rules = [machine.rounding_of(row, 1.0) for row in ("Phi", "R", "S", "W", "Y")]
        return [rule.mode for rule in (*rules, machine.accumulator_of(rules[0]))]

    assert rounds(format=HLS) == ["down", "nearest-even", "down", "down", "nearest-up", "nearest-even"]
    assert rounds(bits=8) == [*["nearest-even"] * 3, "down", "nearest-up", "nearest-even"]
    assert rounds(format=HLS, rounding="odd") == [*["odd"] * 4, "nearest-up", "odd"]
    assert fw.Arithmetic("float32", accumulator="ap_fixed<8,8>").sum([1, 0.75]) == 1
    assert fw.Arithmetic("Q8.0", rounding="down", accumulator="ap_fixed<8,8,AP_RND>").sum([1, 0.5]) == 2


@pytest.mark.parametrize("make", [fw.Arithmetic, fw.Machine])
def test_a_mode_that_contradicts_the_name_is_refused(make):
    for option in ({"rounding": "down"}, {"overflow": "wrap"}):
        with pytest.raises(fw.InputError, match="contradicts ap_fixed<16,4,AP_RND,AP_SAT>"):
            make(format=FULL, **option)
    make(format=FULL, rounding="nearest-up", overflow="raise")


def test_each_row_of_a_machine_overflows_as_its_name_says():
    machine = fw.Machine(format=HLS, rows={"R": "float32", "S": 12}, rounding="up")
    rules = [modes(machine.rounding_of(row, 1.0)) for row in ("Y", "R", "S")]
    assert rules == [("up", "wrap"), ("up", "ieee"), ("up", "saturate")]


@pytest.mark.parametrize("rounding", [None, "up", "stochastic"])
def test_the_accumulator_of_an_exact_row_has_the_machines_modes(rounding):
    machine = fw.Machine(format="exact", accumulator=HLS, rounding=rounding)
    assert modes(machine.accumulator_of(machine.rounding_of("R", 1.0))) == (rounding or "down", "wrap")

    def step(x, rng):
        return (x * 2.0**-11).sum(axis=-1, keepdims=True) + 0 * rng.standard_normal(x.shape)

    first = fw.sample(fw.Chain(step, [1.5, 1.5]), machine, steps=1, chains=64, rng=0).draws[:, -1, 0] * 2**10
    assert set(first) == {None: {1}, "up": {2}, "stochastic": {1, 2}}[rounding]


@pytest.mark.parametrize("carried", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_changed_machine_keeps_a_given_mode_and_drops_an_implied_one(carried):
    def changed(machine, **changes):
        return dataclasses.replace(carried(machine), **changes).rounding

    assert changed(fw.Machine(format="Q6.10"), format=HLS) == "down"
    assert changed(fw.Machine(format=HLS), format="Q6.10") == "nearest-even"
    assert changed(fw.Machine(format="Q6.10", rounding="nearest-even"), format=HLS) == "nearest-even"
    assert changed(fw.Machine(format="Q6.10"), format=HLS, rounding="nearest-even") == "nearest-even"
    assert changed(fw.Machine(rounding=fw.Machine(format=HLS).rounding), bits=8) == "down"
    assert modes(carried(fw.Machine(format=HLS)).with_width(20).rounding_of("Y", 1.0)) == ("down", "wrap")


@pytest.mark.parametrize("chain", [WALK, fw.Chain(lambda x, rng: 0.9 * x + 20 * rng.standard_normal(x.shape), [0.0])])
def test_chains_run_in_the_modes_of_the_name(chain):
    def draws(**settings):
        return fw.sample(chain, fw.Machine(**settings), steps=30, chains=2, rng=0).draws

    assert np.array_equal(draws(format=HLS), draws(**SPELLED_OUT))
    assert not np.array_equal(draws(format=HLS), draws(format="Q6.10"))


def test_the_membership_test_truncates_the_point():
    def moves(membership):
        """The proposal is 1.2, which a grid of quarters takes down to the cube's face or up past it."""
        machine = fw.Machine(format="exact", membership=membership)
        return fw.step(fw.BallWalk(fw.cube(1), radius=1), machine, [0.7], [1.0], 0.5).accepted

    assert moves("ap_fixed<6,4>")
    assert not moves("Q4.2")


def test_a_sweep_gives_each_format_its_own_modes():
    grid = {"dimension": 2, "machine": fw.Machine(), "format": [HLS, "Q6.10"], "steps": 2, "chains": 2}
    records = fw.sweep(fw.couple, grid, workers=1, rng=0)
    found = [(record["format"], record["machine.rounding"], record["machine.overflow"]) for record in records]
    assert found == [(HLS, "down", "wrap"), ("Q6.10", "nearest-even", "saturate")]


def test_a_sweep_labels_an_hls_machine_with_its_rounding():
    machines = [fw.Machine(format=HLS), fw.Machine(format=HLS, rounding="nearest-even")]
    records = fw.sweep(lambda machine: {"width": machine.width}, {"machine": machines}, workers=1)
    labels = [record["machine"] for record in records]
    assert labels == [f"format={HLS}, rounding=down", f"format={HLS}, rounding=nearest-even"]


@pytest.mark.parametrize(("options", "rounding"), [([], "down"), (["--rounding", "nearest-even"], "nearest-even")])
def test_the_command_line(options, rounding, cli):
    outcome = cli("sample", "--format", HLS, "--steps", 5, "--json", *options)
    machine = json.loads(outcome.out)["machine"]
    assert (machine["format"], machine["rounding"], machine["overflow"]) == (HLS, rounding, "wrap")


def test_the_assertions_expect_truncation_and_wrapping():
    def product(a, b, error=0):
        return assigned(Fraction(a) * Fraction(b) + error, 8, 3)

    assert_correctly_rounded(product, "mul", "ap_fixed<8,3>", max_examples=50)
    assert_within_ulps(product, "mul", "ap_fixed<8,3>", max_examples=100)
    with pytest.raises(AssertionError, match="down rounding"):
        assert_correctly_rounded(fw.Arithmetic("Q3.5").mul, "mul", "ap_fixed<8,3>", max_examples=50)

    # The product is 281¾ steps, which wraps to 25¾.
    wrapping = [(3.0625, 2.875)]
    assert_within_ulps(product, "mul", "ap_fixed<8,3>", cases=wrapping)
    with pytest.raises(AssertionError, match=r"the error is 1\.75 ulps"):
        assert_within_ulps(lambda a, b: product(a, b, Fraction(-1, 32)), "mul", "ap_fixed<8,3>", cases=wrapping)
    with pytest.raises(AssertionError, match="over the limit"):
        assert_within_ulps(fw.Arithmetic("Q3.5").mul, "mul", "ap_fixed<8,3>", cases=wrapping)


def every_value(format):
    """The values of a format in ml_dtypes, in the order of their bit patterns."""
    dtype = getattr(pytest.importorskip("ml_dtypes"), WITHOUT_NAN[format])
    return np.arange(2 ** fw.parse_format(format).width, dtype=np.uint8).view(dtype)


@pytest.mark.parametrize("overflow", [None, "ieee"])
@pytest.mark.parametrize("carrier", [SINGLE, DOUBLE, WIDE], ids=lambda carrier: carrier.name)
@pytest.mark.parametrize("format", WITHOUT_NAN)
def test_fp4_and_fp6_agree_with_ml_dtypes_on_every_value_midpoint_and_overflow(format, carrier, overflow):
    values = every_value(format)
    rule = make_rounding(format, overflow=overflow)

    sizes = np.unique(np.abs(values.astype(np.float32)))
    sizes = np.append(sizes, 2 * sizes[-1] - sizes[-2])
    midpoints = (sizes[:-1] + sizes[1:]) / 2
    marks = np.concatenate([sizes, midpoints, np.float32([1e30, np.inf])])
    x = np.concatenate([marks, np.nextafter(marks, 0), np.nextafter(marks, np.inf)])
    x = np.concatenate([x, -x])
    rounded, overflows = carrier.apply("convert", rule, [carrier.array(x.astype(np.float64))])
    assert_same(rounded, x.astype(values.dtype).astype(np.float64))
    assert overflows == np.count_nonzero(np.abs(x) >= midpoints[-1])

    for name, function in [("add", operator.add), ("sub", operator.sub), ("mul", operator.mul), ("div", np.divide)]:
        a, b = np.meshgrid(values, values[values != 0] if name == "div" else values)
        results, _ = carrier.apply(name, rule, [carrier.array(x.astype(np.float64)) for x in (a, b)])
        assert_same(results, function(a, b).astype(np.float64).flat, name)


@pytest.mark.parametrize("format", WITHOUT_NAN)
def test_fp4_and_fp6_have_the_bit_patterns_of_ml_dtypes(format):
    values = every_value(format).astype(np.float64)
    assert codes(values, fw.parse_format(format)).tolist() == list(range(len(values)))
    assert fw.parse_format(format).largest == values.max() == oracle.layout(format).largest


@pytest.mark.parametrize("carrier", [SINGLE, DOUBLE, WIDE], ids=lambda carrier: carrier.name)
@pytest.mark.parametrize(
    ("name", "operands"), [("convert", [math.nan]), ("div", [0, 0]), ("sqrt", [-1]), ("log", [-1])]
)
def test_fp4_refuses_nan(name, operands, carrier):
    with pytest.raises(fw.InputError, match="has no value in e2m1fn"):
        carrier.apply(name, make_rounding("e2m1fn"), [carrier.array([float(x)]) for x in operands])


def test_a_chain_in_fp6_may_discard_a_result_with_no_value():
    def step(x, rng):
        z = rng.standard_normal(x.shape)
        total = np.sqrt(z).sum(axis=-1, keepdims=True)
        return np.where(z > 0, total, np.where(z > 9, np.nan, z))

    run = fw.sample(fw.Chain(step, [0.0]), fw.Machine(format="e2m3fn"), steps=20, chains=4, rng=0)
    assert run.draws.min() < 0 < run.draws.max()
    assert np.isfinite(run.draws).all()


def test_strategies_give_fp4_no_nan():
    seeded = settings(derandomize=True, database=None, max_examples=200)
    assert math.isnan(find(strategies.from_format("e2m2fn", specials=True), math.isnan, settings=seeded))
    with pytest.raises(NoSuchExample):
        find(strategies.from_format("e2m1fn", specials=True), math.isnan, settings=seeded)


def test_no_name_of_ml_dtypes_is_misread():
    """Each name, with its prefix or without, is refused or has the range and the special values of its type."""
    ml_dtypes = pytest.importorskip("ml_dtypes")
    read = set()
    for full in (name for name in dir(ml_dtypes) if "float" in name):
        dtype = getattr(ml_dtypes, full)
        for name in (full, full.rpartition("_")[2]):
            try:
                format = fw.parse_format(name)
            except fw.InputError:
                continue
            read.add(name)
            limits = ml_dtypes.finfo(dtype)
            infinity, nan = np.float32([np.inf, np.nan]).astype(dtype)
            assert (format.largest, 2.0**format.least_exponent) == (float(limits.max), float(limits.smallest_subnormal))
            assert (format.infinities, format.has_nan) == (np.isinf(infinity), np.isnan(nan))
    assert read >= {"bfloat16", "e3m4", "e4m3fn", "e5m2", *WITHOUT_NAN}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("E4M3", "e4m3fn for OCP's format, which ends at 448, or e4m3ieee .* ends at 240"),
        ("e2m1", "e2m1fn .* ends at 6,"),
        ("e2m3", r"e2m3fn .* ends at 7\.5,"),
        ("e3m2", "e3m2fn .* ends at 28,"),
        ("ap_fixed<16, 4, AP_SAT>", "'AP_SAT' is no quantisation mode"),
        ("ap_fixed<16,4,AP_RND,AP_WRAP_SM>", "'AP_WRAP_SM' is no overflow mode that is modelled"),
        ("ap_fixed<16,4,AP_RND,AP_WRAP,1>", "saturation bits is not modelled"),
        ("float8_e8m0fnu", "has no sign"),
        ("float8_e5m10", "has 16 bits, not 8"),
        ("e4m3b9", "e4m3b9fn .* ends at 112,"),
        ("e5m2b99999", "bias=99999 is not allowed"),
        *((name, "is unknown") for name in ("Q15", "float128", "e4m3uz")),
    ],
)
def test_a_name_that_could_be_misread_is_refused(name, message):
    with pytest.raises(fw.InputError, match=message):
        fw.parse_format(name)


@pytest.mark.parametrize(
    "name", [HLS, FULL, "ap_ufixed<4,-2,AP_TRN_ZERO>", "e4m3ieee", "e3m2fn", "e5m2fnuz", "e4m3b7fnuz", "e5m2b-3"]
)
def test_a_format_prints_the_name_that_gave_it(name):
    assert fw.parse_format(name).name == name
