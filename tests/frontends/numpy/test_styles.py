"""The ways in which people write a step, each against the same function on plain NumPy."""

import dataclasses
import functools
import math
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import fixedwalk as fw
from fixedwalk.ir import program

FLOAT64, FLOAT32 = fw.Machine(format="float64"), fw.Machine(format="float32")
TABLE = np.array([[0.5, -1.25, 3.0], [2.0, 0.125, -4.0]])
NESTED = {"tables": [TABLE], "holder": SimpleNamespace(table=TABLE)}


def pick(rng, count):
    return int(rng.random() * count)


def picks(rng, count, size=None):
    return (rng.random(size) * np.ones(()) * count).astype(int)


def with_math(x, rng):
    a, b, c = (float(value) for value in x)
    proposal = [a + rng.normal(), math.sin(b) + math.log(1 + a * a), math.floor(3 * c) % 4 + math.exp(-abs(b))]
    return proposal if rng.random() < min(1, math.exp(a * a - proposal[0] ** 2)) else list(x)


def with_recursion(x, rng):
    def leaves(value, depth):
        if depth == 0 or rng.random() < 0.3:
            return [value]
        return leaves(value + 1, depth - 1) + leaves(value / 2, depth - 1)

    found = leaves(x, 3)
    return found[pick(rng, len(found))] / 2


def with_new_arrays(x, rng):
    out, seen = np.zeros(3), np.zeros(3, bool)
    matrix = np.eye(3)
    for i in range(3):
        out[i] = x[i - 1] + rng.normal()
        seen |= x > i
        matrix[i, i - 1] = np.tanh(x[i])
    return np.array([*(matrix @ out)[:2], np.sum([seen.sum(), out[2]])]) / 2


def with_views(x, rng):
    grid = np.stack([x, x + rng.normal(size=3)])
    row, column = grid[picks(rng, 2)], grid[:, picks(rng, 3)]
    row *= 0.5
    grid.T[1] += column
    flat = grid.reshape(-1)
    flat[::2] -= 0.25
    return row + column.sum() / 4 + grid.ravel()[1:4] / 8


def with_masks(x, rng):
    y = x + rng.normal(size=3)
    large = abs(y) > 0.7
    y[large] = np.log(abs(y[large])) + rng.normal(size=large.sum())
    y[~large] *= 2
    return y - (y[y > 0].mean() if (y > 0).any() else 0) + len(y[large])


def with_look_ups(x, rng):
    i, j = picks(rng, 2), picks(rng, 3, 3)
    y = x / 2 + TABLE[i, j] + NESTED["tables"][0][i] * NESTED["holder"].table.T[j, i] + (2 * TABLE).dot(x)[i] / 32
    y[j] = y[j] / 2 - np.take(TABLE, j + 3 * i)
    return np.r_[y[1:], y[np.ix_(j[:1])]] / 2


