"""Sending a call of one of NumPy's functions to NumPy itself, or to what stands in for it."""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np

from fixedwalk.frontends.tracing.arrays import (
    REAL,
    Data,
    Traced,
    as_data,
    depends_on_run,
    is_real,
    leaves,
    replaced,
)
from fixedwalk.frontends.tracing.bytecode import errors_are_caught
from fixedwalk.frontends.tracing.complex_numbers import Complex, call_with_complex, is_complex
from fixedwalk.frontends.tracing.promotion import apply_ufunc, in_result_type
from fixedwalk.frontends.tracing.protocol import HOOKS, IMPLEMENTATIONS, Simulated, name_of
from fixedwalk.frontends.tracing.selections import Selected, call_with_selections
from fixedwalk.frontends.tracing.tracer import TRACER, StateTypeError, refusal, unsupported

__all__ = [
    "KEEP_LISTS",
    "MOVES",
    "ON_CELLS",
    "as_array",
    "call",
    "depends_on_run",
]

#: These only move or pick entries, so they round nothing unless they change a floating type.
MOVES: set[Any] = {np.astype, np.where, np.sort, np.min, np.max, np.block, np.meshgrid, np.copyto}
#: These see literal arrays as they are, since their results may be views, or they write into their first argument.
ON_CELLS: set[Any] = set()
#: These get their lists and tuples as they were given.
KEEP_LISTS: set[Any] = set()
#: The first argument of these is a sequence of arrays, and not one array.
_TAKE_SEQUENCES = {np.stack, np.concatenate, np.hstack, np.vstack, np.dstack, np.column_stack, np.linalg.multi_dot}
#: Arrays whose arithmetic is not an ndarray's, by package and class, with the way to a plain one.
_OWN_RULES = {
    ("pandas", "Series"): ".to_numpy()",
    ("pandas", "DataFrame"): ".to_numpy()",
    ("xarray", "DataArray"): ".to_numpy()",
    ("numpy", "MaskedArray"): ".compressed() or .filled(value)",
    ("numpy", "matrix"): "np.asarray(matrix), with @ for products",
}


def _without_literals(x: Any) -> Any:
    return replaced(x, lambda part: as_data(part.plain()) if isinstance(part, Traced) and part.literal else part)


