import functools
import math
import operator
import random
import subprocess
import sys
from fractions import Fraction

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from scipy.stats import binom

import fixedwalk as fw
from fixedwalk import strategies, testing
from fixedwalk.testing import assert_correctly_rounded, assert_within_ulps
from fixedwalk.testing.chains import _sample_sizes


def cases_of(caught):
    return eval(str(caught.value).partition("cases=")[2], {"Fraction": Fraction})


@pytest.mark.parametrize(
    ("function", "operation"), [(operator.mul, "mul"), (operator.truediv, "div"), (math.sqrt, "sqrt")]
)
def test_the_hardware_is_correctly_rounded(function, operation):
    assert_correctly_rounded(function, operation, "float64", max_examples=100)


@pytest.mark.parametrize("operation", ["mul", "div", "sqrt"])
def test_a_detour_through_a_slightly_wider_format_is_caught(operation):
    def detour(*case):
        return oracle.rounded(oracle.computed(operation, case, "e15m150"), "binary128")

    with pytest.raises(AssertionError, match="rounding into binary128") as caught:
        assert_correctly_rounded(detour, operation, "binary128", max_examples=100)
    (case,) = cases_of(caught)
    assert detour(*case) != oracle.computed(operation, case, "binary128")


@pytest.mark.slow
def test_an_operation_of_the_users_own():
    def fused(a, b, c):
        return a * b + c

    def once(*case):
        return oracle.rounded(fused(*map(Fraction, case)), "e4m3ieee")

    assert_correctly_rounded(once, fused, "e4m3ieee", max_examples=50)
    with pytest.raises(AssertionError):
        assert_correctly_rounded(lambda a, b, c: once(once(a, b, 0), 1, c), fused, "e4m3ieee")


def test_signed_zeros_specials_and_exceptions():
    with pytest.raises(AssertionError, match=r"gave 0\.0, but .* gives -0\.0"):
        assert_correctly_rounded(lambda a, b: a * b + 0.0, "mul", "float64", cases=[(-1.0, 0.0)])
    assert_correctly_rounded(lambda a, b: a * b + 0.0, "mul", "float64", cases=[(-1.0, 0.0)], signed_zeros=False)
    with pytest.raises(AssertionError, match=r"sqrt\(.*-.*\) raised ValueError"):
        assert_correctly_rounded(math.sqrt, "sqrt", "float64", specials=True)
    with pytest.raises(AssertionError, match="gave None, which is not a real number"):
        assert_correctly_rounded(lambda a: None, "sqrt", "float64", cases=[1.0])


def test_stochastic_results_may_be_either_neighbour():
    for function in (math.floor, math.ceil):
        assert_correctly_rounded(function, "quantize", "Q8.0", rounding="stochastic", cases=[1.5, 2.0])
    with pytest.raises(AssertionError, match=r"gives 1\.0 or 2\.0"):
        assert_correctly_rounded(lambda x: 3, "quantize", "Q8.0", rounding="stochastic", cases=[1.5])


def test_under_raise_an_overflow_must_raise():
    assert_correctly_rounded(
        fw.Arithmetic("Q4.4", overflow="raise").mul, "mul", "Q4.4", overflow="raise", max_examples=50
    )
    with pytest.raises(AssertionError, match="must raise"):
        assert_correctly_rounded(fw.Arithmetic("Q4.4").mul, "mul", "Q4.4", overflow="raise", cases=[(4, 4)])


@pytest.mark.slow
def test_ulps_are_measured_exactly():
    floor = fw.Arithmetic("Q8.24", rounding="down").div
    assert_within_ulps(floor, "div", "Q8.24", ulps=1, max_examples=100)
    with pytest.raises(AssertionError, match="ulps"):
        assert_within_ulps(floor, "div", "Q8.24", ulps=0.9999)
    assert_within_ulps(lambda x: 3.0, "quantize", "Q8.0", ulps=2, cases=[1.0])
    with pytest.raises(AssertionError, match="the error is 2 ulps"):
        assert_within_ulps(lambda x: 3.0, "quantize", "Q8.0", ulps=2, cases=[1 - Fraction(1, 3**200)])
    for wrong in (math.inf, math.nan):
        with pytest.raises(AssertionError, match="nearest value"):
            assert_within_ulps(lambda x, wrong=wrong: wrong, "exp", "float16", ulps=1000, cases=[11.0])
    with np.errstate(all="ignore"):
        assert_within_ulps(np.exp, "exp", "float64", ulps=4, specials=True, max_examples=100)
        assert_within_ulps(lambda x: 5e-324, "exp", "float64", cases=[-1e8, -1e300])


