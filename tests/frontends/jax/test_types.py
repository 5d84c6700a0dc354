"""Named types, JAX's own conventions and unrounded constants. The oracle is JAX, one operation at a time."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from jax_runs import as_chain, flattened, results
from scipy.special import ndtri

import fixedwalk as fw
from fixedwalk.frontends.jax.float_types import device_conventions

FLOAT32 = fw.Machine(format="float32")
BF16, F16, F32 = jnp.bfloat16, jnp.float16, jnp.float32
VALUES = (np.random.default_rng(0).normal(size=40) * np.logspace(-9, 4, 40)).astype(np.float32)
DATA = np.random.default_rng(1).normal(size=40)


def simulated(function, x, machine=None):
    """Return a function's results on a machine, or on the ideal side."""
    return results(as_chain(function, x), machine)[0, : -np.size(x)]


def by_jax(function, x):
    with jax.disable_jit():
        return flattened(function(jnp.asarray(x)))


def carried_in_a_loop(x):
    def turn(carry, datum):
        narrow, wide = carry
        return (narrow * 0.9 + datum, wide + narrow), narrow / 3

    (narrow, wide), rows = lax.scan(turn, (jnp.full(40, 0.1, BF16), x), DATA[:5].astype(BF16))
    return [narrow.astype(x.dtype), wide, rows.astype(x.dtype)]


CASTS = {
    "there and back": lambda x: [x.astype(BF16).astype(x.dtype), x.astype(F16).astype(x.dtype)],
    "arithmetic": lambda x: ((x.astype(BF16) * 0.3 + 1) / x.astype(BF16)).astype(x.dtype) - x,
    "data": lambda x: x * jnp.asarray(DATA, x.dtype).astype(F16) + jnp.asarray(DATA, BF16),
    "dtype": lambda x: x + jnp.full(40, 0.1, F16) * jnp.arange(2040, 2080).astype(F16),
    "float8": lambda x: (x / 400).astype(jnp.float8_e4m3fn).astype(x.dtype),
    "choice": lambda x: jnp.where(x > 0, x.astype(F16), 0.1).astype(x.dtype),
    "branch": lambda x: lax.cond(x[0] > 0, lambda: jnp.full(40, 0.7, F16), lambda: x.astype(F16) / 7) * x,
    "loop": carried_in_a_loop,
    "while": lambda x: lax.while_loop(lambda c: c < 300, lambda c: c + 1.7, jnp.asarray(0.1, BF16)) + x,
    "reduce_precision": lambda x: [lax.reduce_precision(x, 8, 7), lax.reduce_precision(x, 5, 10)],
}


@pytest.mark.parametrize("name", CASTS)
def test_a_named_type_rounds_as_in_jax(name):
    assert simulated(CASTS[name], VALUES, FLOAT32).tolist() == by_jax(CASTS[name], VALUES).tolist()


def test_the_ideal_side_ignores_named_types():
    x = VALUES.astype(float)
    assert simulated(CASTS["arithmetic"], VALUES).tolist() == ((x * 0.3 + 1) / x - x).tolist()
    assert simulated(lambda x: x.astype(F16) * 1e-9, VALUES).tolist() == (x * 1e-9).tolist()
    assert simulated(lambda x: x * jnp.asarray(DATA, x.dtype).astype(F16), VALUES).tolist() == (x * DATA).tolist()


def test_a_row_or_a_line_overrides_a_named_type():
    function = CASTS["there and back"]
    for row in ("bfloat16", f"test_types.py:{function.__code__.co_firstlineno}"):
        machine = fw.Machine(format="float32", rows={row: "float32"})
        assert simulated(function, VALUES, machine)[:40].tolist() == VALUES.tolist()


def narrow_code(x):
    long = jnp.tile(abs(x), 2000)
    return [x * 0.3 + 1.7, jnp.sum(long / 2048), jnp.mean(long), jnp.var(x), x @ x, x * x * x * x * x]


@pytest.mark.parametrize("dtype", [BF16, F16])
@pytest.mark.parametrize("traced", ["narrow", "float32"])
def test_a_format_acts_as_the_code_written_in_it(dtype, traced):
    """The mean has more terms than float16's largest number, and the product of the small values is subnormal."""
    x = (DATA * np.logspace(-8.2, 1, 40)).astype(dtype)
    found = simulated(narrow_code, x if traced == "narrow" else x.astype(np.float32), fw.Machine(format=dtype))
    assert found.tolist() == by_jax(narrow_code, x).tolist()


