"""All that is taken from JAX's private modules. A test pins it, and the shape of its draws."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from types import CodeType
from typing import Any
from unittest import mock

import numpy as np
from jax._src import dtypes
from jax._src.interpreters.partial_eval import const_fold_rules
from jax._src.lax.linalg import _lu_python as lu_in_jax
from jax._src.random.core import _gamma_impl as gamma_in_jax
from jax.lax import convert_element_type_p

from fixedwalk.support.tracing_lock import TRACING

__all__ = ["arrays_read_afresh", "casts_unfolded", "frames_of", "gamma_in_jax", "line_number", "lu_in_jax", "scopes_of"]


@contextlib.contextmanager
def arrays_read_afresh() -> Iterator[None]:
    """Keep the NumPy arrays of a trace apart from those of any other.

    JAX remembers its copy of an array while any jaxpr holds that, whatever ``jax_enable_x64`` was when it made it. So a
    float64 trace would get the float32 copy, or leave a float64 one for the user's own code. A view has no such copy.
    """
    views: dict[int, tuple[Any, Any]] = {}

    def through_view(x: Any) -> Any:
        return canonicalize(views.setdefault(id(x), (x, x.view()))[1] if type(x) is np.ndarray else x)

    with TRACING:
        canonicalize = dtypes.canonicalize_value
        with mock.patch.object(dtypes, "canonicalize_value", through_view):
            yield


@contextlib.contextmanager
def casts_unfolded() -> Iterator[None]:
    """Let a trace keep a number and its cast apart, so that ``0.999 * x`` shows 0.999 even if x is narrow.

    Such a jaxpr computes the same, so it does no harm in JAX's caches or in another thread.
    """
    with TRACING, mock.patch.dict(const_fold_rules, {convert_element_type_p: lambda *_: None}):
        yield


def frames_of(equation: Any) -> Iterator[tuple[CodeType, int]]:
    """Yield the calls that made an equation, from the innermost to the function that was being traced."""
    traceback = equation.source_info.traceback
    if traceback is not None:
        yield from zip(*traceback.raw_frames(), strict=True)


def line_number(equation: Any, code: CodeType, offset: int) -> int:
    """Return the line of one of an equation's frames."""
    return int(equation.source_info.traceback.code_addr2line(code, offset))


def scopes_of(equation: Any) -> list[str]:
    """Return the names of the scopes and the transformations around an equation, such as ``transpose``."""
    return [scope.name for scope in equation.source_info.name_stack.stack]