def test_a_function_that_changes_its_mind_fails_plainly():
    answers = iter([7.0])
    with pytest.raises(AssertionError, match="does not always give the same result"):
        assert_correctly_rounded(lambda a, b: next(answers, a + b), "add", "float64")


@settings(max_examples=10)
@given(strategies.operands("add", "float64"))
def test_given_cases_can_come_from_the_users_own_property(case):
    assert_correctly_rounded(operator.add, "add", "float64", cases=[case])


def own_step(x, normals, uniform, words=None, *, format, mode="nearest-even", bug=None):
    """The ball walk on the square, with radius ½, in the oracle's arithmetic."""

    def do(name, site, place, *case):
        return oracle.computed(name, case, format, mode, word=words and words[f"words_{site}"][place])

    squares = do("add", "add", 1, *(do("mul", "square", i, normals[i], normals[i]) for i in range(2)))
    length = do("sqrt", "scalars", 1, squares)
    if length < oracle.computed("sqrt", [0.5], format):
        return {"R": length, "Y": x}
    if bug == "order":
        sphere = [do("mul", "scale", i, 0.5, do("div", "divide", i, normals[i], length)) for i in range(2)]
    else:
        sphere = [do("div", "divide", i, do("mul", "scale", i, 0.5, normals[i]), length) for i in range(2)]
    move = [do("mul", "shrink", i, do("sqrt", "scalars", 2, uniform), sphere[i]) for i in range(2)]
    y = [do("add", "Y", i, x[i], move[i]) for i in range(2)]
    inside = max(map(abs, y)) < 1 if bug == "open" else max(map(abs, y)) <= 1
    return {"R": length, "S": sphere, "W": move, "Y": y if inside else x}


def square_walk():
    return fw.BallWalk(fw.cube(2), radius=0.5)


@pytest.mark.parametrize(
    ("format", "mode"), [("Q8.16", "nearest-even"), ("float16", "down"), ("Q8.70", "odd"), ("Q8.8", "stochastic")]
)
def test_a_right_step_matches(format, mode):
    step = functools.partial(own_step, format=format, mode=mode)
    testing.assert_step_matches(step, square_walk(), fw.Machine(format=format, rounding=mode), max_examples=40)


@pytest.mark.parametrize(("bug", "row"), [("order", "S"), ("open", "Y")])
@pytest.mark.slow
def test_a_wrong_step_is_caught_at_its_first_wrong_row(bug, row):
    arguments = functools.partial(own_step, format="Q8.16", bug=bug), square_walk(), fw.Machine(format="Q8.16")
    with pytest.raises(AssertionError, match=f"gave {row} = ") as caught:
        testing.assert_step_matches(*arguments)
    print(caught.value)
    with pytest.raises(AssertionError) as again:
        testing.assert_step_matches(*arguments, cases=cases_of(caught))
    assert str(again.value) == str(caught.value)


def test_a_step_may_return_y_alone_or_an_object():
    walk, machine, cases = square_walk(), fw.Machine(bits=4), [([0, 0], [3, 4], 0.25)]
    testing.assert_step_matches(lambda *_: [0.125, 0.1875], walk, machine, cases=cases)
    testing.assert_step_matches(functools.partial(fw.step, walk, machine), walk, machine, cases=cases)
    with pytest.raises(AssertionError, match=r"gave Y = \[0.125\]"):
        testing.assert_step_matches(lambda *_: [0.125], walk, machine, cases=cases)


def test_audits():
    """A perfect source fails once in a million."""
    x = np.random.default_rng(0).standard_normal(50_000)
    assert testing.assert_passes_audit(x, "normal").verdict == "clean"
    with pytest.raises(AssertionError, match=r"(?s)verdict flawed.*at most 1e-06.*fw.audit\(source, law='normal'"):
        testing.assert_passes_audit(x[abs(x) < 2.5], "normal")
    with pytest.raises(AssertionError, match="too-little-data"):
        testing.assert_passes_audit(x[:5], "normal")
    with pytest.raises(AssertionError, match="min_bits=20"):
        testing.assert_passes_audit(x.astype(np.float16), "normal", min_bits=20)


