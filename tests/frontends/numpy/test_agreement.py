"""A step that is another step when it is traced is refused, and one that only rounds differently never is."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import fixedwalk as fw
from fixedwalk.frontends.numpy.stand_ins import Data
from fixedwalk.frontends.numpy.surroundings import Surroundings

START = np.array([0.3, -0.7, 1.1])


def run(step, start=START):
    return fw.sample(fw.Chain(step, start, batched=False), fw.Machine(format="float32"), steps=3, rng=0)


def chosen(accept, new, old):
    return new if accept is True else old


def identifying(x, rng):
    return chosen(rng.random() < 0.5, x / 2 + rng.normal(size=3), x)


def identifying_a_parameter(x, rng):
    return x / 2 + rng.gamma(chosen(rng.random() < 0.5, 7.5, 1.5), size=3)


def identifying_whether_to_draw(x, rng):
    return x / 2 + chosen(rng.random() < 0.5, rng.normal, float)()


def identifying_numpys_own(x, rng):
    return x / 2 + rng.normal() + 3 * ((x[0] < 9) is np.True_)


def aliasing(x, rng):
    total = np.array(1.0)
    alias = total
    alias += rng.normal()
    return x / 2 + total


def overflowing(x, rng):
    # Python's own integers do not wrap around.
    return x / 2 + (math.floor(4 * rng.random()) + 2) * 2**62 / 2**61


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (identifying, r"the new x\[\d\] is \S+ on plain NumPy and \S+ when it is simulated"),
        (identifying_a_parameter, "a parameter of rng.gamma is 7.5 on plain NumPy and 1.5 when"),
        (identifying_whether_to_draw, "the step draws other numbers"),
        (identifying_numpys_own, "the new x"),
        (aliasing, "the new x"),
        (overflowing, "the new x"),
    ],
)
def test_a_step_that_differs_when_traced_is_refused(step, words):
    line = step.__code__.co_firstlineno
    with pytest.raises(fw.InputError, match=f"^test_agreement.py:{line}: from the same state and draws, {words}"):
        run(step)


def test_so_is_a_batched_step_on_integers():
    def step(x, rng):
        return chosen(rng.random() < 0.5, x + rng.integers(1, 4, x.shape), x)

    with pytest.raises(fw.InputError, match="the new n is"):
        fw.sample(fw.Chain(step, [1], names=["n"]), steps=3)


@pytest.mark.parametrize("value", [lambda x: True, lambda x: 0.25, lambda x: x[0]])
def test_a_flag_that_is_first_set_on_a_branch_is_refused(value):
    memory = SimpleNamespace(seen=None)

    def step(x, rng):
        if x[0] > 2:
            memory.seen = value(x) if memory.seen is None else memory.seen
            return x / 2
        return x + rng.normal(size=3) + (0.5 if memory.seen is None else -0.5)

    with pytest.raises(fw.InputError, match=r"^test_agreement.py:\d+: .*two different steps"):
        run(step)


def test_a_cache_that_is_filled_on_a_branch_is_no_flag():
    scales = {}

    def step(x, rng):
        k = int(rng.integers(1, 6))
        return x / 2 + scales.setdefault(k, math.sqrt(k)) * rng.normal(size=3)

    assert run(step).acceptance == 1


def test_nor_is_one_that_is_used_on_another_line_once_it_is_filled():
    scales = {}

    def step(x, rng):
        k = int(rng.integers(1, 6))
        if k in scales:
            return np.where(x > 0, x / 2, x) + scales[k] * rng.normal(size=3)
        scales[k] = math.sqrt(k)
        return np.where(x > 0, x / 2, x) + scales[k] * rng.normal(size=3)

    assert run(step).acceptance == 1


def test_a_table_that_is_cached_between_two_traces_gets_its_stand_in():
    tables = {}
    surroundings = Surroundings(lambda x, rng: tables["far"][rng.integers(3)])
    tables["far"] = np.arange(3.0)
    with surroundings.standing_in() as changes:
        assert type(tables["far"]) is Data
    assert type(tables["far"]) is np.ndarray
    assert not changes.names


def chaotic(x, rng):
    y = rng.random(3)
    for _ in range(80):
        y = 3.9 * y.astype(np.float32) * (1 - y)
    return y


def tied(x, rng):
    terms = rng.random(40)
    return x / 2 + ((terms / terms.sum()).sum() == 1) + np.floor(np.exp(np.log(np.floor(50 * terms[0]) + 1)))


def sorting_ties(x, rng):
    return x / 2 + np.argsort(rng.integers(2, size=300))[:3] + np.argpartition(rng.random(300), 200)[:3]


def cancelling(x, rng):
    y = x / 2 + rng.normal(size=3)
    return (y.astype(np.float16) + 500) - 500


def underflowing(x, rng):
    return x / 2 + (1e-9 * rng.normal(size=3)).astype(np.float16).astype(float) * 1e9


def deciding_closely(x, rng):
    return np.floor((300 * rng.random(3)).astype(np.float16)) % 2


def converging_in_float64_alone(x, rng):
    target = 2 + rng.random()
    root = np.float32(target)
    while abs(np.float64(root) ** 2 - target) > 1e-9:
        root = (root + np.float32(target) / root) / 2
    return x / 2 + root


def by_other_algorithms(x, rng):
    counts = rng.poisson(np.exp(x / 4)) + rng.binomial(100, 0.3) + rng.permutation(3) + rng.choice([1, 5, 9])
    spread = rng.multivariate_normal(x / 2, np.diag(1 + x * x)) + rng.dirichlet([0.5, 1, 2])
    return np.tanh(spread + rng.gamma(1 + x * x) - counts / 40)


def shuffling(x, rng):
    rng.shuffle(x)
    return rng.choice([np.sin, np.cos])(x) + rng.standard_normal(out=np.empty(3))


def overflowing_quietly(dtype, size):
    def step(x, rng):
        with np.errstate(all="ignore"):
            large = (size * (2 + rng.random(3))).astype(dtype)
            return x / 2 + np.nan_to_num(large * large / (1 + large * large))

    return step


def catching_all(x, rng):
    try:
        total = 0
        for _ in range(110_000):
            total += 1
        return x / 2 + rng.normal(size=3) * total / 110_000
    except:  # noqa: E722
        return x


def catching_a_laws_error(x, rng):
    try:
        return rng.normal(x, -1)
    except ValueError:
        return rng.normal(x / 2, 1)


SOUND = [
    *(overflowing_quietly(np.float16, 300), overflowing_quietly(np.float32, 1e20)),
    *(catching_all, catching_a_laws_error),
    *(chaotic, tied, sorting_ties, cancelling, underflowing, deciding_closely, converging_in_float64_alone),
    *(by_other_algorithms, shuffling),
    lambda x, rng: x / 2 + stats.t.rvs(5, size=3, random_state=rng) + stats.cauchy.rvs(random_state=rng) / 99,
    lambda x, rng: fw.quantize(x / 2 + np.floor(4 * rng.random()) + 0.05, "Q8.0", rounding="stochastic"),
    lambda x, rng: np.where(x > 0, math.sqrt(x[1]) * 0 != 0, 1) + rng.normal(size=3),
]


@pytest.mark.parametrize("step", SOUND)
def test_a_sound_step_is_not_refused(step):
    assert run(step).draws.shape == (1, 3, 3)


@pytest.mark.parametrize("sites", range(40, 70, 2))
def test_nor_is_a_lattice_whose_energies_tie(sites):
    def energy(spins):
        return -np.sum(sites / 101 * spins * np.roll(spins, 1))

    def step(spins, rng):
        flipped = spins.copy()
        flipped[rng.integers(sites)] *= -1
        change = energy(flipped) - energy(spins)
        return flipped if change <= 0 or rng.random() < np.exp(-change) else spins

    start = np.random.default_rng(sites).choice([-1, 1], sites)
    assert run(step, start).draws.shape == (1, 3, sites)
