"""The reason for a verdict, as a clause that needs no symbols."""

from __future__ import annotations

import math

import numpy as np

from fixedwalk.questions.bias.comparison import MOST_VARIANCE, Comparison
from fixedwalk.questions.bias.judgement import Judgement
from fixedwalk.questions.bias.quantities import MEAN, SHARES, SQUARE
from fixedwalk.questions.bias.rare_draws import RareDraws

__all__ = ["reason_for", "ruin_words", "worst_quantity"]


def _subject(comparison: Comparison, quantity: int) -> str:
    quantities = comparison.quantities
    name = quantities.columns.names[quantities.column[quantity]]
    statistic = quantities.statistic[quantity]
    if statistic in (MEAN, SQUARE):
        return f"the {'mean' if statistic == MEAN else 'variance'} of {name}"
    return f"the share of {name} below its {SHARES[statistic - SQUARE - 1]:.0%} point"


def _plainest(comparison: Comparison, quantity: int) -> int:
    """Return a quantity of the same column that shows the harm too, and is easier to picture: a mean, or a spread."""
    test, quantities = comparison.bias, comparison.quantities
    column = quantities.column[quantity]
    shown = np.flatnonzero((quantities.column == column) & (test.sizes - test.joint_margins > test.limit))
    moments = [int(other) for other in shown if quantities.statistic[other] in (MEAN, SQUARE)]
    if len(moments) < 2:
        return moments[0] if moments else quantity
    # A shifted mean alone would raise the squared deviation too.
    mean, square = moments
    return mean if test.sizes[mean] > abs(_spread_ratio(comparison, column) - 1) else square


def worst_quantity(comparison: Comparison) -> int:
    """Return the quantity that decides the verdict, or comes nearest to doing so."""
    bias, variance = comparison.bias, comparison.variance
    if comparison.undefined.any():
        return int(comparison.undefined.argmax())
    if bias.failed:
        return _plainest(comparison, bias.ranking()[0])
    by_variance = variance.failed or (bias.passed and not variance.passed)
    return (variance if by_variance else bias).ranking()[0]


def _spread_ratio(comparison: Comparison, column: int) -> float:
    """Return a column's standard deviation on the machine over that on the ideal side."""
    variances = []
    for of_runs in (comparison.averages, comparison.truth):
        averages = of_runs[:, :, column].mean(axis=0)
        variances.append(max(averages[SQUARE] - averages[MEAN] ** 2, 0.0))
    return math.sqrt(variances[0] / variances[1]) if variances[1] else math.inf


def _bias_words(comparison: Comparison, quantity: int) -> str:
    quantities, bias = comparison.quantities, comparison.bias.values[quantity]
    column, statistic = quantities.column[quantity], quantities.statistic[quantity]
    name, subject = quantities.columns.names[column], _subject(comparison, quantity)
    if statistic == MEAN:
        size = f"{abs(bias) * quantities.deviation[quantity] * quantities.standard.scales[column]:.2g}"
        unit = "of its size" if quantities.constant[column] else "standard deviations"
        return f"{subject} is too {'high' if bias > 0 else 'low'} by {size}, which is {abs(bias):.2g} {unit}"
    if statistic == SQUARE:
        ratio = _spread_ratio(comparison, column)
        if ratio >= 2:
            return f"the spread of {name} is {ratio:.3g} times what it should be"
        return f"the spread of {name} is {abs(ratio - 1):.0%} too {'large' if ratio > 1 else 'small'}"
    ours, theirs = (averages[:, statistic, column].mean() for averages in (comparison.averages, comparison.truth))
    share = SHARES[statistic - SQUARE - 1]
    return f"{name} is at or below its {share:.0%} point in {ours:.1%} of draws, and should be in {theirs:.1%}"


