"""One look at the pairs taken so far: the intervals, and the verdict that they support."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fixedwalk.questions.bias.averages import Runs
from fixedwalk.questions.bias.intervals import (
    Estimates,
    Floats,
    bias_estimates,
    variance_estimates,
    variance_witnesses,
)
from fixedwalk.questions.bias.quantities import Quantities

__all__ = ["MOST_VARIANCE", "Comparison", "Limits", "Test"]

#: A run's average may have this many times the ideal variance, and runs may freeze this many times as often.
MOST_VARIANCE = _MOST_FREEZING = 2
#: The intervals need several copies of the averages, so they take only so many at a time.
_AVERAGES_AT_ONCE = 2**19


class Limits(NamedTuple):
    """The steps that a run averages over, the bias allowed, and the error rate of one look."""

    steps: int
    tolerance: float
    error_rate: float


class Test(NamedTuple):
    """Whether each quantity's figure is within a limit.

    Attributes
    ----------
    sizes
        What is held to the limit: the size of a bias, or the logarithm of a ratio of variances.
    margins, joint_margins
        The half-widths of intervals at the look's error rate, and at a rate that all tests of harm share.
    """

    values: Floats
    sizes: Floats
    margins: Floats
    joint_margins: Floats
    limit: float

    @property
    def passed(self) -> bool:
        """Whether every interval lies within the limit."""
        return bool((self.sizes + self.margins <= self.limit).all())

    @property
    def failed(self) -> bool:
        """Whether some joint interval lies beyond it."""
        return bool((self.sizes - self.joint_margins > self.limit).any())

    def ranking(self) -> list[int]:
        """Return the quantities, worst first: by the harm that is shown, or else by the harm that is not ruled out."""
        reach = self.sizes - self.joint_margins if self.failed else self.sizes + self.margins
        order: list[int] = np.argsort(-np.nan_to_num(reach, nan=np.inf), kind="stable").tolist()
        return order

    def growth_to_pass(self) -> float:
        """Estimate how many times as many pairs would pass the test, if the figures stayed as they are."""
        room = self.limit - self.sizes
        return float((self.margins / room).max() ** 2) if (room > 0).all() else math.inf

    def growth_to_fail(self) -> float:
        """Do as `growth_to_pass` for failing it."""
        excess = self.sizes - self.limit
        return float((self.joint_margins[excess > 0] / excess[excess > 0]).min(initial=math.inf) ** 2)


class Comparison:
    """Runs on a machine beside their ideal twins, which are finite, at one error rate.

    Attributes
    ----------
    undefined
        For each quantity, how many runs have no finite average of it.
    averages, truth
        Those of the machine's runs, and those that they are held to: the ideal twins', unless others are given.
    """

    def __init__(
        self, quantities: Quantities, implemented: Runs, ideal: Runs, limits: Limits, truth: Floats | None = None
    ) -> None:
        steps, tolerance, self.error_rate = limits
        self.steps = steps
        self.quantities = quantities = quantities.with_rare_events(implemented.averages, ideal.averages, steps)
        self.implemented = implemented
        self.ideal = ideal
        self.averages, twins = (quantities.with_derived(runs.averages) for runs in (implemented, ideal))
        self.truth = twins if truth is None else truth
        # Where the ideal chain has converged, a run does right to stand still.
        self._frozen_alone = implemented.frozen & ~ideal.frozen & ~quantities.constant.all()
        count = len(quantities)
        # Harm is sought in each bias, in each variance, and in frozen runs.
        self._joint_rate = self.error_rate / (2 * count + 1)

        self.undefined = np.empty(count, np.int64)
        biases, variances = np.empty((2, 3, count))
        size = max(_AVERAGES_AT_ONCE // len(ideal), 1)
        with np.errstate(all="ignore"):
            for some in (slice(first, first + size) for first in range(0, count, size)):
                ours, theirs = quantities.judged(self.averages, some), quantities.judged(twins, some)
                self.undefined[some] = (~np.isfinite(ours)).sum(axis=0)
                right = theirs if truth is None else quantities.judged(truth, some)
                biases[:, some] = self._figures(bias_estimates(ours, right, steps))
                variances[:, some] = self._variance_figures(ours, theirs, steps)
        self.bias = Test(biases[0], np.abs(biases[0]), biases[1], biases[2], tolerance)
        self.variance = Test(variances[0], variances[0], variances[1], variances[2], math.log(MOST_VARIANCE))

    def _figures(self, estimates: Estimates) -> list[Floats]:
        """Return the values, their margins and their joint margins."""
        return [estimates.values, *estimates.margins(self.error_rate, self._joint_rate)]

    def _variance_figures(self, ours: Floats, theirs: Floats, steps: int) -> list[Floats]:
        """Let no variance fail on so few runs that the ideal side may have missed their like by chance."""
        values, margins, joint_margins = self._figures(variance_estimates(ours, theirs, steps))
        too_few = 0.5 ** variance_witnesses(ours, theirs) > self._joint_rate
        return [values, margins, np.where(too_few, np.maximum(joint_margins, values), joint_margins)]

    @property
    def pairs(self) -> int:
        """How many pairs there are."""
        return len(self.ideal)

    @property
    def freezes(self) -> bool:
        """Whether runs are shown to freeze on the machine alone over twice as often as on the ideal side."""
        from scipy.special import bdtrc

        only_ours = int(self._frozen_alone.sum())
        theirs = int(self.ideal.frozen.sum())
        chance = bdtrc(only_ours - 1, only_ours + theirs, _MOST_FREEZING / (_MOST_FREEZING + 1))
        return only_ours > 0 and bool(chance <= self._joint_rate)

    @property
    def may_freeze(self) -> bool:
        """Whether some run has frozen on the machine, and none on the ideal side."""
        return bool(self._frozen_alone.any() and not self.ideal.frozen.any())

    @property
    def ideal_is_off(self) -> bool:
        """Whether the ideal runs themselves are shown to miss the truth."""
        limits = Limits(self.steps, self.bias.limit, self.error_rate)
        return Comparison(self.quantities, self.ideal, self.ideal, limits, self.truth).bias.failed

    def allow_for(self, unseen: Floats) -> None:
        """Widen the intervals by a bias that these pairs may have missed."""
        self.bias = self.bias._replace(margins=self.bias.margins + unseen)

    def summary(self) -> str:
        """Say in a few words how the verdict stands."""
        worst = self.bias.ranking()[0]
        interval = f"{self.bias.values[worst]:.2g} ± {self.bias.margins[worst]:.1g} sd"
        return f"{self.pairs:,} pairs, {self.quantities.name[worst]}: {interval}"

    @property
    def verdict(self) -> str:
        """``enough``, ``harmful`` or ``undecided``."""
        if self.implemented.lost.any() or self.undefined.any():
            return "harmful"
        if self.freezes or self.bias.failed or self.variance.failed:
            return "harmful"
        return "enough" if self.bias.passed and self.variance.passed and not self.may_freeze else "undecided"

    @property
    def room(self) -> float:
        """The least share of its limit that any estimate leaves."""
        return min(1 - float(test.sizes.max()) / test.limit for test in (self.bias, self.variance))

    def pairs_to_settle(self) -> float:
        """Estimate how many pairs in all would give a verdict."""
        tests = self.bias, self.variance
        to_pass = max(test.growth_to_pass() for test in tests)
        to_fail = min(test.growth_to_fail() for test in tests)
        return self.pairs * max(min(to_pass, to_fail), 2)
