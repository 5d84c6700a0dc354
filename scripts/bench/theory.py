"""Time the distances and the finite-chain analysis. table.py prints the rows."""

import bisect
import functools
import time

import numpy as np
from records import row, timed_row
from scipy import sparse, special
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from fixedwalk.distances.finite import prohorov
from fixedwalk.distances.line import prohorov_line
from fixedwalk.finite.compare import compare_chains
from fixedwalk.finite.counterexamples import counterexample


def timed(function, *arguments, **options):
    start = time.process_time_ns()
    return function(*arguments, **options), time.process_time_ns() - start


def prohorov_by_linprog(p, q, distances):
    """Search the same thresholds with one linear program each, from below so that they stay small."""
    reaches = np.unique(distances)

    @functools.cache
    def unmatched(k):
        rows, columns = np.nonzero(distances <= reaches[k])
        edges = np.arange(len(rows))
        ends = np.concatenate([rows, len(p) + columns]), np.concatenate([edges, edges])
        loads = sparse.csr_array((np.ones(2 * len(edges)), ends), shape=(2 * len(p), len(edges)))
        return 1 + linprog(-np.ones(len(edges)), A_ub=loads, b_ub=np.concatenate([p, q])).fun

    def enough(k):
        return reaches[k] >= unmatched(k)

    high = len(p)
    while not enough(high):
        high = min(2 * high, len(reaches) - 1)
    k = bisect.bisect_left(range(high), True, key=enough)
    return min(reaches[k], unmatched(k - 1))


def finite_laws(rng):
    for name, dimension in (("line", 1), ("square", 2), ("5-cube", 5)):
        points = rng.random((1000, dimension))
        p, q = rng.dirichlet(np.ones(1000), 2)
        q *= 1 + points[:, 0]
        laws = p, q / q.sum(), cdist(points, points)
        ours, ours_ns = timed(prohorov, *laws)
        theirs, peer_ns = timed(prohorov_by_linprog, *laws)
        assert abs(ours - theirs) < 1e-6, (ours, theirs)
        yield row(f"prohorov, 1,000 points in a {name}", ours_ns, "linprog", peer_ns, 10, line="finite")


def atoms(rng):
    cells = (np.arange(10**7) + 0.5) / 10**7
    for name, points, law in (
        ("normal samples", rng.standard_normal(10**7), "normal"),
        ("normal quantiles", special.ndtri(cells), "normal"),
        ("uniform midpoints", cells, "uniform"),
    ):
        yield timed_row(f"prohorov_line, 10⁷ {name}", timed(prohorov_line, points, law)[1], line="atoms")


def metropolis(points, step, rng):
    """A lazy Metropolis chain for random weights, which moves to the points within `step`."""
    near = cdist(points, points) <= step
    weights = rng.uniform(1, 2, len(points))
    matrix = near * np.minimum(1, weights / weights[:, None]) / (2 * near.sum(axis=1).max())
    return sparse.csr_array(matrix + np.diag(1 - matrix.sum(axis=1)))


def chains(rng):
    grid = np.stack(np.divmod(np.arange(1000), 40), axis=1) / 40
    scattered = rng.random((1000, 2))
    for name, ideal, distances in (
        ("grid, discrete metric", metropolis(grid, 0.03, rng), None),
        ("grid, Euclidean", metropolis(grid, 0.03, rng), cdist(grid, grid)),
        ("scattered, Euclidean", metropolis(scattered, 0.08, rng), cdist(scattered, scattered)),
    ):
        _, ours_ns = timed(compare_chains, ideal, None, distances, bits=8)
        yield timed_row(f"compare_chains, 1,000 states, {name}", ours_ns, line="chains")
    for family, size in (("neutral", 499), ("divergent", 10), ("drifting", 10)):
        pair = counterexample(family, size)
        _, ours_ns = timed(compare_chains, *pair)
        yield timed_row(f"compare_chains, {len(pair.ideal):,} states, {family}", ours_ns, line="chains")


def measure():
    prohorov([0.5, 0.5], [0.25, 0.75], [[0, 1], [1, 0]])  # Load the compiled code.
    for benchmark in (finite_laws, atoms, chains):
        yield from benchmark(np.random.default_rng(0))