def test_a_wide_machine_takes_the_place_of_a_narrow_state():
    x = DATA.astype(BF16)
    found = simulated(lambda x: x * 0.3 + 1.7, x, FLOAT32)
    assert found.tolist() == (x.astype(np.float32) * np.float32(0.3) + np.float32(1.7)).tolist()


def test_a_leaf_of_another_type_is_stored_in_that():
    def step(key, state):
        return {"x": state["x"] + 1, "t": state["t"] + 1}

    chain = fw.from_jax(step, {"x": jnp.full(2, 2047, F16), "t": F32(100_001)})
    assert fw.sample(chain, fw.Machine(format="float16"), steps=2, rng=0).draws[0, 1].tolist() == [100_003, 2048, 2048]


def test_a_state_has_the_type_that_its_step_returns():
    def step(key, x):
        return (x * 1.1 + x * 0.01).astype(F16)

    expected = jnp.asarray(DATA, F16)
    chain = fw.from_jax(step, expected.astype(F32))
    for _ in range(3):
        expected = step(None, expected)
    assert fw.sample(chain, FLOAT32, steps=3, rng=0).draws[0, -1].tolist() == flattened(expected).tolist()


def drawn(law, dtype, machine):
    chain = fw.from_jax(lambda key, x: law(key, x.shape, dtype).astype(x.dtype), jnp.zeros(4000))
    return np.unique(fw.sample(chain, machine, steps=10, rng=0).draws)


@pytest.mark.parametrize("dtype", [BF16, F16])
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.slow
def test_the_samplers_are_jaxs(dtype, named):
    """40,000 draws miss one of 1,024 values with a chance below 1e-13. JAX rounds its normal twice."""
    given = (dtype, FLOAT32) if named else (F32, fw.Machine(format=dtype))
    theirs = {
        law: np.unique(flattened(law(random.key(0), (40_000,), dtype))) for law in (random.uniform, random.normal)
    }
    assert drawn(random.uniform, *given).tolist() == theirs[random.uniform].tolist()
    np.testing.assert_allclose(drawn(random.normal, *given), theirs[random.normal], rtol=float(jnp.finfo(dtype).eps))


def test_a_normal_in_a_loop_is_jaxs_too():
    def step(key, x):
        return lax.map(lambda k: random.normal(random.fold_in(key, k)), jnp.arange(4000))

    draws = fw.sample(fw.from_jax(step, jnp.zeros(4000)), fw.Machine(format="bfloat16"), steps=1, rng=0).draws
    assert np.unique(draws).tolist() == ndtri((np.arange(128) + 0.25) / 128).astype(BF16).astype(float).tolist()


def test_a_machine_may_name_other_samplers_and_keep_subnormals():
    machine = fw.Machine(format="bfloat16", uniform="grid", subnormals="keep")
    assert len(drawn(random.uniform, F32, machine)) == 256
    tiny = [simulated(lambda x: x / 4, F32(2.0**-126), x)[0] for x in (machine, fw.Machine(format="bfloat16"))]
    assert tiny == [2.0**-128, 0]


MATRIX = np.random.default_rng(2).normal(size=(6, 40))


def product_of_rounded(dtype):
    return MATRIX.astype(dtype).astype(float) @ DATA.astype(dtype).astype(float)


@pytest.mark.parametrize(
    ("product", "matmul", "dtype"),
    [
        (lambda x: MATRIX @ x, "bfloat16", BF16),
        (lambda x: (MATRIX + 0 * x[0]) @ x, "tf32", F16),
        (lambda x: MATRIX @ x, None, F32),
        (lambda x: jnp.dot(MATRIX, x, precision="highest"), "tf32", F32),
        (lambda x: jnp.dot(MATRIX, x, precision="BF16_BF16_F32"), None, BF16),
        (lambda x: jnp.dot(MATRIX.astype(F16), x.astype(F16), preferred_element_type=F32), None, F16),
    ],
)
def test_the_operands_of_matrix_products(product, matmul, dtype):
    """For numbers of these sizes, TF32 is float16."""
    found = simulated(product, DATA.astype(np.float32), fw.Machine(format="float32", matmul=matmul))
    np.testing.assert_allclose(found, product_of_rounded(dtype), atol=3e-6)


