"""The machine's format takes the place of the state's floating type, and every other type that a step names rounds."""

import math

import numpy as np
import pytest

import fixedwalk as fw

HALF, SINGLE = np.linspace(0.1, 0.9, 4).astype(np.float16), np.linspace(0.1, 0.9, 4).astype(np.float32)
DOUBLE = np.linspace(0.1, 0.9, 4)


class Given:
    """Hands a step on plain NumPy the draws that the machine took."""

    def __init__(self, normals):
        self.normals = normals

    def standard_normal(self, size=None, dtype=np.float64):
        return self.normals.astype(dtype) if size else float(self.normals[0])


def into_a_buffer(x, rng):
    buffer = np.zeros(4, np.float16)
    buffer[1:] = x[1:] / 3
    buffer[0] = 0.1
    buffer += rng.standard_normal(4) / 7
    return (x / 2 + buffer).astype(x.dtype)


def under_a_mask(x, rng):
    y = (x / 3).astype(np.float32)
    y[x > 0] *= DOUBLE[1]
    y[x < 0] = (x / 7)[x < 0]
    return (y + rng.standard_normal(4)).astype(x.dtype)


def by_its_type(x, rng):
    scale = 0.3 if x.dtype == np.float32 else 0.6
    return x * scale + np.finfo(x.dtype).eps * 100 + np.finfo(np.float16).tiny + rng.standard_normal(4).astype(x.dtype)


STEPS = {
    "a cast of the result": lambda x, rng: (x - 0.1 * (x - 10) + 0.13 * rng.standard_normal(4)).astype(np.float16),
    "a cast inside": lambda x, rng: (x.astype(np.float16) / 3 * 1.1 + rng.standard_normal(4)).astype(x.dtype),
    "a wider part": lambda x, rng: (np.sqrt(abs(x.astype(float) / 3)) - rng.standard_normal(4)).astype(x.dtype),
    "dtype=": lambda x, rng: np.divide(x, 3, dtype=np.float32) + rng.standard_normal(4, dtype=np.float32) * 0.3,
    "a scalar type": lambda x, rng: np.float32(x) * np.float16(0.3) + np.float32(rng.standard_normal(4)) / 3,
    "data of each type": lambda x, rng: (x * HALF + x / 5 * SINGLE - DOUBLE * rng.standard_normal(4)).astype(x.dtype),
    "Python's numbers": lambda x, rng: x / 3 + math.sqrt(abs(float(x[0]) / 7)) * rng.standard_normal(),
    "integers": lambda x, rng: x / 3 + (x > 0).astype(np.int8) / np.float16(3) + rng.standard_normal(),
    "a choice": lambda x, rng: np.where(x > 0, x.astype(np.float16), 0.1) / 3 + rng.standard_normal(),
    "a buffer": into_a_buffer,
    "a mask": under_a_mask,
    "the state's own type": by_its_type,
}
ONE_DRAW = ("Python's numbers", "integers", "a choice")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("name", STEPS)
def test_on_its_own_type_a_step_is_numpys_bit_for_bit(name, dtype):
    step, start = STEPS[name], np.array([0.75, -1.5, 2.5, 300], dtype)
    x = step(start, np.random.default_rng(0))
    machine = fw.Machine(format=np.promote_types(dtype, x.dtype).name)
    states, expected = [], []
    normals = np.random.default_rng(1).standard_normal((30, 1 if name in ONE_DRAW else 4))
    for draws in normals:
        states.append(x)
        expected.append(x := step(x, Given(draws)))
    found = fw.step(fw.Chain(step, start, batched=False), machine, x=np.array(states), normals=normals)
    assert found.Y.tolist() == np.array(expected).tolist()


def test_a_cast_that_spoils_a_chain_is_harmful():
    """In a plain loop the spread is 1.3, against 0.30 with no cast."""

    def step(x, rng):
        return x - 0.1 * (x - 1000) + 0.13 * rng.standard_normal(x.shape)

    machine = fw.Machine(format="float32")
    assert (
        fw.bias(fw.Chain(lambda x, rng: step(x, rng).astype(np.float16), [1000.0]), machine, rng=0).verdict == "harmful"
    )
    assert fw.bias(fw.Chain(step, [1000.0]), machine, rng=0).verdict == "enough"


def test_the_machine_replaces_the_type_of_a_narrow_state():
    chain = fw.Chain(lambda x, rng: x / 3 + np.finfo(x.dtype).eps, np.ones(1, np.float16))
    assert fw.sample(chain, fw.Machine(format="float64"), steps=1).draws.item() == 1 / 3 + 2**-52
    assert fw.sample(chain, fw.Machine(format="float32"), steps=1).draws.item() == np.float32(1) / 3 + 2**-23


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.sum(),
        lambda a: a.mean(),
        lambda a: a[:, 0] @ a[:, 1],
        lambda a: a.sum(axis=0)[0],
        lambda a: a.T.sum(axis=1)[0],
        lambda a: a[:, :1].sum(axis=0)[0],
    ],
)
def test_a_sum_of_float16_has_a_wider_total_where_numpys_has(function):
    def step(x, rng):
        return x * 0 + function(np.full((5000, 2), x[0]).astype(np.float16))

    found = fw.sample(fw.Chain(step, [1.0], batched=False), fw.Machine(format="float64"), steps=1)
    assert found.draws.item() == step(np.ones(1), None).item()


@pytest.mark.parametrize(
    ("function", "rounded"),
    [
        (lambda x: (np.eye(2) @ x)[0], True),
        (lambda x: np.einsum("ij,j", np.eye(2), x)[0], True),
        (lambda x: np.tensordot(x, np.eye(2), 1)[0], True),
        (lambda x: x @ np.array([1.0, 0]), False),
        (lambda x: np.linalg.solve(np.array([[1.0, -1], [0, 1]]), x)[0] / 2, False),
    ],
)
def test_matmul_rounds_the_operands_of_products_with_a_matrix(function, rounded):
    chain = fw.Chain(lambda x, rng: np.full(2, function(x)), [1.001, 1.001], batched=False)
    found = fw.sample(chain, fw.Machine(format="float64", matmul="bfloat16"), steps=1).draws[0, 0, 0]
    assert found == (1.0 if rounded else 1.001)


@pytest.mark.slow
def test_a_long_float32_sum_is_as_good_as_numpys():
    """From left to right, these terms add up to 1% too much."""
    terms = np.full(10**6, 0.1, np.float32)
    chain = fw.Chain(lambda x, rng: np.sum(terms + 0 * x), np.float32(0), batched=False)
    totals = [
        fw.sample(chain, fw.Machine(format="float32", summation=x), steps=1).draws.item() for x in (None, "sequential")
    ]
    assert totals == [pytest.approx(float(terms.sum()), 1e-6), float(terms.cumsum()[-1])]
