"""What `bias` returns."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from fixedwalk.questions.bias.averages import Runs
from fixedwalk.questions.bias.comparison import Comparison
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.bias.judgement import Judgement
from fixedwalk.questions.bias.quantities import MEAN, SQUARE
from fixedwalk.questions.bias.rare_draws import RareDraws
from fixedwalk.questions.bias.reasons import reason_for, ruin_words, worst_quantity
from fixedwalk.questions.bias.study import Study
from fixedwalk.support.results import BULK, Result

__all__ = ["Asked", "Bias", "BiasByFormat", "Quantity", "asked_fields", "bias_of"]


@dataclass(frozen=True, kw_only=True)
class Quantity:
    """The average of one quantity over a run, on the machine and on the ideal side. All figures are measured.

    Attributes
    ----------
    bias, lower, upper
        The expected average on the machine less the ideal one, and its interval, in units of `scale`.
    scale
        The quantity's ideal standard deviation, or the size of its value if it is constant.
    difference, difference_lower, difference_upper
        The bias and its interval in the quantity's own units.
    ideal, mark
        The ideal average, in those units. The ``variance`` of x averages (x − `mark`)², and ``x below`` a point
        is the share of draws at or below `mark`. A mean has a `mark` of NaN.
    variance_ratio, variance_ratio_upper
        The variance of a run's average on the machine over the ideal one, and its upper limit.
    rare_bias, rare_margin
        The bias that the samplers' far tails and end cells cause, in units of `scale`, and the half-width of its
        interval. They are NaN if no draws were forced.
    """

    bias: float
    lower: float
    upper: float
    scale: float
    difference: float
    difference_lower: float
    difference_upper: float
    ideal: float
    mark: float
    variance_ratio: float
    variance_ratio_upper: float
    rare_bias: float
    rare_margin: float

    @property
    def hidden_draws(self) -> float:
        """Up to at least so many effective draws, the bias is smaller than the Monte Carlo error."""
        return _hidden_draws(max(-self.lower, self.upper))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Asked(Result):
    """The question that a result about estimates answers. Passing `seed` as ``rng=`` repeats it.

    The run is `mixed` if the user described none, and the ideal chain mixed in this one. It stands for a real run of
    `length` steps. The truth is the ideal chain, unless `against` names another.
    """

    warmup: int
    steps: int
    mixed: bool
    length: int
    against: str | None
    tolerance: float
    confidence: float
    walk: Mapping[str, Any]
    seed: int
    notes: tuple[str, ...]

    @property
    def run_words(self) -> str:
        """The run that was judged, as a phrase."""
        steps = "1 step" if self.steps == 1 else f"{self.steps:,} steps"
        return f"over {steps}{' of a mixed chain' if self.mixed else ''}, after {self.warmup:,} of warmup"

    @property
    def scope_words(self) -> str:
        """What a verdict speaks for, as a phrase."""
        run = f"for a run of {self.length:,} steps" if self.length > self.warmup + self.steps else self.run_words
        return run if self.against is None else f"against {self.against}, {run}"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Bias(Asked):
    """The verdict on one machine. Figures that no run gave are None.

    Attributes
    ----------
    verdict, reason, name
        ``enough``, ``harmful`` or ``undecided``; why; and what the report calls the machine.
    quantities, functions
        Each `Quantity` by name, and the names of those that are the user's own.
    worst, worst_bias
        The name of the quantity that decides the verdict or comes nearest to it, and its bias.
    hidden_draws
        Up to at least so many effective draws, every bias is smaller than the Monte Carlo error.
    acceptance, ideal_acceptance
        The share of steps that were accepted, which for a `Chain` are those that changed the state.
    efficiency, ideal_efficiency
        The effective draws that a step gives for the slowest mean, from its variance across runs.
    pairs, more_pairs
        The pairs of runs that were taken, and for an undecided verdict, an estimate of how many more would settle it.
    interval_confidence
        That of each interval. Each doubling of the pairs takes half of the error rate that is left.
    safe_length, safe_until
        The steps, up to `length`, within which no fault was found; and what ends them, if anything does before.
    ruined_share, ruined_lower, ruined_upper
        The share of runs that a rare draw ruins, with its limits. It is 0 if no forced draw ruined any.
    ruin_by_length
        The same three figures, by run length.
    with_tf32
        For float32 on a device that does not round a JAX step's matrix products, the verdict if it did so to TF32.
        On one that does, `without_tf32` is the verdict if it did not. Each is None where it would be the same.
    laws, laws_of
        Some values of the worst quantity's coordinate or function, by side, and its name.
    """

    view: ClassVar[str] = "bias"

    verdict: str
    reason: str
    name: str
    worst: str | None = None
    worst_bias: float | None = None
    hidden_draws: float | None = None
    acceptance: float | None = None
    ideal_acceptance: float | None = None
    efficiency: float | None = None
    ideal_efficiency: float | None = None
    pairs: int = 0
    more_pairs: int | None = None
    interval_confidence: float | None = None
    overflows: int = 0
    safe_length: int | None = None
    safe_until: str | None = None
    ruined_share: float | None = None
    ruined_lower: float | None = None
    ruined_upper: float | None = None
    laws_of: str | None = None
    reference: str | None = None
    with_tf32: str | None = None
    without_tf32: str | None = None
    machine: Mapping[str, Any]
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    functions: tuple[str, ...] = ()
    laws: Mapping[str, Floats] = field(default_factory=dict, metadata=BULK)
    ruin_by_length: Mapping[int, tuple[float, float, float]] = field(default_factory=dict, metadata=BULK)

    @property
    def sentence(self) -> str:
        """The verdict, its reason, and the run that it is about."""
        replaced = self.machine.get("replaced_type")
        name = f"{self.name}, in place of the state's {replaced}," if replaced else self.name
        sentence = f"{name} is {self.verdict}: {self.reason} ({self.scope_words})."
        if self.with_tf32:
            return f"{sentence} With the TF32 matrix products of recent NVIDIA GPUs, it is {self.with_tf32}."
        if self.without_tf32:
            return f"{sentence} Without this device's TF32 matrix products, it is {self.without_tf32}."
        return sentence

    def to_record(self) -> dict[str, Any]:
        own = {name: self.quantities[name] for name in self.functions}
        walk = {name: value for name, value in self.walk.items() if name != "start"}
        record = dataclasses.replace(self, quantities=own, walk=walk).to_dict()
        del record["functions"]
        return record


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class BiasByFormat(Asked):
    """A `Bias` for a `Chain` `as_written`, and for each named floating-point format, the narrowest first.

    A step that computes only in float64 is simulated, as the format float64. One that cannot be has no `formats`.
    """

    view: ClassVar[str] = "bias_by_format"

    as_written: Bias | None
    formats: Mapping[str, Bias]


def _hidden_draws(bias: float) -> float:
    return 0.0 if math.isnan(bias) else 1 / bias / bias


def _quantities(comparison: Comparison, rare: RareDraws | None) -> dict[str, Quantity]:
    quantities, bias, variance = comparison.quantities, comparison.bias, comparison.variance
    factors, offsets = quantities.in_users_units()
    scales = quantities.deviation * factors
    lower, upper = bias.values - bias.margins, bias.values + bias.margins
    rare_bias, rare_margin = np.full((2, len(scales)), np.nan) if rare is None else rare.bias()
    figures = {
        "bias": bias.values,
        "lower": lower,
        "upper": upper,
        "scale": scales,
        "difference": bias.values * scales,
        "difference_lower": lower * scales,
        "difference_upper": upper * scales,
        "ideal": quantities.judged(comparison.truth.mean(axis=0, keepdims=True))[0] * scales + offsets,
        "mark": quantities.marks(),
        "variance_ratio": np.exp(variance.values),
        "variance_ratio_upper": np.exp(variance.values + variance.margins),
        "rare_bias": rare_bias,
        "rare_margin": rare_margin,
    }
    rows = np.array(list(figures.values())).T.tolist()
    return {
        name: Quantity(**dict(zip(figures, row, strict=True))) for name, row in zip(quantities.name, rows, strict=True)
    }


def _efficiency(runs: Runs, varying: Any, steps: int) -> float | None:
    """Return the least, over the varying columns, of a draw's variance over `steps` times that of a run's mean."""
    means, squares = runs.averages[:, MEAN, varying], runs.averages[:, SQUARE, varying]
    of_draws, of_means = squares.mean(axis=0) - means.mean(axis=0) ** 2, means.var(axis=0, ddof=1)
    if runs.frozen.all():
        return 0.0
    ratios = (of_draws / (steps * of_means))[of_means > 0]
    return float(ratios.min()) if ratios.size else None


def _measured_fields(found: Judgement, comparison: Comparison, steps: int) -> dict[str, Any]:
    quantities, ours, theirs = comparison.quantities, comparison.implemented, comparison.ideal
    worst = worst_quantity(comparison)
    column = quantities.column[worst]
    more = math.inf if found.doubt and not found.stopped else comparison.pairs_to_settle() - comparison.pairs
    return {
        "worst": quantities.name[worst],
        "worst_bias": float(comparison.bias.values[worst]),
        "functions": quantities.columns.names[quantities.columns.coordinates :],
        "hidden_draws": _hidden_draws(float((comparison.bias.sizes + comparison.bias.margins).max())),
        "acceptance": ours.activity.accepted / ours.activity.steps,
        "ideal_acceptance": theirs.activity.accepted / theirs.activity.steps,
        "efficiency": _efficiency(ours, ~quantities.constant, steps),
        "ideal_efficiency": _efficiency(theirs, ~quantities.constant, steps),
        "pairs": comparison.pairs,
        "more_pairs": int(float(f"{more:.1g}")) if found.verdict == "undecided" and math.isfinite(more) else None,
        "interval_confidence": 1 - comparison.error_rate,
        "overflows": ours.activity.overflows.total(),
        "reference": found.reference,
        "quantities": _quantities(comparison, found.rare),
        "laws_of": quantities.columns.names[column],
        "laws": {
            side: quantities.columns.of(runs.kept)[:, :, column].flatten()
            for side, runs in (("machine", ours), ("ideal", theirs))
        },
    }


def _safety_fields(study: Study, found: Judgement, names_state: bool) -> dict[str, Any]:
    """Return those of `Bias` that say for how long a run the machine is safe."""
    rare, aged, fields = found.rare, found.aged, dict[str, Any]()
    if rare is not None:
        lengths = [10**power for power in range(2, max(len(str(rare.length)) + 3, 10))]
        fields["ruined_share"], fields["ruined_lower"], fields["ruined_upper"] = rare.ruined_share(rare.length)
        fields["ruin_by_length"] = {length: tuple(rare.ruined_share(length)) for length in lengths}
    if found.verdict == "enough":
        return {**fields, "safe_length": study.covered_steps}
    if aged is not None:
        return {**fields, "safe_length": aged.safe_age, "safe_until": reason_for(found, names_state)}
    if rare and found.comparison and found.comparison.bias.passed and (safe := rare.safe_length()) < rare.length:
        return {**fields, "safe_length": safe, "safe_until": ruin_words(rare, safe + 1)}
    return fields


def _against_words(against: Any) -> str | None:
    if isinstance(against, Mapping):
        return "the known values"
    return against and f"the ideal chain of {getattr(against, 'name', 'a ball walk')}"


def asked_fields(study: Study, machine: Any, notes: list[str]) -> dict[str, Any]:
    """Return the fields of `Asked`."""
    question, length = study.question, study.length
    return {
        **length._asdict(),
        "mixed": study.pilot.mixed,
        "length": max(study.covered_steps, question.length or 0),
        "against": _against_words(question.against),
        "tolerance": question.tolerance,
        "confidence": question.confidence,
        "walk": study.kind.engine(machine).describe()["walk"],
        "seed": study.batches.job.seed,
        "notes": [*study.pilot.notes, *notes],
    }


def bias_of(study: Study, found: Judgement) -> Bias:
    """Return a judgement as users see it."""
    shown = found if found.aged is None else found.aged.found
    engine, comparison = found.engine, shown.comparison
    settled = engine.describe()["machine"]
    names_state = study.question.coordinates and comparison is not None and study.kind.state_units().reported
    with np.errstate(all="ignore"):
        measured = {} if comparison is None else _measured_fields(shown, comparison, study.length.steps)
        reason, safety = reason_for(found, names_state), _safety_fields(study, found, names_state)
    notes = [] if comparison is None else engine.notes(comparison.implemented.activity)
    return Bias(
        **asked_fields(study, engine.machine, notes),
        verdict=found.verdict,
        reason=reason,
        name=settled["name"],
        machine=settled,
        **measured,
        **safety,
    )
