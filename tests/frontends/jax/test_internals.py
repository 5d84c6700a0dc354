"""What the front end assumes of JAX and NumPyro beyond their documented interfaces. A new release must pass these."""

import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from jax import lax, random
from jax.extend.core import jaxprs_in_params
from numpyro.infer import HMC, MCMC

import fixedwalk
from fixedwalk.frontends.jax import internals
from fixedwalk.frontends.jax.internals import function_called, jaxpr_of

KEY = random.key(0)


def equations(function, *operands):
    """Return a function's equations, with those of all that it calls."""
    found = list(jaxpr_of(function, *operands).eqns)
    for equation in found:
        found += [inner for jaxpr in jaxprs_in_params(equation.params) for inner in jaxpr.eqns]
    return found


def named(primitive, function, *operands):
    return [x for x in equations(function, *operands) if x.primitive.name == primitive]


def test_no_other_file_imports_a_private_module():
    files = Path(fixedwalk.__file__).parent.rglob("*.py")
    assert [file.name for file in files if re.search(r"jax[./]_src", file.read_text())] == ["internals.py"]


def test_a_normal_calls_a_uniform_which_subtracts_one_from_raw_bits():
    calls = {function_called(x): x for x in equations(jax.jit(random.normal), KEY)}
    normal, uniform = calls["random.normal"], calls["random.uniform"]
    assert (len(normal.invars), len(uniform.invars)) == (1, 3)
    assert uniform in normal.params["jaxpr"].eqns
    jaxpr = uniform.params["jaxpr"]
    (maker,) = [x for x in jaxpr.eqns if x.outvars[0] is internals.unit_uniforms(jaxpr)]
    assert maker.invars[1].val == 1


def test_a_function_of_the_users_is_not_taken_for_one_of_jax():
    def _uniform(key):
        return random.bits(key)

    assert {function_called(x) for x in equations(jax.jit(_uniform), KEY)} == {None}


@pytest.mark.slow
def test_splitting_is_folding_in_and_a_normal_is_a_quantile():
    assert random.split(KEY, 5)[3] == random.fold_in(KEY, 3)
    quantiles = jax.scipy.special.ndtri(random.uniform(KEY, (9,)))
    np.testing.assert_allclose(random.normal(KEY, (20,))[:9], quantiles, atol=1e-5)


def test_frames_end_at_the_traced_function_and_gradients_keep_them():
    def function(x):
        with jax.named_scope("ours"):
            return jnp.sin(x), sys._getframe().f_lineno

    last = named("mul", jax.grad(function, has_aux=True), 1.0)[-1]
    frames = [(code, offset) for code, offset in internals.frames_of(last) if code.co_filename == __file__]
    assert [internals.line_number(last, *frame) for frame in frames] == [function(1.0)[1]]
    assert {"transpose", "ours"} <= set(internals.scopes_of(last))


def test_the_functions_that_depend_on_a_format_are_known_by_their_frames():
    special = jax.scipy.special
    for function in (special.ndtr, special.ndtri, special.erfc, lambda x: special.betaln(x, x)):
        assert all(map(internals.in_special_function, named("bitcast_convert_type", jax.grad(function), 0.5)))
    assert not any(map(internals.in_special_function, equations(jnp.frexp, 0.5)))
    ends = named("nextafter", lambda key: random.truncated_normal(key, 0, 1), KEY)
    assert [internals.in_truncated_normal(x) for x in ends] == [True, True]


def test_the_operands_of_a_scan():
    def function(constant, rows):
        return lax.scan(lambda carry, row: ((carry[1] * constant, carry[0] + row), None), (1.0, 2.0), rows)

    (scan,) = named("scan", function, 1.0, np.ones(4))
    assert internals.scan_counts(scan.params) == (1, 2)


@pytest.mark.parametrize(
    ("primitive", "function"),
    [
        ("lu", lambda: lax.linalg.lu(jnp.array([[1.0, 2], [3, 4]]))),
        ("random_gamma", lambda: random.loggamma(KEY, jnp.array([0.5, 3.0]))),
        ("random_poisson", lambda: random.poisson(KEY, jnp.array([0.5, 30.0]))),
    ],
)
@pytest.mark.slow
def test_a_definition_computes_its_primitive(primitive, function):
    found = named(primitive, function)
    assert found or (primitive == "random_poisson" and jax.__version_info__ < (0, 12))
    for equation in found:
        *keys, last = (variable.aval for variable in equation.invars)
        operands = [KEY] * len(keys) + [jnp.linspace(0.5, 30, last.size).reshape(last.shape)]
        ours = jax.jit(internals.definition_of(equation))(*operands)
        theirs = equation.primitive.bind(*operands, **equation.params)
        for own, other in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
            np.testing.assert_allclose(own, other, rtol=1e-5)


def test_a_trace_can_keep_a_number_apart_from_its_cast():
    with internals.casts_unfolded():
        (cast,) = named("convert_element_type", lambda x: jnp.asarray(0.999).astype(x.dtype), jnp.bfloat16(1))
    assert cast.invars[0].val == pytest.approx(0.999)


def test_a_float64_trace_gets_its_own_copy_of_an_array():
    data = np.array([0.1, 0.2])
    narrow = jaxpr_of(lambda x: x * data, 1.0)
    with jax.enable_x64(), internals.arrays_read_afresh():
        wide = jaxpr_of(lambda x: x * data, 1.0)
    assert [x.consts[0].dtype for x in (narrow, wide)] == [np.float32, np.float64]


@pytest.mark.slow
def test_what_a_numpyro_run_remembers():
    def model(centre, *, scale):
        numpyro.sample("x", numpyro.distributions.Normal(centre, scale))

    mcmc = MCMC(HMC(model), num_warmup=0, num_samples=1, progress_bar=False)
    assert mcmc.sampler._sample_fn is None
    mcmc.run(KEY, 1.0, scale=2.0)
    assert (mcmc._args, mcmc._kwargs) == ((1.0,), {"scale": 2.0})
    assert callable(mcmc.sampler._sample_fn)
    assert HMC(potential_fn=abs)._potential_fn is abs