@pytest.mark.parametrize(
    ("source", "law", "bits"),
    [
        (lambda rng: rng.integers(2, size=2000) / 2, "uniform", 1),
        (lambda rng: rng.integers(2**32, size=2000) / 2**32, "uniform", 16.7),
        (lambda rng: rng.standard_normal(2000).astype(np.float32).astype(float), "normal", 16.7),
    ],
)
def test_a_coarse_source_fails_until_its_bits_are_accepted(source, law, bits):
    x = source(np.random.default_rng(0))
    with pytest.raises(AssertionError, match=rf"(?s)verdict coarse.*the default for.*give min_bits={bits}\."):
        testing.assert_passes_audit(x, law)
    assert testing.assert_passes_audit(x, law, min_bits=bits).verdict == "coarse"


def test_bits_that_are_asked_for_must_be_confirmed():
    x = np.random.default_rng(0).standard_normal(2000)
    with pytest.raises(AssertionError, match=r"(?s)verdict clean.*confirm 16\.7 effective bits, and min_bits=50"):
        testing.assert_passes_audit(x, min_bits=50)


def test_truncated_codes_fail_until_they_are_accepted():
    codes = np.floor(np.random.default_rng(0).standard_normal(20_000) * 4).astype(np.int8)
    with pytest.raises(AssertionError, match=r"(?s)rounded down.*give min_bits=3\.8"):
        testing.assert_passes_audit(codes, fraction_bits=2)
    assert testing.assert_passes_audit(codes, fraction_bits=2, min_bits=3.8).verdict == "coarse"


FULL_SOURCES = {
    "float64 uniforms": lambda rng: (rng.random, "uniform"),
    "float32 uniforms": lambda rng: (lambda size: rng.random(size, dtype=np.float32), "uniform"),
    "float64 normals": lambda rng: (rng.standard_normal, "normal"),
    "float32 normals": lambda rng: (lambda size: rng.standard_normal(size, dtype=np.float32), "normal"),
    "23 bits in a float32": lambda rng: (lambda size: (rng.integers(2**23, size=size) / 2**23).astype("f4"), "uniform"),
    "random.random": lambda rng: (random.Random(0), "uniform"),
    "random.gauss": lambda rng: (random.Random(0), "normal"),
    "uint8": lambda rng: (lambda size: rng.integers(256, size=size, dtype=np.uint8), "uniform"),
    "uint64": lambda rng: (lambda size: rng.integers(2**64, size=size, dtype=np.uint64), "uniform"),
}


@pytest.mark.parametrize("samples", [1000, *(pytest.param(size, marks=pytest.mark.slow) for size in (10**5, 10**7))])
@pytest.mark.parametrize("name", FULL_SOURCES)
def test_sources_with_nearly_all_their_bits_pass_by_default(name, samples):
    """Each fails by chance once in a million."""
    found = testing.assert_passes_audit(*FULL_SOURCES[name](np.random.default_rng(0)), samples=samples)
    assert found.usual_bits - 1 <= found.effective_bits <= found.usual_bits


@pytest.mark.parametrize("false_alarm", [0.1, 1e-6, 1e-12])
@pytest.mark.parametrize("epsilon", [0.9, 0.1, 1e-4])
def test_the_plan_of_runs_keeps_both_error_rates(epsilon, false_alarm):
    sizes, rate = _sample_sizes(epsilon, false_alarm)
    counts = np.arange(2000)
    passes = [binom.cdf(counts, size, epsilon) <= rate for size in sizes]
    stops = [binom.sf(counts - 1, size, epsilon) <= rate for size in sizes[:-1]] + [~passes[-1]]
    assert passes[0][0]
    assert (
        sum(binom.pmf(counts, size, epsilon) @ which for size, which in zip(sizes, passes, strict=True)) <= false_alarm
    )
    assert (
        sum(binom.pmf(counts, size, epsilon / 2) @ which for size, which in zip(sizes, stops, strict=True))
        <= false_alarm
    )


