"""Chains that a tiny perturbation moves a long way: one family for each regime, and the drifting walk."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.distances.arrays import Array, Number
from fixedwalk.support.checks import check_choice, check_count

__all__ = ["ChainPair", "counterexample"]


class ChainPair(NamedTuple):
    """The first four arguments of `compare_chains`, in order."""

    ideal: Array
    perturbed: Array
    distances: Array
    lam: Number


def _walk(count: int, down: Any, up: Any) -> Array:
    """Return a walk on a path that is held at the ends."""
    zero = 0 * up
    matrix = np.full((count, count), zero)
    here = np.arange(count)
    for step, chance in ((-1, down), (0, 1 - down - up), (1, up)):
        matrix[here, np.clip(here + step, 0, count - 1)] += chance
    # In floats, 1 − down − up may fall just below 0.
    matrix[here, here] = np.maximum(matrix[here, here], zero)
    return matrix


def _apart(positions: Array) -> Array:
    return np.asarray(abs(positions[:, None] - positions))


def _over(numerators: Array, denominator: int, one: Any) -> Array:
    """Divide a table of whole numbers. Each quotient is made once, since Fractions are slow."""
    quotients = np.arange(numerators.max() + 1) * one / denominator
    return np.asarray(quotients[numerators])


def _convergent(m: int, one: Any) -> ChainPair:
    ideal = _walk(2, down=one / m, up=one / m)
    perturbed = _walk(2, down=one / m, up=2 * one / m)
    return ChainPair(ideal, perturbed, _apart(np.arange(2)) * one, lam=one / 2)


def _neutral(m: int, one: Any) -> ChainPair:
    layer, flag = np.divmod(np.arange(2 * m + 2), 2)
    flag_steps = np.concatenate([_walk(2, down=one / m, up=one * (m + i) / m**2) for i in range(m + 1)])

    def chain(down: Any) -> Array:
        layer_steps = _walk(m + 1, down, 1 - down)
        return np.asarray(layer_steps[np.ix_(layer, layer)] * flag_steps[:, flag])

    distances = _over(_apart(layer), m**2, one) + _apart(flag)
    return ChainPair(chain(2 * one / 3), chain(one / 3), distances, lam=one)


def _divergent(m: int, one: Any) -> ChainPair:
    count = 2**m
    here = np.arange(count)
    even, odd = ((here == (2 * here[:, None] + bit) % count).astype(int) for bit in (0, 1))
    around = np.minimum(_apart(here), count - _apart(here))
    return ChainPair(_over(even + odd, 2, one), _over(even, 1, one), _over(around, count, one), lam=one)


def _drifting(m: int, one: Any) -> ChainPair:
    count = 2**m
    tilt = one / (2 * count)
    ideal = _walk(count, down=one / 4, up=one / 4)
    perturbed = _walk(count, down=one / 4 - tilt, up=one / 4 + tilt)
    return ChainPair(ideal, perturbed, _over(_apart(np.arange(count)), count, one), lam=one)


# Each family's builder, and its largest size within the limit on states. A builder's `one` is 1.0 or Fraction(1).
_FAMILIES: dict[str, tuple[Callable[[int, Any], ChainPair], int]] = {
    "convergent": (_convergent, 10**12),
    "neutral": (_neutral, 2000),
    "divergent": (_divergent, 12),
    "drifting": (_drifting, 12),
}


def counterexample(family: str, size: int, *, exact: bool = False) -> ChainPair:
    """Return two chains whose steps nearly agree, yet whose limits stay a constant apart as `size` m grows.

    Parameters
    ----------
    family
        ``"convergent"``: two states that swap with probability 1/m; one rate is doubled. δ is about 1/τ.

        ``"neutral"``: state 2i + s has a layer i ≤ m and a flag s, whose rate of rising grows slightly with
        i. The layer drifts down; the perturbed one drifts up. δ is about 1/τ².

        ``"divergent"``: 2^m points on a circle, where k goes to 2k plus a fair bit; the perturbed bit is
        always 0. δ is 2^-τ.

        ``"drifting"``: a lazy walk on 2^m points of [0, 1); the perturbed one drifts by 2^-m points a step.
    exact
        Give Fractions in place of floats.

    Examples
    --------
    >>> from fixedwalk.finite.compare import compare_chains
    >>> found = compare_chains(*counterexample("divergent", 5))
    >>> found.delta, found.lipschitz, found.tau, found.gap
    (0.03125, 2.0, 5, 0.34375)
    """
    build, largest = _FAMILIES[check_choice("family", family, _FAMILIES)]
    size = check_count("size", size, least=2, most=largest)
    if exact and family != "convergent":
        check_count("size", size, least=2, most=500 if family == "neutral" else 10)
    return build(size, Fraction(1) if exact else 1.0)
