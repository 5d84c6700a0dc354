"""What an audit returns."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from fixedwalk.audits.distance import DistanceLimits
from fixedwalk.audits.findings import Finding, Floats
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import BULK, Result

if TYPE_CHECKING:
    from fixedwalk.questions.bias.result import Bias

__all__ = ["Audit", "ChainFitness", "Curves", "ExactLaw", "Fitness"]


@dataclass(frozen=True)
class Curves:
    """What the plots show."""

    #: For each edge of the finest bins, the ideal mass below it and the count of values below it.
    masses: Floats
    counts: Floats
    #: Rank correlations of values and of squares, from lag 1.
    correlations: Floats
    #: The first values, and their ideal CDF.
    values: Floats
    uniforms: Floats


@dataclass(frozen=True)
class ExactLaw:
    """Facts from enumerating every input. `distinct_values` is None if there are too many to hold."""

    input_bits: int
    distinct_values: int | None
    impossible_inputs: int


@dataclass(frozen=True)
class Fitness:
    """Whether a source is good enough for a run of the ball walk, with all else exact.

    Attributes
    ----------
    verdict : str
        ``certified``, ``over-budget`` or ``undecided``. Over budget means that the proof cannot cover the
        source, which is no proof of harm.
    bound : float or None
        The proved distance of the whole run, for a known law.
    samples_needed : int or None
        If undecided, an estimate of how many samples would resolve a distance as small as `budget`.
    budget : float
        No source whose Prohorov distance is larger can be certified.
    """

    verdict: str
    reason: str
    bound: float | None = None
    samples_needed: int | None = None
    _: KW_ONLY
    budget: float
    body: str
    steps: int
    epsilon: float


@dataclass(frozen=True)
class ChainFitness:
    """Whether a source spoils a chain's estimates: ``enough``, ``harmful`` or ``undecided``, as `bias` measured it."""

    verdict: str
    reason: str
    bias: Bias | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Result):
    """The outcome of `audit`.

    Attributes
    ----------
    verdict : str
        ``clean``, ``coarse`` (fewer bits than the type usually carries, and nothing else), ``flawed`` or
        ``too-little-data``.
    findings : tuple of Finding
        What is wrong, each with its size. The one that best explains the others comes first.
    remarks : tuple of Finding
        What is real but is no flaw: a long recurrence with many taps, such as the Mersenne Twister's.
    effective_bits : float
        Minus log₂ of the chance that two values are equal. `bits_basis` says how it is known.
    confirmed_bits : float
        As many of those as the ties among the values confirm, to a tenth of a bit and with 99.99% confidence.
    usual_bits : float
        The effective bits of a sound source of this type.
    prohorov : DistanceLimits
        Limits on the distance of one value's law from the ideal law. For a law other than N(0,1) and U(0,1) it is
        the distance of the values' ideal CDF from U(0,1), which has no units.
    reach : tuple of float
        The least and the greatest value.
    grid_step : float
        The gap between neighbouring values of the null, at the upper quartile.
    p_value : float
        The least false-alarm budget at which there would be a finding.
    stopped : bool
        Whether the source had more values than were read.
    interval : str or None
        The interval that the values were held to, if any.
    exact : ExactLaw or None
        Set in exact mode, where `prohorov`, `reach` and `effective_bits` come from the enumeration.
    fitness : Fitness, ChainFitness or None
        Whether the source is good enough for a given run.
    """

    view = "audit"

    verdict: str
    findings: tuple[Finding, ...]
    effective_bits: float | None
    bits_basis: str
    usual_bits: float
    prohorov: DistanceLimits
    reach: tuple[float, float]
    p_value: float
    source: str
    law: str
    type: str
    null: str
    grid_step: float
    samples: int
    stopped: bool
    false_alarm: float
    seed: int
    remarks: tuple[Finding, ...] = ()
    confirmed_bits: float | None = None
    interval: str | None = None
    min_bits: float | None = None
    exported_bits: int | None = None
    exact: ExactLaw | None = None
    fitness: Fitness | ChainFitness | None = None
    curves: Curves | None = field(default=None, metadata=BULK)
    table: tuple[Floats, Floats] | None = field(default=None, metadata=BULK)

    @property
    def enough_bits(self) -> bool:
        """Whether `min_bits` effective bits were confirmed, to one decimal."""
        return self.min_bits is None or (self.confirmed_bits or 0) + 0.05 >= self.min_bits

    @property
    def passed(self) -> bool:
        """Whether the command's exit status is 0: no flaw, and any `min_bits` confirmed."""
        return self.verdict != "flawed" and self.enough_bits

    @property
    def sampler(self) -> Any:
        """The enumerated law as a sampler, for ``Machine(normal=...)`` or ``Machine(uniform=...)``."""
        from fixedwalk.samplers.tables import Table

        if self.exact is None:
            raise InputError("only exact mode knows a law; audit a function with input_bits.")
        if self.exact.impossible_inputs:
            raise InputError(f"{self.source} gives impossible values; mend it to get a sampler.")
        if self.table is None:
            raise InputError(f"{self.source} has too many distinct values for a table; round them to fewer.")
        return Table(*self.table, law=self.law)
