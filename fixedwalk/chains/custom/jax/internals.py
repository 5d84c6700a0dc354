"""All that is taken from JAX's private modules. tests/jax/test_internals.py pins it, and the shape of its draws."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from types import CodeType
from typing import Any

from jax._src.interpreters.partial_eval import const_fold_rules
from jax._src.lax.linalg import _lu_python as lu_in_jax
from jax._src.random.core import _gamma_impl as gamma_in_jax
from jax.lax import convert_element_type_p

from fixedwalk.support.tracing_lock import TRACING

__all__ = ["casts_unfolded", "frames_of", "gamma_in_jax", "line_number", "lu_in_jax", "scopes_of"]


@contextlib.contextmanager
def casts_unfolded() -> Iterator[None]:
    """Let a trace keep a number and its cast apart, so that ``0.999 * x`` shows 0.999 even if x is narrow.

    Such a jaxpr computes the same, so it does no harm in JAX's caches or in another thread.
    """
    with TRACING:
        rule = const_fold_rules[convert_element_type_p]
        const_fold_rules[convert_element_type_p] = lambda *_: None
        try:
            yield
        finally:
            const_fold_rules[convert_element_type_p] = rule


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
