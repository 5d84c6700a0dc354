"""Lower bounds: showing that a machine does harm. A coupling that fails shows none, so none is used here."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.api import quantize
from fixedwalk.arithmetic.formats import Format
from fixedwalk.ballwalk.proofs.harm import proved_harm
from fixedwalk.distances.confidence import dkw_margin
from fixedwalk.distances.line import levy
from fixedwalk.questions.bits.search import Family, PathStudy, least_width
from fixedwalk.questions.kinds.base import Kind
from fixedwalk.runs.engine import Activity, Engine
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.paths import run_draws
from fixedwalk.support.errors import FormatOverflowError, StepError

__all__ = ["Harm", "Witnesses", "differ"]

Floats = NDArray[np.float64]

_FEWEST_CHAINS, _USUAL_CHAINS, _MOST_CHAINS = 64, 500, 20_000
_FEWEST_STEPS = 8
#: The most numbers in one run's draws, of which several copies are held.
_MOST_ENTRIES = 2**20
_COORDINATES = 8
#: Each run gets this part of the effort.
_PART = 1 / 16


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
    return {name: np.where(np.isfinite(values), values, np.finfo(float).max) for name, values in found.items()}


def _words(kind: Kind, name: str | int, implemented: Floats, ideal: Floats, n: int, unit: str) -> str:
    if (lost := np.mean(implemented == np.finfo(float).max)) > 0:
        return f"{lost:.0%} of chains end on values that are not finite"
    found, right = float(implemented.mean()), float(ideal.mean())
    if name == "grid":
        return f"the grid is too coarse: ideal draws lie about {right:.2g}{unit} from its nearest point"
    if name == "spread":
        return f"chains end {found:.3g}{unit} from their start on average, where ideal ones end {right:.3g} from it"
    if isinstance(name, int):
        what, scale = kind.coordinate_name(name), 1.0
        mean = f"the mean of {what}"
    else:
        what, scale = "the coordinates' average", math.sqrt(n)
        mean = "the mean"
    if abs(found - right) * 2 >= abs(implemented.std() - ideal.std()):
        return f"{mean} has drifted by {(found - right) / scale:.2g}{unit}"
    return f"{what} has a standard deviation of {implemented.std() / scale:.3g}{unit}, not {ideal.std() / scale:.3g}"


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
        self._ideal: dict[Any, Floats] = {}

    def by_proof(self, machine: Machine) -> Harm | None:
        """Prove harm, if possible. Each proof is about one goal, and says nothing of the other."""
        return self._by_steps(machine) if self._margin is None else self._by_grid(machine)

    def _by_grid(self, machine: Machine) -> Harm | None:
        """Prove, if possible, that no law on the machine's fixed-point grid is within ε of the stationary one."""
        study = self._study
        share = study.kind.covered_share(study.kind.engine(machine).formats["Y"], study.reach)
        words = f"the grid is too coarse: under {math.floor(100 * share) + 1}% of the body is within λε of it"
        return Harm(machine.width, words, "proved") if share < (1 - study.epsilon) * (1 - 1e-9) else None

    def _by_steps(self, machine: Machine) -> Harm | None:
        """Prove, if possible, that the ideal run takes steps which the machine cannot come near."""
        study = self._study
        witness = proved_harm(study.kind.walk, machine, steps=study.steps, epsilon=study.epsilon)
        return witness and Harm(machine.width, witness.words, "proved", witness.steps)

    def _size(self, cost: float, dimension: int) -> tuple[int, int]:
        """Return the steps and the chains of a run. Harm at an earlier step is harm to the whole run."""
        study = self._study
        work = study.effort * _PART
        steps = int(min(max(work / (_USUAL_CHAINS * cost), _FEWEST_STEPS), study.steps))
        return steps, int(max(min(work / steps / cost, _MOST_CHAINS, _MOST_ENTRIES / dimension), _FEWEST_CHAINS))

    def _draws(self, engine: Engine, steps: int, chains: int) -> tuple[Floats, Activity]:
        job = self._study.job(steps * chains * engine.cost(None))
        draws, activity = run_draws(engine, job, chains, steps, steps)
        return draws[:, 0].astype(np.float64), activity

    def by_stillness(self, machine: Machine) -> Harm | None:
        """Look for coordinates that never move although the ideal ones do. That is harm, whatever λ is."""
        kind = self._study.kind
        if not kind.should_move():
            return None
        try:
            stuck = kind.stuck(kind.engine(machine), Activity(), None, trial=True)
        except (FormatOverflowError, StepError):
            return None
        return stuck and Harm(machine.width, stuck.words, "measured", stuck.steps)

    def by_draws(self, machine: Machine) -> Harm | None:
        """Compare independent implemented and ideal chains from one start, through functions of their last state."""
        study = self._study
        format = study.kind.engine(machine).formats["Y"]
        started = study.kind.from_one_start(format)
        if started is None:
            return None
        kind, start = started
        engine, exact = kind.engine(machine), kind.engine(self._exact)
        cost = max(engine.cost(None), exact.cost(None))
        steps, chains = self._size(cost, len(start))
        if (self._margin is not None and steps < study.steps) or steps * chains * cost > study.effort:
            return None
        key = (steps, chains, *start.tolist())
        if key not in self._ideal:
            self._ideal = {key: self._draws(exact, steps, chains)[0]}
        try:
            draws, activity = self._draws(engine, steps, chains)
        except (FormatOverflowError, StepError):
            return None

        words = self._difference(draws, self._ideal[key], start.astype(np.float64), format)
        if words is None:
            return None
        if not activity.moves and (cause := engine.frozen_cause(activity)):
            words = f"the chain is frozen, because {cause.partition(';')[0]}"
        return Harm(machine.width, words, "measured", steps)

    def _difference(self, draws: Floats, ideal_draws: Floats, start: Floats, format: Format | None) -> str | None:
        """Take one more look. Describe the first function of the draws whose two laws are shown to differ."""
        study, dimension = self._study, len(start)
        self._looks += 1
        units = study.kind.units()
        scales = np.ones(dimension) if units is None else units["Y"]
        epsilon = study.epsilon + (self._margin or 0)
        with np.errstate(all="ignore"):
            found = _statistics(draws, start, format, scales)
            ideal = _statistics(ideal_draws, start, format, scales)

            # Draws and their functions are rounded to float64, which must not pass for harm.
            sizes = np.abs(ideal_draws)
            spacings = np.spacing(sizes.max(axis=0, initial=0, where=sizes < np.inf))
            blur = 4 * dimension * float((spacings / scales).max())

            # The k-th look gets 1/(k(k + 1)) of the error rate, and those parts sum to 1.
            alpha = (1 - study.confidence) / (self._looks * (self._looks + 1)) / len(found)
            for name in found:
                if differ(found[name], ideal[name], study.reach + blur, epsilon, alpha):
                    unit = "" if units is None else " spreads"
                    return _words(study.kind, name, found[name], ideal[name], dimension, unit)
        return None

    def harm(self, machine: Machine) -> Harm | None:
        """Return evidence that the machine does harm, or None, which shows nothing."""
        return self.by_proof(machine) or self.by_stillness(machine) or self.by_draws(machine)

    def greatest(self, family: Family, start: int, most: int) -> Harm | None:
        """Search outwards from `start` for the greatest harmful width up to `most`."""
        least = least_width(family)
        # A proof speaks of its own width alone, so every width is tried, from the top.
        proved = next(filter(None, (self.by_proof(family(width)) for width in range(most, least - 1, -1))), None)
        if proved is None:
            return self._greatest_measured(family, start, least, most)
        return self._greatest_measured(family, proved.bits + 1, proved.bits + 1, most) or proved

    def _greatest_measured(self, family: Family, start: int, low: int, high: int) -> Harm | None:
        """Take ever longer strides from `start` until one width has shown harm and one has not. Then bisect."""
        best = None
        width, stride = start, 1
        outcomes: set[bool] = set()
        while low <= high:
            width = (low + high) // 2 if len(outcomes) == 2 else min(max(width, low), high)
            harm = self.by_stillness(family(width)) or self.by_draws(family(width))
            outcomes.add(harm is not None)
            if harm is None:
                high = width - 1
                width -= stride
            else:
                best = harm
                low = width + 1
                width += stride
            stride *= 2
        return best
