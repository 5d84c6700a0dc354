"""Time the distances and the finite-chain analysis, in CPU seconds. Set OPENBLAS_NUM_THREADS=1 first."""

import bisect
import functools
import time

import numpy as np
from scipy import sparse, special
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from fixedwalk.distances.finite import prohorov
from fixedwalk.distances.line import prohorov_line
from fixedwalk.theory.compare import compare_chains
from fixedwalk.theory.counterexamples import counterexample


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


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
        ours, seconds = timed(prohorov, *laws)
        theirs, peer = timed(prohorov_by_linprog, *laws)
        assert abs(ours - theirs) < 1e-6, (ours, theirs)
        print(f"1,000 points in a {name}: {seconds:.3f} s, linprog {peer:.2f} s, ratio {peer / seconds:.0f}")


def atoms(rng):
    cells = (np.arange(10**7) + 0.5) / 10**7
    for name, points, law in (
        ("normal samples", rng.standard_normal(10**7), "normal"),
        ("normal quantiles", special.ndtri(cells), "normal"),
        ("uniform midpoints", cells, "uniform"),
    ):
        print(f"10^7 {name}: {timed(prohorov_line, points, law)[1]:.1f} s")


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
        print(f"1,000 states, {name}: {timed(compare_chains, ideal, None, distances, bits=8)[1]:.1f} s")
    for family, size in (("neutral", 499), ("divergent", 10), ("drifting", 10)):
        pair = counterexample(family, size)
        print(f"{len(pair.ideal):,} states, {family}: {timed(compare_chains, *pair)[1]:.1f} s")


if __name__ == "__main__":
    prohorov([0.5, 0.5], [0.25, 0.75], [[0, 1], [1, 0]])  # Load the compiled code.
    for benchmark in (finite_laws, atoms, chains):
        benchmark(np.random.default_rng(0))
