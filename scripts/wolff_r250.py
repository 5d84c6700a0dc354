"""Reproduce the error of the R250 generator under the Wolff algorithm. It needs JAX, and takes some minutes.

Ferrenberg, Landau and Wong, "Monte Carlo simulations: hidden errors from 'good' random number generators", Physical
Review Letters 69, 1992. On the 16 × 16 Ising model at the critical point, minus the energy per site is exactly 1.45306.
R250 gives about 1.455, because each of its values is the exclusive or of two earlier ones.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import fixedwalk as fw

SIDE = 16
SITES = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
NEIGHBOURS = jnp.array(np.stack([np.roll(SITES, shift, axis).ravel() for axis in (0, 1) for shift in (1, -1)], axis=1))
#: 1 − exp(−2β) at the critical point.
BOND = 2 - np.sqrt(2)
EXACT = 1.45306


def wolff(key, spins):
    """Grow one cluster, flipping each site as it joins. Each bond that is tried takes one uniform."""
    key, choice = jax.random.split(key)
    seed = (jax.random.uniform(choice) * spins.size).astype(int) % spins.size
    sign = spins[seed]

    def join(site, spins, stack, height):
        return spins.at[site].set(-sign), stack.at[height].set(site), height + 1

    def stay(site, *cluster):
        return cluster

    def try_bond(site, key, *cluster):
        key, draw = jax.random.split(key)
        return key, *jax.lax.cond(jax.random.uniform(draw) < BOND, join, stay, site, *cluster)

    def visit(growing):
        key, spins, stack, height = growing
        around = NEIGHBOURS[stack[height - 1]]
        growing = key, spins, stack, height - 1
        for site in around:
            growing = jax.lax.cond(growing[1][site] == sign, try_bond, stay, site, *growing)
        return growing

    first = join(seed, spins, jnp.zeros(spins.size, int), jnp.array(0))
    return jax.lax.while_loop(lambda growing: growing[3] > 0, visit, (key, *first))[1]


def minus_energy(draws):
    spins = draws.reshape(*draws.shape[:2], SIDE, SIDE)
    return (spins * (np.roll(spins, 1, axis=2) + np.roll(spins, 1, axis=3))).mean(axis=(2, 3))


class R250:
    """x[n] = x[n − 103] xor x[n − 250], on words of 32 bits."""

    def __init__(self, seed):
        self.words = np.random.default_rng(seed).integers(2**32, size=250, dtype=np.uint32)

    def __call__(self, count):
        words = np.concatenate([self.words, np.empty(count, np.uint32)])
        for start in range(250, len(words), 103):
            end = min(start + 103, len(words))
            words[start:end] = words[start - 103 : end - 103] ^ words[start - 250 : end - 250]
        self.words = words[-250:]
        return words[250:] / 2**32


def judge(generator, steps):
    """Return minus the energy per site ideally and with a generator, and the interval of their difference."""
    chain = fw.from_jax(wolff, jnp.ones(SIDE * SIDE, int))
    machine = fw.Machine(format="float32", uniform=generator)
    quantities = {"energy": minus_energy}
    found = fw.bias(
        chain, machine, warmup=200, steps=steps, quantities=quantities, coordinates=False, chains=128, rng=0
    )
    energy = found.quantities["energy"]
    return energy.ideal, energy.ideal + energy.difference, energy.difference_lower, energy.difference_upper


if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    print(f"128 pairs of {steps:,} steps. Minus the energy per site is exactly {EXACT}.")
    print("generator  ideal side  generator's  95% interval of the bias")
    for name, generator in (("R250", R250(1)), ("PCG64", np.random.default_rng(1))):
        ideal, found, lower, upper = judge(generator, steps)
        print(f"{name:10} {ideal:10.5f} {found:12.5f}  {lower:.5f} to {upper:.5f}", flush=True)
