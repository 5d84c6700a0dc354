"""Definitions by brute force in Fractions, and strategies for small laws and metrics."""

import itertools
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

LAMS = st.sampled_from([Fraction(0), Fraction(1, 3), Fraction(1), Fraction(5, 2)])


def laws(count, least=0):
    weights = st.lists(st.integers(least, 6), min_size=count, max_size=count).filter(any)
    return weights.map(lambda w: np.array([Fraction(x, sum(w)) for x in w]))


@st.composite
def metrics(draw, count):
    """Shortest paths under random lengths, which gives every metric."""
    table = np.full((count, count), Fraction(0))
    for x, y in itertools.combinations(range(count), 2):
        table[x, y] = table[y, x] = Fraction(draw(st.integers(1, 14)), 12)
    for z in range(count):
        table = np.minimum(table, table[:, [z]] + table[z])
    return table


def least_epsilon(excess, distances, lam):
    """The least ε with excess(λε) ≤ ε, for an excess that changes only at the distances."""
    return min(max(d / lam, excess(d)) for d in {0, *distances.flat}) if lam else excess(0)


def brute_prohorov(p, q, distances, lam):
    subsets = [np.array(marks) for marks in itertools.product([False, True], repeat=len(p))]

    def excess(reach):
        near = distances <= reach
        return max(sum(p[subset]) - sum(q[near[subset].any(axis=0)]) for subset in subsets)

    return least_epsilon(excess, distances, lam)
