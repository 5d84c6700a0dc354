"""Assertions on how one operation rounds."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import gmpy2
from gmpy2 import mpq

from fixedwalk.arithmetic.boundaries import Values, values_of
from fixedwalk.arithmetic.formats import FloatFormat, Format
from fixedwalk.arithmetic.rounding import make_rounding
from fixedwalk.arithmetic.wide.numbers import Number
from fixedwalk.arithmetic.wide.truncation import enclosure
from fixedwalk.support.checks import check_real
from fixedwalk.testing.equality import identical
from fixedwalk.testing.search import check_cases
from fixedwalk.testing.spelling import spelled
from fixedwalk.testing.subject import TestedChain

__all__ = ["assert_correctly_rounded", "assert_within_ulps"]


def assert_correctly_rounded(
    function: Callable[..., Any],
    operation: str | Callable[..., Any],
    format: str | Format,
    *,
    rounding: str | None = None,
    overflow: str | None = None,
    subnormals: str = "keep",
    inputs: str | Format | None = None,
    degree: int | None = None,
    specials: bool = False,
    signed_zeros: bool = True,
    cases: Iterable[Any] | None = None,
    max_examples: int = 500,
    rng: Any = 0,
) -> None:
    """Assert that a function gives an operation's exact result, rounded once into a format.

    It never raises a false alarm. Passing means that a search among hard cases found no fault, and is no proof.

    Parameters
    ----------
    function
        Takes one number for each operand: floats, or Fractions where their format does not fit a float64.
    operation
        A name as in `strategies.boundary_operands`, or a function that computes the exact result from Fractions.
    rounding, overflow, subnormals
        As in `Arithmetic`. A ``stochastic`` result may be either neighbour, and its odds are not tested.
        Under ``raise``, the function must raise an ``ArithmeticError`` when it overflows.
    inputs, degree, specials
        As in `strategies.operands`.
    signed_zeros
        Whether a zero in floating point must have the right sign.
    cases
        Tuples of operands to check, in place of a search.

    Examples
    --------
    >>> import math
    >>> assert_correctly_rounded(math.sqrt, "sqrt", "float64", max_examples=50)
    >>> assert_correctly_rounded(math.floor, "quantize", "Q8.0", cases=[1.25, 1.5])
    Traceback (most recent call last):
    AssertionError: floor(1.5) gave 1.0, but nearest-even rounding into Q8.0 gives 2.0.
    To reproduce it, repeat the call with cases=[(1.5,)]
    """
    __tracebackhide__ = True
    rule = make_rounding(format, rounding, overflow, subnormals=subnormals)
    subject = TestedChain(function, operation, rule, inputs, degree)
    signs = signed_zeros and not callable(operation) and isinstance(subject.format, FloatFormat)

    def compare(got: Number, expected: list[Number], *_: Any) -> str:
        if any(identical(got, value, signs) for value in expected):
            return ""
        answers = " or ".join(dict.fromkeys(map(spelled, expected)))
        return f"{rule.mode} rounding into {subject.format}{' with flushing' * rule.flush} gives {answers}"

    check_cases(partial(subject.judge, compare), cases, partial(subject.strategy, specials), max_examples, rng)


def _error_in_ulps(got: Number, ends: Iterable[Number], values: Values) -> Number:
    """Return the most that `got` can be from a result between `ends`, in steps of that result's binade."""
    # Only the sign of a result far below the least step matters.
    tiny = values.least / 2**128
    exact = [mpq(x) if abs(x) > tiny else gmpy2.sign(x) * tiny for x in ends]
    return max(abs(mpq(got) - x) for x in exact) / values.step(min(exact, key=abs))


def _wrapped_near(got: Number, name: str, operands: tuple[Any, ...], values: Values) -> tuple[Number, Number]:
    """Enclose a result beyond a fixed-point range, moved by whole turns of that range to lie nearest to `got`."""
    size = gmpy2.get_exp(enclosure(name, operands, 8)[0])
    lower, upper = map(mpq, enclosure(name, operands, max(size - values.format.least_exponent, 0) + 128))
    period = values.largest - values.lowest + values.least
    shift = round((lower - mpq(got)) / period) * period
    return lower - shift, upper - shift


def assert_within_ulps(
    function: Callable[..., Any],
    operation: str | Callable[..., Any],
    format: str | Format,
    *,
    ulps: float = 1,
    overflow: str | None = None,
    subnormals: str = "keep",
    inputs: str | Format | None = None,
    degree: int | None = None,
    specials: bool = False,
    cases: Iterable[Any] | None = None,
    max_examples: int = 500,
    rng: Any = 0,
) -> None:
    """Assert that a function errs by at most `ulps` grid steps, which may be any number from ½ up.

    The error is from the exact result, in steps of that result's binade, and is compared exactly. The result
    rounded to nearest always passes, which settles overflow and special values. Where a result wraps, the error is
    measured after wrapping. The other arguments are those of `assert_correctly_rounded`.

    Examples
    --------
    >>> assert_within_ulps(lambda a, b: a * (1 / b), "div", "float64", ulps=1.5, cases=[(3.0, 10.0)])
    """
    __tracebackhide__ = True
    rule = replace(make_rounding(format, overflow=overflow, subnormals=subnormals), mode="nearest-even")
    subject = TestedChain(function, operation, rule, inputs, degree)
    allowed = mpq(check_real("ulps", ulps, above=0.5, below=2.0**60, closed=True))
    values = values_of(subject.format)

    def compare(got: Number, expected: list[Number], name: str, operands: tuple[Any, ...]) -> str:
        if identical(got, expected[0], signed_zeros=False):
            return ""
        ends = enclosure(name, operands, values.format.precision + 128)
        wraps = subject.rule.overflow == "wrap" and not values.lowest <= ends[0] <= values.largest
        if wraps and values.lowest <= got <= values.largest:
            ends = _wrapped_near(got, name, operands, values)
        nearest = f"the nearest value of {values.format} is {spelled(expected[0])}"
        if not all(abs(x) < values.largest * 2**64 for x in (got, *ends)):
            return nearest
        error = _error_in_ulps(got, ends, values)
        if error <= allowed:
            return ""
        return f"{nearest}: the error is {float(min(error, 1e300)):.6g} ulps, over the limit of {ulps}"

    check_cases(partial(subject.judge, compare), cases, partial(subject.strategy, specials), max_examples, rng)
