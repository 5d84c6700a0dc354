"""Truths other than a chain's own ideal side, and functions of averages."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

import fixedwalk as fw

SINGLE = fw.Machine(format="float32")
SIDE, BETA = 8, 0.5 * np.log(1 + 2**0.5)
#: The energy of a site on the 8 × 8 torus at the critical point, from Kaufman's partition function.
EXACT_ENERGY = -1.49159
BLACK = np.add.outer(range(SIDE), range(SIDE)) % 2 == 0
#: The heat bath's chance of an up spin for each field, in 16 bits.
THRESHOLDS = np.rint(2**16 / (1 + np.exp(-2 * BETA * np.arange(-4, 5)))).astype(int)


def swept(spins, words):
    for colour in (BLACK, ~BLACK):
        field = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (1, 2))
        spins = np.where(colour, np.where(words < THRESHOLDS[field + 4], 1, -1), spins)
    return spins


def ising_with(advance, bits):
    """A generator for each site is a part of the state, and nothing is drawn."""

    def step(state, rng):
        registers = advance(state[:, 1])
        return np.stack([swept(state[:, 0], registers >> (bits - 16)), registers], axis=1)

    seeds = np.random.default_rng(0).integers(1, 2**bits, (SIDE, SIDE))
    return fw.Chain(step, np.stack([np.ones_like(seeds), seeds]), output=lambda draws: draws[..., 0, :, :])


def lfsr16(register):
    return (register >> 1) ^ ((register & 1) * 0xB400)


def congruential(register):
    return register * 48271 % (2**31 - 1)


def energy(spins):
    return -sum(spins * np.roll(spins, 1, axis) for axis in (-1, -2)).mean(axis=(-1, -2))


def plain_energy(chain, steps=20_000):
    state, total = chain.start[None], 0.0
    for _ in range(steps):
        state = chain.step(state, None)
        total += energy(state[0, 0])
    return total / steps


@pytest.mark.parametrize(
    ("advance", "bits", "verdict"),
    [(lfsr16, 16, "harmful"), pytest.param(congruential, 31, "enough", marks=pytest.mark.slow)],
)
@pytest.mark.slow
def test_a_generator_in_the_state_is_judged_against_the_exact_energy(advance, bits, verdict):
    chain = ising_with(advance, bits)
    found = fw.bias(chain, SINGLE, quantities={"e": energy}, against={"e": EXACT_ENERGY}, rng=0)
    assert found.verdict == verdict
    assert "against the known values" in found.sentence
    # The plain run has a standard error of about 0.008.
    assert EXACT_ENERGY + found.quantities["e"].difference == pytest.approx(plain_energy(chain), abs=0.05)


@pytest.mark.slow
def test_a_reference_chain_is_the_truth_and_blame_names_the_generator():
    reference = fw.Chain(lambda spins, rng: swept(spins, rng.integers(2**16, size=spins.shape)), np.ones((8, 8), int))
    options = {"quantities": {"e": energy}, "coordinates": False, "against": reference, "rng": 0}
    found = fw.blame(ising_with(lfsr16, 16), SINGLE, **options)
    assert (found.before.verdict, found.status) == ("harmful", "unmended")
    assert found.before.quantities["e"].ideal == pytest.approx(EXACT_ENERGY, abs=0.03)
    assert "a generator that it keeps" in found.reason


def test_without_a_truth_such_a_chain_gets_no_verdict():
    found = fw.bias(ising_with(lfsr16, 16), SINGLE, rng=0)
    assert (found.verdict, "against=" in found.reason) == ("undecided", True)


def test_a_derived_interval_covers_its_closed_form():
    """x ← x/2 + z has the variance 4/3. Each of 20 intervals misses with a chance of 5%, and 5 do once in 400."""
    chain = fw.Chain(lambda x, rng: 3 + (x - 3) / 2 + rng.standard_normal(x.shape), [3.0])
    options = {
        "quantities": {"m": lambda x: x[..., 0], "m2": lambda x: x[..., 0] ** 2},
        "derived": {"heat": lambda mean: mean["m2"] - mean["m"] ** 2},
        "steps": 50,
        "chains": 64,
    }

    def covers(truth, seed):
        heat = fw.bias(chain, SINGLE, against={"heat": truth}, rng=seed, **options).quantities["heat"]
        return heat.lower < 0 < heat.upper

    assert sum(covers(4 / 3, seed) for seed in range(20)) > 15
    assert sum(covers(1.15, seed) for seed in range(5)) <= 1
    assert fw.bias(chain, SINGLE, rng=0, **options).quantities["heat"].ideal == pytest.approx(4 / 3, abs=0.2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"against": {"nothing": 1.0}}, "names 'nothing'"),
        ({"against": 3}, "is no chain"),
        ({"against": fw.BallWalk(fw.cube(3))}, "draws of shape"),
        ({"derived": {"d": len}}, "functions of the means of quantities"),
        ({"quantities": {"a": abs}, "derived": {"d": lambda mean: mean["b"]}}, "raised KeyError"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(fw.InputError, match=words):
        fw.bias(fw.Chain(lambda x, rng: rng.random(x.shape), [0.0]), SINGLE, **options)


C_SOURCE = """
#include <math.h>
void step(double *x, const double *z, long n, int cut) {
    for (long i = 0; i < n; i++) {
        x[i] = 0.9 * x[i] + 0.4 * z[i];
        if (cut) x[i] = floor(x[i] * 32) / 32;
    }
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_a_step_in_c_is_called_as_it_is(tmp_path):
    (tmp_path / "step.c").write_text(C_SOURCE)
    subprocess.run(["cc", "-shared", "-fPIC", "step.c", "-o", "step.so", "-lm"], cwd=tmp_path, check=True)
    function = ctypes.CDLL(str(tmp_path / "step.so")).step
    function.argtypes = [np.ctypeslib.ndpointer(np.float64)] * 2 + [ctypes.c_long, ctypes.c_int]

    def chain(cut):
        def step(x, rng):
            x = np.array(x)
            function(x, rng.standard_normal(x.shape), x.size, cut)
            return x

        return fw.Chain(step, [0.0])

    reference = fw.Chain(lambda x, rng: 0.9 * x + 0.4 * rng.standard_normal(x.shape), [0.0])
    with pytest.raises(fw.InputError, match="give against"):
        fw.bias(chain(1), fw.Native())
    assert fw.bias(chain(0), fw.Native(), against=reference, rng=0).verdict == "enough"
    found = fw.blame(chain(1), fw.Native(), against=reference, rng=0)
    # Each step loses half a grid step, and the chain remembers ten steps.
    assert found.before.quantities["x[0]"].difference == pytest.approx(-10 / 64, abs=0.05)
    assert (found.before.verdict, "multiples of 2^-5" in found.reason) == ("harmful", True)
