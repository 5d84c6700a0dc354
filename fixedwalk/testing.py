"""Assertions for tests of code that computes in finite precision.

Each is seeded, so it gives the same verdict on every run. A failure is an ``AssertionError`` that shows the smallest
case found and how to reproduce it. Searching for cases needs Hypothesis; checking given `cases` does not.
"""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import math
import random
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpq

from fixedwalk.arithmetic.boundaries import BINARY, OPERATIONS, values_of
from fixedwalk.arithmetic.carriers import exact_array
from fixedwalk.arithmetic.formats import Format, parse_format
from fixedwalk.arithmetic.rounding import Rounding, make_rounding
from fixedwalk.arithmetic.wide import Number, WideRounder, enclosure, exact_number, own_settings
from fixedwalk.support.checks import check_choice, check_count, check_real, seed_from, shown
from fixedwalk.support.errors import InputError

if TYPE_CHECKING:
    from fixedwalk.audits.result import Audit
    from fixedwalk.chains.ballwalk import BallWalk
    from fixedwalk.chains.machine import Machine
    from fixedwalk.experiments.couple import Coupling

__all__ = [
    "assert_correctly_rounded",
    "assert_passes_audit",
    "assert_stays_close",
    "assert_step_matches",
    "assert_within_ulps",
]

Case: TypeAlias = tuple[Any, ...]
#: Says what is wrong in a case: nothing if the text is empty, and None if the case has no right answer.
Judge: TypeAlias = Callable[[Case], str | None]

_STEP_ROWS = ("R", "S", "W", "Y")


def _spelled(value: Any) -> str:
    """Write numbers, and lists of them, as Python that gives them back exactly."""
    if isinstance(value, list | tuple | np.ndarray):
        inner = ", ".join(map(_spelled, value))
        return f"({inner}{',' * (len(value) == 1)})" if isinstance(value, tuple) else f"[{inner}]"
    if type(value) is int:
        return repr(value) if abs(value) < 2**200 else hex(value)
    number = exact_number(value)
    if not gmpy2.is_finite(number):
        return f"float('{number}')"
    if not number or (
        2.0**-1074 <= abs(number) < 2**1024 - 2**970 and float(number) == number and type(value) is not Fraction
    ):
        return repr(float(number)) if number or type(value) is not Fraction else "Fraction(0)"
    return "Fraction({}, {})".format(*(_spelled(int(part)) for part in number.as_integer_ratio()))


def _identical(a: Number, b: Number, signed_zeros: bool = True) -> bool:
    if gmpy2.is_nan(a) or gmpy2.is_nan(b):
        return bool(gmpy2.is_nan(a) and gmpy2.is_nan(b))
    return bool(a == b and (a or not signed_zeros or gmpy2.is_signed(a) == gmpy2.is_signed(b)))


def _name(function: Any) -> str:
    if not callable(function):
        raise InputError(f"{shown(function)} is no function; give the function to test as the first argument.")
    return str(getattr(function, "__name__", "function"))


def _check(
    judge: Judge, cases: Iterable[Any] | None, strategy: Callable[[Any], Any], max_examples: int, rng: Any
) -> None:
    """Judge the given cases, or else search for the smallest that fails. `strategy` takes the strategies' module."""
    __tracebackhide__ = True
    judged, failures = 0, {}

    def fails(case: Case) -> bool:
        nonlocal judged
        complaint = judge(case)
        judged += complaint is not None
        if complaint:
            # Hypothesis runs the smallest case last.
            failures.update(last=f"{complaint}\nTo reproduce it, repeat the call with cases=[{_spelled(case)}]")
        return bool(complaint)

    if cases is not None:
        any(fails(tuple(case) if isinstance(case, tuple | list | np.ndarray) else (case,)) for case in cases)
    else:
        drawn = strategy(importlib.import_module("fixedwalk.strategies"))
        from hypothesis import Phase, errors, find, settings

        count, seeded = check_count("max_examples", max_examples), random.Random(seed_from(rng))
        plan = settings(max_examples=count, database=None, deadline=None, phases=[Phase.generate, Phase.shrink])
        try:
            find(drawn, fails, settings=plan, random=seeded)
        except errors.NoSuchExample:
            pass
        except errors.Flaky:
            if not failures:
                raise
            failures["last"] += "\nThe function does not always give the same result for this case."
    if failures:
        raise AssertionError(failures["last"])
    if not judged:
        raise InputError("no case has a right answer, so nothing was checked; give cases in the operation's domain.")


