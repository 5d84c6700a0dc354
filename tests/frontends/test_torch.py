"""PyTorch steps, against plain loops of the same code."""

import numpy as np
import pytest

import fixedwalk as fw

torch = pytest.importorskip("torch")

NATIVE = fw.Native()


def plain_draws(step, state, steps, seed=0):
    torch.manual_seed(seed)
    draws = []
    for _ in range(steps):
        state = step(state)
        draws.append(state.double().numpy())
    return np.array(draws)


def autocast_langevin(centre, enabled=True):
    """Langevin on N(centre, I), whose gradient passes through a matrix product."""
    weights = torch.eye(2)

    def step(x):
        x = x.detach().requires_grad_()
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            predicted = weights @ x[:, None]
        energy = 0.5 * ((predicted.float() - centre) ** 2).sum()
        (slope,) = torch.autograd.grad(energy, x)
        return x.detach() - 0.2 * slope + 0.4**0.5 * torch.randn_like(x)

    return step, torch.full((2,), centre)


def test_autocast_is_judged_as_a_long_plain_run_shows_it():
    step, start = autocast_langevin(1001.0)
    found = fw.bias(fw.from_torch(step, start), NATIVE, rng=0)
    # The ideal variance is 1/(1 − h/2). The plain run's spread has a standard error under 0.05.
    spread = plain_draws(step, start, 4000)[200:].std(axis=0).mean()
    assert spread > 1.2 * (1 / 0.9) ** 0.5 or abs(plain_draws(step, start, 4000).mean() - 1001) > 0.3
    assert found.verdict == "harmful"
    assert found.machine["library"].startswith("PyTorch 2.")
    assert fw.bias(fw.from_torch(*autocast_langevin(1.0)), NATIVE, rng=0).verdict == "enough"


@pytest.mark.slow
def test_blame_names_the_line_under_autocast_and_the_edit_mends_it():
    found = fw.blame(fw.from_torch(*autocast_langevin(1001.0)), NATIVE, rng=0)
    assert [(cause.text, cause.edit) for cause in found.advice] == [
        ("predicted = weights @ x[:, None]", "compute this line in float32")
    ]
    assert fw.bias(fw.from_torch(*autocast_langevin(1001.0, enabled=False)), NATIVE, rng=0).verdict == "enough"


def test_a_narrow_state_is_harmful_and_the_users_generator_is_left_alone():
    chain = fw.from_torch(lambda x: x - 0.03 * (x - 100) + 0.25 * torch.randn_like(x), torch.full((2,), 100.0))
    before = torch.get_rng_state()
    verdicts = [fw.bias(chain, fw.Native(format=name), rng=0).verdict for name in (torch.bfloat16, "float32")]
    assert verdicts == ["harmful", "enough"]
    assert torch.equal(before, torch.get_rng_state())


def test_a_pytree_names_its_draws_and_distributions_keep_the_chains_together():
    def step(state):
        noise = torch.distributions.Normal(state["mu"] / 2, 1.0).sample()
        return {"mu": noise, "n": state["n"] + 1}

    chain = fw.from_torch(step, {"mu": torch.zeros(2), "n": 0})
    assert chain.native_step(None, None).batch[0] > 100
    drawn = fw.sample(chain, NATIVE, steps=20, chains=2000, rng=0)
    assert (drawn.names, (drawn.draws[:, -1, 2] == 20).all()) == (["mu[0]", "mu[1]", "n"], True)
    # The variance is 4/3, with a standard error of 0.03.
    assert drawn.draws[:, -1, :2].var() == pytest.approx(4 / 3, abs=0.15)


def test_a_step_that_branches_takes_each_chains_own_branch():
    def step(x):
        return x + 1 if torch.rand(()) < 0.25 else x

    chain = fw.from_torch(step, torch.zeros(1))
    last = fw.sample(chain, NATIVE, steps=16, chains=100, rng=0).draws[:, -1, 0]
    # Binomial(16, 1/4) has a mean of 4 and a variance of 3.
    assert (abs(last.mean() - 4) < 0.9, 1.2 < last.var() < 5.5) == (True, True)


def test_what_cannot_be_run_is_refused_in_plain_words():
    with pytest.raises(fw.InputError, match=r"not simulated; give Native\(\)"):
        fw.bias(fw.from_torch(lambda x: x + torch.randn(1), torch.zeros(1)), fw.Machine(format="float32"))
    with pytest.raises(fw.InputError, match="default generator"):
        fw.from_torch(lambda x: x + np.random.default_rng().normal(), torch.zeros(1))
    with pytest.raises(fw.InputError, match="tensors like those of its state"):
        fw.from_torch(lambda x: x[:1], torch.zeros(2))
    with pytest.raises(fw.InputError, match="finite"):
        fw.from_torch(lambda x: x, torch.tensor([torch.nan]))


def test_with_no_machine_the_step_is_judged_as_written():
    found = fw.bias(fw.from_torch(lambda x: x / 2 + torch.randn(1), torch.zeros(1)), rng=0)
    assert (found.as_written.verdict, dict(found.formats)) == ("enough", {})
    assert str(found).startswith("the step as written is enough")