def test_a_wide_walk_stays_close_and_a_narrow_one_is_not_shown_to():
    walk = fw.BallWalk(fw.cube(4))
    assert testing.assert_stays_close(walk, fw.Machine(bits=20), epsilon=0.05, steps=50).whole_run_upper <= 0.05
    with pytest.raises(AssertionError, match=r"(?s)parted first, at step 1\..*at most 1e-06") as caught:
        testing.assert_stays_close(walk, fw.Machine(bits=6), epsilon=0.05, steps=50)
    print(caught.value)
    again = eval(str(caught.value).partition("it, call ")[2], {"fw": fw, "chain": walk, "machine": fw.Machine(bits=6)})
    assert f"is {again.whole_run:.3g}," in str(caught.value)


def test_a_users_chain_stays_close():
    chain = fw.Chain(lambda x, rng: 0.5 * x + rng.standard_normal(x.shape), start=[0.0])
    options = {"epsilon": 0.1, "steps": 5, "whole_run": False}
    assert testing.assert_stays_close(chain, fw.Machine(format="float32"), **options).distance_upper <= 0.1
    with pytest.raises(AssertionError, match=r"not shown to stay within 0\.1"):
        testing.assert_stays_close(chain, fw.Machine(bits=1), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: assert_correctly_rounded("mul", operator.mul, "Q4.4"), "is no function"),
        (lambda: assert_correctly_rounded(abs, "abs", "Q4.4"), "operation='abs'"),
        (lambda: assert_correctly_rounded(abs, "root", "Q4.4"), "give a degree"),
        (lambda: assert_correctly_rounded(abs, "sqrt", "Q4.4", degree=2), "only for root"),
        (lambda: assert_correctly_rounded(abs, "sqrt", "Q4.4", inputs="Q4"), "is unknown"),
        (lambda: assert_correctly_rounded(abs, "mul", "Q4.4", cases=[1]), "give 2 numbers"),
        (lambda: assert_correctly_rounded(abs, "sqrt", "Q4.4", cases=[]), "nothing was checked"),
        (lambda: assert_correctly_rounded(abs, "sqrt", "Q4.4", cases=[-1]), "nothing was checked"),
        (lambda: assert_correctly_rounded(abs, lambda x: float(x) / 3, "float64", cases=[1.0]), "returned the float"),
        (lambda: assert_within_ulps(abs, "sqrt", "Q4.4", ulps=0.1), "ulps=0.1"),
        (lambda: testing.assert_step_matches(abs, fw.cube(2), None), "is no chain"),
        (lambda: testing.assert_step_matches(abs, square_walk(), fw.Machine(format="exact")), "rounds nothing"),
        (lambda: testing.assert_step_matches(abs, square_walk(), None, cases=[(1, 2)]), "x, normals, uniform"),
        (lambda: testing.assert_step_matches(lambda *_: {"y": 0}, square_walk(), None), "return Y"),
        (lambda: testing.assert_stays_close(square_walk(), None, epsilon=0, steps=1), "epsilon=0"),
        (lambda: testing.assert_stays_close(square_walk(), None, epsilon=0.1, steps=1, chains=5), "leave it out"),
    ],
)
def test_invalid_calls(call, message):
    with pytest.raises(fw.InputError, match=message):
        call()


def test_without_hypothesis_only_a_search_fails():
    code = """
import math, sys
sys.modules["hypothesis"] = None
from fixedwalk import testing
testing.assert_correctly_rounded(math.sqrt, "sqrt", "float64", cases=[2.0])
print("checked")
testing.assert_correctly_rounded(math.sqrt, "sqrt", "float64")
"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert ran.stdout == "checked\n"
    assert "pip install hypothesis" in ran.stderr.splitlines()[-1]


def test_an_overflow_error_stands_for_infinity_and_nothing_else():
    assert_within_ulps(math.exp, "exp", "float64", cases=[768.0])
    with pytest.raises(AssertionError, match="raised OverflowError"):
        assert_within_ulps(lambda x: math.exp(2 * x) ** 0.5, "exp", "float64", cases=[400.0])


@pytest.mark.filterwarnings("error")
def test_numpys_warnings_of_overflow_are_no_failure():
    assert_correctly_rounded(np.add, "add", "float64", cases=[(1e308, 1e308)])
