"""Calls whose arguments depend on neither the state nor a draw.

*Data* are arrays, lists of real numbers, and the entries taken from arrays. The machine does all arithmetic on them.
NumPy is left with what no format could change, and with arithmetic among scalars from outside the step.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.arithmetic.api import quantize
from fixedwalk.chains.custom.numpy.arrays import (
    Data,
    Traced,
    adopted,
    depends_on_run,
    dtype_of,
    is_real,
    leaves,
    replaced,
)
from fixedwalk.chains.custom.numpy.dispatch import MOVES
from fixedwalk.chains.custom.numpy.formulas import stored
from fixedwalk.chains.custom.numpy.protocol import HOOKS, name_of
from fixedwalk.chains.custom.numpy.tracer import TRACER, unsupported

__all__ = ["either_way", "on_data"]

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


def on_data(function: Any, simulate: Callable[..., Any] | None, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function, or else what can `simulate` it if a format could change its result."""
    result = _called(function, args, kwargs, _plain)
    numbers = list(filter(_is_number, leaves((args, kwargs))))
    tracer = TRACER.get()
    if tracer is None or not tracer.simulates_data:
        return adopted(result, numbers)

    reals = [x for x in leaves(result) if _is_number(x) and is_real(x)]
    if function in MOVES:
        cast = len(reals) == 1 and any(is_real(x) and dtype_of(x) != dtype_of(reals[0]) for x in numbers)
        return simulate(*args, **kwargs) if simulate and cast else adopted(result, numbers)

    if args and type(args[0]) in (list, tuple) and all(isinstance(x, float) for x in args[0]):
        args = (np.array(args[0]), *args[1:])
        numbers.append(args[0])
    data = [x for x in numbers if isinstance(x, Traced | np.ndarray)]
    rounded = list(filter(is_real, data))
    if reals and data:
        # What only picks among its entries rounds nothing.
        exact = simulate is None and all(
            np.isin(x, np.r_[0, 1, *map(np.ravel, map(_plain, data))]).all() for x in reals
        )
    else:
        exact = not rounded or np.array_equal(result, _called(function, args, kwargs, _coarse))
    if exact:
        return adopted(result, numbers)
    if simulate is None:
        raise unsupported(name_of(function))
    return _called(simulate, args, kwargs, lambda x: stored(x) if any(x is y for y in rounded or data[:1]) else x)


def either_way(function: Any, simulate: Callable[..., Any] | None, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function from outside NumPy, or what can `simulate` it, as its arguments require."""
    if not depends_on_run((*args, *kwargs.values())):
        return on_data(function, simulate, args, kwargs)
    if simulate is None:
        raise unsupported(name_of(function))
    return simulate(*args, **kwargs)


HOOKS["data"] = on_data