@dataclasses.dataclass(frozen=True)
class _Subject:
    """A user's function of numbers, and the operation that it stands for."""

    function: Callable[..., Any]
    operation: str | Callable[..., Any]
    rule: Rounding
    degree: int | None

    def __post_init__(self) -> None:
        _name(self.function)
        if not callable(self.operation):
            check_choice("operation", self.operation, OPERATIONS)
        if self.operation == "root" or self.degree is not None:
            check_count("degree", self.degree, most=2**20 if self.operation == "root" else 0)

    def strategy(self, strategies: Any, inputs: Any, specials: bool) -> Any:
        if not callable(self.operation):
            return strategies.operands(
                self.operation, self.rule.format, inputs=inputs, degree=self.degree, specials=specials
            )
        parameters = inspect.signature(self.operation).parameters.values()
        values = strategies.from_format(inputs or self.rule.format)
        return strategies.st.tuples(*(values for parameter in parameters if parameter.default is parameter.empty))

    def exactly(self, case: Case) -> tuple[str, tuple[Any, ...]] | None:
        """Return a case as an operation of `WideRounder` and its operands, or None if it is outside the domain."""
        numbers = tuple(map(exact_number, case))
        if not callable(self.operation):
            if len(case) != (count := 1 + (self.operation in BINARY)):
                raise InputError(f"the case {shown(case)} does not suit {self.operation}; give {count} numbers each.")
            name = "convert" if self.operation == "quantize" else self.operation
            return name, (*numbers, self.degree) if self.degree else numbers
        try:
            return "convert", (
                exact_number(self.operation(*(Fraction(*map(int, x.as_integer_ratio())) for x in numbers))),
            )
        except ZeroDivisionError:
            return None

    def judge(self, compare: Callable[[Number, list[Number], str, tuple[Any, ...]], str]) -> Judge:
        """Make a judge from a comparison of what the function gave with the correctly rounded results."""
        # A stochastic result may be either neighbour.
        words = (0, 2**32 - 1) if self.rule.stochastic else (0,)

        def judge(case: Case) -> str | None:
            if (problem := self.exactly(case)) is None:
                return None
            rounder, call = WideRounder(self.rule), f"{_name(self.function)}({', '.join(map(_spelled, case))})"
            try:
                expected = [own_settings(rounder.apply)(*problem, word) for word in words]
            except InputError:
                return None
            raising = rounder.overflows if self.rule.overflow == "raise" else 0
            try:
                got = self.function(*case)
            except Exception as error:
                return "" if raising and isinstance(error, ArithmeticError) else f"{call} raised {error!r}."
            try:
                number = exact_number(got[()] if isinstance(got, np.ndarray) else got)
            except InputError:
                return f"{call} gave {shown(got)}, which is not a real number."
            complaint = (
                "it overflows, so it must raise"
                if raising == len(words)
                else own_settings(compare)(number, expected, *problem)
            )
            return complaint and f"{call} gave {_spelled(number)}, but {complaint}."

        return judge


