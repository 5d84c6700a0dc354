"""Pools of points from long ideal runs, for bodies in which no uniform point can be drawn directly."""

from __future__ import annotations

import numpy as np

from fixedwalk.ballwalk.bodies.base import Randomness
from fixedwalk.ballwalk.bodies.numbers import Floats

__all__ = ["POOL_BITS", "POOL_POINTS", "POOL_SEED", "SWEEPS", "pick", "polytope_pool", "pool_shape"]

#: A pool's points are random down to the rounding of float64, and this stays clear of that.
POOL_BITS = 48
POOL_SEED = 20_010_901
POOL_POINTS = 4_096
#: A sweep moves along every axis once. The first half of them is discarded.
SWEEPS = 128


def pool_shape(G: Floats) -> tuple[int, int]:
    """Return the chains of a polytope's run, and the points kept from each. A small one takes under a second."""
    chains = max(8, min(256, 10**8 // (SWEEPS * G.size)))
    return chains, min(SWEEPS // 2, POOL_POINTS // chains)


def pick(pool: Floats, randomness: Randomness) -> Floats:
    """Return one point of the pool, chosen uniformly, for each row of draws."""
    return pool.take((randomness.uniforms(1)[:, 0] * len(pool)).astype(np.intp), axis=0, mode="clip")


def polytope_pool(G: Floats, h: Floats) -> Floats:
    """Run coordinate hit-and-run in a round polytope ``G @ z <= h``, from the origin."""
    chains, kept = pool_shape(G)
    kept_sweeps = range(SWEEPS)[:: -(SWEEPS // 2 // kept)][:kept]
    rng = np.random.default_rng(POOL_SEED)
    columns = np.ascontiguousarray(G.T)
    z = np.zeros((chains, len(columns)))
    scratch = np.empty((chains, len(G)))
    pool = []
    for sweep in range(SWEEPS):
        slacks = np.maximum(h - z @ columns, 1e-300)
        # Staying off the very ends of each chord keeps the slacks positive despite rounding.
        for j, shares in enumerate(rng.uniform(1e-9, 1 - 1e-9, z.T.shape)):
            np.divide(columns[j], slacks, out=scratch)
            moves = shares / scratch.max(axis=1) + (1 - shares) / scratch.min(axis=1)
            z[:, j] += moves
            slacks -= np.multiply(moves[:, None], columns[j], out=scratch)
        if sweep in kept_sweeps:
            pool.append(z.copy())
    return np.concatenate(pool)
