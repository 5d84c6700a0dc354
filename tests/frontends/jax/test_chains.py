"""States, lines, refusals, and JAX chains at the command line and in sweeps."""

import inspect
import json
import subprocess
import sys
import types
from typing import NamedTuple

import blackjax
import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax import lax, random
from jax_runs import as_chain, results
from numpyro.infer import HMC, MCMC, NUTS

import fixedwalk as fw
from fixedwalk.backends import by_arrays
from fixedwalk.support.errors import StepError

FLOAT32 = fw.Machine(format="float32")


def line(function, offset):
    """Return the name of a line of a function, counted from its ``def``."""
    return f"test_chains.py:{inspect.getsourcelines(function)[1] + offset}"


def drift(key, x):
    return 0.5 * x + random.normal(key, jnp.shape(x))


class State(NamedTuple):
    position: dict
    scale: float
    visits: int


def test_a_state_keeps_only_what_changes_and_matters():
    def step(key, state):
        position = jax.tree.map(lambda x: state.scale * drift(key, x), state.position)
        return State(position, state.scale, state.visits + 1), {
            "unused": jnp.linalg.eigvalsh(jnp.eye(2) * position["a"])
        }

    chain = fw.from_jax(step, State({"a": 0.0, "layer": {"w": np.zeros((2, 3))}}, 0.5, 0))
    assert (chain.dimension, dict(chain.names)) == (7, {"a": (), "layer.w": (2, 3)})


def test_position_chooses_the_draws():
    def step(key, state):
        return state._replace(position={"a": drift(key, state.position["a"])}, visits=state.visits + 1)

    state = State({"a": 0.0}, 0.5, 0)
    plain, visits, grown = (
        fw.sample(fw.from_jax(step, state, position=position), FLOAT32, steps=4, rng=0).draws.ravel()
        for position in (None, "visits", lambda state: jnp.exp(state.position["a"]))
    )
    assert visits.tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(grown, np.exp(plain), rtol=1e-14)


def test_a_loop_updates_an_array_in_place():
    """Copying the array in each of its turns would take 10¹¹ moves."""
    count = 300_000
    chain = as_chain(lambda x: lax.scan(lambda c, _: (c + 1, c), x, length=count)[1][::100_000], 1.0)
    assert results(chain)[0, :3].tolist() == [1, 100_001, 200_001]


def offset_density(x):
    shifted = x + 1000.0
    back = shifted - 1000.0
    return -0.5 * jnp.sum(back * back)


def test_rows_are_the_users_lines_gradients_included():
    kernel = blackjax.mala(offset_density, 0.3)
    chain = fw.from_jax(kernel.step, kernel.init(jnp.zeros(3)))
    lines = [line(offset_density, k) for k in (1, 2, 3)]

    def errors(**rows):
        return fw.trace(chain, fw.Machine(format="float16", rows=rows), trials=50, warmup=5, rng=0).rows

    narrow, mended = errors(), errors(**dict.fromkeys(lines[:2], "float32"))
    assert set(lines) < set(narrow)
    assert any(row.startswith("diffusions.py:") for row in narrow)
    # The position moves by the gradient, so it is mended only if that belongs to the same lines.
    assert narrow["Y"].median > 20 * mended["Y"].median


def schools(sigma, y):
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("schools", 3):
        z = numpyro.sample("z", dist.Normal(0, 1))
        theta = numpyro.deterministic("theta", tau * z)
        numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


DATA = np.array([15.0, 10, 16]), np.array([28.0, 8, -3])


@pytest.fixture(scope="module")
def mcmc():
    kernel = HMC(schools, trajectory_length=1.0)
    run = MCMC(kernel, num_warmup=50, num_samples=1, num_chains=2, chain_method="vectorized", progress_bar=False)
    run.run(random.key(0), *DATA)
    return run


@pytest.mark.slow
def test_numpyro_draws_are_the_models_variables_and_its_sites_are_rows(mcmc):
    chain = fw.from_numpyro(mcmc, *DATA)
    assert dict(chain.names) == {"tau": (), "theta": (3,), "z": (3,)}
    draws = fw.sample(chain, FLOAT32, steps=200, rng=0).draws[0]
    assert (draws[:, 0] > 0).all()
    np.testing.assert_allclose(draws[:, 1:4], draws[:, :1] * draws[:, 4:], rtol=1e-14)
    rows = fw.trace(chain, FLOAT32, trials=20, warmup=2, rng=0).rows
    assert {line(schools, k) for k in (1, 3, 4, 5)} < set(rows)


