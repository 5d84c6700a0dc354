"""The assertions on HLS types, flushing and the fused operation, on users' chains, and inside a user's own test."""

import functools
import math
from fractions import Fraction

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fixedwalk as fw
from fixedwalk import strategies
from fixedwalk.testing import assert_correctly_rounded, assert_step_matches, assert_within_ulps


@settings(max_examples=12)
@given(
    strategies.formats(max_bits=70),
    st.sampled_from(["quantize", "add", "mul", "div", "fma", "sqrt"]),
    st.sampled_from(["keep", "flush"]),
)
@pytest.mark.slow
def test_the_assertions_run_inside_a_users_own_test(format, operation, subnormals):
    function = getattr(fw.Arithmetic(format, subnormals=subnormals), operation)
    assert_correctly_rounded(function, operation, format, subnormals=subnormals, specials=True, max_examples=15)
    assert_within_ulps(function, operation, format, subnormals=subnormals, max_examples=5)


@settings(max_examples=2)
@given(st.sampled_from(["Q4.4", "float16"]))
def test_a_failure_inside_a_users_own_test_is_an_assertion_error(format):
    with pytest.raises(AssertionError, match="To reproduce it"):
        assert_correctly_rounded(fw.Arithmetic(format, rounding="nearest-up").mul, "mul", format)


def rounded_twice(a, b, c):
    return float(np.float32(a * b + c))


def not_fused(a, b, c):
    return a * b + c


def flushed_before_rounding(x):
    return math.copysign(0, x) if abs(x) < 2**-14 else float(np.float16(x))


def flushed_after_gradual_underflow(x):
    return flushed_before_rounding(float(np.float16(x)))


@pytest.mark.parametrize(
    ("function", "operation", "format", "options"),
    [
        (rounded_twice, "fma", "float32", {}),
        (not_fused, "fma", "float64", {}),
        (flushed_before_rounding, "quantize", "float16", {"subnormals": "flush"}),
        (flushed_after_gradual_underflow, "quantize", "float16", {"subnormals": "flush"}),
        (fw.Arithmetic("float16").mul, "mul", "float16", {"subnormals": "flush"}),
        (fw.Arithmetic("ap_fixed<12,4,AP_RND_INF,AP_SAT>").mul, "mul", "ap_fixed<12,4,AP_RND,AP_SAT>", {}),
        (fw.Arithmetic("ap_fixed<12,4,AP_RND,AP_SAT>").add, "add", "ap_fixed<12,4,AP_RND,AP_SAT_SYM>", {}),
        (fw.Arithmetic("e4m3b8fn", overflow="saturate").quantize, "quantize", "e4m3fnuz", {"overflow": "saturate"}),
    ],
)
def test_planted_bugs_are_found(function, operation, format, options):
    with pytest.raises(AssertionError, match="To reproduce it"):
        assert_correctly_rounded(function, operation, format, max_examples=2000, **options)


def metropolis(x, rng):
    y = fw.row("proposal", x + 0.75 * rng.standard_normal(2))
    if rng.random() < 1 - fw.row("rise", y @ y - x @ x):
        return y
    return x


def by_oracle(x, normals, uniforms, mode="nearest-up"):
    def do(name, *operands):
        return oracle.computed(name, operands, "Q5.7", mode)

    def squared(v):
        return oracle.summed([v, v], "Q5.7", mode)[0]

    y = [do("add", a, do("mul", Fraction(3, 4), z)) for a, z in zip(x, normals, strict=True)]
    rise = do("sub", squared(y), squared(x))
    return {"proposal": y, "rise": rise, "Y": y if uniforms[0] < do("sub", 1, rise) else x}


CHAIN = fw.Chain(metropolis, [0.0, 0.0], batched=False)
MACHINE = fw.Machine(format="ap_fixed<12,5,AP_RND,AP_SAT>")


def test_a_right_implementation_of_a_chain_matches():
    assert_step_matches(by_oracle, CHAIN, MACHINE, max_examples=60)


def test_a_wrong_implementation_fails_at_its_first_wrong_row_in_a_case_that_repeats():
    wrong = functools.partial(by_oracle, mode="nearest-away")
    with pytest.raises(AssertionError, match=r"gave proposal = .* but in Q5\.7 it is") as caught:
        assert_step_matches(wrong, CHAIN, MACHINE)
    with pytest.raises(AssertionError) as again:
        assert_step_matches(wrong, CHAIN, MACHINE, cases=eval(str(caught.value).rpartition("cases=")[2]))
    assert str(again.value) == str(caught.value)


def test_a_missing_saturation_is_found():
    chain = fw.Chain(lambda x, rng: 0.5 * (x + x), [0.25])
    with pytest.raises(AssertionError, match="gave Y ="):
        assert_step_matches(lambda x, normals, uniforms: x, chain, fw.Machine(format="Q4.4"))


@pytest.mark.parametrize("format", ["Q4.4", "Q4.70"])
def test_an_implementation_gets_the_words_of_stochastic_rounding(format):
    def step(x, normals, uniforms, words):
        return oracle.computed("mul", (x.item(), uniforms[0]), format, "stochastic", word=words[0])

    chain = fw.Chain(lambda x, rng: x * rng.random(), 1.0, batched=False)
    machine = fw.Machine(format=format, rounding="stochastic")
    assert_step_matches(step, chain, machine, max_examples=30)
    with pytest.raises(AssertionError, match="gave Y ="):
        assert_step_matches(lambda *inputs, words: step(*inputs, ~words), chain, machine)


@settings(max_examples=8)
@given(strategies.machines(max_bits=20, rows=["Y"]))
@pytest.mark.slow
def test_every_generated_machine_is_accepted(machine):
    for chain in (CHAIN, fw.BallWalk(fw.cube(2))):
        assert_step_matches(functools.partial(fw.step, chain, machine), chain, machine, max_examples=4)


@pytest.mark.parametrize(
    ("implementation", "machine", "cases", "message"),
    [
        (by_oracle, fw.Machine(rows={"rise": "exact"}), None, "rounds nothing"),
        (lambda *_: {"y": 0}, MACHINE, None, "return Y"),
        (by_oracle, MACHINE, [([0, 0], [1, 1])], "x, normals, uniforms"),
        (by_oracle, MACHINE, [([0, 0], [1], [0.5])], "needs at least 2 normals"),
    ],
)
def test_bad_calls(implementation, machine, cases, message):
    with pytest.raises(fw.InputError, match=message):
        assert_step_matches(implementation, CHAIN, machine, cases=cases)
