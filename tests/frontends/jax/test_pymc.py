"""PyMC models, against closed-form posteriors."""

import jax
import numpy as np
import pytest

import fixedwalk as fw

pm = pytest.importorskip("pymc")
pytestmark = pytest.mark.slow


def regression(x, y):
    with pm.Model() as model:
        level, slope = pm.Normal("level", 0, 1e7), pm.Normal("slope", 0, 10)
        pm.Deterministic("twice", 2 * slope)
        pm.Normal("y", level + slope * x, 1, observed=y)
    return model


X = np.linspace(-1, 1, 20)
NOISE = np.random.default_rng(0).normal(size=20)


def test_draws_have_the_models_names_and_its_posterior():
    chain = fw.from_pymc(regression(X, X + NOISE), tune=200)
    assert not jax.config.jax_enable_x64
    drawn = fw.sample(chain, fw.Native(), steps=50, chains=200, rng=0).to_arviz().posterior
    precision = X @ X + 0.01
    assert float(drawn["slope"].mean()) == pytest.approx(X @ (X + NOISE) / precision, abs=0.03)
    assert float(drawn["twice"].std()) == pytest.approx(2 / precision**0.5, rel=0.05)
    assert fw.bias(chain, fw.Machine(format="float32"), rng=0).verdict == "enough"


def test_blame_names_the_variable_of_an_uncentred_regression():
    import pytensor

    y = 3e6 + X + NOISE
    found = fw.blame(fw.from_pymc(regression(X, y), tune=300), fw.Machine(format="float32"), rng=0)
    assert (found.before.verdict, found.status) == ("harmful", "mended")
    assert "y" in found.local_errors and not any("tmp" in part for part in found.local_errors)
    with pytensor.config.change_flags(floatX="float32"):
        narrow = fw.from_pymc(regression(X, y), tune=300)
    assert len(np.unique(fw.sample(narrow, fw.Native(), steps=200, chains=20, rng=0).draws[..., 0])) < 12
    assert fw.bias(narrow, fw.Native(), warmup=50, steps=100, rng=0).verdict == "harmful"


def test_what_nuts_cannot_sample_is_refused():
    with pm.Model() as model:
        pm.Poisson("count", 3)
    with pytest.raises(fw.InputError, match="count is discrete"):
        fw.from_pymc(model)
    with pytest.raises(fw.InputError, match=r"no pymc\.Model"):
        fw.from_pymc("model")
