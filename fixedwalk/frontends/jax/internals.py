"""All that is taken from JAX beyond its documented interface, for release 0.10 and later. A test pins each item."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax._src import dtypes
from jax._src.interpreters.partial_eval import const_fold_rules
from jax._src.lax import linalg
from jax._src.random import core as laws
from jax.extend.core import jaxprs_in_params

from fixedwalk.support.tracing_lock import TRACING

__all__ = [
    "CALLS",
    "arrays_read_afresh",
    "casts_unfolded",
    "definition_of",
    "frames_of",
    "function_called",
    "in_special_function",
    "in_truncated_normal",
    "jaxpr_of",
    "line_number",
    "reads_own_bits",
    "scan_counts",
    "scopes_of",
    "unit_uniforms",
]

#: Beside ``jit``, the primitives that only call the jaxpr among their settings.
CALLS = ("closed_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call", "remat2", "composite", "custom_vmap_call")
#: The public functions for which some private ones do the work.
_FUNCTIONS = {"_normal_real": "random.normal", "_uniform": "random.uniform"}
#: From release 0.12 on, these files compute ``betaln``, ``ndtr`` and the like, by formulas for float32 and float64.
_SPECIAL_FILES = ("_src/lax/double_word.py", "_src/lax/erf.py", "_src/scipy/betaln.py", "_src/scipy/gamma.py")


def jaxpr_of(function: Callable[..., Any], *args: Any) -> Any:
    """Do as ``jax.make_jaxpr``, with functions such as ``einsum`` and ``searchsorted`` expanded into primitives."""
    # JAX remembers the trace of a function that it has seen, so this is a new one.
    return jax.jit(lambda *args: function(*args)).trace(*args).lojax.jaxpr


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
    with TRACING, mock.patch.dict(const_fold_rules, {jax.lax.convert_element_type_p: lambda *_: None}):
        yield


def frames_of(equation: Any) -> Iterator[tuple[CodeType, int]]:
    """Yield the calls that made an equation, from the innermost to the function that was being traced."""
    traceback = equation.source_info.traceback
    if traceback is not None:
        yield from zip(*traceback.raw_frames(), strict=True)


def in_special_function(equation: Any) -> bool:
    """Tell whether an equation is a part of one of the special functions that JAX computes from a number's bits."""
    return any(code.co_filename.replace("\\", "/").endswith(_SPECIAL_FILES) for code, _ in frames_of(equation))


def reads_own_bits(equation: Any) -> bool:
    """Tell whether it is one of JAX's own functions that turns a number into bits or back, as ``signbit`` does."""
    return in_special_function(equation) or any(x.co_name in ("signbit", "frexp") for x, _ in frames_of(equation))


def in_truncated_normal(equation: Any) -> bool:
    """Tell whether an equation is a part of ``random.truncated_normal``."""
    return any(code.co_name == "_truncated_normal" for code, _ in frames_of(equation))


def line_number(equation: Any, code: CodeType, offset: int) -> int:
    """Return the line of one of an equation's frames."""
    return int(equation.source_info.traceback.code_addr2line(code, offset))


def scopes_of(equation: Any) -> list[str]:
    """Return the names of the scopes and the transformations around an equation, such as ``transpose``."""
    return [scope.name for scope in equation.source_info.name_stack.stack]


def scan_counts(params: dict[str, Any]) -> tuple[int, int]:
    """Return how many operands of a ``scan`` are constants, and how many of those after them are carried."""
    if "ft_in" not in params:
        return params["num_consts"], params["num_carry"]
    constants, carried, _ = params["ft_in"].unpack()
    return len(constants), len(carried)


def definition_of(equation: Any) -> Callable[..., Any]:
    """Return the function of its operands by which JAX defines ``lu``, ``random_gamma`` or ``random_poisson``."""
    name, params = equation.primitive.name, equation.params
    if name == "lu":
        return linalg._lu_python  # type: ignore[no-any-return]
    if name == "random_poisson":
        return lambda keys, rates: laws._poisson_impl_local(keys, rates, dtype=params["dtype"])
    gamma = getattr(laws, "_gamma_impl", None) or laws._gamma_impl_local
    return lambda keys, shapes: gamma(keys, shapes, log_space=params["log_space"])


def function_called(equation: Any) -> str | None:
    """Return the name of the function of JAX's own that a ``jit`` calls, such as ``random.normal``, or else None."""
    if equation.primitive.name != "jit":
        return None
    (jaxpr,) = jaxprs_in_params(equation.params)
    own = "/jax/_src/" in jaxpr.debug_info.func_src_info.replace("\\", "/")
    return _FUNCTIONS.get(equation.params["name"], equation.params["name"]) if own else None


def unit_uniforms(jaxpr: Any) -> Any:
    """Return the variable of ``random.uniform`` that holds numbers in [0, 1), as raw bits less 1. Or else None."""
    raw = [x.outvars[0] for x in jaxpr.eqns if x.primitive.name == "bitcast_convert_type"]
    units = (x.outvars[0] for x in jaxpr.eqns if x.primitive.name == "sub" and any(x.invars[0] is y for y in raw))
    return next(units, None)
