"""Lower bounds: showing that a machine does harm. A coupling that fails shows none, so none is used here."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.arithmetic.api import quantize
from fixedwalk.arithmetic.formats import Format
from fixedwalk.ballwalk.proofs.harm import proved_harm
from fixedwalk.distances.confidence import dkw_margin
from fixedwalk.distances.laws import Floats
from fixedwalk.distances.line import levy
from fixedwalk.questions.bits.search import PathStudy, clamp, least_width
from fixedwalk.questions.kinds.base import Kind
from fixedwalk.runs.engine import Activity, Engine
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.paths import run_draws
from fixedwalk.support.errors import FormatOverflowError, StepError
from fixedwalk.support.reasons import Reason

__all__ = ["Harm", "Witnesses", "differ"]


_FEWEST_CHAINS, _USUAL_CHAINS, _MOST_CHAINS = 64, 500, 20_000
_FEWEST_STEPS = 8
#: The most numbers in one run's draws, of which several copies are held.
_MOST_ENTRIES = 2**20
_COORDINATES = 8
#: Each run gets this part of the effort.
_PART = 1 / 16

#: Stands for a statistic that is not finite.
_LOST = np.finfo(float).max


@dataclass(frozen=True)
class Harm:
    """Evidence that a machine is further than ε from ideal.

    Attributes
    ----------
    bits, words
        The machine's width, and what went wrong.
    basis
        ``proved``, of the run's first `step` steps, or of the stationary law if `step` is None; or ``measured``, of the
        ideal chain after `step` steps from one fixed start.
    """

    bits: int
    words: str
    basis: str
    step: int | None = None


def differ(first: Floats, second: Floats, reach: float, epsilon: float, alpha: float) -> bool:
    """Tell whether samples show a half-line with over ε more mass in one law than is within `reach` in the other.

    Where that is untrue of the laws, the answer is yes with probability at most `alpha`.
    """
    level = epsilon + dkw_margin(len(first), alpha / 2) + dkw_margin(len(second), alpha / 2)
    return level < 1 and levy(first, second, lam=reach / level) > level


def _statistics(draws: Floats, start: Floats, format: Format | None, units: Floats) -> dict[str | int, Floats]:
    """Return functions of the draws that are 1-Lipschitz in `units`, by name or coordinate, the most telling first."""
    n, scaled = draws.shape[1], draws / units
    found: dict[str | int, Floats] = {
        "mean": scaled.sum(axis=1) / math.sqrt(n),
        "spread": np.linalg.norm((draws - start) / units, axis=1),
    }
    for i in np.unique(np.linspace(0, n - 1, _COORDINATES).astype(int)):
        found[int(i)] = scaled[:, i]
    if format is not None and format.fits_float64:
        nearest = quantize(np.nan_to_num(draws), format, overflow="saturate")
        found["grid"] = np.linalg.norm((draws - nearest) / units, axis=1)
    return {name: np.where(np.isfinite(values), values, _LOST) for name, values in found.items()}


def _symptom(kind: Kind, name: str | int, implemented: Floats, ideal: Floats, n: int) -> Reason:
    """Say how the two laws of a statistic differ."""
    if lost := np.mean(implemented == _LOST):
        return Reason("chains lost", share=lost)
    unit = "" if kind.units() is None else Reason("spreads")
    if name in ("grid", "spread"):
        return Reason(f"wrong {name}", found=implemented.mean(), ideal=ideal.mean(), unit=unit)
    what = kind.coordinate_name(name) if isinstance(name, int) else Reason("average")
    scale = math.sqrt(n) if name == "mean" else 1
    drift = (implemented.mean() - ideal.mean()) / scale
    found, right = implemented.std() / scale, ideal.std() / scale
    if 2 * abs(drift) >= abs(found - right):
        return Reason("drift", what=what, drift=drift, unit=unit)
    return Reason("wrong deviation", what=what, found=found, ideal=right, unit=unit)


class Witnesses:
    """Looks for harm in one machine after another. All its looks together err with probability 1 − confidence.

    Parameters
    ----------
    margin
        Where harm is to be shown against the stationary law, how far from it the ideal chain is after its last step.
    ideal_bits
        A width at which the chain is known to be followed faithfully. The ideal side is computed to more than that.
    """

    def __init__(self, study: PathStudy, *, margin: float | None = None, ideal_bits: int = 16) -> None:
        self._study = study
        self._margin = margin
        self._looks = 0
        self._exact = Machine(format="exact", bits=ideal_bits, normal="exact", uniform="exact")
        #: The last ideal run's draws, by its size and start.
        self._ideal: dict[Any, Floats] = {}

    def by_proof(self, machine: Machine) -> Harm | None:
        """Prove harm, if possible. Each proof is about one goal, and says nothing of the other."""
        study = self._study
        if self._margin is None:
            # The ideal run takes steps that the machine cannot come near.
            witness = proved_harm(study.kind.walk, machine, steps=study.steps, epsilon=study.epsilon)
            return witness and Harm(machine.width, witness.words, "proved", witness.steps)
        # No law on the machine's fixed-point grid is within ε of the stationary one.
        share = study.kind.covered_share(study.kind.engine(machine).formats["Y"], study.reach)
        reason = Reason("grid covers little", percent=math.floor(100 * share) + 1)
        return Harm(machine.width, reason, "proved") if share < (1 - study.epsilon) * (1 - 1e-9) else None

    def _draws(self, engine: Engine, steps: int, chains: int) -> tuple[Floats, Activity]:
        job = self._study.job(steps * chains * engine.cost(None))
        draws, activity = run_draws(engine, job, chains, steps, steps)
        return draws[:, 0].astype(np.float64), activity

    def by_runs(self, machine: Machine) -> Harm | None:
        """Look for coordinates that never move although the ideal ones do, whatever λ is, and then for a wrong law."""
        kind = self._study.kind
        try:
            if kind.should_move() and (stuck := kind.stuck(kind.engine(machine), Activity(), None, trial=True)):
                return Harm(machine.width, stuck.words, "measured", stuck.steps)
            return self._by_draws(machine)
        except (FormatOverflowError, StepError):
            return None

    def _by_draws(self, machine: Machine) -> Harm | None:
        """Compare independent implemented and ideal chains from one start, through functions of their last state."""
        study = self._study
        format = study.kind.engine(machine).formats["Y"]
        if (started := study.kind.from_one_start(format)) is None:
            return None
        kind, start = started
        engine, exact = kind.engine(machine), kind.engine(self._exact)

        # Harm at an earlier step is harm to the whole run, but not to the stationary law.
        affordable = study.effort / max(engine.cost(None), exact.cost(None))
        steps = clamp(_PART * affordable / _USUAL_CHAINS, _FEWEST_STEPS, study.steps)
        chains = clamp(min(_PART * affordable / steps, _MOST_ENTRIES / len(start)), _FEWEST_CHAINS, _MOST_CHAINS)
        if (self._margin and steps < study.steps) or steps * chains > affordable:
            return None

        key = (steps, chains, *start.tolist())
        if key not in self._ideal:
            self._ideal = {key: self._draws(exact, steps, chains)[0]}
        draws, activity = self._draws(engine, steps, chains)
        symptom = self._difference(draws, self._ideal[key], start.astype(float), format)
        if symptom is None:
            return None
        if not activity.moves and (cause := engine.frozen_cause(activity)):
            symptom = Reason("frozen", cause=cause)
        return Harm(machine.width, symptom, "measured", steps)

    @np.errstate(all="ignore")
    def _difference(self, draws: Floats, ideal_draws: Floats, start: Floats, format: Format | None) -> Reason | None:
        """Take one more look. Describe the first function of the draws whose two laws are shown to differ."""
        study = self._study
        units = study.kind.units()
        scales = np.ones(len(start)) if units is None else units["Y"]
        found = _statistics(draws, start, format, scales)
        ideal = _statistics(ideal_draws, start, format, scales)

        # Draws and their functions are rounded to float64, which must not pass for harm.
        sizes = np.abs(ideal_draws)
        spacings = np.spacing(sizes.max(axis=0, initial=0, where=sizes < np.inf))
        blur = 4 * len(start) * (spacings / scales).max()

        # The k-th look gets 1/(k(k + 1)) of the error rate, and those parts sum to 1.
        self._looks += 1
        alpha = (1 - study.confidence) / (self._looks * (self._looks + 1)) / len(found)
        for name in found:
            if differ(found[name], ideal[name], study.reach + blur, study.epsilon + (self._margin or 0), alpha):
                return _symptom(study.kind, name, found[name], ideal[name], len(start))
        return None

    def harm(self, machine: Machine) -> Harm | None:
        """Return evidence that the machine does harm, or None, which shows nothing."""
        return self.by_proof(machine) or self.by_runs(machine)

    def greatest(self, width: int, high: int) -> Harm | None:
        """Search outwards from a width for the greatest harmful one up to `high`."""
        family = self._study.family
        low = least_width(family)
        # A proof speaks of its own width alone, so every width is tried, from the top.
        best = next(filter(None, (self.by_proof(family(bits)) for bits in range(high, low - 1, -1))), None)
        if best:
            width = low = best.bits + 1

        # Strides grow until one width has shown harm and one has not. Then the search bisects.
        stride = 1
        outcomes: set[bool] = set()
        while low <= high:
            width = (low + high) // 2 if len(outcomes) == 2 else clamp(width, low, high)
            harm = self.by_runs(family(width))
            outcomes.add(harm is None)
            if harm:
                best = harm
                low = width + 1
            else:
                high = width - 1
            width += stride if harm else -stride
            stride *= 2
        return best
