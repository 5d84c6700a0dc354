"""The couplings of Theorems 1 and 3 in docs/proofs.md, step by step in NumPy. Only `fw.step` is the package's.

W° stands in for W, so the tail failure never happens here.
"""

import math
from collections import Counter

import numpy as np
from scipy.special import ndtri

import fixedwalk as fw


def length(rows):
    return np.linalg.norm(rows, axis=1)


def inside(body, points):
    shape = body.shape
    if hasattr(shape, "lower"):
        return ((np.array(shape.lower, float) <= points) & (points <= np.array(shape.upper, float))).all(axis=1)
    return (points @ shape.A.astype(float).T <= np.array(shape.b, float)).all(axis=1)


class ProofCoupling:
    """Pairs that run until they first fail. `failures` counts the ways.

    `mode` is "body", "mirror" or a pair (κ, r₀). `band` is w, `shortest` ρ, `error` d and `reach` η.
    """

    def __init__(self, walk, machine, mode, *, outer, low, band, shortest, error, reach, seed=0):
        self.walk, self.machine, self.mode = walk, machine, mode
        self.n, self.r = walk.dimension, walk.radius
        self.cells, self.slots = (2**sampler.width for sampler in machine.samplers)
        self.outer, self.low, self.band, self.shortest = outer, low, band, shortest
        self.error, self.reach = error, reach
        self.offset = error if isinstance(mode, str) else error / (1 - mode[0])
        self.rng = np.random.default_rng(seed)
        self.failures = Counter()
        #: The sum of (n + 1)‖s‖²/4, and the greatest ‖A‖/d.
        self.entropy = self.worst = 0.0

    def normals(self, count):
        """Return Ψ and Φ° of each first attempt that is not surely void, and whether it is in doubt."""
        cells = np.empty((count, self.n))
        again = np.arange(count)
        while len(again):
            cells[again] = self.rng.integers(0, self.cells // 2, (len(again), self.n))
            again = again[length(ndtri(cells[again] / self.cells)) < math.sqrt(self.n) / 2 - self.band]
        signs = self.rng.choice([-1, 1], cells.shape)
        medians = signs * ndtri((cells + 0.5) / self.cells)
        ideal = signs * ndtri((cells + self.rng.random(cells.shape)) / self.cells)
        doubtful = length(ndtri((cells + 1) / self.cells)) <= self.shortest
        return medians, np.where(cells < self.outer, medians, ideal), doubtful

    def far(self, uniforms, errors):
        roots = (np.array([self.low, self.low + 1]) / self.slots) ** (1 / self.n)
        allowed = self.shortest / self.r * (self.reach - self.offset - self.r * (roots[1] - roots[0]))
        return (uniforms < self.low / self.slots) | (length(errors) > allowed)

    def turn(self, shifted, a):
        """Return V′ and whether the offset failure happens."""
        if self.mode == "mirror":
            return shifted + a, length(shifted + a) > self.r
        share, least = self.mode
        sizes = length(shifted)
        self.entropy += (self.n + 1) / 4 * np.sum((length(a) / sizes)[sizes >= least] ** 2)
        left = np.abs((shifted * a).sum(axis=1)) / sizes + self.offset**2 / (2 * sizes)
        return (shifted + a) * (sizes / length(shifted + a))[:, None], (sizes < least) | (left > share * self.offset)

    def step(self, machine_x, x, b):
        body, count = self.walk.body, len(x)
        medians, coarse, doubtful = self.normals(count)
        uniforms = self.rng.random(count)
        rounded = np.floor(uniforms * self.slots) / self.slots
        move = self.r * (uniforms ** (1 / self.n) / length(coarse))[:, None] * coarse
        exact = self.r * (rounded ** (1 / self.n) / length(medians))[:, None] * medians
        rows = fw.step(self.walk, self.machine, machine_x, medians, rounded, rng=self.rng)
        assert not rows.void[~doubtful].any()

        ways = {"void": doubtful, "far": self.far(uniforms, medians - coarse)}
        if self.mode == "body":
            proposal = machine_x + move
            # The best coupling fails as often as the likelier of these two.
            ways["move"] = inside(body, proposal) & (length(proposal - x) > self.r)
            ways["move back"] = inside(body, x + move) & (length(x + move - machine_x) > self.r)
            ways["band"] = inside(body, proposal) != rows.accepted
        else:
            ways["mirror"] = length(move + b) > self.r
            turned, ways["offset"] = self.turn(move + b, machine_x - x - b)
            proposal = x + turned
            ways["verdict"] = inside(body, proposal) != rows.accepted

        alive = np.ones(count, bool)
        for name, fails in ways.items():
            self.failures[name] += int(np.count_nonzero(alive & fails))
            alive &= ~fails
        moved = rows.accepted[:, None]
        self.worst = max(
            self.worst, length(rows.Y - machine_x - exact)[alive & rows.accepted].max(initial=0) / self.error
        )
        x, b = np.where(moved, proposal, x), np.where(moved, exact - move, b)
        assert (length(rows.Y - x)[alive] <= self.reach).all()
        assert (length(rows.Y - x - b)[alive] <= self.offset).all()
        return rows.Y[alive], x[alive], b[alive]

    def run(self, chains, steps):
        start = fw.sample(self.walk, self.machine, steps=1, chains=chains, rng=self.rng).draws[:, 0]
        state = start, start, np.zeros_like(start)
        for _ in range(steps):
            state = self.step(*state) if len(state[0]) else state
        if self.mode == "body":
            self.failures["move"] = max(self.failures["move"], self.failures.pop("move back"))
        return self