def test_numpyro_refusals(mcmc):
    with pytest.raises(fw.InputError, match="not those of the MCMC's last run"):
        fw.from_numpyro(mcmc, DATA[0], DATA[1] + 1)
    with pytest.raises(fw.InputError, match="give the model's arguments, or run the MCMC first"):
        fw.from_numpyro(MCMC(NUTS(schools), num_warmup=1, num_samples=1))
    with pytest.raises(fw.InputError, match=r"is no numpyro\.infer\.MCMC"):
        fw.from_numpyro(schools)


def test_a_key_in_the_state_is_each_chains_own_unless_it_never_changes():
    def step(_, state):
        moving, own = random.split(state["moving"])
        return {**state, "moving": moving, "x": jnp.stack([random.normal(own), random.normal(state["fixed"])])}

    chain = fw.from_jax(step, {"x": np.zeros(2), "moving": random.key(0), "fixed": random.key(1)})
    draws = fw.sample(chain, FLOAT32, steps=5, chains=4, rng=0).draws
    assert len(np.unique(draws[..., 0])) == 20
    assert np.unique(draws[..., 1]).tolist() == [random.normal(random.key(1))]


def test_a_raw_key_in_the_state_is_each_chains_own():
    def step(_, state):
        moving, own = random.split(state["key"])
        return {"key": moving, "x": random.normal(own), "pair": state["pair"] + 1}

    raw, typed = (
        fw.sample(fw.from_jax(step, state), FLOAT32, steps=5, chains=4, rng=0).draws
        for state in (
            {"key": make(0), "x": 0.0, "pair": np.zeros(2, np.uint32)} for make in (random.PRNGKey, random.key)
        )
    )
    assert len(np.unique(raw[..., 2])) == 20
    np.testing.assert_array_equal(raw, typed)


def folding_in_a_count(_, state):
    return state[0] + 1, drift(random.fold_in(random.key(0), state[0]), state[1])


def test_draws_that_all_chains_would_share_are_refused():
    with pytest.raises(fw.InputError, match=rf"^{line(drift, 1)}: the key of this draw varies only with state\[0\]"):
        fw.from_jax(folding_in_a_count, (0, 0.0)).front_end()

    def with_a_random_seed(key, state):
        return random.randint(key, (), 0, 2**30), folding_in_a_count(key, state)[1]

    draws = fw.sample(fw.from_jax(with_a_random_seed, (0, 0.0)), FLOAT32, steps=2, chains=4, rng=0).draws
    assert len(np.unique(draws[:, 1, 1])) == 4


def sometimes_splitting(_, state):
    x, key = state
    return drift(key, x), lax.cond(x > 0, lambda: random.split(key)[0], lambda: key)


def raw_bits(key, x):
    return lax.bitcast_convert_type(random.bits(key) >> 9 | 0x3F800000, jnp.float32) - 1


def callback(key, x):
    return jax.pure_callback(np.sin, jax.ShapeDtypeStruct((), jnp.float32), x)


def printing(key, x):
    return [jax.debug.print("{}", x), x + 1][1]


def unknown(key, x):
    return jax.scipy.special.i0e(x)


def complex_numbers(key, x):
    return jnp.exp(1j * x).real


def other_generator(key, x):
    return x + random.normal(random.key(0, impl="rbg"))


def untraceable(key, x):
    return x if x > 0 else -x


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (raw_bits, "a real number is made from raw bits"),
        (callback, "pure_callback calls out of JAX"),
        (printing, "debug_print calls out of JAX"),
        (unknown, "JAX's bessel_i0e is not simulated"),
        (complex_numbers, "complex numbers are not simulated"),
        (other_generator, "a constant key<rbg> is not simulated"),
        (untraceable, "TracerBoolConversionError"),
    ],
)
def test_refusals_name_the_line(step, words):
    with pytest.raises(fw.InputError, match=f"^{line(step, 1)}: {words}"):
        fw.from_jax(step, 0.5).front_end()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fw.from_jax(3, 0.0), "step=3 is no function"),
        (lambda: fw.from_jax(drift, 0.0, position=3), "position=3 is no function"),
        (lambda: fw.from_jax(drift, 0.0, position="x"), "has no attribute 'x'|attribute x"),
        (lambda: fw.from_jax(drift, {"x": "a"}), r"state\['x'\]='a' is no array"),
        (lambda: fw.from_jax(drift, 0.0, position=lambda x: {"a.b": x, "a": {"b": x}}), "both called a.b"),
        (lambda: fw.from_jax(drift, np.inf), "state=inf is not finite"),
        (lambda: fw.from_jax(drift, 0), "turns state from .*int32.* into .*float32"),
        (lambda: fw.from_jax(lambda key, x: [x, x, x], 0.0), "return the next state"),
        (lambda: fw.from_jax(sometimes_splitting, (0.0, random.key(0))), r"state\[1\] is a random key that not every"),
        (lambda: fw.from_jax(lambda key, state: state, ()), "no draw depends on the state"),
    ],
)
def test_invalid_calls(call, words):
    with pytest.raises(fw.InputError, match=words):
        call().front_end()


