"""Bit for bit: against NumPy's own small types, and the kernel against gmpy2, which shares no loop with it."""

import functools

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax_runs import SAMPLERS, as_chain, results, stretch

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.carriers.compiled import DOUBLE
from fixedwalk.arithmetic.carriers.gmp import WideCarrier

TYPES = {"float64": np.float64, "float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def _turn(x, p, half):
    p = p - half * x / (x * x + half)
    return x + p * half, p


def _pairwise(terms):
    while len(terms) > 1:
        even = len(terms) // 2 * 2
        terms = np.concatenate([terms[:even:2] + terms[1:even:2], terms[even:]])
    return terms[0]


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("shape", [(), (5,), (37,)])
def test_a_loop_rounds_as_the_type_does(name, shape):
    x, p = np.random.default_rng(1).normal(size=(2, *shape)).astype(TYPES[name])
    operands = np.asarray(x, float), np.asarray(p, float)
    chain = as_chain(lambda x, p: lax.fori_loop(0, 50, lambda _, carry: _turn(*carry, 0.5), (x, p)), *operands)
    for _ in range(50):
        x, p = _turn(x, p, TYPES[name](0.5))
    expected = np.array([x, p], float).ravel()
    assert results(chain, fw.Machine(format=name))[0, : len(expected)].tolist() == expected.tolist()


@pytest.mark.parametrize("name", TYPES)
def test_sums_go_pairwise_in_at_least_float32(name):
    values = np.random.default_rng(2).normal(size=(300, 19)).astype(TYPES[name])
    counts = [2, 3, 7, 16, 17, 31, 32, 33, 49, 80, 113, 300]

    def sums(x):
        return [[x[:n, 0].sum(), x[:n, 0] @ x[:n, 1], x[:n].sum(axis=0), x[:n, 2] @ x[:n]] for n in counts]

    wide = values.astype(np.promote_types(values.dtype, np.float32))
    parts = [[x[:, :1], x[:, :1] * x[:, 1:2], x, x[:, 2:3] * x] for x in (wide[:n] for n in counts)]
    expected = (
        np.concatenate([_pairwise(terms) for group in parts for terms in group]).astype(values.dtype).astype(float)
    )
    found = results(as_chain(sums, values.astype(float)), fw.Machine(format=name))[0, : len(expected)]
    assert found.tolist() == expected.tolist()


def test_the_machine_may_give_another_order():
    chain = as_chain(jnp.sum, np.ones(1024))

    def total(**options):
        return fw.sample(chain, fw.Machine(format="bfloat16", **options), steps=1, rng=0).draws[0, 0, 0]

    assert (total(), total(accumulator="bfloat16")) == (1024, 1024)
    assert total(accumulator="bfloat16", summation="sequential") == 256


def test_a_scatter_adds_from_left_to_right_as_xla_does():
    def add(x):
        return jnp.zeros(2, x.dtype).at[np.arange(1024) // 1000].add(x)

    assert results(as_chain(add, np.ones(1024)), fw.Machine(format="bfloat16"))[0, :2].tolist() == [256, 24]


def test_a_counter_is_exact_beside_real_numbers():
    chain = fw.from_jax(lambda key, state: (state[0] + 1, jax.random.normal(key)), (100_001, 0.0))
    draws = fw.sample(chain, fw.Machine(format="float16"), steps=5, rng=0).draws
    assert draws[0, :, 0].tolist() == list(range(100_002, 100_007))


def test_stochastic_rounding_is_fresh_in_every_turn():
    """Each of 1,024 turns adds one step with chance ⅛. Reused words would give 0 or 1,024 steps. False alarms: 1e-6."""
    machine = fw.Machine(format=fw.FloatFormat(8, 9), rounding="stochastic")
    chain = as_chain(lambda x: lax.fori_loop(0, 1024, lambda _, x: x + 0.125, x), 512.0)
    steps = results(chain, machine, chains=200)[:, 0] - 512
    assert abs(steps.mean() - 128) < 4
    assert 7.5 < steps.std() < 14


@functools.cache
def _nuts():
    return SAMPLERS["nuts"]()


@pytest.mark.parametrize(
    "options",
    [
        {"format": "bfloat16"},
        {"format": "float16", "rounding": "stochastic", "uniform": "exact"},
        {"format": "float16", "subnormals": "flush", "fused": True},
        {"format": "bfloat16", "accumulator": "float32", "uniform": "midpoints"},
        {"format": "float32", "rounding": "down", "normal": "box-muller", "uniform": "modulo"},
        {"format": "float64"},
        {"format": "Q12.12"},
    ],
    ids=str,
)
def test_nuts_has_the_same_bits_in_every_carrier(options):
    machine = fw.Machine(**options)
    kernel, wide = (stretch(_nuts(), machine, *carrier, steps=3, events=True) for carrier in ([], [WideCarrier(128)]))
    assert kernel.moves > 0
    assert kernel.kept.tolist() == approximate(wide.kept).tolist()
    assert kernel.overflows == wide.overflows
    for event, digests in kernel.outcome.digests.items():
        assert digests.tolist() == wide.outcome.digests[event].tolist()
        assert kernel.outcome.turns[event].tolist() == wide.outcome.turns[event].tolist()


def test_the_ideal_side_is_the_same_in_two_words():
    one, two = (approximate(stretch(_nuts(), None, *carrier, steps=5).kept) for carrier in ([], [DOUBLE]))
    np.testing.assert_allclose(one, two, rtol=1e-10)
