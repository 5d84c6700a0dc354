"""Confidence limits that hold at every sample size."""

from __future__ import annotations

import math

from fixedwalk.support.checks import check_count, check_real

__all__ = ["bounded_mean_upper", "clopper_pearson_lower", "clopper_pearson_upper", "dkw_margin", "two_sample_margin"]


def _checked(k: int, n: int, confidence: float) -> tuple[int, int, float]:
    n = check_count("n", n, least=0)
    return check_count("k", k, least=0, most=n), n, check_real("confidence", confidence, above=0, below=1)


def clopper_pearson_upper(k: int, n: int, confidence: float = 0.95) -> float:
    """Return the one-sided upper limit on a probability, from `k` events in `n` independent trials.

    The true probability exceeds it in at most a share ``1 - confidence`` of experiments. No trials give 1.

    Examples
    --------
    >>> round(clopper_pearson_upper(0, 1000), 5)
    0.00299
    """
    from scipy.special import betaincinv

    k, n, confidence = _checked(k, n, confidence)
    return 1.0 if k == n else float(betaincinv(float(k + 1), float(n - k), confidence))


def clopper_pearson_lower(k: int, n: int, confidence: float = 0.95) -> float:
    """Return the one-sided lower limit on a probability, from `k` events in `n` independent trials.

    The true probability is below it in at most a share ``1 - confidence`` of experiments. No events give 0.

    Examples
    --------
    >>> round(clopper_pearson_lower(1000, 1000), 5)
    0.99701
    """
    from scipy.special import betaincinv

    k, n, confidence = _checked(k, n, confidence)
    return 0.0 if k == 0 else float(betaincinv(float(k), float(n - k + 1), 1 - confidence))


def bounded_mean_upper(mean: float, n: int, confidence: float = 0.95) -> float:
    """Return the one-sided upper limit on an expectation, from the `mean` of `n` independent values in [0, 1].

    It inverts Hoeffding's inequality in its sharp form, with the relative entropy of two coins.

    Examples
    --------
    >>> round(bounded_mean_upper(0, 1000), 5)
    0.00299
    """
    from scipy.special import rel_entr

    allowed = -math.log1p(-check_real("confidence", confidence, above=0, below=1)) / check_count("n", n)
    low, high = check_real("mean", mean, above=0, below=1, closed=True), 1.0
    while high - low > 1e-6 * high:
        middle = (low + high) / 2
        if rel_entr(mean, middle) + rel_entr(1 - mean, 1 - middle) > allowed:
            high = middle
        else:
            low = middle
    return high


def dkw_margin(n: int, alpha: float, sides: int = 2) -> float:
    """Return how far the empirical CDF of `n` independent samples strays, but for probability `alpha`.

    This is the Dvoretzky-Kiefer-Wolfowitz inequality with Massart's constant, ``√(ln(sides/alpha) / 2n)``.
    ``sides=1`` bounds the gap in one direction only, and needs `alpha` of at most ½.

    Examples
    --------
    >>> round(dkw_margin(10**6, 0.05), 5)
    0.00136
    """
    n = check_count("n", n)
    sides = check_count("sides", sides, most=2)
    alpha = check_real("alpha", alpha, above=0, below=1)
    if sides == 1:
        check_real("alpha", alpha, above=0, below=0.5, closed=True)
    return math.sqrt((math.log(sides) - math.log(alpha)) / (2 * n))


def two_sample_margin(n: int, alpha: float) -> float:
    """Return how far the empirical CDFs of two samples of `n` from one law lie apart, but for probability `alpha`.

    One exceeds the other by k/n with probability C(2n, n − k)/C(2n, n), or less where values tie, and that is at most
    exp(−k²/(n + k)).

    Examples
    --------
    >>> round(two_sample_margin(10**4, 0.05), 4)
    0.0194
    """
    n = check_count("n", n)
    level = math.log(2 / check_real("alpha", alpha, above=0, below=1))
    return (level + math.sqrt(level * level + 4 * level * n)) / (2 * n)
