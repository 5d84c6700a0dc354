"""The scripts behind the manual's tables: Stan's moments, and JAX's own acceptance rate on 10⁶ rows."""

import importlib
from pathlib import Path

import pytest

import fixedwalk as fw

pytestmark = pytest.mark.slow


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "scripts")
    return importlib.import_module


@pytest.mark.parametrize(
    "model", ["eight_schools", "earnings", "kilpisjarvi", "garch", "gaussian_mixture", "gp_regression"]
)
def test_float64_matches_stan(model, corpus, script):
    """Up to 20 moments are held to 4.5 standard errors, each from 32 chains: false alarms under 0.2% for a model."""
    assert script("posteriors").simulated_errors(model, fw.Machine(format="float64"))[2] < 4.5


def test_a_broken_machine_does_not(corpus, script):
    machine = fw.Machine(format="float64", normal="scaled:1.1")
    assert script("posteriors").simulated_errors("gp_regression", machine)[2] > 4.5


def test_pairwise_sums_predict_jaxs_acceptance_rate_and_sequential_ones_do_not(script):
    """The difference is held to 4.5 standard errors, each from 8 chains: false alarms 0.05%."""
    (native, error), *simulated = script("long_sums").acceptance_rates().values()
    pairwise, sequential, _ = (abs(rate - native) / (error**2 + own**2) ** 0.5 for rate, own in simulated)
    assert pairwise < 4.5 < sequential
