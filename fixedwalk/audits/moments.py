"""Tests of the mean, the variance, the skewness and the kurtosis, worded in the law's own units."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent
from fixedwalk.audits.laws.continuous import Continuous
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM, Law
from fixedwalk.audits.nulls import Null

__all__ = ["Moments", "merged", "moments_for"]


def merged(counts: Floats, bins: int) -> Floats:
    """Add up neighbouring bins until there are at most `bins`."""
    return counts if counts.size <= bins else np.asarray(counts.reshape(bins, -1).sum(axis=1))


@functools.cache
def _scores(law: Law, bins: int) -> Floats:
    """Return standardised polynomials of degrees 1 to 4 at the bins' middles."""
    x = law.quantile((np.arange(bins) + 0.5) / bins)
    basis = np.linalg.qr(np.vander(x - x.mean(), 5, increasing=True))[0].T[1:]
    return np.asarray(basis * np.sign(basis[:, -1:]) * math.sqrt(bins))


class _Scored:
    """The average of a score of mean 0 and variance 1 over equally likely bins, and the evidence in it."""

    def __init__(self, counts: Floats, score: Floats) -> None:
        self.average = float(counts @ score / counts.sum())
        self.gain = pvalues.score_exponent(counts, score)

    @property
    def p_value(self) -> float:
        return 2 * math.exp(-self.gain)

    def finding(self, test: str, message: str, size: float) -> Finding:
        return Finding(test, message, self.p_value, size, gain=self.gain)


def _too(error: float, more: str, less: str) -> str:
    return f"too {more if error > 0 else less}"


def _variance_words(centre: float, ratio: float) -> str:
    return f"the variance about {centre:g} is {percent(abs(ratio - 1))} {_too(ratio - 1, 'large', 'small')}"


class Moments:
    """The tests for U(0,1). They see the sums of `centred` values and of their squares, and equally likely bins."""

    #: The polynomials of this law are the scores.
    _scale = UNIFORM
    #: The standard errors of the skewness and the kurtosis, times √n, which turn a score back into the moment.
    _errors = (0.786, 0.686)

    def __init__(self, null: Null) -> None:
        self._null = null

    def centred(self, x: Floats, u: Floats) -> Floats:
        """Return the values less the law's mean, on a scale of this class's choosing."""
        return u - 0.5

    def mean_and_variance(self, sums: Floats, counts: Floats) -> Iterator[Finding]:
        """Yield one try of each."""
        mean, square = sums / counts.sum()
        counts = merged(counts, 256)
        first, second = (_Scored(counts, score) for score in _scores(UNIFORM, counts.size)[:2])
        yield first.finding("mean", f"the mean is {0.5 + mean:.5g}, not 0.5", mean)
        yield second.finding("variance", _variance_words(0.5, 12 * square), 12 * square - 1)

    def _higher_words(self, degree: int, error: float) -> str:
        return f"the {('skewness', 'kurtosis')[degree - 3]} is about {abs(error):.2g} {_too(error, 'high', 'low')}"

    def higher(self, counts: Floats) -> Iterator[Finding]:
        """Test the skewness and the kurtosis."""
        counts = merged(counts, 4096)
        for degree, scale in zip((3, 4), self._errors, strict=True):
            scored = _Scored(counts, _scores(self._scale, counts.size)[degree - 1])
            error = scale * scored.average
            yield scored.finding("moments", self._higher_words(degree, error), error)


class _NormalMoments(Moments):
    _scale = NORMAL
    _errors = (math.sqrt(6), math.sqrt(24))

    def centred(self, x: Floats, u: Floats) -> Floats:
        return x if self._null.fine else special.ndtri(u)

    def mean_and_variance(self, sums: Floats, counts: Floats) -> Iterator[Finding]:
        total = float(counts.sum())
        mean, square = sums / total
        p_mean = 2 * float(special.ndtr(-abs(mean) * math.sqrt(total)))
        yield Finding("mean", f"the mean is {mean:.5g}, not 0", p_mean, mean, gain=total * mean**2 / 2)
        p_variance = 2 * float(min(special.chdtr(total, sums[1]), special.chdtrc(total, sums[1])))
        gain = total * (square - 1 - math.log(max(square, 1e-300))) / 2
        yield Finding("variance", _variance_words(0, square), p_variance, square - 1, gain=gain)


