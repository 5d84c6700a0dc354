"""Tail probabilities that are exact or too large, at every sample size and however far out.

No function here rests on a central limit, so a union bound over many of them is a true bound.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

__all__ = [
    "at_least",
    "at_most",
    "circle_walk",
    "divergence",
    "martingale",
    "rare_events",
    "score_exponent",
    "squares_high",
    "squares_low",
    "two_sided",
]


def at_least(count: float, trials: float, chance: float) -> float:
    """Return Pr[Binomial(trials, chance) ≥ count]."""
    return 1.0 if count <= 0 or chance >= 1 else float(special.betainc(count, trials - count + 1, chance))


def at_most(count: float, trials: float, chance: float) -> float:
    """Return Pr[Binomial(trials, chance) ≤ count]."""
    return 1.0 if count >= trials else float(special.betaincc(count + 1, trials - count, min(chance, 1.0)))


def divergence(count: float, trials: float, chance: float) -> float:
    """Return Chernoff's bound on −log Pr[Binomial(trials, chance) ≥ count], for tails too far out for a float."""
    mean = trials * chance
    if count <= mean:
        return 0.0
    return float(special.rel_entr(count, mean) + special.rel_entr(trials - count, trials - mean))


def two_sided(count: float, trials: float, chance: float) -> float:
    """Return twice the smaller tail of a binomial count."""
    return 2 * min(at_least(count, trials, chance), at_most(count, trials, chance))


def squares_high(total: float, terms: int) -> float:
    """Bound the upper tail of a sum of squares of independent sub-Gaussian terms of variance 1.

    Each square's moment generating function is at most that of χ²₁, so Chernoff's bound for χ² applies.
    """
    return 1.0 if total <= terms else math.exp(-(total - terms - terms * math.log(total / terms)) / 2)


def squares_low(total: float, terms: int) -> float:
    """Bound the lower tail of the same sum, by Maurer's inequality and fourth moments of at most 3."""
    return 1.0 if total >= terms else math.exp(-((terms - total) ** 2) / (6 * terms))


def martingale(total: Any, variance: float, usual_variance: float) -> NDArray[np.float64]:
    """Bound both tails of sums of conditionally sub-Gaussian terms, by Robbins's normal mixture.

    `variance` may depend on the data and may be too large. `usual_variance` must be fixed beforehand.
    """
    prior = usual_variance / 40
    spread = variance + prior
    return np.asarray(math.sqrt(spread / prior) * np.exp(-np.square(total, dtype=np.float64) / (2 * spread)))


def rare_events(count: float, expected: float, usual: float) -> float:
    """Bound both tails of a count of events whose conditional chances add up to `expected`.

    This inverts a gamma mixture of Poisson likelihood ratios. `usual` must be fixed beforehand.
    """
    shape, rate = 0.5, 0.5 * min(usual, 1.0)
    log_ratio = expected + math.lgamma(count + shape) - math.lgamma(shape)
    log_ratio += shape * math.log(rate) - (count + shape) * math.log(expected + rate)
    return math.exp(-max(log_ratio, 0.0))


def circle_walk(length: float, variance: float) -> float:
    """Bound the length of a plane vector whose projections are all sub-Gaussian with this variance.

    One of 16 fixed directions lies within π/16 of the vector.
    """
    return 16 * math.exp(-((length * math.cos(math.pi / 16)) ** 2) / (2 * variance))


def score_exponent(counts: NDArray[np.float64], score: NDArray[np.float64]) -> float:
    """Return Chernoff's bound on −log of the chance of so extreme a total score over equally likely bins.

    The score must have mean 0 and variance 1.
    """
    trials, total = float(counts.sum()), float(counts @ score)
    # Every tilt gives a bound. The first is best for a normal total, and the rest for heavier tails.
    tilts = total / trials * np.array([1.0, 0.7, 0.3])
    with np.errstate(over="ignore"):
        exponents = trials * np.log1p(np.expm1(np.outer(tilts, score)).mean(axis=1)) - tilts * total
    return max(-float(exponents.min()), 0.0)
