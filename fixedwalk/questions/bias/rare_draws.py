"""Harm that is too rare for the pairs to show, because it needs a draw from the far tail or the last cell of a sampler.

A *stratum* is a shell at one end of the uniform number behind one of a step's draws. Its chance is known exactly. Steps
are taken on both sides with one draw forced into it, and the pairs that then differ are followed until both are back.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.distances.confidence import clopper_pearson_lower, clopper_pearson_upper
from fixedwalk.questions.bias.averages import RUN_FAILURES, Keep, Length, Runs, take_runs
from fixedwalk.questions.bias.comparison import Comparison
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.bias.quantities import SQUARE
from fixedwalk.questions.runs import derived_seed
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.sides import Implementation, Side
from fixedwalk.samplers.forcing import DrawSites, ForcedSeed

__all__ = ["MOST_RUINED", "Chance", "RareDraws", "Stratum"]

#: A machine is harmful if so large a share of runs is ruined.
MOST_RUINED = 0.01
#: A draw ruins a run if the run is lost, or if an average is then off by the tolerance and by so many standard errors.
_RUINOUS_ERRORS = 10
#: Strata are so many bits wide. They begin where a step has such a draw once in 2¹⁰, and a last cell at once in 8.
_SHELL_BITS, _FIRST_BITS, _COMMON = 3, 10, 1 / 8
#: Two states differ if a coordinate is off by this share of its spread.
_DIFFERENT = 1 / 4
#: Pairs are followed in rounds, each twice as long as the one before: so many, and more within this much work.
_ROUNDS, _FOLLOWING_WORK = 7, 5e7
#: A step of a few chains costs as much as one of so many.
_LEAST_CHAINS = 32
#: A stage forces at least so many draws in each stratum, and at most so many, with so many coordinates, in all.
_FEWEST_EACH, _MOST_PAIRS, _MOST_NUMBERS = 4, 2**16, 2**22
#: The standard errors in the margin of a bias. A draw counts for no more than shifting so long a run by a deviation.
_ERRORS, _LEAST_CAP = 4, 100_000


class Chance(NamedTuple):
    """A probability, with its confidence limits."""

    estimate: float
    lower: float
    upper: float


@dataclass
class Stratum:
    """The draws of a law whose uniform number lies from `low` to `high` above 0, or if those are negative, below 1.

    Attributes
    ----------
    weight, pairs
        How many such draws a step makes; and how many were forced.
    effects, reaches, twins_lost, farthest
        For the pairs that differed: the sum of each quantity's differences, in standard deviations; the longest run
        that this ruins; how many twins alone were lost; and each lost run's farthest column, with its mean.
    """

    law: str
    low: float
    high: float
    weight: float
    pairs: int = 0
    effects: list[Floats] = field(default_factory=list)
    reaches: list[float] = field(default_factory=list)
    twins_lost: int = 0
    farthest: list[tuple[int, float]] = field(default_factory=list)
    #: Whether its draws stop the simulation, so that they can only be tried one at a time.
    stops: bool = False

    @property
    def is_zero(self) -> bool:
        """Whether it is a uniform sampler's first cell."""
        return self.law == "uniform" and self.low == 0 < self.high

    @property
    def words(self) -> str:
        """Its draws, as a noun phrase."""
        if self.law == "normal":
            return f"a normal from the far {'lower' if self.high > 0 else 'upper'} tail"
        if self.low:
            return f"a uniform within {abs(self.high):.0e} of {int(self.high < 0)}"
        return "a uniform of 0" if self.is_zero else "the greatest uniform"

    def ruined(self, length: float) -> int:
        """Count the pairs that would ruin a run."""
        return sum(reach >= length for reach in self.reaches)

    def hazard(self, length: float, error_rate: float) -> Chance:
        """Return the chance in each step that one of its draws ruins a run. With no such pair, it is taken for 0."""
        if not (ruined := self.ruined(length)):
            return Chance(0.0, 0.0, 0.0)
        confidence = 1 - error_rate / 2
        lower = clopper_pearson_lower(ruined, self.pairs, confidence)
        lower -= clopper_pearson_upper(self.twins_lost, self.pairs, confidence) if self.twins_lost else 0
        shares = (ruined - self.twins_lost) / self.pairs, lower, clopper_pearson_upper(ruined, self.pairs, confidence)
        return Chance(*(self.weight * max(share, 0) for share in shares))


