"""Verdicts of `bias` against brute force."""

from typing import NamedTuple

import brute_force
import numpy as np
import pytest
import spoiled
from brute_force import to_fixed, to_float

import fixedwalk as fw

TOLERANCE = 0.05


def normal(centre=0.0, spread=1.0, scale=2.4, dimension=1):
    def log_density(x):
        z = (x - centre) / spread
        return (-0.5 * z * z).sum(axis=1)

    return spoiled.metropolis(log_density, np.full(dimension, centre), scale * spread)


def langevin(size, scale=1.0):
    return fw.Chain(lambda x, rng: x - size * x + scale * (2 * size) ** 0.5 * rng.standard_normal(x.shape), [0.0])


def student():
    return spoiled.metropolis(lambda x: -3 * np.log1p(x[:, 0] * x[:, 0] / 5), [0.0], 2.5)


def wells():
    return spoiled.metropolis(lambda x: -np.square(x[:, 0] * x[:, 0] - 2), [1.4], 0.4)


def gibbs():
    def step(x, rng):
        first = 0.9 * x[:, 1:] + 0.19**0.5 * rng.standard_normal((len(x), 1))
        second = 0.9 * first + 0.19**0.5 * rng.standard_normal((len(x), 1))
        return np.concatenate([first, second], axis=1)

    return fw.Chain(step, [0.0, 0.0])


def queue():
    def step(x, rng):
        u = rng.random(x.shape)
        return np.where(u < 0.2, x + 1, np.where(u < 0.55, np.maximum(x - 1, 0), x))

    return fw.Chain(step, [0.0])


def floating(precision, rounding="nearest-even"):
    return fw.Machine(format=f"e8m{precision - 1}", rounding=rounding), (to_float, precision, ROUNDERS[rounding])


def fixed(bits, rounding="nearest-even"):
    return fw.Machine(bits=bits, rounding=rounding), (to_fixed, bits, ROUNDERS[rounding])


ROUNDERS = {"nearest-even": np.rint, "down": np.floor, "toward-zero": np.trunc}
QUICK = {
    "wide proposals, 8": (normal(scale=10), floating(8)),
    "tiny units, 12": (normal(spread=1e-20), floating(12)),
    "truncated Langevin": (langevin(0.05), fixed(4, "down")),
}
CASES = {
    **QUICK,
    "wide proposals, 11": (normal(scale=10), floating(11)),
    "wide proposals, 16": (normal(scale=10), floating(16)),
    "normal, 4": (normal(), floating(4)),
    "normal, 6": (normal(), floating(6)),
    "normal, 8": (normal(), floating(8)),
    "huge units, 4": (normal(spread=1e15), floating(4)),
    "huge units, 10": (normal(spread=1e15), floating(10)),
    "far centre, 8": (normal(centre=300.0), floating(8)),
    "far centre, 13": (normal(centre=300.0), floating(13)),
    "far centre, 16": (normal(centre=300.0), floating(16)),
    "a date, 24": (normal(centre=2460000.5, spread=0.01), floating(24)),
    "six normals, 5": (normal(scale=1, dimension=6), floating(5)),
    "six normals, 8": (normal(scale=1, dimension=6), floating(8)),
    "Langevin, 4": (langevin(0.05), floating(4)),
    "Langevin, 8": (langevin(0.05), floating(8)),
    "Langevin toward zero": (langevin(0.01), floating(6, "toward-zero")),
    "Langevin down, 12": (langevin(0.05), fixed(12, "down")),
    "small Langevin, fixed 10": (langevin(0.05, 1e-3), fixed(10)),
    "small Langevin, fixed 20": (langevin(0.05, 1e-3), fixed(20)),
    "Student, 5": (student(), floating(5)),
    "Student, 11": (student(), floating(11)),
    "wells, 5": (wells(), floating(5)),
    "wells, 11": (wells(), floating(11)),
    "Gibbs, 3": (gibbs(), fixed(3)),
    "Gibbs, 8": (gibbs(), fixed(8)),
    "queue, 4": (queue(), fixed(4)),
    "queue, 10": (queue(), fixed(10)),
    "binomial, 24": (spoiled.binomial(), floating(24)),
}


class Truth(NamedTuple):
    """The greatest bias and ratio of variances, each less and plus four standard errors."""

    least_bias: float
    most_bias: float
    least_ratio: float
    most_ratio: float


def truth(chain, machine, found, runs):
    """Measure the quantities that `found` judged, on independent runs."""
    marks = np.array([quantity.mark for quantity in found.quantities.values()]).reshape(-1, 5)
    unit = np.array([quantity.scale for quantity in found.quantities.values()])[::5]
    # A coordinate's name, or a contrast's, is its formula.
    formulas = [compile(name.replace("−", "-").replace("·", "*"), "", "eval") for name in list(found.quantities)[::5]]

    def statistics(states):
        x = np.column_stack([eval(formula, {"x": states.T}) for formula in formulas])
        z = (x - marks[:, 1]) / unit
        return np.hstack([z, z * z, *(x <= marks[:, k] for k in (2, 3, 4))])

    ideal, variances = brute_force.averages(chain, statistics, runs, found.warmup, found.steps)
    ours, _ = brute_force.averages(chain, statistics, runs, found.warmup, found.steps, machine)
    scales = np.sqrt(variances)
    sizes = np.abs(ours.mean(axis=0) - ideal.mean(axis=0)) / scales
    errors = 4 * np.sqrt((ours.var(axis=0) + ideal.var(axis=0)) / runs) / scales

    def variance_limits(values):
        squares = (values - values.mean(axis=0)) ** 2
        margin = 4 * squares.std(axis=0) / np.sqrt(runs)
        return np.maximum(squares.mean(axis=0) - margin, 1e-300), squares.mean(axis=0) + margin

    (our_least, our_most), (their_least, their_most) = variance_limits(ours), variance_limits(ideal)
    ratios = (our_least / their_most).max(), (our_most / their_least).max()
    return Truth((sizes - errors).max(), (sizes + errors).max(), *ratios)


def judged(name, runs, **options):
    """Return the verdict, having checked it, and whether the truth is clear of the tolerance by a factor of two."""
    chain, (machine, oracle) = CASES[name]
    found = fw.bias(chain, machine, rng=0, **options)
    true = truth(chain, oracle, found, runs)
    print(f"{name:26} {found.verdict:10}", *(f"{figure:9.3g}" for figure in true))
    if found.verdict == "enough":
        assert true.least_bias <= TOLERANCE, (name, true)
        assert true.least_ratio <= 2, (name, true)
    if found.verdict == "harmful":
        assert true.most_bias > TOLERANCE or true.most_ratio > 2, (name, true)
    return found.verdict, true.most_bias < TOLERANCE / 2 or true.least_bias > 2 * TOLERANCE


def test_verdicts_agree_with_brute_force():
    """A right verdict fails this with probability below 10^-3, from the brute force's own error."""
    verdicts = [judged(name, 4000, warmup=20, steps=80, effort=2e8)[0] for name in QUICK]
    assert verdicts == ["harmful", "enough", "harmful"]


@pytest.mark.slow
def test_no_verdict_is_wrong_and_few_clear_cases_are_undecided():
    outcomes = [judged(name, 30_000) for name in CASES]
    assert sum(clear for _, clear in outcomes) >= 20
    assert sum(clear and verdict == "undecided" for verdict, clear in outcomes) <= 2
