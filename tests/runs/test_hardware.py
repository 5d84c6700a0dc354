"""A user's chain on machines with modes for single rows, fused products, partial sums and flushing."""

import dataclasses
import json

import numpy as np
import oracle
import pytest
from arithmetic.agreement import WIDE, assert_same
from program_runs import stretch

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE

MATRIX = fw.quantize(np.random.default_rng(1).standard_normal((11, 11)), "Q3.5")
START = fw.quantize(np.random.default_rng(2).standard_normal(11), "Q3.5")


def products(x, rng):
    return fw.fma(MATRIX @ x, x @ x, x.sum())


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("order", ["sequential", "pairwise", "interleaved:3", "interleaved:4", "interleaved:32"])
@pytest.mark.parametrize(("format", "mode"), [("bfloat16", "nearest-even"), ("Q9.5", "nearest-up")])
def test_sums_and_the_fused_operation_agree_with_the_oracle(format, mode, order, fused):
    def summed(*factors):
        parts = int(order.partition(":")[2] or 1)
        return oracle.summed(factors, format, mode, pairwise=order == "pairwise", parts=parts, fused=fused)[0]

    expected = [
        oracle.computed("fma", (summed(row, START), summed(START, START), summed(START)), format, mode)
        for row in MATRIX
    ]
    machine = fw.Machine(format=format, rounding=mode, summation=order, fused=fused)
    for carrier, chains in ((SINGLE, 1), (SINGLE, 19), (DOUBLE, 3), (WIDE, 2)):
        assert_same(stretch(products, START, machine, chains=chains, carrier=carrier).last[-1], expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"format": "bfloat16", "summation": "interleaved:4", "fused": True, "rounding": "stochastic"},
        {"format": "Q9.5", "summation": "pairwise", "fused": True, "rounding": "stochastic"},
        {"format": "float16", "summation": "interleaved:3", "row_rounding": {"sums": "stochastic"}},
        {"format": "e4m3fnuz", "accumulator": "ap_fixed<14,6,AP_RND_CONV,AP_SAT>", "rounding": "stochastic"},
        {"format": "e3m4b2", "subnormals": "flush", "overflow": "saturate"},
        {"format": "Q2.6", "accumulator": "ap_fixed<8,2,AP_RND_CONV,AP_WRAP>", "overflow": "saturate-symmetric"},
        {"format": "Q2.6", "overflow": "saturate-zero", "row_overflow": {"sums": "wrap"}},
    ],
    ids=str,
)
def test_the_kernel_has_the_bits_and_the_overflows_of_gmpy2(settings):
    def step(x, rng):
        with fw.rows("sums"):
            pulled = MATRIX @ x + x.sum()
        return fw.fma(pulled, 0.125, rng.standard_normal(x.shape))

    ours, theirs = (
        stretch(step, START / 2, fw.Machine(**settings), steps=4, chains=3, carrier=c) for c in (SINGLE, WIDE)
    )
    assert_same(ours.kept, theirs.kept.flat)
    assert ours.overflows == theirs.overflows


@pytest.mark.parametrize(
    "options", [{"fused": True}, {"summation": "interleaved:4"}, {"fused": True, "summation": "interleaved:3"}], ids=str
)
def test_a_jax_step_sums_as_the_machine_says(options, tmp_path):
    jax = pytest.importorskip("jax")
    chain = fw.from_jax(lambda key, x: jax.numpy.asarray(MATRIX, x.dtype) @ x / (x @ x), np.float32(START))
    machine = fw.Machine(format="bfloat16", **options)
    ar = fw.Arithmetic("bfloat16", accumulator="float32", **{"summation": "pairwise", **options})
    fw.trace(chain, machine, trials=2, warmup=0, rng=0, dump=tmp_path / "d.npz")
    assert_same(np.load(tmp_path / "d.npz")["Y_hat"][0], ar.div(ar.dot(MATRIX, START), ar.dot(START, START)))
    with pytest.raises(fw.InputError, match="takes its draws by key"):
        fw.step(chain, machine, START)


