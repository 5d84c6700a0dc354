"""Let XLA run a function that was written for float32 in another of its types. This shares no code with fixedwalk.

A narrow state is not enough for that: NumPyro's NUTS and BlackJAX's each make some float32 values of their own.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Literal


def narrowed(tree, dtype):
    return jax.tree.map(lambda x: jnp.asarray(x, dtype) if jax.typeof(x).dtype == jnp.float32 else x, tree)


def _applied(equation, operands, dtype):
    name, params = equation.primitive.name, equation.params

    def inner(key):
        return functools.partial(_evaluated, params[key], dtype)

    if name == "jit" and params["name"] in ("_normal_real", "_uniform"):
        draw = jax.random.uniform if params["name"] == "_uniform" else jax.random.normal
        return [draw(operands[0], equation.outvars[0].aval.shape, dtype, *operands[1:])]
    if name in ("jit", "custom_jvp_call"):
        return inner("jaxpr" if name == "jit" else "call_jaxpr")(*operands)
    if name == "cond":
        return lax.switch(
            operands[0], [functools.partial(_evaluated, x, dtype) for x in params["branches"]], *operands[1:]
        )
    if name == "while":
        tested, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        return lax.while_loop(
            lambda carried: inner("cond_jaxpr")(*operands[:tested], *carried)[0],
            lambda carried: inner("body_jaxpr")(*operands[tested:fixed], *carried),
            operands[fixed:],
        )
    if name == "scan":
        fixed, count = params["num_consts"], params["num_carry"]

        def turn(carried, rows):
            results = inner("jaxpr")(*operands[:fixed], *carried, *rows)
            return results[:count], results[count:]

        starts, tables = operands[fixed : fixed + count], operands[fixed + count :]
        carried, stacked = lax.scan(turn, starts, tables, params["length"], params["reverse"])
        return [*carried, *stacked]

    if name == "scatter-add":
        options = {key: params[key] for key in ("dimension_numbers", "mode")}
        return [lax.scatter_add(*operands, **options)]
    params = {key: jnp.dtype(dtype) if x is jnp.dtype("float32") else x for key, x in params.items()}
    results = equation.primitive.bind(*operands, **params)
    return results if equation.primitive.multiple_results else [results]


def _evaluated(closed, dtype, *operands):
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], narrowed([*closed.consts, *operands], dtype), strict=True))

    def read(atom):
        return narrowed(jnp.asarray(atom.val, atom.aval.dtype), dtype) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        results = _applied(equation, [read(atom) for atom in equation.invars], dtype)
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def in_format(function, dtype, *examples):
    """Return `function` with `dtype` in place of every float32, given examples of its arguments."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    return lambda *arguments: jax.tree.structure(shapes).unflatten(
        _evaluated(closed, dtype, *jax.tree.leaves(arguments))
    )
