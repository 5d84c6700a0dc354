"""Rounding a transition matrix to a few bits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from fixedwalk.finite.matrices import as_chain
from fixedwalk.support.checks import check_choice, check_count

__all__ = ["round_chain"]

_MAX_BITS = 4096
_METHODS = ("nearest", "cumulative")


def _whole_weights(row: Sequence[Any]) -> list[int]:
    """Return whole numbers in exact proportion to floats or rationals."""
    ratios = [entry.as_integer_ratio() for entry in row]
    common = math.lcm(*{int(denominator) for _, denominator in ratios})
    return [int(numerator * (common // denominator)) for numerator, denominator in ratios]


def _by_running_sums(weights: list[int], tickets: int, *, from_floats: bool) -> list[int]:
    """Share out the tickets by rounding each running sum up."""
    total = sum(weights)
    edges = []
    for running in itertools.accumulate(weights, initial=0):
        edge, over = divmod(running * tickets, total)
        # The floats 0.1 and 0.4 sum to just over ½, which must not earn a whole ticket more than ½ does.
        noise = min(running * tickets >> 51, total // 2) if from_floats else 0
        edges.append(edge + 1 if over > noise else edge)
    return [high - low for low, high in itertools.pairwise(edges)]


def _by_remainders(weights: list[int], tickets: int) -> list[int]:
    """Share out the tickets by rounding down, and then give one more to each of the largest remainders."""
    total = sum(weights)
    shares = [weight * tickets // total for weight in weights]
    remainders = [weight * tickets - share * total for weight, share in zip(weights, shares, strict=True)]
    ranked = sorted(range(len(weights)), key=remainders.__getitem__, reverse=True)
    for index in ranked[: tickets - sum(shares)]:
        shares[index] += 1
    return shares


def round_chain(matrix: Any, bits: int, *, method: str = "nearest") -> Any:
    """Round a transition matrix to multiples of 2^-bits, with every row still summing to exactly 1.

    Each entry moves by less than 2^-bits, and an impossible step stays impossible. Floats give floats, and
    a sparse matrix a sparse one, up to 53 bits. Fractions, or more bits, give an array of Fractions.

    Parameters
    ----------
    method
        ``"nearest"`` gives the closest such row in total variation: entries round down, and those with
        the largest remainders, the first among equals, then go up. ``"cumulative"`` gives the chain that
        really runs if the next state is the first whose running sum exceeds a uniform k·2^-bits.

    Examples
    --------
    >>> round_chain([[0.9, 0.1], [0.3, 0.7]], 3).tolist()
    [[0.875, 0.125], [0.25, 0.75]]
    """
    tickets = 2 ** check_count("bits", bits, least=0, most=_MAX_BITS)
    check_choice("method", method, _METHODS)
    chain = as_chain(matrix)
    exact = tickets > 2**53 or (chain.dtype == object and not issparse(matrix))
    rounded = np.full(chain.shape, Fraction(0) if exact else 0.0)
    for source, row in enumerate(chain):
        weights = _whole_weights(row[row != 0].tolist())
        if method == "cumulative":
            shares = _by_running_sums(weights, tickets, from_floats=chain.dtype != object)
        else:
            shares = _by_remainders(weights, tickets)
        rounded[source, row != 0] = [Fraction(share, tickets) if exact else share / tickets for share in shares]
    if issparse(matrix) and not exact:
        return type(matrix)(csr_array(rounded))
    return rounded
