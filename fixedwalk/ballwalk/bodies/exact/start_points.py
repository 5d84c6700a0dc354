"""Pools of points from long ideal runs, for bodies in which no uniform point can be drawn directly."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fixedwalk.ballwalk.bodies.base import Randomness
from fixedwalk.ballwalk.bodies.numbers import Floats

__all__ = ["POOL_BITS", "POOL_POINTS", "POOL_SEED", "PoolPlan", "pick", "plan_for", "polytope_pool"]

#: A pool's points are random down to the rounding of float64, and this stays clear of that.
POOL_BITS = 48
POOL_SEED = 20_010_901
POOL_POINTS = 4_096


class PoolPlan(NamedTuple):
    """The size of a run. A sweep moves along every axis once, and the first half of them is discarded."""

    chains: int
    sweeps: int
    #: The points kept from each chain.
    kept: int

    def __str__(self) -> str:
        return (
            f"picked from {self.chains * self.kept:,} points of an ideal hit-and-run in rounded coordinates "
            f"({self.chains} chains of {self.sweeps:,} sweeps)"
        )

    def keeps(self, sweep: int) -> bool:
        """Say whether the points after a sweep, counted from 0, go into the pool."""
        before_end, spacing = self.sweeps - 1 - sweep, self.sweeps // 2 // self.kept
        return before_end % spacing == 0 and before_end // spacing < self.kept


def plan_for(rows: int, dimension: int) -> PoolPlan:
    """Size the run for a polytope: under a second for a small one, and never too short to mix."""
    sweeps = 128
    chains = max(8, min(256, int(1e8 / (sweeps * dimension * rows))))
    return PoolPlan(chains, sweeps, min(sweeps // 2, POOL_POINTS // chains))


def pick(pool: Floats, randomness: Randomness) -> Floats:
    """Return one point of the pool, chosen uniformly, for each row of draws."""
    return pool.take((randomness.uniforms(1)[:, 0] * len(pool)).astype(np.intp), axis=0, mode="clip")


def polytope_pool(G: Floats, h: Floats, plan: PoolPlan) -> Floats:
    """Run coordinate hit-and-run in a round polytope ``G @ z <= h``, from the origin."""
    m, n = G.shape
    rng = np.random.default_rng(POOL_SEED)
    z = np.zeros((plan.chains, n))
    scratch = np.empty((plan.chains, m))
    columns = np.ascontiguousarray(G.T)
    pool = []
    for sweep in range(plan.sweeps):
        slacks = np.maximum(h - z @ columns, 1e-300)
        # Staying off the very ends of each chord keeps the slacks positive despite rounding.
        for j, shares in enumerate(rng.uniform(1e-9, 1 - 1e-9, (n, plan.chains))):
            np.divide(columns[j], slacks, out=scratch)
            moves = shares / scratch.max(axis=1) + (1 - shares) / scratch.min(axis=1)
            z[:, j] += moves
            slacks -= np.multiply(moves[:, None], columns[j], out=scratch)
        if plan.keeps(sweep):
            pool.append(z.copy())
    return np.concatenate(pool)
