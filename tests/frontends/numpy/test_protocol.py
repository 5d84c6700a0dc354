"""What a step may do with its arrays, and the errors for what it may not."""

import contextlib
import copy
import random
import sys
import time

import numpy as np
import pytest
import scipy.special

import fixedwalk as fw

MATRIX = np.arange(16).reshape(4, 4) / 7 - 1
CALLS = []


def assigned(x):
    y = np.zeros_like(x)
    y[:, ::2] = x[:, 1::2]
    y[..., -1] = 0.25
    view = y[:, 1]
    view += x[:, 0]
    y[y < 0] *= -0.5
    y[x[:, 0] > 0, np.int64(2)] = 1.5
    far = abs(x).max(axis=1) > 1
    y[far] = y[far] / np.linalg.norm(x[far], axis=1, keepdims=True)
    np.multiply(y, 0.75, out=y)
    return y


def by_index(x):
    best, y = x.argmax(axis=1), x.copy()
    y[np.arange(len(x)), best] -= 1
    return y + np.eye(4)[np.argmin(x, axis=-1)] + np.take_along_axis(x, best[:, None], 1) + 0.1 * best[:, None]


EXPRESSIONS = [
    assigned,
    by_index,
    lambda x: 2 - x / 3 + 1 / (2 + x * x) + np.float32(0.5) * x + [1, 2, 3, 4] * x - MATRIX[0] * (+x),
    lambda x: 2**x + abs(x) ** 1.5 + (1 + x**2) ** -2 + np.power(abs(x), MATRIX[3]) + np.square(x) + np.cbrt(x),
    lambda x: np.exp(x) + np.log(abs(x)) + np.log1p(x * x) + np.tanh(x) + np.sin(x) + np.cos(x) + fw.root(x, 5),
    lambda x: np.logaddexp(0, x) + np.logaddexp(x, x) + np.sign(x) + np.reciprocal(2 + np.fabs(x)),
    lambda x: np.minimum(x, 0.1) + np.maximum(x[:, ::-1], x) + np.clip(x, -0.5, 0.5) + x.clip(max=0),
    lambda x: np.where((x > 0) & ~(x >= 1) | (x <= -1) ^ (x == x), 1, x) + (x != 0) * 0.3 + np.isfinite(x),
    lambda x: x - x.mean(1, keepdims=True) + x.std(axis=-1, ddof=1)[:, None] + np.var(x, 1)[..., None],
    lambda x: np.stack([x.sum(1), x.prod(1), x.min(1), np.max(x, axis=1)], axis=-1) + np.cumsum(x, axis=1),
    lambda x: np.column_stack([(x > 0).sum(1), (x > 0).any(1), np.all(x > -1, axis=1), np.add.reduce(x, 1)]) * 0.5,
    lambda x: np.stack([np.linalg.norm(x, order, axis=1) for order in (None, 1, 2, np.inf)]).T,
    lambda x: x @ MATRIX + (x @ MATRIX[0])[:, None] + (MATRIX[1] @ x.T)[:, None] + x.dot(MATRIX),
    lambda x: (x.reshape(-1, 2, 2) @ x.reshape(len(x), 2, 2).transpose(0, 2, 1)).reshape(x.shape),
    lambda x: (
        np.einsum("ci,cj->cij", x, x).sum(axis=1) + np.einsum("ci,ci->c", x, x)[:, None] + np.vecdot(x, x)[:, None]
    ),
    lambda x: (x[:, :, None] * x[:, None]).sum(axis=(1, 2))[:, None] + np.diagonal(x[:, None] * MATRIX, 0, 1, 2),
    lambda x: np.concatenate([np.ones((len(x), 1)), np.diff(x)], axis=1) + np.hstack(np.split(x, 2, axis=1)[::-1]),
    lambda x: np.roll(x, 1, axis=1) + np.flip(x, 1) + x[:, [2, 0, 0, 1]] + np.tile(x[:, :2], 2),
    lambda x: np.expand_dims(x, 1).squeeze(1) + np.repeat(x[:, :2], 2, axis=1) + np.moveaxis(x.T, 0, 1),
    lambda x: sum(x.T)[:, None] + np.zeros(x.shape) + np.full_like(x, 0.3) * np.ones_like(x) + copy.copy(x),
    lambda x: (x > 0).astype(float) + x.astype(x.dtype) + np.copy(x),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions_mean_what_they_do_in_numpy(expression, tmp_path):
    def step(x, rng):
        given = fw.row("given", rng.standard_normal(x.shape))
        return fw.row("result", expression(given)) * 0 + given

    chain, path = fw.Chain(step, np.zeros(4)), tmp_path / "rows.npz"
    for settings, trials in (({"bits": 28}, 1), ({"format": "float64"}, 9), ({"format": "binary128"}, 3)):
        machine = fw.Machine(**settings, rounding="stochastic")
        fw.trace(chain, machine, trials=trials, warmup=0, rng=trials, dump=path)
        rows = {name: x.astype(float) for name, x in np.load(path).items() if name != "settings"}
        assert np.allclose(rows["result"], expression(rows["given"]), rtol=1e-12, atol=1e-12)
        assert np.allclose(rows["result_hat"], expression(rows["given_hat"]), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_chains_path_does_not_depend_on_its_neighbours(expression):
    chain = fw.Chain(lambda x, rng: np.tanh(expression(x + rng.normal(size=x.shape))), np.zeros(4))
    machine = fw.Machine(format="e8m12", rounding="stochastic")
    many, *fewer = (fw.sample(chain, machine, steps=4, chains=k, rng=0).draws for k in (600, 4, 2, 1))
    for draws in fewer:
        assert np.array_equal(draws, many[: len(draws)], equal_nan=True)


WORKSPACE = np.zeros((1, 4))
TALLY = {"steps": 0}
OWN_RNG = np.random.default_rng(0)
KEPT = {}


def into_workspace(x, rng):
    WORKSPACE[:, 0] = x[:, 0]
    return WORKSPACE


def added_to_plain(x, rng):
    out = WORKSPACE[:]
    out += x
    return out


def remembering(x, rng):
    return x + KEPT.setdefault("first", x)


def counting(x, rng):
    CALLS.append(None)
    return x + (len(CALLS) > 1000)


def adapting(x, rng):
    TALLY["steps"] += 1
    return x + rng.normal(size=x.shape) / (1 + TALLY["steps"] // 500)


def catching(x, rng):
    with contextlib.suppress(Exception):
        return np.sinc(x)
    return x


def importing(x, rng):
    from math import exp

    return x * exp(x[0, 0])


def centring(x, rng):
    y = x + rng.normal(size=x.shape)
    z = y - 0.1 * y.mean(axis=0)
    return 0.9 * z


def stretching(x, rng):
    partners = x[rng.integers(len(x), size=len(x))]
    return partners + (1 + rng.random((len(x), 1))) ** 2 / 2 * (x - partners)


def endless(x, rng):
    while (x + 1 > x).all():
        x = x * 1.0
    return x


REFUSED = [
    (lambda x, rng: sys.modules["numpy"].asarray(x), "np.asarray"),
    (importing, "a function of math"),
    (into_workspace, "written into a plain array"),
    (added_to_plain, "np.add into a plain array"),
    (lambda x, rng: x + sys.modules["numpy"].ones(4)[rng.integers(4, size=4)], r"fw.data\(array\)"),
    (lambda x, rng: np.sinc(x), "np.sinc is not simulated"),
    (catching, "np.sinc is not simulated"),
    (lambda x, rng: scipy.special.j0(x), "j0 is not simulated"),
    (lambda x, rng: np.linalg.eigh(x.T @ x)[0], "np.linalg.eigh is not simulated"),
    (lambda x, rng: x.tobytes(), "ndarray.tobytes is not simulated"),
    (lambda x, rng: np.exp(x, where=x > 0), "np.exp with where="),
    (lambda x, rng: x * 1j, "give it a complex start"),
    (lambda x, rng: x[:, x[0, 0]], "a real number is no index"),
    (lambda x, rng: x[:, rng.integers(5, size=4)], "index 4 is out of bounds for an axis of size 4"),
    (lambda x, rng: rng.zipf(2, size=x.shape), "rng.zipf is not simulated"),
    (lambda x, rng: x + rng.integers(0, size=x.shape), "values to choose from"),
    (lambda x, rng: rng.normal(0, x), "scale < 0"),
    (lambda x, rng: x if x > 0 else -x, "truth value of an array"),
    (lambda x, rng: x + np.random.default_rng().normal(size=x.shape), "take all randomness from"),
    (lambda x, rng: x + (random.random() < 1e-9), "take all randomness from"),
    (lambda x, rng: x + (OWN_RNG.random() < 1e-9), "the step changes OWN_RNG"),
    (lambda x, rng: x + time.perf_counter(), "two different steps"),
    (remembering, "kept from another call"),
    (counting, "the step changes CALLS"),
    (adapting, r"the step changes TALLY\['steps'\]"),
    (centring, "mixes chains.*make the ensemble one state"),
    (stretching, "mixes chains"),
    (lambda x, rng: x / np.linalg.norm(x), "mixes chains.*batched=False"),
    (lambda x, rng: x[::-1], "mixes chains"),
    (lambda x, rng: x / 2 + x[0] / 4, "mixes chains"),
    (lambda x, rng: np.roll(x, 1), "mixes chains"),
    (lambda x, rng: x @ (x.T @ x) / 8, "mixes chains"),
    (lambda x, rng: x + np.arange(len(x))[:, None], "mixes chains"),
    (lambda x, rng: x / len(x), "mixes chains"),
    (endless, "its loop is taken never to end"),
    (lambda x, rng: x @ np.ones((3, 3)), "ValueError: matmul: .*size 3 is different from 4"),
    (lambda x, rng: x + {}["scale"], "KeyError: 'scale'"),
    (lambda x, rng: fw.row("Y", x), "'Y' is taken"),
    (lambda x, rng: fw.root(x, 0.5), "degree=0.5"),
    (lambda x, rng: None, "returned None"),
    (lambda x, rng: x[:, 0], r"returned shape \(chains,\)"),
    (lambda x: x, "takes 1 positional argument"),
]


@pytest.mark.parametrize(("step", "message"), REFUSED)
def test_an_error_in_a_step_is_one_line_with_its_place(step, message, monkeypatch):
    monkeypatch.setattr("fixedwalk.ir.program.MOST_TURNS", 200)
    with pytest.raises(fw.InputError, match=rf"^test_protocol.py:\d+: [^\n]*{message}[^\n]*$") as caught:
        fw.sample(fw.Chain(step, np.ones(4)), steps=2)
    assert 0 <= int(str(caught.value).split(":")[1]) - step.__code__.co_firstlineno <= 3


def test_interaction_is_refused_at_the_line_where_it_shows():
    with pytest.raises(fw.InputError, match=f"test_protocol.py:{centring.__code__.co_firstlineno + 2}: this mixes"):
        fw.sample(fw.Chain(centring, np.ones(4)), steps=2)


def test_a_refused_step_leaves_its_module_as_it_was():
    with pytest.raises(fw.InputError):
        fw.sample(fw.Chain(into_workspace, np.ones(4)), steps=2)
    assert (type(WORKSPACE), np, "float" in globals()) == (np.ndarray, sys.modules["numpy"], False)


def test_a_chain_that_outgrows_every_format_is_refused():
    with pytest.raises(fw.InputError, match="not finite after step"):
        fw.sample(fw.Chain(lambda x, rng: np.exp(x), np.ones(4)), steps=2)


def walk(x, rng):
    return x + rng.standard_normal(x.shape)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fw.Chain(3, [0]), "step=3 is no function"),
        (lambda: fw.Chain(walk, [0], batched=None), "batched=None"),
        (lambda: fw.Chain(walk, []), "give one point"),
        (lambda: fw.Chain(walk, [np.nan]), "not finite"),
        (lambda: fw.Chain(walk, "spread"), "does not hold real numbers"),
        (lambda: fw.Chain(walk, [0], lam=0), "lam=0"),
        (lambda: fw.sample(walk), r"give it a start, as in Chain\(step, start=\[0.0\]\)"),
        (lambda: fw.sample(fw.Chain(walk, 0), fw.Machine(rows={"R": 8})), "no row 'R'; choose from 'elsewhere', 'Y'"),
        (lambda: fw.sample(fw.Chain(walk, 0), fw.Machine(membership="float16")), "is for the ball walk"),
        (lambda: fw.sample(fw.Chain(walk, 0), steps=10**12), "raise thin"),
        (lambda: fw.couple(fw.Chain(walk, 0), coupling="mirror"), "choose from synchronous"),
        (lambda: fw.trace(fw.Chain(walk, 0), warmup=-1), "warmup=-1"),
        (lambda: fw.trace(fw.BallWalk(fw.cube(2)), warmup=5), "is for a Chain"),
        (lambda: fw.mala(np.negative, None, [0], step_size=1), "gradient=None"),
        (lambda: fw.sample(fw.random_walk_metropolis(np.negative, [0], scale=1)), "log_density gave shape"),
        (lambda: fw.hit_and_run(fw.cube(2), start=[1, 0]), "no point of the interior"),
        (lambda: fw.hit_and_run("cube:2"), "is no body"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(fw.InputError, match=message):
        call()