def _own_rules_of(kind: type) -> tuple[str, str] | None:
    """Return the key in `_OWN_RULES` of a class, or of one that it derives from."""
    keys = ((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
    return next((key for key in keys if key in _OWN_RULES), None)


def _check_rules(operands: Any, *, keeps_labels: bool) -> None:
    """Refuse an operand that would pass rules of its own on to the result, such as skipping what is missing."""
    for package, name in filter(None, (_own_rules_of(type(x)) for x in operands)):
        if keeps_labels or package == "numpy":
            raise refusal(
                f"a {package} {name} meets a simulated value, and its own rules for sums and products are not "
                f"simulated; use {_OWN_RULES[package, name]}."
            )


def as_array(x: Any) -> Any:
    """Return an operand as one traced array or one plain one. Nested lists of simulated values are stacked."""
    if isinstance(x, Selected):
        return x.compacted()
    if type(x) in (list, tuple):
        return call(np.stack, ([as_array(part) for part in x],), {}) if depends_on_run(x) else np.array(x)
    labelled = not isinstance(x, Simulated | np.ndarray | float | int) and _own_rules_of(type(x)) is not None
    return np.asarray(x) if labelled else _without_literals(x)


def _argument(x: Any) -> Any:
    return as_array(x) if type(x) is list and depends_on_run(x) else _without_literals(x)


def _write_out(target: Any, result: Any, mask: Any, name: str) -> Any:
    if not isinstance(target, Simulated) and depends_on_run(result):
        remedy = "write a = a + b for a += b, or make the array with np.zeros_like"
        raise refusal(f"{name} into a plain array would take a simulated value into float64; {remedy}.")
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        error = StateTypeError if is_real(result) else TypeError
        raise error(f"the {result.dtype} result of {name} cannot be written into {target.dtype}; widen the array.")
    if isinstance(target, Selected):
        return target.replace(result.astype(target.dtype, copy=False))
    target[...] = result if mask is True else np.where(mask, result, target)
    return target


def _all_simple(args: Any) -> bool:
    """Tell whether operands are computed arrays, data and plain scalars of float64 alone, as nearly all are."""
    computed = False
    for x in args:
        if issubclass(type(x), Traced) and not x.may_hold_literals and x.dtype is REAL is x.tracer.real_type:
            computed = True
        elif type(x) not in (float, int) and not (type(x) is Data and x.dtype is REAL):
            return False
    return computed


def _key_of(function: Any) -> Any:
    """Return a function's key in `IMPLEMENTATIONS`."""
    if isinstance(function, np.ufunc):
        return function.__name__
    owner = getattr(function, "__self__", None)
    return f"{owner.__name__}.{function.__name__}" if isinstance(owner, np.ufunc) else function


def _call_into_out(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    options = dict(kwargs)
    out = options.pop("out")
    mask = options.pop("where", True) if isinstance(function, np.ufunc) else True
    result = call(function, args, options)
    return _write_out(out[0] if type(out) is tuple else out, result, mask, name_of(function))


def _operands(function: Any, args: Any) -> Any:
    """Return a function's positional arguments with their lists stacked, as its implementation takes them."""
    if isinstance(function, np.ufunc):
        return tuple(map(as_array, args))
    if not args:
        return args
    first, *others = args
    if function in _TAKE_SEQUENCES:
        return ([as_array(part) for part in first], *others)
    # A tuple is an array only in the first place. Further on it may be a shape, or axes.
    return (as_array(first) if type(first) is tuple else _argument(first), *map(_argument, others))


def _call_implementation(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    key = _key_of(function)
    if key not in IMPLEMENTATIONS:
        raise unsupported(name_of(function))
    options = {name: _argument(value) for name, value in kwargs.items() if name != "out"}
    try:
        if isinstance(function, np.ufunc) and function.signature is None:
            return apply_ufunc(function, *args, **options)
        if key in ON_CELLS or function in (np.astype, np.where):
            return IMPLEMENTATIONS[key](*args, **options)
        return in_result_type(function, IMPLEMENTATIONS[key], *args, **options)
    except TypeError as error:
        if unknown := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
            raise unsupported(f"{name_of(function)} with {unknown[1]}=") from None
        raise


def call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function, a ufunc or a method of one, given arguments of which some may be simulated."""
    if "raise" in np.geterr().values() and depends_on_run(args) and errors_are_caught():
        raise refusal("catching NumPy's floating-point errors is not simulated; test the result with np.isfinite.")
    elementwise = isinstance(function, np.ufunc)
    if elementwise and not kwargs and function.__name__ in IMPLEMENTATIONS and _all_simple(args):
        return IMPLEMENTATIONS[function.__name__](*args)
    if kwargs.get("out") is not None and TRACER.get() is not None:
        return _call_into_out(function, args, kwargs)

    given = (*args, *kwargs.values())
    simulated = depends_on_run(given)
    if any(type(x) is Complex or (simulated and is_complex(x)) for x in leaves(given)):
        return call_with_complex(function, args, kwargs)
    if simulated:
        _check_rules(given, keeps_labels=elementwise)
    if any(isinstance(x, Selected) for x in leaves(given)):
        return call_with_selections(function, args, kwargs)

    key = _key_of(function)
    if key in ON_CELLS and args and isinstance(args[0], Traced):
        return _call_implementation(function, (args[0], *map(_argument, args[1:])), kwargs)
    if simulated:
        return _simulate(function, *args, **kwargs)
    return HOOKS["data"](
        function, functools.partial(_simulate, function) if key in IMPLEMENTATIONS else None, args, kwargs
    )


def _simulate(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (key := _key_of(function)) in KEEP_LISTS:
        return IMPLEMENTATIONS[key](*args, **kwargs)
    return _call_implementation(function, _operands(function, args), kwargs)


HOOKS["call"] = call
