"""Time `trace` at widths that only gmpy2 holds, beside the ideal side alone in plain mpmath.

The peer has 13 more bits than the machine's fraction, and takes its normals from the inverse CDF, as a coupling must.
It takes no implemented step and finds no errors. table.py prints the rows.
"""

import random
import time
from functools import partial

import mpmath
import numpy as np
from records import row

import fixedwalk as fw

DIMENSION = 40
ROUNDS = 3
#: Fraction bits, and the trials of one round: ours, and the peer's.
WIDTHS = [(100, 1000, 80), (128, 1000, 60), (256, 600, 30), (1000, 300, 10)]
#: The ball walk's target, at the first of those widths.
TARGET = 10
SCALE = 0.375


class PlainMpmath:
    """One ideal step of each chain, from a random start."""

    def __init__(self, bits):
        self.mp = mpmath.MPContext()
        self.mp.prec = bits + 13
        self.source = random.Random(0)
        self.root_two = self.mp.sqrt(2)

    def uniform(self):
        return self.mp.ldexp(self.source.getrandbits(self.mp.prec), -self.mp.prec)

    def normals(self):
        return [self.root_two * self.mp.erfinv(2 * self.uniform() - 1) for _ in range(DIMENSION)]

    def start(self):
        return [self.mp.mpf(self.source.uniform(-1, 1)) for _ in range(DIMENSION)]

    def ball_walk(self):
        mp, x, phi = self.mp, self.start(), self.normals()
        stretch = mp.root(self.uniform(), DIMENSION) / mp.sqrt(DIMENSION * mp.fdot(phi, phi))
        y = [a + stretch * p for a, p in zip(x, phi, strict=True)]
        return y if all(abs(a) <= 1 for a in y) else x

    def metropolis(self):
        mp, x = self.mp, self.start()
        y = [a + SCALE * p for a, p in zip(x, self.normals(), strict=True)]
        return y if self.uniform() < mp.exp((mp.fdot(x, x) - mp.fdot(y, y)) / 2) else x


def metropolis(x, rng):
    y = x + SCALE * rng.standard_normal(x.shape)
    log_ratio = ((x * x).sum(axis=1) - (y * y).sum(axis=1)) / 2
    accept = rng.random(len(x)) < np.exp(np.minimum(log_ratio, 0.0))
    return np.where(accept[:, None], y, x)


def race(trace, trials, peer_step, peer_trials):
    """Return the least processor time of each for one coordinate, in ns. Each round has a seed of its own."""
    ours = theirs = np.inf
    for seed in range(ROUNDS):
        start = time.process_time()
        trace(trials=trials, rng=seed)
        middle = time.process_time()
        for _ in range(peer_trials):
            peer_step()
        ours = min(ours, (middle - start) / trials)
        theirs = min(theirs, (time.process_time() - middle) / peer_trials)
    return ours * 1e9 / DIMENSION, theirs * 1e9 / DIMENSION


def rows(name, chain, peer_step, **options):
    for bits, trials, peer_trials in WIDTHS:
        step = partial(peer_step, PlainMpmath(bits))
        trace = partial(fw.trace, chain, fw.Machine(bits=bits), **options)
        ours_ns, peer_ns = race(trace, trials, step, peer_trials)
        work = f"trace, {name}, {bits:,} bits (a coordinate)"
        held = isinstance(chain, fw.BallWalk) and bits == WIDTHS[0][0]
        goal = {"target": TARGET} if held else {"line": name}
        yield row(work, ours_ns, "mpmath, ideal side alone", peer_ns, **goal)


def against_the_ideal_side():
    yield from rows(f"cube:{DIMENSION}", fw.BallWalk(fw.cube(DIMENSION)), PlainMpmath.ball_walk)
    chain = fw.Chain(metropolis, np.zeros(DIMENSION))
    # By default each trial of a `Chain` comes after 100 implemented steps, which the peer does not take.
    yield from rows(f"Metropolis on {DIMENSION} normals", chain, PlainMpmath.metropolis, warmup=0)