class _AnyMoments(_NormalMoments):
    """Any other law. Its own moments may be infinite or slow to settle, so normal scores are tried beside them."""

    def __init__(self, null: Null) -> None:
        super().__init__(null)
        self._law = null.law
        self._mean, variance = self._law.moments
        self._deviation = math.sqrt(variance) if 0 < variance < math.inf else None

    def centred(self, x: Floats, u: Floats) -> Floats:
        if self._deviation is None:
            return np.zeros(0)
        with np.errstate(over="ignore"):
            return np.clip((x - self._mean) * (1 / self._deviation), -1e100, 1e100)

    def _own(self, counts: Floats, degree: int, error: float) -> _Scored | None:
        """Score the values, or their squares, unless that would not support a message about this `error`."""
        if self._deviation is None:
            return None
        counts = merged(counts, self._law.middles.size)
        score = merged(self.centred(self._law.middles, counts) ** degree, counts.size)
        if not score.std() > 1e-9 * np.abs(score).max():
            return None
        scored = _Scored(counts, (score - score.mean()) / score.std())
        return scored if scored.average * error > 0 else None

    def _quantiles(self, counts: Floats, name: str, levels: Any) -> str:
        """Compare some of the sample's quantiles with the law's."""
        law = self._law
        if not isinstance(law, Continuous):
            return ""
        seen = np.interp(levels, np.append(0, np.cumsum(counts)) / counts.sum(), np.linspace(0, 1, counts.size + 1))
        found, ideal = (" and ".join(law.place(x, 4) for x in law.quantile(u).tolist()) for u in (seen, levels))
        return f": their {name} about {found}, not {ideal}"

    def _by_rank(self, counts: Floats, degree: int, scored: _Scored) -> Finding:
        # Quantiles can be slow to compute, and only a finding needs them.
        def quantiles(name: str, levels: list[float]) -> str:
            return self._quantiles(counts, name, levels) if scored.p_value < 0.05 else ""

        if degree == 1:
            message = f"the values lie {_too(scored.average, 'high', 'low')}{quantiles('median is', [0.5])}"
            return scored.finding("mean", message, scored.average)
        how = _too(scored.average, "spread out", "close together")
        message = f"the values are {how}{quantiles('10% and 90% points are', [0.1, 0.9])}"
        return scored.finding("variance", message, math.sqrt(2) * scored.average)

    def _by_value(self, degree: int, scored: _Scored, error: float) -> Finding:
        if degree == 2:
            return scored.finding("variance", _variance_words(self._mean, 1 + error), error)
        shift = error * (self._deviation or 0)
        digits = min(3 + max(int(math.log10(max(abs(self._mean / shift), 1))), 1), 17)
        return scored.finding(
            "mean", f"the mean is {self._mean + shift:.{digits}g}, not {self._mean:.{digits}g}", shift
        )

    def mean_and_variance(self, sums: Floats, counts: Floats) -> Iterator[Finding]:
        errors = (sums / counts.sum() - [0, 1]).tolist()
        counts = merged(counts, 4096)
        for degree, error in enumerate(errors, 1):
            ranked = _Scored(counts, _scores(NORMAL, counts.size)[degree - 1])
            own = self._own(counts, degree, error)
            if own is None or (own.gain < ranked.gain / 4):
                finding = self._by_rank(counts, degree, ranked)
            else:
                own.gain = max(own.gain, ranked.gain)
                finding = self._by_value(degree, own, error)
                if degree == 1 and abs(ranked.average) > 1:
                    # Scores are bounded, and understate a shift that takes the values past all the bins.
                    finding = dataclasses.replace(finding, gain=max(own.gain, counts.sum() * error * error / 2))
            yield finding.among(2)

    def _higher_words(self, degree: int, error: float) -> str:
        if degree == 3:
            how = f"the values lean too far to the {'right' if error > 0 else 'left'}"
        else:
            how = f"the tails are {_too(error, 'heavy', 'light')} for the middle"
        return f"{how}: mapped to a normal, {super()._higher_words(degree, error)}"


def moments_for(null: Null) -> Moments:
    """Return the tests that suit a null's law."""
    return {UNIFORM: Moments, NORMAL: _NormalMoments}.get(null.law, _AnyMoments)(null)
