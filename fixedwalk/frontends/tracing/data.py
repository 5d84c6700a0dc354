"""Calls whose arguments depend on neither the state nor a draw.

*Data* are arrays, lists of real numbers, and the entries taken from arrays. The machine does all arithmetic on them.
NumPy is left with what no format could change, and with arithmetic among scalars from outside the step.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.arithmetic.api import quantize
from fixedwalk.frontends.tracing.arrays import (
    Data,
    Traced,
    adopted,
    depends_on_run,
    dtype_of,
    is_real,
    leaves,
    replaced,
)
from fixedwalk.frontends.tracing.dispatch import MOVES
from fixedwalk.frontends.tracing.formulas import stored
from fixedwalk.frontends.tracing.protocol import HOOKS, name_of
from fixedwalk.frontends.tracing.tracer import TRACER, unsupported

__all__ = ["either_way"]

#: An outcome that is the same with data in this format, such as that of ``labels == 1``, is the same on any machine.
_COARSEST = "float8_e5m2"


def _plain(x: Any) -> Any:
    if isinstance(x, Traced):
        return x.plain()
    return np.asarray(x) if isinstance(x, Data) else x


def _coarse(x: Any) -> Any:
    x = _plain(x)
    return quantize(x, _COARSEST).astype(dtype_of(x))[()] if _is_number(x) and is_real(x) else x


def _is_number(x: Any) -> bool:
    return isinstance(x, float | np.floating | Traced) or (type(x) in (np.ndarray, Data) and x.dtype.kind in "biuf")


def _called(function: Any, args: Any, kwargs: dict[str, Any], convert: Callable[[Any], Any]) -> Any:
    return function(*replaced(args, convert), **replaced(kwargs, convert))


def _reals_in(x: Any) -> list[Any]:
    return [leaf for leaf in leaves(x) if _is_number(leaf) and is_real(leaf)]


def _only_picks(result: Any, data: list[Any]) -> bool:
    """Tell whether all the real numbers of a result are 0, 1 or entries of the data."""
    entries = np.r_[0, 1, *(np.ravel(_plain(x)) for x in data)]
    return all(np.isin(x, entries).all() for x in _reals_in(result))


def on_data(function: Any, simulate: Callable[..., Any] | None, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function, or else what can `simulate` it if a format could change its result."""
    result = _called(function, args, kwargs, _plain)
    simulating = (tracer := TRACER.get()) is not None and tracer.simulates_data
    if function not in MOVES and args and type(args[0]) in (list, tuple) and float in map(type, leaves(args[0])):
        args = (np.array(args[0]), *args[1:])
    data = [x for x in leaves((args, kwargs)) if _is_number(x) and isinstance(x, Traced | np.ndarray)]
    reals, real_data = _reals_in(result), _reals_in(data)

    if not simulating:
        exact = True
    elif function in MOVES:
        exact = len(reals) != 1 or all(dtype_of(x) == dtype_of(reals[0]) for x in _reals_in((args, kwargs)))
    elif reals and data:
        exact = simulate is None and _only_picks(result, data)
    else:
        exact = not real_data or np.array_equal(result, _called(function, args, kwargs, _coarse))

    if exact:
        return adopted(result, data)
    if simulate is None:
        raise unsupported(name_of(function))
    return _called(simulate, args, kwargs, lambda x: stored(x) if any(x is y for y in real_data or data[:1]) else x)


def either_way(function: Any, simulate: Callable[..., Any] | None, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function from outside NumPy, or what can `simulate` it, as its arguments require."""
    if not depends_on_run((*args, *kwargs.values())):
        return on_data(function, simulate, args, kwargs)
    if simulate is None:
        raise unsupported(name_of(function))
    return simulate(*args, **kwargs)


HOOKS["data"] = on_data