def _harm_words(found: Judgement, comparison: Comparison, names_state: bool) -> str:
    runs, pairs, worst = comparison.implemented, comparison.pairs, worst_quantity(comparison)
    names = comparison.quantities.columns.names
    if runs.lost.any():
        return f"{runs.lost.sum():,} of {pairs:,} runs become infinite or NaN"
    if comparison.undefined.any():
        name = names[comparison.quantities.column[worst]]
        return f"{name} has no finite average in {comparison.undefined[worst]:,} of {pairs:,} runs"
    if runs.frozen.all() and (cause := found.engine.frozen_cause(runs.activity)):
        return f"the chain is frozen, because {cause}"
    if found.stuck:
        first = found.stuck.coordinates[0]
        return f"{names[first]} never moves, although it should" if names_state else found.stuck.words
    if comparison.bias.failed:
        return _bias_words(comparison, worst)
    if comparison.variance.failed:
        ratio = math.exp(min(comparison.variance.values[worst], 700))
        return f"{_subject(comparison, worst)} takes {ratio:.2g} times as many steps to estimate as well"
    return (
        f"{runs.frozen.sum():,} of {pairs:,} runs never move after the warmup, "
        f"against {comparison.ideal.frozen.sum():,} ideal ones"
    )


def ruin_words(rare: RareDraws, length: int) -> str:
    """Say which draws ruin most runs of some length, and how."""
    culprit, share = rare.culprit(length), rare.ruined_share(length).estimate
    runs = f"{share:.0%} of runs" if share < 0.995 else "nearly all runs"
    if not culprit.farthest:
        return f"{culprit.words} {'stops' if culprit.stops else 'spoils the averages of'} {runs}"
    column, value = min(culprit.farthest, key=lambda place: (not math.isfinite(place[1]), abs(place[1])))
    if not math.isfinite(value):
        return f"{culprit.words} makes {runs} infinite or NaN"
    return f"{culprit.words} throws {runs} into a trap, such as {rare.quantities.columns.names[column]} = {value:.2g}"


def _rare_bias_words(rare: RareDraws, comparison: Comparison) -> str:
    values, margins = rare.bias()
    worst = int((np.abs(values) - margins).argmax())
    culprit = max(rare.strata, key=lambda stratum: abs(rare.bias(strata=[stratum])[0][worst]))
    return f"{culprit.words} moves {_subject(comparison, worst)} by {abs(values[worst]):.2g} standard deviations"


def _open_words(comparison: Comparison) -> str:
    worst = worst_quantity(comparison)
    subject, bias, variance = _subject(comparison, worst), comparison.bias, comparison.variance
    if not bias.passed:
        lower, upper = bias.values[worst] - bias.margins[worst], bias.values[worst] + bias.margins[worst]
        return (
            f"the bias in {subject} lies between {lower:.2g} and {upper:.2g} standard deviations, "
            f"and the tolerance is {bias.limit:g}"
        )
    if not variance.passed:
        most = math.exp(min(variance.values[worst] + variance.margins[worst], 700))
        return f"{subject} may take {most:.2g} times as many steps to estimate as well, and {MOST_VARIANCE} are allowed"
    return f"{comparison.implemented.frozen.sum():,} of {comparison.pairs:,} runs never move, and every ideal one does"


def reason_for(found: Judgement, names_state: bool) -> str:
    """Say why a machine has its verdict. With `names_state`, the first columns are the entries of the state."""
    comparison, rare = found.comparison, found.rare
    if aged := found.aged:
        return f"after about {float(f'{aged.age:.1g}'):,.0f} steps, {reason_for(aged.found, names_state)}"
    if comparison is None:
        return found.failure or found.doubt or ""
    if rare and (rare.ruins or rare.biases):
        return ruin_words(rare, rare.length) if rare.ruins else _rare_bias_words(rare, comparison)
    if found.verdict == "harmful":
        return _harm_words(found, comparison, names_state)
    if found.verdict == "enough":
        reach = (comparison.bias.sizes + comparison.bias.margins).max()
        return f"no estimate is off by more than {_rounded_up(reach)} standard deviations"
    if found.stopped and comparison.verdict != "enough":
        return f"{found.doubt}; so far {_open_words(comparison)}"
    return found.doubt or _open_words(comparison)


def _rounded_up(value: float) -> str:
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return f"{math.ceil(value / unit) * unit:.2g}"
