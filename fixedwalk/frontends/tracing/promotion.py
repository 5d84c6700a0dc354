"""The type in which a function computes. NumPy itself is asked, so its rules of promotion are written nowhere here."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.frontends.tracing.arrays import (
    REAL,
    Data,
    Traced,
    dtype_of,
    held_type,
    is_real,
    leaves,
    real_cells,
    real_type,
    replaced,
    specimen,
)
from fixedwalk.frontends.tracing.protocol import IMPLEMENTATIONS, Simulated
from fixedwalk.frontends.tracing.tracer import TRACER, current_tracer

__all__ = ["ON_INTEGERS", "apply_ufunc", "in_common_type", "in_result_type", "result_type"]

#: What stands in for a ufunc, by its name, where NumPy computes it in integers or booleans.
ON_INTEGERS: dict[str, Callable[..., Any]] = {}


@functools.lru_cache(maxsize=1024, typed=True)
def _asked_type(ufunc: np.ufunc, dtype: Any, *specimens: Any) -> np.dtype[Any]:
    with np.errstate(all="ignore"):
        results = ufunc(*(np.ones(1, x) if isinstance(x, np.dtype) else x for x in specimens), dtype=dtype)
    return held_type(np.asarray(results).dtype)


def result_type(ufunc: np.ufunc, *operands: Any, dtype: Any = None) -> np.dtype[Any]:
    """Ask NumPy for the type of a ufunc's result. It raises what it would for such operands."""
    return _asked_type(ufunc, dtype, *map(specimen, operands))


def _typed(result: Any, dtype: np.dtype[Any]) -> Any:
    return result.astype(dtype) if isinstance(result, Traced) and result.dtype != dtype else result


def apply_ufunc(ufunc: np.ufunc, *operands: Any, dtype: Any = None) -> Any:
    """Compute in the type that NumPy chooses."""
    name, wanted = ufunc.__name__, result_type(ufunc, *operands, dtype=dtype)
    any_real = any(map(is_real, operands))
    if not any_real and wanted.kind != "f":
        if dtype is not None and wanted.kind != "b":
            operands = tuple(x.astype(wanted) if hasattr(x, "dtype") else wanted.type(x) for x in operands)
        return ON_INTEGERS.get(name, IMPLEMENTATIONS[name])(*operands)

    real = wanted if wanted.kind == "f" else real_type(*operands)

    def promoted(x: Any) -> Any:
        # Whole numbers become real where they meet a real number.
        ready = type(x) in (int, float) or dtype_of(x) == real or (any_real and real == REAL and not is_real(x))
        return x if ready else Traced(real_cells(x))

    with current_tracer().computing_in(real):
        return _typed(IMPLEMENTATIONS[name](*map(promoted, operands)), wanted)


def _arrays_in(x: Any) -> list[Any]:
    return [leaf for leaf in leaves(x) if isinstance(leaf, Simulated | np.ndarray | np.generic)]


def in_common_type(formula: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a formula, which computes in the floating type to which NumPy promotes the arrays that it is given."""
    with current_tracer().computing_in(real_type(*_arrays_in((args, kwargs)))):
        return formula(*args, **kwargs)


def _harmless(x: Any) -> Any:
    """Return plain numbers of an array's type and shape, which any function is likely to accept."""
    if not isinstance(x, Simulated):
        return np.asarray(x) if isinstance(x, Data) else x
    values = np.broadcast_to(np.eye(*x.shape[-2:]) if x.ndim > 1 else 1, x.shape).astype(x.dtype)
    return values.item() if getattr(x, "weak", False) else values[()]


def _type_on_numpy(function: Any, args: Any, kwargs: dict[str, Any]) -> np.dtype[Any] | None:
    """Try a function on plain numbers, and return its result's type if that is real. Its TypeError is raised."""
    token = TRACER.set(None)
    try:
        with warnings.catch_warnings(action="ignore"):
            result = function(*replaced(args, _harmless), **replaced(kwargs, _harmless))
    except (ValueError, IndexError, ZeroDivisionError):
        # That may be the fault of these numbers.
        return None
    finally:
        TRACER.reset(token)
    arrays = _arrays_in(result)
    return dtype_of(arrays[0]) if len(arrays) == 1 and is_real(arrays[0]) else None


def in_result_type(function: Any, formula: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the formula that stands in for a function, in the floating type of the function's own result."""
    if all(x.dtype == REAL for x in _arrays_in((args, kwargs))):
        with current_tracer().computing_in(REAL):
            return formula(*args, **kwargs)
    if (wanted := _type_on_numpy(function, args, kwargs)) is None:
        return in_common_type(formula, *args, **kwargs)

    def widened(x: Any) -> Any:
        return x.astype(wanted) if isinstance(x, Traced) and is_real(x) and x.dtype < wanted else x

    with current_tracer().computing_in(wanted):
        return _typed(formula(*replaced(args, widened), **replaced(kwargs, widened)), wanted)
