"""What the front end assumes of JAX beyond its documented interface. A new release of JAX must pass these."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import random

from fixedwalk.frontends.jax.internals import frames_of, gamma_in_jax, line_number, lu_in_jax, scopes_of

KEY = random.key(0)


def _only_call(jaxpr):
    (equation,) = [x for x in jaxpr.eqns if x.primitive.name == "jit"]
    return equation.params["name"], equation.params["jaxpr"].jaxpr


def test_a_normal_is_a_call_named_normal_real():
    _, outer = _only_call(jax.make_jaxpr(random.normal)(KEY))
    name, inner = _only_call(outer)
    assert (name, len(inner.invars)) == ("_normal_real", 1)
    assert "/jax/_src/" in inner.debug_info.func_src_info.replace("\\", "/")


def test_a_uniform_subtracts_one_from_raw_bits():
    name, jaxpr = _only_call(jax.make_jaxpr(random.uniform)(KEY))
    primitives = [x.primitive.name for x in jaxpr.eqns]
    assert (name, len(jaxpr.invars)) == ("_uniform", 3)
    assert jaxpr.eqns[primitives.index("bitcast_convert_type") + 1].invars[1].val == 1


def test_splitting_is_folding_in_and_a_normal_is_a_quantile():
    assert random.split(KEY, 5)[3] == random.fold_in(KEY, 3)
    quantiles = jax.scipy.special.ndtri(random.uniform(KEY, (9,)))
    np.testing.assert_allclose(random.normal(KEY, (20,))[:9], quantiles, atol=1e-5)


def test_frames_end_at_the_traced_function_and_gradients_keep_them():
    def function(x):
        with jax.named_scope("ours"):
            return jnp.sin(x), sys._getframe().f_lineno

    last = jax.make_jaxpr(jax.grad(function, has_aux=True))(1.0).eqns[-1]
    lines = [line_number(last, code, offset) for code, offset in frames_of(last) if code.co_filename == __file__]
    assert lines == [function(1.0)[1]]
    assert {"transpose", "ours"} <= set(scopes_of(last))


def test_the_private_functions_are_the_primitives():
    shapes, matrix = jnp.array([0.5, 3.0]), jnp.array([[1.0, 2], [3, 4]])
    found = jax.jit(lambda: gamma_in_jax(KEY, shapes, log_space=False))()
    np.testing.assert_allclose(found, random.gamma(KEY, shapes), rtol=1e-5)
    for ours, theirs in zip(jax.jit(lu_in_jax)(matrix), jax.lax.linalg.lu(matrix), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
