"""BlackJAX's and NumPyro's samplers, as their manuals construct them, in every experiment."""

import functools

import numpy as np
import pytest
from jax_runs import COVARIANCE, MEAN, SAMPLERS

import fixedwalk as fw

FLOAT32 = fw.Machine(format="float32")


@functools.cache
def _chain(name):
    return SAMPLERS[name]()


def _errors(name, machine):
    """Return the worst error of a mean, in standard deviations, and the worst relative error of a variance."""
    draws = fw.sample(_chain(name), machine, steps=20_000 if name == "sgld" else 5000, chains=8, rng=0).draws
    variances = np.diag(COVARIANCE)
    return np.abs((draws.mean((0, 1)) - MEAN) / variances**0.5).max(), np.abs(draws.var((0, 1)) / variances - 1).max()


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.slow
def test_the_target_is_sampled(name):
    """The limits are over 4.5 standard errors beyond the bias of the two unadjusted samplers: false alarms 1e-4."""
    mean, variance = _errors(name, FLOAT32)
    assert mean < 0.12
    assert variance < 0.16


def test_a_broken_machine_fails_that_test():
    assert _errors("dense hmc", fw.Machine(format="float32", normal="scaled:1.2"))[1] > 0.16


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.slow
def test_the_sides_agree_to_float32s_accuracy(name):
    traced = fw.trace(_chain(name), FLOAT32, trials=50, warmup=5, rng=0)
    assert 1e-9 < traced.rows["Y"].median < 1e-4
    coupled = fw.couple(_chain(name), fw.Machine(format="float16"), steps=3, chains=20, rng=0)
    assert "all agreed" in str(coupled)


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.slow
def test_float32_is_enough(name):
    assert fw.bias(_chain(name), FLOAT32, warmup=10, steps=20, rng=0).verdict == "enough"
