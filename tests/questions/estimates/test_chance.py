"""Verdicts that chance, a short run or a poor scale could get wrong."""

import numpy as np
import pytest

import fixedwalk as fw

SINGLE, BRAIN = fw.Machine(format="float32"), fw.Machine(format="bfloat16")
STANDARD = fw.Chain(lambda x, rng: 0.8 * x + 0.6 * rng.standard_normal(x.shape), [0.0])


def with_schedule(rule, start):
    def step(x, rng):
        return np.column_stack([0.5 * x[:, 0] + rng.standard_normal(len(x)), rule(x[:, 1])])

    return fw.Chain(step, [0.0, start])


@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_an_event_that_the_pilot_missed_is_judged_by_its_own_spread(unit):
    """It has a chance of 2.1e-5, and of 0.0032 on the machine: a bias of 0.7 standard deviations."""
    machine = fw.Machine(format="float32", normal="scaled:1.5")
    options = {"quantities": {"tail": lambda x: unit * (x[..., 0] > 4.1)}, "coordinates": False, "chains": 2048}
    found = fw.bias(STANDARD, machine, rng=1, **options)
    assert found.verdict == "harmful"
    assert found.quantities["tail"].scale == pytest.approx(unit * 2.1e-5**0.5, rel=0.6)
    assert fw.bias(STANDARD, SINGLE, rng=1, **options).verdict == "enough"


def test_an_event_that_only_the_machine_meets_is_harmful():
    options = {"quantities": {"tail": lambda x: x[..., 0] > 6}, "coordinates": False, "chains": 512, "rng": 0}
    assert fw.bias(STANDARD, fw.Machine(format="float32", normal="scaled:2"), **options).verdict == "harmful"
    assert fw.bias(STANDARD, SINGLE, **options).verdict == "enough"


def test_a_far_start_does_not_widen_the_tolerance():
    """The runs differ by 0.01, and float32 stalls several times as far below 10⁶."""
    chain = fw.Chain(lambda x, rng: 1e6 + 0.8 * (x - 1e6) + 0.006 * rng.standard_normal(x.shape), [0.0])
    found = fw.bias(chain, SINGLE, warmup=0, chains=64, rng=0)
    assert (found.verdict, found.worst) == ("harmful", "x[0]")
    assert found.quantities["x[0]"].scale == pytest.approx(0.02, rel=0.1)
    assert f"too low by {-found.quantities['x[0]'].difference:.2g}," in found.reason


def test_few_pairs_with_many_quantities_do_not_condemn_a_sound_generator():
    """Often no ideal run of 32 lies beyond some 95% point. Each seed may raise a false alarm with chance 0.05."""
    chain = fw.Chain(STANDARD.step, np.zeros(40))

    def verdict(normal, seed):
        return fw.bias(
            chain, fw.Machine(format="float32", normal=normal), warmup=5, steps=1, chains=32, rng=seed
        ).verdict

    assert "harmful" not in {verdict(np.random.default_rng(100 + seed), seed) for seed in range(4)}
    assert verdict("scaled:3", 0) == "harmful"


@pytest.mark.parametrize("warmup", [0, 30])
def test_one_step_that_changes_nothing_is_no_frozen_run(warmup):
    found = fw.bias(fw.Chain(STANDARD.step, [1.0]), BRAIN, warmup=warmup, steps=1, rng=0)
    assert found.verdict == "enough"
    assert found.efficiency == pytest.approx(1, rel=0.01)


def test_a_short_run_that_stands_still_is_frozen():
    chain = fw.Chain(lambda x, rng: x + 1e-3 * rng.standard_normal(x.shape), [1e6])
    assert "frozen" in fw.bias(chain, SINGLE, warmup=30, steps=1, chains=32, rng=0).reason


def test_a_few_more_frozen_runs_than_the_many_ideal_ones_do_no_harm():
    """A step moves with chance 0.05 ideally, and 12/256 in bfloat16, so 36% and 38% of the runs stand still."""

    def lazy(x, rng):
        chance = (0 * x + 1.05) - 1
        return np.where(rng.random(x.shape) < chance, rng.standard_normal(x.shape), x)

    assert fw.bias(fw.Chain(lazy, [0.0]), BRAIN, steps=20, chains=4096, rng=0).verdict == "enough"


@pytest.mark.parametrize(
    ("rule", "start", "machine", "verdict"),
    [
        (lambda t: 0.85 * t + 0.15, 0.0, SINGLE, "enough"),
        (lambda t: 0.3 * t, 1.0, SINGLE, "enough"),
        (lambda t: 0.75 * t + 1e-9, 1.0, fw.Machine(format="float16"), "harmful"),
        (lambda t: t + 1, 0.0, BRAIN, "harmful"),
    ],
)
def test_a_schedule_is_judged_by_where_it_goes(rule, start, machine, verdict):
    found = fw.bias(with_schedule(rule, start), machine, chains=64, rng=0)
    assert found.verdict == verdict
    assert "x[1] below 50% point" not in found.quantities


def test_independent_draws_in_many_coordinates_are_not_called_unmixed():
    """The chance of a false alarm is about 0.001."""
    independent = fw.Chain(lambda x, rng: rng.standard_normal(x.shape), np.zeros(500))
    assert not fw.sample(independent, SINGLE, steps=25, rng=0).unmixed
    wandering = fw.Chain(lambda x, rng: x + rng.standard_normal(x.shape), np.zeros(500))
    assert fw.sample(wandering, SINGLE, steps=100, rng=0).unmixed