def _strata(law: str, count: int, bits: int) -> Iterator[Stratum]:
    """Yield those of a law of which a step makes `count` draws, each from so many bits."""
    edges = [2.0**-depth for depth in (*range(_FIRST_BITS + (count - 1).bit_length(), bits, _SHELL_BITS), bits)]
    for high, low in zip(edges, [*edges[1:], 0.0], strict=True):
        if count * high <= _COMMON:
            yield from (Stratum(law, end * low, end * high, count * (high - low)) for end in (1, -1))


class RareDraws:
    """What forced draws show of one machine in a run of `length` steps, given a look at ordinary pairs.

    Attributes
    ----------
    work
        What the runs have cost.
    """

    def __init__(self, side: Implementation, ideal: Side, look: Comparison, job: Job, length: int) -> None:
        self._sides, self._job, self.length = (side, ideal), job, length
        self._adopt, self._adopt_ideally = side.runner(0).adopted, ideal.runner(0).adopted
        self.quantities = quantities = look.quantities
        self._tolerance, self._error_rate = look.bias.limit, look.error_rate
        self._states = look.implemented.kept.reshape(-1, side.dimension)
        self._spreads = self._states.std(axis=0)
        self._generator = np.random.default_rng(job.seed)
        self._first_round = max(min(look.steps // 4, length), 1)
        self.work = 0.0
        #: The steps for which pairs have been followed, and how many pairs. It begins with a guess.
        self._followed = np.array([self._first_round, 1.0])

        usual = look.ideal
        self._usual_squares = np.where(quantities.found.random, 2 * usual.averages[:, SQUARE].max(axis=0), np.inf)
        self._usually_moves = not usual.frozen.any()
        self._correlation_times = np.maximum(look.steps * quantities.judged(usual.averages).var(axis=0), 1)

        assert side.draw_bits is not None
        self._sites = {law: DrawSites() for law in side.draw_bits}
        side.step(ForcedSeed(job.seed, self._sites), self._some_states(4 * _FEWEST_EACH))
        counts = {law: sites.count for law, sites in self._sites.items() if sites.count}
        self.strata = [x for law, count in counts.items() for x in _strata(law, count, side.draw_bits[law])]

    def _some_states(self, count: int) -> Floats:
        return self._states[self._generator.integers(len(self._states), size=count)]

    def spend(self, work: float, *, only_suspects: bool = False) -> None:
        """Force more draws, most of them in the strata whose pairs have differed, or have done harm."""
        strata = [x for x in self.strata if not x.stops]
        if only_suspects:
            strata = [x for x in strata if x.ruined(self.length) or self._bias_of(x, late=True)[1].any()]
        if not strata:
            return
        shares = np.array([(len(x.reaches) + 0.5) / (x.pairs + 0.5) for x in strata])
        costs = sum(side.cost() for side in self._sides) * (1 + 2 * shares * self._followed[0] / self._followed[1])
        counts = work * shares / shares.sum() / costs
        counts *= min(min(_MOST_PAIRS, _MOST_NUMBERS / len(self._spreads)) / counts.sum(), 1)
        self._force([x for x, count in zip(strata, counts, strict=True) for _ in range(max(int(count), _FEWEST_EACH))])

    def _force(self, strata: list[Stratum]) -> None:
        """Take a pair for each entry. If that stops a run, find the strata that do."""
        try:
            self._take_pairs(strata)
        except RUN_FAILURES:
            first = strata[0]
            own = [x for x in strata if x is first]
            if len(own) < len(strata):
                self._force(own)
                self._force(strata[len(own) :])
            elif len(own) > 1:
                first.stops = True
                for _ in range(_FEWEST_EACH):
                    self._force([first])
            else:
                first.pairs += 1
                first.reaches.append(math.inf)

    def _take_pairs(self, strata: list[Stratum]) -> None:
        generator, count = self._generator, len(strata)
        laws, lows, highs = (np.array([getattr(x, name) for x in strata]) for name in ("law", "low", "high"))
        numbers = {
            law: np.where(laws == law, generator.integers(max(sites.count, 1), size=count), -1)
            for law, sites in self._sites.items()
        }
        tails = highs - (highs - lows) * generator.uniform(2.0**-30, 1 - 2.0**-30, count)
        seed = ForcedSeed(int(generator.integers(2**52)), self._sites, numbers, tails)
        states = self._some_states(count)
        side, ideal = self._sides
        ours, theirs = side.step(seed, states)[0], ideal.step(seed, self._adopt_ideally(states))[0]
        self.work += count * sum(side.cost() for side in self._sides)

        # Zero is a trap for many a product, however near the twin may be.
        alike = (np.abs(ours - theirs) <= _DIFFERENT * self._spreads) & ((ours == 0) == (theirs == 0))
        differing = np.flatnonzero(~alike.all(axis=1) & np.isfinite(theirs).all(axis=1))
        if len(differing):
            pairs = np.stack([ours[differing], self._adopt(theirs[differing])])
            self._follow([strata[k] for k in differing], pairs, int(seed))
        for stratum in strata:
            stratum.pairs += 1

    def _is_away(self, runs: Runs) -> NDArray[np.bool_]:
        """Tell which runs stand still, or were far out and still are."""
        last = self.quantities.no_sums(len(runs))
        self.quantities.add(runs.kept, last)
        far = ~(np.minimum(runs.averages, last)[:, SQUARE] <= self._usual_squares).all(axis=1)
        return np.asarray(far | runs.lost | (runs.frozen & self._usually_moves))

    def _follow(self, strata: list[Stratum], states: Floats, seed: int) -> None:
        """Go on from states of (side, pair, coordinate), on common random numbers, while either is away.

        Both go on on the machine, so that its ordinary bias does not count as the forced draw's.
        """
        quantities = self.quantities
        sums = np.stack([quantities.no_sums(len(strata))] * 2)
        for side_states, side_sums in zip(states, sums, strict=True):
            quantities.add(side_states[:, None], side_sums)
        finite = np.isfinite(states[0]).all(axis=1)
        away = np.stack([np.ones_like(finite), finite])
        going, steps, taken = np.flatnonzero(finite), self._first_round, 1
        side = self._sides[0]
        cost = 2 * side.cost()
        while len(going) and taken < max(self.length, 2):
            work = max(len(going), _LEAST_CHAINS) * steps * cost
            if steps >= self._first_round << _ROUNDS and work > _FOLLOWING_WORK:
                break
            job = self._job.with_seed(derived_seed(seed, taken))
            for place in range(2):
                starts = states[place, going]
                runs = take_runs(
                    side, job, range(len(going)), Length(0, steps), quantities, Keep(len(going), 1), starts
                )
                sums[place, going] += steps * runs.averages
                states[place, going] = runs.kept[:, -1]
                # What befalls a run once it has been back is another draw's doing.
                away[place, going] &= self._is_away(runs)
            self.work += len(going) * steps * cost
            self._followed += len(going) * np.array([steps, taken == 1])
            going = going[away[:, going].any(axis=0) & np.isfinite(states[:, going]).all(axis=(0, 2))]
            taken, steps = taken + steps, 2 * steps
        self._note(strata, sums[0] - sums[1], away, states[0])

    def _note(self, strata: list[Stratum], differences: Floats, away: NDArray[np.bool_], last: Floats) -> None:
        quantities, cap = self.quantities, max(self.length, _LEAST_CAP)
        effects = np.where(away[1, :, None], 0, quantities.judged(differences))
        # A machine that only spares a run the twin's excursion does not ruin it.
        sizes = np.where(differences[:, SQUARE, quantities.column] <= 0, 0, np.nan_to_num(np.abs(effects), nan=np.inf))
        reaches = np.minimum((sizes / _RUINOUS_ERRORS) ** 2 / self._correlation_times, sizes / self._tolerance)
        lost = away[0] & ~away[1]
        reaches = np.where(lost, np.inf, np.where(away[0], 0, reaches.max(axis=1)))
        values = quantities.columns.of(last[:, None])[:, 0]
        columns = np.abs((values - quantities.standard.centres) / quantities.standard.scales).argmax(axis=1)
        for k, stratum in enumerate(strata):
            stratum.effects.append(np.clip(np.nan_to_num(effects[k], posinf=0, neginf=0), -cap, cap))
            stratum.reaches.append(float(reaches[k]))
            stratum.twins_lost += int(away[1, k] and not away[0, k])
            if lost[k]:
                stratum.farthest.append((int(columns[k]), float(values[k, columns[k]])))

    def _bias_of(self, stratum: Stratum, *, late: bool) -> tuple[Floats, Floats]:
        effects = np.array(stratum.effects).reshape(-1, len(self.quantities))
        if late:
            effects = np.where(np.abs(effects) > 4 * self._first_round, effects, 0)
        each = stratum.weight / max(stratum.pairs, 1)
        return each * effects.sum(axis=0), each**2 * (effects**2).sum(axis=0)

    def bias(self, *, late: bool = False, strata: list[Stratum] | None = None) -> tuple[Floats, Floats]:
        """Return each quantity's bias from rare draws, and its margin.

        The `late` part is that of draws which would shift the average of an ordinary pair by over a deviation.
        """
        totals = np.zeros((2, len(self.quantities)))
        for stratum in self.strata if strata is None else strata:
            totals += self._bias_of(stratum, late=late)
        return totals[0], _ERRORS * np.sqrt(totals[1])

    def allowance(self) -> Floats:
        """Return the bias that ordinary pairs may have missed."""
        values, margins = self.bias(late=True)
        return np.abs(values) + margins

    def ruined_share(self, length: float) -> Chance:
        """Return the share of runs of some length that a rare draw ruins."""
        hazards = [x.hazard(length, self._error_rate / len(self.strata)) for x in self.strata]
        return Chance(*(-math.expm1(-length * sum(column)) for column in zip(Chance(0, 0, 0), *hazards, strict=True)))

    def culprit(self, length: float) -> Stratum:
        """Return the stratum that ruins most runs of some length."""
        return max(self.strata, key=lambda x: x.weight * x.ruined(length) / max(x.pairs, 1))

    @property
    def ruins(self) -> bool:
        """Whether too many runs are shown to be ruined."""
        return self.ruined_share(self.length).lower >= MOST_RUINED

    @property
    def biases(self) -> bool:
        """Whether the rare draws alone are shown to bias an average beyond the tolerance."""
        values, margins = self.bias()
        joint = max(math.sqrt(2 * math.log(2 * len(values) / self._error_rate)) / _ERRORS, 1)
        return bool((np.abs(values) - joint * margins > self._tolerance).any()) and self.length >= _LEAST_CAP

    @property
    def is_open(self) -> bool:
        """Whether harm has been seen, and is neither shown to matter nor shown not to."""
        values, margins = self.bias(late=True)
        unsure_bias = (np.abs(values) + margins > self._tolerance / 2) & (margins > np.abs(values) / 4)
        may_matter = self.ruined_share(self.length).upper >= MOST_RUINED or bool(unsure_bias.any())
        return may_matter and not (self.ruins or self.biases)

    def doubt(self) -> str | None:
        """Say why the run is not shown to be safe, if draws have been seen to ruin some and may ruin too many."""
        share = self.ruined_share(self.length)
        if share.upper < MOST_RUINED or self.ruins:
            return None
        return f"{self.culprit(self.length).words} ruins from {share.lower:.2%} to {share.upper:.1%} of runs"

    def safe_length(self) -> int:
        """Estimate the length, up to the run's own, below which few runs are ruined."""
        lengths = np.geomspace(1, self.length, 32 * len(str(self.length)))
        return int(next((x for x in lengths if self.ruined_share(x).estimate >= MOST_RUINED), self.length))
