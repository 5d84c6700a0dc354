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
    matrix = np.full((count, count), 0 * up)
    here = np.arange(count)
    for step, chance in ((-1, down), (0, 1 - down - up), (1, up)):
        matrix[here, np.clip(here + step, 0, count - 1)] += chance
    return np.asarray(np.maximum(matrix, 0 * up))


def _apart(positions: Array) -> Array:
    return np.asarray(abs(positions[:, None] - positions))


def _convergent(m: int, one: Any) -> ChainPair:
    return ChainPair(_walk(2, one / m, one / m), _walk(2, one / m, 2 * one / m), _apart(np.arange(2)) * one, one / 2)


def _neutral(m: int, one: Any) -> ChainPair:
    layer, flag = np.divmod(np.arange(2 * m + 2), 2)
    flags = np.concatenate([_walk(2, one / m, one * (m + i) / m**2) for i in range(m + 1)])

    def chain(down: Any) -> Array:
        return np.asarray(_walk(m + 1, down, 1 - down)[np.ix_(layer, layer)] * flags[:, flag])

    return ChainPair(chain(2 * one / 3), chain(one / 3), _apart(layer) * one / m**2 + _apart(flag), one)


def _divergent(m: int, one: Any) -> ChainPair:
    here = np.arange(2**m)
    even, odd = ((here == (2 * here[:, None] + bit) % 2**m).astype(int) * one for bit in (0, 1))
    around = np.minimum(_apart(here), 2**m - _apart(here))
    return ChainPair((even + odd) / 2, even, around * one / 2**m, one)


def _drifting(m: int, one: Any) -> ChainPair:
    count, tilt = 2**m, one / 2 ** (m + 1)
    ideal, perturbed = _walk(count, one / 4, one / 4), _walk(count, one / 4 - tilt, one / 4 + tilt)
    return ChainPair(ideal, perturbed, _apart(np.arange(count)) * one / count, one)


# Each family's builder, and its largest size within the limit on states.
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
    >>> from fixedwalk.theory.compare import compare_chains
    >>> found = compare_chains(*counterexample("divergent", 5))
    >>> found.delta, found.lipschitz, found.tau, found.gap
    (0.03125, 2.0, 5, 0.34375)
    """
    build, largest = _FAMILIES[check_choice("family", family, _FAMILIES)]
    size = check_count("size", size, least=2, most=largest)
    if exact and family != "convergent":
        check_count("size", size, least=2, most=500 if family == "neutral" else 10)
    return build(size, Fraction(1) if exact else 1.0)
