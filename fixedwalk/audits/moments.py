"""Tests of the mean, the variance, the skewness and the kurtosis, worded in the law's own units.

A law's own moments may be infinite or slow to settle, so the tests use normal scores: the values mapped to N(0,1).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent
from fixedwalk.audits.laws.standard import NORMAL
from fixedwalk.audits.nulls import Null

__all__ = ["Moments", "merged"]


def merged(counts: Floats, bins: int) -> Floats:
    """Add up neighbouring bins until there are at most `bins`."""
    return np.asarray(counts.reshape(min(bins, counts.size), -1).sum(axis=1))


@functools.cache
def _polynomials(bins: int) -> Floats:
    """Return standardised polynomials of degrees 0 to 4 in the normal scores of equally likely bins."""
    basis = np.linalg.qr(np.vander(special.ndtri((np.arange(bins) + 0.5) / bins), 5, increasing=True))[0].T
    return np.asarray(basis * np.sign(basis[:, -1:]) * math.sqrt(bins))


def _scored(counts: Floats, degree: int) -> tuple[float, float]:
    """Return the error in one moment of the normal scores, and its log p-value."""
    counts = merged(counts, 4096)
    score = _polynomials(counts.size)[degree]
    return float(counts @ score / counts.sum()) * math.factorial(degree) ** 0.5, pvalues.total_score(counts, score)


class Moments:
    """The tests see counts in equally likely bins, and the `sums` of standardised values and of their squares."""

    def __init__(self, null: Null) -> None:
        self._null = null
        self._mean, variance = null.law.moments()
        self._deviation = math.sqrt(variance) if 0 < variance < math.inf else math.nan

    def sums(self, x: Floats, u: Floats) -> list[float]:
        """Return the sums for some values and their uniforms. They are NaN if the law has no variance."""
        if self._null.law.standard and self._null.largest_mass > 2.0**-22:
            x = self._null.law.quantile(u)  # Rounding itself moves the moments.
        with np.errstate(over="ignore", invalid="ignore"):
            z = (x - self._mean) / self._deviation
            return [z.sum(), np.einsum("i,i", z, z)]

    def _quantiles(self, counts: Floats, levels: list[float]) -> str:
        """Compare some of the sample's quantiles with the law's."""
        law = self._null.law
        seen = np.interp(levels, np.append(0, np.cumsum(counts)) / counts.sum(), np.linspace(0, 1, counts.size + 1))
        found, ideal = (" and ".join(law.place(x, 4) for x in law.quantile(u)) for u in (seen, levels))
        return f"about {found}, not {ideal}"

    def mean(self, sums: Floats, counts: Floats) -> Finding:
        """Test the mean."""
        total = counts.sum()
        error = float(sums[0] / total)
        ranked, log_p = _scored(counts, 1)
        # The scores of bins are bounded, and understate a shift that takes the values past them all.
        if self._null.law is NORMAL or (abs(ranked) > 1 and 1 < error / ranked < 1e100):
            log_p = math.log(2) + special.log_ndtr(-abs(error) * math.sqrt(total))
        if error / (ranked or 1) > 0.5 or self._null.law is NORMAL:
            shift = error * self._deviation
            digits = min(4 + int(math.log10(max(abs(self._mean / (shift or 1)), 10))), 17)
            return Finding(
                "mean", f"the mean is {self._mean + shift:.{digits}g}, not {self._mean:.{digits}g}", log_p, shift
            )
        quantiles = self._quantiles(counts, [0.5]) if log_p < -2 else ""
        how = "high" if ranked > 0 else "low"
        return Finding("mean", f"the values lie too {how}: their median is {quantiles}", log_p, ranked)

    def variance(self, sums: Floats, counts: Floats) -> Finding:
        """Test the variance."""
        total = counts.sum()
        error = float(sums[1] / total - 1)
        ranked, log_p = _scored(counts, 2)
        if self._null.law is NORMAL:
            tail = min(special.chdtr(total, sums[1]), special.chdtrc(total, sums[1]))
            log_p = pvalues.exact_or(2 * tail, -special.kl_div(total, sums[1] + 1e-300) / 2)
        if error / (ranked or 1) > 0.25 or self._null.law is NORMAL:
            message = (
                f"the variance about {self._mean:g} is {percent(abs(error))} too {'large' if error > 0 else 'small'}"
            )
            return Finding("variance", message, log_p, error)
        quantiles = self._quantiles(counts, [0.1, 0.9]) if log_p < -2 else ""
        how = "spread out" if ranked > 0 else "close together"
        return Finding("variance", f"the values are too {how}: their 10% and 90% points are {quantiles}", log_p, ranked)

    def higher(self, counts: Floats) -> Iterator[Finding]:
        """Test the skewness and the kurtosis."""
        scale = "" if self._null.law is NORMAL else "mapped to a normal, "
        for degree, name in ((3, "skewness"), (4, "kurtosis")):
            error, log_p = _scored(counts, degree)
            message = f"{scale}the {name} is about {abs(error):.2g} too {'high' if error > 0 else 'low'}"
            yield Finding("moments", message, log_p, error)
