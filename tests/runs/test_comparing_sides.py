"""Partings, distances and the check of a coupling, for whole numbers and at extreme scales."""

import tracemalloc

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.questions.kinds.base import Horizon
from fixedwalk.questions.kinds.custom import CustomKind
from fixedwalk.runs.simulation.ideal_run import IdealRun
from fixedwalk.runs.simulation.pilot import pilot_of
from fixedwalk.runs.simulation.runner import IdealSide

HALF = fw.Machine(format="float16")


@pytest.mark.parametrize("whole", [-2, -1, 0, 1])
def test_a_floor_that_differs_parts_the_pair_whatever_its_value(whole):
    def step(x, rng):
        # In float16 the bracket is 0, and the floor is `whole`. Ideally it is one more.
        return x + 0 * np.floor((x + 2.0**-12 - x) * 4096 + (whole + 0.5))

    coupled = fw.couple(fw.Chain(step, [1.0]), HALF, steps=1, chains=10, rng=0)
    assert sum(coupled.parted.values()) == 10


@pytest.mark.parametrize("exponent", [-600, 600])
@pytest.mark.parametrize("dimension", [1, 3])
def test_distances_hold_where_their_squares_leave_float64(exponent, dimension):
    def errors(scale):
        chain = fw.Chain(lambda x, rng: 0.5 * x + scale * rng.standard_normal(x.shape), np.zeros(dimension), lam=scale)
        return fw.trace(chain, fw.Machine(format=fw.FloatFormat(11, 4)), trials=200, rng=0).rows["Y"]

    plain, scaled = errors(1.0), errors(2.0**exponent)
    assert plain.median > 0
    assert scaled.median / 2.0**exponent == pytest.approx(plain.median, rel=1e-12)
    assert scaled.delta == pytest.approx(plain.delta, rel=1e-12)


def _on_a_ring(weight):
    """Return a chain on three states, whose coupling looks x_hat up, and has the step's law if `weight` is 0."""
    chances = fw.data(np.array([0.2, 0.5, 0.8]))

    def step(x, rng):
        return np.where(rng.random(x.shape) < chances[x], (x + 1) % 3, x)

    def coupling(x, x_hat, rng):
        chance = chances[x] + weight * (chances[x_hat] - chances[x])
        return np.where(rng.random(x.shape) < chance, (x + 1) % 3, x)

    return fw.Chain(step, np.array([0]), coupling=coupling)


def test_a_coupling_may_look_up_the_implemented_state():
    assert fw.couple(_on_a_ring(0.0), HALF, steps=5, chains=50, rng=0).coupling == "own"
    with pytest.raises(fw.InputError, match="lacks the law"):
        fw.couple(_on_a_ring(1.0), HALF, steps=5, chains=50, rng=0)


def test_the_ideal_run_keeps_the_rows_of_one_step_only():
    data = np.linspace(1, 2, 500)

    def step(x, rng):
        return 0.5 * x + 0.1 * fw.row("terms", x * data)[:, :1] + rng.standard_normal(x.shape)

    chain = fw.Chain(step, [0.0])
    pilot = pilot_of(chain)
    tracemalloc.start()
    try:
        units = IdealRun([IdealSide(pilot, SINGLE)], str, 1600, rows=True).units
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(units["terms"]) == 500
    # The last sixteenth of the run would take 100 MB.
    assert peak < 40e6


@pytest.mark.parametrize(("format", "roomy"), [("float16", False), ("float32", True)])
def test_an_integer_state_does_not_vouch_for_the_range_of_real_values(format, roomy):
    chain = fw.Chain(lambda k, rng: np.where(30_000 * rng.random(k.shape) < 10_000, 1 - k, k), np.array([0]))
    kind = CustomKind(chain).over(Horizon(steps=100, work=1e9, scaled=True))
    assert (kind.range_fault(fw.Machine(format=format)) is None) == roomy
