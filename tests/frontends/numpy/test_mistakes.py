"""The mistakes of a newcomer who knows only NumPy. Each gets one line, in the user's own shapes and names."""

import random
import re

import numpy as np
import pytest

import fixedwalk as fw

START, MATRIX = np.zeros(4), np.eye(3)
ONE_CHAIN = " It runs on one chain's state; if that is meant, give Chain batched=False."
RETURN = "return the next state, shaped like x."


def walk(x, rng):
    return x + rng.normal(size=np.shape(x))


def returning_nothing(x, rng):
    x += rng.normal(size=x.shape)


def returning_on_one_branch(x, rng):
    if rng.random() < 0.5:
        return walk(x, rng)


def unpacking(x, rng):
    a, b, c, d = x
    return np.array([a + rng.normal(), b, c, d])


def scanning(x, rng):
    x[rng.integers(4)] += rng.normal()
    return x


def gibbs(x, rng):
    x[0] = rng.normal(0.9 * x[1], 0.4)
    x[1] = rng.normal(0.9 * x[0], 0.4)
    return x


def assigning(x, rng):
    x[:, 0] = rng.normal(size=3)
    return x


#: The step, the options of its chain, and how the message ends.
STEPS = {
    "no return": (returning_nothing, {}, f"the step returned None for x of shape (chains, 4); {RETURN}"),
    "no return on a branch": (returning_on_one_branch, {}, f"returned None for x of shape (chains, 4); {RETURN}"),
    "a column": (lambda x, rng: x[:, 0], {}, f"returned shape (chains,) for x of shape (chains, 4); {RETURN}"),
    "transposed": (lambda x, rng: x.T, {}, f"shape (4, chains) for x of shape (chains, 4); {RETURN}{ONE_CHAIN}"),
    "with a flag": (lambda x, rng: (x, x[:, 0] > 0), {}, f"a tuple of 2 parts for x of shape (chains, 4); {RETURN}"),
    "a dict": (lambda x, rng: {"x": x}, {}, f"returned a value of type dict for x of shape (chains, 4); {RETURN}"),
    "matrices flattened": (
        lambda x, rng: x.reshape(len(x), -1),
        {"start": np.zeros((2, 3))},
        f"returned shape (chains, 6) for x of shape (chains, 2, 3); {RETURN}{ONE_CHAIN}",
    ),
    "one matrix flattened": (
        lambda x, rng: x.ravel(),
        {"start": np.zeros((2, 3)), "batched": False},
        f"returned shape (6,) for x of shape (2, 3); {RETURN}",
    ),
    "unpacked": (unpacking, {}, f"in step(x, rng), x has shape (chains, 4).{ONE_CHAIN}"),
    "indexed": (lambda x, rng: np.array([x[1], x[0], x[2], x[3]]), {}, ONE_CHAIN),
    "a matrix from the left": (lambda x, rng: np.eye(4) @ x, {}, ONE_CHAIN),
    "a random coordinate": (
        scanning,
        {},
        f"this fails on x of shape (chains, 4).{ONE_CHAIN}",
    ),
    "a Gibbs sweep": (gibbs, {}, f"this fails on x of shape (chains, 4).{ONE_CHAIN}"),
    "data as an argument": (
        lambda x, rng, data, scale=1: x + data,
        {},
        "a step is given only (x, rng), so write lambda x, rng: step(x, rng, data=data).",
    ),
    "one draw for each of len(x)": (
        lambda x, rng: x + rng.normal(size=len(x)),
        {},
        "if the step takes one chain's state, give Chain batched=False, and otherwise make it run on several chains.",
    ),
    "not one chain": (
        lambda x, rng: x - x.mean(axis=1, keepdims=True),
        {"batched": False},
        "x has shape (4,). It runs on the states of several chains; if that is meant, leave out batched=False.",
    ),
    "broadcast": (
        lambda x, rng: x + rng.normal(size=3),
        {},
        "with shapes (chains,4) (3,); in step(x, rng), x has shape (chains, 4).",
    ),
    "assigned": (assigning, {}, "from shape (3,) into shape (chains,); in step(x, rng), x has shape (chains, 4)."),
    "a matrix too small": (
        lambda x, rng: x @ MATRIX,
        {},
        "different from 4); in step(x, rng), x has shape (chains, 4).",
    ),
    "arguments swapped": (lambda rng, x: walk(x, rng), {}, "in step(x, rng), x has shape (chains, 4)."),
    "np.random": (lambda x, rng: x + np.random.normal(size=x.shape), {}, "from rng, as in rng.normal(...)."),  # noqa: NPY002
    "random": (lambda x, rng: x + random.gauss(0, 1), {}, "from rng, as in rng.normal(...)."),
    "rng.randn": (lambda x, rng: x + rng.randn(4), {}, "rng is a NumPy Generator, so write rng.standard_normal."),
    "not simulated": (lambda x, rng: np.sinc(x), {}, "compute it outside the step."),
    "a row's name last": (lambda x, rng: fw.row(x, "drift"), {}, "give the name first, as in fw.row('drift', value)."),
    "output drops an axis": (
        walk,
        {"output": lambda draws: draws[0]},
        "output is given draws of shape (chains, draws, 4), and must keep their first two axes.",
    ),
    "output fails": (walk, {"output": lambda draws: draws @ MATRIX}, "and must keep their first two axes."),
}


