"""Confidence intervals from independent pairs of runs. They are asymptotic, with an allowance for rare partings.

Arrays of averages are (pair, quantity), in units of each quantity's ideal standard deviation.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

__all__ = ["NEGLIGIBLE_VARIANCE", "Estimates", "Floats", "bias_estimates", "variance_estimates", "variance_witnesses"]

Floats: TypeAlias = NDArray[np.float64]

#: A pair differs much if it lies this share as far from the usual pair as two independent runs would.
_MUCH = 0.25
#: A variance below this share of that of independent draws is nothing to worry about, whatever the ideal's is.
NEGLIGIBLE_VARIANCE = 0.01
#: The standard deviation of the terms of `variance_estimates` if the two sides are independent and normal.
_INDEPENDENT_VARIANCE_TERMS = 2.0


class Estimates(NamedTuple):
    """A figure for each quantity, from `terms` that each pair contributes and whose mean has the same error.

    `apart` is the standard deviation that the terms would have if the two sides were independent.
    """

    values: Floats
    terms: Floats
    apart: Floats

    def margins(self, *error_rates: float) -> list[Floats]:
        """Return, for each error rate, the half-widths of two-sided intervals.

        They are Student's, with the variance raised twice over. If k pairs differ much, as many may do so as the
        Clopper-Pearson limit allows. And a heavy tail shows only in its farthest pair, so whatever that has beyond
        the farthest of normal terms counts as often as the limit for one event allows.
        """
        from scipy.special import betaincinv, stdtrit

        pairs = len(self.terms)
        squares = (self.terms - np.median(self.terms, axis=0)) ** 2
        much = squares > (_MUCH * self.apart) ** 2
        counts = much.sum(axis=0)
        usual_square = np.maximum((squares * much).sum(axis=0) / np.maximum(counts, 1), self.apart**2)
        seen = self.terms.var(axis=0, ddof=1)
        farthest = squares.max(axis=0)
        normal_farthest = 2 * np.log(pairs) * np.maximum(squares.sum(axis=0) - farthest, 0) / pairs
        tail = np.maximum(farthest - normal_farthest, 0)

        distinct, places = np.unique(counts, return_inverse=True)
        margins = []
        for rate in error_rates:
            limits = np.where(distinct < pairs, betaincinv(distinct + 1, pairs - distinct, 1 - rate / 2), 1.0)
            unseen = (limits[places] - counts / pairs) * usual_square
            unseen += (betaincinv(2, pairs - 1, 1 - rate / 2) - 1 / pairs) * np.where(counts > 1, tail, 0)
            margins.append(-stdtrit(pairs - 1, rate / 2) * np.sqrt((seen + unseen) / pairs))
        return margins


def bias_estimates(implemented: Floats, ideal: Floats, steps: int) -> Estimates:
    """Estimate each quantity's bias."""
    differences = implemented - ideal
    larger_variance = np.maximum(implemented.var(axis=0, ddof=1), ideal.var(axis=0, ddof=1))
    # A quantity that has not varied so far may yet do so.
    apart = np.sqrt(2 * np.maximum(larger_variance, 1 / steps))
    return Estimates(differences.mean(axis=0), differences, apart)


def variance_estimates(implemented: Floats, ideal: Floats, steps: int) -> Estimates:
    """Estimate the logarithm of the variance of a run's average on the machine over that on the ideal side.

    The terms are the jackknife's. So a tight coupling gives a tight interval, unless the ratio rests on a pair or two.
    """
    pairs, least = len(ideal), NEGLIGIBLE_VARIANCE / steps
    logarithms, changes = [], []
    for averages in (implemented, ideal):
        squares = (averages - averages.mean(axis=0)) ** 2
        total = squares.sum(axis=0)
        without_each = np.maximum(total - squares * (pairs / (pairs - 1)), 0) / (pairs - 2)
        logarithms.append(np.log(total / (pairs - 1) + least))
        changes.append(logarithms[-1] - np.log(without_each + least))
    apart = np.full(ideal.shape[1], _INDEPENDENT_VARIANCE_TERMS)
    return Estimates(logarithms[0] - logarithms[1], (pairs - 1) * (changes[0] - changes[1]), apart)


def variance_witnesses(implemented: Floats, ideal: Floats) -> Floats:
    """Count the runs on which a greater variance on the machine rests.

    They are the runs that lie farther out than every ideal one or, if that is more, the effective number of runs
    that make up the variance. If the sides had one law, k such runs would all be the machine's once in 2^k.
    """
    ours, theirs = ((averages - np.median(averages, axis=0)) ** 2 for averages in (implemented, ideal))
    beyond = (ours > theirs.max(axis=0)).sum(axis=0)
    shares = ours / ours.sum(axis=0)
    return np.asarray(np.fmax(beyond, 1 / (shares**2).sum(axis=0)))
