"""Reproduce the inflated variance of SGLD with 8-bit weights, and its correction.

Zhang, Wilson and De Sa, "Low-Precision Stochastic Gradient Langevin Dynamics", ICML 2022. The target is N(0, 1). The
weights and the gradient have 3 fraction bits, and round stochastically. That rounding adds noise of its own, and the
smaller the step size, the more it outweighs the noise that the sampler asks for. Their correction draws the rounded
value so that its variance is the one asked for.
"""

import numpy as np
from scipy import integrate, stats

import fixedwalk as fw

GRID = 2.0**-3
EIGHT_BITS = fw.Machine(format="float32", rows={"gradient": "Q5.3", "Y": "Q5.3"}, rounding="stochastic")


def plain(step_size):
    def step(x, rng):
        gradient = fw.row("gradient", x)
        return x - step_size * gradient + np.sqrt(2 * step_size) * rng.standard_normal(x.shape)

    return fw.Chain(step, [0.0])


def corrected(step_size):
    """Round the mean, and make up the variance by a move of one grid step. That suits 2·step_size < GRID²/4."""

    def step(x, rng):
        cells = (x - step_size * fw.row("gradient", x)) / GRID
        below = np.floor(cells)
        share = cells - below
        rounded = below + (rng.random(x.shape) < share)
        lacking = np.maximum(2 * step_size / GRID**2 - share * (1 - share), 0)
        u = rng.random(x.shape)
        return GRID * (rounded + np.where(u < lacking / 2, 1, np.where(u < lacking, -1, 0)))

    return fw.Chain(step, [0.0])


def predicted_variance(step_size):
    """In the diffusion limit, the variance grows by the factor by which rounding raises that of one step."""
    noise = stats.norm(scale=np.sqrt(2 * step_size) / GRID)
    added = sum(integrate.quad(lambda s, k=k: s * (1 - s) * noise.pdf(k + s), 0, 1)[0] for k in range(-4, 4))
    return 1 + added / noise.var()


def variances(chain, step_size):
    """Return the verdict on 8 bits, and the mean of x² ideally and on that machine."""
    steps = round(4 / step_size)
    square = {"square": lambda x: x[..., 0] ** 2}
    found = fw.bias(chain, EIGHT_BITS, warmup=steps, steps=steps, quantities=square, chains=2048, rng=0)
    quantity = found.quantities["square"]
    return found.verdict, quantity.ideal, quantity.ideal + quantity.difference


if __name__ == "__main__":
    print("step size  sampler    8 bits are  ideal variance  in 8 bits  predicted")
    for size in (1e-3, 1e-4):
        for make, predicted in ((plain, predicted_variance(size)), (corrected, 1.0)):
            verdict, ideal, narrow = variances(make(size), size)
            print(f"{size:<10g} {make.__name__:10} {verdict:11} {ideal:14.2f} {narrow:10.2f} {predicted:10.2f}")