@pytest.mark.parametrize(
    ("platform", "capability", "matmul", "flushes"),
    [
        ("cpu", "", "exact", True),
        ("gpu", "7.5", "exact", False),
        ("gpu", "12.0", "tf32", False),
        ("tpu", "", "bfloat16", True),
    ],
)
def test_the_defaults_follow_the_device(platform, capability, matmul, flushes, monkeypatch):
    device = types.SimpleNamespace(platform=platform, compute_capability=capability)
    monkeypatch.setattr(jax, "devices", lambda _: [device])
    assert (device_conventions().matmul_formats[0], device_conventions().flushes) == (matmul, flushes)
    found = simulated(lambda x: MATRIX @ x, DATA.astype(np.float32), FLOAT32)
    dtype = {"exact": F32, "tf32": F16, "bfloat16": BF16}[matmul]
    np.testing.assert_allclose(found, product_of_rounded(dtype), atol=3e-6)


def limits(x):
    info = jnp.finfo(x.dtype)
    inner = jax.jit(lambda x: jnp.clip(x, info.tiny, 1 - info.eps))
    return [inner(x * 0), inner(x), x * 0 - info.max, x * 0 + 2.0**-7, x * 0 + 10 * float(info.eps)]


@pytest.mark.parametrize("dtype", [BF16, F32])
def test_each_side_has_the_limits_of_its_own_type(dtype):
    def expected(info, eps):
        return [float(info.tiny), 1 - float(info.eps), -float(info.max), 2.0**-7, 10 * float(eps)]

    one = np.ones((), dtype)
    assert simulated(limits, one).tolist() == expected(np.finfo(float), np.finfo(float).eps)
    assert simulated(limits, one, fw.Machine(format=dtype)).tolist() == by_jax(limits, one).tolist()
    assert simulated(limits, one, fw.Machine(format="float16")).tolist() == expected(
        np.finfo(F16), jnp.finfo(dtype).eps
    )
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.slow
def test_jaxs_laws_stay_within_their_limits(name):
    def step(key, x):
        laws = (
            random.gumbel,
            random.laplace,
            random.logistic,
            lambda key, shape: 1 / random.truncated_normal(key, 0, 1e-2, shape),
        )
        return jnp.stack([law(key, (2000,)) for law in laws])

    assert np.isfinite(
        fw.sample(fw.from_jax(step, jnp.zeros((4, 2000))), fw.Machine(format=name), steps=5, rng=0).draws
    ).all()


def test_numpy_data_reach_the_ideal_side_unrounded_and_leave_no_trace_in_jax():
    first, second = DATA + 1, DATA + 2
    used_before, used_after = jax.jit(lambda x: x * first), jax.jit(lambda x: x * second)
    used_before(VALUES)
    found = simulated(lambda x: used_before(x) + used_after(x), VALUES)
    assert found.tolist() == (VALUES * first + VALUES * second).tolist()
    assert jax.jit(lambda x: x * second)(VALUES).dtype == F32


SHIFT = 1.0


def shifted(key, x):
    return x + SHIFT


def test_a_chain_follows_changed_globals(monkeypatch):
    chain = fw.from_jax(shifted, 0.0)
    assert fw.sample(chain, FLOAT32, steps=2, rng=0).draws.ravel().tolist() == [1, 2]
    monkeypatch.setitem(globals(), "SHIFT", np.array(3.0))
    assert fw.sample(chain, FLOAT32, steps=2, rng=0).draws.ravel().tolist() == [3, 6]
    SHIFT[()] = 4
    assert fw.sample(chain, FLOAT32, steps=2, rng=0).draws.ravel().tolist() == [4, 8]


def test_a_chain_keeps_the_settings_under_which_it_was_made():
    with jax.enable_x64(True):
        chain = fw.from_jax(lambda key, x: x + x.astype(F32), jnp.float64(0.1))
    assert fw.sample(chain, fw.Machine(format="float64"), steps=1, rng=0).draws.item() == 0.1 + float(np.float32(0.1))
