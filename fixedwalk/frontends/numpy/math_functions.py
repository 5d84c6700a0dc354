"""What stands in for the functions of `math`. They raise its errors only where the step catches errors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from fixedwalk.frontends.numpy.stand_ins import BY_NAME
from fixedwalk.frontends.tracing.bytecode import errors_are_caught
from fixedwalk.frontends.tracing.dispatch import as_array
from fixedwalk.frontends.tracing.elementwise import function
from fixedwalk.frontends.tracing.promotion import in_common_type
from fixedwalk.frontends.tracing.protocol import Simulated
from fixedwalk.frontends.tracing.python_numbers import as_python, counted

__all__: list[str] = []


def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


#: The arguments for which each function raises ValueError.
_OUTSIDE_DOMAIN: dict[str, Callable[..., Any]] = {
    "log": lambda x, base=2: (x <= 0) | (base <= 0),
    "log1p": lambda x: x <= -1,
    "sqrt": lambda x: x < 0,
    "acosh": lambda x: x < 1,
    "atanh": lambda x: (x <= -1) | (x >= 1),
    "fmod": lambda x, y: np.isinf(x) | (y == 0),
    "pow": lambda x, y: ((x < 0) & (y != np.floor(y))) | ((x == 0) & (y < 0)),
    **dict.fromkeys(("log2", "log10"), lambda x: x <= 0),
    **dict.fromkeys(("asin", "acos"), lambda x: (x < -1) | (x > 1)),
    **dict.fromkeys(("sin", "cos", "tan"), np.isinf),
    **dict.fromkeys(("gamma", "lgamma"), _is_pole),
}
#: These raise OverflowError if finite arguments give infinity.
_OVERFLOWING = frozenset({"exp", "exp2", "expm1", "sinh", "cosh", "pow", "gamma", "lgamma"})


def _apply(name: str, simulated: Callable[..., Any], *args: Any) -> Any:
    scalars = [counted(x.item()) if isinstance(x, Simulated) else x for x in args]
    raises = errors_are_caught()
    if raises and name in _OUTSIDE_DOMAIN and _OUTSIDE_DOMAIN[name](*scalars):
        raise ValueError("math domain error")

    result = in_common_type(simulated, *scalars)
    if raises and name in _OVERFLOWING and np.isinf(result) and all(np.isfinite(x) for x in scalars):
        raise OverflowError("math range error")
    return as_python(result)


def _register() -> None:
    same = "exp expm1 exp2 log1p log2 log10 sqrt cbrt sin cos tan sinh cosh tanh fabs isfinite isinf isnan"
    functions: dict[str, Any] = {name: getattr(np, name) for name in (*same.split(), "degrees", "radians", "copysign")}
    functions |= {
        f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
    }
    functions |= {name: functools.partial(function, name) for name in ("erf", "erfc")}
    functions["lgamma"] = functools.partial(function, "gammaln")
    functions["gamma"] = special.gamma
    functions["fmod"] = functools.partial(np.fmod, dtype=float)
    functions["pow"] = np.float_power
    functions["log"] = lambda x, base=math.e: np.log(x) if base is math.e else np.log(x) / np.log(base)
    # A third argument of NumPy's hypot would be the place for its result.
    functions["hypot"] = lambda *sides: functools.reduce(np.hypot, sides) if sides[1:] else abs(sides[0])
    BY_NAME.update({f"math.{name}": functools.partial(_apply, name, each) for name, each in functions.items()})
    BY_NAME["math.fsum"] = lambda terms: as_python(np.sum(as_array(terms), dtype=float))


_register()
