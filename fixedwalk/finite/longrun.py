"""Where a finite chain ends up, and how soon: closed classes, stationary laws and the threshold time."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array, issparse

from fixedwalk.distances.arrays import Array, public_array
from fixedwalk.finite.matrices import as_chain, as_floats
from fixedwalk.support.checks import check_memory
from fixedwalk.support.errors import InputError

__all__ = [
    "ClosedClass",
    "check_mixes",
    "closed_classes",
    "closed_classes_of",
    "multiply",
    "stationary_law",
    "threshold_time",
    "threshold_time_of",
]

_PANEL = 96
_MAX_DOUBLINGS = 60


class ClosedClass(NamedTuple):
    """States that all reach each other and that the chain never leaves."""

    states: NDArray[np.intp]
    period: int
    #: For each of the states, its place in the cycle: a step always adds 1, modulo the period.
    phases: NDArray[np.intp]
    #: The probability of each of the states under the class's one stationary law.
    stationary: Array


def _eliminate(matrix: Array) -> Array:
    """Return the stationary law by Grassmann, Taksar and Heyman's elimination, overwriting the matrix.

    It never subtracts, so every probability has a small relative error however slowly the chain mixes.
    Each state but the first must have a step to an earlier one. Updates wait until the end of a panel.
    """
    for end in range(len(matrix), 1, -_PANEL):
        first = max(end - _PANEL, 1)
        for k in range(end - 1, first - 1, -1):
            done = slice(k + 1, end)
            matrix[k, :k] += matrix[k, done] @ matrix[done, :k]
            matrix[:k, k] += matrix[:k, done] @ matrix[done, k]
            matrix[k, k] = matrix[k, :k].sum()
            matrix[k, :k] /= matrix[k, k]
        matrix[:first, :first] += matrix[:first, first:end] @ matrix[first:end, :first]
    law = np.ones(len(matrix), matrix.dtype)
    for k in range(1, len(matrix)):
        arriving, leaving = law[:k] @ matrix[:k, k], matrix[k, k]
        law[:k] *= leaving / (arriving + leaving)
        law[k] = arriving / (arriving + leaving)
    return law


def _closed_class(matrix: Any, graph: Any, states: NDArray[np.intp]) -> ClosedClass:
    # A machine that is too coarse has thousands of absorbing states.
    if len(states) == 1:
        return ClosedClass(states, 1, np.zeros(1, np.intp), public_array(np.ones(1, matrix.dtype)))

    inner = graph[states][:, states]
    # The fewest steps from each state to the first.
    steps = csgraph.dijkstra(inner.T.tocsr(), indices=0, unweighted=True).astype(np.intp)
    sources, targets = inner.nonzero()
    period = int(np.gcd.reduce(steps[targets] + 1 - steps[sources]))

    check_memory(16 * len(states) ** 2, f"a closed class of {len(states):,} states", "merge states")
    order = np.argsort(steps, kind="stable")
    block = matrix[states[order]][:, states[order]]
    law = _eliminate(block.toarray() if issparse(block) else np.ascontiguousarray(block))
    return ClosedClass(states, period, phases=-steps % period, stationary=public_array(law[np.argsort(order)]))


def closed_classes_of(matrix: Any) -> list[ClosedClass]:
    """Return `closed_classes` for a checked matrix. A sparse one may be of any size that memory allows."""
    graph = csr_array(matrix != 0)
    _, labels = csgraph.connected_components(graph, connection="strong")
    sources, targets = graph.nonzero()
    leaking = set(labels[sources[labels[sources] != labels[targets]]].tolist())
    by_label = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    classes = [_closed_class(matrix, graph, states) for label, states in enumerate(by_label) if label not in leaking]
    return sorted(classes, key=lambda found: int(found.states[0]))


def closed_classes(matrix: Any) -> list[ClosedClass]:
    """Return each closed class of a chain, with its period and its stationary law.

    The matrix is an array, a SciPy sparse matrix or a file. Fractions give exact laws.

    Examples
    --------
    >>> [(c.states.tolist(), c.period) for c in closed_classes([[0, 1, 0], [1, 0, 0], [0, 0, 1]])]
    [([0, 1], 2), ([2], 1)]
    """
    return closed_classes_of(as_chain(matrix))


def _only_law(classes: list[ClosedClass], count: int, fault: str) -> Array:
    if len(classes) > 1:
        first, second = (found.states[0] for found in classes[:2])
        raise InputError(
            f"{fault}: it has {len(classes):,} closed classes, and states {first} and {second} (counting "
            "from 0) never reach each other; give one class at a time."
        )
    law = np.zeros(count, classes[0].stationary.dtype)
    law[classes[0].states] = classes[0].stationary
    return public_array(law)


def stationary_law(matrix: Any) -> Array:
    """Return the stationary law of a chain with one closed class. Fractions give it exactly.

    Examples
    --------
    >>> stationary_law([[0.25, 0.75], [0.25, 0.75]]).tolist()
    [0.25, 0.75]
    """
    chain = as_chain(matrix)
    return _only_law(closed_classes_of(chain), len(chain), "the chain has no single stationary law")


def check_mixes(matrix: Array) -> Array:
    """Return the stationary law of a checked ideal chain, which must forget its start."""
    classes = closed_classes_of(matrix)
    law = _only_law(classes, len(matrix), "the ideal chain never mixes")
    if classes[0].period > 1:
        raise InputError(
            f"the ideal chain never mixes: it has period {classes[0].period}; give the lazy chain (I + P)/2."
        )
    return law


def multiply(first: Array, second: Array) -> Array:
    """Multiply transition matrices of floats, so that rows keep summing to 1 through any power."""
    product = np.empty_like(first)
    # In slices, so that Ctrl-C is noticed.
    for row in range(0, len(first), 256):
        np.matmul(first[row : row + 256], second, out=product[row : row + 256])
    product[product < 1e-150] = 0  # Subnormal products would be many times slower.
    product /= product.sum(axis=1, keepdims=True)
    return product


def _mixed(power: Array, stationary: Array) -> bool:
    """Say whether all rows are within 1/e of each other in total variation."""
    from scipy.spatial.distance import cdist

    limit = 2 / math.e  # Total variation is half the sum of the differences.
    apart = cdist([stationary], power, "cityblock")[0]
    order = np.argsort(-apart)
    power, apart = power[order], apart[order]
    for row in range(0, len(power), 16):
        # By the triangle inequality through π, only rows that are far from π can be far apart.
        suspects = power[row : np.count_nonzero(apart + apart[row] > limit)]
        if len(suspects) and cdist(suspects, power[row : row + 16], "cityblock").max() > limit:
            return False
    return True


def threshold_time_of(matrix: Array, stationary: Array) -> int:
    """Return `threshold_time` for a checked matrix of floats that mixes, in about 2·log₂ τ products."""
    powers = [matrix]
    while not _mixed(powers[-1], stationary):
        if len(powers) > _MAX_DOUBLINGS:
            raise InputError(f"the ideal chain has not mixed after 2^{_MAX_DOUBLINGS} steps; give a faster one.")
        check_memory((len(powers) + 8) * matrix.nbytes, "finding the threshold time", "merge states")
        powers.append(multiply(powers[-1], powers[-1]))
    powers.pop()
    if not powers:
        return 1

    # Find the last time that is not mixed, from its highest bit down.
    power = powers.pop()
    unmixed = 2 ** len(powers)
    while powers:
        longer = multiply(power, powers.pop())
        if not _mixed(longer, stationary):
            unmixed += 2 ** len(powers)
            power = longer
    return int(unmixed + 1)


def threshold_time(matrix: Any) -> int:
    """Return τ: the least t ≥ 1 at which the laws from any two starts are within 1/e in total variation.

    It is computed in float64, so a τ beyond about 10^13 is right in its leading digits only.

    Examples
    --------
    >>> threshold_time([[0.875, 0.125], [0.125, 0.875]])
    4
    """
    chain = as_floats(as_chain(matrix))
    return threshold_time_of(chain, check_mixes(chain))
