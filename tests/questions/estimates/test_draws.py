"""Names, ArviZ, and the note on mixing."""

import csv

import numpy as np
import pytest

import fixedwalk as fw


def step(x, rng):
    return 0.5 * x + rng.standard_normal(x.shape) + np.arange(x.shape[1])


def test_draws_carry_names_into_reports_files_and_arviz(tmp_path):
    chain = fw.Chain(step, np.zeros(7), names={"=mu": (), "beta": (2, 3)})
    found = fw.sample(chain, steps=50, chains=2, rng=0)
    assert found.names[:3] == ["=mu", "beta[0,0]", "beta[0,1]"]
    assert "beta[0,1]" in str(found)
    found.save(tmp_path / "draws.csv")
    header = next(csv.reader((tmp_path / "draws.csv").read_text().splitlines()))
    assert header == ["chain", "draw", "'=mu", *found.names[1:]]

    pytest.importorskip("arviz")
    posterior = found.to_arviz().posterior
    assert np.array_equal(posterior["=mu"], found.draws[:, :, 0])
    assert np.array_equal(posterior["beta"][:, :, 1, 0], found.draws[:, :, 4])
    assert fw.sample(fw.BallWalk(fw.cube(3)), fw.Machine(bits=80), steps=5).to_arviz().posterior["x"].shape == (1, 5, 3)


@pytest.mark.parametrize(
    ("names", "words"),
    [(["a"], "covers 1 coordinate, and a draw has 2"), (["a", "a"], "'a' 2 times"), ("ab", "give a list")],
)
def test_names_that_do_not_fit_are_refused(names, words):
    with pytest.raises(fw.InputError, match=words):
        fw.Chain(step, np.zeros(2), names=names)


def test_a_long_thin_body_is_said_not_to_have_mixed_until_it_is_rounded():
    body = fw.Box([0, 0], [1, 1000])
    found = [fw.sample(fw.BallWalk(body), rng=seed) for seed in range(20)]
    assert sum(run.unmixed and "--round" in run.notes[-1] for run in found) >= 16
    assert not fw.sample(fw.BallWalk(body.rounded()), rng=0).unmixed


def test_a_run_that_has_mixed_is_not_said_not_to_have():
    """None of 2,000 such runs was."""
    chain = fw.Chain(lambda x, rng: 0.9 * x + rng.standard_normal(x.shape), np.full(10, 1000.0))
    assert not any(fw.sample(chain, rng=seed).unmixed for seed in range(20))


def test_chains_in_different_modes_have_not_mixed():
    chain = fw.Chain(lambda x, rng: 3 * np.sign(x) + 0.5 * rng.standard_normal(x.shape), [0.0])
    found = fw.sample(chain, steps=100, chains=8, rng=0)
    assert found.unmixed
    assert "--round" not in found.notes[-1]
