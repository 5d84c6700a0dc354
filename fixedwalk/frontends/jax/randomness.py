"""Keys and draws. JAX's normals and uniforms come from the machine's samplers, and its other laws are made of those.

A key that is known before the run is data: JAX itself gives its children, and its draws from a known law.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fixedwalk.backends.target import UPCAST
from fixedwalk.frontends.jax.integers import unsigned_bits, whole
from fixedwalk.frontends.jax.internals import function_called, unit_uniforms
from fixedwalk.frontends.jax.lowering import Call, rule
from fixedwalk.frontends.jax.values import (
    UnsupportedError,
    Value,
    builder,
    cells_of,
    combined,
    entrywise,
    in_type,
    is_constant,
    is_key,
    is_known,
)
from fixedwalk.frontends.tracing.arrays import INTEGER, REAL, Traced, arranged

__all__: list[str] = []


def _draw(law: str, keys: Value, shape: tuple[int, ...]) -> Traced:
    """Draw an array whose first axes are those of the keys."""
    if shape[: keys.ndim] != keys.shape:
        raise UnsupportedError("the keys of a draw are mapped over axes that are not its first; map over those.")
    cells = builder().keyed_draw(law, cells_of(keys).ravel(), math.prod(shape) // keys.size)
    return Traced(cells.reshape(shape), INTEGER if law == "bits" else REAL)


def _children(keys: Value, indices: Value) -> Value:
    if not is_known(indices):
        return whole("child_key", keys, indices)
    return entrywise(lambda keys, indices: Traced(builder().children(keys.cells, indices), INTEGER), keys, indices)


@rule("random_split")
def _split(call: Call, keys: Value) -> Value:
    if is_known(keys):
        return call.in_jax([keys])
    shape = tuple(call.params["shape"])
    indices = np.arange(math.prod(shape)).reshape(shape)
    parents = arranged(keys, lambda entries: entries.reshape(entries.shape + (1,) * len(shape)))
    if keys.size == 1 and indices.size <= 4:
        # Single keys need no gathering, and those that go unused are dropped.
        children = [_children(parents, index) for index in indices.flat]
        return combined(lambda cells: np.reshape(cells, call.shape), children)
    return _children(parents, indices)


@rule("random_fold_in")
def _fold_in(call: Call, keys: Value, numbers: Value) -> Value:
    return call.in_jax([keys, numbers]) if is_known(keys, numbers) else _children(keys, numbers)


@rule("random_seed")
def _seed(call: Call, seeds: Value) -> Value:
    return call.in_jax([seeds]) if is_known(seeds) else unsigned_bits(seeds, call.given_dtype)


@rule("random_wrap")
def _wrap(call: Call, words: Value) -> Value:
    if words.shape[-1] != 2:
        raise UnsupportedError("only keys of two words are simulated; use JAX's default generator, threefry2x32.")
    if not is_known(words) and (keys := builder().rejoined(words.cells)) is not None:
        return Traced(keys, INTEGER)
    return whole("bitwise_or", whole("left_shift", words[..., 0], 32), words[..., 1])


@rule("random_unwrap")
def _unwrap(call: Call, keys: Value) -> Value:
    halves = [whole("unsigned_right_shift", keys, 32), unsigned_bits(keys, np.uint32)]
    return combined(lambda arrays: np.stack(arrays, axis=-1), halves)


@rule("random_clone")
def _clone(call: Call, keys: Value) -> Value:
    return keys


@rule("random_bits")
def _bits(call: Call, keys: Value) -> Value:
    if is_known(keys):
        return call.in_jax([keys])
    return whole("unsigned_right_shift", _draw("bits", keys, call.shape), 64 - call.params["bit_width"])


def _units(jaxpr: Any) -> Any:
    if (variable := unit_uniforms(jaxpr)) is None:
        raise UnsupportedError("these uniforms of JAX are not simulated; leave jax_legacy_random_uniform on.")
    return variable


def _uniform(call: Call, keys: Value, *limits: Value) -> list[Value]:
    jaxpr = call.params["jaxpr"]
    variable = _units(jaxpr)
    units = _draw("uniform", keys, variable.aval.shape)
    if len(limits) == 2 and is_constant(limits[0], 0) and is_constant(limits[1], 1) and units.shape == call.shape:
        return [units]
    return call.lowering.run(jaxpr, [keys, *limits], given={variable: units})


def _normal(call: Call, keys: Value) -> Value:
    """By default it is the quantile of a uniform of its own type. The other modes work in at least float32."""
    for equation in call.params["jaxpr"].eqns:
        if function_called(equation) == "random.uniform":
            _units(equation.params["jaxpr"])
            return _draw("normal", keys, call.shape)
    own_type = builder().named_type
    with builder().computing_in(UPCAST if own_type is None else "float64" if own_type == "float64" else "float32"):
        normals = _draw("normal", keys, call.shape)
    return in_type(normals, own_type)


@rule("jit")
def _jitted(call: Call, *operands: Value) -> Value:
    name = function_called(call.equation)
    if name and is_known(*operands) and any(is_key(variable.aval.dtype) for variable in call.equation.invars):
        return call.in_jax(operands)
    if name == "random.normal":
        return _normal(call, *operands)
    if name == "random.uniform":
        return _uniform(call, *operands)
    if name == "signbit" and operands[0].dtype == REAL:
        return entrywise(np.signbit, operands[0])
    return call.lowering.run(call.params["jaxpr"], operands)
