"""A state of integers has the type and the values that a plain loop gives it."""

import numpy as np
import pytest

import fixedwalk as fw

FLOAT32 = fw.Machine(format="float32")


def xorshift(r, rng):
    r = r ^ (r << np.uint64(13))
    r = r ^ (r >> np.uint64(7))
    return r ^ (r << np.uint64(17))


def congruential(r, rng):
    return r * 6364136223846793005 + 1442695040888963407


def plain_path(step, start, steps):
    x = start
    return np.array([x := step(x, None) for _ in range(steps)])


@pytest.mark.parametrize(
    ("step", "start"),
    [
        (xorshift, np.ones(1, np.uint64)),
        (xorshift, np.array([2**64 - 1, 2**63 + 1], np.uint64)),
        (congruential, np.array([1, -(2**63), 2**63 - 1])),
        (lambda k, rng: k + 1, np.array([2**53 - 5])),
        (lambda k, rng: k + 1, np.array([2**60])),
        (lambda k, rng: k + np.array([100]), np.zeros(1, np.int8)),
        (lambda k, rng: (k + 100).astype(np.int8), np.zeros(1, np.int64)),
        (lambda k, rng: (k + k + True).astype(np.uint8) * 3, np.zeros(1, bool)),
        (lambda k, rng: np.roll(k, 1) > 0, np.array([0, 1, 1])),
    ],
)
def test_the_draws_are_those_of_a_plain_loop(step, start):
    found = fw.sample(fw.Chain(step, start, batched=False), FLOAT32, steps=40, rng=0).draws[0]
    expected = plain_path(step, start, 40)
    assert found.dtype == expected.dtype
    assert found.tolist() == expected.tolist()


def test_a_single_step_takes_and_gives_long_integers():
    chain = fw.Chain(lambda k, rng: k ^ 1, np.zeros(1, np.uint64), batched=False)
    taken = fw.step(chain, FLOAT32, x=[[2**64 - 1], [2**53 + 1], [4]])
    assert taken.x.tolist() == [[2**64 - 1], [2**53 + 1], [4]]
    assert taken.Y.tolist() == [[2**64 - 2], [2**53], [5]]
    for bad in (-1, 2**64, 0.5, np.nan):
        with pytest.raises(fw.InputError, match="whole numbers of uint64"):
            fw.step(chain, FLOAT32, x=[bad])


def test_a_dump_holds_long_integers(tmp_path):
    def step(r, rng):
        return xorshift(r, None) ^ (rng.random(1) < 0.5)

    chain = fw.Chain(step, np.array([2**63 + 1], np.uint64), batched=False)
    fw.trace(chain, FLOAT32, trials=6, warmup=3, dump=tmp_path / "trials.npz", rng=0)
    dump = np.load(tmp_path / "trials.npz")
    before, after = (np.array(list(map(int, dump[name].flat)), np.uint64) for name in ("x_code", "Y_code"))
    assert (after == xorshift(before, None) ^ (dump["uniforms_hat"].ravel() < 0.5)).all()
    assert fw.step(chain, FLOAT32, x=dump["x"], uniform=dump["uniforms_hat"]).Y.ravel().tolist() == after.tolist()
    assert chain.describe()["start"] == [2**63 + 1]


@pytest.mark.slow
def test_bias_gives_no_verdict_on_bits_that_it_cannot_see():
    chain = fw.Chain(lambda k, rng: 2**60 + (rng.random(k.shape) < 0.5), np.array([2**60]))
    assert fw.bias(chain, FLOAT32, quantities={"odd": lambda k: k & 1}, rng=0).verdict == "undecided"


def test_a_product_of_booleans_is_a_logical_or():
    """Each run's prevalence has a spread of about 0.01, so the band is over six standard errors wide."""
    links = np.random.default_rng(0).random((30, 30)) < 0.1
    links = (links | links.T) & ~np.eye(30, dtype=bool)

    def epidemic(x, rng):
        infected, u = x > 0, rng.random(x.shape)
        return np.where(infected, u > 0.3, u < 0.002 + 0.1 * (infected @ links)).astype(int)

    x, rng = np.zeros((64, 30), int), np.random.default_rng(0)
    plain = np.mean([x := epidemic(x, rng) for _ in range(2000)][500:])
    found = fw.sample(fw.Chain(epidemic, np.zeros(30, int)), fw.Machine(format="float64"), steps=2000, chains=64, rng=0)
    assert found.draws[:, 500:].mean() == pytest.approx(plain, abs=0.02)


def writes_a_real_number(x, rng):
    x = x.copy()
    x[0] = x[1] + rng.normal()
    return x


def test_a_real_number_among_integers_is_refused_unless_the_start_has_no_type():
    with pytest.raises(fw.InputError, match="a real number is written among integers"):
        fw.sample(fw.Chain(writes_a_real_number, np.array([0, 0]), batched=False), FLOAT32, steps=3)
    draws = fw.sample(fw.Chain(writes_a_real_number, [0, 0], batched=False), FLOAT32, steps=3, rng=0).draws
    assert (draws[0, :, 0] % 1).all()


@pytest.mark.parametrize(
    ("step", "start"),
    [
        (lambda k, rng: k > 2, np.array([5])),
        (lambda k, rng: k.astype(np.int8) if rng.random() < 0.5 else k.astype(np.int16), np.array([5])),
    ],
)
def test_a_state_that_has_no_one_type_is_refused(step, start):
    with pytest.raises(fw.InputError, match=r"the step returned \w+ for a state of int"):
        fw.sample(fw.Chain(step, start, batched=False), FLOAT32, steps=3)
