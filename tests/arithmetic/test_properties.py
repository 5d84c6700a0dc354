"""Operands from the strategies, judged by the oracle and by the public assertions."""

import oracle
import pytest
from arithmetic.agreement import BINARY, check
from hypothesis import given, settings
from hypothesis import strategies as st

import fixedwalk as fw
from fixedwalk import strategies, testing

OPERATIONS = ("quantize", *BINARY, "sqrt", "root", "exp", "log", "fma")


def check_drawn(data, operation, format):
    degree = data.draw(st.integers(1, 20)) if operation == "root" else None
    cases = data.draw(
        st.lists(strategies.operands(operation, format, degree=degree, specials=True), min_size=2, max_size=2)
    )
    # Every mode is checked, whichever an HLS type spells.
    values = str(getattr(format, "plain", format))
    check(operation.replace("quantize", "convert"), cases, values, degree=degree or 0)


@pytest.mark.parametrize("bits", [24, 40, 52, 64, 200])
@pytest.mark.parametrize("count", [4, pytest.param(25, marks=pytest.mark.slow)])
def test_every_operation_at_each_width(bits, count):
    for operation in OPERATIONS:

        @settings(max_examples=count)
        @given(st.data(), st.just(operation), st.sampled_from([f"Q8.{bits}", f"e8m{bits - 1}"]))
        def run(data, operation, format):
            check_drawn(data, operation, format)

        run()


@pytest.mark.parametrize("count", [60, pytest.param(600, marks=pytest.mark.slow)])
def test_any_format(count):
    @settings(max_examples=count)
    @given(st.data(), st.sampled_from(OPERATIONS), strategies.formats(max_bits=110))
    def run(data, operation, format):
        check_drawn(data, operation, format)

    run()


@pytest.mark.parametrize(("operation", "mode"), list(zip(OPERATIONS, oracle.MODES * 2, strict=False)))
@pytest.mark.parametrize("format", ["Q8.40", "float32"])
def test_the_public_operations_pass_the_public_assertion(format, operation, mode):
    method, degree = getattr(fw.Arithmetic(format, rounding=mode, rng=0), operation), 3 if operation == "root" else None
    function = (lambda a: method(a, 3)) if degree else method
    testing.assert_correctly_rounded(
        function, operation, format, rounding=mode, degree=degree, specials=True, max_examples=15
    )
