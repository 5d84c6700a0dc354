"""Confidence intervals from independent pairs of runs. They are asymptotic, with an allowance for rare partings.

Arrays of averages are (pair, quantity), in units of each quantity's ideal standard deviation.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

__all__ = ["Estimates", "Floats", "bias_estimates", "variance_estimates"]

Floats: TypeAlias = NDArray[np.float64]

#: A pair differs much if it lies this share as far from the usual pair as two independent runs would.
_MUCH = 0.25
#: A variance below this share of that of independent draws is nothing to worry about, whatever the ideal's is.
_NEGLIGIBLE_VARIANCE = 0.01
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
        Clopper-Pearson limit allows. And a heavy tail shows only in its one farthest pair, so that counts twice.
        """
        from scipy.special import betaincinv, stdtrit

        pairs = len(self.terms)
        squares = (self.terms - np.median(self.terms, axis=0)) ** 2
        much = squares > (_MUCH * self.apart) ** 2
        counts = much.sum(axis=0)
        usual_square = np.maximum((squares * much).sum(axis=0) / np.maximum(counts, 1), self.apart**2)
        seen = self.terms.var(axis=0, ddof=1) + squares.max(axis=0) / pairs

        distinct, places = np.unique(counts, return_inverse=True)
        margins = []
        for rate in error_rates:
            limits = np.where(distinct < pairs, betaincinv(distinct + 1, pairs - distinct, 1 - rate / 2), 1.0)
            unseen = (limits[places] - counts / pairs) * usual_square
            margins.append(-stdtrit(pairs - 1, rate / 2) * np.sqrt((seen + unseen) / pairs))
        return margins


def bias_estimates(implemented: Floats, ideal: Floats, steps: int) -> Estimates:
    """Estimate each quantity's bias."""
    differences = implemented - ideal
    # A quantity that the ideal side never varies may yet vary on the machine.
    apart = np.sqrt(2 * np.maximum(ideal.var(axis=0, ddof=1), 1 / steps))
    return Estimates(differences.mean(axis=0), differences, apart)


def variance_estimates(implemented: Floats, ideal: Floats, steps: int) -> Estimates:
    """Estimate the logarithm of the variance of a run's average on the machine over that on the ideal side.

    The terms are those of the delta method, so a tight coupling gives a tight interval.
    """
    shares, variances = [], []
    for averages in (implemented, ideal):
        squares = (averages - averages.mean(axis=0)) ** 2 + _NEGLIGIBLE_VARIANCE / steps
        variances.append(squares.mean(axis=0))
        shares.append(squares / variances[-1])
    apart = np.full(ideal.shape[1], _INDEPENDENT_VARIANCE_TERMS)
    return Estimates(np.log(variances[0] / variances[1]), shares[0] - shares[1], apart)