def late(key, count):
    return lax.cond(count < 500, lambda: count + 1, lambda: jax.scipy.special.i0e(count))


def test_an_unknown_primitive_fails_only_when_it_is_reached():
    chain = fw.from_jax(late, 0.0)
    assert fw.sample(chain, FLOAT32, steps=500, rng=0).draws[0, -1, 0] == 500
    with pytest.raises(StepError, match=f"^{line(late, 1)}: JAX's bessel_i0e"):
        fw.sample(chain, FLOAT32, steps=501, rng=0)


def counting(key, x):
    return lax.while_loop(lambda total: total < 300, lambda total: total + 1, x - x) + random.normal(key)


def test_a_loop_that_never_ends_on_the_machine_is_stopped():
    with pytest.raises(StepError, match=f"^{line(counting, 1)}: this loop has turned over {by_arrays.MOST_TURNS:,}"):
        fw.sample(fw.from_jax(counting, 0.0), fw.Machine(format="bfloat16"), steps=1, rng=0)


@pytest.mark.slow
def test_a_chain_runs_where_jax_is_never_imported(mcmc, tmp_path):
    chain = fw.from_numpyro(mcmc)
    (tmp_path / "chain").write_bytes(cloudpickle.dumps(chain))
    code = """if True:
        import pickle, sys, fixedwalk as fw
        fw.from_jax, fw.from_numpyro
        chain = pickle.load(open(sys.argv[1], "rb"))
        print(fw.sample(chain, fw.Machine(format="float32"), steps=9, rng=0).draws.tolist())
        assert "jax" not in sys.modules
    """
    printed = subprocess.run([sys.executable, "-c", code, tmp_path / "chain"], capture_output=True, check=True).stdout
    assert json.loads(printed) == fw.sample(chain, FLOAT32, steps=9, rng=0).draws.tolist()


MODEL = """
import blackjax, jax.numpy as jnp, fixedwalk as fw
kernel = blackjax.mala(lambda x: -0.5 * jnp.sum(x * x), 0.5)
maker = lambda n: fw.from_jax(kernel.step, kernel.init(jnp.zeros(n)))
chain = maker(2)
"""


@pytest.mark.parametrize(
    "command",
    [
        "sample --format float16 --steps 20",
        "trace --format float16 --trials 20",
        "couple --format float16 --steps 5 --chains 10",
        "bias --format float32 --steps 20 --warmup 5",
        "blame --format float32 --steps 20 --warmup 5",
        "bits --steps 5 --epsilon 0.2",
        "sweep --dims 1,2 --steps 5 --epsilon 0.2 --workers 1",
    ],
)
def test_commands(command, cli, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    sweeping = command.startswith("sweep")
    outcome = cli(*command.split(), "--chain", f"{tmp_path / 'model.py'}:{'maker' if sweeping else 'chain'}", "--json")
    assert (outcome.status, outcome.err) == (0, "")
    assert '"mala"' in outcome.out or (sweeping and outcome.out.count('"measured"') >= 2)


def test_a_command_takes_an_mcmc_but_no_start(mcmc, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "their_model", types.SimpleNamespace(mcmc=mcmc))
    assert "theta[0]" in cli("sample", "--chain", "their_model:mcmc", "--format", "float16", "--steps", 5).out
    assert "whose state is JAX's" in cli("sample", "--chain", "their_model:mcmc", "--start", 1).err


def test_blame_names_the_line_that_cancels():
    kernel = blackjax.mala(offset_density, 0.3)
    chain = fw.from_jax(kernel.step, kernel.init(jnp.zeros(1)))
    found = fw.blame(chain, fw.Machine(format="bfloat16"), warmup=10, steps=20, rng=0)
    assert line(offset_density, 1) in found.parts


@pytest.mark.slow
def test_a_sweep_sends_a_chain_to_workers_and_resumes_only_with_the_same_one(tmp_path):
    def swept(step_size, **options):
        kernel = blackjax.mala(offset_density, step_size)
        chain = fw.from_jax(kernel.step, kernel.init(jnp.zeros(2)))
        grid = {"walk": chain, "format": ["float16", "float32"], "steps": 5, "chains": 20}
        return [record["acceptance"] for record in fw.sweep(fw.couple, grid, **options).records]

    out = tmp_path / "sweep.jsonl"
    assert swept(0.3, workers=2, out=out) == swept(0.3, workers=1) == swept(0.3, workers=1, out=out, resume=True)
    with pytest.raises(fw.InputError, match="force_resume"):
        swept(0.4, workers=1, out=out, resume=True)
