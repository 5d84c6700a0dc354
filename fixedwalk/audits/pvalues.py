"""Logarithms of tail probabilities that are exact or too large, at every sample size and however far out.

No function here rests on a central limit, so a union bound over many of them is a true bound.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

__all__ = [
    "at_least",
    "at_most",
    "circle_walk",
    "divergence",
    "martingale",
    "rare_events",
    "squares",
    "squares_high",
    "squares_low",
    "total_score",
    "two_sided",
]


def _exact_or(tail: float, bound: float) -> float:
    """Return the log of an exact tail, or a `bound` on that log where the tail underflows."""
    return math.log(tail) if tail > 1e-300 else min(float(bound), -690.0)


def divergence(count: Any, trials: float, chance: Any) -> Any:
    """Return the log-likelihood that is gained by fitting a binomial's chance to its count: Chernoff's exponent."""
    expected = np.clip(chance, 1e-300, 1 - 2.0**-53) * trials
    return special.rel_entr(count, expected) + special.rel_entr(trials - count, trials - expected)


def at_least(count: float, trials: float, chance: float) -> float:
    """Return log Pr[Binomial(trials, chance) ≥ count]."""
    tail = 1.0 if count <= 0 or chance >= 1 else special.betainc(count, trials - count + 1, chance)
    return _exact_or(tail, -divergence(count, trials, chance))


def at_most(count: float, trials: float, chance: float) -> float:
    """Return log Pr[Binomial(trials, chance) ≤ count]."""
    tail = 1.0 if count >= trials else special.betaincc(count + 1, trials - count, min(chance, 1.0))
    return _exact_or(tail, -divergence(count, trials, chance))


def two_sided(count: float, trials: float, chance: float) -> float:
    """Return the log of twice the smaller tail of a binomial count."""
    return math.log(2) + min(at_least(count, trials, chance), at_most(count, trials, chance))


def squares_high(total: float, terms: int) -> float:
    """Bound the upper tail of a sum of squares of independent sub-Gaussian terms of variance 1.

    Each square's moment generating function is at most that of χ²₁, so Chernoff's bound for χ² applies.
    """
    return 0.0 if total <= terms else -float(special.kl_div(terms, total)) / 2


def squares_low(total: float, terms: int) -> float:
    """Bound the lower tail of the same sum, by Maurer's inequality and fourth moments of at most 3."""
    return 0.0 if total >= terms else -((terms - total) ** 2) / (6 * terms)


def squares(total: float, terms: int) -> float:
    """Bound both tails of that sum."""
    return math.log(2) + min(squares_high(total, terms), squares_low(total, terms))


def martingale(total: Any, variance: float, usual_variance: float) -> Any:
    """Bound both tails of sums of conditionally sub-Gaussian terms, by Robbins's normal mixture.

    `variance` may depend on the data and may be too large. `usual_variance` must be fixed beforehand.
    """
    prior = usual_variance / 40
    spread = variance + prior
    return (math.log(spread / prior) - np.square(total, dtype=np.float64) / spread) / 2


def rare_events(count: float, expected: float, usual: float) -> float:
    """Bound both tails of a count of events whose conditional chances add up to `expected`.

    This inverts a gamma mixture of Poisson likelihood ratios. `usual` must be fixed beforehand.
    """
    shape, rate = 0.5, 0.5 * min(usual, 1.0)
    log_ratio = expected + math.lgamma(count + shape) - math.lgamma(shape)
    return -log_ratio - shape * math.log(rate) + (count + shape) * math.log(expected + rate)


def circle_walk(length: Any, variance: float) -> Any:
    """Bound the length of a plane vector whose projections are all sub-Gaussian with this variance.

    One of 16 fixed directions lies within π/16 of the vector.
    """
    return math.log(16) - (length * math.cos(math.pi / 16)) ** 2 / (2 * variance)


def total_score(counts: Any, score: Any) -> float:
    """Bound both tails of the total of a score of mean 0 and variance 1 over equally likely bins, by Chernoff."""
    trials, total = counts.sum(), counts @ score
    # Every tilt gives a bound. The first is best for a normal total, and the rest for heavier tails.
    tilts = total / trials * np.array([1.0, 0.7, 0.3])
    with np.errstate(over="ignore"):
        return math.log(2) + float(np.min(trials * np.log1p(np.expm1(np.outer(tilts, score)).mean(1)) - tilts * total))