def test_each_row_has_its_own_modes():
    def step(x, rng):
        with fw.rows("a"):
            a = x[0] * 0.5
        with fw.rows("b"):
            b = x[1] * 0.5
        with fw.rows("c"):
            c = x[2] + x[2]
        return np.stack([a, b, c, x[3] * 0.5, x[4] + x[4]])

    machine = fw.Machine(
        format="Q4.1",
        rows={"b": "ap_fixed<5,4,AP_RND_MIN_INF>"},
        row_rounding={"a": "up"},
        row_overflow={"c": "wrap"},
    )
    run = fw.sample(fw.Chain(step, [0.5, 1.5, 5, 0.5, 5], batched=False), machine, steps=1, chains=1, rng=0)
    assert run.draws[0, -1].tolist() == [0.5, 0.5, -6, 0, 7.5]
    assert run.machine["row_rounding"] == {"a": "up", "b": "nearest-down"}
    assert "a rounds up, b rounds nearest-down, c overflows by wrap" in " ".join(str(run).split())


def test_a_rows_overflow_mode_must_suit_its_format_unless_that_is_replaced():
    with pytest.raises(fw.InputError, match="'wrap' needs fixed point, and float32 is not"):
        fw.Machine(rows={"R": "float32"}, row_overflow={"R": "wrap"})

    machine = fw.Machine(format="Q8.8", overflow="saturate-zero", row_overflow={"R": "wrap", "S": "wrap"})
    widened = machine.with_formats(rows={"R": "float32"})
    assert (widened.overflow, widened.row_overflow) == ("saturate-zero", {"S": "wrap"})
    assert machine.with_formats(format="float32") == fw.Machine(format="float32")


def test_blame_widens_a_row_that_wraps_into_floating_point():
    chain = fw.Chain(lambda x, rng: 0.5 * x + rng.standard_normal(x.shape), [0.0])
    machine = fw.Machine(format="float16", rows={"Y": "Q2.3"}, row_overflow={"Y": "wrap"})
    mended = fw.blame(chain, machine, steps=200, effort=2e6, rng=0).machine
    assert (str(mended.rows["Y"]), mended.row_overflow) == ("float32", {})


def test_machines_that_round_differently_are_not_equal_or_described_alike():
    mixed = fw.Machine(format="ap_fixed<16,8>", rows={"S": "Q8.8", "W": 8})
    all_down = dataclasses.replace(mixed, rounding="down")
    assert [mixed.rounding_of(row, 1).mode for row in "RSW"] == ["down", "nearest-even", "down"]
    assert [all_down.rounding_of(row, 1).mode for row in "RSW"] == ["down"] * 3
    assert mixed != all_down
    assert (mixed.describe()["rounding"], all_down.describe()["rounding"]) == (None, "down")
    settled = fw.sample(fw.BallWalk(fw.cube(2)), mixed, steps=2, rng=0).machine
    assert (settled["rounding"], settled["row_rounding"]) == ("down", {"S": "nearest-even"})


def test_a_type_stands_for_a_rows_format():
    assert fw.Machine(rows={"R": np.float32, "S": np.dtype("f2")}) == fw.Machine(rows={"R": "float32", "S": "float16"})


def test_a_report_keeps_the_modes_of_an_accumulator():
    machine = fw.Machine(format="Q8.8", accumulator="ap_fixed<20,8,AP_RND,AP_SAT_ZERO>")
    run = fw.sample(fw.Chain(lambda x, rng: x @ np.eye(2), [1.0, 0.5]), machine, steps=1, rng=0)
    assert fw.parse_format(run.machine["accumulator"]) == machine.accumulator


def test_a_sweeps_report_names_the_modes_of_the_hardware():
    machine = fw.Machine(format="e5m10", subnormals="flush", fused=True, row_rounding={"W": "odd"})
    grid = {"dimension": [2, 3], "machine": machine, "steps": 2, "epsilon": 0.3, "effort": 1e6}
    report = " ".join(str(fw.sweep(fw.required_bits, grid, workers=1)).split())
    assert "W rounds odd, subnormals flushed; sequential sums, fused products" in report