def with_integers(x, rng):
    k = (1001.3 * x).astype(np.int32)
    mixed = ((k << 20) ^ (k >> 2) ^ 0x5A5A) * np.int32(2654435) // 7 % 1001
    wide = (k.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(54)
    return (mixed - wide.astype(int) + (k**2 & 255) - abs(k) % -13) / 1024 + rng.random(3)


def with_rounding(x, rng):
    y = 7 * x + rng.normal(size=3)
    return (np.floor(y) + np.ceil(y) - np.round(y, 1) + y % 1.5 - y // -0.75 + fw.quantize(y, "Q8.2")) / 32


@dataclasses.dataclass(frozen=True)
class Sampler:
    table: np.ndarray

    def drift(self, x, rng):
        return self.table[picks(rng, 2)] - x

    def __call__(self, x, rng):
        noise = np.empty(3)
        rng.standard_normal(out=noise)
        return x + 0.3 * self.drift(x, rng) + noise


def with_defaults(x, rng, table=TABLE, *, scale):
    while True:
        y = x / 2 + scale * rng.normal(size=3) + table[picks(rng, 2)]
        if np.linalg.norm(y) < 4:
            return y


def with_scipy(x, rng):
    y = stats.norm(x, 0.8).rvs(random_state=rng)
    gain = stats.weibull_min.logpdf(y, 1.8, scale=2) - stats.chi2.logpdf(abs(x), 3)
    return np.where(np.log(rng.random(3)) < gain, y, x)


STEPS = [
    *(with_math, with_recursion, with_new_arrays, with_views, with_masks, with_look_ups, with_integers, with_rounding),
    *(Sampler(TABLE), functools.partial(with_defaults, scale=2.0), with_scipy),
]


@pytest.mark.parametrize("step", STEPS)
def test_a_step_follows_plain_numpy_on_the_same_generator(step):
    live, start = np.random.default_rng(3), np.array([0.3, -1.7, 2.5])
    chain = fw.Chain(step, start, batched=False)
    found = fw.sample(chain, fw.Machine(format="float64", normal=live, uniform=live), steps=12, chains=4).draws
    rng = np.random.default_rng(3)
    for path in found:
        before = start
        for state in path:
            assert np.allclose(state, step(before.copy(), rng), rtol=1e-10, atol=1e-12)
            before = state
    assert len(np.unique(found)) > 12


@pytest.mark.parametrize("step", STEPS)
def test_every_style_is_coupled_and_replayed(step):
    paths = fw.couple(fw.Chain(step, [0.3, -1.7, 2.5], batched=False), FLOAT32, steps=2, chains=4, rng=0)
    assert paths.replayed >= 2
    assert 0 < paths.max_together < 1e-3


def flip(spins, rng):
    i, j = rng.integers(3, size=2)
    spins[i, j] = -spins[i, j] if rng.random() < 0.5 else spins[i, j] + 1000
    return spins


def test_a_state_of_integers_is_exact_and_keeps_its_shape(tmp_path):
    chain, machine = fw.Chain(flip, np.ones((3, 3), int), batched=False), fw.Machine(format="float8_e5m2")
    result = fw.sample(chain, machine, steps=50, chains=2, rng=0)
    assert (result.draws.shape, result.draws.dtype, result.machine["formats"]["Y"]) == ((2, 50, 3, 3), int, "exact")
    assert set(np.unique(result.draws % 1000)) == {1, 999}
    assert "x[1,2]" in repr(result)
    result.save(tmp_path / "draws.csv")
    assert np.array_equal(
        np.loadtxt(tmp_path / "draws.csv", delimiter=",", skiprows=1)[-1, 2:], result.draws[1, -1].flat
    )


def test_a_whole_exponent_is_never_rounded():
    chain = fw.Chain(lambda x, rng: x**17, [1.25])
    assert fw.sample(chain, fw.Machine(format="float8_e5m2"), steps=1).draws.item() == fw.quantize(
        1.25**17, "float8_e5m2"
    )


def test_whole_numbers_as_the_start_of_a_real_chain_are_real():
    def step(x, rng):
        x[0] = x[0] + rng.normal() if rng.random() < 0.1 else x[0]
        return x

    as_integers, as_floats = (fw.sample(fw.Chain(step, s, batched=False), steps=99, rng=0).draws for s in ([0], [0.0]))
    assert np.array_equal(as_integers, as_floats)
    assert as_floats[0, -1, 0] % 1


def test_quantize_rounds_on_both_sides(tmp_path):
    def step(x, rng):
        return fw.quantize(x + rng.normal(size=x.shape), "Q4.2", rounding="stochastic", rng=rng)

    fw.trace(fw.Chain(step, np.zeros(5)), FLOAT32, trials=200, warmup=1, rng=0, dump=tmp_path / "a.npz")
    dump = np.load(tmp_path / "a.npz")
    assert not (dump["Y"] % 0.25).any()
    assert np.mean(dump["Y"] == dump["Y_hat"]) > 0.99


def test_a_minibatch_is_simulated():
    data = np.full(4096, 200.0)
    chain = fw.Chain(lambda x, rng: data[rng.integers(4096, size=(len(x), 512))].sum(1, keepdims=True) / 512, [200.0])
    assert fw.sample(chain, fw.Machine(format="float16"), steps=2, rng=0).overflows == 2


def test_a_look_up_neither_depends_on_other_chains_nor_counts_their_overflows():
    table = np.array([100.0, 0.5])
    chain = fw.Chain(lambda x, rng: (x * 0 + 0.03125) * table[rng.integers(2, size=x.shape)], [0.0])
    one, many = (fw.sample(chain, fw.Machine(format="Q4.8"), steps=6, chains=k, rng=0) for k in (1, 67))
    assert np.array_equal(one.draws[0], many.draws[0])
    assert many.overflows == np.count_nonzero(many.draws > 0.1) > 100


def test_masked_entries_and_draws_that_are_not_taken_count_no_overflow():
    def step(x, rng):
        positive = x > 0
        x[positive] = np.log(x[positive]) + 1 / x[positive]
        return x if x[0] > 0 else x + rng.normal(size=3)

    machine = fw.Machine(format="Q3.8", normal="scaled:9")
    assert fw.sample(fw.Chain(step, [1.0, 0.0, -1.0], batched=False), machine, steps=20, chains=3).overflows == 0


def test_writes_reach_what_a_row_or_a_view_stands_for():
    def recorded(x, rng):
        y = x + 0.25
        z = fw.row("a", y)
        z += 1.0
        return y

    def viewed(x, rng):
        y = np.zeros_like(np.stack([x, x], axis=1))
        y.reshape(len(x), -1)[:, 0] = 7.0
        return y[:, 0]

    machine = fw.Machine(format="float32", rows={"a": "float32"})
    assert fw.sample(fw.Chain(recorded, [0.0]), machine, steps=1).draws.item() == 1.25
    assert fw.trace(fw.Chain(recorded, [0.0]), machine, trials=5, warmup=0, rng=0).rows["Y"].max == 0
    assert fw.sample(fw.Chain(viewed, np.zeros(2)), FLOAT32, steps=1, chains=3).draws[0, 0].tolist() == [7, 0]


def test_a_row_on_one_branch_is_measured_over_the_trials_that_reach_it(tmp_path):
    def step(x, rng):
        for _ in range(rng.integers(3)):
            x = fw.row("inner", x / 3 + rng.normal())
        return x

    result = fw.trace(fw.Chain(step, 1.0, batched=False), FLOAT32, trials=90, warmup=1, rng=0, dump=tmp_path / "a.npz")
    counts = np.isfinite(np.load(tmp_path / "a.npz")["inner_hat"]).sum(axis=1)
    assert set(counts) == {0, 1, 2}
    assert np.array_equal(np.isnan(result.errors["inner"]), counts == 0)
    assert 0 < result.rows["inner"].median < 1e-6
    assert result.rows["inner"].infinite == 0


def shrinking(x, rng):
    level = -x * x / 2 + np.log(rng.random())
    low, high = x - 2 * rng.random(), x + 2 * rng.random()
    while -(y := rng.uniform(low, high)) * y / 2 <= level:
        low, high = (y, high) if y < x else (low, y)
    return y


@pytest.mark.slow
def test_a_slice_that_cannot_shrink_is_reported_with_its_line(monkeypatch):
    monkeypatch.setattr(program, "MOST_TURNS", 200)
    chain = fw.Chain(shrinking, 0.0, batched=False)
    assert fw.sample(chain, FLOAT32, steps=200, rng=0).move_rate == 1
    line = shrinking.__code__.co_firstlineno + 3
    with pytest.raises(fw.InputError, match=rf"^test_styles.py:{line}: .*never to end"):
        fw.sample(chain, fw.Machine(format="float8_e5m2"), steps=2000, rng=0)
    found = fw.required_bits(chain, FLOAT32, steps=5, epsilon=0.2, effort=1e7, rng=0)
    assert (found.formats["float8_e5m2"].verdict, found.formats["float32"].verdict) == ("undecided", "enough")


@pytest.mark.slow
def test_a_tree_that_is_dropped_and_grown_again_changes_nothing(monkeypatch):
    chain, machine = fw.Chain(with_recursion, np.ones(3), batched=False), fw.Machine(bits=12, rounding="stochastic")
    whole = fw.sample(chain, machine, steps=300, chains=2, rng=0).draws
    monkeypatch.setattr(program, "_MOST_INSTRUCTIONS", 100)
    assert np.array_equal(fw.sample(chain, machine, steps=300, chains=2, rng=0, workers=2).draws, whole)


def test_a_constant_that_changed_on_another_branch_is_seen():
    settings = {"jump": 1.0}
    chain = fw.Chain(lambda x, rng: x * 0 + (settings["jump"] if rng.random() < 0.5 else 0.0), 0.0, batched=False)
    assert fw.sample(chain, FLOAT32, steps=40, rng=0).draws.max() == 1
    settings["jump"] = 2.0
    assert fw.sample(chain, FLOAT32, steps=40, rng=0).draws.max() == 2


def test_memory_is_flat_in_the_number_of_steps():
    chain = fw.Chain(lambda x, rng: x / 2 + rng.standard_normal(x.shape), np.zeros(4))
    peaks = []
    for steps in (10, 2 * 10**5, 2 * 10**6):
        tracemalloc.start()
        fw.sample(chain, FLOAT32, steps=steps, thin=steps, rng=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]
