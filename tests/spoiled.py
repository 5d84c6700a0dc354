"""Chains that a common format spoils, each in a way of its own."""

import numpy as np
from scipy.special import gammaln

import fixedwalk as fw


def metropolis(log_density, start, scale):
    def step(x, rng):
        y = x + scale * rng.standard_normal(x.shape)
        ratio = log_density(y) - log_density(x)
        return np.where((np.log(rng.random(len(x))) < ratio)[:, None], y, x)

    return fw.Chain(step, start)


def logistic_mala():
    data = np.random.default_rng(0)
    features = data.standard_normal((200, 3))
    labels = np.where(data.random(200) < 1 / (1 + np.exp(-features @ [1.0, -0.5, 0.25])), 1, -1)
    signed = labels[:, None] * features

    def log_density(beta):
        return -np.logaddexp(0, -beta @ signed.T).sum(axis=1) - 0.5 * (beta * beta).sum(axis=1)

    def gradient(beta):
        return (1 / (1 + np.exp(beta @ signed.T))) @ signed - beta

    return fw.mala(log_density, gradient, start=np.zeros(3), step_size=0.02)


def wide_proposals(scale=10.0):
    return fw.random_walk_metropolis(lambda x: -0.5 * (x * x).sum(axis=1), np.zeros(1), scale=scale)


def binomial():
    trials, successes = 3e7, 1.2e7

    def log_density(x):
        p = x[:, 0]
        return successes * np.log(p) + (trials - successes) * np.log1p(-p)

    return metropolis(log_density, [0.4], 2e-4)


def overdispersed():
    """The shape of a negative binomial, from counts near 10^8."""
    counts = 1e8 * np.random.default_rng(1).gamma(4.0, 0.25, 12).round(2)

    def log_density(x):
        shape = np.exp(x)
        ways = gammaln(counts + shape) - gammaln(counts + 1)
        chances = shape * np.log(shape / (shape + 1e8)) - counts * np.log1p(shape / 1e8)
        return (ways - gammaln(shape) + chances).sum(axis=1)

    return metropolis(log_density, [1.5], 0.8)


def transit(centre=2460000.5, spread=0.01):
    def log_density(x):
        z = (x[:, 0] - centre) / spread
        return -0.5 * z * z

    return metropolis(log_density, [centre], 2.4 * spread)


def slow_decay():
    def step(x, rng):
        kept = 0.9985 * x
        return kept + 0.0625 * rng.standard_normal(x.shape)

    return fw.Chain(step, [20.0])


def large_squares():
    def log_density(x):
        square = x[:, 0] ** 2
        return -square / 2**15 / 4

    return metropolis(log_density, [0.0], 512.0)
