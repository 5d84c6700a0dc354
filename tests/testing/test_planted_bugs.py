"""The strategies find each planted bug within Hypothesis's default number of examples, and blame no right code."""

import functools

import oracle
import pytest
from hypothesis import Phase, given, seed, settings
from testing import planted

import fixedwalk as fw
from fixedwalk import strategies


def rounding(function, operation, format):
    def agrees(case, buggy):
        return oracle.same(function(*case, buggy=buggy), oracle.computed(operation, case, format))

    return strategies.boundary_operands(operation, format), agrees


def membership(function, body):
    return strategies.boundary_points(body, "Q4.12"), lambda x, buggy: function(x, buggy=buggy) == body.contains(x)


BUGS = {
    "double rounding through float32": lambda: rounding(planted.to_half, "quantize", "float16"),
    "truncating division": lambda: rounding(planted.divide, "div", "Q8.24"),
    "wrong tie rule": lambda: rounding(planted.multiply, "mul", "Q8.24"),
    "lost carry in a conversion": lambda: rounding(planted.to_single, "quantize", "float32"),
    "lost carry in a product": lambda: rounding(planted.multiply_singles, "mul", "float32"),
    "open polytope": lambda: membership(planted.in_polytope, fw.Polytope([[2, 3]], [3], bounds=(0, None))),
    "open ball": lambda: membership(planted.in_ball, fw.ball(3)),
}


def is_caught(bug, buggy, number):
    strategy, agrees = BUGS[bug]()

    @seed(number)
    @settings(phases=[Phase.generate])
    @given(strategy)
    def run(case):
        assert agrees(case, buggy)

    assert run._hypothesis_internal_use_settings.max_examples == 100
    try:
        run()
    except AssertionError:
        return True
    return False


@pytest.mark.parametrize("bug", BUGS)
def test_each_bug_is_found(bug):
    assert is_caught(bug, True, 0)
    assert not is_caught(bug, False, 0)


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_each_bug_is_found_from_nearly_every_seed(bug):
    found = sum(is_caught(bug, True, number) for number in range(100))
    print(f"{bug}: found from {found} of 100 seeds")
    assert found >= 95


@pytest.mark.parametrize(
    ("function", "operation", "format"),
    [
        (planted.to_half, "quantize", "float16"),
        (planted.divide, "div", "Q8.24"),
        (planted.multiply, "mul", "Q8.24"),
        (planted.to_single, "quantize", "float32"),
    ],
)
def test_the_assertion_finds_them_too_and_its_case_reproduces(function, operation, format):
    right, wrong = (functools.partial(function, buggy=buggy) for buggy in (False, True))
    with pytest.raises(AssertionError, match=f"nearest-even rounding into {format}") as caught:
        fw.testing.assert_correctly_rounded(wrong, operation, format)
    print(caught.value)
    cases = eval(str(caught.value).partition("cases=")[2])
    with pytest.raises(AssertionError) as again:
        fw.testing.assert_correctly_rounded(wrong, operation, format, cases=cases)
    assert str(again.value) == str(caught.value)
    fw.testing.assert_correctly_rounded(right, operation, format, cases=cases)