def assert_correctly_rounded(
    function: Callable[..., Any],
    operation: str | Callable[..., Any],
    format: str | Format,
    *,
    rounding: str = "nearest-even",
    overflow: str | None = None,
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
    rounding, overflow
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
    >>> assert_correctly_rounded(math.sqrt, "sqrt", "float64", max_examples=50)
    >>> assert_correctly_rounded(math.floor, "quantize", "Q8.0", cases=[1.25, 1.5])
    Traceback (most recent call last):
    AssertionError: floor(1.5) gave 1.0, but nearest-even rounding into Q8.0 gives 2.0.
    To reproduce it, repeat the call with cases=[(1.5,)]
    """
    __tracebackhide__ = True
    subject = _Subject(function, operation, make_rounding(format, rounding, overflow), degree)
    signs = signed_zeros and not callable(operation) and hasattr(subject.rule.format, "exponent_bits")

    def compare(got: Number, expected: list[Number], *_: Any) -> str:
        if any(_identical(got, value, signs) for value in expected):
            return ""
        return f"{rounding} rounding into {subject.rule.format} gives {' or '.join(dict.fromkeys(map(_spelled, expected)))}"

    _check(subject.judge(compare), cases, lambda module: subject.strategy(module, inputs, specials), max_examples, rng)


def assert_within_ulps(
    function: Callable[..., Any],
    operation: str | Callable[..., Any],
    format: str | Format,
    *,
    ulps: float = 1,
    overflow: str | None = None,
    inputs: str | Format | None = None,
    degree: int | None = None,
    specials: bool = False,
    cases: Iterable[Any] | None = None,
    max_examples: int = 500,
    rng: Any = 0,
) -> None:
    """Assert that a function errs by at most `ulps` grid steps, which may be any number from ½ up.

    The error is from the exact result, in steps of that result's binade, and is compared exactly. The result
    rounded to nearest always passes, which settles overflow and special values. The other arguments are those of
    `assert_correctly_rounded`.

    Examples
    --------
    >>> assert_within_ulps(lambda a, b: a * (1 / b), "div", "float64", ulps=1.5, cases=[(3.0, 10.0)])
    """
    __tracebackhide__ = True
    subject = _Subject(function, operation, make_rounding(format, overflow=overflow), degree)
    allowed, values = (
        mpq(check_real("ulps", ulps, above=0.5, below=2.0**60, closed=True)),
        values_of(parse_format(format)),
    )

    def compare(got: Number, expected: list[Number], name: str, operands: tuple[Any, ...]) -> str:
        if _identical(got, expected[0], signed_zeros=False):
            return ""
        ends = enclosure(name, operands, values.format.precision + 128)
        nearest = f"the nearest value of {values.format} is {_spelled(expected[0])}"
        if not all(abs(x) < values.largest * 2**64 for x in (got, *ends)):
            return nearest
        # Only the sign of a result far below the least step matters.
        ends = tuple(mpq(x) if abs(x) > values.least / 2**128 else gmpy2.sign(x) * values.least / 2**128 for x in ends)
        error = max(abs(mpq(got) - x) for x in ends) / values.step(min(ends, key=abs))
        return (
            "" if error <= allowed else f"{nearest}: the error is {gmpy2.mpfr(error):.6g} ulps, and {ulps} is allowed"
        )

    _check(subject.judge(compare), cases, lambda module: subject.strategy(module, inputs, specials), max_examples, rng)


def _step_cases(strategies: Any, walk: BallWalk, machine: Machine, formats: Mapping[str, Any]) -> Any:
    """Generate (x, normals, uniform), and a seed if rounding is stochastic. Many steps end at the boundary."""
    from fixedwalk.chains.step import step

    st, body, grid = strategies.st, walk.body, values_of(formats["Y"])
    normals = st.tuples(*[strategies.from_format(formats["Phi"], min_value=-6, max_value=6)] * walk.dimension)
    uniforms = strategies.from_format(formats["U"], min_value=0, max_value=1)
    inside, edge = (points(body, formats["Y"]) for points in (strategies.inside_points, strategies.boundary_points))
    seeds = st.tuples(*[st.integers(0, 2**32)] * (machine.rounding == "stochastic"))
    lenient = dataclasses.replace(machine, overflow="saturate")

    def built(x: Any, phi: Case, u: Any, end: Any, seed: Case) -> Case:
        if end is not None:
            move = exact_array(step(walk, lenient, x, phi, u, rng=0).W)
            start = [grid.near(mpq(y) - mpq(w)) for y, w in zip(end, move, strict=True)]
            x = [*map(grid.plain, start)] if body.contains(start) else x
        return (np.asarray(x).tolist(), list(phi), u, *seed)

    return st.builds(built, inside, normals, uniforms, st.none() | edge, seeds)


def _rows_of(returned: Any) -> dict[str, Any]:
    if isinstance(returned, Mapping):
        return dict(returned)
    return {row: getattr(returned, row) for row in _STEP_ROWS if hasattr(returned, row)} or {"Y": returned}


def assert_step_matches(
    implementation: Callable[..., Any],
    walk: BallWalk,
    machine: Machine,
    *,
    cases: Iterable[Any] | None = None,
    max_examples: int = 300,
    rng: Any = 0,
) -> None:
    """Assert that an implementation of the ball walk's step gives the same bits as `fixedwalk.step`.

    It never raises a false alarm. Many of the steps tried end on or beside the body's boundary.

    Parameters
    ----------
    implementation
        ``implementation(x, normals, uniform)`` gets values of the rows' formats. It returns Y, or a mapping or object
        with Y and any of R, S and W; the first row that differs is named. For a void attempt Y is x, and S and W are
        ignored. Under stochastic rounding it also gets ``words``: the ``words_*`` arrays of one trial of a dump.
    cases
        Tuples ``(x, normals, uniform)`` to check in place of a search, with a seed for the words if there are any.
    """
    __tracebackhide__ = True
    from fixedwalk.chains.ballwalk import BallWalk
    from fixedwalk.chains.machine import check_machine
    from fixedwalk.chains.proposals import SITES
    from fixedwalk.chains.setup import Setup
    from fixedwalk.chains.step import step
    from fixedwalk.support.errors import FormatOverflowError

    if not isinstance(walk, BallWalk):
        raise InputError(f"walk={shown(walk)} is no BallWalk; give one like BallWalk(cube(2)).")
    name, machine = _name(implementation), check_machine(machine)
    formats = {row: rule.format for row, rule in Setup(walk, machine).rules.items() if row != "sum"}
    if None in formats.values():
        raise InputError("a row that rounds nothing has no bits to match; give every row of the machine a format.")

    def judge(case: Case) -> str | None:
        x, normals, uniform, *seed = case
        options = {}
        if machine.rounding == "stochastic":
            draws = np.random.default_rng(seed or 0)
            sizes = {site: {"U": 1, "scalars": 3}.get(site, walk.dimension) for site in SITES}
            options["words"] = {
                f"words_{site}": draws.integers(2**32, size=n, dtype=np.uint32) for site, n in sizes.items()
            }
        try:
            ours = step(walk, machine, x, normals, uniform, rng=0, **options)
        except FormatOverflowError:
            return None
        call = f"{name}(x={_spelled(x)}, normals={_spelled(normals)}, uniform={_spelled(uniform)})"
        given = [
            values_of(formats[row]).plain(mpq(v))
            for row in ("Y", "Phi", "U")
            for v in np.ravel(getattr(ours, "x" if row == "Y" else row))
        ]
        n = walk.dimension
        try:
            theirs = _rows_of(implementation(np.array(given[:n]), np.array(given[n:-1]), given[-1], **options))
        except Exception as error:
            return f"{call} raised {error!r}."
        if "Y" not in theirs or set(theirs) - set(_STEP_ROWS):
            raise InputError(f"{name} returned the rows {shown(list(theirs))}; return Y, and any of R, S and W.")
        for row in [row for row in _STEP_ROWS if row in theirs and not (ours.void and row in "SW")]:
            got, expected = (exact_array(values).ravel() for values in (theirs[row], getattr(ours, row)))
            signs = hasattr(formats[row], "exponent_bits")
            if len(got) != len(expected) or not all(
                _identical(a, b, signs) for a, b in zip(got, expected, strict=True)
            ):
                fate = "void" if ours.void else "accepted" if ours.accepted else "rejected"
                return f"{call} gave {row} = {_spelled(got)}, but in {formats[row]} it is {_spelled(expected)} (the step is {fate})."
        return ""

    _check(judge, cases, lambda module: _step_cases(module, walk, machine, formats), max_examples, rng)


def assert_passes_audit(
    source: Any, law: str | None = None, *, false_alarm: float = 1e-6, rng: Any = 0, **options: Any
) -> Audit:
    """Assert that `fixedwalk.audit` finds no flaw in a source of random numbers, and return the audit.

    A perfect source fails with probability at most `false_alarm`; seed the source, and the verdict never changes.
    Too little data fails too. A source that is only ``coarse`` passes, unless it lacks the `min_bits` given.
    Finding no flaw does not show that the source is good enough for a long run. The arguments are those of the audit.

    Examples
    --------
    >>> assert_passes_audit(np.random.default_rng(0).standard_normal(20_000), "normal").verdict
    'clean'
    """
    __tracebackhide__ = True
    from fixedwalk.audits.api import audit

    found = audit(source, law, false_alarm=false_alarm, rng=rng, **options)
    if found.passed and found.verdict != "too-little-data":
        return found
    lines = [f"- {finding.message}" for finding in found.findings]
    if not found.enough_bits:
        lines.append(f"- {found.effective_bits or 0:.1f} effective bits, and min_bits={found.min_bits:g}")
    settings = {"law": found.law, **options, "false_alarm": false_alarm, "rng": found.seed}
    raise AssertionError(
        "\n".join(
            [
                f"{found.source} fails the audit of {found.samples:,} values, with the verdict {found.verdict}.",
                *lines,
                f"A perfect source gets a finding with probability at most {false_alarm:g}.",
                f"To reproduce it, seed the source as before and call fw.audit(source, {_keywords(settings)})",
            ]
        )
    )


def _keywords(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in settings.items())


def _sample_sizes(epsilon: float, false_alarm: float) -> tuple[list[int], float]:
    """Plan runs of growing size, and the error rate of each. The last tells a share of ε/2 from one of ε."""
    from scipy.stats import binom

    # Each run can err in either direction, and six sizes span every plan.
    rate = false_alarm / 6
    sizes = [math.ceil(math.log(rate) / math.log1p(-epsilon)) + 1]
    last = sizes[0]
    while binom.sf(binom.ppf(rate, last, epsilon) - 1, last, epsilon / 2) > rate:
        last += last // 8 + 1
    while 3 * sizes[-1] < last and len(sizes) < 5:
        sizes.append(3 * sizes[-1])
    return [*sizes, last], rate


def assert_stays_close(
    chain: Any,
    machine: Machine,
    *,
    epsilon: float,
    steps: int,
    whole_run: bool = True,
    false_alarm: float = 1e-6,
    rng: Any = 0,
    **options: Any,
) -> Coupling:
    """Assert that a chain on a machine stays within ε of its ideal twin, and return the run that shows it.

    It passes once the upper confidence limit of `fixedwalk.couple` is at most ε. That takes from 16/ε pairs, if none
    strays, to about 400/ε. Let p be the chance that a pair parts or strays beyond λε. If p > ε it passes, and if
    p ≤ ε/2 it fails, with probability at most `false_alarm`. A coupling bounds the error from above only, so a failure
    means that closeness was not shown, not that the chain's law is wrong.

    Parameters
    ----------
    chain
        A `BallWalk` or a `Chain`.
    whole_run
        Whether to bound whole paths, or only the state after the last step.
    options
        `lam`, `coupling`, `reference` and `workers`, for `couple`.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> assert_stays_close(fw.BallWalk(fw.cube(4)), fw.Machine(bits=24), epsilon=0.05, steps=20).parted_share
    0.0
    """
    __tracebackhide__ = True
    from scipy.stats import binom

    from fixedwalk.experiments.couple import couple

    epsilon = check_real("epsilon", epsilon, above=0, below=1)
    false_alarm = check_real("false_alarm", false_alarm, above=1e-12, below=0.5, closed=True)
    if taken := options.keys() & {"chains", "confidence"}:
        raise InputError(f"{taken.pop()} follows from epsilon and false_alarm; leave it out.")
    sizes, rate = _sample_sizes(epsilon, false_alarm)
    settings = {"steps": check_count("steps", steps), "confidence": 1 - rate, "rng": seed_from(rng), **options}
    for size in sizes:
        run = couple(chain, machine, chains=size, **settings)
        estimate, limit = (run.whole_run, run.whole_run_upper) if whole_run else (run.distance, run.distance_upper)
        if limit <= epsilon:
            return run
        strayed = ~(run.distances.astype(np.float64) <= run.lam * epsilon) | (whole_run & (run.parted_at > 0))
        if binom.sf(strayed.sum() - 1, size, epsilon) <= rate:
            break
    lines = [
        f"The chain is not shown to stay within {epsilon:g} for {steps:,} steps: the Ky Fan distance measured over "
        f"{size:,} pairs is {estimate:.3g}, with upper limit {limit:.3g} (λ = {run.lam:.3g}).",
        *([f"The chain is frozen: {run.cause}"] if run.frozen else []),
    ]
    if run.parted_share:
        first = int(np.argmin(np.where(run.parted_at > 0, run.parted_at, np.inf)))
        causes = ", ".join(f"{cause} {count:,}" for cause, count in run.parted.items() if count)
        lines.append(f"Pair {first} parted first, at step {run.parted_at[first]:,}. Partings by cause: {causes}.")
    lines += [
        f"If pairs stray with chance at most {epsilon / 2:g}, this happens with probability at most {false_alarm:g}. "
        "A coupling bounds the error from above only.",
        f"To reproduce it, call fw.couple(chain, machine, chains={size}, {_keywords(settings)})",
    ]
    raise AssertionError("\n".join(lines))
