"""The theorem's δ and C for finite chains, exact for rational input."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.distances.arrays import ROUNDING_SLACK, Array, Number, as_lam, public_number
from fixedwalk.distances.finite import Space
from fixedwalk.finite.matrices import CheckedChains, as_chains
from fixedwalk.support.errors import InputError

__all__ = ["lipschitz_constant", "lipschitz_of", "neighbours", "step_error", "step_error_of"]


def _neighbours_of(table: Array, x: int) -> NDArray[np.bool_]:
    """Mark the states with nothing between them and x, checking the triangle inequality on the way.

    Only detours through such states need checking: any other detour begins with one and is no shorter.
    """
    direct = table[x]
    tie = 0 if table.dtype == object else 2.0**-50
    marked: NDArray[np.bool_] = np.arange(len(table)) != x
    waiting = np.argsort(direct)[1:]
    batch = 4
    while len(waiting):
        through, waiting = waiting[:batch], waiting[batch:]
        detours = table[through] + direct[through, None]
        detours[np.arange(len(through)), through] *= 2  # Going to a state is no detour to it.
        shortest = detours.min(axis=0)
        if (broken := shortest < direct * (1 - ROUNDING_SLACK)).any():
            y = int(broken.argmax())
            z = through[detours[:, y].argmin()]
            raise InputError(
                f"distances is no metric: [{x}, {y}] is {float(direct[y]):.7g}, but the way through {z} "
                f"is only {float(shortest[y]):.7g}; give distances, not squared or coarsely rounded ones."
            )
        # Both legs must be shorter, or two states could each excuse the other.
        ends = np.flatnonzero(abs(shortest - direct) <= tie * direct)
        between = through[detours[:, ends].argmin(axis=0)]
        marked[ends] &= np.maximum(direct[between], table[between, ends]) >= direct[ends]
        waiting = waiting[marked[waiting]]
        batch = min(2 * batch, 128)
    return marked


def neighbours(table: Array | None, count: int) -> NDArray[np.bool_]:
    """Check that a symmetric table is a metric, and mark the pairs x < y that may have no state between."""
    if table is None:
        return ~np.tri(count, dtype=bool)
    if (together := np.triu(table == 0, 1)).any():
        x, y = np.argwhere(together)[0]
        raise InputError(f"distances is no metric: [{x}, {y}] is 0; merge these states, or set them apart.")
    with np.errstate(over="ignore"):
        return np.triu([_neighbours_of(table, x) for x in range(count)], 1)


def step_error_of(chains: CheckedChains, space: Space) -> tuple[Any, int]:
    """Return δ, and the ideal chain's index of a state that attains it."""
    delta, row = space.farthest(chains.widen(chains.perturbed), chains.ideal[chains.states])
    return delta, int(chains.states[row])


def lipschitz_of(matrix: Array, space: Space, pairs: NDArray[np.bool_]) -> Any:
    """Return C. The Prohorov distance is a metric, so the `pairs` of `neighbours` are enough."""
    largest = 0 * space.lam
    # Shuffled, so that few pairs set a record. The others cost one flow at most.
    for x in np.random.default_rng(0).permutation(len(matrix)):
        support = np.flatnonzero(matrix[x])
        others = np.flatnonzero(pairs[x])
        gaps = np.ones(len(others), int) if space.table is None else space.table[x, others]
        # No Prohorov distance is over 1, or over the total variation.
        near = largest * gaps < 1
        others, gaps = others[near], gaps[near]
        shared = matrix[others] if len(support) == len(matrix) else matrix[others[:, None], support]
        ceilings = np.maximum(matrix[x, support] - shared, 0).sum(axis=1) / gaps
        for k in np.argsort(-ceilings):
            if ceilings[k] <= largest:
                break
            gap = 1 if space.table is None else gaps[k]
            if not space.within(matrix[x], matrix[others[k]], largest * gap):
                largest = max(largest, space.distance(matrix[x], matrix[others[k]]) / gap)
        if space.table is None and largest * max(space.lam, 1) >= 1:
            break
    return largest


def step_error(ideal: Any, perturbed: Any, distances: Any = None, lam: Number = 1, *, states: Any = None) -> Number:
    """Return δ: the largest Prohorov distance between the two chains' steps from the same state.

    The arguments are those of `compare_chains`. Fractions give an exact Fraction.

    Examples
    --------
    >>> step_error([[0.875, 0.125], [0.125, 0.875]], [[0.75, 0.25], [0.125, 0.875]])
    0.125
    """
    chains = as_chains(ideal, perturbed, distances, states)
    exact = chains.ideal.dtype == object
    delta, _ = step_error_of(chains, Space(chains.distances, as_lam(lam, exact)))
    return public_number(delta, exact)


def lipschitz_constant(matrix: Any, distances: Any = None, lam: Number = 1) -> Number:
    """Return C: the largest Prohorov distance between the steps from two states, over their distance.

    The arguments are those of `compare_chains`, but the chain need not mix. Fractions give an exact Fraction.

    Examples
    --------
    >>> lipschitz_constant([[0.875, 0.125], [0.125, 0.875]])
    0.75
    """
    chains = as_chains(matrix, matrix, distances)
    exact = chains.ideal.dtype == object
    space = Space(chains.distances, as_lam(lam, exact))
    return public_number(lipschitz_of(chains.ideal, space, neighbours(space.table, len(chains.ideal))), exact)
