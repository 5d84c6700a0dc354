"""States and draws as pytrees: the names of their leaves, what a leaf may hold, and what a step must return."""

from __future__ import annotations

import functools
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from fixedwalk.frontends.jax.values import from_array, held_as
from fixedwalk.frontends.names import coordinate_names
from fixedwalk.frontends.tracing.arrays import REAL
from fixedwalk.ir.instructions import Line
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["check_start", "draw_names", "is_raw_key", "leaf_name", "next_state", "start_of", "with_typed_keys"]

_MOST_CHARACTERS = 120


def leaf_name(path: Any) -> str:
    """Return a leaf's name for messages, such as ``state.position['x']``."""
    return f"state{jax.tree_util.keystr(path)}"


def start_of(path: Any, leaf: Any) -> NDArray[Any]:
    """Return a leaf as a known value."""
    try:
        dtype = jax.typeof(leaf).dtype
        start = from_array(leaf, dtype)
    except (TypeError, OverflowError):
        raise InputError(f"{leaf_name(path)}={shown(leaf)} is no array of numbers; close over it.") from None
    return start


def check_start(path: Any, start: NDArray[Any]) -> None:
    """Refuse a start that the state vector cannot hold."""
    if start.dtype == REAL and not np.isfinite(start).all():
        place = int(np.isfinite(start).argmin())
        name = coordinate_names({leaf_name(path): start.shape})[place]
        raise InputError(f"{name}={start.flat[place]} is not finite; give a state where the chain can begin.")
    if start.dtype != REAL and (np.abs(start) > 2**52).any():
        raise InputError(f"{leaf_name(path)} has an integer beyond 2**52; keep it smaller.")


def _outline(tree: Any) -> str:
    """Write a pytree with each leaf's type and shape, such as ``{'mu': float32[3]}``."""

    def kind(leaf: Any) -> str:
        return jax.typeof(leaf).str_short() if isinstance(leaf, jax.Array | np.ndarray) else type(leaf).__name__

    kinds = iter(map(kind, jax.tree.leaves(tree)))
    pattern = str(jax.tree.structure(tree)).removeprefix("PyTreeDef(").removesuffix(")")
    return textwrap.shorten(re.sub(r"\*", lambda _: next(kinds, "*"), pattern), _MOST_CHARACTERS, placeholder=" ...")


def _kind_of_number(dtype: Any) -> Any:
    return complex if jax.dtypes.issubdtype(dtype, np.complexfloating) else held_as(dtype)


def next_state(result: Any, state: Any, line: Line, subject: str = "the step") -> list[Any]:
    """Return the leaves of the state that a step has returned, with or without its information."""
    structure = jax.tree.structure(state)
    if jax.tree.structure(result) != structure and isinstance(result, tuple) and len(result) == 2:
        result = result[0]
    if jax.tree.structure(result) != structure:
        raise InputError(
            f"{line}: {subject} returned {_outline(result)} for a state of {_outline(state)}; "
            "return the next state, or that and its information."
        )
    for (path, old), new in zip(jax.tree.leaves_with_path(state), jax.tree.leaves(result), strict=True):
        before, after = jax.typeof(old), jax.typeof(new)
        if before.shape != after.shape or _kind_of_number(before.dtype) != _kind_of_number(after.dtype):
            raise InputError(
                f"{line}: {subject} turns {leaf_name(path)} from {before.str_short()} into {after.str_short()}; "
                "return the shape and the kind of number with which it starts, or start it with those."
            )
    return list(jax.tree.leaves(result))


def draw_names(draw: Any) -> dict[str, tuple[int, ...]]:
    """Name each leaf of a draw by its path, such as ``layer.weights``. A bare array is ``x``."""
    names = {}
    for path, leaf in jax.tree.leaves_with_path(draw):
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        if not name[:1].isidentifier():
            name = f"x.{name}" if name else "x"
        if name in names:
            raise InputError(f"two parts of a draw are both called {name}; give a position= that names them apart.")
        if leaf.size:
            names[name] = (*leaf.shape, 2) if _kind_of_number(leaf.dtype) is complex else leaf.shape
    return names


def is_raw_key(kind: Any) -> bool:
    """Tell whether an array has the type and the shape of what ``jax.random.PRNGKey`` returns, or of several such."""
    return bool(kind.dtype == np.uint32 and kind.shape[-1:] == (2,))


def with_typed_keys(
    step: Callable[[Any, Any], Any], state: Any, raw: Sequence[int], line: Line
) -> tuple[Callable[[Any, Any], Any], Any]:
    """Return the same step and state with typed keys in place of some raw ones. The step still sees raw ones."""
    structure = jax.tree.structure(state)
    typed = functools.partial(jax.random.wrap_key_data, impl="threefry2x32")

    def converted(convert: Callable[[Any], Any], leaves: Sequence[Any]) -> Any:
        return structure.unflatten([convert(leaf) if k in raw else leaf for k, leaf in enumerate(leaves)])

    def typed_step(key: Any, state: Any) -> Any:
        given = converted(jax.random.key_data, jax.tree.leaves(state))
        return converted(typed, next_state(step(key, given), given, line))

    return typed_step, converted(typed, jax.tree.leaves(state))
