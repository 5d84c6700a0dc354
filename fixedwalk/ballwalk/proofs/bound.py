"""The proved bound on the distance between a ball walk on a machine and the ideal walk."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import gmpy2
from gmpy2 import mpfr

from fixedwalk.ballwalk.proofs.onestep import StepAnalysis, StepBound, setup_or_reason
from fixedwalk.ballwalk.proofs.proposal import ProposalBound
from fixedwalk.ballwalk.proofs.roundoff import MARGIN, Real, rounded_up, working_context
from fixedwalk.ballwalk.proofs.whole_run import RunBound, evenness_fault, last_draw_bound, run_bound
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.support.checks import check_count, check_flag, check_real
from fixedwalk.support.results import Result

__all__ = ["ProvedBound", "RowBound", "RunProofs", "SamplerBound", "proved_bound"]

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
    notes
        How the body was read, and what of it is taken on trust.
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
    notes: tuple[str, ...] = ()


def _chance(value: Real) -> float:
    return min(rounded_up(value), 1.0)


def _row_bound(analysis: StepAnalysis, row: str, lam: float) -> RowBound:
    error, failure = analysis.bound(row, 1 / mpfr(lam)).rows[row]
    delta = _chance(max(error / lam, failure))
    return RowBound(lam, delta, error=rounded_up(error), failure=_chance(failure))


def _sampler_bound(name: str, *figures: Real) -> SamplerBound:
    return SamplerBound(name, *(rounded_up(figure) if figure else 0.0 for figure in figures))


def _ranked_shares(setup: Setup, step: StepBound) -> tuple[str, dict[str, float]]:
    """Return the largest cause of parting in words, and the share of each that has over 10⁻⁴, largest first."""
    # An infinite share must not turn the others into NaN.
    sizes = {cause: min(size, mpfr(2) ** 64) for cause, size in step.shares.items() if size}
    total = sum(sizes.values())
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
    shares = {cause.in_words(setup): float(sizes[cause] / total) for cause in ranked if sizes[cause] > total / 1e4}
    return ranked[0].in_words(setup), shares


class RunProofs:
    """What the three theorems say of one run. Each is worked out only if its hypotheses hold, and it is asked for."""

    def __init__(self, walk: Any, machine: Machine, steps: int, lam: float | None, any_start: bool) -> None:
        self._steps = steps
        #: The analysis behind the ``rows`` theorem, and the proposal behind each other one that holds.
        self._analysis: StepAnalysis | None = None
        self._proposals: dict[str, ProposalBound] = {}
        if isinstance(setup := setup_or_reason(walk, machine), str):
            self._outline = ProvedBound(steps=steps, lam=lam, reason=setup)
            return

        self._lam = lam or setup.walk.lam
        with working_context():
            analysis = StepAnalysis.of(setup)
            reason = analysis.obstacle(any_start)
        not_covered = {} if reason else self._cover(analysis, any_start)
        self._outline = ProvedBound(
            steps=steps,
            lam=self._lam,
            reason=reason,
            not_covered=not_covered,
            notes=walk.body.notes,
            **setup.describe(),
        )

    def _cover(self, analysis: StepAnalysis, any_start: bool) -> dict[str, str]:
        """Admit the theorems that hold, and return a failed hypothesis of each other."""
        self._analysis = analysis
        if isinstance(proposal := ProposalBound.of(analysis.setup), str):
            return {"body": proposal, "cube": proposal}
        self._proposals["body"] = proposal
        if fault := "the bound is to hold from any start" if any_start else evenness_fault(proposal):
            return {"cube": fault}
        self._proposals["cube"] = proposal
        return {}

    def _by_rows(self) -> float:
        if self._analysis is None:
            return math.inf
        with working_context():
            return rounded_up(self._analysis.whole_run(self._steps, self._lam)[1])

    def _by(self, theorem: str, wanted: float | None = None) -> RunBound:
        return run_bound(theorem, self._proposals[theorem], self._steps, self._lam, wanted)

    def rank(self) -> float:
        """Return the least distance, but not capped at 1, so that vacuous bounds can be compared too."""
        return min(
            [self._by_rows(), *(bound.distance for bound in map(self._by, self._proposals) if bound.distance < 1)]
        )

    def is_within(self, epsilon: float) -> bool:
        """Tell whether `bound` is within `epsilon`, for a fraction of the work."""
        others = (self._by(theorem, epsilon).distance for theorem in reversed(self._proposals))
        return self._by_rows() <= epsilon or any(distance <= epsilon for distance in others)

    def last_draw(self) -> float | None:
        """Bound the distance of the last draw from the uniform law, if the ``cube`` theorem holds."""
        proposal = self._proposals.get("cube")
        return None if proposal is None else last_draw_bound(proposal, self._steps, self._lam)

    def bound(self) -> ProvedBound:
        """Return all that is proved."""
        if (analysis := self._analysis) is None:
            return self._outline
        setup = analysis.setup
        with working_context():
            step, distance = analysis.whole_run(self._steps, self._lam)
            error, failure = step.rows["Y"]
            cause, shares = _ranked_shares(setup, step)
            log2_distance = float(gmpy2.log2(distance)) + 2 * MARGIN
            one_step: dict[str, Any] = {
                "parting": _chance(failure + error * setup.walk.lipschitz),
                "error": rounded_up(error),
                "rows": {row: _row_bound(analysis, row, row_lam) for row, row_lam in setup.row_lams.items()},
                "normal": _sampler_bound(setup.normal.name, *step.normal),
                "uniform": _sampler_bound(setup.uniform.name, *step.uniform, step.cutoff),
            }
            bounds = {"rows": RunBound(_chance(distance), {})}

        bounds |= {theorem: self._by(theorem) for theorem in self._proposals}
        theorem = min(bounds, key=lambda name: bounds[name].distance)
        distance, terms = bounds[theorem]
        ranked = sorted(filter(terms.get, terms), key=terms.__getitem__, reverse=True)
        if theorem != "rows":
            cause = _TERM_WORDS[ranked[0]]
            log2_distance = math.log2(distance) + MARGIN
        return dataclasses.replace(
            self._outline,
            distance=distance,
            log2_distance=min(log2_distance, 0.0),
            reason=f"the bound is vacuous, mostly from {cause}" if distance == 1 else None,
            theorem=theorem,
            distances={name: bound.distance for name, bound in bounds.items()},
            cause=cause,
            terms={name: rounded_up(terms[name]) for name in ranked},
            last_draw=self.last_draw(),
            shares=shares,
            **one_step,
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
        Give a bound that holds from every state that the machine can reach. That leaves out the ``cube`` theorem, which
        rests on the walk's own start, and any membership format, which may accept a point outside the body.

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
    machine = check_machine(machine)
    steps = check_count("steps", steps)
    lam = None if lam is None else check_real("lam", lam, above=0)
    any_start = check_flag("any_start", any_start)
    return RunProofs(walk, machine, steps, lam, any_start).bound()