def message_of(call):
    with pytest.raises(fw.InputError) as caught:
        call()
    message = str(caught.value)
    assert not re.search(r"\n|\(1,|, ?1\)|<simulated|size 1\b|coordinate \d", message)
    return message


@pytest.mark.parametrize("name", STEPS)
def test_a_mistake_in_a_step(name):
    step, options, ending = STEPS[name]
    message = message_of(lambda: fw.sample(fw.Chain(step, **{"start": START, **options}), steps=5))
    assert re.match(r"test_mistakes.py:\d+: ", message)
    assert message.endswith(ending)


def of_density(log_density):
    return fw.sample(fw.random_walk_metropolis(log_density, START, scale=1), steps=5)


CALLS = {
    "start is not finite: b is nan;": lambda: fw.Chain(walk, [0, np.nan], names=["a", "b"]),
    "start is not finite: x[1,0] is inf;": lambda: fw.Chain(walk, [[0, 0], [np.inf, 0]]),
    "all have one type": lambda: fw.Chain(walk, {"x": 0.0, "t": 0}),
    "names covers 2 coordinates, and a draw has 4": lambda: fw.Chain(walk, START, names=["a", "b"]),
    "names covers 1 coordinate, and": lambda: fw.Chain(walk, START, names=["a"]),
    "has no row 'drfit'; choose from 'elsewhere', 'Y', 'drift',": lambda: fw.sample(
        fw.Chain(lambda x, rng: fw.row("drift", x / 2), START), fw.Machine(rows={"drfit": "float16"})
    ),
    "log_density gave shape () for x of shape (chains, 4); return shape (chains,)": lambda: of_density(
        lambda x: -np.sum(x * x)
    ),
    "log_density gave shape (4,) for x of shape (chains, 4)": lambda: of_density(lambda x: -(x[0] ** 2) - x[1] ** 2),
    "; the function is given x of shape (chains, 4).": lambda: of_density(lambda x: -x @ x),
    "the coupling returned shape (chains,) for x of shape (chains, 4)": lambda: fw.couple(
        fw.Chain(walk, START, coupling=lambda x, x_hat, rng: x[:, 0])
    ),
    "in coupling(x, x_hat, rng), x has shape (chains, 4).": lambda: fw.couple(fw.Chain(walk, START, coupling=walk)),
}


@pytest.mark.parametrize("words", CALLS)
def test_a_mistake_in_a_call(words):
    message = message_of(CALLS[words])
    assert words in message
    assert "batched" not in message
    assert "library.py" not in message


@pytest.mark.parametrize("propose", [walk, lambda x, rng: x + rng.normal(size=x.shape[1:])])
def test_a_step_that_has_one_meaning_may_fail_on_several_chains(propose):
    def step(x, rng):
        y = propose(x, rng)
        return y if (y * y).sum(axis=-1) < 9 else x

    assert fw.sample(fw.Chain(step, START), steps=20, rng=0).acceptance > 0


def test_so_may_a_step_for_one_chain_that_is_wrapped_as_a_batch():
    chain = fw.Chain(lambda x, rng: (x[0] + rng.normal(size=3))[None], [1.0, 2.0, 3.0])
    assert fw.sample(chain, steps=20, rng=0).acceptance == 1


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "x[1,0]"),
        ({"names": {"mu": (), "theta": 3}}, "theta[1]"),
        ({"output": lambda draws: draws[..., 0], "names": ["a", "b"]}, "the state's x[1,0]"),
    ],
)
def test_a_stuck_coordinate_has_the_users_name(options, name):
    chain = fw.Chain(walk, [[0, 0], [1e6, 0]], **options)
    run = fw.sample(chain, fw.Machine(format="bfloat16"), steps=20, rng=0)
    assert run.stuck == (2,)
    assert run.notes[0].startswith(f"The chain is partly stuck: {name} never moves")


def test_a_step_that_reaches_the_built_in_names_runs():
    names = {"built in": __builtins__}
    chain = fw.Chain(lambda x, rng: names["built in"]["abs"](walk(x, rng)), START)
    assert (fw.sample(chain, steps=5, rng=0).draws >= 0).all()