def test_a_value_from_another_row_is_rounded_when_it_is_recorded_inside_its_own():
    def step(x, rng):
        with fw.rows("a"):
            fw.row("a", 0.5 * x)
            fw.row("a", np.maximum(x, 0))
            return fw.row("a", x)

    chain = fw.Chain(step, [0.0])
    result = fw.step(chain, fw.Machine(format="Q4.12", rows={"a": "Q4.2"}), [1.3])
    assert (result.rows["a"].tolist(), result.Y.tolist()) == ([0.75, 1.25, 1.25], [1.25])
    # The product is not rounded a second time.
    uses = fw.step(chain, fw.Machine(row_rounding={"a": "stochastic"}), [1.3], rng=0).word_uses
    assert [use.split()[-1] for use, _ in uses] == ["mul", "convert", "convert"]


def shrunk(x):
    return x * 0.75


SHRINKING = f"test_hardware.py:{shrunk.__code__.co_firstlineno + 1}"


def test_a_line_that_is_given_only_a_mode_keeps_the_format_of_its_row():
    def step(x, rng):
        with fw.rows("a"):
            return shrunk(x)

    machine = fw.Machine(format="Q4.12", rows={"a": "Q4.2"}, row_rounding={SHRINKING: "up"})
    assert fw.step(fw.Chain(step, [0.0]), machine, [0.75]).Y == 0.75
    with pytest.raises(fw.InputError, match="give that line a format too"):
        fw.step(fw.Chain(lambda x, rng: shrunk(step(x, rng)), [0.0]), machine, [0.75])


def test_the_ideal_side_fuses_exactly_and_replays():
    def step(x, rng):
        y = fw.fma(0.5, x, rng.standard_normal(x.shape))
        y[y > 1] = fw.fma(y[y > 1], 0.5, 0.5)
        return y

    chain = fw.Chain(step, np.zeros(3))
    traced = fw.trace(chain, fw.Machine(format="float32", normal="exact"), trials=50, rng=0)
    assert 0 < traced.rows["Y"].max < 1e-6
    assert step(np.ones((2, 3)), np.random.default_rng(0)).shape == (2, 3)


def test_a_machine_without_the_new_options_is_described_as_ever():
    assert not {"subnormals", "fused", "row_rounding", "row_overflow"} & set(fw.Machine().describe())
    machines = [fw.Machine(), fw.Machine(fused=True, row_rounding={"Y": "up"})]
    records = fw.sweep(lambda machine: {"width": machine.width}, {"machine": machines}, workers=1)
    assert [record["machine"] for record in records] == ["bits=16", "bits=16, fused=True, row_rounding=Y=up"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"summation": "interleaved"}, "choose from sequential, pairwise, interleaved:K"),
        ({"summation": "interleaved:0"}, "is unknown"),
        ({"summation": "interleaved:9999999"}, "from 1 to 1,048,576"),
        ({"fused": "yes"}, "give True or False"),
        ({"subnormals": True}, "choose from keep, flush"),
        ({"row_rounding": "down"}, "is no mapping"),
        ({"row_rounding": {"Y": "AP_RND"}}, r"row_rounding\['Y'\]='AP_RND' is unknown"),
        ({"row_rounding": {"Z": "up"}}, "has no row 'Z'"),
        ({"format": "float16", "row_overflow": {"Y": "wrap"}}, "needs fixed point"),
        ({"format": "float16", "overflow": "saturate-zero"}, "needs fixed point"),
    ],
    ids=str,
)
def test_bad_options(settings, message):
    for chain in (fw.BallWalk(fw.cube(2)), fw.Chain(lambda x, rng: x + 1, [0.0])):
        with pytest.raises(fw.InputError, match=message):
            fw.sample(chain, fw.Machine(**settings), steps=1)


def test_the_command_line(cli):
    options = "--subnormals flush --fused --summation interleaved:4 --row-rounding W=up --row-overflow Y=saturate"
    outcome = cli("sample", "--format", "float16", "--steps", 5, "--json", *options.split())
    machine = json.loads(outcome.out)["machine"]
    assert (machine["subnormals"], machine["fused"], machine["summation"]) == ("flush", True, "interleaved:4")
    assert (machine["row_rounding"], machine["row_overflow"]) == ({"U": "up", "W": "up"}, {"Y": "saturate"})
