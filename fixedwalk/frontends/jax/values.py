"""The values of a jaxpr's variables while it is lowered.

A value is a plain array if it is *known* before the run, and otherwise the NumPy front end's array of cells. Known
integers are computed with at once. Known real numbers are only moved: all arithmetic on them is the machine's.
Every integer type, and a key, is held in 64 bits. Results are laid out with the last axis fastest, as JAX's are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray

from fixedwalk.frontends.tracing.arrays import BOOLEAN, INTEGER, REAL, Traced, arranged, integer_cells, real_cells
from fixedwalk.frontends.tracing.tracer import current_tracer
from fixedwalk.ir.builder import Builder
from fixedwalk.ir.instructions import Cells, Op, Rounds

__all__ = [
    "UnsupportedError",
    "Value",
    "builder",
    "cells_of",
    "combined",
    "entrywise",
    "flat",
    "from_array",
    "held_as",
    "in_type",
    "is_constant",
    "is_key",
    "is_known",
    "reshaped",
    "selected",
    "to_array",
]

Value: TypeAlias = Any


class UnsupportedError(Exception):
    """An equation cannot be simulated. Its text is a sentence. That is an error only if a run needs the equation."""


def builder() -> Builder:
    """Return the builder of the step that is being lowered."""
    return current_tracer().builder


def is_key(dtype: Any) -> bool:
    """Tell whether one of JAX's types is that of random keys."""
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def held_as(dtype: Any) -> np.dtype[Any]:
    """Return the type of the values that stand for one of JAX's types."""
    if jax.dtypes.issubdtype(dtype, np.complexfloating):
        raise UnsupportedError("complex numbers are not simulated; write the step with real ones.")
    if jax.dtypes.issubdtype(dtype, np.floating):
        return REAL
    return BOOLEAN if dtype == BOOLEAN else INTEGER


def from_array(array: Any, dtype: Any) -> NDArray[Any]:
    """Return a constant of one of JAX's types as a known value."""
    if is_key(dtype):
        words = np.asarray(jax.random.key_data(array)).astype(np.int64)
        return np.asarray(words[..., 0] << 32 | words[..., -1])
    if dtype == jax.dtypes.float0:
        return np.zeros(np.shape(array), INTEGER)
    # A complex constant is refused where it is used.
    return np.asarray(array) if np.iscomplexobj(array) else np.asarray(array).astype(held_as(dtype))


def to_array(value: NDArray[Any], dtype: Any) -> Any:
    """Undo `from_array`."""
    if is_key(dtype):
        if dtype != jax.random.key_dtype("threefry2x32"):
            raise UnsupportedError(f"a constant {dtype} is not simulated; use JAX's default generator, threefry2x32.")
        return jax.random.wrap_key_data(np.stack([value >> 32, value], axis=-1).astype(np.uint32), impl="threefry2x32")
    return jax.numpy.asarray(value.astype(dtype))


def is_known(*values: Value) -> bool:
    """Tell whether values are all known before the run."""
    return not any(isinstance(value, Traced) for value in values)


def is_constant(value: Value, number: float) -> bool:
    """Tell whether a value is known to be one number throughout."""
    return is_known(value) and bool((value == number).all())


def cells_of(value: Value) -> Cells:
    """Return a value as cells. Known real numbers are stored as the machine stores a constant."""
    if isinstance(value, Traced):
        return real_cells(value, Rounds.TO_NEAREST) if value.dtype == REAL else integer_cells(value)
    entries = np.ravel(value)
    cells = real_cells(entries, Rounds.TO_NEAREST) if value.dtype == REAL else integer_cells(entries)
    return cells.reshape(value.shape)


def in_type(value: Value, named_type: str | None) -> Value:
    """Return real numbers rounded into a named type, or into the state's for None. Other values stay as they are.

    So do known numbers of the state's type, which are rounded where they are used.
    """
    if (
        value.dtype != REAL
        or not value.size
        or named_type == (None if is_known(value) else builder().type_of(value.cells))
    ):
        return value
    with builder().computing_in(named_type):
        if is_known(value):
            return Traced(cells_of(value))
        return entrywise(lambda x: Traced(builder().arithmetic(Op.CONVERT, x.cells)), value)


def reshaped(value: Value, shape: Sequence[int]) -> Value:
    """Return a value's entries in another shape."""
    return arranged(value, lambda entries: entries.reshape(shape))


def flat(value: Value) -> Value:
    """Return a value's entries in a row."""
    return reshaped(value, (value.size,))


def combined(rearrange: Callable[[list[Any]], Any], values: Sequence[Value]) -> Value:
    """Apply a function that builds one array from the entries of several."""
    if is_known(*values):
        return np.asarray(rearrange(list(values)))
    return Traced(rearrange([cells_of(value) for value in values]), values[0].dtype)


def _lined_up(entries: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Return entries that are all the same as a single one, and others broadcast and in a row."""
    bits = entries.view(np.int64) if entries.dtype == REAL else entries
    if not any(entries.strides) or (bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all()):
        return np.asarray(entries.flat[0])
    return np.broadcast_to(entries, shape).ravel()


def entrywise(function: Callable[..., Value], *values: Value) -> Value:
    """Apply a function to broadcast values, each of which it gets in a row or as a single entry."""
    shape = np.broadcast_shapes(*(np.shape(value) if is_known(value) else value.shape for value in values))
    with np.errstate(all="ignore"):
        result = function(*(arranged(value, lambda entries: _lined_up(entries, shape)) for value in values))
    return arranged(result, lambda entries: entries.reshape(shape) if entries.ndim else np.broadcast_to(entries, shape))


def selected(truths: Value, chosen: Value, otherwise: Value) -> Value:
    """Choose between two values of one kind, entry by entry."""

    def choose(truths: Value, chosen: Value, otherwise: Value) -> Value:
        if not is_known(truths):
            return Traced(builder().select(*map(cells_of, (truths, chosen, otherwise))), chosen.dtype)
        if truths.ndim == 0:
            return chosen if truths else otherwise
        return combined(lambda choices: np.where(truths, *choices), [chosen, otherwise])

    return entrywise(choose, truths, chosen, otherwise)
