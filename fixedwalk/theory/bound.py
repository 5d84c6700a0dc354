"""The proved bound on the ball walk's error, the width that it certifies, and the failures too rare to count."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import gmpy2
from gmpy2 import mpfr

from fixedwalk.arithmetic.formats import MAX_BITS, FixedFormat, FloatFormat
from fixedwalk.chains.ball.setup import Setup
from fixedwalk.chains.ball.walk import BallWalk
from fixedwalk.chains.machine import Machine, check_machine
from fixedwalk.samplers.streams import MAX_ATTEMPTS
from fixedwalk.support.checks import check_count, check_flag, check_real
from fixedwalk.support.errors import FormatOverflowError
from fixedwalk.support.results import Result
from fixedwalk.theory.accuracy import Profile, profile_of
from fixedwalk.theory.onestep import Analysis, StepBound
from fixedwalk.theory.proposal import Proposal
from fixedwalk.theory.rare import follows_width, normal_partings, uniform_partings
from fixedwalk.theory.roundoff import MARGIN, Real, rounded_up, working_context
from fixedwalk.theory.scope import WIDEST
from fixedwalk.theory.whole_run import RunBound, body_bound, cube_bound, evenness_fault, last_draw_bound

__all__ = [
    "ProvedBits",
    "ProvedBound",
    "RareFailures",
    "RowBound",
    "SamplerBound",
    "proved_bits",
    "proved_bound",
    "rare_failures",
]

#: The terms of the ``body`` and ``cube`` theorems, in words.
_TERM_WORDS = {
    "void": "attempts that only one side may void",
    "tail": "the normal sampler's outermost cells",
    "far": "the samplers' largest errors",
    "move": "the offset between the two sides",
    "band": "proposals near the boundary",
    "mirror": "the samplers' usual errors",
    "offset": "the offset that rounding leaves",
    "entropy": "steering away the offset that rounding leaves",
    "verdict": "proposals near a face",
    "bias": "the bias of stochastic rounding",
    "overflow": "overflow",
}


@dataclass(frozen=True)
class RowBound:
    """A row is within `error` of the ideal one except with probability `failure`, so its K_λ is at most `delta`."""

    lam: float
    delta: float
    error: float
    failure: float


@dataclass(frozen=True)
class SamplerBound:
    """Before its row rounds it, a value is within `error` of the ideal one except with probability `failure`.

    Box-Muller's figures are for a pair of values. The proof also gives up on a uniform below `cutoff`.
    """

    name: str
    error: float
    failure: float
    cutoff: float | None = None


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ProvedBound(Result):
    """What is proved about a ball walk on a machine. Figures are rounded up, and never to zero.

    Attributes
    ----------
    distance, log2_distance
        A bound on the Prohorov distance, with parameter `lam`, between the implemented and the ideal path of `steps`
        steps from the walk's start. It is 1 if no proof shows anything, and None if the assumptions of all fail.
    reason
        Why the distance is None or 1. Otherwise None.
    theorem, distances, not_covered
        The theorem that gives `distance`: ``rows``, ``body`` or ``cube``. Then the distance by each theorem whose
        hypotheses hold, and for each other one a hypothesis that fails.
    cause, terms
        The largest term of the bound, in words; and each term, unless the theorem is ``rows``.
    last_draw
        A bound on the distance of the last draw alone from the uniform law, where the ``cube`` theorem holds.
    parting, error
        Under the mirror coupling, a pair that is together parts at its next step with at most this probability, and
        otherwise ends the step at most `error` apart.
    rows
        `RowBound` by row name, for one step from a common state, at the λ that `trace` uses. Empty without a bound.
    normal, uniform
        What `parting` and `error` take the samplers to achieve.
    shares
        An estimate of the share of `parting` that each cause accounts for, largest first.
    """

    view: ClassVar[str] = "bound"

    steps: int
    lam: float | None
    distance: float | None = None
    log2_distance: float | None = None
    reason: str | None = None
    theorem: str | None = None
    distances: Mapping[str, float] = field(default_factory=dict)
    not_covered: Mapping[str, str] = field(default_factory=dict)
    cause: str | None = None
    terms: Mapping[str, float] = field(default_factory=dict)
    last_draw: float | None = None
    parting: float | None = None
    error: float | None = None
    rows: Mapping[str, RowBound] = field(default_factory=dict)
    normal: SamplerBound | None = None
    uniform: SamplerBound | None = None
    shares: Mapping[str, float] = field(default_factory=dict)
    walk: Mapping[str, Any] | None = None
    machine: Mapping[str, Any] | None = None


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ProvedBits(Result):
    """The least width that is proved to keep a run within `epsilon`.

    Attributes
    ----------
    bits, reason
        The width, or None and the reason why no width is proved.
    bound
        The bound at that width, or else the best one found. Its `theorem` says which proof it is.
    last_draw_bits
        The least width that is proved to keep the last draw alone within `epsilon` of the uniform law, or None.
    """

    view: ClassVar[str] = "bound"

    bits: int | None
    reason: str | None
    steps: int
    epsilon: float
    bound: ProvedBound
    last_draw_bits: int | None = None


@dataclass(frozen=True)
class RareFailures:
    """An estimate of the chance per step of partings that counting would miss.

    Attributes
    ----------
    rate, cause
        The sum of `terms`, and the largest of them in words, or None if there is none.
    terms
        The chance by cause.
    unknown
        What `rate` leaves out because nothing is known of it, or None.
    """

    rate: float
    cause: str | None
    terms: Mapping[str, float]
    unknown: str | None = None


def _place(setup: Setup, row: str) -> str:
    return f"{'the accumulator' if row == 'sum' else f'row {row}'} ({setup.rules[row].format or 'exact'})"


def _in_words(setup: Setup, cause: str) -> str:
    """Spell out a key of `StepBound.shares`."""
    kind, _, row = cause.partition(" ")
    if kind in ("normal", "uniform"):
        flaw = "coarseness" if follows_width(getattr(setup.machine, kind)) else "flaw"
        return f"the {flaw} of the {kind} sampler {getattr(setup, kind).name}"
    if kind == "membership":
        return f"rounding in the membership test ({setup.machine.membership})"
    if kind == "stall":
        return f"the cap of {MAX_ATTEMPTS} attempts at a step"
    if cause == "rounding R" and setup.rules["sum"] != setup.rules["R"] and setup.rules["sum"].format:
        return f"rounding in {_place(setup, 'R')} and {_place(setup, 'sum')}"
    return f"{kind} in {_place(setup, row)}"


def _bound_to(walk: Any, machine: Machine) -> Setup | str:
    """Bind a walk to a machine, or say why nothing can be proved of them."""
    if not isinstance(walk, BallWalk):
        return "only the ball walk has a proved bound, and this chain is another"
    try:
        return Setup(walk, machine)
    except FormatOverflowError:
        return f"the body's coefficients overflow in the membership test ({machine.membership})"


def _unknown_law(setup: Setup) -> str | None:
    for sampler in (setup.normal, setup.uniform):
        if profile_of(sampler) is None:
            return f"the law of the {sampler.law} sampler, {sampler.name}, is unknown"
    return None


def _analyse(setup: Setup) -> Analysis:
    """Analyse a walk, with a sampler of unknown law taken to be perfect."""
    perfect = Profile.exact()
    return Analysis(setup, profile_of(setup.normal) or perfect, profile_of(setup.uniform) or perfect)


def _possible_overflow(analysis: Analysis) -> str | None:
    if analysis.membership is None:
        return f"overflow is possible in the membership test ({analysis.setup.machine.membership})"
    row = analysis.out_of_range()
    return row and f"overflow is possible in {_place(analysis.setup, row)}"


def _chance(value: Real) -> float:
    return min(rounded_up(value), 1.0)


def _row_bound(step: StepBound, row: str, lam: float) -> RowBound:
    error, failure = step.rows[row]
    return RowBound(lam, _chance(max(error / lam, failure)), rounded_up(error), _chance(failure))


def _whole_run(analysis: Analysis, steps: int, lam: float) -> tuple[StepBound, Real]:
    step = analysis.bound("Y", max(analysis.parting_weight, 1 / (mpfr(lam) * steps)))
    error, failure = step.rows["Y"]
    # The first step starts from a common state, and so needs no mirror.
    mirrors = (steps - 1) * error * analysis.setup.walk.lipschitz if steps > 1 else 0
    return step, max(error / lam, steps * failure + mirrors)


class _Covered(NamedTuple):
    """The proposal for each of the ``body`` and ``cube`` theorems that holds, and a failed hypothesis of each other."""

    proposals: dict[str, Proposal]
    faults: dict[str, str]

    @classmethod
    def of(cls, setup: Setup, any_start: bool) -> _Covered:
        if isinstance(proposal := Proposal.of(setup), str):
            return cls({}, {"body": proposal, "cube": proposal})
        if fault := "the bound is to hold from any start" if any_start else evenness_fault(proposal):
            return cls({"body": proposal}, {"cube": fault})
        return cls({"body": proposal, "cube": proposal}, {})

    def bounds(self, steps: int, lam: float) -> dict[str, RunBound]:
        theorems = {"body": body_bound, "cube": cube_bound}
        return {name: theorems[name](proposal, steps, lam) for name, proposal in self.proposals.items()}

    def last_draw(self, steps: int, lam: float) -> float | None:
        return last_draw_bound(self.proposals["cube"], steps, lam) if "cube" in self.proposals else None


def _bound_by_rows(setup: Setup, steps: int, lam: float) -> ProvedBound:
    """Return what the ``rows`` theorem alone proves."""
    result = functools.partial(ProvedBound, steps=steps, lam=lam, **setup.describe())
    with working_context():
        analysis = _analyse(setup)
        if reason := _unknown_law(setup) or _possible_overflow(analysis):
            return result(reason=reason)
        step, distance = _whole_run(analysis, steps, lam)
        error, failure = step.rows["Y"]
        shares = {name: min(share, mpfr(2) ** 64) for name, share in step.shares.items() if share}
        ranked, total = sorted(shares, key=shares.__getitem__, reverse=True), sum(shares.values())
        cause, vacuous = _in_words(setup, ranked[0]), _chance(distance) == 1
        return result(
            distance=_chance(distance),
            log2_distance=min(float(gmpy2.log2(distance)) + 2 * MARGIN, 0.0),
            reason=f"the bound is vacuous, mostly from {cause}" if vacuous else None,
            theorem="rows",
            cause=cause,
            parting=_chance(failure + error * setup.walk.lipschitz),
            error=rounded_up(error),
            rows={row: _row_bound(analysis.bound(row, 1 / mpfr(at)), row, at) for row, at in setup.row_lams.items()},
            normal=SamplerBound(setup.normal.name, *_sampler_figures(*step.normal)),
            uniform=SamplerBound(setup.uniform.name, *_sampler_figures(*step.uniform, step.cutoff)),
            shares={
                _in_words(setup, name): float(shares[name] / total) for name in ranked if shares[name] > total / 1e4
            },
        )


def proved_bound(
    walk: Any, machine: Machine | None = None, *, steps: int = 1, lam: float | None = None, any_start: bool = False
) -> ProvedBound:
    """Bound the distance between a ball walk on a machine and the ideal walk, with no simulation.

    The bound covers all `steps` draws at once, and is the least that three theorems give where their hypotheses hold.
    It compares with the ideal chain after as many steps from the same start, and not with the stationary law. It
    assumes independent, fair input bits. The chance of overflow is part of it. Where no proof applies, the result
    says why and nothing is raised.

    Parameters
    ----------
    lam
        The λ of the Prohorov distance. By default the walk's own.
    any_start
        Give a bound that holds from every start in the body. Only the ``cube`` theorem rests on the walk's own.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> walk = fw.BallWalk(fw.cube(16))
    >>> bound = fw.proved_bound(walk, fw.Machine(bits=24), steps=1000)
    >>> bound.distance < 0.01, bound.theorem
    (True, 'cube')
    >>> fw.proved_bound(walk, fw.Machine(format="Q1.31")).reason
    'overflow is possible in row R (Q1.31)'
    """
    machine, steps = check_machine(machine), check_count("steps", steps)
    lam = None if lam is None else check_real("lam", lam, above=0)
    any_start = check_flag("any_start", any_start)
    if isinstance(setup := _bound_to(walk, machine), str):
        return ProvedBound(steps=steps, lam=lam, reason=setup)
    lam = lam or setup.walk.lam
    by_rows = _bound_by_rows(setup, steps, lam)
    if by_rows.distance is None:
        return by_rows

    covered = _Covered.of(setup, any_start)
    bounds = covered.bounds(steps, lam)
    distances = {"rows": by_rows.distance, **{name: bound.distance for name, bound in bounds.items()}}
    found = dataclasses.replace(
        by_rows, distances=distances, not_covered=covered.faults, last_draw=covered.last_draw(steps, lam)
    )
    theorem = min(distances, key=distances.__getitem__)
    if theorem == "rows":
        return found
    distance, terms = bounds[theorem]
    ranked = sorted((name for name in terms if terms[name]), key=terms.__getitem__, reverse=True)
    return dataclasses.replace(
        found,
        distance=distance,
        log2_distance=min(math.log2(distance) + MARGIN, 0.0),
        reason=None,
        theorem=theorem,
        cause=_TERM_WORDS[ranked[0]],
        terms={name: rounded_up(terms[name]) for name in ranked},
    )


def _sampler_figures(*figures: Real) -> list[float]:
    return [rounded_up(figure) if figure else 0.0 for figure in figures]


def _widths(machine: Machine) -> list[int]:
    """Return the widths to try first, from the least allowed. Between neighbours, the bound only falls."""
    format = machine.format
    lowest = 2 if isinstance(format, FloatFormat) else 1
    highest = MAX_BITS
    if isinstance(format, FixedFormat):
        lowest, highest = max(1, 2 - format.integer_bits), min(MAX_BITS, MAX_BITS + 1024 - format.integer_bits)
    # A row with a format of its own starts to round once the rest are wider than it is.
    own = [spec for spec in (*machine.rows.values(), machine.accumulator) if spec not in (None, "exact")]
    edges = {spec if isinstance(spec, int) else spec.fraction_bits for spec in own}
    tried = {*(edge + shift for edge in edges for shift in (-1, 0, 1)), 32, 64, 128, WIDEST}
    return [lowest, *sorted(width for width in tried if lowest < width < highest), highest]


def _least_width(widths: list[int], suffices: Callable[[int], bool]) -> int | None:
    """Find the first of `widths` that suffices, and bisect between it and the one before."""
    too_few = widths[0] - 1
    for enough in widths:
        if suffices(enough):
            between = range(too_few + 1, enough)
            return between.start + bisect.bisect_left(between, True, key=suffices)
        too_few = enough
    return None


def proved_bits(
    walk: Any, machine: Machine | None = None, *, steps: int, epsilon: float, any_start: bool = False
) -> ProvedBits:
    """Find the least width w for which `proved_bound` of ``machine.with_width(w)`` is within `epsilon`.

    Rows, samplers and tests with widths of their own keep them, and may rule out every width.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> walk = fw.BallWalk(fw.cube(16))
    >>> found = fw.proved_bits(walk, steps=256, epsilon=0.01)
    >>> found.bits, found.bound.theorem, found.last_draw_bits
    (22, 'cube', 12)
    >>> fw.proved_bits(walk, steps=256, epsilon=0.01, any_start=True).bits
    27
    >>> fw.proved_bits(walk, fw.Machine(normal="clipped:5"), steps=10**9, epsilon=0.01).reason
    'no width is proved, because of the flaw of the normal sampler clipped:5'
    """
    template, steps = check_machine(machine), check_count("steps", steps)
    epsilon = check_real("epsilon", epsilon, above=0, below=1)
    any_start = check_flag("any_start", any_start)

    @functools.cache
    def setup_at(width: int) -> Setup | str:
        return _bound_to(walk, template.with_width(width))

    @functools.cache
    def distance(width: int) -> Real:
        if isinstance(setup := setup_at(width), str):
            return math.inf
        with working_context():
            analysis = _analyse(setup)
            if _unknown_law(setup) or _possible_overflow(analysis):
                return math.inf
            by_rows = rounded_up(_whole_run(analysis, steps, walk.lam)[1])
        others = _Covered.of(setup, any_start).bounds(steps, walk.lam).values()
        return min([by_rows, *(bound.distance for bound in others if bound.distance < 1)])

    def last_draw_suffices(width: int) -> bool:
        if isinstance(setup := setup_at(width), str):
            return False
        bound = _Covered.of(setup, any_start).last_draw(steps, walk.lam)
        return bound is not None and bound <= epsilon

    widths = _widths(template)
    bits = _least_width(widths, lambda width: distance(width) <= epsilon)
    best = min(reversed(widths), key=distance) if bits is None else bits
    bound = proved_bound(walk, template.with_width(best), steps=steps, any_start=any_start)
    reason = bound.reason if bound.distance is None else None
    if bits is None and reason is None:
        # Only the shares name the row or the sampler that more bits do not help.
        reason = f"no width is proved, because of {next(iter(bound.shares), bound.cause)}"
    last_draw_bits = _least_width(widths, last_draw_suffices)
    return ProvedBits(
        bits=bits, reason=reason, steps=steps, epsilon=epsilon, bound=bound, last_draw_bits=last_draw_bits
    )


def rare_failures(walk: Any, machine: Machine | None = None) -> RareFailures:
    """Estimate the chance per step of partings that a count at a narrower width would miss.

    They come from overflow, from the far tails of a sampler that widens with the machine, and from the whole error of
    one that does not. Add the rate to a measured one. It is an estimate and no bound.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> rare = fw.rare_failures(fw.BallWalk(fw.cube(16)), fw.Machine(bits=60, normal="clipped:5"))
    >>> f"{rare.rate:.0e}", rare.cause
    ('8e-07', 'the flaw of the normal sampler clipped:5')
    """
    if isinstance(setup := _bound_to(walk, check_machine(machine)), str):
        return RareFailures(0.0, None, {}, setup)
    with working_context():
        analysis = _analyse(setup)
        chances = {f"overflow {row}": chance for row, chance in analysis.overflow_chances(0).items()}
        for law, estimate in (("normal", normal_partings), ("uniform", uniform_partings)):
            if profile := profile_of(getattr(setup, law)):
                chances[law] = estimate(analysis, profile)
        ranked = sorted(chances, key=chances.__getitem__, reverse=True)
        terms = {_in_words(setup, name): min(float(chances[name]), 1.0) for name in ranked if float(chances[name])}
        unknown = _unknown_law(setup) or _possible_overflow(analysis)
    return RareFailures(min(math.fsum(terms.values()), 1.0), next(iter(terms), None), terms, unknown)
